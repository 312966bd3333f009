#include "tests/sim/cluster/nemesis.h"

#include "store/history/history.h"
#include "store/rounds.h"
#include "store/transfer/transfer.h"
#include "tests/sim/cluster/agreement.h"
#include "tests/sim/cluster/clients.h"
#include "tests/sim/cluster/operator.h"

#include <inttypes.h>
#include <sys/param.h>

typedef struct {
    void (*strike)(Machine *victim);
    unsigned weight;
} Strike;

typedef struct {
    bool is_open;          /* the machine is not yet mended */
    bool is_unseen;        /* it has not started since, and so may not know */
    bool is_unplanned;     /* so it may be one more than a minority */
    bool is_in_table;      /* where it is not seen until it is read */
    bool is_in_history;    /* and the node knows that */
    bool was_ever_damaged; /* on its present disk */
    bool has_joined;       /* its present disk is a node's */
    bool had_table_damage; /* which its backup shares */
    Disk *backup;          /* an earlier copy of its present disk, or NULL */
    Disk *original;        /* that it was moved from, or NULL */
    bool is_outdated;      /* it is back on that, and no peer has told it so */
    uint64_t copies;       /* that its process has taken */
    uint64_t commit;       /* the last that was agreed at the time */
} Harm;

static Harm harms[MACHINES + 1];

static struct {
    bool is_active;
    int64_t due_ns, heal_at_ns;
    int pace_percent;
    uint64_t temptation_odds;
    Machine *tempter;
    Machine *cutter; /* whose next frame is to be damaged */
    Machine *copier; /* which is to die at the end of its copy */
} nemesis;

static Machine *any_in_service(void) {
    for (;;) {
        Machine *machine = &machines[between(1, MACHINES)];
        if (machine->is_in_service) return machine;
    }
}

/* ---- The network ---- */

static void cut(const Machine *from, const Machine *to) {
    world_trace("fault: nothing passes from %d to %d", from->id, to->id);
    network.is_cut[from->id][to->id] = true;
}

static void isolate(Machine *victim) {
    enum { BOTH_WAYS, DEAF, MUTE, WAYS } way = one_in(2) ? BOTH_WAYS : below(WAYS);
    const Machine *ally = one_in(2) ? victim : any_in_service();
    FOR_EACH_MACHINE(other) {
        if (other == victim || other == ally || !other->is_in_service) continue;
        if (way != DEAF) cut(victim, other);
        if (way != MUTE) cut(other, victim);
        if (way != DEAF && ally != victim) cut(ally, other);
        if (way != MUTE && ally != victim) cut(other, ally);
    }
}

static void cut_some_links(Machine *victim) {
    for (int left = between(1, 4); left > 0; left--) {
        const Machine *from = one_in(2) ? victim : any_in_service(), *to = any_in_service();
        if (from != to) cut(from, to);
        if (from != to && one_in(2)) cut(to, from);
    }
}

/* The victim's peers are told that it has gone, though it runs. */
static void reset_connections(Machine *victim) {
    world_trace("fault: the connections of %d are reset", victim->id);
    FOR_EACH_MACHINE(peer) {
        if (peer == victim || !peer->node) continue;
        network_send(FRAME_HANG_UP, victim->id, peer->id, (Bytes){0}, (Bytes){0});
        network_send(FRAME_HANG_UP, peer->id, victim->id, (Bytes){0}, (Bytes){0});
    }
}

static void spoil_frames(Machine *unused) {
    uint64_t *odds[] = {&network.loses, &network.repeats, &network.delays, &network.reorders};
    for (size_t i = 0; i < COUNT_OF(odds); i++) *odds[i] = one_in(2) ? UINT64_C(2) << below(4) : 0;
    world_trace("fault: one frame in %" PRIu64 " is lost, in %" PRIu64 " repeated, in %" PRIu64
                " late, in %" PRIu64 " out of order",
                network.loses, network.repeats, network.delays, network.reorders);
}

/* ---- Time ---- */

static void pause_process(Machine *victim) {
    if (!victim->node) return;
    victim->stalled_until_ns = world.now_ns + any_time_ns(500);
    victim->pulses_in_stall = one_in(4);
    if (!victim->pulses_in_stall) reach(PATH_PAUSE);
    world_trace("fault: %d %s until %.3f", victim->id, victim->pulses_in_stall ? "stalls" : "is paused",
                (double)victim->stalled_until_ns / NS_PER_SECOND);
}

