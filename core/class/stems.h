/* The stems of words, from libstemmer. Two words match if they have a stem in common. */
#ifndef CORE_CLASS_STEMS_H
#define CORE_CLASS_STEMS_H

#include "core/class/words.h"
#include "core/heap/vm.h"

#define DEFAULT_LANGUAGE "english"

typedef struct Language Language;

/* "none" is a language too. */
bool language_is_known(const char *name);
/* Adds the known names, for a message. */
void languages_list(TextBuilder *names);

/* The VM keeps it until languages_free. A name that is not known stems nothing. */
Language *language_named(Vm *vm, const char *name);
void languages_free(Language *all);

/* Names the versions of splitting, folding and stemming. */
Bytes language_rules(const Language *language);

/* All are without accents, and differ. The first is the word itself. A stemmer needs the accents, but people
 * also type without them, so the word is stemmed both ways. */
typedef struct {
    size_t count;
    Bytes items[3];
    char room[2][MOST_WORD_BYTES];
} Stems;

/* The stems last as long as `spelling` does. */
void stems_of(Language *language, Bytes spelling, Stems *stems);

#endif
