#include "core/heap/pages.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/base/huge_pages.h"
#include "core/heap/budget.h"
#include "core/heap/bulk.h"

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
    CHUNK_BYTES = 4 << 20,
    SMALL_HEAP_CHUNKS =
        2, /* the first chunks use no huge pages, so that a small database takes little memory */
    WARM_SPARE_PAGES = 64,
    SPARE_IS_BACKED = 1, /* added to a spare page's address while it holds memory */
};

void value_stack_push(ValueStack *stack, Value value) {
    vm_array_append(stack, value);
}

Heap *heap_new(void) {
    Heap *heap = vm_reallocate(NULL, sizeof *heap);
    *heap = (Heap){.next_look_at = STEP_BYTES, .reserve_releases = reserve_releases};
    budget_lift(heap);
    uint8_t size_class = 0;
    for (size_t size = 0; size <= LARGEST_PAGED_CELL; size += 8) {
        size_class += size > class_stride(size_class);
        assert(size_class < SIZE_CLASSES);
        heap->class_of_size[size / 8] = size_class;
    }
    return heap;
}

void heap_list_page(Heap *heap, Page *page) {
    Page **head = &heap->roomy[page->size_class];
    page->previous = NULL;
    page->next = *head;
    if (*head) (*head)->previous = page;
    *head = page;
    page->listed = true;
}

void heap_unlist_page(Heap *heap, Page *page) {
    if (!page->listed) return;
    if (page->next) page->next->previous = page->previous;
    *(page->previous ? &page->previous->next : &heap->roomy[page->size_class]) = page->next;
    page->listed = false;
}

static void register_page(Heap *heap, Page *page) {
    if (heap->holes.count > 0) {
        page->index = (uint32_t)heap->holes.items[--heap->holes.count];
    } else {
        page->index = (uint32_t)heap->pages.count;
        vm_array_append(&heap->pages, NULL);
    }
    heap->pages.items[page->index] = page;
}