/* A leader that wakes up cut off still believes that it leads, while another does. */
static void depose(Machine *unused) {
    Machine *leader = machines_leader();
    if (!leader) return;
    isolate(leader);
    leader->stalled_until_ns = world.now_ns + 2 * settings.election_ns + any_time_ns(200);
    leader->pulses_in_stall = false;
    nemesis.heal_at_ns = leader->stalled_until_ns + settings.election_ns;
    world_trace("fault: %d is paused", leader->id);
}

static void skew_clocks(Machine *victim) {
    machine_set_clock_speed(victim, 25 << below(5));
    victim->wall_skew_ns = between(-100, 100) * NS_PER_SECOND;
    reach(PATH_CLOCK_SKEW);
    world_trace("fault: the clock of %d runs at %" PRId64 "%%, and its wall clock is off by %" PRId64 " s",
                victim->id, victim->clock_percent, victim->wall_skew_ns / NS_PER_SECOND);
}

/* So that the schedule comes due, in a seed that lasts seconds. */
static void pass_minutes(Machine *unused) {
    settings.wall_jump_ns += between(30, 150) * NS_PER_SECOND;
    world_trace("all wall clocks jump ahead");
}

/* ---- Processes and disks ---- */

static void crash(Machine *victim) {
    if (one_in(4))
        machine_stop(victim);
    else
        machine_kill(victim, !one_in(3));
}

static void crash_in_call(Machine *victim) {
    world_trace("fault: %d will die in a call", victim->id);
    machine_arm_fault(victim, FAULT_CRASH);
}

static void cut_power(Machine *victim) {
    bool cuts_all = one_in(2);
    if (cuts_all) reach(PATH_POWER_CUT_OF_ALL);
    FOR_EACH_MACHINE(machine) {
        if (machine->is_in_service && (cuts_all || machine == victim || one_in(2)))
            machine_kill(machine, true);
    }
}

/* Each node finds itself in a copy, which lacks nothing. */
static void move_directories(Machine *unused) {
    world_trace("fault: all directories are moved");
    FOR_EACH_MACHINE(machine) {
        if (!machine->is_in_service) continue;
        crash(machine);
        machine->disk = model_disk_copy(machine->disk);
    }
    reach(PATH_MOVED);
}

static void fail_call(Machine *victim) {
    Fault fault = (Fault)below(one_in(4) ? FAULT_CRASH : FAULT_ALLOCATION);
    world_trace("fault: %d will meet a failure of kind %d", victim->id, fault);
    machine_arm_fault(victim, fault);
}

static void slow_disk(Machine *victim) {
    world_trace("fault: the disk of %d is slow", victim->id);
    victim->job_ns = 1 + any_time_ns(300);
    reach(PATH_SLOW_DISK);
}

static void fill_disk(Machine *victim) {
    world_trace("fault: the disk of %d fills", victim->id);
    model_disk_set_capacity(victim->disk,
                            model_disk_used_bytes(victim->disk) + below(4) * DISK_ALLOCATION_UNIT);
    victim->has_met_faults = true;
}

/* ---- Harm ---- */

bool nemesis_has_harmed(const Machine *machine) {
    return harms[machine->id].was_ever_damaged;
}

bool nemesis_is_harming(const Machine *machine) {
    return harms[machine->id].is_open;
}

int nemesis_count_harmed(void) {
    int count = 0;
    FOR_EACH_MACHINE(machine) count += machine->is_in_service && harms[machine->id].is_open;
    return count;
}

static bool may_harm(const Machine *victim) {
    const Harm *harm = &harms[victim->id];
    return (harm->is_open && !harm->is_unplanned) ||
           nemesis_count_harmed() - harm->is_open < (operator_fewest_voters() - 1) / 2;
}

static Harm *open_harm(Machine *victim) {
    Harm *harm = &harms[victim->id];
    harm->is_open = harm->is_unseen = true;
    harm->is_unplanned = false;
    harm->commit = agreement_commit();
    agreement_forgive(victim);
    return harm;
}

void nemesis_replace_disk(Machine *machine) {
    machine_wipe(machine);
    harms[machine->id] = (Harm){0};
}

void nemesis_wipe(Machine *victim) {
    nemesis_replace_disk(victim);
    open_harm(victim);
    reach(PATH_WIPE);
}

static void flip(Machine *victim, Damage damage, Path path) {
    if (!damage.bytes[0] && !damage.value) return;
    world_trace("fault: on %d, %s", victim->id, simulation.paths[path]);
    damage_toggle(damage);
    Harm *harm = open_harm(victim);
    harm->was_ever_damaged = true;
    harm->is_in_table |= path == PATH_TABLE_DAMAGE;
    harm->had_table_damage |= harm->is_in_table;
    reach(path);
}

