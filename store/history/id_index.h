/* An index from ids to places, as a sorted array of pairs. A place is a block's number in a part of a volume,
 * or an offset in a block. The id 0 stands for the system space. */
#ifndef STORE_HISTORY_ID_INDEX_H
#define STORE_HISTORY_ID_INDEX_H

#include "core/base/array.h"
#include "core/base/byte_buffer.h"

typedef struct {
    Oid oid;
    uint32_t place;
    uint32_t commit_at; /* in the index of a block of commits, the offset of the entry's commit */
} IdPair;

typedef ARRAY_OF(IdPair) IdPairs;

/* These give false if memory ran out. */

static inline bool id_pairs_add(IdPairs *pairs, IdPair pair) {
    const IdPair *last = pairs->count ? &pairs->items[pairs->count - 1] : NULL;
    return (last && last->oid == pair.oid && last->place == pair.place) || array_append(pairs, pair);
}

/* Sorts by id, keeps the order of an id's places, and drops repeats. */
MUST_USE bool id_pairs_sort(IdPairs *pairs);

MUST_USE bool id_pairs_encode(const IdPair *pairs, size_t count, ByteBuffer *out);

/* Gives 0, ENOMEM or EBADMSG. */
int id_pairs_decode(Bytes encoded, IdPairs *out);

/* The index of the first pair whose id is at least `oid`. */
size_t id_pairs_find(const IdPairs *pairs, Oid oid);

/* ---- Varints: seven bits to a byte, lowest first, with the top bit set in all but the last ---- */

enum { VARINT_BYTES_MAX = 10 };

/* Into room that is reserved. */
static inline void varint_put(ByteBuffer *buffer, uint64_t value) {
    char *at = buffer->data + buffer->size;
    for (; value >= 0x80; value >>= 7) *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    buffer->size = (size_t)(at - buffer->data);
}

static inline bool varint_take(Bytes *bytes, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < bytes->size && i < VARINT_BYTES_MAX; i++) {
        *value |= (uint64_t)(bytes->data[i] & 0x7f) << 7 * i;
        if (bytes->data[i] & 0x80) continue;
        *bytes = bytes_after(*bytes, i + 1);
        return true;
    }
    return false;
}

/* Decodes the pair that follows `*pair`, which is zeros at the start. False at the end, or at damage. */
static inline bool id_pair_take(Bytes *encoded, IdPair *pair) {
    uint64_t step, place;
    if (!varint_take(encoded, &step) || !varint_take(encoded, &place)) return false;
    pair->oid += step;
    pair->place = (uint32_t)place + (step ? 0 : pair->place);
    return true;
}

#endif
