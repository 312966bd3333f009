/* Finds the end of a MessagePack message, and enforces the limits on its size and depth. */
#include "protocol/scanner.h"

#include "core/base/msgpack_walk.h"

/* Adds a token to the counts. Gives SCAN_MORE, or the result for the limit that the token passes. */
static inline ScanResult take_token(ScanCounts *counts, uint64_t *closes_at, ScanLimits limits,
                                    PackedToken token) {
    ScanResult result = SCAN_MORE;
    counts->awaited -= counts->bytes > 0;
    counts->bytes += token.header_bytes;
    if (token.kind == PACKED_SCALAR) {
        counts->payload = token.length;
        counts->bytes += token.length;
    } else {
        /* Containers are closed only when the next one opens, since nothing else needs the depth. */
        uint64_t count = packed_token_items(token);
        while (counts->depth > 0 && closes_at[counts->depth - 1] > counts->awaited) counts->depth--;
        if (counts->depth >= limits.depth)
            result = SCAN_TOO_DEEP;
        else
            closes_at[counts->depth++] = counts->awaited;
        counts->awaited += count;
        counts->values += count;
        if (counts->values > limits.values) result = SCAN_TOO_MANY;
    }
    /* Each awaited value takes a byte at least. */
    return counts->bytes + counts->awaited > limits.bytes ? SCAN_TOO_LARGE : result;
}

ScanResult scanner_scan(Scanner *scanner, const ScanLimits *limits, const char *data, size_t size,
                        size_t *used) {
    ScanCounts counts = scanner->counts;
    const ScanLimits most = {limits->bytes, limits->values, limits->depth ? limits->depth : SCAN_MAX_DEPTH};
    size_t at = 0;
    ScanResult result = SCAN_MORE;
    for (;;) {
        if (counts.payload > size - at) {
            counts.payload -= size - at;
            at = size;
            break;
        }
        at += counts.payload;
        counts.payload = 0;
        if (counts.awaited == 0 && counts.bytes > 0) {
            counts = (ScanCounts){0};
            scanner->refused = false;
            result = SCAN_DONE;
            break;
        }
        PackedToken token;
        if (at == size || !packed_token_read((const uint8_t *)data + at, size - at, &token)) break;
        if (token.kind == PACKED_INVALID) {
            result = SCAN_MALFORMED;
            break;
        }
        at += token.header_bytes;
        ScanResult verdict = take_token(&counts, scanner->closes_at, most, token);
        if (verdict != SCAN_MORE && !scanner->refused) {
            scanner->refused = true;
            result = verdict;
            break;
        }
    }
    scanner->counts = counts;
    *used = at;
    return result;
}
