/* Packs dates with offsets, and sorted maps, into private extension types. */
#include "clients/cli/rich_value.h"

#include <string.h>

enum { EXT_RICH_DATE = -100, EXT_SORTED_MAP = -101 };

static SlotdbValue wrapped(msgpack_zone *zone, int8_t type, const void *data, uint32_t size) {
    return (SlotdbValue){.type = MSGPACK_OBJECT_EXT,
                         .via.ext = {type, size, memcpy(zone_array(zone, 1, size), data, size)}};
}

static bool unwrap(const SlotdbValue *value, int8_t type, void *data, uint32_t size) {
    if (!value || value->type != MSGPACK_OBJECT_EXT || value->via.ext.type != type) return false;
    memcpy(data, value->via.ext.ptr, size);
    return true;
}

SlotdbValue rich_date(msgpack_zone *zone, RichDate date) {
    if (date.offset_seconds) return wrapped(zone, EXT_RICH_DATE, &date, sizeof date);
    return slotdb_date(zone_array(zone, 1, sizeof(SlotdbRoom)), date.unix_seconds, date.nanoseconds);
}

bool rich_read_date(const SlotdbValue *value, RichDate *date) {
    *date = (RichDate){0};
    return unwrap(value, EXT_RICH_DATE, date, sizeof *date) ||
           slotdb_read_date(value, &date->unix_seconds, &date->nanoseconds);
}

SlotdbValue rich_sorted_map(msgpack_zone *zone, SlotdbValue map) {
    return wrapped(zone, EXT_SORTED_MAP, &map, sizeof map);
}

bool rich_read_sorted_map(const SlotdbValue *value, SlotdbValue *map) {
    return unwrap(value, EXT_SORTED_MAP, map, sizeof *map);
}

bool rich_is_inside(const SlotdbValue *value) {
    if (value->type == MSGPACK_OBJECT_EXT)
        return value->via.ext.type == EXT_RICH_DATE || value->via.ext.type == EXT_SORTED_MAP;
    for (uint32_t i = 0; i < slotdb_count(value); i++)
        if (rich_is_inside(member_at(value, i))) return true;
    return false;
}
