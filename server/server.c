#include "server/server.h"

#include "server/auth/users.h"
#include "server/cluster/cluster.h"
#include "server/live/watch.h"
#include "server/log.h"
#include "server/net/listener.h"

#include <inttypes.h>

enum {
    TICK_MS = 1000,
    STOP_PATIENCE_MS = 2000,
    INTERLUDE_AFTER_MS = 10,
    IDLE_BELOW_MS = 20 /* of work in a tick */
};

static const Error stopping = {ERR_BUDGET, "the server is stopping"};

static Server *server_of(Network *network) {
    return OWNER_OF(network, Server, network);
}

void server_abandon_deferred(Server *server, Connection *connection, const Error *error) {
    while (!link_is_alone(&connection->deferred))
        deferred_abandon(server, OWNER_OF(connection->deferred.next, Deferred, connection_link), error);
}

static void on_open(Network *network, Connection *connection) {
    users_greet(server_of(network), connection);
}

static void on_close(Network *network, Connection *connection) {
    Server *server = server_of(network);
    if (server->request.connection == connection) server->request.connection = NULL;
    server_abandon_deferred(server, connection, &(Error){ERR_BUDGET, "the connection has closed"});
    FOR_EACH_SERVICE(service, on_close) service->on_close(server, connection);
}

static void on_drain(Network *network, Connection *connection) {
    watches_resume(server_of(network), connection);
}

/* Ends the paused request and the waiting ones. */
static void end_requests(Server *server, const Error *error) {
    server->turn_ends_ns = 0;
    if (server->is_paused) request_interrupt(&server->request, error->status, error->message);
    while (server->is_paused) dispatch_requests(server);
    FOR_EACH_LINK(link, &server->network.connections) {
        server_abandon_deferred(server, OWNER_OF(link, Connection, link), error);
    }
}

static void saw_write(Observer *observer, Oid oid, const Symbol *name) {
    Server *server = OWNER_OF(observer, Server, on_write);
    settled_note_write(&server->settled, oid, store_run_commit(server->store) + 1);
    watches_note_write(server, oid, name);
}

/* Replies up to this may leave. A cluster counts its own rounds instead of commits. */
static uint64_t releasable(const Server *server) {
    return server->cluster ? server->network.durable : store_durable_commit(server->store);
}

static void take_interlude(Interlude *interlude, int64_t now_ns) {
    Server *server = OWNER_OF(interlude, Server, interlude);
    Request *request = &server->request;
    bool is_due = (uint64_t)now_ns > server->now_ns + INTERLUDE_AFTER_MS * NS_PER_MS;
    if (!is_due || !request->allows_interludes || server->in_interlude) return;
    server->in_interlude = server->had_interlude = true;
    server->now_ns = (uint64_t)now_ns;
    dispatch_note_pause(server);
    uv_run(&server->loop, UV_RUN_NOWAIT);
    dispatch_aside(server);
    Error error;
    /* The turn finds the store broken, and recovers. */
    if (!store_is_broken(server->store) && store_sync(server->store, &error)) {
        log_line("%s", error.message);
        request_interrupt(request, ERR_UNKNOWN_OUTCOME, error.message);
    }
    if (server->is_stopping) request_interrupt(request, stopping.status, stopping.message);
    network_flush(&server->network, releasable(server));
    server->in_interlude = false;
}

static void adopt_vm(Server *server) {
    server->vm = database_vm(server->database);
    server->interlude.run = take_interlude;
    server->vm->interlude = &server->interlude;
    server->on_write.saw = saw_write;
    server->vm->writes = &server->on_write;
    settled_reset(&server->settled, server->vm);
    server->network.durable = releasable(server);
}

Status server_recover(Server *server, const Error *cause, Error *error) {
    Error unknown;
    error_set(&unknown, ERR_UNKNOWN_OUTCOME,
              "the commit may or may not have happened (%.300s); check, or resend with the same key",
              cause->message);
    end_requests(server, &unknown);
    network_flush(&server->network, releasable(server));
    network_fail_undurable(&server->network, &unknown);
    network_flush(&server->network, server->network.durable);
    if (database_recover(server->database, error)) return error->status;
    adopt_vm(server);
    FOR_EACH_SERVICE(service, recovered) if (service->recovered(server, error)) return error->status;
    return STATUS_OK;
}

