/* A Decimal as a value, and its place among the other numbers. */
#ifndef CORE_HEAP_DECIMAL_VALUE_H
#define CORE_HEAP_DECIMAL_VALUE_H

#include "core/base/decimal.h"
#include "core/heap/value.h"

typedef struct {
    Cell cell;
    Shape *shape;
    Decimal decimal;
} BoxedDecimal;

Value value_decimal(Vm *vm, Decimal decimal);

/* Of a Decimal or an integer. */
static inline Decimal decimal_of(Value value) {
    return value_is_decimal(value) ? ((const BoxedDecimal *)value_cell(value))->decimal
                                   : (Decimal){integer_of(value), 0};
}

/* Whether one is a Decimal and the other a float. Operators refuse such a pair. */
static inline bool mixes_decimal_and_float(Value left, Value right) {
    return value_is_decimal(left) ? value_is_float(right) : value_is_decimal(right) && value_is_float(left);
}

int decimal_compare(Decimal left, Decimal right);
/* The part of numeric_compare in which one is a Decimal. */
int compare_with_decimal(Value left, Value right);

/* As number_compare, but either may be a Decimal. A Decimal equals a float only if both equal one integer.
 * Otherwise the float 0.5 comes just before the Decimal 0.5, so each keeps its own type as a key. */
static inline int numeric_compare(Value left, Value right) {
    bool are_numbers = ((left & 3) && (right & 3)) || (!value_is_decimal(left) && !value_is_decimal(right));
    return LIKELY(are_numbers) ? number_compare(left, right) : compare_with_decimal(left, right);
}

/* The greatest double that is not above it. */
double decimal_floor_double(Decimal decimal);

#endif
