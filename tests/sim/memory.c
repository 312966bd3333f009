/* The server's memory. The linker's --wrap sends its allocations here, where any may be refused.
 *
 * Page faults would be most of a seed's cost. So memory comes in huge pages, and mappings are used again. */
#include "core/base/huge_pages.h"
#include "tests/sim/world.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LARGE_BYTES = 1 << 20,
    MALLOC_BYTES = 512 << 20,
    POOL_BYTES = 512 << 20,
    PINNED_BYTES = 16 << 20,
    HEADERS_BYTES_MAX = 256, /* of a large cell and its page */
    MAPPINGS_MAX = 512,
    SMALL_PAGE_BYTES = 4096
};

typedef struct {
    char *start;
    size_t size, used_bytes; /* a mapping may be unmapped in parts */
    bool is_pinned;
} Mapping;

static Mapping mappings[MAPPINGS_MAX];
static size_t mapping_count;
static char *pool, *pool_end;

/* An allocation that is pinned. */
typedef struct {
    size_t size;
    bool is_freed;
    max_align_t bytes[];
} PinnedBlock;

static struct {
    char *start, *next;
    char *began_at; /* NULL unless allocations are being pinned */
    uint64_t count; /* of those, and of mappings */
} pinned;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);
void __real_free(void *memory);
int __real_munmap(void *start, size_t size);
int __real_madvise(void *start, size_t size, int advice);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset);
void __wrap_free(void *memory);
int __wrap_munmap(void *start, size_t size);
int __wrap_madvise(void *start, size_t size, int advice);

void memory_prepare(void) {
    pool = __real_mmap64(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pool != MAP_FAILED, "the simulation is out of memory");
    pool_end = pool + POOL_BYTES;
    prefer_huge_pages(pool, POOL_BYTES);
    pinned.start = pinned.next = pool + -(uintptr_t)pool % HUGE_PAGE_BYTES;
    pool = pinned.start + PINNED_BYTES;
    vm_images_make();
    /* A seed would copy these pages one small page at a time, and it overwrites them anyway. */
    (void)__real_madvise(pinned.start, (size_t)(pool - pinned.start), MADV_DONTNEED);
}

void memory_begin(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 2 * MALLOC_BYTES);
    void *volatile room = __real_malloc(MALLOC_BYTES);
    if (room) prefer_huge_pages(room, MALLOC_BYTES);
    free(room);
}

void *world_allocate(size_t size) {
    void *memory = __real_calloc(1, size ? size : 1);
    EXPECT(memory, "the simulation is out of memory");
    return memory;
}

void *world_copy(const void *bytes, size_t size) {
    void *copy = __real_malloc(size ? size : 1);
    EXPECT(copy, "the simulation is out of memory");
    return size ? memcpy(copy, bytes, size) : copy;
}

void memory_begin_pinning(void) {
    pinned.began_at = pinned.next;
    pinned.count = 0;
}

static bool is_pinned(const void *memory) {
    return (uintptr_t)memory - (uintptr_t)pinned.start < (size_t)(pinned.next - pinned.start);
}

static size_t pinned_span(size_t size) {
    return sizeof(PinnedBlock) + roundup(size + 1, _Alignof(max_align_t));
}

uint64_t memory_end_pinning(void (*keep)(void *context, Bytes run), void *context) {
    char *run = pinned.began_at, *at = run;
    pinned.began_at = NULL;
    while (at < pinned.next) {
        const PinnedBlock *block = (PinnedBlock *)at;
        if (block->is_freed && at > run) keep(context, (Bytes){run, (size_t)(at - run)});
        at += pinned_span(block->size);
        if (block->is_freed) run = at;
    }
    keep(context, (Bytes){run, (size_t)(at - run)});
    return pinned.count;
}

static void *allocate_pinned(size_t size) {
    PinnedBlock *block = (PinnedBlock *)pinned.next;
    pinned.next += pinned_span(size);
    EXPECT(pinned.next <= pinned.start + PINNED_BYTES, "raise PINNED_BYTES");
    pinned.count++;
    *block = (PinnedBlock){.size = size};
    return memset(block->bytes, 0, size);
}

void *__wrap_malloc(size_t size) {
    if (pinned.began_at) return allocate_pinned(size);
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    if (pinned.began_at) return allocate_pinned(count * size);
    if (world.on_lethal_allocation && count * size - strtoul(LETHAL_TEXT_BYTES, NULL, 10) < HEADERS_BYTES_MAX)
        world.on_lethal_allocation();
    return meets_fault(FAULT_ALLOCATION) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    if (!memory) return __wrap_malloc(size);
    if (!is_pinned(memory)) return meets_fault(FAULT_ALLOCATION) ? NULL : __real_realloc(memory, size);
    void *moved = __wrap_malloc(size);
    if (!moved) return NULL;
    memcpy(moved, memory, MIN(size, OWNER_OF(memory, PinnedBlock, bytes)->size));
    __wrap_free(memory);
    return moved;
}

void __wrap_free(void *memory) {
    if (is_pinned(memory))
        OWNER_OF(memory, PinnedBlock, bytes)->is_freed = true;
    else
        __real_free(memory);
}

static size_t whole_pages(size_t size) {
    return (size + SMALL_PAGE_BYTES - 1) / SMALL_PAGE_BYTES * SMALL_PAGE_BYTES;
}

/* NULL if the pool has run out. */
static void *map_from_pool(size_t size) {
    size = whole_pages(size);
    for (Mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) {
        if (mapping->used_bytes > 0 || mapping->is_pinned || mapping->size != size) continue;
        *mapping = (Mapping){mapping->start, size, size, pinned.began_at != NULL};
        /* Clearing the large ones would take a sixth of a seed, and the heap and the log clear their own. */
        return size < LARGE_BYTES ? memset(mapping->start, 0, size) : mapping->start;
    }
    if (mapping_count == MAPPINGS_MAX || size > (size_t)(pool_end - pool)) return NULL;
    mappings[mapping_count++] = (Mapping){pool, size, size, pinned.began_at != NULL};
    pool += size;
    return pool - size;
}

void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    if (meets_fault(FAULT_ALLOCATION)) return MAP_FAILED;
    pinned.count++;
    void *memory = flags == (MAP_PRIVATE | MAP_ANONYMOUS) ? map_from_pool(size) : NULL;
    if (memory) return memory;
    memory = __real_mmap64(at, size, protection, flags, file, offset);
    if (!pinned.began_at) return memory;
    EXPECT(mapping_count < MAPPINGS_MAX, "raise MAPPINGS_MAX");
    mappings[mapping_count++] = (Mapping){memory, size, size, true};
    return memory;
}

int __wrap_munmap(void *start, size_t size) {
    for (Mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) {
        if ((uintptr_t)start - (uintptr_t)mapping->start >= mapping->size) continue;
        mapping->used_bytes -= whole_pages(size);
        return 0;
    }
    return __real_munmap(start, size);
}

/* Advice about a part of the pool would break up its huge pages. */
int __wrap_madvise(void *start, size_t size, int advice) {
    bool is_in_pool = pinned.start && (char *)start >= pinned.start && (char *)start < pool_end;
    return is_in_pool ? 0 : __real_madvise(start, size, advice);
}

void memory_end_process(void) {
    for (size_t i = 0; i < mapping_count; i++) mappings[i].used_bytes = 0;
}
