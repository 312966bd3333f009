/* `changes`. Every such request waits at least until the commits before it are durable, since the feed is
 * read from the log; with `wait_ms` it waits on until one of the later ones has a change to show. */
#include "server/engine/service.h"
#include "server/live/feed.h"
#include "server/server.h"

#include <inttypes.h>

enum { DEFAULT_LIMIT = 1000, BACKED_UP_RETRY_MS = 50, CLOSING_BYTES = 16 };

typedef struct {
    Deferred deferred;
    uint64_t after, limit;
    uint64_t needed; /* the commit that must be durable */
    uint64_t deadline_ms;
} Reader;

typedef struct Changes {
    Link waiting, ready;
    uint64_t seen;   /* the durable commit when `waiting` was last gone through */
    uint64_t due_ms; /* when it must be, even with no new commit */
} Changes;

Progress handle_changes(Request *request) {
    Server *server = request->server;
    const msgpack_object *limit, *wait;
    const Option options[] = {{"limit", PARAM_COUNT, &limit}, {"wait_ms", PARAM_COUNT, &wait}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    if (limit && limit->via.u64 == 0)
        return request_fail(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    uint64_t after = request->params.ptr[0].via.u64, last = store_run_commit(server->store);
    if (after > last)
        return request_fail(request, ERR_GAP,
                            "there is no commit %" PRIu64 "; the last is %" PRIu64
                            ". Is it of another database?",
                            after, last);
    uint64_t wait_ms = wait ? wait->via.u64 : 0;
    Reader *reader = request_defer(request, sizeof *reader, wait_ms == 0);
    if (!reader) return PROGRESS_FAILED;
    reader->after = after;
    reader->limit = limit ? limit->via.u64 : DEFAULT_LIMIT;
    reader->needed = last;
    reader->deadline_ms = uv_now(&server->loop) + wait_ms;
    link_append(&server->changes->ready, &reader->deferred.link);
    return PROGRESS_DEFERRED;
}

typedef struct {
    Request *request;
    Reader *reader;
    OpenContainer rows;
} Reading;

static bool read_commit(void *context, const Commit *commit) {
    Reading *reading = context;
    Request *request = reading->request;
    ByteBuffer *result = &request->result;
    size_t size = result->size;
    uint32_t count = reading->rows.count;
    feed_pack_commit(request, commit, &reading->rows);
    if (!byte_buffer_reserve(result, CLOSING_BYTES) || result->failed) {
        if (count == 0)
            request_fail(request, ERR_LIMIT,
                         "the changes of commit %" PRIu64
                         " are over %zu bytes (--max-reply); read the objects "
                         "afresh, and go on after that commit",
                         commit->number, result->limit);
        result->size = size;
        result->failed = false;
        reading->rows.count = count;
        return false;
    }
    reading->reader->after = commit->number;
    return reading->rows.count < reading->reader->limit && !request->error.status && !vm_faulted(request->vm);
}

static Progress read_feed(Request *request) {
    Server *server = request->server;
    Reader *reader = request->context;
    request_begin(request);
    msgpack_pack_map(&request->packer, 2);
    wire_pack_text(&request->packer, "changes");
    Reading reading = {request, reader, byte_buffer_open_array(&request->result)};
    Error error;
    if (store_read_commits(server->store, reader->after, read_commit, &reading, &error))
        request->error = error;
    if (request->error.status) return PROGRESS_FAILED;
    if (reading.rows.count == 0 && uv_now(&server->loop) < reader->deadline_ms && !vm_faulted(request->vm))
        return PROGRESS_DEFERRED;
    byte_buffer_close(&request->result, reading.rows);
    wire_pack_text(&request->packer, "commit");
    msgpack_pack_uint64(&request->packer, reader->after);
    return PROGRESS_DONE;
}

static void deliver(Request *request, bool succeeded) {
    deferred_answer(request->server, request->context, succeeded, byte_buffer_bytes(&request->result));
}

static void wait_until(Changes *changes, Reader *reader, uint64_t due_ms) {
    link_append(&changes->waiting, &reader->deferred.link);
    if (due_ms < changes->due_ms) changes->due_ms = due_ms;
}

static void serve(Server *server, Reader *reader, uint64_t durable, uint64_t now_ms) {
    Changes *changes = server->changes;
    link_remove(&reader->deferred.link);
    if (durable < reader->needed) {
        wait_until(changes, reader, UINT64_MAX);
    } else if (connection_is_backed_up(reader->deferred.connection)) {
        wait_until(changes, reader, now_ms + BACKED_UP_RETRY_MS);
    } else {
        /* If it is answered, it leaves the list again. */
        wait_until(changes, reader, now_ms < reader->deadline_ms ? reader->deadline_ms : UINT64_MAX);
        if (reader->after == durable && now_ms < reader->deadline_ms) return;
        Request *request = &server->request;
        request_prepare(request, reader->deferred.connection, read_feed);
        request->kind = REQUEST_CHANGES;
        request->is_background = request->is_rehearsal = true;
        request->context = reader;
        request->deliver = deliver;
        server_run(server);
    }
}

static bool has_news(Server *server) {
    const Changes *changes = server->changes;
    return !link_is_alone(&changes->waiting) &&
           (changes->seen != store_durable_commit(server->store) || uv_now(&server->loop) >= changes->due_ms);
}

static bool is_due(Server *server) {
    return !link_is_alone(&server->changes->ready) || has_news(server);
}

static bool work(Server *server) {
    Changes *changes = server->changes;
    uint64_t now_ms = uv_now(&server->loop);
    if (has_news(server)) {
        FOR_EACH_LINK(link, &changes->waiting) {
            link_remove(link);
            link_append(&changes->ready, link);
        }
    }
    if (link_is_alone(&changes->waiting)) changes->due_ms = UINT64_MAX;
    changes->seen = store_durable_commit(server->store);
    while (!link_is_alone(&changes->ready) && !server_is_busy(server))
        serve(server, OWNER_OF(changes->ready.next, Reader, deferred.link), changes->seen, now_ms);
    if (changes->due_ms != UINT64_MAX) server_wake_in(server, changes->due_ms - now_ms);
    return false;
}

static Status start(Server *server, Error *error) {
    Changes *changes = server->changes = calloc(1, sizeof *changes);
    if (!changes) return error_set(error, ERR_LIMIT, "out of memory");
    link_init(&changes->waiting);
    link_init(&changes->ready);
    return STATUS_OK;
}

static void stop(Server *server) {
    free(server->changes);
}

const Service changes_service = {.start = start, .stop = stop, .work = work, .is_due = is_due};
