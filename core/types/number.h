/* Numbers as text, and conversions that are defined for every number. */
#ifndef CORE_TYPES_NUMBER_H
#define CORE_TYPES_NUMBER_H

#include <math.h>

#include "core/heap/decimal_value.h"

enum { NUMBER_TEXT_SIZE = 32, GREATEST_BASE = 36 };

/* Writes a number as Io prints it, with a NUL after it, and gives that text. A double takes the fewest
 * digits that read back the same and no ".0", with an exponent from 1e16 up and below 1e-7; or it is
 * "nan", "inf" or "-inf". */
Bytes number_format(Value number, char buffer[NUMBER_TEXT_SIZE]);
/* The same for a Number or a Decimal. */
Bytes numeric_format(Value number, char buffer[DECIMAL_TEXT_SIZE]);
Bytes integer_format(int64_t integer, char buffer[NUMBER_TEXT_SIZE]);
Bytes double_format(double real, char buffer[NUMBER_TEXT_SIZE]);

/* Drops the fraction. What an int64 cannot hold gives its nearest end, and NaN gives 0. */
int64_t double_truncated(double real);

static inline int64_t number_truncated(Value number) {
    return value_is_integer(number) ? integer_of(number) : double_truncated(double_of(number));
}

/* For an index or a count: truncated, and kept small enough that sums of a few cannot overflow. */
static inline int64_t number_as_index(Value number) {
    const int64_t bound = (int64_t)1 << 48;
    int64_t whole = number_truncated(number);
    return whole > bound ? bound : whole < -bound ? -bound : whole;
}

/* The same for an optional argument, which may be nil. */
static inline int64_t optional_index(Value number, int64_t fallback) {
    return number == VALUE_NIL ? fallback : number_as_index(number);
}

/* The number that `text` starts with, after white space: decimal or 0x hexadecimal. NaN if there is none.
 * `*size` is how many bytes it took. */
Value number_parse(Vm *vm, Bytes text, size_t *size);
/* The value of a digit in any base up to 36, in either case; 36 for what is no digit. */
unsigned digit_value(char digit);

/* An integer if `real` is a whole number that an int64 holds, else a double. */
Value number_from_double(Vm *vm, double real);

static inline bool value_is_nan(Value value) {
    return value_tag(value) == TAG_FLOAT && isnan(((const BoxedNumber *)value_cell(value))->real);
}

/* Whether `<`, `<=`, `>` and `>=` can hold between the two. `compare` and sorting order NaN all the same. */
static inline bool values_are_ordered(Value left, Value right) {
    return !value_is_nan(left) && !value_is_nan(right);
}

/* A running sum, which starts zeroed. Integers add up exactly, in any order. Doubles add up with their
 * rounding errors carried along (Neumaier's method). Neither can overflow before the end. */
typedef struct {
    __int128 integers;
    double doubles, error;
    int64_t overflows;    /* how often 2^1023 was taken out of `doubles` */
    int64_t double_count; /* 0 while the sum is one of integers */
} NumberSum;

void number_sum_add(NumberSum *sum, Value number);
void number_sum_add_double(NumberSum *sum, double real);
/* An integer if only integers were added and the sum fits in 64 bits; else a double. */
Value number_sum_result(Vm *vm, const NumberSum *sum);
/* The sum divided by `count`, which is above 0: an integer if the integers divide evenly, else a double. */
Value number_sum_average(Vm *vm, const NumberSum *sum, int64_t count);
/* The sum as an immutable value that a frame can hold and store: a Number if that is exact, else bytes. */
Value number_sum_save(Vm *vm, const NumberSum *sum);
/* Undoes number_sum_save. Any Number stands for a sum of just itself. False for another value. */
MUST_USE bool number_sum_load(Value saved, NumberSum *sum);

#endif
