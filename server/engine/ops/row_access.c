#include "server/engine/ops/row_access.h"

#include "core/class/defaults.h"
#include "core/class/rules.h"
#include "core/eval/registry.h"
#include "core/query/query.h"
#include "server/engine/ops/op.h"

static bool deny(Vm *vm) {
    vm_fault(vm, ERR_DENIED, ROW_ACCESS_NO_RULE);
    return false;
}

/* The class of an instance, if that has a rule of this kind. */
static Class *class_of_row(Vm *vm, Value target, RuleKind kind) {
    const Object *instance = value_as(target, TAG_INSTANCE);
    Class *class = instance ? layout_class(vm, instance_place(vm, instance).layout) : NULL;
    return rules_holder(vm, class, kind) ? class : NULL;
}

static bool is_name(const msgpack_object *name) {
    return name->type == MSGPACK_OBJECT_STR && name->via.str.size <= MAX_NAME_BYTES &&
           bytes_are_utf8(param_text(name));
}

static Row row_named(Vm *vm, const Class *class, size_t field, const msgpack_object *name) {
    if (!is_name(name)) return (Row){0};
    return layout_search(class_layout(vm, class), field, symbol_intern(vm, param_text(name)));
}

static bool allows_writing(Vm *vm, Row row) {
    if (row.flags & IS_SHARED)
        vm_fault(vm, ERR_DENIED, "the slot '%.80s' is shared by all instances: only methods write it",
                 row.name->bytes);
    return !vm_faulted(vm);
}

/* Only a declared slot: any other name would find a method, or a value that the class keeps. */
static bool allows_slot(Vm *vm, const Class *class, const msgpack_object *name, bool writes) {
    Row row = row_named(vm, class, ROW_NAME, name);
    if (row.name && !class_hides(vm, class, row.name)) return !writes || allows_writing(vm, row);
    rules_refuse_slot(vm, class, is_name(name) ? param_text(name) : bytes_of(""));
    return false;
}

/* A class that overrides one of these may take keywords that are no slots. */
static bool takes_only_slots(Vm *vm, const Class *class) {
    static const char *const makers[] = {"make", "allocateInstance", "initialize"};
    LibraryEntry entry;
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        if (!library_entry_of(
                vm, object_lookup(vm, cell_value(class), symbol_named(vm, makers[i]), LOOKUP_ALL, NULL),
                &entry))
            return false;
    return true;
}

/* The whole family counts, since `upsert` may find an instance of a subclass. */
static bool allows_keyword(Vm *vm, const Class *class, const msgpack_object *keyword) {
    Row row = row_named(vm, class, ROW_KEYWORD, keyword);
    const Symbol *slot = row.name ? row.name : row_named(vm, class, ROW_NAME, keyword).name;
    if (slot ? family_hides(vm, class, slot) : is_name(keyword) && takes_only_slots(vm, class))
        rules_refuse_slot(vm, class, param_text(keyword));
    return vm_spend(vm, 10) && allows_writing(vm, row);
}

static const Class *inverse_class(Vm *vm, Row row) {
    return class_named(vm, row_name_in(vm, row, SLOT_TYPE));
}

bool row_access_opens_step(Request *request, Value target, const msgpack_object *step) {
    Vm *vm = request->vm;
    const Class *class = class_of_row(vm, target, RULE_READ);
    Row row = class ? row_named(vm, class, ROW_NAME, step) : (Row){0};
    if (!row.name || class_hides(vm, class, row.name)) return false;
    if (row.flags & IS_INVERSE) return rules_holder(vm, inverse_class(vm, row), RULE_READ) != NULL;
    if (request->op.kind == REQUEST_SEND) return false;
    request->op.is_in_row = true;
    return true;
}

static bool allows_get(Request *request, Value target, const msgpack_object *step) {
    Vm *vm = request->vm;
    if (request->op.is_in_row && value_is_collection(target)) return true;
    const Class *class = class_of_row(vm, target, RULE_READ);
    if (!(class ? allows_slot(vm, class, step, false) : deny(vm))) return false;
    Row row = row_named(vm, class, ROW_NAME, step);
    const Class *referring = row.flags & IS_INVERSE ? inverse_class(vm, row) : NULL;
    return !referring || rules_allow_naming(vm, referring, NULL);
}

static bool allows_write(Request *request, Value target, const msgpack_object *step) {
    Vm *vm = request->vm;
    if (request->op.is_in_row && value_is_collection(target)) {
        vm_fault(vm, ERR_DENIED, "this user cannot change a List or Map in place; set the whole slot");
        return false;
    }
    const Class *class = class_of_row(vm, target, RULE_WRITE);
    if (!(class ? allows_slot(vm, class, step, true) : deny(vm))) return false;
    op_allow_writes(request);
    return rules_admit_write(vm, value_cell(target));
}

static bool allows_making(Request *request, const Class *class, const msgpack_object *keywords) {
    Vm *vm = request->vm;
    if (!rules_holder(vm, class, RULE_WRITE)) return deny(vm);
    for (uint32_t i = 0; keywords && i < keywords->via.map.size; i++)
        if (!allows_keyword(vm, class, &keywords->via.map.ptr[i].key)) return false;
    op_allow_writes(request);
    return true;
}

static bool allows_upsert(Request *request, Value target, const msgpack_object *keywords) {
    Vm *vm = request->vm;
    const Class *class =
        value_tag(target) == TAG_CLASS ? value_cell(target) : class_of_row(vm, target, RULE_WRITE);
    if (!allows_making(request, class, keywords)) return false;
    const msgpack_object *options = param_at(request->op.params, 2);
    for (uint32_t i = 0; options && i < options->via.map.size; i++) {
        const msgpack_object_kv *option = &options->via.map.ptr[i];
        if (!wire_is_text(&option->key, "reset") || option->val.type != MSGPACK_OBJECT_ARRAY) continue;
        for (uint32_t at = 0; at < option->val.via.array.size; at++)
            if (!allows_keyword(vm, class, &option->val.via.array.ptr[at])) return false;
    }
    return true;
}

bool row_access_allows_slowly(Request *request, Value target) {
    Vm *vm = request->vm;
    const msgpack_object *second = param_at(request->op.params, 1), *step = &request->op.params.ptr[1];
    switch (request->op.kind) {
    case REQUEST_SEND: return true;
    case REQUEST_GET: return allows_get(request, target, step);
    case REQUEST_SET:
    case REQUEST_REMOVE: return allows_write(request, target, step);
    case REQUEST_NEW: return allows_making(request, value_as(target, TAG_CLASS), second);
    case REQUEST_UPSERT: return allows_upsert(request, target, second);
    case REQUEST_QUERY: return rules_holder(vm, value_as(target, TAG_CLASS), RULE_READ) || deny(vm);
    default: return deny(vm);
    }
}

bool row_access_opens_delete(Request *request, Value receiver, const Symbol *name) {
    return bytes_compare(text_bytes(name), bytes_of("delete")) == 0 &&
           class_of_row(request->vm, receiver, RULE_WRITE);
}

bool row_access_opens_explanation(Request *request, Value receiver, const Symbol *name) {
    return bytes_compare(text_bytes(name), bytes_of("explainDelete")) == 0 &&
           class_of_row(request->vm, receiver, RULE_WRITE);
}

bool row_access_opens_query(Request *request, Value receiver) {
    Vm *vm = request->vm;
    return value_is_query(vm, receiver) && !(((const Cell *)value_cell(receiver))->flags & CELL_STORED) &&
           rules_holder(vm, query_class(vm, value_cell(receiver)), RULE_READ);
}
