#ifndef CORE_BASE_SHORT_COPY_H
#define CORE_BASE_SHORT_COPY_H

#include <string.h>

/* memcpy for tokens and short texts. Most are a few bytes, for which the call of memcpy would cost more than
 * the copy. */
static inline void short_copy(char *to, const char *from, size_t size) {
    if (size == 1) {
        *to = *from;
    } else if (size == 2 || size == 3) {
        memcpy(to, from, 2);
        to[size - 1] = from[size - 1];
    } else if (size >= 4 && size <= 8) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 8 && size <= 16) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else {
        memcpy(to, from, size);
    }
}

#endif
