/* An import reads its file twice. The survey checks every row and learns each column's type, so that a bad
 * file stores nothing. The second pass sends the rows, a transaction for each batch. */
#ifndef CLIENTS_CLI_IMPORT_IMPORT_H
#define CLIENTS_CLI_IMPORT_IMPORT_H

#include "clients/cli/class_info.h"
#include "clients/cli/import/cells.h"
#include "clients/cli/print/print.h"

enum { MAX_COLUMNS = 4096, MAX_ROW_BYTES = 32 << 20, SHOWN_CELL_BYTES = 60 };

/* ---- source.c: the file as UTF-8 that can be read more than once ---- */

typedef struct {
    const char *name; /* for messages */
    FILE *file;
    off_t start, size; /* `start` is past a byte order mark */
} Source;

/* `path` may be "-", and `encoding` NULL. The caller closes `file`, if it is not NULL. */
bool source_open(Source *source, const char *path, const char *encoding);

/* ---- delimited.c: rows of CSV ---- */

typedef struct {
    char delimiter, quote; /* `quote` is 0 for none */
} Dialect;

typedef struct {
    int64_t line; /* where it starts, from 1 */
    char **cells;
    size_t count;
    size_t extent, filled; /* the cells up to the last with anything in it, and those with anything in them */
} Row;

typedef enum { VISIT_GO_ON, VISIT_STOP, VISIT_FAILED } Visit;
typedef Visit RowVisitor(void *context, const Row *row);

/* Visits each row from the start, empty ones too. A `quiet` read just ends at a fault. */
bool delimited_read(const Source *source, Dialect dialect, bool quiet, RowVisitor *visit, void *context);

/* ---- columns.c: the type of each column ---- */

typedef enum { TYPE_UNKNOWN, TYPE_TEXT, TYPE_NUMBER, TYPE_BOOL, TYPE_DATE, TYPE_JSON, TYPE_COUNT } ColumnType;
extern const char *const column_type_names[TYPE_COUNT];

/* The ways to read a cell other than as text. */
typedef enum {
    AS_POINT_NUMBER,
    AS_COMMA_NUMBER,
    AS_BOOL,
    AS_DAY_FIRST,
    AS_MONTH_FIRST,
    AS_JSON,
    AS_TEXT
} Reading;

typedef struct {
    int64_t row, line; /* 0 if there is none */
    char text[SHOWN_CELL_BYTES + 8];
} Witness;

typedef struct {
    const char *name; /* "" if the header has none */
    SlotdbValue keyword;
    ColumnType type; /* UNKNOWN until the user, the class's instances or the survey decide */
    bool is_chosen;  /* by the user */
    Reading reading;

    int64_t value_count;
    int64_t typed_count; /* of the first few values, those that are numbers or dates */
    Witness first_value, first_mark;
    Witness refutation[AS_TEXT]; /* the first cell that each reading cannot take */
    Witness doubt;               /* the first cell that two readings take differently */
    bool has_point_fraction, has_comma_fraction;
} Column;

typedef struct Batch Batch;

typedef struct {
    Cli *cli;
    const char *class_name;
    ClassInfo class_info;
    msgpack_zone *zone; /* lasts for the import */
    Source source;
    bool is_json;
    Dialect dialect;
    int64_t header_line; /* of a CSV file; the rows are those after it */
    Row header;
    bool pads_rows;
    char decimal_mark; /* 0 if unknown */
    DateOrder date_order;
    const char *null_text;

    Column *columns;
    size_t column_count;
    SlotdbValue *samples; /* a page of the instances that the class has */

    int64_t row, line; /* of the row at hand; rows count from 1 */
    int64_t row_count; /* once surveyed */
    int64_t skipped, stored;
    int64_t last_row; /* the rest of the file is left unread */
    bool row_is_total;
    Batch *batch; /* NULL during the survey */
    Progress progress;
} Import;

/* Adds a column, with the type that the user or the class gives it. NULL on failure. */
Column *column_add(Import *import, const char *name);
void column_observe(const Import *import, Column *column, const char *text);

/* Decides each type once the survey is over, or says what is ambiguous. */
bool columns_settle(Import *import);

/* False for a cell that the type cannot take. One with nothing in it gives nil. */
bool column_convert(const Import *import, const Column *column, const char *text, msgpack_zone *zone,
                    SlotdbValue *value);

/* ---- layout.c, csv_file.c, json_file.c ---- */

/* Finds the delimiter and the header, and adds the columns. */
bool layout_find(Import *import);

/* One pass over the file. */
bool csv_file_read(Import *import);
bool json_file_read(Import *import);

/* ---- batch.c ---- */

Batch *batch_new(Import *import);
void batch_free(Batch *batch);
msgpack_zone *batch_zone(Batch *batch); /* for the next row's values */

/* Takes the row at hand, of about `size` bytes, and sends the batch if it is full. */
bool batch_add(Batch *batch, SlotdbValue slots, size_t size);
bool batch_finish(Batch *batch);

/* Says what is stored and how to go on, after a failure. */
void batch_explain(Batch *batch);

/* ---- import.c ---- */

/* Counts a row and shows progress. False once the user has interrupted. */
bool import_next_row(Import *import, int64_t line);

/* Reports a fault of the file, with its place. `row` may be 0. Returns false. */
CLI_PRINTF(4) bool import_fail(const Import *import, int64_t row, int64_t line, const char *format, ...);

/* Without the spaces around it, no-break ones too, and with one for each run of them inside. */
const char *tidy_name(msgpack_zone *zone, const char *name);

#endif
