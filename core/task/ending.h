/* How a task ends early: cancelling, and the cleanups of `ensure`. docs/internals/cancelling.md has the
 * design. These slots of a task say how far that has come:
 *
 *   wasCancelled   `cancel` was called. Another `cancel` ends the task at once.
 *   cancelling     Cancelled is still to be raised: at the next step, or when the running cleanup ends.
 *   cancelledAt    The frames in which Cancelled was raised. A task that waits there again gets `ending`.
 *   ending         The exception with which the task must end. Only cleanups run until then.
 *   cleanupError   What an outermost cleanup has raised. Its step fails like any other, for `retry`. */
#ifndef CORE_TASK_ENDING_H
#define CORE_TASK_ENDING_H

#include "core/task/scheduler.h"

/* At most what a cancellation adds: its marks, its exception, and the reply that a request's key keeps. */
enum { CANCELLATION_BYTES = 1024 };

Value cancellation_new(Vm *vm);

/* ---- ensure.c ---- */

/* Whether the task is suspended in the body or cleanup of an `ensure`; and in a cleanup. */
bool task_owes_cleanup(Vm *vm, Object *task);
bool task_waits_in_cleanup(Vm *vm, Object *task);
/* Whether the running code is part of a cleanup. */
bool cleanup_is_running(Vm *vm);

/* ---- cancel.c ---- */

/* Raises what has come for the running task to end with, and gives true. `frames` are those that the
 * exception is raised in, or NULL for the running ones. */
bool ending_raise_due(Vm *vm, Object *task, Continuation *frames);
/* The running task is about to suspend in these frames. False, having raised, if it must end instead. */
bool ending_allows_wait(Vm *vm, Object *task, const Continuation *frames);
/* The `cancel` of the running task, which raises. */
Value ending_cancel_current(Vm *vm, Object *task);
/* Clears the slots above, but for `wasCancelled`. */
void ending_forget(Vm *vm, Object *task);

#endif
