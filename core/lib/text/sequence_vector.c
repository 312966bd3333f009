/* Sequences as rows of numbers: arithmetic item by item, sums and extremes. */
#include <math.h>

#include "core/lib/rows.h"
#include "core/types/sequence_items.h"

typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, GREATER, LESSER, EITHER } Operation;

/* Floating items are computed as doubles, since a wider type would round twice. */
static Item operate(Operation operation, Item left, Item right, bool floating) {
    switch (operation) {
    case ADD: return floating ? (double)left + (double)right : left + right;
    case SUBTRACT: return floating ? (double)left - (double)right : left - right;
    case MULTIPLY: return floating ? (double)left * (double)right : left * right;
    case DIVIDE: return floating ? (double)left / (double)right : left / right;
    case POWER: return floating ? pow((double)left, (double)right) : powl(left, right);
    case GREATER: return item_compare(right, left) > 0 ? right : left;
    case LESSER: return item_compare(right, left) < 0 ? right : left;
    default: return left != 0 || right != 0;
    }
}

/* What is done to each item: `function` if there is one, else `operation` with a number or with the item at
 * the same place in a sequence. */
typedef struct {
    long double (*function)(long double);
    Operation operation;
    Value operand;
} Change;

/* Computes each new item and stores it in `numbers`. If `numbers` is NULL, only checks that each fits. */
static bool change_items(Vm *vm, Items items, Change change, char *numbers) {
    bool paired = value_is_sequence(change.operand);
    Items others = paired ? sequence_items(change.operand) : items;
    Item other = value_is_number(change.operand) ? item_of(change.operand) : 0;
    for (size_t offset = 0, read = 0; offset < items.size; offset += form_width(items.form)) {
        if (paired ? !items_next(vm, others, &read, &other) : !vm_spend(vm, change.function ? 4 : 1))
            return false;
        Item item = item_load(items.data + offset, items.form);
        item = change.function ? change.function(item)
                               : operate(change.operation, item, other, form_is_float(items.form));
        if (numbers)
            item_store(numbers + offset, items.form, item);
        else if (!item_check(vm, item, items.form))
            return false;
    }
    return true;
}

/* Integers are all checked first, so that an exception leaves them as they were. */
static Value change_in_place(Vm *vm, Value self, Change change) {
    if (sequence_is_text(self))
        return vm_raise(vm, "arithmetic needs a sequence of numbers, not text; `..` joins text");
    if (value_is_sequence(change.operand) && !sequences_pair_up(vm, self, change.operand))
        return VALUE_RAISED;
    Items items = sequence_items(self);
    if (!form_is_float(items.form) && !change_items(vm, items, change, NULL)) return VALUE_RAISED;
    char *numbers = buffer_reserve(vm, self, items.size);
    return numbers && change_items(vm, sequence_items(self), change, numbers) ? self : VALUE_RAISED;
}

static Value combine(Vm *vm, Value self, Value operand, Operation operation) {
    if (!value_is_number(operand) && !value_is_sequence(operand))
        return vm_raise(vm, "the operand must be a Number or a Sequence, not %s",
                        value_type_name(vm, operand));
    return change_in_place(vm, self, (Change){.operation = operation, .operand = operand});
}

static Value combine_copy(Vm *vm, Value self, Value operand, Operation operation) {
    return combine(vm, buffer_from(vm, sequence_items(self)), operand, operation);
}

