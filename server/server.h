/* The server: a libuv loop that drives one engine (engine/engine.h) for its connections. Each turn it polls
 * the sockets, and then has the engine run, sync and tidy.
 *
 * A long primitive polls from inside its request, so a turn runs between calls of uv_run and not in a
 * callback. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/engine/engine.h"
#include "server/net/connection.h"

typedef struct Server {
    Options options;
    Engine *engine;
    Driver driver;
    struct Cluster *cluster; /* NULL on a single node */

    uv_loop_t loop;
    uv_idle_t hurry; /* active while the poll may not sleep */
    uv_async_t wake;
    uv_timer_t ticker, alarm;
    uv_signal_t signals[3];
    bool is_stopping;
    Error failure; /* why it stopped, if not by a signal */
    Network network;
} Server;

/* Serves until SIGTERM or SIGINT, then sweeps. Prints the `ready` line. */
MUST_USE Status server_serve(const Options *options, Error *error);

/* Makes sure of a turn within this time. Only the soonest is kept, so ask again each turn. */
void server_wake_in(Server *server, uint64_t delay_ms);

/* Makes sure of a turn before the loop next sleeps. */
void server_hurry(Server *server);

/* Ends the loop. If `server->failure` is set, the server exits with it and does not sweep. */
void server_stop(Server *server);

#endif
