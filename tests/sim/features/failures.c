/* A write, sync, read, rename or allocation fails. A seed has all of these kinds, or just one. Or some
 * records cannot be read for a while. */
#include "core/base/reserve.h"
#include "tests/sim/feature.h"

static Fault only_kind;

static Oid unreadable_from;

/* The linker's --wrap sends the engine's loads through this. */
Status __real_store_load(Store *store, Oid oid, StoredEntity *out, Error *error);
Status __wrap_store_load(Store *store, Oid oid, StoredEntity *out, Error *error);

Status __wrap_store_load(Store *store, Oid oid, StoredEntity *out, Error *error) {
    if (world.loads_to_fail == 0 || oid < unreadable_from) return __real_store_load(store, oid, out, error);
    world.loads_to_fail--;
    world_note_fault("a record cannot be read");
    return error_set(error, ERR_STORAGE, "a record cannot be read");
}

/* The newest records are mostly tasks and their frames. */
static void make_newest_unreadable(void *context) {
    Engine *engine = node.rig.engine;
    if (engine->current) return;
    collector_collect(engine->vm, true);
    unreadable_from = engine->vm->next_oid - 1 - below(200);
    world.loads_to_fail = 1 + below(12);
}

static void begin(void) {
    /* With a reserve, a refusal fails the transaction. Without one it ends the process. */
    if (one_in(2)) reserve_set_size(1 << 20);
    only_kind = one_in(2) ? FAULT_KINDS : (Fault)below(FAULT_CRASH);
}

static void step(void) {
    if (one_in(4))
        node_call(make_newest_unreadable, NULL);
    else
        arm_fault(only_kind == FAULT_KINDS ? (Fault)below(FAULT_CRASH) : only_kind);
}

const Feature failures_feature = {.name = "failures", .weight = 8, .begin = begin, .step = step};
