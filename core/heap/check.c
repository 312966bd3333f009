/* The checker goes over the heap in three ways:
 *
 *   1. page by page, for what holds of every cell, garbage too: the accounting, the flags, the tables;
 *   2. from the roots along references, for what holds only of cells in use, since garbage may refer to cells
 *      that were freed before it;
 *   3. while the collector marks, from where the marker has yet to go, to see that it will find all that the
 *      second pass found in use.
 *
 * The last two borrow CELL_VISITED, and clear it again. */
#include "core/heap/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/heap/undo.h"

enum { MOST_BYTES_CHECKED_UNASKED = 32 << 20 };

typedef struct {
    Tracer tracer;
    Vm *vm;
    Error *error;
    bool failed;
    ValueStack pages;   /* by address */
    ValueStack reached; /* each has CELL_VISITED */
    const Cell *holder; /* whose references are being followed; NULL for the roots */
    size_t stored_count, symbol_count;
} Checker;

static const char *tag_name(const Vm *vm, Tag tag) {
    static const char *const untyped[TAG_COUNT] = {
        [TAG_FREE] = "free cell", [TAG_TEXT] = "Text",           [TAG_INTEGER] = "Integer",
        [TAG_FLOAT] = "Float",    [TAG_VALUES] = "Values",       [TAG_BLOB] = "Blob",
        [TAG_SHAPE] = "Shape",    [TAG_SLOT_TABLE] = "SlotTable"};
    if (tag >= TAG_COUNT) return NULL;
    return vm->types[tag] ? vm->types[tag]->name : untyped[tag];
}

static bool is_entity(const Cell *cell) {
    return value_is_entity(cell_value(cell));
}

/* Gives `holds`. The first rule that does not hold is the one reported. `cell` is NULL for the whole heap. */
static bool require(Checker *checker, bool holds, const Cell *cell, const char *rule) {
    if (holds || checker->failed) return holds;
    checker->failed = true;
    const char *name = cell ? tag_name(checker->vm, cell->tag) : NULL;
    if (!cell)
        error_set(checker->error, ERR_STORAGE, "the heap breaks the rule that %s", rule);
    else
        error_set(checker->error, ERR_STORAGE, "the %s at %p, with id %" PRIu64 ", breaks the rule that %s",
                  name ? name : "cell", (const void *)cell, is_entity(cell) ? ((const Entity *)cell)->oid : 0,
                  rule);
    return false;
}

static int compare_addresses(const void *left, const void *right) {
    Value one = *(const Value *)left, other = *(const Value *)right;
    return (one > other) - (one < other);
}

/* The last page that begins at or before `address`, or else the first. */
static const Page *page_before(const ValueStack *pages, const void *address) {
    const Value *first = pages->items;
    for (size_t count = pages->count; count > 1; count -= count / 2)
        first += first[count / 2] <= (uintptr_t)address ? count / 2 : 0;
    return value_cell(*first);
}

/* Reads nothing at `address` unless a cell starts there, so any pointer is safe to ask about. */
static bool is_allocated(const Checker *checker, const void *address) {
    if (checker->pages.count == 0) return false;
    const Page *page = page_before(&checker->pages, address);
    size_t offset = (uintptr_t)address - (uintptr_t)page->cells;
    return offset < (size_t)(page->end - page->cells) && offset % page->stride == 0 &&
           ((const Cell *)address)->tag != TAG_FREE;
}

static bool is_allocated_as(const Checker *checker, const void *address, Tag tag) {
    return is_allocated(checker, address) && ((const Cell *)address)->tag == tag;
}

static bool awaits_sweep(const Heap *heap, const Cell *cell) {
    return heap->phase != PHASE_MARK && cell_is_white(heap, cell);
}

static bool is_evictable(const Cell *cell) {
    return (cell->flags & (CELL_STORED | CELL_BUILTIN)) == CELL_STORED;
}

