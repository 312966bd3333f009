/* Decimals lie far inside the exponents of decimal128, so one operation neither overflows nor underflows
 * there. decimal_fit then judges the range. */
#include "core/types/decimal_arithmetic.h"

#include <stdio.h>

#include "core/heap/decimal128.h"
#include "core/heap/hooks.h"
#include "core/types/number.h"

static DecimalFault fitted(BID_UINT128 bid, Decimal *result) {
    *result = decimal_from_bid(bid);
    return decimal_fit(result);
}

static DecimalFault exactly(BID_UINT128 (*operate)(BID_UINT128, BID_UINT128, _IDEC_round, _IDEC_flags *),
                            Decimal left, Decimal right, Decimal *result) {
    _IDEC_flags flags = 0;
    BID_UINT128 bid = operate(decimal_to_bid(left), decimal_to_bid(right), BID_ROUNDING_TO_NEAREST, &flags);
    return flags & BID_INEXACT_EXCEPTION ? DECIMAL_TOO_PRECISE : fitted(bid, result);
}

DecimalFault decimal_add(Decimal left, Decimal right, Decimal *result) {
    return exactly(bid128_add, left, right, result);
}

DecimalFault decimal_subtract(Decimal left, Decimal right, Decimal *result) {
    return exactly(bid128_sub, left, right, result);
}

DecimalFault decimal_multiply(Decimal left, Decimal right, Decimal *result) {
    return exactly(bid128_mul, left, right, result);
}

DecimalFault decimal_divide(Decimal left, Decimal right, Decimal *result) {
    if (right.coefficient == 0) return DECIMAL_DIVISION_BY_ZERO;
    _IDEC_flags flags = 0;
    return fitted(bid128_div(decimal_to_bid(left), decimal_to_bid(right), BID_ROUNDING_TO_NEAREST, &flags),
                  result);
}

DecimalFault decimal_remainder(Decimal left, Decimal right, Decimal *result) {
    if (right.coefficient == 0) return DECIMAL_DIVISION_BY_ZERO;
    _IDEC_flags flags = 0;
    return fitted(bid128_fmod(decimal_to_bid(left), decimal_to_bid(right), &flags), result);
}

DecimalFault decimal_power(Decimal base, int64_t exponent, Decimal *result) {
    const Decimal one = {1, 0};
    DecimalFault fault = DECIMAL_OK;
    *result = one;
    for (uint64_t rest = exponent < 0 ? -(uint64_t)exponent : (uint64_t)exponent; rest && !fault;
         rest >>= 1) {
        if (rest & 1) fault = decimal_multiply(*result, base, result);
        if (rest > 1 && !fault) fault = decimal_multiply(base, base, &base);
    }
    return fault || exponent >= 0 ? fault : decimal_divide(one, *result, result);
}

DecimalFault decimal_greater(Decimal left, Decimal right, Decimal *result) {
    *result = decimal_compare(left, right) >= 0 ? left : right;
    return DECIMAL_OK;
}

DecimalFault decimal_lesser(Decimal left, Decimal right, Decimal *result) {
    *result = decimal_compare(left, right) <= 0 ? left : right;
    return DECIMAL_OK;
}

static _IDEC_round library_rounding(Rounding rounding, bool is_negative) {
    switch (rounding) {
    case ROUND_HALF_EVEN: return BID_ROUNDING_TO_NEAREST;
    case ROUND_UP: return is_negative ? BID_ROUNDING_DOWN : BID_ROUNDING_UP;
    case ROUND_DOWN: return BID_ROUNDING_TO_ZERO;
    case ROUND_CEILING: return BID_ROUNDING_UP;
    case ROUND_FLOOR: return BID_ROUNDING_DOWN;
    default: return BID_ROUNDING_TIES_AWAY;
    }
}

DecimalFault decimal_round(Decimal decimal, int places, Rounding rounding, Decimal *result) {
    bool drops_digits = decimal.exponent < -places;
    if (!drops_digits && places <= 0) {
        *result = decimal;
        return DECIMAL_OK;
    }
    /* IEEE 754 has no such mode. With one less in the last digit, a half is just under a half. */
    if (rounding == ROUND_HALF_DOWN && drops_digits && decimal.coefficient != 0)
        decimal.coefficient += decimal.coefficient < 0 ? 1 : -1;
    _IDEC_flags flags = 0;
    BID_UINT128 bid = bid128_quantize(decimal_to_bid(decimal), decimal_to_bid((Decimal){1, -places}),
                                      library_rounding(rounding, decimal.coefficient < 0), &flags);
    return flags & BID_INVALID_EXCEPTION ? DECIMAL_TOO_PRECISE : fitted(bid, result);
}

double decimal_nearest_double(Decimal decimal) {
    _IDEC_flags flags = 0;
    return bid128_to_binary64(decimal_to_bid(decimal), BID_ROUNDING_TO_NEAREST, &flags);
}

DecimalFault decimal_from_double(double real, Decimal *result) {
    char digits[NUMBER_TEXT_SIZE];
    return decimal_parse(double_format(real, digits), result);
}

Value decimal_raise(Vm *vm, const char *subject, DecimalFault fault, const char *remedy) {
    /* The cause goes into the format, since an untrusted caller is shown no argument that has a number. */
    char format[256];
    snprintf(format, sizeof format, "%%s %s%s", decimal_fault_text(fault), remedy);
    return vm_raise(vm, format, subject);
}

Value decimal_refuse_float(Vm *vm, Value left, const char *name, Value right) {
    char digits[DECIMAL_TEXT_SIZE], real[DECIMAL_TEXT_SIZE];
    numeric_format(value_is_decimal(left) ? left : right, digits);
    numeric_format(value_is_decimal(left) ? right : left, real);
    return vm_raise(vm,
                    "'%s' cannot mix the Decimal %s with the float %s, which is not exact; write \"%s\" "
                    "asDecimal, or send the float asDecimal",
                    name, digits, real, real);
}

Value decimals_between(Vm *vm, Value value, Value one, Value other) {
    const Value all[] = {value, one, other, value};
    for (size_t i = 0; i + 1 < COUNT_OF(all); i++)
        if (mixes_decimal_and_float(all[i], all[i + 1]))
            return decimal_refuse_float(vm, all[i], "between", all[i + 1]);
    return value_bool(numeric_compare(value, one) * numeric_compare(value, other) <= 0);
}

Value decimals_operate(Vm *vm, Value left, const char *name, Value right, DecimalOperator operate) {
    if (mixes_decimal_and_float(left, right)) return decimal_refuse_float(vm, left, name, right);
    Decimal result;
    DecimalFault fault = operate(decimal_of(left), decimal_of(right), &result);
    if (LIKELY(!fault)) return value_decimal(vm, result);
    char one[DECIMAL_TEXT_SIZE], other[DECIMAL_TEXT_SIZE], both[3 * DECIMAL_TEXT_SIZE];
    snprintf(both, sizeof both, "%s %s %s", numeric_format(left, one).data, name,
             numeric_format(right, other).data);
    return decimal_raise(vm, both, fault,
                         fault == DECIMAL_TOO_PRECISE ? "; round the operands first, as in x round(10)" : "");
}
