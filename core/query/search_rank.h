/* Finds the rows that match all the clauses of a search, and ranks them by BM25. */
#ifndef CORE_QUERY_SEARCH_RANK_H
#define CORE_QUERY_SEARCH_RANK_H

#include "core/query/search_clause.h"

typedef struct {
    double score;
    Oid row;
} Match;

typedef struct {
    bool ranks;
    /* The rows' average length, and then the weight of each clause. It is filled in unless `is_known`. */
    double *statistics;
    bool is_known;
    Match after; /* unless its row is 0, only what comes after this is wanted */
    size_t most; /* and only the first so many */
    /* Only these rows are wanted, in rising order. All the corpus still counts for the statistics. */
    bool has_candidates;
    const Oid *candidates;
    size_t candidate_count;
} Wanted;

/* Adds Match items to `matches`: by falling id or, if they are ranked, as a heap for matches_take_best. */
void matches_find(const Corpus *corpus, SearchText text, const Wanted *wanted, TextBuilder *matches);

void matches_make_heap(Match *matches, size_t count);
/* Moves the best of a heap's matches to its last place, and so leaves a heap that is one smaller. */
void matches_take_best(Match *heap, size_t count);

#endif
