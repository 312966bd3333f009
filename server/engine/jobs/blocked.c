/* Requests that wait for a migration (blocked.h). The service's state is the list of them. */
#include "server/engine/jobs/blocked.h"

#include "core/class/background.h"
#include "core/record/commit.h"
#include "server/engine/engine.h"

typedef struct {
    Oid class; /* whose migration or index the request waits for; 0 for a deletion that was refused */
} Waiter;

extern const Service blocked_service;

static bool is_refused_deletion(const Request *request) {
    return request->error.status == ERR_STORAGE && !request->run.leaves_outdated &&
           !vm_faulted(request->vm) && vm_dropping_bytes(request->vm) > 0 &&
           store_is_full(request->engine->store) && classes_have_work(request->vm);
}

Progress request_wait_for_migration(Request *request, Oid class) {
    static const WaitType in_order = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    /* For a read that comes back from a reader while a later request already holds the session up. */
    static const WaitType aside = {.is_brief = true, .keeps_params = true};
    if (request->engine->replica.is_follower)
        return request_fail(request, ERR_NOT_LEADER,
                            "only the leader can answer this while the class is migrating");
    REQUEST_DATA(request, Waiter)->class = class;
    return request_wait(request, request->session->blocked == BLOCKS_NONE ? &in_order : &aside,
                        engine_service(request->engine, &blocked_service));
}

Progress request_block_if_migrating(Request *request) {
    if (!request_has_begun(request)) return PROGRESS_FAILED;
    Oid class = request->run.awaited_class = classes_take_must_wait(request->vm);
    if ((!class && !is_refused_deletion(request)) || !request->session ||
        request->deliver != request_respond || request->wait.type)
        return PROGRESS_FAILED;
    if (request->run.was_interrupted) return PROGRESS_FAILED; /* a cancelled request must not run again */
    return request_wait_for_migration(request, class);
}

void blocked_requests_refuse(Engine *engine, const Error *cause) {
    Error error;
    error_set(&error, ERR_STORAGE, "nothing was stored, as this needs a migration that is held up: %.300s",
              cause->message);
    Link *waiters = engine_service(engine, &blocked_service);
    while (!link_is_alone(waiters)) request_refuse(WAITING_REQUEST(waiters->next), &error);
}

static Request *first_due(const Engine *engine, const Link *waiters) {
    if (engine->current) return NULL;
    Oid behind = 0;
    FOR_EACH_LINK(link, waiters) {
        Oid class = REQUEST_DATA(WAITING_REQUEST(link), Waiter)->class;
        /* A full database holds the migration up, so the request does the work itself. */
        if (!class || store_is_full(engine->store)) return WAITING_REQUEST(link);
        if (class != behind && !class_is_behind(engine->vm, class)) return WAITING_REQUEST(link);
        behind = class;
    }
    return NULL;
}

static bool is_due(Engine *engine, void *waiters) {
    return first_due(engine, waiters) != NULL;
}

static Progress start_deletion_again(Request *request) {
    request->run.leaves_outdated = true;
    return request_start_again(request);
}

static bool work(Engine *engine, void *waiters) {
    for (Request *request; !engine_is_busy(engine) && (request = first_due(engine, waiters)) != NULL;)
        request_resume(request,
                       REQUEST_DATA(request, Waiter)->class ? request_start_again : start_deletion_again);
    return false;
}

static Status start(Engine *engine, void *waiters, void *context, Error *error) {
    link_init(waiters);
    return STATUS_OK;
}

const Service blocked_service = {.state_size = sizeof(Link), .start = start, .work = work, .is_due = is_due};
