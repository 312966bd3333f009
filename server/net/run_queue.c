/* The run queue: from whole messages to running requests. */
#include "server/engine/service.h"
#include "server/server.h"

enum {
    REQUESTS_PER_VISIT = 64, /* then the next connection has its turn */
    ASIDE_MAX_BYTES = 64,    /* no request that runs aside is longer */
};

static Progress refuse(Request *request) {
    request->shows_commit = 0;
    return PROGRESS_FAILED;
}

/* Readies `request` for a message. False if the message asks for no answer. */
static bool decode(Request *request, Connection *connection, Bytes bytes) {
    request_prepare(request, connection, refuse);
    msgpack_object object;
    WireMessage message;
    size_t offset = 0;
    bool is_unpacked = msgpack_unpack(bytes.data, bytes.size, &offset, &request->zone, &object) > 0;
    const char *flaw = is_unpacked ? wire_read_message(&object, &message) : "it cannot be unpacked";
    if (UNLIKELY(flaw != NULL)) {
        request->kind = REQUEST_COUNT;
        error_set(&request->error, ERR_BAD_REQUEST, "malformed message: %s", flaw);
        return true;
    }
    if (UNLIKELY(message.kind != WIRE_REQUEST)) {
        msgpack_zone_clear(&request->zone);
        return false;
    }
    request->id = message.id;
    request->params = message.params;
    request->kind = request_admit(request, (Bytes){message.method.ptr, message.method.size}, message.params);
    if (LIKELY(request->kind != REQUEST_COUNT)) request->handler = request_handlers[request->kind].run;
    return true;
}

static void dismiss(Request *request, bool succeeded) {
    connection_dismiss(request->connection, &request->error);
}

void dispatch_note_pause(Server *server) {
    Request *request = &server->request;
    if (server->is_paused) return;
    server->is_paused = true;
    if (!request->connection) return;
    request->connection->busy++;
    if (request->borrows_input) request->input = connection_detach_input(request->connection);
}

void server_run(Server *server) {
    Request *request = &server->request;
    if (UNLIKELY(!request_advance(request))) {
        dispatch_note_pause(server);
    } else if (UNLIKELY(server->is_paused)) {
        server->is_paused = false;
        /* The loop has turned meanwhile, so what the caller has in hand may be gone. */
        server->turn_ends_ns = 0;
        if (!request->connection) return;
        request->connection->busy--;
        connection_post(request->connection, 0);
    }
}

void dispatch_message(Server *server, Connection *connection, ByteBuffer message) {
    if (!decode(&server->request, connection, byte_buffer_bytes(&message))) {
        byte_buffer_deinit(&message);
        return;
    }
    server->request.input = message;
    server_run(server);
}

static void visit_aside(Server *server, Connection *connection);

static void visit(Server *server, Connection *connection) {
    Request *request = &server->request;
    link_remove(&connection->run_link);
    link_append(&server->network.runnable, &connection->run_link);
    Bytes message;
    for (int count = 0; count < REQUESTS_PER_VISIT && !server_is_busy(server); count++) {
        if (UNLIKELY(connection->is_postponed)) {
            visit_aside(server, connection);
            if (connection->is_postponed) link_remove(&connection->run_link);
            return;
        }
        if (!connection_peek(connection, &message)) return;
        if (connection->foreseen < message.size)
            lookahead_run(&server->lookahead, server->vm, server->store, connection);
        connection_consume(connection);
        if (!decode(request, connection, message)) continue;
        server->requests++;
        /* Without an id to answer to, the client could only wait for ever. */
        if (UNLIKELY(request->handler == refuse) && request->id == 0 &&
            !wire_peek_request_id(message.data, message.size, &request->id))
            request->deliver = dismiss;
        request->borrows_input = true;
        server_run(server);
    }
}

static bool decode_aside(Server *server, Connection *connection, Bytes message) {
    Request *aside = &server->aside;
    msgpack_zone_clear(&aside->zone);
    return message.size <= ASIDE_MAX_BYTES && decode(aside, connection, message) &&
           aside->kind != REQUEST_COUNT && request_handlers[aside->kind].runs_aside;
}

static void visit_aside(Server *server, Connection *connection) {
    Bytes message;
    for (int count = 0; count < REQUESTS_PER_VISIT; count++) {
        if (!connection_peek(connection, &message)) return;
        if (!decode_aside(server, connection, message)) break;
        connection_consume(connection);
        server->requests++;
        request_advance(&server->aside);
    }
    /* A `cancel` overtakes: behind the requests that wait for the paused one, it would come too late. */
    while (connection_look_ahead(connection, &message)) {
        if (!decode_aside(server, connection, message) || server->aside.kind != REQUEST_CANCEL ||
            !connection_strike(message))
            continue;
        server->requests++;
        request_advance(&server->aside);
        return;
    }
}

void dispatch_aside(Server *server) {
    FOR_EACH_LINK(link, &server->network.runnable) {
        visit_aside(server, OWNER_OF(link, Connection, run_link));
    }
}

void dispatch_requests(Server *server) {
    Link *runnable = &server->network.runnable;
    if (server->is_paused) {
        dispatch_aside(server);
        server_run(server);
    }
    while (!link_is_alone(runnable) && !server_is_busy(server))
        visit(server, OWNER_OF(runnable->next, Connection, run_link));
}
