/* `follow`, which gives a backup the records of the durable commits (docs/reference/protocol.md#follow).
 *
 * Each answer has a mark: the database's identity and what tells its last commit from any other. A client
 * sends the mark back, and so gets only commits that follow from its own. A batch is read off the loop, and
 * leaves in slices, so the loop's share of the work is small whatever the size of a commit. */
#include "core/base/byte_order.h"
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/live/batch.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SLICE_BYTES = 1 << 20, MARK_BYTES = STORE_IDENTITY_SIZE + 2 * sizeof(uint64_t) };

/* The server at one instant. */
typedef struct {
    uint64_t durable;
    uint64_t time_us;  /* on the commit clock; commits that are yet to run get a later one */
    bool has_no_later; /* no commit above `durable` has run */
} Present;

/* A session that has sent `follow`. */
typedef struct {
    Link link;
    Session *session;

    Request *request; /* that waits, or NULL */
    uint64_t after, deadline_ms;
    CommitMark mark;
    bool has_mark, is_proven;

    Batch answer; /* the last one; its data stays until all of it has been sent */
    Present answered_at;
    bool has_answer;
    uint64_t level_at_us; /* on the commit clock: until then the server had no more than the client has */
} Follower;

typedef struct {
    Link all;
    Job job;
    Batch batch;
    Present began_at;
    bool is_reading;
    Follower *reading_for; /* NULL if its request has ended meanwhile */
} Followers;

static uint64_t commit_clock_us(Engine *engine) {
    return (uint64_t)MAX(clock_commit_ns(&engine->clock, engine->turn.now_ns) / 1000, 1);
}

static Present present_of(Engine *engine) {
    uint64_t durable = store_durable_commit(engine->store);
    return (Present){durable, commit_clock_us(engine) - 1,
                     durable == store_run_commit(engine->store) && !engine->replica.is_follower};
}

static Follower *follower_of(Followers *followers, const Session *session) {
    FOR_EACH_LINK(link, &followers->all) {
        Follower *follower = OWNER_OF(link, Follower, link);
        if (follower->session == session) return follower;
    }
    return NULL;
}

/* ---- Answering ---- */

static void pack_slice(Request *request, Follower *follower, size_t offset) {
    Batch *batch = &follower->answer;
    const Present *then = &follower->answered_at;
    char mark[MARK_BYTES];
    memcpy(mark, store_stats(request->engine->store).identity, STORE_IDENTITY_SIZE);
    save_le64(mark + STORE_IDENTITY_SIZE, batch->mark.time_us);
    save_le64(mark + STORE_IDENTITY_SIZE + sizeof(uint64_t), batch->mark.digest);
    size_t size = MIN(batch->data.size - offset, SLICE_BYTES);
    request->result.limit = 0; /* a slice is small, whatever --max-reply is */
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_pack_bin_with_body(result_field(request, &map, "data"), size ? batch->data.data + offset : "",
                               size);
    msgpack_pack_uint64(result_field(request, &map, "size"), batch->data.size);
    msgpack_pack_uint64(result_field(request, &map, "commit"), batch->last);
    msgpack_pack_bin_with_body(result_field(request, &map, "mark"), mark, sizeof mark);
    msgpack_pack_uint64(result_field(request, &map, "time_us"), batch->mark.time_us);
    msgpack_pack_uint64(result_field(request, &map, "newest"), then->durable);
    msgpack_pack_uint64(result_field(request, &map, "now_us"), then->time_us);
    bool is_current = then->has_no_later && batch->last == then->durable;
    (is_current ? msgpack_pack_true : msgpack_pack_false)(result_field(request, &map, "current"));
    (batch->is_partial ? msgpack_pack_true : msgpack_pack_false)(result_field(request, &map, "partial"));
    byte_buffer_close(&request->result, map);
    if (offset + size == batch->data.size) byte_buffer_deinit(&batch->data);
}

/* Takes the batch's data. */
static void answer(Follower *follower, Batch *batch, Present then) {
    Request *request = follower->request;
    follower->request = NULL;
    follower->has_answer = !batch->failure.status;
    follower->answer = *batch;
    follower->answered_at = then;
    batch->data = (ByteBuffer){0};
    if (batch->failure.status) {
        request_refuse(request, &batch->failure);
        return;
    }
    const ByteBuffer *data = &follower->answer.data;
    if (data->size > 0 && load_le64(data->data)) follower->level_at_us = load_le64(data->data);
    pack_slice(request, follower, 0);
    request_answer_result(request, true);
}

