#include "tests/sim/cluster/operator.h"

#include "tests/sim/cluster/nemesis.h"

#include <inttypes.h>
#include <sys/param.h>

static struct {
    Machine *leader; /* that is making it, or NULL */
    ChangeKind kind;
    Member subject;
} change;

static int fewest_voters;
static Recovery recovered;

static Member member_of(int id) {
    Member member = {.id = (uint64_t)id, .votes = true};
    (void)snprintf(member.address, sizeof member.address, "peers:%d", id);
    return member;
}

static const Member *find(const Membership *membership, int id) {
    for (size_t i = 0; i < membership->count; i++)
        if (membership->members[i].id == (uint64_t)id) return &membership->members[i];
    return NULL;
}

void operator_begin(void) {
    static Membership founders;
    fewest_voters = one_in(3) ? 5 : 3;
    if (fewest_voters == 5) reach(PATH_FIVE_NODES);
    for (int id = 1; id <= fewest_voters; id++) founders.members[founders.count++] = member_of(id);
    for (int id = 1; id <= fewest_voters; id++) {
        Machine *machine = &machines[id];
        nemesis_replace_disk(machine);
        machine->listed = founders;
        machine->is_in_service = true;
        machine->start_at_ns = any_time_ns(50);
    }
}

int operator_fewest_voters(void) {
    return fewest_voters;
}

void operator_list_voters(Membership *voters) {
    cluster_node_members(machines_leader()->node, voters);
    size_t kept = 0;
    for (size_t i = 0; i < voters->count; i++)
        if (voters->members[i].votes) voters->members[kept++] = voters->members[i];
    voters->count = kept;
}

bool operator_is_member(const Machine *machine) {
    Membership members;
    cluster_node_members(machines_leader()->node, &members);
    return find(&members, machine->id);
}

/* ---- Changes ---- */

bool operator_is_waiting(void) {
    return change.leader != NULL;
}

void operator_lose(const Machine *machine) {
    if (change.leader == machine) change.leader = NULL;
}

static void begin_change(void *context) {
    Machine *leader = context;
    leader->error.status = cluster_node_change(leader->node, change.kind, &change.subject, &leader->error);
}

static void ask(Machine *leader, ChangeKind kind, int subject) {
    static const char *const verbs[] = {"add", "remove", "hand over to"};
    change.leader = NULL;
    change.kind = kind;
    change.subject = member_of(subject);
    if (!machine_call(leader, begin_change)) return;
    world_trace("%d is to %s %d: %s", leader->id, verbs[kind], subject,
                leader->error.status ? leader->error.message : "it begins");
    machine_wake(leader);
    if (!leader->error.status) change.leader = leader;
}

/* Its --cluster lists the members and itself. */
static void bring_into_service(Machine *newcomer, const Machine *leader) {
    Membership members;
    cluster_node_members(leader->node, &members);
    nemesis_replace_disk(newcomer);
    newcomer->listed.count = 0;
    for (int id = 1; id <= MACHINES; id++)
        if (id == newcomer->id || find(&members, id))
            newcomer->listed.members[newcomer->listed.count++] = member_of(id);
    newcomer->is_in_service = true;
    newcomer->start_at_ns = world.now_ns;
}

void operator_add(Machine *machine) {
    Machine *leader = machines_leader();
    if (!leader || operator_is_waiting()) return;
    if (!machine->is_in_service) bring_into_service(machine, leader);
    ask(leader, CHANGE_ADD, machine->id);
}

void operator_change_members(void) {
    Machine *leader = machines_leader(), *subject = &machines[between(1, MACHINES)];
    if (!leader || operator_is_waiting()) return;
    Membership voters;
    operator_list_voters(&voters);
    if (!find(&voters, subject->id) && (voters.count < 6 || !operator_is_member(subject))) {
        if (voters.count < 6) operator_add(subject);
        return;
    }
    /* A removal must not leave the harmed nodes a majority. */
    int remaining = (int)voters.count - 1;
    if (remaining < 2 || nemesis_count_harmed() > (remaining - 1) / 2) return;
    fewest_voters = MIN(fewest_voters, remaining);
    ask(leader, CHANGE_REMOVE, subject->id);
}

void operator_remove(const Machine *machine) {
    Machine *leader = machines_leader();
    if (leader && !operator_is_waiting()) ask(leader, CHANGE_REMOVE, machine->id);
}

void operator_hand_over(int successor) {
    Machine *leader = machines_leader();
    if (leader && !operator_is_waiting()) ask(leader, CHANGE_TRANSFER, successor);
}

void operator_see_turn(Machine *machine) {
    static const Path paths[] = {PATH_NODE_ADDED, PATH_NODE_REMOVED, PATH_HANDOVER};
    Error outcome;
    if (machine != change.leader || !cluster_node_change_is_over(machine->node, &outcome)) return;
    change.leader = NULL;
    world_trace("the change of %d is over: %s", machine->id, outcome.status ? outcome.message : "done");
    if (outcome.status) return;
    reach(paths[change.kind]);
    /* Some operators forget to stop a node that they have removed. */
    Machine *subject = &machines[change.subject.id];
    if (change.kind != CHANGE_REMOVE || one_in(2)) return;
    subject->is_in_service = false;
    machine_kill(subject, false);
}

/* ---- System keys ---- */

static void toggle_key(void *context) {
    Machine *leader = context;
    Engine *engine = leader->rig.engine;
    const char *key = one_in(2) ? "user/first" : "user/second";
    Bytes value;
    if (engine->current || engine->replica.is_follower || store_is_broken(engine->store)) return;
    Status status = store_system_get(engine->store, bytes_of(key), &value, &leader->error);
    if (status && status != ERR_NOT_FOUND) return;
    world_trace("%d is to %s the key %s", leader->id, status ? "add" : "remove", key);
    if (store_system_put(engine->store, bytes_of(key), bytes_of(status ? "\xc3" : ""), &leader->error) ||
        engine_commit(engine, &leader->error))
        store_abort(engine->store);
}

void operator_toggle_key(void) {
    Machine *leader = machines_leader();
    if (leader && leader->stalled_until_ns <= world.now_ns && machine_call(leader, toggle_key))
        machine_wake(leader);
}

/* ---- Recovery ---- */

static void recover(void *context) {
    Machine *machine = context;
    machine->error.status = cluster_node_recover(machine->node, &recovered, &machine->error);
}

Machine *operator_recover(Recovery *recovery) {
    Machine *survivor = NULL;
    for (int i = 0, first = between(0, MACHINES - 1); i < MACHINES && !survivor; i++) {
        Machine *machine = &machines[1 + (first + i) % MACHINES];
        if (!machine->node || !machine_call(machine, recover)) continue;
        world_trace("%d is to recover: %s", machine->id,
                    machine->error.status ? machine->error.message : "done");
        machine_wake(machine);
        if (!machine->error.status) survivor = machine;
    }
    if (!survivor) return NULL;
    *recovery = recovered;
    change.leader = NULL;
    FOR_EACH_MACHINE(machine) {
        if (machine == survivor || !machine->disk) continue;
        machine->is_in_service = false;
        nemesis_replace_disk(machine);
    }
    return survivor;
}
