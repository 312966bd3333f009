/* The operator stops the server and compacts its database. However that ends, the next start has every
 * commit. */
#include "store/snapshot.h"
#include "tests/sim/feature.h"

/* The linker's --wrap sends the store's calls through this. */
Status __real_store_builder_new(const StoreOptions *options, const SnapshotInfo *info, bool replace,
                                StoreBuilder **out, Error *error);
Status __wrap_store_builder_new(const StoreOptions *options, const SnapshotInfo *info, bool replace,
                                StoreBuilder **out, Error *error);

/* The store would open a real disk for a subdirectory. */
Status __wrap_store_builder_new(const StoreOptions *options, const SnapshotInfo *info, bool replace,
                                StoreBuilder **out, Error *error) {
    StoreOptions modelled = *options;
    if (strchr(options->directory, '/')) modelled.disk = model_disk_new_subdirectory(options->disk);
    return __real_store_builder_new(&modelled, info, replace, out, error);
}

static void compact(void *context) {
    Error *error = context;
    error->status = store_compact(&node.options.store, error);
    EXPECT(model_disk_handles(node.disk) == 0, "compaction left a file or a read transaction open");
}

static void step(void) {
    if (one_in(2))
        (void)node_stop();
    else
        node_kill(one_in(2));
    uint64_t faults = world.faults;
    if (one_in(2)) arm_fault((Fault)below(FAULT_KINDS));
    Error error = {0};
    bool has_lived = world_run_process(compact, &error);
    world_trace("compaction %s", !has_lived ? "dies" : error.status ? error.message : "is done");
    EXPECT(!error.status || world.faults > faults || world.is_damaged, "compaction fails: %s", error.message);
    node_kill(!one_in(3));
    node_start();
}

const Feature compaction_feature = {.name = "compaction", .weight = 1, .step = step};
