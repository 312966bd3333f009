/* One read for `follow` (follow.c): the commits after a given one, or the mark of that commit. The loop
 * prepares it, and history's thread does all the reading. */
#ifndef SERVER_LIVE_BATCH_H
#define SERVER_LIVE_BATCH_H

#include "store/history/history.h"
#include "store/log_cursor.h"

/* What tells a commit from another of the same number, as a database that was restored makes them. A field is
 * 0 if it is unknown: format 1 had no stamps, and of the oldest commit only the time is left. */
typedef struct {
    uint64_t time_us, digest;
} CommitMark;

/* Whether both are known to be of one commit. */
bool commit_marks_match(CommitMark one, CommitMark other);

typedef struct {
    uint64_t after;
    bool wants_only_mark;

    /* These are found. */
    ByteBuffer data; /* for each commit, the time in its stamp in 8 bytes, and its record */
    uint64_t last;
    CommitMark mark; /* of `last` */
    bool is_partial; /* the records are history's, and so lack some system entries */
    Error failure;

    /* These are private. */
    LogCursor log;
    HistoryReader *history;
    uint64_t floor;
} Batch;

/* `after` is durable and, unless only its mark is wanted, not the last that is. */
MUST_USE Status batch_prepare(Batch *batch, Store *store, Error *error);

/* A Job's `run`, whose context is the batch. */
void batch_read(void *context);

/* On the loop again. Lets go of the store, and leaves `data` to the caller. Gives false if the files changed
 * under the read, so that another should be made. */
bool batch_finish(Batch *batch, const Store *store);

#endif
