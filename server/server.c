#include "server/server.h"

#include "core/base/reserve.h"
#include "server/auth/tokens.h"
#include "server/auth/users.h"
#include "server/cluster/cluster.h"
#include "server/files.h"
#include "server/live/watch.h"
#include "server/log.h"
#include "server/net/listener.h"
#include "server/streams.h"

#include <inttypes.h>

enum { TICK_MS = 1000, STOP_PATIENCE_MS = 2000, STOP_POLL_MS = 5 };

static const Error stopping = {.status = ERR_BUDGET, .message = "the server is stopping"};

/* ---- Driving the engine ---- */

static void submit(Driver *driver) {
    network_submit(&OWNER_OF(driver, Server, driver)->network);
}

static void submit_out_of_band(Driver *driver) {
    network_submit_out_of_band(&OWNER_OF(driver, Server, driver)->network);
}

static bool has_waiting(Driver *driver, const Session *except) {
    return network_has_waiting(&OWNER_OF(driver, Server, driver)->network, except);
}

static void poll_sockets(Driver *driver) {
    Server *server = OWNER_OF(driver, Server, driver);
    uv_run(&server->loop, UV_RUN_NOWAIT);
    if (server->is_stopping) request_interrupt(server->engine->current, &stopping);
}

static void do_nothing(uv_idle_t *hurry) {
}

void server_hurry(Server *server) {
    uv_idle_start(&server->hurry, do_nothing);
}

void server_stop(Server *server) {
    server->is_stopping = true;
    server_hurry(server);
}

static void take_turn(Server *server) {
    Engine *engine = server->engine;
    uv_run(&server->loop, UV_RUN_ONCE);
    if (server->is_stopping) return;
    uv_idle_stop(&server->hurry);
    bool may_run = LIKELY(!server->cluster) || cluster_begin_turn(server);
    bool has_more = may_run && engine_run(engine);
    if (UNLIKELY(server->cluster != NULL))
        cluster_end_turn(server);
    else if (engine_sync(engine, &server->failure))
        server_stop(server);
    if (server->is_stopping) return;
    uint64_t wake_in_ms;
    has_more |= engine_tidy(engine, &wake_in_ms);
    if (wake_in_ms != WAKE_NEVER) server_wake_in(server, wake_in_ms);
    if (has_more || (may_run && shares_are_due(engine, LINE_REQUESTS)))
        server_hurry(server);
    else if (!link_is_alone(&server->network.runnable))
        server_wake_in(server, 1); /* their users are resting */
}

/* Timers run before the poll, which must not then sleep through their turn. */
static void on_alarm(uv_timer_t *timer) {
    server_hurry(timer->data);
}

static void on_tick(uv_timer_t *timer) {
    Server *server = timer->data;
    engine_tick(server->engine);
    network_tick(&server->network);
    on_alarm(timer);
}

void server_wake_in(Server *server, uint64_t delay_ms) {
    if (!uv_is_active((uv_handle_t *)&server->alarm) || delay_ms < uv_timer_get_due_in(&server->alarm))
        uv_timer_start(&server->alarm, on_alarm, delay_ms, 0);
}

static bool reloads_at_hangup(const Options *options) {
    return options->tls_cert || options->peer_cert || options->token_secret || options->token_keys;
}

static void on_signal(uv_signal_t *handle, int number) {
    Server *server = handle->data;
    if (number != SIGHUP || !reloads_at_hangup(&server->options)) {
        server->is_stopping = true;
        return;
    }
    if (server->options.tls_cert) listeners_reload_certificate(&server->network);
    if (server->cluster) cluster_reload_certificates(server);
    tokens_reload(server->engine);
}

static void wake(void *server) {
    uv_async_send(&((Server *)server)->wake);
}

static void notice(void *server, const char *message) {
    log_line("%s", message);
}

/* ---- Starting ---- */

static Status open_loop(Server *server, Error *error) {
    uv_loop_t *loop = &server->loop;
    int result = uv_loop_init(loop);
    if (!result) result = uv_async_init(loop, &server->wake, NULL);
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; !result && i < COUNT_OF(numbers); i++) {
        /* Under nohup, a hangup is to be ignored. */
        if (numbers[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN &&
            !reloads_at_hangup(&server->options))
            continue;
        server->signals[i].data = server;
        result = uv_signal_init(loop, &server->signals[i]);
        if (!result) result = uv_signal_start(&server->signals[i], on_signal, numbers[i]);
    }
    if (result) return error_set(error, ERR_LIMIT, "cannot start the event loop: %s", uv_strerror(result));
    server->ticker.data = server->alarm.data = server;
    uv_idle_init(loop, &server->hurry);
    uv_timer_init(loop, &server->ticker);
    uv_timer_init(loop, &server->alarm);
    network_init(&server->network, loop, &server->options);
    server->network.on_open = users_greet;
    return STATUS_OK;
}

