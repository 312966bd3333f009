/* From a client's message to a running request: unpacking, and the checks of its name, params and role. */
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/request_internal.h"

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

/* NULL if the message asks for no answer. A request that cannot be admitted has the kind REQUEST_COUNT. */
static Request *decode(Session *session, Bytes bytes) {
    Engine *engine = session->engine;
    Request *request = request_new(engine, session, request_give_up);
    if (UNLIKELY(!request)) {
        session->transport->cut_off(session);
        return NULL;
    }
    msgpack_object object;
    WireMessage message;
    size_t offset = 0;
    msgpack_unpack_return outcome =
        msgpack_unpack(bytes.data, bytes.size, &offset, &request->memory.zone, &object);
    if (UNLIKELY(outcome == MSGPACK_UNPACK_NOMEM_ERROR)) {
        error_set(&request->error, ERR_LIMIT,
                  "the server has no memory to unpack the request; send less at a time");
        return request;
    }
    bool is_unpacked = outcome > 0;
    const char *flaw = is_unpacked ? wire_read_message(&object, &message) : "it cannot be unpacked";
    if (UNLIKELY(flaw != NULL)) {
        error_set(&request->error, ERR_BAD_REQUEST, "malformed message: %s", flaw);
        return request;
    }
    if (UNLIKELY(message.kind != WIRE_REQUEST)) {
        request_end(request);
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
