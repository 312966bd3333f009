#include "server/engine/jobs/blocked.h"

#include "core/class/background.h"
#include "server/server.h"

typedef struct {
    Deferred deferred;
    ByteBuffer message;
    Oid class; /* that it waits for */
} Postponed;

static void release(Postponed *postponed) {
    postponed->deferred.connection->is_postponed = false;
    connection_release(postponed->deferred.connection);
}

static void abandon(Server *server, Deferred *deferred) {
    release((Postponed *)deferred);
    byte_buffer_deinit(&((Postponed *)deferred)->message);
}

bool request_postpone(Request *request) {
    Oid class = request->in_transaction ? classes_take_must_wait(request->vm) : 0;
    if (!class) return false;
    if (!request->connection || request->deliver != request_respond) return false;
    if (request->server->is_follower) {
        error_set(&request->error, ERR_NOT_LEADER,
                  "only the leader can answer this while the class is migrating");
        return false;
    }
    ByteBuffer message = {0};
    msgpack_packer packer = byte_buffer_packer(&message);
    msgpack_pack_array(&packer, 4);
    msgpack_pack_uint8(&packer, WIRE_REQUEST);
    msgpack_pack_uint32(&packer, request->id);
    wire_pack_text(&packer, request_rows[request->kind].name);
    msgpack_pack_object(&packer,
                        (msgpack_object){.type = MSGPACK_OBJECT_ARRAY, .via.array = request->params});
    Postponed *postponed = message.failed ? NULL : request_defer(request, sizeof *postponed, true);
    if (!postponed) {
        byte_buffer_deinit(&message);
        return false;
    }
    postponed->message = message;
    postponed->class = class;
    postponed->deferred.abandon = abandon;
    request->connection->is_postponed = true;
    link_append(&request->server->postponed, &postponed->deferred.link);
    return true;
}

static Postponed *first_due(Server *server) {
    Oid behind = 0;
    if (server->is_paused) return NULL;
    FOR_EACH_LINK(link, &server->postponed) {
        Postponed *postponed = OWNER_OF(link, Postponed, deferred.link);
        if (postponed->class != behind && !class_is_behind(server->vm, postponed->class)) return postponed;
        behind = postponed->class;
    }
    return NULL;
}

static bool is_due(Server *server) {
    return first_due(server) != NULL;
}

static bool run_again(Server *server) {
    for (Postponed *postponed; (postponed = first_due(server)) != NULL && !server_is_busy(server);) {
        Connection *connection = postponed->deferred.connection;
        ByteBuffer message = postponed->message;
        release(postponed);
        deferred_forget(&postponed->deferred);
        dispatch_message(server, connection, message);
    }
    return false;
}

static Status start(Server *server, Error *error) {
    link_init(&server->postponed);
    return STATUS_OK;
}

const Service postponed_service = {.start = start, .work = run_again, .is_due = is_due};