static void damage_log_now(Machine *victim) {
    if (one_in(2))
        flip(victim, model_disk_pick_in_last_frame(victim->disk), PATH_LAST_FRAME_DAMAGE);
    else
        flip(victim, model_disk_pick_in_log(victim->disk), PATH_LOG_DAMAGE);
}

/* A harmed node is most dangerous while the leader, which has what it lost, is away. */
static void perhaps_remove_leader(void) {
    Machine *leader = machines_leader();
    if (leader && one_in(2)) (one_in(2) ? crash : isolate)(leader);
}

static void wipe(Machine *victim) {
    if (!may_harm(victim)) return;
    nemesis_wipe(victim);
    perhaps_remove_leader();
}

static void damage_log(Machine *victim) {
    if (!may_harm(victim)) return;
    if (!one_in(4)) machine_kill(victim, true);
    damage_log_now(victim);
    perhaps_remove_leader();
}

static void damage_table(Machine *victim) {
    /* Any other database may be one that the operator has brought, and its node is right not to start. */
    if (!may_harm(victim) || !harms[victim->id].has_joined) return;
    if (one_in(2)) machine_kill(victim, true);
    /* One flip at a time: with its number and its state both damaged, a format looks like a later one. */
    if (!harms[victim->id].is_in_table)
        flip(victim, model_disk_pick_in_table(victim->disk), PATH_TABLE_DAMAGE);
}

void nemesis_damage_history(Machine *victim) {
    flip(victim, model_disk_pick_in_history(victim->disk), PATH_HISTORY_DAMAGE);
    /* A copy that is under way may have checked the file, and not yet sent it. */
    FOR_EACH_MACHINE(machine) {
        if (!machine->is_fetching || !machine->node) continue;
        harms[machine->id].was_ever_damaged = true;
        agreement_forgive(machine);
    }
}

static void damage_other_file(Machine *victim) {
    if (!may_harm(victim)) return;
    if (one_in(2))
        nemesis_damage_history(victim);
    else
        flip(victim, model_disk_pick_in_file(victim->disk, NODE_FILE_NAME), PATH_NODE_FILE_DAMAGE);
}

static void delete_node_file_now(Machine *victim) {
    if (!model_disk_has(victim->disk, NODE_FILE_NAME)) return;
    model_disk_delete(victim->disk, NODE_FILE_NAME);
    world_trace("fault: on %d, the node's file is deleted", victim->id);
    open_harm(victim);
    reach(PATH_NODE_FILE_DELETED);
}

static void zero_end_now(Machine *victim, Path path) {
    if (!model_disk_zero_last_frames(victim->disk, (size_t)between(1, 4))) return;
    world_trace("fault: on %d, %s", victim->id, simulation.paths[path]);
    open_harm(victim)->was_ever_damaged = true;
    reach(path);
}

/* Only the receipt shows this loss. It may lag after a power cut, or a fault of its own. */
static void zero_end(Machine *victim) {
    if (!may_harm(victim) || !victim->node || victim->has_met_faults) return;
    machine_kill(victim, false);
    model_disk_write_back(victim->disk);
    zero_end_now(victim, PATH_END_ZEROED);
    perhaps_remove_leader();
}

void nemesis_zero_end_in_power_cut(Machine *victim) {
    machine_kill(victim, true);
    zero_end_now(victim, PATH_END_ZEROED_IN_POWER_CUT);
}

/* The first strike makes the copy. */
static void put_back(Machine *victim) {
    Harm *harm = &harms[victim->id];
    if (!harm->backup) {
        FOR_EACH_MACHINE(machine) {
            Harm *its = &harms[machine->id];
            if (its->has_joined && !its->is_open && !its->backup)
                its->backup = model_disk_copy(machine->disk);
        }
        return;
    }
    if (!may_harm(victim)) return;
    crash(victim);
    world_trace("fault: the directory of %d is put back from an earlier copy", victim->id);
    victim->disk = harm->backup;
    harm->backup = NULL;
    open_harm(victim)->is_in_table = harm->had_table_damage;
    reach(PATH_PUT_BACK);
    perhaps_remove_leader();
}

/* The first strike moves the node. */
static void go_back_to_original(Machine *victim) {
    Harm *harm = &harms[victim->id];
    if (harm->is_open || harm->was_ever_damaged || !harm->has_joined || !may_harm(victim)) return;
    crash(victim);
    if (harm->original) {
        world_trace("fault: %d goes back to the directory that it was moved from", victim->id);
        victim->disk = harm->original;
        harm->original = NULL;
        harm->is_outdated = true;
        reach(PATH_ORIGINAL);
    } else {
        world_trace("fault: the directory of %d is moved", victim->id);
        harm->original = victim->disk;
        victim->disk = model_disk_copy(victim->disk);
    }
    open_harm(victim);
    if (harm->is_outdated) perhaps_remove_leader();
}

