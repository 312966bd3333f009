/* Finds the values of a scan's columns for each row of a batch: in the row's record, or in its object if that
 * is newer or nearer. It loads no row, and lasts for one step of the evaluator. */
#ifndef CORE_QUERY_COLUMNS_H
#define CORE_QUERY_COLUMNS_H

#include "core/base/byte_buffer.h"
#include "core/query/formula.h"
#include "core/record/peek.h"

/* Where the columns are in all the rows that have one template, or one shape. */
typedef struct {
    const void *key;      /* the template or the shape */
    const Layout *layout; /* NULL if such rows are for the general path */
    ColumnSet present;    /* in the row itself */
    ColumnSet shared;
    ColumnSet computed; /* by Io code; a column that is in none of the three sets is unbound */
    size_t count;       /* of the present ones, which follow in the order of their positions */
    struct {
        uint32_t position, column;
    } places[MOST_COLUMNS];
} Binding;

enum { MOST_IN_CHUNK = 256, CACHED_BINDINGS = 8 };

typedef struct {
    Vm *vm;
    Tuple *run;
    const Tuple *names, *batch;
    bool prefers_objects, observes_each_row;
    uint64_t records_read;

    /* The rows of the batch from `start` to `end`, as the host gave them. */
    size_t start, end, next_size;
    RawRecord records[MOST_IN_CHUNK];
    size_t binding_count;
    Binding bindings[CACHED_BINDINGS], unshared;

    /* The row at hand. */
    Oid oid;
    const Binding *binding;
    bool is_object;
    ColumnSet known;
    Bytes fields[MOST_COLUMNS]; /* in a record */
    Value held[MOST_COLUMNS];   /* in an object */
    Value values[MOST_COLUMNS];
    ByteBuffer record; /* a copy of a record that was not in place */
    StandIn stand_ins[MOST_COLUMNS];
} Columns;

void columns_open(Columns *columns, Vm *vm, Tuple *run, size_t position);
void columns_close(Columns *columns);

/* Goes to a later row of the batch. False if that row is for the general path. */
bool columns_go_to(Columns *columns, size_t position);

bool columns_read_slowly(Columns *columns, ColumnSet missing);

/* Fills in these `values`, with VALUE_ABSENT for unbound. False if the row is for the general path. */
static inline bool columns_read(Columns *columns, ColumnSet wanted) {
    return !(wanted & ~columns->known) || columns_read_slowly(columns, wanted & ~columns->known);
}

#endif
