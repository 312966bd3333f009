/* A List or Map in a slot can change without a write to the slot. If the slot has a validator, the commit
 * runs the validator again.
 *
 * To lead from a collection to its slot, Class's `classValidated` has a key "PART INSTANCE NAME" for the
 * collection and for each changeable part of it. The ids are in hexadecimal. The keys are only text, so they
 * keep nothing alive. */
#ifndef CORE_CLASS_REVALIDATE_H
#define CORE_CLASS_REVALIDATE_H

#include "core/class/model.h"

/* Call it when the validator of a stored slot has accepted `value`. */
void validated_note(Vm *vm, Object *instance, Row row, Value value);
/* Runs the validators of the collections that changed since. No Io code may be running.
 * Faults with ERR_CONSTRAINT if one refuses. */
void validated_recheck(Vm *vm);

#endif
