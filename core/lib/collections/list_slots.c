/* List's slots that go by position. */
#include "core/eval/untrusted.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/number.h"
#include "core/types/tree/codec.h"

/* False, with an exception, unless the number is an index of the List or, with `or_end`, its size. */
static inline bool check_index(Vm *vm, const List *list, Value number, bool or_end, size_t *index) {
    *index = fixnum_of(number);
    if (LIKELY(*index < list_size(list) + or_end)) return true;
    char digits[NUMBER_TEXT_SIZE];
    vm_raise(vm, "index out of bounds: %s is outside a list of %zu", number_format(number, digits).data,
             list_size(list));
    return false;
}

static inline Value item_or_nil(Vm *vm, Value self, int64_t index) {
    List *list = value_cell(self);
    size_t size = list_size(list), place = index < 0 ? size + index : (size_t)index;
    return place < size ? list_at(vm, list, place) : VALUE_NIL;
}

SHORT_PRIMITIVE(object_list, cell_value(list_from(vm, args, count)))
SHORT_PRIMITIVE(object_in, vm_send(vm, args[0], SYMBOL(vm, contains), &self, 1))
SHORT_PRIMITIVE(list_count, value_fixnum(list_size(value_cell(self))))
SHORT_PRIMITIVE(list_is_empty, value_bool(list_size(value_cell(self)) == 0))
SHORT_PRIMITIVE(list_is_not_empty, value_bool(list_size(value_cell(self)) > 0))
SHORT_PRIMITIVE(list_item, item_or_nil(vm, self, fixnum_of(args[0])))
SHORT_PRIMITIVE(list_first, item_or_nil(vm, self, 0))
SHORT_PRIMITIVE(list_second, item_or_nil(vm, self, 1))
SHORT_PRIMITIVE(list_third, item_or_nil(vm, self, 2))
SHORT_PRIMITIVE(list_last, item_or_nil(vm, self, -1))

static Value list_append_all(Vm *vm, Value self, const Value *args, size_t count) {
    for (size_t i = 0; i < count; i++) list_append(vm, value_cell(self), args[i]);
    return self;
}

static Value list_with(Vm *vm, Value self, const Value *args, size_t count) {
    return list_append_all(vm, object_clone(vm, self), args, count);
}

static Value list_prepend(Vm *vm, Value self, const Value *args, size_t count) {
    for (size_t i = 0; i < count; i++) list_insert(vm, value_cell(self), 0, args[i]);
    return self;
}

static Value list_append_lists(Vm *vm, Value self, const Value *args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (value_tag(args[i]) != TAG_LIST)
            return vm_raise(vm, "argument %zu of 'appendSeq' must be a List, not %s", i + 1,
                            value_type_name(vm, args[i]));
        if (args[i] == self) return vm_raise(vm, "a List cannot be appended to itself; append a clone of it");
    }
    for (size_t i = 0; i < count; i++)
        list_append_range(vm, value_cell(self), value_cell(args[i]), 0, list_size(value_cell(args[i])));
    return self;
}

static Value list_at_put(Vm *vm, Value self, const Value *args, size_t count) {
    size_t index;
    if (!check_index(vm, value_cell(self), args[0], false, &index)) return VALUE_RAISED;
    list_put(vm, value_cell(self), index, args[1]);
    return self;
}

static Value list_at_insert(Vm *vm, Value self, const Value *args, size_t count) {
    size_t index;
    if (!check_index(vm, value_cell(self), args[0], true, &index)) return VALUE_RAISED;
    list_insert(vm, value_cell(self), index, args[1]);
    return self;
}

SHORT_PRIMITIVE(list_insert_at, list_at_insert(vm, self, (Value[]){args[1], args[0]}, 2))

static Value take_item(Vm *vm, List *list, size_t index) {
    if (list_size(list) == 0) return VALUE_NIL;
    Value item = list_at(vm, list, index);
    list_remove_at(vm, list, index);
    return item;
}

