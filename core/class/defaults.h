/* A slot's `initValue`. The slot's definition keeps a copy that no instance holds, and each instance gets a
 * copy of that. Lists and Maps are copied, with the mutable text and Dates in them; any other object is a
 * reference. */
#ifndef CORE_CLASS_DEFAULTS_H
#define CORE_CLASS_DEFAULTS_H

#include "core/class/model.h"

static inline bool value_is_collection(Value value) {
    return value_tag(value) == TAG_LIST || value_tag(value) == TAG_MAP;
}

/* Whether a deep copy copies the value. */
bool value_is_changeable_part(Value value);
/* The collection and all such values in it, each once. */
Tuple *collection_parts(Vm *vm, Value collection);

/* A deep copy, in which parts that were one object are one object again, so circles stay circles. */
Value default_copy(Vm *vm, Value value);
/* An object in the value that would not be copied, can change, and was made at or after `first_stamp`; or
 * nil. `context` is where the value's expression ran. */
Value default_new_object(Vm *vm, Value value, uint32_t first_stamp, const Object *context);

/* What a slot with HAS_VALUE gives one instance. Raises if the default is one of format 1 that instances may
 * have changed, and what it was cannot be proved. */
Value slot_default(Vm *vm, Row row);

/* Whether the slot's default has the contents of `value`, and refers to the same objects. */
bool default_matches(Vm *vm, const Tuple *slot, Value value);
/* Gives a slot's definition the value from a body. `old` is the definition that it replaces, itself, or NULL.
 */
void default_replace(Vm *vm, Tuple *slot, const Tuple *old, Value value);

/* Whether the slot's default is an object that instances of format 1 were given, to share and change. */
bool default_was_shared(Vm *vm, const Tuple *slot);
/* The default that such a slot was defined with, or VALUE_ABSENT if new instances cannot safely be given one.
 */
Value default_recover(Vm *vm, const Tuple *slot);

#endif
