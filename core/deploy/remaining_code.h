/* The code that a suspended task has yet to run. */
#ifndef CORE_DEPLOY_REMAINING_CODE_H
#define CORE_DEPLOY_REMAINING_CODE_H

#include "core/task/task.h"

/* A key of `names` that the rest of the task's frames send or assign, or NULL. The methods that they call are
 * not searched, since those are looked up anew. */
Symbol *remaining_code_names(Vm *vm, Object *task, Map *names);

#endif
