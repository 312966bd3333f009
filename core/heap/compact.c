#include "core/heap/compact.h"

#include "core/heap/packing.h"

enum {
    FEWEST_PAGES = 8,
    PAGES_FOR_EACH_EMPTIED = 256, /* fewer are not worth a walk through the heap and a cycle */
    /* A text is copied once at most, or one that many objects share would multiply. Only entities are `used`.
     */
    TEXT_WAS_COPIED = CELL_USED,
};

static bool can_move(const Cell *cell) {
    return cell->tag == TAG_TEXT &&
           !(cell->flags & (CELL_SYMBOL | CELL_BUILTIN | CELL_LARGE | TEXT_WAS_COPIED));
}

static bool is_sparse(const Page *page) {
    return page && !page->permanent && page->stride <= TEXT_CELL_BYTES((size_t)RECORD_INLINE_BYTES) &&
           page->end + page->stride > page->limit && page->live * page->stride <= PAGE_BYTES * 3 / 4;
}

/* The first cell stands for the others. */
static bool can_be_emptied(const Page *page) {
    if (!is_sparse(page) || page->live == 0) return false;
    const char *at = page->cells;
    while (((const Cell *)at)->tag == TAG_FREE) at += page->stride;
    return can_move((const Cell *)at);
}

/* A page that is being emptied is not listed, so that it gets no new cells. */
bool compaction_begin(Vm *vm) {
    Heap *heap = vm->heap;
    assert(heap->phase == PHASE_IDLE);
    size_t count = 0;
    for (size_t i = 0; i < heap->pages.count; i++) count += can_be_emptied(heap->pages.items[i]);
    if (count < FEWEST_PAGES + heap->pages.count / PAGES_FOR_EACH_EMPTIED) return false;
    for (size_t i = 0; i < heap->pages.count; i++)
        if (can_be_emptied(heap->pages.items[i])) heap_unlist_page(heap, heap->pages.items[i]);
    heap->cursor = 0;
    return heap->is_compacting = true;
}

void compaction_end(Heap *heap) {
    heap->is_compacting = false;
    for (size_t i = 0; i < heap->pages.count; i++) {
        Page *page = heap->pages.items[i];
        if (is_sparse(page) && !page->listed) heap_list_page(heap, page);
    }
}

typedef struct {
    Tracer tracer;
    Vm *vm;
    int64_t work;
} Mover;

static void move_value(Tracer *tracer, Value *location) {
    Cell *text = value_as(*location, TAG_TEXT);
    if (!text || !can_move(text) || page_of(text)->listed || !is_sparse(page_of(text))) return;
    Cell *copy = heap_copy(((Mover *)tracer)->vm, text);
    copy->flags |= text->flags;
    text->flags |= TEXT_WAS_COPIED;
    *location = cell_value(copy);
}

static void move_items(Tracer *tracer, void *owned) {
    Mover *mover = (Mover *)tracer;
    if (!owned || ((Cell *)owned)->tag != TAG_VALUES) return;
    mover->work -= (int64_t)cell_size(owned);
    cell_trace(mover->vm, owned, tracer);
}

static void skip_cache(Tracer *tracer, void *cell) {
}

/* Code is left alone, as what is compiled from it may point to the same texts. */
static bool holds_data(const Cell *cell) {
    const uint64_t tags = 1 << TAG_OBJECT | 1 << TAG_INSTANCE | 1 << TAG_LIST | 1 << TAG_MAP |
                          UINT64_C(1) << TAG_LIST_PART | UINT64_C(1) << TAG_MAP_PART;
    return (cell->flags & (CELL_STORED | CELL_BUILTIN)) == CELL_STORED && (tags >> cell->tag & 1);
}

bool compaction_step(Vm *vm, int64_t work) {
    Heap *heap = vm->heap;
    assert(heap->phase == PHASE_IDLE);
    young_leave_to_collector(heap);
    Mover mover = {{move_value, move_items, skip_cache}, vm, work};
    for (; mover.work > 0 && heap->cursor < heap->pages.count; heap->cursor++, mover.work--) {
        Page *page = heap->pages.items[heap->cursor];
        if (!page || page->permanent) continue;
        for (char *at = page->cells; at < page->end; at += page->stride)
            if (holds_data((Cell *)at)) cell_trace(vm, at, &mover.tracer);
        mover.work -= page->stride > LARGEST_PAGED_CELL ? 0 : PAGE_BYTES;
    }
    if (heap->cursor == heap->pages.count) compaction_end(heap);
    return heap->is_compacting;
}
