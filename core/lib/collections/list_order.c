/* List's slots that rest on order: sorting, and the set operations, which sort to avoid comparing all pairs.
 */
#include <stdlib.h>

#include "core/heap/bulk.h"
#include "core/lib/collections/each.h"
#include "core/lib/collections/sliced.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/number.h"
#include "core/types/order.h"
#include "core/types/sequence.h"

typedef struct {
    Value key;
    size_t index;
} Ranked;

/* Valid until the primitive returns. Empty after a fault. */
typedef struct {
    Ranked *items;
    size_t count;
} Ranking;

static inline int compare_keys(Vm *vm, Value left, Value right) {
    if (left & right & 1) return ((int64_t)left > (int64_t)right) - ((int64_t)left < (int64_t)right);
    return value_compare(vm, left, right);
}

/* A stable merge sort. qsort could not be stopped once the budget is spent. */
static bool sort_ranked(Vm *vm, Ranked *items, size_t count) {
    Ranked *firsts = vm_reallocate(NULL, count * sizeof *firsts);
    for (size_t width = 1; width < count && !vm_faulted(vm); width *= 2) {
        for (size_t start = 0; start + width < count && !vm_faulted(vm); start += 2 * width) {
            size_t left = 0, right = start + width, to = start;
            size_t end = count - right < width ? count : right + width;
            bulk_copy(vm, firsts, items + start, width * sizeof *firsts);
            while (left < width && right < end && vm_spend(vm, 1))
                items[to++] = compare_keys(vm, firsts[left].key, items[right].key) > 0 ? items[right++]
                                                                                       : firsts[left++];
            bulk_copy(vm, items + to, firsts + left, (width - left) * sizeof *firsts);
        }
    }
    free(firsts);
    return !vm_faulted(vm);
}

/* Sorts every `stride`th item. */
static Ranking rank(Vm *vm, List *list, size_t stride) {
    size_t count = list_size(list) / stride;
    if (count == 0 || !heap_can_allocate(vm, count, sizeof(Ranked))) return (Ranking){0};
    Ranked *items = (Ranked *)blob_new(vm, count * sizeof *items)->bytes;
    for (size_t i = 0; i < count; i++) {
        if (!vm_spend(vm, 1)) return (Ranking){0};
        items[i] = (Ranked){list_at(vm, list, i * stride), i * stride};
    }
    return sort_ranked(vm, items, count) ? (Ranking){items, count} : (Ranking){0};
}