SHORT_PRIMITIVE(vector_add, combine(vm, self, args[0], ADD))
SHORT_PRIMITIVE(vector_subtract, combine(vm, self, args[0], SUBTRACT))
SHORT_PRIMITIVE(vector_multiply, combine(vm, self, args[0], MULTIPLY))
SHORT_PRIMITIVE(vector_divide, combine(vm, self, args[0], DIVIDE))
SHORT_PRIMITIVE(vector_raise, combine(vm, self, args[0], POWER))
SHORT_PRIMITIVE(vector_sum_with, combine_copy(vm, self, args[0], ADD))
SHORT_PRIMITIVE(vector_difference, combine_copy(vm, self, args[0], SUBTRACT))
SHORT_PRIMITIVE(vector_product_with, combine_copy(vm, self, args[0], MULTIPLY))
SHORT_PRIMITIVE(vector_quotient, combine_copy(vm, self, args[0], DIVIDE))
SHORT_PRIMITIVE(vector_power, combine_copy(vm, self, args[0], POWER))
SHORT_PRIMITIVE(vector_keep_greater, combine(vm, self, args[0], GREATER))
SHORT_PRIMITIVE(vector_keep_lesser, combine(vm, self, args[0], LESSER))
SHORT_PRIMITIVE(vector_logical_or, combine(vm, self, args[0], EITHER))
SHORT_PRIMITIVE(vector_negate, combine(vm, self, value_fixnum(-1), MULTIPLY))
SHORT_PRIMITIVE(vector_square, combine(vm, self, self, MULTIPLY))

static Value transform(Vm *vm, Value self, long double (*function)(long double)) {
    return change_in_place(vm, self, (Change){.function = function, .operand = VALUE_NIL});
}

SHORT_PRIMITIVE(vector_abs, transform(vm, self, fabsl))
SHORT_PRIMITIVE(vector_ceil, transform(vm, self, ceill))
SHORT_PRIMITIVE(vector_floor, transform(vm, self, floorl))
SHORT_PRIMITIVE(vector_sqrt, transform(vm, self, sqrtl))
SHORT_PRIMITIVE(vector_log, transform(vm, self, logl))
SHORT_PRIMITIVE(vector_log10, transform(vm, self, log10l))
SHORT_PRIMITIVE(vector_sin, transform(vm, self, sinl))
SHORT_PRIMITIVE(vector_cos, transform(vm, self, cosl))
SHORT_PRIMITIVE(vector_tan, transform(vm, self, tanl))
SHORT_PRIMITIVE(vector_asin, transform(vm, self, asinl))
SHORT_PRIMITIVE(vector_acos, transform(vm, self, acosl))
SHORT_PRIMITIVE(vector_atan, transform(vm, self, atanl))
SHORT_PRIMITIVE(vector_sinh, transform(vm, self, sinhl))
SHORT_PRIMITIVE(vector_cosh, transform(vm, self, coshl))
SHORT_PRIMITIVE(vector_tanh, transform(vm, self, tanhl))

/* All the items under one operation; `if_empty` if there are none. */
static Value fold(Vm *vm, Value self, Operation operation, Item if_empty) {
    Items items = sequence_items(self);
    size_t offset = 0;
    Item total = if_empty, item;
    if (items_next(vm, items, &offset, &total))
        while (items_next(vm, items, &offset, &item))
            total = operate(operation, total, item, form_is_float(items.form));
    bool gives_item = operation == GREATER || operation == LESSER;
    return gives_item ? item_value_exactly(vm, total, items.form) : item_value(vm, total, items.form);
}

/* The sum of the products of the items in pairs or, for a distance, of the squares of their differences. */
static double paired_sum(Vm *vm, Value left, Value right, bool of_differences) {
    Items lefts = sequence_items(left), rights = sequence_items(right);
    NumberSum total = {0};
    Item one, other;
    for (size_t i = 0, j = 0; items_next(vm, lefts, &i, &one) && items_next(vm, rights, &j, &other);) {
        if (of_differences) one = other = one - other;
        number_sum_add_double(&total, (double)one * (double)other);
    }
    return double_of(number_sum_result(vm, &total));
}

static NumberSum sum_of(Vm *vm, Value self) {
    Items items = sequence_items(self);
    NumberSum sum = {0};
    Item item;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);) {
        if (form_is_float(items.form))
            number_sum_add_double(&sum, (double)item);
        else
            sum.integers += (__int128)item;
    }
    return sum;
}

static double mean_square(Vm *vm, Value self) {
    return paired_sum(vm, self, self, false) / (double)sequence_length(self);
}

