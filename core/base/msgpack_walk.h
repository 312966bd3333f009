/* Steps through MessagePack a token at a time, without allocating or unpacking. A token is a whole scalar, or
 * the header of an array or a map; the container's items are the tokens that follow. No input is trusted.
 *
 * All of it is inline, because every request and every commit passes through these loops. */
#ifndef CORE_BASE_MSGPACK_WALK_H
#define CORE_BASE_MSGPACK_WALK_H

#include "core/base/status.h"

#include <stdbool.h>

typedef enum { PACKED_INVALID, PACKED_SCALAR, PACKED_ARRAY, PACKED_MAP } PackedKind;

typedef struct {
    PackedKind kind;
    size_t header_bytes;
    uint64_t length; /* of a scalar, the bytes after the header; of a container, its entries */
} PackedToken;

/* Reads the header at `at`, where at least one byte is `available`. False if the header is cut short. */
static inline bool packed_token_read(const uint8_t *at, size_t available, PackedToken *token) {
    enum { FIXMAP = 0x80, FIXARRAY = 0x90, FIXSTR = 0xa0, FIRST_FORMAT = 0xc0, NEGATIVE_FIXINT = 0xe0 };
    /* The formats whose first byte holds no length or value. */
    static const struct {
        uint8_t kind;
        uint8_t length_bytes; /* of the big-endian length or count after the first byte */
        uint8_t fixed_bytes;  /* of payload, besides that length */
    } formats[NEGATIVE_FIXINT - FIRST_FORMAT] = {
        {PACKED_SCALAR, 0, 0},  /* nil */
        {PACKED_INVALID, 0, 0}, /* never used */
        {PACKED_SCALAR, 0, 0},  /* false */
        {PACKED_SCALAR, 0, 0},  /* true */
        {PACKED_SCALAR, 1, 0},  /* bin 8 */
        {PACKED_SCALAR, 2, 0},  /* bin 16 */
        {PACKED_SCALAR, 4, 0},  /* bin 32 */
        {PACKED_SCALAR, 1, 1},  /* ext 8 */
        {PACKED_SCALAR, 2, 1},  /* ext 16 */
        {PACKED_SCALAR, 4, 1},  /* ext 32 */
        {PACKED_SCALAR, 0, 4},  /* float 32 */
        {PACKED_SCALAR, 0, 8},  /* float 64 */
        {PACKED_SCALAR, 0, 1},  /* uint 8 */
        {PACKED_SCALAR, 0, 2},  /* uint 16 */
        {PACKED_SCALAR, 0, 4},  /* uint 32 */
        {PACKED_SCALAR, 0, 8},  /* uint 64 */
        {PACKED_SCALAR, 0, 1},  /* int 8 */
        {PACKED_SCALAR, 0, 2},  /* int 16 */
        {PACKED_SCALAR, 0, 4},  /* int 32 */
        {PACKED_SCALAR, 0, 8},  /* int 64 */
        {PACKED_SCALAR, 0, 2},  /* fixext 1 */
        {PACKED_SCALAR, 0, 3},  /* fixext 2 */
        {PACKED_SCALAR, 0, 5},  /* fixext 4 */
        {PACKED_SCALAR, 0, 9},  /* fixext 8 */
        {PACKED_SCALAR, 0, 17}, /* fixext 16 */
        {PACKED_SCALAR, 1, 0},  /* str 8 */
        {PACKED_SCALAR, 2, 0},  /* str 16 */
        {PACKED_SCALAR, 4, 0},  /* str 32 */
        {PACKED_ARRAY, 2, 0},   /* array 16 */
        {PACKED_ARRAY, 4, 0},   /* array 32 */
        {PACKED_MAP, 2, 0},     /* map 16 */
        {PACKED_MAP, 4, 0},     /* map 32 */
    };
    uint8_t first = at[0];
    if (first < FIXMAP || first >= NEGATIVE_FIXINT) {
        *token = (PackedToken){PACKED_SCALAR, 1, 0};
    } else if (first < FIXSTR) {
        *token = (PackedToken){first < FIXARRAY ? PACKED_MAP : PACKED_ARRAY, 1, first & 0x0fU};
    } else if (first < FIRST_FORMAT) {
        *token = (PackedToken){PACKED_SCALAR, 1, first & 0x1fU};
    } else {
        size_t format = first - FIRST_FORMAT, length_bytes = formats[format].length_bytes;
        if (available <= length_bytes) return false;
        uint64_t length = 0;
        for (size_t i = 1; i <= length_bytes; i++) length = length << 8 | at[i];
        *token = (PackedToken){formats[format].kind, 1 + length_bytes, length + formats[format].fixed_bytes};
    }
    return true;
}

static inline uint64_t packed_token_bytes(PackedToken token) {
    return token.header_bytes + (token.kind == PACKED_SCALAR ? token.length : 0);
}

/* How many values a container holds, counting a map's keys; 0 for a scalar. */
static inline uint64_t packed_token_items(PackedToken token) {
    return token.kind == PACKED_MAP ? 2 * token.length : token.kind == PACKED_ARRAY ? token.length : 0;
}

/* The size of the token at `at`, which is above `available` if the token is cut short. */
static inline size_t packed_token_size(const uint8_t *at, size_t available) {
    PackedToken token;
    return packed_token_read(at, available, &token) ? packed_token_bytes(token) : available + 1;
}

/* The size of the first value in `bytes`, or 0 if that is not whole. */
static inline size_t packed_value_size(Bytes bytes) {
    uint64_t at = 0;
    for (uint64_t awaited = 1; awaited > 0; awaited--) {
        /* Each awaited value takes a byte at least. */
        if (at >= bytes.size || awaited > bytes.size - at) return 0;
        PackedToken token;
        if (!packed_token_read((const uint8_t *)bytes.data + at, bytes.size - at, &token) ||
            token.kind == PACKED_INVALID)
            return 0;
        at += packed_token_bytes(token);
        awaited += packed_token_items(token);
    }
    return at <= bytes.size ? at : 0;
}

/* Whether `bytes` are exactly one whole value. Ask before msgpack_unpack, which allocates for a container's
 * count before it sees whether the items are there. */
static inline bool packed_is_one_value(Bytes bytes) {
    return bytes.size > 0 && packed_value_size(bytes) == bytes.size;
}

/* These take a token, or a whole value, off the front of `*packed`. False if it is not all there. */
static inline bool packed_take_token(Bytes *packed, PackedToken *token) {
    if (packed->size == 0 || !packed_token_read((const uint8_t *)packed->data, packed->size, token) ||
        packed_token_bytes(*token) > packed->size)
        return false;
    *packed = (Bytes){packed->data + packed_token_bytes(*token), packed->size - packed_token_bytes(*token)};
    return true;
}

static inline bool packed_take_value(Bytes *packed, Bytes *value) {
    *value = (Bytes){packed->data, packed_value_size(*packed)};
    if (value->size > 0) *packed = (Bytes){packed->data + value->size, packed->size - value->size};
    return value->size > 0;
}

/* What follows the header of a whole scalar, such as the text of a str. */
static inline Bytes packed_scalar_body(Bytes scalar) {
    PackedToken token;
    Bytes rest = scalar;
    if (!packed_take_token(&rest, &token) || token.kind != PACKED_SCALAR) return (Bytes){"", 0};
    return (Bytes){scalar.data + token.header_bytes, token.length};
}

#endif
