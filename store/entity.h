/* A stored entity as the store hands it out: a record, and the changes that were committed after it.
 * Recovery only files the log's entries by id, so they are applied on first touch. */
#ifndef STORE_ENTITY_H
#define STORE_ENTITY_H

#include "core/base/status.h"

#include <stdbool.h>

typedef struct MemtableItem MemtableItem;

enum { MEMTABLE_COUNT = 2 };

/* One entity or, if `last` is above `first`, ids that damage hides: each may or may not have been an entity.
 */
typedef struct {
    Oid first, last;
} IdSpan;

typedef struct {
    Bytes record; /* empty if there are only changes, as of a built-in */
    Bytes folded; /* changes that LMDB has beside the record, each after its size in 4 bytes, big-endian */

    /* The rest is private to stored_entity_next_change, and zeros in an entity that a caller makes up. */
    uint64_t commit; /* the last commit that `record` and `folded` include */
    const MemtableItem *next[MEMTABLE_COUNT], *last[MEMTABLE_COUNT];
} StoredEntity;

/* Takes the oldest change that is left; false if there is none. Copy the struct to go through them twice. */
bool stored_entity_next_change(StoredEntity *entity, Bytes *change);

#endif
