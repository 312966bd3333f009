/* A set of ids that can be read in order. */
#ifndef STORE_ID_SET_H
#define STORE_ID_SET_H

#include "core/base/hash_table.h"

/* Bitmaps over runs of ids, so that a million neighbours take 130 KB and need no sorting. All zeros is empty.
 */
typedef struct {
    HashTable runs;
    uint64_t count;
    HashSlot *sorted; /* set by id_set_freeze */
} IdSet;

MUST_USE Status id_set_add(IdSet *set, Oid oid, Error *error);

/* The same for several, which is quicker where they are neighbours. */
MUST_USE Status id_set_add_many(IdSet *set, const Oid *ids, size_t count, Error *error);

/* Prefetches the bits of these ids, so that the cache misses of adding them overlap. */
void id_set_prefetch(const IdSet *set, const Oid *ids, size_t count);

MUST_USE Status id_set_add_all(IdSet *set, const IdSet *added, Error *error);
bool id_set_has(const IdSet *set, Oid oid);

/* A run is the ids from `run * ID_RUN_SIZE` on, as bits. They are the keys and values of a set's `runs`. */
enum { ID_RUN_SIZE = 1024, ID_RUN_WORDS = ID_RUN_SIZE / 64 };
MUST_USE Status id_set_add_run(IdSet *set, uint64_t run, const uint64_t *added, Error *error);

/* The run's lowest id from `from` on, or 0. */
Oid id_run_next(uint64_t run, const uint64_t *words, Oid from);

/* Returns whether the set had the id. */
bool id_set_remove(IdSet *set, Oid oid);

/* Readies the set for id_set_next. Nothing can be added afterwards. */
MUST_USE Status id_set_freeze(IdSet *set, Error *error);

/* The lowest id above `after`, or 0. */
Oid id_set_next(const IdSet *set, Oid after);

void id_set_deinit(IdSet *set);

#endif
