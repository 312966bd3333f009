/* Time passes, and the wall clock is set forwards and back. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { HOUR = 3600, YEAR = 365 * 24 * HOUR };

static bool is_set;

static void begin(void) {
    is_set = one_in(2);
}

static void step(void) {
    static const int64_t steps[] = {0, 0, 0, YEAR, HOUR, -HOUR, -YEAR, 5, -5};
    if (!node_is_quiet()) return;
    if (is_set && one_in(3)) {
        int64_t seconds = steps[below(COUNT_OF(steps))];
        world_trace("the wall clock is set %" PRId64 " s from the truth", seconds);
        world.wall_step_ns = seconds * NS_PER_SECOND;
        world.was_wall_set = true;
    } else if (one_in(2)) {
        node_idle(between(1, 5));
    } else {
        world.now_ns += (int64_t)below(UINT64_C(1) << below(13)) * NS_PER_SECOND;
    }
}

const Feature clock_feature = {.name = "clock", .weight = 25, .begin = begin, .step = step};
