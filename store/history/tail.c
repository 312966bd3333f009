#include "store/history/tail.h"

static bool append_copy(TailSpans *spans, const TailSpan *span) {
    TailSpan *copy = array_reserve(spans, 1) ? malloc(sizeof *copy) : NULL;
    if (!copy) return false;
    *copy = *span;
    copy->users = 1;
    spans->items[spans->count++] = copy;
    return true;
}

static void release(TailSpan *span) {
    if (--span->users == 0) free(span);
}

void tail_cut(Tail *tail, const CommitTotals *before, LogPosition position) {
    bool is_empty = tail->open.before.commit == before->commit;
    if (is_empty || append_copy(&tail->closed, &tail->open))
        tail->open = (TailSpan){.before = *before, .position = position};
}

void tail_release(Tail *tail, uint64_t checkpoint) {
    TailSpans *closed = &tail->closed;
    size_t count = 0;
    for (; count < closed->count; count++) {
        const TailSpan *next = count + 1 < closed->count ? closed->items[count + 1] : &tail->open;
        if (next->before.commit > checkpoint) break;
        release(closed->items[count]);
    }
    if (count == 0) return;
    closed->count -= count;
    memmove((void *)closed->items, (void *)(closed->items + count), closed->count * sizeof(TailSpan *));
}

bool tail_share(const Tail *tail, TailSpans *out) {
    if (!array_reserve(out, tail->closed.count + 1)) return false;
    for (size_t i = 0; i < tail->closed.count; i++)
        (out->items[out->count++] = tail->closed.items[i])->users++;
    return append_copy(out, &tail->open);
}

void tail_spans_release(TailSpans *spans) {
    for (size_t i = 0; i < spans->count; i++) release(spans->items[i]);
    array_deinit(spans);
}
