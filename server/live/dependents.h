/* Finds, for a write, those whose footprint of reads it meets. The cost does not grow with the others, but
 * for the logarithm of the ranges in the same Map. */
#ifndef SERVER_LIVE_DEPENDENTS_H
#define SERVER_LIVE_DEPENDENTS_H

#include "server/live/intervals.h"
#include "server/live/topics.h"

/* All zeros depends on nothing. It stays where it is until dependents_remove. */
typedef struct {
    Subscription *subscriptions; /* as footprint_list_topics gave their topics */
    Interval **intervals;
    uint32_t subscription_count, interval_count;
    bool is_broad; /* some topic is not that of one entity */
} Dependent;

typedef struct Dependents Dependents;
struct Dependents {
    uint64_t seed; /* of the footprints */
    /* May be called more than once for a write, and may not add or remove a dependent. */
    void (*touch)(Dependents *dependents, Dependent *dependent);
    /* These start as zeros. */
    Topics topics;
    Intervals intervals;
    size_t broad_count;
};

/* Makes it depend on these settled reads, and on no others. False, and it depends on nothing, without memory.
 */
MUST_USE bool dependents_set(Dependents *dependents, Dependent *dependent, const Footprint *reads);

void dependents_remove(Dependents *dependents, Dependent *dependent);

void dependents_touch(Dependents *dependents, const Access *write);

#endif
