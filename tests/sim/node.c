#include "core/heap/heap.h"
#include "server/engine/jobs/crashes.h"
#include "server/engine/jobs/tasks.h"
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { PATIENCE_SECONDS = 600, PATIENCE_TURNS = 100000 };

SimulatedNode node;

static struct {
    size_t least_growth_bytes, work_per_byte; /* the pace of the heap's collector */
    uint64_t connections[RIG_CLIENTS];
    int64_t tick_at_ns;
    bool has_more;
    bool has_held_tasks; /* and has said so */
    uint64_t wake_in_ms;
    Error error; /* of the last start, turn or stop */
} loop;

static Store *store(void) {
    return node.rig.engine->store;
}

bool node_has_met_faults(void) {
    return world.faults > node.old_faults;
}

bool node_may_blame_innocent_work(void) {
    return world.totals.crashes - world.deaths_by_work >= CRASHES_MAX;
}

bool node_promise(uint64_t commit) {
    if (commit > node.promised) node.promised = commit;
    return !node.rig.engine || commit <= store_durable_commit(store());
}

/* ---- Recovery ---- */

static void check_recovery(Engine *engine) {
    uint64_t found = store_run_commit(engine->store);
    world_trace("recovered to commit %" PRIu64, found);
    EXPECT(found >= node.promised, "commit %" PRIu64 " was answered, and recovery ends at %" PRIu64,
           node.promised, found);
    EXPECT(found <= node.possible, "recovery found commit %" PRIu64 ", which was refused or never made",
           found);
    node.promised = node.possible = found;
    (node.is_follower ? timeline_show : timeline_cut)(found);
    node.wants_audit = true;
    world.totals.recoveries++;

    /* At its own pace the collector would hardly run in a heap this small. */
    engine->vm->stats.least_growth_bytes = loop.least_growth_bytes;
    engine->vm->stats.work_per_byte = loop.work_per_byte;
    collector_collect(engine->vm, false);
    FOR_EACH_FEATURE(feature, on_start)(*feature)->on_start();
}

static Status on_recovered(Engine *engine, void *state, Error *error) {
    calls_receive();
    check_recovery(engine);
    return STATUS_OK;
}

/* The linker's --wrap sends the engine's commits through this. */
Status __real_store_commit(Store *store, Oid next_oid, Error *error);
Status __wrap_store_commit(Store *store, Oid next_oid, Error *error);

Status __wrap_store_commit(Store *store, Oid next_oid, Error *error) {
    Status status = __real_store_commit(store, next_oid, error);
    if (status || store_run_commit(store) <= node.possible) return status;
    node.possible = store_run_commit(store);
    world.totals.commits++;
    return status;
}

/* ---- Stopping ---- */

static void forget_process(void) {
    node.rig.engine = NULL;
    calls_receive();
    for (size_t i = 0; i < RIG_CLIENTS; i++) {
        calls_drop(&node.rig.clients[i]);
        node.rig.clients[i].is_open = false;
        loop.connections[i]++;
    }
    FOR_EACH_FEATURE(feature, on_stop)(*feature)->on_stop(true);
    model_disk_end_process(node.disk);
    memory_end_process();
    vm_images_end_process();
    node.is_stopping = false;
}

/* A kill leaves unsynced writes for a later loss of power to take. */
void node_kill(bool loses_power) {
    world_trace("the server dies%s", loses_power ? ", and the power goes" : "");
    world.totals.crashes++;
    forget_process();
    if (loses_power) model_disk_lose_power(node.disk);
}

static void stop(void *context) {
    Engine *engine = node.rig.engine;
    engine_abort_requests(engine, &(Error){.status = ERR_BUDGET, .message = "the server is stopping"});
    FOR_EACH_FEATURE(feature, on_stop)(*feature)->on_stop(false);
    loop.error.status = engine_finish(engine, &loop.error);
    calls_receive();
    rig_close(&node.rig);
    EXPECT(model_disk_handles(node.disk) == 0, "a file or a read transaction was left open");
}

static void expect_cause(const char *what) {
    EXPECT(node_has_met_faults() || world.is_damaged, "%s, and no fault explains that: %s", what,
           loop.error.message);
    world_trace("%s: %s", what, loop.error.message);
}

