#include "core/heap/decimal_value.h"

#include "core/heap/decimal128.h"
#include "core/heap/tables.h"

Value value_decimal(Vm *vm, Decimal decimal) {
    BoxedDecimal *box = heap_allocate(vm, TAG_DECIMAL, sizeof *box);
    box->shape = vm->tables->decimal_shape;
    box->decimal = decimal;
    return cell_value(box);
}

int decimal_compare(Decimal left, Decimal right) {
    if (left.exponent == right.exponent)
        return (left.coefficient > right.coefficient) - (left.coefficient < right.coefficient);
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

int numeric_compare(Value left, Value right) {
    if (!value_is_decimal(left) && !value_is_decimal(right)) return number_compare(left, right);
    if (value_is_float(right)) return compare_with_double(decimal_of(left), double_of(right));
    if (value_is_float(left)) return -compare_with_double(decimal_of(right), double_of(left));
    return decimal_compare(decimal_of(left), decimal_of(right));
}
