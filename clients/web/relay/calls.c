/* A relay's requests: queueing them, sending them, and passing their answers on. */
#include "clients/web/relay/internal.h"

#include "clients/c/handle.h"
#include "core/base/msgpack_walk.h"

#include <inttypes.h>

enum { MOST_CALLS = 1024, PACKED_NIL = 0xc0 };

#define FIRST_CALL(list) OWNER_OF((list)->next, Call, link)

static bool is_login(const Call *call) {
    return call->kind == REQUEST_AUTH || call->kind == REQUEST_LOGIN;
}

bool take_unsigned(Bytes *packed, uint64_t *number) {
    enum { FIXMAP = 0x80, UINT_8 = 0xcc, UINT_64 = 0xcf };
    Bytes value;
    if (!packed_take_value(packed, &value)) return false;
    uint8_t format = (uint8_t)value.data[0];
    *number = format < FIXMAP ? format : 0;
    if (format < UINT_8 || format > UINT_64) return format < FIXMAP;
    for (size_t i = 1; i < value.size; i++) *number = *number << 8 | (uint8_t)value.data[i];
    return true;
}

/* ---- Calls ---- */

static Call *call_with_body(Call head, Bytes body) {
    Call *call = allocated(malloc(sizeof *call + body.size));
    *call = head;
    call->size = body.size;
    memcpy(call->body, body.data, body.size);
    link_init(&call->link);
    return call;
}

Call *call_new(Purpose purpose, const char *method, SlotdbValue params) {
    ByteBuffer body = {0};
    msgpack_packer packer = byte_buffer_packer(&body);
    if (wire_pack_text(&packer, method) || msgpack_pack_object(&packer, params)) allocated(NULL);
    Call *call = call_with_body((Call){.purpose = purpose, .kind = request_named(method, strlen(method))},
                                byte_buffer_bytes(&body));
    byte_buffer_deinit(&body);
    return call;
}

Call *call_copy(const Call *call, Purpose purpose) {
    return call_with_body((Call){.purpose = purpose, .kind = call->kind}, (Bytes){call->body, call->size});
}

/* The method and the params of a whole request. */
static Bytes body_of(Bytes request) {
    PackedToken array;
    Bytes skipped;
    bool is_whole = packed_take_token(&request, &array) && packed_take_value(&request, &skipped) &&
                    packed_take_value(&request, &skipped);
    assert(is_whole);
    return request;
}

/* Takes the call out of its list and of the counts. */
static void retire(Relay *relay, Call *call) {
    link_remove(&call->link);
    relay->own_count -= call->purpose == FOR_PROBE || call->purpose == FOR_RESTORE;
    if (call->purpose != FOR_CLIENT) return;
    relay->call_count--;
    relay->call_bytes -= call->size;
    if (is_login(call)) relay->is_logging_in = false;
}

/* ---- Messages for the client ---- */

msgpack_packer relay_begin_message(Relay *relay) {
    byte_buffer_clear(&relay->relays->head);
    return byte_buffer_packer(&relay->relays->head);
}

void relay_deliver(Relay *relay, Bytes tail) {
    if (relay->relays->head.failed) allocated(NULL);
    if (relay->owner) relay->events->on_message(relay->owner, byte_buffer_bytes(&relay->relays->head), tail);
}

static void respond(Relay *relay, uint32_t id, SlotdbValue error, SlotdbValue result) {
    msgpack_packer packer = relay_begin_message(relay);
    wire_pack_response(&packer, id);
    msgpack_pack_object(&packer, error);
    msgpack_pack_object(&packer, result);
    relay_deliver(relay, (Bytes){0});
}

void relay_refuse(Relay *relay, uint32_t id, ErrorCode code, const char *message) {
    respond(
        relay, id,
        SLOTDB_MAP(FIELD("code", slotdb_text(error_code_name(code))), FIELD("message", slotdb_text(message))),
        slotdb_nil());
}