/* record_forget leaves an entity so. Only garbage of the store refers to it. */
static bool is_forgotten(const Cell *cell) {
    return (cell->flags & (CELL_FROZEN | CELL_STORED)) == CELL_FROZEN;
}

/* ---- 1. Pages and tables ---- */

static void check_flags(Checker *checker, const Cell *cell) {
    const Vm *vm = checker->vm;
    require(checker, tag_name(vm, cell->tag) != NULL, cell, "a cell has a known tag");
    require(checker, !(cell->flags & CELL_VISITED), cell, "a walk clears the marks that it set");
    require(checker, cell->stamp <= vm->transaction->last_stamp, cell, "no stamp lies in the future");
    require(checker, cell->colour != COLOUR_GREY || vm->heap->phase == PHASE_MARK, cell,
            "cells are grey only while the collector marks");
    if (cell->flags & (CELL_DIRTY | CELL_FLUSHING)) {
        require(checker, (cell->flags & CELL_STORED) || is_forgotten(cell), cell,
                "only what is stored is dirty");
        require(checker, !awaits_sweep(vm->heap, cell), cell, "what is dirty stays in memory");
    }
    checker->stored_count += is_evictable(cell);
    checker->symbol_count += (cell->flags & CELL_SYMBOL) != 0;
}

/* Gives the bytes of the page's cells that are not free. */
static size_t check_page(Checker *checker, const Page *page) {
    size_t live = 0, unused = 0, listed = 0;
    for (const char *at = page->cells; at < page->end; at += page->stride) {
        const Cell *cell = (const Cell *)at;
        if (cell->tag == TAG_FREE) {
            unused++;
            continue;
        }
        live++;
        require(checker, cell_size(cell) == page->stride, cell, "a cell has its page's size");
        check_flags(checker, cell);
    }
    for (const FreeCell *cell = page->free; cell && listed <= unused; cell = cell->next, listed++)
        if (!require(checker, cell->cell.tag == TAG_FREE, &cell->cell, "a free list holds only free cells"))
            break;
    require(checker, live == page->live, NULL, "a page counts its live cells");
    require(checker, listed == unused || page->stride > LARGEST_PAGED_CELL, NULL,
            "each free cell is on its page's free list");
    return live * page->stride;
}

static void check_pages(Checker *checker) {
    const Heap *heap = checker->vm->heap;
    size_t bytes = 0;
    for (size_t i = 0; i < heap->pages.count; i++) {
        if (!heap->pages.items[i]) continue;
        value_stack_push(&checker->pages, cell_value(heap->pages.items[i]));
        bytes += check_page(checker, heap->pages.items[i]);
    }
    if (checker->pages.count)
        qsort(checker->pages.items, checker->pages.count, sizeof(Value), compare_addresses);
    require(checker, bytes == checker->vm->stats.bytes, NULL, "its size is the sum of its cells' sizes");
}

static void check_residents(Checker *checker) {
    const Tables *tables = checker->vm->tables;
    size_t count = 0, stored = 0;
    size_t cursor = 0;
    for (const Entity *entity; (entity = residents_next(&tables->residents, &cursor));) {
        if (!require(checker, is_allocated(checker, entity) && is_entity(&entity->cell), NULL,
                     "the resident table holds only live entities"))
            return;
        require(checker, entity->cell.flags & (CELL_STORED | CELL_BUILTIN), &entity->cell,
                "a resident is stored or built in");
        require(checker, resident_peek(tables, entity->oid) == entity, &entity->cell,
                "a resident is found by its id");
        count++;
        stored += is_evictable(&entity->cell);
    }
    require(checker, stored == checker->stored_count, NULL, "each stored entity is in the resident table");
    require(checker, count == tables->residents.count && stored == checker->vm->stats.resident, NULL,
            "the residents are counted");
}

