/* The durable side of a database: a commit log in front of LMDB (docs/internals/format.md).
 *
 * The store keeps opaque entities by id, and a key-value space for the server's own data. It knows three
 * commit numbers: `run` (made in memory), `durable` (synced in the log) and `checkpoint` (wholly in LMDB).
 * One thread makes every call. A turn of its loop goes:
 *
 *     run transactions, each ending in store_commit or store_abort; note store_run_commit with each reply
 *     store_sync          one synced write for all of them
 *     send the replies whose commit is at or below store_durable_commit
 *     store_work          a slice of sweeping; true asks for another turn without sleeping
 *
 * After ERR_UNKNOWN_OUTCOME from any call, or when store_is_broken, answer every waiting reply with that
 * error, drop the heap and call store_recover. server/engine/storage.h joins a store to a VM. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "core/base/environment.h"
#include "core/base/raw_record.h"
#include "core/base/status.h"
#include "store/commit.h"
#include "store/entity.h"

#include <stdbool.h>

#define TABLE_NAME "data.mdb"
#define TABLE_NEW_NAME "data.new" /* a database that is being built */

typedef struct Store Store;
typedef struct Disk Disk;

/* Of the database's files, and of backups (docs/internals/format.md). */
enum { FORMAT_VERSION = 2 };

enum { STORE_IDENTITY_SIZE = 16, STORE_SYSTEM_KEY_MAX = 511, STORE_RETRY_MS = 1000 };

typedef enum { SYNC_ADAPTIVE, SYNC_ON_LOOP, SYNC_OFF_LOOP } SyncMode;

/* For `history_bytes`: 4 GiB, or a tenth of the disk if that is less. */
#define HISTORY_BYTES_DEFAULT UINT64_MAX

typedef struct {
    const char *directory;
    bool must_exist;      /* refuse to make a new database */
    bool read_only;       /* for offline tools: writes nothing and refuses commits */
    bool salvages;        /* with `read_only`: a damaged log is read up to the damage, with a notice */
    bool is_node;         /* of a cluster: what is damaged is given up, for its peers have it (rounds.h) */
    uint64_t sweep_bytes; /* this much in unswept commits, or four times it in log space, starts a sweep */
    uint64_t retention_bytes; /* at least this much of the newest log stays for store_read_commits */
    uint64_t history_seconds, history_bytes; /* the limits of store/history; 0 in either keeps none */
    uint64_t history_volume_bytes;           /* a history file is closed once it has this much of the log */
    bool history_as_before; /* for a tool: the limits that the database last ran with hold instead */
    uint64_t segment_bytes; /* the size that log files grow to */
    uint64_t map_bytes;     /* the most that data.mdb may grow to; it takes only address space */
    SyncMode sync_mode;     /* adaptive syncs on the loop until the disk proves slow */
    void *context;
    /* Called from any thread when store_sync or store_work has something new to do. May be NULL. */
    void (*wake)(void *context);
    /* A line for the operator, such as a dropped torn write or a failed sweep. May be NULL. */
    void (*notice)(void *context, const char *message);
    Environment *environment; /* borrowed; the real one by default */
    Disk *disk;               /* borrowed; NULL for the real one */
} StoreOptions;

StoreOptions store_default_options(const char *directory);

/* A failed allocation, anywhere in the store or the server. Its status is ERR_LIMIT. */
extern const Error out_of_memory;
/* Sets that failure, and returns its status. */
Status store_out_of_memory(Error *error);
/* Whether that is the failure. */
bool store_lacked_memory(const Error *error);

/* Opens or creates the database, locks it against other processes, upgrades its format and recovers. Loads no
 * entity. Fails with ERR_CONFLICT if another process has it, with ERR_DENIED if it is `read_only` and needs
 * an upgrade, else with ERR_STORAGE. */
MUST_USE Status store_open(const StoreOptions *options, Store **out, Error *error);

/* Syncs and sweeps everything, so that LMDB alone holds the database. After a failure, all that was durable
 * is still in the log. */
MUST_USE Status store_finish(Store *store, Error *error);

/* Frees the store and writes nothing: without store_finish, the next start recovers. Snapshots end first. */
void store_close(Store *store);

/* Whether the log failed, so that nothing can commit before store_recover. */
bool store_is_broken(const Store *store);

