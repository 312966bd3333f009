/* What the files of `slotdb import` share.
 *
 * An import reads its file several times. The analysis checks every row and infers each column's type, so
 * that a bad file stores nothing. If an inferred type might turn two different cells into one value, a second
 * pass compares the cells. --key and --ref add passes of their own (matching.h). The last pass sends the
 * rows, with a transaction for each batch. */
#ifndef CLIENTS_CLI_IMPORT_IMPORT_H
#define CLIENTS_CLI_IMPORT_IMPORT_H

#include "clients/cli/class_info.h"
#include "clients/cli/import/cells.h"
#include "clients/cli/print/print.h"

enum { MAX_COLUMNS = 4096, MAX_ROW_BYTES = 32 << 20, SHOWN_CELL_BYTES = 60, SAMPLED_VALUES = 100 };

/* ---- source.c: the file as UTF-8 that can be read more than once ---- */

typedef struct {
    const char *name; /* for messages */
    FILE *file;
    off_t start, size; /* `start` is past a byte order mark */
} Source;

/* `path` may be "-", and `encoding` NULL. The caller closes `file`, if it is not NULL. */
bool source_open(Source *source, const char *path, const char *encoding);

/* A temporary file with no name. NULL on failure. */
FILE *spool_open(void);
/* So many zero bytes in such a file, for the caller to `munmap`. NULL on failure. */
void *spool_map(size_t size);

#define FILE_HAS_CHANGED "the file has changed since it was checked"

/* ---- delimited.c: rows of CSV ---- */

#define NO_DELIMITER '\xff' /* a byte that UTF-8 never has */

typedef struct {
    char delimiter, quote; /* `quote` is 0 for none */
} Dialect;

typedef struct {
    const char *text;  /* without the spaces around an unquoted cell, and with LF for the file's line ends */
    const char *exact; /* the cell unchanged; the same pointer as `text` if tidying changed nothing */
    bool is_quoted;
} InputCell;

typedef struct {
    int64_t line; /* where it starts, from 1 */
    InputCell *cells;
    size_t count;
    size_t extent, filled; /* the cells up to the last non-empty one, and the non-empty cells */
    const char *source;    /* the row as it stands in the file */
} InputRow;

typedef enum { VISIT_GO_ON, VISIT_STOP, VISIT_FAILED } RowVisit;
typedef RowVisit RowVisitor(void *context, const InputRow *row);

/* Visits every row from the start, empty ones too. A `quiet` read stops at an error without reporting it. */
bool delimited_read(const Source *source, Dialect dialect, bool quiet, RowVisitor *visit, void *context);

/* ---- held.c: the type of a slot's stored values ---- */

typedef enum {
    TYPE_UNKNOWN,
    TYPE_TEXT,
    TYPE_NUMBER,
    TYPE_DECIMAL,
    TYPE_BOOL,
    TYPE_DATE,
    TYPE_JSON,
    TYPE_COUNT
} ColumnType;
extern const char *const column_type_names[TYPE_COUNT];

ColumnType column_type_of(const SlotdbValue *value);

/* What some values of a slot have in common. All zeros is no value. */
typedef struct {
    ColumnType type, other_type; /* `other_type` is UNKNOWN unless there are several */
    bool has_integer, has_float, has_reference;
    bool is_sampled;      /* `type` comes from values, and not from the slot's `ofType` */
    const char *declared; /* the name of that `ofType`, or ""; NULL if there is no slot yet */
} Held;

void held_add(Held *held, const SlotdbValue *value);

/* A page of the class's instances with these slots, or NULL if they are too large. */
bool sample_instances(Cli *cli, const char *class_name, SlotdbValue slots, SlotdbValue **samples);

/* Judges a slot by `samples`, else by its first values that are not nil, else by its `ofType`. For a key,
 * which rows are found by, `other_type` speaks for all the instances. */
bool held_read(Cli *cli, const ClassInfo *info, uint32_t slot, const SlotdbValue *samples, bool is_key,
               Held *held);

/* ---- columns.c: the type of each column ---- */

/* The ways to read a cell. AS_TEXT comes last, and fits every cell. */
typedef enum {
    AS_POINT_NUMBER,
    AS_COMMA_NUMBER,
    AS_BOOL,
    AS_DAY_FIRST,
    AS_MONTH_FIRST,
    AS_JSON,
    AS_TEXT
} CellReading;
/* A column of decimals has the readings of numbers. */
extern const ColumnType type_of_reading[AS_TEXT + 1];