SHORT_PRIMITIVE(list_remove_first, take_item(vm, value_cell(self), 0))
SHORT_PRIMITIVE(list_remove_last, take_item(vm, value_cell(self), list_size(value_cell(self)) - 1))

static Value list_remove_index(Vm *vm, Value self, const Value *args, size_t count) {
    size_t index;
    return check_index(vm, value_cell(self), args[0], false, &index) ? take_item(vm, value_cell(self), index)
                                                                     : VALUE_RAISED;
}

static Value list_empty(Vm *vm, Value self, const Value *args, size_t count) {
    list_clear(vm, value_cell(self));
    return self;
}

static Value list_swap(Vm *vm, Value self, const Value *args, size_t count) {
    List *list = value_cell(self);
    size_t one, other;
    if (!check_index(vm, list, args[0], false, &one) || !check_index(vm, list, args[1], false, &other))
        return VALUE_RAISED;
    Value item = list_at(vm, list, one);
    list_put(vm, list, one, list_at(vm, list, other));
    list_put(vm, list, other, item);
    return self;
}

static Value list_capacity(Vm *vm, Value self, const Value *args, size_t count) {
    const List *list = value_cell(self);
    return value_fixnum(list->root.height || !list->root.values ? list_size(list) : list->root.values->count);
}

static Value list_preallocate(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_is_untrusted(vm) && (((const Cell *)value_cell(self))->flags & CELL_STORED))
        untrusted_note_mutator(vm, self);
    List *list = value_cell(self);
    if (fixnum_of(args[0]) > 0 && !(list->object.cell.flags & CELL_STORED))
        list_reserve(vm, list, fixnum_of(args[0]));
    return unless_faulted(vm, self);
}

/* Indexes from `start`, in steps of `step`, that come before `end`. */
typedef struct {
    int64_t start, end, step;
} ItemRange;

static List *copy_span(Vm *vm, List *list, ItemRange span) {
    List *copy = list_new(vm);
    if (span.step == 1) {
        if (span.start < span.end) list_append_range(vm, copy, list, span.start, span.end);
        return copy;
    }
    size_t run;
    for (int64_t i = span.start; (span.step > 0 ? i < span.end : i > span.end) && vm_spend(vm, 1);
         i += span.step)
        list_append(vm, copy, *list_run(vm, list, i, &run));
    return copy;
}

/* Keeps the items from `start` up to `end` by the cheaper way: removing the others, or copying these. */
static void keep_between(Vm *vm, List *list, size_t start, size_t end) {
    size_t size = list_size(list);
    if (end - start < size / 2) {
        list_take_items(vm, list, copy_span(vm, list, (ItemRange){start, end, 1}));
        return;
    }
    for (; size > end && vm_spend(vm, 4); size--) list_remove_at(vm, list, size - 1);
    for (; start > 0 && vm_spend(vm, 4); start--) list_remove_at(vm, list, 0);
}

static Value list_set_size(Vm *vm, Value self, const Value *args, size_t count) {
    List *list = value_cell(self);
    int64_t size = fixnum_of(args[0]);
    if (size < 0) return vm_raise(vm, "a List cannot have the negative size %lld", (long long)size);
    if ((size_t)size < list_size(list)) keep_between(vm, list, 0, size);
    if ((size_t)size > 2 * list_size(list)) list_reserve(vm, list, size);
    while (list_size(list) < (size_t)size && vm_spend(vm, 1)) list_append(vm, list, VALUE_NIL);
    return unless_faulted(vm, self);
}

/* Negative bounds count from the end, and one that lies outside moves to where the walk starts or ends. */
static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    if (bound < 0) bound += size;
    int64_t lowest = step < 0 ? -1 : 0, highest = step < 0 ? size - 1 : size;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