/* Commit 0 is the empty database. */
static void check_mark(const Follower *follower, Batch *batch) {
    if (batch->failure.status || !follower->has_mark || batch->after == 0) return;
    if (commit_marks_match(follower->mark, batch->mark))
        batch->mark = follower->mark;
    else if (batch->mark.time_us || batch->mark.digest)
        error_set(&batch->failure, ERR_GAP,
                  "the server's commit %" PRIu64 " is another one, so it was restored to an earlier point",
                  batch->after);
    else
        error_set(&batch->failure, ERR_GAP,
                  "the server no longer holds commit %" PRIu64 ", in its log or in its history",
                  batch->after);
}

/* ---- Reading ---- */

static void begin_reading(Engine *engine, Followers *followers, Follower *follower) {
    Batch *batch = &followers->batch;
    *batch = (Batch){.after = follower->after, .wants_only_mark = !follower->is_proven};
    followers->began_at = present_of(engine);
    if (batch_prepare(batch, engine->store, &batch->failure)) {
        answer(follower, batch, followers->began_at);
        return;
    }
    /* Followers take turns. */
    link_remove(&follower->link);
    link_append(&followers->all, &follower->link);
    followers->is_reading = true;
    followers->reading_for = follower;
    followers->job = (Job){.run = batch_read, .context = batch};
    history_start_job(engine->store, &followers->job);
}

static void end_reading(Engine *engine, Followers *followers) {
    Batch *batch = &followers->batch;
    Follower *follower = followers->reading_for;
    history_end_job(engine->store, &followers->job);
    if (batch_finish(batch, engine->store) && follower) {
        if (batch->wants_only_mark) check_mark(follower, batch);
        answer(follower, batch, followers->began_at);
    }
    byte_buffer_deinit(&batch->data);
    followers->is_reading = false;
    followers->reading_for = NULL;
}

static Follower *next_to_read_for(const Engine *engine, const Followers *followers) {
    if (followers->is_reading || history_is_busy(engine->store)) return NULL;
    FOR_EACH_LINK(link, &followers->all) {
        Follower *follower = OWNER_OF(link, Follower, link);
        if (follower->request && follower->after + follower->is_proven <= store_durable_commit(engine->store))
            return follower;
    }
    return NULL;
}

static bool is_due(Engine *engine, void *state) {
    Followers *followers = state;
    if (LIKELY(link_is_alone(&followers->all) && !followers->is_reading)) return false;
    return followers->is_reading ? job_is_done(&followers->job) : next_to_read_for(engine, followers) != NULL;
}

static bool work(Engine *engine, void *state) {
    Followers *followers = state;
    if (followers->is_reading && job_is_done(&followers->job)) end_reading(engine, followers);
    if (LIKELY(link_is_alone(&followers->all))) return false;
    Follower *next = next_to_read_for(engine, followers);
    if (next) begin_reading(engine, followers, next);
    FOR_EACH_LINK(link, &followers->all) {
        Follower *follower = OWNER_OF(link, Follower, link);
        if (!follower->request || !follower->is_proven ||
            follower->after != store_durable_commit(engine->store))
            continue;
        if (engine_now_ms(engine) < follower->deadline_ms)
            engine_wake_in(engine, follower->deadline_ms - engine_now_ms(engine));
        else
            answer(follower, &(Batch){.last = follower->after, .mark = follower->mark}, present_of(engine));
    }
    return false;
}

/* ---- The request ---- */

static void abandon(Request *request) {
    Followers *followers = request->service;
    Follower *follower = follower_of(followers, request->session);
    follower->request = NULL;
    if (followers->reading_for == follower) followers->reading_for = NULL;
}

static Progress continue_answer(Request *request, Follower *follower, uint64_t after, uint64_t offset) {
    if (!follower || follower->after != after || offset >= follower->answer.data.size)
        return request_fail(request, ERR_NOT_FOUND, "this connection has no such answer to go on with");
    pack_slice(request, follower, offset);
    return PROGRESS_DONE;
}

static bool read_mark(Request *request, const msgpack_object *given, CommitMark *mark) {
    if (given->type != MSGPACK_OBJECT_BIN || given->via.bin.size != MARK_BYTES) {
        request_fail(request, ERR_BAD_REQUEST, "the option 'mark' must be the mark of an earlier answer");
    } else if (memcmp(given->via.bin.ptr, store_stats(request->engine->store).identity,
                      STORE_IDENTITY_SIZE) != 0) {
        request_fail(request, ERR_GAP, "the server has another database");
    } else {
        const char *fields = given->via.bin.ptr + STORE_IDENTITY_SIZE;
        *mark = (CommitMark){load_le64(fields), load_le64(fields + sizeof(uint64_t))};
    }
    return !request->error.status;
}