extern const Service network_service, cluster_service, users_service, login_service, changes_service,
    audit_service, follow_service, upgrade_service;

/* Adds the server's services to the engine's own, in the order in which they work. */
static Status add_services(Server *server, Error *error) {
    WatchOptions watch_options = {server->options.max_watches};
    const struct {
        const Service *service;
        void *context;
    } services[] = {
        {&network_service, &server->network},
        {&cluster_service, server},
        {&users_service, &server->network},
        {&login_service, &server->loop},
        {&tokens_service, &server->options},
        {&files_service, NULL},
        {&upgrade_service, NULL}, /* before streams, so that it outlasts its scans */
        {&streams_service, &server->loop},
        {&watch_service, &watch_options},
        {&changes_service, NULL},
        {&audit_service, NULL},
        {&follow_service, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(services); i++)
        if (engine_add_service(server->engine, services[i].service, services[i].context, error))
            return error->status;
    return STATUS_OK;
}

static Status open_engine(Server *server, Error *error) {
    EngineOptions options = options_for_engine(&server->options);
    size_t connections = server->network.max_connections;
    options.user_limits.connections = server->options.max_user_connections
                                          ? server->options.max_user_connections
                                          : connections - connections / 5;
    options.store.context = server;
    options.store.wake = wake;
    options.store.notice = notice;
    server->driver = (Driver){submit, submit_out_of_band, poll_sockets, has_waiting};
    if (engine_open(&options, &server->driver, &server->engine, error)) return error->status;
    server->network.engine = server->engine;
    return add_services(server, error);
}

static Status start(Server *server, Error *error) {
    if (cluster_check_data(&server->options, error) || open_engine(server, error)) return error->status;
    /* A new node's users come with its copy, and until then nobody beyond loopback gets in. */
    bool has_users = users_exist(server->engine) || server->options.cluster;
    if (listeners_open(&server->network, has_users, error)) return error->status;
    if (server->options.cluster && cluster_open(server, error)) return error->status;
    uv_idle_start(&server->hurry, do_nothing);
    uv_timer_start(&server->ticker, on_tick, TICK_MS, TICK_MS);

    StoreStats stats = store_stats(server->engine->store);
    if (stats.replayed > 0)
        log_line("recovered %" PRIu64 " commits from the log, up to commit %" PRIu64, stats.replayed,
                 stats.run);
    (void)fputs("ready ", stdout);
    listeners_print(&server->network, stdout);
    (void)fputc('\n', stdout);
    (void)fflush(stdout);
    return STATUS_OK;
}

/* ---- Stopping ---- */

/* Answers what has run, then sweeps. Requests that have not started never do. */
static Status finish(Server *server, Error *error) {
    listeners_close(&server->network);
    engine_abort_requests(server->engine, &stopping);
    reserve_set_size(0); /* the last sweep may need the memory */
    *error = server->failure;
    if (error->status || (server->cluster && cluster_leave(server, error))) return error->status;
    return engine_finish(server->engine, error);
}

/* Closing a socket that still gets input resets it, and the system then drops the replies that it has yet to
 * deliver. So a connection stays, with its input dropped, until its output has arrived or the time is up. */
static void let_output_leave(Server *server) {
    Engine *engine = server->engine;
    uv_update_time(&server->loop);
    uint64_t deadline_ms = uv_now(&server->loop) + STOP_PATIENCE_MS;
    while (!link_is_alone(&engine->sessions)) {
        sessions_flush(engine, engine->outboxes.durable);
        FOR_EACH_LINK(link, &server->network.connections) {
            Connection *connection = OWNER_OF(link, Connection, link);
            if (connection_has_undelivered(connection) && uv_now(&server->loop) < deadline_ms)
                connection_dismiss(connection, NULL);
            else
                connection_close(connection);
        }
        /* No event says that a peer has acknowledged all. */
        uv_idle_stop(&server->hurry);
        server_wake_in(server, STOP_POLL_MS);
        uv_run(&server->loop, UV_RUN_ONCE);
    }
}

static void close_handle(uv_handle_t *handle, void *unused) {
    if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

static void close_server(Server *server) {
    server->is_stopping = true;
    listeners_close(&server->network);
    if (server->engine) let_output_leave(server);
    if (server->cluster) cluster_close(server);
    uv_timer_stop(&server->ticker);
    /* The store's threads end before the handle that they wake. */
    engine_close(server->engine);
    /* A second signal may not cut this short with the default action. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
}

Status server_serve(const Options *options, Error *error) {
    Server *server = calloc(1, sizeof *server);
    if (!server) return store_out_of_memory(error);
    server->options = *options;
    Status status = open_loop(server, error);
    if (!status) {
        status = start(server, error);
        if (!status) {
            while (!server->is_stopping) take_turn(server);
            status = finish(server, error);
        }
        close_server(server);
    }
    free(server);
    return status;
}