static bool ranking_contains(Vm *vm, Ranking ranking, Value key) {
    for (size_t low = 0, high = ranking.count; low < high && vm_spend(vm, 1);) {
        size_t middle = (low + high) / 2;
        int order = compare_keys(vm, ranking.items[middle].key, key);
        if (order == 0) return true;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

/* Appends to `result` the items of `source` that are in `set`, or that are not. */
static List *filter(Vm *vm, List *result, Value source, Value set, bool contained) {
    Ranking ranking = rank(vm, value_cell(set), 1);
    for (size_t i = 0; i < list_size(value_cell(source)) && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, value_cell(source), i);
        if (ranking_contains(vm, ranking, item) == contained) list_append(vm, result, item);
    }
    return result;
}

SHORT_PRIMITIVE(list_intersect,
                cell_value(filter(vm, list_new_like(vm, value_cell(args[0])), args[0], self, true)))
SHORT_PRIMITIVE(list_difference,
                cell_value(filter(vm, list_new_like(vm, value_cell(self)), self, args[0], false)))
SHORT_PRIMITIVE(list_contains_all, value_bool(list_size(filter(vm, list_new(vm), args[0], self, false)) == 0))
SHORT_PRIMITIVE(list_contains_any, value_bool(list_size(filter(vm, list_new(vm), self, args[0], true)) > 0))

static List *copy_like(Vm *vm, Value self) {
    List *copy = list_new_like(vm, value_cell(self));
    list_append_range(vm, copy, value_cell(self), 0, list_size(value_cell(self)));
    return copy;
}

SHORT_PRIMITIVE(list_union, cell_value(filter(vm, copy_like(vm, self), args[0], self, false)))

static Value distinct_items(Vm *vm, List *list, bool counted) {
    Ranking ranking = rank(vm, list, 1);
    size_t *counts = (size_t *)blob_new(vm, ranking.count * sizeof *counts)->bytes;
    for (size_t i = 0, first = 0; i < ranking.count && vm_spend(vm, 1); i++) {
        if (compare_keys(vm, ranking.items[first].key, ranking.items[i].key) != 0) first = i;
        counts[ranking.items[first].index]++;
    }
    List *result = list_new(vm);
    for (size_t i = 0; i < ranking.count && vm_spend(vm, 1); i++) {
        if (counts[i] == 0) continue;
        Value pair[] = {list_at(vm, list, i), value_fixnum(counts[i])};
        list_append(vm, result, counted ? cell_value(list_from(vm, pair, 2)) : pair[0]);
    }
    return cell_value(result);
}

SHORT_PRIMITIVE(list_unique, distinct_items(vm, value_cell(self), false))
SHORT_PRIMITIVE(list_unique_count, distinct_items(vm, value_cell(self), true))

/* Gives `target` the items of `source`, sorted. With a stride of 2, each follows its key there. */
static Value sort_into(Vm *vm, List *target, List *source, size_t stride) {
    Ranking ranking = rank(vm, source, stride);
    List *sorted = list_new(vm);
    list_reserve(vm, sorted, ranking.count);
    for (size_t i = 0; i < ranking.count && vm_spend(vm, 1); i++) {
        Ranked ranked = ranking.items[i];
        list_append(vm, sorted, stride == 1 ? ranked.key : list_at(vm, source, ranked.index + 1));
    }
    list_take_items(vm, target, sorted);
    return unless_faulted(vm, cell_value(target));
}

SHORT_PRIMITIVE(list_sort, sort_into(vm, list_new_like(vm, value_cell(self)), value_cell(self), 1))

/* What is done with the keys, once each item has one. Suspended frames store these numbers. */
typedef enum { KEYS_SORT_IN_PLACE, KEYS_SORT, KEYS_KEEP } KeysPurpose;
enum { KEYS_STATE_START, KEYS_STATE_KEYS };

/* Whether the keys sort in the order of value_compare, whatever users have defined. */
static bool keys_are_plain(Vm *vm, List *pairs) {
    bool numbers = true, sequences = true;
    for (size_t i = 0; i < list_size(pairs) && (numbers || sequences) && vm_spend(vm, 1); i += 2) {
        Value key = list_at(vm, pairs, i);
        numbers = numbers && value_is_numeric(key);
        sequences = sequences && value_is_sequence(key);
    }
    return numbers || sequences;
}

static Value keyed_list_new(Vm *vm, List *flat) {
    List *pairs = list_new(vm);
    for (size_t i = 0; i + 1 < list_size(flat) && vm_spend(vm, 4); i += 2)
        list_append(vm, pairs,
                    cell_value(list_from(vm, (Value[]){list_at(vm, flat, i), list_at(vm, flat, i + 1)}, 2)));
    Object *keyed = object_new(vm, BUILTIN(vm, KEYED_LIST));
    object_set(vm, keyed, symbol_intern(vm, bytes_of("pairs")), cell_value(pairs));
    return cell_value(keyed);
}

static Value keys_step(Vm *vm, Frame *frame, Value result) {
    List *list = value_as(frame_self(frame), TAG_LIST);
    size_t purpose;
    if (!list || !operand_as_size(frame->base[0], &purpose)) return frame_damaged(vm, frame);
    if (frame->state == KEYS_STATE_START) {
        frame->state = KEYS_STATE_KEYS;
        return list_each(vm, list, EACH_PAIRS);
    }
    /* A `break` or `return` in the key leaves some items without one. Sorting in place would then lose those
     * items. */
    List *pairs = value_as(result, TAG_LIST);
    if (!pairs || (purpose == KEYS_SORT_IN_PLACE && list_size(pairs) != 2 * list_size(list)))
        return vm_raise(vm,
                        "to be sorted, every item needs a key, and the List must stay as it is meanwhile");
    if (purpose == KEYS_SORT_IN_PLACE) return sort_into(vm, list, pairs, 2);
    if (purpose == KEYS_SORT && keys_are_plain(vm, pairs)) return sort_into(vm, list_new(vm), pairs, 2);
    Value keyed = keyed_list_new(vm, pairs);
    if (purpose == KEYS_KEEP) return keyed;
    frame_leave(vm);
    return vm_send(vm, keyed, symbol_intern(vm, bytes_of("sort")), NULL, 0);
}

static const Native keys_native = {
    .name = "sortKeys", .states = {"start", "keys"}, .operands = 1, .step = keys_step};

static Value start_keys(Vm *vm, KeysPurpose purpose) {
    return vm_start(vm, &keys_native, (Value[]){value_fixnum(purpose)}, 1);
}

SHORT_PRIMITIVE(list_sort_by_key, start_keys(vm, KEYS_SORT))
SHORT_PRIMITIVE(list_sort_key, start_keys(vm, KEYS_KEEP))
SHORT_PRIMITIVE(list_sort_in_place, vm_argument_count(vm)
                                        ? start_keys(vm, KEYS_SORT_IN_PLACE)
                                        : sort_into(vm, value_cell(self), value_cell(self), 1))

/* A merge sort from the bottom up. Each pass merges pairs of runs of MERGE_WIDTH items from MERGE_FROM onto
 * MERGE_TO; MERGE_LEFT and MERGE_RIGHT count what was taken from the two runs that are being merged. */
enum {
    MERGE_BLOCK,
    MERGE_TARGET,
    MERGE_FROM,
    MERGE_TO,
    MERGE_WIDTH,
    MERGE_LEFT,
    MERGE_RIGHT,
    MERGE_OPERANDS
};
enum { MERGE_STATE_START, MERGE_STATE_COMPARE, MERGE_STATE_COMPARE_NAN };

static Value merge_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *target = value_as(operands[MERGE_TARGET], TAG_LIST),
         *from = value_as(operands[MERGE_FROM], TAG_LIST), *to = value_as(operands[MERGE_TO], TAG_LIST);
    size_t width, left, right;
    if (!target || !from || !to || from == to || !operand_as_size(operands[MERGE_WIDTH], &width) ||
        width == 0 || !operand_as_size(operands[MERGE_LEFT], &left) ||
        !operand_as_size(operands[MERGE_RIGHT], &right) || left + right > list_size(to) || left > width ||
        right > width || !value_is_object(operands[MERGE_BLOCK]))
        return frame_damaged(vm, frame);
    size_t size = list_size(from);
    for (bool answered = frame->state != MERGE_STATE_START; width < size && vm_spend(vm, 1);
         answered = false) {
        size_t start = list_size(to) - left - right;
        size_t middle = start + width < size ? start + width : size,
               end = middle + width < size ? middle + width : size;
        if (start + left >= middle || middle + right >= end) {
            list_append_range(vm, to, from, start + left, middle);
            list_append_range(vm, to, from, middle + right, end);
            left = right = 0;
            if (end < size) continue;
            operands[MERGE_FROM] = cell_value(from = to);
            operands[MERGE_TO] = cell_value(to = list_new(vm));
            operands[MERGE_WIDTH] = value_fixnum(width *= 2);
            size = list_size(from);
        } else if (answered && value_is_numeric(result)) {
            /* A block that gives a number, as `compare` does, is a mistake: every number is true, even 0 and
             * -1. */
            return vm_raise(
                vm, "a sort's block must give true or false, not a Number; write a < b, or a compare(b) < 0");
        } else if (answered) {
            bool later_first = value_is_true(result) == (frame->state == MERGE_STATE_COMPARE);
            list_append(vm, to, list_at(vm, from, later_first ? middle + right++ : start + left++));
        } else {
            /* The later item goes first only if the block says so, which keeps equal items in their order. */
            Value pair[] = {list_at(vm, from, middle + right), list_at(vm, from, start + left)};
            operands[MERGE_LEFT] = value_fixnum(left);
            operands[MERGE_RIGHT] = value_fixnum(right);
            /* A block that uses `<` is false for NaN against everything, which would leave the other items
             * unsorted too. So the arguments are swapped, and an earlier NaN stays first only if the block
             * says so. */
            bool turned = value_is_nan(pair[1]) && !value_is_nan(pair[0]);
            frame->state = turned ? MERGE_STATE_COMPARE_NAN : MERGE_STATE_COMPARE;
            return vm_call(vm, operands[MERGE_BLOCK], frame_self(frame),
                           (Value[]){pair[turned], pair[!turned]}, 2);
        }
    }
    if (target != from) list_take_items(vm, target, from);
    return unless_faulted(vm, cell_value(target));
}

