/* The heap's insides, shared by its allocator, its collector and the barrier. */
#ifndef CORE_HEAP_PAGES_H
#define CORE_HEAP_PAGES_H

#include "core/heap/hooks.h"
#include "core/heap/vm.h"

enum {
    PAGE_BYTES = 64 * 1024,
    LARGEST_PAGED_CELL = 8192,
    SIZE_CLASSES = 63,
    MOST_YOUNG_CELLS = 2048,
    STEP_BYTES = 32 * 1024, /* allocated between two steps of the collector */
};

/* Colours 0 and 1 swap meanings at the start of each cycle, which makes every cell white at once. */
enum { COLOUR_GREY = 2, COLOUR_PERMANENT = 3 };

/* Built-in cells have the stamp 0, loaded cells LOADING_STAMP, and transactions' stamps are higher. */
enum { LOADING_STAMP = 1 };

typedef struct FreeCell {
    Cell cell;
    struct FreeCell *next;
} FreeCell;

typedef struct Page {
    FreeCell *free;
    char *end;   /* of the cells that have ever been used */
    char *limit; /* of the page */
    size_t stride;
    size_t live;
    struct Page *previous, *next; /* among its size class's pages that have room */
    uint32_t index;               /* in Heap.pages */
    uint16_t size_class;
    uint16_t walkers;
    bool listed, permanent;
    _Alignas(16) char cells[];
} Page;

/* The collector's phases, which follow each other in a circle:
 *
 *   IDLE   every cell is black. When the heap has grown to `next_cycle_at`, all turn white and the roots
 * grey. MARK   grey cells turn black and what they hold grey; pages are searched for stored entities to keep.
 * When no grey cell and no page is left, weak links to white cells are cleared. SWEEP  page by page, white
 * cells are freed. After the last page the collector is idle again.
 *
 * New cells are black in every phase. */
typedef enum { PHASE_IDLE, PHASE_MARK, PHASE_SWEEP, PHASE_COUNT } Phase;

typedef struct Heap {
    Page *roomy[SIZE_CLASSES];
    uint8_t black;
    Phase phase;
    size_t allocated;          /* bytes, since the heap was made */
    size_t next_look_at;       /* the value of `allocated` at which the collector next wants a turn */
    size_t paid_until;         /* the value of `allocated` up to which the collector has done its work */
    size_t made_from;          /* `allocated`, less what the transaction holds */
    size_t made_limit;         /* what the transaction may hold before a collection measures it */
    size_t ceiling;            /* the heap's size that the transaction may not keep it above; see budget.h */
    size_t measure_at;         /* the heap's size at which a collection checks that */
    unsigned reserve_releases; /* as last seen */
    bool was_refused;          /* by the system, and has yet to give memory back */
    bool wants_whole_collection;

    ARRAY_OF(Page *) pages; /* with NULL holes, so that an index outlasts changes */
    ValueStack holes, spare_pages, chunks;
    uint8_t class_of_size[LARGEST_PAGED_CELL / 8 + 1];
    size_t young_count; /* of the cells made since the last transaction began; see young.c */
    Cell *young[MOST_YOUNG_CELLS];

    ValueStack grey, weak_links;
    size_t cursor;        /* the next page to look for stored roots in, to sweep or to compact */
    size_t next_cycle_at; /* in bytes of heap */
    unsigned haste;       /* doublings of the heap's room to grow, while collecting takes much of the time */
    int64_t cycle_ended_ns, collector_ns_then;
    size_t bytes_then;      /* this and the two fields above are as the last cycle left them */
    size_t surviving_made;  /* bytes that the transaction made and the sweep found alive */
    unsigned evict_share;   /* in 256ths of the clean stored entities; above 256 also those in use */
    unsigned failed_cycles; /* in a row that left the heap above the cache's size */
    unsigned trims_left;    /* cycles that collector_trim may yet start */
    bool is_trimming;
    bool may_compact, is_compacting; /* as a part of trimming; see compact.h */
    size_t allocated_when_idle;      /* `allocated` when idleness last started a cycle */
    size_t bytes_at_tick;
    uint64_t collections_at_tick, collections_at_trim;
    uint64_t checked_phase_number; /* of the phase in which heap_check_if_due last ran */
} Heap;

Heap *heap_new(void);
void heap_free(Vm *vm);
/* Makes all that is alive permanent and built in: start-up's cells are never marked or swept again. */
void heap_seal(Vm *vm);
/* New cells come from the listed pages. */
void heap_list_page(Heap *heap, Page *page);
void heap_unlist_page(Heap *heap, Page *page);
/* Frees a cell that nothing refers to. */
void heap_release(Vm *vm, Page *page, Cell *cell);
void heap_release_page_if_empty(Vm *vm, Page *page);
/* Gives the system back the memory of the empty pages. */
void heap_return_spare_pages(Heap *heap);

/* Steps of 8 bytes at first, then eight to each doubling. */
static inline size_t class_stride(unsigned size_class) {
    enum { FINE_CLASSES = 15 };
    if (size_class < FINE_CLASSES) return sizeof(FreeCell) + (size_t)8 * size_class;
    return (size_t)(9 + (size_class - FINE_CLASSES) % 8) << (4 + (size_class - FINE_CLASSES) / 8);
}

/* Call as a transaction ends: decides whether an older cell may now hold one that the transaction made. */
void young_note_changes(Vm *vm);
/* Call before the next transaction begins: frees the last one's cells, unless any may be held. */
void young_release(Vm *vm);

static inline void young_leave_to_collector(Heap *heap) {
    heap->young_count = MOST_YOUNG_CELLS + 1;
}

static inline Page *page_of(const Cell *cell) {
    uintptr_t address = (uintptr_t)cell;
    return value_cell(cell->flags & CELL_LARGE ? address - offsetof(Page, cells)
                                               : address & -(uintptr_t)PAGE_BYTES);
}

static inline size_t heap_made_bytes(const Heap *heap) {
    return heap->allocated - heap->made_from;
}

static inline bool cell_is_white(const Heap *heap, const Cell *cell) {
    return cell->colour == (heap->black ^ 1);
}

/* Keeps a cell that was found by other means than following a reference. Not for the sweep's phase. */
static inline void collector_shade(Heap *heap, Cell *cell) {
    if (!cell_is_white(heap, cell)) return;
    cell->colour = COLOUR_GREY;
    value_stack_push(&heap->grey, cell_value(cell));
}

/* For a cell found in a weak table: false if it is garbage that the sweep has yet to reach. */
static inline bool collector_revive(Heap *heap, Cell *cell) {
    if (LIKELY(!cell_is_white(heap, cell))) return true;
    if (heap->phase == PHASE_SWEEP) return false;
    collector_shade(heap, cell);
    return true;
}

/* Before a cell loses a reference: marks what it holds now. */
void collector_scan(Vm *vm, Cell *cell);

static inline bool collector_is_due(const Vm *vm) {
    const Heap *heap = vm->heap;
    return heap->allocated - heap->paid_until >= STEP_BYTES || heap->wants_whole_collection ||
           vm->options.stress;
}

/* Every root but the built-in objects and the stored entities. */
void collector_trace_roots(Vm *vm, Tracer *tracer);
/* The transaction's roots. */
void transaction_trace(Vm *vm, Tracer *tracer);

typedef struct {
    Object object;
    Value link; /* not traced, but cleared when its target dies. 0 counts as nil */
} WeakLink;

#endif
