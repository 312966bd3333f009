#include "tests/sim/cluster/machine.h"

#include "tests/sim/cluster/agreement.h"
#include "tests/sim/cluster/clients.h"
#include "tests/sim/cluster/nemesis.h"
#include "tests/sim/cluster/operator.h"

#include <inttypes.h>
#include <sys/param.h>

#define START_NS (RIG_START_SECONDS * NS_PER_SECOND)

ClusterSettings settings;
Machine machines[MACHINES + 1];

int64_t any_time_ns(int percent) {
    return (int64_t)below((uint64_t)(settings.election_ns * percent / 100));
}

Machine *machines_leader(void) {
    Machine *leader = NULL;
    FOR_EACH_MACHINE(machine) {
        if (machine_leads(machine) && (!leader || machine->status.term > leader->status.term))
            leader = machine;
    }
    return leader;
}

/* ---- Clocks ---- */

static int64_t read_clock(Machine *machine) {
    machine->clock_ns += (world.now_ns - machine->clock_read_at_ns) * machine->clock_percent / 100;
    machine->clock_read_at_ns = world.now_ns;
    return machine->clock_ns;
}

static int64_t monotonic_ns(Environment *environment) {
    world.now_ns += world.look_ns;
    return read_clock(OWNER_OF(environment, Machine, environment));
}

static int64_t wall_ns(Environment *environment) {
    return START_NS + world.now_ns + settings.wall_jump_ns +
           OWNER_OF(environment, Machine, environment)->wall_skew_ns;
}

void machine_set_clock_speed(Machine *machine, int percent) {
    read_clock(machine);
    machine->clock_percent = percent;
}

/* The world's time once the machine's clock has moved on so far. */
static int64_t after(const Machine *machine, int64_t own_ns) {
    return world.now_ns + own_ns * 100 / machine->clock_percent;
}

/* ---- Running the process ---- */

static bool run_process(Machine *machine, void (*run)(void *machine)) {
    uint64_t faults = world.faults;
    world.process = machine->id;
    memcpy(world.countdown, machine->countdown, sizeof world.countdown);
    memcpy(world.repeats, machine->repeats, sizeof world.repeats);
    bool has_lived = world_run_process(run, machine);
    if (memcmp(machine->countdown, world.countdown, FAULT_CRASH * sizeof(uint64_t)) != 0 &&
        world.faults > faults)
        reach(PATH_CALL_FAILS);
    memcpy(machine->countdown, world.countdown, sizeof world.countdown);
    memcpy(machine->repeats, world.repeats, sizeof world.repeats);
    disarm_faults();
    if (!has_lived) reach(PATH_CRASH_IN_CALL);
    return has_lived;
}

void machine_arm_fault(Machine *machine, Fault fault) {
    arm_fault(fault);
    machine->countdown[fault] = world.countdown[fault];
    machine->repeats[fault] = world.repeats[fault];
    machine->has_met_faults |= fault != FAULT_CRASH;
    disarm_faults();
}

static void end_process(Machine *machine) {
    clients_lose(machine);
    operator_lose(machine);
    machine->node = NULL;
    machine->copier = NULL;
    memset(machine->dials, 0, sizeof machine->dials);
    machine->rig.engine = NULL;
    machine->status = (NodeStatus){0};
    world.process = machine->id;
    model_disk_end_process(machine->disk);
    memory_end_process();
    vm_images_end_process();
    machine->stalled_until_ns = 0;
    machine->start_at_ns = world.now_ns + any_time_ns(one_in(2) ? 2 : one_in(2) ? 100 : 600);
}

static void hang_up(const Machine *machine) {
    FOR_EACH_MACHINE(peer) {
        if (peer != machine && peer->node)
            network_send(FRAME_HANG_UP, machine->id, peer->id, (Bytes){0}, (Bytes){0});
    }
}

void machine_kill(Machine *machine, bool loses_power) {
    world_trace("%d dies%s", machine->id, loses_power ? ", and the power goes" : "");
    world.totals.crashes++;
    if (machine->node && !loses_power) hang_up(machine);
    end_process(machine);
    if (loses_power) model_disk_lose_power(machine->disk);
}

bool machine_call(Machine *machine, void (*run)(void *machine)) {
    if (run_process(machine, run)) return true;
    machine_kill(machine, !one_in(3));
    return false;
}

