#include "server/engine/engine.h"

#include "core/base/reserve.h"
#include "core/core.h"
#include "core/record/record.h"
#include "core/task/owners.h"
#include "server/engine/deploy/review.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/readers/held.h"
#include "server/engine/readers/long_reads.h"
#include "server/engine/readers/readers.h"
#include "server/engine/storage.h"
#include "store/rounds.h"

#include <assert.h>

enum { NEW_VM_BYTES = 8 << 20 };

EngineOptions engine_default_options(const char *directory) {
    VmOptions vm = VM_DEFAULT_OPTIONS;
    vm.checks_heap = HAS_ADDRESS_SANITIZER;
    return (EngineOptions){
        .store = store_default_options(directory),
        .vm = vm,
        .readers = {.count = 1, .leave_after_ms = READER_LEAVE_AFTER_MS, .max_snapshots = 64},
        .user_limits = {.connections = UINT64_MAX, .watches = 200000, .tasks = 1000000, .keys = 100000000},
        .gc_grace_seconds = 3600,
        .key_retention_seconds = 86400,
        .slow_ms = 10,
        .max_reply_bytes = WIRE_MAX_MESSAGE_BYTES,
        .max_source_bytes = 16 << 20,
        .max_unread_bytes = 16 << 20,
        .max_waiting = 100000};
}

void engine_log(const Engine *engine, const char *format, ...) {
    const StoreOptions *options = &engine->options.store;
    if (!options->notice) return;
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    options->notice(options->context, message);
}

static void saw_write(Observer *observer, const Access *access) {
    Engine *engine = OWNER_OF(observer, Engine, on_write);
    if (access->aspect != ASPECT_KEYS)
        settled_note_write(&engine->settled, access->oid, store_run_commit(engine->store) + 1);
    if (UNLIKELY(!link_is_alone(&engine->deploys))) deploys_note_write(engine, access->oid);
    if (engine->listener) engine->listener->saw(engine->listener, access);
}

void engine_set_listener(Engine *engine, WriteListener *listener) {
    engine->listener = listener;
    engine->on_write.is_precise = listener != NULL;
}

static Status start_vm(Engine *engine, RecordSource *source, Oid next_oid, Error *error) {
    Environment *own = engine->options.vm_environment;
    Host host = host_adapt(&engine->host, source, own ? own : engine_environment(engine));
    engine->vm = vm_new(&host, &engine->options.vm);
    if (next_oid > engine->vm->next_oid) engine->vm->next_oid = next_oid;
    return record_load_builtins(engine->vm, error);
}

/* Once the store has opened or recovered. */
static Status start_live_vm(Engine *engine, Error *error) {
    if (garbage_reset(engine->garbage, error) ||
        start_vm(engine, storage_source(engine), store_next_oid(engine->store), error))
        return error->status;
    engine_install_poll(engine);
    long_reads_install(engine);
    task_limit_owners(engine->vm, (int64_t)engine->options.user_limits.tasks);
    engine->on_write.saw = saw_write;
    engine->vm->writes = &engine->on_write;
    engine->watermark = (Watermark){0};
    secret_load(engine);
    stamp_names_deinit(&engine->stamp_names);
    settled_reset(&engine->settled, engine->vm);
    engine->outboxes.durable = engine_releasable(engine);
    /* On a full disk the replayed commits hold the log's last blocks, which the first deletion may need. */
    if (store_must_sweep(engine->store)) (void)store_work(engine->store);
    return STATUS_OK;
}

static Engine *engine_new(const EngineOptions *options, Error *error) {
    Engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        store_out_of_memory(error);
        return NULL;
    }
    engine->options = *options;
    engine->turn.wake_in_ms = WAKE_NEVER;
    engine->stats.started_ns = engine_read_clock(engine);
    shares_init(&engine->shares);
    link_init(&engine->spare_requests);
    link_init(&engine->sessions);
    link_init(&engine->deploys);
    link_init(&engine->outboxes.unsent);
    return engine;
}

/* A node of a cluster gets over damage to its first objects, since its peers have the database. */
static Status start_or_mend(Engine *engine, Error *error) {
    if (!start_live_vm(engine, error)) return STATUS_OK;
    if (!engine->options.store.is_node || !store_has_met_damage(engine->store)) return error->status;
    if (engine->vm) vm_free(engine->vm);
    engine->vm = NULL;
    return store_set_aside(engine->store, error, error) ? error->status : start_live_vm(engine, error);
}

