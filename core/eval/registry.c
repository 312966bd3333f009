/* Start-up: the built-in objects, and the library's tables installed in them. */
#include "core/eval/registry.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/eval/evaluator.h"
#include "core/heap/packing.h"
#include "core/record/hooks.h"
#include "core/syntax/parser.h"
#include "core/syntax/walk.h"
#include "core/types/sequence.h"

static const struct {
    const char *name;
    Builtin proto;
    Tag tag;
} builtin_rows[] = {
#define X(constant, name, proto, tag) {name, BUILTIN_##proto, tag},
    BUILTINS(X)
#undef X
};

/* The slots of Object that a method finds before those of its receiver. */
static const char shared_with_locals[] =
    "!= - < <= == > >= ancestorWithSlot appendProto argIsActivationRecord argIsCall asBoolean become block "
    "break "
    "clone cloneWithoutInit compare contextWithSlot continue do doMessage doString evalArg "
    "evalArgAndReturnNil "
    "evalArgAndReturnSelf for foreachSlot getLocalSlot getSlot hasDirtySlot hasLocalSlot hasProto if init "
    "isActivatable isIdenticalTo lexicalDo loop markClean memorySize message method ownsSlots perform "
    "performWithArgList prependProto print proto protos removeAllProtos removeAllSlots removeProto "
    "removeSlot return "
    "returnIfNonNil self setIsActivatable setProto setProtos setSlot setSlotWithType shallowCopy slotNames "
    "slotValues stopStatus thisContext thisLocalContext thisMessage uniqueId updateSlot while write writeln";

const char *builtin_name(Builtin builtin) {
    return builtin_rows[builtin].name;
}

/* A built-in method's id is the FNV-1a of its unique name, so that clients get the same id in every release.
 */
static Oid library_id(Bytes owner, Bytes name) {
    uint64_t hash = 0xcbf29ce484222325ULL;
    for (size_t i = 0; i <= owner.size + name.size; i++) {
        const char *byte = i < owner.size    ? &owner.data[i]
                           : i == owner.size ? "."
                                             : &name.data[i - owner.size - 1];
        hash = (hash ^ (unsigned char)*byte) * 0x100000001b3ULL;
    }
    return 1ULL << 52 | ((hash ^ hash >> 52) & ((1ULL << 52) - 1));
}

size_t library_count(const Vm *vm) {
    return vm->registry->entries.count;
}

LibraryEntry library_at(const Vm *vm, size_t index) {
    return vm->registry->entries.items[index];
}

static uint32_t *entry_field(Value value) {
    if (value_tag(value) == TAG_BLOCK) return &((Block *)value_cell(value))->entry;
    return value_tag(value) == TAG_CFUNCTION ? &((CFunction *)value_cell(value))->entry : NULL;
}

bool library_entry_of(const Vm *vm, Value value, LibraryEntry *entry) {
    const uint32_t *number = entry_field(value);
    if (!number || *number == 0) return false;
    *entry = library_at(vm, *number - 1);
    return entry->value == value;
}

bool library_pack_name(const Vm *vm, Value value, msgpack_packer *packer) {
    LibraryEntry entry;
    if (!library_entry_of(vm, value, &entry)) return false;
    const char *owner = builtin_name(entry.owner);
    msgpack_pack_ext(packer, strlen(owner) + 1 + strlen(entry.row->name), RECORD_EXT_LIBRARY);
    msgpack_pack_ext_body(packer, owner, strlen(owner));
    msgpack_pack_ext_body(packer, ".", 1);
    msgpack_pack_ext_body(packer, entry.row->name, strlen(entry.row->name));
    return true;
}

Entity *library_method_named(const Vm *vm, Bytes name) {
    const char *dot = memchr(name.data, '.', name.size);
    if (!dot) return NULL;
    Bytes owner = {name.data, (size_t)(dot - name.data)};
    return resident_peek(vm->tables, library_id(owner, bytes_after(name, owner.size + 1)));
}

const Object *builtin_at_start(const Vm *vm, Oid oid) {
    return oid - 1 < BUILTIN_COUNT ? vm->registry->pristine[oid - 1] : NULL;
}

Value builtin_original_slot(Vm *vm, const Object *object, const Symbol *name) {
    const Object *pristine = builtin_at_start(vm, object->oid);
    int32_t index = pristine ? shape_find(pristine->shape, name) : NO_SLOT;
    return index == NO_SLOT ? VALUE_ABSENT : vm_resolve(vm, object_slots(pristine)[index]);
}

void object_remove_override(Vm *vm, Object *object, Symbol *name) {
    Value original = builtin_original_slot(vm, object, name);
    Value held = original == VALUE_ABSENT ? VALUE_ABSENT : object_get(vm, object, name);
    if (held == VALUE_ABSENT || value_identical(held, original))
        object_remove(vm, object, name);
    else
        object_set(vm, object, name, original);
}

