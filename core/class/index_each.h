/* The index of `indexEach`, which has an entry for each item of the List in a slot. Its Map has these keys:
 *
 *     item, id of the row        the row
 *     f0, id of the row          the row, if it has an item with no key, or its slot is neither a List nor
 * nil 01, id of a List, of row   the row, which holds that List and is entered under its items 02, one of the
 * first two   how many more times than once the row has that key
 *
 * An item has a key only if nothing can change what it equals. */
#ifndef CORE_CLASS_INDEX_EACH_H
#define CORE_CLASS_INDEX_EACH_H

#include "core/class/model.h"

/* Whether a row with an item that equals this value is under the value's key or under f0. */
bool item_is_keyed(Value value);

/* `held` is what the slot holds, not resolved. Entering a row again, or removing one that is not entered,
 * does nothing. The first gives the number of entries that it made. */
size_t each_index_enter(Vm *vm, Map *entries, Object *row, Value held);
void each_index_leave(Vm *vm, Map *entries, Object *row, Value held);

/* Whether the row is entered as it should be. Adds to `*weight` what its keys add to each_entry_weight. */
bool each_index_has(Vm *vm, Map *entries, Object *row, Value held, uint64_t *weight);
uint64_t each_entry_weight(Bytes key, Value held);

#endif
