/* A write, sync, read, rename or allocation fails. A seed has all of these kinds, or just one. Or some
 * records cannot be read for a while. */
#include "core/base/reserve.h"
#include "tests/sim/feature.h"

enum { SPARED_MAX = 200 };

static Fault only_kind;

static Oid unreadable_from;
static uint64_t loads_to_spare; /* before the next that fails */

static bool is_chosen(Oid oid) {
    if (oid == world.lost_record) return true;
    if (world.loads_to_fail == 0 || oid < unreadable_from) return false;
    if (loads_to_spare > 0) {
        loads_to_spare--;
        return false;
    }
    world.loads_to_fail--;
    if (unreadable_from == 0) loads_to_spare = below(SPARED_MAX);
    return true;
}

static bool load_fails(Oid oid, Error *error) {
    if (!is_chosen(oid)) return false;
    world_note_fault("a record cannot be read");
    error_set(error, ERR_STORAGE, "a record cannot be read");
    return true;
}

/* The linker's --wrap sends the engine's loads through these. */
Status __real_store_load(Store *store, Oid oid, StoredEntity *out, Error *error);
Status __wrap_store_load(Store *store, Oid oid, StoredEntity *out, Error *error);
Status __real_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error);
Status __wrap_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error);

Status __wrap_store_load(Store *store, Oid oid, StoredEntity *out, Error *error) {
    return load_fails(oid, error) ? error->status : __real_store_load(store, oid, out, error);
}

Status __wrap_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error) {
    return load_fails(oid, error) ? error->status : __real_snapshot_get(snapshot, oid, out, error);
}

/* Either the newest records, which are mostly tasks and their frames, or single loads in the middle of any
 * work. */
static void make_unreadable(void *context) {
    Engine *engine = node.rig.engine;
    if (engine->current) return;
    collector_collect(engine->vm, true);
    bool is_newest = !one_in(3);
    unreadable_from = is_newest ? engine->vm->next_oid - 1 - below(200) : 0;
    loads_to_spare = is_newest ? 0 : below(SPARED_MAX);
    world.loads_to_fail = 1 + below(is_newest ? 12 : 30);
}

static void begin(void) {
    /* With a reserve, a refusal fails the transaction. Without one it ends the process. */
    if (one_in(2)) reserve_set_size(1 << 20);
    only_kind = one_in(2) ? FAULT_KINDS : (Fault)below(FAULT_CRASH);
}

static void step(void) {
    if (below(5) < 2)
        node_call(make_unreadable, NULL);
    else
        arm_fault(only_kind == FAULT_KINDS ? (Fault)below(FAULT_CRASH) : only_kind);
}

const Feature failures_feature = {.name = "failures", .weight = 8, .begin = begin, .step = step};
