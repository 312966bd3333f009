/* Making a whole VM, from all the layers of core. core/heap/vm.h has what they share, and core/eval/run.h
 * runs Io. */
#ifndef CORE_CORE_H
#define CORE_CORE_H

#include "core/heap/vm.h"

/* A VM with the built-in library and nothing stored. A store then calls record_load_builtins. */
Vm *vm_new(const Host *host, const VmOptions *options);
void vm_free(Vm *vm);

#endif
