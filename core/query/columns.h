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
    const Binding *binding;
    const char *template; /* of that binding, if the next row that has it can go straight to its fields */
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

/* Finds the columns among the fields of a record, and reads the small integers while they are at hand. */
static inline bool columns_take_fields(Columns *columns, const Binding *binding, Bytes rest) {
    ColumnSet known = 0;
    for (size_t i = 0, position = 0, size = 0; i < binding->count; i++) {
        for (; position <= binding->places[i].position; position++) {
            rest = bytes_after(rest, size);
            size = scalar_size(rest);
            if (UNLIKELY(size == 0)) return false;
        }
        size_t column = binding->places[i].column;
        columns->values[column] = peek_small_integer(rest.data);
        if (columns->values[column])
            known |= (ColumnSet)1 << column;
        else
            columns->fields[column] = (Bytes){rest.data, size};
    }
    columns->known = known & ~binding->computed;
    columns->binding = binding;
    columns->is_object = false;
    columns->records_read += binding->layout != NULL;
    return binding->layout != NULL;
}

bool columns_go_to_slowly(Columns *columns, size_t position);

/* Goes to a later row of the batch. False if that row is for the general path. */
static inline bool columns_go_to(Columns *columns, size_t position) {
    if (LIKELY(position < columns->end && columns->template)) {
        const RawRecord *record = &columns->records[position - columns->start];
        if (LIKELY(record->template.data == columns->template))
            return columns_take_fields(columns, columns->binding, record->body);
    }
    return columns_go_to_slowly(columns, position);
}

bool columns_read_slowly(Columns *columns, ColumnSet missing);

/* Fills in these `values`, with VALUE_ABSENT for unbound. False if the row is for the general path. */
static inline bool columns_read(Columns *columns, ColumnSet wanted) {
    return !(wanted & ~columns->known) || columns_read_slowly(columns, wanted & ~columns->known);
}

#endif