/* The server exits with `error`. */
static void expect_cause(Machine *machine, const char *what) {
    EXPECT(machine->has_met_faults || nemesis_has_harmed(machine),
           "node %d %s, and no fault explains that: %s", machine->id, what, machine->error.message);
    world_trace("%d %s: %s", machine->id, what, machine->error.message);
}

void machine_wipe(Machine *machine) {
    world_trace("%d gets an empty disk", machine->id);
    if (machine->disk) {
        machine_kill(machine, false);
        agreement_forgive(machine);
    }
    machine->disk = model_disk_new();
}

void machine_heal(Machine *machine) {
    memset(machine->countdown, 0, sizeof machine->countdown);
    machine->stalled_until_ns = 0;
    machine->job_ns = settings.election_ns / 100;
    machine->jobs_at_ns = MIN(machine->jobs_at_ns, world.now_ns);
    machine->start_at_ns = MIN(machine->start_at_ns, world.now_ns);
    machine_set_clock_speed(machine, 100);
    if (machine->disk) model_disk_set_capacity(machine->disk, UINT64_MAX);
}

/* ---- The node's host ---- */

/* There is a connection if either node has the other among its peers. */
static void send_to_peer(FrameKind kind, const Machine *machine, uint64_t peer, Bytes head, Bytes body) {
    EXPECT(peer >= 1 && peer <= MACHINES && (int)peer != machine->id,
           "node %d sends a frame to node %" PRIu64, machine->id, peer);
    if (machine->dials[peer] || machines[peer].dials[machine->id])
        network_send(kind, machine->id, (int)peer, head, body);
}

static void send_frame(NodeHost *host, uint64_t peer, Bytes head, Bytes body) {
    if (meets_fault(FAULT_CRASH)) world_kill_process();
    EXPECT(head.size + body.size <= NODE_FRAME_MAX, "a frame is too large");
    send_to_peer(FRAME_FOR_NODE, OWNER_OF(host, Machine, host), peer, head, body);
}

static void set_peers(NodeHost *host, const Membership *peers) {
    Machine *machine = OWNER_OF(host, Machine, host);
    memset(machine->dials, 0, sizeof machine->dials);
    for (size_t i = 0; i < peers->count; i++) machine->dials[peers->members[i].id] = true;
}

static void notice(void *machine, const char *message) {
    world_trace("%d logs: %s", ((Machine *)machine)->id, message);
}

static void fetch_copy(NodeHost *host, uint64_t donor) {
    Machine *machine = OWNER_OF(host, Machine, host);
    world_trace("%d asks %" PRIu64 " for a copy", machine->id, donor);
    if (machine->is_fetching) reach(PATH_COPY_BROKEN);
    machine->is_fetching = true;
    copier_fetch(machine->copier, donor);
}

static void send_copy_frame(void *context, uint64_t peer, Bytes frame) {
    Machine *machine = context;
    if (one_in(8)) nemesis_tempt(machine);
    send_to_peer(FRAME_FOR_COPY, machine, peer, frame, (Bytes){0});
}

/* ---- Starting and stopping ---- */

static void open_server(void *context) {
    Machine *machine = context;
    EngineOptions options = settings.engine;
    options.store.disk = machine->disk;
    options.store.environment = &machine->environment;
    options.store.context = machine;
    NodeOptions node_options = {.id = (uint64_t)machine->id,
                                .listed = machine->listed,
                                .election_ms = (uint64_t)(settings.election_ns / NS_PER_MS),
                                .copy_directory = TRANSFER_DIRECTORY};
    CopierOptions copier_options = {.id = node_options.id,
                                    .election_ms = node_options.election_ms,
                                    .chunk_bytes = settings.chunk_bytes,
                                    .retention_bytes = options.store.retention_bytes,
                                    .send = send_copy_frame,
                                    .context = machine};
    (void)snprintf(node_options.client_address, NODE_ADDRESS_SIZE, "clients:%d", machine->id);
    Error *error = &machine->error;
    if ((error->status = rig_open(&machine->rig, &options, error))) return;
    machine->rig.clients[STALE_CONNECTION].session.accepts_stale = true;
    if ((error->status = copier_new(machine->rig.engine, &copier_options, &machine->copier, error))) return;
    error->status =
        cluster_node_open(machine->rig.engine, &node_options, &machine->host, &machine->node, error);
}

