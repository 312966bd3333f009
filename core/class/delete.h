/* Deleting an instance, with what the references to it ask for. */
#ifndef CORE_CLASS_DELETE_H
#define CORE_CLASS_DELETE_H

#include "core/class/model.h"

/* The primitives `delete` and `explainDelete`. */
Value delete_instance(Vm *vm, Value self, const Value *args, size_t count);
Value explain_delete(Vm *vm, Value self, const Value *args, size_t count);

/* The update of a deleted instance may have made instances that refer to it. Call this in the update's scope:
 * they fare as they would have, had the update come before the delete. False if it raised. */
MUST_USE bool delete_follow_update(Vm *vm, Object *instance);

extern const Native delete_native;

#endif
