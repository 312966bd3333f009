/* Numbers and Decimals in one order. docs/internals/records.md has the format.
 *
 * Each starts with the greatest double that is not above it, and then has what an integer has beyond that
 * double. A Decimal that equals no integer has BEYOND_DOUBLE there instead, and then its digits. But from
 * 2^53 on, other integers may lie between it and the next double. So there its digits follow the encoding of
 * the integer below it, after FRACTION_MARK. */
#include "core/types/tree/number_key.h"

#include <endian.h>
#include <math.h>

#include "core/base/byte_order.h"
#include "core/heap/decimal_value.h"

#define SIGN_BIT ((uint64_t)1 << 63)
enum { BEYOND_DOUBLE = 0xffff, MAGNITUDE_BIAS = 128, MOST_DIGIT_BYTES = 1 + DECIMAL_DIGITS / 2 };

static void add_head(KeyBuilder *key, double real, unsigned rest) {
    uint64_t bits;
    if (real == 0) real = 0;
    memcpy(&bits, &real, sizeof bits);
    bits = htobe64(isnan(real) ? UINT64_MAX : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT);
    char head[NUMBER_KEY_BYTES] = {[8] = (char)(rest >> 8), (char)rest};
    memcpy(head, &bits, sizeof bits);
    key_add_raw(key, (Bytes){head, sizeof head});
}

static double head_double(const char *head) {
    uint64_t bits = load_be64(head);
    if (bits == UINT64_MAX) return NAN;
    bits = bits & SIGN_BIT ? bits ^ SIGN_BIT : ~bits;
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static unsigned head_rest(const char *head) {
    return (unsigned)(uint8_t)head[8] << 8 | (uint8_t)head[9];
}

static void add_integer(KeyBuilder *key, int64_t integer) {
    double real = (double)integer;
    if (real >= 0x1p63 || (int64_t)real > integer) real = nextafter(real, -INFINITY);
    add_head(key, real, (unsigned)(integer - (int64_t)real));
}

static bool is_among_wide_integers(double real) {
    return fabs(real) >= 0x1p53 && real >= -0x1p63 && real < 0x1p63;
}

bool number_key_is_wide_integer(const char *encoded) {
    return is_among_wide_integers(head_double(encoded)) && head_rest(encoded) != BEYOND_DOUBLE;
}

/* The place of the first digit, and then the digits in pairs. Each pair is doubled, plus 1 unless it is the
 * last. For a negative number all bits are inverted. */
static void add_digits(KeyBuilder *key, Decimal decimal) {
    decimal = decimal_reduced(decimal);
    char digits[DECIMAL_TEXT_SIZE];
    size_t count = decimal_format((Decimal){coefficient_size(decimal), 0}, digits).size, size = 1;
    uint8_t bytes[MOST_DIGIT_BYTES] = {(uint8_t)(MAGNITUDE_BIAS + (int)count + decimal.exponent)};
    digits[count] = '0';
    for (size_t i = 0; i < count; i += 2)
        bytes[size++] = (uint8_t)(2 * (10 * (digits[i] - '0') + digits[i + 1] - '0') + (i + 2 < count));
    for (size_t i = 0; decimal.coefficient < 0 && i < size; i++) bytes[i] = (uint8_t)~bytes[i];
    key_add_raw(key, (Bytes){(const char *)bytes, size});
}

static void add_decimal(KeyBuilder *key, Decimal decimal) {
    int64_t integer;
    if (decimal_as_integer(decimal, &integer)) {
        add_integer(key, integer);
        return;
    }
    double real = decimal_floor_double(decimal);
    if (is_among_wide_integers(real)) {
        Coefficient truncated = decimal.coefficient / power_of_ten(decimal_places(decimal));
        add_integer(key, (int64_t)(truncated - (decimal.coefficient < 0)));
        key_add_raw(key, (Bytes){(const char[]){(char)FRACTION_MARK}, 1});
    } else {
        add_head(key, real, BEYOND_DOUBLE);
    }
    add_digits(key, decimal);
}

void number_key_add(KeyBuilder *key, Value number) {
    if (value_is_integer(number))
        add_integer(key, integer_of(number));
    else if (value_is_float(number))
        add_head(key, double_of(number), 0);
    else
        add_decimal(key, decimal_of(number));
}

/* Where a Decimal's digits start in an encoding that has its head; 0 for a Number. */
static size_t digits_offset(Bytes encoded) {
    if (head_rest(encoded.data) == BEYOND_DOUBLE) return NUMBER_KEY_BYTES;
    bool is_marked =
        encoded.size > NUMBER_KEY_BYTES && (uint8_t)encoded.data[NUMBER_KEY_BYTES] == FRACTION_MARK;
    return is_marked && number_key_is_wide_integer(encoded.data) ? NUMBER_KEY_BYTES + 1 : 0;
}

/* What the digits' bytes were combined with by XOR. */
static uint8_t digits_mask(Bytes encoded) {
    return head_double(encoded.data) < 0 ? UINT8_MAX : 0;
}

size_t number_key_size(Bytes encoded) {
    if (encoded.size < NUMBER_KEY_BYTES) return 0;
    size_t start = digits_offset(encoded);
    if (start == 0) return NUMBER_KEY_BYTES;
    for (size_t at = start + 1; at < encoded.size && at < start + MOST_DIGIT_BYTES; at++)
        if (!(((uint8_t)encoded.data[at] ^ digits_mask(encoded)) & 1)) return at + 1;
    return 0;
}

static Value decimal_from_digits(Vm *vm, Bytes digits, uint8_t mask) {
    Decimal decimal = {0, ((uint8_t)digits.data[0] ^ mask) - MAGNITUDE_BIAS};
    for (size_t i = 1; i < digits.size; i++)
        decimal = (Decimal){decimal.coefficient * 100 + (((uint8_t)digits.data[i] ^ mask) >> 1),
                            decimal.exponent - 2};
    decimal = decimal_reduced(mask ? decimal_negated(decimal) : decimal);
    return decimal_fit(&decimal) ? VALUE_ABSENT : value_decimal(vm, decimal);
}

Value number_key_take(Vm *vm, Bytes *encoded) {
    Bytes own = {encoded->data, number_key_size(*encoded)};
    if (own.size == 0) return VALUE_ABSENT;
    *encoded = bytes_after(*encoded, own.size);
    if (own.size > NUMBER_KEY_BYTES)
        return decimal_from_digits(vm, bytes_after(own, digits_offset(own)), digits_mask(own));
    double real = head_double(own.data);
    if (!(real >= -0x1p63 && real < 0x1p63 && real == floor(real))) return value_float(vm, real);
    return value_integer(vm, (int64_t)((uint64_t)(int64_t)real + head_rest(own.data)));
}
