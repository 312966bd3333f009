/* Who is interested in which ranges of keys: an interval tree for each holder. Finding the ranges that meet a
 * key costs the logarithm of their number, for each one found. */
#ifndef SERVER_LIVE_INTERVALS_H
#define SERVER_LIVE_INTERVALS_H

#include "server/live/footprint.h"

typedef struct Interval Interval;

/* All zeros is an empty set. `seed` must be unknown to clients, who could otherwise unbalance the trees. */
typedef struct {
    HashTable roots;
    uint64_t seed, added;
} Intervals;

/* NULL without memory. */
Interval *intervals_add(Intervals *intervals, const KeyRange *range, void *subscriber);

/* Frees the interval. Removing the last one frees all of the set's memory. */
void intervals_remove(Intervals *intervals, Interval *interval);

bool interval_equals(const Interval *interval, const KeyRange *range);

/* Calls `visit`, which may not change the set, for each interval that has a key of the span. */
void intervals_find(const Intervals *intervals, Oid holder, const KeySpan *span,
                    void (*visit)(void *context, void *subscriber), void *context);

#endif