/* Whether damage to data.mdb rules out all writes, so that its log must stay and there is nothing to finish.
 */
bool store_is_frozen(const Store *store);

/* Forgets what is not in the log and reads the database again. The caller drops its heap too. Commit numbers
 * above the new store_run_commit will be used again. After a failure only this call and store_close work. */
MUST_USE Status store_recover(Store *store, Error *error);

/* Whether there is a snapshot or a HistoryReader. */
bool store_is_being_read(const Store *store);

/* Finishes the database, and moves into its place the stopped one in the subdirectory `name`. A crash leaves
 * one or the other. Fails with ERR_CONFLICT, and does nothing, while there is a snapshot. Else store_recover
 * or store_close follows. */
MUST_USE Status store_replace(Store *store, const char *name, Error *error);

/* Writes a stopped database anew, without its free pages and its log. A crash leaves the old or the new. */
MUST_USE Status store_compact(const StoreOptions *options, Error *error);

/* Whether data.mdb, or a file of the log that a recovery would need, has been deleted since it was opened. */
bool store_lacks_files(const Store *store);

/* For files that the server keeps beside the store's. */
Disk *store_disk(const Store *store);

/* Gives the operator a line, through the options' `notice`. */
PRINTF_LIKE(2) void store_notice(const Store *store, const char *format, ...);

/* ---- The heap that the store serves ---- */

typedef struct {
    void *context;
    /* The record of an entity that is dirty in the heap, borrowed until the next call; else ERR_NOT_FOUND. */
    Status (*encode)(void *context, Oid oid, Bytes *record, Error *error);
    /* Applies the changes of an entity that is not dirty in the heap, and gives one record. If this fails or
     * is NULL, LMDB gets the changes beside the old record. */
    Status (*merge)(void *context, Oid oid, StoredEntity *entity, Bytes *record, Error *error);
    /* LMDB holds what `encode` last gave, so the entity is clean unless it has changed since. */
    void (*mark_clean)(void *context, Oid oid);
    /* A hint that `encode`, or else `mark_clean`, is about to be called for these ids. May be NULL. */
    void (*expect)(void *context, const Oid *ids, size_t count, bool to_encode);
    /* Applies an entry that the heap did not make: any from store_apply, and every COMMIT_FREE. The heap
     * may ignore one whose entity is not resident. */
    Status (*apply)(void *context, const CommitEntry *entry, Error *error);
    /* The memory of `dirty` entities, as a multiple of what the heap allows them. 1 starts a sweep. */
    uint64_t (*pressure)(void *context, uint64_t dirty);
    /* Whether the commit that is being made, with these entries, lets go of entities that take more than the
     * `growth` that it adds. Asked only when room is short. May be NULL. */
    bool (*lets_go)(void *context, Bytes entries, uint64_t growth);
} StoreHeap;

void store_set_heap(Store *store, const StoreHeap *heap);

/* Finds an entity that is not resident. Its changes are borrowed until the next store_work, store_commit or
 * store_apply, and its record also only until another object is loaded or peeked at. Fails with
 * ERR_NOT_FOUND, or ERR_STORAGE if its record is damaged. */
MUST_USE Status store_load(Store *store, Oid oid, StoredEntity *out, Error *error);

/* As table_read_in_place. It also leaves out each entity that has a commit since it was last swept. */
size_t store_read_in_place(Store *store, const Oid *ids, size_t count, RawRecord *records);

/* How often store_load has been called. */
uint64_t store_loads(const Store *store);

enum { STORE_PREFETCH_MAX = 16 };

/* Readies the loads of these entities, so that their cache misses overlap. It never waits for the disk. Each
 * record that it gives may be missing, out of date or damaged, and serves only to guess what is loaded next.
 */
void store_prefetch(Store *store, const Oid *ids, size_t count, Bytes *records);

/* Until it is called with NULL, a read fails rather than wait for the disk. It then puts into `*uncached`
 * what the Disk should fetch. */
struct FileSpan;
void store_refuse_uncached(Store *store, struct FileSpan *uncached);

/* ---- Committing ---- */

/* Adds a copy of an entry to the next commit. Each COMMIT_CREATE counts one more entity, and each
 * COMMIT_FREE one fewer, unless the payload starts as the record of a piece does (kind_is_piece). */
