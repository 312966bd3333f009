#include "server/engine/readers/held.h"

#include "server/engine/history/times.h"
#include "server/engine/params.h"
#include "server/engine/readers/growth.h"
#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    HOLDS_MAX = 4096,
    BEING_READ_MS = 1000 * BEING_READ_SECONDS,
    /* Each checkpoint's log is in memory once. Beyond the newest few, they share a part of the cache's size.
     */
    FREE_CHECKPOINTS = 2,
    CACHE_SHARE = 4,
};

typedef struct {
    Link link;
    Session *session;
    uint64_t commit;
    Snapshot *snapshot; /* NULL once it is lost */
    bool is_loading, was_durable;
    Error loss;
    uint64_t read_at_ms; /* 0 until it has been read */
} SnapshotHold;

typedef struct {
    Link all; /* the oldest first */
    size_t count;
    GrowthReview review;
    uint64_t lost;
    Link waiters;      /* reads as of a time, in the order of their commits */
    int64_t agreed_ns; /* the cluster has agreed on every commit up to this time */
} Holds;

typedef struct {
    uint64_t commit;
    int64_t time_ns;
} Waiter;

extern const Service snapshots_service;

#define HOLD_OF(list_link) OWNER_OF(list_link, SnapshotHold, link)

static void release(Holds *holds, SnapshotHold *hold) {
    snapshot_free(hold->snapshot);
    link_remove(&hold->link);
    free(hold);
    holds->count--;
}

/* The hold stays, so that its client can be told why, and can release it as usual. */
static void lose(Holds *holds, SnapshotHold *hold) {
    hold->was_durable = snapshot_is_ready(hold->snapshot);
    snapshot_free(hold->snapshot);
    hold->snapshot = NULL;
    holds->lost++;
}

/* ---- Reading as of a commit ---- */

/* A time must name the same commit whenever it is asked for, and history has only the agreed ones. */
Progress as_of_await_agreement(Request *request, const msgpack_object *as_of) {
    static const WaitType in_order = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    static const WaitType aside = {.is_brief = true, .keeps_params = true};
    Engine *engine = request->engine;
    Holds *holds = engine_service(engine, &snapshots_service);
    When when;
    if (when_read(as_of, "the option 'asOf'", &when, &request->error)) return PROGRESS_FAILED;
    if (!when.is_time || when.time_ns <= holds->agreed_ns || !request->session ||
        !time_awaits_agreement(engine, when.time_ns))
        return PROGRESS_DONE;
    *REQUEST_DATA(request, Waiter) = (Waiter){store_run_commit(engine->store), when.time_ns};
    return request_wait(request, request->session->blocked == BLOCKS_NONE ? &in_order : &aside,
                        &holds->waiters);
}

static bool has_agreed_waiter(Engine *engine, void *state) {
    const Link *waiters = &((Holds *)state)->waiters;
    return !link_is_alone(waiters) && !engine->current &&
           REQUEST_DATA(WAITING_REQUEST(waiters->next), Waiter)->commit <=
               store_durable_commit(engine->store);
}

static void resume_waiters(Engine *engine, Holds *holds) {
    while (has_agreed_waiter(engine, holds) && !engine_is_busy(engine)) {
        Request *request = WAITING_REQUEST(holds->waiters.next);
        holds->agreed_ns = MAX(holds->agreed_ns, REQUEST_DATA(request, Waiter)->time_ns);
        request_resume(request, request_start_again);
    }
}

/* A held snapshot comes first, as history may be off. One that was lost may still be in history. */
Status snapshot_as_of(Request *request, const msgpack_object *as_of, Snapshot **out) {
    Holds *holds = engine_service(request->engine, &snapshots_service);
    Error *error = &request->error;
    When when;
    if (when_read(as_of, "the option 'asOf'", &when, error)) return error->status;
    SnapshotHold *found = NULL, *lost = NULL;
    FOR_EACH_LINK(link, &holds->all) {
        SnapshotHold *hold = HOLD_OF(link);
        if (when.is_time || hold->commit != when.commit) continue;
        hold->read_at_ms = engine_now_ms(request->engine);
        *(hold->snapshot ? &found : &lost) = hold;
    }
    if (found) return snapshot_share(found->snapshot, out, error);
    /* After a recovery the number of a commit that was not durable may name another. */
    if (lost && !lost->was_durable) return (*error = lost->loss).status;
    Status status = snapshot_of_when(request->engine, when, out, error);
    return lost && status == ERR_GAP ? (*error = lost->loss).status : status;
}

/* ---- Requests ---- */

static void free_loader(ReadJob *job) {
    free(job);
}

/* A snapshot that is loaded keeps no log on the disk. If this fails,
 * its first read loads it. */
static void load_ahead(Engine *engine, Snapshot *snapshot) {
    Error ignored;
    ReadJob *job = malloc(sizeof *job);
    if (!job) return;
    *job = (ReadJob){.is_bound = true, .done = free_loader};
    if (snapshot_share(snapshot, &job->snapshot, &ignored) || readers_submit(engine, job, &ignored))
        free(job);
}

