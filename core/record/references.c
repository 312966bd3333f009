#include "core/record/references.h"

#include "core/base/byte_order.h"
#include "core/base/msgpack_walk.h"
#include "core/record/record.h"

enum { FIXEXT_8 = 0xd7, ID_TOKEN_SIZE = 10 };

bool record_next_id(Bytes *packed, int8_t *ext, Oid *oid) {
    const uint8_t *at = (const uint8_t *)packed->data;
    for (size_t left = packed->size; left > 0;) {
        size_t size = packed_token_size(at, left);
        if (size > left) break;
        /* A Decimal's digits may be as long as an id. */
        if (at[0] == FIXEXT_8 && at[1] != RECORD_EXT_DECIMAL) {
            *ext = (int8_t)at[1];
            *oid = load_be64((const char *)at + 2);
            *packed = (Bytes){(const char *)at + ID_TOKEN_SIZE, left - ID_TOKEN_SIZE};
            return true;
        }
        at += size;
        left -= size;
    }
    return false;
}

bool record_next_reference(Bytes *packed, Oid *oid) {
    for (int8_t ext; record_next_id(packed, &ext, oid);)
        if (ext == RECORD_EXT_REFERENCE) return true;
    return false;
}
