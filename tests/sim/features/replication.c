/* The engine's part in a cluster. As a leader's, its commits are logged only when they come back agreed. Now
 * and then a new node follows the agreed commits, serving reads and crashing on the way, and then takes over.
 */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { COMMITS_MAX = 1 << 14, FOLLOWER_STOPS = 6 };

static Bytes records[COMMITS_MAX];
static uint64_t proposed, agreed;

static Status propose(void *context, const Commit *commit, Error *error) {
    if (node.is_follower) return error_set(error, ERR_NOT_LEADER, "this node follows");
    EXPECT(commit->number < COMMITS_MAX, "the engine commits without end");
    records[commit->number] =
        (Bytes){memcpy(world_allocate(commit->record.size), commit->record.data, commit->record.size),
                commit->record.size};
    proposed = commit->number;
    return STATUS_OK;
}

static void on_start(void) {
    Store *store = node.rig.engine->store;
    proposed = agreed = store_run_commit(store);
    node.is_leader = !node.is_follower;
    store_set_proposer(store, propose, NULL);
}

/* False if a commit cannot be logged for now. */
static bool agree(uint64_t last) {
    Store *store = node.rig.engine->store;
    Error error;
    while (agreed < last) {
        if (store_apply(store, records[agreed + 1], &error)) {
            EXPECT(node_has_met_faults() || world.is_damaged, "an agreed commit is refused: %s",
                   error.message);
            return false;
        }
        if (++agreed > node.possible) node.possible = agreed;
        if (node.is_follower) timeline_show(agreed);
    }
    return true;
}

/* A leader that cannot log steps down, and so drops its memory. So does any node whose store is broken. */
static void agree_or_recover(uint64_t last) {
    Engine *engine = node.rig.engine;
    if (agree(last) || (node.is_follower && !store_is_broken(engine->store))) return;
    Error error;
    if (engine_recover(engine, &(Error){.status = ERR_STORAGE, .message = "a commit cannot be logged"},
                       &error))
        world_kill_process();
}

static void on_turn(void) {
    if (node.is_follower) return;
    agree_or_recover(one_in(2) ? proposed : agreed + below(proposed - agreed + 1));
    if (agreed < proposed) node_hurry();
}

static void on_stop(bool is_dead) {
    if (!is_dead && !node.is_follower) agree(proposed);
}

static void follow(void *last) {
    if (!node.rig.engine->current) agree_or_recover(*(uint64_t *)last);
}

static void step(void) {
    /* A load makes the records anew, so the old commits no longer lead to them. */
    if (node.was_loaded) return;
    uint64_t last = node.promised;
    world_trace("a new node follows up to commit %" PRIu64, last);
    node_kill(false);
    node.is_follower = true;
    node_move_to(model_disk_new(), 0);
    while (node.promised < last) {
        uint64_t next = agreed + 1 + below(last / FOLLOWER_STOPS + 1);
        if (next > last) next = last;
        if (one_in(8)) arm_fault((Fault)below(FAULT_KINDS));
        node_call(follow, &next);
        node_turn();
        node.promised = store_durable_commit(node.rig.engine->store);
        if (node.promised >= node.set_up_at && one_in(2)) audit_all();
    }
    node_await_all();
    node_kill(one_in(2));
    node.is_follower = false;
    node_start();
}

const Feature replication_feature = {.name = "replication",
                                     .weight = 1,
                                     .step = step,
                                     .on_start = on_start,
                                     .on_turn = on_turn,
                                     .on_stop = on_stop};