/* Aligned for huge pages. The excess is unmapped, as it would count against a limit on memory. */
static char *map_chunk(void) {
    char *mapped;
    while ((mapped = mmap(NULL, CHUNK_BYTES + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
        vm_out_of_memory(CHUNK_BYTES);
    size_t before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (before > 0) (void)munmap(mapped, before);
    (void)munmap(mapped + before + CHUNK_BYTES, HUGE_PAGE_BYTES - before);
    return mapped + before;
}

static void add_page(Heap *heap, unsigned size_class) {
    if (heap->spare_pages.count == 0) {
        Value first = cell_value(map_chunk());
        value_stack_push(&heap->chunks, first);
        if (heap->chunks.count > SMALL_HEAP_CHUNKS) prefer_huge_pages(value_cell(first), CHUNK_BYTES);
        for (size_t offset = CHUNK_BYTES; offset > 0; offset -= PAGE_BYTES)
            value_stack_push(&heap->spare_pages, first + offset - PAGE_BYTES);
    }
    Page *page = value_cell(heap->spare_pages.items[--heap->spare_pages.count] & ~(Value)SPARE_IS_BACKED);
    *page = (Page){.stride = class_stride(size_class), .size_class = (uint16_t)size_class};
    page->end = page->cells;
    page->limit = (char *)page + PAGE_BYTES;
    register_page(heap, page);
    heap_list_page(heap, page);
}

static Cell *allocate_large(Heap *heap, size_t stride) {
    Page *page;
    while ((page = calloc(1, sizeof(Page) + stride)) == NULL) vm_out_of_memory(stride);
    if (stride >= 2 * (size_t)CHUNK_BYTES) prefer_huge_pages(page, sizeof(Page) + stride);
    page->stride = stride;
    page->live = 1;
    page->end = page->limit = page->cells + stride;
    register_page(heap, page);
    return (Cell *)page->cells;
}

static __attribute__((noinline)) void ask_for_collector(Vm *vm) {
    Heap *heap = vm->heap;
    heap->next_look_at = heap->allocated + STEP_BYTES;
    if (vm->fuel > 0) vm->fuel = 0;
    if (vm->stats.bytes > vm->stats.peak_bytes) vm->stats.peak_bytes = vm->stats.bytes;
    budget_check_overshoot(vm);
}

static inline Cell *take_cell(Heap *heap, Page *page) {
    Cell *cell;
    if (page->free) {
        cell = &page->free->cell;
        page->free = page->free->next;
    } else {
        cell = (Cell *)page->end;
        page->end += page->stride;
    }
    page->live++;
    if (UNLIKELY(!page->free && page->end + page->stride > page->limit)) heap_unlist_page(heap, page);
    ASAN_UNPOISON_MEMORY_REGION(cell, page->stride);
    return cell;
}

static inline void *enter_cell(Vm *vm, Cell *cell, Cell head, size_t stride) {
    Heap *heap = vm->heap;
    head.colour = heap->black;
    head.stamp = vm->stamp;
    *cell = head;
    heap->young[heap->young_count++ % MOST_YOUNG_CELLS] = cell;
    vm->stats.bytes += stride;
    heap->allocated += stride;
    if (UNLIKELY(heap->allocated >= heap->next_look_at)) ask_for_collector(vm);
    return cell;
}

static __attribute__((noinline)) void *allocate_slowly(Vm *vm, Tag tag, size_t size) {
    size_t stride = (size + 7) & ~(size_t)7;
    if (size > LARGEST_PAGED_CELL)
        return enter_cell(vm, allocate_large(vm->heap, stride),
                          (Cell){.tag = (uint8_t)tag, .flags = CELL_LARGE}, stride);
    add_page(vm->heap, vm->heap->class_of_size[stride / 8]);
    return heap_allocate(vm, tag, size);
}

/* Most cells are so small that a call of memset would cost more than the stores. */
static inline void clear_cell(char *cell, size_t stride) {
    enum { STORE = 16 };
    if (stride > 4 * (size_t)STORE) {
        memset(cell, 0, stride);
        return;
    }
    size_t last = stride - STORE;
    memset(cell, 0, STORE);
    memset(cell + (last < STORE ? last : STORE), 0, STORE);
    memset(cell + (last < 2 * (size_t)STORE ? last : 2 * (size_t)STORE), 0, STORE);
    memset(cell + last, 0, STORE);
}

void *heap_allocate(Vm *vm, Tag tag, size_t size) {
    Heap *heap = vm->heap;
    if (UNLIKELY(size > LARGEST_PAGED_CELL)) return allocate_slowly(vm, tag, size);
    unsigned size_class = heap->class_of_size[(size + 7) / 8];
    Page *page = heap->roomy[size_class];
    if (UNLIKELY(!page)) return allocate_slowly(vm, tag, size);
    size_t stride = page->stride;
    Cell *cell = take_cell(heap, page);
    clear_cell((char *)cell, stride);
    return enter_cell(vm, cell, (Cell){.tag = (uint8_t)tag, .size_class = size_class}, stride);
}

size_t cell_size(const void *cell) {
    const Cell *head = cell;
    return UNLIKELY(head->flags & CELL_LARGE) ? page_of(head)->stride : class_stride(head->size_class);
}

void *heap_copy(Vm *vm, const void *cell) {
    size_t size = cell_size(cell);
    Cell *copy = heap_allocate(vm, ((const Cell *)cell)->tag, size);
    bulk_copy(vm, copy + 1, (const Cell *)cell + 1, size - sizeof(Cell));
    return copy;
}

Values *values_new(Vm *vm, size_t count) {
    Values *values = heap_allocate(vm, TAG_VALUES, sizeof(Values) + count * sizeof(Value));
    values->count = count;
    bulk_fill_with_nil(vm, values->items, count);
    return values;
}

Blob *blob_new(Vm *vm, size_t size) {
    Blob *blob = heap_allocate(vm, TAG_BLOB, sizeof(Blob) + size);
    blob->size = size;
    return blob;
}

void heap_release(Vm *vm, Page *page, Cell *cell) {
    assert(cell->tag != TAG_FREE);
    vm->stats.bytes -= page->stride;
    page->live--;
    bool large = cell->flags & CELL_LARGE;
    *cell = (Cell){.tag = TAG_FREE, .colour = COLOUR_PERMANENT};
    if (large) return;
    FreeCell *freed = (FreeCell *)cell;
    freed->next = page->free;
    page->free = freed;
    ASAN_POISON_MEMORY_REGION(freed + 1, page->stride - sizeof *freed);
    if (!page->listed) heap_list_page(vm->heap, page);
}

void heap_discard(Vm *vm, void *owned) {
    Cell *cell = owned;
    assert(cell->tag == TAG_VALUES || cell->tag == TAG_BLOB);
    /* While marking, the collector may have the cell, or the cell's last holder, on its grey list. */
    if (vm->heap->phase != PHASE_MARK && !(cell->flags & (CELL_BUILTIN | CELL_LARGE)))
        heap_release(vm, page_of(cell), cell);
}

static void return_spare_page(Heap *heap, size_t index) {
    Value *spare = &heap->spare_pages.items[index];
    if (!(*spare & SPARE_IS_BACKED)) return;
    *spare &= ~(Value)SPARE_IS_BACKED;
    (void)madvise(value_cell(*spare), PAGE_BYTES, MADV_DONTNEED);
}

void heap_release_page_if_empty(Vm *vm, Page *page) {
    Heap *heap = vm->heap;
    if (page->live > 0 || page->walkers > 0) return;
    heap_unlist_page(heap, page);
    heap->pages.items[page->index] = NULL;
    value_stack_push(&heap->holes, page->index);
    if (page->stride > LARGEST_PAGED_CELL) {
        free(page);
        return;
    }
    ASAN_UNPOISON_MEMORY_REGION(page, PAGE_BYTES);
    value_stack_push(&heap->spare_pages, cell_value(page) | SPARE_IS_BACKED);
    /* The newest spare pages are reused first, so it is an older one whose memory goes back. While much
     * garbage is being made, all are about to be filled again, unless the cache is full. */
    if (heap->spare_pages.count > WARM_SPARE_PAGES && (heap->haste == 0 || heap->evict_share > 0))
        return_spare_page(heap, heap->spare_pages.count - WARM_SPARE_PAGES - 1);
}

static int highest_first(const void *left, const void *right) {
    Value a = *(const Value *)left, b = *(const Value *)right;
    return (a < b) - (a > b);
}

/* Start-up leaves a barely touched page for each size of cell, which a huge page would fill. */
static bool holds_start_up(const Heap *heap, Value chunk) {
    const Page *first = heap->pages.count > 0 ? heap->pages.items[0] : NULL;
    return first && cell_value(first) - chunk < CHUNK_BYTES;
}

/* Unmaps each chunk whose pages are all spare, so that other allocations can have its share of a limit. One
 * with several spare pages goes without huge pages, or the kernel would soon fill those in again. */
static void review_chunks(Heap *heap) {
    enum { CHUNK_PAGES = CHUNK_BYTES / PAGE_BYTES, MOST_SPARE_IN_HUGE = 2 };
    ValueStack *spare = &heap->spare_pages, *chunks = &heap->chunks;
    if (spare->count == 0) return;
    qsort(spare->items, spare->count, sizeof(Value), highest_first);
    qsort(chunks->items, chunks->count, sizeof(Value), highest_first);
    size_t at = 0, kept_pages = 0, kept_chunks = 0;
    for (size_t i = 0; i < chunks->count; i++) {
        size_t from = at;
        while (at < spare->count && spare->items[at] >= chunks->items[i]) at++;
        if (at - from == CHUNK_PAGES && munmap(value_cell(chunks->items[i]), CHUNK_BYTES) == 0) continue;
        if (at - from > MOST_SPARE_IN_HUGE)
            (void)madvise(value_cell(chunks->items[i]), CHUNK_BYTES, MADV_NOHUGEPAGE);
        else if (chunks->count > SMALL_HEAP_CHUNKS && !holds_start_up(heap, chunks->items[i]))
            prefer_huge_pages(value_cell(chunks->items[i]), CHUNK_BYTES);
        while (from < at) spare->items[kept_pages++] = spare->items[from++];
        chunks->items[kept_chunks++] = chunks->items[i];
    }
    spare->count = kept_pages;
    chunks->count = kept_chunks;
}

void heap_return_spare_pages(Heap *heap) {
    review_chunks(heap);
    for (size_t i = 0; i < heap->spare_pages.count; i++) return_spare_page(heap, i);
}

void heap_walk(Vm *vm, PageVisitor visit, void *data) {
    Heap *heap = vm->heap;
    bool going = true;
    for (size_t index = 0; going && index < heap->pages.count; index++) {
        Page *page = heap->pages.items[index];
        if (!page) continue;
        page->walkers++;
        going = visit(page->cells, page->end, page->stride, data);
        page->walkers--;
    }
}

void heap_seal(Vm *vm) {
    Heap *heap = vm->heap;
    assert(heap->phase == PHASE_IDLE);
    for (size_t index = 0; index < heap->pages.count; index++) {
        Page *page = heap->pages.items[index];
        if (!page) continue;
        heap_unlist_page(heap, page);
        page->permanent = true;
        for (char *at = page->cells; at < page->end; at += page->stride) {
            Cell *cell = (Cell *)at;
            if (cell->tag == TAG_FREE) continue;
            cell->colour = COLOUR_PERMANENT;
            cell->stamp = 0;
            cell->flags |= CELL_BUILTIN;
            if (cell->tag <= TAG_LAST_ENTITY && !(cell->flags & CELL_STORED)) cell->flags |= CELL_FROZEN;
        }
    }
}

void heap_free(Vm *vm) {
    Heap *heap = vm->heap;
    for (size_t index = 0; index < heap->pages.count; index++) {
        Page *page = heap->pages.items[index];
        if (!page) continue;
        for (char *at = page->cells; at < page->end; at += page->stride) {
            Cell *cell = (Cell *)at;
            const CellType *type = vm->types[cell->tag];
            if (type && type->finalize && !(cell->flags & CELL_SHADOW)) type->finalize(vm, cell);
        }
    }
    for (size_t index = 0; index < heap->pages.count; index++)
        if (heap->pages.items[index] && heap->pages.items[index]->stride > LARGEST_PAGED_CELL)
            free(heap->pages.items[index]);
    for (size_t i = 0; i < heap->chunks.count; i++) {
        ASAN_UNPOISON_MEMORY_REGION(value_cell(heap->chunks.items[i]), CHUNK_BYTES);
        (void)munmap(value_cell(heap->chunks.items[i]), CHUNK_BYTES);
    }
    free(heap->pages.items);
    free(heap->holes.items);
    free(heap->spare_pages.items);
    free(heap->chunks.items);
    free(heap->grey.items);
    free(heap->weak_links.items);
    free(heap);
}