static bool is_filed_under(const WeakTable *table, uint64_t hash, const Cell *cell) {
    size_t probe = 0;
    for (const Cell *next; (next = weak_table_next(table, hash, &probe));)
        if (next == cell) return true;
    return false;
}

static void check_weak_table(Checker *checker, const WeakTable *table, Tag tag) {
    size_t count = 0;
    for (size_t i = 0; i <= table->mask; i++) {
        const Cell *cell = table->entries[i].cell;
        if (!cell) continue;
        if (!require(checker, is_allocated_as(checker, cell, tag), NULL,
                     "a weak table holds only live cells of its kind"))
            return;
        uint64_t hash = tag == TAG_SHAPE ? ((const Shape *)cell)->hash
                                         : symbol_hash(checker->vm->tables, text_bytes((const Text *)cell));
        require(checker, is_filed_under(table, hash, cell), cell, "a symbol or a shape is found by its hash");
        count++;
    }
    require(checker, count == table->count, NULL, "a weak table counts its entries");
}

static void check_tables(Checker *checker) {
    const Tables *tables = checker->vm->tables;
    check_residents(checker);
    check_weak_table(checker, &tables->shapes, TAG_SHAPE);
    check_weak_table(checker, &tables->symbols, TAG_TEXT);
    require(checker, checker->symbol_count == tables->symbols.count, NULL,
            "each symbol is in the symbol table");
}

static void check_undo_log(Checker *checker) {
    const ValueStack *saved = &checker->vm->transaction->saved;
    for (size_t at = 0; at < saved->count; at += 2) {
        const Cell *cell = value_cell(saved->items[at]), *shadow = value_cell(saved->items[at + 1]);
        if (!require(checker, is_allocated(checker, cell) && is_allocated(checker, shadow), NULL,
                     "the undo log holds only live cells"))
            return;
        require(checker, (shadow->flags & CELL_SHADOW) && cell_size(shadow) == cell_size(cell), cell,
                "the undo log pairs a cell with a copy of it");
    }
}

/* ---- 2. The cells in use ---- */

static void reach(Checker *checker, Cell *cell) {
    if (cell->flags & CELL_VISITED) return;
    cell->flags |= CELL_VISITED;
    value_stack_push(&checker->reached, cell_value(cell));
}

static bool follow(Checker *checker, Cell *cell) {
    if (!cell || !require(checker, is_allocated(checker, cell) && !awaits_sweep(checker->vm->heap, cell),
                          checker->holder, "a reference leads to a live cell"))
        return false;
    require(checker, !checker->holder || !(cell->flags & CELL_SHADOW), checker->holder,
            "only the undo log refers to undo's copies");
    reach(checker, cell);
    return true;
}

static void follow_value(Tracer *tracer, Value *location) {
    Checker *checker = (Checker *)tracer;
    Cell *cell = value_is_cell(*location) ? value_cell(*location) : NULL;
    if (follow(checker, cell))
        require(checker, cell->tag != TAG_SHAPE && cell->tag != TAG_SLOT_TABLE, checker->holder,
                "a value is never a shape");
}

static void follow_owned(Tracer *tracer, void *owned) {
    Checker *checker = (Checker *)tracer;
    Cell *cell = owned;
    if (follow(checker, cell))
        require(checker,
                is_entity(cell) || cell->tag == TAG_VALUES || cell->tag == TAG_BLOB || cell->tag == TAG_TEXT,
                checker->holder, "a cell owns only what a record can hold");
}

static void follow_cache(Tracer *tracer, void *cell) {
    follow((Checker *)tracer, cell);
}

