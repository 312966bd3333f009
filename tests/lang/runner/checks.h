/* What the runner can do. Each reports through `expect`. */
#ifndef TESTS_LANG_CHECKS_H
#define TESTS_LANG_CHECKS_H

#include "tests/lang/runner/sandbox.h"

void check_script(const char *path);
/* `prefix` selects cases by their name, or rows by their unique name, such as "List." or "List.at". */
void check_cases(const char *path, const char *prefix);
void check_examples(const char *prefix);
void check_surplus_arguments(const char *prefix);
void check_misuse(const char *prefix);
void check_mutations(const char *prefix);
void check_slots(const char *path, const char *prefix);
void check_random_programs(uint64_t first_seed, uint64_t count);

void print_reference(void);

/* Checks that `source` gives the value of `answer`, in the open transaction. False if it raised. */
bool check_value(Sandbox *sandbox, const char *place, const char *source, const char *answer);

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
