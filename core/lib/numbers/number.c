/* Number's slots. The operators' rules are in core/types/arithmetic.h. */
#include "core/types/number.h"

#include <float.h>
#include <math.h>

#include "core/lib/collections/each.h"
#include "core/lib/rows.h"
#include "core/types/arithmetic.h"
#include "core/types/decimal_arithmetic.h"
#include "core/types/sequence_items.h"

static Value number_at(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t bits, index = fixnum_of(args[0]);
    if (!number_bits(vm, self, &bits)) return VALUE_RAISED;
    return value_fixnum(index < 0 ? 0 : bits >> (index > 63 ? 63 : index) & 1);
}

/* A primitive that gives `result`, unless its argument is a Decimal. */
#define MIXED_PRIMITIVE(function, name, operate, result)                                                     \
    SHORT_PRIMITIVE(function, value_is_decimal(args[0]) ? decimals_operate(vm, self, name, args[0], operate) \
                                                        : (result))

MIXED_PRIMITIVE(number_add, "+", decimal_add, numbers_add(vm, self, args[0]))
MIXED_PRIMITIVE(number_subtract, "-", decimal_subtract, numbers_subtract(vm, self, args[0]))
MIXED_PRIMITIVE(number_multiply, "*", decimal_multiply, numbers_multiply(vm, self, args[0]))
MIXED_PRIMITIVE(number_divide, "/", decimal_divide, numbers_divide(vm, self, args[0]))
MIXED_PRIMITIVE(number_modulo, "%", decimal_remainder, numbers_remainder(vm, self, args[0]))
SHORT_PRIMITIVE(number_power, numbers_power(vm, self, args[0]))
SHORT_PRIMITIVE(number_negate, number_negated(vm, self))
SHORT_PRIMITIVE(number_abs, signbit(double_of(self)) ? number_negated(vm, self) : self)
SHORT_PRIMITIVE(number_squared, numbers_multiply(vm, self, self))
SHORT_PRIMITIVE(number_cubed, numbers_power(vm, self, value_fixnum(3)))

SHORT_PRIMITIVE(number_and, numbers_combine_bits(vm, self, args[0], BITS_AND))
SHORT_PRIMITIVE(number_or, numbers_combine_bits(vm, self, args[0], BITS_OR))
SHORT_PRIMITIVE(number_xor, numbers_combine_bits(vm, self, args[0], BITS_XOR))
SHORT_PRIMITIVE(number_complement, numbers_combine_bits(vm, self, value_fixnum(-1), BITS_XOR))
SHORT_PRIMITIVE(number_shift_left, number_shifted(vm, self, number_as_index(args[0])))
SHORT_PRIMITIVE(number_shift_right, number_shifted(vm, self, -number_as_index(args[0])))

SHORT_PRIMITIVE(number_sin, value_float(vm, sin(double_of(self))))
SHORT_PRIMITIVE(number_cos, value_float(vm, cos(double_of(self))))
SHORT_PRIMITIVE(number_tan, value_float(vm, tan(double_of(self))))
SHORT_PRIMITIVE(number_asin, value_float(vm, asin(double_of(self))))
SHORT_PRIMITIVE(number_acos, value_float(vm, acos(double_of(self))))
SHORT_PRIMITIVE(number_atan, value_float(vm, atan(double_of(self))))
SHORT_PRIMITIVE(number_atan2, value_float(vm, atan2(double_of(self), double_of(args[0]))))
SHORT_PRIMITIVE(number_sqrt, value_float(vm, sqrt(double_of(self))))
SHORT_PRIMITIVE(number_exp, value_float(vm, exp(double_of(self))))
SHORT_PRIMITIVE(number_log2, value_float(vm, log2(double_of(self))))
SHORT_PRIMITIVE(number_log10, value_float(vm, log10(double_of(self))))
/* In long double, since the quotient of two doubles' logarithms can just miss a whole result. */
SHORT_PRIMITIVE(number_log, value_float(vm, args[0] == VALUE_NIL
                                                ? log(double_of(self))
                                                : (double)(logl(item_of(self)) / logl(item_of(args[0])))))

static double round_half_up(double real) {
    double below = floor(real);
    return real - below >= 0.5 ? below + 1 : below;
}

static Value rounded(Vm *vm, Value number, double (*rounding)(double)) {
    return value_is_integer(number) ? number : number_from_double(vm, rounding(double_of(number)));
}

