#include "server/engine/request.h"

#include "core/class/background.h"
#include "core/lib/objects/access.h"
#include "server/auth/users.h"
#include "server/engine/jobs/blocked.h"
#include "server/engine/jobs/slowlog.h"
#include "server/engine/ops/access.h"
#include "server/server.h"

#include <inttypes.h>
#include <stdarg.h>

enum { KEPT_BUFFER_BYTES = 1 << 20, LEAST_SLICE_NS = 200000 };

static void collect_output(Output *output, Bytes text) {
    Request *request = OWNER_OF(output, Request, output);
    if (!request->printed.failed) byte_buffer_append(&request->printed, text.data, text.size);
}

bool request_init(Request *request, Server *server) {
    request->server = server;
    request->result.limit = request->printed.limit = server->options.max_reply_bytes;
    request->packer = byte_buffer_packer(&request->result);
    request->output.write = collect_output;
    return msgpack_zone_init(&request->zone, MSGPACK_ZONE_CHUNK_SIZE);
}

void request_deinit(Request *request) {
    byte_buffer_deinit(&request->result);
    byte_buffer_deinit(&request->input);
    byte_buffer_deinit(&request->printed);
    byte_buffer_deinit(&request->op_results);
    if (request->zone.chunk_list.head) msgpack_zone_destroy(&request->zone);
}

void request_prepare(Request *request, Connection *connection, Handler *handler) {
    memset(&request->connection, 0, sizeof *request - offsetof(Request, connection));
    request->vm = request->server->vm;
    request->error.status = STATUS_OK;
    request->connection = connection;
    request->role = connection ? connection->role : ROLE_ADMIN;
    request->user_name = connection && connection->user ? connection->user->name : "";
    request->handler = handler;
    request->deliver = request_respond;
    request->shows_commit = UINT64_MAX;
    request->started_ns = request->server->now_ns;
}

void request_begin(Request *request) {
    Vm *vm = request->vm;
    vm_begin(vm, false);
    request->in_transaction = true;
    vm->output = request->is_background || (request->is_rehearsal && request->kind == REQUEST_TXN)
                     ? NULL
                     : &request->output;
    classes_allow_waiting(vm, request->connection && !request->is_background &&
                                  request->deliver == request_respond);
    access_set_caller(vm, (Caller){request->user_name, role_name(request->role)});
}

Progress request_fail(Request *request, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(request->error.message, sizeof request->error.message, format, arguments);
    va_end(arguments);
    request->error.status = status;
    return PROGRESS_FAILED;
}

static Progress give_up(Request *request) {
    return PROGRESS_FAILED;
}

void request_interrupt(Request *request, Status status, const char *why) {
    request->was_interrupted = true;
    /* A fault unwinds through the VM, so the error shows where the script was. */
    if (request->in_transaction) vm_fault(request->vm, status, "%s", why);
    if (request->op.is_paused || request->allows_interludes) return;
    request_fail(request, status, "%s", why);
    request->handler = give_up;
}

int64_t request_slice_ns(const Request *request) {
    int64_t left = (int64_t)(request->slice_ends_ns - request->server->now_ns);
    return left > LEAST_SLICE_NS ? left : LEAST_SLICE_NS;
}

bool request_slice_is_over(const Request *request) {
    request->server->now_ns = uv_hrtime();
    return request->server->now_ns >= request->slice_ends_ns;
}

static void pack_stack(msgpack_packer *packer, const Failure *failure) {
    wire_pack_text(packer, "stack");
    msgpack_pack_array(packer, failure->depth);
    for (size_t i = 0; i < failure->depth; i++) {
        const StackEntry *entry = &failure->stack[i];
        msgpack_pack_map(packer, 4);
        wire_pack_text(packer, "label");
        pack_mended_text(packer, entry->label);
        wire_pack_text(packer, "line");
        msgpack_pack_int64(packer, entry->line);
        wire_pack_text(packer, "column");
        msgpack_pack_int64(packer, entry->column);
        wire_pack_text(packer, "method");
        pack_mended_text(packer, entry->method);
    }
}

bool request_hides_failure(const Request *request) {
    return request->role == ROLE_CALL && request->op.stage == OP_FINDING_TARGET && !request->error.status &&
           !vm_faulted(request->vm);
}

