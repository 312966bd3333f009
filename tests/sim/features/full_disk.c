/* Others fill the disk, and make room again. And a database that has filled it gets out by deleting. */
#include "store/snapshot.h"
#include "tests/sim/feature.h"

#include <inttypes.h>

enum {
    LOAD_ITEMS = 12,
    ITEM_BYTES = 2000,
    FIRST_LOADS = 12,
    LOADS_MAX = 200,
    RESUME_SECONDS = 3,
    SCRAPS = 150
};

static int64_t ballast; /* its items */

static bool has_escaped;
static Snapshot *backup; /* that is running while the database gets out */

static void loaded(Call *call) {
    ballast += call->args.a;
    expect_text(call, "%" PRId64, ballast);
}

static void dropped(Call *call) {
    expect_success(call);
    ballast = 0;
}

static void succeeded(Call *call) {
    expect_success(call);
    call->shows = 0;
}

static bool succeeds(const Call *call) {
    node_await(call);
    return call->was_answered;
}

static Call *load(int items) {
    return ask_io(loaded, ARGS(items), "eval", "%d repeat(ballast append('b' repeated(%d))); ballast size",
                  items, ITEM_BYTES);
}

static void expect_to_work(const Call *call) {
    EXPECT_OF(call, succeeds(call), "a full database has no way out");
}

static void begin_backup(void *context) {
    Error error;
    EXPECT(!snapshot_new(node.rig.engine->store, &backup, &error), "a full database cannot be backed up: %s",
           error.message);
}

static void end_backup(void *context) {
    snapshot_free(backup);
    backup = NULL;
}

/* A backup keeps the log from going round, so small deletions use up its last blocks. */
static void use_up_the_log(void) {
    for (int i = 0; i < SCRAPS && succeeds(ask_io(succeeded, ARGS(0), "eval", "scraps pop")); i++) continue;
}

/* The sweeps' estimates, and the commits that drop data, may take some of the reserve. */
static void expect_reserve(void) {
    SpaceStats space = store_space_stats(node.rig.engine->store);
    EXPECT(space.reserve_held_bytes >= space.reserve_bytes / 2,
           "a write that adds data has left only %" PRIu64 " bytes of the reserve", space.reserve_held_bytes);
}

static void fill_and_escape(void) {
    has_escaped = true;
    node_calm();
    node_await_all();
    node_idle(RESUME_SECONDS);
    for (int i = 0; i < FIRST_LOADS; i++) expect_to_work(load(LOAD_ITEMS));
    model_disk_set_capacity(node.disk, model_disk_used_bytes(node.disk) + below(256 << 10));
    for (int i = 0; succeeds(load(LOAD_ITEMS)); i++) {
        EXPECT(i < LOADS_MAX, "a full disk refuses nothing");
        expect_reserve();
    }
    if (one_in(2)) {
        node_kill(true);
        if (!node_try_start()) end_seed();
    }
    if (one_in(2)) node_call(begin_backup, NULL);
    expect_to_work(ask_io(dropped, ARGS(0), "eval", "ballast empty; nil"));
    if (backup && !one_in(4)) use_up_the_log();
    node.has_shortened_grace = true;
    const Call *collection = ask(succeeded, ARGS(0), "gc", "[{'grace': 0}]");
    if (backup) node_idle(between(1, 3));
    node_call(end_backup, NULL);
    expect_to_work(collection);
    node_idle(RESUME_SECONDS);
    expect_to_work(load(1));
}

static void step(void) {
    /* Another feature's snapshot would never give the room back, and a leader's commits take theirs only once
     * they are agreed. */
    if (one_in(12) && !has_escaped && !node.has_snapshot && !node.is_leader && !world.is_damaged) {
        fill_and_escape();
        return;
    }
    uint64_t room = one_in(2) ? 0 : below(64 << 10);
    model_disk_set_capacity(node.disk, one_in(2) ? UINT64_MAX : model_disk_used_bytes(node.disk) + room);
    if (one_in(2) && ballast < FIRST_LOADS * LOAD_ITEMS) load(LOAD_ITEMS);
}

static void audit(void) {
    ask_io(loaded, ARGS(0), "eval", "ballast size");
}

const Feature full_disk_feature = {.name = "full disk",
                                   .weight = 5,
                                   MODEL(ballast),
                                   .setup = "ballast := list; scraps := list; 150 repeat(scraps append(1))",
                                   .step = step,
                                   .audit = audit};
