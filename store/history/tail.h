/* The commits since the checkpoint are in no volume yet, only in the log. The store cuts them into spans as
 * they are made, each with a Bloom filter of its ids, so that a reader reads only the spans that matter. */
#ifndef STORE_HISTORY_TAIL_H
#define STORE_HISTORY_TAIL_H

#include "core/base/array.h"
#include "store/table.h"

enum {
    SPAN_FILTER_BITS = 14, /* of a bit's number */
    SPAN_IDS = 1024,       /* with so many, the filter errs for 1.4% of the ids */
    SPAN_LOG_BYTES = 256 << 10,
};

/* A span ends where the next begins. One that is closed never changes, so readers share it. */
typedef struct {
    size_t users; /* only the store's thread counts them */
    CommitTotals before;
    LogPosition position; /* its first commit is logged here or later */
    size_t ids;
    uint64_t filter[(1 << SPAN_FILTER_BITS) / 64];
} TailSpan;

typedef ARRAY_OF(TailSpan *) TailSpans;

typedef struct {
    TailSpans closed;
    TailSpan open;
} Tail;

static inline uint64_t span_filter_bit(Oid oid, unsigned which) {
    uint64_t hash = oid * 0x9e3779b97f4a7c15U;
    return ((hash ^ hash >> 32) * 0xd6e8feb86659fd93U) << which * SPAN_FILTER_BITS >> (64 - SPAN_FILTER_BITS);
}

static inline void tail_note_id(Tail *tail, Oid oid) {
    tail->open.ids++;
    for (unsigned i = 0; i < 2; i++)
        tail->open.filter[span_filter_bit(oid, i) / 64] |= UINT64_C(1) << span_filter_bit(oid, i) % 64;
}

static inline bool span_may_have(const TailSpan *span, Oid oid) {
    uint64_t one = span_filter_bit(oid, 0), other = span_filter_bit(oid, 1);
    return span->filter[one / 64] >> one % 64 & span->filter[other / 64] >> other % 64 & 1;
}

/* Begins a span with the commit after `before`. Without memory the open span goes on instead. */
void tail_cut(Tail *tail, const CommitTotals *before, LogPosition position);

/* Comes before a commit's ids. A frame is read whole, so no span is cut off until the log has moved. */
static inline void tail_note_commit(Tail *tail, const CommitTotals *before, const LogPosition *position) {
    const TailSpan *open = &tail->open;
    uint64_t moved = position->offset - open->position.offset;
    if (UNLIKELY(position->segment != open->position.segment || moved >= SPAN_LOG_BYTES ||
                 (moved > 0 && open->ids >= SPAN_IDS)))
        tail_cut(tail, before, *position);
}

/* Drops the spans that have no commit above the checkpoint. */
void tail_release(Tail *tail, uint64_t checkpoint);

/* Gives a reader all the spans. False if memory ran out. Either way tail_spans_release follows. */
MUST_USE bool tail_share(const Tail *tail, TailSpans *out);
void tail_spans_release(TailSpans *spans);

#endif