void request_pack_failure(Request *request, const Failure *failure, Oid task) {
    /* An error is never refused for its size. */
    size_t limit = request->result.limit;
    request->result.limit = 0;
    byte_buffer_clear(&request->result);
    msgpack_packer *packer = &request->packer;
    Bytes message = {failure->message.data,
                     failure->message.size < limit / 2 ? failure->message.size : limit / 2};
    bool names_leader = error_names_leader(&request->server->network, failure->status);
    pack_error(packer, failure->status, message,
               (size_t)(failure->type.size > 0) + (failure->depth > 0) + request->names_op + (task ? 2 : 0) +
                   names_leader);
    if (names_leader) pack_leader(packer, &request->server->network);
    if (failure->type.size > 0) {
        wire_pack_text(packer, "type");
        pack_mended_text(packer, failure->type);
    }
    if (failure->depth > 0) pack_stack(packer, failure);
    if (request->names_op) {
        wire_pack_text(packer, "op");
        msgpack_pack_uint32(packer, request->op_index);
    }
    if (task) {
        wire_pack_text(packer, "committed");
        msgpack_pack_true(packer);
        wire_pack_text(packer, "task");
        wire_pack_reference(packer, task);
    }
    request->result.limit = limit;
}

static void pack_failure(Request *request) {
    Failure failure = {.status = request->error.status};
    if (failure.status)
        failure.message = bytes_of(request->error.message);
    else
        vm_failure(request->vm, &failure);
    if (request_hides_failure(request))
        failure = (Failure){.status = ERR_DENIED, .message = bytes_of(ACCESS_NO_SUCH_METHOD)};
    request_pack_failure(request, &failure, 0);
}

static void send_printed(Request *request) {
    Connection *connection = request->connection;
    ByteBuffer *printed = &request->printed;
    if (connection && !request->dropped_output) {
        const Options *options = &request->server->options;
        request->dropped_output = printed->failed || connection_unread_bytes(connection) >
                                                         options->max_unread_bytes + printed->limit;
        wire_pack_notification(&connection->packer, "output", 2);
        msgpack_pack_uint32(&connection->packer, request->id);
        pack_mended_text(&connection->packer, request->dropped_output
                                                  ? bytes_of("\n[too much output; the rest is dropped]\n")
                                                  : byte_buffer_bytes(printed));
        connection_post(connection, store_run_commit(request->server->store));
    }
    byte_buffer_deinit(printed);
}

static void respond(Connection *connection, uint32_t id, bool succeeded, Bytes packed, uint64_t commit) {
    ByteBuffer *output = &connection->output;
    wire_pack_response(&connection->packer, id);
    if (succeeded) byte_buffer_append(output, PACKED_NIL.data, 1);
    byte_buffer_append(output, packed.data, packed.size);
    if (!succeeded) byte_buffer_append(output, PACKED_NIL.data, 1);
    connection_post(connection, commit);
}

void request_respond(Request *request, bool succeeded) {
    if (!request->connection) return;
    uint64_t commit = store_run_commit(request->server->store);
    if (request->shows_commit < commit) commit = request->shows_commit;
    respond(request->connection, request->id, succeeded, byte_buffer_bytes(&request->result), commit);
}

static Progress commit(Request *request, Progress progress) {
    if (request->result.failed)
        return request_fail(
            request, ERR_LIMIT,
            "the reply is over %zu bytes (--max-reply); ask for less, or page it with inspect",
            request->result.limit);
    if (!request->in_transaction) return progress;
    if (vm_faulted(request->vm)) return PROGRESS_FAILED;
    if (request->is_rehearsal) return progress;
    if (database_commit(request->server->database, &request->error)) return PROGRESS_FAILED;
    request->in_transaction = false;
    return progress;
}

static void release_memory(Request *request) {
    ByteBuffer *result = &request->result;
    if (UNLIKELY(result->capacity > KEPT_BUFFER_BYTES || result->capacity > result->limit))
        byte_buffer_deinit(result);
    byte_buffer_clear(result);
    byte_buffer_clear(&request->op_results);
    if (UNLIKELY(request->input.data != NULL)) byte_buffer_deinit(&request->input);
    msgpack_zone_clear(&request->zone);
}