/* Ends a call that the server has not answered. */
static void fail(Relay *relay, Call *call, ErrorCode code, const char *message) {
    retire(relay, call);
    if (call->purpose == FOR_CLIENT && (call->is_in_doubt || (call->server_id && call->may_write)))
        relay_refuse(relay, call->client_id, CODE_UNKNOWN_OUTCOME,
                     "the gateway lost its server, so the request may or may not have taken effect");
    else if (call->purpose == FOR_CLIENT)
        relay_refuse(relay, call->client_id, code, message);
    free(call);
}

void calls_fail_all(Relay *relay, const char *reason) {
    link_append_all(&relay->sent, &relay->queued);
    while (!link_is_alone(&relay->sent)) fail(relay, FIRST_CALL(&relay->sent), CODE_NOT_LEADER, reason);
}

void calls_requeue(Relay *relay) {
    link_append_all(&relay->sent, &relay->queued);
    relay->unanswered = 0;
    relay->is_held = false;
    Link lost;
    link_init(&lost);
    FOR_EACH_LINK(link, &relay->sent) {
        Call *call = OWNER_OF(link, Call, link);
        bool is_lost = call->purpose != FOR_CLIENT || (call->server_id && !call->is_repeatable);
        call->is_in_doubt |= call->server_id && call->may_write;
        call->server_id = 0;
        link_remove(link);
        link_append(is_lost ? &lost : &relay->queued, link);
    }
    FOR_EACH_LINK(link, &lost) fail(relay, OWNER_OF(link, Call, link), CODE_UNKNOWN_OUTCOME, "");
    loop_defer(relay->relays->loop, &relay->advance);
}

/* ---- From the client ---- */

static Call *find_by_client_id(const Link *list, uint64_t id) {
    FOR_EACH_LINK(link, list) {
        Call *call = OWNER_OF(link, Call, link);
        if (call->purpose == FOR_CLIENT && call->client_id == id) return call;
    }
    return NULL;
}

/* Answers a `cancel` at once, unless a server is running its subject. One with no subject is how clients
 * probe for life, so the server must answer that too, if there is one. */
static bool cancels_here(Relay *relay, uint32_t id, uint64_t subject) {
    Call *call = find_by_client_id(&relay->sent, subject);
    if (call && call->server_id) return false;
    if (!call) call = find_by_client_id(&relay->queued, subject);
    if (!call && (relay->state == RELAY_GREETING || relay->state == RELAY_CONNECTED)) return false;
    bool is_stopped = call && !call->is_in_doubt;
    if (call) fail(relay, call, CODE_BUDGET, "the request was cancelled");
    respond(relay, id, slotdb_nil(), slotdb_bool(is_stopped));
    return true;
}

/* For the inspector: with the command's --as-of, budget and idempotency keys. NULL if it was refused. */
static Call *encode_as_command(Relay *relay, Call head, SlotdbValue params) {
    Slotdb *db = relay->relays->config->inspector->db;
    if (request_misses_moment(db, request_rows[head.kind].name)) {
        relay_refuse(relay, head.client_id, CODE_BAD_REQUEST, "this request cannot read the past");
        return NULL;
    }
    PendingRequest *request = allocated(request_new(db, request_rows[head.kind].name, params));
    head.is_wrapped = request->wrapped;
    head.is_repeatable = request->repeat != REPEAT_UNSAFE;
    Call *call = call_with_body(head, body_of((Bytes){request->bytes, request->size}));
    free(request);
    return call;
}

/* The gateway forwards nothing else before a login, whatever the server would make of it. */
static const char *refusal_of(const Relay *relay, const Call *call) {
    if (call->kind == REQUEST_AUTH && relay->relays->config->refuses_passwords)
        return "this gateway takes no passwords; send login with a token";
    if (is_login(call) || call->kind == REQUEST_PING || relay_is_logged_in(relay)) return NULL;
    return "not logged in; send login with a token, or auth with a user's name and password";
}

