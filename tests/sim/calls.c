#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"
#include "tests/sim/feature.h"
#include "tests/sim/past.h"

#include <inttypes.h>

enum { TEXT_MAX = 16384, SHOWN_MAX = 2000 };

const Feature *calling_feature;
uint64_t calling_as_of;

static Call *outstanding; /* oldest first */
static Call *orphan;      /* it has the VM, and its connection has closed */

#define FORMAT_INTO(text, format)                                                                            \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        EXPECT(vsnprintf(text, sizeof(text), format, arguments) < (int)sizeof(text), "a text is too long");  \
        va_end(arguments);                                                                                   \
    } while (0)

static const char *shown(const json_t *json) {
    return json ? json_dumps(json, JSON_ENCODE_ANY | JSON_COMPACT) : "nothing";
}

static json_t *parse(char *text) {
    requote(text);
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    EXPECT(json, "this is not JSON: %s", text);
    return json;
}

/* ---- Sending ---- */

static Client *any_client(void) {
    return &node.rig.clients[below(RIG_CLIENTS)];
}

static Call *send_call(Client *client, Check *check, Args args, const char *method, json_t *params) {
    Call *call = world_allocate(sizeof *call), **end = &outstanding;
    if (calling_as_of) {
        json_array_insert_new(params, 0, json_string(method));
        params = json_pack("[[o]{sI}]", params, "asOf", (json_int_t)calling_as_of);
        method = "txn";
    }
    *call = (Call){.feature = calling_feature,
                   .as_of = calling_as_of,
                   .check = check,
                   .args = args,
                   .client = client,
                   .id = client_send_json(client, method, json_incref(params)),
                   .method = method,
                   .params = params,
                   .role = ROLE_ADMIN,
                   .sent_ns = world.now_ns};
    while (*end) end = &(*end)->next;
    *end = call;
    world.totals.requests++;
    return call;
}

Call *ask(Check *check, Args args, const char *method, const char *format, ...) {
    char text[TEXT_MAX];
    FORMAT_INTO(text, format);
    return send_call(any_client(), check, args, method, parse(text));
}

Call *ask_as(Client *client, Check *check, Args args, const char *method, const char *format, ...) {
    char text[TEXT_MAX];
    FORMAT_INTO(text, format);
    return send_call(client, check, args, method, parse(text));
}

Call *ask_io(Check *check, Args args, const char *method, const char *format, ...) {
    char text[TEXT_MAX];
    FORMAT_INTO(text, format);
    requote(text);
    return send_call(any_client(), check, args, method, json_pack("[s]", text));
}

const char *perhaps_slow(void) {
    return one_in(12) ? "for(i, 1, 300, list(i, i asString)); for(i, 1, 60, System spin);" : "";
}

void calls_cancel_one(void) {
    if (!outstanding) return;
    Call *call = outstanding;
    for (uint64_t left = below(calls_outstanding()); left > 0; left--) call = call->next;
    call->was_cancelled = true;
    ask_as(call->client, expect_success, ARGS(0), "cancel", "[%" PRIu32 "]", call->id);
    /* A cancel overtakes the requests before it. */
    json_t *queued = call->client->queued;
    json_array_insert(queued, 0, json_array_get(queued, json_array_size(queued) - 1));
    json_array_remove(queued, json_array_size(queued) - 1);
}

/* ---- Checking ---- */

void call_fail(const Call *call, const char *format, ...) {
    char text[4 * SHOWN_MAX];
    FORMAT_INTO(text, format);
    world_fail("%s: %s\n  request: %s %.*s\n  reply:   %.*s", call->feature->name, text, call->method,
               SHOWN_MAX, shown(call->params), SHOWN_MAX, shown(call->error ? call->error : call->result));
}

static bool has_code(const json_t *error, const char *code) {
    return error && strcmp(json_string_value(json_object_get(error, "code")), code) == 0;
}

bool call_failed_with(const Call *call, const char *code) {
    return has_code(call->error, code);
}

void expect_error(Call *call, const char *code) {
    EXPECT_OF(call, call_failed_with(call, code), "it should have failed with %s", code);
}

void expect_success(Call *call) {
    EXPECT_OF(call, !call->error, "it failed, and no fault explains that");
}

void expect_result(Call *call, json_t *expected) {
    EXPECT_OF(call, json_equal(call->result, expected), "the model has %.*s", SHOWN_MAX, shown(expected));
    json_decref(expected);
}

void expect_text(Call *call, const char *format, ...) {
    char text[TEXT_MAX];
    FORMAT_INTO(text, format);
    expect_result(call, parse(text));
}

int64_t integer_at(const json_t *array, size_t index) {
    return json_integer_value(json_array_get(array, index));
}

