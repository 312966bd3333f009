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
    X(keys) \
    X(tasks) \
    X(migration) \
    X(blocked) \
    X(snapshots) \
    X(readers) \
    X(long_reads) \
    X(gc) \
    X(control) \
    X(help) \
    X(inspect) \
    X(objects) \
    X(query) \
    X(task_requests) \
    X(txn)
// clang-format on

#define DECLARE(name) extern const Service name##_service;
#define ADDRESS(name) &name##_service,

ENGINE_SERVICES(DECLARE)

Status engine_add_service(Engine *engine, const Service *service, void *context, Error *error) {
    Services *services = &engine->services;
    assert(services->count < SERVICES_MAX);
    void *state = service->state_size ? calloc(1, service->state_size) : NULL;
    if (service->state_size && !state) return store_out_of_memory(error);
    services->all[services->count++] = (RunningService){service, state};
    for (const Route *route = service->routes; route && route->run; route++) {
        assert(!services->by_request[route->kind].route);
        services->by_request[route->kind].route = route;
        services->by_request[route->kind].state = state;
    }
    return service->start ? service->start(engine, state, context, error) : STATUS_OK;
}

void *engine_service(const Engine *engine, const Service *service) {
    size_t index = 0;
    while (index < engine->services.count && engine->services.all[index].hooks != service) index++;
    assert(index < engine->services.count);
    return engine->services.all[index].state;
}

Status services_start(Engine *engine, Error *error) {
    static const Service *const own[] = {ENGINE_SERVICES(ADDRESS)};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (engine_add_service(engine, own[i], NULL, error)) return error->status;
    return STATUS_OK;
}

void services_stop(Engine *engine) {
    for (Services *services = &engine->services; services->count > 0; services->count--) {
        const RunningService *last = &services->all[services->count - 1];
        if (last->hooks->stop) last->hooks->stop(engine, last->state);
        free(last->state);
    }
}
