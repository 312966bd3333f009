#include "store/log_cursor.h"

#include "store/internal.h"

#include <assert.h>

enum { WINDOW_BYTES = 128 << 10 };

LogCursor log_cursor(const Store *store, uint64_t after) {
    const Log *log = &store->log;
    assert(after >= log_floor(log));
    assert(after < log->durable);
    return (LogCursor){log->disk, log->identity, log->cuts, log_seek(log, after + 1), after, log->durable};
}

Status log_cursor_read(LogCursor cursor, CommitVisitor *visit, void *context, Error *error) {
    SegmentReader reader = {
        .disk = cursor.disk, .identity = cursor.identity, .cuts = cursor.cuts, .window_bytes = WINDOW_BYTES};
    Status status = log_visit(&reader, cursor.position, cursor.after, cursor.last, visit, context, error);
    segment_reader_deinit(&reader);
    return status;
}
