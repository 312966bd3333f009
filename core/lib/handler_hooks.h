/* What `signal` asks as it looks for a handler. core/class/rules.c fills this in. */
#ifndef CORE_LIB_HANDLER_HOOKS_H
#define CORE_LIB_HANDLER_HOOKS_H

#include "core/eval/block.h"

/* Whether a signal from above this frame is kept from the handlers below it. */
bool frame_hides_handlers(Vm *vm, const Frame *frame);

#endif
