/* One machine of the cluster: a model disk, two clocks of its own, and a server that it drives as the real
 * loop does. Its number is its node's id. */
#ifndef TESTS_SIM_CLUSTER_MACHINE_H
#define TESTS_SIM_CLUSTER_MACHINE_H

#include "server/cluster/copy/copier.h"
#include "tests/sim/cluster/network.h"
#include "tests/sim/cluster/paths.h"
#include "tests/sim/model_disk.h"
#include "tests/unit/engine_rig.h"

/* Of a rig's clients, this one accepts stale reads. */
enum { STALE_CONNECTION = RIG_CLIENTS - 1 };

typedef struct {
    int id;
    bool is_in_service; /* the operator keeps it running */
    Membership listed;  /* its --cluster */

    /* The hardware */
    Disk *disk;
    int64_t job_ns; /* the most that a job waits for its thread */
    Environment environment;
    int64_t clock_ns, clock_read_at_ns;
    int64_t clock_percent; /* the speed of its monotonic clock */
    int64_t wall_skew_ns;
    uint64_t countdown[FAULT_KINDS], repeats[FAULT_KINDS]; /* the world's, while this machine runs */
    bool has_met_faults;                                   /* of its disk or its memory, ever */

    /* The process. `node` is NULL while it is down. */
    Rig rig;
    NodeHost host;
    ClusterNode *node;
    Copier *copier;
    bool dials[MACHINES + 1]; /* its peers, by id */
    NodeStatus status;        /* as of its last turn */
    Error error;              /* of its last start, turn or stop */
    uint64_t copied_commit;   /* of its last copy */
    bool is_fetching;         /* it has asked for a copy, perhaps before a restart, and has none yet */

    /* When each thing is next due, in the world's time, or NEVER */
    int64_t start_at_ns, turn_at_ns, jobs_at_ns, pulse_at_ns, tick_at_ns;
    int64_t stalled_until_ns;
    bool pulses_in_stall;
} Machine;

typedef struct {
    EngineOptions engine;
    int64_t election_ns;
    size_t chunk_bytes;   /* of a copy */
    int64_t wall_jump_ns; /* of all clocks */
} ClusterSettings;

extern ClusterSettings settings;
extern Machine machines[MACHINES + 1];

#define FOR_EACH_MACHINE(machine)                                                                            \
    for (Machine * (machine) = machines + 1; (machine) <= machines + MACHINES; (machine)++)

/* Draws the settings. No machine is in service yet. */
void machines_begin(void);

/* A span of time in the scale of elections: from 0 up to `percent` of the election timeout. */
int64_t any_time_ns(int percent);

/* When the machine next has something to do, and the doing of it. */
int64_t machine_due_ns(const Machine *machine);
void machine_step(Machine *machine);

/* Makes a turn due. */
void machine_wake(Machine *machine);

void machine_receive(Machine *machine, const PeerFrame *frame);

/* Calls the running server between turns. False if the server died in the call. */
bool machine_call(Machine *machine, void (*run)(void *machine));

/* These two leave it down for a while, or for good if it is not in service. It may be down already. */
void machine_kill(Machine *machine, bool loses_power);
void machine_stop(Machine *machine);

/* Kills it, and gives it an empty disk. */
void machine_wipe(Machine *machine);

void machine_set_clock_speed(Machine *machine, int percent);
void machine_arm_fault(Machine *machine, Fault fault);

/* Ends the faults of its hardware, and starts it if it is down and in service. */
void machine_heal(Machine *machine);

static inline bool machine_leads(const Machine *machine) {
    return machine->node && machine->status.role == NODE_LEADER;
}

/* The running machine that believes that it leads, in the highest term; or NULL. */
Machine *machines_leader(void);

#endif
