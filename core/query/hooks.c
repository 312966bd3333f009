/* Changes how nil, unbound slots and comparisons behave while Io code runs for a query's row. The evaluator
 * and the library call these hooks. */
#include "core/eval/query_hooks.h"

#include "core/class/rule_hooks.h"
#include "core/query/parts.h"

bool query_reads_unbound_as_nil(Vm *vm) {
    const Tuple *run;
    RowWork work = run_row_work(vm, &run);
    /* A virtual slot whose getter reads an unbound slot is itself unbound. */
    return work == WORK_TEST || work == WORK_TERM;
}

/* The messages whose result is the running message's receiver. */
static Span receiver_span(Vm *vm) {
    Span span = {vm_message(vm), vm_message(vm)};
    for (Message *before; span.first->previous && vm_spend(vm, 1); span.first = before) {
        before = value_as(vm_resolve(vm, span.first->previous), TAG_MESSAGE);
        if (!before || message_is_end_of_line(before)) break;
    }
    return span;
}

static Span argument_span(Vm *vm, size_t index) {
    return (Span){vm_argument(vm, index), NULL};
}

/* For a summary of a collection: whether the span names something that this scope, or else the item, has. */
static bool names_item(Vm *vm, Span span, Locals *scope, Value item) {
    Tuple *names = tuple_new(vm, 0);
    span_row_names(vm, NULL, span, names);
    for (size_t i = 0; i < names->count; i++) {
        Symbol *name = tuple_name(vm, names, i);
        if (scope ? object_get(vm, &scope->object, name) != VALUE_ABSENT : item_has_name(vm, item, name))
            return true;
    }
    return false;
}

/* Whether the span's value comes from the row, in the query's own expression or in a method of the row. Only
 * then is nil tolerated. A nil from anywhere else, such as a variable of the caller, raises as usual. */
static bool comes_from_row(Vm *vm, const Tuple *run, Span span) {
    Value row = tuple_at(vm, run, RUN_ROW), context = cell_value(vm_sender(vm));
    const Class *class =
        tuple_has(run, RUN_ITEMS) ? NULL : layout_class(vm, instance_place(vm, value_cell(row)).layout);
    for (Locals *locals; (locals = value_as(context, TAG_LOCALS)) != NULL && vm_spend(vm, 1);
         context = vm_resolve(vm, locals->outer))
        if (object_get(vm, &locals->object, SYMBOL(vm, thisRow)) == row)
            return class ? span_row_names(vm, class, span, NULL) > 0 : names_item(vm, span, locals, row);
    if (context != row || !span.first) return false;
    if (span.first->name == SYMBOL(vm, self)) return true;
    return class ? span_row_names(vm, class, span, NULL) > 0 : names_item(vm, span, NULL, row);
}

static bool stops_at(Vm *vm, const Tuple *run, Span span) {
    if (!comes_from_row(vm, run, span)) return false;
    vm_stop(vm, STOP_RAISE, tuple_at(vm, run, RUN_NIL_STOP));
    return true;
}

/* Refuses to order values of different kinds. Io orders any two values, by kind first, so `born year >
 * "1990"` would silently be false for every row, and `1 < age < 9` true. */
static Value refuse_mixed_order(Vm *vm, const Tuple *run, Value left, Value right) {
    if (!comes_from_row(vm, run, receiver_span(vm)) && !comes_from_row(vm, run, argument_span(vm, 0)))
        return VALUE_ABSENT;
    bool is_chained = left == VALUE_TRUE || left == VALUE_FALSE;
    return vm_raise(vm, "this query orders %s against %s, but %s and %s have no order in common%s",
                    value_label(vm, left), value_label(vm, right),
                    is_chained ? "a boolean" : type_label(vm, left), type_label(vm, right),
                    is_chained ? "; for a < x < b, write a < x and x < b" : "");
}

Value query_order(Vm *vm, Value left, Value right) {
    bool has_nil = left == VALUE_NIL || right == VALUE_NIL;
    if (!has_nil && values_are_one_kind(left, right)) return VALUE_ABSENT;
    const Tuple *run;
    RowWork work = run_row_work(vm, &run);
    /* The library's own methods, such as a List's `max`, rely on the total order. */
    if ((work != WORK_TEST && work != WORK_TERM) || (vm_message(vm)->object.cell.flags & CELL_BUILTIN))
        return VALUE_ABSENT;
    if (!has_nil) return refuse_mixed_order(vm, run, left, right);
    bool stops =
        work == WORK_TERM && stops_at(vm, run, left == VALUE_NIL ? receiver_span(vm) : argument_span(vm, 0));
    return stops ? VALUE_RAISED : VALUE_FALSE;
}

bool query_stops_at_nil_receiver(Vm *vm) {
    const Tuple *run;
    return run_row_work(vm, &run) != WORK_NONE && stops_at(vm, run, receiver_span(vm));
}

bool query_stops_at_nil_argument(Vm *vm, size_t index) {
    const Tuple *run;
    return run_row_work(vm, &run) != WORK_NONE && stops_at(vm, run, argument_span(vm, index));
}

bool query_stops_at_unseen_row(Vm *vm) {
    const Tuple *run;
    if (run_row_work(vm, &run) == WORK_NONE) return false;
    vm_stop(vm, STOP_RAISE, tuple_at(vm, run, RUN_NIL_STOP));
    return true;
}
