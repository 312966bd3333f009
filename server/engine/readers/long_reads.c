#include "server/engine/readers/long_reads.h"

#include "core/class/background.h"
#include "core/record/commit.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/blocked.h"
#include "server/engine/jobs/slowlog.h"
#include "server/engine/ops/txn.h"
#include "server/engine/params.h"
#include "server/engine/readers/drafts.h"
#include "server/engine/readers/held.h"
#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum {
    /* A read that loads this many entities gains little from the loop's cache, and would empty it. */
    MANY_LOADS = 100000,
    MANY_ROWS = 250000,
    /* The time on the loop for a read that has come back to commit its updates. Then it waits for the
       migration. */
    UPDATING_MS = 50,
    /* A connection's later requests wait behind this many reads, whose replies it may not be taking. */
    READS_AT_ONCE = 8,
};

typedef struct {
    ReadJob job;
    Engine *engine;
    Request *request;        /* NULL once it has been abandoned */
    Bytes key;               /* that its `txn` has yet to record, or empty */
    unsigned printing_start; /* the job's start whose output the request has last had */
} LongRead;

typedef struct {
    LongRead *read;
} Waiter;

extern const Service long_reads_service;

static LongRead *read_of(Request *request) {
    return REQUEST_DATA(request, Waiter)->read;
}

/* ---- Coming back ---- */

static void print(ReadJob *job, ByteBuffer *text) {
    LongRead *read = OWNER_OF(job, LongRead, job);
    Request *request = read->request;
    if (!request) return;
    if (read->printing_start != job->starts) request->run.printed_to = (TextPosition){0};
    read->printing_start = job->starts;
    request->memory.printed = *text;
    request->memory.printed_utf8_bytes = job->printed_utf8_bytes;
    *text = (ByteBuffer){0};
    reply_send_printed(request);
}

static Progress record_key(Request *request) {
    const LongRead *read = read_of(request);
    return txn_conclude_read(request, read->key, byte_buffer_bytes(&read->job.result));
}

static Progress await_migration(Request *request) {
    return request_wait_for_migration(request, read_of(request)->job.awaited_class);
}

static void answer(Request *request, LongRead *read) {
    ReadJob *job = &read->job;
    slowlog_add_if_slow(request, engine_read_clock(request->engine) - request->run.started_ns, &job->tally);
    request->run.shows_commit = job->commit;
    if (job->outcome == READ_STOPPED)
        request_refuse(request, &job->error);
    else if (job->outcome == READ_SUCCEEDED && read->key.size > 0)
        request_resume(request, record_key);
    else if (!outbox_make_room(&request->session->outbox, job->result.size))
        request_refuse(request, &out_of_memory);
    else
        request_answer(request, job->outcome == READ_SUCCEEDED, byte_buffer_bytes(&job->result));
}

static void come_back(ReadJob *job) {
    LongRead *read = OWNER_OF(job, LongRead, job);
    Request *request = read->request;
    if (job->draft) draft_take_back(read->engine, job);
    if (request && job->outcome == READ_NEEDS_LOOP) {
        request->commits_updates = job->has_only_updated;
        request->stays_on_loop = !job->has_only_updated;
        request->has_outgrown_reader = job->has_lacked_memory;
        request_resume(request, request_start_again);
    } else if (request && job->outcome == READ_NEEDS_MIGRATION) {
        request_resume(request, await_migration);
    } else if (request) {
        answer(request, read);
    }
    byte_buffer_deinit(&job->result);
    free(read);
}

/* The reader fails the request, so that the error shows where the script was. */
static void cancel(Request *request) {
    readers_cancel(&read_of(request)->job, &request_cancelled);
}

static void abandon(Request *request) {
    cancel(request);
    read_of(request)->request = NULL;
}

/* ---- Leaving ---- */

static bool only_reads_by_form(const Request *request) {
    return request->kind == REQUEST_QUERY || request->txn.reads_only;
}