bool node_stop(void) {
    world_trace("the server stops");
    node.is_stopping = true;
    bool has_lived = world_run_process(stop, NULL);
    if (has_lived && loop.error.status) expect_cause("it does not stop cleanly");
    forget_process();
    return has_lived && !loop.error.status;
}

/* ---- Starting ---- */

static bool admits_all(void *context, Request *request, RequestKind kind) {
    return true;
}

static void start(void *context) {
    static const Service checker = {.recovered = on_recovered};
    if ((loop.error.status = rig_open(&node.rig, &node.options, &loop.error))) return;
    Engine *engine = node.rig.engine;
    engine->replica = (Replica){.is_follower = node.is_follower, .admits = admits_all};
    if (!engine_add_service(engine, &checker, NULL, &loop.error)) check_recovery(engine);
}

bool node_try_start(void) {
    for (;;) {
        node.old_faults = world.faults;
        node.options.store.disk = node.disk;
        bool has_lived = world_run_process(start, NULL);
        if (has_lived && !loop.error.status) return true;
        if (has_lived) {
            expect_cause("it does not start");
            EXPECT(model_disk_handles(node.disk) == 0,
                   "a start that failed left a file or a read transaction open");
        }
        node_kill(one_in(2));
        if (!node_has_met_faults()) return false;
        if (one_in(2)) model_disk_set_capacity(node.disk, UINT64_MAX);
    }
}

void node_start(void) {
    if (!node_try_start()) end_seed();
}

void node_move_to(Disk *disk, uint64_t commit) {
    node.disk = disk;
    node.promised = node.possible = commit;
    world.is_damaged = false;
    node_start();
}

static void notice(void *context, const char *message) {
    world_trace("log: %s", message);
    loop.has_held_tasks |= strstr(message, "tasks are held up") != NULL;
}

void node_begin(void) {
    EngineOptions *options = &node.options;
    *options = engine_default_options("sim");
    options->store.notice = notice;
    options->store.segment_bytes = (4 + below(24)) * DISK_BLOCK;
    options->store.sweep_bytes = UINT64_C(1000) << below(9);
    options->store.retention_bytes = below(3) * options->store.segment_bytes;
    options->store.history_volume_bytes = UINT64_C(2000) << below(7);
    options->store.history_seconds = one_in(6) ? UINT64_C(8) << below(10) : UINT32_MAX;
    if (one_in(4)) options->store.history_bytes = below(5) * (96 << 10);
    options->store.sync_mode = (SyncMode)below(SYNC_OFF_LOOP + 1);
    options->vm.budget_ms = 1000 * PATIENCE_SECONDS;
    options->vm.memory_bytes = 4 << 20;
    options->readers.count = 1 + below(2);
    options->readers.leave_after_ms = UINT64_C(1) << below(4);
    if (one_in(4)) options->readers.growth_bytes = UINT64_C(1024) << below(6);
    options->vm.rows_at_once = (size_t)between(1, 8);
    options->vm.unoptimized = one_in(10);
    if (!one_in(4)) options->vm.cache_bytes = (size_t)16384 << below(7);
    options->gc_grace_seconds = UINT64_C(1) << 2 * below(5);
    options->key_retention_seconds = one_in(2) ? 3600 : 86400;
    loop.least_growth_bytes = (size_t)8192 << below(6);
    loop.work_per_byte = (size_t)2 << below(6);
    world_trace("segments %" PRIu64 ", sweeps %" PRIu64 ", sync mode %d, cache %zu, grace %" PRIu64,
                options->store.segment_bytes, options->store.sweep_bytes, options->store.sync_mode,
                options->vm.cache_bytes, options->gc_grace_seconds);
    if (one_in(4)) arm_fault((Fault)below(FAULT_KINDS));
    node_move_to(model_disk_new(), 0);
}

/* ---- Running ---- */

static void restart_after_death(void) {
    node_kill(!one_in(3));
    if (!node.spares_faults && one_in(4)) arm_fault((Fault)below(FAULT_KINDS));
    node_start();
}

bool node_call(void (*run)(void *context), void *context) {
    if (world_run_process(run, context)) return true;
    restart_after_death();
    return false;
}

