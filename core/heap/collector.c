#include "core/heap/undo.h"

#include "core/heap/budget.h"
#include "core/heap/bulk.h"
#include "core/heap/compact.h"

enum { SHARE_ALL = 256, SHARE_EVEN_USED = 257, MOST_HASTE = 4, MOST_TRIMS = 3, TRIM_WORK = 512 << 10 };
enum { WORK_BETWEEN_POLLS = 1 << 20, MOST_DEBT_WITHOUT_POLLS = 512 << 10 };

static void trace_values(Value *values, size_t count, Tracer *tracer) {
    for (size_t i = 0; i < count; i++)
        if (value_is_cell(values[i]) && values[i]) tracer->value(tracer, &values[i]);
}

void cell_trace(Vm *vm, void *cell, Tracer *tracer) {
    Tag tag = ((Cell *)cell)->tag;
    if (tag <= TAG_LAST_OBJECT) {
        Object *object = cell;
        tracer->cache(tracer, object->shape);
        if (object->has_slot_array)
            tracer->owned(tracer, object_slot_array(object));
        else
            trace_values(object_slots(object), object->shape->count, tracer);
    } else if (tag == TAG_VALUES) {
        enum { PIECE = BULK_PIECE_BYTES / sizeof(Value) };
        Value *items = ((Values *)cell)->items;
        size_t count = ((Values *)cell)->count;
        for (; UNLIKELY(count > PIECE); items += PIECE, count -= PIECE, bulk_give_way(vm))
            trace_values(items, PIECE, tracer);
        trace_values(items, count, tracer);
    } else if (tag == TAG_SHAPE) {
        Shape *shape = cell;
        tracer->cache(tracer, shape->parent);
        tracer->cache(tracer, shape->name);
        tracer->cache(tracer, shape->table);
        tracer->cache(tracer, shape->protos);
    }
    const CellType *type = vm->types[tag];
    if (type && type->trace) type->trace(cell, tracer);
}

typedef struct {
    Tracer tracer;
    Heap *heap;
} Marker;

static void mark_cell(Tracer *tracer, void *marked) {
    Heap *heap = ((Marker *)tracer)->heap;
    Cell *cell = marked;
    if (!cell || !cell_is_white(heap, cell)) return;
    bool is_leaf = cell->tag == TAG_TEXT || cell->tag == TAG_BLOB;
    if (is_leaf)
        cell->colour = heap->black;
    else
        collector_shade(heap, cell);
}

static void mark_value(Tracer *tracer, Value *location) {
    if (value_is_cell(*location)) mark_cell(tracer, value_cell(*location));
}

static Marker marker_of(Vm *vm) {
    return (Marker){{mark_value, mark_cell, mark_cell}, vm->heap};
}

static void blacken(Vm *vm, Marker *marker, Cell *cell) {
    if (cell->colour != COLOUR_PERMANENT) cell->colour = marker->heap->black;
    if (cell->tag == TAG_WEAK_LINK) value_stack_push(&marker->heap->weak_links, cell_value(cell));
    cell_trace(vm, cell, &marker->tracer);
}

void collector_scan(Vm *vm, Cell *cell) {
    Heap *heap = vm->heap;
    if (LIKELY(heap->phase != PHASE_MARK) || cell->colour == heap->black || cell->colour == COLOUR_PERMANENT)
        return;
    Marker marker = marker_of(vm);
    blacken(vm, &marker, cell);
}

/* The heap is let grow to the cache's size, and is then brought down to three quarters of it. Each cycle
 * that fails to get below the cache's size makes the next evict twice as much. */
static unsigned eviction_share(const Vm *vm) {
    size_t bytes = vm->stats.bytes;
    size_t target = vm->options.cache_bytes / 4 * 3;
    if (bytes < vm->options.cache_bytes / 8 * 7) return 0;
    size_t share = ((bytes - target) * SHARE_ALL / bytes + 1) << vm->heap->failed_cycles;
    return share > SHARE_ALL ? SHARE_EVEN_USED : (unsigned)share;
}

void collector_trace_roots(Vm *vm, Tracer *tracer) {
    for (size_t i = 0; i < BUILTIN_COUNT; i++) tracer->cache(tracer, vm->tables->clone_shapes[i]);
    for (size_t i = 0; i < SYMBOL_COUNT; i++) tracer->cache(tracer, vm->symbols[i]);
    tracer->cache(tracer, vm->tables->text_shape);
    tracer->cache(tracer, vm->tables->number_shape);
    tracer->cache(tracer, vm->tables->decimal_shape);
    tracer->cache(tracer, vm->tables->zero);
    transaction_trace(vm, tracer);
    evaluator_trace(vm, tracer);
}