int64_t integer_field(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

bool error_is_excused(const json_t *error) {
    /* A task keeps the error that it failed with, also on a node that has met no fault itself. */
    bool is_from_old_damage = (world.was_ever_damaged || world.faults > 0) && json_object_get(error, "task");
    if (has_code(error, "storage")) return node_has_met_faults() || world.is_damaged || is_from_old_damage;
    if (has_code(error, "budget") &&
        strstr(json_string_value(json_object_get(error, "message")), "set aside"))
        return node_may_blame_innocent_work();
    if (has_code(error, "budget"))
        return world.faults > 0 &&
               strstr(json_string_value(json_object_get(error, "message")), "the system has no");
    const char *message = json_string_value(json_object_get(error, "message"));
    if (message && strstr(message, "the background pass had to leave it"))
        return world.faults > 0 || node_may_blame_innocent_work();
    if (has_code(error, "gap") && strstr(message, "was given up"))
        return !strstr(message, "--snapshot-growth") || node.options.readers.growth_bytes > 0;
    if (has_code(error, "conflict")) return strstr(message, "`forget` changed history") != NULL;
    if (has_code(error, "unknown_outcome")) return node_has_met_faults() || node.is_stopping;
    if (has_code(error, "not_leader")) return node.is_follower;
    return has_code(error, "limit") && node_has_met_faults() &&
           strstr(json_string_value(json_object_get(error, "message")), "memory");
}

/* ---- Outcomes ---- */

Call *call_of(const Client *client, uint32_t id) {
    Call *call = outstanding;
    while (call && (call->client != client || call->id != id)) call = call->next;
    return call;
}

/* Holds an answer against the model as it was at a commit. */
static void check_at(Call *call, uint64_t commit) {
    const Feature *feature = call->feature;
    size_t size = feature->model_size;
    void *present = size ? memcpy(world_allocate(size), feature->model, size) : NULL;
    if (size) memcpy(feature->model, timeline_model_at(feature, commit), size);
    call->check(call);
    bool is_changed = size && memcmp(feature->model, timeline_model_at(feature, commit), size) != 0;
    EXPECT_OF(call, !is_changed || call->shows_progress, "a reader has answered a request that writes");
    if (size) memcpy(feature->model, present, size);
    if (call->shows == SHOWS_MODEL) call->shows = size ? timeline_changed_at(feature, commit) : 0;
}

static bool past_may_be_gone(const Call *call) {
    return call_failed_with(call, "gap") &&
           (past_may_lack(node.rig.engine->store, call->as_of) ||
            strstr(json_string_value(json_object_get(call->error, "message")), "writes need the room"));
}

static void check_as_of(Call *call) {
    Call op = *call;
    op.result = json_array_get(call->result, 0);
    if (!past_may_be_gone(call)) check_at(&op, call->as_of);
    call->shows = 0;
}

static void see_outcome(Call *call, bool succeeded, json_t *outcome) {
    EXPECT_OF(call, !call->has_run, "it was answered twice");
    uint64_t commit = store_run_commit(node.rig.engine->store);
    call->has_run = true;
    *(succeeded ? &call->result : &call->error) = outcome;
    if (world.is_verbose)
        world_trace("at %" PRIu64 ", %td/%" PRIu32 " %s %.200s -> %.400s", commit,
                    call->client - node.rig.clients, call->id, call->method, shown(call->params),
                    shown(outcome));
    bool was_cut_short = call_failed_with(call, "budget") && (call->was_cancelled || node.is_stopping);
    if (call->error && (was_cut_short || error_is_excused(call->error))) return;
    if (call->as_of) {
        check_as_of(call);
        return;
    }
    call->shows = SHOWS_MODEL;
    if (call->is_at_reader) {
        check_at(call, call->left_at);
        return;
    }
    call->check(call);
    uint64_t changed = node.is_follower ? 0 : timeline_record(call->feature, commit);
    if (call->shows == SHOWS_MODEL) call->shows = changed;
}

/* The linker's --wrap sends each request through this, which logs its connection in with the call's role. */
Status __real_request_submit(Session *session, Bytes message, Error *error);
Status __wrap_request_submit(Session *session, Bytes message, Error *error);

Status __wrap_request_submit(Session *session, Bytes message, Error *error) {
    enum { BYTES_BEFORE_ID = 2 };
    json_t *id = json_of_packed(message, &(size_t){BYTES_BEFORE_ID});
    const Call *call = call_of(OWNER_OF(session, Client, session), (uint32_t)json_integer_value(id));
    json_decref(id);
    if (call && call->claims)
        session->login = login_of_token(bytes_of("u"), bytes_of(call->claims), INT64_MAX);
    if (call && call->claims && !session->login.claims) world_kill_process(); /* for want of memory */
    if (call) session->login.role = call->role;
    Status status = __real_request_submit(session, message, error);
    login_clear(&session->login);
    session->login.role = ROLE_ADMIN;
    return status;
}

/* It also shows when a request leaves for a reader, and when one comes back to run again. */
Status __real_readers_submit(Engine *engine, ReadJob *job, Error *error);
Progress __real_request_start_again(Request *request);
Status __wrap_readers_submit(Engine *engine, ReadJob *job, Error *error);
Progress __wrap_request_start_again(Request *request);

static Call *call_behind(const Request *request) {
    bool is_clients = request && request->session && !request->is_background;
    return is_clients ? call_of(OWNER_OF(request->session, Client, session), request->id) : NULL;
}

Status __wrap_readers_submit(Engine *engine, ReadJob *job, Error *error) {
    Call *call = job->print ? call_behind(engine->current) : NULL;
    if (call) {
        call->is_at_reader = true;
        call->left_at = store_run_commit(engine->store);
        world_trace("%td/%" PRIu32 " leaves for a reader", call->client - node.rig.clients, call->id);
    }
    return __real_readers_submit(engine, job, error);
}

Progress __wrap_request_start_again(Request *request) {
    Call *call = call_behind(request);
    if (call) call->is_at_reader = false;
    return __real_request_start_again(request);
}

/* The linker's --wrap sends the engine's replies through these, as they are packed. */
void __real_session_respond(Session *session, uint32_t id, bool succeeded, Bytes packed, uint64_t commit);
void __real_session_send_error(Session *session, uint32_t id, const Error *error);
void __wrap_session_respond(Session *session, uint32_t id, bool succeeded, Bytes packed, uint64_t commit);
void __wrap_session_send_error(Session *session, uint32_t id, const Error *error);

void __wrap_session_respond(Session *session, uint32_t id, bool succeeded, Bytes packed, uint64_t commit) {
    Call *call = call_of(OWNER_OF(session, Client, session), id);
    /* An error that found no memory is incomplete, and its connection is cut off. */
    if (call && (succeeded || session->state != SESSION_CUT_OFF))
        see_outcome(call, succeeded, json_of_packed(packed, &(size_t){0}));
    __real_session_respond(session, id, succeeded, packed, commit);
}

void __wrap_session_send_error(Session *session, uint32_t id, const Error *error) {
    Call *call = call_of(OWNER_OF(session, Client, session), id);
    char bytes[2 * ERROR_MESSAGE_SIZE];
    ByteBuffer packed = {.data = bytes, .capacity = sizeof bytes};
    msgpack_packer packer = byte_buffer_packer(&packed);
    pack_error(&packer, session->engine, error->status, bytes_of(error->message), 0);
    if (call) see_outcome(call, false, json_of_packed(byte_buffer_bytes(&packed), &(size_t){0}));
    __real_session_send_error(session, id, error);
}

static void deliver_to_orphan(Request *request, bool succeeded) {
    Bytes packed = byte_buffer_bytes(&request->result);
    bool has_suspended = succeeded && request->op.has_suspended;
    if (packed.size > 0 && !request->result.failed && !has_suspended)
        see_outcome(orphan, succeeded, json_of_packed(packed, &(size_t){0}));
}

static void end_call(Call *call) {
    Call **link = &outstanding;
    while (*link != call) link = &(*link)->next;
    *link = call->next;
    call->is_over = true;
}

static void receive_response(const Client *client, json_t *response) {
    Call *call = call_of(client, (uint32_t)integer_at(response, 1));
    EXPECT(call, "a reply answers no request: %s", shown(response));
    end_call(call);
    json_t *error = json_array_get(response, 2);
    /* A recovery replaces the replies that were waiting for their sync. */
    if (!json_is_null(error) && has_code(error, "unknown_outcome") && error_is_excused(error)) return;
    EXPECT_OF(call,
              call->error ? has_code(error, json_string_value(json_object_get(call->error, "code")))
                          : json_equal(call->result, json_array_get(response, 3)),
              "the client got another reply: %.*s", SHOWN_MAX, shown(response));
    call->was_answered = !call->error;
    EXPECT_OF(call, node_promise(call->shows), "the reply left before commit %" PRIu64 " was durable",
              call->shows);
}

void calls_receive(void) {
    for (Client *client = node.rig.clients; client < node.rig.clients + RIG_CLIENTS; client++) {
        if (!client->is_open) continue;
        size_t index;
        json_t *message;
        json_array_foreach(client->received, index, message) {
            if (integer_at(message, 0) == WIRE_RESPONSE) {
                receive_response(client, message);
                continue;
            }
            if (world.is_verbose) world_trace("%td hears %.200s", client - node.rig.clients, shown(message));
            FOR_EACH_FEATURE(feature, on_notification) {
                (*feature)->on_notification(client, json_string_value(json_array_get(message, 1)),
                                            json_array_get(message, 2));
            }
        }
        json_array_clear(client->received);
    }
}

void calls_drop(const Client *client) {
    Request *current = node.rig.engine ? node.rig.engine->current : NULL;
    if (current && current->session == &client->session && !current->is_background &&
        current->kind != REQUEST_WATCH) {
        orphan = call_of(client, current->id);
        orphan->was_cancelled = true; /* if it runs long without writing */
        current->deliver = deliver_to_orphan;
    }
    for (Call *call = outstanding; call; call = call->next)
        if (call->client == client) end_call(call);
}

size_t calls_outstanding(void) {
    size_t count = 0;
    for (const Call *call = outstanding; call; call = call->next) count++;
    return count;
}

const Call *calls_oldest(void) {
    return outstanding;
}
