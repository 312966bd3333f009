/* Reads and packs the envelope and the values of the wire protocol. */
#include "protocol/wire.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/byte_order.h"
#include "core/base/environment.h"
#include "core/base/msgpack_walk.h"

enum { REFERENCE_BYTES = 8, RESULT_INDEX_BYTES = 4 };

static uint64_t read_big_endian(const char *data, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++) number = number << 8 | (uint8_t)data[i];
    return number;
}

static const char *read_call(const msgpack_object *method, const msgpack_object *params,
                             WireMessage *message) {
    /* Some stock clients send the name as bin. */
    if (method->type == MSGPACK_OBJECT_STR)
        message->method = method->via.str;
    else if (method->type == MSGPACK_OBJECT_BIN)
        message->method = (msgpack_object_str){method->via.bin.size, method->via.bin.ptr};
    else
        return "the method's name must be a string";
    if (params->type != MSGPACK_OBJECT_ARRAY) return "the params must be an array";
    message->params = params->via.array;
    return NULL;
}

const char *wire_read_message(const msgpack_object *object, WireMessage *message) {
    static const char *const expected = "not a MessagePack-RPC message; a request is [0, id, method, params]";
    *message = (WireMessage){0};
    if (object->type != MSGPACK_OBJECT_ARRAY || object->via.array.size == 0) return expected;
    const msgpack_object *parts = object->via.array.ptr;
    if (parts[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || parts[0].via.u64 > WIRE_NOTIFICATION)
        return expected;
    message->kind = (WireKind)parts[0].via.u64;
    if (object->via.array.size != (message->kind == WIRE_NOTIFICATION ? 3 : 4)) return expected;
    if (message->kind == WIRE_NOTIFICATION) return read_call(&parts[1], &parts[2], message);

    if (parts[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER || parts[1].via.u64 > UINT32_MAX)
        return "the id must be an integer from 0 to 4294967295";
    message->id = (uint32_t)parts[1].via.u64;
    if (message->kind == WIRE_REQUEST) return read_call(&parts[2], &parts[3], message);
    message->error = parts[2].type == MSGPACK_OBJECT_NIL ? NULL : &parts[2];
    message->result = &parts[3];
    return NULL;
}

bool wire_peek_request_id(const char *data, size_t size, uint32_t *id) {
    const uint8_t *bytes = (const uint8_t *)data;
    /* A short array, then 0, then a positive fixint or a uint 8, 16 or 32. */
    if (size < 3 || bytes[0] < 0x92 || bytes[0] > 0x9f || bytes[1] != WIRE_REQUEST) return false;
    if (bytes[2] < 0x80) {
        *id = bytes[2];
        return true;
    }
    if (bytes[2] < 0xcc || bytes[2] > 0xce) return false;
    size_t width = (size_t)1 << (bytes[2] - 0xcc);
    if (size < 3 + width) return false;
    *id = (uint32_t)read_big_endian(data + 3, width);
    return true;
}

int wire_pack_text(msgpack_packer *packer, const char *text) {
    return msgpack_pack_str_with_body(packer, text, strlen(text));
}

static int pack_call(msgpack_packer *packer, const char *method, size_t param_count) {
    int failure = wire_pack_text(packer, method);
    return failure ? failure : msgpack_pack_array(packer, param_count);
}

static int pack_start(msgpack_packer *packer, WireKind kind) {
    const char start[] = {(char)(kind == WIRE_NOTIFICATION ? 0x93 : 0x94), (char)kind};
    return packer->callback(packer->data, start, sizeof start);
}

int wire_pack_request(msgpack_packer *packer, uint32_t id, const char *method, size_t param_count) {
    int failure = pack_start(packer, WIRE_REQUEST);
    if (!failure) failure = msgpack_pack_uint32(packer, id);
    return failure ? failure : pack_call(packer, method, param_count);
}

int wire_pack_notification(msgpack_packer *packer, const char *method, size_t param_count) {
    int failure = pack_start(packer, WIRE_NOTIFICATION);
    return failure ? failure : pack_call(packer, method, param_count);
}

int wire_pack_response(msgpack_packer *packer, uint32_t id) {
    int failure = pack_start(packer, WIRE_RESPONSE);
    return failure ? failure : msgpack_pack_uint32(packer, id);
}

static int pack_ext_number(msgpack_packer *packer, int8_t type, uint64_t number, size_t size) {
    enum { FIXED_EXT_4 = 0xd6, FIXED_EXT_8 = 0xd7 };
    assert(size == 4 || size == 8);
    char token[2 + sizeof number] = {(char)(size == 4 ? FIXED_EXT_4 : FIXED_EXT_8), type};
    save_be64(token + 2, number << 8 * (sizeof number - size));
    return packer->callback(packer->data, token, 2 + size);
}

int wire_pack_id(msgpack_packer *packer, int8_t ext_type, uint64_t id) {
    return pack_ext_number(packer, ext_type, id, REFERENCE_BYTES);
}

int wire_pack_reference(msgpack_packer *packer, uint64_t id) {
    return wire_pack_id(packer, WIRE_EXT_REFERENCE, id);
}

int wire_pack_decimal(msgpack_packer *packer, Decimal decimal) {
    char buffer[DECIMAL_TEXT_SIZE];
    Bytes digits = decimal_format(decimal, buffer);
    return msgpack_pack_ext_with_body(packer, digits.data, digits.size, WIRE_EXT_DECIMAL);
}

int wire_pack_result_index(msgpack_packer *packer, uint32_t index) {
    return pack_ext_number(packer, WIRE_EXT_RESULT, index, RESULT_INDEX_BYTES);
}

bool wire_read_integer(const msgpack_object *value, int64_t *integer) {
    if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        *integer = value->via.i64;
    else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= INT64_MAX)
        *integer = (int64_t)value->via.u64;
    else
        return false;
    return true;
}

static bool is_ext(const msgpack_object *value, int8_t type, uint32_t size) {
    return value->type == MSGPACK_OBJECT_EXT && value->via.ext.type == type && value->via.ext.size == size;
}

bool wire_read_reference(const msgpack_object *value, uint64_t *id) {
    if (!is_ext(value, WIRE_EXT_REFERENCE, REFERENCE_BYTES)) return false;
    *id = read_big_endian(value->via.ext.ptr, REFERENCE_BYTES);
    return true;
}

bool wire_read_signed(const msgpack_object *value, uint64_t *id, const uint8_t **mac) {
    if (!is_ext(value, WIRE_EXT_SIGNED, WIRE_SIGNED_BYTES)) return false;
    *id = load_be64(value->via.ext.ptr);
    *mac = (const uint8_t *)value->via.ext.ptr + REFERENCE_BYTES;
    return true;
}

int wire_pack_signed(msgpack_packer *packer, uint64_t id, const uint8_t mac[WIRE_MAC_BYTES]) {
    enum { EXT_8 = 0xc7, HEAD_BYTES = 3 };
    char packed[HEAD_BYTES + WIRE_SIGNED_BYTES] = {(char)EXT_8, WIRE_SIGNED_BYTES, WIRE_EXT_SIGNED};
    save_be64(packed + HEAD_BYTES, id);
    memcpy(packed + HEAD_BYTES + REFERENCE_BYTES, mac, WIRE_MAC_BYTES);
    return packer->callback(packer->data, packed, sizeof packed);
}

bool wire_signed_to_text(const msgpack_object *value, char text[WIRE_SIGNED_TEXT_SIZE]) {
    if (!is_ext(value, WIRE_EXT_SIGNED, WIRE_SIGNED_BYTES)) return false;
    const char *body = value->via.ext.ptr;
    (void)snprintf(text, WIRE_SIGNED_TEXT_SIZE, "%" PRIu64 "-%016" PRIx64 "%016" PRIx64, load_be64(body),
                   load_be64(body + 8), load_be64(body + 16));
    return true;
}

bool wire_signed_from_text(const char *text, char body[WIRE_SIGNED_BYTES]) {
    enum { MAC_DIGITS = 2 * WIRE_MAC_BYTES };
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || text[digits] != '-') return false;
    const char *mac = text + digits + 1;
    errno = 0;
    uint64_t id = strtoull(text, NULL, 10);
    if (errno || strspn(mac, "0123456789abcdef") != MAC_DIGITS || mac[MAC_DIGITS]) return false;
    save_be64(body, id);
    for (size_t i = 0; i < WIRE_MAC_BYTES; i++)
        body[REFERENCE_BYTES + i] = (char)strtoul((char[]){mac[2 * i], mac[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

/* Where the id of a packed reference starts, or 0 for any other token. */
static size_t id_offset(const uint8_t *token) {
    enum { EXT_8 = 0xc7, FIXEXT_8 = 0xd7 };
    if (token[0] == EXT_8) return token[1] == WIRE_SIGNED_BYTES && token[2] == WIRE_EXT_SIGNED ? 3 : 0;
    if (token[0] != FIXEXT_8) return 0;
    return token[1] == WIRE_EXT_REFERENCE || token[1] == WIRE_EXT_QUERY ||
                   (token[1] >= WIRE_EXT_LIST && token[1] <= WIRE_EXT_METHOD)
               ? 2
               : 0;
}

bool wire_next_reference(Bytes *packed, uint64_t *id) {
    while (packed->size > 0) {
        const char *token = packed->data;
        size_t size = packed_token_size((const uint8_t *)token, packed->size);
        if (size > packed->size) break;
        *packed = (Bytes){token + size, packed->size - size};
        size_t offset = id_offset((const uint8_t *)token);
        if (offset > 0 && (*id = load_be64(token + offset)) != 0) return true;
    }
    return false;
}

bool wire_read_result_index(const msgpack_object *value, uint32_t *index) {
    if (!is_ext(value, WIRE_EXT_RESULT, RESULT_INDEX_BYTES)) return false;
    *index = (uint32_t)read_big_endian(value->via.ext.ptr, RESULT_INDEX_BYTES);
    return true;
}

bool wire_read_decimal(const msgpack_object *value, Decimal *decimal) {
    return value->type == MSGPACK_OBJECT_EXT && value->via.ext.type == WIRE_EXT_DECIMAL &&
           !decimal_parse((Bytes){value->via.ext.ptr, value->via.ext.size}, decimal);
}

bool wire_read_timestamp(const msgpack_object *value, msgpack_timestamp *timestamp) {
    return msgpack_object_to_timestamp(value, timestamp) && timestamp->tv_nsec < NS_PER_SECOND;
}

bool wire_is_text(const msgpack_object *value, const char *text) {
    return value->type == MSGPACK_OBJECT_STR && value->via.str.size == strlen(text) &&
           memcmp(value->via.str.ptr, text, value->via.str.size) == 0;
}

const msgpack_object *wire_field(const msgpack_object *map, const char *key) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (wire_is_text(&map->via.map.ptr[i].key, key)) return &map->via.map.ptr[i].val;
    return NULL;
}