static bool parse_span(Vm *vm, const List *list, const Value *args, ItemRange *span) {
    int64_t size = list_size(list), step = optional_index(args[2], 1);
    *span = (ItemRange){clamp_bound(number_as_index(args[0]), size, step),
                        clamp_bound(optional_index(args[1], step < 0 ? -size - 1 : size), size, step), step};
    if (step == 0) vm_raise(vm, "the step of a slice cannot be 0");
    return step != 0;
}

static Value list_slice(Vm *vm, Value self, const Value *args, size_t count) {
    ItemRange span;
    if (!parse_span(vm, value_cell(self), args, &span)) return VALUE_RAISED;
    return cell_value(copy_span(vm, value_cell(self), span));
}

static Value list_slice_in_place(Vm *vm, Value self, const Value *args, size_t count) {
    List *list = value_cell(self);
    ItemRange span;
    if (!parse_span(vm, list, args, &span)) return VALUE_RAISED;
    if (span.step == 1 && span.start < span.end)
        keep_between(vm, list, span.start, span.end);
    else
        list_take_items(vm, list, copy_span(vm, list, span));
    return self;
}

static Value copy_from(Vm *vm, Value self, int64_t start) {
    return cell_value(copy_span(vm, value_cell(self), (ItemRange){start, list_size(value_cell(self)), 1}));
}

SHORT_PRIMITIVE(list_rest, copy_from(vm, self, 1))
SHORT_PRIMITIVE(list_item_copy, copy_from(vm, self, 0))
SHORT_PRIMITIVE(list_reverse, cell_value(copy_span(vm, value_cell(self),
                                                   (ItemRange){list_size(value_cell(self)) - 1, -1, -1})))

static Value assign(Vm *vm, Value self, Value donor) {
    list_take_items(vm, value_cell(self), value_cell(donor));
    return self;
}

SHORT_PRIMITIVE(list_copy, assign(vm, self, copy_from(vm, args[0], 0)))
SHORT_PRIMITIVE(list_reverse_in_place, assign(vm, self, list_reverse(vm, self, args, count)))

typedef struct {
    List *list; /* marked CELL_VISITED, to detect a cycle */
    size_t index;
} Level;

static Value list_flatten(Vm *vm, Value self, const Value *args, size_t count) {
    List *flat = list_new(vm);
    Level shallow[8], *levels = shallow;
    size_t depth = 0, capacity = COUNT_OF(shallow);
    Value item = self, result = cell_value(flat);
    do {
        List *inner = value_as(item, TAG_LIST);
        if (!inner) {
            list_append(vm, flat, item);
        } else if (inner->object.cell.flags & CELL_VISITED) {
            result = VALUE_RAISED;
            break;
        } else {
            if (depth == capacity) levels = stack_doubled(vm, levels, &capacity, sizeof *levels);
            levels[depth++] = (Level){inner, 0};
            inner->object.cell.flags |= CELL_VISITED;
        }
        while (depth && levels[depth - 1].index == list_size(levels[depth - 1].list))
            levels[--depth].list->object.cell.flags &= ~CELL_VISITED;
        if (depth) item = list_at(vm, levels[depth - 1].list, levels[depth - 1].index++);
    } while (depth && vm_spend(vm, 1));
    while (depth) levels[--depth].list->object.cell.flags &= ~CELL_VISITED;
    return result == VALUE_RAISED ? vm_raise(vm, "a List that contains itself cannot be flattened") : result;
}

#define SLICE_PARAMS "start: position, end?: position, step?: int"

