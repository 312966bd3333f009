#include "core/deploy/lobby.h"

#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/restore.h"
#include "core/lib/objects/access.h"
#include "core/task/task.h"

#define DEPLOYED_SLOT "deployedData"

/* A Map from names in Lobby to signatures. May be NULL. */
static Map *deployed_data(Vm *vm) {
    return value_as(object_get(vm, vm->builtins[BUILTIN_SYSTEM], symbol_named(vm, DEPLOYED_SLOT)), TAG_MAP);
}

static bool is_data_object(Value value) {
    return (value_tag(value) == TAG_OBJECT || value_tag(value) == TAG_INSTANCE) &&
           !(((const Cell *)value_cell(value))->flags & CELL_BUILTIN);
}

/* A number, a text, a Date and the like. */
static bool is_plain_value(Value value) {
    return value != VALUE_ABSENT && (!value_is_object(value) || value_tag(value) == TAG_DATE);
}

static bool has_signature(Vm *vm, Value value, Value signature) {
    return value_tag(signature) == TAG_TEXT && value_identical(signature_of(vm, value, SIGN_DATA), signature);
}

static size_t queue_part_size(Vm *vm, Value queue, TaskSlot slot) {
    return collection_size(vm, task_get(vm, value_cell(queue), slot));
}

static bool has_data(Vm *vm, Object *object) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);)
        if (name != SYMBOL(vm, type) && value_tag(vm_resolve(vm, held)) != TAG_BLOCK) return true;
    return false;
}

static const char *with_count(Vm *vm, Value holder, size_t count, const char *what) {
    if (count == 0) return NULL;
    Value text = text_format(vm, "%s with %zu %s%s",
                             value_tag(holder) == TAG_CLASS ? "a class" : value_label(vm, holder), count,
                             what, count == 1 ? "" : "s");
    return ((const Text *)value_cell(text))->bytes;
}

static Value deployed_signature(Vm *vm, const Tuple *change) {
    Map *deployed = deployed_data(vm);
    return deployed ? map_at_encoded(vm, deployed, tuple_bytes(vm, change, CHANGE_NAME)) : VALUE_NIL;
}

const char *lobby_loss(Vm *vm, const Tuple *change) {
    Value old = tuple_held(change, CHANGE_BEFORE), new = tuple_held(change, CHANGE_NOW);
    if (!change_is_in_lobby(vm, change) || old == VALUE_ABSENT || new == VALUE_ABSENT) return NULL;
    if (value_tag(old) == TAG_CLASS)
        return with_count(vm, old, family_count(vm, value_cell(old)), "instance");
    /* A file may give a new value. But the one that it gave last time would only undo what has happened
     * since. */
    if (!is_data_object(old) && !value_is_collection(old))
        return is_plain_value(old) && is_plain_value(new) &&
                       has_signature(vm, new, deployed_signature(vm, change)) &&
                       !has_signature(vm, old, deployed_signature(vm, change))
                   ? "a value that has changed since a deploy set it"
                   : NULL;
    if (value_is_kind_of(vm, old, BUILTIN(vm, QUEUE))) {
        size_t items = queue_part_size(vm, old, SLOT_items) + queue_part_size(vm, old, SLOT_leases);
        return items > 0 ? with_count(vm, old, items, "item")
                         : with_count(vm, old, queue_part_size(vm, old, SLOT_waiters), "waiting task");
    }
    if (value_tag(old) == value_tag(new) && has_signature(vm, old, signature_of(vm, new, SIGN_DATA)))
        return NULL;
    if (value_is_collection(old)) return with_count(vm, old, collection_size(vm, old), "item");
    return !has_data(vm, value_cell(old)) || has_signature(vm, old, deployed_signature(vm, change))
               ? NULL
               : "an object whose data has changed";
}

void lobby_remember(Vm *vm, Tuple *changes) {
    FOR_EACH_PART(vm, change, changes) {
        Value new = tuple_held(change, CHANGE_NOW);
        bool is_new_data = is_data_object(new) && !(((const Cell *)value_cell(new))->flags & CELL_STORED) &&
                           has_data(vm, value_cell(new));
        if (!change_is_in_lobby(vm, change) || !(is_new_data || is_plain_value(new))) continue;
        if (!deployed_data(vm)) {
            Map *deployed = map_new(vm);
            access_seal(vm, deployed);
            object_set(vm, vm->builtins[BUILTIN_SYSTEM], symbol_named(vm, DEPLOYED_SLOT),
                       cell_value(deployed));
        }
        map_put_text(vm, deployed_data(vm), tuple_bytes(vm, change, CHANGE_NAME),
                     signature_of(vm, new, SIGN_DATA));
    }
}
