#include "core/heap/decimal_value.h"

#include "core/heap/decimal128.h"
#include "core/heap/tables.h"

Value value_decimal(Vm *vm, Decimal decimal) {
    BoxedDecimal *box = heap_allocate(vm, TAG_DECIMAL, sizeof *box);
    box->shape = vm->tables->decimal_shape;
    box->decimal = decimal;
    return cell_value(box);
}

/* Gives it more places, where that surely fits. Amounts then compare as integers, at a tenth of the cost. */
static void widen(Decimal *decimal, int exponent) {
    enum { MOST_STEPS = 18 };
    int steps = decimal->exponent - exponent;
    if (steps > 0 && steps <= MOST_STEPS && decimal->coefficient == (int64_t)decimal->coefficient)
        *decimal = (Decimal){decimal->coefficient * power_of_ten(steps), exponent};
}

int decimal_compare(Decimal left, Decimal right) {
    Decimal a = left, b = right;
    widen(&a, b.exponent);
    widen(&b, a.exponent);
    if (a.exponent == b.exponent) return (a.coefficient > b.coefficient) - (a.coefficient < b.coefficient);
    _IDEC_flags flags = 0;
    BID_UINT128 one = decimal_to_bid(left), other = decimal_to_bid(right);
    return bid128_quiet_less(one, other, &flags) ? -1 : bid128_quiet_greater(one, other, &flags);
}

double decimal_floor_double(Decimal decimal) {
    _IDEC_flags flags = 0;
    return bid128_to_binary64(decimal_to_bid(decimal), BID_ROUNDING_DOWN, &flags);
}

static int compare_with_double(Decimal decimal, double real) {
    int64_t integer;
    if (decimal_as_integer(decimal, &integer)) return integer_compare_with_double(integer, real);
    return decimal_floor_double(decimal) >= real ? 1 : -1;
}

int compare_with_decimal(Value left, Value right) {
    if (value_is_float(right)) return compare_with_double(decimal_of(left), double_of(right));
    if (value_is_float(left)) return -compare_with_double(decimal_of(right), double_of(left));
    return decimal_compare(decimal_of(left), decimal_of(right));
}
