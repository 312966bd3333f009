/* Tasks: calls that go on across transactions. docs/guides/tasks.md has their rules, and
 * docs/internals/records.md their stored slots.
 *
 * All their state is in ordinary stored objects, so it is undone, logged and evicted like any other. Whoever
 * drives them runs one step in each transaction:
 *
 *     vm_begin(vm, false);
 *     RunState state = vm_run(vm, task_step_begin(vm), slice_ns);    // and vm_continue while it is paused
 *     task_step_end(vm, state);
 *     ...commit.
 *
 * A request that suspends ends with RUN_SUSPENDED and its task as vm->result, and is committed as it is. */
#ifndef CORE_TASK_TASK_H
#define CORE_TASK_TASK_H

#include "core/eval/continuation.h"
#include "core/eval/run.h"
#include "core/types/list.h"
#include "core/types/map.h"

/* A task's states, and the moves between them:
 *
 *   READY      on the agenda. Its next step leaves it READY, WAITING, DONE, FAILED or CANCELLED.
 *   WAITING    for a time, or for an object to wake it. Either makes it READY, and so does `cancel`.
 *   FAILED     it raised, and stays listed. `retry` and `restart` make it READY, and `cancel` ends it.
 *   DONE       it has a result.
 *   CANCELLED  a task that had begun gets here by cleaning up (ending.h); any other at once.
 *
 * No state stands for running, since a step begins and ends within one transaction. */
typedef enum { TASK_READY, TASK_WAITING, TASK_DONE, TASK_FAILED, TASK_CANCELLED, TASK_STATES } TaskState;
extern const char *const task_state_names[TASK_STATES];

/* The slots in which tasks, promises, queues and Scheduler keep their state. */
// clang-format off
#define TASK_SLOTS(X) \
    X(status) X(result) X(exception) X(waiters) X(proxy) \
    X(frames) X(dueAt) X(waitsFor) X(waitsSince) X(cancelling) X(wasCancelled) X(failureCall) X(actor) \
    X(cancelledAt) X(ending) X(cleanupError) X(failed) X(surveyed) \
    X(combines) X(needsAll) X(inputKeys) X(inputsLeft) X(settledAt) \
    X(runTarget) X(runMessage) X(runLocals) X(methodName) X(arguments) X(parentCoroutine) X(wakes) X(switches) \
    X(callerName) X(callerRole) X(callerClaims) X(echoes) X(mayQuote) X(requestKey) X(replyForm) X(faultStatus) \
    X(guardedProtos) X(isEcho) X(isCounted) X(owners) X(unsearched) X(searching) X(retained) \
    X(job) X(rowsDone) X(rowsTotal) X(deployNames) X(isForced) \
    X(scheduleTable) X(scheduleSettings) X(scheduleCall) X(nextRunAt) X(lastRun) X(runCount) X(scheduledAt) \
    X(agenda) X(unfinished) X(actors) X(choosing) X(followed) \
    X(items) X(leases) X(lastId) X(id) X(value) X(attempts) \
    X(lastLeases) X(leaseTimer) X(deadLetterQueue) X(isLastLease) X(isDelayed) X(lastError) X(sourceQueue) \
    X(leasedFrom) X(clockWatcher) X(watchedUntil) X(sourceItem) X(earlierAttempts) X(isAbandoned) X(queues) X(queuesChecked)
#define X(name) SLOT_##name,
typedef enum { TASK_SLOTS(X) TASK_SLOT_COUNT } TaskSlot;
#undef X
// clang-format on

bool task_is_slot_name(Vm *vm, const Symbol *name);
/* The object's own slot; nil if it has none. Setting nil removes it. */
Value task_get(Vm *vm, Object *object, TaskSlot slot);
void task_set(Vm *vm, Object *object, TaskSlot slot, Value value);
/* The SortedMap in such a slot; NULL if there is none, unless it is to `create` one. */
Map *task_table(Vm *vm, Object *object, TaskSlot slot, bool create);

/* Whether the running request may suspend. At the start of a transaction it may not. */
void task_allow_suspending(Vm *vm, bool allowed);

#define TASK_NEVER INT64_MAX

/* When the next step is due, by vm_timer_ns; 0 if it is ready, or TASK_NEVER. In an open transaction. */
int64_t task_next_due_ns(Vm *vm);
/* Whether task_next_due_ns may have become sooner since the last call. It needs no transaction. */
bool task_agenda_changed(Vm *vm);

/* Starts the step that is first on the agenda, due or not. Returns as a primitive does. */
Value task_step_begin(Vm *vm);
/* Records how the step ended; one that failed is undone first. Gives its task, or NULL if the
 * agenda's entry was none. If the VM has faulted after this, not even the failure could be recorded. */
Object *task_step_end(Vm *vm, RunState state);
/* The id of the task whose step comes next; 0 if the agenda is empty. `*due_ns` tells its steps apart. */
Oid task_next_id(Vm *vm, int64_t *due_ns);
/* Fails the task that is first on the agenda, whose step could not be committed. */
Object *task_step_refuse(Vm *vm, const Error *cause);
/* The same, but none of the task's code is to run, not even a cleanup, until an operator says so. */
Object *task_step_set_aside(Vm *vm, const Error *cause);
/* The functions above go on as if the agenda had no entries up to `due_ns`, until task_stop_passing_over. So
 * a task that cannot make its step keeps its place, and holds up no other. Neither needs a transaction. */
void task_pass_over(Vm *vm, int64_t due_ns);
void task_stop_passing_over(Vm *vm);

/* The task that is running. A request has none until `create` makes one, so without `create` this may be
 * NULL. */
Object *task_current(Vm *vm, bool create);
bool value_is_task(Vm *vm, Value value);
TaskState task_state(Vm *vm, Object *task);
/* Why a failed or cancelled task ended. */
void task_failure(Vm *vm, Object *task, Failure *failure);

/* These two give whether they had anything to do. */
bool task_cancel(Vm *vm, Object *task);
bool task_retry(Vm *vm, Object *task);
/* Why task_retry had nothing to do. */
const char *task_retry_refusal(Vm *vm, Object *task);
/* Whether the task has been cancelled, or runs its cleanups after a failure. */
bool task_is_ending(Vm *vm, Object *task);

/* For a task of `spawnEach`, a Map of `done` and `total`; otherwise nil. */
Value task_progress(Vm *vm, Object *task);

/* For tools (describe.c). Each gives a Map: a task's row, and with `whole` its frames too. */
Map *task_describe(Vm *vm, Object *task, bool whole);
/* The name of a method in which the task is suspended and which the open transaction has replaced, or NULL.
 */
Symbol *task_replaced_method(Vm *vm, Object *task);

#endif
