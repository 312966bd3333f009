/* Goes through the rows that match one clause of a search, by id. All is valid until the primitive returns.
 */
#ifndef CORE_QUERY_SEARCH_CLAUSE_H
#define CORE_QUERY_SEARCH_CLAUSE_H

#include "core/class/index_words.h"
#include "core/class/tuple.h"
#include "core/query/search_text.h"

/* The rows that a search is among. */
typedef struct {
    Vm *vm;
    const Tuple *maps; /* the entries of text indexes, no two of which have the same row */
    Language *language;
    const Oid *visible; /* NULL for all their rows, or else just these, in rising order */
    size_t visible_count;
} Corpus;

static inline WordIndex corpus_index(const Corpus *corpus, size_t at) {
    return (WordIndex){corpus->vm, value_cell(tuple_held(corpus->maps, at)), corpus->language};
}

typedef struct ClauseCursor ClauseCursor;

/* NULL if some word is in no row. */
ClauseCursor *clause_open(const Corpus *corpus, SearchClause clause);
void clause_rewind(ClauseCursor *cursor);

/* Moves on to the first matching row from `least` on, and gives its id; or NO_ROW. */
Oid clause_seek(ClauseCursor *cursor, Oid least);

/* Of the row that it is at: how often it has the clause, and how many words it has. */
size_t clause_frequency(const ClauseCursor *cursor);
uint64_t clause_row_length(const ClauseCursor *cursor);

/* How many rows match. Rewind the cursor before moving it again. */
uint64_t clause_count_rows(ClauseCursor *cursor);
/* No more rows than these match. */
uint64_t clause_most_rows(const ClauseCursor *cursor);

#endif
