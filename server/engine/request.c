/* The states of a request, and what happens around each call of its handler. */
#include "server/engine/request.h"

#include "core/class/background.h"
#include "core/class/rules.h"
#include "core/lib/objects/access.h"
#include "core/record/commit.h"
#include "core/record/hooks.h"
#include "server/engine/deploy/review.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/blocked.h"
#include "server/engine/jobs/disk_waits.h"
#include "server/engine/jobs/slowlog.h"
#include "server/engine/ops/drops.h"
#include "server/engine/ops/effects.h"
#include "server/engine/readers/long_reads.h"
#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"
#include "server/engine/request_internal.h"

#include <assert.h>

enum { LEAST_SLICE_NS = 200000 };

enum { LARGE_REPLY_BYTES = 64 << 10 };

const Error request_cancelled = {.status = ERR_BUDGET, .message = "the request was cancelled"};

#define STATE(name) (1U << REQUEST_STATE_##name)

static inline void move(Request *request, RequestState next) {
    static const unsigned allowed[] = {
        [REQUEST_STATE_NEW] = STATE(RUNNING) | STATE(ENDED),
        [REQUEST_STATE_RUNNING] = STATE(PAUSED) | STATE(POLLING) | STATE(WAITING) | STATE(ENDED),
        [REQUEST_STATE_PAUSED] = STATE(RUNNING),
        [REQUEST_STATE_POLLING] = STATE(RUNNING),
        [REQUEST_STATE_WAITING] = STATE(RUNNING) | STATE(ENDED),
        [REQUEST_STATE_ENDED] = STATE(NEW),
    };
    assert(allowed[request->state] & 1U << next);
    request->state = next;
}

/* ---- Starting and ending ---- */

void request_start_run(Request *request, Handler *handler) {
    request->vm = request->engine->vm;
    request->handler = handler;
    request->error.status = STATUS_OK;
    request->run = (Run){.started_ns = request->engine->turn.now_ns,
                         .shows_commit = UINT64_MAX,
                         .loads_before = request->vm->stats.loads};
    request->op = (Op){0};
    request->txn = (Txn){0};
}

Request *request_new(Engine *engine, Session *session, Handler *handler) {
    Link *spares = &engine->spare_requests;
    Request *request =
        LIKELY(!link_is_alone(spares)) ? WAITING_REQUEST(spares->previous) : request_allocate(engine);
    if (!request) return NULL;
    link_remove(&request->wait.link);
    move(request, REQUEST_STATE_NEW);
    request->session = session;
    if (session) session_check_expiry(session);
    request->login = session ? login_copy(&session->login) : (Login){.role = ROLE_ADMIN};
    request->share = session ? session->share : NULL;
    request->id = 0;
    request->kind = REQUEST_COUNT;
    request->params = (msgpack_object_array){0};
    request->borrows_input = request->is_background = request->stays_on_loop = false;
    request->commits_updates = request->has_outgrown_reader = request->has_dropped_output = false;
    request->disk_waits = 0;
    request->sent_to = (TextPosition){0};
    request->deliver = request_respond;
    memset(request->data, 0, sizeof request->data);
    request_start_run(request, handler);
    return request;
}

Request *request_new_background(Engine *engine, Session *session, RequestKind kind, Handler *handler,
                                Delivery *deliver, void *service) {
    Request *request = request_new(engine, session, handler);
    if (!request) return NULL;
    request->kind = kind;
    request->is_background = true;
    request->deliver = deliver;
    request->service = service;
    return request;
}

void request_end(Request *request) {
    assert(request->engine->current != request);
    move(request, REQUEST_STATE_ENDED);
    if (UNLIKELY(request->wait.type != NULL)) request_leave_wait(request);
    if (UNLIKELY(request->deploy != NULL)) request_drop_deploy(request);
    login_clear(&request->login);
    request_recycle(request);
}

/* ---- Running ---- */

static bool may_wait_for_migration(const Request *request) {
    const Engine *engine = request->engine;
    if (UNLIKELY(engine->reading != NULL)) return engine->reading->may_wait;
    bool can_wait = request->is_background ? request->kind == REQUEST_TASK
                                           : request->session && request->deliver == request_respond;
    return can_wait && !store_is_full(engine->store);
}

static void log_failed_rule(void *engine, const char *class, const char *effect, const char *cause) {
    engine_log(engine, "a rule of %s %s: %s", class, effect, cause);
}