SHORT_PRIMITIVE(number_floor, rounded(vm, self, floor))
SHORT_PRIMITIVE(number_ceil, rounded(vm, self, ceil))
SHORT_PRIMITIVE(number_round, rounded(vm, self, round))
SHORT_PRIMITIVE(number_round_down, rounded(vm, self, round_half_up))

static Value greater(Value left, Value right) {
    return number_compare(left, right) >= 0 ? left : right;
}

static Value lesser(Value left, Value right) {
    return number_compare(left, right) <= 0 ? left : right;
}

static bool is_odd(Value number) {
    return value_is_integer(number) ? integer_of(number) & 1 : fabs(fmod(double_of(number), 2)) >= 1;
}

MIXED_PRIMITIVE(number_max, "max", decimal_greater, greater(self, args[0]))
MIXED_PRIMITIVE(number_min, "min", decimal_lesser, lesser(self, args[0]))

static Value number_clip(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_is_nan(self) || !values_are_ordered(args[0], args[1])) return value_float(vm, NAN);
    return greater(lesser(self, args[1]), args[0]);
}

static Value number_between(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_is_decimal(args[0]) || value_is_decimal(args[1]))
        return decimals_between(vm, self, args[0], args[1]);
    if (value_is_nan(self) || !values_are_ordered(args[0], args[1])) return VALUE_FALSE;
    return value_bool(number_compare(self, lesser(args[0], args[1])) >= 0 &&
                      number_compare(self, greater(args[0], args[1])) <= 0);
}

SHORT_PRIMITIVE(number_is_odd, value_bool(is_odd(self)))
SHORT_PRIMITIVE(number_is_even, value_bool(isfinite(double_of(self)) && !is_odd(self)))
SHORT_PRIMITIVE(number_is_nan, value_bool(isnan(double_of(self))))
SHORT_PRIMITIVE(number_toggle, value_fixnum(double_of(self) == 0))
SHORT_PRIMITIVE(number_as_number, self)

/* The number of ways to choose `chosen` of `things`. The products overflow to infinity within few rounds,
 * which bounds the loop. */
static Value selections(Vm *vm, Value things, Value chosen, bool ordered) {
    int64_t total, taken;
    if (!number_as_integer(things, &total) || !number_as_integer(chosen, &taken))
        return vm_raise(vm, "things are counted in whole numbers within 64 bits");
    if (taken < 0 || total < 0) return vm_raise(vm, "a negative number has no factorial");
    if (taken > total)
        return vm_raise(vm, "cannot take %lld of %lld things", (long long)taken, (long long)total);
    if (!ordered && taken > total - taken) taken = total - taken;
    int64_t round = 0;
    __int128 exact = 1;
    for (; round < taken && exact <= INT64_MAX; round++)
        exact = exact * (total - round) / (ordered ? 1 : round + 1);
    if (exact <= INT64_MAX) return value_integer(vm, (int64_t)exact);
    long double rough = (long double)exact;
    for (; round < taken && rough <= DBL_MAX; round++)
        rough = rough * (total - round) / (ordered ? 1 : round + 1);
    return value_float(vm, rough <= DBL_MAX ? (double)rough : INFINITY);
}

SHORT_PRIMITIVE(number_factorial, selections(vm, self, self, true))
SHORT_PRIMITIVE(number_permutations, selections(vm, self, args[0], true))
SHORT_PRIMITIVE(number_combinations, selections(vm, self, args[0], false))

static Value next_round(Vm *vm, EachCursor *cursor) {
    if (!value_is_fixnum(cursor->position[0]) || !value_is_number(cursor->self)) return each_damaged(vm);
    int64_t round = fixnum_of(cursor->position[0]);
    if (!((double)round < double_of(cursor->self))) return VALUE_ABSENT;
    cursor->position[0] = value_fixnum(round + 1);
    return cursor->key = value_fixnum(round);
}
EACH_NATIVE(repeat_native, "repeat", next_round);

SHORT_PRIMITIVE(number_repeat, each_start(vm, &repeat_native, EACH_REPEAT, (Value[]){value_fixnum(0)}, 1))

#define OTHER "other: number"
#define MIXED "other: numeric"