void relay_submit(Relay *relay, const WireMessage *request, Bytes packed) {
    SlotdbValue params = slotdb_list(request->params.ptr, request->params.size);
    Call head = {.kind = request_named(request->method.ptr, request->method.size), .client_id = request->id};
    Repeat repeat = request_repeat(head.kind, &params);
    head.is_repeatable = repeat != REPEAT_UNSAFE;
    head.may_write = repeat != REPEAT_HARMLESS;
    const char *refusal = refusal_of(relay, &head);
    if (refusal) {
        relay_refuse(relay, request->id, CODE_DENIED, refusal);
        return;
    }
    if (head.kind == REQUEST_CANCEL || head.kind == REQUEST_UNWATCH) {
        char why[ERROR_MESSAGE_SIZE];
        if (!request_accepts(&request_rows[head.kind], request->params, why, sizeof why)) {
            relay_refuse(relay, request->id, CODE_BAD_REQUEST, why);
            return;
        }
        head.subject = request->params.ptr[0].via.u64;
    }
    if (head.kind == REQUEST_CANCEL && cancels_here(relay, request->id, head.subject)) return;

    Call *call = relay->relays->config->inspector && head.kind != REQUEST_COUNT
                     ? encode_as_command(relay, head, params)
                     : call_with_body(head, body_of(packed));
    if (!call) return;
    relay->call_count++;
    relay->call_bytes += call->size;
    relay->is_logging_in |= is_login(call);
    link_append(&relay->queued, &call->link);
    loop_defer(relay->relays->loop, &relay->advance);
}

bool relay_has_requests(const Relay *relay) {
    return relay->call_count > 0;
}

bool relay_has_room(const Relay *relay) {
    return !relay->is_logging_in && relay->call_count < MOST_CALLS &&
           relay->call_bytes < (size_t)relay->relays->config->max_message_bytes;
}

/* ---- To the server ---- */

void calls_queue_greeting(Relay *relay) {
    Link own;
    link_init(&own);
    if (!relay->relays->config->inspector)
        link_append(&own, &call_new(FOR_PROBE, "help", SLOTDB_LIST(slotdb_text("ping")))->link);
    /* The last login's token may have expired, and is not needed if a new login is all that there is. */
    if (relay->is_logging_in && relay->call_count == 1 && relay->watches.count == 0 && !relay->stale) {
        free(relay->login);
        relay->login = NULL;
    }
    if (relay->login) link_append(&own, &call_copy(relay->login, FOR_RESTORE)->link);
    if (relay->stale) link_append(&own, &call_copy(relay->stale, FOR_RESTORE)->link);
    watches_queue_restores(relay, &own);
    FOR_EACH_LINK(link, &own) relay->own_count++;
    link_append_all(&own, &relay->queued);
    link_append_all(&relay->queued, &own);
}

/* With a `subject`, that number is sent as the call's only param. */
static void send_call(Relay *relay, Call *call, const uint64_t *subject) {
    /* The server uses id 0 for errors that belong to no request. */
    if (++relay->last_server_id == 0) relay->last_server_id = 1;
    call->server_id = relay->last_server_id;
    msgpack_packer packer = byte_buffer_packer(stream_output(relay->stream));
    if (subject) {
        if (wire_pack_request(&packer, call->server_id, request_rows[call->kind].name, 1) ||
            msgpack_pack_uint64(&packer, *subject))
            allocated(NULL);
    } else {
        if (msgpack_pack_array(&packer, 4) || msgpack_pack_int(&packer, WIRE_REQUEST) ||
            msgpack_pack_uint32(&packer, call->server_id))
            allocated(NULL);
        stream_write(relay->stream, (Bytes){call->body, call->size});
    }
    link_remove(&call->link);
    link_append(&relay->sent, &call->link);
    relay->unanswered++;
    relay->is_held = call->purpose == FOR_PROBE || is_login(call);
}