static void check_shape(Checker *checker, const Shape *shape) {
    const Cell *cell = &shape->cell;
    require(checker, is_allocated_as(checker, shape->protos, TAG_VALUES), cell, "a shape has protos");
    if (!shape->parent) {
        require(checker, shape->count == 0 && shape->root == shape, cell, "a root shape has no slots");
        return;
    }
    require(checker,
            is_allocated_as(checker, shape->parent, TAG_SHAPE) && shape->count == shape->parent->count + 1,
            cell, "a shape has one slot more than its parent");
    require(checker,
            is_allocated_as(checker, shape->table, TAG_SLOT_TABLE) && shape->count <= shape->table->count &&
                shape_find(shape, shape->name) == (int32_t)shape->count - 1,
            cell, "a shape finds its last slot by name");
}

/* The lookup cache may put a method's pointer back in its slot, and the built-ins are never evicted. */
static bool may_be_held_by_pointer(const Cell *cell) {
    return !is_entity(cell) || (cell->flags & CELL_BUILTIN) || is_forgotten(cell) ||
           (cell->tag == TAG_BLOCK && (cell->flags & CELL_STORED));
}

static void check_object(Checker *checker, const Object *object) {
    const Cell *cell = &object->cell;
    if (!require(checker, is_allocated_as(checker, object->shape, TAG_SHAPE), cell, "an object has a shape"))
        return;
    const Values *array = object_slot_array(object);
    const char *end = (const char *)object + cell_size(object);
    bool has_room =
        array ? is_allocated_as(checker, array, TAG_VALUES) && object->capacity <= array->count
              : !object->capacity || ((const char *)object_slots(object) > (const char *)object &&
                                      (const char *)(object_slots(object) + object->capacity) <= end);
    if (!require(checker, has_room && object->shape->count <= object->capacity, cell,
                 "an object has room for its shape's slots"))
        return;
    bool is_committed = (cell->flags & CELL_STORED) && checker->vm->transaction->scopes.count == 0;
    for (size_t i = 0; i < object->shape->count; i++) {
        Value held = object_slots(object)[i];
        require(checker, held != VALUE_RAISED && held != VALUE_PENDING, cell, "a slot never holds a signal");
        if (is_committed && value_is_cell(held) && is_allocated(checker, value_cell(held)))
            require(checker, may_be_held_by_pointer(value_cell(held)), cell,
                    "between transactions a stored object holds ids, not pointers");
    }
    if (is_committed && !(cell->flags & (CELL_DIRTY | CELL_FLUSHING | CELL_BUILTIN)))
        require(checker, object->is_clean, cell, "a stored object that has changed is dirty");
}

/* Checks the cells that were reached from index `from` on, and all that they lead to. */
static void check_reached(Checker *checker, size_t from) {
    Vm *vm = checker->vm;
    for (size_t i = from; !checker->failed && i < checker->reached.count; i++) {
        Cell *cell = value_cell(checker->reached.items[i]);
        checker->holder = cell;
        if (cell->tag <= TAG_LAST_OBJECT) check_object(checker, (const Object *)cell);
        if (cell->tag == TAG_SHAPE) check_shape(checker, (const Shape *)cell);
        if (!checker->failed) cell_trace(vm, cell, &checker->tracer);
        const CellType *type = vm->types[cell->tag];
        if (checker->failed || !type || !type->check || (cell->flags & CELL_SHADOW)) continue;
        const char *broken = type->check(vm, cell);
        require(checker, !broken, cell, broken);
    }
    checker->holder = NULL;
}

/* Reaches the residents that have any of `flags`. */
static void reach_residents(Checker *checker, unsigned flags) {
    const Tables *tables = checker->vm->tables;
    size_t cursor = 0;
    for (Entity *entity; (entity = residents_next(&tables->residents, &cursor));) {
        Cell *cell = &entity->cell;
        if ((cell->flags & flags) && !awaits_sweep(checker->vm->heap, cell)) reach(checker, cell);
    }
}

static void clear_visited(const ValueStack *cells) {
    for (size_t i = 0; i < cells->count; i++) ((Cell *)value_cell(cells->items[i]))->flags &= ~CELL_VISITED;
}

