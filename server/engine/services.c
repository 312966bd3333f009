#include "server/engine/engine.h"

#include <assert.h>

/* In the order in which they work in a turn. The server's own come after these, so that what writes comes
 * before what reports writes. */
// clang-format off
#define ENGINE_SERVICES(X) \
    X(clock) \
    X(crashes) \
    X(unpacking) \
    X(sweep) \
    X(keeping) \
    X(slowlog) \
    X(shares) \
    X(keys) \
    X(key_counts) \
    X(key_purge) \
    X(tasks) \
    X(test_clock) \
    X(migration) \
    X(blocked) \
    X(disk_waits) \
    X(snapshots) \
    X(drafts) \
    X(readers) \
    X(long_reads) \
    X(deploys) \
    X(past_jobs) \
    X(revert) \
    X(drops) \
    X(gc) \
    X(control) \
    X(help) \
    X(inspect) \
    X(objects) \
    X(query) \
    X(task_requests) \
    X(task_stats) \
    X(schedules) \
    X(queue_stats) \
    X(txn)
// clang-format on

#define DECLARE(name) extern const Service name##_service;
#define ADDRESS(name) &name##_service,

ENGINE_SERVICES(DECLARE)

static void note_hooks(Services *services, const Service *service, uint64_t bit) {
    if (service->work) services->having.work |= bit;
    if (service->is_due) services->having.is_due |= bit;
    if (service->tick) services->having.tick |= bit;
    if (service->recovered) services->having.recovered |= bit;
    if (service->on_drain) services->having.on_drain |= bit;
    if (service->on_login) services->having.on_login |= bit;
    if (service->on_close) services->having.on_close |= bit;
    if (service->stats) services->having.stats |= bit;
}

/* Where `by_address` has the service, or else room for it. */
static size_t place_of(const Services *services, const Service *service) {
    size_t at = (uintptr_t)service / sizeof *service % COUNT_OF(services->by_address);
    while (services->by_address[at] && services->by_address[at]->hooks != service)
        at = (at + 1) % COUNT_OF(services->by_address);
    return at;
}

Status engine_add_service(Engine *engine, const Service *service, void *context, Error *error) {
    Services *services = &engine->services;
    assert(services->count < SERVICES_MAX);
    void *state = service->state_size ? calloc(1, service->state_size) : NULL;
    if (service->state_size && !state) return store_out_of_memory(error);
    note_hooks(services, service, (uint64_t)1 << services->count);
    services->by_address[place_of(services, service)] = &services->all[services->count];
    services->all[services->count++] = (RunningService){service, state};
    for (const Route *route = service->routes; route && route->run; route++) {
        assert(!services->by_request[route->kind].route);
        services->by_request[route->kind].route = route;
        services->by_request[route->kind].state = state;
    }
    return service->start ? service->start(engine, state, context, error) : STATUS_OK;
}

void *engine_service(const Engine *engine, const Service *service) {
    const RunningService *found = engine->services.by_address[place_of(&engine->services, service)];
    assert(found);
    return found->state;
}

Status services_start(Engine *engine, Error *error) {
    static const Service *const own[] = {ENGINE_SERVICES(ADDRESS)};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (engine_add_service(engine, own[i], NULL, error)) return error->status;
    return STATUS_OK;
}

void services_stop(Engine *engine) {
    memset(&engine->services.having, 0, sizeof engine->services.having);
    for (Services *services = &engine->services; services->count > 0; services->count--) {
        const RunningService *last = &services->all[services->count - 1];
        if (last->hooks->stop) last->hooks->stop(engine, last->state);
        free(last->state);
    }
}
