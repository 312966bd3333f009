/* The heap's checker passes a sound heap, and names each rule when a test breaks it. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "core/heap/check.h"
#include "core/heap/undo.h"
#include "core/types/sequence.h"
#include "core/types/tree/tree.h"
#include "tests/lang/runner/sandbox.h"

typedef struct {
    Sandbox *sandbox;
    Vm *vm;
    Object *point, *other;
    Tree *list, *map; /* each has a branch for its root */
} Fixture;

static Fixture fixture;

static void *global(const char *name) {
    Vm *vm = fixture.vm;
    return value_cell(
        object_get(vm, vm->builtins[BUILTIN_LOBBY], symbol_of(vm, text_new(vm, bytes_of(name)))));
}

static int set_up(void **state) {
    Sandbox *sandbox = fixture.sandbox = sandbox_new(MODE_PLAIN);
    fixture.vm = sandbox->vm;
    sandbox_begin(sandbox);
    assert_int_not_equal(
        sandbox_exec(sandbox,
                     "other := Object clone; point := Object clone; point x := \"a\" .. 1; point y := 2;"
                     "point x := point x asSymbol; items := List clone; table := Map clone;"
                     "for(i, 1000, 1999, items append(i); table atPut(i asString, i))"),
        VALUE_RAISED);
    fixture.point = global("point");
    fixture.other = global("other");
    fixture.list = global("items");
    fixture.map = global("table");
    sandbox_commit(sandbox);
    sandbox_sweep(sandbox);
    collector_collect(fixture.vm, false);
    return 0;
}

static int tear_down(void **state) {
    sandbox_free(fixture.sandbox);
    return 0;
}

static void assert_sound(void) {
    Error error;
    if (heap_check(fixture.vm, &error) != STATUS_OK) fail_msg("%s", error.message);
}

static void assert_broken(const char *rule) {
    Error error;
    if (heap_check(fixture.vm, &error) == STATUS_OK) fail_msg("nothing broke the rule that %s", rule);
    if (!strstr(error.message, rule)) fail_msg("expected \"%s\", but %s", rule, error.message);
}

/* With `wrong` in `place` the checker names the rule, and with the old value back the heap is sound. */
#define BREAKS(place, wrong, rule)                                                                           \
    do {                                                                                                     \
        uint64_t right = (uint64_t)(place);                                                                  \
        (place) = (wrong);                                                                                   \
        assert_broken(rule);                                                                                 \
        (place) = (__typeof__((place) + 0))right;                                                            \
        assert_sound();                                                                                      \
    } while (0)

static Cell *freed_cell(void) {
    Cell *cell = &blob_new(fixture.vm, 8)->cell;
    heap_discard(fixture.vm, cell);
    return cell;
}

static void the_message_names_the_cell(void **state) {
    char expected[100];
    snprintf(expected, sizeof expected, "the Object at %p, with id %llu, breaks", (void *)fixture.point,
             (unsigned long long)fixture.point->oid);
    BREAKS(object_slots(fixture.point)[1], VALUE_PENDING, expected);
}

static void references_are_checked(void **state) {
    Object *point = fixture.point;
    BREAKS(object_slots(point)[1], cell_value(freed_cell()), "a reference leads to a live cell");
    BREAKS(object_slots(point)[1], cell_value(point) + 8, "a reference leads to a live cell");
    BREAKS(object_slots(point)[1], cell_value(&fixture), "a reference leads to a live cell");
    BREAKS(object_slots(point)[1], cell_value(point->shape), "a value is never a shape");
    BREAKS(object_slots(point)[1], VALUE_RAISED, "a slot never holds a signal");
    BREAKS(object_slots(point)[1], cell_value(fixture.other), "holds ids, not pointers");
    BREAKS(fixture.map->root.long_keys, (Values *)point->shape, "owns only what a record can hold");
}

static void shapes_are_checked(void **state) {
    Object *point = fixture.point;
    Shape *shape = point->shape;
    BREAKS(point->shape, (Shape *)fixture.other, "an object has a shape");
    BREAKS(point->capacity, 1, "room for its shape's slots");
    BREAKS(point->capacity, 1000, "room for its shape's slots");
    BREAKS(shape->protos, NULL, "a shape has protos");
    BREAKS(shape->count, 1, "one slot more than its parent");
    BREAKS(shape->name, shape->parent->name, "finds its last slot by name");
    BREAKS(shape->parent, NULL, "a root shape has no slots");
}