// clang-format off
static const Primitive arithmetic[] = {
    ROW("+", number_add, MIXED, "The sum.", "2 + 3", "5"),
    ROW("-", number_subtract, MIXED, "The difference.", "2 - 3", "-1"),
    ROW("*", number_multiply, MIXED, "The product.", "2 * 3", "6"),
    ROW("/", number_divide, MIXED, "The quotient: a double if there is a remainder.", "7 / 2", "3.5"),
    ROW("%", number_modulo, MIXED, "The remainder, with the receiver's sign.", "7 % 4", "3"),
    ROW("mod", number_modulo, MIXED, "The same as `%`.", "7 mod(4)", "3"),
    ROW("**", number_power, "exponent: number", "The receiver to a power.", "2 ** 10", "1024"),
    ROW("pow", number_power, "exponent: number", "The same as `**`.", "4 pow(0.5)", "2"),
    ROW("negate", number_negate, "", "The number with the other sign.", "3 negate", "-3"),
    ROW("abs", number_abs, "", "The number without its sign.", "(-3) abs", "3"),
    ROW("squared", number_squared, "", "The second power.", "5 squared", "25"),
    ROW("cubed", number_cubed, "", "The third power.", "5 cubed", "125"),
    ROW("&", number_and, OTHER, "The bits that both 64-bit integers have.", "6 & 3", "2"),
    ROW("bitwiseAnd", number_and, OTHER, "The same as `&`.", "6 bitwiseAnd(3)", "2"),
    ROW("|", number_or, OTHER, "The bits that either integer has.", "6 | 3", "7"),
    ROW("bitwiseOr", number_or, OTHER, "The same as `|`.", "6 bitwiseOr(3)", "7"),
    ROW("^", number_xor, OTHER, "The bits that just one of the integers has.", "6 ^ 3", "5"),
    ROW("bitwiseXor", number_xor, OTHER, "The same as `^`.", "6 bitwiseXor(3)", "5"),
    ROW("bitwiseComplement", number_complement, "", "Every bit inverted.", "5 bitwiseComplement", "-6"),
    ROW("<<", number_shift_left, "places: int", "The 64 bits moved left, by at most 63 places. Those that leave are lost.", "3 << 2", "12"),
    ROW("shiftLeft", number_shift_left, "places: int", "The same as `<<`.", "3 shiftLeft(2)", "12"),
    ROW(">>", number_shift_right, "places: int", "The bits moved right, keeping the sign.", "13 >> 2", "3"),
    ROW("shiftRight", number_shift_right, "places: int", "The same as `>>`.", "13 shiftRight(2)", "3"),
    ROW("at", number_at, "index: position", "One bit, counting from the lowest.", "4 at(2)", "1"),
    ROW("sin", number_sin, "", "The sine of an angle in radians.", "0 sin", "0"),
    ROW("cos", number_cos, "", "The cosine of an angle in radians.", "0 cos", "1"),
    ROW("tan", number_tan, "", "The tangent of an angle in radians.", "0 tan", "0"),
    ROW("asin", number_asin, "", "The angle with this sine.", "1 asin * 2", "Number constants pi"),
    ROW("acos", number_acos, "", "The angle with this cosine.", "1 acos", "0"),
    ROW("atan", number_atan, "", "The angle with this tangent.", "1 atan * 4", "Number constants pi"),
    ROW("atan2", number_atan2, "x: number", "The angle of the point whose y is the receiver.", "0 atan2(-1)",
        "Number constants pi"),
    ROW("sqrt", number_sqrt, "", "The square root.", "6.25 sqrt", "2.5"),
    ROW("exp", number_exp, "", "e to this power.", "0 exp", "1"),
    ROW("log", number_log, "base?: number", "The logarithm, by default the natural one.", "16 log(4)", "2"),
    ROW("log2", number_log2, "", "The logarithm to base 2.", "8 log2", "3"),
    ROW("log10", number_log10, "", "The logarithm to base 10.", "1000 log10", "3"),
    ROW("floor", number_floor, "", "The nearest integer that is not greater.", "2.7 floor", "2"),
    ROW("ceil", number_ceil, "", "The nearest integer that is not less.", "2.1 ceil", "3"),
    ROW("round", number_round, "", "The nearest integer; halves go away from zero.", "(-2.5) round", "-3"),
    ROW("roundDown", number_round_down, "", "The nearest integer; halves go to the greater one.",
        "(-2.5) roundDown", "-2"),
    ROW("max", number_max, MIXED, "The greater of the two, by `compare`.", "2 max(7)", "7"),
    ROW("min", number_min, MIXED, "The lesser of the two, by `compare`.", "2 min(7)", "2"),
    ROW("clip", number_clip, "low: number, high: number", "The nearest number in a range. NaN stays NaN.",
        "9 clip(1, 5)", "5"),
    ROW("minMax", number_clip, "low: number, high: number", "The same as `clip`.", "0 minMax(1, 5)", "1"),
    ROW("between", number_between, "one: numeric, other: numeric", "Whether it lies in a range, ends included. False with NaN.",
        "5 between(1, 5)", "true"),
    ROW("isOdd", number_is_odd, "", "Whether the whole part is odd.", "3 isOdd", "true"),
    ROW("isEven", number_is_even, "", "Whether the whole part is even.", "3 isEven", "false"),
    ROW("isNan", number_is_nan, "", "Whether it is NaN, the result that is no number.", "(0 / 0) isNan", "true"),
    ROW("toggle", number_toggle, "", "1 for 0, and 0 for anything else.", "7 toggle", "0"),
    ROW("asNumber", number_as_number, "", "The receiver.", "7 asNumber", "7"),
    ROW("factorial", number_factorial, "", "The product of the integers up to this one.", "5 factorial", "120"),
    ROW("permutations", number_permutations, "taken: number", "The ways to line up some of this many things.",
        "5 permutations(2)", "20"),
    ROW("combinations", number_combinations, "taken: number", "The ways to choose some of this many things.",
        "5 combinations(2)", "10"),
    ROW("repeat", number_repeat, "~index?, body?", "Evaluates the body this many times, counting from 0.",
        "3 repeat(i, i * 10)", "20"),
};

