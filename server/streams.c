/* The requests that read the whole database, each in a process of its own (server/engine/tools/full_scan.h).
 * `census` and `why` are answered with all that it writes. `backup`, `dump` and `verify` give a stream, which
 * the client pulls with `chunk`, so a slow reader only makes that process wait. */
#include "server/streams.h"

#include "core/core.h"
#include "server/auth/users.h"
#include "server/engine/engine.h"
#include "server/engine/history/times.h"
#include "server/engine/keys.h"
#include "server/engine/ops/op.h"
#include "server/engine/readers/growth.h"
#include "server/engine/reply.h"
#include "server/engine/tools/tools.h"
#include "store/rounds.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { STREAMS_MAX = 8, CHUNK_BYTES = 1 << 20, IDLE_SECONDS_MAX = 600 };

typedef struct {
    uv_loop_t *loop;
    Link all;
    uint64_t last_id;
} Streams;

typedef struct {
    uv_poll_t poll;
    Link link;
    Engine *engine;
    Session *session;
    uint64_t id;
    RequestKind kind;
    Oid target;
    bool with_users, salvages;
    ScanJob *job; /* of another service, until it has been told of the end; else NULL */
    bool is_of_past;
    When as_of;
    Snapshot *snapshot;
    HistoryReader *history; /* for `verify` */
    FullScanProcess process;
    int pipe;
    ByteBuffer output;
    Request *request; /* that waits for its output, or NULL */
    unsigned idle_seconds;
} Stream;

typedef struct {
    Stream *stream;
} Waiter;

static bool is_pulled(const Stream *stream) {
    return stream->kind == REQUEST_BACKUP || stream->kind == REQUEST_DUMP || stream->kind == REQUEST_VERIFY;
}

const char *const *streams_dumped_prefixes(bool with_users) {
    static const char *const without[] = {CLOCK_KEY, KEYS_PREFIX, WATERMARK_KEY, NULL};
    static const char *const with[] = {CLOCK_KEY,     KEYS_PREFIX,  WATERMARK_KEY,
                                       SECRET_PREFIX, USERS_PREFIX, NULL};
    return with_users ? with : without;
}

static Status run_scan(void *context, FullScanStatus *status, FILE *out, Error *error) {
    const Stream *stream = context;
    const Engine *engine = stream->engine;
    /* Each page of the heap that the server writes while this process has it too would be copied. */
    if (stream->kind != REQUEST_CENSUS) vm_free(engine->vm);
    FullScan scan;
    bool passes_damage = stream->kind == REQUEST_VERIFY || stream->salvages;
    if (snapshot_adopt(stream->snapshot, error) ||
        full_scan_open(&scan, stream->snapshot, status, out, passes_damage, error))
        return error->status;
    if (stream->job) return stream->job->write(stream->job, &scan, error);
    switch (stream->kind) {
    case REQUEST_CENSUS: return census_write(&scan, engine->vm, error);
    case REQUEST_WHY: return why_write(&scan, stream->target, error);
    case REQUEST_BACKUP: return backup_write(&scan, error);
    case REQUEST_DUMP:
        return dump_write(&scan,
                          &(DumpOptions){.system_prefixes = streams_dumped_prefixes(stream->with_users),
                                         .salvages = stream->salvages},
                          error);
    default: break;
    }
    Status outcome = check_write(&scan, stream->history, NULL, error);
    status->has_met_damage = store_has_met_damage(engine->store);
    status->damaged_history_file = history_damaged_file(engine->store);
    return outcome;
}

static void free_stream(uv_handle_t *poll) {
    Stream *stream = OWNER_OF(poll, Stream, poll);
    byte_buffer_deinit(&stream->output);
    free(stream);
}

static void end_job(Stream *stream, const Error *outcome) {
    if (stream->job) stream->job->ended(stream->job, outcome, byte_buffer_bytes(&stream->output));
    stream->job = NULL;
}

static void end_stream(Stream *stream) {
    Error ignored;
    end_job(stream, NULL);
    if (stream->process.pid) full_scan_reap(&stream->process, true, &ignored);
    snapshot_free(stream->snapshot);
    history_reader_free(stream->history);
    link_remove(&stream->link);
    uv_close((uv_handle_t *)&stream->poll, free_stream);
    close(stream->pipe);
}

static void abandon(Request *request) {
    end_stream(REQUEST_DATA(request, Waiter)->stream);
}

static void answer_chunk(Stream *stream) {
    const FullScanStatus *status = stream->process.status;
    Oid at = status->at, next_oid = status->next_oid;
    Request *request = stream->request;
    msgpack_packer *packer = &request->packer;
    request->result.limit = 0; /* a chunk is small, whatever --max-reply is */
    msgpack_pack_map(packer, 2);
    wire_pack_text(packer, "data");
    msgpack_pack_bin_with_body(packer, stream->output.data, stream->output.size);
    wire_pack_text(packer, "progress");
    msgpack_pack_double(packer, at < next_oid ? (double)at / (double)next_oid : 0);
    if (request->result.failed) {
        request_abandon(request, &out_of_memory);
        return;
    }
    request_answer_result(request, true);
    stream->request = NULL;
    byte_buffer_clear(&stream->output);
    uv_poll_stop(&stream->poll);
}

