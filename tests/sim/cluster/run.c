/* One seed of the cluster's simulation (docs/internals/simulation.md): clients and faults for a while, and
 * then a calm in which the cluster must recover and its nodes must end equal. */
#include "store/history/history.h"
#include "store/rounds.h"
#include "tests/sim/cluster/agreement.h"
#include "tests/sim/cluster/clients.h"
#include "tests/sim/cluster/nemesis.h"
#include "tests/sim/cluster/operator.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* These are in election timeouts. */
    FAULTY_ELECTIONS = 24,
    PATIENCE_ELECTIONS = 120,
    FAILOVER_ELECTIONS = 8,
    REFUSAL_ELECTIONS = 12,

    STEPS_MAX = 1000000,
};

#define RECEIPT_DURABLE_NS (3 * NS_PER_SECOND / 2)

static Error obstacle; /* why the condition that is awaited does not hold */

/* ---- Time ---- */

static int64_t after_elections(int count) {
    return world.now_ns + count * settings.election_ns;
}

/* Does the next thing that is due, if that is by `until_ns`. */
static void step(int64_t until_ns) {
    static int steps;
    EXPECT(++steps < STEPS_MAX, "a node never comes to rest");
    Machine *first = machines + 1;
    int64_t machine_ns = NEVER;
    FOR_EACH_MACHINE(machine) {
        int64_t due_ns = machine_due_ns(machine);
        if (due_ns >= machine_ns) continue;
        machine_ns = due_ns;
        first = machine;
    }
    int64_t times[] = {nemesis_due_ns(), network_due_ns(), clients_due_ns(), machine_ns}, next_ns = until_ns;
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (times[i] < next_ns) next_ns = times[i];
    if (next_ns > world.now_ns) world.now_ns = next_ns;
    if (times[0] <= world.now_ns) {
        nemesis_step();
    } else if (times[1] <= world.now_ns) {
        PeerFrame *frame = network_take();
        machine_receive(&machines[frame->to], frame);
        free(frame);
    } else if (times[2] <= world.now_ns) {
        clients_step();
    } else if (times[3] <= world.now_ns) {
        machine_step(first);
    }
}

static void run_until(int64_t until_ns) {
    while (world.now_ns < until_ns) step(until_ns);
}

static bool comes_to_hold(bool (*condition)(void), int elections) {
    for (int64_t deadline_ns = after_elections(elections); !condition();) {
        if (world.now_ns >= deadline_ns) return false;
        run_until(world.now_ns + settings.election_ns / 10);
    }
    return true;
}

static void await(bool (*condition)(void)) {
    EXPECT(comes_to_hold(condition, PATIENCE_ELECTIONS), "the faults have stopped, and yet %s",
           obstacle.message);
}

#define UNMET(...) (error_set(&obstacle, ERR_CONFLICT, __VA_ARGS__), false)

/* ---- Probes ---- */

static ProbeState outcome_of(Machine *machine, Probe probe) {
    const ProbeState *state = clients_probe(machine, probe);
    for (int64_t deadline_ns = after_elections(PATIENCE_ELECTIONS); *state == PROBE_WAITING;
         step(deadline_ns))
        EXPECT(world.now_ns < deadline_ns, "node %d neither answers a request nor refuses it", machine->id);
    return *state;
}

static bool leader_answers(Probe probe) {
    Machine *leader = machines_leader();
    if (!leader) return UNMET("there is no leader");
    return outcome_of(leader, probe) == PROBE_ANSWERED || UNMET("the leader refuses requests");
}

static bool takes_writes(void) {
    return leader_answers(PROBE_WRITE);
}

static bool is_audited(void) {
    return leader_answers(PROBE_AUDIT);
}

static bool is_audited_anew(void) {
    return leader_answers(PROBE_AFTER_RECOVERY);
}

static bool has_done_all(void) {
    if (!leader_answers(PROBE_RETRY) || !is_audited()) return false;
    if (operator_is_waiting()) return UNMET("a change of the cluster never ends");
    if (clients_are_done(&obstacle)) return true;
    run_until(after_elections(1));
    return false;
}

static bool are_level(void) {
    const Machine *leader = machines_leader();
    if (!leader) return UNMET("there is no leader");
    FOR_EACH_MACHINE(machine) {
        if (!operator_is_member(machine)) continue;
        const NodeStatus *status = &machine->status;
        if (status->role < NODE_FOLLOWER || status->is_in_doubt || status->is_full ||
            status->commit != agreement_commit() ||
            store_durable_commit(machine->rig.engine->store) != status->commit)
            return UNMET("node %d does not catch up: it has the role %d and commit %" PRIu64 " of %" PRIu64
                         "%s%s",
                         machine->id, status->role, status->commit, agreement_commit(),
                         status->is_in_doubt ? ", in doubt" : "", status->is_full ? ", full" : "");
        if (history_stats(machine->rig.engine->store).oldest < clients_forgotten_commit())
            return UNMET("node %d keeps history that was to be forgotten", machine->id);
    }
    return true;
}

