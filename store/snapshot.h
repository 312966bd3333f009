/* A snapshot holds the database as of one commit while the store goes on: a read transaction of LMDB, plus
 * the log from its checkpoint. Long reads, backup, check and catch-up read through snapshots, and a builder
 * makes a new database of what they read.
 *
 * While a snapshot lives, LMDB cannot use its freed pages again and data.mdb grows, so keep it short. */
#ifndef STORE_SNAPSHOT_H
#define STORE_SNAPSHOT_H

#include "store/store.h"

typedef struct Snapshot Snapshot;

typedef struct {
    uint8_t identity[STORE_IDENTITY_SIZE];
    uint64_t commit;
    Oid next_oid;
    uint64_t entities;
} SnapshotInfo;

/* ---- On the store's thread ---- */

/* Takes the last durable commit, and reads nothing yet. It shares nothing with other snapshots, and outlasts
 * store_recover. */
MUST_USE Status snapshot_new(Store *store, Snapshot **out, Error *error);

/* Takes the last commit that has run, and reads nothing yet. Such snapshots share their read transactions and
 * what they have read of the log. It must be freed before store_recover, which may undo its commit. */
MUST_USE Status snapshot_of_run(Store *store, Snapshot **out, Error *error);

/* Another snapshot of the same commit, so that two threads can read it at once. */
MUST_USE Status snapshot_share(Snapshot *snapshot, Snapshot **out, Error *error);

void snapshot_free(Snapshot *snapshot);

uint64_t snapshot_commit(const Snapshot *snapshot);

/* Whether its commit is durable, so that it may be loaded. */
bool snapshot_is_ready(const Snapshot *snapshot);

/* What keeping the snapshot costs, beyond what the store would use without it. */
typedef struct {
    uint64_t file_bytes;   /* pages of data.mdb and parts of the log that cannot be used again */
    uint64_t memory_bytes; /* shared by the snapshots of its checkpoint */
    uint64_t checkpoint;
    bool keeps_log; /* which loading it would let go */
} SnapshotCost;

SnapshotCost snapshot_cost(Snapshot *snapshot);

/* Frees the memory that is kept to make the next snapshot_of_run quick to load. */
void store_drop_log_index(Store *store);

/* ---- Reading ---- */

/* Lets a forked process that has closed its descriptors read a snapshot from snapshot_new. The parent must
 * keep the snapshot until that process has ended. */
MUST_USE Status snapshot_adopt(Snapshot *snapshot, Error *error);

/* The calls below may come from any one thread at a time. What they give out lives as long as the snapshot,
 * but an object's record only until the next snapshot_get of an object.
 */

/* Reads into memory the part of the log that no snapshot of its checkpoint has read yet. Call it before the
 * others, once the snapshot is ready. Fails with ERR_STORAGE. */
MUST_USE Status snapshot_load(Snapshot *snapshot, SnapshotInfo *out, Error *error);

/* As store_load. */
MUST_USE Status snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error);

/* As store_read_in_place. */
size_t snapshot_read_in_place(Snapshot *snapshot, const Oid *ids, size_t count, RawRecord *records);

/* Says that nothing which snapshot_get has given is in use. A snapshot of the past gives copies, and so grows
 * until this is called. */
void snapshot_let_go(Snapshot *snapshot);

/* Moves `*oid` to the next entity above it, or to 0 after the last; start with 0. A damaged record is not a
 * failure here, but of snapshot_get. Where damage hides several ids it fails, and moves `*oid` to the last of
 * them. */
MUST_USE Status snapshot_next(Snapshot *snapshot, Oid *oid, Error *error);

/* The same, giving such ids as a span. After the last it gives zeros. */
MUST_USE Status snapshot_next_span(Snapshot *snapshot, Oid after, IdSpan *out, Error *error);

/* Damage that costs no record. */
typedef struct {
    bool has_broken_page; /* in LMDB's own structure, so that nothing can be written */
    bool has_corrections; /* a read so far has corrected a bit, or used a directory's copy */
    bool has_bad_header;  /* of a page, so that its rows cannot be written again */
} SnapshotHealth;

SnapshotHealth snapshot_health(const Snapshot *snapshot);

/* As store_system_scan. */
MUST_USE Status snapshot_system_scan(Snapshot *snapshot, Bytes prefix, Bytes after, SystemVisitor *visit,
                                     void *context, Error *error);

/* ---- Building a database ---- */

typedef struct StoreBuilder StoreBuilder;

/* Locks `options->directory`, making it if need be. Fails with ERR_CONFLICT if it holds a database, unless
 * `replace`. There is no new database, and an old one is untouched, until store_builder_finish. */
MUST_USE Status store_builder_new(const StoreOptions *options, const SnapshotInfo *info, bool replace,
                                  StoreBuilder **out, Error *error);

/* Entities in rising order of id make the smallest file. Changes, if there are any, are stored beside the
 * record. */
MUST_USE Status store_builder_put(StoreBuilder *builder, Oid oid, StoredEntity *entity, Error *error);
MUST_USE Status store_builder_put_system(StoreBuilder *builder, Bytes key, Bytes value, Error *error);

/* For totals that are known only at the end. */
void store_builder_set_info(StoreBuilder *builder, const SnapshotInfo *info);

/* Makes the database appear, whole and durable, as a stopped one with no log. One that it replaces must have
 * been stopped by store_finish, or a crash in this call can leave it without its log. */
MUST_USE Status store_builder_finish(StoreBuilder *builder, Error *error);

/* Without store_builder_finish, removes what was built. */
void store_builder_free(StoreBuilder *builder);

#endif