void request_begin(Request *request) {
    Vm *vm = request->vm;
    assert(request->engine->current == request);
    bool is_untrusted = request->login.role == ROLE_CALL;
    if (UNLIKELY(is_untrusted && request->engine->secret.count == 0) && request->engine->store)
        secret_prepare(request->engine);
    engine_begin(request->engine);
    if (UNLIKELY(is_untrusted)) rules_set_listener(vm, log_failed_rule, request->engine);
    bool is_silent =
        is_untrusted || request->is_background || (request->run.is_dry && request->kind == REQUEST_TXN);
    vm->output = is_silent ? NULL : &request->memory.output;
    classes_allow_waiting(vm, may_wait_for_migration(request));
    /* A revert checks the instances itself, and the dry run of a `txn` is not reviewed. */
    class_state(vm)->review =
        (Review){.is_expected = request->kind != REQUEST_REVERT && !request->run.is_dry};
    classes_leave_outdated(vm, request->run.leaves_outdated);
    access_set_caller(
        vm, (Caller){request->login.user, role_name(request->login.role), login_claims(&request->login)});
}

bool request_has_begun(const Request *request) {
    return request->engine->in_transaction && request->engine->current == request;
}

Progress request_fail(Request *request, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&request->error, status, format, arguments);
    va_end(arguments);
    return PROGRESS_FAILED;
}

Progress request_out_of_memory(Request *request) {
    request->error = out_of_memory;
    return PROGRESS_FAILED;
}

RunState request_run_io(Request *request, Value outcome) {
    int64_t slice_ns = request->run.slice_ends_ns - request->engine->turn.now_ns;
    if (slice_ns < LEAST_SLICE_NS) slice_ns = LEAST_SLICE_NS;
    Vm *vm = request->vm;
    RunState state = request->run.is_in_vm ? vm_continue(vm, slice_ns) : vm_run(vm, outcome, slice_ns);
    request->run.is_in_vm = state == RUN_PAUSED;
    return UNLIKELY(vm->restriction.has_caller) && state != RUN_PAUSED && !held_parts_check(vm) ? RUN_FAILED
                                                                                                : state;
}

bool request_slice_is_over(const Request *request) {
    return engine_read_clock(request->engine) >= request->run.slice_ends_ns;
}

Progress request_give_up(Request *request) {
    return PROGRESS_FAILED;
}

void request_interrupt(Request *request, const Error *error) {
    assert(request->state == REQUEST_STATE_PAUSED || request->state == REQUEST_STATE_POLLING);
    if (request->run.is_committing) return;
    request->run.was_interrupted = true;
    /* A fault unwinds through the VM, so the error shows where the script was. */
    if (request_has_begun(request)) vm_fault(request->vm, error->status, "%s", error->message);
    if (request->run.is_in_vm || request->state == REQUEST_STATE_POLLING) return;
    request->error = *error;
    request->handler = request_give_up;
}

/* Pauses or polls. The driver will read more input meanwhile, so the request needs its own copy of its
 * message. */
static void outlast(Request *request, RequestState state) {
    move(request, state);
    request->run.has_lasted = true;
    request_own_input(request);
}

bool request_begin_poll(Request *request) {
    if (request->state != REQUEST_STATE_RUNNING || !request->run.may_poll) return false;
    outlast(request, REQUEST_STATE_POLLING);
    return true;
}

void request_end_poll(Request *request) {
    move(request, REQUEST_STATE_RUNNING);
}

uint64_t request_shown_commit(const Request *request) {
    uint64_t last = store_run_commit(request->engine->store);
    return request->run.shows_commit < last ? request->run.shows_commit : last;
}

void request_respond(Request *request, bool succeeded) {
    if (!request->session) return;
    session_respond(request->session, request->id, succeeded, byte_buffer_bytes(&request->result),
                    request_shown_commit(request));
}

/* After the commit, an outbox that cannot grow could only close the connection, so it grows before. */
inline bool request_lacks_memory_for_reply(Request *request) {
    const ByteBuffer *result = &request->result;
    if (result->failed) return result->was_refused;
    return result->size > LARGE_REPLY_BYTES && request->session &&
           !outbox_make_room(&request->session->outbox, result->size);
}

inline Progress request_check_outcome(Request *request, Progress progress) {
    if (UNLIKELY(request_lacks_memory_for_reply(request))) {
        heap_note_shortage(request->vm);
        return request_out_of_memory(request);
    }
    if (request->result.failed)
        return request_fail(request, ERR_LIMIT,
                            "the reply is over %zu bytes (--max-reply); ask for less, or "
                            "page it with inspect",
                            request->result.limit);
    if (!request_has_begun(request)) return progress;
    if (vm_faulted(request->vm)) return PROGRESS_FAILED;
    /* For a draft, checking all its changes after each op would take quadratic time. */
    if (request->txn.draft) return progress;
    return !request->run.is_dry || instances_may_commit(request->vm) ? progress : PROGRESS_FAILED;
}

