#include "server/engine/readers/growth.h"

#include "store/space.h"

#include <inttypes.h>

enum { REVIEW_EVERY_MS = 20, LEAST_DEFAULT_LIMIT_BYTES = 256 << 20, BEING_READ_FACTOR = 8 };

bool growth_review_begin(GrowthReview *review, Engine *engine) {
    if (engine->turn.now_ns < review->due_ns) return false;
    SpaceStats space = store_space_stats(engine->store);
    uint64_t limit = engine->options.readers.growth_bytes;
    if (!limit)
        limit = space.data_bytes > LEAST_DEFAULT_LIMIT_BYTES ? space.data_bytes : LEAST_DEFAULT_LIMIT_BYTES;
    *review = (GrowthReview){.due_ns = engine->turn.now_ns + REVIEW_EVERY_MS * NS_PER_MS,
                             .commit = store_run_commit(engine->store),
                             .limit_bytes = limit,
                             .room_bytes = space.room_bytes,
                             .is_full = store_is_full(engine->store) || space.waits_for_readers};
    return true;
}

Status growth_judge_size(const GrowthReview *review, Snapshot *snapshot, bool is_being_read, Error *error) {
    uint64_t commit = snapshot_commit(snapshot), cost = snapshot_cost(snapshot).file_bytes;
    uint64_t limit = review->limit_bytes * (is_being_read ? BEING_READ_FACTOR : 1);
    if (cost > limit)
        return error_set(error, ERR_GAP,
                         "the snapshot of commit %" PRIu64
                         " was given up, because later writes made the files grow by over %s for it; read "
                         "afresh, or raise --snapshot-growth",
                         commit, size_text(limit).text);
    return STATUS_OK;
}

Status growth_judge(const GrowthReview *review, Snapshot *snapshot, bool is_being_read, Error *error) {
    if (growth_judge_size(review, snapshot, is_being_read, error)) return error->status;
    uint64_t commit = snapshot_commit(snapshot), cost = snapshot_cost(snapshot).file_bytes;
    /* In a full database, what later commits delete gives no room back until the snapshot has gone. */
    if (review->is_full ? review->commit > commit : cost > review->room_bytes)
        return error_set(error, ERR_GAP,
                         "the snapshot of commit %" PRIu64
                         " was given up, because writes need the room that it kept; read afresh",
                         commit);
    return STATUS_OK;
}
