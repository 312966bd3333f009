/* A service is a family of requests, with its own state and whatever it does between requests.
 *
 * To add a request, give it a row in protocol/request_rows.c, which has its params and role checked, and a
 * Route in the service that it belongs to. A new service also gets a line in services.c or, if it needs the
 * network or the loop, in server/server.c. */
#ifndef SERVER_ENGINE_SERVICE_H
#define SERVER_ENGINE_SERVICE_H

#include "server/engine/request.h"

typedef struct OpHandler OpHandler;

typedef struct {
    RequestKind kind;
    Handler *run;        /* finds its service's state in `request->service` */
    const OpHandler *op; /* if the request works on objects (ops/op.h) */
    bool is_out_of_band; /* it uses no VM, never pauses, and is answered while another request is paused */
} Route;

#define ROUTES(...) ((const Route[]){__VA_ARGS__, {0}})

/* Any member may be left out. Only `is_due`, `stats`, `on_drain`, `on_login` and `on_close` are called while
 * a request has the VM. */
typedef struct {
    const Route *routes;
    size_t state_size; /* the engine makes the state, zeroed, and frees it after `stop` */
    /* `context` is what engine_add_service was given. */
    Status (*start)(Engine *engine, void *state, void *context, Error *error);
    /* Before the store closes, also if `start` failed. */
    void (*stop)(Engine *engine, void *state);
    /* Each turn. It may run requests of its own until engine_is_busy. Gives true to have another turn at
     * once. */
    bool (*work)(Engine *engine, void *state);
    /* Before the driver sleeps: whether the sync, the sweep or another service has left `work` something. */
    bool (*is_due)(Engine *engine, void *state);
    /* About once a second. */
    void (*tick)(Engine *engine, void *state);
    /* After engine_recover: the VM is a new one. A failure stops the server. */
    Status (*recovered)(Engine *engine, void *state, Error *error);
    /* The session's output has left, and it had `wants_drain`. */
    void (*on_drain)(Engine *engine, void *state, Session *session);
    /* The session has logged in. With `ending`, what it holds for its former user must end, for that cause.
     */
    void (*on_login)(Engine *engine, void *state, Session *session, const Error *ending);
    void (*on_close)(Engine *engine, void *state, Session *session);
    /* Adds to the result of `stats`, with result_field. */
    void (*stats)(Request *request, void *state, OpenContainer *map);
    /* It commits of its own accord, so a follower calls none of `work`, `is_due` and `tick`. A node that
     * becomes the leader, or ceases to be, recovers. */
    bool needs_leader;
} Service;

enum { SERVICES_MAX = 48 };
_Static_assert(SERVICES_MAX < 64, "a word has a bit for each service");

typedef struct {
    const Service *hooks;
    void *state;
} RunningService;

typedef struct {
    RunningService all[SERVICES_MAX]; /* in the order in which they work in a turn */
    size_t count;
    /* For each hook, a bit for each service of `all` that has it. */
    struct {
        uint64_t work, is_due, tick, recovered, on_drain, on_login, on_close, stats;
    } having;
    const RunningService *by_address[2 * SERVICES_MAX]; /* a hash table, for engine_service */
    struct {
        const Route *route; /* NULL if no service has the request */
        void *state;
    } by_request[REQUEST_COUNT];
} Services;

/* The first service from index `from` on whose bit is set in `having`, or NULL. */
static inline const RunningService *services_next(const Services *services, uint64_t having, size_t from) {
    return having >> from ? &services->all[from + (size_t)__builtin_ctzll(having >> from)] : NULL;
}

/* Goes through the services that have this hook. */
#define FOR_EACH_SERVICE(service, engine, hook)                                                              \
    for (const RunningService *(service) =                                                                   \
             services_next(&(engine)->services, (engine)->services.having.hook, 0);                          \
         (service); (service) = services_next(&(engine)->services, (engine)->services.having.hook,           \
                                              (size_t)((service) - (engine)->services.all) + 1))

/* Starts the service, and routes its requests to it. */
MUST_USE Status engine_add_service(Engine *engine, const Service *service, void *context, Error *error);

/* The state of a service that was added. */
void *engine_service(const Engine *engine, const Service *service);

/* For engine.c: the services that every engine with a store has. */
MUST_USE Status services_start(Engine *engine, Error *error);
void services_stop(Engine *engine);

#endif
