#include "store/history/id_index.h"

#include <errno.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

static void sort_by_digit(const IdPair *from, IdPair *to, size_t count, unsigned shift) {
    size_t starts[DIGITS] = {0};
    for (size_t i = 0; i < count; i++) starts[from[i].oid >> shift & (DIGITS - 1)]++;
    for (size_t digit = 0, total = 0; digit < DIGITS; digit++) {
        total += starts[digit];
        starts[digit] = total - starts[digit];
    }
    for (size_t i = 0; i < count; i++) to[starts[from[i].oid >> shift & (DIGITS - 1)]++] = from[i];
}

/* A radix sort, since a sweep has a pair for each of a million commits, and qsort would cost more than their
 * compression does. */
bool id_pairs_sort(IdPairs *pairs) {
    uint64_t differing = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < pairs->count; i++) {
        differing |= pairs->items[i].oid ^ pairs->items[0].oid;
        is_sorted &= pairs->items[i - 1].oid <= pairs->items[i].oid;
    }
    if (is_sorted) return true;
    IdPairs spare = {0};
    if (!array_reserve(&spare, pairs->count)) return false;
    spare.count = pairs->count;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        sort_by_digit(pairs->items, spare.items, pairs->count, shift);
        IdPairs sorted = spare;
        spare = *pairs;
        *pairs = sorted;
    }
    size_t count = pairs->count, kept = 1;
    for (size_t i = 1; i < count; i++) {
        const IdPair *last = &pairs->items[kept - 1];
        if (last->oid != pairs->items[i].oid || last->place != pairs->items[i].place)
            pairs->items[kept++] = pairs->items[i];
    }
    pairs->count = kept;
    array_deinit(&spare);
    return true;
}

/* Each id is a difference from the one before. So is the place, where the id repeats. */
bool id_pairs_encode(const IdPair *pairs, size_t count, ByteBuffer *out) {
    if (!byte_buffer_reserve(out, count * 2 * VARINT_BYTES_MAX)) return false;
    IdPair last = {0};
    for (size_t i = 0; i < count; last = pairs[i++]) {
        varint_put(out, pairs[i].oid - last.oid);
        varint_put(out, pairs[i].place - (pairs[i].oid == last.oid ? last.place : 0));
    }
    return true;
}

int id_pairs_decode(Bytes encoded, IdPairs *out) {
    if (!array_reserve(out, encoded.size / 2)) return ENOMEM;
    for (IdPair pair = {0}; encoded.size > 0; out->items[out->count++] = pair)
        if (!id_pair_take(&encoded, &pair)) return EBADMSG;
    return 0;
}

size_t id_pairs_find(const IdPairs *pairs, Oid oid) {
    size_t low = 0;
    for (size_t high = pairs->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (pairs->items[middle].oid < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
