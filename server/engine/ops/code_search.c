#include "server/engine/ops/code_search.h"

#include "core/class/model.h"
#include "core/heap/budget.h"
#include "core/heap/shape.h"
#include "core/lib/objects/access.h"
#include "core/task/task.h"
#include "core/types/map.h"

static bool is_collection(Value value) {
    return value_tag(value) == TAG_LIST || value_tag(value) == TAG_MAP;
}

typedef struct {
    Vm *vm;
    bool is_data, reaches_object;
} Ancestry;

static bool check_ancestor(Object *object, void *data) {
    static const Builtin plain[] = {BUILTIN_OBJECT, BUILTIN_LIST, BUILTIN_MAP, BUILTIN_SORTED_MAP};
    Ancestry *ancestry = data;
    ancestry->is_data = !(object->cell.flags & CELL_BUILTIN) && !access_is_code(cell_value(object));
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        ancestry->is_data |= object == ancestry->vm->builtins[plain[i]];
    ancestry->reaches_object |= object == ancestry->vm->builtins[BUILTIN_OBJECT];
    return ancestry->is_data;
}

bool value_has_plain_ancestry(Vm *vm, Value value) {
    if (value_tag(value) != TAG_OBJECT && !is_collection(value)) return false;
    Ancestry ancestry = {.vm = vm};
    object_walk(vm, value, LOOKUP_NO_GLOBALS, check_ancestor, &ancestry);
    return ancestry.is_data && ancestry.reaches_object;
}

/* False if the search has met the id before, or with a fault. */
static bool meet_id(CodeSearch *search, Oid oid) {
    uint64_t count = search->seen.count;
    Error error;
    if (id_set_add(&search->seen, oid, &error)) budget_fault_for_refusal(search->vm);
    return search->seen.count > count;
}

static bool meet(CodeSearch *search, Value object) {
    return meet_id(search, entity_id(search->vm, value_cell(object)));
}

static bool is_users_object(Value value) {
    return value_is_object(value) && !(((const Cell *)value_cell(value))->flags & CELL_BUILTIN);
}

void code_search_pass_held(CodeSearch *search, Edge lost, size_t most) {
    Vm *vm = search->vm;
    ValueStack holders = {0};
    value_stack_push(&holders, BUILTIN(vm, LOBBY));
    for (size_t i = 0; i < holders.count; i++) {
        Value holder = vm_resolve(vm, holders.items[i]), held;
        if (value_tag(holder) != TAG_OBJECT && value_tag(holder) != TAG_CLASS) continue;
        Symbol *name;
        for (size_t cursor = 0;
             object_next_slot(vm, value_cell(holder), &cursor, &name, &held) && vm_spend(vm, 1);) {
            held = value_id_if_stored(held);
            if (holder == lost.holder && held == value_id_if_stored(lost.value)) continue;
            Oid oid = value_is_id(held)       ? value_id(held)
                      : is_users_object(held) ? entity_id(vm, value_cell(held))
                                              : 0;
            if (oid >= FIRST_USER_OID && meet_id(search, oid) && holders.count <= most)
                value_stack_push(&holders, held);
        }
    }
    free(holders.items);
}

static bool has_code_of_its_own(Vm *vm, Value object) {
    return access_is_proto(vm, object) ||
           (value_tag(object) != TAG_INSTANCE && access_holds_code(vm, value_cell(object)) &&
            (is_collection(object) || value_has_plain_ancestry(vm, object)));
}

static bool holds_users_values(Vm *vm, Value object) {
    if (value_tag(object) == TAG_INSTANCE)
        return instance_place(vm, value_cell(object)).state == INSTANCE_DELETED;
    if (value_tag(object) != TAG_OBJECT)
        return is_collection(object) || ((const Object *)value_cell(object))->shape->count > 0;
    return value_has_plain_ancestry(vm, object) || value_is_kind_of(vm, object, BUILTIN(vm, QUEUE)) ||
           value_is_kind_of(vm, object, BUILTIN(vm, PROMISE));
}

