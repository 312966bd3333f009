/* The two values that files hold and the wire does not: a Date with an offset from UTC, and a SortedMap whose
 * keys would make it a Map. Inside this program they are values of private extension types, which are never
 * sent: import builds them with ops (batch.c), and export asks for them (export/details.c). */
#ifndef CLIENTS_CLI_RICH_VALUE_H
#define CLIENTS_CLI_RICH_VALUE_H

#include "clients/cli/cli.h"

typedef struct {
    int64_t unix_seconds;
    uint32_t nanoseconds;
    int32_t offset_seconds;
} RichDate;

/* With no offset, this is an ordinary timestamp. */
SlotdbValue rich_date(msgpack_zone *zone, RichDate date);

/* Reads an ordinary timestamp too. */
bool rich_read_date(const SlotdbValue *value, RichDate *date);

/* Marks `map` as sorted, and borrows its entries. */
SlotdbValue rich_sorted_map(msgpack_zone *zone, SlotdbValue map);
bool rich_read_sorted_map(const SlotdbValue *value, SlotdbValue *map);

/* Whether `value` is or contains a rich value. */
bool rich_is_inside(const SlotdbValue *value);

#endif
