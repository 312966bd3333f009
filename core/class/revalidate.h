/* A List or Map in a slot can change without a write to the slot. If the slot has a validator, the commit
 * runs it again. To find the slot, Class's `classValidated` has a key "PART INSTANCE NAME", with ids in
 * hexadecimal, for the collection and each changeable part of it. Being only text, the keys keep nothing
 * alive. */
#ifndef CORE_CLASS_REVALIDATE_H
#define CORE_CLASS_REVALIDATE_H

#include "core/class/model.h"

/* Call it when the validator of a stored slot has accepted `value`. */
void validated_note(Vm *vm, Object *instance, Row row, Value value);
/* Runs the validators of the collections that changed since. No Io code may be running.
 * Faults with ERR_CONSTRAINT if one refuses. */
void validated_recheck(Vm *vm);

#endif