/* ---- The loss of a minority ---- */

/* Keeps a follower down while the clients work, so that it falls behind. Gives NULL if it is no follower. */
static Machine *leave_behind(Machine *machine, int elections) {
    bool follows = machine->node && !machine_leads(machine) && operator_is_member(machine);
    if (follows) {
        machine_kill(machine, false);
        machine->start_at_ns = NEVER;
    }
    clients_set_busy(true);
    run_until(after_elections(elections));
    return follows ? machine : NULL;
}

/* The rest may include a node that must first catch up, or take a copy. */
static void lose_minority(void) {
    Membership voters;
    operator_list_voters(&voters);
    size_t count = (voters.count - 1) / 2;
    if (count == 0) return;
    Machine *laggard = one_in(2) ? leave_behind(&machines[voters.members[below(voters.count)].id], 4) : NULL;
    clients_set_busy(false);
    Machine *lost[MACHINES];
    for (size_t i = 0; i < count; i++) {
        lost[i] = machines_leader() ? machines_leader() : &machines[voters.members[below(voters.count)].id];
        machine_kill(lost[i], one_in(2));
        lost[i]->start_at_ns = NEVER;
    }
    if (laggard) machine_heal(laggard);
    EXPECT(comes_to_hold(takes_writes, laggard ? PATIENCE_ELECTIONS : FAILOVER_ELECTIONS),
           "a majority runs, and yet %s", obstacle.message);
    reach(PATH_MINORITY_LOST);
    for (size_t i = 0; i < count; i++) machine_heal(lost[i]);
}

/* ---- Faults that chance would seldom line up ---- */

static Machine *victim;

/* A voter that the rest can do without, or NULL. */
static Machine *any_follower(void) {
    Membership voters;
    operator_list_voters(&voters);
    Machine *machine = &machines[voters.members[below(voters.count)].id];
    return voters.count >= 3 && !machine_leads(machine) ? machine : NULL;
}

static bool has_broken_copy(void) {
    return !victim->is_in_service || UNMET("node %d gets no copy", victim->id);
}

static bool has_collected(void) {
    return leader_answers(PROBE_COLLECT);
}

/* The copy goes on from rows that have since been changed or freed, and from keys that are gone. */
static void outdate_copy(void) {
    if (!(victim = any_follower())) return;
    nemesis_break_copy(victim);
    await(has_broken_copy);
    operator_toggle_key();
    clients_set_busy(true);
    run_until(after_elections(2));
    await(has_collected);
    victim->is_in_service = true;
    reach(PATH_COPY_OUTDATED);
}

static bool has_met_damage(void) {
    return victim->node && store_has_met_damage(victim->rig.engine->store);
}

/* A task's step is the first to meet the new leader's damage. The task must go on at the next leader. */
static void damage_next_leader(void) {
    if (!(victim = any_follower())) return;
    nemesis_damage_record(victim, 0);
    await(are_level);
    clients_start_task(machines_leader());
    operator_hand_over(victim->id);
    for (int64_t deadline_ns = after_elections(3); world.now_ns < deadline_ns && !has_met_damage();)
        step(deadline_ns);
    if (has_met_damage() && machine_leads(victim)) reach(PATH_DAMAGED_LEADER);
}

/* No member that is up to date has a sound database, but any two have every record. A node that has fallen
 * behind, or was removed, may have a sound one. */
static void damage_every_table(void) {
    Machine *bystander = any_follower(), *laggard = NULL;
    if (bystander && one_in(2)) {
        laggard = leave_behind(bystander, 4);
    } else if (bystander) {
        operator_remove(bystander);
        clients_set_busy(true);
        run_until(after_elections(2));
    }
    await(takes_writes);
    Membership members;
    cluster_node_members(machines_leader()->node, &members);
    uint64_t before = world.totals.reached[PATH_TABLE_DAMAGE];
    for (size_t i = 0; i < members.count; i++)
        if (&machines[members.members[i].id] != laggard)
            nemesis_damage_record(&machines[members.members[i].id], (int)members.members[i].id);
    if (laggard) machine_heal(laggard);
    if (world.totals.reached[PATH_TABLE_DAMAGE] - before == members.count) reach(PATH_EVERY_TABLE_DAMAGE);
    clients_set_busy(true);
    run_until(after_elections(6));
}

