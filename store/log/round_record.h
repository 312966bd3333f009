/* Rounds as the log has them. Numbers are little-endian.
 *
 *     size u32 | 0 u64 | agreed index u64 | kind << 60 | index, u64 | payload size u32 | payload
 *     payload:  term u32 | its tag u32 | last commit u64 | body
 *
 * That is a commit record with the number 0. Nothing that was synced is overwritten: a round whose index is
 * not above the one before it *cuts* the log, which voids the earlier rounds from that index on. */
#ifndef STORE_LOG_ROUND_RECORD_H
#define STORE_LOG_ROUND_RECORD_H

#include "store/log/segment.h"
#include "store/round.h"

enum { ROUND_HEADER_SIZE = 48 };

void round_encode_header(char header[ROUND_HEADER_SIZE], const Round *round, uint64_t agreed_index);

/* Whether the next of these records is a round or a note, and no commit. */
bool records_start_with_round(Bytes records);

/* Takes it off the front. `*out` borrows from it. Fails with ERR_STORAGE. */
MUST_USE Status round_parse(Bytes *records, Round *out, uint64_t *agreed_index, Error *error);

typedef struct LogCut {
    const struct LogCut *older;
    struct LogCut *made_before;
    LogPosition position; /* only frames before this are cut */
    uint64_t index;
} LogCut;

/* All the cuts in a log. A cut never changes and lives as long as the store, so readers need no lock. */
typedef struct LogCuts {
    const LogCut *_Atomic newest;
    LogCut *last_made;
} LogCuts;

/* Makes a cut that is not yet listed. NULL if memory ran out. */
const LogCut *log_cuts_make(LogCuts *cuts, const LogCut *older, LogPosition position, uint64_t index);
void log_cuts_deinit(LogCuts *cuts);

/* Whether the round with this index, in the frame at `frame`, is void. Takes NULL for no cuts. */
bool log_cuts_void(const LogCuts *cuts, LogPosition frame, uint64_t index);

#endif