static void finish_stream(Stream *stream, const Error *outcome) {
    end_job(stream, outcome);
    if (stream->request && outcome->status)
        request_refuse(stream->request, outcome);
    else if (stream->request)
        request_answer(stream->request, true,
                       is_pulled(stream) ? PACKED_NIL : byte_buffer_bytes(&stream->output));
    end_stream(stream);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    Stream *stream = OWNER_OF(poll, Stream, poll);
    ByteBuffer *output = &stream->output;
    if (!byte_buffer_reserve(output, CHUNK_BYTES)) {
        finish_stream(stream, &out_of_memory);
        return;
    }
    ssize_t size = read(stream->pipe, output->data + output->size, CHUNK_BYTES);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size > 0) {
        output->size += (size_t)size;
        if (is_pulled(stream)) answer_chunk(stream);
        return;
    }
    /* A node then mends itself. */
    if (stream->process.status->has_met_damage) store_note_damage(stream->engine->store);
    history_note_damage(stream->engine->store, stream->process.status->damaged_history_file);
    Error error;
    full_scan_reap(&stream->process, size < 0, &error);
    finish_stream(stream, &error);
}

static Progress await_output(Request *request, Stream *stream) {
    static const WaitType for_output = {.is_brief = true, .abandon = abandon};
    if (request_wait(request, &for_output, NULL) != PROGRESS_WAITING) {
        end_stream(stream);
        return PROGRESS_FAILED;
    }
    REQUEST_DATA(request, Waiter)->stream = stream;
    stream->request = request;
    stream->idle_seconds = 0;
    uv_poll_start(&stream->poll, UV_READABLE, on_readable);
    return PROGRESS_WAITING;
}

static Status take_snapshot(Stream *stream, Error *error) {
    Engine *engine = stream->engine;
    if (store_sync_wait(engine->store, error)) return error->status;
    if (!stream->is_of_past) return snapshot_new(engine->store, &stream->snapshot, error);
    if (when_resolve(engine, &stream->as_of, error)) return error->status;
    return snapshot_new_at(engine->store, stream->as_of.commit, &stream->snapshot, error);
}

static Status launch(Stream *stream, uv_loop_t *loop, Error *error) {
    const Engine *engine = stream->engine;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, ERR_LIMIT, "cannot make a pipe: %s", strerror(errno));
    (void)fcntl(ends[0], F_SETPIPE_SZ, CHUNK_BYTES);
    stream->pipe = ends[0];
    bool failed =
        take_snapshot(stream, error) ||
        (stream->kind == REQUEST_VERIFY && history_reader_new(engine->store, &stream->history, error)) ||
        full_scan_spawn(&stream->process, run_scan, stream, ends[1], error);
    close(ends[1]);
    if (stream->history) history_reader_drop_log(stream->history);
    int code = failed ? 0 : uv_poll_init(loop, &stream->poll, stream->pipe);
    if (!failed && !code) return STATUS_OK;
    if (code) {
        full_scan_reap(&stream->process, true, error);
        error_set(error, ERR_LIMIT, "cannot watch a pipe: %s", uv_strerror(code));
    }
    snapshot_free(stream->snapshot);
    history_reader_free(stream->history);
    close(stream->pipe);
    return error->status;
}

/* Outside any transaction. NULL on failure. */
static Stream *stream_new(Engine *engine, Stream settings, Error *error) {
    Streams *streams = engine_service(engine, &streams_service);
    size_t running = 0;
    FOR_EACH_LINK(link, &streams->all) running++;
    if (running == STREAMS_MAX) {
        error_set(error, ERR_LIMIT, "%d requests are reading the whole database already; try again later",
                  STREAMS_MAX);
        return NULL;
    }
    Stream *stream = malloc(sizeof *stream);
    if (!stream) {
        store_out_of_memory(error);
        return NULL;
    }
    *stream = settings;
    stream->engine = engine;
    stream->id = ++streams->last_id;
    if (launch(stream, streams->loop, error)) {
        free(stream);
        return NULL;
    }
    link_init(&stream->link);
    link_append(&streams->all, &stream->link);
    if (stream->job) stream->job->began(stream->job);
    return stream;
}

static Progress begin_stream(Request *request, Stream settings) {
    Engine *engine = request->engine;
    settings.session = request->session;
    settings.kind = request->kind;
    Stream *stream = stream_new(engine, settings, &request->error);
    if (!stream) return PROGRESS_FAILED;
    if (!is_pulled(stream)) return await_output(request, stream);
    msgpack_pack_map(&request->packer, 2);
    wire_pack_text(&request->packer, "stream");
    msgpack_pack_uint64(&request->packer, stream->id);
    wire_pack_text(&request->packer, "commit");
    msgpack_pack_uint64(&request->packer, snapshot_commit(stream->snapshot));
    return PROGRESS_DONE;
}

Progress streams_answer(Request *request, ScanJob *job) {
    return begin_stream(request, (Stream){.job = job});
}

