/* A round is one entry of a cluster's log: the commits of a few turns, or a change of members. */
#ifndef STORE_ROUND_H
#define STORE_ROUND_H

#include "core/base/bytes.h"

#include <stdbool.h>

/* These numbers are stored, as kinds of entry (docs/internals/format.md). */
typedef enum {
    ROUND_COMMITS = 8, /* the body is commit records, perhaps none */
    ROUND_MEMBERS = 9, /* the body is opaque to the store */
    ROUND_NOTE = 10,   /* no round: it repeats the last one's numbers, to say how far they are agreed */
} RoundKind;

/* A place in the order of rounds. */
typedef struct {
    uint64_t index, term;
    uint64_t commit; /* the last in this round or an earlier one */
    uint64_t tag; /* 32 random bits from the term's leader; they tell two histories with equal terms apart */
} RoundPoint;

/* A term is stored and sent with its tag, as one number. */
static inline uint64_t round_tagged_term(RoundPoint point) {
    return point.tag << 32 | point.term;
}

static inline RoundPoint round_point_of(uint64_t index, uint64_t tagged_term, uint64_t commit) {
    return (RoundPoint){index, (uint32_t)tagged_term, commit, tagged_term >> 32};
}

typedef struct {
    RoundKind kind;
    RoundPoint point;
    Bytes body;
} Round;

/* Raft's order of logs, by their last rounds. */
static inline bool round_is_behind(RoundPoint one, RoundPoint other) {
    return one.term != other.term ? one.term < other.term : one.index < other.index;
}

#endif
