/* From JSON to values: the reverse of write_json. */
#ifndef CLIENTS_CLI_JSON_VALUE_H
#define CLIENTS_CLI_JSON_VALUE_H

#include "clients/cli/cli.h"

#include <jansson.h>

typedef enum {
    JSON_OF_REQUEST, /* for the database at hand, as the wire carries it: a date is only its instant */
    JSON_OF_FILE,    /* from any database, so it has no references; it may give rich values (rich_value.h) */
} JsonOrigin;

/* Copies `json` into `zone`. Gives NULL, or what is wrong with it. */
const char *value_from_json(json_t *json, JsonOrigin origin, msgpack_zone *zone, SlotdbValue *value);

/* Whether a map of this one entry, written as a JSON object, would be read as a tagged form. */
bool passes_for_json_tag(const SlotdbEntry *entry);

#endif
