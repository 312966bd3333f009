/* Keeping history and forgetting it: tells the store the age clock, adds to `stats`, and serves `forget`.
 *
 * A `forget` is FINDING while it waits for the commits before it and turns its time into a commit, and then
 * FORGETTING. One runs at a time, and once it has begun it goes on without its client.
 *
 * A cluster's leader also commits an order to forget, which each node carries out with no client. */
#include "core/base/byte_order.h"
#include "server/engine/engine.h"
#include "server/engine/history/times.h"
#include "server/engine/reply.h"
#include "server/engine/tools/full_scan.h"
#include "store/disk/disk.h"
#include "store/history/forget.h"

#include <inttypes.h>
#include <sys/param.h>

#define ORDER_KEY "history/forget"

enum { ORDER_SIZE = 9, MSGPACK_UINT64 = 0xcf, REST_TICKS_MAX = 64 };

/* A client's "now" may be this far ahead of the server's clock. A later time is a mistake, which would cost
 * all of history. */
#define CLIENT_LEAD_NS (60 * NS_PER_SECOND)

typedef struct {
    enum { IDLE, FINDING, FORGETTING } state;
    Request *request;                /* NULL once it has been abandoned */
    bool is_ordered;                 /* by the leader, and so it has no request */
    unsigned rest_ticks, ticks_left; /* before an order that has failed is tried again */
    When before;
    uint64_t needed; /* the commit that must be durable */

    /* For history's thread. */
    Job search;
    HistoryReader *reader; /* set while the search runs */
    Error failure;
    FullScan scan;
    FullScanStatus progress;
} Keeping;

/* ---- On history's thread ---- */

static void find_commit(void *context) {
    Keeping *keeping = context;
    When *before = &keeping->before;
    Status status = history_commit_at(keeping->reader, before->time_ns, &before->commit, &keeping->failure);
    /* History has nothing that old, but the log's files may have. */
    if (status == ERR_GAP) before->commit = history_oldest(keeping->reader);
    keeping->failure.status = status == ERR_GAP ? STATUS_OK : status;
    before->is_time = false;
}

static Status open_scan(void *context, Snapshot *snapshot, Error *error) {
    Keeping *keeping = context;
    return full_scan_open(&keeping->scan, snapshot, &keeping->progress, NULL, false, error);
}

static Status merge_record(void *context, Oid oid, Bytes *record, Error *error) {
    FullScan *scan = &((Keeping *)context)->scan;
    snapshot_let_go(scan->snapshot);
    full_scan_safepoint(scan);
    /* The scan loads a built-in that it cannot read as a new one. */
    if (scan->failure.status) return (*error = scan->failure).status;
    return full_scan_record(scan, oid, record, error);
}

static void close_scan(void *context) {
    full_scan_close(&((Keeping *)context)->scan);
}

/* ---- A cluster's order ---- */

/* The commit before which every node is to forget; 0 if there is no order, or it cannot be read. */
static uint64_t read_order(Store *store) {
    Bytes value;
    Error ignored;
    if (store_system_get(store, bytes_of(ORDER_KEY), &value, &ignored) || value.size != ORDER_SIZE) return 0;
    return load_be64(value.data + 1);
}

static Status give_order(Engine *engine, uint64_t commit, Error *error) {
    char value[ORDER_SIZE] = {(char)MSGPACK_UINT64};
    if (commit <= read_order(engine->store)) return STATUS_OK;
    save_be64(value + 1, commit);
    if (store_system_put(engine->store, bytes_of(ORDER_KEY), (Bytes){value, sizeof value}, error))
        return error->status;
    store_note_collection(engine->store); /* forgetting makes room, so a full disk must not refuse it */
    return engine_commit_as(engine, &(Author){.verb = bytes_of("forget")}, error);
}

static void heed_order(Engine *engine, Keeping *keeping) {
    if (keeping->state != IDLE || (keeping->ticks_left && --keeping->ticks_left)) return;
    uint64_t commit = read_order(engine->store);
    if (commit <= forget_last_commit(engine->store) || commit > store_run_commit(engine->store)) return;
    *keeping = (Keeping){.state = FINDING,
                         .is_ordered = true,
                         .rest_ticks = keeping->rest_ticks,
                         .before.commit = commit,
                         .needed = commit};
}

/* ---- `forget` ---- */

static void abandon(Request *request) {
    ((Keeping *)request->service)->request = NULL;
}

static Progress handle_forget(Request *request) {
    static const WaitType for_files = {.is_brief = true, .abandon = abandon};
    Keeping *keeping = request->service;
    uint64_t last = store_run_commit(request->engine->store);
    When before;
    if (when_read(&request->params.ptr[0], "forget: before", &before, &request->error))
        return PROGRESS_FAILED;
    if (!before.is_time && before.commit > last)
        return request_fail(request, ERR_GAP, "there is no commit %" PRIu64 "; the last is %" PRIu64,
                            before.commit, last);
    Engine *engine = request->engine;
    if (before.is_time && before.time_ns > engine->clock.last_commit_ns &&
        before.time_ns - CLIENT_LEAD_NS > clock_reading_ns(&engine->clock, engine_read_clock(engine)))
        return request_fail(request, ERR_GAP,
                            "that time is still in the future, by the server's clock; nothing was forgotten");
    if (keeping->state != IDLE) return request_fail(request, ERR_CONFLICT, "another `forget` is running");
    Progress progress = request_wait(request, &for_files, NULL);
    if (progress == PROGRESS_WAITING)
        *keeping = (Keeping){.state = FINDING, .request = request, .before = before, .needed = last};
    return progress;
}

