/* What the evaluator and the library ask about tasks. core/task fills these in. */
#ifndef CORE_EVAL_TASK_HOOKS_H
#define CORE_EVAL_TASK_HOOKS_H

#include "core/heap/vm.h"

/* If the object is a task whose start was undone, marks it as cancelled. */
void task_retire(Vm *vm, Object *object);
/* Whether it is a task that has yet to end, or something that tasks wait for or go through. */
bool task_depends_on(Vm *vm, Object *object);
/* Whether the running task must end, so that `try` lets every exception pass. */
bool task_forbids_catching(Vm *vm);

#endif
