/* Forgetting: removes from history's files, and from the log's, all that lies before a commit. That commit
 * can still be read. The values that it no longer had are then in no file but data.mdb, in its free pages. */
#ifndef STORE_HISTORY_FORGET_H
#define STORE_HISTORY_FORGET_H

#include "store/history/history.h"

/* Turns a record with changes into one record, so that the values which the changes replaced are gone. The
 * calls come from history's thread. */
typedef struct {
    void *context;
    Status (*open)(void *context, Snapshot *snapshot, Error *error);
    /* Borrowed until the next call. ERR_NOT_FOUND leaves the entity out. */
    Status (*record)(void *context, Oid oid, Bytes *record, Error *error);
    void (*close)(void *context); /* also after `open` failed */
} RecordMerger;

/* Begins to forget what lies before `commit`, which is at most store_run_commit. Call it between
 * transactions. Fails with ERR_CONFLICT if the store is forgetting already, or if an earlier commit is
 * pinned. */
MUST_USE Status forget_begin(Store *store, uint64_t commit, const RecordMerger *merger, Error *error);

/* After forget_begin: if a damaged file is in the way, it forgets all of that file, and does not fail. */
void forget_insist(Store *store);

/* Takes the next step if it can. Call it between transactions: each turn, and at least every STORE_RETRY_MS.
 * Gives whether forgetting has ended; then `error->status` is STATUS_OK, or says why it failed. store_recover
 * makes it fail. */
bool forget_step(Store *store, Error *error);

/* Whether forget_step has something to do at once. */
bool forget_is_due(const Store *store);

/* The highest commit before which forgetting has ended, or 0. A crash may take it back to an earlier one. */
uint64_t forget_last_commit(const Store *store);

/* Stops forgetting, if the store is, and waits until the merger is no longer in use. */
void forget_cancel(Store *store);

#endif
