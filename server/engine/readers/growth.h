/* The bound on what snapshots may cost. While one lives, the pages that sweeps free in data.mdb cannot be
 * used again. So a snapshot is judged by how far the files have grown for it, never by its age. */
#ifndef SERVER_ENGINE_READERS_GROWTH_H
#define SERVER_ENGINE_READERS_GROWTH_H

#include "server/engine/engine.h"
#include "store/snapshot.h"

/* A snapshot counts as being read for this long after it last was. */
enum { BEING_READ_SECONDS = 5 };

/* All zeros is one whose first review is due. */
typedef struct {
    int64_t due_ns;
    uint64_t commit; /* the last that had run */
    uint64_t limit_bytes, room_bytes;
    bool is_full; /* or as good as full, while snapshots live */
} GrowthReview;

/* Whether it is time to judge the snapshots again. If so, it takes the store's figures. */
bool growth_review_begin(GrowthReview *review, Engine *engine);

/* Fails with ERR_GAP if the snapshot must go. One that `is_being_read` may cost more. */
MUST_USE Status growth_judge(const GrowthReview *review, Snapshot *snapshot, bool is_being_read,
                             Error *error);

/* The same by --snapshot-growth alone, for a snapshot that a full database must keep, as a backup's. */
MUST_USE Status growth_judge_size(const GrowthReview *review, Snapshot *snapshot, bool is_being_read,
                                  Error *error);

#endif