static void start(Machine *machine) {
    world_trace("%d starts", machine->id);
    machine->clock_ns = 1 + any_time_ns(100000);
    machine->clock_read_at_ns = world.now_ns;
    if (!machine_call(machine, open_server)) return;
    if (machine->error.status) {
        expect_cause(machine, "does not start");
        machine->node = NULL;
        machine_kill(machine, false);
        nemesis_see_failed_start(machine);
        machine->start_at_ns = world.now_ns + settings.election_ns / 2;
        return;
    }
    world.totals.recoveries++;
    machine->turn_at_ns = machine->pulse_at_ns = machine->tick_at_ns = machine->jobs_at_ns = world.now_ns;
    agreement_see_start(machine);
}

static void close_server(void *context) {
    Machine *machine = context;
    Engine *engine = machine->rig.engine;
    Error *error = &machine->error;
    engine_abort_requests(engine, &(Error){.status = ERR_BUDGET, .message = "the server is stopping"});
    copier_free(machine->copier);
    error->status = cluster_node_leave(machine->node, error);
    if (!error->status) error->status = engine_finish(engine, error);
    clients_receive(machine);
    cluster_node_close(machine->node);
    rig_close(&machine->rig);
    EXPECT(model_disk_handles(machine->disk) == 0, "node %d left a file or a read transaction open",
           machine->id);
}

void machine_stop(Machine *machine) {
    if (!machine->node) return;
    world_trace("%d stops", machine->id);
    if (!machine_call(machine, close_server)) return;
    if (machine->error.status) expect_cause(machine, "does not stop cleanly");
    reach(PATH_CLEAN_STOP);
    hang_up(machine);
    end_process(machine);
}

/* ---- Turns ---- */

void machine_wake(Machine *machine) {
    machine->turn_at_ns = MIN(machine->turn_at_ns, world.now_ns);
}

void machine_receive(Machine *machine, const PeerFrame *frame) {
    if (!machine->node) return;
    world.process = machine->id;
    if (frame->kind == FRAME_HANG_UP)
        cluster_node_lose_peer(machine->node, (uint64_t)frame->from);
    else if (frame->kind == FRAME_FOR_COPY)
        copier_receive(machine->copier, (uint64_t)frame->from, (Bytes){frame->bytes, frame->size});
    else
        cluster_node_receive(machine->node, (uint64_t)frame->from, (Bytes){frame->bytes, frame->size});
    machine_wake(machine);
}

static bool has_failed(Machine *machine) {
    const Error *failure = cluster_node_failure(machine->node);
    machine->error.status = STATUS_OK;
    if (failure) machine->error = *failure;
    return failure;
}

/* The loop sleeps for as long as the node lets it, so a wake-up that the node forgets shows as a stall. */
static void take_turn(void *context) {
    Machine *machine = context;
    Engine *engine = machine->rig.engine;
    if (world.now_ns >= machine->jobs_at_ns) {
        for (int i = 0; i < WORKER_FIRST_QUICK; i++) model_disk_run_job(machine->disk);
        machine->jobs_at_ns = NEVER;
    }
    if (world.now_ns >= machine->tick_at_ns) {
        engine_tick(engine);
        machine->tick_at_ns = after(machine, NS_PER_SECOND);
    }
    machine->rig.first_client = below(RIG_CLIENTS);
    bool may_run = cluster_node_begin_turn(machine->node);
    if (has_failed(machine)) return;
    bool has_more = may_run && engine_run(engine);
    cluster_node_end_turn(machine->node);
    if (has_failed(machine)) return;
    copier_work(machine->copier, machine->node);
    uint64_t wake_in_ms;
    has_more |= engine_tidy(engine, &wake_in_ms);
    has_more |= clients_tend(machine) && may_run;
    machine->turn_at_ns = has_more            ? world.now_ns
                          : wake_in_ms < 1000 ? after(machine, (int64_t)wake_in_ms * NS_PER_MS)
                                              : NEVER;
    if (model_disk_wakes(machine->disk) && machine->jobs_at_ns == NEVER)
        machine->jobs_at_ns = world.now_ns + (int64_t)below((uint64_t)machine->job_ns);
}