bool nemesis_has_outdated(const Machine *machine) {
    return harms[machine->id].is_outdated;
}

void nemesis_see_failed_start(Machine *machine) {
    const Harm *harm = &harms[machine->id];
    if (harm->was_ever_damaged && !model_disk_has(machine->disk, NODE_FILE_NAME) &&
        (store_failed_for_damage(&machine->error) || machine->disk->has_met_damage))
        nemesis_wipe(machine);
}

static void delete_node_file(Machine *victim) {
    if (!may_harm(victim)) return;
    if (!one_in(4)) crash(victim);
    delete_node_file_now(victim);
    perhaps_remove_leader();
}

void nemesis_damage_record(Machine *victim, int marker) {
    char text[sizeof MARKER_TEXT + 1];
    (void)snprintf(text, sizeof text, MARKER_TEXT "%c", '0' + marker);
    machine_stop(victim);
    flip(victim, model_disk_pick_in_text(victim->disk, text), PATH_TABLE_DAMAGE);
}

void nemesis_break_copy(Machine *victim) {
    nemesis_wipe(victim);
    nemesis.copier = victim;
}

/* The linker's --wrap sends the copier's call through this. */
Status __real_transfer_sink_finish(TransferSink *sink, Error *error);
Status __wrap_transfer_sink_finish(TransferSink *sink, Error *error);

Status __wrap_transfer_sink_finish(TransferSink *sink, Error *error) {
    if (nemesis.copier != &machines[world.process]) return __real_transfer_sink_finish(sink, error);
    nemesis.copier->is_in_service = false;
    nemesis.copier = NULL;
    world_kill_process();
}

/* A log that loses a cut has its void rounds back. */
void nemesis_see_cut(Machine *machine) {
    if (!nemesis.is_active || one_in(2)) return;
    reach(PATH_CUT_LOST);
    if (one_in(2)) {
        nemesis.cutter = machine;
        return;
    }
    world.countdown[one_in(2) ? FAULT_WRITE : FAULT_SYNC] = 1;
    machine->has_met_faults = true;
}

static void damage_cut(Machine *victim) {
    RoundRange rounds = store_rounds(victim->rig.engine->store);
    if (rounds.synced_index < rounds.last.index) return;
    nemesis.cutter = NULL;
    if (may_harm(victim)) flip(victim, model_disk_pick_in_last_frame(victim->disk), PATH_LAST_FRAME_DAMAGE);
}

void nemesis_harm_majority(const Machine *spared) {
    enum { WIPED, GONE, DAMAGED, WITHOUT_FILE, FATES } fate = below(FATES);
    Membership voters;
    operator_list_voters(&voters);
    if (voters.count < 3) fate = DAMAGED; /* or else no node would be left */
    size_t count = fate == DAMAGED ? voters.count : voters.count / 2 + 1, first = below(voters.count);
    for (size_t i = 0; spared && i < voters.count; i++)
        if (voters.members[i].id == (uint64_t)spared->id) first = i + 1;
    for (size_t i = 0; i < count; i++) {
        Machine *victim = &machines[voters.members[(first + i) % voters.count].id];
        if (fate == DAMAGED) {
            /* Damage to every copy of a last frame looks like a power cut, which must end in an election. */
            machine_kill(victim, true);
            flip(victim, model_disk_pick_in_log(victim->disk), PATH_LOG_DAMAGE);
            continue;
        }
        if (fate == WITHOUT_FILE) {
            crash(victim);
            delete_node_file_now(victim);
            continue;
        }
        nemesis_wipe(victim);
        victim->is_in_service = fate == WIPED;
    }
}

/* ---- The schedule ---- */

static void change_members(Machine *unused) {
    operator_change_members();
}

static void hand_over(Machine *victim) {
    operator_hand_over(one_in(3) ? 0 : victim->id);
}

static Strike strikes[] = {
    {isolate, 12},
    {cut_some_links, 6},
    {spoil_frames, 10},
    {pause_process, 8},
    {skew_clocks, 4},
    {pass_minutes, 3},
    {crash, 10},
    {crash_in_call, 8},
    {cut_power, 5},
    {fail_call, 5},
    {slow_disk, 4},
    {fill_disk, 4},
    {wipe, 4},
    {damage_log, 6},
    {damage_table, 1},
    {change_members, 8},
    {hand_over, 4},
    {depose, 4},
    {reset_connections, 3},
    {damage_other_file, 2},
    {delete_node_file, 2},
    {zero_end, 3},
    {put_back, 6},
    {move_directories, 1},
    {go_back_to_original, 12},
};

