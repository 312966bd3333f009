/* Reading the past (docs/internals/history.md): the database as of any kept commit, and the commits
 * themselves.
 *
 * A HistoryReader sees the commits that were durable when it was made. Only the store's thread may make and
 * free one, which reads no file. All other calls may come from any one thread at a time, also from inside a
 * visitor. Like a snapshot, a reader keeps LMDB's pages and the log from being used again, so keep it short.
 *
 * The calls fail with ERR_GAP for a commit that is not kept, with ERR_STORAGE where history is damaged, and
 * with ERR_CONFLICT if `forget` has rewritten a file under the reader, so that a new reader must ask again.
 * server/engine/history/times.h gives the commits' times, users and labels. */
#ifndef STORE_HISTORY_HISTORY_H
#define STORE_HISTORY_HISTORY_H

#include "core/base/byte_buffer.h"
#include "store/snapshot.h"

typedef struct HistoryReader HistoryReader;

MUST_USE Status history_reader_new(Store *store, HistoryReader **out, Error *error);

/* Its snapshots are freed first. Takes NULL. */
void history_reader_free(HistoryReader *reader);

/* The database can be read as of each commit from the oldest to the newest. The records of the commits above
 * the oldest can be read too, so the state before each of those is known. */
uint64_t history_oldest(const HistoryReader *reader);
uint64_t history_newest(const HistoryReader *reader);

/* ---- States ---- */

/* The database as of a commit. snapshot_load comes next, and is cheap: an entity's past is looked up when it
 * is asked for. The snapshot belongs to the reader's thread, which also calls snapshot_free.
 *
 * Its system space has the tombstones, names, retractions, pin and watermark of that commit, no `txn` keys,
 * and the present value of every other entry. So users and secrets are never those of the past. */
MUST_USE Status history_snapshot(HistoryReader *reader, uint64_t commit, Snapshot **out, Error *error);

/* The same with a reader of its own, for the store's thread to make and free like any snapshot. */
MUST_USE Status snapshot_new_at(Store *store, uint64_t commit, Snapshot **out, Error *error);

/* The same for a time, which snapshot_load has `find` turn into a commit. snapshot_commit gives the newest.
 */
typedef Status CommitFinder(HistoryReader *reader, int64_t time_ns, uint64_t *commit, Error *error);
MUST_USE Status snapshot_new_when(Store *store, CommitFinder *find, int64_t time_ns, Snapshot **out,
                                  Error *error);

/* One entity as of a commit; for the state before commit N, ask for N - 1. `*out` borrows from `memory`,
 * which is cleared first. Fails with ERR_NOT_FOUND if there was no such entity. It ignores tombstones.
 *
 * The cost grows with the entity's changes in the history file around that commit. So for a page of commits,
 * ask once for the state before the oldest, and apply the page's own changes to that. */
MUST_USE Status history_entity(HistoryReader *reader, Oid oid, uint64_t commit, ByteBuffer *memory,
                               StoredEntity *out, Error *error);

/* The same, but an entity that was freed by then is given as it last was. ERR_NOT_FOUND if it was freed
 * before the oldest commit. */
MUST_USE Status history_last_entity(HistoryReader *reader, Oid oid, uint64_t commit, ByteBuffer *memory,
                                    StoredEntity *out, Error *error);

/* ---- Commits ---- */

typedef struct {
    uint64_t after, last; /* the commits above `after`, up to `last` or the newest */
    bool is_newest_first;
    /* If there are any ids, only the commits with an entry for one of them, notes included. An index finds
     * those, so that the others are not read. */
    const Oid *ids;
    size_t id_count;
} CommitRange;

/* Visits the commits until the visitor gives false. They may lack their system entries. If `after` is below
 * history_oldest, it fails with ERR_GAP and visits none. */
MUST_USE Status history_commits(HistoryReader *reader, const CommitRange *range, CommitVisitor *visit,
                                void *context, Error *error);

/* Tells whether a commit, whose stamp has this time, lies beyond the moment that is sought. */
typedef Status TimeTest(void *context, uint64_t commit, uint64_t time_us, bool *is_later, Error *error);

/* The last commit that is not later. ERR_GAP if that commit is not kept, or if its time is unknown. */
MUST_USE Status history_search(HistoryReader *reader, TimeTest *test, void *context, uint64_t *commit,
                               Error *error);

/* The time in a kept commit's stamp, also of the oldest. 0 if it is unknown, as for a commit of format 1, or
 * for the one that a backup was restored at. */
MUST_USE Status history_time_us(HistoryReader *reader, uint64_t commit, uint64_t *time_us, Error *error);

/* ---- The system space as of the newest commit, without the `txn` keys ---- */

MUST_USE Status history_system_get(HistoryReader *reader, Bytes key, Bytes *value, Error *error);
MUST_USE Status history_system_scan(HistoryReader *reader, Bytes prefix, Bytes after, SystemVisitor *visit,
                                    void *context, Error *error);

/* For a reader that only history_check will use, on the store's thread: lets the log go on without it. */
void history_reader_drop_log(HistoryReader *reader);

/* Reads and verifies all of history's files. Fails with ERR_STORAGE, and names the first that is damaged. */
MUST_USE Status history_check(HistoryReader *reader, Error *error);

/* ---- Keeping a commit. These are for the store's thread. ---- */

/* Adds to the next commit the wish that `commit` stay readable, whatever the limits, `forget` and the room on
 * the disk say, and even with history turned off. store_run_commit, which is the state before that next
 * commit, can always be pinned. There is one pin, which a later one replaces; 0 removes it. Followers keep
 * the commit too. But a backup or a dump holds no history, so there it gives ERR_GAP. */
MUST_USE Status history_pin(Store *store, uint64_t commit, Error *error);

/* The pinned commit, or 0. Fails with ERR_STORAGE. */
MUST_USE Status history_pinned(Store *store, uint64_t *commit, Error *error);

/* ---- Upkeep, also on the store's thread ---- */

/* Tells history the age clock (docs/internals/clocks.md), at the start and then about once a second. Until
 * then nothing expires. */
void history_tick(Store *store, uint64_t age_ns);

typedef struct {
    uint64_t oldest;
    uint64_t oldest_time_us; /* in its stamp or, if it has none, in the next; 0 if no commit has one */
    uint64_t last_time_us;   /* in the last commit's stamp; 0 if that is unknown */
    uint64_t bytes, limit_bytes, files;
    bool is_damaged; /* so nothing is deleted for its age or size */
} HistoryStats;

HistoryStats history_stats(const Store *store);

/* The number of the newest file in which damage has been met, or 0. */
uint64_t history_damaged_file(const Store *store);

/* For damage that the store has not met itself. Any thread may call it. */
void history_note_damage(Store *store, uint64_t file);

/* Runs a job on history's thread, which must not be busy. The store's `wake` follows each job. Before the job
 * is freed, history_end_job waits for it. */
typedef struct Job Job;
bool history_is_busy(const Store *store);
void history_start_job(Store *store, Job *job);
void history_end_job(Store *store, Job *job);

#endif
