/* `changes`. Every such request waits at least until the commits before it are durable, since the feed is
 * read from the log; with `wait_ms` it waits on until one of the later ones has a change to show. For a
 * reader that is further behind than the log reaches, history's thread fetches the commits from history's
 * files. */
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/engine/timeline.h"
#include "server/live/feed.h"
#include "store/disk/disk.h"
#include "store/history/history.h"

#include <inttypes.h>

enum {
    DEFAULT_LIMIT = 1000,
    BACKED_UP_RETRY_MS = 50,
    CLOSING_BYTES = 16,
    FETCH_BYTES = 4 << 20,
    FETCH_SPARE_COMMITS = 256
};

typedef struct {
    uint64_t after, limit; /* a limit of 0 skips the changes */
    uint64_t needed;       /* the commit that must be durable */
    uint64_t deadline_ms;
} Reader;

/* Commits on their way from history, for one request at a time. */
typedef struct {
    Job job;
    HistoryReader *history; /* set from the job's start until its commits have been used */
    Request *request;       /* NULL if that has been abandoned */
    uint64_t after, commits_left;
    ByteBuffer records;
    Error failure;
} Fetch;

typedef struct {
    Link waiting, ready, behind;
    Fetch fetch;
    uint64_t seen;   /* the durable commit when `waiting` was last gone through */
    uint64_t due_ms; /* when it must be, even with no new commit */
} Changes;

static Progress wait_in(Request *request, Link *list) {
    static const WaitType for_sync = {.is_brief = true}, for_change = {0};
    bool has_time = engine_now_ms(request->engine) < REQUEST_DATA(request, Reader)->deadline_ms;
    return request_wait(request, has_time ? &for_change : &for_sync, list);
}

