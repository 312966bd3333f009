/* The inside of a Store, for the files of this folder. */
#ifndef STORE_INTERNAL_H
#define STORE_INTERNAL_H

#include "store/log/log.h"
#include "store/snapshot.h"
#include "store/view.h"

/* A slice of a sweep: one LMDB transaction. */
typedef struct {
    ByteBuffer batch;
    ARRAY_OF(Oid) flushed; /* the ids that the heap encoded */
    size_t pages;          /* about how many it dirties */
    uint64_t entities;
    uint64_t newest; /* it may be written once this commit is durable */
    bool is_sealed, is_last;
    TableState state; /* that it writes */
} Slice;

typedef struct {
    bool is_active;
    uint64_t started, finished; /* how many sweeps */
    uint64_t wanted;            /* the number of the last one asked for */
    uint64_t failures;
    Error failure; /* the last, until a slice is written again */
    uint64_t retry_at_us;

    CommitTotals goal; /* the next checkpoint */
    LogPosition position;
    uint64_t bytes; /* of the commits that it covers */
    IdSet ids;
    Oid cursor, last_expected;
    uint64_t remaining;         /* of `ids`, not yet in LMDB */
    MemtableItems system_items; /* the sweep's thread puts them in order first */
    bool is_ordering;
    size_t system_cursor;
    bool is_encoded;

    Slice filling, writing;
    Job job;
    bool is_writing, is_running; /* `writing` is in use; `job` has been started */
    int code;
    uint64_t entries_seen, bytes_seen; /* the store's counts at the last store_work */
} Sweep;

struct Store {
    StoreOptions options;
    Disk *disk;
    bool owns_disk;
    StoreHeap heap;
    CommitProposer *propose;
    void *propose_context;
    Snapshot *snapshots;

    Error broken;     /* `status` is STATUS_OK while it is not */
    TableState state; /* as LMDB last took it */
    bool is_active;   /* `state` is known to be durable, and says that the log is needed */
    CommitTotals run;
    Log log;
    View view;
    ByteBuffer draft; /* the next commit's record */

    IdSet dirty;            /* since the last sweep began */
    uint64_t unswept_bytes; /* of the commits since then */
    Sweep sweep;

    uint64_t entries, log_bytes, commits, sweeps, loads, replayed;
};

/* store.c */

/* Stops the store until store_recover, for the cause in `error`. Returns ERR_UNKNOWN_OUTCOME. */
Status store_break(Store *store, Error *error);

/* Takes a commit into memory: the one way for recovery, followers and local commits. */
typedef enum { ORIGIN_HEAP, ORIGIN_RECOVERY, ORIGIN_LEADER } Origin;
MUST_USE Status store_absorb(Store *store, const Commit *commit, Origin origin, Error *error);

void totals_add(CommitTotals *totals, const Commit *commit, const CommitEntry *entry);

/* open.c: makes the store ready to log, and to let go of old segments. Cheap once it has succeeded. */
MUST_USE Status store_activate(Store *store, Error *error);

/* sweep.c */
void sweep_deinit(Store *store);

/* Fails if sweeps fail and the log has outgrown what a start should replay. */
MUST_USE Status sweep_admit(const Store *store, Error *error);

/* snapshot.c: the lowest segment that a snapshot needs, or `segment` if that is lower. */
uint64_t snapshots_lowest_segment(const Store *store, uint64_t segment);

#endif
