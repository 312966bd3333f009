/* A task or a migration crashes the server whenever it runs. It must be set aside, after exactly three
 * crashes. */
#include "server/engine/jobs/crashes.h"
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { SETTLE_SECONDS = 3, ROUNDS_MAX = 2 };

static int rounds;
static uint64_t strikes, blocks_lost;

/* A loss of power may take the count of strikes with it. */
static void strike(void) {
    if (world.mapped_blocks_lost > blocks_lost) strikes = 0;
    blocks_lost = world.mapped_blocks_lost;
    EXPECT(++strikes <= CRASHES_MAX, "work that crashes the server is not set aside");
    /* A migration begins in the turn of its definition, which the crash would otherwise take with it. */
    EXPECT(!store_sync_wait(node.rig.engine->store, &(Error){0}), "a sync fails without a fault");
    world.deaths_by_work++;
    world_kill_process();
}

static void expect_to_hold(const char *condition) {
    const Call *call = ask_io(expect_success, ARGS(0), "eval", "%s", condition);
    node_await(call);
    EXPECT_OF(call, json_is_true(call->result), "the work should have failed, and changed nothing");
}

/* Gives whether the work ran. A leader loses its start, if the first crash comes before that is agreed. */
static bool let_crash(const char *source) {
    strikes = 0;
    world.on_lethal_allocation = strike;
    node.spares_faults = true;
    node_await(ask(expect_success, ARGS(0), "exec", "['%s; nil', null, {'force': true}]", source));
    node_idle(SETTLE_SECONDS);
    node.spares_faults = false;
    world.on_lethal_allocation = NULL;
    return strikes > 0;
}

static void crash_in_task(void) {
    if (!let_crash("crasher = Lobby spawn(crashLater)")) return;
    expect_to_hold("crasher state == 'failed' and hasCrashed not");
    EXPECT(strikes == CRASHES_MAX, "a task was set aside after %" PRIu64 " crashes", strikes);
    node_await(ask_io(expect_success, ARGS(0), "eval", "crasher cancel; nil"));
}

static void crash_in_migration(void) {
    node_await(ask_io(expect_success, ARGS(0), "exec",
                      "Class define('Doomed', slot('n')); Doomed make(n := 1); nil"));
    if (let_crash("Class define(\\\"Doomed\\\", slot(\\\"n\\\"); migrate(1, method(old, crash)))") &&
        strikes == CRASHES_MAX) {
        const Call *call = ask(expect_success, ARGS(0), "stats", "[]");
        node_await(call);
        EXPECT_OF(call, integer_field(call->result, "migration_failed") > 0,
                  "the migration should have failed");
    }
    node_await(
        ask_io(expect_success, ARGS(0), "exec", "Doomed instances foreach(delete); Doomed dropClass; nil"));
}

static void step(void) {
    if (world.is_damaged || node.has_snapshot || rounds++ >= ROUNDS_MAX) return;
    node_calm();
    node_await_all();
    node_idle(SETTLE_SECONDS);
    (one_in(2) ? crash_in_task : crash_in_migration)();
}

const Feature set_aside_feature = {
    .name = "set aside",
    .weight = 1,
    .setup = "hasCrashed := false; crasher := nil; crash := method('c' repeated(" LETHAL_TEXT_BYTES "));"
             "crashLater := method(wait(0.5); Lobby hasCrashed = true; crash; Lobby hasCrashed = false)",
    .step = step};
