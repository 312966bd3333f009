/* The list of queues, by which the server's statistics find them without a scan. It holds only their ids, so
 * it keeps none alive. */
#include "core/heap/undo.h"
#include "core/task/queue.h"
#include "core/task/scheduler.h"

static Map *listed(Vm *vm, bool create) {
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_queues, create);
}

bool queue_next_listed(Vm *vm, Oid *id, Object **queue) {
    int64_t after = (int64_t)*id, found;
    Value held;
    if (!table_first_after(vm, listed(vm, false), &after, &found, &held)) return false;
    *id = (Oid)found;
    Value value = vm_find(vm, *id);
    bool is_queue = value_tag(value) == TAG_OBJECT && value_is_kind_of(vm, value, BUILTIN(vm, QUEUE));
    *queue = is_queue ? value_cell(value) : NULL;
    return true;
}

/* An entry's value. A queue that the open transaction has made cannot be found by its id yet, and this tells
 * it from a freed one. */
static Value transaction_mark(const Vm *vm) {
    return value_fixnum(vm->transaction->scopes.items->start);
}

/* Each new entry pays for a look at a few old ones, so those of freed queues cannot pile up. */
static void forget_some_freed(Vm *vm) {
    enum { EXAMINED = 3 };
    Object *scheduler = vm->builtins[BUILTIN_SCHEDULER];
    Value reached = task_get(vm, scheduler, SLOT_queuesChecked);
    Oid id = value_is_fixnum(reached) ? (Oid)fixnum_of(reached) : 0;
    for (int i = 0; i < EXAMINED; i++) {
        Object *queue;
        if (!queue_next_listed(vm, &id, &queue))
            id = 0;
        else if (!queue && table_at(vm, listed(vm, false), (int64_t)id) != transaction_mark(vm))
            table_remove(vm, listed(vm, false), (int64_t)id);
    }
    task_set(vm, scheduler, SLOT_queuesChecked, value_fixnum((int64_t)id));
}

bool queue_list(Vm *vm, Object *queue) {
    const Transaction *transaction = vm->transaction;
    /* Where stored objects may not change, the queue is a scratch object. */
    if (transaction->scopes.items[transaction->scopes.count - 1].floor > 0) return false;
    if (queue->oid && table_at(vm, listed(vm, false), (int64_t)queue->oid) != VALUE_ABSENT) return false;
    forget_some_freed(vm);
    table_put(vm, listed(vm, true), (int64_t)entity_id(vm, queue), transaction_mark(vm));
    return true;
}
