#include "core/types/arithmetic.h"

#include "core/heap/hooks.h"
#include "core/types/number.h"
#include "core/types/sequence_items.h"

static bool both_integers(Value left, Value right) {
    return value_is_integer(left) && value_is_integer(right);
}

Value numbers_add(Vm *vm, Value left, Value right) {
    int64_t sum;
    if (both_integers(left, right) && !__builtin_add_overflow(integer_of(left), integer_of(right), &sum))
        return value_integer(vm, sum);
    return value_float(vm, double_of(left) + double_of(right));
}

Value numbers_subtract(Vm *vm, Value left, Value right) {
    int64_t rest;
    if (both_integers(left, right) && !__builtin_sub_overflow(integer_of(left), integer_of(right), &rest))
        return value_integer(vm, rest);
    return value_float(vm, double_of(left) - double_of(right));
}

Value numbers_multiply(Vm *vm, Value left, Value right) {
    int64_t product;
    if (both_integers(left, right) && !__builtin_mul_overflow(integer_of(left), integer_of(right), &product))
        return value_integer(vm, product);
    return value_float(vm, double_of(left) * double_of(right));
}

Value number_negated(Vm *vm, Value number) {
    return numbers_multiply(vm, number, value_fixnum(-1));
}

Value numbers_divide(Vm *vm, Value left, Value right) {
    if (both_integers(left, right)) {
        int64_t dividend = integer_of(left), divisor = integer_of(right);
        if (divisor == -1) return number_negated(vm, left);
        if (divisor != 0 && dividend % divisor == 0) return value_integer(vm, dividend / divisor);
    }
    return value_float(vm, double_of(left) / double_of(right));
}

Value numbers_remainder(Vm *vm, Value left, Value right) {
    if (!both_integers(left, right) || integer_of(right) == 0)
        return value_float(vm, (double)fmodl(item_of(left), item_of(right)));
    return value_integer(vm, integer_of(right) == -1 ? 0 : integer_of(left) % integer_of(right));
}

/* False on overflow. */
static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent >>= 1) {
        if ((exponent & 1) && __builtin_mul_overflow(*result, base, result)) return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
    }
    return true;
}

Value numbers_power(Vm *vm, Value base, Value exponent) {
    int64_t exact;
    if (both_integers(base, exponent) && integer_of(exponent) >= 0 &&
        integer_power(integer_of(base), integer_of(exponent), &exact))
        return value_integer(vm, exact);
    return value_float(vm, pow(double_of(base), double_of(exponent)));
}

bool number_bits(Vm *vm, Value number, int64_t *bits) {
    *bits = number_truncated(number);
    if (value_is_integer(number) || (double_of(number) >= -0x1p63 && double_of(number) < 0x1p63)) return true;
    char digits[NUMBER_TEXT_SIZE];
    vm_raise(vm, "bit operators need a signed 64-bit integer, not %s", number_format(number, digits).data);
    return false;
}

Value numbers_combine_bits(Vm *vm, Value left, Value right, BitOperation operation) {
    int64_t one, other;
    if (!number_bits(vm, left, &one) || !number_bits(vm, right, &other)) return VALUE_RAISED;
    return value_integer(vm, operation == BITS_AND  ? one & other
                             : operation == BITS_OR ? one | other
                                                    : one ^ other);
}

Value number_shifted(Vm *vm, Value number, int64_t places) {
    int64_t bits;
    if (!number_bits(vm, number, &bits)) return VALUE_RAISED;
    if (places < 0) return value_integer(vm, bits >> (places < -63 ? 63 : -places));
    if (places > 63)
        return vm_raise(vm, "a shift left by more than 63 places loses every bit; multiply by a power of 2");
    return value_integer(vm, (int64_t)((uint64_t)bits << places));
}
