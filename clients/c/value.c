/* Builds and reads the values of slotdb.h. */
#include "clients/c/handle.h"

#include "protocol/wire.h"

#include <endian.h>
#include <string.h>

SlotdbValue slotdb_nil(void) {
    return (SlotdbValue){.type = MSGPACK_OBJECT_NIL};
}

SlotdbValue slotdb_bool(bool truth) {
    return (SlotdbValue){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = truth};
}

SlotdbValue slotdb_int(int64_t integer) {
    return (SlotdbValue){.type =
                             integer < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER,
                         .via.i64 = integer};
}

SlotdbValue slotdb_float(double number) {
    return (SlotdbValue){.type = MSGPACK_OBJECT_FLOAT64, .via.f64 = number};
}

SlotdbValue slotdb_text(const char *text) {
    return text ? slotdb_text_sized(text, strlen(text)) : slotdb_nil();
}

/* A type that msgpack-c refuses to pack, so that no part of the value is ever sent. */
static const SlotdbValue oversized = {.type = (msgpack_object_type)(MSGPACK_OBJECT_FLOAT32 + 1)};

bool value_is_oversized(const SlotdbValue *value) {
    for (uint32_t i = 0; i < slotdb_count(value); i++)
        if (value->type == MSGPACK_OBJECT_ARRAY ? value_is_oversized(&value->via.array.ptr[i])
                                                : value_is_oversized(&value->via.map.ptr[i].key) ||
                                                      value_is_oversized(&value->via.map.ptr[i].val))
            return true;
    return value->type == oversized.type;
}

SlotdbValue slotdb_text_sized(const char *text, size_t size) {
    if (size > UINT32_MAX) return oversized;
    return (SlotdbValue){.type = MSGPACK_OBJECT_STR, .via.str = {(uint32_t)size, size ? text : ""}};
}

SlotdbValue slotdb_bytes(const void *data, size_t size) {
    if (size > UINT32_MAX) return oversized;
    return (SlotdbValue){.type = MSGPACK_OBJECT_BIN, .via.bin = {(uint32_t)size, size ? data : ""}};
}

SlotdbValue slotdb_decimal(const char *digits) {
    if (!digits) return slotdb_nil();
    size_t size = strlen(digits);
    if (size > UINT32_MAX) return oversized;
    return (SlotdbValue){.type = MSGPACK_OBJECT_EXT, .via.ext = {WIRE_EXT_DECIMAL, (uint32_t)size, digits}};
}

_Static_assert(sizeof(SlotdbDecimal) == DECIMAL_TEXT_SIZE, "slotdb.h has room for any decimal");

SlotdbValue slotdb_decimal_units(SlotdbDecimal *room, int64_t units, unsigned places) {
    if (places > DECIMAL_MOST_PLACES) return slotdb_decimal("");
    return slotdb_decimal(decimal_format((Decimal){units, -(int)places}, room->digits).data);
}

SlotdbValue slotdb_list(const SlotdbValue *items, size_t count) {
    if (count > UINT32_MAX) return oversized;
    return (SlotdbValue){.type = MSGPACK_OBJECT_ARRAY, .via.array = {(uint32_t)count, (SlotdbValue *)items}};
}

SlotdbValue slotdb_map(const SlotdbEntry *entries, size_t count) {
    if (count > UINT32_MAX) return oversized;
    return (SlotdbValue){.type = MSGPACK_OBJECT_MAP, .via.map = {(uint32_t)count, (SlotdbEntry *)entries}};
}

static SlotdbValue extension(SlotdbRoom *room, int8_t type, const void *data, uint32_t size) {
    memcpy(room->bytes, data, size);
    return (SlotdbValue){.type = MSGPACK_OBJECT_EXT, .via.ext = {type, size, room->bytes}};
}

SlotdbValue slotdb_ref(SlotdbRoom *room, uint64_t id) {
    id = htobe64(id);
    return extension(room, WIRE_EXT_REFERENCE, &id, sizeof id);
}

SlotdbValue slotdb_result_of(SlotdbRoom *room, uint32_t op_index) {
    op_index = htobe32(op_index);
    return extension(room, WIRE_EXT_RESULT, &op_index, sizeof op_index);
}

SlotdbValue slotdb_date(SlotdbRoom *room, int64_t unix_seconds, uint32_t nanoseconds) {
    if (unix_seconds >= 0 && unix_seconds <= UINT32_MAX && !nanoseconds) {
        uint32_t timestamp32 = htobe32((uint32_t)unix_seconds);
        return extension(room, WIRE_EXT_TIMESTAMP, &timestamp32, sizeof timestamp32);
    }
    if ((uint64_t)unix_seconds >> 34 == 0 && nanoseconds >> 30 == 0) {
        uint64_t timestamp64 = htobe64((uint64_t)nanoseconds << 34 | (uint64_t)unix_seconds);
        return extension(room, WIRE_EXT_TIMESTAMP, &timestamp64, sizeof timestamp64);
    }
    struct __attribute__((packed)) {
        uint32_t nanoseconds;
        uint64_t seconds;
    } timestamp96 = {htobe32(nanoseconds), htobe64((uint64_t)unix_seconds)};
    return extension(room, WIRE_EXT_TIMESTAMP, &timestamp96, sizeof timestamp96);
}

