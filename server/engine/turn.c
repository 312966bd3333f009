/* One turn of the engine: who gets the VM, for how long, and when replies leave. */
#include "server/engine/engine.h"
#include "server/engine/readers/long_reads.h"

#include <malloc.h>

enum {
    POLL_AFTER_MS = 10,
    IDLE_BELOW_MS = 20, /* of requests' time in a tick */
};

void engine_tick(Engine *engine) {
    engine->turn.tick_is_due = true;
}

void engine_wake_in(Engine *engine, uint64_t delay_ms) {
    if (delay_ms < engine->turn.wake_in_ms) engine->turn.wake_in_ms = delay_ms;
}

static bool may_work(const Engine *engine, const RunningService *service) {
    return !engine->replica.is_follower || !service->hooks->needs_leader;
}

/* A sweep needs several times the size of a slice, which malloc would keep from the system. */
static void return_memory_of_sweeps(Engine *engine) {
    StoreStats store = store_stats(engine->store);
    if (store.sweeping || store.sweeps == engine->stats.sweeps_at_trim) return;
    engine->stats.sweeps_at_trim = store.sweeps;
    (void)malloc_trim(0);
}

static void tick(Engine *engine) {
    EngineStats *stats = &engine->stats;
    engine->turn.tick_is_due = false;
    if (stats->request_ns - stats->request_ns_at_tick < IDLE_BELOW_MS * NS_PER_MS)
        collector_note_idleness(engine->vm);
    else
        collector_note_tick(engine->vm);
    stats->request_ns_at_tick = stats->request_ns;
    return_memory_of_sweeps(engine);
    FOR_EACH_SERVICE(service, engine, tick) {
        if (may_work(engine, service)) service->hooks->tick(engine, service->state);
    }
}

static bool run_services(Engine *engine) {
    Turn *turn = &engine->turn;
    if (turn->tick_is_due) tick(engine);
    /* After one service has paused, those behind it come first, or a run of long steps would starve them. */
    size_t first = turn->first_service;
    turn->first_service = 0;
    bool has_more = first > 0;
    FOR_EACH_SERVICE(service, engine, work) {
        size_t index = (size_t)(service - engine->services.all);
        if (index < first || !may_work(engine, service)) continue;
        turn->ends_ns = turn->now_ns + SLICE_NS;
        has_more |= service->hooks->work(engine, service->state);
        if (!engine->current) continue;
        turn->first_service = index + 1;
        return true;
    }
    return has_more;
}

bool engine_run(Engine *engine) {
    engine->turn.ends_ns = engine_read_clock(engine) + SLICE_NS;
    if (UNLIKELY(store_is_behind(engine->store)) && !engine->current) {
        engine->driver->submit_out_of_band(engine->driver);
        return true;
    }
    if (!engine->current) {
        engine->driver->submit(engine->driver);
        return engine->current || run_services(engine);
    }
    /* Clients and services take turns after a long request, or a stream of one kind would starve the other.
     */
    bool was_background = engine->current->is_background;
    engine->driver->submit_out_of_band(engine->driver);
    request_run(engine->current);
    return engine->current || was_background || run_services(engine);
}

Status engine_sync(Engine *engine, Error *error) {
    Store *store = engine->store;
    /* Replies that show only durable commits (settled.h) need not wait for the sync. */
    if (store_run_commit(store) > engine->outboxes.durable) sessions_flush(engine, engine->outboxes.durable);
    Error cause = {.status = ERR_UNKNOWN_OUTCOME, .message = "a write failed"};
    if (store_sync(store, &cause) || store_is_broken(store)) {
        engine_log(engine, "the log failed, so the database is read again: %s", cause.message);
        if (engine_recover(engine, &cause, error)) return error->status;
    }
    sessions_flush(engine, store_durable_commit(store));
    return STATUS_OK;
}

bool engine_tidy(Engine *engine, uint64_t *wake_in_ms) {
    Turn *turn = &engine->turn;
    bool has_more = turn->has_polled;
    turn->has_polled = false;
    if (!engine->current) {
        settled_advance(&engine->settled, engine->vm->next_oid, store_run_commit(engine->store),
                        engine->outboxes.durable);
        /* A follower cannot hold back its leader's commits, except by not returning. */
        has_more |= (engine->replica.is_follower ? store_work : store_work_a_step)(engine->store);
        has_more |= collector_trim(engine->vm);
    }
    FOR_EACH_SERVICE(service, engine, is_due) {
        has_more |= may_work(engine, service) && service->hooks->is_due(engine, service->state);
    }
    if (UNLIKELY(store_is_gathering(engine->store))) engine_wake_in(engine, 1);
    *wake_in_ms = turn->wake_in_ms;
    turn->wake_in_ms = WAKE_NEVER;
    return has_more || store_is_broken(engine->store) ||
           engine_releasable(engine) != engine->outboxes.durable;
}

/* A primitive cannot be paused, so from inside a long one the engine does what it would do at a pause. */
static void poll_in_primitive(PollHook *hook, int64_t now_ns) {
    Engine *engine = OWNER_OF(hook, Engine, poll);
    Request *request = engine->current;
    if (now_ns <= engine->turn.now_ns + POLL_AFTER_MS * NS_PER_MS || !request || !request_begin_poll(request))
        return;
    engine->turn.now_ns = now_ns;
    engine->turn.has_polled = true;
    if (engine->driver->poll) engine->driver->poll(engine->driver);
    engine->driver->submit_out_of_band(engine->driver);
    Error error;
    /* The end of the turn finds the store broken, and recovers. */
    if (!store_is_broken(engine->store) && store_sync(engine->store, &error)) {
        engine_log(engine, "%s", error.message);
        request_interrupt(request, &error);
    }
    sessions_flush(engine, engine_releasable(engine));
    request_unwind_if_long(request);
    request_end_poll(request);
}

void engine_install_poll(Engine *engine) {
    engine->poll.run = poll_in_primitive;
    engine->vm->poll = &engine->poll;
}
