/* Queue: work for the world outside, handed out under a lease. docs/guides/queues.md has the rules, and
 * docs/internals/records.md the stored slots.
 *
 * An item is in one of two tables of its queue, under the time in its `dueAt`:
 *
 *   items       from when it can be taken. So a delay, a backoff and the end of a lease need no timer.
 *   lastLeases  when the lease of its last attempt ends. The queue's timer then moves it to the dead letters.
 *
 * `leases` finds the leased items by id. Only one waiting taker watches the clock for the others. */
#ifndef CORE_TASK_QUEUE_H
#define CORE_TASK_QUEUE_H

#include "core/task/task.h"

/* ---- For the server ---- */

/* For the running task, if no client waits for it. A request whose answer would be what its `take` gives then
 * gets nil, since nobody could acknowledge an item. */
void queue_abandon_take(Vm *vm, Object *task);

/* Moves `*id` on to the next queue that has been used, from 0. False at the end. `*queue` is NULL if that one
 * has been freed. */
bool queue_next_listed(Vm *vm, Oid *id, Object **queue);

int64_t queue_depth(Vm *vm, Object *queue);
/* From when the first item can be taken, by vm_timer_ns; TASK_NEVER if there is none. */
int64_t queue_first_due_ns(Vm *vm, Object *queue);
/* Its own or a proto's; NULL if it has none. */
Object *queue_dead_letters(Vm *vm, Object *queue);

/* ---- Between the files of the library ---- */

/* Makes the queue known to queue_next_listed. Gives true if it was not. */
bool queue_list(Vm *vm, Object *queue);

/* Whether an item that has been taken so often is not to be taken again. */
bool queue_is_last_attempt(Vm *vm, Object *queue, int64_t attempts);
/* How long an item waits after that attempt has failed; negative if the queue has no backoff. */
double queue_backoff_seconds(Vm *vm, Object *queue, int64_t attempts);

Value queue_set_max_attempts(Vm *vm, Value self, const Value *args, size_t count);
Value queue_set_backoff(Vm *vm, Value self, const Value *args, size_t count);
Value queue_set_dead_letters(Vm *vm, Value self, const Value *args, size_t count);

#endif