static Progress handle_snapshot(Request *request) {
    Engine *engine = request->engine;
    Holds *holds = request->service;
    size_t own = 0;
    FOR_EACH_LINK(link, &holds->all) own += HOLD_OF(link)->session == request->session;
    if (own >= engine->options.readers.max_snapshots)
        return request_fail(request, ERR_LIMIT,
                            "this connection holds its limit of %zu snapshots (--max-snapshots); release one",
                            own);
    if (holds->count >= HOLDS_MAX)
        return request_fail(request, ERR_LIMIT, "%d snapshots are held already; try again later", HOLDS_MAX);
    SnapshotHold *hold = calloc(1, sizeof *hold);
    if (!hold) return request_out_of_memory(request);
    hold->session = request->session;
    hold->commit = store_run_commit(engine->store);
    msgpack_pack_uint64(&request->packer, hold->commit);
    if (request->result.failed || snapshot_of_run(engine->store, &hold->snapshot, &request->error)) {
        free(hold);
        return request->error.status ? PROGRESS_FAILED : request_out_of_memory(request);
    }
    link_init(&hold->link);
    link_append(&holds->all, &hold->link);
    holds->count++;
    return PROGRESS_DONE;
}

static Progress handle_release(Request *request) {
    Holds *holds = request->service;
    uint64_t commit = request->params.ptr[0].via.u64;
    request->run.shows_commit = 0;
    FOR_EACH_LINK(link, &holds->all) {
        if (HOLD_OF(link)->session != request->session || HOLD_OF(link)->commit != commit) continue;
        release(holds, HOLD_OF(link));
        msgpack_pack_nil(&request->packer);
        return PROGRESS_DONE;
    }
    return request_fail(request, ERR_NOT_FOUND, "this connection holds no snapshot of commit %" PRIu64,
                        commit);
}

/* ---- The service ---- */

void held_snapshots_lose_all(Engine *engine, const Error *cause) {
    Holds *holds = engine_service(engine, &snapshots_service);
    FOR_EACH_LINK(link, &holds->all) {
        SnapshotHold *hold = HOLD_OF(link);
        if (!hold->snapshot) continue;
        error_set(&hold->loss, ERR_GAP,
                  "the snapshot of commit %" PRIu64 " was given up (%.300s); read afresh", hold->commit,
                  cause->message);
        lose(holds, hold);
    }
}

/* The memory that the holds of old checkpoints keep, counted from the newest down. */
typedef struct {
    uint64_t checkpoint, checkpoints, bytes;
} KeptMemory;

static Status judge_memory(KeptMemory *kept, const Engine *engine, SnapshotHold *hold, SnapshotCost cost) {
    if (cost.memory_bytes == 0) return STATUS_OK;
    if (kept->checkpoints == 0 || cost.checkpoint != kept->checkpoint)
        *kept = (KeptMemory){cost.checkpoint, kept->checkpoints + 1, kept->bytes + cost.memory_bytes};
    if (kept->checkpoints <= FREE_CHECKPOINTS || kept->bytes <= engine->options.vm.cache_bytes / CACHE_SHARE)
        return STATUS_OK;
    return error_set(&hold->loss, ERR_GAP,
                     "the snapshot of commit %" PRIu64
                     " was given up, because it and the later ones took over a quarter of --cache; read "
                     "afresh, and hold fewer",
                     hold->commit);
}

static bool review(Engine *engine, void *state) {
    Holds *holds = state;
    resume_waiters(engine, holds);
    if (LIKELY(holds->count == 0) || !growth_review_begin(&holds->review, engine)) return false;
    KeptMemory kept = {0};
    for (Link *link = holds->all.previous; link != &holds->all; link = link->previous) {
        SnapshotHold *hold = HOLD_OF(link);
        if (!hold->snapshot) continue;
        bool is_being_read = hold->read_at_ms && engine_now_ms(engine) < hold->read_at_ms + BEING_READ_MS;
        SnapshotCost cost = snapshot_cost(hold->snapshot);
        if (growth_judge(&holds->review, hold->snapshot, is_being_read, &hold->loss) ||
            judge_memory(&kept, engine, hold, cost)) {
            lose(holds, hold);
        } else if (cost.keeps_log && !hold->is_loading) {
            hold->is_loading = true;
            load_ahead(engine, hold->snapshot);
        }
    }
    return false;
}

static void on_close(Engine *engine, void *state, Session *session) {
    Holds *holds = state;
    FOR_EACH_LINK(link, &holds->all) {
        if (HOLD_OF(link)->session == session) release(holds, HOLD_OF(link));
    }
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    const Holds *holds = state;
    uint64_t live = 0, bytes = 0;
    FOR_EACH_LINK(link, &holds->all) {
        Snapshot *snapshot = HOLD_OF(link)->snapshot;
        if (snapshot && live++ == 0) bytes = snapshot_cost(snapshot).file_bytes;
    }
    msgpack_pack_uint64(result_field(request, map, "snapshots"), live);
    msgpack_pack_uint64(result_field(request, map, "snapshot_bytes"), bytes);
    msgpack_pack_uint64(result_field(request, map, "snapshots_lost"), holds->lost);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    link_init(&((Holds *)state)->all);
    link_init(&((Holds *)state)->waiters);
    return STATUS_OK;
}

const Service snapshots_service = {.routes = ROUTES({.kind = REQUEST_SNAPSHOT, .run = handle_snapshot},
                                                    {.kind = REQUEST_RELEASE, .run = handle_release}),
                                   .state_size = sizeof(Holds),
                                   .start = start,
                                   .work = review,
                                   .is_due = has_agreed_waiter,
                                   .on_close = on_close,
                                   .stats = add_stats};
