/* A word's postings: the rows that have it, by id, packed in blocks among the entries of a text index.
 *
 *     key                            value
 *     03, spelling, 8 bytes of id    a block, whose rows are above the last block's id, and up to this one
 *     03, spelling, ff               the totals, then the last block
 *
 *     block      a posting for each row: its id less the one before in the block, the row's length in words,
 *                the size of the positions in bytes, and each position less the one before
 *     totals     the number of rows, and the sum of their lengths
 *
 * These numbers are in LEB128. A new row has the greatest id, so it changes one entry for each of its words.
 */
#ifndef CORE_CLASS_POSTINGS_H
#define CORE_CLASS_POSTINGS_H

#include "core/types/map.h"

enum { POSTINGS_KEY = 3 };

/* As a row: there are no more. */
#define NO_ROW UINT64_MAX

typedef struct {
    Oid row;
    uint64_t length;
    Bytes positions;
} Posting;

typedef struct {
    uint64_t rows, length;
} Totals;

void varint_add(KeyBuilder *bytes, uint64_t number);

/* Reads a number from the front, and steps over it. Past the end it gives 0. */
static inline uint64_t varint_take(Bytes *bytes) {
    if (LIKELY(bytes->size > 0 && (unsigned char)bytes->data[0] < 0x80)) {
        bytes->size--;
        return (unsigned char)*bytes->data++;
    }
    uint64_t number = 0;
    for (unsigned shift = 0; bytes->size > 0; shift += 7) {
        unsigned char byte = (unsigned char)*bytes->data++;
        bytes->size--;
        number |= (uint64_t)(byte & 0x7f) << (shift & 63);
        if (byte < 0x80) break;
    }
    return number;
}

/* How often the row has the word. */
static inline size_t posting_count(const Posting *posting) {
    size_t count = 0;
    for (size_t i = 0; i < posting->positions.size; i++)
        count += (unsigned char)posting->positions.data[i] < 0x80;
    return count;
}

typedef enum {
    POSTINGS_UNCHANGED,
    POSTINGS_CHANGED,
    POSTINGS_ONLY_ROW, /* the word has gained its first row, or lost its last */
} PostingsChange;

PostingsChange postings_add(Vm *vm, Map *entries, Bytes spelling, Posting posting);
PostingsChange postings_remove(Vm *vm, Map *entries, Bytes spelling, Oid row);
Totals postings_totals(Vm *vm, Map *entries, Bytes spelling);

/* Moves `*spelling` to the next word that starts with `prefix`, or from no bytes to the first. False if there
 * is none. The spelling lasts as map_keep_key's result does. */
bool postings_next_word(Vm *vm, Map *entries, Bytes prefix, Bytes *spelling);

/* Goes through one word's postings. It is valid as a MapCursor is. */
typedef struct {
    Posting posting;
    /* Private. */
    Bytes rest;
    Oid bound;
    Bytes spelling;
    MapCursor blocks;
} PostingCursor;

/* At the first posting whose row is at least `least`. `spelling` must outlive the cursor. */
void postings_open(PostingCursor *cursor, Vm *vm, Map *entries, Bytes spelling, Oid least);
/* Moves on to such a posting, unless it is there. */
void postings_seek(PostingCursor *cursor, Oid least);

/* For `check`: the weights of a word's entries, totals included, add up to those of its postings. */
uint64_t postings_entry_weight(Bytes key, Bytes value);
uint64_t posting_weight(const Posting *posting);

#endif
