/* Tells text that a programmer wrote from text that may be data, for built-ins that run text as code.
 *
 * Text carries no mark of its origin, which a store or a copy would lose. It is compared with the literals
 * in the message trees of the code that is running. */
#ifndef CORE_LIB_TEXT_LITERALS_H
#define CORE_LIB_TEXT_LITERALS_H

#include "core/eval/primitive.h"

#define TEMPLATE_OPENING "#{"

/* Whether the text equals a literal of the method or file that sent the running primitive. A block counts
 * as a part of the method around it. */
bool sender_has_literal(Vm *vm, Bytes text);

/* Call this when a block is made in `scope`. The block may outlive its method, and the method's Locals alone
 * do not lead to its literals. So if the method has a template that the block might interpolate, the Locals
 * are made to keep their Call. */
void literals_keep_for_block(Vm *vm, Value scope);

#endif