static void reconnect(void *context) {
    Client *client = context;
    calls_receive();
    calls_drop(client);
    client_close(client);
    client_open(client, node.rig.engine);
    loop.connections[client - node.rig.clients]++;
}

uint64_t node_connection(const Client *client) {
    return loop.connections[client - node.rig.clients];
}

void node_reconnect(Client *client) {
    world_trace("%td reconnects", client - node.rig.clients);
    node_call(reconnect, client);
}

static void turn(void *context) {
    Engine *engine = node.rig.engine;
    if (world.now_ns >= loop.tick_at_ns) {
        engine_tick(engine);
        loop.tick_at_ns = world.now_ns + NS_PER_SECOND;
    }
    node.rig.first_client = below(RIG_CLIENTS);
    loop.has_more = engine_run(engine);
    FOR_EACH_FEATURE(feature, on_turn)(*feature)->on_turn();
    if (engine_sync(engine, &loop.error)) {
        expect_cause("it does not recover");
        world_kill_process();
    }
    calls_receive();
    loop.has_more |= engine_tidy(engine, &loop.wake_in_ms);
    loop.has_more |= model_disk_wakes(node.disk);
    model_disk_run_job(node.disk);
    for (Client *client = node.rig.clients; client < node.rig.clients + RIG_CLIENTS; client++) {
        if (client->session.state == SESSION_CUT_OFF) {
            EXPECT(node_has_met_faults(), "a connection was cut off, and no fault explains that");
            reconnect(client);
        }
        loop.has_more |= json_array_size(client->queued) > 0 && client->session.blocked == BLOCKS_NONE;
    }
}

void node_hurry(void) {
    loop.has_more = true;
}

void node_turn(void) {
    if (!node_call(turn, NULL)) loop.has_more = true;
}

/* The loop sleeps for as long as the engine lets it, so a wake-up that the engine forgets shows as a stall.
 */
static void sleep_if_idle(void) {
    if (loop.has_more) return;
    int64_t until_ns = loop.tick_at_ns;
    if (loop.wake_in_ms < 1000) until_ns = world.now_ns + (int64_t)loop.wake_in_ms * NS_PER_MS;
    if (until_ns > world.now_ns) world.now_ns = until_ns;
}

/* On a full disk a task waits for room, and `gc` for a backup to end. */
static bool may_wait_for_room(const Call *call) {
    if (strcmp(call->method, "gc") == 0) return node.has_snapshot;
    return tasks_count_waiters(&call->client->session) > 0 &&
           (store_is_full(store()) || store_space_stats(store()).waits_for_readers);
}

void node_await(const Call *call) {
    int64_t deadline_ns = world.now_ns + PATIENCE_SECONDS * NS_PER_SECOND;
    for (int turns = 0; !call->is_over; turns++) {
        /* A request may await a task that damage has stopped. */
        if (world.is_damaged && loop.has_held_tasks && !call->has_run && world.now_ns >= deadline_ns) {
            node_reconnect(call->client);
            return;
        }
        /* No step makes room or ends a backup meanwhile. */
        if (deadline_ns - world.now_ns < PATIENCE_SECONDS * NS_PER_SECOND / 2 && may_wait_for_room(call))
            model_disk_set_capacity(node.disk, UINT64_MAX);
        EXPECT_OF(call, world.now_ns < deadline_ns && turns < PATIENCE_TURNS, "it is never answered");
        node_turn();
        if (!call->is_over) sleep_if_idle();
    }
}

void node_await_all(void) {
    while (calls_oldest()) node_await(calls_oldest());
}

void node_idle(int64_t seconds) {
    int64_t until_ns = world.now_ns + seconds * NS_PER_SECOND;
    for (int turns = 0; world.now_ns < until_ns; turns++) {
        EXPECT(turns < PATIENCE_TURNS, "the engine never comes to rest");
        node_turn();
        sleep_if_idle();
    }
}

bool node_is_quiet(void) {
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        if (json_array_size(node.rig.clients[i].queued) > 0) return false;
    return !node.rig.engine->current;
}

void node_calm(void) {
    disarm_faults();
    model_disk_set_capacity(node.disk, UINT64_MAX);
}
