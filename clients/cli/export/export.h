/* An export writes a class's rows a page at a time, and ends by saying what an import of the file would not
 * give back as it was. */
#ifndef CLIENTS_CLI_EXPORT_EXPORT_H
#define CLIENTS_CLI_EXPORT_EXPORT_H

#include "clients/cli/class_info.h"
#include "clients/cli/print/print.h"

typedef enum { FORMAT_CSV, FORMAT_TSV, FORMAT_JSON, FORMAT_JSONL, FORMAT_COUNT } Format;

/* What has been written in a column so far. */
typedef struct {
    unsigned kinds;       /* a bit for each CellKind of losses.c */
    unsigned losses;      /* a bit for each Loss */
    bool has_plain_text;  /* a text that can only be text, so import will take the whole column as text */
    bool has_typed_text;  /* a text that looks like a number or a date, and that quotes cannot mark as text */
    bool has_marked_text; /* a text that looks so, and was put in quotes to mark it as text */
} ExportColumn;

typedef enum {
    LOSS_REFERENCE,
    LOSS_SPECIAL_OBJECT,
    LOSS_ZONE,
    LOSS_FAR_DATE,
    LOSS_NAME,
    /* From here on, only in CSV and TSV. */
    LOSS_UNBOUND,
    LOSS_MIXED,
    LOSS_WHOLE_NUMBERS,
    LOSS_DECIMAL,
    LOSS_JSON,
    LOSS_TEXT,
    LOSS_COUNT
} Loss;

typedef struct {
    Cli *cli;
    const char *class_name;
    ClassInfo info;
    Format format;
    FILE *out;
    bool is_terminal, guards_formulas;
    ExportColumn *columns;
    SlotdbEntry *entries; /* room for one row */
    int64_t row_count, empty_row_count;
    bool lacks_details; /* the user's role may not ask for details (details.c) */
} Export;

/* ---- details.c ---- */

/* The wire gives neither a Date's offset nor a collection's type. This asks the server for these details, and
 * turns the values of `rows` that have one into rich values (rich_value.h), allocated in `zone`. */
SlotdbStatus details_add(Export *export, const SlotdbValue *rows, msgpack_zone *zone);

/* ---- losses.c ---- */

/* `value` is NULL for an unbound slot. */
void losses_observe(const Export *export, ExportColumn *column, const SlotdbValue *value);

/* Tells the user, on standard error. */
void losses_report(Export *export);

#endif
