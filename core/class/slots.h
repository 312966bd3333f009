/* Reading and writing declared slots, below the hooks. Functions that give a Value return as primitives do.
 */
#ifndef CORE_CLASS_SLOTS_H
#define CORE_CLASS_SLOTS_H

#include "core/class/model.h"

/* What a declared slot keeps for `value`: an immutable copy of a Date or Sequence, else itself. */
Value slot_value_to_keep(Vm *vm, Value value);
/* An integer as a Decimal if the type is Decimal, and a whole number as an integer if it is Integer. Any
 * other value stays as it is. */
Value number_in_type(Vm *vm, Value value, Value type);
/* The same for the slot's declared type. */
Value slot_number_to_keep(Vm *vm, Row row, Value value);
/* Checks `required` and the type of a value, or of VALUE_ABSENT. Raises Constraint and gives false. */
MUST_USE bool slot_may_hold(Vm *vm, Row row, Value value);
/* The same for a value that is being stored, which also may not be a deleted instance of the slot's type. */
MUST_USE bool slot_accepts(Vm *vm, Row row, Value value);
/* Takes the validator's answer. If that is false, raises Constraint and gives false. */
MUST_USE bool slot_validated(Vm *vm, Row row, Value value, Value answer);

/* The value of a slot that is not computed, or VALUE_ABSENT. */
Value slot_peek(Vm *vm, Object *instance, Row row);
/* Run a computed slot's getter or setter. */
Value slot_call_getter(Vm *vm, Object *instance, Row row);
Value slot_call_setter(Vm *vm, Object *instance, Row row, Value value);

/* As instance_read, instance_write and `slotBound`, but without updating the instance first. */
Value slot_read(Vm *vm, Object *instance, Symbol *name);
Value slot_write(Vm *vm, Object *instance, Symbol *name, Value value);
Value slot_bound(Vm *vm, Object *instance, Symbol *name);
/* Writes a shared slot of the class. */
Value class_slot_write(Vm *vm, Class *class, Row row, Value value);

/* Sends `slotUnbound` or `slotMissing`. `value` is VALUE_ABSENT for a read. */
Value slot_unbound(Vm *vm, Value object, Symbol *name);
Value slot_missing(Vm *vm, Value object, Symbol *name, Value value);

/* False, having raised, for a deleted instance, the view that a step gets, and one that a rule protects. */
MUST_USE bool instance_is_writable(Vm *vm, Object *instance);

extern const Native slot_write_native, slot_bound_native, after_update_native;

#endif