const Native *native_named(const Vm *vm, Bytes name) {
    for (const Library *const *library = vm->registry->libraries; *library; library++)
        for (const Native *const *native = (*library)->natives; native && *native; native++)
            if (name.size > 0 && (*native)->name[0] == name.data[0] &&
                bytes_compare(bytes_of((*native)->name), name) == 0)
                return *native;
    return NULL;
}

/* A stored frame names its native, so two of one name would resume as each other. */
static void check_native_names(const Vm *vm) {
    for (const Library *const *library = vm->registry->libraries; *library; library++)
        for (const Native *const *native = (*library)->natives; native && *native; native++)
            assert(native_named(vm, bytes_of((*native)->name)) == *native);
}

static _Noreturn void refuse_row(Builtin owner, const char *name, Bytes cause) {
    (void)fprintf(stderr, "slotdb: the library's %s.%s: %.*s\n", builtin_name(owner), name, (int)cause.size,
                  cause.data);
    abort();
}

static Symbol *intern(Vm *vm, const char *name) {
    return symbol_intern(vm, bytes_of(name));
}

static void create_builtins(Vm *vm) {
    Tables *tables = vm->tables;
    for (Builtin i = 0; i < BUILTIN_COUNT; i++) {
        Object *object = vm->builtins[i] = object_with_shape(vm, builtin_rows[i].tag, NULL, 0);
        object->oid = i + 1;
        object->cell.flags |= CELL_STORED | CELL_BUILTIN;
        resident_add_builtin(vm, (Entity *)object);
        Value value = cell_value(object);
        tables->clone_shapes[i] = shape_root(vm, &value, 1);
    }
    for (Builtin i = 0; i < BUILTIN_COUNT; i++)
        vm->builtins[i]->shape = tables->clone_shapes[builtin_rows[i].proto];
    tables->text_shape = shape_private_root(vm, BUILTIN(vm, SEQUENCE));
    tables->number_shape = shape_private_root(vm, BUILTIN(vm, NUMBER));
    tables->decimal_shape = shape_private_root(vm, BUILTIN(vm, DECIMAL));
    tables->zero = value_cell(value_boxed_float(vm, 0));
#define X(name) SYMBOL(vm, name) = intern(vm, #name);
    SYMBOLS(X)
#undef X
    SYMBOL(vm, allow_read) = symbol_intern(vm, bytes_of("allow read"));
    SYMBOL(vm, allow_write) = symbol_intern(vm, bytes_of("allow write"));
    for (Builtin i = 0; i < BUILTIN_COUNT; i++) {
        Symbol *name = intern(vm, builtin_rows[i].name);
        object_set(vm, vm->builtins[BUILTIN_CORE], name, vm_resolve(vm, value_from_id(i + 1)));
        if (i != BUILTIN_LOBBY && i != BUILTIN_PROTOS && i != BUILTIN_CORE)
            object_set(vm, vm->builtins[i], SYMBOL(vm, type), cell_value(name));
    }
}

static void install(Vm *vm, Builtin owner, const Primitive *row, Value value) {
    Registry *registry = vm->registry;
    vm_hold(vm, value);
    object_set(vm, vm->builtins[owner], intern(vm, row->name), value);
    if (!array_append(&registry->entries, (LibraryEntry){row, owner, value, row_most_arguments(row)}))
        refuse_row(owner, row->name, bytes_of("out of memory"));
    uint32_t *number = entry_field(value);
    if (!number && value_is_entity(value) && !(((Cell *)value_cell(value))->flags & CELL_STORED))
        refuse_row(owner, row->name, bytes_of("is neither a method nor an immutable value"));
    if (!number || *number) return;
    *number = (uint32_t)registry->entries.count;
    Entity *entity = value_cell(value);
    entity->oid = library_id(bytes_of(builtin_name(owner)), bytes_of(row->name));
    if (!resident_peek(vm->tables, entity->oid)) resident_add_builtin(vm, entity);
}

static Value cfunction_new(Vm *vm, const PrimitiveTable *table, const Primitive *row) {
    CFunction *function = object_new_tagged(vm, TAG_CFUNCTION, BUILTIN(vm, CFUNCTION));
    function->object.cell.flags |= CELL_ACTIVE;
    function->row = row;
    cfunction_declare(function, table->receiver);
    return cell_value(function);
}

/* Users may have a Map or a Message of their own, in Lobby or as a slot. The library must not find those. */
static void bind_builtin_names(Vm *vm, Message *source) {
    MessageWalk walk = {.vm = vm, .upcoming = source};
    for (bool starts_expression = true; walk_next(&walk);) {
        Message *message = (Message *)walk.message;
        const Symbol *name = message->name;
        if (walk.event == WALK_MESSAGE && starts_expression && name &&
            isupper((unsigned char)name->bytes[0])) {
            Value builtin = object_get(vm, vm->builtins[BUILTIN_CORE], message->name);
            if (value_is_object(builtin)) message->cached = builtin;
        }
        starts_expression = walk.event == WALK_ARGUMENT || message_is_end_of_line(message);
    }
    bool is_whole = walk_end(&walk);
    assert(is_whole);
}

