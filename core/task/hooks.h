/* What the scheduler needs of `spawnEach` and of row rules. */
#ifndef CORE_TASK_HOOKS_H
#define CORE_TASK_HOOKS_H

#include "core/heap/vm.h"

/* core/each fills these in. The last two take any task. */

/* Starts a step between two rows. Returns as a primitive does. */
Value job_begin_step(Vm *vm, Object *task);
/* A step has failed, and is undone. Gives what the task is to fail with, or VALUE_ABSENT if it is to go on.
 */
Value job_fail_step(Vm *vm, Object *task, Value exception);
/* The task has ended, or is given another call. */
void job_end(Vm *vm, Object *task);

/* For core/class: whether the object is an exception whose text may quote any row. It reads nothing else. */
bool exception_may_quote(Vm *vm, const Object *object);

/* core/class fills these in. */

/* What has been read so far is no use of a row's collection (core/class/held_parts.h). */
void held_parts_forget_reads(Vm *vm);
/* Whether row rules hold for the running code. */
bool caller_is_restricted(Vm *vm);
/* For an item of a queue: whether its value is a row that the caller may not read, or has a part of one. */
bool rules_hide_item(Vm *vm, Object *item);
/* The `exception` of a task or a promise. Restricted code that reads that slot itself may be denied. */
Value task_exception(Vm *vm, Object *awaitable);

#endif
