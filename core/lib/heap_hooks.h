/* What Collector asks before it gives objects that no slot led to. core/class/rules.c fills this in. */
#ifndef CORE_LIB_HEAP_HOOKS_H
#define CORE_LIB_HEAP_HOOKS_H

#include "core/eval/primitive.h"

/* False, with a `denied` fault that names the `action`, if row rules hold for the running code. */
MUST_USE bool rules_allow_heap_access(Vm *vm, const char *action);

#endif
