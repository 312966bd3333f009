/* The inside of a Store, for the files of this folder. */
#ifndef STORE_INTERNAL_H
#define STORE_INTERNAL_H

#include "store/history/keep.h"
#include "store/log/log.h"
#include "store/rounds.h"
#include "store/snapshot.h"
#include "store/space.h"
#include "store/view.h"

/* sweep.c describes these states and their moves. */
typedef enum { SWEEP_IDLE, SWEEP_SORTING, SWEEP_ENTITIES, SWEEP_SYSTEM_KEYS, SWEEP_FINISHING } SweepState;
typedef enum { SLICE_OPEN, SLICE_SEALED, SLICE_WRITING } SliceState;

/* A slice of a sweep: one LMDB transaction. */
typedef struct {
    SliceState state;
    ByteBuffer edits;
    ARRAY_OF(Oid) flushed; /* the ids that the heap encoded, to be marked clean once the slice is written */
    size_t pages;          /* about how many pages of LMDB the edits dirty */
    uint64_t entities;
    uint64_t newest; /* the slice may be written once this commit is durable */
    uint64_t newest_time_us;
    TableState table_state; /* which is written with the edits */
} Slice;

typedef struct {
    SweepState state;

    /* Sweeps are numbered from 1. */
    uint64_t started, finished, wanted; /* the last to begin, to end, and to be asked for */
    uint64_t failures;
    Error failure;        /* the last, until a slice is written again */
    uint64_t retry_at_us; /* 0 unless the sweep is backing off after a failure */

    /* What this sweep covers, fixed when it begins. */
    CommitTotals goal;    /* the next checkpoint */
    LogPosition position; /* the log's tail at that time */
    uint64_t bytes;       /* of the commits up to the goal */
    IdSet ids;
    MemtableItems system_items;

    /* How far it is. */
    Oid cursor, last_expected; /* the last id encoded, and the last that the heap was told to expect */
    size_t system_cursor;
    uint64_t remaining; /* of `ids`, not yet in LMDB */
    Slice filling, writing;

    Job job;                           /* sorts `system_items`, or writes `writing` */
    int code;                          /* the disk's, from the last write */
    uint64_t entries_seen, bytes_seen; /* the store's counts at the last store_work */
    uint64_t owed; /* entities to encode before the next commit, while sweeps are far behind */
} Sweep;

typedef struct {
    uint64_t tagged_term, commit;
    LogPosition position; /* it is logged here or later */
    char *body;           /* NULL if only the log has it */
    uint32_t size;
    RoundKind kind;
} LoggedRound;

/* All zeros unless the store is replicated. */
typedef struct {
    RoundPoint base;
    ARRAY_OF(LoggedRound) logged;       /* those after `base` */
    uint64_t agreed_index, noted_index; /* the second is the highest that the log calls agreed */
    uint64_t uncached_index, cached_bytes;
    bool was_stopped; /* when it was recovered */
    bool has_deleted_files;
    bool expects_copy;
} Rounds;

typedef struct {
    NodeFile file;
    bool exists;
    uint64_t serial; /* counts the saves */
    unsigned best_copy;
    uint64_t origin;     /* of the directory that the file was saved in (origin.c) */
    bool has_new_origin; /* since the store was opened */
} NodeFileState;

struct Store {
    StoreOptions options;
    Disk *disk;
    bool owns_disk;
    StoreHeap heap;
    CommitProposer *propose;
    void *propose_context;
    Snapshot *snapshots;
    struct LogIndex *log_index; /* the one that the next snapshot_of_run shares, or NULL */

    Error broken;     /* why the store needs store_recover; STATUS_OK if it does not */
    TableState state; /* as last written into LMDB */
    bool is_active;   /* store_activate has succeeded */
    CommitTotals run; /* as of the last commit in memory */
    Log log;
    View view;
    ByteBuffer draft;    /* the next commit's record */
    CommitEffect effect; /* of `draft` */
    StoreSpace space;

    IdSet dirty;            /* since the last sweep began */
    uint64_t unswept_bytes; /* of the commits since then */
    Sweep sweep;
    History history;

    Rounds rounds;
    LogCuts cuts;
    NodeFileState node;

    uint64_t entries, log_bytes, commits, sweeps, loads, replayed;
};

/* store.c */

/* Stops the store until store_recover, for the cause in `error`. Returns ERR_UNKNOWN_OUTCOME. */
Status store_break(Store *store, Error *error);