static void start_cycle(Vm *vm, bool evict_all) {
    Heap *heap = vm->heap;
    assert(heap->phase == PHASE_IDLE);
    assert(heap->grey.count == 0);
    if (heap->is_compacting) compaction_end(heap);
    /* The caches hold their shapes and objects weakly. Whatever they cache from now on is found through
     * marked cells. */
    caches_clear(vm);
    transaction_renew_stamp(vm);
    heap->black ^= 1;
    heap->phase = PHASE_MARK;
    heap->cursor = vm->stats.resident ? 0 : heap->pages.count;
    heap->evict_share = evict_all ? SHARE_EVEN_USED : eviction_share(vm);
    heap->surviving_made = 0;

    Marker marker = marker_of(vm);
    for (size_t i = 0; i < BUILTIN_COUNT; i++) blacken(vm, &marker, &vm->builtins[i]->cell);
    collector_trace_roots(vm, &marker.tracer);
}

static bool stays_resident(const Vm *vm, Entity *entity, bool page_is_emptied) {
    unsigned flags = entity->cell.flags;
    unsigned share = vm->heap->evict_share;
    if (flags & (CELL_DIRTY | CELL_FLUSHING)) return true;
    if (!(flags & CELL_STORED) || share == SHARE_EVEN_USED) return false;
    if (share == 0) return true;
    entity->cell.flags &= ~CELL_USED;
    return (flags & CELL_USED) || !page_is_emptied;
}

/* Victims are chosen by the page, and sparse pages always, since only an empty page can serve another size of
 * cell. */
static bool should_be_emptied(const Vm *vm, const Page *page) {
    bool is_sparse = page->live * page->stride < PAGE_BYTES / 4 && page->end + page->stride > page->limit;
    return is_sparse ||
           (hash_word(page->index + vm->stats.collections * GOLDEN_RATIO) & 255) < vm->heap->evict_share;
}

static size_t mark_stored_roots(Vm *vm, Marker *marker, const Page *page) {
    if (!page || page->permanent) return 1;
    bool is_emptied = should_be_emptied(vm, page);
    for (char *at = (char *)page->cells; at < page->end; at += page->stride) {
        Cell *cell = (Cell *)at;
        if (cell->tag <= TAG_LAST_ENTITY && cell->tag != TAG_FREE &&
            stays_resident(vm, (Entity *)cell, is_emptied) && cell_is_white(marker->heap, cell))
            blacken(vm, marker, cell);
    }
    return (size_t)(page->end - page->cells);
}

static void finish_marking(Heap *heap) {
    assert(heap->phase == PHASE_MARK);
    assert(heap->grey.count == 0);
    for (size_t i = 0; i < heap->weak_links.count; i++) {
        WeakLink *weak = value_as(heap->weak_links.items[i], TAG_WEAK_LINK);
        if (!weak || !weak->link || !value_is_cell(weak->link) ||
            !cell_is_white(heap, value_cell(weak->link)))
            continue;
        Value held = value_id_if_stored(weak->link);
        weak->link = value_is_id(held) ? held : VALUE_NIL;
    }
    heap->weak_links.count = 0;
    heap->phase = PHASE_SWEEP;
    heap->cursor = 0;
}

static void mark_some(Vm *vm, int64_t *work) {
    Heap *heap = vm->heap;
    Marker marker = marker_of(vm);
    while (*work > 0) {
        if (heap->grey.count > 0) {
            Cell *cell = value_cell(heap->grey.items[--heap->grey.count]);
            if (cell->colour != COLOUR_GREY) continue;
            blacken(vm, &marker, cell);
            *work -= cell->tag == TAG_VALUES ? (int64_t)(((Values *)cell)->count * sizeof(Value)) + 64 : 128;
        } else if (heap->cursor < heap->pages.count) {
            *work -= (int64_t)mark_stored_roots(vm, &marker, heap->pages.items[heap->cursor++]);
        } else {
            finish_marking(heap);
            return;
        }
    }
}

static void finalize(Vm *vm, Cell *cell) {
    Tables *tables = vm->tables;
    if (cell->flags & CELL_SHADOW) return;
    if (cell->flags & CELL_STORED) {
        assert(!(cell->flags & (CELL_DIRTY | CELL_FLUSHING)));
        resident_remove(vm, (Entity *)cell);
        vm->stats.evictions++;
    } else if (cell->flags & CELL_SYMBOL) {
        *recent_symbol(tables, text_bytes((Text *)cell)) = NULL;
        weak_table_remove(&tables->symbols, symbol_hash(tables, text_bytes((Text *)cell)), cell);
    } else if (cell->tag == TAG_SHAPE) {
        weak_table_remove(&tables->shapes, ((Shape *)cell)->hash, cell);
    }
    const CellType *type = vm->types[cell->tag];
    if (type && type->finalize) type->finalize(vm, cell);
}

