/* The times, users and labels of past commits, for a reader's thread. Each fails as the calls of
 * store/history/history.h do. Times are in ns since 1970, and corrected for retractions (clock.h). */
#ifndef SERVER_ENGINE_HISTORY_TIMES_H
#define SERVER_ENGINE_HISTORY_TIMES_H

#include "server/engine/stamps.h"
#include "store/history/history.h"

/* As stamp_read. */
MUST_USE Status history_stamp(HistoryReader *reader, const Commit *commit, Stamp *out, Error *error);

/* The last commit that was made at or before a time. */
MUST_USE Status history_commit_at(HistoryReader *reader, int64_t time_ns, uint64_t *commit, Error *error);

/* The time of a kept commit, such as history_oldest; 0 if it is unknown. */
MUST_USE Status history_time_of(HistoryReader *reader, uint64_t commit, int64_t *time_ns, Error *error);

/* ---- For the loop ---- */

/* A moment as a client gives it. */
typedef struct {
    bool is_time;
    uint64_t commit;
    int64_t time_ns;
} When;

/* Reads a commit's number or a timestamp. Fails with ERR_BAD_REQUEST, and a message that starts with `what`.
 */
MUST_USE Status when_read(const msgpack_object *value, const char *what, When *out, Error *error);

/* The database as of that moment. A time in the future is ERR_GAP; one that is not kept fails only in
 * snapshot_load. */
MUST_USE Status snapshot_of_when(Engine *engine, When when, Snapshot **out, Error *error);

/* Turns a time into its commit at once, which reads a few blocks of history. */
MUST_USE Status when_resolve(Engine *engine, When *when, Error *error);

/* Whether a cluster has yet to agree on commits that may be from before this time. If so, no commit after
 * store_run_commit will be. */
bool time_awaits_agreement(Engine *engine, int64_t time_ns);

#endif
