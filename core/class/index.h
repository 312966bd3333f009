/* Extents and indexes. Each holds the instances of exactly one class; those of a family are merged as
 * they are read.
 *
 * A built index has every instance, under the values that the instance holds now: in one entry or, for items
 * and words, in many. An index with a derived column also has keys of its own, below KEY_NIL. A pending
 * update may be about to change those values: see index_is_unaffected. */
#ifndef CORE_CLASS_INDEX_H
#define CORE_CLASS_INDEX_H

#include "core/class/index_columns.h"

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
    HOLDS_FLOAT = 1 << 9,      /* these two come with HOLDS_NUMBER */
    HOLDS_DECIMAL = 1 << 10,
    HOLDS_ANYTHING = (1 << 11) - 1
};

/* The value's HOLDS_ flags, or 0 for nil and VALUE_ABSENT. */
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
/* See columns_name. */
Value index_name(Vm *vm, const Tuple *index);

/* The form of its derived columns, or COLUMN_PLAIN if it has none. */
ColumnForm index_form(Vm *vm, const Tuple *index);

static inline bool index_has_many_keys(Vm *vm, const Tuple *index) {
    ColumnForm form = index_form(vm, index);
    return form == COLUMN_EACH || form == COLUMN_WORDS;
}

/* Whether its keys were made by other rules than this server's. A yes alerts the background pass. */
bool index_is_stale(Vm *vm, const Tuple *index);
/* Empties the index, to be built by this server's rules. */
void index_start_over(Vm *vm, const Class *class, Tuple *index);
/* If the index is on items, notes its class among those that hear of changes to Lists. */
void index_enlist_for_lists(Vm *vm, const Class *class, const Tuple *index);
/* Call it before changing an index. */
void index_renew_if_stale(Vm *vm, const Class *class, Tuple *index);

static inline bool index_is_built(Vm *vm, const Tuple *index) {
    return !tuple_has(index, INDEX_UNBUILT) && !index_is_stale(vm, index);
}

/* About how many instances the build has yet to enter. */
size_t index_unbuilt_count(Vm *vm, const Class *class, const Tuple *index);

static inline bool index_is_unique(Vm *vm, const Tuple *index) {
    return tuple_count(tuple_part(vm, index, INDEX_OWNERS)) > 0;
}

/* Whether the transaction should wait for the background pass, rather than go through the instances that an
 * unbuilt index lacks. */
bool index_is_worth_waiting_for(Vm *vm, const Class *class, const Tuple *index);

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

/* An instance, among those within which the index is unique, that has these values in its columns; or NULL.
 * `except` may be NULL. The instances of uniqueness_find_outdated must have been updated. */
Object *index_find_equal(Vm *vm, const Tuple *index, const Value *values, Object *except);

/* Whether the instance is entered under the values that it holds. Adds its share to `*weight`. */
bool index_has_entry(Vm *vm, const Tuple *index, Object *instance, uint64_t *weight);
/* In a sound index, the weights of the entries add up to those of the instances. */
uint64_t index_entry_weight(Vm *vm, const Tuple *index, Bytes key, Value held);

/* Resolves `held`, but gives Object for an object that has become another, as a future does. No index hears
 * of that, so such an object must count as the same before and after. */
Value value_unless_become(Vm *vm, Value held);

/* What the instance's own slot holds, not resolved; VALUE_ABSENT if it is unbound. */
Value instance_held(const Object *instance, const Symbol *name);

/* Allows writes to extents and indexes inside a migrate step. A step may write only its instance and what it
 * makes, but making an instance must update both. True if a scope was opened. */
bool bookkeeping_open(Vm *vm);
void bookkeeping_close(Vm *vm, bool opened);

/* These raise Constraint and give false, having changed nothing, if a unique key is taken. */
MUST_USE bool instance_enter(Vm *vm, Object *instance, Layout *layout);
MUST_USE bool instance_store(Vm *vm, Object *instance, const Class *class, Symbol *name, Value value);
/* Moves the instance's entries after an update or a change of class. `before` is a copy of the old
 * instance. */
MUST_USE bool instance_reenter(Vm *vm, Object *instance, Object *before, Layout *from, Layout *to);
void instance_leave(Vm *vm, Object *instance, Layout *layout);
/* As instance_leave, but the indexes keep their entries. */
void extent_remove(Vm *vm, const Layout *layout, const Object *instance);

/* Enters up to `most` more instances into an index that is being built. With `strict` a duplicate raises
 * Constraint and gives false; otherwise it is counted. */
MUST_USE bool index_build(Vm *vm, const Class *class, Tuple *index, size_t most, bool strict);

/* Whether another instance has the same values in one of its unique indexes. */
bool instance_has_rival(Vm *vm, Object *instance);

#endif
