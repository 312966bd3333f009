/* Guesses which name a misspelt one was meant to be. */
#ifndef CORE_LINT_SOURCE_SPELLING_H
#define CORE_LINT_SOURCE_SPELLING_H

#include "core/lint/source/program.h"

typedef struct {
    Vm *vm;
    const Symbol *written, *nearest;
    size_t distance; /* that a better guess must be below */
} Guess;

Guess guess_start(Vm *vm, const Symbol *written);

/* These try the names that have one of the flags `wanted`. Of equally near names, the one from the earlier
 * table wins, and then the first in the alphabet. `holder` may be NULL. */
void guess_among(Guess *guess, const Names *names, unsigned wanted);
void guess_in_family(Guess *guess, Program *program, Holder *holder, unsigned wanted);

/* A question to put at the end of a finding, or "". */
const char *guess_hint(const Guess *guess);

#endif