static bool has_other_leader(void) {
    return (machines_leader() && machines_leader() != victim) || UNMET("a paused leader is not replaced");
}

/* A leader wakes up cut off, and the first thing that it finds is a read which began after its successor's
 * write. */
static void read_at_deposed_leader(void) {
    if (!any_follower()) return;
    victim = machines_leader();
    victim->stalled_until_ns = after_elections(2 * PATIENCE_ELECTIONS);
    victim->pulses_in_stall = false;
    FOR_EACH_MACHINE(other) network.is_cut[other->id][victim->id] = true;
    await(has_other_leader);
    clients_start_task(machines_leader());
    await(is_audited);
    clients_read(victim);
    victim->stalled_until_ns = 0;
    run_until(after_elections(1));
    network_heal();
}

/* A wiped node's first choice of a donor has damage that no read has met. */
static void damage_donors_history(void) {
    if (!(victim = any_follower())) return;
    Machine *leader = machines_leader();
    (void)store_sweep_request(leader->rig.engine->store); /* which writes history's files */
    machine_wake(leader);
    run_until(world.now_ns + settings.election_ns / 4);
    nemesis_damage_history(leader);
    nemesis_wipe(victim);
}

/* The log's receipt is durable soon after the last write. */
static void zero_end_after_rest(void) {
    uint64_t commit = agreement_commit();
    if (!(victim = any_follower()) || victim->has_met_faults) return;
    run_until(world.now_ns + RECEIPT_DURABLE_NS);
    if (agreement_commit() == commit) nemesis_zero_end_in_power_cut(victim);
}

/* ---- The loss of a majority ---- */

static Machine *newcomer;

static bool has_newcomer(void) {
    if (!machines_leader()) return UNMET("there is no leader");
    Membership voters;
    operator_list_voters(&voters);
    for (size_t i = 0; i < voters.count && !operator_is_waiting(); i++)
        if (voters.members[i].id == (uint64_t)newcomer->id) return true;
    operator_add(newcomer);
    return UNMET("node %d cannot be added", newcomer->id);
}

static void recover(void) {
    int64_t shown = clients_shown_place(NULL);
    Recovery recovery;
    Machine *survivor = operator_recover(&recovery);
    EXPECT(survivor, "the cluster does not go on, and no node can be recovered");
    int64_t served =
        nemesis_has_harmed(survivor) || nemesis_is_harming(survivor) ? 0 : clients_shown_place(survivor);
    reach(PATH_RECOVERY);
    clients_abandon();
    agreement_restart(recovery.agreed_commit);
    if (one_in(4)) machine_kill(survivor, true);
    await(is_audited_anew);
    if (clients_kept_place() < shown) reach(PATH_RECOVERY_LOSES);
    EXPECT(clients_kept_place() >= MIN(served, shown),
           "the recovery lacks entries that the survivor itself had shown");
    for (int added = 0; added < 2; added++) {
        do newcomer = &machines[between(1, MACHINES)];
        while (newcomer->is_in_service);
        await(has_newcomer);
    }
}

/* The cluster may go on by itself only with every answered write, which the history's check sees to.
 * Otherwise each node must tell its clients that it cannot. */
static void lose_majority(void) {
    clients_set_busy(true);
    /* It is one that every founder lists. Otherwise no empty node could know that it is missing. */
    Machine *laggard = &machines[between(1, 3)];
    bool is_paused = machine_leads(laggard) && !one_in(4);
    if (is_paused) {
        world_trace("fault: %d is paused, and hears nothing", laggard->id);
        laggard->stalled_until_ns = after_elections(4);
        laggard->pulses_in_stall = false;
        FOR_EACH_MACHINE(other) network.is_cut[other->id][laggard->id] = true;
    } else if (laggard->is_in_service && !one_in(4)) {
        machine_kill(laggard, false);
        laggard->start_at_ns = after_elections(one_in(2) ? 4 : 12);
    }
    run_until(after_elections(is_paused ? 4 : 3));
    network_heal();
    if (!machines_leader()) return;
    world_trace("a majority is harmed");
    if (is_paused) reach(PATH_OLD_LEADER_LEFT);
    nemesis_harm_majority(is_paused ? laggard : NULL);
    run_until(after_elections(6));
    clients_set_busy(false);
    if (comes_to_hold(takes_writes, REFUSAL_ELECTIONS)) return;
    FOR_EACH_MACHINE(machine) {
        if (machine->node && outcome_of(machine, PROBE_WRITE) == PROBE_ANSWERED) return;
    }
    reach(PATH_MAJORITY_LOST);
    recover();
}

