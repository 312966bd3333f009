/* Arithmetic on Decimals. A result is exact or a fault, but for a quotient and for what is rounded by name.
 */
#ifndef CORE_TYPES_DECIMAL_ARITHMETIC_H
#define CORE_TYPES_DECIMAL_ARITHMETIC_H

#include "core/heap/decimal_value.h"

typedef DecimalFault (*DecimalOperator)(Decimal left, Decimal right, Decimal *result);

MUST_USE DecimalFault decimal_add(Decimal left, Decimal right, Decimal *result);
MUST_USE DecimalFault decimal_subtract(Decimal left, Decimal right, Decimal *result);
MUST_USE DecimalFault decimal_multiply(Decimal left, Decimal right, Decimal *result);
/* A quotient that does not end within DECIMAL_DIGITS is rounded there, a half to the even digit. */
MUST_USE DecimalFault decimal_divide(Decimal left, Decimal right, Decimal *result);
/* With the sign of `left`. */
MUST_USE DecimalFault decimal_remainder(Decimal left, Decimal right, Decimal *result);
/* Of equal ones, `left`. These never fail. */
MUST_USE DecimalFault decimal_greater(Decimal left, Decimal right, Decimal *result);
MUST_USE DecimalFault decimal_lesser(Decimal left, Decimal right, Decimal *result);
/* A negative exponent gives a quotient. */
MUST_USE DecimalFault decimal_power(Decimal base, int64_t exponent, Decimal *result);

/* "Up" is away from zero, and "down" towards it. */
typedef enum {
    ROUND_HALF_UP,
    ROUND_HALF_EVEN,
    ROUND_HALF_DOWN,
    ROUND_UP,
    ROUND_DOWN,
    ROUND_CEILING,
    ROUND_FLOOR,
} Rounding;

/* Gives just that many places, from -DECIMAL_MOST_PLACES to DECIMAL_MOST_PLACES; -2 rounds to hundreds. */
MUST_USE DecimalFault decimal_round(Decimal decimal, int places, Rounding rounding, Decimal *result);

double decimal_nearest_double(Decimal decimal);
/* The fewest digits that read back as `real`, so 0.1 gives 0.1. NaN and the infinities are malformed. */
MUST_USE DecimalFault decimal_from_double(double real, Decimal *result);

/* Raises "SUBJECT needs more than 34 digits" or the like, and then the remedy, which has no `%`. */
Value decimal_raise(Vm *vm, const char *subject, DecimalFault fault, const char *remedy);
/* The operator on two values, one of them a Decimal. It raises for a float, and on a fault. */
Value decimals_operate(Vm *vm, Value left, const char *name, Value right, DecimalOperator operate);
/* `between`, where one of the three is a Decimal. */
Value decimals_between(Vm *vm, Value value, Value one, Value other);
/* Raises, for a Decimal and a float in either order. */
Value decimal_refuse_float(Vm *vm, Value left, const char *name, Value right);

/* A running sum, which starts zeroed. It is wide enough for any Decimals, so their order does not matter. */
enum { LANE_DIGITS = 20, SUM_LANES = 2 * DECIMAL_MOST_PLACES / LANE_DIGITS + 1 };
typedef struct {
    Decimal recent;               /* the latest items of one exponent; its coefficient may be too long */
    Coefficient lanes[SUM_LANES]; /* the others, lowest places first, with nothing carried yet */
    int places;                   /* the most that any item had */
} DecimalSum;

/* The coefficient may be any that is below 2^126 in size, if the exponent is 0. */
void decimal_sum_add(DecimalSum *sum, Decimal item);
MUST_USE DecimalFault decimal_sum_result(const DecimalSum *sum, Decimal *result);

#endif
