/* One seed: draws the features and their weights, takes random steps, and then ends the faults and checks
 * that all is well. */
#include "tests/sim/feature.h"

#include <inttypes.h>

// clang-format off
#define FEATURES(X) \
    /* What clients do */ \
    X(objects) \
    X(keys) \
    X(decimals) \
    X(collections) \
    X(cold_reads) \
    X(classes) \
    X(indexes) \
    X(tasks) \
    X(cleanups) \
    X(spawn_each) \
    X(queues) \
    X(schedules) \
    X(retries) \
    X(watches) \
    X(feed) \
    X(history) \
    X(garbage) \
    X(budgets) \
    X(readers) \
    X(drafts) \
    X(sessions) \
    X(deploys) \
    X(reverts) \
    X(relations) \
    X(screens) \
    X(roles) \
    X(tenants) \
    X(set_aside) \
    /* What operators do */ \
    X(backups) \
    X(compaction) \
    X(replication) \
    /* What the machine does */ \
    X(crashes) \
    X(failures) \
    X(full_disk) \
    X(clock) \
    X(damage)
// clang-format on

#define DECLARE(name) extern const Feature name##_feature;
#define ADDRESS(name) &name##_feature,

FEATURES(DECLARE)

/* What failed is tried again at the first tick after a second, and may then take a few turns. */
enum { STEPS = 400, OUTSTANDING_MAX = 40, RETRY_SECONDS = 3 };

const Feature *features[FEATURES_MAX];
size_t feature_count;

static uint64_t weights[FEATURES_MAX], total_weight;

/* With few features each is driven deep, and with many they meet. */
static void draw_features(void) {
    static const Feature *const all[] = {FEATURES(ADDRESS)};
    _Static_assert(COUNT_OF(all) <= FEATURES_MAX, "raise FEATURES_MAX");
    uint64_t quarters = 1 + below(3);
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (below(4) >= quarters && (all[i]->model || !one_in(4))) continue;
        total_weight += weights[feature_count] = all[i]->weight << below(3);
        features[feature_count++] = all[i];
        world_trace("with %s", all[i]->name);
    }
}

bool has_feature(const char *name) {
    FOR_EACH_FEATURE(feature, name) {
        if (strcmp((*feature)->name, name) == 0) return true;
    }
    return false;
}

void audit_all(void) {
    const Feature *caller = calling_feature;
    FOR_EACH_FEATURE(feature, audit)(calling_feature = *feature)->audit();
    calling_feature = caller;
    node.wants_audit = false;
}

static void set_up(void) {
    node_calm();
    if (world.faults) node_idle(RETRY_SECONDS);
    node.old_faults = world.faults;
    FOR_EACH_FEATURE(feature, name) {
        calling_feature = *feature;
        if ((*feature)->begin) (*feature)->begin();
        timeline_record(*feature, 0);
        if ((*feature)->setup) ask_io(expect_success, ARGS(0), "exec", "%s; nil", (*feature)->setup);
    }
    node_await_all();
    node.set_up_at = node.promised = store_durable_commit(node.rig.engine->store);
}

static void take_step(uint64_t pipelining) {
    /* An audit loads everything, so it must not always come before the writes. */
    if (node.wants_audit && one_in(2)) audit_all();
    node.wants_audit = false;
    /* Steps that do nothing keep the rare ones rare in a seed that has few others. */
    uint64_t chosen = below(total_weight < 400 ? 400 : total_weight);
    size_t index = 0;
    while (index < feature_count && chosen >= weights[index]) chosen -= weights[index++];
    if (index < feature_count && calls_outstanding() < OUTSTANDING_MAX)
        (calling_feature = features[index])->step();
    if (one_in(pipelining)) node_turn();
}

/* The audit runs on the server that met the faults, and again after a loss of power. */
static void end_calmly(void) {
    node_calm();
    node_await_all();
    node_idle(RETRY_SECONDS);
    node.old_faults = world.faults;
    FOR_EACH_FEATURE(feature, finish)(calling_feature = *feature)->finish();
    audit_all();
    node_await_all();
    node_kill(true);
    node_start();
    audit_all();
    node_await_all();
    if (!node_stop()) return;
    const StoreOptions *options = &node.options.store;
    EXPECT(model_disk_log_bytes(node.disk) <=
               options->retention_bytes + 2 * options->segment_bytes + (512 << 10),
           "a clean stop leaves %" PRIu64 " bytes of log", model_disk_log_bytes(node.disk));
}

static void simulate(void) {
    draw_features();
    node_begin();
    set_up();
    uint64_t pipelining = UINT64_C(1) << below(4);
    for (int step = 0; step < STEPS; step++) take_step(pipelining);
    end_calmly();
}

const Simulation simulation = {.run = simulate};
