/* The service of watches: its requests and its hooks. watch_internal.h has the states of a watch.
 *
 * A watch depends on what its last run read (footprint.h). A commit only marks as stale the watches that it
 * touches (dependents.h). They run again between requests, and not while all their clients are behind, so a
 * slow client gets the latest value. */
#include "server/engine/reply.h"
#include "server/live/watch_internal.h"

#include <inttypes.h>

bool session_has_watches(const Session *session) {
    return session->watcher && session->watcher->count > 0;
}

void session_renew_watches(Session *session) {
    watcher_follow_identity(engine_service(session->engine, &watch_service), session);
}

/* NULL without memory. */
static Watch *watch_for(Watches *watches, Request *request) {
    ByteBuffer op = {0};
    msgpack_packer packer = byte_buffer_packer(&op);
    msgpack_pack_object(&packer, request->params.ptr[0]);
    const Identity *identity = &request->session->watcher->identity;
    Watch *watch = op.failed ? NULL : watch_find_or_add(watches, identity, byte_buffer_bytes(&op));
    byte_buffer_deinit(&op);
    return watch;
}

static bool has_current_value(const Watch *watch) {
    const Outcome *outcome = &watch->outcome;
    return watch->state == WATCH_CURRENT && outcome->packed && outcome->succeeded && !outcome->is_volatile;
}

static void deliver_shared(Request *request, bool succeeded) {
    if (succeeded) subscriber_add(request->service, *REQUEST_DATA(request, Watch *), request->session);
    request_respond(request, succeeded);
}

static Progress share_value(Watches *watches, Watch *watch, Request *request) {
    *REQUEST_DATA(request, Watch *) = watch;
    request->deliver = deliver_shared;
    byte_buffer_append(&request->result, watch->outcome.packed, watch->outcome.size);
    watch_renew_references(watches, watch);
    watches->shared_runs++;
    return PROGRESS_DONE;
}

static Progress handle_watch(Request *request) {
    Watches *watches = request->service;
    Session *session = request->session;
    uint64_t most = watches->options.max_watches;
    if (!watcher_prepare(watches, session)) return request_out_of_memory(request);
    if (session->watcher->count >= most)
        return request_fail(request, ERR_LIMIT,
                            "this connection has its limit of %" PRIu64 " watches (--max-watches)", most);
    watches_spread_staleness(watches);
    Watch *watch = watch_for(watches, request);
    if (!watch) return request_out_of_memory(request);
    most = request->engine->options.user_limits.watches;
    if (request->login.role < ROLE_ADMIN && watch->share->watches + watch_weight(watch) > most) {
        watch_release(watches, watch);
        shares_refuse(&request->engine->shares, "watches", most, &request->error);
        return PROGRESS_FAILED;
    }
    msgpack_pack_array(&request->packer, 2);
    msgpack_pack_uint64(&request->packer, session->watcher->last_id + 1);
    if (has_current_value(watch)) return share_value(watches, watch, request);
    if (watch_may_run_on_loop(watch)) return watch_start_run(watches, watch, request);
    watch_mark_stale(watches, watch);
    return watch_add_newcomer(watch, request);
}

static Progress handle_unwatch(Request *request) {
    uint64_t id = request->params.ptr[0].via.u64;
    Subscriber *subscriber = subscriber_find(request->service, request->session, id);
    if (!subscriber) return request_fail(request, ERR_NOT_FOUND, "this connection has no watch %" PRIu64, id);
    subscriber_free(request->service, subscriber);
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

static bool work(Engine *engine, void *watches) {
    watches_run(watches);
    return false;
}

static bool is_due(Engine *engine, void *watches) {
    return watches_are_due(watches);
}

static void tick(Engine *engine, void *state) {
    Watches *watches = state;
    FOR_EACH_LINK(link, &watches->unreadable) watch_mark_stale(watches, OWNER_OF(link, Watch, queue_link));
    if (watches->subscriber_count == 0) return;
    FOR_EACH_LINK(link, &engine->sessions) watcher_follow_identity(watches, OWNER_OF(link, Session, link));
}

static void on_drain(Engine *engine, void *watches, Session *session) {
    if (session->watcher) watcher_drained(watches, session->watcher);
}

static void on_login(Engine *engine, void *watches, Session *session, const Error *ending) {
    if (ending && session->watcher) watcher_end_watches(watches, session->watcher, ending);
    watcher_follow_identity(watches, session);
}

static void on_close(Engine *engine, void *watches, Session *session) {
    if (session->watcher) watcher_free(watches, session->watcher);
}

static Status recovered(Engine *engine, void *watches, Error *error) {
    watches_start_over(watches);
    return STATUS_OK;
}

static void stats(Request *request, void *state, OpenContainer *map) {
    const Watches *watches = state;
    msgpack_pack_uint64(result_field(request, map, "watches"), watches->subscriber_count);
    msgpack_pack_uint64(result_field(request, map, "distinct_watches"), watches->watch_count);
    size_t pending = watches->all_are_stale ? watches->watch_count : watches->pending_count;
    msgpack_pack_uint64(result_field(request, map, "pending_watches"),
                        pending ? pending : !link_is_alone(&watches->sending));
    msgpack_pack_uint64(result_field(request, map, "watch_runs"), watches->runs);
    msgpack_pack_uint64(result_field(request, map, "watch_runs_shared"), watches->shared_runs);
    msgpack_pack_uint64(result_field(request, map, "watch_runs_on_readers"), watches->runs_on_readers);
}

static Status start(Engine *engine, void *state, void *options, Error *error) {
    Watches *watches = state;
    watches->engine = engine;
    watches->options = *(const WatchOptions *)options;
    environment_random(engine_environment(engine), &watches->seed, sizeof watches->seed);
    link_init(&watches->all);
    link_init(&watches->sending);
    watches_init_runs(watches);
    return STATUS_OK;
}

static void stop(Engine *engine, void *watches) {
    watches_end_migrations(watches);
}

const Service watch_service = {.routes = ROUTES({.kind = REQUEST_WATCH, .run = handle_watch},
                                                {.kind = REQUEST_UNWATCH, .run = handle_unwatch}),
                               .state_size = sizeof(Watches),
                               .start = start,
                               .stop = stop,
                               .work = work,
                               .is_due = is_due,
                               .tick = tick,
                               .recovered = recovered,
                               .on_drain = on_drain,
                               .on_login = on_login,
                               .on_close = on_close,
                               .stats = stats};
