/* What messages need of the evaluator, which fills it in. */
#ifndef CORE_SYNTAX_HOOKS_H
#define CORE_SYNTAX_HOOKS_H

#include "core/syntax/message.h"

/* Call this after vm_write when changing a message that may have been run. Undo calls it too, through the
 * type's `restored`. */
void code_message_edited(Vm *vm, Message *message);

#endif
