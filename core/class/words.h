/* Splits text into words, as a text index and a search both do. docs/guides/search.md has the rules.
 *
 *     Splitter splitter = {.text = text};
 *     while (splitter_next(&splitter)) use(splitter_spelling(&splitter));
 *
 * A word's *spelling* is what the index keeps: the word folded and without accents, a zero byte, the word
 * folded but with its accents if that differs, and another zero byte. */
#ifndef CORE_CLASS_WORDS_H
#define CORE_CLASS_WORDS_H

#include "core/base/bytes.h"

#include <stdint.h>

/* Raise it with any change to the spellings or the postings that a text gives. Indexes are then rebuilt. */
#define WORDS_VERSION 1

/* A longer word counts by its beginning. */
enum { MOST_WORD_BYTES = 120 };

typedef struct {
    Bytes text;        /* UTF-8 */
    size_t start, end; /* of the word in the text */
    bool is_unspaced;  /* it is one character, of a script that puts no spaces between words */
    size_t size;
    char spelling[2 * (MOST_WORD_BYTES + 1)];
} Splitter;

/* Moves to the next word. False at the end of the text. */
bool splitter_next(Splitter *splitter);

static inline Bytes splitter_spelling(const Splitter *splitter) {
    return (Bytes){splitter->spelling, splitter->size};
}

static inline Bytes spelling_plain(Bytes spelling) {
    return (Bytes){spelling.data, strnlen(spelling.data, spelling.size)};
}

/* Empty if the word has no accents. */
static inline Bytes spelling_accented(Bytes spelling) {
    size_t start = spelling_plain(spelling).size + 1;
    return start < spelling.size ? spelling_plain(bytes_after(spelling, start)) : (Bytes){spelling.data, 0};
}

/* Writes a folded word without its accents, and gives the size. */
size_t word_strip_accents(Bytes word, char plain[MOST_WORD_BYTES]);

/* Steps over one or more characters at `*offset`, which must be within the text. Gives them as a plain
 * spelling would have them, but separators are kept and no word is cut. The result may lie in `plain`, and
 * may be empty. */
Bytes text_next_plain(Bytes text, size_t *offset, char plain[MOST_WORD_BYTES]);

/* Reads the character at `*offset`, which must be within the text, and steps over it. */
int32_t text_next_character(Bytes text, size_t *offset);

#endif