/* A cell that is kept as evidence, to be quoted in a message. */
typedef struct {
    int64_t row, line; /* 0 if there is none */
    char text[SHOWN_CELL_BYTES + 8];
} Witness;

/* What a column's cells show when they are read as numbers with one decimal mark. */
typedef struct {
    bool has_fraction, has_finite;
    bool has_non_integer; /* 12.0 has a fraction, but is an integer */
    bool is_quantity;     /* a fraction is negative or has grouped thousands, so this is no version or code */
    int64_t grouped_count;               /* whole numbers with thousands grouped by a comma or a point */
    bool has_short_group;                /* one is like 12,345; 123,456 alone could be two ids */
    bool has_small, has_ungrouped_large; /* ungrouped whole numbers below 1000, and from 1000 on */
    Witness first_grouped, first_rounded;
    Witness first_padded; /* with a last zero among several decimals, as in 1.10 */
} NumberEvidence;

typedef struct Reference Reference;

typedef struct {
    const char *name; /* "" for a column that is left out */
    const char *slot;
    Reference *reference; /* NULL unless --ref names the column */
    bool is_name_made_up;
    SlotdbValue keyword;
    ColumnType type;     /* UNKNOWN until the user, the class's instances or the analysis decide */
    bool is_chosen;      /* the user gave the type with --type */
    bool is_declared;    /* the type comes only from the slot's `ofType`; a Sequence may also be bytes */
    bool is_whole;       /* the slot is declared `ofType(Integer)` */
    bool is_key;         /* --key names it */
    Held held;           /* by its slot; for a reference, by the slot that its cells are sought in */
    Held keys;           /* in the file, if `is_key` is set */
    bool was_type_noted; /* a note has said that it brings another type into its slot */
    bool is_exact;       /* text cells are taken as they stand */
    CellReading reading;

    int64_t value_count;
    int64_t typed_count; /* how many of the first SAMPLED_VALUES values look typed */
    int64_t json_count;  /* how many values are a list or a map just as export writes it */
    Witness first_value, first_json, first_mark, other_mark;
    Witness first_bare_mark; /* the first unquoted missing-value mark, such as NA */
    bool has_bare_value;     /* a cell without quotes that is neither empty nor that mark */
    bool is_bare_mark_nil;   /* that mark means nil, although the column is text */
    const char *currency;    /* the sign that its numbers have, or NULL */
    Witness other_currency;
    const char *json_fault;      /* why refutation[AS_JSON] cannot be read as JSON */
    Witness first_code;          /* the first cell of a key that is a number only if one insists, as 007 */
    Witness first_quoted;        /* the first number, boolean or date in needless quotes */
    Witness refutation[AS_TEXT]; /* the first cell that each reading cannot take */
    Witness doubt;               /* the first cell that two readings take differently */
    NumberEvidence numbers[AS_COMMA_NUMBER + 1];
    bool has_bare_empty, has_tidied_text, has_merged_text;
    uint32_t notations; /* the bits of cell_notations that all cells share */
    bool is_compared;   /* the second pass compares its spellings */
} Column;

typedef enum { PASS_ANALYZE, PASS_COMPARE, PASS_INDEX, PASS_RESOLVE, PASS_STORE } Pass;

/* What storing a row did. */
typedef enum { OUTCOME_CREATED, OUTCOME_UPDATED, OUTCOME_UNCHANGED, OUTCOME_COUNT } Outcome;
extern const char *const outcome_names[OUTCOME_COUNT];

typedef struct Spellings Spellings;
typedef struct Batch Batch;
typedef struct Matching Matching;