/* Founders that start again before they have their copies cannot be told from ones that were wiped. Nor does
 * the first node found a cluster over a database whose file it has lost. */
static bool founding_has_broken_off(void) {
    if (comes_to_hold(takes_writes, PATIENCE_ELECTIONS) || agreement_commit() > 0) return false;
    Store *first = machines[1].node ? machines[1].rig.engine->store : NULL;
    bool is_orphan = first && store_is_replicated(first) && !store_node_file(first)->id;
    int in_doubt = 0;
    FOR_EACH_MACHINE(machine) in_doubt += machine->is_in_service && machine->status.is_in_doubt;
    return in_doubt > operator_fewest_voters() / 2 || is_orphan;
}

/* ---- The end ---- */

/* A read may be the first to meet some damage, and its node must then mend itself. */
static bool read_alike(void) {
    FOR_EACH_MACHINE(machine) {
        if (!are_level()) return false;
        if (operator_is_member(machine) && outcome_of(machine, PROBE_COMPARE) != PROBE_ANSWERED)
            return UNMET("node %d refuses a stale read", machine->id);
    }
    return are_level();
}

/* The last commits before a copy reach their node's history by a way of their own. */
static void read_before_a_copy(void) {
    Machine *copier = NULL;
    FOR_EACH_MACHINE(machine) {
        if (operator_is_member(machine) && machine->copied_commit > (copier ? copier->copied_commit : 4))
            copier = machine;
    }
    if (!copier) return;
    uint64_t commit = copier->copied_commit - 1 - below(4);
    clients_read_past(copier, commit);
    clients_read_past(machines_leader(), commit);
    await(has_done_all);
    clients_check_history();
}

/* Damage may stay only if no member has sound history. */
static bool have_sound_history(void) {
    if (!are_level()) return false;
    int members = 0, damaged = 0;
    FOR_EACH_MACHINE(machine) {
        if (!operator_is_member(machine)) continue;
        members++;
        damaged += agreement_finds_damaged_history(machine);
    }
    if (damaged == 0 || damaged == members) return true;
    run_until(after_elections(1));
    return UNMET("damaged history is not mended");
}

static void expect_equal_nodes(void) {
    if (world.totals.reached[PATH_HISTORY_DAMAGE]) await(have_sound_history);
    read_before_a_copy();
    await(read_alike);
    /* Dumps take a sixth of a seed's time. */
    bool dumps = one_in(4) || world.totals.reached[PATH_TABLE_DAMAGE];
    FOR_EACH_MACHINE(machine) {
        if (!operator_is_member(machine)) continue;
        agreement_check_history(machine);
        agreement_check_keys(machine);
        if (dumps) agreement_check_dump(machine);
    }
}

/* A node on a copy waits for every member that it knows of, and it may not have heard of the last removal. */
static void start_removed_nodes_if_awaited(void) {
    if (!world.totals.reached[PATH_MOVED] || !world.totals.reached[PATH_NODE_REMOVED] || machines_leader())
        return;
    FOR_EACH_MACHINE(machine) machine->is_in_service |= machine->disk != NULL;
}

static void settle(void) {
    await(takes_writes);
    await(has_done_all);
    clients_check_history();
    await(are_level);
}

static void simulate(void) {
    machines_begin();
    operator_begin();
    clients_begin();
    nemesis_begin();
    clients_set_busy(true);
    run_until(after_elections(FAULTY_ELECTIONS));
    nemesis_end();
    clients_set_busy(false);
    bool has_broken_off = founding_has_broken_off();
    start_removed_nodes_if_awaited();
    if (has_broken_off) {
        reach(PATH_FOUNDING_BREAKS_OFF);
        recover();
    }
    settle();
    static void (*const sequels[])(void) = {lose_minority,         lose_minority,         lose_majority,
                                            lose_majority,         outdate_copy,          damage_next_leader,
                                            zero_end_after_rest,   damage_donors_history, damage_every_table,
                                            read_at_deposed_leader};
    if (!has_broken_off && nemesis_count_harmed() == 0) {
        clients_expect_sound_tasks();
        sequels[below(COUNT_OF(sequels))]();
        clients_set_busy(false);
        settle();
    }
    expect_equal_nodes();

    /* All of it must be on the disks. */
    if (!one_in(4)) return;
    FOR_EACH_MACHINE(machine) {
        if (machine->is_in_service) machine_kill(machine, true);
    }
    await(is_audited);
}

#define PATH_NAME(name, text) text,
static const char *const path_names[] = {PATHS(PATH_NAME) NULL};

const Simulation simulation = {.run = simulate, .paths = path_names};