bool request_advance(Request *request) {
    Server *server = request->server;
    request->slice_ends_ns = server->now_ns + SLICE_NS;
    Progress progress = request->handler(request);
    request->allows_interludes = false;
    if (progress == PROGRESS_DONE || progress == PROGRESS_DEFERRED) progress = commit(request, progress);
    if (UNLIKELY(request->printed.size > 0 || request->printed.failed)) send_printed(request);
    if (progress == PROGRESS_PAUSED) return false;

    if (progress == PROGRESS_FAILED && request_postpone(request)) progress = PROGRESS_DEFERRED;
    if (progress == PROGRESS_FAILED) pack_failure(request);
    if (request->in_transaction) {
        store_abort(server->store);
        vm_rollback(request->vm);
        request->in_transaction = false;
    }
    if (progress != PROGRESS_DEFERRED) request->deliver(request, progress == PROGRESS_DONE);

    server->now_ns = uv_hrtime();
    uint64_t elapsed_ns = server->now_ns - request->started_ns;
    server->request_ns += elapsed_ns;
    if (UNLIKELY(elapsed_ns >= server->options.slow_ms * NS_PER_MS)) slowlog_add(request, elapsed_ns);
    release_memory(request);
    return true;
}

msgpack_packer *result_field(Request *request, OpenContainer *map, const char *name) {
    map->count++;
    wire_pack_text(&request->packer, name);
    return &request->packer;
}

static void list_options(const Option *options, size_t count, char *text, size_t capacity) {
    size_t size = 0;
    for (size_t i = 0; i < count && size < capacity; i++)
        size += (size_t)snprintf(text + size, capacity - size, "%s%s", i > 0 ? ", " : "", options[i].name);
}

bool request_read_options(Request *request, const msgpack_object *map, const Option *options, size_t count) {
    for (size_t i = 0; i < count; i++) *options[i].value = NULL;
    for (uint32_t entry = 0; map && entry < map->via.map.size; entry++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[entry];
        const Option *option = options;
        while (option < options + count && !wire_is_text(&pair->key, option->name)) option++;
        if (option == options + count) {
            char known[256] = "none";
            list_options(options, count, known, sizeof known);
            Bytes name = pair->key.type == MSGPACK_OBJECT_STR ? param_text(&pair->key) : bytes_of("?");
            request_fail(request, ERR_BAD_REQUEST, "unknown option '%.*s'; the options are: %s", SHOWN(name),
                         known);
            return false;
        }
        if (pair->val.type == MSGPACK_OBJECT_NIL) continue;
        if (!param_type_matches(option->type, &pair->val)) {
            request_fail(request, ERR_BAD_REQUEST, "the option '%s' must be %s", option->name,
                         param_type_name(option->type));
            return false;
        }
        *option->value = &pair->val;
    }
    return true;
}

void *request_defer(Request *request, size_t size, bool is_brief) {
    Connection *connection = request->connection;
    uint64_t most = request->server->options.max_waiting;
    Deferred *deferred = connection && connection->deferred_count < most ? calloc(1, size) : NULL;
    if (!deferred) {
        request_fail(request, ERR_LIMIT,
                     "this connection has its limit of %" PRIu64 " waiting requests (--max-waiting)", most);
        return NULL;
    }
    *deferred = (Deferred){.connection = connection, .id = request->id, .is_brief = is_brief};
    link_init(&deferred->link);
    link_init(&deferred->connection_link);
    link_append(&connection->deferred, &deferred->connection_link);
    connection->deferred_count++;
    connection->busy += is_brief;
    return deferred;
}

void deferred_forget(Deferred *deferred) {
    deferred->connection->deferred_count--;
    deferred->connection->busy -= deferred->is_brief;
    link_remove(&deferred->link);
    link_remove(&deferred->connection_link);
    free(deferred);
}

void deferred_answer(Server *server, Deferred *deferred, bool succeeded, Bytes packed) {
    respond(deferred->connection, deferred->id, succeeded, packed, store_run_commit(server->store));
    deferred_forget(deferred);
}

void deferred_fail(Server *server, Deferred *deferred, const Error *error) {
    connection_send_error(deferred->connection, deferred->id, error, 0);
    deferred_forget(deferred);
}

void deferred_abandon(Server *server, Deferred *deferred, const Error *error) {
    if (deferred->abandon) deferred->abandon(server, deferred);
    deferred_fail(server, deferred, error);
}
