/* List's `sum` and `average`. Numbers add up in a NumberSum; any other items are sent `+`. */
#include "core/lib/collections/sliced.h"
#include "core/lib/libraries.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/number.h"

enum { SUM_SO_FAR, SUM_INDEX, SUM_IS_AVERAGE, SUM_OPERANDS };
enum { SUM_STATE_SCAN, SUM_STATE_REDUCE };

static bool numbers_add_plainly(Vm *vm, Symbol *plus) {
    LibraryEntry entry;
    return library_entry_of(vm, object_lookup(vm, value_fixnum(0), plus, LOOKUP_ALL, NULL), &entry) &&
           strcmp(entry.row->name, "+") == 0;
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
    if (!numbers_add_plainly(vm, plus)) return reduce_with(vm, frame, plus);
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

static const Primitive rows[] = {
    ROW("sum", list_sum, "",
        "The items added up; nil if there are none. Numbers do not overflow or round on the way.",
        "list(4, 5) sum", "9"),
    ROW("average", list_average, "", "The sum divided by the size.", "list(4, 5) average", "4.5"),
};

const Library list_sum_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(LIST, "list", rows), {0}},
    .natives = (const Native *const[]){&sum_native, NULL},
};
