/* The requests that read the whole database, each in a process of its own (server/engine/tools/full_scan.h).
 * `census` and `why` are answered with all that it writes. `backup`, `dump` and `verify` give a stream, which
 * the client pulls with `chunk`, so a slow reader only makes that process wait. */
#include "server/auth/users.h"
#include "server/engine/keys.h"
#include "server/engine/service.h"
#include "server/engine/tools/tools.h"
#include "server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { SURVEYS_MAX = 8, CHUNK_BYTES = 1 << 20, IDLE_SECONDS_MAX = 600 };

typedef struct Waiter Waiter;

typedef struct {
    uv_poll_t poll;
    Link link;
    Server *server;
    Connection *connection;
    uint64_t id;
    RequestKind kind;
    Oid target;
    bool with_users, salvages;
    Snapshot *snapshot;
    FullScanProcess process;
    int pipe;
    ByteBuffer output;
    Waiter *waiter;
    unsigned idle_seconds;
} Reading;

struct Waiter {
    Deferred deferred;
    Reading *reading;
};

static bool is_stream(const Reading *reading) {
    return reading->kind != REQUEST_CENSUS && reading->kind != REQUEST_WHY;
}

static Status run_survey(void *context, FullScanStatus *status, FILE *out, Error *error) {
    const Reading *reading = context;
    Server *server = reading->server;
    /* Each page of the heap that the server writes while this process has it too would be copied. */
    if (reading->kind != REQUEST_CENSUS) vm_free(server->vm);
    FullScan scan;
    bool passes_damage = reading->kind == REQUEST_VERIFY || reading->salvages;
    if (snapshot_adopt(reading->snapshot, error) ||
        full_scan_open(&scan, reading->snapshot, status, out, passes_damage, error))
        return error->status;
    const char *prefixes[] = {KEYS_PREFIX, reading->with_users ? USERS_PREFIX : NULL, NULL};
    switch (reading->kind) {
    case REQUEST_CENSUS: return census_write(&scan, server->vm, error);
    case REQUEST_WHY: return why_write(&scan, reading->target, error);
    case REQUEST_BACKUP: return backup_write(&scan, error);
    case REQUEST_DUMP: return dump_write(&scan, &(DumpOptions){prefixes, reading->salvages}, error);
    default: return check_write(&scan, NULL, error);
    }
}

static void free_reading(uv_handle_t *poll) {
    Reading *reading = OWNER_OF(poll, Reading, poll);
    byte_buffer_deinit(&reading->output);
    free(reading);
}

static void end_reading(Reading *reading) {
    Error ignored;
    if (reading->process.pid) full_scan_reap(&reading->process, true, &ignored);
    snapshot_free(reading->snapshot);
    link_remove(&reading->link);
    uv_close((uv_handle_t *)&reading->poll, free_reading);
    close(reading->pipe);
}

static void abandon(Server *server, Deferred *deferred) {
    end_reading(((Waiter *)deferred)->reading);
}

static void answer_chunk(Reading *reading) {
    const FullScanStatus *status = reading->process.status;
    Oid at = status->at, next_oid = status->next_oid;
    ByteBuffer result = {0};
    msgpack_packer packer = byte_buffer_packer(&result);
    msgpack_pack_map(&packer, 2);
    wire_pack_text(&packer, "data");
    msgpack_pack_bin_with_body(&packer, reading->output.data, reading->output.size);
    wire_pack_text(&packer, "progress");
    msgpack_pack_double(&packer, at < next_oid ? (double)at / (double)next_oid : 0);
    if (result.failed) {
        deferred_abandon(reading->server, &reading->waiter->deferred,
                         &(Error){ERR_LIMIT, "the server is out of memory"});
    } else {
        deferred_answer(reading->server, &reading->waiter->deferred, true, byte_buffer_bytes(&result));
        reading->waiter = NULL;
        byte_buffer_clear(&reading->output);
        uv_poll_stop(&reading->poll);
    }
    byte_buffer_deinit(&result);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    Reading *reading = OWNER_OF(poll, Reading, poll);
    ByteBuffer *output = &reading->output;
    Deferred *deferred = &reading->waiter->deferred;
    if (!byte_buffer_reserve(output, CHUNK_BYTES)) {
        deferred_abandon(reading->server, deferred, &(Error){ERR_LIMIT, "the server is out of memory"});
        return;
    }
    ssize_t size = read(reading->pipe, output->data + output->size, CHUNK_BYTES);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size > 0) {
        output->size += (size_t)size;
        if (is_stream(reading)) answer_chunk(reading);
        return;
    }
    Error error;
    if (full_scan_reap(&reading->process, size < 0, &error))
        deferred_fail(reading->server, deferred, &error);
    else
        deferred_answer(reading->server, deferred, true,
                        is_stream(reading) ? PACKED_NIL : byte_buffer_bytes(output));
    end_reading(reading);
}

static Progress await_output(Request *request, Reading *reading) {
    Waiter *waiter = request_defer(request, sizeof *waiter, true);
    if (!waiter) {
        end_reading(reading);
        return PROGRESS_FAILED;
    }
    waiter->deferred.abandon = abandon;
    waiter->reading = reading;
    reading->waiter = waiter;
    reading->idle_seconds = 0;
    uv_poll_start(&reading->poll, UV_READABLE, on_readable);
    return PROGRESS_DEFERRED;
}

