#include "store/tree/template.h"

#include "core/base/msgpack_walk.h"
#include "core/base/tag.h"

/* Moves one token from the front of `*from` to `*to`, which ends at `end`. False if the token is not of that
 * kind, is cut short or finds no room. */
static inline bool move_token(Bytes *from, PackedKind kind, char **to, const char *end, uint64_t *length) {
    PackedToken token;
    if (from->size == 0 || !packed_token_read((const uint8_t *)from->data, from->size, &token) ||
        token.kind != kind)
        return false;
    uint64_t size = packed_token_bytes(token);
    if (size > from->size || size > (uint64_t)(end - *to)) return false;
    memcpy(*to, from->data, size);
    *to += size;
    *from = bytes_after(*from, size);
    if (length) *length = token.length;
    return true;
}

/* Moves the record's header, its kind, and the header of its slots. */
static inline bool move_start(Bytes *from, char **to, const char *end, uint64_t *slots) {
    if (record_kind(*from) == TAG_FREE) return false;
    memcpy(*to, from->data, RECORD_HEAD_SIZE);
    *to += RECORD_HEAD_SIZE;
    *from = bytes_after(*from, RECORD_HEAD_SIZE);
    return move_token(from, PACKED_MAP, to, end, slots);
}

bool template_split(Bytes record, char *shared, size_t *shared_size, char *body, size_t *body_size) {
    char *shared_at = shared, *body_at = body;
    const char *shared_end = shared + ROW_SHARED_MAX, *body_end = body + record.size;
    uint64_t slots, protos;
    if (!move_start(&record, &shared_at, shared_end, &slots)) return false;
    for (; slots > 0; slots--)
        if (!move_token(&record, PACKED_SCALAR, &shared_at, shared_end, NULL) ||
            !move_token(&record, PACKED_SCALAR, &body_at, body_end, NULL))
            return false;
    if (!move_token(&record, PACKED_ARRAY, &shared_at, shared_end, &protos)) return false;
    for (; protos > 0; protos--)
        if (!move_token(&record, PACKED_SCALAR, &shared_at, shared_end, NULL)) return false;
    memcpy(body_at, record.data, record.size);
    *shared_size = (size_t)(shared_at - shared);
    *body_size = (size_t)(body_at - body) + record.size;
    return true;
}

bool template_join(Bytes shared, Bytes body, char *record) {
    const char *end = record + shared.size + body.size;
    uint64_t slots;
    if (!move_start(&shared, &record, end, &slots)) return false;
    for (; slots > 0; slots--)
        if (!move_token(&shared, PACKED_SCALAR, &record, end, NULL) ||
            !move_token(&body, PACKED_SCALAR, &record, end, NULL))
            return false;
    memcpy(record, shared.data, shared.size);
    memcpy(record + shared.size, body.data, body.size);
    return true;
}