Status engine_open(const EngineOptions *options, Driver *driver, Engine **out, Error *error) {
    Engine *engine = engine_new(options, error);
    if (!engine) return error->status;
    engine->driver = driver;
    if (options->has_test_clock) {
        test_clock_init(&engine->test_clock, engine_environment(engine));
        engine->options.vm_environment = &engine->test_clock.environment;
    }
    if (storage_open(engine, error) || start_or_mend(engine, error) || services_start(engine, error)) {
        engine_close(engine);
        return error->status;
    }
    engine->is_open = true;
    *out = engine;
    return STATUS_OK;
}

static Status open_without_store(RecordSource *source, Oid next_oid, const EngineOptions *options,
                                 Engine **out, Error *error) {
    Engine *engine = engine_new(options, error);
    if (!engine) return error->status;
    if (start_vm(engine, source, next_oid, error)) {
        engine_close(engine);
        return error->status;
    }
    *out = engine;
    return STATUS_OK;
}

Status engine_open_reader(RecordSource *source, Oid next_oid, const VmOptions *options, Engine **out,
                          Error *error) {
    EngineOptions all = engine_default_options(NULL);
    all.vm = *options;
    return open_without_store(source, next_oid, &all, out, error);
}

uint64_t engine_reader_cache_bytes(uint64_t cache_bytes) {
    enum { SHARE = 16, LEAST_BYTES = 2 << 20, MOST_BYTES = 64 << 20 };
    uint64_t share = cache_bytes / SHARE;
    if (share < LEAST_BYTES) return cache_bytes < LEAST_BYTES ? cache_bytes : LEAST_BYTES;
    return share < MOST_BYTES ? share : MOST_BYTES;
}

Status engine_open_beside(const Engine *loop, RecordSource *source, Engine **out, Error *error) {
    EngineOptions options = loop->options;
    options.vm.cache_bytes = engine_reader_cache_bytes(options.vm.cache_bytes);
    if (options.readers.memory_bytes) options.vm.memory_bytes = options.readers.memory_bytes;
    options.vm.budget_ms = INT32_MAX; /* the reader keeps the time */
    /* A VM that cannot start ends the process. It maps a budget for each of the evaluator's two stacks. */
    if (!reserve_is_spared_by(2 * options.vm.memory_bytes + NEW_VM_BYTES)) return store_out_of_memory(error);
    if (open_without_store(source, 0, &options, out, error)) return error->status;
    for (RequestKind kind = 0; kind < REQUEST_COUNT; kind++)
        (*out)->services.by_request[kind].route = loop->services.by_request[kind].route;
    return STATUS_OK;
}

void engine_close(Engine *engine) {
    if (!engine) return;
    assert(!engine->current);
    assert(link_is_alone(&engine->sessions));
    if (engine->is_open) readers_drop_all(engine, &request_cancelled);
    services_stop(engine);
    shares_deinit(&engine->shares);
    requests_free_spares(engine);
    stamp_names_deinit(&engine->stamp_names);
    if (engine->vm) vm_free(engine->vm);
    storage_close(engine);
    free(engine);
}

void engine_abort_requests(Engine *engine, const Error *error) {
    if (engine->current) request_interrupt(engine->current, error);
    while (engine->current) request_run(engine->current);
    FOR_EACH_LINK(link, &engine->sessions) session_abort_waiting(OWNER_OF(link, Session, link), error);
    readers_drop_all(engine, error);
}

Status engine_finish(Engine *engine, Error *error) {
    assert(!engine->current);
    engine->has_finished = true;
    clock_finish(engine);
    Status status = store_sync_wait(engine->store, error);
    sessions_flush(engine, engine_releasable(engine));
    if (status) sessions_fail_held(engine, error);
    return status || store_is_frozen(engine->store) ? status : store_finish(engine->store, error);
}

Status engine_recover(Engine *engine, const Error *cause, Error *error) {
    Error unknown;
    error_set(&unknown, ERR_UNKNOWN_OUTCOME,
              "the commit may or may not have happened (%.300s); check, or resend with the same key",
              cause->message);
    if (cause->status == ERR_NOT_LEADER) unknown = *cause;
    held_snapshots_lose_all(engine, cause);
    engine_abort_requests(engine, &unknown);
    sessions_flush(engine, engine_releasable(engine));
    sessions_fail_held(engine, &unknown);
    sessions_flush(engine, engine->outboxes.durable);
    if (engine->vm) vm_free(engine->vm);
    engine->vm = NULL;
    if (store_recover(engine->store, error) || start_or_mend(engine, error)) return error->status;
    FOR_EACH_SERVICE(service, engine, recovered) {
        if (service->hooks->recovered(engine, service->state, error)) return error->status;
    }
    return STATUS_OK;
}