static void sync_and_answer(Server *server) {
    Store *store = server->store;
    Network *network = &server->network;
    /* What shows only settled data need not wait for the sync. */
    if (store_run_commit(store) > network->durable) network_flush(network, network->durable);
    Error error = {ERR_UNKNOWN_OUTCOME, "a write failed"};
    if (store_sync(store, &error) || store_is_broken(store)) {
        log_line("the log failed, so the database is read again: %s", error.message);
        if (server_recover(server, &error, &server->failure)) {
            server_stop(server);
            return;
        }
    }
    network_flush(network, store_durable_commit(store));
}

static bool may_work(const Server *server, const Service *service) {
    return !server->is_follower || !service->needs_leader;
}

static bool run_services(Server *server) {
    if (server->is_paused) return true;
    if (server->tick_is_due) {
        server->tick_is_due = false;
        if (server->request_ns - server->request_ns_at_tick < IDLE_BELOW_MS * NS_PER_MS)
            collector_note_idleness(server->vm);
        server->request_ns_at_tick = server->request_ns;
        FOR_EACH_SERVICE(service, tick) if (may_work(server, service)) service->tick(server);
    }
    bool has_more = false;
    /* After one has paused, those behind it come first, or a run of long steps would starve them. */
    size_t first = server->next_service;
    server->next_service = 0;
    for (size_t i = first; services[i] && !server->is_paused; i++) {
        const Service *service = services[i];
        server->turn_ends_ns = server->now_ns + SLICE_NS;
        has_more |= service->work && may_work(server, service) && service->work(server);
        if (server->is_paused) server->next_service = i + 1;
    }
    return has_more || first > 0 || server->is_paused;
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
    uv_run(&server->loop, UV_RUN_ONCE);
    if (server->is_stopping) return;
    server->now_ns = uv_hrtime();
    uv_idle_stop(&server->hurry);
    if (UNLIKELY(server->cluster != NULL) && !cluster_begin_turn(server)) {
        cluster_end_turn(server);
        return;
    }
    server->turn_ends_ns = server->now_ns + SLICE_NS;
    /* Services come between a paused request and the next, or a stream of long requests would starve them. */
    if (server->is_paused) server->turn_ends_ns = 0;
    /* And after a service's own, requests come first, for the same reason. */
    bool resumes_service = server->is_paused && server->request.is_background;
    dispatch_requests(server);
    bool has_more = resumes_service || run_services(server);
    if (UNLIKELY(server->cluster != NULL))
        cluster_end_turn(server);
    else
        sync_and_answer(server);
    if (server->is_stopping) return;
    if (!server->is_paused) {
        settled_advance(&server->settled, server->vm->next_oid, store_run_commit(server->store),
                        server->network.durable);
        has_more |= store_work(server->store);
        has_more |= collector_trim(server->vm);
    }
    FOR_EACH_SERVICE(service, is_due) has_more |= may_work(server, service) && service->is_due(server);
    has_more |= server->had_interlude;
    server->had_interlude = false;
    has_more |= !link_is_alone(&server->network.runnable) || store_is_broken(server->store) ||
                releasable(server) != server->network.durable;
    if (has_more) server_hurry(server);
}

/* Timers run before the poll, which must not then sleep through their turn. */
static void on_alarm(uv_timer_t *timer) {
    server_hurry(timer->data);
}

static void on_tick(uv_timer_t *timer) {
    Server *server = timer->data;
    server->tick_is_due = true;
    network_tick(&server->network);
    on_alarm(timer);
}

void server_wake_in(Server *server, uint64_t delay_ms) {
    if (!uv_is_active((uv_handle_t *)&server->alarm) || delay_ms < uv_timer_get_due_in(&server->alarm))
        uv_timer_start(&server->alarm, on_alarm, delay_ms, 0);
}

static void on_signal(uv_signal_t *handle, int number) {
    Server *server = handle->data;
    if (number == SIGHUP && server->options.tls_cert)
        listeners_reload_certificate(&server->network);
    else
        server->is_stopping = true;
}

static void wake(void *server) {
    uv_async_send(&((Server *)server)->wake);
}

static void notice(void *server, const char *message) {
    log_line("%s", message);
}

