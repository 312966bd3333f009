/* Flipped bits and lost writes. Damage may give `storage` or stop a start, but never a wrong answer, and
 * never a deletion. */
#include "tests/sim/feature.h"

static Damage pick(void) {
    return one_in(3) ? model_disk_pick_in_log(node.disk) : model_disk_pick_in_table(node.disk);
}

static void inflict(Damage damage) {
    world_note_fault(damage.value ? "an older value comes back" : "a bit flips");
    damage_toggle(damage);
    world.is_damaged = world.was_ever_damaged = true;
}

/* If the start is refused, the operator puts a good copy back. */
static void damage_while_down(void) {
    bool was_damaged = world.is_damaged;
    node_kill(true);
    node_calm();
    Damage damage = pick();
    inflict(damage);
    if (node_try_start()) return;
    damage_toggle(damage);
    /* The refused start may have written to LMDB, on the strength of an older value. */
    if (!damage.value) world.is_damaged = was_damaged;
    node_start();
}

static void step(void) {
    if (one_in(2))
        damage_while_down();
    else if (one_in(2))
        inflict(model_disk_pick_in_table(node.disk));
}

const Feature damage_feature = {.name = "damage", .weight = 2, .step = step};
