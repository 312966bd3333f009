/* An index of the log after one checkpoint: every entry, by id or by system key. The snapshots of that
 * checkpoint share it, so each part of the log is read once, by whichever snapshot needs that part first.
 *
 * It only grows, and keeps every version. So any thread may look up a commit that is filed, with no lock,
 * while another files later ones. */
#ifndef STORE_LOG_INDEX_H
#define STORE_LOG_INDEX_H

#include "store/view.h"

typedef struct LogIndex LogIndex;

/* An empty index of what follows the checkpoint of `state`. NULL without memory. */
LogIndex *log_index_new(Disk *disk, const struct LogCuts *cuts, const TableState *state);

/* Only the store's thread counts the users. The last release frees the index. It takes NULL. */
LogIndex *log_index_retain(LogIndex *index);
void log_index_release(LogIndex *index);

bool log_index_follows(const LogIndex *index, const TableState *state);

/* Reads the log up to `commit`, which is durable. Fails with ERR_STORAGE, and may be called again. */
MUST_USE Status log_index_extend(LogIndex *index, uint64_t commit, Error *error);

/* The last commit that is filed. */
uint64_t log_index_commit(const LogIndex *index);
uint64_t log_index_bytes(const LogIndex *index);

/* As of log_index_commit, for an index that no other thread extends. */
CommitTotals log_index_totals(const LogIndex *index);

/* ---- Looking up, as of a commit that is filed ---- */

/* The entity's items from its newest record or free on. */
EntityItems log_index_find(const LogIndex *index, Oid oid, uint64_t commit);

/* Replaces those of LMDB's `records` that the log has changed: by the newer record if that is whole, and else
 * by none. */
void log_index_overlay(const LogIndex *index, uint64_t commit, const Oid *ids, size_t count,
                       RawRecord *records);

/* Adds every id that has an item. */
MUST_USE Status log_index_collect_ids(const LogIndex *index, uint64_t commit, IdSet *ids, Error *error);

/* Copies into `newest` the system keys that have `prefix` and are above `after`. */
MUST_USE Status log_index_collect_system(const LogIndex *index, uint64_t commit, Bytes prefix, Bytes after,
                                         Memtable *newest, Error *error);

#endif
