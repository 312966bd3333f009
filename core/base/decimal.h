/* An exact decimal number and its text, which is its form in records and on the wire. Arithmetic is in
 * core/types/decimal_arithmetic.h, so that the clients need no library for this part. */
#ifndef CORE_BASE_DECIMAL_H
#define CORE_BASE_DECIMAL_H

#include "core/base/bytes.h"
#include "core/base/status.h"

enum {
    DECIMAL_DIGITS = 34,       /* significant ones, as in IEEE 754's decimal128 */
    DECIMAL_MOST_PLACES = 100, /* on each side of the point */
    DECIMAL_TEXT_SIZE = DECIMAL_MOST_PLACES + 4,
};

/* Cells are aligned to only 8 bytes. */
typedef __int128 Coefficient __attribute__((aligned(8)));

/* coefficient * 10^exponent. So 19.90 and 19.9 differ, though they are equal, and zero has no sign. The
 * exponent is above 0 only where the coefficient has no room for another zero. */
typedef struct {
    Coefficient coefficient;
    int exponent;
} Decimal;

typedef enum {
    DECIMAL_OK,
    DECIMAL_MALFORMED,
    DECIMAL_TOO_PRECISE,
    DECIMAL_OUT_OF_RANGE,
    DECIMAL_DIVISION_BY_ZERO,
} DecimalFault;

/* Words that follow the name of a number, such as "needs more than 34 digits". */
const char *decimal_fault_text(DecimalFault fault);

/* Reads all of a text such as "-19.90", ".5" or "1E+3". It never rounds. */
MUST_USE DecimalFault decimal_parse(Bytes text, Decimal *decimal);
/* Plain digits, with every place and no exponent, and a NUL after them. */
Bytes decimal_format(Decimal decimal, char buffer[DECIMAL_TEXT_SIZE]);

/* Moves zeros between the coefficient and the exponent until both are within the limits. */
MUST_USE DecimalFault decimal_fit(Decimal *decimal);
/* The same value with no zeros at the end of its coefficient. It may need decimal_fit again. */
Decimal decimal_reduced(Decimal decimal);
/* Whether it is a whole number that an int64 holds; if so, gives it. */
bool decimal_as_integer(Decimal decimal, int64_t *integer);

/* For a power from 0 to 38. */
Coefficient power_of_ten(int power);

static inline Coefficient coefficient_size(Decimal decimal) {
    return decimal.coefficient < 0 ? -decimal.coefficient : decimal.coefficient;
}

static inline Decimal decimal_negated(Decimal decimal) {
    return (Decimal){-decimal.coefficient, decimal.exponent};
}

/* The number of digits after the point. */
static inline int decimal_places(Decimal decimal) {
    return decimal.exponent < 0 ? -decimal.exponent : 0;
}

#endif
