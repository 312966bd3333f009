/* The index of `textIndex`. Its Map has the postings of each word (postings.h), and these entries:
 *
 *     03, 00 00, ...               the postings of EVERY_WORD: each row that has a word, with no positions
 *     04, a stem, 00, a spelling   true, for each word in the index and each of its stems but the first
 *
 * Postings are by spelling and not by stem, so a prefix is matched against the words as they were written,
 * and a write stems only the words that are new to the index. */
#ifndef CORE_CLASS_INDEX_WORDS_H
#define CORE_CLASS_INDEX_WORDS_H

#include "core/class/postings.h"
#include "core/class/stems.h"

#define EVERY_WORD ((Bytes){"\0", 2})

typedef struct {
    Vm *vm;
    Map *entries;
    Language *language;
} WordIndex;

/* A row, and what its indexed slots hold, not resolved. Anything but text has no words. */
typedef struct {
    Oid row;
    const Value *held;
    size_t count;
} Document;

typedef struct WordFilter WordFilter;
struct WordFilter {
    bool (*wants)(WordFilter *filter, Bytes spelling);
};

/* Entering a row again, or removing one that is not entered, does nothing. The first enters only the words
 * that `filter` wants, unless that is NULL, and gives the row's length in words. */
size_t word_index_enter(const WordIndex *index, Document document, WordFilter *filter);
void word_index_leave(const WordIndex *index, Document document);

/* Adds to `found`, as keys, the spellings in the index that share a stem with this one or, with `is_prefix`,
 * start with it. */
void word_index_find(const WordIndex *index, Bytes spelling, bool is_prefix, Map *found);

/* Whether the row is entered as it should be. Adds to `*weight` what its postings add to word_entry_weight.
 */
bool word_index_has(const WordIndex *index, Document document, uint64_t *weight);
uint64_t word_entry_weight(const WordIndex *index, Bytes key, Value held);

#endif