static Status launch(Reading *reading, Error *error) {
    Server *server = reading->server;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, ERR_LIMIT, "cannot make a pipe: %s", strerror(errno));
    (void)fcntl(ends[0], F_SETPIPE_SZ, CHUNK_BYTES);
    reading->pipe = ends[0];
    bool failed = store_sync_wait(server->store, error) ||
                  snapshot_new(server->store, &reading->snapshot, error) ||
                  full_scan_spawn(&reading->process, run_survey, reading, ends[1], error);
    close(ends[1]);
    int code = failed ? 0 : uv_poll_init(&server->loop, &reading->poll, reading->pipe);
    if (!failed && !code) return STATUS_OK;
    if (code) {
        full_scan_reap(&reading->process, true, error);
        error_set(error, ERR_LIMIT, "cannot watch a pipe: %s", uv_strerror(code));
    }
    snapshot_free(reading->snapshot);
    close(reading->pipe);
    return error->status;
}

/* Outside any transaction. */
static Progress begin_reading(Request *request, Reading settings) {
    Server *server = request->server;
    size_t running = 0;
    FOR_EACH_LINK(link, &server->readings) running++;
    if (running == SURVEYS_MAX)
        return request_fail(request, ERR_LIMIT,
                            "%d requests are reading the whole database already; try again later",
                            SURVEYS_MAX);
    Reading *reading = malloc(sizeof *reading);
    if (!reading) return request_fail(request, ERR_LIMIT, "the server is out of memory");
    *reading = settings;
    reading->server = server;
    reading->connection = request->connection;
    reading->kind = request->kind;
    reading->id = ++server->last_stream_id;
    if (launch(reading, &request->error)) {
        free(reading);
        return PROGRESS_FAILED;
    }
    link_init(&reading->link);
    link_append(&server->readings, &reading->link);
    if (!is_stream(reading)) return await_output(request, reading);
    msgpack_pack_map(&request->packer, 2);
    wire_pack_text(&request->packer, "stream");
    msgpack_pack_uint64(&request->packer, reading->id);
    wire_pack_text(&request->packer, "commit");
    msgpack_pack_uint64(&request->packer, store_durable_commit(server->store));
    return PROGRESS_DONE;
}

Progress handle_survey(Request *request) {
    const msgpack_object *users, *salvage;
    const Option options[] = {{"users", PARAM_BOOL, &users}, {"salvage", PARAM_BOOL, &salvage}};
    if (!request_read_options(request, param_at(request->params, 0), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    return begin_reading(request, (Reading){.with_users = users && users->via.boolean,
                                            .salvages = salvage && salvage->via.boolean});
}

static Value give_target(Request *request, Value target, msgpack_object_array params) {
    return target;
}

static void pack_nothing(Request *request, Value target, msgpack_object_array params) {
}

const OpHandler why_op = {.has_target = true, .start = give_target, .pack = pack_nothing};

Progress handle_why(Request *request) {
    Progress progress = handle_op(request);
    if (progress != PROGRESS_DONE) return progress;
    const Entity *target = value_is_object(request->op.target) ? value_cell(request->op.target) : NULL;
    if (!target || !(target->cell.flags & (CELL_STORED | CELL_BUILTIN)))
        return request_fail(request, ERR_BAD_REQUEST,
                            "this %s is a value, not a stored object; ask about the object that holds it",
                            value_type_name(request->vm, request->op.target));
    Oid oid = target->oid;
    if (database_commit(request->server->database, &request->error)) return PROGRESS_FAILED;
    request->in_transaction = false;
    return begin_reading(request, (Reading){.target = oid});
}

Progress handle_chunk(Request *request) {
    uint64_t id = request->params.ptr[0].via.u64;
    FOR_EACH_LINK(link, &request->server->readings) {
        Reading *reading = OWNER_OF(link, Reading, link);
        if (reading->id != id || reading->connection != request->connection) continue;
        if (!reading->waiter) return await_output(request, reading);
        return request_fail(request, ERR_BAD_REQUEST, "ask for one chunk of a stream at a time");
    }
    return request_fail(request, ERR_NOT_FOUND,
                        "this connection has no stream %" PRIu64
                        "; it has ended, or was not read for %d minutes",
                        id, IDLE_SECONDS_MAX / 60);
}

/* A snapshot keeps LMDB from using its free pages again. */
static void tick(Server *server) {
    FOR_EACH_LINK(link, &server->readings) {
        Reading *reading = OWNER_OF(link, Reading, link);
        if (!reading->waiter && ++reading->idle_seconds > IDLE_SECONDS_MAX) end_reading(reading);
    }
}

static void on_close(Server *server, Connection *connection) {
    FOR_EACH_LINK(link, &server->readings) {
        Reading *reading = OWNER_OF(link, Reading, link);
        if (reading->connection == connection) end_reading(reading);
    }
}

static void closing(Server *server) {
    while (server->readings.next && !link_is_alone(&server->readings)) {
        Reading *reading = OWNER_OF(server->readings.next, Reading, link);
        if (reading->waiter)
            deferred_abandon(server, &reading->waiter->deferred,
                             &(Error){ERR_BUDGET, "the server is stopping"});
        else
            end_reading(reading);
    }
}

static Status start(Server *server, Error *error) {
    link_init(&server->readings);
    return STATUS_OK;
}

const Service surveys_service = {.start = start, .closing = closing, .tick = tick, .on_close = on_close};