SHORT_PRIMITIVE(vector_sum, number_sum_result(vm, (NumberSum[]){sum_of(vm, self)}))
SHORT_PRIMITIVE(vector_product, fold(vm, self, MULTIPLY, 1))
SHORT_PRIMITIVE(vector_max, fold(vm, self, GREATER, 0))
SHORT_PRIMITIVE(vector_min, fold(vm, self, LESSER, 0))
SHORT_PRIMITIVE(vector_mean,
                sequence_length(self) == 0
                    ? value_float(vm, NAN)
                    : number_sum_average(vm, (NumberSum[]){sum_of(vm, self)}, (int64_t)sequence_length(self)))
SHORT_PRIMITIVE(vector_mean_square, value_float(vm, mean_square(vm, self)))
SHORT_PRIMITIVE(vector_root_mean_square, value_float(vm, sqrt(mean_square(vm, self))))
SHORT_PRIMITIVE(vector_dot_product, sequences_pair_up(vm, self, args[0])
                                        ? value_float(vm, paired_sum(vm, self, args[0], false))
                                        : VALUE_RAISED)
SHORT_PRIMITIVE(vector_distance, sequences_pair_up(vm, self, args[0])
                                     ? value_float(vm, sqrt(paired_sum(vm, self, args[0], true)))
                                     : VALUE_RAISED)
SHORT_PRIMITIVE(vector_is_zero, value_bool(double_of(fold(vm, self, EITHER, 0)) == 0))
SHORT_PRIMITIVE(vector_normalize,
                combine(vm, self, value_float(vm, sqrt(paired_sum(vm, self, self, false))), DIVIDE))

static Value fill(Vm *vm, Value self, Item first, Item step) {
    size_t length = sequence_length(self);
    if (length > 0 && !item_check(vm, first + step * (length - 1), sequence_items(self).form))
        return VALUE_RAISED;
    for (size_t index = 0; index < sequence_length(self) && vm_spend(vm, 1); index++)
        if (buffer_put(vm, self, index, first + step * index) == VALUE_RAISED) return VALUE_RAISED;
    return self;
}

SHORT_PRIMITIVE(vector_zero, fill(vm, self, 0, 0))
SHORT_PRIMITIVE(vector_range_fill, fill(vm, self, 0, 1))
SHORT_PRIMITIVE(vector_fill_with_double, fill(vm, self, item_of(args[0]), 0))
SHORT_PRIMITIVE(vector_fill_with_long, fill(vm, self, truncl(item_of(args[0])), 0))

static Value vector_set(Vm *vm, Value self, const Value *args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!value_is_number(args[i]))
            return vm_raise(vm, "a vector holds numbers, not %s", value_type_name(vm, args[i]));
        if (!item_check(vm, item_of(args[i]), sequence_items(self).form)) return VALUE_RAISED;
    }
    for (size_t i = 0; i < count; i++)
        if (buffer_put(vm, self, i, item_of(args[i])) == VALUE_RAISED) return VALUE_RAISED;
    return self;
}

static Value coordinate(Vm *vm, Value self, size_t index) {
    Items items = sequence_items(self);
    size_t offset = sequence_offset(vm, self, index);
    Item item;
    return items_next(vm, items, &offset, &item) ? item_value_exactly(vm, item, items.form) : value_fixnum(0);
}

SHORT_PRIMITIVE(vector_new, vector_set(vm, buffer_from(vm, (Items){"", 0, FORM_FLOAT32}), args, count))
SHORT_PRIMITIVE(vector_x, coordinate(vm, self, 0))
SHORT_PRIMITIVE(vector_y, coordinate(vm, self, 1))
SHORT_PRIMITIVE(vector_z, coordinate(vm, self, 2))
SHORT_PRIMITIVE(vector_set_x, buffer_put(vm, self, 0, item_of(args[0])))
SHORT_PRIMITIVE(vector_set_y, buffer_put(vm, self, 1, item_of(args[0])))
SHORT_PRIMITIVE(vector_set_z, buffer_put(vm, self, 2, item_of(args[0])))

/* An unsigned number that orders as item_compare does. */
static uint64_t sort_key(const char *place, Form form, size_t width) {
    uint64_t bits = 0, sign = UINT64_C(1) << (8 * width - 1);
    memcpy(&bits, place, width);
    if (!form_is_float(form)) return form >= FORM_INT8 ? bits ^ sign : bits;
    uint64_t infinity = form == FORM_FLOAT32 ? 0x7f800000 : UINT64_C(0x7ff) << 52, magnitude = bits & ~sign;
    return magnitude > infinity ? UINT64_MAX : bits & sign ? sign - magnitude : sign + magnitude;
}

