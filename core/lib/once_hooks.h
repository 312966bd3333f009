/* What `once` asks about its code. core/class/signature.c fills this in. */
#ifndef CORE_LIB_ONCE_HOOKS_H
#define CORE_LIB_ONCE_HOOKS_H

#include "core/eval/block.h"

/* What to record for the name. `known` is the present record: VALUE_ABSENT, true in format 1, or the
 * signature of the code that ran. In a deploy, code that differs from it is noted for the review. */
Value once_review(Vm *vm, Text *name, Value known, Message *code);

#endif