static const Primitive list_rows[] = {
    ROW("with", list_with, "items...", "A clone with these items added.", "List with(4, 5)", "list(4, 5)"),
    ROW("size", list_count, "", "The number of items.", "list(4, 5) size", "2"),
    ROW("isEmpty", list_is_empty, "", "Whether it has no items.", "list isEmpty", "true"),
    ROW("isNotEmpty", list_is_not_empty, "", "Whether it has any item.", "list(nil) isNotEmpty", "true"),
    ROW("at", list_item, "index: position",
        "The item at an index, counting from 0 or, if negative, from the end; nil if there is none.",
        "list(4, 5, 6) at(-1)", "6"),
    ROW("first", list_first, "", "The first item, or nil.", "list(4, 5, 6) first", "4"),
    ROW("second", list_second, "", "The second item, or nil.", "list(4, 5, 6) second", "5"),
    ROW("third", list_third, "", "The third item, or nil.", "list(4, 5, 6) third", "6"),
    ROW("last", list_last, "", "The last item, or nil.", "list(4, 5) last", "5"),
    ROW("rest", list_rest, "", "A new List of all items but the first.", "list(4, 5, 6) rest", "list(5, 6)"),
    ROW("slice", list_slice, SLICE_PARAMS,
        "A new List of the items from start up to but not including end. Negative bounds count from the end.",
        "list(0, 1, 2, 3, 4) slice(1, 5, 2)", "list(1, 3)"),
    ROW("exSlice", list_slice, SLICE_PARAMS, "The same as slice.", "list(0, 1, 2) exSlice(-2)", "list(1, 2)"),
    ROW("itemCopy", list_item_copy, "", "A plain new List of the same items.", "list(4, 5) itemCopy",
        "list(4, 5)"),
    ROW("reverse", list_reverse, "", "A new List of the items, last first.", "list(4, 5) reverse",
        "list(5, 4)"),
    ROW("flatten", list_flatten, "", "A new List in which each List, at any depth, is replaced by its items.",
        "list(1, list(2, list(3))) flatten", "list(1, 2, 3)"),
    ROW("capacity", list_capacity, "", "How many items it has room for in memory.",
        "list(4, 5) capacity >= 2", "true"),
    ROW("preallocateToSize", list_preallocate, "size: int",
        "Makes room for that many items in a List that is not yet stored.",
        "list preallocateToSize(9) capacity", "9"),
    MUTATING_ROW("append", list_append_all, "item, more...", "Adds items at the end.", "list(4) append(5, 6)",
                 "list(4, 5, 6)"),
    MUTATING_ROW("push", list_append_all, "item, more...", "The same as append.", "list(4) push(5)",
                 "list(4, 5)"),
    MUTATING_ROW("prepend", list_prepend, "item, more...", "Puts each item in turn at the front.",
                 "list(4) prepend(3, 2)", "list(2, 3, 4)"),
    MUTATING_ROW("appendSeq", list_append_lists, "lists...", "Adds the items of other Lists at the end.",
                 "list(4) appendSeq(list(5, 6))", "list(4, 5, 6)"),
    MUTATING_ROW("atPut", list_at_put, "index: position, item", "Replaces the item at an index.",
                 "list(4, 5) atPut(1, 9)", "list(4, 9)"),
    MUTATING_ROW("atInsert", list_at_insert, "index: position, item",
                 "Inserts an item so that it has this index.", "list(4, 5) atInsert(1, 9)", "list(4, 9, 5)"),
    MUTATING_ROW("insertAt", list_insert_at, "item, index: position", "As atInsert, with the item first.",
                 "list(4, 5) insertAt(9, 2)", "list(4, 5, 9)"),
    MUTATING_ROW("removeAt", list_remove_index, "index: position",
                 "Removes the item at an index, and gives it.", "list(4, 5) removeAt(1)", "5"),
    MUTATING_ROW("removeFirst", list_remove_first, "", "Removes the first item and gives it, or nil.",
                 "list(4, 5) removeFirst", "4"),
    MUTATING_ROW("removeLast", list_remove_last, "", "Removes the last item and gives it, or nil.",
                 "list(4, 5) removeLast", "5"),
    MUTATING_ROW("pop", list_remove_last, "", "The same as removeLast.", "list(4, 5) pop", "5"),
    MUTATING_ROW("removeAll", list_empty, "", "Removes every item.", "list(4, 5) removeAll", "list"),
    MUTATING_ROW("empty", list_empty, "", "The same as removeAll.", "list(4, 5) empty", "list"),
    MUTATING_ROW("swapIndices", list_swap, "one: position, other: position", "Exchanges two items.",
                 "list(4, 5, 6) swapIndices(0, 2)", "list(6, 5, 4)"),
    MUTATING_ROW("setSize", list_set_size, "size: int", "Cuts it to a size, or fills it up with nil.",
                 "list(4) setSize(2)", "list(4, nil)"),
    MUTATING_ROW("sliceInPlace", list_slice_in_place, SLICE_PARAMS, "Keeps only what slice would give.",
                 "list(4, 5, 6) sliceInPlace(1)", "list(5, 6)"),
    MUTATING_ROW("reverseInPlace", list_reverse_in_place, "", "Puts the items in the opposite order.",
                 "list(4, 5) reverseInPlace", "list(5, 4)"),
    MUTATING_ROW("copy", list_copy, "other: list", "Replaces the items with those of another List.",
                 "list(4) copy(list(5, 6))", "list(5, 6)"),
    SOURCE_ROW("cursor", "method(ListCursor clone setCollection(self))", "",
               "A ListCursor at the first item.", "list(4, 5) cursor value", "4"),
};