static void send_cancel(Relay *relay, Call *call) {
    const Call *running = find_by_client_id(&relay->sent, call->subject);
    send_call(relay, call, &(uint64_t){running ? running->server_id : 0});
}

/* The watch is over once the relay forgets it, whatever becomes of the connection. */
static void send_unwatch(Relay *relay, Call *call) {
    uint64_t server_id;
    if (!watches_remove(relay, call->subject, &server_id)) {
        AUTO_TEXT char *message = format_new("this connection has no watch %" PRIu64, call->subject);
        fail(relay, call, CODE_NOT_FOUND, message);
        return;
    }
    retire(relay, call);
    call->purpose = FOR_NOBODY;
    send_call(relay, call, &server_id);
    respond(relay, call->client_id, slotdb_nil(), slotdb_nil());
}

void calls_send_queued(Relay *relay) {
    while (relay->stream && !relay->is_held && !link_is_alone(&relay->queued)) {
        Call *call = FIRST_CALL(&relay->queued);
        if (call->purpose == FOR_CLIENT && relay->own_count > 0) return;
        if (call->kind == REQUEST_CANCEL)
            send_cancel(relay, call);
        else if (call->kind == REQUEST_UNWATCH)
            send_unwatch(relay, call);
        else
            send_call(relay, call, NULL);
    }
}

/* ---- From the server ---- */

static Call *find_by_server_id(const Relay *relay, uint64_t id) {
    FOR_EACH_LINK(link, &relay->sent) {
        Call *call = OWNER_OF(link, Call, link);
        if (id && call->server_id == id) return call;
    }
    return NULL;
}

SlotdbValue relay_unpack_error(Relay *relay, Bytes packed) {
    SlotdbValue error = slotdb_nil();
    msgpack_zone_clear(relay->relays->zone);
    msgpack_unpack(packed.data, packed.size, NULL, relay->relays->zone, &error);
    return error;
}

static Bytes text_field(const SlotdbValue *map, const char *key) {
    Bytes text = {"", 0};
    slotdb_read_text(slotdb_field(map, key), &text.data, &text.size);
    return text;
}

bool relay_heeds_redirect(Relay *relay, Bytes error) {
    SlotdbValue details = relay_unpack_error(relay, error);
    if (error_code_of(&details) != CODE_NOT_LEADER) return false;
    locator_complain(relay->relays->locator, relay->target_number, text_field(&details, "leader"));
    relay_leave(relay);
    return true;
}

static void end_for_error(Relay *relay, const char *what, Bytes error) {
    SlotdbValue details = relay_unpack_error(relay, error);
    Bytes message = text_field(&details, "message");
    AUTO_TEXT char *reason = format_new("%s: %.*s", what, (int)message.size, message.data);
    relay_end(relay, reason);
}

static void take_own_answer(Relay *relay, const Call *call, Bytes error, Bytes result) {
    SlotdbValue details = error.size ? relay_unpack_error(relay, error) : slotdb_nil();
    if (call->purpose == FOR_PROBE && error_code_of(&details) != CODE_DENIED) {
        locator_complain(relay->relays->locator, relay->target_number, (Bytes){0});
        relay_end(relay, "the server has no users, so the gateway refuses it");
    } else if (call->purpose == FOR_RESTORE && error.size) {
        end_for_error(relay, "the session cannot be restored", error);
    } else if (call->purpose == FOR_RESTORE && call->kind == REQUEST_WATCH) {
        relay_note_success(relay);
        watches_restored(relay, call->subject, result);
    }
}

