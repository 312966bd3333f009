/* Reads the text of one cell as a number, a truth or a date, as people and spreadsheets write them. */
#ifndef CLIENTS_CLI_IMPORT_CELLS_H
#define CLIENTS_CLI_IMPORT_CELLS_H

#include "clients/cli/rich_value.h"

typedef enum { ORDER_UNKNOWN, ORDER_DAY_FIRST, ORDER_MONTH_FIRST } DateOrder;

typedef struct {
    SlotdbValue value;
    size_t first_group;   /* the digits before the first mark that groups thousands; 0 if there is none */
    char group_mark;      /* the first byte of that mark */
    bool is_rounded;      /* the cell has more digits than a float holds */
    bool is_padded;       /* the last of several decimals is a zero */
    const char *currency; /* a sign that was left out, or NULL */
} NumberCell;

/* `decimal_mark` is '.' or ','; the other one, an apostrophe or a space may group thousands. What is more
 * likely a code (007, +4420, 12E3), or would have to be rounded, is a number only if `insisted` on. */
bool cell_as_number(const char *text, char decimal_mark, bool insisted, NumberCell *number);

/* true and false in any case; if `insisted` on, also yes, no, y, n, t, f, 1 and 0. */
bool cell_as_bool(const char *text, bool insisted, SlotdbValue *value);

/* A date with a four-digit year, and perhaps a time and an offset, without which it is in UTC. 01/02/2024
 * needs an `order`. */
bool cell_as_date(const char *text, DateOrder order, RichDate *date);

enum { RESPELLED_BYTES = 96 };

/* Writes 20240131 as 2024-01-31, or the two-digit year of 31.01.24 as the first such year from `first_year`
 * on, unless that is 0. False if the text has neither form. */
bool cell_respell_date(const char *text, int first_year, char full[RESPELLED_BYTES]);

/* Writes $5 or 5 € without its currency sign, and gives the sign. NULL if the text has none. */
const char *cell_without_currency(const char *text, char rest[RESPELLED_BYTES]);

/* inf, -Inf and Infinity, as pandas, R and PostgreSQL write them. */
bool cell_is_infinity(const char *text);

/* What a spreadsheet has at the start of a row of sums. */
bool cell_is_total_label(const char *text);

/* Whether the text is a number, a truth or a date in any way of reading it that needs no insisting. */
bool cell_looks_typed(const char *text);

/* NA, null, - and their like, which programs write for a value that is missing. */
bool cell_is_missing_mark(const char *text);

/* Whether a spreadsheet would run this text, or would once the apostrophes before it were gone. Export puts
 * an apostrophe before such text, and import takes one off. */
bool cell_is_formula(const char *text, size_t size);

/* Whether export puts this text in quotes for what it holds. Any delimiter counts, since a spreadsheet may
 * divide at another than ours and find a formula there. */
bool cell_needs_quotes(const char *text, size_t size);

#endif