static Value evaluate_row(Vm *vm, Builtin owner, const Primitive *row) {
    SyntaxError error;
    Symbol *label = symbol_of(vm, text_format(vm, "%s.%s", builtin_name(owner), row->name));
    Message *message = parse_source(vm, bytes_of(row->source), label, &error);
    if (!message) refuse_row(owner, row->name, bytes_of(error.message));
    bind_builtin_names(vm, message);
    if (vm_run(vm, vm_eval(vm, message, vm->builtins[owner]), 0) == RUN_DONE) return vm->result;
    Failure failure;
    vm_failure(vm, &failure);
    refuse_row(owner, row->name, failure.message);
}

static void install_rows(Vm *vm, bool from_source) {
    for (const Library *const *library = vm->registry->libraries; *library; library++) {
        for (const PrimitiveTable *table = (*library)->tables; table && table->rows; table++) {
            for (const Primitive *row = table->rows; row < table->rows + table->count; row++) {
                if (from_source == (row->run != NULL)) continue;
                install(vm, table->owner, row,
                        from_source ? evaluate_row(vm, table->owner, row) : cfunction_new(vm, table, row));
            }
        }
    }
}

static void share_slot(Vm *vm, Builtin heir, Bytes name) {
    Symbol *symbol = symbol_intern(vm, name);
    Value slot = object_get(vm, vm->builtins[BUILTIN_OBJECT], symbol);
    if (slot != VALUE_ABSENT && object_get(vm, vm->builtins[heir], symbol) == VALUE_ABSENT)
        object_set(vm, vm->builtins[heir], symbol, slot);
}

static void share_slots(Vm *vm) {
    for (const char *at = shared_with_locals; *at; at += strspn(at, " ")) {
        share_slot(vm, BUILTIN_LOCALS, (Bytes){at, strcspn(at, " ")});
        at += strcspn(at, " ");
    }
    share_slot(vm, BUILTIN_LOCALS, bytes_of(""));
    object_set_protos(vm, vm->builtins[BUILTIN_LOCALS], NULL, 0);
    for (Builtin heir = BUILTIN_NIL; heir <= BUILTIN_FALSE; heir++) {
        share_slot(vm, heir, bytes_of("and"));
        share_slot(vm, heir, bytes_of("or"));
        share_slot(vm, heir, bytes_of("not"));
    }
}

static void start_library(Vm *vm) {
    create_builtins(vm);
    vm_begin(vm, false);
    install_rows(vm, false);
    guards_install(vm);
    install_rows(vm, true);
    for (const Library *const *library = vm->registry->libraries; *library; library++)
        if ((*library)->start) (*library)->start(vm);
    check_native_names(vm);
    share_slots(vm);
    guards_capture(vm);
    assert(!vm_faulted(vm));
    vm->transaction->saved.count = 0;
    collector_collect(vm, false);
    transaction_end(vm);
    for (Builtin i = 0; i < BUILTIN_COUNT; i++) {
        entity_mark_clean(vm->builtins[i]);
        vm->registry->pristine[i] = heap_copy(vm, vm->builtins[i]);
        vm->registry->pristine[i]->cell.flags |= CELL_SHADOW;
    }
    heap_seal(vm);
}

Vm *vm_start_up(const Library *const *libraries, const Host *host, const VmOptions *options) {
    Vm *vm = vm_reallocate(NULL, sizeof *vm);
    *vm = (Vm){.stamp = LOADING_STAMP, .host = *host, .options = *options, .next_oid = FIRST_USER_OID};
    vm->stats = (HeapStats){.growth_percent = 100, .least_growth_bytes = 2 << 20, .work_per_byte = 32};
    vm->heap = heap_new();
    vm->tables = tables_new(host->environment);
    vm->transaction = transaction_new();
    vm->registry = vm_reallocate(NULL, sizeof *vm->registry);
    *vm->registry = (Registry){.libraries = libraries, .starting = true};
    evaluator_new(vm);
    for (const Library *const *library = vm->registry->libraries; *library; library++)
        for (const CellType *const *type = (*library)->types; type && *type; type++)
            vm->types[(*type)->tag] = *type;

    /* Start-up is the same under any budget, and needs no collection before its last. */
    vm->options = (VmOptions){.cache_bytes = SIZE_MAX, .memory_bytes = SIZE_MAX / 8, .budget_ms = INT32_MAX};
    vm->heap->next_cycle_at = SIZE_MAX;
    start_library(vm);
    vm->options = *options;
    vm->registry->starting = false;
    vm->next_oid = FIRST_USER_OID;
    guards_settle(vm);
    return vm;
}

void vm_shut_down(Vm *vm) {
    for (const Library *const *library = vm->registry->libraries; *library; library++)
        if ((*library)->stop) (*library)->stop(vm);
    heap_free(vm);
    evaluator_free(vm);
    transaction_free(vm->transaction);
    tables_free(vm->tables);
    array_deinit(&vm->registry->entries);
    free(vm->registry->compiled.items);
    free(vm->registry);
    free(vm->held.items);
    free(vm);
}
