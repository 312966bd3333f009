/* Sums of Decimals that lose nothing on the way. */
#include "core/types/decimal_arithmetic.h"

/* Moves the recent items into the lanes. A lane gains less than 10^20 each time, so it cannot overflow. */
static void spread(DecimalSum *sum) {
    int place = sum->recent.exponent + DECIMAL_MOST_PLACES, shift = place % LANE_DIGITS;
    Coefficient rest = sum->recent.coefficient;
    for (int lane = place / LANE_DIGITS; rest != 0; lane++, shift = 0) {
        Coefficient room = power_of_ten(LANE_DIGITS - shift);
        sum->lanes[lane] += rest % room * power_of_ten(shift);
        rest /= room;
    }
    sum->recent.coefficient = 0;
}

void decimal_sum_add(DecimalSum *sum, Decimal item) {
    if (UNLIKELY(item.exponent != sum->recent.exponent || coefficient_size(sum->recent) >> 120)) {
        spread(sum);
        sum->recent.exponent = item.exponent;
        if (decimal_places(item) > sum->places) sum->places = decimal_places(item);
    }
    sum->recent.coefficient += item.coefficient;
}

/* Leaves every lane but the highest with just its own digits, and not negative. */
static void carry(Coefficient *lanes) {
    Coefficient base = power_of_ten(LANE_DIGITS);
    for (int lane = 0; lane + 1 < SUM_LANES; lane++) {
        Coefficient carried = lanes[lane] / base - (lanes[lane] % base < 0);
        lanes[lane] -= carried * base;
        lanes[lane + 1] += carried;
    }
}

DecimalFault decimal_sum_result(const DecimalSum *sum, Decimal *result) {
    DecimalSum total = *sum;
    spread(&total);
    carry(total.lanes);
    bool is_negative = total.lanes[SUM_LANES - 1] < 0;
    for (int lane = 0; is_negative && lane < SUM_LANES; lane++) total.lanes[lane] = -total.lanes[lane];
    carry(total.lanes);
    if (total.lanes[SUM_LANES - 1] != 0) return DECIMAL_OUT_OF_RANGE;

    /* The digits from the highest down, as decimal_parse takes them. */
    int lane = SUM_LANES - 2;
    while (lane * LANE_DIGITS > DECIMAL_MOST_PLACES && total.lanes[lane] == 0) lane--;
    char text[2 * DECIMAL_MOST_PLACES + 2] = {is_negative ? '-' : '+'}, *end = text + 1;
    for (int place = (lane + 1) * LANE_DIGITS - 1; place >= DECIMAL_MOST_PLACES - sum->places; place--) {
        *end++ = (char)('0' + total.lanes[place / LANE_DIGITS] / power_of_ten(place % LANE_DIGITS) % 10);
        if (place == DECIMAL_MOST_PLACES) *end++ = '.';
    }
    return decimal_parse((Bytes){text, (size_t)(end - text)}, result);
}
