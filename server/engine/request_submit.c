/* From a client's message to a running request: unpacking, and the checks of its name, params and role. */
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/request_internal.h"

/* The field tells a client that the request did not run, and will with a fresh token. */
static void refuse_expired(Request *request) {
    request->error = token_expired;
    request->run.error_field = "expired";
    request->run.error_value = bytes_of("\xc3"); /* true */
}

RequestKind request_admit(Request *request, Bytes name, msgpack_object_array params) {
    const Engine *engine = request->engine;
    RequestKind kind = request_named(name.data, name.size);
    const RequestRow *row = request_rows + kind;
    Role role = request->login.role, needed = kind == REQUEST_COUNT ? ROLE_CALL : row->role;
    Error *error = &request->error;
    if (UNLIKELY(login_has_expired(&request->login)) && needed > ROLE_NONE)
        refuse_expired(request);
    else if (role == ROLE_NONE && needed > ROLE_NONE)
        error_set(error, ERR_DENIED,
                  "not logged in; send auth with a user's name and password, or login with a token");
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

inline bool request_take_message(Request *request, UnpackResult result, const msgpack_object *message) {
    if (UNLIKELY(result == UNPACK_NO_MEMORY)) {
        error_set(&request->error, ERR_LIMIT,
                  "the server has no memory to unpack the request; send less at a time");
        return true;
    }
    WireMessage call;
    const char *flaw = result == UNPACK_DONE ? wire_read_message(message, &call) : "it cannot be unpacked";
    if (UNLIKELY(flaw != NULL)) {
        error_set(&request->error, ERR_BAD_REQUEST, "malformed message: %s", flaw);
        return true;
    }
    if (UNLIKELY(call.kind != WIRE_REQUEST)) return false;
    request->id = call.id;
    request->params = call.params;
    request->kind = request_admit(request, (Bytes){call.method.ptr, call.method.size}, call.params);
    if (UNLIKELY(request->kind == REQUEST_COUNT)) return true;
    request->handler = request->engine->services.by_request[request->kind].route->run;
    request->service = request->engine->services.by_request[request->kind].state;
    return true;
}

/* NULL if the message asks for no answer. A request that is not admitted, or not yet, has the kind
 * REQUEST_COUNT. */
static Request *decode(Session *session, Bytes bytes) {
    enum { VALUES_AT_ONCE = 1 << 16 };
    Request *request = request_new(session->engine, session, request_give_up);
    if (UNLIKELY(!request)) {
        session->transport->cut_off(session);
        return NULL;
    }
    Unpacker unpacker;
    unpacker_init(&unpacker, bytes);
    UnpackResult result = unpacker_run(&unpacker, &request->memory.zone, VALUES_AT_ONCE);
    if (UNLIKELY(result == UNPACK_MORE)) {
        if (wire_peek_request_id(bytes.data, bytes.size, &request->id) &&
            request_unpack_later(request, &unpacker))
            return request;
        result = unpacker_run(&unpacker, &request->memory.zone, SIZE_MAX);
    }
    if (LIKELY(request_take_message(request, result, &unpacker.root))) return request;
    request_end(request);
    return NULL;
}

static bool is_out_of_band(const Request *request) {
    return request->kind != REQUEST_COUNT &&
           request->engine->services.by_request[request->kind].route->is_out_of_band;
}

RequestKind request_peek_out_of_band(Session *session, Bytes message) {
    Request *request = message.size <= OUT_OF_BAND_MAX_BYTES ? decode(session, message) : NULL;
    if (!request) return REQUEST_COUNT;
    RequestKind kind = is_out_of_band(request) ? request->kind : REQUEST_COUNT;
    request_end(request);
    return kind;
}

Status request_submit(Session *session, Bytes message, Error *error) {
    Request *request = decode(session, message);
    if (!request) return STATUS_OK;
    session->engine->stats.requests++;
    if (UNLIKELY(request->kind == REQUEST_COUNT)) {
        request->run.shows_commit = 0;
        if (request->id == 0 && !wire_peek_request_id(message.data, message.size, &request->id)) {
            *error = request->error;
            request_end(request);
            return error->status;
        }
    }
    request->borrows_input = true;
    (is_out_of_band(request) ? request_call_handler : request_run)(request);
    return STATUS_OK;
}