static size_t sweep_page(Vm *vm, Page *page) {
    Heap *heap = vm->heap;
    if (!page || page->permanent) return 1;
    const Transaction *transaction = vm->transaction;
    uint32_t made_since = transaction->scopes.count ? transaction->scopes.items[0].start : UINT32_MAX;
    size_t swept = (size_t)(page->end - page->cells);
    /* Backwards, so that the free list hands the cells out in the order of their addresses. */
    for (char *at = page->end; at > page->cells;) {
        at -= page->stride;
        Cell *cell = (Cell *)at;
        if (cell_is_white(heap, cell)) {
            finalize(vm, cell);
            heap_release(vm, page, cell);
        } else if (cell->stamp >= made_since || (cell->flags & CELL_SHADOW)) {
            heap->surviving_made += page->stride + budget_table_share(cell);
        }
    }
    heap_release_page_if_empty(vm, page);
    return swept < PAGE_BYTES ? swept / 2 + 1 : PAGE_BYTES / 2;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* Each cycle visits all that is resident, so requests that make much garbage would spend most of their time
 * collecting. They get more room between cycles, as far as the cache's size allows. A heap that is filling
 * gets none. */
static size_t stored_growth(Vm *vm) {
    Heap *heap = vm->heap;
    const HeapStats *stats = &vm->stats;
    int64_t now_ns = vm_monotonic_ns(vm);
    int64_t spent_ns = (int64_t)stats->collector_ns - heap->collector_ns_then;
    int64_t passed_ns = now_ns - heap->cycle_ended_ns;
    bool is_filling = stats->bytes > heap->bytes_then + heap->bytes_then / 16;
    if (is_filling || spent_ns < passed_ns / 32)
        heap->haste = 0;
    else if (spent_ns > passed_ns / 6 && heap->haste < MOST_HASTE)
        heap->haste++;
    heap->cycle_ended_ns = now_ns;
    heap->collector_ns_then += spent_ns;
    heap->bytes_then = stats->bytes;
    size_t growth = stats->bytes / 16 << heap->haste;
    return stats->bytes + growth < vm->options.cache_bytes / 4 * 3 ? growth : stats->bytes / 8;
}

/* Garbage comes from what transactions make, so the stored part of the heap earns less room to grow. */
static void finish_cycle(Vm *vm) {
    Heap *heap = vm->heap;
    assert(heap->phase == PHASE_SWEEP);
    HeapStats *stats = &vm->stats;
    size_t cache = vm->options.cache_bytes;
    heap->phase = PHASE_IDLE;
    stats->collections++;
    bool failed = heap->evict_share > 0 && stats->bytes > cache / 8 * 7;
    heap->failed_cycles = !failed ? 0 : heap->failed_cycles < 8 ? heap->failed_cycles + 1 : 8;

    size_t own_growth = (heap->surviving_made + evaluator_stack_bytes(vm)) / 100 * stats->growth_percent;
    heap->next_cycle_at = stats->bytes + larger(stats->least_growth_bytes, own_growth + stored_growth(vm));
}

static void advance_a_little(Vm *vm, int64_t work) {
    Heap *heap = vm->heap;
    young_leave_to_collector(heap);
    if (heap->phase == PHASE_MARK) mark_some(vm, &work);
    while (heap->phase == PHASE_SWEEP && work > 0) {
        if (heap->cursor < heap->pages.count)
            work -= (int64_t)sweep_page(vm, heap->pages.items[heap->cursor++]);
        else
            finish_cycle(vm);
    }
}

static void advance(Vm *vm, int64_t work) {
    for (; work > WORK_BETWEEN_POLLS && vm->heap->phase != PHASE_IDLE; work -= WORK_BETWEEN_POLLS) {
        advance_a_little(vm, WORK_BETWEEN_POLLS);
        bulk_give_way(vm);
    }
    advance_a_little(vm, work);
}

void collector_collect(Vm *vm, bool evict_all) {
    Heap *heap = vm->heap;
    advance(vm, INT64_MAX);
    start_cycle(vm, evict_all);
    advance(vm, INT64_MAX);
    heap->wants_whole_collection = false;
    heap->made_from = heap->allocated - heap->surviving_made;
}

void collector_request(Vm *vm) {
    vm->heap->wants_whole_collection = true;
    if (vm->fuel > 0) vm->fuel = 0;
}

void collector_step(Vm *vm) {
    Heap *heap = vm->heap;
    size_t debt = heap->allocated - heap->paid_until;
    heap->paid_until = heap->allocated;
    bool over_budget = budget_may_be_spent(vm);
    bool whole = heap->wants_whole_collection || vm->options.stress;
    if (heap->phase == PHASE_IDLE && vm->stats.bytes < heap->next_cycle_at && !over_budget && !whole) return;
    /* Between transactions the host cannot poll, so a large debt is paid over several turns. */
    if (UNLIKELY(debt > MOST_DEBT_WITHOUT_POLLS) && vm->transaction->scopes.count == 0) {
        heap->paid_until -= debt - MOST_DEBT_WITHOUT_POLLS;
        debt = MOST_DEBT_WITHOUT_POLLS;
    }

    int64_t started_ns = vm_monotonic_ns(vm);
    if (over_budget) {
        budget_enforce(vm);
    } else if (whole) {
        collector_collect(vm, vm->options.stress && vm->host.load);
    } else {
        if (heap->phase == PHASE_IDLE) start_cycle(vm, false);
        advance(vm, (int64_t)(debt * vm->stats.work_per_byte) + 1);
    }
    vm->stats.collector_ns += vm_monotonic_ns(vm) - started_ns;
}

/* Trimming compacts once, after its first cycle. A full cache empties its sparse pages by eviction instead.
 */
static bool begins_compacting(Vm *vm) {
    Heap *heap = vm->heap;
    bool may_compact = heap->may_compact && heap->evict_share == 0;
    heap->may_compact = false;
    return may_compact && compaction_begin(vm);
}

bool collector_trim(Vm *vm) {
    Heap *heap = vm->heap;
    budget_recover_if_refused(vm);
    if (UNLIKELY(heap->allocated - heap->paid_until > MOST_DEBT_WITHOUT_POLLS)) {
        collector_step(vm);
        return true;
    }
    if (LIKELY(vm->stats.bytes <= vm->options.cache_bytes) && !heap->is_trimming) return false;
    if (heap->phase == PHASE_IDLE && (heap->is_compacting || begins_compacting(vm))) {
        if (compaction_step(vm, TRIM_WORK)) return true;
        heap->collections_at_trim = vm->stats.collections + 1;
        start_cycle(vm, false);
    }
    if (heap->phase == PHASE_IDLE) {
        /* An object that was used lately survives one cycle, so trimming takes a few. What survives them all
         * cannot be evicted. */
        bool goes_on = vm->stats.bytes > vm->options.cache_bytes && heap->trims_left > 0;
        if (heap->is_trimming && !goes_on) heap_return_spare_pages(heap);
        heap->is_trimming = goes_on;
        if (!goes_on) return false;
        heap->trims_left--;
        start_cycle(vm, false);
    }
    advance(vm, TRIM_WORK);
    return true;
}

static void start_trimming(Vm *vm) {
    Heap *heap = vm->heap;
    heap->is_trimming = heap->may_compact = true;
    heap->haste = 0;
    if (heap->phase != PHASE_IDLE) return;
    heap->allocated_when_idle = heap->allocated;
    heap->collections_at_trim = vm->stats.collections + 1;
    start_cycle(vm, false);
}

void collector_note_idleness(Vm *vm) {
    const Heap *heap = vm->heap;
    bool is_worth_a_cycle =
        heap->allocated - heap->allocated_when_idle > vm->stats.bytes / 16 + vm->stats.least_growth_bytes;
    if (!heap->is_trimming && is_worth_a_cycle) start_trimming(vm);
}

/* Requests that leave no garbage start no cycle, so what a burst before them left would stay for good. */
void collector_note_tick(Vm *vm) {
    Heap *heap = vm->heap;
    const HeapStats *stats = &vm->stats;
    bool is_steady =
        stats->collections == heap->collections_at_tick && stats->bytes < heap->bytes_at_tick + STEP_BYTES;
    heap->collections_at_tick = stats->collections;
    heap->bytes_at_tick = stats->bytes;
    if (is_steady && !heap->is_trimming && stats->collections > heap->collections_at_trim) start_trimming(vm);
}

void collector_note_cleaning(Vm *vm) {
    vm->heap->trims_left = MOST_TRIMS;
}

bool heap_claim(Vm *vm, void *cell) {
    Cell *found = cell;
    /* What an earlier transaction left unstored is garbage, and may refer to cells that have been freed
     * since. */
    const Transaction *transaction = vm->transaction;
    if (found->tag <= TAG_LAST_ENTITY && !(found->flags & (CELL_STORED | CELL_BUILTIN)) &&
        transaction->scopes.count > 0 && found->stamp < transaction->scopes.items[0].start)
        return false;
    if (UNLIKELY(vm->freed != NULL) && (found->flags & CELL_STORED) &&
        vm->freed->has(vm->freed, ((Entity *)found)->oid))
        return false;
    return found->tag != TAG_FREE && !(found->flags & CELL_SHADOW) && collector_revive(vm->heap, found);
}

const char *heap_colour_name(const Vm *vm, const void *cell) {
    if (cell_is_white(vm->heap, cell)) return "white";
    return ((const Cell *)cell)->colour == COLOUR_GREY ? "grey" : "black";
}
