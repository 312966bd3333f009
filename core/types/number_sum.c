/* Sums that lose nothing on the way. */
#include "core/heap/object.h"
#include "core/types/number.h"

/* Stored frames hold these bytes, little-endian. */
_Static_assert(sizeof(NumberSum) == 48, "a saved sum has no padding");

void number_sum_add_double(NumberSum *sum, double real) {
    sum->double_count++;
    double larger = sum->doubles, smaller = real;
    for (;;) {
        if (fabs(larger) < fabs(smaller)) {
            double other = larger;
            larger = smaller;
            smaller = other;
        }
        sum->doubles = larger + smaller;
        if (LIKELY(isfinite(sum->doubles))) break;
        if (!isfinite(larger) || !isfinite(smaller)) return;
        /* Only a double of at least 2^1023 can overflow a sum, so this subtraction is exact. */
        sum->overflows += larger > 0 ? 1 : -1;
        larger -= copysign(0x1p1023, larger);
    }
    sum->error += (larger - sum->doubles) + smaller;
}

void number_sum_add(NumberSum *sum, Value number) {
    if (value_is_integer(number))
        sum->integers += integer_of(number);
    else
        number_sum_add_double(sum, double_of(number));
}

static bool is_int64(__int128 integer) {
    return integer >= INT64_MIN && integer <= INT64_MAX;
}

static long double total_of(const NumberSum *sum) {
    return (long double)sum->overflows * 0x1p1023L + sum->doubles + (long double)sum->integers + sum->error;
}

Value number_sum_result(Vm *vm, const NumberSum *sum) {
    if (sum->double_count == 0)
        return is_int64(sum->integers) ? value_integer(vm, (int64_t)sum->integers)
                                       : value_float(vm, (double)sum->integers);
    /* One addition of doubles rounds once, where the wider type would round twice. */
    bool only_doubles = sum->overflows == 0 && sum->integers == 0;
    return value_float(vm, only_doubles ? sum->doubles + sum->error : (double)total_of(sum));
}

Value number_sum_average(Vm *vm, const NumberSum *sum, int64_t count) {
    if (sum->double_count == 0 && sum->integers % count == 0 && is_int64(sum->integers / count))
        return value_integer(vm, (int64_t)(sum->integers / count));
    double total = double_of(number_sum_result(vm, sum));
    return value_float(vm, isinf(total) ? (double)(total_of(sum) / count) : total / (double)count);
}

Value number_sum_save(Vm *vm, const NumberSum *sum) {
    bool is_exact = sum->double_count == 0 ? is_int64(sum->integers)
                                           : sum->integers == 0 && sum->error == 0 && sum->overflows == 0;
    return is_exact ? number_sum_result(vm, sum)
                    : text_new_binary(vm, (Bytes){(const char *)sum, sizeof *sum});
}

bool number_sum_load(Value saved, NumberSum *sum) {
    *sum = (NumberSum){0};
    if (value_is_number(saved)) {
        number_sum_add(sum, saved);
        return true;
    }
    const Text *bytes = value_as(saved, TAG_TEXT);
    if (!bytes || text_size(bytes) != sizeof *sum) return false;
    memcpy(sum, bytes->bytes, sizeof *sum);
    /* No real sum comes near these, and below them further additions cannot overflow. */
    const int64_t bound = (int64_t)1 << 60;
    return sum->integers >> 64 > -bound && sum->integers >> 64 < bound && sum->overflows > -bound &&
           sum->overflows < bound && sum->double_count >= 0 && sum->double_count < bound;
}
