/* A write, sync, read, rename or allocation fails. A seed has all of these kinds, or just one. */
#include "core/base/reserve.h"
#include "tests/sim/feature.h"

static Fault only_kind;

static void begin(void) {
    /* With a reserve, a refusal fails the transaction. Without one it ends the process. */
    if (one_in(2)) reserve_set_size(1 << 20);
    only_kind = one_in(2) ? FAULT_KINDS : (Fault)below(FAULT_CRASH);
}

static void step(void) {
    arm_fault(only_kind == FAULT_KINDS ? (Fault)below(FAULT_CRASH) : only_kind);
}

const Feature failures_feature = {.name = "failures", .weight = 8, .begin = begin, .step = step};
