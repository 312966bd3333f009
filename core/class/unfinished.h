/* `allocateInstance` gives an instance whose required slots are still unbound. Every other constraint is
 * checked by the write that would break it; this one is checked before the transaction commits
 * (instances_may_commit). */
#ifndef CORE_CLASS_UNFINISHED_H
#define CORE_CLASS_UNFINISHED_H

#include "core/class/model.h"

/* False if the instance was deleted, or its making was undone. */
bool instance_is_in_extent(Vm *vm, Object *instance);

void unfinished_add(Vm *vm, Object *instance, const Layout *layout);
/* Checks now the instances that the innermost scope allocated. Raises Constraint and gives false. */
MUST_USE bool unfinished_check_scope(Vm *vm);

#endif
