#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/types/number.h"
#include "core/types/sequence.h"

enum { LEAST_PLAIN_EXPONENT = -7, GREATEST_PLAIN_EXPONENT = 15 };

Bytes integer_format(int64_t integer, char buffer[NUMBER_TEXT_SIZE]) {
    uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    size_t size = 1 + (integer < 0);
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10) size++;
    buffer[0] = '-';
    buffer[size] = '\0';
    char *digit = buffer + size;
    do {
        *--digit = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    return (Bytes){buffer, size};
}

/* Writes the fewest digits that read back as `real` in the form of %e, and gives how many they are. */
static int shortest_scientific(double real, char buffer[NUMBER_TEXT_SIZE]) {
    /* Fifteen digits survive a normal double, so a shorter form shows as zeros at their end. */
    int digits = fabs(real) < DBL_MIN ? 1 : DBL_DIG;
    for (;; digits++) {
        snprintf(buffer, NUMBER_TEXT_SIZE, "%.*e", digits - 1, real);
        if (digits == DBL_DECIMAL_DIG || strtod(buffer, NULL) == real) break;
    }
    char *exponent = strchr(buffer, 'e');
    char *end = exponent;
    for (; end[-1] == '0'; end--) digits--;
    if (end[-1] == '.') end--;
    memmove(end, exponent, strlen(exponent) + 1);
    return digits;
}

/* Writes a number of at most 15 digits and 6 places, as prices and measures are, in a tenth of the time. The
 * division rounds as reading the digits would. Gives no bytes for any other number. */
static Bytes short_fraction_format(double real, char buffer[NUMBER_TEXT_SIZE]) {
    for (int64_t scale = 10; scale <= 1000000 && fabs(real) * (double)scale < 1e15; scale *= 10) {
        int64_t scaled = (int64_t)(fabs(real) * (double)scale + 0.5);
        if ((double)scaled / (double)scale != fabs(real)) continue;
        char digits[NUMBER_TEXT_SIZE], *end = buffer;
        if (real < 0) *end++ = '-';
        end = stpcpy(end, integer_format(scaled / scale, digits).data);
        /* Adding `scale` keeps the fraction's leading zeros, behind a 1 that becomes the point. */
        integer_format(scaled % scale + scale, digits);
        digits[0] = '.';
        return (Bytes){buffer, (size_t)(stpcpy(end, digits) - buffer)};
    }
    return (Bytes){0};
}

Bytes double_format(double real, char buffer[NUMBER_TEXT_SIZE]) {
    if (fabs(real) < 1e16 && real == trunc(real)) return integer_format((int64_t)real, buffer);
    Bytes text = short_fraction_format(real, buffer);
    if (text.size > 0) return text;
    if (!isfinite(real)) {
        snprintf(buffer, NUMBER_TEXT_SIZE, "%s", isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
    } else {
        int digits = shortest_scientific(real, buffer);
        int exponent = (int)strtol(strchr(buffer, 'e') + 1, NULL, 10);
        if (exponent >= LEAST_PLAIN_EXPONENT && exponent <= GREATEST_PLAIN_EXPONENT)
            snprintf(buffer, NUMBER_TEXT_SIZE, "%.*f", digits - 1 - exponent, real);
    }
    return (Bytes){buffer, strlen(buffer)};
}

Bytes number_format(Value number, char buffer[NUMBER_TEXT_SIZE]) {
    return value_is_integer(number) ? integer_format(integer_of(number), buffer)
                                    : double_format(double_of(number), buffer);
}

Bytes numeric_format(Value number, char buffer[DECIMAL_TEXT_SIZE]) {
    return value_is_decimal(number) ? decimal_format(decimal_of(number), buffer)
                                    : number_format(number, buffer);
}

int64_t double_truncated(double real) {
    if (isnan(real)) return 0;
    if (real >= 0x1p63) return INT64_MAX;
    return real <= -0x1p63 ? INT64_MIN : (int64_t)real;
}

Value number_from_double(Vm *vm, double real) {
    if (real >= -0x1p63 && real < 0x1p63 && real == trunc(real)) return value_integer(vm, (int64_t)real);
    return value_float(vm, real);
}

unsigned digit_value(char digit) {
    if (digit >= '0' && digit <= '9') return digit - '0';
    char lower = (char)(digit | 0x20);
    return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : GREATEST_BASE;
}

Value number_parse(Vm *vm, Bytes text, size_t *size) {
    const char *digits = sequence_bytes(text_new(vm, text)).data;
    char *real_end, *whole_end;
    double real = strtod(digits, &real_end);
    /* strtod finds infinity at the start of "info". */
    bool is_word =
        real_end > digits && isinf(real) && strchr("fFyY", real_end[-1]) && isalpha((unsigned char)*real_end);
    *size = is_word ? 0 : (size_t)(real_end - digits);
    if (*size == 0) return value_float(vm, NAN);
    errno = 0;
    long long whole = strtoll(digits, &whole_end, digits + strcspn(digits, "xX") < real_end ? 16 : 10);
    return errno == 0 && whole_end == real_end ? value_integer(vm, whole) : value_float(vm, real);
}
