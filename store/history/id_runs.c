#include "store/history/id_runs.h"

static inline bool precedes(IdPair left, IdPair right) {
    return left.oid < right.oid || (left.oid == right.oid && left.place < right.place);
}

/* Moves the run to its next pair. False if it has none. */
static inline bool advance(const IdRuns *runs, IdRun *run) {
    Bytes rest = {runs->encoded.data + run->at, run->end - run->at};
    if (!id_pair_take(&rest, &run->head)) return false;
    run->at = run->end - rest.size;
    return true;
}

static void sift_up(IdRun *heap, size_t at) {
    IdRun run = heap[at];
    for (; at > 0 && precedes(run.head, heap[(at - 1) / 2].head); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = run;
}

/* Puts `run` in the place of the heap's first. */
static inline void sift_down(IdRun *heap, size_t count, IdRun run) {
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(heap[child + 1].head, heap[child].head);
        if (!precedes(heap[child].head, run.head)) break;
        heap[at] = heap[child];
    }
    heap[at] = run;
}

bool id_runs_close(IdRuns *runs) {
    IdPairs *open = &runs->open;
    if (open->count == 0) return true;
    IdRun run = {.at = runs->encoded.size};
    if (!id_pairs_sort(open) || !id_pairs_encode(open->items, open->count, &runs->encoded)) return false;
    open->count = 0;
    run.end = runs->encoded.size;
    (void)advance(runs, &run);
    if (!array_append(&runs->runs, run)) return false;
    sift_up(runs->runs.items, runs->runs.count - 1);
    return true;
}

bool id_runs_add(IdRuns *runs, IdPair pair) {
    return (runs->open.count < ID_RUN_PAIRS || id_runs_close(runs)) && id_pairs_add(&runs->open, pair);
}

size_t id_runs_take(IdRuns *runs, IdPair *pairs, size_t most) {
    IdRun *heap = runs->runs.items;
    size_t count = 0;
    while (runs->runs.count > 0) {
        IdRun least = heap[0];
        bool is_new = count == 0 || precedes(pairs[count - 1], least.head);
        if (is_new && count == most) break;
        if (is_new) pairs[count++] = least.head;
        if (!advance(runs, &least)) least = heap[--runs->runs.count];
        sift_down(heap, runs->runs.count, least);
    }
    return count;
}

void id_runs_deinit(IdRuns *runs) {
    array_deinit(&runs->open);
    byte_buffer_deinit(&runs->encoded);
    array_deinit(&runs->runs);
}