static void conclude(Engine *engine, Keeping *keeping, const Error *outcome) {
    Request *request = keeping->request;
    uint64_t oldest = history_stats(engine->store).oldest;
    keeping->state = IDLE;
    keeping->request = NULL;
    if (!outcome->status) engine_log(engine, "history is forgotten before commit %" PRIu64, oldest);
    if (outcome->status && keeping->is_ordered)
        engine_log(engine, "cannot forget as the leader has asked, and will try again: %s", outcome->message);
    keeping->ticks_left = keeping->rest_ticks =
        outcome->status ? MIN(2 * keeping->rest_ticks + 1, REST_TICKS_MAX) : 0;
    if (!request) return;
    if (outcome->status) {
        request_refuse(request, outcome);
        return;
    }
    msgpack_pack_map(&request->packer, 1);
    wire_pack_text(&request->packer, "oldest");
    msgpack_pack_uint64(&request->packer, oldest);
    request_answer_result(request, true);
}

static void end_search(Engine *engine, Keeping *keeping) {
    history_end_job(engine->store, &keeping->search);
    history_reader_free(keeping->reader);
    keeping->reader = NULL;
}

static bool is_abandoned(const Keeping *keeping) {
    return !keeping->request && !keeping->is_ordered;
}

static Status find(Engine *engine, Keeping *keeping, Error *error) {
    if (keeping->reader) end_search(engine, keeping);
    if (keeping->failure.status) return (*error = keeping->failure).status;
    if (is_abandoned(keeping)) return (*error = request_cancelled).status;
    if (keeping->before.is_time) {
        if (history_reader_new(engine->store, &keeping->reader, error)) return error->status;
        keeping->search = (Job){.run = find_commit, .context = keeping};
        history_start_job(engine->store, &keeping->search);
        return STATUS_OK;
    }
    RecordMerger merger = {keeping, open_scan, merge_record, close_scan};
    if (forget_begin(engine->store, keeping->before.commit, &merger, error)) return error->status;
    /* Nobody is there to choose a later commit, and the other nodes have that history. */
    if (keeping->is_ordered) forget_insist(engine->store);
    if (engine->options.store.is_node && !keeping->is_ordered &&
        give_order(engine, keeping->before.commit, error)) {
        forget_cancel(engine->store);
        return error->status;
    }
    keeping->state = FORGETTING;
    return STATUS_OK;
}

static bool is_due(Engine *engine, void *state) {
    Keeping *keeping = state;
    if (keeping->state != FINDING) return keeping->state == FORGETTING && forget_is_due(engine->store);
    if (keeping->reader) return job_is_done(&keeping->search);
    return is_abandoned(keeping) ||
           (keeping->needed <= store_durable_commit(engine->store) && !history_is_busy(engine->store));
}

static bool work(Engine *engine, void *state) {
    Keeping *keeping = state;
    if (LIKELY(!is_due(engine, state))) return false;
    Error outcome;
    if (keeping->state == FINDING ? find(engine, keeping, &outcome) != STATUS_OK
                                  : forget_step(engine->store, &outcome))
        conclude(engine, keeping, &outcome);
    return true; /* the store may have a sweep to begin */
}

/* ---- The service ---- */

static void tick(Engine *engine, void *state) {
    history_tick(engine->store, (uint64_t)clock_age_ns(engine));
    if (engine->options.store.is_node) heed_order(engine, state);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    tick(engine, state);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    end_search(engine, state);
    forget_cancel(engine->store);
}

/* How long before the commit clock's present the oldest commit was made. */
static double reach_seconds(Engine *engine, const HistoryStats *history) {
    int64_t oldest_ns = (int64_t)history->oldest_time_us * 1000;
    int64_t now_ns = clock_reading_ns(&engine->clock, engine->turn.now_ns);
    Error ignored; /* the time then stays as it was stamped */
    if (oldest_ns &&
        clock_correct_time(system_space_of(engine->store), history->oldest, &oldest_ns, &ignored))
        oldest_ns = (int64_t)history->oldest_time_us * 1000;
    return oldest_ns && oldest_ns < now_ns ? (double)(now_ns - oldest_ns) / NS_PER_SECOND : 0;
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    HistoryStats history = history_stats(request->engine->store);
    msgpack_pack_uint64(result_field(request, map, "history_oldest_commit"), history.oldest);
    msgpack_pack_double(result_field(request, map, "history_seconds"),
                        reach_seconds(request->engine, &history));
    msgpack_pack_uint64(result_field(request, map, "history_bytes"), history.bytes);
    msgpack_pack_uint64(result_field(request, map, "history_limit_bytes"), history.limit_bytes);
    msgpack_pack_uint64(result_field(request, map, "history_files"), history.files);
    msgpack_pack_int(result_field(request, map, "history_damaged"), history.is_damaged);
    if (request->engine->options.store.is_node)
        msgpack_pack_uint64(result_field(request, map, "history_forgotten_before"),
                            forget_last_commit(request->engine->store));
}

const Service keeping_service = {.routes = ROUTES({.kind = REQUEST_FORGET, .run = handle_forget}),
                                 .state_size = sizeof(Keeping),
                                 .start = start,
                                 .stop = stop,
                                 .work = work,
                                 .is_due = is_due,
                                 .tick = tick,
                                 .stats = add_stats};