static bool is(const SlotdbValue *value, msgpack_object_type type) {
    return value && value->type == type;
}

bool slotdb_read_bool(const SlotdbValue *value, bool *truth) {
    if (!is(value, MSGPACK_OBJECT_BOOLEAN)) return false;
    *truth = value->via.boolean;
    return true;
}

bool slotdb_read_int(const SlotdbValue *value, int64_t *integer) {
    return value && wire_read_integer(value, integer);
}

bool slotdb_read_number(const SlotdbValue *value, double *number) {
    int64_t integer;
    if (is(value, MSGPACK_OBJECT_FLOAT64) || is(value, MSGPACK_OBJECT_FLOAT32))
        *number = value->via.f64;
    else if (slotdb_read_int(value, &integer) && (double)integer < 0x1p63 &&
             (int64_t)(double)integer == integer)
        *number = (double)integer;
    else
        return false;
    return true;
}

bool slotdb_read_text(const SlotdbValue *value, const char **text, size_t *size) {
    if (!is(value, MSGPACK_OBJECT_STR)) return false;
    *text = value->via.str.ptr;
    *size = value->via.str.size;
    return true;
}

bool slotdb_read_bytes(const SlotdbValue *value, const void **data, size_t *size) {
    if (!is(value, MSGPACK_OBJECT_BIN)) return false;
    *data = value->via.bin.ptr;
    *size = value->via.bin.size;
    return true;
}

bool slotdb_read_decimal(const SlotdbValue *value, SlotdbDecimal *decimal) {
    Decimal read;
    if (!value || !wire_read_decimal(value, &read)) return false;
    decimal_format(read, decimal->digits);
    return true;
}

bool slotdb_read_decimal_units(const SlotdbValue *value, unsigned places, int64_t *units) {
    Decimal read;
    int64_t whole;
    if (slotdb_read_int(value, &whole))
        read = (Decimal){whole, 0};
    else if (!value || !wire_read_decimal(value, &read))
        return false;
    if (places > DECIMAL_MOST_PLACES) return false;
    read.exponent += (int)places;
    if (decimal_fit(&read) || !decimal_as_integer(read, &whole)) return false;
    *units = whole;
    return true;
}

bool slotdb_read_ref(const SlotdbValue *value, uint64_t *id) {
    const uint8_t *mac;
    return value && (wire_read_reference(value, id) || wire_read_signed(value, id, &mac));
}

_Static_assert((int)SLOTDB_REF_TEXT_SIZE == (int)WIRE_SIGNED_TEXT_SIZE, "the text fits");
_Static_assert(sizeof(SlotdbSignedRoom) == WIRE_SIGNED_BYTES, "the reference fits");

bool slotdb_ref_to_text(const SlotdbValue *value, char text[SLOTDB_REF_TEXT_SIZE]) {
    return value && wire_signed_to_text(value, text);
}

bool slotdb_ref_from_text(SlotdbSignedRoom *room, const char *text, SlotdbValue *value) {
    if (!text || !wire_signed_from_text(text, room->bytes)) return false;
    *value = (SlotdbValue){.type = MSGPACK_OBJECT_EXT,
                           .via.ext = {WIRE_EXT_SIGNED, sizeof room->bytes, room->bytes}};
    return true;
}

bool slotdb_read_date(const SlotdbValue *value, int64_t *unix_seconds, uint32_t *nanoseconds) {
    msgpack_timestamp timestamp;
    if (!value || !wire_read_timestamp(value, &timestamp)) return false;
    *unix_seconds = timestamp.tv_sec;
    *nanoseconds = timestamp.tv_nsec;
    return true;
}

bool slotdb_is_nil(const SlotdbValue *value) {
    return !value || value->type == MSGPACK_OBJECT_NIL;
}

uint32_t slotdb_count(const SlotdbValue *value) {
    if (is(value, MSGPACK_OBJECT_ARRAY)) return value->via.array.size;
    return is(value, MSGPACK_OBJECT_MAP) ? value->via.map.size : 0;
}

const SlotdbValue *slotdb_item(const SlotdbValue *list, uint32_t index) {
    return is(list, MSGPACK_OBJECT_ARRAY) && index < list->via.array.size ? &list->via.array.ptr[index]
                                                                          : NULL;
}

const SlotdbValue *slotdb_field(const SlotdbValue *map, const char *key) {
    return wire_field(map, key);
}
