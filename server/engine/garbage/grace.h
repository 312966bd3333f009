/* An entity that a client may still hold a reference to is kept for a grace period after its last use. This
 * is the record of those uses: a set of ids for each short period. Times are milliseconds of a monotonic
 * clock. Nothing here is stored, so a start renews every grace. */
#ifndef SERVER_ENGINE_GARBAGE_GRACE_H
#define SERVER_ENGINE_GARBAGE_GRACE_H

#include "store/id_set.h"

enum { GRACE_PERIODS_MAX = 64, GRACE_RECENT_MAX = 32 };

typedef struct {
    IdSet ids;
    uint64_t first_ms, last_ms;
} GracePeriod;

/* All zeros but for `period_ms` is an empty one. */
typedef struct {
    uint64_t period_ms;
    GracePeriod open;
    GracePeriod closed[GRACE_PERIODS_MAX]; /* the oldest first */
    size_t closed_count;
    bool was_touched, was_renewed; /* since the clock was last read */
    bool is_renewed;               /* every entity counts as touched at `renewed_ms` */
    uint64_t renewed_ms;
    Oid recent[GRACE_RECENT_MAX]; /* touched, and not yet in `open`: filing many at once misses the cache less
                                   */
    size_t recent_count;
} Grace;

/* These start the grace of one entity, or of all. They read no clock: the next grace_advance dates them,
 * which can only lengthen a grace. */
void grace_touch(Grace *grace, Oid oid);
void grace_renew(Grace *grace);

/* Gives the milliseconds until the next call, or UINT64_MAX. */
uint64_t grace_advance(Grace *grace, uint64_t now_ms);

/* Forgets what was last touched at least `age_ms` ago. Gives whether there was any. */
bool grace_expire(Grace *grace, uint64_t now_ms, uint64_t age_ms);

/* Adds all that has not expired to `ids`, unless `is_renewed`. */
MUST_USE Status grace_collect(const Grace *grace, IdSet *ids, Error *error);

void grace_deinit(Grace *grace);

#endif