static Progress commit(Request *request, Progress progress) {
    if (UNLIKELY(request->run.drops_from_instances) && !drops_from_instances_are_allowed(request))
        return PROGRESS_FAILED;
    if (UNLIKELY(request_check_outcome(request, progress) == PROGRESS_FAILED)) return PROGRESS_FAILED;
    if (!request_has_begun(request)) return progress;
    if (UNLIKELY(review_is_due(request->vm))) {
        progress = request_review(request, progress);
        if (progress == PROGRESS_FAILED || !request_has_begun(request)) return progress;
    }
    if (request->run.is_dry) return progress;
    request->run.is_committing = true;
    if (LIKELY(!engine_commit(request->engine, &request->error))) return progress;
    /* A full database still answers a read, and drops its key and the updates of instances that it made. */
    if (progress != PROGRESS_DONE || request->is_background || request->error.status != ERR_STORAGE ||
        !store_is_full(request->engine->store) || vm_faulted(request->vm) || !vm_has_only_read(request->vm))
        return PROGRESS_FAILED;
    request->error.status = STATUS_OK;
    return PROGRESS_DONE;
}

static void give_back_vm(Request *request) {
    Engine *engine = request->engine;
    engine->current = NULL;
    if (UNLIKELY(store_must_sweep(engine->store))) engine->turn.ends_ns = 0;
    if (LIKELY(!request->run.has_lasted)) return;
    /* Connections may have closed while the request was paused or polling, so the loop that started the
     * request cannot trust its pointers. Ending this part of the turn makes that loop return. */
    engine->turn.ends_ns = 0;
    /* A session in SESSION_ENDING may have stayed open only for this request; the flush closes it. */
    if (request->session) session_schedule_flush(request->session);
}

static void account(Request *request, bool had_vm) {
    Engine *engine = request->engine;
    int64_t elapsed_ns = engine_read_clock(engine) - request->run.started_ns;
    engine->stats.request_ns += elapsed_ns;
    if (had_vm && request->share)
        share_charge(&engine->shares, request->share, elapsed_ns, engine->turn.now_ns);
    /* While another request is paused, the VM's tally is that one's. */
    QueryTally none, *tally = engine->current ? &none : &class_state(engine->vm)->tally;
    none.rows = none.scanned_rows = 0;
    if (LIKELY(!request->run.has_left)) slowlog_add_if_slow(request, elapsed_ns, tally);
    tally->rows = tally->scanned_rows = 0;
}

static void start_waiting(Request *request) {
    assert(request->wait.type);
    move(request, REQUEST_STATE_WAITING);
    request_free_results(request);
    if (request->wait.type->keeps_params)
        request_own_input(request);
    else
        request_free_params(request);
}

void request_call_handler(Request *request) {
    Engine *engine = request->engine;
    move(request, REQUEST_STATE_RUNNING);
    request->run.slice_ends_ns = engine->turn.now_ns + SLICE_NS;
    Progress progress = request->handler(request);
    /* A poll can close the session, which would end the wait or the watch before the request has. */
    if (UNLIKELY(progress == PROGRESS_WAITING || request->kind == REQUEST_WATCH))
        request->run.may_poll = false;
    if (request_needs_disk(request))
        progress = request_wait_for_disk(request);
    else if (progress == PROGRESS_DONE || progress == PROGRESS_WAITING)
        progress = commit(request, progress);
    if (UNLIKELY(request->memory.printed.size > 0 || request->memory.printed.failed))
        reply_send_printed(request);
    if (UNLIKELY(progress == PROGRESS_PAUSED || progress == PROGRESS_FAILED))
        progress = request_leave_if_long(request, progress);
    if (UNLIKELY(progress == PROGRESS_PAUSED)) {
        request->run.may_poll = false;
        outlast(request, REQUEST_STATE_PAUSED);
        return;
    }

    if (UNLIKELY(progress == PROGRESS_FAILED)) {
        progress = request_block_if_migrating(request);
        effects_note_failure(request);
    }
    if (UNLIKELY(progress == PROGRESS_FAILED)) reply_pack_own_failure(request);
    request->run.may_poll = false;
    if (UNLIKELY(request_has_begun(request))) engine_rollback(engine);
    if (progress != PROGRESS_WAITING) request->deliver(request, progress == PROGRESS_DONE);
    bool had_vm = engine->current == request;
    if (had_vm) give_back_vm(request);
    account(request, had_vm);
    (progress == PROGRESS_WAITING ? start_waiting : request_end)(request);
}

void request_run(Request *request) {
    Engine *engine = request->engine;
    assert(engine->current == (request->state == REQUEST_STATE_PAUSED ? request : NULL));
    engine->current = request;
    request_call_handler(request);
}
