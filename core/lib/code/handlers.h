/* Where the handlers of `withHandler` run. */
#ifndef CORE_LIB_CODE_HANDLERS_H
#define CORE_LIB_CODE_HANDLERS_H

#include "core/eval/block.h"

/* As frame_parent, but a handler counts as called by its `withHandler`, and not by the code that signalled.
 */
Frame *frame_parent_past_signal(Vm *vm, Frame *frame);

#endif