/* A request that may come back must then not see what its connection sent after it. In a migration even a
 * query may come back. */
static bool lets_later_ones_pass(Request *request, const ReadJob *job) {
    return request->session->brief_count < READS_AT_ONCE &&
           (job->is_bound || (only_reads_by_form(request) && !classes_are_migrating(request->vm)));
}

static Status join_draft(Request *request, ReadJob *job) {
    uint64_t name = request->txn.draft->via.u64;
    return request->txn.earlier_ops > 0 ? draft_continue(request, name, job)
                                        : draft_begin(request, name, job->snapshot, job);
}

/* The job takes over `snapshot`, which is NULL for the present. */
static Progress leave(Request *request, Snapshot *snapshot) {
    static const WaitType in_order = {.blocks = BLOCKS_IN_BAND,
                                      .is_brief = true,
                                      .keeps_params = true,
                                      .abandon = abandon,
                                      .cancel = cancel};
    static const WaitType aside = {
        .is_brief = true, .keeps_params = true, .abandon = abandon, .cancel = cancel};
    Engine *engine = request->engine;
    LongRead *read = request_may_wait(request) ? malloc(sizeof *read) : NULL;
    if (!read) {
        snapshot_free(snapshot);
        return request->error.status ? PROGRESS_FAILED : request_out_of_memory(request);
    }
    *read = (LongRead){.job = {.handler = engine->services.by_request[request->kind].route->run,
                               .kind = request->kind,
                               .login = request->login,
                               .snapshot = snapshot,
                               .budget_ms = request->txn.budget_ms,
                               .is_bound = snapshot != NULL,
                               .print = print,
                               .done = come_back},
                       .engine = engine,
                       .request = request,
                       .key = request->txn.reads_only ? (Bytes){0} : request->txn.key};
    if (request->txn.draft && join_draft(request, &read->job)) {
        free(read);
        return PROGRESS_FAILED;
    }
    read_job_set_params(&read->job, request->params);
    if (readers_submit(engine, &read->job, &request->error)) {
        if (read->job.draft) draft_take_back(engine, &read->job);
        free(read);
        return PROGRESS_FAILED;
    }
    REQUEST_DATA(request, Waiter)->read = read;
    request->run.has_left = true;
    bool is_aside = request->session->blocked != BLOCKS_NONE || lets_later_ones_pass(request, &read->job);
    return request_wait(request, is_aside ? &aside : &in_order, engine_service(engine, &long_reads_service));
}

Progress request_run_as_of(Request *request, const msgpack_object *as_of) {
    Progress progress = as_of_await_agreement(request, as_of);
    if (progress != PROGRESS_DONE) return progress;
    Snapshot *snapshot;
    return snapshot_as_of(request, as_of, &snapshot) ? PROGRESS_FAILED : leave(request, snapshot);
}

Progress request_run_in_draft(Request *request) {
    return leave(request, NULL);
}

/* ---- When to leave ---- */

static bool may_leave(const Request *request) {
    const Engine *engine = request->engine;
    if (request->is_background || request->stays_on_loop || request->run.was_interrupted ||
        request->run.is_committing || !request_has_begun(request) || !engine->options.readers.leave_after_ms)
        return false;
    const RequestRow *row = &request_rows[request->kind];
    bool is_read = request->kind == REQUEST_TXN || (row->is_op && !row->writes && !request->run.is_dry);
    return is_read && vm_has_only_read(request->vm) &&
           (!request->session || request->session->waiting_count < engine->options.max_waiting);
}

static bool holds_others_up(Request *request) {
    Engine *engine = request->engine;
    Driver *driver = engine->driver;
    if (!request->session || engine->replica.is_follower || !driver->has_waiting ||
        driver->has_waiting(driver, only_reads_by_form(request) ? NULL : request->session))
        return true;
    FOR_EACH_SERVICE(service, engine, is_due) {
        if (service->hooks->is_due(engine, service->state)) return true;
    }
    return false;
}

