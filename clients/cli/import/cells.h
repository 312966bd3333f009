/* Reads the text of one cell as a number, a boolean or a date, as people and spreadsheets write them. */
#ifndef CLIENTS_CLI_IMPORT_CELLS_H
#define CLIENTS_CLI_IMPORT_CELLS_H

#include "clients/cli/rich_value.h"

typedef enum { ORDER_UNKNOWN, ORDER_DAY_FIRST, ORDER_MONTH_FIRST } DateOrder;

enum { LONGEST_NUMBER = 120 };

typedef struct {
    SlotdbValue value;
    char digits[LONGEST_NUMBER + 1]; /* with a point and no other marks, as a decimal needs them */
    size_t first_group;   /* the digits before the first mark that groups thousands; 0 if there is none */
    char group_mark;      /* the first byte of that mark */
    bool is_rounded;      /* the cell has more digits than a float holds */
    bool is_padded;       /* it has several decimals, and the last is a zero */
    const char *currency; /* a sign that was left out, or NULL */
} NumberCell;

/* `decimal_mark` is '.' or ','. The other of the two, an apostrophe or a space may group thousands. Text that
 * is more likely a code (007, +4420, 12E3), or would have to be rounded, is a number only if `insisted` is
 * set, as it is when the column's type is known. */
bool cell_as_number(const char *text, char decimal_mark, bool insisted, NumberCell *number);

/* Reads true and false in any letter case. If `insisted` is set, also yes, no, y, n, t, f, 1 and 0. */
bool cell_as_bool(const char *text, bool insisted, SlotdbValue *value);

/* A date with a four-digit year, and perhaps a time and an offset, without which it is in UTC. 01/02/2024
 * needs an `order`. */
bool cell_as_date(const char *text, DateOrder order, RichDate *date);

enum { RESPELLED_BYTES = 128 };

/* Rewrites a date so that cell_as_date can read it: 20240131 as 2024-01-31, or 31.01.24 with a four-digit
 * year. That year is the first match from `first_year` on; with 0, two-digit years are refused. False if the
 * text has neither form. */
bool cell_respell_date(const char *text, int first_year, char full[RESPELLED_BYTES]);

/* Writes $5 or 5 € without its currency sign, and gives the sign. NULL if the text has none. */
const char *cell_without_currency(const char *text, char rest[RESPELLED_BYTES]);

/* inf, -Inf and Infinity, as pandas, R and PostgreSQL write them. */
bool cell_is_infinity(const char *text);

/* Whether the text is a word, such as "Total", that starts a spreadsheet's row of sums. */
bool cell_is_total_label(const char *text);

/* Whether the text can be read as a number, a boolean or a date without `insisted`. */
bool cell_looks_typed(const char *text);

/* NA, null, - and their like, which programs write for a value that is missing. */
bool cell_is_missing_mark(const char *text);

/* Whether a spreadsheet would run this text, or would once the apostrophes before it were gone. Export puts
 * an apostrophe before such text, and import takes one off. */
bool cell_is_formula(const char *text, size_t size);

/* Leaves out the spaces of any width around `*size` bytes of text, no-break spaces included. */
const char *cell_trim(const char *text, size_t *size);

/* Whether the text has characters that make export quote it. Every common delimiter counts, since a
 * spreadsheet may split at another delimiter than ours, and then find a formula in a piece. */
bool cell_needs_quotes(const char *text, size_t size);

static inline bool cell_is_blank(const char *text) {
    while (*text == ' ' || *text == '\t') text++;
    return !*text;
}

#endif