static void turn(Machine *machine) {
    static const char *const roles[] = {"down", "joining", "copying", "a follower", "the leader"};
    if (!machine_call(machine, take_turn)) return;
    if (machine->error.status) {
        expect_cause(machine, "fails");
        machine_kill(machine, false);
        return;
    }
    NodeStatus before = machine->status, *now = &machine->status;
    *now = cluster_node_status(machine->node, (uint64_t)machine->id);
    if (before.role != now->role || before.term != now->term || before.is_in_doubt != now->is_in_doubt ||
        before.is_full != now->is_full)
        world_trace("%d is %s in term %" PRIu64 ", at commit %" PRIu64 "%s%s", machine->id, roles[now->role],
                    now->term, now->commit, now->is_in_doubt ? ", in doubt" : "",
                    now->is_full ? ", full" : "");
    if (machine->is_fetching && now->role >= NODE_FOLLOWER) {
        machine->is_fetching = false;
        machine->copied_commit = now->commit;
        if (before.role == NODE_COPYING) reach(PATH_COPY);
    }
    clients_receive(machine);
    agreement_see_turn(machine);
    nemesis_see_turn(machine, &before);
    operator_see_turn(machine);
}

static void pulse(Machine *machine) {
    char frame[NODE_PULSE_SIZE];
    machine->pulse_at_ns = after(machine, settings.election_ns / 10);
    if (!cluster_node_pulse(machine->node, frame)) return;
    if (machine->stalled_until_ns > world.now_ns) reach(PATH_STALL);
    FOR_EACH_MACHINE(peer) {
        if (peer != machine && machine->dials[peer->id])
            network_send(FRAME_FOR_NODE, machine->id, peer->id, (Bytes){frame, sizeof frame}, (Bytes){0});
    }
}

static int64_t turn_due_ns(const Machine *machine) {
    return MAX(MIN(machine->turn_at_ns, MIN(machine->jobs_at_ns, machine->tick_at_ns)),
               machine->stalled_until_ns);
}

static int64_t pulse_due_ns(const Machine *machine) {
    return MAX(machine->pulse_at_ns, machine->pulses_in_stall ? 0 : machine->stalled_until_ns);
}

int64_t machine_due_ns(const Machine *machine) {
    if (!machine->node) return machine->is_in_service ? machine->start_at_ns : NEVER;
    return MIN(turn_due_ns(machine), pulse_due_ns(machine));
}

void machine_step(Machine *machine) {
    if (!machine->node)
        start(machine);
    else if (pulse_due_ns(machine) < turn_due_ns(machine))
        pulse(machine);
    else
        turn(machine);
}

/* ---- Settings ---- */

void machines_begin(void) {
    world.look_ns = INT64_C(1000) << below(4);
    world.disk_call_ns = UINT64_C(20000) << below(5);
    settings = (ClusterSettings){.engine = engine_default_options("sim"),
                                 .election_ns = 250 * NS_PER_MS << below(3)};
    settings.chunk_bytes = (size_t)512 << 2 * below(4);
    settings.engine.vm.budget_ms = INT32_MAX;
    settings.engine.vm.memory_bytes = 8 << 20;
    settings.engine.readers.count = 1;
    StoreOptions *store = &settings.engine.store;
    store->is_node = true;
    store->notice = notice;
    store->segment_bytes = (8 + below(40)) * DISK_BLOCK;
    store->sweep_bytes = UINT64_C(4000) << below(8);
    store->retention_bytes = (one_in(2) ? below(3) : 100) * store->segment_bytes;
    store->history_volume_bytes = UINT64_C(8000) << below(5);
    store->history_seconds = one_in(4) ? 0 : UINT32_MAX;
    store->sync_mode = (SyncMode)below(SYNC_OFF_LOOP + 1);
    if (one_in(2)) settings.engine.vm.cache_bytes = (size_t)32768 << below(6);
    network =
        (Network){.delay_ns = settings.election_ns / 20 >> below(7), .late_ns = 4 * settings.election_ns};
    world_trace("elections %" PRId64 " ms, segments %" PRIu64 ", sweeps %" PRIu64 ", retention %" PRIu64
                ", sync mode %d",
                settings.election_ns / NS_PER_MS, store->segment_bytes, store->sweep_bytes,
                store->retention_bytes, store->sync_mode);
    FOR_EACH_MACHINE(machine) {
        *machine = (Machine){.id = (int)(machine - machines),
                             .environment = {wall_ns, monotonic_ns, real_environment.random},
                             .host = {.send = send_frame, .set_peers = set_peers, .fetch_copy = fetch_copy}};
        machine_heal(machine);
    }
}