typedef struct {
    Cli *cli;
    const char *class_name;
    ClassInfo class_info;
    msgpack_zone *zone;    /* lasts for the import */
    msgpack_zone *scratch; /* lasts for a row */
    Source source;
    bool is_json;
    Dialect dialect;
    int64_t header_line; /* of a CSV file; the rows are those after it */
    InputRow header;
    bool pads_rows;
    char decimal_mark; /* 0 if unknown */
    DateOrder date_order;
    int64_t first_year; /* the earliest year that two digits may mean; 0 if unknown */
    bool has_null_texts;
    bool has_read_strings;  /* a string of a JSON file was read as another type */
    bool has_quoted_header; /* a name in the header has quotes that it does not need */
    bool quotes_by_habit;   /* the header or ordinary words are in quotes, so quotes say nothing of a type */

    ARRAY_OF(Column) columns;
    SlotdbValue *samples; /* a page of the instances that the class has */

    int64_t row, line; /* of the row at hand; rows count from 1 */
    int64_t row_count; /* once analyzed */
    int64_t skipped, stored;
    int64_t outcomes[OUTCOME_COUNT];
    int64_t last_row; /* the rest of the file is left unread */
    bool row_is_total;
    Witness swallowing_row; /* the first row with a quoted cell whose every line could be a row */
    bool has_needed_quotes; /* another row needs its quotes, so the file's writer does quote cells */
    int64_t empty_row_count, first_empty_line; /* of rows with every cell there, and nothing in any */
    bool is_dry;
    bool is_untried; /* a dry run has left some rows unsent */
    Pass pass;
    Spellings *spellings;
    Matching *matching;
    Batch *batch; /* from PASS_INDEX on */
    ProgressLine progress;
} Import;

/* Finds a slot by its name, else by its keyword, else by its name in another letter case if just one slot
 * matches. -1 if there is none. */
int64_t find_slot(const ClassInfo *info, const char *name);

/* Whether the column refers to another column of a CSV file, and so is read as that one is. */
bool column_follows_target(const Import *import, const Column *column);

/* Whether the column's slot is declared `ofType(Integer)`, or holds only integers. */
bool column_expects_integers(const Column *column);

/* Options name a column as the file does, or by its slot. */
bool column_has_name(const Column *column, const char *name);

/* Says once that the column brings values of this type into a slot that holds another. */
void column_note_type(const Import *import, Column *column, ColumnType type);

/* Adds a column, with the type that the user or the class gives it. NULL on failure. */
Column *column_add(Import *import, const char *name);
void column_observe(Import *import, Column *column, InputCell cell);

/* Whether the options allow this reading, and no cell has refuted it. */
bool is_candidate(const Import *import, const Column *column, CellReading reading);

/* Converts a cell to the column's type. An empty cell gives nil. False if the cell does not fit the type. */
bool column_convert(const Import *import, const Column *column, InputCell cell, msgpack_zone *zone,
                    SlotdbValue *value);

/* Removes a spreadsheet's guard from a text: the apostrophe before a formula, or the ="..." around digits.
 * The result has `*size` bytes. */
const char *unguarded(const char *text, size_t *size);

/* Records the current row and `text` in `place`, unless `place` already holds an earlier cell. */
void witness(const Import *import, Witness *place, const char *text);

/* Whether this first cell has the quotes that export adds, so that the row is not taken for a total or a
 * repeated header. */
bool is_marked_as_row(const Import *import, InputCell first);

/* ---- settle.c ---- */

/* Decides each type once the analysis is over, or says what is ambiguous. */
bool columns_settle(Import *import);

/* ---- spellings.c: no guess may make two different cells one value ---- */

/* A bit for each notation that the cell is in. No two cells of one notation have the same value. */
uint32_t cell_notations(const char *text);

/* Whether the column's reading might turn two cells that were meant to differ into one value. */
bool spellings_may_merge(const Column *column);

/* Makes room for the cells of the columns that are compared. NULL on failure. */
Spellings *spellings_new(const Import *import);
void spellings_free(Spellings *spellings);

/* Looks for an earlier cell with the same value in another spelling. If there is one, the column becomes
 * text, or the import fails and names the option to give. */
bool spellings_compare(Import *import, Column *column, InputCell cell);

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

/* Adds the current row, of about `size` bytes, and has the pass deal with the batch if it is full. */
bool batch_add(Batch *batch, SlotdbValue slots, size_t size);
/* Call it at the end of each pass. */
bool batch_finish(Batch *batch);

/* Says what is stored and how to go on, after a failure. */
void batch_explain(Batch *batch);

/* ---- import.c ---- */

/* Counts a row and shows progress. False once the user has interrupted. */
bool import_next_row(Import *import, int64_t line);

/* Reports a fault of the file, with its place. `row` may be 0. Returns false. */
CLI_PRINTF(4) bool import_fail(const Import *import, int64_t row, int64_t line, const char *format, ...);

/* Trims white space, no-break spaces included, and turns each run of it inside the name into one space. */
const char *tidy_name(msgpack_zone *zone, const char *name);

#endif