static Follower *follower_new(Followers *followers, Request *request) {
    Follower *follower = malloc(sizeof *follower);
    if (!follower) return NULL;
    *follower = (Follower){.session = request->session, .level_at_us = commit_clock_us(request->engine)};
    link_init(&follower->link);
    link_append(&followers->all, &follower->link);
    return follower;
}

static Progress handle_follow(Request *request) {
    static const WaitType for_commits = {.abandon = abandon};
    const msgpack_object *given_mark, *wait, *offset;
    const Option options[] = {
        {"mark", PARAM_ANY, &given_mark}, {"wait_ms", PARAM_COUNT, &wait}, {"offset", PARAM_COUNT, &offset}};
    CommitMark mark = {0};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)) ||
        (given_mark && !read_mark(request, given_mark, &mark)) || !request_may_wait(request))
        return PROGRESS_FAILED;
    Engine *engine = request->engine;
    Follower *follower = follower_of(request->service, request->session);
    uint64_t after = request->params.ptr[0].via.u64, last = store_run_commit(engine->store);
    if (offset) return continue_answer(request, follower, after, offset->via.u64);
    if (after > last && engine->replica.is_follower)
        return request_fail(request, ERR_NOT_LEADER, "this node does not have commit %" PRIu64 " yet", after);
    if (after > last)
        return request_fail(request, ERR_GAP,
                            "the server's last commit is %" PRIu64 ", not %" PRIu64
                            " or later, so it was restored to an earlier point",
                            last, after);
    if (!follower) follower = follower_new(request->service, request);
    if (!follower) return request_out_of_memory(request);
    if (follower->request)
        request_abandon(follower->request,
                        &(Error){.status = ERR_CONFLICT, .message = "a later `follow` has taken its place"});
    const Batch *sent = &follower->answer;
    follower->is_proven = given_mark && follower->has_answer && sent->last == after &&
                          sent->mark.time_us == mark.time_us && sent->mark.digest == mark.digest;
    if (follower->is_proven && after == follower->answered_at.durable)
        follower->level_at_us = follower->answered_at.time_us;
    byte_buffer_deinit(&follower->answer.data);
    follower->after = after;
    follower->mark = mark;
    follower->has_mark = given_mark != NULL;
    follower->deadline_ms = engine_now_ms(engine) + (wait ? MIN(wait->via.u64, UINT32_MAX) : 0);
    follower->request = request;
    engine_wake_in(engine, 0);
    return request_wait(request, &for_commits, NULL);
}

/* ---- The service ---- */

static void add_stats(Request *request, void *state, OpenContainer *map) {
    uint64_t durable = store_durable_commit(request->engine->store), count = 0, commits = 0;
    uint64_t now_us = commit_clock_us(request->engine), since_us = now_us;
    FOR_EACH_LINK(link, &((Followers *)state)->all) {
        const Follower *follower = OWNER_OF(link, Follower, link);
        count++;
        if (follower->after >= durable) continue;
        commits = MAX(commits, durable - follower->after);
        since_us = MIN(since_us, follower->level_at_us);
    }
    msgpack_pack_uint64(result_field(request, map, "backup_followers"), count);
    msgpack_pack_uint64(result_field(request, map, "backup_lag_commits"), commits);
    msgpack_pack_double(result_field(request, map, "backup_lag_seconds"), (double)(now_us - since_us) / 1e6);
}

static void on_close(Engine *engine, void *followers, Session *session) {
    Follower *follower = follower_of(followers, session);
    if (!follower) return;
    link_remove(&follower->link);
    byte_buffer_deinit(&follower->answer.data);
    free(follower);
}

/* A recovery that met damage may have taken commits away, so each mark is checked again. */
static Status recovered(Engine *engine, void *state, Error *error) {
    FOR_EACH_LINK(link, &((Followers *)state)->all) OWNER_OF(link, Follower, link)->has_answer = false;
    return STATUS_OK;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    link_init(&((Followers *)state)->all);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    if (((Followers *)state)->is_reading) end_reading(engine, state);
}

const Service follow_service = {.routes = ROUTES({.kind = REQUEST_FOLLOW, .run = handle_follow}),
                                .state_size = sizeof(Followers),
                                .start = start,
                                .stop = stop,
                                .work = work,
                                .is_due = is_due,
                                .recovered = recovered,
                                .on_close = on_close,
                                .stats = add_stats};
