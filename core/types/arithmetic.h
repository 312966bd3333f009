/* Arithmetic on Numbers: exact on integers while the result fits in 64 bits, else on doubles. */
#ifndef CORE_TYPES_ARITHMETIC_H
#define CORE_TYPES_ARITHMETIC_H

#include "core/heap/value.h"

/* These take any Numbers. */
Value numbers_add(Vm *vm, Value left, Value right);
Value numbers_subtract(Vm *vm, Value left, Value right);
Value numbers_multiply(Vm *vm, Value left, Value right);
Value numbers_divide(Vm *vm, Value left, Value right);
Value numbers_remainder(Vm *vm, Value left, Value right);
Value numbers_power(Vm *vm, Value base, Value exponent);
Value number_negated(Vm *vm, Value number);

/* The whole part, for a bit operator. False, with an exception, if an int64 cannot hold that; the next two
 * then give VALUE_RAISED. */
MUST_USE bool number_bits(Vm *vm, Value number, int64_t *bits);
typedef enum { BITS_AND, BITS_OR, BITS_XOR } BitOperation;
Value numbers_combine_bits(Vm *vm, Value left, Value right, BitOperation operation);
/* Leftwards for positive `places`. Bits that leave the 64 are lost, as hashes need, and the sign fills from
 * the left. */
Value number_shifted(Vm *vm, Value number, int64_t places);

/* ---- The interpreter's fast path ----
 *
 * `compute` does the cases whose operands fit in a word, and gives 0, which is no value, for the others: then
 * the interpreter sends the operator. Without it the benchmarks that compute take 3 to 14 times the
 * instructions. The language tests compare the two ways, in their unoptimized mode. */

/* X(constant, name): the operators of Number that are computed inline. */
#define ARITHMETIC(X)                                                                                        \
    X(ADD, "+")                                                                                              \
    X(SUBTRACT, "-")                                                                                         \
    X(MULTIPLY, "*")                                                                                         \
    X(DIVIDE, "/")                                                                                           \
    X(REMAINDER, "%")                                                                                        \
    X(BIT_AND, "&")                                                                                          \
    X(BIT_OR, "|")                                                                                           \
    X(BIT_XOR, "^")                                                                                          \
    X(SHIFT_LEFT, "<<")                                                                                      \
    X(SHIFT_RIGHT, ">>")                                                                                     \
    X(LESS, "<")                                                                                             \
    X(LESS_EQUAL, "<=")                                                                                      \
    X(GREATER, ">")                                                                                          \
    X(GREATER_EQUAL, ">=")                                                                                   \
    X(EQUAL, "==")                                                                                           \
    X(NOT_EQUAL, "!=")

#define ARITHMETIC_CONSTANT(constant, name) ARITHMETIC_##constant,
typedef enum { ARITHMETIC(ARITHMETIC_CONSTANT) ARITHMETIC_COUNT } Arithmetic;
#undef ARITHMETIC_CONSTANT

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Whether a double holds this fixnum exactly. */
ALWAYS_INLINE bool fixnum_is_small(Value value) {
    return (uint64_t)(fixnum_of(value) + (1LL << 53)) <= 1ULL << 54;
}

/* Many processors divide 32 bits several times as fast as 64. */
ALWAYS_INLINE int64_t remainder_of(int64_t x, int64_t y) {
    return (uint64_t)(x | y) >> 32 ? x % y : (uint32_t)x % (uint32_t)y;
}

ALWAYS_INLINE Value compute_fixnums(Vm *vm, Arithmetic arithmetic, Value left, Value right) {
    int64_t x = fixnum_of(left);
    int64_t y = fixnum_of(right);
    int64_t tagged;
    switch (arithmetic) {
    case ARITHMETIC_ADD:
        return __builtin_add_overflow((int64_t)left, (int64_t)right - 1, &tagged) ? 0 : (Value)tagged;
    case ARITHMETIC_SUBTRACT:
        return __builtin_sub_overflow((int64_t)left, (int64_t)right - 1, &tagged) ? 0 : (Value)tagged;
    case ARITHMETIC_MULTIPLY:
        return __builtin_mul_overflow(x, (int64_t)right - 1, &tagged) ? 0 : (Value)tagged + 1;
    case ARITHMETIC_DIVIDE:
        if (y <= 0 || !fixnum_is_small(left) || !fixnum_is_small(right)) return 0;
        return remainder_of(x, y) ? value_float(vm, (double)x / (double)y)
                                  : value_fixnum((int64_t)((double)x / (double)y));
    case ARITHMETIC_REMAINDER: return y > 0 ? value_fixnum(remainder_of(x, y)) : 0;
    case ARITHMETIC_BIT_AND: return left & right;
    case ARITHMETIC_BIT_OR: return left | right;
    case ARITHMETIC_BIT_XOR: return (left ^ right) | 1;
    case ARITHMETIC_SHIFT_LEFT:
        return (uint64_t)y < 62 && (uint64_t)x >> (62 - y) == 0 ? value_fixnum(x << y) : 0;
    case ARITHMETIC_SHIFT_RIGHT: return (uint64_t)y < 63 ? value_fixnum(x >> y) : 0;
    case ARITHMETIC_LESS: return value_bool((int64_t)left < (int64_t)right);
    case ARITHMETIC_LESS_EQUAL: return value_bool((int64_t)left <= (int64_t)right);
    case ARITHMETIC_GREATER: return value_bool((int64_t)left > (int64_t)right);
    case ARITHMETIC_GREATER_EQUAL: return value_bool((int64_t)left >= (int64_t)right);
    case ARITHMETIC_EQUAL: return value_bool(left == right);
    default: return value_bool(left != right);
    }
}

ALWAYS_INLINE bool read_double(Value value, Value zero, double *real) {
    if (LIKELY(value_is_flonum(value)))
        *real = flonum_of(value);
    else if (value_is_fixnum(value) && fixnum_is_small(value))
        *real = (double)fixnum_of(value);
    else if (value == zero)
        *real = 0;
    else
        return false;
    return true;
}

/* `zero` is the one boxed 0.0. */
ALWAYS_INLINE Value compute(Vm *vm, Arithmetic arithmetic, Value left, Value right, const Value *zero) {
    if (LIKELY(left & right & 1)) return compute_fixnums(vm, arithmetic, left, right);
    double x;
    double y;
    if (arithmetic >= ARITHMETIC_REMAINDER && arithmetic <= ARITHMETIC_SHIFT_RIGHT) return 0;
    if (!read_double(left, *zero, &x) || !read_double(right, *zero, &y)) return 0;
    switch (arithmetic) {
    case ARITHMETIC_ADD: return value_float(vm, x + y);
    case ARITHMETIC_SUBTRACT: return value_float(vm, x - y);
    case ARITHMETIC_MULTIPLY: return value_float(vm, x * y);
    case ARITHMETIC_DIVIDE: return y != 0 ? value_float(vm, x / y) : 0;
    case ARITHMETIC_LESS: return value_bool(x < y);
    case ARITHMETIC_LESS_EQUAL: return value_bool(x <= y);
    case ARITHMETIC_GREATER: return value_bool(x > y);
    case ARITHMETIC_GREATER_EQUAL: return value_bool(x >= y);
    case ARITHMETIC_EQUAL: return value_bool(x == y);
    default: return value_bool(x != y);
    }
}

#endif
