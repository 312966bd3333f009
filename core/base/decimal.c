#include "core/base/decimal.h"

/* The digits that an int64 always holds. Arithmetic on 128 bits is several times as slow. */
enum { SHORT_DIGITS = 18 };

const char *decimal_fault_text(DecimalFault fault) {
    switch (fault) {
    case DECIMAL_MALFORMED: return "is not a decimal number, such as -1234.50";
    case DECIMAL_TOO_PRECISE: return "needs more than 34 digits";
    case DECIMAL_OUT_OF_RANGE: return "needs more than 100 places on one side of the point";
    case DECIMAL_DIVISION_BY_ZERO: return "divides by zero";
    default: return "is a decimal number";
    }
}

Coefficient power_of_ten(int power) {
#define FIVE_FROM(first) (first), (first)*10, (first)*100, (first)*1000, (first)*10000
#define TEN_FROM(first) FIVE_FROM(first), FIVE_FROM((first)*100000)
#define E10 ((Coefficient)10000000000)
#define E30 (E10 * E10 * E10)
    static const Coefficient powers[] = {TEN_FROM((Coefficient)1), TEN_FROM(E10),  TEN_FROM(E10 * E10),
                                         FIVE_FROM(E30),           E30 * 100000,   E30 * 1000000,
                                         E30 * 10000000,           E30 * 100000000};
    return powers[power];
}

/* False, and no change, unless the coefficient ends in a zero. */
static bool drop_zero(Decimal *decimal) {
    int64_t small = (int64_t)decimal->coefficient;
    Coefficient tenth = small == decimal->coefficient ? small / 10 : decimal->coefficient / 10;
    if (tenth * 10 != decimal->coefficient) return false;
    *decimal = (Decimal){tenth, decimal->exponent + 1};
    return true;
}

Decimal decimal_reduced(Decimal decimal) {
    if (decimal.coefficient == 0) return (Decimal){0};
    while (drop_zero(&decimal)) continue;
    return decimal;
}

DecimalFault decimal_fit(Decimal *decimal) {
    if (decimal->coefficient == 0) {
        if (decimal->exponent > 0) decimal->exponent = 0;
        if (decimal->exponent < -DECIMAL_MOST_PLACES) decimal->exponent = -DECIMAL_MOST_PLACES;
        return DECIMAL_OK;
    }
    while (coefficient_size(*decimal) >= power_of_ten(DECIMAL_DIGITS))
        if (!drop_zero(decimal)) return DECIMAL_TOO_PRECISE;
    while (decimal->exponent < -DECIMAL_MOST_PLACES)
        if (!drop_zero(decimal)) return DECIMAL_OUT_OF_RANGE;
    while (decimal->exponent > 0 && coefficient_size(*decimal) < power_of_ten(DECIMAL_DIGITS - 1))
        *decimal = (Decimal){decimal->coefficient * 10, decimal->exponent - 1};
    return decimal->exponent + DECIMAL_DIGITS > DECIMAL_MOST_PLACES ? DECIMAL_OUT_OF_RANGE : DECIMAL_OK;
}

bool decimal_as_integer(Decimal decimal, int64_t *integer) {
    while (decimal.exponent < 0)
        if (!drop_zero(&decimal)) return false;
    *integer = (int64_t)decimal.coefficient;
    return decimal.exponent == 0 && *integer == decimal.coefficient;
}

static bool take_sign(Bytes *text) {
    bool is_negative = text->size > 0 && text->data[0] == '-';
    if (is_negative || (text->size > 0 && text->data[0] == '+')) *text = bytes_after(*text, 1);
    return is_negative;
}

/* Far beyond the limits and the size of any text, and far from overflowing an int. */
enum { FARTHEST_EXPONENT = 1 << 30 };