static void flags_are_checked(void **state) {
    Cell *cell = &fixture.point->cell, *loose = &object_new(fixture.vm, VALUE_NIL)->cell;
    BREAKS(loose->tag, TAG_COUNT, "a known tag");
    BREAKS(cell->flags, cell->flags | CELL_VISITED, "a walk clears the marks");
    BREAKS(cell->stamp, UINT32_MAX, "no stamp lies in the future");
    BREAKS(cell->colour, COLOUR_GREY, "grey only while the collector marks");
    BREAKS(loose->flags, CELL_DIRTY, "only what is stored is dirty");
    BREAKS(fixture.point->is_clean, false, "a stored object that has changed is dirty");
    cell->flags |= CELL_DIRTY;
    BREAKS(cell->colour, fixture.vm->heap->black ^ 1, "what is dirty stays in memory");
}

static void the_accounting_is_checked(void **state) {
    Vm *vm = fixture.vm;
    Cell *cell = &fixture.point->cell;
    Page *page = page_of(freed_cell());
    BREAKS(vm->stats.bytes, vm->stats.bytes + 8, "the sum of its cells' sizes");
    BREAKS(cell->size_class, cell->size_class + 1, "its page's size");
    BREAKS(page->live, page->live + 1, "a page counts its live cells");
    BREAKS(page->free, NULL, "each free cell is on its page's free list");
    BREAKS(page->free, (FreeCell *)cell, "a free list holds only free cells");
}

static void a_text_knows_its_size_and_length_on_both_sides_of_each_limit(void **state) {
    static char bytes[LARGEST_PAGED_CELL + 64];
    for (size_t at = 0; at < sizeof bytes; at += 2) memcpy(bytes + at, (char[]){'\xc3', '\xa9'}, 2);
    for (size_t size = 0; size < sizeof bytes; size = size == 600 ? LARGEST_PAGED_CELL - 64 : size + 1) {
        const Text *binary = value_cell(text_new_binary(fixture.vm, (Bytes){bytes, size}));
        const Text *text = value_cell(text_new(fixture.vm, (Bytes){bytes, size / 2 * 2}));
        assert_int_equal(bytes_compare(text_bytes(binary), (Bytes){bytes, size}), 0);
        assert_int_equal(binary->bytes[size], 0);
        assert_int_equal(text_length(binary), size);
        assert_int_equal(strlen(text->bytes), text_size(text));
        assert_int_equal(text_length(text), size / 2);
    }
}

static void the_tables_are_checked(void **state) {
    Vm *vm = fixture.vm;
    Tables *tables = vm->tables;
    Object *point = fixture.point;
    Cell *loose = &object_new(vm, VALUE_NIL)->cell, *text = value_cell(text_new(vm, bytes_of("no symbol")));
    size_t symbol = 0;
    uintptr_t *empty = tables->residents.hashed;
    while (*empty) empty++;
    while (!tables->symbols.entries[symbol].cell) symbol++;
    BREAKS(*empty, (uintptr_t)freed_cell(), "holds only live entities");
    BREAKS(point->cell.flags, point->cell.flags & ~CELL_STORED, "a resident is stored or built in");
    BREAKS(point->oid, point->oid + 1000000, "found by its id");
    BREAKS(loose->flags, CELL_STORED, "each stored entity is in the resident table");
    BREAKS(vm->stats.resident, 0, "the residents are counted");
    BREAKS(tables->symbols.entries[symbol].cell, loose, "only live cells of its kind");
    BREAKS(point->shape->hash, point->shape->hash + 1, "found by its hash");
    BREAKS(tables->shapes.count, 0, "a weak table counts its entries");
    BREAKS(text->flags, CELL_SYMBOL, "each symbol is in the symbol table");
}

static void the_undo_log_is_checked(void **state) {
    Vm *vm = fixture.vm;
    vm_begin(vm, false);
    vm_write(vm, fixture.point);
    Value *shadow = &vm->transaction->saved.items[1];
    BREAKS(*shadow, cell_value(freed_cell()), "the undo log holds only live cells");
    BREAKS(*shadow, cell_value(fixture.other), "pairs a cell with a copy of it");
    BREAKS(object_slots(fixture.point)[1], *shadow, "only the undo log refers to undo's copies");
    vm_rollback(vm);
}