MUST_USE Status store_add(Store *store, CommitEntryKind kind, Oid oid, Bytes payload, Error *error);

/* Adds a write of the system space to the next commit. `value` is one msgpack value; empty removes the key.
 * Reads see it once it is committed. */
MUST_USE Status store_system_put(Store *store, Bytes key, Bytes value, Error *error);

/* What a COMMIT_CHANGE does to the size of its record, which the store cannot tell from the entry. */
typedef struct {
    int64_t growth;        /* in bytes; below 0 if the record shrinks */
    uint64_t copied_bytes; /* the size of a large record that the next sweep must now write anew, or 0 */
    bool clears_slot;
} Resize;

/* By these the store judges the room that the next commit needs, and whether it may use the reserve. A
 * collection is never refused as growth. A keyed commit leaves its request's key in the system space, so
 * there is a limit to how many of them may draw on the reserve. */
void store_note_resize(Store *store, Oid oid, const Resize *resize);
void store_note_collection(Store *store);
void store_note_keyed(Store *store);

/* Makes the added entries the next commit; with none it does nothing. `next_oid` is above every id in use.
 * On failure the entries are dropped and the transaction must be undone: ERR_STORAGE if there is no room. */
MUST_USE Status store_commit(Store *store, Oid next_oid, Error *error);

/* Whether any have been added, so that store_commit would make a commit. */
bool store_has_entries(const Store *store);

/* Drops the added entries. */
void store_abort(Store *store);

/* Writes and syncs the commits so far, or hands them to a thread and collects the outcome in a call after
 * `wake`. Cheap when there are none, and allowed while a transaction is open. Fails only with
 * ERR_UNKNOWN_OUTCOME. */
MUST_USE Status store_sync(Store *store, Error *error);

/* Whether store_sync is holding commits back for others to join them. Call it again within a millisecond. */
bool store_is_gathering(const Store *store);

/* As store_sync, but returns only once every commit is durable. */
MUST_USE Status store_sync_wait(Store *store, Error *error);

uint64_t store_run_commit(const Store *store);
uint64_t store_durable_commit(const Store *store);
Oid store_next_oid(const Store *store); /* as of the last commit; 0 before the first */

/* A hint that commits are about to change these. */
void store_expect_changes(const Store *store, const Oid *ids, size_t count);

/* ---- Sweeping ---- */

/* Does a slice of sweeping and upkeep of the log. Call it between transactions: each turn, after `wake`, and
 * every STORE_RETRY_MS. It holds up the caller only when sweeps have fallen far behind. Returns whether it
 * has more to do at once. */
bool store_work(Store *store);

/* When sweeps are far behind, store_work does not return until they have made up for the last commits, which
 * slows writers down. This takes one step of that. Its caller makes no commit while store_is_behind. */
bool store_work_a_step(Store *store);
bool store_is_behind(const Store *store);

/* Asks for a sweep of every commit so far. Returns a ticket for store_sweep_is_over. */
uint64_t store_sweep_request(Store *store);

/* Whether that sweep has ended; if so, `error->status` is STATUS_OK or says why it failed. A failed sweep
 * loses nothing and is tried again. Tickets do not outlast store_recover. */
bool store_sweep_is_over(const Store *store, uint64_t ticket, Error *error);

/* Syncs and sweeps every commit so far, and waits for it. */
MUST_USE Status store_sweep_wait(Store *store, Error *error);

/* ---- Space ---- */

/* Whether only commits that drop data are admitted. That ends by itself once there is room. */
bool store_is_full(const Store *store);

/* Whether this failure was for want of room that only the end of a snapshot can bring back. */
bool store_lacked_room_for_snapshot(const Error *error);

/* Whether room is so short that store_work should come before another commit. */
bool store_must_sweep(const Store *store);

typedef struct {
    uint64_t data_bytes,
        data_file_bytes; /* in use in data.mdb as of the last sweep, and with its free pages */
    uint64_t room_bytes; /* left for commits that add data */
    uint64_t reserve_bytes, reserve_held_bytes;
    uint64_t disk_free_bytes;
    bool waits_for_readers; /* growing commits are refused until the snapshots end, though it may not be full
                             */
} SpaceStats;

