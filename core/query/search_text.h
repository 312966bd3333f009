/* What a user typed into a search box, as clauses that must all match. Any text has a meaning. */
#ifndef CORE_QUERY_SEARCH_TEXT_H
#define CORE_QUERY_SEARCH_TEXT_H

#include "core/heap/vm.h"

typedef struct {
    Bytes spelling; /* core/class/words.h */
    bool is_prefix;
} SearchWord;

/* One word, or a phrase. */
typedef struct {
    const SearchWord *words;
    size_t count;
} SearchClause;

/* No clause comes twice. It is valid until the primitive returns. */
typedef struct {
    const SearchClause *clauses;
    size_t count;
} SearchText;

SearchText search_text_parse(Vm *vm, Bytes text);

#endif
