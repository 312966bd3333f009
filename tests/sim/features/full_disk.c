/* Others fill the disk, and make room again. */
#include "tests/sim/feature.h"

static void step(void) {
    uint64_t room = one_in(2) ? 0 : below(64 << 10);
    model_disk_set_capacity(node.disk, one_in(2) ? UINT64_MAX : model_disk_used_bytes(node.disk) + room);
}

const Feature full_disk_feature = {.name = "full disk", .weight = 5, .step = step};