static void trees_are_checked(void **state) {
    Node *list = &fixture.list->root, *map = &fixture.map->root;
    Node *leaf = &tree_child(fixture.vm, (Entity *)fixture.map, 1)->node;
    BREAKS(list->count, 100000, "room for its entries");
    BREAKS(list->height, 2, "parts of the level below");
    BREAKS(node_totals(list)[0], node_totals(list)[0] - 1, "counts the items under each child");
    BREAKS(leaf->weight, 1, "a node's weight");
    BREAKS(node_heads(leaf)[0], UINT32_MAX, "keys ascend");
    BREAKS(node_heads(map)[1], 1, "heads match its keys");
    BREAKS(node_ends(map)[0], 1, "first key is empty");
    BREAKS(node_values(map)[0], node_values(map)[1], "between its branch's bounds");
}

static void the_marker_is_checked_at_each_step(void **state) {
    Vm *vm = fixture.vm;
    Heap *heap = vm->heap;
    vm_begin(vm, false);
    Object *holder = object_new(vm, VALUE_NIL), *held = object_new(vm, VALUE_NIL);
    object_set(vm, holder, SYMBOL(vm, self), cell_value(held));
    vm_hold(vm, cell_value(holder));
    /* With no allocation to pay for, each step does the least work that it can. */
    heap->next_cycle_at = 0;
    vm->stats.work_per_byte = 0;
    collector_step(vm);
    assert_int_equal(heap->phase, PHASE_MARK);
    assert_true(cell_is_white(heap, &held->cell));
    /* The reference moves from a grey cell to the roots, which are scanned already, behind the barrier's
     * back. */
    vm_hold(vm, cell_value(held));
    BREAKS(object_slots(holder)[0], VALUE_NIL, "the marker will reach each cell that is in use");
    object_set(vm, holder, SYMBOL(vm, self), VALUE_NIL);
    for (size_t step = 0; heap->phase != PHASE_IDLE; step++) {
        if (step % 64 == 0) assert_sound();
        collector_step(vm);
    }
    assert_sound();
    vm_rollback(vm);
}

static void the_garbage_of_one_long_method_is_freed_in_steps(void **state) {
    enum { GARBAGE_BYTES = 64 << 20 };
    Vm *vm = fixture.vm;
    vm_begin(vm, false);
    while (vm->stats.bytes < GARBAGE_BYTES) blob_new(vm, 1000);
    vm_rollback(vm);
    vm_begin(vm, false);
    vm_rollback(vm);
    assert_true(vm->stats.bytes > GARBAGE_BYTES / 4);
    while (collector_trim(vm)) continue;
    assert_true(vm->stats.bytes < GARBAGE_BYTES / 4);
    assert_sound();
}

static size_t pages_in_use(const Heap *heap) {
    return heap->pages.count - heap->holes.count;
}

static void trimming_empties_sparse_pages_of_texts(void **state) {
    Vm *vm = fixture.vm;
    sandbox_begin(fixture.sandbox);
    /* Three texts in four are garbage. Of those that stay, one is shared by 10,000 items. */
    assert_int_not_equal(sandbox_exec(fixture.sandbox,
                                      "texts := list; for(i, 100000, 219999, texts append(\"text \" .. i));"
                                      "texts = texts select(i, text, i % 4 == 0);"
                                      "10000 repeat(texts append(texts at(15000)))"),
                         VALUE_RAISED);
    sandbox_commit(fixture.sandbox);
    collector_collect(vm, false);
    size_t pages = pages_in_use(vm->heap), bytes = vm->stats.bytes;
    collector_note_idleness(vm);
    while (collector_trim(vm)) assert_sound();
    assert_in_range(pages - pages_in_use(vm->heap), 28, 36);
    assert_in_range(vm->stats.bytes, 0, bytes + 1000);
    sandbox_begin(fixture.sandbox);
    assert_int_equal(
        sandbox_exec(
            fixture.sandbox,
            "texts select(i, text, text != (\"text \" .. (100000 + 4 * if(i < 30000, i, 15000)))) size"),
        value_fixnum(0));
    vm_rollback(vm);
}

#define HEAP_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(the_message_names_the_cell),
        HEAP_TEST(references_are_checked),
        HEAP_TEST(shapes_are_checked),
        HEAP_TEST(flags_are_checked),
        HEAP_TEST(the_accounting_is_checked),
        HEAP_TEST(the_tables_are_checked),
        HEAP_TEST(a_text_knows_its_size_and_length_on_both_sides_of_each_limit),
        HEAP_TEST(the_undo_log_is_checked),
        HEAP_TEST(trees_are_checked),
        HEAP_TEST(the_marker_is_checked_at_each_step),
        HEAP_TEST(the_garbage_of_one_long_method_is_freed_in_steps),
        HEAP_TEST(trimming_empties_sparse_pages_of_texts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
