/* What a review knows of the file that `exec` runs. A file that suspends takes that along in its task. */
#ifndef CORE_DEPLOY_FILE_H
#define CORE_DEPLOY_FILE_H

#include "core/class/model.h"

/* Makes the open transaction a deploy of this code. */
void deploy_begin(Vm *vm, Message *code);

/* Whether the file sets a slot of this name with `:=`, outside its methods and any `once`. So it does that at
 * every deploy, where `=` stands for a change that is meant. */
bool deploy_defines(Vm *vm, const Symbol *name);

/* Passes the options `deploy` and `force` from a request to its task, and from there to each step. */
void deploy_suspend(Vm *vm, Object *task);
void deploy_resume(Vm *vm, Object *task);

#endif
