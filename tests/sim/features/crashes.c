/* Kills, losses of power and clean stops, between turns and inside any call of the disk. */
#include "tests/sim/feature.h"

static void step(void) {
    switch (below(6)) {
    case 0:
    case 1: node_kill(!one_in(3)); break;
    case 2:
        if (node_stop() && one_in(2)) model_disk_delete_log(node.disk);
        if (one_in(2)) model_disk_lose_power(node.disk);
        break;
    default: arm_fault(FAULT_CRASH); return;
    }
    if (one_in(3)) arm_fault((Fault)below(FAULT_KINDS));
    node_start();
}

const Feature crashes_feature = {.name = "crashes", .weight = 6, .step = step};
