/* What `once` asks about its code. core/class/signature.c fills this in. */
#ifndef CORE_LIB_ONCE_HOOKS_H
#define CORE_LIB_ONCE_HOOKS_H

#include "core/eval/block.h"

/* The slot of System that has a record for each name. */
#define ONCE_NAMES "onceNames"

/* What to record for the name. `known` is the present record: VALUE_ABSENT, false while the code has not
 * finished, true in format 1, or the signature of the code that ran. A deploy is refused if the code has not
 * finished, or differs. */
Value once_review(Vm *vm, Text *name, Value known, Message *code);

#endif
