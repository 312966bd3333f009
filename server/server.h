/* The server: one loop that runs requests, syncs the log once for all of them, and then answers.
 *
 *     poll      sockets are read into their connections' buffers
 *     requests  the run queue, round robin, for a slice of time; a longer request is paused
 *     services  watches, timers and other work between transactions
 *     sync      one synced write; then each connection's output leaves in one write
 *     sweep     a slice of it
 *
 * While a request is paused its transaction stays open, and only requests that need no VM are answered.
 * A long primitive cannot be paused, so it calls out for an interlude: a poll, those answers and the sync.
 * That is why a turn runs between calls of uv_run and not in a callback. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/engine/lookahead.h"
#include "server/engine/request.h"
#include "server/engine/settled.h"
#include "server/engine/storage.h"

#define SLICE_NS (2 * (uint64_t)NS_PER_MS)

/* What a family of requests does besides answering them. handlers.c lists the services. Any function may be
 * NULL. Only `is_due`, `stats` and `on_close` can be called while a request is paused. */
typedef struct {
    /* Once the database is open. */
    Status (*start)(Server *server, Error *error);
    /* Before the database closes, even if `start` failed or never ran. */
    void (*closing)(Server *server);
    /* At the very end, even if `start` failed or never ran. */
    void (*stop)(Server *server);
    /* Each turn. It may run requests of its own with server_run until server_is_busy, or commit directly.
     * Gives true to have another turn at once. */
    bool (*work)(Server *server);
    /* Before the loop sleeps: whether the sync, the sweep or another service has left `work` something. */
    bool (*is_due)(Server *server);
    /* About once a second. */
    void (*tick)(Server *server);
    /* The log failed: the VM is a new one, commits that were not durable are gone, and every Deferred was
     * abandoned. A failure stops the server. */
    Status (*recovered)(Server *server, Error *error);
    void (*on_close)(Server *server, Connection *connection);
    /* Adds to the result of `stats`, with result_field. */
    void (*stats)(Request *request, OpenContainer *map);
    /* It commits of its own accord, so a follower calls none of `work`, `is_due` and `tick`. A node that
     * becomes the leader, or ceases to be, calls `recovered`. */
    bool needs_leader;
} Service;

extern const Service *const services[];

#define FOR_EACH_SERVICE(service, hook)                                                                      \
    for (const Service *const *next = services, *(service); ((service) = *next) != NULL; next++)             \
        if ((service)->hook)

struct Server {
    Options options;
    Database *database;
    Store *store;
    Vm *vm; /* replaced by a recovery */

    uint64_t now_ns;       /* uv_hrtime at the start of the turn or the end of the last request */
    uint64_t turn_ends_ns; /* of the part of the turn that is running */
    bool is_paused;        /* `request` is, with its transaction open */
    bool in_interlude;     /* and it is in the middle of a primitive, so the heap may not be looked at */
    bool had_interlude;    /* this turn, whose poll may have taken a wake-up that a service needs */
    Interlude interlude;
    bool is_follower; /* a node of a cluster that may not commit */
    Request request;
    Request aside;

    uint64_t started_ns, requests, request_ns, request_ns_at_tick;

    /* Each is private to its service. */
    struct Users *users;
    struct Logins *logins;
    struct Slowlog *slowlog;
    struct Keys *keys;
    struct Watches *watches;
    struct Changes *changes;
    struct ClassWork *class_work;
    struct Tasks *tasks;
    struct Cluster *cluster; /* NULL on a single node */
    Link postponed;
    Link sweep_waiters, gc_waiters, readings;
    uint64_t last_stream_id, gc_paid_ns, gc_paid_oid;

    uv_loop_t loop;
    uv_idle_t hurry; /* active while the poll may not sleep */
    uv_async_t wake;
    uv_timer_t ticker, alarm;
    uv_signal_t signals[3];
    size_t next_service; /* whose turn to work comes first */
    bool tick_is_due, is_stopping;
    Error failure; /* why it stopped, if not by a signal */
    Observer on_write;
    Settled settled;
    Lookahead lookahead;
    Network network;
};

/* Serves until SIGTERM or SIGINT, then sweeps. Prints the `ready` line. */
MUST_USE Status server_serve(const Options *options, Error *error);

/* Runs `server->request`, which request_prepare has readied, until it ends or pauses. */
void server_run(Server *server);

/* Whether a request is paused, or this part of the turn has had its time. */
static inline bool server_is_busy(const Server *server) {
    return server->is_paused || server->now_ns >= server->turn_ends_ns;
}

/* Makes sure of a turn within this time. A service asks again each turn, as only the soonest is kept. */
void server_wake_in(Server *server, uint64_t delay_ms);

/* Makes sure of a turn before the loop next sleeps. */
void server_hurry(Server *server);

/* Ends the loop. If `server->failure` is set, the server exits with it and does not sweep. */
void server_stop(Server *server);

/* Fails what waits with `unknown_outcome`, for this cause, and reads the database again into a new VM. */
MUST_USE Status server_recover(Server *server, const Error *cause, Error *error);

/* Fails all of a connection's waiting requests. */
void server_abandon_deferred(Server *server, Connection *connection, const Error *error);

/* dispatch.c: resumes the paused request, and runs what the connections have sent until server_is_busy. */
void dispatch_requests(Server *server);
/* Runs a request that the connection sent earlier, and takes over the buffer that holds it. */
void dispatch_message(Server *server, Connection *connection, ByteBuffer message);
/* Makes the running request the paused one, and answers what can be answered meanwhile. */
void dispatch_note_pause(Server *server);
void dispatch_aside(Server *server);

#endif