SpaceStats store_space_stats(const Store *store);

/* ---- For the collector of stored garbage ---- */

/* As store_load, for an entity that may be resident, and without counting a load. It lacks the changes that
 * the heap has made since the entity was last swept. */
MUST_USE Status store_peek(Store *store, Oid oid, StoredEntity *out, Error *error);

/* Whether the entity's record is damaged, as opposed to sound, absent or only unreadable for now. */
bool store_is_damaged(Store *store, Oid oid);
/* For an entity that could not be loaded: whether another try may succeed, since no damage is to blame. */
bool store_may_become_readable(Store *store, Oid oid);

/* Gives the lowest id above `after` that a sweep has written into LMDB, or 0. That includes the ids of a
 * short stretch that damage hides, so that they can be freed. Fails with ERR_STORAGE. */
MUST_USE Status store_next_swept(Store *store, Oid after, Oid *out, Error *error);

/* Whether so many frees await a sweep that no more should be committed until one has begun. */
bool store_has_many_frees(const Store *store);

/* ---- The system space ---- */

/* `*value` is borrowed as by store_load. Fails with ERR_NOT_FOUND or ERR_STORAGE. */
MUST_USE Status store_system_get(Store *store, Bytes key, Bytes *value, Error *error);

/* Returns false to stop. It may add entries, but not commit. */
typedef bool SystemVisitor(void *context, Bytes key, Bytes value);

/* Visits the keys that start with `prefix` and are above `after` (empty for all), in byte order. It goes on
 * past damage, and then fails with ERR_STORAGE. */
MUST_USE Status store_system_scan(Store *store, Bytes prefix, Bytes after, SystemVisitor *visit,
                                  void *context, Error *error);

/* That scan first sorts all the keys that have not been swept. These two, which together reach every key,
 * take time only for what they visit. The first gives an empty value for a key that has been written since
 * its sweep. The second goes in the order of commits, and leaves `*from_commit` where to go on. */
MUST_USE Status store_system_scan_swept(Store *store, Bytes prefix, Bytes after, SystemVisitor *visit,
                                        void *context, Error *error);
void store_system_scan_unswept(const Store *store, Bytes prefix, uint64_t *from_commit, SystemVisitor *visit,
                               void *context);

/* ---- Reading and replicating commits ---- */

/* Returns false to stop. `commit` is borrowed for the call. */
typedef bool CommitVisitor(void *context, const Commit *commit);

/* Visits the durable commits above `after`, in order. Fails with ERR_GAP if the log no longer holds the first
 * of them, or with ERR_STORAGE. */
MUST_USE Status store_read_commits(Store *store, uint64_t after, CommitVisitor *visit, void *context,
                                   Error *error);

/* The lowest `after` that either store_read_commits or history_commits takes. */
uint64_t store_oldest_commit(const Store *store);

/* While `propose` is set, store_commit hands it each record instead of logging it, and fails if it fails. The
 * record is logged, and so can be swept, only when it comes back through store_apply. */
typedef Status CommitProposer(void *context, const Commit *commit, Error *error);
void store_set_proposer(Store *store, CommitProposer *propose, void *context);

/* Logs a commit record that was agreed elsewhere and, unless it ran here, applies it as recovery does. One
 * that is already logged is skipped, and one out of order is ERR_GAP. Call it between transactions. If
 * proposed commits were lost, store_recover comes first. */
MUST_USE Status store_apply(Store *store, Bytes record, Error *error);

/* ---- Figures ---- */

typedef struct {
    uint8_t identity[STORE_IDENTITY_SIZE];
    uint64_t run, durable, checkpoint;
    uint64_t feed_floor;                    /* the lowest `after` that store_read_commits takes */
    uint64_t entities;                      /* stored, as of `run`, without pieces */
    uint64_t dirty;                         /* entities whose last commit is not yet in LMDB */
    uint64_t log_bytes;                     /* of commit records since start */
    uint64_t log_file_bytes;                /* of the log's files */
    uint64_t commits, syncs, sweeps, loads; /* since start */
    uint64_t replayed;                      /* commits read by the last recovery */
    bool sweeping, syncs_off_loop;
} StoreStats;

StoreStats store_stats(const Store *store);

#endif
