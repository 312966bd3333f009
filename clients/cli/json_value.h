/* From JSON to values: the reverse of write_json. */
#ifndef CLIENTS_CLI_JSON_VALUE_H
#define CLIENTS_CLI_JSON_VALUE_H

#include "clients/cli/cli.h"

#include <jansson.h>

typedef enum {
    JSON_OF_REQUEST, /* for the connected database: references are allowed, and a date loses its offset */
    /* From a file: references are refused, and the result may hold rich values (rich_value.h). */
    JSON_OF_FILE,
} JsonOrigin;

/* Copies `json` into `zone`. Gives NULL, or what is wrong with it. */
const char *value_from_json(json_t *json, JsonOrigin origin, msgpack_zone *zone, SlotdbValue *value);
/* The same for JSON that a user has typed, as JSON_OF_REQUEST. */
const char *value_from_json_text(const char *text, msgpack_zone *zone, SlotdbValue *value);

/* Whether a map of this one entry, written as a JSON object, would be read as a tagged form. */
bool passes_for_json_tag(const SlotdbEntry *entry);

#endif
