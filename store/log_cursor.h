/* Reads durable commits from the log on another thread than the store's.
 *
 * A cursor keeps no file from being used again. If that happens the read fails, and never gives other
 * commits. The store's `feed_floor` is then above the cursor's `after`, which tells this from damage. */
#ifndef STORE_LOG_CURSOR_H
#define STORE_LOG_CURSOR_H

#include "store/log/segment.h"

typedef struct {
    Disk *disk;
    Identity identity;
    const struct LogCuts *cuts;
    LogPosition position;
    uint64_t after, last;
} LogCursor;

/* On the store's thread; it reads no file. `after` is at least `feed_floor`, and below the durable commit. */
LogCursor log_cursor(const Store *store, uint64_t after);

/* As store_read_commits, up to the commit that was durable when the cursor was made. */
MUST_USE Status log_cursor_read(LogCursor cursor, CommitVisitor *visit, void *context, Error *error);

#endif