static void heal(void) {
    world_trace("the network and the hardware heal");
    network_heal();
    FOR_EACH_MACHINE(machine) {
        if (one_in(2)) machine_heal(machine);
    }
    nemesis.heal_at_ns = world.now_ns + any_time_ns(1000);
}

static void strike_at_random(Machine *victim) {
    unsigned total = 0;
    for (size_t i = 0; i < COUNT_OF(strikes); i++) total += strikes[i].weight;
    if (total == 0) return;
    const Strike *strike = strikes;
    for (uint64_t chosen = below(total); chosen >= strike->weight; strike++) chosen -= strike->weight;
    world.faults++;
    strike->strike(victim);
}

void nemesis_step(void) {
    Machine *tempter = nemesis.tempter, *leader = machines_leader();
    nemesis.tempter = NULL;
    nemesis.due_ns = world.now_ns + any_time_ns(nemesis.pace_percent);
    if (world.now_ns >= nemesis.heal_at_ns) heal();
    if (tempter && tempter->is_in_service && one_in(2))
        machine_kill(tempter, true);
    else
        strike_at_random(tempter && tempter->is_in_service              ? tempter
                         : leader && leader->is_in_service && one_in(2) ? leader
                                                                        : any_in_service());
}

int64_t nemesis_due_ns(void) {
    return nemesis.is_active ? nemesis.due_ns : NEVER;
}

void nemesis_tempt(Machine *machine) {
    if (!nemesis.is_active || !one_in(nemesis.temptation_odds)) return;
    nemesis.tempter = machine;
    nemesis.due_ns = world.now_ns + (one_in(2) ? 0 : (int64_t)below(4 * (uint64_t)network.delay_ns));
}

static void see_mending(Machine *machine, const NodeStatus *before) {
    Harm *harm = &harms[machine->id];
    const NodeStatus *now = &machine->status;
    if (before->role == NODE_UNREACHABLE) harm->is_unseen = false;
    if (now->role == NODE_JOINING) harm->is_outdated = false;
    harm->has_joined |= now->role >= NODE_FOLLOWER;
    bool has_copied = cluster_node_stats(machine->node).copies > harm->copies;
    if (has_copied) harm->is_in_table = false;
    if (has_copied && harm->is_in_history) reach(PATH_HISTORY_MENDED);
    harm->is_in_history = history_damaged_file(machine->rig.engine->store) != 0;
    harm->copies = cluster_node_stats(machine->node).copies;
    /* A failed read counts as such damage too, and the copy that mends it costs the node its last rounds. */
    if (harm->is_in_history && !harm->is_open) {
        open_harm(machine)->is_unseen = false;
        harm->is_unplanned = true;
    }
    if (!harm->is_open || harm->is_unseen || harm->is_outdated || harm->is_in_table || harm->is_in_history ||
        now->role < NODE_FOLLOWER || now->is_in_doubt || now->commit < harm->commit)
        return;
    world_trace("%d is mended", machine->id);
    harm->is_open = false;
    if (harm->commit > 0) reach(PATH_MENDED);
}

void nemesis_see_turn(Machine *machine, const NodeStatus *before) {
    const NodeStatus *now = &machine->status;
    if (now->is_in_doubt && now->role == NODE_FOLLOWER) reach(PATH_DOUBT);
    if (now->is_full) reach(PATH_FULL_DISK);
    if (before->role != NODE_UNREACHABLE &&
        (now->role != before->role || now->is_in_doubt != before->is_in_doubt))
        nemesis_tempt(machine);
    see_mending(machine, before);
    if (nemesis.is_active && nemesis.cutter == machine) damage_cut(machine);
}

void nemesis_begin(void) {
    uint64_t quarters = 1 + below(4);
    for (size_t i = 0; i < COUNT_OF(strikes); i++)
        strikes[i].weight = below(4) < quarters ? strikes[i].weight << below(3) : 0;
    nemesis.pace_percent = 100 << below(3);
    nemesis.temptation_odds = UINT64_C(3) << below(4);
    nemesis.due_ns = world.now_ns + any_time_ns(one_in(4) ? 100 : 600);
    nemesis.is_active = true;
    /* A founder that has yet to join cannot be told from one that was wiped. */
    FOR_EACH_MACHINE(machine) harms[machine->id].is_open = machine->is_in_service;
}

void nemesis_end(void) {
    world_trace("the faults stop");
    nemesis.is_active = false;
    network_heal();
    FOR_EACH_MACHINE(machine) machine_heal(machine);
}
