/* The collector of stored garbage (docs/guides/garbage.md). It works between transactions, in slices:
 *
 *     sweep     LMDB gets all that was committed before the collection began
 *     mark      from the roots and all that is within its grace, through LMDB's records
 *     list      the stored ids that are not marked
 *     tombstone one commit gives those ids tombstones, after which they cannot be loaded (tombstones.h)
 *     forget    those that are in the heap leave it, a run of ids at a time
 *     delete    a run of ids in each commit
 *
 * From the first step to the fourth, whatever a commit links or changes and whatever a client is handed is
 * marked too. So the collector may read old records, and needs no snapshot. */
#ifndef SERVER_ENGINE_GARBAGE_GARBAGE_H
#define SERVER_ENGINE_GARBAGE_GARBAGE_H

#include "store/store.h"

typedef struct Garbage Garbage;

/* What the collector asks of its engine. */
typedef struct {
    void *context;
    /* Drops an entity from the heap, if it is there. */
    void (*forget)(void *context, Oid oid);
    /* While it hides them, the heap does not find the entities that have tombstones, though it has them. */
    void (*hide)(void *context, bool hides);
    /* Commits the entries that the collector has added to the store. */
    Status (*commit)(void *context, Error *error);
    /* Gives the entity as it is now, in one record, which is borrowed until the next call. */
    Status (*merge)(void *context, Oid oid, StoredEntity *entity, Bytes *record, Error *error);
} GarbageHeap;

/* NULL if memory ran out. Nothing is collected before garbage_set_grace. */
Garbage *garbage_new(Store *store, const GarbageHeap *heap);
void garbage_free(Garbage *garbage);
void garbage_set_grace(Garbage *garbage, uint64_t seconds);

/* After the store has opened or recovered: reads the tombstones, and calls garbage_renew. */
MUST_USE Status garbage_reset(Garbage *garbage, Error *error);

/* Starts every grace again, and gives up a collection that has written no tombstones yet. For when clients
 * may hold references that this process has not seen, as when it becomes a cluster's leader. */
void garbage_renew(Garbage *garbage);

/* Starts the entity's grace again. */
void garbage_touch(Garbage *garbage, Oid oid);

/* The write barrier: takes each entry of the commit that is being made. Fails with ERR_NOT_FOUND if the entry
 * names an entity that has a tombstone.
 */
MUST_USE Status garbage_see_entry(Garbage *garbage, CommitEntryKind kind, Oid oid, Bytes body, Error *error);

/* Takes each entry of a commit that another node made. */
MUST_USE Status garbage_apply_entry(Garbage *garbage, const CommitEntry *entry, Error *error);

bool garbage_has_tombstone(const Garbage *garbage, Oid oid);

/* Whether the commit in progress is the collector's own. */
bool garbage_is_deleting(const Garbage *garbage);

/* Does a little work, between transactions; it may commit. `now_ms` is of a monotonic clock, and above 0.
 * Gives the milliseconds until the next call: 0 for at once, UINT64_MAX for after the store's next work. */
uint64_t garbage_work(Garbage *garbage, uint64_t now_ms);

/* While it is held, the collector deletes what has a tombstone, and does nothing else. */
void garbage_hold(Garbage *garbage, bool is_held);
bool garbage_is_held(const Garbage *garbage);

/* Whether the collector waits for a sweep that has now ended. */
bool garbage_is_due(const Garbage *garbage);

/* Asks for a collection that begins no earlier than now, with a grace of its own, which may be shorter. Gives
 * the value that `collections` then reaches. */
uint64_t garbage_request(Garbage *garbage, uint64_t grace_seconds);

typedef struct {
    uint64_t collections; /* that have ended, the failed ones too */
    uint64_t freed;       /* objects, since start */
    uint64_t tombstones;  /* entities that await deletion */
    Error outcome;        /* of the last collection */
} GarbageStats;

const GarbageStats *garbage_stats(Garbage *garbage);

#endif
