/* List's `sum`, `average`, `min` and `max`. Numbers are handled in C, and other items are sent an
 * operator. */
#include "core/lib/collections/each.h"
#include "core/lib/collections/sliced.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/number.h"
#include "core/types/order.h"
#include "core/types/sequence.h"

enum { SUM_SO_FAR, SUM_INDEX, SUM_IS_AVERAGE, SUM_OPERANDS };
enum { SUM_STATE_SCAN, SUM_STATE_REDUCE };

/* Whether Number still has the built-in operator. */
static bool is_built_in(Vm *vm, Symbol *name) {
    LibraryEntry entry;
    return library_entry_of(vm, object_lookup(vm, value_fixnum(0), name, LOOKUP_ALL, NULL), &entry) &&
           strcmp(entry.row->name, name->bytes) == 0;
}

static Value reduce_with(Vm *vm, Frame *frame, Symbol *plus) {
    Message *reduce = message_new(vm, symbol_intern(vm, bytes_of("reduce")));
    message_append_argument(vm, reduce, message_new(vm, plus));
    frame->state = SUM_STATE_REDUCE;
    return vm_perform(vm, reduce, frame_self(frame), vm->builtins[BUILTIN_LOBBY]);
}

static Value sum_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *list = value_as(frame_self(frame), TAG_LIST);
    NumberSum sum;
    size_t index;
    if (!list || !number_sum_load(operands[SUM_SO_FAR], &sum) ||
        !operand_as_size(operands[SUM_INDEX], &index))
        return frame_damaged(vm, frame);
    size_t size = list_size(list);
    bool is_average = value_is_true(operands[SUM_IS_AVERAGE]);
    if (frame->state == SUM_STATE_REDUCE) {
        if (!is_average) return result;
        frame_leave(vm);
        return vm_send(vm, result, symbol_intern(vm, bytes_of("/")), (Value[]){value_fixnum(size)}, 1);
    }
    if (size == 0) return is_average ? vm_raise(vm, "an empty List has no average") : VALUE_NIL;
    Symbol *plus = symbol_intern(vm, bytes_of("+"));
    if (!is_built_in(vm, plus)) return reduce_with(vm, frame, plus);
    for (size_t end = index + SLICE_ITEMS; index < size && index < end; index++) {
        if (!vm_spend(vm, 1)) return VALUE_RAISED;
        Value item = list_at(vm, list, index);
        if (!value_is_number(item)) return reduce_with(vm, frame, plus);
        number_sum_add(&sum, item);
    }
    if (index >= size)
        return is_average ? number_sum_average(vm, &sum, (int64_t)size) : number_sum_result(vm, &sum);
    operands[SUM_SO_FAR] = number_sum_save(vm, &sum);
    operands[SUM_INDEX] = value_fixnum(index);
    return frame_again(vm);
}

static const Native sum_native = {
    .name = "sumList", .states = {"scan", "reduce"}, .operands = SUM_OPERANDS, .step = sum_step};

static Value start_sum(Vm *vm, bool is_average) {
    return vm_start(vm, &sum_native, (Value[]){value_fixnum(0), value_fixnum(0), value_bool(is_average)},
                    SUM_OPERANDS);
}

SHORT_PRIMITIVE(list_sum, start_sum(vm, false))
SHORT_PRIMITIVE(list_average, start_sum(vm, true))

/* The operator is `<` or `>`, and the measure a Message or nil. EXTREME_INDEX is the index of EXTREME_ITEM,
 * and EXTREME_SIZE the size that the List had when that item was taken. */
enum {
    EXTREME_OPERATOR,
    EXTREME_MEASURE,
    EXTREME_INDEX,
    EXTREME_SIZE,
    EXTREME_ITEM,
    EXTREME_KEY,
    EXTREME_BEST,
    EXTREME_BEST_KEY,
    EXTREME_OPERANDS
};
enum { EXTREME_STATE_SCAN, EXTREME_STATE_MEASURE, EXTREME_STATE_COMPARE };

/* Whether the item's key beats the best so far; VALUE_ABSENT if Io code must compare them. NaN is neither
 * less nor greater than anything, so for NaN the order of `compare` decides, as in a sort. */
