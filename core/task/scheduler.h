/* The agenda, and waiting: what the libraries of tasks, promises and queues share. */
#ifndef CORE_TASK_SCHEDULER_H
#define CORE_TASK_SCHEDULER_H

#include "core/task/task.h"

/* The timers' clock, made to move on at each call, so that it can order arrivals. */
int64_t scheduler_now_ns(Vm *vm);
/* That many seconds from now; false, having raised, for NaN. */
MUST_USE bool scheduler_deadline(Vm *vm, Value seconds, int64_t *deadline_ns);

/* Tables keyed by a number. They leave no notes in the change feed. */
Value table_at(Vm *vm, Map *table, int64_t key);
void table_put(Vm *vm, Map *table, int64_t key, Value value);
void table_remove(Vm *vm, Map *table, int64_t key);
/* Puts the value under `key`, or a free key soon after it. Gives that key. */
int64_t table_insert(Vm *vm, Map *table, int64_t key, Value value);
/* False if the table, which may be NULL, is empty. `*held` is not resolved. */
bool table_first(Vm *vm, Map *table, int64_t *key, Value *held);
/* The same, among the keys above `*after` unless that is NULL. */
bool table_first_after(Vm *vm, Map *table, const int64_t *after, int64_t *key, Value *held);
/* A key that comes before all in the table and is not in the future. */
int64_t table_front(Vm *vm, Map *table);

/* Whether some task has been due for so long that no other should overtake it. */
bool scheduler_is_behind(Vm *vm);

/* A task that has not been started, with the running request's caller. */
Object *task_new(Vm *vm, Builtin proto);
/* An object with the user, role and claims for a call that the running code gives to the task: the caller's.
 * But an admin acts for the task's own user. */
Object *task_rights_for_call(Vm *vm, Object *task);
/* Hands the task to that user. Call task_register afterwards. */
void task_take_rights(Vm *vm, Object *task, Object *rights);
void task_set_call(Vm *vm, Object *task, Value target, Value name, Value arguments);
/* Counts the task among the unfinished ones. Faults if that is one too many for its owner. */
void task_register(Vm *vm, Object *task);
/* The same for a task that no limit may refuse. */
void task_register_unlimited(Vm *vm, Object *task);
/* owners.c. The first gives the owner's new count, or 0 for a task that is an admin's or is counted already.
 */
int64_t owners_add(Vm *vm, Object *task);
void owners_remove(Vm *vm, Object *task);
bool task_has_begun(Vm *vm, Object *task);
/* The running primitive's receiver. NULL, having raised, unless it is a task. */
Object *task_receiver(Vm *vm, Value self);
/* Ends the task's wait, and puts the task on the agenda: last of the ready ones, or `first`. */
void task_make_ready(Vm *vm, Object *task, bool first);
/* Has the task wait for `awaited` (or NULL) to wake it, or for the deadline (or TASK_NEVER). */
void task_make_waiting(Vm *vm, Object *task, Object *awaited, int64_t deadline_ns);

/* The first half of suspending: stores the frames in the running task. NULL if it raised. The caller then
 * makes the task ready or waiting, and returns what vm_suspend gives. The frames get nil when it goes on. */
Object *task_capture(Vm *vm);
/* Both halves, to wait. */
Value task_park(Vm *vm, Object *awaited, int64_t deadline_ns);
/* Makes ready up to `most` of the tasks that wait for the object, the earliest first. */
void wake_waiters(Vm *vm, Object *awaited, size_t most);
/* The same for all of them, once the object has an outcome. */
void wake_all(Vm *vm, Object *awaited);

/* For a task that will not go on where it waits. If the task waits in `take`, another taker is woken to look
 * at the queue. */
void queue_replace_taker(Vm *vm, Object *task);
/* Gives a task or a promise its outcome, and wakes those that wait for it. */
void settle(Vm *vm, Object *awaitable, TaskState state, Value outcome);
/* Settles a task that is not running. Unless it has failed, it leaves the scheduler's tables. */
void task_finish(Vm *vm, Object *task, TaskState state, Value outcome);
/* TASK_WAITING for a promise without an outcome. For a combination, see outcome_of. */
TaskState settled_state(Vm *vm, Object *awaitable);
/* A future: it stands for the outcome of a task or a promise, and becomes it. */
Value future_for(Vm *vm, Object *awaitable);
Object *exception_new(Vm *vm, Builtin kind, Value error);
Value promise_await(Vm *vm, Value self, const Value *args, size_t count);

/* frames.c: the captured frames as EvalFrames. Gives the innermost, or nil. */
Value frames_view(Vm *vm, const Continuation *continuation);

/* As untrusted_is_echo, but the echo may be of an earlier step of the running task. */
bool task_is_echo(Vm *vm, Value value);
/* What the running code may learn of the exception of a task or a promise. */
Value exception_for_caller(Vm *vm, Value outcome);

#endif
