/* Parsing short pieces of source that are run again and again, as the `#{code}` of a template is. */
#ifndef CORE_EVAL_FRAGMENTS_H
#define CORE_EVAL_FRAGMENTS_H

#include "core/syntax/message.h"

/* As parse_or_raise, but it may give the tree of an earlier call, whose code is then compiled already. */
Value parse_fragment(Vm *vm, Bytes source);

#endif