static const Native merge_native = {.name = "sortBy",
                                    .states = {"start", "compare", "compareNan"},
                                    .operands = MERGE_OPERANDS,
                                    .step = merge_step};

static Value start_merge(Vm *vm, Value self, Value block, List *target) {
    Value operands[MERGE_OPERANDS] = {block,
                                      cell_value(target),
                                      cell_value(copy_like(vm, self)),
                                      cell_value(list_new(vm)),
                                      value_fixnum(1),
                                      value_fixnum(0),
                                      value_fixnum(0)};
    return vm_start(vm, &merge_native, operands, MERGE_OPERANDS);
}

SHORT_PRIMITIVE(list_sort_by, start_merge(vm, self, args[0], list_new_like(vm, value_cell(self))))
SHORT_PRIMITIVE(list_sort_in_place_by, start_merge(vm, self, args[0], value_cell(self)))

static const Primitive rows[] = {
    ROW("sort", list_sort, "", "A new List of the items in the order of compare. Every sort is stable.",
        "list(5, 4, 6) sort", "list(4, 5, 6)"),
    ROW("sortBy", list_sort_by, "before: block",
        "A new List of the items, sorted by a block that says whether its first argument goes before its "
        "second. NaN goes last unless the block puts it first.",
        "list(5, 4, 6) sortBy(block(a, b, a > b))", "list(6, 5, 4)"),
    ROW("sortByKey", list_sort_by_key, EACH_PARAMS,
        "A new List of the items, sorted with < on the body's value for each; NaN comes last.",
        "list(\"bb\", \"c\") sortByKey(size)", "list(\"c\", \"bb\")"),
    ROW("sortKey", list_sort_key, EACH_PARAMS,
        "A SchwartzianList of the items, with the body's value as the key of each.",
        "list(\"c\", \"bb\") sortKey(size) sort(>)", "list(\"bb\", \"c\")"),
    MUTATING_ROW("sortInPlace", list_sort_in_place, EACH_PARAMS,
                 "Sorts the items in the order of compare, by themselves or by the body's value for each.",
                 "list(5, 4, 6) sortInPlace", "list(4, 5, 6)"),
    MUTATING_ROW("sortInPlaceBy", list_sort_in_place_by, "before: block", "Sorts the items as sortBy does.",
                 "list(4, 5) sortInPlaceBy(block(a, b, a > b))", "list(5, 4)"),
    ROW("unique", list_unique, "", "A new List without the items that equal an earlier one.",
        "list(5, 4, 5) unique", "list(5, 4)"),
    ROW("uniqueCount", list_unique_count, "", "For each unique item, a List of it and how often it occurs.",
        "list(5, 4, 5) uniqueCount", "list(list(5, 2), list(4, 1))"),
    ROW("union", list_union, "other: list",
        "A new List of the items, and then those of the other that it lacks.", "list(4, 5) union(list(5, 6))",
        "list(4, 5, 6)"),
    ROW("intersect", list_intersect, "other: list", "A new List of the other's items that it contains.",
        "list(4, 5) intersect(list(6, 5))", "list(5)"),
    ROW("difference", list_difference, "other: list", "A new List of the items that the other lacks.",
        "list(4, 5) difference(list(5))", "list(4)"),
    ROW("containsAll", list_contains_all, "other: list", "Whether it contains every item of the other.",
        "list(4, 5) containsAll(list(5, 6))", "false"),
    ROW("containsAny", list_contains_any, "other: list", "Whether it contains some item of the other.",
        "list(4, 5) containsAny(list(5, 6))", "true"),
};

