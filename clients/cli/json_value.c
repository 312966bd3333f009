/* Turns parsed JSON into values, tagged forms such as {"@date": ...} included. */
#include "clients/cli/json_value.h"

#include "clients/cli/import/cells.h"
#include "protocol/wire.h"

#include <sodium.h>
#include <string.h>

typedef struct {
    JsonOrigin origin;
    msgpack_zone *zone;
} Reader;

typedef const char *Converter(const Reader *reader, json_t *json, int depth, SlotdbValue *value);

static Converter convert;

static const char too_deep[] = "lists and maps are nested more than 24 deep";

static const char *convert_pairs(const Reader *reader, json_t *pairs, int depth, SlotdbValue *value) {
    if (depth >= WIRE_MAX_VALUE_DEPTH) return too_deep;
    size_t count = json_array_size(pairs);
    SlotdbEntry *entries = zone_array(reader->zone, count, sizeof *entries);
    *value = slotdb_map(entries, (uint32_t)count);
    const char *fault = NULL;
    for (size_t i = 0; i < count && !fault; i++) {
        json_t *pair = json_array_get(pairs, i);
        if (json_array_size(pair) != 2) return "\"@map\" and \"@sortedMap\" must hold [key, value] pairs";
        fault = convert(reader, json_array_get(pair, 0), depth + 1, &entries[i].key);
        if (!fault && rich_is_inside(&entries[i].key))
            fault = "a key can have no map in it, and its dates are in UTC";
        if (!fault) fault = convert(reader, json_array_get(pair, 1), depth + 1, &entries[i].val);
    }
    return fault;
}

static const char *convert_sorted_map(const Reader *reader, json_t *pairs, int depth, SlotdbValue *value) {
    if (reader->origin != JSON_OF_FILE) return "only import reads \"@sortedMap\"";
    const char *fault = convert_pairs(reader, pairs, depth, value);
    if (!fault) *value = rich_sorted_map(reader->zone, *value);
    return fault;
}

static const char *convert_reference(const Reader *reader, json_t *id, int depth, SlotdbValue *value) {
    if (reader->origin == JSON_OF_FILE)
        return "\"@ref\" is an id, which may belong to another object in this database. Export a key of that "
               "object in its place, or move the objects with `slotdb dump` and `slotdb load`, which keep "
               "their "
               "identity";
    *value = slotdb_ref(zone_array(reader->zone, 1, sizeof(SlotdbRoom)), (uint64_t)json_integer_value(id));
    return json_integer_value(id) < 0 ? "\"@ref\" cannot be negative" : NULL;
}

/* Gives "" for a string that contains a NUL, so that the part after the NUL is not silently dropped. */
static const char *whole_string(json_t *string) {
    return strlen(json_string_value(string)) == json_string_length(string) ? json_string_value(string) : "";
}

static const char *convert_signed(const Reader *reader, json_t *text, int depth, SlotdbValue *value) {
    if (reader->origin == JSON_OF_FILE) return convert_reference(reader, text, depth, value);
    SlotdbSignedRoom *room = zone_array(reader->zone, 1, sizeof *room);
    return slotdb_ref_from_text(room, whole_string(text), value)
               ? NULL
               : "\"@ref\" must be an id, or the whole text of a reference that the server gave";
}

static const char *convert_date(const Reader *reader, json_t *text, int depth, SlotdbValue *value) {
    RichDate date;
    if (!cell_as_date(whole_string(text), ORDER_UNKNOWN, &date))
        return "\"@date\" must be a date such as 2024-01-31T12:00:00Z, in the years 0 to 9999";
    if (reader->origin == JSON_OF_REQUEST) date.offset_seconds = 0;
    *value = rich_date(reader->zone, date);
    return NULL;
}

static const char *convert_float(const Reader *reader, json_t *text, int depth, SlotdbValue *value) {
    const char *name = whole_string(text);
    *value = slotdb_float(strtod(name, NULL));
    bool is_known = strcmp(name, "nan") == 0 || strcmp(name + (*name == '-'), "inf") == 0;
    return is_known ? NULL : "\"@float\" must be nan, inf or -inf";
}

static const char *convert_decimal(const Reader *reader, json_t *text, int depth, SlotdbValue *value) {
    return zone_decimal(reader->zone, whole_string(text), value)
               ? "\"@decimal\" must be a number such as \"-1234.50\", of at most 34 digits and 100 places"
               : NULL;
}