static const Primitive cursor_rows[] = {
    SOURCE_ROW("index", "0", "", "Where the cursor is.", "list(4) cursor index", "0"),
    SOURCE_ROW("collection", "nil", "", "The List that it moves over.", "list(4) cursor collection",
               "list(4)"),
    MUTATING_SOURCE_ROW("setIndex", "method(place, self index := place; self)", "index",
                        "Moves it to an index.", "list(4, 5) cursor setIndex(1) value", "5"),
    MUTATING_SOURCE_ROW("setCollection", "method(items, self collection := items; self)", "list",
                        "Has it move over another List.", "ListCursor clone setCollection(list(7)) value",
                        "7"),
    MUTATING_SOURCE_ROW(
        "next",
        "method(\n    moves := index + 1 < collection size\n    self index := if(moves, index + 1, "
        "collection size - 1)\n    moves)",
        "", "Moves forward. False if it was at the last item, where it stays.", "list(4, 5) cursor next",
        "true"),
    MUTATING_SOURCE_ROW("previous",
                        "method(moves := index > 0; self index := if(moves, index - 1, 0); moves)", "",
                        "Moves back. False if it was at the first item, where it stays.",
                        "list(4, 5) cursor setIndex(1) previous", "true"),
    SOURCE_ROW("value", "method(collection at(index))", "", "The item at the cursor.",
               "list(4, 5) cursor value", "4"),
    SOURCE_ROW("insert", "method(item, collection atInsert(index, getSlot(\"item\")))", "item",
               "Inserts an item at the cursor, and gives the List.", "list(4) cursor insert(3)",
               "list(3, 4)"),
    SOURCE_ROW("remove", "method(collection removeAt(index))", "",
               "Removes the item at the cursor, and gives it.", "list(4, 5) cursor remove", "4"),
};

static const Primitive object_rows[] = {
    ROW("list", object_list, "items...", "A new List of these items.", "list(4, 5) size", "2"),
    ROW("in", object_in, "collection", "Whether the collection contains the receiver.", "5 in(list(4, 5))",
        "true"),
};

static void start_lists(Vm *vm) {
    object_set(vm, vm->builtins[BUILTIN_LIST], symbol_intern(vm, bytes_of("ListCursor")),
               BUILTIN(vm, LIST_CURSOR));
}

const Library list_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", list_rows),
                                       PRIMITIVE_TABLE(LIST_CURSOR, NULL, cursor_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       {0}},
    .types = (const CellType *const[]){&list_type, &list_part_type, NULL},
    .start = start_lists,
};
