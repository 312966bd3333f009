/* What Lists and Maps ask of records, and tell indexes and the tasks of `spawnEach` before they change. */
#ifndef CORE_TYPES_HOOKS_H
#define CORE_TYPES_HOOKS_H

#include "core/heap/image_hooks.h"
#include "core/types/list.h"
#include "core/types/map.h"

/* ---- core/record ---- */

/* What a Map's leaf, which is not in memory, holds for the key; not resolved. VALUE_ABSENT if the leaf lacks
 * the key or its record alone cannot tell. */
Value part_peek_key(Vm *vm, Oid part, Bytes key);

/* ---- core/class ---- */

/* A List with LIST_IS_INDEXED is about to lose one item and gain another. Either may be VALUE_ABSENT, and
 * neither need be resolved. */
void indexes_note_item(Vm *vm, List *list, Value removed, Value added);

/* ---- core/each ---- */

/* Stored numbers. */
typedef enum { LIST_PUT, LIST_INSERT, LIST_REMOVE } ListEdit;

/* Whether some task is going through the collection. */
bool collection_is_followed(Vm *vm, const Object *collection);

/* Call it before any change, as a change deep in a tree need not pass the collection through the barrier. If
 * it gives true, call one of the functions below too. */
static inline bool collection_will_change(Vm *vm, Object *collection) {
    if (!images_are_wanted(vm, &collection->cell)) return false;
    images_keep(vm, collection);
    return collection_is_followed(vm, collection);
}

void followers_note_edit(Vm *vm, List *list, ListEdit kind, size_t index);
void followers_note_key(Vm *vm, Map *map, Bytes key);
/* The collection is about to drop all its items at once. `heir` is a new one that has taken them over. */
void followers_hand_over(Vm *vm, const Object *collection, Object *heir);

#endif
