/* The clients. They write, transfer, start tasks, read and watch, at whichever node seems to lead or at any,
 * and send a request with a key again until it is answered. All that they hear goes into the history. */
#ifndef TESTS_SIM_CLUSTER_CLIENTS_H
#define TESTS_SIM_CLUSTER_CLIENTS_H

#include "tests/sim/cluster/machine.h"

/* Some records can be found by this text, and a number after it. Only the steps of tasks read number 0. There
 * is one more for each machine, and writes change those in turn. */
#define MARKER_TEXT "marker number "

void clients_begin(void);

/* When the clients next send something, and the sending of it. */
int64_t clients_due_ns(void);
void clients_step(void);

/* Whether they begin new operations, and send old ones again. */
void clients_set_busy(bool is_busy);

/* From inside a turn: opens again the connections that were cut off. Gives whether a request waits to run. */
bool clients_tend(Machine *machine);

/* Takes the replies that the machine has sent. */
void clients_receive(Machine *machine);

/* The machine's process has ended, and its connections with it. */
void clients_lose(Machine *machine);

/* ---- For the operator ---- */

typedef enum {
    PROBE_WRITE,   /* which also makes sure of the accounts and the methods */
    PROBE_AUDIT,   /* reads the whole journal */
    PROBE_COMPARE, /* a stale read of everything, which must be as on the other nodes */
    PROBE_COLLECT, /* `gc` */
    PROBE_FORGET,
    PROBE_RETRY, /* of the tasks that a fault has failed */
    /* As an audit, but the journal may be another than was shown: it replaces the history's. */
    PROBE_AFTER_RECOVERY,
} Probe;

typedef enum { PROBE_WAITING, PROBE_ANSWERED, PROBE_REFUSED, PROBE_LOST } ProbeState;

/* Sends a probe to a running machine. Its state is valid to the end of the seed. */
const ProbeState *clients_probe(Machine *machine, Probe probe);

/* Each sends one operation to a running machine. */
void clients_start_task(Machine *machine);
void clients_read(Machine *machine);
void clients_read_past(Machine *machine, uint64_t commit);

/* The faults so far excuse no more failures of tasks. */
void clients_expect_sound_tasks(void);

/* Whether no request waits for its answer, no task has steps left, and the journal is listed as far as any
 * reply has shown. Otherwise `why` says which. */
bool clients_are_done(Error *why);

/* The journal's length as far as it was shown, by any node or by this one. */
int64_t clients_shown_place(const Machine *machine);

/* How much of the journal from before it PROBE_AFTER_RECOVERY found. */
int64_t clients_kept_place(void);

/* Whether they send `forget`, and the commit before which no node may keep history, as one was answered. */
bool clients_may_forget(void);
uint64_t clients_forgotten_commit(void);

/* Gives up on every request, for good. */
void clients_abandon(void);

/* Fails the seed unless the history is strictly serializable. An audit comes first. */
void clients_check_history(void);

#endif
