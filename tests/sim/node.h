/* The simulated server: the real engine on a model disk, driven as the server's loop drives it. Whenever it
 * dies, it is started again before the call returns, and the recovery is checked. */
#ifndef TESTS_SIM_NODE_H
#define TESTS_SIM_NODE_H

#include "tests/sim/calls.h"
#include "tests/sim/model_disk.h"

typedef struct {
    Rig rig;
    EngineOptions options; /* of the next start */
    Disk *disk;
    bool is_follower; /* the models then follow its commits, and not its requests */
    bool is_stopping;
    bool wants_audit;   /* it has recovered since the last one */
    bool spares_faults; /* a restart after a death arms none */
    bool was_loaded;    /* the database has been through a dump */
    bool was_restored;
    bool is_leader, has_snapshot;
    bool has_shortened_grace; /* some `gc` had a grace of 0 */
    uint64_t set_up_at;       /* the commit that ends the features' setup */
    uint64_t promised;        /* the last commit that a client was shown */
    uint64_t possible;        /* the last that a recovery may find */
    uint64_t old_faults;      /* those from before this process started */
    int64_t runs_retried;     /* of a schedule, by the operator */
} SimulatedNode;

extern SimulatedNode node;

/* Draws the options, and makes the database. */
void node_begin(void);

/* ---- Running ---- */

void node_turn(void);

/* From inside a turn: has the next follow without a sleep. */
void node_hurry(void);

/* Calls the engine between turns. False if the server died, and has been started again. */
bool node_call(void (*run)(void *context), void *context);

/* Takes turns, sleeping when the engine says so, until the call is over. */
void node_await(const Call *call);
/* The same for every call. */
void node_await_all(void);
/* Lets the engine work by itself for this long. */
void node_idle(int64_t seconds);

/* Whether no request is running or about to, so that none can see the time jump. */
bool node_is_quiet(void);

/* Ends the faults, and empties the disk of others' files. */
void node_calm(void);

/* Closes the client's connection, and opens another. */
void node_reconnect(Client *client);
/* A number that changes whenever the client's connection closes. */
uint64_t node_connection(const Client *client);

/* ---- Stopping and starting ---- */

void node_kill(bool loses_power);
/* As on SIGTERM. Gives whether the last sweep was finished. */
bool node_stop(void);

/* Tries until no fault stops it. False, and the server stays down, if damage does. */
MUST_USE bool node_try_start(void);
/* The same, but damage that stops it ends the seed, as one that passed. */
void node_start(void);

/* Starts the stopped server on another disk, which holds the database as of `commit`. */
void node_move_to(Disk *disk, uint64_t commit);

/* ---- For checks ---- */

bool node_has_met_faults(void);

/* Whether the server has crashed often enough by chance to have set sound work aside. */
bool node_may_blame_innocent_work(void);

/* Notes that a client was shown this commit. False if the store does not take it for durable. */
MUST_USE bool node_promise(uint64_t commit);

#endif
