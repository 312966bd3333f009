/* Extents and indexes. Each holds the instances of exactly one class; those of a family are merged as
 * they are read.
 *
 * A built index has one entry for every instance, under the values that the instance holds now. A pending
 * update may be about to change those values: see index_is_unaffected. */
#ifndef CORE_CLASS_INDEX_H
#define CORE_CLASS_INDEX_H

#include "core/class/model.h"

/* Adds a slot's value as indexes order it: nil and unbound last, and a List by identity. */
void column_add(KeyBuilder *key, Value value);

/* Text can equal bytes, but their keys differ in the first byte. Each such key is called the other's
 * counterpart. This turns the value at offset `start` of the key into its counterpart. */
static inline void column_swap_with_counterpart(KeyBuilder *key, size_t start) {
    if (start < key->size) key->data[start] ^= KEY_TEXT ^ KEY_BYTES;
}

/* As column_add, but bytes get the key of the equal text, so that equal values have one key. */
void column_add_as_text(KeyBuilder *key, Value value);

/* Whether the value is a Sequence of numbers wider than a byte. */
bool value_is_vector(Value value);

/* The kinds of value, nil aside, that a column of an index has ever held. A query need not search for the
 * kinds that are not there. */
enum {
    HOLDS_TEXT = 1 << 0,
    HOLDS_BYTES = 1 << 1,
    HOLDS_VECTOR = 1 << 2,   /* under the key of its raw bytes */
    HOLDS_CHANGING = 1 << 3, /* a List or a Duration, under its id */
    HOLDS_BOOLEAN = 1 << 4,
    HOLDS_NUMBER = 1 << 5,
    HOLDS_DATE = 1 << 6,
    HOLDS_OBJECT = 1 << 7,
    HOLDS_UNSURVEYED = 1 << 8, /* the background pass has yet to add the kinds of some entries */
    HOLDS_ANYTHING = (1 << 9) - 1
};

/* The value's HOLDS_ flag, or 0 for nil and VALUE_ABSENT. */
unsigned contents_of(Value value);

/* An index of format 1 did not record its kinds, so it may hold any until index_survey has been through it.
 */
static inline bool index_is_surveyed(const Tuple *index) {
    return tuple_count(index) > INDEX_CONTENTS && !(tuple_int(index, INDEX_CONTENTS) & HOLDS_UNSURVEYED);
}

static inline unsigned column_contents(const Tuple *index, size_t column) {
    return index_is_surveyed(index) ? (unsigned)tuple_int(index, INDEX_CONTENTS + column) : HOLDS_ANYTHING;
}

/* Records that the column holds this kind of value, if the index has begun to record its kinds. */
void column_note_value(Vm *vm, Tuple *index, size_t column, Value value);
/* Records the kinds of up to `most` more entries of a built index that is not yet surveyed. */
void index_survey(Vm *vm, Tuple *index, size_t most);

bool column_may_hold_counterpart(const Tuple *index, size_t column, Value value);
/* The instance of the first entry whose key starts with `prefix`, not resolved; or VALUE_ABSENT. */
Value index_first_with_prefix(Vm *vm, const Tuple *index, Bytes prefix);

size_t class_own_count(Vm *vm, const Class *class);
/* The class's layouts that may have instances, the newest last. */
Tuple *class_layouts(Vm *vm, const Class *class);
/* The instance with the least id above `after` in this extent, or NULL. */
Object *extent_next(Vm *vm, const Layout *layout, Oid after);
/* As extent_next, but the instance is not loaded. VALUE_ABSENT if there is none. */
Value extent_next_held(Vm *vm, const Layout *layout, Oid after);

Tuple *index_new(Vm *vm, const Class *class, Tuple *columns);
/* The class's index on just these columns, or NULL. */
Tuple *class_index_on(Vm *vm, const Class *class, const Tuple *columns);
bool class_indexes_slot(Vm *vm, const Class *class, const Symbol *name);
/* As "age" or "city,age". */
Value index_name(Vm *vm, const Tuple *index);

static inline bool index_is_built(const Tuple *index) {
    return !tuple_has(index, INDEX_UNBUILT);
}

static inline bool index_is_unique(Vm *vm, const Tuple *index) {
    return tuple_count(tuple_part(vm, index, INDEX_OWNERS)) > 0;
}

/* Whether updating the instances of `layout` is sure to leave these columns as they are. */
bool index_is_unaffected(Vm *vm, const Layout *layout, const Tuple *columns);
/* Appends to `*layouts` the family's layouts whose pending updates might change these columns. Makes
 * `*layouts` if it is NULL and there are any. */
void index_find_outdated(Vm *vm, const Class *class, const Tuple *columns, Tuple **layouts);
/* The layouts whose instances must be updated before uniqueness can be checked for a write of the slot
 * `name`, or of every slot if `name` is NULL. Gives NULL if there are none. */
Tuple *uniqueness_find_outdated(Vm *vm, const Class *class, const Symbol *name);

/* Starts `key` with bytes that are equal for just those instances that may not be in a unique index together.
 * False if a column is nil or unbound, so that the instance has no rival. */
MUST_USE bool index_unique_key(Vm *vm, const Tuple *index, Object *instance, KeyBuilder *key);
/* For a message, as in `city "Rome" and age 3`. Valid until the evaluator's next step. */
Bytes index_key_label(Vm *vm, const Tuple *index, Object *instance);

/* Whether the instance is entered under the values that it holds. */
bool index_has_entry(Vm *vm, const Tuple *index, Object *instance);

/* These raise Constraint and give false, having changed nothing, if a unique key is taken. */
MUST_USE bool instance_enter(Vm *vm, Object *instance, Layout *layout);
MUST_USE bool instance_store(Vm *vm, Object *instance, const Class *class, Symbol *name, Value value);
/* Moves the instance's entries after an update or a change of class. `before` is a copy of the old
 * instance. */
MUST_USE bool instance_reenter(Vm *vm, Object *instance, Object *before, Layout *from, Layout *to);
void instance_leave(Vm *vm, Object *instance, Layout *layout);

/* Enters up to `most` more instances into an index that is being built. With `strict` a duplicate raises
 * Constraint and gives false; otherwise it is counted. */
MUST_USE bool index_build(Vm *vm, const Class *class, Tuple *index, size_t most, bool strict);

#endif
