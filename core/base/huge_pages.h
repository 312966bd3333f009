#ifndef CORE_BASE_HUGE_PAGES_H
#define CORE_BASE_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* Asks for huge pages under a large allocation that is about to be filled. Much of the time otherwise goes to
 * page faults and to misses of the TLB. The advice covers whole pages, and so all of the allocation's
 * mapping: realloc would have to copy a mapping that advice had split. */
static inline void prefer_huge_pages(void *memory, size_t size) {
    if (size < HUGE_PAGE_BYTES) return;
    size_t before = (uintptr_t)memory % (size_t)getpagesize();
    (void)madvise((char *)memory - before, before + size, MADV_HUGEPAGE);
}

#endif
