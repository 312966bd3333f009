/* One run of a watch's op, on the loop or on a reader, and what the run found out beside its value. */
#ifndef SERVER_LIVE_READING_H
#define SERVER_LIVE_READING_H

#include "server/engine/request.h"
#include "server/live/footprint.h"

typedef struct {
    /* The owner sets these, and the seed of `reads`. */
    bool is_follower;
    bool is_full; /* the database is, so no migration goes on */

    Footprint reads;
    bool is_volatile; /* it used the time or randomness, so the next run may differ with no commit between */
    bool is_unreadable; /* it failed with `storage`, which may pass without a write */
    bool has_updated;   /* it brought instances up to date, and commits that */
    bool must_wait;     /* it failed for want of a migration, and that is no result */
    Oid awaited_class;  /* with `must_wait`: a class, or EVERY_CLASS */

    /* Private. */
    Observer observer;
    uint32_t volatile_reads;
    bool is_migrating;
} Reading;

/* As a Handler: starts the op in `request->params` or goes on with it, and at its end packs its value. */
Progress reading_advance(Reading *reading, Request *request);

#endif
