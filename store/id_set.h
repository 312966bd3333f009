/* A hash table from 64-bit keys to pointers, and on it a set of ids that is read in order. */
#ifndef STORE_ID_SET_H
#define STORE_ID_SET_H

#include "store/buffer.h"

typedef struct {
    uint64_t key;
    void *value; /* NULL in an empty slot */
} IdSlot;

/* All zeros is an empty map. Keys are never removed. */
typedef struct {
    IdSlot *slots;
    size_t count, capacity;
} IdMap;

/* The slot of `key`, or the empty one where it belongs. The map has a capacity. */
static inline IdSlot *id_map_slot(const IdMap *map, uint64_t key) {
    size_t index = (key * 0x9e3779b97f4a7c15U) >> __builtin_clzll(map->capacity - 1);
    while (map->slots[index].value && map->slots[index].key != key) index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static inline void *id_map_get(const IdMap *map, uint64_t key) {
    return map->count ? id_map_slot(map, key)->value : NULL;
}

/* Finds or adds the slot of `key`. The caller gives a new one its value at once. NULL if memory ran out. */
IdSlot *id_map_claim(IdMap *map, uint64_t key);
void id_map_deinit(IdMap *map);

/* Bitmaps over runs of ids, so that a million neighbours take 130 KB and need no sorting. All zeros is empty.
 */
typedef struct {
    IdMap runs;
    uint64_t count;
    IdSlot *sorted; /* set by id_set_freeze */
} IdSet;

MUST_USE Status id_set_add(IdSet *set, Oid oid, Error *error);

/* Has the cache misses of adding these overlap. */
void id_set_prefetch(const IdSet *set, const Oid *ids, size_t count);

MUST_USE Status id_set_add_all(IdSet *set, const IdSet *added, Error *error);
bool id_set_has(const IdSet *set, Oid oid);

/* A run is the ids from `run * ID_RUN_SIZE` on, as bits. They are the keys and values of a set's `runs`. */
enum { ID_RUN_SIZE = 1024, ID_RUN_WORDS = ID_RUN_SIZE / 64 };
MUST_USE Status id_set_add_run(IdSet *set, uint64_t run, const uint64_t *added, Error *error);

/* The run's lowest id from `from` on, or 0. */
Oid id_run_next(uint64_t run, const uint64_t *words, Oid from);

/* Returns whether the set had it. */
bool id_set_remove(IdSet *set, Oid oid);

/* Readies the set for id_set_next. Nothing can be added afterwards. */
MUST_USE Status id_set_freeze(IdSet *set, Error *error);

/* The lowest id above `after`, or 0. */
Oid id_set_next(const IdSet *set, Oid after);

void id_set_deinit(IdSet *set);

#endif
