/* The built-in methods that a formula may call. Each is looked up for each row as a send would look it up, so
 * a user's override is noticed. */
#include "core/query/formula.h"

enum {
    NUMBER = 1 << 0, /* a Decimal too */
    TEXT = 1 << 1,
    DATE = 1 << 2,
    NIL = 1 << 3,
    OTHER = 1 << 4,
    ORDERED = NUMBER | TEXT | DATE | NIL,
    ANY = ORDERED | OTHER
};

/* With these kinds of receiver and argument, the method only reads them: it keeps neither, runs no Io, and
 * does not look at its message. Its params refuse a nil, unless `arguments` has NIL. */
static const struct {
    const char *name;
    uint8_t receivers, arguments;
    bool orders;
} pure_methods[] = {
    {"<", ORDERED, ORDERED, true},
    {"<=", ORDERED, ORDERED, true},
    {">", ORDERED, ORDERED, true},
    {">=", ORDERED, ORDERED, true},
    {"==", ANY, ANY, false},
    {"!=", ANY, ANY, false},
    {"isNil", ANY, 0, false},
    {"-", NUMBER | NIL | OTHER, NUMBER, false}, /* `-x` is sent to the context */
#define PURE(name, receivers, arguments)                                                                     \
    { name, receivers, arguments, false }
    PURE("+", NUMBER, NUMBER),
    PURE("*", NUMBER, NUMBER),
    PURE("/", NUMBER, NUMBER),
    PURE("%", NUMBER, NUMBER),
    PURE("**", NUMBER, NUMBER),
    PURE("min", NUMBER, NUMBER),
    PURE("max", NUMBER, NUMBER),
    PURE("between", NUMBER, NUMBER),
    PURE("abs", NUMBER, 0),
    PURE("negate", NUMBER, 0),
    PURE("floor", NUMBER, 0),
    PURE("ceil", NUMBER, 0),
    PURE("round", NUMBER, NUMBER | TEXT | NIL),
    PURE("asDecimal", NUMBER | TEXT, 0),
    PURE("isOdd", NUMBER, 0),
    PURE("isEven", NUMBER, 0),
    PURE("size", TEXT, 0),
    PURE("isEmpty", TEXT, 0),
    PURE("asLowercase", TEXT, 0),
    PURE("asUppercase", TEXT, 0),
    PURE("beginsWithSeq", TEXT, TEXT),
    PURE("endsWithSeq", TEXT, TEXT),
    PURE("containsSeq", TEXT, TEXT),
    PURE("exSlice", TEXT, NUMBER | NIL),
    PURE("year", DATE, 0),
    PURE("month", DATE, 0),
    PURE("day", DATE, 0),
    PURE("hour", DATE, 0),
#undef PURE
};

int pure_method_named(const Symbol *name) {
    for (size_t i = 0; i < COUNT_OF(pure_methods); i++)
        if (bytes_compare(text_bytes(name), bytes_of(pure_methods[i].name)) == 0) return (int)i;
    return -1;
}

static unsigned kind_of(Value value) {
    if (value_is_numeric(value)) return NUMBER;
    return value_tag(value) == TAG_TEXT   ? TEXT
           : value_tag(value) == TAG_DATE ? DATE
           : value == VALUE_NIL           ? NIL
                                          : OTHER;
}

bool method_is_built_in(Value method, const Symbol *name) {
    const CFunction *function = value_as(method, TAG_CFUNCTION);
    return function && (function->object.cell.flags & CELL_BUILTIN) &&
           (function->object.cell.flags & CELL_ACTIVE) && !function->profiled &&
           bytes_compare(bytes_of(function->row->name), text_bytes(name)) == 0;
}

bool step_finds_built_in(Vm *vm, Step *step, Value receiver) {
    Value method = vm_lookup(vm, &receiver, value_cell(step->value), NULL);
    if (LIKELY(method == step->built_in)) return true;
    if (!method_is_built_in(method, value_cell(step->value))) return false;
    step->built_in = method;
    return true;
}

/* A nil that the method cannot take stops the test or term only if it came from the row (hooks.c). */
static Value stop_at_nil(const Evaluation *evaluation, const Step *step, size_t operand) {
    return evaluation->formula->steps[step->operands[operand]].is_of_row ? FORMULA_STOPPED : FORMULA_UNSURE;
}

static bool nil_lacks(Vm *vm, Symbol *name) {
    return vm_lookup(vm, &(Value){VALUE_NIL}, name, NULL) == VALUE_ABSENT &&
           vm_lookup(vm, &(Value){VALUE_NIL}, SYMBOL(vm, forward), NULL) == VALUE_ABSENT;
}

/* For an order between two values that are not of one kind, or are both nil. */
static Value order_apart(const Evaluation *evaluation, const Step *step, Value left, Value right) {
    if (left != VALUE_NIL && right != VALUE_NIL) return FORMULA_UNSURE;
    /* A Sequence has its own `<`, whose params refuse a nil. */
    if (evaluation->is_test && kind_of(left) != TEXT) return VALUE_FALSE;
    return stop_at_nil(evaluation, step, left == VALUE_NIL ? 0 : 1);
}

/* An exception is dropped here: the general path raises it again, with the frames that it should show. */
static Value call(Vm *vm, const CFunction *function, Value *place, size_t count) {
    Value result = cfunction_run(vm, function, place, count);
    if (LIKELY(result != VALUE_RAISED)) return result;
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    return FORMULA_UNSURE;
}

Value step_send(const Evaluation *evaluation, Step *step, Value receiver) {
    Vm *vm = evaluation->vm;
    if (!step_finds_built_in(vm, step, receiver))
        return receiver == VALUE_NIL && nil_lacks(vm, value_cell(step->value))
                   ? stop_at_nil(evaluation, step, 0)
                   : FORMULA_UNSURE;
    const CFunction *function = value_cell(step->built_in);
    size_t count = step->count - 1U;
    if (!(kind_of(receiver) & pure_methods[step->pure_method].receivers) || count > function->most ||
        count < function->required || function->lazy || function->mutates)
        return FORMULA_UNSURE;

    Value place[2 + PRIMITIVE_MAX_PARAMETERS] = {receiver}, *arguments = place + 2;
    for (size_t i = 0; i < count; i++) {
        arguments[i] = step_value(evaluation, step->operands[1 + i]);
        if (is_formula_signal(arguments[i])) return arguments[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (kind_of(arguments[i]) & pure_methods[step->pure_method].arguments) continue;
        return arguments[i] == VALUE_NIL && kind_of(receiver) != OTHER ? stop_at_nil(evaluation, step, 1 + i)
                                                                       : FORMULA_UNSURE;
    }
    if (pure_methods[step->pure_method].orders &&
        (kind_of(receiver) != kind_of(arguments[0]) || receiver == VALUE_NIL))
        return order_apart(evaluation, step, receiver, arguments[0]);
    /* `nil - x` finds the method behind `-x`, which takes no nil of the row as its receiver. */
    if (receiver == VALUE_NIL && pure_methods[step->pure_method].arguments == NUMBER)
        return stop_at_nil(evaluation, step, 0);
    return call(vm, function, place, count);
}
