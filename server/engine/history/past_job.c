/* The service's state is the list of requests whose jobs await a sync. */
#include "server/engine/history/past_job.h"

#include "server/engine/engine.h"

/* The size of history bounds such a job. */
enum { BUDGET_MS = 24 * 3600 * 1000 };

static PastJob **job_of(Request *request) {
    return REQUEST_DATA(request, PastJob *);
}

void past_job_free(PastJob *past) {
    if (past->deinit) past->deinit(past);
    byte_buffer_deinit(&past->job.params);
    free(past);
}

static void abandon(Request *request) {
    PastJob *past = *job_of(request);
    past->request = NULL;
    if (past->reader)
        readers_cancel(&past->job, &request_cancelled);
    else
        past_job_free(past);
}

static void finish(ReadJob *job) {
    PastJob *past = (PastJob *)job;
    Request *request = past->request;
    ByteBuffer result = job->result;
    history_reader_free(past->reader);
    past->reader = NULL;
    if (request && job->outcome == READ_SUCCEEDED && past->go_on) {
        past->go_on(past, request);
    } else {
        if (request && job->outcome == READ_STOPPED)
            request_refuse(request, &job->error);
        else if (request)
            request_answer(request, job->outcome == READ_SUCCEEDED, byte_buffer_bytes(&result));
        past_job_free(past);
    }
    byte_buffer_deinit(&result);
}

Progress past_job_start(Request *request, PastJob *past, Blocks blocks) {
    static const WaitType types[] = {
        {.is_brief = true, .keeps_params = true, .abandon = abandon},
        {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true, .abandon = abandon}};
    if (!past) return request_out_of_memory(request);
    Engine *engine = request->engine;
    past->job.kind = request->kind;
    past->job.login = request->login;
    past->job.budget_ms = BUDGET_MS;
    past->job.is_bound = true;
    past->job.done = finish;
    read_job_set_params(&past->job, request->params);
    past->commit = request->run.shows_commit = store_run_commit(engine->store);
    past->request = request;
    *job_of(request) = past;
    if (request_has_begun(request)) engine_rollback(engine);
    Progress progress =
        request_wait(request, &types[blocks != BLOCKS_NONE], engine_service(engine, &past_jobs_service));
    if (progress != PROGRESS_WAITING) past_job_free(past);
    return progress;
}

bool past_job_should_pause(Request *request) {
    return vm_faulted(request->vm) || request_slice_is_over(request);
}

static bool is_due(Engine *engine, void *state) {
    const Link *waiting = state;
    return !link_is_alone(waiting) &&
           (*job_of(WAITING_REQUEST(waiting->next)))->commit <= store_durable_commit(engine->store);
}

static bool work(Engine *engine, void *state) {
    while (is_due(engine, state)) {
        Request *request = WAITING_REQUEST(((Link *)state)->next);
        PastJob *past = *job_of(request);
        link_remove(&request->wait.link);
        Error error;
        if (!history_reader_new(engine->store, &past->reader, &error) &&
            !readers_submit(engine, &past->job, &error))
            continue;
        history_reader_free(past->reader);
        past_job_free(past);
        request_refuse(request, &error);
    }
    return false;
}

static Status start(Engine *engine, void *waiting, void *context, Error *error) {
    link_init(waiting);
    return STATUS_OK;
}

const Service past_jobs_service = {
    .state_size = sizeof(Link), .start = start, .work = work, .is_due = is_due};