static bool is_past_own_budget(Request *request) {
    return request->txn.budget_ms &&
           engine_read_clock(request->engine) - request->run.started_ns >= request->txn.budget_ms * NS_PER_MS;
}

/* A reader starts cold, so a read that is in nobody's way stays with the loop's warm cache for longer. */
static bool is_long(Request *request) {
    Engine *engine = request->engine;
    int64_t ran_ns = engine_read_clock(engine) - request->run.started_ns;
    if (ran_ns >= engine->options.vm.budget_ms * NS_PER_MS / 2 || is_past_own_budget(request)) return true;
    if (request->commits_updates) return ran_ns >= UPDATING_MS * NS_PER_MS;
    return ran_ns >= (int64_t)engine->options.readers.leave_after_ms * NS_PER_MS &&
           (request->vm->stats.loads - request->run.loads_before >= MANY_LOADS || holds_others_up(request));
}

static void unwind(Request *request) {
    if (vm_faulted(request->vm)) return;
    request->run.is_leaving = true;
    vm_fault(request->vm, ERR_BUDGET, "the request goes on at a reader");
}

static bool may_unwind(const Request *request) {
    return may_leave(request) ||
           (request->run.leaves_by_itself && !request->run.is_committing && request_has_begun(request));
}

/* Readers enforce `budgetMs`, so the loop must for a read that no reader can hold. */
static void enforce_own_budget(Request *request) {
    if (request->has_outgrown_reader && request_has_begun(request) && !request->run.is_committing &&
        vm_has_only_read(request->vm) && is_past_own_budget(request))
        vm_fault(request->vm, ERR_BUDGET,
                 "the transaction ran for more than its %" PRId64
                 " ms; split the work, or raise its budgetMs",
                 request->txn.budget_ms);
}

void request_unwind_if_long(Request *request) {
    enforce_own_budget(request);
    if (may_unwind(request) && is_long(request)) unwind(request);
}

/* The time can run out between two looks, as when the whole process was held up. */
static bool ran_out_of_time(Request *request) {
    Engine *engine = request->engine;
    return request->vm->fault.status == ERR_BUDGET &&
           engine_read_clock(engine) - request->run.started_ns >= engine->options.vm.budget_ms * NS_PER_MS;
}

Progress request_leave_if_long(Request *request, Progress progress) {
    if (progress == PROGRESS_PAUSED) enforce_own_budget(request);
    bool wants_to = progress == PROGRESS_PAUSED
                        ? may_leave(request) && is_long(request)
                        : (request->run.is_leaving || ran_out_of_time(request)) && may_leave(request);
    if (!wants_to) return progress;
    engine_rollback(request->engine);
    request->error.status = STATUS_OK;
    bool waits = request->commits_updates && request->session && classes_are_migrating(request->vm);
    request->commits_updates = false;
    return waits ? request_wait_for_migration(request, EVERY_CLASS) : leave(request, NULL);
}

static void expect_scan(ScanHook *hook, size_t rows) {
    Request *request = OWNER_OF(hook, Engine, scans)->current;
    if (rows >= MANY_ROWS && request && may_unwind(request)) unwind(request);
}

void long_reads_install(Engine *engine) {
    engine->scans.expect = expect_scan;
    engine->vm->scans = &engine->scans;
}

/* ---- The service, whose state is the list of the requests that are at readers ---- */

/* A client that has closed its connection looks like one that has only stopped sending, and still waits for
 * its answers. Writing to it tells them apart. */
static void probe_ending_sessions(Engine *engine, void *waiters) {
    FOR_EACH_LINK(link, (Link *)waiters) {
        Request *request = WAITING_REQUEST(link);
        if (request->session->state == SESSION_ENDING) reply_send_output(request, bytes_of(""));
    }
}

static Status start(Engine *engine, void *waiters, void *context, Error *error) {
    link_init(waiters);
    return STATUS_OK;
}

const Service long_reads_service = {
    .state_size = sizeof(Link), .start = start, .tick = probe_ending_sessions};
