/* What `--key` and `--ref` need: a row's values are matched with those of other rows, and of instances.
 *
 * Two more passes over the file come before the one that stores. The first puts every key into a table, and
 * so finds duplicates; it does the same for a column that the file's own rows refer to. The second looks up
 * each batch's targets in the database, as the storing pass will again. */
#ifndef CLIENTS_CLI_IMPORT_MATCHING_H
#define CLIENTS_CLI_IMPORT_MATCHING_H

#include "clients/cli/import/import.h"

enum { MAX_KEY_COLUMNS = 16 };

/* ---- row_table.c ---- */

/* The values of some slots of a row or an instance. */
typedef struct {
    SlotdbValue values[MAX_KEY_COLUMNS];
    uint32_t count;
    uint32_t caseless; /* a bit for each value whose case does not count */
} Key;

typedef struct {
    uint64_t halves[2]; /* the first is never 0 */
} Digest;

/* Whether the value is text beyond ASCII. Unicode can spell "ë" as one character or as two, and files have
 * both. */
bool key_may_be_respelled(const SlotdbValue *value);

/* The same for keys that the database counts as equal, such as 4 and 4.0, and for two such spellings. */
Digest key_digest(const Key *key);

typedef struct {
    Digest digest;
    int64_t row, line;  /* of the first row with this key; 0 if there is none */
    int64_t other_line; /* of a second one, or 0 */
} RowEntry;

/* A hash table in a temporary file, so that memory does not grow with the rows. All zeros is none. */
typedef struct {
    RowEntry *entries;
    size_t capacity;
} RowTable;

bool row_table_init(RowTable *table, int64_t rows);
void row_table_deinit(RowTable *table);
/* The key's entry, whose `row` is 0 if it is new. */
RowEntry *row_table_place(const RowTable *table, const Key *key);

/* ---- lookup.c ---- */

/* Up to two of the instances that have some values; 0 for each that there is not. */
typedef struct {
    uint64_t first, second;
} Found;

typedef struct {
    const char *class_name;
    SlotdbValue slots; /* a list of names */
    bool is_caseless;  /* for a single slot: a text that has no exact match may have one in another case */
} Lookup;

/* `values` has `count` keys, one after another. A key that starts with nil finds nothing. */
bool lookup_instances(Cli *cli, const Lookup *lookup, const SlotdbValue *values, size_t count, Found *found);

/* A stored text that differs from `value` only in the spaces around it, as JSON in ASCII. NULL if none is
 * found. */
char *lookup_near_miss_new(Cli *cli, const char *class_name, SlotdbValue slot, const SlotdbValue *value);

/* ---- matching.c ---- */

/* A `--ref COLUMN=Class.slot`. */
struct Reference {
    const char *option, *column_name, *class_name;
    SlotdbValue slot; /* its name */
    Held held;        /* by that slot */
    bool class_exists, is_caseless;
    bool may_be_own; /* the imported rows are instances of that class */
    /* Once the columns are known. */
    Column *column;
    Column *target; /* NULL, or the file's own column for that slot */
    RowTable rows;  /* by `target` */
};

/* A unique index on some of the file's columns. A dry run undoes each transaction, so the server cannot see
 * that rows of two transactions collide. */
typedef struct {
    const UniqueIndex *index;
    const Column *columns[MAX_KEY_COLUMNS];
    RowTable rows;
} UniqueColumns;

struct Matching {
    ARRAY_OF(UniqueColumns) uniques; /* in a dry run */
    ARRAY_OF(Reference) references;
    bool has_own_references;
    Column *key[MAX_KEY_COLUMNS];
    SlotdbValue key_slots[MAX_KEY_COLUMNS];
    uint32_t key_count, caseless_keys;
    bool key_is_unique;      /* an index says so, and the server finds each row by that */
    bool has_respelled_keys; /* some key is one that key_may_be_respelled */
    RowTable keys;
};

/* Reads --ref, and asks the database about the targets. Call it before any column is added. */
bool matching_read_references(Import *import);
/* The reference for a column of this name, or NULL. */
Reference *matching_reference_for(const Import *import, const char *name);
/* The column that is for this slot, or NULL. */
Column *column_for_slot(const Import *import, const char *slot);
/* Whether --key names the column or its slot. */
bool matching_is_key(const Import *import, const Column *column);
/* Reports that a slot has keys of several types, so that a cell such as 7 could mean two. Returns false. */
bool refuse_mixed_keys(const char *class_name, const char *slot, const Held *held);
/* Finds the columns that --key and --ref name, once all are there. */
bool matching_find_columns(Import *import);
/* Call it once the types are final, before PASS_INDEX. */
bool matching_prepare(Import *import);
void matching_deinit(Matching *matching);

/* For PASS_INDEX. */
bool matching_index_row(Import *import, SlotdbValue slots);

/* A row of the file, on its way to the database. */
typedef struct {
    SlotdbValue slots; /* a map by keyword */
    int64_t number, line;
    uint64_t id; /* 0, or the instance that has its key, if no unique index is sure to find that */
} PendingRow;

/* Whether matching_resolve must look for the rows' instances. Call it after PASS_INDEX. */
bool matching_seeks_keys(const Import *import);

/* Replaces each cell of a --ref by its instance, or by file_row_value, and finds the rows' `id`. */
bool matching_resolve(Import *import, PendingRow *rows, uint32_t count, msgpack_zone *zone);

bool is_in_key(const Matching *matching, const Column *column);

/* The row's value for the column, or NULL. */
SlotdbValue *row_cell(SlotdbValue slots, const Column *column);

/* ---- links.c: references between rows of the file ---- */

/* Stands for the instance of a row of the file. It is never sent. */
SlotdbValue file_row_value(msgpack_zone *zone, int64_t row);
bool read_file_row(const SlotdbValue *value, int64_t *row);

typedef struct {
    uint64_t id : 60; /* 0 until it is stored */
    uint64_t outcome : 2;
} StoredRow;

/* A reference to a row of a later transaction, which is written once all rows are stored. */
typedef struct {
    int64_t row, line, target;
    const Column *column;
} LateLink;

/* Both are temporary files. All zeros is none. */
typedef struct {
    StoredRow *rows; /* by number */
    size_t size;
    FILE *late;
    int64_t late_count;
} Links;

bool links_init(Links *links, int64_t rows);
void links_deinit(Links *links);
/* A failure to write shows in links_write_late. */
void links_defer(Links *links, LateLink link);
/* Counts the row as updated if writing one of its references was its only change. */
void links_note_outcome(Import *import, Links *links, int64_t row, const SlotdbValue *result);
bool links_write_late(Import *import, Links *links);

/* Of an `upsert` that was asked for it. Any other result is that of a `new`. */
Outcome outcome_of(const SlotdbValue *result);

#endif