static const Primitive keyed_rows[] = {
    SOURCE_ROW("sort",
               "method(\n"
               "    asked := call\n"
               "    if(call argCount == 2,\n"
               "        Exception raise(\"'sort' takes (), (operator) or (left, right, body)\"))\n"
               "    operator := if(call argCount == 1, call argAt(0) name, \"<\")\n"
               "    nan := Number constants nan\n"
               "    before := if(call argCount < 3,\n"
               "        block(a, b,\n"
               "            if(nan isIdenticalTo(a first) or nan isIdenticalTo(b first),\n"
               "                a first compare(b first) perform(operator, 0),\n"
               "                a first perform(operator, b first))),\n"
               "        block(a, b,\n"
               "            if(nan isIdenticalTo(a first), return false)\n"
               "            if(nan isIdenticalTo(b first), return true)\n"
               "            asked sender setSlot(asked argAt(0) name, a first)\n"
               "            asked sender setSlot(asked argAt(1) name, b first)\n"
               "            asked evalArgAt(2)))\n"
               "    pairs sortBy(before) map(second))",
               "~left?, right?, body?",
               "A List of the items, sorted by their keys with <, with another operator, or with (left, "
               "right, body).",
               "list(1, 2) sortKey(v, 0 - v) sort(a, b, a < b)", "list(2, 1)"),
};

const Library list_order_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", rows),
                                       PRIMITIVE_TABLE(KEYED_LIST, NULL, keyed_rows),
                                       {0}},
    .natives = (const Native *const[]){&keys_native, &merge_native, NULL},
};