/* One pass of a radix sort. qsort could not be stopped once the budget is spent. */
static void sort_by_byte(Vm *vm, Items items, char *sorted, unsigned shift) {
    size_t width = form_width(items.form), places[UINT8_MAX + 2] = {0};
    for (size_t at = 0; at < items.size && vm_spend(vm, 1); at += width)
        places[(uint8_t)(sort_key(items.data + at, items.form, width) >> shift) + 1] += width;
    for (size_t byte = 1; byte <= UINT8_MAX; byte++) places[byte] += places[byte - 1];
    for (size_t at = 0; at < items.size && vm_spend(vm, 1); at += width) {
        size_t *place = &places[(uint8_t)(sort_key(items.data + at, items.form, width) >> shift)];
        memcpy(sorted + *place, items.data + at, width);
        *place += width;
    }
}

static Value vector_sort(Vm *vm, Value self, const Value *args, size_t count) {
    Form form = sequence_items(self).form;
    Items items = items_converted(vm, sequence_items(self), form_is_text(form) ? FORM_UINT32 : form);
    if (!heap_can_allocate(vm, items.size, 1)) return VALUE_RAISED;
    char *copies[] = {blob_new(vm, items.size)->bytes, blob_new(vm, items.size)->bytes};
    for (unsigned byte = 0; byte < form_width(items.form); byte++) {
        sort_by_byte(vm, items, copies[byte % 2], 8 * byte);
        if (vm_faulted(vm)) return VALUE_RAISED;
        items.data = copies[byte % 2];
    }
    return buffer_assign(vm, self, items_converted(vm, items, form));
}

/* Whether the order of the two is from `least` to `greatest`; for two vectors, that of each pair of items. */
static Value is_ordered(Vm *vm, Value self, Value other, int least, int greatest) {
    Items lefts = sequence_read(vm, self), rights = sequence_items(other);
    if (!form_is_vector(lefts.form) || !form_is_vector(rights.form)) {
        int order = sequence_compare(vm, self, other);
        order = (order > 0) - (order < 0);
        return value_bool(order >= least && order <= greatest);
    }
    if (!sequences_pair_up(vm, self, other)) return VALUE_RAISED;
    Item left, right;
    for (size_t i = 0, j = 0; items_next(vm, lefts, &i, &left) && items_next(vm, rights, &j, &right);)
        if (isunordered(left, right) || item_compare(left, right) < least ||
            item_compare(left, right) > greatest)
            return VALUE_FALSE;
    return VALUE_TRUE;
}

SHORT_PRIMITIVE(sequence_less, is_ordered(vm, self, args[0], -1, -1))
SHORT_PRIMITIVE(sequence_at_most, is_ordered(vm, self, args[0], -1, 0))
SHORT_PRIMITIVE(sequence_greater, is_ordered(vm, self, args[0], 1, 1))
SHORT_PRIMITIVE(sequence_at_least, is_ordered(vm, self, args[0], 0, 1))

