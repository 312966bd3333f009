#include "protocol/unpacker.h"

#include "core/base/byte_order.h"
#include "core/base/huge_pages.h"
#include "core/base/msgpack_walk.h"

#include <string.h>

enum {
    FIXMAP = 0x80,
    FIXARRAY = 0x90,
    FIXARRAY_MOST = 15,
    FIXSTR = 0xa0,
    NIL = 0xc0,
    BOOL_TRUE = 0xc3,
    BIN_8 = 0xc4,
    BIN_32 = 0xc6,
    FLOAT_32 = 0xca,
    FLOAT_64 = 0xcb,
    UINT_8 = 0xcc,
    UINT_64 = 0xcf,
    INT_8 = 0xd0,
    INT_64 = 0xd3,
    STR_8 = 0xd9,
    STR_32 = 0xdb,
    NEGATIVE_FIXINT = 0xe0,
};

_Static_assert(sizeof(msgpack_object_kv) == 2 * sizeof(msgpack_object),
               "a map's entries fill as an array's items do");

static inline uint64_t read_number(const uint8_t *body, size_t size) {
    if (size == sizeof(uint32_t)) return load_be32((const char *)body);
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++) number = number << 8 | body[i];
    return number;
}

static inline void set_integer(msgpack_object *object, uint64_t bits, bool is_negative) {
    object->type = is_negative ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER;
    object->via.u64 = bits;
}

static void set_float(msgpack_object *object, uint64_t bits, size_t size) {
    float narrow;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&object->via.f64, &bits, sizeof bits);
    if (size == sizeof narrow) object->via.f64 = narrow;
    object->type = size == sizeof narrow ? MSGPACK_OBJECT_FLOAT32 : MSGPACK_OBJECT_FLOAT64;
}

static inline void set_scalar(msgpack_object *object, uint8_t first, const uint8_t *body, uint32_t size) {
    if (first >= NEGATIVE_FIXINT) {
        set_integer(object, (uint64_t)(int8_t)first, true);
    } else if (first >= STR_8 && first <= STR_32) {
        object->type = MSGPACK_OBJECT_STR;
        object->via.str = (msgpack_object_str){size, (const char *)body};
    } else if (first >= UINT_8 && first <= UINT_64) {
        set_integer(object, read_number(body, size), false);
    } else if (first >= INT_8 && first <= INT_64) {
        bool is_negative = body[0] >> 7;
        uint64_t sign = is_negative && first != INT_64 ? UINT64_MAX << 8 * size : 0;
        set_integer(object, sign | read_number(body, size), is_negative);
    } else if (first <= BOOL_TRUE) {
        object->type = first == NIL ? MSGPACK_OBJECT_NIL : MSGPACK_OBJECT_BOOLEAN;
        object->via.boolean = first == BOOL_TRUE;
    } else if (first >= BIN_8 && first <= BIN_32) {
        object->type = MSGPACK_OBJECT_BIN;
        object->via.bin = (msgpack_object_bin){size, (const char *)body};
    } else if (first == FLOAT_32 || first == FLOAT_64) {
        set_float(object, read_number(body, size), size);
    } else {
        object->type = MSGPACK_OBJECT_EXT;
        object->via.ext = (msgpack_object_ext){(int8_t)body[0], size - 1, (const char *)body + 1};
    }
}

/* Gives the container its places. They are NULL if it is empty, or if there is no memory. */
static inline msgpack_object *set_container(msgpack_object *object, PackedToken token, msgpack_zone *zone) {
    size_t bytes = packed_token_items(token) * sizeof *object;
    msgpack_object *items = bytes > 0 ? msgpack_zone_malloc(zone, bytes) : NULL;
    if (UNLIKELY(bytes > HUGE_PAGE_BYTES) && items) prefer_huge_pages(items, bytes);
    object->type = token.kind == PACKED_MAP ? MSGPACK_OBJECT_MAP : MSGPACK_OBJECT_ARRAY;
    if (token.kind == PACKED_MAP)
        object->via.map = (msgpack_object_map){(uint32_t)token.length, (msgpack_object_kv *)items};
    else
        object->via.array = (msgpack_object_array){(uint32_t)token.length, items};
    return items;
}

UnpackResult unpacker_run(Unpacker *unpacker, msgpack_zone *zone, size_t most) {
    const uint8_t *at = (const uint8_t *)unpacker->rest.data, *end = at + unpacker->rest.size;
    Unfilled *open = &unpacker->open[unpacker->depth];
    msgpack_object *next = open->next;
    for (; most > 0; most--) {
        if (UNLIKELY(at == end)) return UNPACK_MALFORMED;
        uint8_t first = *at;
        msgpack_object *object = next++;
        /* Short texts, small integers and short arrays are most tokens, and skip the general reading. */
        PackedToken token = {PACKED_ARRAY, 1, (uint8_t)(first - FIXARRAY)};
        if (first >= FIXSTR && first < NIL) {
            size_t size = (size_t)first - FIXSTR;
            if (UNLIKELY(size >= (size_t)(end - at))) return UNPACK_MALFORMED;
            object->type = MSGPACK_OBJECT_STR;
            object->via.str.size = (uint32_t)size;
            object->via.str.ptr = (const char *)at + 1;
            at += 1 + size;
        } else if (first < FIXMAP) {
            set_integer(object, *at++, false);
        } else if (token.length > FIXARRAY_MOST && !packed_token_read(at, (size_t)(end - at), &token)) {
            return UNPACK_MALFORMED;
        } else if (token.kind == PACKED_SCALAR) {
            at += token.header_bytes;
            if (UNLIKELY(token.length > (size_t)(end - at))) return UNPACK_MALFORMED;
            set_scalar(object, first, at, (uint32_t)token.length);
            at += token.length;
        } else {
            at += token.header_bytes;
            uint64_t count = packed_token_items(token);
            if (UNLIKELY(token.kind == PACKED_INVALID || count > (size_t)(end - at) ||
                         open == &unpacker->open[SCAN_MAX_DEPTH]))
                return UNPACK_MALFORMED;
            msgpack_object *items = set_container(object, token, zone);
            if (count > 0) {
                if (UNLIKELY(!items)) return UNPACK_NO_MEMORY;
                open->next = next;
                (++open)->end = items + count;
                next = items;
                continue;
            }
        }
        for (; next == open->end; next = (--open)->next)
            if (open == unpacker->open) return UNPACK_DONE;
    }
    open->next = next;
    unpacker->depth = (size_t)(open - unpacker->open);
    unpacker->rest = (Bytes){(const char *)at, (size_t)(end - at)};
    return UNPACK_MORE;
}
