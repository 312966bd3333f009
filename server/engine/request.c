#include "server/engine/request.h"

#include "core/class/background.h"
#include "core/lib/objects/access.h"
#include "core/record/hooks.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/blocked.h"
#include "server/engine/jobs/slowlog.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <assert.h>
#include <inttypes.h>

enum {
    KEPT_BUFFER_BYTES = 1 << 20,
    LEAST_SLICE_NS = 200000,
};

const Error request_cancelled = {ERR_BUDGET, "the request was cancelled"};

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

/* ---- Memory ---- */

static void collect_output(Output *output, Bytes text) {
    ByteBuffer *printed = &OWNER_OF(output, RequestMemory, output)->printed;
    if (!printed->failed) byte_buffer_append(printed, text.data, text.size);
}

static Request *allocate(Engine *engine) {
    Request *request = calloc(1, sizeof *request);
    if (!request || !msgpack_zone_init(&request->memory.zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        free(request);
        return NULL;
    }
    request->engine = engine;
    request->state = REQUEST_STATE_ENDED;
    request->result.limit = request->memory.printed.limit = engine->options.max_reply_bytes;
    request->packer = byte_buffer_packer(&request->result);
    request->memory.output.write = collect_output;
    link_init(&request->wait.link);
    link_init(&request->wait.session_link);
    return request;
}

static bool has_zone(const Request *request) {
    return request->memory.zone.chunk_list.head != NULL;
}

static void free_params(Request *request) {
    if (has_zone(request)) msgpack_zone_destroy(&request->memory.zone);
    request->memory.zone = (msgpack_zone){0};
    byte_buffer_deinit(&request->memory.input);
    request->params = (msgpack_object_array){0};
    request->borrows_input = false;
}

static void free_results(Request *request) {
    byte_buffer_deinit(&request->result);
    byte_buffer_deinit(&request->memory.op_results);
}

static void free_request(Request *request) {
    link_remove(&request->wait.link);
    free_params(request);
    free_results(request);
    free(request);
}

/* Keeps an ended request for the next one, so that the usual request allocates nothing. */
static void recycle(Request *request) {
    ByteBuffer *result = &request->result;
    if (UNLIKELY(!has_zone(request))) {
        free_request(request);
        return;
    }
    /* An error may have grown the buffer past the limit of a result. */
    if (UNLIKELY(result->capacity > KEPT_BUFFER_BYTES || result->capacity > result->limit))
        free_results(request);
    byte_buffer_clear(result);
    byte_buffer_clear(&request->memory.op_results);
    if (UNLIKELY(request->memory.input.data != NULL)) byte_buffer_deinit(&request->memory.input);
    msgpack_zone_clear(&request->memory.zone);
    link_append(&request->engine->spare_requests, &request->wait.link);
}

void requests_free_spares(Engine *engine) {
    FOR_EACH_LINK(link, &engine->spare_requests) free_request(WAITING_REQUEST(link));
}

static void own_input(Request *request) {
    if (request->borrows_input)
        request->memory.input = request->session->transport->detach_input(request->session);
    request->borrows_input = false;
}

/* ---- Starting and ending ---- */

static inline void start_run(Request *request, Handler *handler) {
    request->vm = request->engine->vm;
    request->handler = handler;
    request->error.status = STATUS_OK;
    request->run = (Run){.started_ns = request->engine->turn.now_ns, .shows_commit = UINT64_MAX};
    request->op = (Op){0};
    request->txn = (Txn){0};
}

static inline Request *request_new(Engine *engine, Session *session, Handler *handler) {
    Link *spares = &engine->spare_requests;
    Request *request = LIKELY(!link_is_alone(spares)) ? WAITING_REQUEST(spares->previous) : allocate(engine);
    if (!request) return NULL;
    link_remove(&request->wait.link);
    move(request, REQUEST_STATE_NEW);
    request->session = session;
    request->login = session ? session->login : (Login){.role = ROLE_ADMIN};
    request->id = 0;
    request->kind = REQUEST_COUNT;
    request->params = (msgpack_object_array){0};
    request->borrows_input = request->is_background = false;
    request->deliver = request_respond;
    memset(request->data, 0, sizeof request->data);
    start_run(request, handler);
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

static void leave_wait(Request *request) {
    Session *session = request->session;
    const WaitType *type = request->wait.type;
    request->wait.type = NULL;
    link_remove(&request->wait.link);
    link_remove(&request->wait.session_link);
    session->waiting_count--;
    session->brief_count -= type->is_brief;
    if (type->blocks == BLOCKS_NONE) return;
    session->blocked = BLOCKS_NONE;
    session->transport->unblock(session);
}

/* The one place where a request ends. */
static inline void end(Request *request) {
    assert(request->engine->current != request);
    move(request, REQUEST_STATE_ENDED);
    if (UNLIKELY(request->wait.type != NULL)) leave_wait(request);
    recycle(request);
}

/* ---- From a message ---- */

RequestKind request_admit(Request *request, Bytes name, msgpack_object_array params) {
    const Engine *engine = request->engine;
    RequestKind kind = request_named(name.data, name.size);
    const RequestRow *row = request_rows + kind;
    Role role = request->login.role, needed = kind == REQUEST_COUNT ? ROLE_CALL : row->role;
    Error *error = &request->error;
    if (role == ROLE_NONE && needed > ROLE_NONE)
        error_set(error, ERR_DENIED, "not logged in; send auth with a user's name and password");
    else if (role < needed)
        error_set(error, ERR_DENIED, "%s needs the role %s, and this user has %s", row->name,
                  role_name(needed), role_name(role));
    else if (kind == REQUEST_COUNT || !engine->services.by_request[kind].route)
        error_set(error, ERR_BAD_REQUEST, "there is no request '%.*s'; `help` lists them", SHOWN(name));
    else if (!request_accepts(row, params, error->message, sizeof error->message))
        error->status = ERR_BAD_REQUEST;
    for (uint32_t i = 0; !error->status && i < params.size; i++)
        if (row->params[i].type == PARAM_TEXT && param_at(params, i) &&
            !bytes_are_utf8(param_text(&params.ptr[i])))
            error_set(error, ERR_BAD_REQUEST, "%s: %s is not UTF-8", row->name, row->params[i].name);
    const Replica *replica = &engine->replica;
    if (UNLIKELY(replica->is_follower) && !error->status && !replica->admits(replica->context, request, kind))
        return REQUEST_COUNT;
    return error->status ? REQUEST_COUNT : kind;
}

static Progress give_up(Request *request) {
    return PROGRESS_FAILED;
}

/* NULL if the message asks for no answer. A request that cannot be admitted has the kind REQUEST_COUNT. */
static Request *decode(Session *session, Bytes bytes) {
    Engine *engine = session->engine;
    Request *request = request_new(engine, session, give_up);
    if (UNLIKELY(!request)) {
        session->transport->cut_off(session);
        return NULL;
    }
    msgpack_object object;
    WireMessage message;
    size_t offset = 0;
    bool is_unpacked = msgpack_unpack(bytes.data, bytes.size, &offset, &request->memory.zone, &object) > 0;
    const char *flaw = is_unpacked ? wire_read_message(&object, &message) : "it cannot be unpacked";
    if (UNLIKELY(flaw != NULL)) {
        error_set(&request->error, ERR_BAD_REQUEST, "malformed message: %s", flaw);
        return request;
    }
    if (UNLIKELY(message.kind != WIRE_REQUEST)) {
        end(request);
        return NULL;
    }
    request->id = message.id;
    request->params = message.params;
    request->kind = request_admit(request, (Bytes){message.method.ptr, message.method.size}, message.params);
    if (UNLIKELY(request->kind == REQUEST_COUNT)) return request;
    request->handler = engine->services.by_request[request->kind].route->run;
    request->service = engine->services.by_request[request->kind].state;
    return request;
}

static bool is_out_of_band(const Request *request) {
    return request->kind != REQUEST_COUNT &&
           request->engine->services.by_request[request->kind].route->is_out_of_band;
}

RequestKind request_peek_out_of_band(Session *session, Bytes message) {
    Request *request = message.size <= OUT_OF_BAND_MAX_BYTES ? decode(session, message) : NULL;
    if (!request) return REQUEST_COUNT;
    RequestKind kind = is_out_of_band(request) ? request->kind : REQUEST_COUNT;
    end(request);
    return kind;
}

static void call_handler(Request *request);

Status request_submit(Session *session, Bytes message, Error *error) {
    Request *request = decode(session, message);
    if (!request) return STATUS_OK;
    session->engine->stats.requests++;
    if (UNLIKELY(request->kind == REQUEST_COUNT)) {
        request->run.shows_commit = 0;
        if (request->id == 0 && !wire_peek_request_id(message.data, message.size, &request->id)) {
            *error = request->error;
            end(request);
            return error->status;
        }
    }
    request->borrows_input = true;
    (is_out_of_band(request) ? call_handler : request_run)(request);
    return STATUS_OK;
}

/* ---- Running ---- */

void request_begin(Request *request) {
    Vm *vm = request->vm;
    assert(request->engine->current == request);
    engine_begin(request->engine);
    bool is_silent = request->is_background || (request->run.is_dry && request->kind == REQUEST_TXN);
    vm->output = is_silent ? NULL : &request->memory.output;
    classes_allow_waiting(vm, request->session && request->deliver == request_respond);
    access_set_caller(vm, (Caller){request->login.user, role_name(request->login.role)});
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

RunState request_run_io(Request *request, Value outcome) {
    int64_t slice_ns = request->run.slice_ends_ns - request->engine->turn.now_ns;
    if (slice_ns < LEAST_SLICE_NS) slice_ns = LEAST_SLICE_NS;
    Vm *vm = request->vm;
    RunState state = request->run.is_in_vm ? vm_continue(vm, slice_ns) : vm_run(vm, outcome, slice_ns);
    request->run.is_in_vm = state == RUN_PAUSED;
    return state;
}

bool request_slice_is_over(const Request *request) {
    return engine_read_clock(request->engine) >= request->run.slice_ends_ns;
}

void request_interrupt(Request *request, const Error *error) {
    assert(request->state == REQUEST_STATE_PAUSED || request->state == REQUEST_STATE_POLLING);
    request->run.was_interrupted = true;
    /* A fault unwinds through the VM, so the error shows where the script was. */
    if (request_has_begun(request)) vm_fault(request->vm, error->status, "%s", error->message);
    if (request->run.is_in_vm || request->state == REQUEST_STATE_POLLING) return;
    request->error = *error;
    request->handler = give_up;
}

/* The driver is about to go on while this request keeps the VM. */
static void outlast(Request *request, RequestState state) {
    move(request, state);
    request->run.has_lasted = true;
    own_input(request);
}

bool request_begin_poll(Request *request) {
    if (request->state != REQUEST_STATE_RUNNING || !request->run.may_poll) return false;
    outlast(request, REQUEST_STATE_POLLING);
    return true;
}

void request_end_poll(Request *request) {
    move(request, REQUEST_STATE_RUNNING);
}

static uint64_t shown_commit(const Request *request) {
    uint64_t last = store_run_commit(request->engine->store);
    return request->run.shows_commit < last ? request->run.shows_commit : last;
}

void request_respond(Request *request, bool succeeded) {
    if (!request->session) return;
    session_respond(request->session, request->id, succeeded, byte_buffer_bytes(&request->result),
                    shown_commit(request));
}

static Progress commit(Request *request, Progress progress) {
    if (request->result.failed)
        return request_fail(
            request, ERR_LIMIT,
            "the reply is over %zu bytes (--max-reply); ask for less, or page it with inspect",
            request->result.limit);
    if (!request_has_begun(request)) return progress;
    if (vm_faulted(request->vm)) return PROGRESS_FAILED;
    if (request->run.is_dry) return instances_may_commit(request->vm) ? progress : PROGRESS_FAILED;
    return engine_commit(request->engine, &request->error) ? PROGRESS_FAILED : progress;
}

static void give_back_vm(Request *request) {
    Engine *engine = request->engine;
    engine->current = NULL;
    if (LIKELY(!request->run.has_lasted)) return;
    /* The driver has gone on meanwhile, so what the caller has in hand may be gone: its part of the turn is
     * over. */
    engine->turn.ends_ns = 0;
    /* An ending session may have stayed only for this. */
    if (request->session) session_schedule_flush(request->session);
}

static void account(Request *request) {
    Engine *engine = request->engine;
    int64_t elapsed_ns = engine_read_clock(engine) - request->run.started_ns;
    engine->stats.request_ns += elapsed_ns;
    if (UNLIKELY((uint64_t)elapsed_ns >= engine->options.slow_ms * NS_PER_MS))
        slowlog_add(request, elapsed_ns);
}

static void start_waiting(Request *request) {
    assert(request->wait.type);
    move(request, REQUEST_STATE_WAITING);
    free_results(request);
    if (request->wait.type->keeps_params)
        own_input(request);
    else
        free_params(request);
}

static void call_handler(Request *request) {
    Engine *engine = request->engine;
    move(request, REQUEST_STATE_RUNNING);
    request->run.slice_ends_ns = engine->turn.now_ns + SLICE_NS;
    Progress progress = request->handler(request);
    request->run.may_poll = false;
    if (progress == PROGRESS_DONE || progress == PROGRESS_WAITING) progress = commit(request, progress);
    if (UNLIKELY(request->memory.printed.size > 0 || request->memory.printed.failed))
        reply_send_printed(request);
    if (UNLIKELY(progress == PROGRESS_PAUSED)) {
        outlast(request, REQUEST_STATE_PAUSED);
        return;
    }

    if (UNLIKELY(progress == PROGRESS_FAILED)) progress = request_block_if_migrating(request);
    if (UNLIKELY(progress == PROGRESS_FAILED)) reply_pack_own_failure(request);
    if (UNLIKELY(request_has_begun(request))) engine_rollback(engine);
    if (progress != PROGRESS_WAITING) request->deliver(request, progress == PROGRESS_DONE);
    if (engine->current == request) give_back_vm(request);
    account(request);
    (progress == PROGRESS_WAITING ? start_waiting : end)(request);
}

void request_run(Request *request) {
    Engine *engine = request->engine;
    assert(engine->current == (request->state == REQUEST_STATE_PAUSED ? request : NULL));
    engine->current = request;
    call_handler(request);
}

/* ---- Waiting ---- */

Progress request_wait(Request *request, const WaitType *type, Link *list) {
    Session *session = request->session;
    assert(request->state == REQUEST_STATE_RUNNING);
    assert(!request->wait.type);
    uint64_t most = request->engine->options.max_waiting;
    if (!session) return request_fail(request, ERR_BUDGET, "the connection has closed");
    if (session->waiting_count >= most)
        return request_fail(request, ERR_LIMIT,
                            "this connection has its limit of %" PRIu64 " waiting requests (--max-waiting)",
                            most);
    request->wait.type = type;
    if (list) link_append(list, &request->wait.link);
    link_append(&session->waiting, &request->wait.session_link);
    session->waiting_count++;
    session->brief_count += type->is_brief;
    if (type->blocks != BLOCKS_NONE) {
        assert(session->blocked == BLOCKS_NONE);
        session->blocked = type->blocks;
    }
    return PROGRESS_WAITING;
}

void request_answer(Request *request, bool succeeded, Bytes packed) {
    assert(request->state == REQUEST_STATE_WAITING);
    session_respond(request->session, request->id, succeeded, packed, shown_commit(request));
    end(request);
}

void request_answer_result(Request *request, bool succeeded) {
    if (request->result.failed)
        request_refuse(request,
                       &(Error){ERR_LIMIT, "the reply is over --max-reply, or the server is out of memory"});
    else
        request_answer(request, succeeded, byte_buffer_bytes(&request->result));
}

void request_refuse(Request *request, const Error *error) {
    assert(request->state == REQUEST_STATE_WAITING);
    session_send_error(request->session, request->id, error);
    end(request);
}

void request_abandon(Request *request, const Error *error) {
    const WaitType *type = request->wait.type;
    if (type->abandon) type->abandon(request);
    (type->refuse ? type->refuse : request_refuse)(request, error);
}

void request_resume(Request *request, Handler *handler) {
    assert(request->state == REQUEST_STATE_WAITING);
    leave_wait(request);
    start_run(request, handler);
    request_run(request);
}
