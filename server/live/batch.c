#include "server/live/batch.h"

#include "core/base/byte_order.h"

#include <xxhash.h>

enum { BATCH_BYTES = 4 << 20 };

bool commit_marks_match(CommitMark one, CommitMark other) {
    return one.time_us == other.time_us &&
           (one.digest && other.digest ? one.digest == other.digest : one.time_us);
}

static uint64_t time_of(const Commit *commit) {
    CommitStamp stamp;
    return commit_stamp(commit, &stamp) ? stamp.time_us : 0;
}

/* The system entries are left out, so that the log and history give the same mark. */
static CommitMark mark_of(const Commit *commit) {
    uint64_t digest = commit->next_oid;
    Bytes rest = commit->entries;
    CommitEntry entry;
    for (const char *from = rest.data; commit_next_entry(&rest, &entry); from = rest.data)
        if (entry.kind != COMMIT_SYSTEM)
            digest = XXH3_64bits_withSeed(from, (size_t)(rest.data - from), digest);
    return (CommitMark){time_of(commit), digest | 1};
}

Status batch_prepare(Batch *batch, Store *store, Error *error) {
    batch->last = batch->after;
    batch->floor = store_stats(store).feed_floor;
    if (store_is_broken(store)) return error_set(error, ERR_UNKNOWN_OUTCOME, "the server is recovering");
    if (batch->wants_only_mark && batch->after == 0) return STATUS_OK;
    uint64_t from = batch->after - batch->wants_only_mark;
    if (from < batch->floor) return history_reader_new(store, &batch->history, error);
    batch->log = log_cursor(store, from);
    return STATUS_OK;
}

static bool take_commit(void *context, const Commit *commit) {
    Batch *batch = context;
    char time[sizeof(uint64_t)];
    if (!batch->wants_only_mark) {
        if (!byte_buffer_reserve(&batch->data, sizeof time + commit->record.size)) return false;
        save_le64(time, time_of(commit));
        byte_buffer_put(&batch->data, (Bytes){time, sizeof time});
        byte_buffer_put(&batch->data, commit->record);
    }
    batch->last = commit->number;
    batch->mark = mark_of(commit);
    return !batch->wants_only_mark && batch->data.size < BATCH_BYTES;
}

static Status read_history(Batch *batch, Error *error) {
    CommitRange range = {.after = batch->after - batch->wants_only_mark, .last = batch->floor};
    batch->is_partial = !batch->wants_only_mark;
    Status status = history_commits(batch->history, &range, take_commit, batch, error);
    if (status != ERR_GAP || !batch->wants_only_mark) return status;
    status = history_time_us(batch->history, batch->after, &batch->mark.time_us, error);
    return status == ERR_GAP ? STATUS_OK : status;
}

/* A failure after the first commit is met again by the next batch. */
void batch_read(void *context) {
    Batch *batch = context;
    Error *error = &batch->failure;
    Status status = batch->history    ? read_history(batch, error)
                    : batch->log.disk ? log_cursor_read(batch->log, take_commit, batch, error)
                                      : STATUS_OK;
    if (!status && batch->data.failed) status = store_out_of_memory(error);
    error->status = batch->data.size > 0 ? STATUS_OK : status;
}

bool batch_finish(Batch *batch, const Store *store) {
    history_reader_free(batch->history);
    batch->history = NULL;
    bool lost_its_log = batch->log.disk && batch->log.after < store_stats(store).feed_floor;
    return !batch->failure.status || (batch->failure.status != ERR_CONFLICT && !lost_its_log);
}
