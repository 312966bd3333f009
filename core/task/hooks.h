/* What the scheduler needs of `spawnEach`. core/each fills these in. The last two take any task. */
#ifndef CORE_TASK_HOOKS_H
#define CORE_TASK_HOOKS_H

#include "core/heap/vm.h"

/* Starts a step between two rows. Returns as a primitive does. */
Value job_begin_step(Vm *vm, Object *task);
/* A step has failed, and is undone. Gives what the task is to fail with, or VALUE_ABSENT if it is to go on.
 */
Value job_fail_step(Vm *vm, Object *task, Value exception);
/* The task has ended, or is given another call. */
void job_end(Vm *vm, Object *task);

/* What a queue needs of row rules: whether the value is a row that the caller may not read. core/class fills
 * this in. */
bool rules_hide_item(Vm *vm, Value value);

#endif
