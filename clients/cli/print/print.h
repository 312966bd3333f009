/* Showing things. Whatever came from a database or a file goes out through these, which write control
 * characters as escapes, so that stored text cannot steer a terminal. */
#ifndef CLIENTS_CLI_PRINT_PRINT_H
#define CLIENTS_CLI_PRINT_PRINT_H

#include "clients/cli/rich_value.h"

/* ---- Text (text.c) ---- */

typedef enum {
    TEXT_LINES,    /* newlines and tabs pass */
    TEXT_ONE_LINE, /* newlines and tabs are escaped too */
    TEXT_QUOTED,   /* in double quotes, as Io and JSON both read it */
} TextForm;

void print_text(FILE *out, const char *text, size_t size, TextForm form);

/* The columns that safe text takes on a terminal, and how many of its bytes fit in `columns`. */
size_t text_width(const char *text, size_t size);
size_t text_fitting(const char *text, size_t size, size_t columns);

/* Writes safe text, ending it with an ellipsis if it is wider than `columns`. Gives the columns used. */
size_t print_cut(FILE *out, const char *text, size_t columns);

/* The width of the terminal, or SIZE_MAX if `out` is not a terminal. */
size_t terminal_columns(FILE *out);

typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_ERROR, STYLE_NAME } Style;

/* Does nothing unless `out` is a terminal that wants colour. */
void print_style(FILE *out, Style style);

typedef struct {
    char text[48];
} ShortText;

ShortText format_count(double count);     /* 1,234,567 */
ShortText format_bytes(double bytes);     /* 1.2 MiB */
ShortText format_seconds(double seconds); /* 340 ms, 2h 5m */
ShortText format_float(double number);    /* the shortest form that reads back the same */
ShortText format_date(RichDate date);     /* RFC 3339 */

/* ---- Values (values.c) ---- */

/* Prints a value on one line, as the shell does: list(1, "a"), {"k": nil}, @17. `types` is the `types` map of
 * an `inspect` result, or NULL. A NULL value is nil. */
void write_literal(FILE *out, const SlotdbValue *value, const SlotdbValue *types);

/* What a table's cell shows, as a new string. It is like write_literal, but a text has no quotes and NULL
 * gives "". */
char *cell_new(const SlotdbValue *value, const SlotdbValue *types);

/* Writes JSON, with no newline. A value that JSON lacks becomes a map of one key: {"@ref": 17}, {"@date":
 * "..."}, {"@bytes": "base64"}, {"@float": "nan"}, {"@map": [[key, value]]}, {"@sortedMap": [[key, value]]}.
 * A real map that looks like one of these is written as "@map". */
void write_json(FILE *out, const SlotdbValue *value);
char *json_new(const SlotdbValue *value);

/* A map with text keys as a JSON object, whatever its keys look like. */
void write_json_object(FILE *out, const SlotdbValue *map);

/* A command's answer for --json: one line on standard output. */
void print_json(const SlotdbValue *value);

/* ---- Tables (table.c), on standard output, cut to the terminal's width ---- */

typedef struct Table Table;

Table *table_new(size_t column_count);
/* Cells go in row by row; the first row is the heading. Numbers align right. */
void table_add(Table *table, const SlotdbValue *value, const SlotdbValue *types);
void table_add_text(Table *table, const char *text);
void table_add_number(Table *table, const char *text);
void table_print_and_free(Table *table);

/* A list of maps, with these fields (NULL after the last) as its columns. */
void print_rows(const SlotdbValue *rows, const char *const *fields);

/* ---- Objects (show.c) ---- */

/* Shows a result for people: an object as a tree, and a list of like things as a table. On a terminal it is
 * cut to size. It asks the server about references. */
void show_value(Cli *cli, const SlotdbValue *value);

/* ---- Progress (progress.c), on standard error if that is a terminal ---- */

typedef struct {
    const char *label; /* "importing" */
    const char *unit;  /* "rows"; NULL for bytes */
    double started_at, drawn_at;
} ProgressLine;

ProgressLine progress_start(const char *label, const char *unit);
/* `fraction` is from 0 to 1, or negative if the total is unknown. It redraws ten times a second at most. */
void progress_update(ProgressLine *progress, double count, double fraction);
/* Erases the bar. cli_fail and cli_note do this themselves. */
void progress_clear(void);

double seconds_now(void); /* of a monotonic clock */

#endif
