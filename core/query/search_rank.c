#include "core/query/search_rank.h"

#include <math.h>
#include <stdlib.h>

#include "core/query/scratch.h"

/* The usual constants of BM25: how soon repeats of a word stop counting, and how much length matters. */
#define K1 1.2
#define B 0.75

static bool comes_before(Match left, Match right) {
    return left.score > right.score || (left.score == right.score && left.row < right.row);
}

typedef enum { BEST_ON_TOP, WORST_ON_TOP } HeapOrder;

static inline bool is_above(Match upper, Match lower, HeapOrder order) {
    return order == BEST_ON_TOP ? comes_before(upper, lower) : comes_before(lower, upper);
}

static void sift_down(Match *heap, size_t count, size_t at, HeapOrder order) {
    Match moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_above(heap[child + 1], heap[child], order);
        if (!is_above(heap[child], moved, order)) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void make_heap(Match *matches, size_t count, HeapOrder order) {
    for (size_t at = count / 2; at > 0; at--) sift_down(matches, count, at - 1, order);
}

void matches_make_heap(Match *matches, size_t count) {
    make_heap(matches, count, BEST_ON_TOP);
}

static void reverse(Match *matches, size_t count) {
    for (size_t at = 0; at < count / 2; at++) {
        Match first = matches[at];
        matches[at] = matches[count - 1 - at];
        matches[count - 1 - at] = first;
    }
}

void matches_take_best(Match *heap, size_t count) {
    Match best = heap[0];
    heap[0] = heap[count - 1];
    heap[count - 1] = best;
    if (count > 1) sift_down(heap, count - 1, 0, BEST_ON_TOP);
}

/* Once there are `most`, they are a heap with the worst on top, which a better match replaces. */
static void keep(TextBuilder *matches, size_t most, Match match) {
    size_t count = matches->size / sizeof match;
    if (count < most) {
        builder_add(matches, (Bytes){(const char *)&match, sizeof match});
        if (matches->size / sizeof match == most)
            make_heap((Match *)matches->blob->bytes, most, WORST_ON_TOP);
        return;
    }
    Match *heap = (Match *)matches->blob->bytes;
    if (!comes_before(match, heap[0])) return;
    heap[0] = match;
    sift_down(heap, count, 0, WORST_ON_TOP);
}

/* Of the rows that have any word. */
static Totals corpus_totals(const Corpus *corpus) {
    Vm *vm = corpus->vm;
    Totals all = {0};
    for (size_t at = 0; at < corpus->maps->count; at++) {
        Map *entries = corpus_index(corpus, at).entries;
        Totals own = corpus->visible ? (Totals){0} : postings_totals(vm, entries, EVERY_WORD);
        PostingCursor cursor;
        for (size_t i = 0; i < corpus->visible_count && vm_spend(vm, 1); i++) {
            if (i == 0) postings_open(&cursor, vm, entries, EVERY_WORD, corpus->visible[0]);
            postings_seek(&cursor, corpus->visible[i]);
            if (cursor.posting.row == corpus->visible[i])
                own = (Totals){own.rows + 1, own.length + cursor.posting.length};
        }
        all = (Totals){all.rows + own.rows, all.length + own.length};
    }
    return all;
}

typedef struct {
    ClauseCursor *cursor;
    size_t place; /* in the search */
    uint64_t most_rows;
} OpenClause;

static void gather_statistics(const Corpus *corpus, const OpenClause *clauses, size_t count,
                              double *statistics) {
    Totals totals = corpus_totals(corpus);
    statistics[0] = totals.rows ? (double)totals.length / (double)totals.rows : 1;
    /* A lone clause's weight would scale all scores alike. */
    statistics[1] = 1;
    for (size_t i = 0; i < count && count > 1; i++) {
        double rows = (double)clause_count_rows(clauses[i].cursor);
        statistics[1 + i] = log(1 + ((double)totals.rows - rows + 0.5) / (rows + 0.5));
    }
}

/* Notes what a score needs of the row that the clauses are at: its length, and how often it has each. */
static void measure(const OpenClause *clauses, size_t count, double *measures) {
    measures[0] = (double)clause_row_length(clauses->cursor);
    for (size_t i = 0; i < count; i++) measures[1 + i] = (double)clause_frequency(clauses[i].cursor);
}

/* The sum is in the search's order, so that its rounding does not depend on what the index holds. */
static double score_of(const double *measures, size_t count, const double *statistics) {
    double score = 0, norm = K1 * (1 - B + B * measures[0] / statistics[0]);
    for (size_t i = 1; i <= count; i++)
        score += statistics[i] * measures[i] * (K1 + 1) / (measures[i] + norm);
    return score;
}

static int by_rarity(const void *one, const void *other) {
    const OpenClause *left = one, *right = other;
    return left->most_rows != right->most_rows ? (left->most_rows > right->most_rows ? 1 : -1)
                                               : (left->place > right->place) - (left->place < right->place);
}

static Oid next_candidate(const Wanted *wanted, Oid least) {
    size_t low = 0, high = wanted->candidate_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (wanted->candidates[middle] < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low < wanted->candidate_count ? wanted->candidates[low] : NO_ROW;
}

/* The first row from `least` on that all the clauses match. The candidates or else the rarest clause lead,
 * and the others leap. */
static Oid next_match(const Wanted *wanted, const OpenClause *rarest_first, size_t count, Oid least) {
    for (size_t i = 0; i < count && least != NO_ROW;) {
        if (i == 0 && wanted->has_candidates && (least = next_candidate(wanted, least)) == NO_ROW) break;
        Oid row = clause_seek(rarest_first[i].cursor, least);
        i = row == least || (i == 0 && !wanted->has_candidates) ? i + 1 : 0;
        least = row;
    }
    return least;
}

/* Finds a few matches before it gathers the statistics. Those can cost more than the matching, and one row
 * needs none. Gives the row to go on after, or NO_ROW. `clauses` is followed by the same by rarity. */
static Oid rank_first_matches(const Corpus *corpus, const Wanted *wanted, const OpenClause *clauses,
                              size_t count, TextBuilder *matches) {
    enum { FEW_MATCHES = 32 };
    Oid rows[FEW_MATCHES], row = 0;
    size_t found = 0, width = 1 + count;
    double *measures = scratch_memory(scratch_new(corpus->vm, FEW_MATCHES * width * sizeof(double)));
    while (found < FEW_MATCHES && (row = next_match(wanted, clauses + count, count, row + 1)) != NO_ROW) {
        measure(clauses, count, measures + found * width);
        rows[found++] = row;
    }
    if (found > 1) gather_statistics(corpus, clauses, count, wanted->statistics);
    for (size_t i = 0; i < found; i++)
        keep(matches, wanted->most,
             (Match){found > 1 ? score_of(measures + i * width, count, wanted->statistics) : 0, rows[i]});
    for (size_t i = 0; i < count && row != NO_ROW; i++) clause_rewind(clauses[i].cursor);
    return row;
}

void matches_find(const Corpus *corpus, SearchText text, const Wanted *wanted, TextBuilder *matches) {
    Vm *vm = corpus->vm;
    size_t count = text.count;
    if (count == 0 || wanted->most == 0) return;
    OpenClause *clauses = scratch_memory(scratch_new(vm, 2 * count * sizeof *clauses)),
               *rarest_first = clauses + count;
    for (size_t i = 0; i < count; i++) {
        ClauseCursor *cursor = clause_open(corpus, text.clauses[i]);
        if (!cursor) return;
        clauses[i] = rarest_first[i] = (OpenClause){cursor, i, clause_most_rows(cursor)};
    }
    qsort(rarest_first, count, sizeof *clauses, by_rarity);
    double *measures = scratch_memory(scratch_new(vm, (1 + count) * sizeof(double)));
    Oid row =
        wanted->ranks && !wanted->is_known ? rank_first_matches(corpus, wanted, clauses, count, matches) : 0;
    while (row != NO_ROW && (row = next_match(wanted, rarest_first, count, row + 1)) != NO_ROW &&
           !vm_faulted(vm)) {
        if (wanted->ranks) measure(clauses, count, measures);
        Match match = {wanted->ranks ? score_of(measures, count, wanted->statistics) : 0, row};
        if (!wanted->ranks)
            builder_add(matches, (Bytes){(const char *)&match, sizeof match});
        else if (!wanted->after.row || comes_before(wanted->after, match))
            keep(matches, wanted->most, match);
        if (!wanted->ranks && matches->size / sizeof match == wanted->most) break;
    }
    if (matches->size > 0)
        (wanted->ranks ? matches_make_heap : reverse)((Match *)matches->blob->bytes,
                                                      matches->size / sizeof(Match));
}
