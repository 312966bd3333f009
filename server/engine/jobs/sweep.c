/* The `sweep` request. The service's state is its list of waiting requests. */
#include "server/engine/engine.h"
#include "server/engine/reply.h"

typedef struct {
    uint64_t ticket;
} Waiter;

static Progress handle_sweep(Request *request) {
    static const WaitType for_sweep = {.is_brief = true};
    REQUEST_DATA(request, Waiter)->ticket = store_sweep_request(request->engine->store);
    return request_wait(request, &for_sweep, request->service);
}

static Request *first_swept(const Engine *engine, const Link *waiters, Error *outcome) {
    if (link_is_alone(waiters)) return NULL;
    Request *request = WAITING_REQUEST(waiters->next);
    return store_sweep_is_over(engine->store, REQUEST_DATA(request, Waiter)->ticket, outcome) ? request
                                                                                              : NULL;
}

static bool is_due(Engine *engine, void *waiters) {
    Error outcome;
    return first_swept(engine, waiters, &outcome) != NULL;
}

static bool answer_waiters(Engine *engine, void *waiters) {
    Error outcome;
    for (Request *request; (request = first_swept(engine, waiters, &outcome)) != NULL;) {
        if (outcome.status)
            request_refuse(request, &outcome);
        else
            request_answer(request, true, PACKED_NIL);
    }
    return false;
}

static Status start(Engine *engine, void *waiters, void *context, Error *error) {
    link_init(waiters);
    return STATUS_OK;
}

const Service sweep_service = {.routes = ROUTES({.kind = REQUEST_SWEEP, .run = handle_sweep}),
                               .state_size = sizeof(Link),
                               .start = start,
                               .work = answer_waiters,
                               .is_due = is_due};
