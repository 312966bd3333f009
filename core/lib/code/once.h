/* `once`, for the scheduler. */
#ifndef CORE_LIB_CODE_ONCE_H
#define CORE_LIB_CODE_ONCE_H

#include "core/eval/continuation.h"

/* These frames will never go on, so each `once` among them is to run again from its start. */
void once_abandon(Vm *vm, const Continuation *frames);

#endif