/* Gives how many cells, at the front of `reached`, the collector must keep. It may evict the others. */
static size_t check_cells_in_use(Checker *checker) {
    Vm *vm = checker->vm;
    for (size_t i = 0; i < BUILTIN_COUNT; i++) reach(checker, &vm->builtins[i]->cell);
    collector_trace_roots(vm, &checker->tracer);
    reach_residents(checker, CELL_DIRTY | CELL_FLUSHING);
    check_reached(checker, 0);
    size_t kept = checker->reached.count;
    reach_residents(checker, CELL_STORED);
    check_reached(checker, kept);
    clear_visited(&checker->reached);
    return kept;
}

/* ---- 3. The marker's work ---- */

static void reach_if_white(Tracer *tracer, void *cell) {
    Checker *checker = (Checker *)tracer;
    if (cell && cell_is_white(checker->vm->heap, cell)) reach(checker, cell);
}

static void reach_value_if_white(Tracer *tracer, Value *location) {
    if (value_is_cell(*location)) reach_if_white(tracer, value_cell(*location));
}

/* The weak tri-colour invariant: a black cell may hold a white one, as long as a chain of white cells leads
 * to that one from a grey cell, or from a dirty entity in a page that the marker has yet to search. */
static void check_marking(Checker *checker, size_t kept) {
    Vm *vm = checker->vm;
    const Heap *heap = vm->heap;
    Checker marker = {.tracer = {reach_value_if_white, reach_if_white, reach_if_white}, .vm = vm};
    for (size_t i = 0; i < heap->grey.count; i++) {
        Cell *cell = value_cell(heap->grey.items[i]);
        if (cell->colour == COLOUR_GREY) reach(&marker, cell);
    }
    for (size_t i = 0; i < kept; i++) {
        Cell *cell = value_cell(checker->reached.items[i]);
        if ((cell->flags & (CELL_DIRTY | CELL_FLUSHING)) && page_of(cell)->index >= heap->cursor)
            reach_if_white(&marker.tracer, cell);
    }
    for (size_t i = 0; i < marker.reached.count; i++)
        cell_trace(vm, value_cell(marker.reached.items[i]), &marker.tracer);
    for (size_t i = 0; i < kept; i++) {
        const Cell *cell = value_cell(checker->reached.items[i]);
        if (cell_is_white(heap, cell) || cell->colour == COLOUR_GREY)
            require(checker, cell->flags & CELL_VISITED, cell,
                    "the marker will reach each cell that is in use");
    }
    clear_visited(&marker.reached);
    array_deinit(&marker.reached);
}

Status heap_check(Vm *vm, Error *error) {
    /* Tracing a large array would run the poll hook, which must not meet the borrowed flags. */
    PollHook *poll = vm->poll;
    vm->poll = NULL;
    Checker checker = {.tracer = {follow_value, follow_owned, follow_cache}, .vm = vm, .error = error};
    check_pages(&checker);
    if (!checker.failed) check_tables(&checker);
    if (!checker.failed) check_undo_log(&checker);
    size_t kept = checker.failed ? 0 : check_cells_in_use(&checker);
    if (!checker.failed && vm->heap->phase == PHASE_MARK) check_marking(&checker, kept);
    array_deinit(&checker.pages);
    array_deinit(&checker.reached);
    vm->poll = poll;
    return checker.failed ? error->status : STATUS_OK;
}

void heap_check_if_due(Vm *vm) {
    Heap *heap = vm->heap;
    uint64_t phase_number = vm->stats.collections * PHASE_COUNT + heap->phase;
    bool is_due = phase_number != heap->checked_phase_number && vm->stats.bytes <= MOST_BYTES_CHECKED_UNASKED;
    if (!is_due && !vm->options.stress) return;
    heap->checked_phase_number = phase_number;
    Error error;
    if (heap_check(vm, &error) == STATUS_OK) return;
    (void)fprintf(stderr, "slotdb: %s\n", error.message);
    abort();
}