/* Takes a commit into memory: counts it, marks its entities dirty, and files in the memtable what the heap
 * does not hold. Local commits, recovery and followers all come this way. */
typedef enum { ORIGIN_HEAP, ORIGIN_RECOVERY, ORIGIN_LEADER } Origin;
MUST_USE Status store_absorb(Store *store, const Commit *commit, Origin origin, Error *error);

/* Both come before anything is appended to the log. */
MUST_USE Status store_check_writable(Store *store, Error *error);
MUST_USE Status store_reserve_log(Store *store, size_t bytes, Error *error);

/* Asserts the order of the commit numbers, in a store that is not broken. */
void store_assert_invariants(const Store *store);

/* The oldest read transaction among the snapshots and HistoryReaders, or NULL; and the lowest segment that
 * any of them needs, or `segment` if that is lower. */
TableRead *store_oldest_read(const Store *store);
uint64_t store_lowest_segment(const Store *store, uint64_t segment);

/* builder.c: for a copy of the very same rows. */
void builder_keep_history(StoreBuilder *builder, const HistoryMark *history);
void builder_keep_rounds(StoreBuilder *builder, const RoundsMark *rounds);

/* node_file.c: fills in `store->node`, and records a doubt if the directory is a copy. */
MUST_USE Status store_read_node_file(Store *store, Error *error);

/* origin.c. The first fails with ERR_STORAGE, and the second gives a code of the disk's. */
MUST_USE Status origin_check(Disk *disk, uint64_t origin, bool *is_copy, Error *error);
int origin_make_next(Disk *disk, uint64_t origin, uint64_t *out);
void origin_remove_previous(Disk *disk, uint64_t origin);

static inline bool store_has_peers(const Store *store) {
    return store->options.is_node && store->node.exists && !store->node.file.is_alone;
}

/* rounds.c */
static inline uint64_t rounds_last_index(const Rounds *rounds) {
    return rounds->base.index + rounds->logged.count;
}

RoundsMark rounds_mark(const Store *store);
void rounds_set_agreed(Store *store, uint64_t index);
void rounds_move_base(Store *store, uint64_t index);
void rounds_drop_from(Rounds *rounds, uint64_t index);
void rounds_deinit(Rounds *rounds);

/* rounds_recover.c: finds the rounds and the log's tail, and replays nothing. */
MUST_USE Status rounds_recover(Store *store, SegmentRange files, bool has_log, Error *error);

/* The part of store_set_aside that is on disk. The table is closed. */
MUST_USE Status rounds_set_files_aside(Store *store, const Error *cause, Error *error);

/* Puts `prefix` before the names of the table and the log's segments. */
MUST_USE Status rounds_rename_files(Disk *disk, const char *prefix, Error *error);

/* open.c: records durably in LMDB that the log is needed, and makes a log if there is none. It comes before
 * anything is logged or any segment released. Cheap once it has succeeded. */
MUST_USE Status store_activate(Store *store, Error *error);

/* transfer/sink.c, for store_replace: moves in the history files of the subdirectory, if it has any. The
 * store's threads are idle, and its table is still open. */
MUST_USE Status transfer_take_history(Store *store, const char *directory, Error *error);

/* upgrade.c: brings an open table of an older format to FORMAT_VERSION. Fails as store_open does. */
MUST_USE Status store_upgrade(Store *store, Error *error);

/* sweep.c */
void sweep_deinit(Store *store);

/* Fails if sweeps fail and the log has outgrown what a start should replay. */
MUST_USE Status sweep_admit(const Store *store, Error *error);

/* With nothing to sweep, no sweep would move the checkpoint's position out of an old segment, or record what
 * has been forgotten. This does. */
MUST_USE Status store_sweep_move_position(Store *store, Error *error);

/* Releases the log that neither recovery nor a snapshot needs, and has its next segment made. */
void store_maintain_log(Store *store);

/* snapshot.c: what the oldest snapshot reads, or NULL. */
const TableReader *snapshots_oldest_table(const Store *store);

/* The table under a snapshot of the present, without the log. It can be read before snapshot_load. */
TableReader *snapshot_table(Snapshot *snapshot);

/* The lowest segment that a snapshot needs, or `segment` if that is lower. */
uint64_t snapshots_lowest_segment(const Store *store, uint64_t segment);

#endif
