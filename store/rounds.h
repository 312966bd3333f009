/* The store as a node of a cluster has it (docs/internals/replication.md).
 *
 * Once the store is *replicated*, its log holds rounds, and commits come only inside them. A round is first
 * logged, then synced, and then agreed, unless it is cut off before that. Only an agreed round's commits are
 * durable, so no others are recovered, swept, read from the log or kept as history.
 *
 * With `is_node` in its options, a store opens in spite of damage. It gives up the damaged end of its log, or
 * else sets the whole database aside and starts empty. First it records the loss in the node's file. */
#ifndef STORE_ROUNDS_H
#define STORE_ROUNDS_H

#include "store/node_file.h"

bool store_is_replicated(const Store *store);

/* Sweeps, and makes the store replicated. `base` stands for all that it holds, and counts as agreed. */
MUST_USE Status store_begin_rounds(Store *store, RoundPoint base, Error *error);

typedef struct {
    RoundPoint base; /* the log holds the rounds after this one */
    RoundPoint agreed, last;
    uint64_t synced_index;
} RoundRange;

/* Zeros unless the store is replicated. store_recover may change them. */
RoundRange store_rounds(Store *store);

/* Of a round from the base to the last. */
RoundPoint store_round_point(const Store *store, uint64_t index);
RoundKind store_round_kind(const Store *store, uint64_t index);

/* Makes sure of room for the next `count` rounds, which have `bytes` in their bodies. ERR_STORAGE if there is
 * none. */
MUST_USE Status store_reserve_rounds(Store *store, size_t count, size_t bytes, Error *error);

/* Logs a round, for store_sync to sync. Its index is above the agreed one and at most one above the last. It
 * replaces the rounds from that index on. The store works out `point.commit`, and checks the commits. */
MUST_USE Status store_log_round(Store *store, const Round *round, Error *error);

/* Returns false to stop. The round is borrowed for the call. */
typedef bool RoundVisitor(void *context, const Round *round);

/* Visits logged rounds above the base. If the log is damaged there, the base moves past the damage, or else
 * the store breaks. */
MUST_USE Status store_read_rounds(Store *store, uint64_t first, uint64_t last, RoundVisitor *visit,
                                  void *context, Error *error);

/* Makes the synced rounds up to `index` agreed. Each of their commits that did not run here is applied and
 * then shown to `applied`, so in that case call it between transactions. If commits that ran here were cut
 * off, store_recover comes first. A failure breaks the store. */
MUST_USE Status store_agree(Store *store, uint64_t index, CommitVisitor *applied, void *context,
                            Error *error);

/* Each round says how far the rounds before it were agreed. When no more come, this logs that by itself, so
 * that a recovery finds it. It does nothing if there is no news, or no room. */
void store_note_agreement(Store *store);

/* Keeps more of the log than the retention does, for a peer that takes a copy and needs the rounds after it.
 */
void store_keep_rounds(Store *store, bool keeps);

/* While most nodes are full, the leader admits only what a full store does, so that their reserves are left
 * for deleting. */
void store_note_full_peers(Store *store, bool are_full);

/* ---- Damage ---- */

/* Whether a failure was for damage to the database's files, and not for a fault that may pass. */
bool store_failed_for_damage(const Error *error);

/* Whether the store has met a damaged record or page since it was opened or replaced. */
bool store_has_met_damage(const Store *store);

/* For a failure of a job, which may have been for damage. */
void store_note_failure(Store *store, const Error *error);

/* While a peer's copy is to mend the damage, sweeps fail rather than leave damaged commits out of history. */
void store_expect_copy(Store *store, bool expects);

/* For damage that the store has not met itself. */
void store_note_damage(Store *store);

/* For a store that lacks files. Gives whether it has peers; if so that counts as damage, and until the
 * database is replaced the second call gives true. */
bool store_note_deleted_files(Store *store);
bool store_has_deleted_files(const Store *store);

/* As store_replace, but keeps the old table and log, with `prefix` before their names. NULL keeps nothing. */
MUST_USE Status store_replace_keeping(Store *store, const char *name, const char *prefix, Error *error);

/* Records the loss, renames the database's files to damaged-*, and goes on with an empty database. Fails with
 * `cause` if the directory is no node's, or a snapshot is held. The caller drops its heap. */
MUST_USE Status store_set_aside(Store *store, const Error *cause, Error *error);

/* Whether the directory has the files of a database that was set aside or replaced. */
bool store_has_old_database(const Store *store);

#define OLD_DATABASE_ADVICE                                                                                  \
    "files named damaged-* or replaced-*, which may hold later commits; to read them, copy them to an "      \
    "empty "                                                                                                 \
    "directory under the names data.mdb and log-*, and run `slotdb --data DIR dump --salvage` on that"

/* Deletes what store_set_aside kept. */
void store_drop_set_aside(Store *store);

#endif