static Status open_loop(Server *server, Error *error) {
    uv_loop_t *loop = &server->loop;
    int result = uv_loop_init(loop);
    if (!result) result = uv_async_init(loop, &server->wake, NULL);
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; !result && i < COUNT_OF(numbers); i++) {
        /* Under nohup, a hangup is to be ignored. */
        if (numbers[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN && !server->options.tls_cert) continue;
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
    server->network.on_open = on_open;
    server->network.on_close = on_close;
    server->network.on_drain = on_drain;
    return STATUS_OK;
}

static Status open_database(Server *server, Error *error) {
    const Options *options = &server->options;
    StoreOptions store_options = store_default_options(options->data);
    store_options.sweep_bytes = options->sweep_bytes;
    store_options.retention_bytes = options->retention_bytes;
    store_options.map_bytes = options->max_database_bytes;
    if (options->cluster) store_options.sync_mode = SYNC_OFF_LOOP; /* no reply waits for it */
    store_options.context = server;
    store_options.wake = wake;
    store_options.notice = notice;
    VmOptions vm_options = VM_DEFAULT_OPTIONS;
    vm_options.cache_bytes = options->cache_bytes;
    vm_options.memory_bytes = options->budget_bytes;
    vm_options.source_depth = options->max_source_depth;
    vm_options.budget_ms = (int64_t)options->budget_ms;
    if (database_open(&store_options, &vm_options, &server->database, error)) return error->status;
    server->store = database_store(server->database);
    adopt_vm(server);
    return STATUS_OK;
}

static Status start(Server *server, Error *error) {
    if (!request_init(&server->request, server) || !request_init(&server->aside, server))
        return error_set(error, ERR_LIMIT, "out of memory");
    if (cluster_check_data(&server->options, error) || open_database(server, error)) return error->status;
    FOR_EACH_SERVICE(service, start) if (service->start(server, error)) return error->status;
    /* A new node's users come with its copy, and until then nobody beyond loopback gets in. */
    bool has_users = users_exist(server) || server->options.cluster;
    if (listeners_open(&server->network, has_users, error)) return error->status;
    if (server->options.cluster && cluster_open(server, error)) return error->status;
    uv_idle_start(&server->hurry, do_nothing);
    uv_timer_start(&server->ticker, on_tick, TICK_MS, TICK_MS);

    StoreStats stats = store_stats(server->store);
    if (stats.replayed > 0)
        log_line("recovered %" PRIu64 " commits from the log, up to commit %" PRIu64, stats.replayed,
                 stats.run);
    (void)fputs("ready ", stdout);
    listeners_print(&server->network, stdout);
    (void)fputc('\n', stdout);
    (void)fflush(stdout);
    return STATUS_OK;
}

/* Answers what has run, then sweeps. Requests that have not started never do. */
static Status finish(Server *server, Error *error) {
    Network *network = &server->network;
    listeners_close(network);
    end_requests(server, &stopping);
    if (server->cluster && cluster_leave(server, error)) return error->status;
    Status status = store_sync_wait(server->store, error);
    network_flush(network, releasable(server));
    if (status) network_fail_undurable(network, error);
    return status ? status : store_finish(server->store, error);
}

static void let_output_leave(Server *server) {
    Network *network = &server->network;
    uv_update_time(&server->loop);
    uint64_t deadline_ms = uv_now(&server->loop) + STOP_PATIENCE_MS;
    uv_idle_stop(&server->hurry);
    while (!link_is_alone(&network->connections)) {
        network_flush(network, network->durable);
        FOR_EACH_LINK(link, &network->connections) {
            Connection *connection = OWNER_OF(link, Connection, link);
            if (connection->writing.size == 0 || uv_now(&server->loop) >= deadline_ms)
                connection_close(connection);
        }
        uv_run(&server->loop, UV_RUN_ONCE);
    }
}

static void close_handle(uv_handle_t *handle, void *unused) {
    if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

static void close_server(Server *server) {
    server->is_stopping = true;
    listeners_close(&server->network);
    FOR_EACH_SERVICE(service, closing) service->closing(server);
    let_output_leave(server);
    if (server->cluster) cluster_close(server);
    /* The store's threads end before the handle that they wake. */
    if (server->database) database_close(server->database);
    server->vm = NULL;
    server->store = NULL;
    /* A second signal may not cut this short with the default action. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    FOR_EACH_SERVICE(service, stop) service->stop(server);
    uv_loop_close(&server->loop);
    request_deinit(&server->request);
    request_deinit(&server->aside);
}

Status server_serve(const Options *options, Error *error) {
    Server *server = calloc(1, sizeof *server);
    if (!server) return error_set(error, ERR_LIMIT, "out of memory");
    server->options = *options;
    server->started_ns = uv_hrtime();
    Status status = open_loop(server, error);
    if (!status) {
        status = start(server, error);
        if (!status) {
            while (!server->is_stopping) take_turn(server);
            *error = server->failure;
            status = error->status ? error->status : finish(server, error);
        }
        close_server(server);
    }
    free(server);
    return status;
}