static Progress handle_changes(Request *request) {
    const msgpack_object *limit, *wait, *skip, *given;
    const Option options[] = {{"limit", PARAM_COUNT, &limit},
                              {"wait_ms", PARAM_COUNT, &wait},
                              {"skip", PARAM_BOOL, &skip},
                              {"timeline", PARAM_COUNT, &given}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    if (limit && limit->via.u64 == 0)
        return request_fail(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    uint64_t after = request->params.ptr[0].via.u64, last = store_run_commit(request->engine->store);
    if (after > last && request->engine->replica.is_follower)
        return request_fail(request, ERR_NOT_LEADER, "this node does not have commit %" PRIu64 " yet", after);
    if (given && timeline_check(request->engine->store, given->via.u64, after, &request->error))
        return PROGRESS_FAILED;
    if (after > last)
        return request_fail(request, ERR_GAP,
                            "there is no commit %" PRIu64 "; the last is %" PRIu64
                            ". Is it of another database?",
                            after, last);
    uint64_t deadline_ms = engine_now_ms(request->engine) + (wait ? wait->via.u64 : 0);
    *REQUEST_DATA(request, Reader) = (Reader){.after = after,
                                              .limit = option_is_true(skip) ? 0
                                                       : limit              ? limit->via.u64
                                                                            : DEFAULT_LIMIT,
                                              .needed = last,
                                              .deadline_ms = deadline_ms};
    return wait_in(request, &((Changes *)request->service)->ready);
}

typedef struct {
    Request *request;
    Reader *reader;
    OpenContainer rows;
} ChangeReading;

static bool read_commit(void *context, const Commit *commit) {
    ChangeReading *reading = context;
    Request *request = reading->request;
    ByteBuffer *result = &request->result;
    size_t size = result->size;
    uint32_t count = reading->rows.count;
    feed_pack_commit(request, commit, &reading->rows);
    if (!byte_buffer_reserve(result, CLOSING_BYTES) || result->failed) {
        if (count == 0 && result->was_refused)
            request_out_of_memory(request);
        else if (count == 0)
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

static void wake_by(Changes *changes, uint64_t due_ms) {
    if (due_ms < changes->due_ms) changes->due_ms = due_ms;
}

/* ---- From history ---- */

static bool keep_commit(void *context, const Commit *commit) {
    Fetch *fetch = context;
    return byte_buffer_append(&fetch->records, commit->record.data, commit->record.size) &&
           fetch->records.size < FETCH_BYTES && --fetch->commits_left > 0;
}

/* On history's thread. A failure after the first commit is met again by the next request. */
static void fetch_commits(void *context) {
    Fetch *fetch = context;
    CommitRange range = {.after = fetch->after, .last = UINT64_MAX};
    Status status = history_commits(fetch->history, &range, keep_commit, fetch, &fetch->failure);
    if (!status && fetch->records.failed) status = store_out_of_memory(&fetch->failure);
    fetch->failure.status = fetch->records.size > 0 || status == ERR_CONFLICT ? STATUS_OK : status;
}

static void begin_fetch(Engine *engine, Fetch *fetch, Request *request) {
    const Reader *reader = REQUEST_DATA(request, Reader);
    link_remove(&request->wait.link);
    /* Some commits have no change to show. */
    *fetch = (Fetch){.job = {.run = fetch_commits, .context = fetch},
                     .after = reader->after,
                     .commits_left =
                         (reader->limit < FETCH_BYTES ? reader->limit : FETCH_BYTES) + FETCH_SPARE_COMMITS};
    if (history_reader_new(engine->store, &fetch->history, &fetch->failure)) {
        request_refuse(request, &fetch->failure);
        return;
    }
    fetch->request = request;
    history_start_job(engine->store, &fetch->job);
}

static void end_fetch(Engine *engine, Fetch *fetch) {
    history_end_job(engine->store, &fetch->job);
    history_reader_free(fetch->history);
    byte_buffer_deinit(&fetch->records);
    *fetch = (Fetch){0};
}

static void abandon_fetch(Request *request) {
    Fetch *fetch = &((Changes *)request->service)->fetch;
    if (fetch->request == request) fetch->request = NULL;
}

/* Gives whether the reading wants more commits. */
static bool read_fetched(const Fetch *fetch, ChangeReading *reading) {
    Error *error = &reading->request->error;
    if (fetch->failure.status) *error = fetch->failure;
    Commit commit;
    for (Bytes rest = byte_buffer_bytes(&fetch->records); rest.size > 0;)
        if (commit_parse(&rest, &commit, error) || !read_commit(reading, &commit)) return false;
    return !error->status;
}

/* ---- Answering ---- */

/* The caller packs the changes, and then the commit. */
static bool begin_reply(Request *request) {
    uint64_t timeline = 0;
    bool has_timeline = request->engine->options.store.is_node;
    if (has_timeline && timeline_current(request->engine->store, &timeline, &request->error)) return false;
    msgpack_pack_map(&request->packer, has_timeline ? 3 : 2);
    if (has_timeline) {
        wire_pack_text(&request->packer, "timeline");
        msgpack_pack_uint64(&request->packer, timeline);
    }
    wire_pack_text(&request->packer, "changes");
    return true;
}

static Progress read_feed(Request *request) {
    static const WaitType for_history = {.is_brief = true, .abandon = abandon_fetch};
    Changes *changes = request->service;
    Store *store = request->engine->store;
    Reader *reader = REQUEST_DATA(request, Reader);
    request->run.is_dry = true; /* its transaction only holds scratch values */
    request_begin(request);
    if (!begin_reply(request)) return PROGRESS_FAILED;
    ChangeReading reading = {request, reader, byte_buffer_open_array(&request->result)};
    Error error;
    bool wants_more = changes->fetch.request != request || read_fetched(&changes->fetch, &reading);
    bool is_behind = wants_more && reader->after < store_stats(store).feed_floor;
    if (is_behind && reading.rows.count == 0 && reader->after < store_oldest_commit(store))
        return request_fail(request, ERR_GAP,
                            "the server no longer holds commit %" PRIu64 "; it holds those after %" PRIu64
                            ", so read the data afresh and follow from there",
                            reader->after + 1, store_oldest_commit(store));
    if (wants_more && !is_behind && store_read_commits(store, reader->after, read_commit, &reading, &error))
        request->error = error;
    if (request->error.status) return PROGRESS_FAILED;
    if (reading.rows.count == 0 && is_behind) return request_wait(request, &for_history, &changes->behind);
    if (reading.rows.count == 0 && engine_now_ms(request->engine) < reader->deadline_ms &&
        !vm_faulted(request->vm)) {
        wake_by(changes, reader->deadline_ms);
        return wait_in(request, &changes->waiting);
    }
    byte_buffer_close(&request->result, reading.rows);
    wire_pack_text(&request->packer, "commit");
    msgpack_pack_uint64(&request->packer, reader->after);
    return PROGRESS_DONE;
}

static Progress skip_feed(Request *request) {
    if (!begin_reply(request)) return PROGRESS_FAILED;
    msgpack_pack_array(&request->packer, 0);
    wire_pack_text(&request->packer, "commit");
    msgpack_pack_uint64(&request->packer, ((Changes *)request->service)->seen);
    return PROGRESS_DONE;
}

static void serve(Changes *changes, Request *request, uint64_t now_ms) {
    const Reader *reader = REQUEST_DATA(request, Reader);
    link_remove(&request->wait.link);
    link_append(&changes->waiting, &request->wait.link);
    if (changes->seen < reader->needed) return;
    if (session_is_backed_up(request->session))
        wake_by(changes, now_ms + BACKED_UP_RETRY_MS);
    else if (reader->after == changes->seen && now_ms < reader->deadline_ms)
        wake_by(changes, reader->deadline_ms);
    else
        request_resume(request, reader->limit == 0 ? skip_feed : read_feed);
}

static bool has_news(const Engine *engine, const Changes *changes) {
    return !link_is_alone(&changes->waiting) &&
           (changes->seen != store_durable_commit(engine->store) || engine_now_ms(engine) >= changes->due_ms);
}

static bool fetch_is_due(const Engine *engine, Changes *changes) {
    if (changes->fetch.history) return job_is_done(&changes->fetch.job);
    return !link_is_alone(&changes->behind) && !history_is_busy(engine->store);
}

static void advance_fetch(Engine *engine, Changes *changes) {
    Fetch *fetch = &changes->fetch;
    if (!fetch->history) {
        begin_fetch(engine, fetch, WAITING_REQUEST(changes->behind.next));
        return;
    }
    if (fetch->request) request_resume(fetch->request, read_feed);
    end_fetch(engine, fetch);
}

static bool is_due(Engine *engine, void *state) {
    Changes *changes = state;
    return !link_is_alone(&changes->ready) || has_news(engine, changes) || fetch_is_due(engine, changes);
}

static bool work(Engine *engine, void *state) {
    Changes *changes = state;
    uint64_t now_ms = engine_now_ms(engine);
    if (has_news(engine, changes)) {
        FOR_EACH_LINK(link, &changes->waiting) {
            link_remove(link);
            link_append(&changes->ready, link);
        }
    }
    if (link_is_alone(&changes->waiting)) changes->due_ms = UINT64_MAX;
    changes->seen = store_durable_commit(engine->store);
    while (!link_is_alone(&changes->ready) && !engine_is_busy(engine))
        serve(changes, WAITING_REQUEST(changes->ready.next), now_ms);
    while (fetch_is_due(engine, changes) && !engine_is_busy(engine)) advance_fetch(engine, changes);
    if (changes->due_ms != UINT64_MAX) engine_wake_in(engine, changes->due_ms - now_ms);
    return false;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    Changes *changes = state;
    link_init(&changes->waiting);
    link_init(&changes->ready);
    link_init(&changes->behind);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    end_fetch(engine, &((Changes *)state)->fetch);
}

const Service changes_service = {.routes = ROUTES({.kind = REQUEST_CHANGES, .run = handle_changes}),
                                 .state_size = sizeof(Changes),
                                 .start = start,
                                 .stop = stop,
                                 .work = work,
                                 .is_due = is_due};
