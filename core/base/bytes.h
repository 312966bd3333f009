/* Helpers for Bytes, the borrowed run of bytes of status.h. */
#ifndef CORE_BASE_BYTES_H
#define CORE_BASE_BYTES_H

#include "core/base/status.h"

#include <stdbool.h>
#include <string.h>

static inline Bytes bytes_of(const char *string) {
    return (Bytes){string, strlen(string)};
}

/* What is left without the first `count`. */
static inline Bytes bytes_after(Bytes bytes, size_t count) {
    return (Bytes){bytes.data + count, bytes.size - count};
}

/* Gives -1, 0 or 1. Orders as memcmp does, the shorter first. For UTF-8 that is the order of code points. */
static inline int bytes_compare(Bytes left, Bytes right) {
    size_t shared = left.size < right.size ? left.size : right.size;
    int order = shared ? memcmp(left.data, right.data, shared) : 0;
    if (order) return order < 0 ? -1 : 1;
    return (left.size > right.size) - (left.size < right.size);
}

static inline bool bytes_have_prefix(Bytes bytes, Bytes prefix) {
    return bytes.size >= prefix.size &&
           (prefix.size == 0 || memcmp(bytes.data, prefix.data, prefix.size) == 0);
}

#endif
