/* A `get` of one slot that is answered from the object's record (docs/internals/cache.md). */
#ifndef CORE_CLASS_COLD_SLOT_H
#define CORE_CLASS_COLD_SLOT_H

#include "core/heap/vm.h"

/* What slot_step_get would give for the object with this id, but not resolved. VALUE_ABSENT whenever the
 * record alone cannot tell; the caller then loads the object. It reports no damage of that record. */
Value cold_slot_get(Vm *vm, Oid oid, Bytes name);

#endif