static Value beats_plainly(Vm *vm, const Value *operands, Symbol *name) {
    Value key = operands[EXTREME_KEY], best = operands[EXTREME_BEST_KEY];
    if (operands[EXTREME_INDEX] == value_fixnum(0)) return VALUE_TRUE;
    if (values_are_ordered(key, best) && !(value_is_number(key) && is_built_in(vm, name)))
        return VALUE_ABSENT;
    int order = value_compare(vm, key, best);
    return value_bool(name->bytes[0] == '<' ? order < 0 : order > 0);
}

static Value extreme_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    List *list = value_as(frame_self(frame), TAG_LIST);
    Symbol *name = symbol_of(vm, operands[EXTREME_OPERATOR]);
    Message *measure = value_as(operands[EXTREME_MEASURE], TAG_MESSAGE);
    size_t index, size;
    if (!list || !name || !operand_as_size(operands[EXTREME_INDEX], &index) ||
        !operand_as_size(operands[EXTREME_SIZE], &size))
        return frame_damaged(vm, frame);
    if (list_size(list) < size) return list_items_moved(vm);
    operands[EXTREME_SIZE] = value_fixnum(list_size(list));
    for (size_t end = index + SLICE_ITEMS; index < end; frame->state = EXTREME_STATE_SCAN) {
        if (!vm_spend(vm, 1)) return VALUE_RAISED;
        if (frame->state == EXTREME_STATE_SCAN) {
            if (index >= list_size(list)) return operands[EXTREME_BEST];
            result = operands[EXTREME_ITEM] = list_at(vm, list, index);
            frame->state = EXTREME_STATE_MEASURE;
            if (measure) return vm_eval_on(vm, measure, result, vm_sender(vm));
        }
        if (frame->state == EXTREME_STATE_MEASURE) {
            Value key = operands[EXTREME_KEY] = result;
            result = beats_plainly(vm, operands, name);
            frame->state = EXTREME_STATE_COMPARE;
            if (result == VALUE_ABSENT) return vm_send(vm, key, name, &operands[EXTREME_BEST_KEY], 1);
        }
        if (value_is_true(result)) {
            operands[EXTREME_BEST] = operands[EXTREME_ITEM];
            operands[EXTREME_BEST_KEY] = operands[EXTREME_KEY];
        }
        operands[EXTREME_INDEX] = value_fixnum(++index);
    }
    return frame_again(vm);
}

static const Native extreme_native = {.name = "extremeOfList",
                                      .states = {"scan", "measure", "compare"},
                                      .operands = EXTREME_OPERANDS,
                                      .step = extreme_step};

static Value start_extreme(Vm *vm, const char *name) {
    Message *measure = vm_argument_count(vm) > 0 ? vm_argument(vm, 0) : NULL;
    Value operands[] = {cell_value(symbol_intern(vm, bytes_of(name))),
                        measure ? cell_value(measure) : VALUE_NIL, value_fixnum(0), value_fixnum(0)};
    return vm_start(vm, &extreme_native, operands, COUNT_OF(operands));
}

SHORT_PRIMITIVE(list_max, start_extreme(vm, ">"))
SHORT_PRIMITIVE(list_min, start_extreme(vm, "<"))

static const Primitive rows[] = {
    ROW("sum", list_sum, "",
        "The items added up; nil if there are none. Numbers do not overflow or round on the way.",
        "list(4, 5) sum", "9"),
    ROW("average", list_average, "", "The sum divided by the size.", "list(4, 5) average", "4.5"),
    ROW("max", list_max, "~measure?",
        "The greatest item, or the one with the greatest measure; nil if there are none. NaN is the "
        "greatest.",
        "list(\"b\", \"aa\") max(size)", "\"aa\""),
    ROW("min", list_min, "~measure?",
        "The least item, or the one with the least measure; nil if there are none.", "list(5, 4, 6) min",
        "4"),
};

const Library list_aggregates_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", rows), {0}},
    .natives = (const Native *const[]){&sum_native, &extreme_native, NULL},
};
