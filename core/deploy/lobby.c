#include "core/deploy/lobby.h"

#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/restore.h"
#include "core/deploy/file.h"
#include "core/lib/objects/access.h"
#include "core/task/queue.h"

#define DEPLOYED_SLOT "deployedData"

/* A Map from paths, such as "limits" or "App limits", to signatures. May be NULL. */
static Map *deployed_data(Vm *vm) {
    return value_as(object_get(vm, vm->builtins[BUILTIN_SYSTEM], symbol_named(vm, DEPLOYED_SLOT)), TAG_MAP);
}

static bool is_data_object(Value value) {
    return (value_tag(value) == TAG_OBJECT || value_tag(value) == TAG_INSTANCE) &&
           !(((const Cell *)value_cell(value))->flags & CELL_BUILTIN);
}

/* A number, a text, a Date and the like. */
static bool is_plain_value(Value value) {
    return value != VALUE_ABSENT &&
           (!value_is_object(value) || value_tag(value) == TAG_DATE || value_tag(value) == TAG_BUFFER);
}

static bool has_signature(Vm *vm, Value value, Value signature) {
    return value_tag(signature) == TAG_TEXT && value_identical(signature_of(vm, value, SIGN_DATA), signature);
}

static bool has_data(Vm *vm, Object *object) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);)
        if (name != SYMBOL(vm, type) && value_tag(vm_resolve(vm, held)) != TAG_BLOCK) return true;
    return false;
}

static const char *with_count(Vm *vm, const char *holder, size_t count, const char *what) {
    if (count == 0) return NULL;
    Value text = text_format(vm, "%s with %zu %s%s", holder, count, what, count == 1 ? "" : "s");
    return ((const Text *)value_cell(text))->bytes;
}

const char *lobby_name_of(Vm *vm, Value object) {
    if (object == BUILTIN(vm, LOBBY)) return "Lobby";
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held) && vm_spend(vm, 1);)
        if (value_id_if_stored(held) == value_id_if_stored(object)) return name->bytes;
    return NULL;
}

/* Empty if the holder has no name. */
static Bytes path_of(Vm *vm, Value holder, const Symbol *name) {
    if (holder == BUILTIN(vm, LOBBY)) return text_bytes(name);
    const char *holder_name = lobby_name_of(vm, holder);
    return holder_name ? text_bytes(value_cell(text_format(vm, "%s %s", holder_name, name->bytes)))
                       : (Bytes){0};
}

static const char *queue_loss(Vm *vm, Value queue) {
    size_t items = (size_t)queue_depth(vm, value_cell(queue));
    Object *dead = value_as(task_get(vm, value_cell(queue), SLOT_deadLetterQueue), TAG_OBJECT);
    size_t letters = dead && !lobby_name_of(vm, cell_value(dead)) ? (size_t)queue_depth(vm, dead) : 0;
    size_t waiters = collection_size(vm, task_get(vm, value_cell(queue), SLOT_waiters));
    return items > 0     ? with_count(vm, "a Queue", items, "item")
           : letters > 0 ? with_count(vm, "a Queue", letters, "dead letter")
                         : with_count(vm, "a Queue", waiters, "waiting task");
}

const char *lobby_loss(Vm *vm, const Tuple *change) {
    Value holder = tuple_held(change, CHANGE_HOLDER);
    Value old = tuple_held(change, CHANGE_BEFORE), new = tuple_held(change, CHANGE_NOW);
    const Symbol *name = tuple_name(vm, change, CHANGE_NAME);
    bool is_defined = deploy_defines(vm, name) && value_tag(holder) == TAG_OBJECT;
    /* After a wait, the file may be a program that runs for long and replaces values as it goes. */
    bool is_watched = is_defined || (change_is_in_lobby(vm, change) && !class_state(vm)->review.is_resumed);
    if (!is_watched || old == VALUE_ABSENT || new == VALUE_ABSENT) return NULL;
    if (value_tag(old) == TAG_CLASS)
        return with_count(vm, "a class",
                          change_is_in_lobby(vm, change) ? family_count(vm, value_cell(old)) : 0, "instance");
    if (is_data_object(old) && value_is_kind_of(vm, old, BUILTIN(vm, QUEUE))) return queue_loss(vm, old);
    if (!is_data_object(old) && !value_is_collection(old) && !is_plain_value(old)) return NULL;
    if (value_tag(old) == value_tag(new) && has_signature(vm, old, signature_of(vm, new, SIGN_DATA)))
        return NULL;
    if (value_is_collection(old))
        return with_count(vm, value_tag(old) == TAG_LIST ? "a List" : "a Map", collection_size(vm, old),
                          "item");

    Bytes path = path_of(vm, holder, name);
    if (path.size == 0) return NULL;
    Value known = deployed_data(vm) ? map_at_encoded(vm, deployed_data(vm), path) : VALUE_NIL;
    if (has_signature(vm, old, known)) return NULL;
    /* A file may give a new value. But the one that it gave last time would only undo what has happened
     * since. */
    if (is_defined && is_plain_value(new) && has_signature(vm, new, known))
        return "a value that has changed since a deploy set it";
    return is_data_object(old) && has_data(vm, value_cell(old)) ? "an object whose data has changed" : NULL;
}

static bool is_new(Value object) {
    return !(((const Cell *)value_cell(object))->flags & CELL_STORED);
}

static void remember(Vm *vm, Value holder, const Symbol *name, Value value) {
    bool is_new_data = is_data_object(value) && is_new(value) && has_data(vm, value_cell(value));
    if (!is_new_data && !(is_plain_value(value) && deploy_defines(vm, name))) return;
    Bytes path = path_of(vm, holder, name);
    if (path.size == 0) return;
    if (!deployed_data(vm)) {
        Map *deployed = map_new(vm);
        access_seal(vm, deployed);
        object_set(vm, vm->builtins[BUILTIN_SYSTEM], symbol_named(vm, DEPLOYED_SLOT), cell_value(deployed));
    }
    map_put_text(vm, deployed_data(vm), path, signature_of(vm, value, SIGN_DATA));
}

void lobby_remember(Vm *vm, Tuple *changes) {
    FOR_EACH_PART(vm, change, changes) {
        Value holder = tuple_held(change, CHANGE_HOLDER), new = tuple_held(change, CHANGE_NOW), held;
        if (value_tag(holder) != TAG_OBJECT) continue;
        remember(vm, holder, tuple_name(vm, change, CHANGE_NAME), new);
        /* The slots of a new object are no changes. */
        if (!change_is_in_lobby(vm, change) || value_tag(new) != TAG_OBJECT || !is_new(new)) continue;
        Symbol *name;
        for (size_t cursor = 0; object_next_slot(vm, value_cell(new), &cursor, &name, &held);)
            if (deploy_defines(vm, name)) remember(vm, new, name, vm_resolve(vm, held));
    }
}
