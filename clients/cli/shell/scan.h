/* Enough of Io's syntax to tell whether an input is finished. */
#ifndef CLIENTS_CLI_SHELL_SCAN_H
#define CLIENTS_CLI_SHELL_SCAN_H

#include <stdbool.h>
#include <stddef.h>

enum { SCAN_NAME_SIZE = 128 };

/* All zeros is the start of an input. */
typedef struct {
    long open_brackets;
    const char *closer; /* what ends the text or the comment that is open, or NULL */
    bool is_continued;  /* the last line ended in a backslash */
    size_t tokens;
    /* The input's first and last tokens if they are names, and otherwise empty. A binary operator there joins
     * the input to the line before or after it. `first` is also empty for `-a` and `+ := ...`, which start a
     * new statement. */
    char first[SCAN_NAME_SIZE], last[SCAN_NAME_SIZE];
} Scan;

/* Scans on through one more line. */
void scan_line(Scan *scan, const char *line);

/* Whether all brackets, texts and comments are closed, and no backslash asks for another line. */
bool scan_is_closed(const Scan *scan);

#endif
