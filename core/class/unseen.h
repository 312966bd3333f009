/* A reply has nil in place of a row that the caller may not see. A caller who saves such a value back must
 * not erase the reference (docs/internals/rules.md). */
#ifndef CORE_CLASS_UNSEEN_H
#define CORE_CLASS_UNSEEN_H

#include "core/class/model.h"

/* What a slot that holds `stored` gets when restricted code gives it `given`: that value, with the unseen
 * rows back in the places of their nils. VALUE_RAISED, with a fault, if some have no such place. */
Value unseen_put_back(Vm *vm, Row slot, Value stored, Value given);

/* Whether the value is a row that is not deleted, and that the caller may not see. */
bool row_is_unseen(Vm *vm, Value value);

#endif