/* Adds the exponent in "e-12", which must be all that is left of the text. */
static bool add_exponent(Bytes text, int64_t *exponent) {
    if ((text.data[0] | 0x20) != 'e') return false;
    text = bytes_after(text, 1);
    bool is_negative = take_sign(&text);
    int64_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return false;
        if (size < (int64_t)FARTHEST_EXPONENT * 16) size = size * 10 + (text.data[i] - '0');
    }
    *exponent += is_negative ? -size : size;
    return text.size > 0;
}

/* Amounts of money are short, and a scan reads one from each record. False for any other text. */
static bool parse_short(Bytes text, bool is_negative, Decimal *decimal) {
    int64_t coefficient = 0;
    size_t point = text.size;
    if (text.size > SHORT_DIGITS) return false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (unsigned char)text.data[i] - (unsigned)'0';
        if (LIKELY(digit <= 9))
            coefficient = coefficient * 10 + digit;
        else if (text.data[i] == '.' && point == text.size)
            point = i;
        else
            return false;
    }
    *decimal = (Decimal){is_negative ? -coefficient : coefficient,
                         point < text.size ? (int)point + 1 - (int)text.size : 0};
    return text.size > (point < text.size);
}

DecimalFault decimal_parse(Bytes text, Decimal *decimal) {
    bool is_negative = take_sign(&text), has_point = false, has_digit = false, loses_digits = false;
    if (LIKELY(parse_short(text, is_negative, decimal))) return DECIMAL_OK;
    Coefficient coefficient = 0;
    int64_t exponent = 0;
    for (; text.size > 0; text = bytes_after(text, 1)) {
        char next = text.data[0];
        if (next == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (next < '0' || next > '9') break;
        bool is_full = coefficient >= power_of_ten(DECIMAL_DIGITS - 1);
        if (!is_full) coefficient = coefficient * 10 + (next - '0');
        loses_digits |= is_full && next != '0';
        exponent += is_full - has_point;
        has_digit = true;
    }
    if (!has_digit || (text.size > 0 && !add_exponent(text, &exponent))) return DECIMAL_MALFORMED;
    if (loses_digits) return DECIMAL_TOO_PRECISE;
    if (exponent > FARTHEST_EXPONENT) exponent = FARTHEST_EXPONENT;
    if (exponent < -FARTHEST_EXPONENT) exponent = -FARTHEST_EXPONENT;
    *decimal = (Decimal){is_negative ? -coefficient : coefficient, (int)exponent};
    return decimal_fit(decimal);
}

/* For the usual amount, whose digits fit 64 bits and need no zeros after them. */
static Bytes format_small(uint64_t digits, size_t places, bool is_negative, char *buffer) {
    size_t count = 1;
    for (uint64_t rest = digits; rest >= 10; rest /= 10) count++;
    size_t size = is_negative + (count > places ? count : places + 1) + (places > 0);
    char *out = buffer + size;
    *out = '\0';
    for (size_t left = places; left > 0; left--, digits /= 10) *--out = (char)('0' + digits % 10);
    if (places > 0) *--out = '.';
    do *--out = (char)('0' + digits % 10);
    while (digits /= 10);
    if (is_negative) *--out = '-';
    return (Bytes){buffer, size};
}

Bytes decimal_format(Decimal decimal, char buffer[DECIMAL_TEXT_SIZE]) {
    char *end = buffer + DECIMAL_TEXT_SIZE - 1, *first = end;
    Coefficient rest = coefficient_size(decimal);
    if (!(rest >> 64) && decimal.exponent <= 0)
        return format_small((uint64_t)rest, (size_t)-decimal.exponent, decimal.coefficient < 0, buffer);
    for (int place = -decimal_places(decimal); place <= 0 || rest > 0; place++) {
        Coefficient tenth = rest / 10;
        if (place == 0 && first < end) *--first = '.';
        *--first = (char)('0' + (place < decimal.exponent ? 0 : rest - tenth * 10));
        if (place >= decimal.exponent) rest = tenth;
    }
    if (decimal.coefficient < 0) *--first = '-';
    size_t size = (size_t)(end - first);
    memmove(buffer, first, size);
    buffer[size] = '\0';
    return (Bytes){buffer, size};
}
