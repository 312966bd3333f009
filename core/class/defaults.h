/* A slot's `initValue`. The slot's definition keeps a copy that no instance holds, and each instance gets a
 * copy of that. Lists and Maps are copied, with the mutable text and Dates in them; any other object is a
 * reference. */
#ifndef CORE_CLASS_DEFAULTS_H
#define CORE_CLASS_DEFAULTS_H

#include "core/class/model.h"

static inline bool value_is_collection(Value value) {
    return value_tag(value) == TAG_LIST || value_tag(value) == TAG_MAP;
}

/* Whether default_copy copies such a value: a mutable List, Map, Sequence or Date. */
bool value_is_changeable_part(Value value);
/* The collection, and every changeable part inside it, each once. */
Tuple *collection_parts(Vm *vm, Value collection);

/* A deep copy that preserves sharing and cycles among the parts. */
Value default_copy(Vm *vm, Value value);
/* Finds an object inside `value` that all instances would share by mistake: one that is mutable, is not
 * copied by default_copy, and was made at or after `first_stamp`. Gives nil if there is none. `context` is
 * where the value's expression ran. */
Value default_new_object(Vm *vm, Value value, uint32_t first_stamp, const Object *context);

/* The default for one new instance, of a slot with HAS_VALUE. Raises if instances of format 1 shared the
 * default and its original contents cannot be recovered. */
Value slot_default(Vm *vm, Row row);

/* Whether the slot's default has the contents of `value`, and refers to the same objects. */
bool default_matches(Vm *vm, const Tuple *slot, Value value);
/* Sets a slot definition's default to the value from a class body. `old` is the definition that `slot`
 * replaces, or `slot` itself, or NULL. */
void default_replace(Vm *vm, Tuple *slot, const Tuple *old, Value value);

/* Whether the slot's default is one object that all instances of format 1 were given, and so may have
 * changed. */
bool default_was_shared(Vm *vm, const Tuple *slot);
/* The original default of a slot for which default_was_shared holds, or VALUE_ABSENT if it cannot be
 * recovered. */
Value default_recover(Vm *vm, const Tuple *slot);

#endif
