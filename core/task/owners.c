/* Scheduler's slot `owners` is a SortedMap from a user's name to a count. A task that is in the count has the
 * slot `isCounted`; those of format 1 do not. */
#include "core/task/owners.h"

#include "core/lib/objects/access.h"
#include "core/lib/objects/claims.h"
#include "core/task/ending.h"
#include "core/task/scheduler.h"

static const char *owner_of(Vm *vm, Object *task) {
    const Text *name = task ? value_as(task_get(vm, task, SLOT_callerName), TAG_TEXT) : NULL;
    return name ? name->bytes : "";
}

const char *task_owner(Vm *vm, Oid task) {
    return owner_of(vm, task ? value_as(vm_find(vm, task), TAG_OBJECT) : NULL);
}

const char *task_needed_user(Vm *vm, Oid id) {
    Object *task = id ? value_as(vm_find(vm, id), TAG_OBJECT) : NULL;
    if (!task || task_get(vm, task, SLOT_isCounted) == VALUE_NIL ||
        task_get(vm, task, SLOT_callerClaims) != VALUE_NIL || task_is_ending(vm, task))
        return "";
    bool runs_code = task_has_begun(vm, task) || task_get(vm, task, SLOT_methodName) != VALUE_NIL ||
                     task_get(vm, task, SLOT_runMessage) != VALUE_NIL;
    return runs_code ? owner_of(vm, task) : "";
}

static Map *counts_of(Vm *vm, bool create) {
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_owners, create);
}

static Bytes encode_name(Vm *vm, KeyBuilder *builder, const char *owner) {
    key_init(builder, vm);
    return key_add(builder, text_new(vm, bytes_of(owner))) ? key_bytes(builder) : bytes_of("");
}

int64_t task_count_of(Vm *vm, const char *owner) {
    KeyBuilder builder;
    Map *counts = counts_of(vm, false);
    Value count = counts ? map_at_encoded(vm, counts, encode_name(vm, &builder, owner)) : VALUE_ABSENT;
    return value_is_fixnum(count) ? fixnum_of(count) : 0;
}

bool task_has_counted_owners(Vm *vm) {
    const Map *counts = counts_of(vm, false);
    return counts && map_size(vm, counts) > 0;
}

static int64_t change_count(Vm *vm, Object *task, int64_t change) {
    const char *owner = owner_of(vm, task);
    int64_t count = task_count_of(vm, owner) + change;
    KeyBuilder builder;
    Bytes key = encode_name(vm, &builder, owner);
    if (count > 0)
        map_put_encoded(vm, counts_of(vm, true), key, value_fixnum(count));
    else
        map_remove_encoded(vm, counts_of(vm, true), key);
    task_set(vm, task, SLOT_isCounted, change > 0 ? VALUE_TRUE : VALUE_NIL);
    return count;
}

int64_t owners_add(Vm *vm, Object *task) {
    const Text *role = value_as(task_get(vm, task, SLOT_callerRole), TAG_TEXT);
    if ((role && strcmp(role->bytes, "admin") == 0) || task_get(vm, task, SLOT_isCounted) != VALUE_NIL)
        return 0;
    return change_count(vm, task, 1);
}

void owners_remove(Vm *vm, Object *task) {
    if (task_get(vm, task, SLOT_isCounted) != VALUE_NIL) change_count(vm, task, -1);
}

static Bytes text_in(Vm *vm, Object *task, TaskSlot slot) {
    const Text *text = value_as(task_get(vm, task, slot), TAG_TEXT);
    return text ? text_bytes(text) : bytes_of("");
}

bool task_is_callers(Vm *vm, Object *task) {
    Caller caller = access_caller(vm);
    return bytes_compare(text_in(vm, task, SLOT_callerName), bytes_of(caller.name)) == 0 &&
           claims_are_alike(text_in(vm, task, SLOT_callerClaims), caller.claims);
}