Status streams_run(Engine *engine, ScanJob *job, Error *error) {
    Stream *stream = stream_new(engine, (Stream){.kind = REQUEST_COUNT, .job = job}, error);
    if (!stream) return error->status;
    uv_poll_start(&stream->poll, UV_READABLE, on_readable);
    return STATUS_OK;
}

static Progress handle_scan(Request *request) {
    const msgpack_object *as_of, *users = NULL, *salvage = NULL;
    const Option options[] = {
        {"asOf", PARAM_ANY, &as_of}, {"users", PARAM_BOOL, &users}, {"salvage", PARAM_BOOL, &salvage}};
    if (!request_read_options(request, param_at(request->params, 0), options,
                              request->kind == REQUEST_DUMP ? COUNT_OF(options) : 1))
        return PROGRESS_FAILED;
    Stream settings = {.with_users = option_is_true(users),
                       .salvages = option_is_true(salvage),
                       .is_of_past = as_of != NULL};
    if (as_of && when_read(as_of, "the option 'asOf'", &settings.as_of, &request->error))
        return PROGRESS_FAILED;
    return begin_stream(request, settings);
}

static Value give_target(Request *request, Value target, msgpack_object_array params) {
    return target;
}

static void pack_nothing(Request *request, Value target, msgpack_object_array params) {
}

static const OpHandler why_op = {.has_target = true, .start = give_target, .pack = pack_nothing};

static Progress handle_why(Request *request) {
    Progress progress = handle_op(request);
    if (progress != PROGRESS_DONE) return progress;
    const Entity *target = value_is_object(request->op.target) ? value_cell(request->op.target) : NULL;
    if (!target || !(target->cell.flags & (CELL_STORED | CELL_BUILTIN)))
        return request_fail(request, ERR_BAD_REQUEST,
                            "this %s is a value, not a stored object; ask about the object that holds it",
                            value_type_name(request->vm, request->op.target));
    Oid oid = target->oid;
    if (engine_commit(request->engine, &request->error)) return PROGRESS_FAILED;
    return begin_stream(request, (Stream){.target = oid});
}

static Progress handle_chunk(Request *request) {
    uint64_t id = request->params.ptr[0].via.u64;
    FOR_EACH_LINK(link, &((Streams *)request->service)->all) {
        Stream *stream = OWNER_OF(link, Stream, link);
        if (stream->id != id || stream->session != request->session) continue;
        if (!stream->request) return await_output(request, stream);
        return request_fail(request, ERR_BAD_REQUEST, "ask for one chunk of a stream at a time");
    }
    return request_fail(
        request, ERR_NOT_FOUND,
        "this connection has no stream %" PRIu64
        "; it has ended, was not read for %d minutes, or made the files grow too far (--snapshot-growth)",
        id, IDLE_SECONDS_MAX / 60);
}

/* A snapshot keeps LMDB from using its free pages again. So a stream ends if its client stops reading, or is
 * so slow that the files grow too far. */
static void tick(Engine *engine, void *streams) {
    GrowthReview review = {0};
    if (link_is_alone(&((Streams *)streams)->all) || !growth_review_begin(&review, engine)) return;
    FOR_EACH_LINK(link, &((Streams *)streams)->all) {
        Stream *stream = OWNER_OF(link, Stream, link);
        Error error;
        if (!is_pulled(stream)) continue;
        if (!stream->request && ++stream->idle_seconds > IDLE_SECONDS_MAX) {
            end_stream(stream);
        } else if (growth_judge_size(&review, stream->snapshot, stream->idle_seconds <= BEING_READ_SECONDS,
                                     &error)) {
            engine_log(engine, "a %s has ended early: %s", request_rows[stream->kind].name, error.message);
            finish_stream(stream, &error);
        }
    }
}

static void on_close(Engine *engine, void *streams, Session *session) {
    FOR_EACH_LINK(link, &((Streams *)streams)->all) {
        Stream *stream = OWNER_OF(link, Stream, link);
        if (stream->session == session) end_stream(stream);
    }
}

/* Only those that no session asked for are left. */
static void stop(Engine *engine, void *streams) {
    FOR_EACH_LINK(link, &((Streams *)streams)->all) end_stream(OWNER_OF(link, Stream, link));
}

static Status start(Engine *engine, void *state, void *loop, Error *error) {
    Streams *streams = state;
    streams->loop = loop;
    link_init(&streams->all);
    return STATUS_OK;
}

const Service streams_service = {.routes = ROUTES({.kind = REQUEST_CENSUS, .run = handle_scan},
                                                  {.kind = REQUEST_BACKUP, .run = handle_scan},
                                                  {.kind = REQUEST_DUMP, .run = handle_scan},
                                                  {.kind = REQUEST_VERIFY, .run = handle_scan},
                                                  {.kind = REQUEST_WHY, .run = handle_why, .op = &why_op},
                                                  {.kind = REQUEST_CHUNK, .run = handle_chunk}),
                                 .state_size = sizeof(Streams),
                                 .start = start,
                                 .stop = stop,
                                 .tick = tick,
                                 .on_close = on_close};