static const Primitive limits[] = {
    SOURCE_ROW("constants", "method(NumberConstants)", "", "The object with `e`, `pi`, `inf` and `nan`.",
               "Number constants pi floor", "3"),
    SOURCE_ROW("floatMax", "3.4028234663852886e38", "", "The greatest float32.", "Number floatMax > 1e38", "true"),
    SOURCE_ROW("floatMin", "1.1754943508222875e-38", "", "The least normal float32 above 0.",
               "Number floatMin > 0", "true"),
    SOURCE_ROW("shortMax", "32767", "", "The greatest int16.", "Number shortMax", "2 ** 15 - 1"),
    SOURCE_ROW("shortMin", "0 - 32768", "", "The least int16.", "Number shortMin", "0 - 2 ** 15"),
    SOURCE_ROW("integerMax", "2147483647", "", "The greatest int32.", "Number integerMax", "2 ** 31 - 1"),
    SOURCE_ROW("integerMin", "0 - 2147483648", "", "The least int32.", "Number integerMin", "0 - 2 ** 31"),
    SOURCE_ROW("longMax", "9223372036854775807", "", "The greatest exact integer.", "Number longMax >> 62", "1"),
    SOURCE_ROW("longMin", "0 - 9223372036854775807 - 1", "", "The least exact integer.", "Number longMin",
               "1 << 63"),
    SOURCE_ROW("unsignedIntMax", "4294967295", "", "The greatest uint32.", "Number unsignedIntMax", "2 ** 32 - 1"),
    SOURCE_ROW("unsignedLongMax", "1.8446744073709552e19", "", "The double nearest to the greatest uint64.",
               "Number unsignedLongMax", "2 ** 64"),
};

static const Primitive constants[] = {
    SOURCE_ROW("e", "2.718281828459045", "", "The base of natural logarithms.", "Number constants e log", "1"),
    SOURCE_ROW("pi", "3.141592653589793", "", "Half a turn in radians.", "Number constants pi cos", "-1"),
    SOURCE_ROW("inf", "1 / 0", "", "Infinity.", "Number constants inf > 1e308", "true"),
    SOURCE_ROW("nan", "0 / 0", "", "The result that is no number.", "Number constants nan isNan", "true"),
};
// clang-format on

const Library number_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(NUMBER, "number", arithmetic),
                                       PRIMITIVE_TABLE(NUMBER, NULL, limits),
                                       PRIMITIVE_TABLE(NUMBER_CONSTANTS, NULL, constants),
                                       {0}},
    .natives = (const Native *const[]){&repeat_native, NULL},
};