static const char *convert_bytes(const Reader *reader, json_t *text, int depth, SlotdbValue *value) {
    size_t size = json_string_length(text);
    uint8_t *bytes = zone_array(reader->zone, size, 1);
    if (sodium_base642bin(bytes, size, json_string_value(text), size, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0)
        return "\"@bytes\" must be base64";
    *value = slotdb_bytes(bytes, size);
    return NULL;
}

/* The tagged forms: objects of one key that stand for values which JSON lacks. If the key's value has another
 * JSON type, the object is an ordinary map. */
static const struct {
    const char *key;
    json_type content;
    Converter *convert;
} tags[] = {
    {"@ref", JSON_INTEGER, convert_reference},      {"@ref", JSON_STRING, convert_signed},
    {"@date", JSON_STRING, convert_date},           {"@float", JSON_STRING, convert_float},
    {"@bytes", JSON_STRING, convert_bytes},         {"@map", JSON_ARRAY, convert_pairs},
    {"@sortedMap", JSON_ARRAY, convert_sorted_map}, {"@decimal", JSON_STRING, convert_decimal},
};

bool passes_for_json_tag(const SlotdbEntry *entry) {
    json_type content = entry->val.type == MSGPACK_OBJECT_STR         ? JSON_STRING
                        : entry->val.type == MSGPACK_OBJECT_ARRAY     ? JSON_ARRAY
                        : slotdb_read_int(&entry->val, &(int64_t){0}) ? JSON_INTEGER
                                                                      : JSON_NULL;
    for (size_t i = 0; i < LENGTH_OF(tags); i++)
        if (content == tags[i].content && wire_is_text(&entry->key, tags[i].key)) return true;
    return false;
}

static const char *convert_object(const Reader *reader, json_t *json, int depth, SlotdbValue *value) {
    for (size_t i = 0; json_object_size(json) == 1 && i < LENGTH_OF(tags); i++) {
        json_t *content = json_object_get(json, tags[i].key);
        if (content && json_typeof(content) == tags[i].content)
            return tags[i].convert(reader, content, depth, value);
    }
    if (depth >= WIRE_MAX_VALUE_DEPTH) return too_deep;
    SlotdbEntry *entry = zone_array(reader->zone, json_object_size(json), sizeof *entry);
    *value = slotdb_map(entry, (uint32_t)json_object_size(json));
    const char *fault = NULL, *key;
    json_t *member;
    json_object_foreach(json, key, member) {
        entry->key = zone_text(reader->zone, key, strlen(key));
        fault = convert(reader, member, depth + 1, &entry++->val);
        if (fault) break;
    }
    return fault;
}

static const char *convert(const Reader *reader, json_t *json, int depth, SlotdbValue *value) {
    switch (json_typeof(json)) {
    case JSON_OBJECT: return convert_object(reader, json, depth, value);
    case JSON_ARRAY: {
        if (depth >= WIRE_MAX_VALUE_DEPTH) return too_deep;
        SlotdbValue *items = zone_array(reader->zone, json_array_size(json), sizeof *items);
        *value = slotdb_list(items, (uint32_t)json_array_size(json));
        const char *fault = NULL;
        for (size_t i = 0; i < json_array_size(json) && !fault; i++)
            fault = convert(reader, json_array_get(json, i), depth + 1, &items[i]);
        return fault;
    }
    case JSON_STRING:
        *value = zone_text(reader->zone, json_string_value(json), json_string_length(json));
        break;
    case JSON_INTEGER: *value = slotdb_int(json_integer_value(json)); break;
    case JSON_REAL: *value = slotdb_float(json_real_value(json)); break;
    case JSON_NULL: *value = slotdb_nil(); break;
    default: *value = slotdb_bool(json_is_true(json));
    }
    return NULL;
}

const char *value_from_json(json_t *json, JsonOrigin origin, msgpack_zone *zone, SlotdbValue *value) {
    return convert(&(Reader){origin, zone}, json, 0, value);
}

const char *value_from_json_text(const char *text, msgpack_zone *zone, SlotdbValue *value) {
    json_error_t error;
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    const char *fault = json ? value_from_json(json, JSON_OF_REQUEST, zone, value)
                             : zone_text(zone, error.text, strlen(error.text)).via.str.ptr;
    json_decref(json);
    return fault;
}
