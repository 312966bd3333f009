/* Random classes, rows, writes and queries, as Io source. The class is T, with the subclasses U and V. */
#ifndef TESTS_UNIT_QUERY_MAKER_H
#define TESTS_UNIT_QUERY_MAKER_H

#include "core/base/byte_buffer.h"

#include <jansson.h>

enum { MAKER_SLOTS = 6 };

typedef struct {
    uint64_t random_state;
    ByteBuffer source;
    unsigned flavours[MAKER_SLOTS]; /* what each slot mostly holds */
    unsigned oddness;               /* one value in so many is of another flavour; 0 for none */
    unsigned rows, version, steps;
    bool has_decimals; /* in place of most floats */
    bool is_wide;
} QueryMaker;

void maker_init(QueryMaker *maker, uint64_t seed);
void maker_deinit(QueryMaker *maker);
unsigned maker_below(QueryMaker *maker, unsigned limit);

/* Gives the source that was added since the last call. It lasts until the next is added. */
const char *maker_take(QueryMaker *maker);
PRINTF_LIKE(2) void maker_add(QueryMaker *maker, const char *format, ...);

/* Each of these adds statements. The first defines the variables that the others use, and `show`. */
void maker_add_globals(QueryMaker *maker);
/* A version of the classes that differs from the last. */
void maker_add_definition(QueryMaker *maker);
void maker_add_rows(QueryMaker *maker, unsigned count);
void maker_add_writes(QueryMaker *maker);
/* Gives a built-in method another meaning. */
void maker_add_override(QueryMaker *maker);
/* An expression that runs a query. */
void maker_add_query(QueryMaker *maker);

/* The options of a `query` request. */
json_t *maker_request_options(QueryMaker *maker);

#endif