/* Gives whether the value is to be looked into. `holder` is nil for a value that the search starts from. */
static bool examine(CodeSearch *search, Value holder, Value value) {
    Vm *vm = search->vm;
    if (access_is_code(value)) {
        value_stack_push(&search->found, value_id_if_stored(holder == VALUE_NIL ? value : holder));
        return false;
    }
    bool is_live = value_tag(value) == TAG_INSTANCE && !holds_users_values(vm, value);
    if (!is_users_object(value) || is_live || !meet(search, value)) return false;
    if (!has_code_of_its_own(vm, value)) return holds_users_values(vm, value);
    value_stack_push(&search->found, value_id_if_stored(value));
    return false;
}

static void visit(CodeSearch *search, Value holder, Value held) {
    Vm *vm = search->vm;
    Value value = vm_resolve(vm, held);
    /* A task's other slots are the library's. */
    while (value_is_task(vm, value) && meet(search, value))
        value = task_get(vm, value_cell(value), SLOT_result);
    if (examine(search, holder, value)) value_stack_push(&search->pending, value_id_if_stored(value));
}

/* Reads on in the open collection, and closes it at its end. Gives the steps that are left. */
static size_t read_entries(CodeSearch *search, size_t steps) {
    Vm *vm = search->vm;
    Value collection = vm_resolve(vm, search->open);
    List *list = value_as(collection, TAG_LIST);
    for (; list && steps > 0 && search->index < list_size(list) && vm_spend(vm, 1); steps--)
        visit(search, collection, list_at(vm, list, search->index++));
    Map *map = value_as(collection, TAG_MAP);
    Bytes after = byte_buffer_bytes(&search->key);
    MapCursor cursor;
    for (bool more = map && map_seek(vm, map, (MapRange){0}, search->index > 0 ? &after : NULL, &cursor);
         more; more = map_advance(&cursor)) {
        visit(search, collection, cursor.held);
        search->index++;
        if (--steps > 0) continue;
        byte_buffer_clear(&search->key);
        if (!byte_buffer_append(&search->key, cursor.key.data, cursor.key.size)) budget_fault_for_refusal(vm);
        break;
    }
    if (steps > 0) search->open = 0;
    return steps;
}

/* Gives how many slots that was. */
static size_t look_into(CodeSearch *search, Value held) {
    Vm *vm = search->vm;
    Value object = vm_resolve(vm, held), value;
    Symbol *name;
    size_t count = 0;
    for (size_t cursor = 0;
         value_is_object(object) && object_next_slot(vm, value_cell(object), &cursor, &name, &value) &&
         vm_spend(vm, 1);
         count++)
        visit(search, object, value);
    search->open = is_collection(object) ? held : 0;
    search->index = 0;
    return count;
}

size_t code_search_add(CodeSearch *search, Value value, bool reads_collections) {
    ValueStack *pending = &search->pending;
    size_t at = pending->count, entries = 0;
    visit(search, VALUE_NIL, value);
    while (reads_collections && at < pending->count && search->found.count == 0 && !vm_faulted(search->vm)) {
        Value next = pending->items[at];
        if (!is_collection(vm_resolve(search->vm, next))) {
            at++;
            continue;
        }
        pending->items[at] = pending->items[--pending->count];
        look_into(search, next);
        entries += SIZE_MAX - read_entries(search, SIZE_MAX);
    }
    return entries;
}

bool code_search_advance(CodeSearch *search, size_t steps) {
    while (steps > 0 && (search->open || search->pending.count > 0) && !vm_faulted(search->vm)) {
        if (search->open) {
            steps = read_entries(search, steps);
            continue;
        }
        size_t taken = 1 + look_into(search, search->pending.items[--search->pending.count]);
        steps -= taken < steps ? taken : steps;
    }
    return !search->open && search->pending.count == 0;
}

void code_search_deinit(CodeSearch *search) {
    id_set_deinit(&search->seen);
    byte_buffer_deinit(&search->key);
    free(search->pending.items);
    free(search->found.items);
    *search = (CodeSearch){.vm = search->vm};
}