/* Takes the call. `outcome` is the packed error, or nil, followed by the packed result. */
static void pass_answer(Relay *relay, Call *call, Bytes outcome, bool has_failed) {
    /* A follower answers these too, so they do not show that the leader is found. */
    if (!is_login(call) && call->kind != REQUEST_PING && call->kind != REQUEST_CANCEL)
        relay_note_success(relay);
    Bytes result = bytes_after(outcome, 1);
    if (!has_failed && call->kind == REQUEST_WATCH) {
        watches_add(relay, call, result);
        return;
    }
    msgpack_packer packer = relay_begin_message(relay);
    wire_pack_response(&packer, call->client_id);
    PackedToken results;
    if (!has_failed && call->is_wrapped && packed_take_token(&result, &results)) {
        msgpack_pack_nil(&packer);
        outcome = result;
    }
    Call **kept = has_failed                    ? NULL
                  : is_login(call)              ? &relay->login
                  : call->kind == REQUEST_STALE ? &relay->stale
                                                : NULL;
    free(kept ? *kept : call);
    if (kept) *kept = call;
    relay_deliver(relay, outcome);
}

/* Whether the call is kept for the next connection, in place of being answered with this error. */
static bool is_for_next_server(Relay *relay, Call *call, Bytes error) {
    if (call->purpose == FOR_PROBE) return false;
    if (relay_heeds_redirect(relay, error)) return true;
    SlotdbValue details = relay_unpack_error(relay, error);
    if (error_code_of(&details) != CODE_UNKNOWN_OUTCOME || !call->is_repeatable ||
        slotdb_field(&details, "committed"))
        return false;
    call->is_in_doubt |= call->may_write;
    relay_leave(relay);
    return true;
}

static bool take_response(Relay *relay, Bytes rest) {
    uint64_t id;
    Bytes error;
    if (!take_unsigned(&rest, &id)) return false;
    Bytes outcome = rest;
    if (!packed_take_value(&rest, &error)) return false;
    if ((uint8_t)error.data[0] == PACKED_NIL) error.size = 0;
    Call *call = find_by_server_id(relay, id);
    if (!call) {
        if (error.size) end_for_error(relay, "the server has ended the connection", error);
        return error.size > 0;
    }
    call->server_id = 0;
    relay->unanswered--;
    if (call->purpose == FOR_PROBE || is_login(call)) relay->is_held = false;
    loop_defer(relay->relays->loop, &relay->advance);
    if (error.size && is_for_next_server(relay, call, error)) return true;
    retire(relay, call);
    if (call->purpose == FOR_CLIENT) {
        pass_answer(relay, call, outcome, error.size > 0);
    } else {
        take_own_answer(relay, call, error, rest);
        free(call);
    }
    return true;
}

static bool is_named(Bytes packed_text, const char *name) {
    return bytes_compare(packed_scalar_body(packed_text), bytes_of(name)) == 0;
}

static bool take_notification(Relay *relay, Bytes message, Bytes rest) {
    Bytes method;
    PackedToken params;
    if (!packed_take_value(&rest, &method) || !packed_take_token(&rest, &params)) return false;
    bool is_update = is_named(method, "update");
    if (is_update || is_named(method, "watch_error")) {
        watches_notify(relay, is_update, rest);
        return true;
    }
    msgpack_packer packer = relay_begin_message(relay);
    if (!is_named(method, "output") && !is_named(method, "progress")) {
        relay_deliver(relay, message);
        return true;
    }
    /* These two begin with the id of their request. */
    byte_buffer_append(&relay->relays->head, message.data, message.size - rest.size);
    uint64_t id;
    const Call *call = take_unsigned(&rest, &id) ? find_by_server_id(relay, id) : NULL;
    if (!call || call->purpose != FOR_CLIENT) return true;
    msgpack_pack_uint32(&packer, call->client_id);
    relay_deliver(relay, rest);
    return true;
}

void calls_take_message(Relay *relay, Bytes message) {
    Bytes rest = message;
    PackedToken array;
    uint64_t kind;
    bool is_understood =
        packed_take_token(&rest, &array) && take_unsigned(&rest, &kind) &&
        (kind == WIRE_RESPONSE ? take_response(relay, rest)
                               : kind == WIRE_NOTIFICATION && take_notification(relay, message, rest));
    if (!is_understood) relay_end(relay, "the server does not speak SlotDB's protocol");
}