// clang-format off
static const Primitive arithmetic[] = {
    ROW("<", sequence_less, "other: text", "Whether it sorts first; of two vectors, whether every item is less.",
        "\"a\" < \"b\"", "true"),
    ROW("<=", sequence_at_most, "other: text", "As `<`, or equal.", "\"a\" <= \"a\"", "true"),
    ROW(">", sequence_greater, "other: text", "Whether it sorts last; of two vectors, whether every item is greater.",
        "vector(3, 1) > vector(2, 2)", "false"),
    ROW(">=", sequence_at_least, "other: text", "As `>`, or equal.", "\"b\" >= \"a\"", "true"),
    ROW("+", vector_sum_with, "operand", "A copy with a number, or a vector's items, added to its items.",
        "vector(1, 2) + vector(3, 4)", "vector(4, 6)"),
    ROW("-", vector_difference, "operand", "As `+`, subtracting.", "vector(1, 2) - 1", "vector(0, 1)"),
    ROW("*", vector_product_with, "operand", "As `+`, multiplying.", "vector(1, 2) * 3", "vector(3, 6)"),
    ROW("/", vector_quotient, "operand", "As `+`, dividing.", "vector(1, 2) / 2", "vector(0.5, 1)"),
    ROW("**", vector_power, "operand", "As `+`, raising to a power.", "vector(2, 3) ** 2", "vector(4, 9)"),
    MUTATING_ROW("+=", vector_add, "operand", "As `+`, in place.", "vector(1, 2) +=(1)", "vector(2, 3)"),
    MUTATING_ROW("addEquals", vector_add, "operand", "The same as `+=`.", "vector(1) addEquals(vector(2))", "vector(3)"),
    MUTATING_ROW("-=", vector_subtract, "operand", "As `-`, in place.", "vector(1, 2) -=(1)", "vector(0, 1)"),
    MUTATING_ROW("*=", vector_multiply, "operand", "As `*`, in place.", "vector(1, 2) *=(2)", "vector(2, 4)"),
    MUTATING_ROW("/=", vector_divide, "operand", "As `/`, in place.", "vector(2, 4) /=(2)", "vector(1, 2)"),
    MUTATING_ROW("**=", vector_raise, "operand", "As `**`, in place.", "vector(2, 3) **=(2)", "vector(4, 9)"),
    MUTATING_ROW("Max", vector_keep_greater, "operand", "Keeps the greater of each item and the operand's.",
                 "vector(1, 5) Max(vector(3, 3))", "vector(3, 5)"),
    MUTATING_ROW("Min", vector_keep_lesser, "operand", "Keeps the lesser of each item and the operand's.",
                 "vector(1, 5) Min(vector(3, 3))", "vector(1, 3)"),
    MUTATING_ROW("logicalOr", vector_logical_or, "other: text", "Sets each item to 1 if it or the other's is not 0.",
                 "vector(0, 0, 7) logicalOr(vector(0, 2, 0))", "vector(0, 1, 1)"),
    MUTATING_ROW("negate", vector_negate, "", "Changes each item's sign.", "vector(1, -2) negate", "vector(-1, 2)"),
    MUTATING_ROW("square", vector_square, "", "Squares each item.", "vector(2, 3) square", "vector(4, 9)"),
    MUTATING_ROW("abs", vector_abs, "", "Drops each item's sign.", "vector(-2) abs", "vector(2)"),
    MUTATING_ROW("ceil", vector_ceil, "", "Rounds each item up.", "vector(1.5) ceil", "vector(2)"),
    MUTATING_ROW("floor", vector_floor, "", "Rounds each item down.", "vector(1.5) floor", "vector(1)"),
    MUTATING_ROW("sqrt", vector_sqrt, "", "Takes each item's square root.", "vector(9) sqrt", "vector(3)"),
    MUTATING_ROW("log", vector_log, "", "Takes each item's natural logarithm.", "vector(1) log", "vector(0)"),
    MUTATING_ROW("log10", vector_log10, "", "Takes each item's logarithm to base 10.", "vector(100) log10", "vector(2)"),
    MUTATING_ROW("sin", vector_sin, "", "Takes each item's sine.", "vector(1) sin", "vector(1 sin)"),
    MUTATING_ROW("cos", vector_cos, "", "Takes each item's cosine.", "vector(0) cos", "vector(1)"),
    MUTATING_ROW("tan", vector_tan, "", "Takes each item's tangent.", "vector(1) tan", "vector(1 tan)"),
    MUTATING_ROW("asin", vector_asin, "", "Takes each item's arc sine.", "vector(1) asin", "vector(1 asin)"),
    MUTATING_ROW("acos", vector_acos, "", "Takes each item's arc cosine.", "vector(1) acos", "vector(0)"),
    MUTATING_ROW("atan", vector_atan, "", "Takes each item's arc tangent.", "vector(1) atan", "vector(1 atan)"),
    MUTATING_ROW("sinh", vector_sinh, "", "Takes each item's hyperbolic sine.", "vector(2 log) sinh", "vector(0.75)"),
    MUTATING_ROW("cosh", vector_cosh, "", "Takes each item's hyperbolic cosine.", "vector(0) cosh", "vector(1)"),
    MUTATING_ROW("tanh", vector_tanh, "", "Takes each item's hyperbolic tangent.", "vector(99) tanh", "vector(1)"),
    MUTATING_ROW("normalize", vector_normalize, "", "Scales it to a length of 1.", "vector(3, 4) normalize",
                 "vector(0.6, 0.8)"),
    MUTATING_ROW("sort", vector_sort, "", "Sorts the items.", "\"cab\" asMutable sort", "\"abc\""),
    MUTATING_ROW("zero", vector_zero, "", "Sets every item to 0.", "vector(1, 2) zero", "vector(0, 0)"),
    MUTATING_ROW("rangeFill", vector_range_fill, "", "Sets each item to its index.", "vector(7, 7) rangeFill",
                 "vector(0, 1)"),
    MUTATING_ROW("setItemsToDouble", vector_fill_with_double, "item: number", "Sets every item to a number.",
                 "vector(1, 2) setItemsToDouble(0.5)", "vector(0.5, 0.5)"),
    MUTATING_ROW("setItemsToLong", vector_fill_with_long, "item: number", "Sets every item to a number's whole part.",
                 "vector(1, 2) setItemsToLong(7.5)", "vector(7, 7)"),
    MUTATING_ROW("set", vector_set, "items...", "Sets the first items.", "vector(1, 2, 3) set(8, 9)", "vector(8, 9, 3)"),
    MUTATING_ROW("setX", vector_set_x, "item: number", "Sets the first item.", "vector(1, 2) setX(9)", "vector(9, 2)"),
    MUTATING_ROW("setY", vector_set_y, "item: number", "Sets the second item.", "vector(1, 2) setY(9)", "vector(1, 9)"),
    MUTATING_ROW("setZ", vector_set_z, "item: number", "Sets the third item.", "vector(1) setZ(9)", "vector(1, 0, 9)"),
    ROW("x", vector_x, "", "The first item, or 0.", "vector(4, 5) x", "4"),
    ROW("y", vector_y, "", "The second item, or 0.", "vector(4, 5) y", "5"),
    ROW("z", vector_z, "", "The third item, or 0.", "vector(4, 5) z", "0"),
    ROW("sum", vector_sum, "", "The sum of the items.", "vector(2, 3) sum", "5"),
    ROW("product", vector_product, "", "The product of the items.", "vector(2, 3) product", "6"),
    ROW("max", vector_max, "", "The greatest item, or 0.", "vector(2, 3) max", "3"),
    ROW("min", vector_min, "", "The least item, or 0.", "vector(2, 3) min", "2"),
    ROW("mean", vector_mean, "", "The average item.", "vector(2, 3) mean", "2.5"),
    ROW("meanSquare", vector_mean_square, "", "The average of the squares.", "vector(1, 7) meanSquare", "25"),
    ROW("rootMeanSquare", vector_root_mean_square, "", "The square root of `meanSquare`.",
        "vector(1, 7) rootMeanSquare", "5"),
    ROW("dotProduct", vector_dot_product, "other: text", "The sum of the items' products.",
        "vector(1, 2) dotProduct(vector(3, 4))", "11"),
    ROW("distanceTo", vector_distance, "other: text", "The distance between two points.",
        "vector(1, 1) distanceTo(vector(4, 5))", "5"),
    ROW("isZero", vector_is_zero, "", "Whether every item is 0.", "vector(0, 0) isZero", "true"),
};

static const Primitive making[] = {
    ROW("vector", vector_new, "items...", "A Vector: a mutable Sequence of float32.", "vector(1, 2) itemType",
        "\"float32\""),
};
// clang-format on

static void vector_start(Vm *vm) {
    ((Buffer *)vm->builtins[BUILTIN_VECTOR])->form = FORM_FLOAT32;
}

const Library sequence_vector_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", arithmetic),
                                       PRIMITIVE_TABLE(CORE, NULL, making),
                                       {0}},
    .start = vector_start,
};
