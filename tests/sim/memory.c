/* The server's memory. The linker's --wrap sends its allocations here, where any may be refused.
 *
 * Page faults would be most of a seed's cost. So memory comes in huge pages, and mappings are used again. */
#include "core/base/huge_pages.h"
#include "tests/sim/world.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGE_BYTES = 1 << 20,
    MALLOC_BYTES = 512 << 20,
    POOL_BYTES = 256 << 20,
    MAPPINGS_MAX = 512,
    SMALL_PAGE_BYTES = 4096
};

typedef struct {
    char *start;
    size_t size, used_bytes; /* a mapping may be unmapped in parts */
} Mapping;

static Mapping mappings[MAPPINGS_MAX];
static size_t mapping_count;
static char *pool, *pool_end;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void *start, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);
int __wrap_munmap(void *start, size_t size);

void memory_begin(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 2 * MALLOC_BYTES);
    void *volatile room = __real_malloc(MALLOC_BYTES);
    if (room) prefer_huge_pages(room, MALLOC_BYTES);
    free(room);
    pool = __real_mmap64(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pool != MAP_FAILED, "the simulation is out of memory");
    pool_end = pool + POOL_BYTES;
    prefer_huge_pages(pool, POOL_BYTES);
}

void *world_allocate(size_t size) {
    void *memory = __real_calloc(1, size ? size : 1);
    EXPECT(memory, "the simulation is out of memory");
    return memory;
}

void *__wrap_malloc(size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_realloc(memory, size);
}

static size_t whole_pages(size_t size) {
    return (size + SMALL_PAGE_BYTES - 1) / SMALL_PAGE_BYTES * SMALL_PAGE_BYTES;
}

/* NULL if the pool has run out. */
static void *map_from_pool(size_t size) {
    size = whole_pages(size);
    for (Mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) {
        if (mapping->used_bytes > 0 || mapping->size != size) continue;
        mapping->used_bytes = size;
        /* Clearing the large ones would take a sixth of a seed, and the heap and the log clear their own. */
        return size < LARGE_BYTES ? memset(mapping->start, 0, size) : mapping->start;
    }
    if (mapping_count == MAPPINGS_MAX || size > (size_t)(pool_end - pool)) return NULL;
    mappings[mapping_count++] = (Mapping){pool, size, size};
    pool += size;
    return pool - size;
}

void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    if (meets_fault(FAULT_ALLOCATION)) return MAP_FAILED;
    void *memory = flags == (MAP_PRIVATE | MAP_ANONYMOUS) ? map_from_pool(size) : NULL;
    return memory ? memory : __real_mmap64(at, size, protection, flags, file, offset);
}

int __wrap_munmap(void *start, size_t size) {
    for (Mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) {
        if ((uintptr_t)start - (uintptr_t)mapping->start >= mapping->size) continue;
        mapping->used_bytes -= whole_pages(size);
        return 0;
    }
    return __real_munmap(start, size);
}

void memory_end_process(void) {
    for (size_t i = 0; i < mapping_count; i++) mappings[i].used_bytes = 0;
}
