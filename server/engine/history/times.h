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

#endif
