/* The collector of stored garbage (docs/garbage.md). It works between transactions, in slices:
 *
 *     sweep     LMDB gets all that was committed before the collection began
 *     mark      from the roots and all that is within its grace, through LMDB's records
 *     list      the stored ids that are not marked
 *     condemn   one commit, after which they cannot be loaded (condemned.h)
 *     delete    a run of ids in each commit
 *
 * From the first step to the fourth, whatever a commit links or changes and whatever a client is handed is
 * marked too. So the records that it reads may be old, and it holds no snapshot. */
#ifndef SERVER_ENGINE_GARBAGE_GARBAGE_H
#define SERVER_ENGINE_GARBAGE_GARBAGE_H

#include "store/store.h"

typedef struct Garbage Garbage;

/* What the collector asks of its engine. */
typedef struct {
    void *context;
    /* Drops an entity from the heap, if it is there. */
    void (*forget)(void *context, Oid oid);
    /* Commits the entries that the collector has added to the store. */
    Status (*commit)(void *context, Error *error);
} GarbageHeap;

/* NULL if memory ran out. It collects nothing before garbage_set_grace. */
Garbage *garbage_new(Store *store, const GarbageHeap *heap);
void garbage_free(Garbage *garbage);
void garbage_set_grace(Garbage *garbage, uint64_t seconds);

/* After the store has opened or recovered: reads what is condemned, and renews. */
MUST_USE Status garbage_reset(Garbage *garbage, Error *error);

/* Starts every grace again, and gives up a collection that has condemned nothing yet. For when clients may
 * hold references that this process has not seen, as when it becomes a cluster's leader. */
void garbage_renew(Garbage *garbage);

/* Starts the entity's grace again. */
void garbage_touch(Garbage *garbage, Oid oid);

/* Hears of an entry of the commit that is being made. Fails with ERR_NOT_FOUND if it names what is condemned.
 */
MUST_USE Status garbage_see_entry(Garbage *garbage, CommitEntryKind kind, Oid oid, Bytes body, Error *error);

/* Hears of an entry of a commit that was made elsewhere. */
MUST_USE Status garbage_apply_entry(Garbage *garbage, const CommitEntry *entry, Error *error);

bool garbage_is_condemned(const Garbage *garbage, Oid oid);

/* Whether the commit in progress is the collector's own. */
bool garbage_is_deleting(const Garbage *garbage);

/* Takes the next id that a value of the system space keeps alive off its front; false at the end. */
bool garbage_next_root(Bytes *value, Oid *oid);

/* Does a little work, between transactions; it may commit. `now_ms` is of a monotonic clock, and above 0.
 * Gives how soon it wants the next call: 0 for at once, UINT64_MAX for after the store's next work. */
uint64_t garbage_work(Garbage *garbage, uint64_t now_ms);

/* Whether the sweep that it waits for has ended. */
bool garbage_is_due(const Garbage *garbage);

/* Asks for a collection that begins no earlier than now, with a grace of its own, which may be shorter. Gives
 * the value that `collections` then reaches. */
uint64_t garbage_request(Garbage *garbage, uint64_t grace_seconds);

typedef struct {
    uint64_t collections; /* that have ended, the failed ones too */
    uint64_t freed;       /* objects, since start */
    uint64_t condemned;   /* entities that await deletion */
    Error outcome;        /* of the last collection */
} GarbageStats;

const GarbageStats *garbage_stats(Garbage *garbage);

#endif
