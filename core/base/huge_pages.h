#ifndef CORE_BASE_HUGE_PAGES_H
#define CORE_BASE_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* Asks for huge pages under a large allocation that is about to be filled, and then read at random. Much of
 * the time otherwise goes to page faults and to misses of the TLB. */
static inline void prefer_huge_pages(void *memory, size_t size) {
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (size < skipped + HUGE_PAGE_BYTES) return;
    (void)madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                  MADV_HUGEPAGE);
}

#endif
