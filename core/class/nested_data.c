#include "core/class/nested_data.h"

#include "core/class/defaults.h"
#include "core/lib/objects/access.h"
#include "core/record/slot_changes.h"

static bool is_global(Vm *vm, Value value) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held);)
        if (value_id_if_stored(held) == value_id_if_stored(value)) return true;
    return false;
}

static bool has_own_method(Vm *vm, Object *object) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held) && vm_spend(vm, 1);)
        if (access_is_code(vm_resolve(vm, held))) return true;
    return false;
}

bool value_is_plain_data(Vm *vm, Value value) {
    Object *object = value_as(value, TAG_OBJECT);
    return object && !(object->cell.flags & (CELL_FROZEN | CELL_BUILTIN)) && !access_is_proto(vm, value) &&
           !value_is_kind_of(vm, value, BUILTIN(vm, COROUTINE)) &&
           !value_is_kind_of(vm, value, BUILTIN(vm, PROMISE)) &&
           !value_is_kind_of(vm, value, BUILTIN(vm, QUEUE)) && !is_global(vm, value) &&
           !has_own_method(vm, object);
}

bool value_is_nested_data(Vm *vm, Value value) {
    return value_is_changeable_part(value) || value_is_plain_data(vm, value);
}

static void add_part(Vm *vm, Tuple *parts, Map *known, Value value) {
    Bytes address = {(const char *)&value, sizeof value};
    if (value_is_nested_data(vm, value) && map_put_encoded(vm, known, address, VALUE_TRUE) == VALUE_ABSENT)
        tuple_append(vm, parts, value);
}

Tuple *nested_data_of(Vm *vm, Value value) {
    Tuple *parts = tuple_new(vm, 0);
    Map *known = sorted_map_new(vm);
    add_part(vm, parts, known, value);
    for (size_t at = 0; at < parts->count && vm_spend(vm, 10); at++) {
        Value part = tuple_at(vm, parts, at), held;
        List *list = value_as(part, TAG_LIST);
        for (size_t i = 0; list && i < list_size(list) && vm_spend(vm, 1); i++)
            add_part(vm, parts, known, list_at(vm, list, i));
        MapCursor entry;
        Map *map = value_as(part, TAG_MAP);
        for (bool more = map && map_seek(vm, map, (MapRange){0}, NULL, &entry); more;
             more = map_advance(&entry))
            add_part(vm, parts, known, vm_resolve(vm, entry.held));
        Symbol *name;
        for (size_t cursor = 0; object_next_slot(vm, value_cell(part), &cursor, &name, &held);)
            add_part(vm, parts, known, vm_resolve(vm, held));
    }
    return parts;
}

void objects_rewind(Vm *vm, const HashTable *ids) {
    const ValueStack *saved = &vm->transaction->saved;
    ValueStack owners = {0};
    SlotChanges all = {0}, own = {0};
    for (size_t at = 0; at < saved->count; at += 2) {
        const Object *object = value_as(saved->items[at], TAG_OBJECT);
        if (!object || !object->oid || !hash_table_get(ids, object->oid)) continue;
        slot_changes_list(vm, object, value_cell(saved->items[at + 1]), false, &own);
        for (size_t i = 0; i < own.count; i++) {
            vm_array_append(&all, own.items[i]);
            value_stack_push(&owners, saved->items[at]);
        }
    }
    scope_begin(vm);
    scope_permit_writes(vm);
    for (size_t i = all.count; i-- > 0;) {
        Object *object = value_cell(owners.items[i]);
        Symbol *name = symbol_intern(vm, text_bytes(all.items[i].name));
        if (all.items[i].before == VALUE_ABSENT)
            object_remove(vm, object, name);
        else
            object_set(vm, object, name, vm_resolve(vm, all.items[i].before));
    }
    array_deinit(&owners);
    array_deinit(&all);
    array_deinit(&own);
}
