/* The readers and the queue of their jobs (readers.h). A job is in one of these places:
 *
 *     queued    -> running     once its snapshot is ready, and a thread of its kind is free
 *     running   -> queued      if it starts over, or turns out long while no patient thread is free
 *     either    -> finished    with an outcome, or because it was stopped
 *     finished  -> its owner's `done`
 *
 * There are as many quick threads as patient ones, and a reader for each. A job keeps its reader when it
 * changes threads.
 *
 * The lowest priority is meant to give way to the loop. But it also gives way to every other program, and on
 * a busy machine a read would never end. So when a patient thread starves and the loop is not the cause,
 * relief threads of normal priority stand in for the patient ones for a while. */
#include "core/base/reserve.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/readers/drafts.h"
#include "server/engine/readers/growth.h"
#include "server/engine/readers/held.h"
#include "server/engine/readers/reader.h"
#include "server/engine/reply.h"

#include <assert.h>

enum { KEPT_IDLE_SECONDS = 10, KEPT_INDEX_SECONDS = 60 };

/* A slice has starved if it took this many times its processor time. The relief then lasts this many times as
 * long as the slice took. */
enum { STARVED_FACTOR = 4, RELIEF_FACTOR = 20 };
#define STARVED_AFTER_NS (20 * SLICE_NS)

/* The ids of a read's scratch objects. They are far above those of stored objects, differ from one job to the
 * next, and are exact as doubles. */
enum { SCRATCH_SHIFT = 52, SCRATCH_RUN_SHIFT = 32 };

typedef struct {
    Reader own;
    Reader *reader;     /* its own, or that of its job's draft */
    Worker worker;      /* while it has a job */
    bool served_a_hold; /* its last job was bound, so that another at that commit is likely */
    unsigned idle_seconds;
    /* When its slice was started: the time, and how much the loop's requests had taken. */
    int64_t started_ns, loop_before_ns;
} Seat;

typedef struct {
    Engine *engine;
    Seat *seats;
    size_t seat_count, running_count;
    bool is_taken[WORKER_COUNT];
    Link queued, finished;
    GrowthReview review;
    int64_t relief_until_ns;
    uint64_t submitted, starts, lost;
    unsigned idle_seconds, reserve_releases;
} Pool;

extern const Service readers_service;

#define FOR_EACH_SEAT(seat, pool)                                                                            \
    for (Seat * (seat) = (pool)->seats; (seat) < (pool)->seats + (pool)->seat_count; (seat)++)

#define JOB_OF(list_link) OWNER_OF(list_link, ReadJob, link)

/* ---- Submitting ---- */

void read_job_set_params(ReadJob *job, msgpack_object_array params) {
    msgpack_packer packer = byte_buffer_packer(&job->params);
    msgpack_pack_object(&packer, (msgpack_object){.type = MSGPACK_OBJECT_ARRAY, .via.array = params});
}

static void free_inputs(ReadJob *job) {
    if (!job->draft) snapshot_free(job->snapshot);
    job->snapshot = NULL;
    byte_buffer_deinit(&job->params);
    byte_buffer_deinit(&job->given);
}

/* Behind the user's own jobs, but ahead of the later rounds of others. */
static void enqueue(Pool *pool, ReadJob *job) {
    Link *queue = &pool->queued, *before = queue->previous;
    while (before != queue && strcmp(JOB_OF(before)->login.user, job->login.user) != 0)
        before = before->previous;
    job->round = before != queue        ? JOB_OF(before)->round + 1
                 : link_is_alone(queue) ? 0
                                        : JOB_OF(queue->next)->round;
    while (before->next != queue && JOB_OF(before->next)->round <= job->round) before = before->next;
    link_append(before->next, &job->link);
}

Status readers_submit(Engine *engine, ReadJob *job, Error *error) {
    Pool *pool = engine_service(engine, &readers_service);
    Status status = job->params.failed ? store_out_of_memory(error) : STATUS_OK;
    if (!status && !job->snapshot) status = snapshot_of_run(engine->store, &job->snapshot, error);
    if (status) {
        free_inputs(job);
        return status;
    }
    job->login = login_copy(&job->login);
    job->commit = snapshot_commit(job->snapshot);
    if (!job->budget_ms) job->budget_ms = engine->options.vm.budget_ms;
    job->may_wait = !job->is_bound && !store_is_full(engine->store);
    job->outcome = READ_SUCCEEDED;
    job->is_long = job->has_only_updated = false;
    job->is_stopped = false;
    job->starts = 0;
    job->secret = engine->secret;
    link_init(&job->link);
    enqueue(pool, job);
    pool->submitted += job->handler != NULL;
    pool->idle_seconds = 0;
    return STATUS_OK;
}

void readers_cancel(ReadJob *job, const Error *cause) {
    if (job->is_stopped) return;
    job->stop_cause = *cause;
    job->is_stopped = true;
}

/* ---- Running ---- */

/* WORKER_COUNT if all of that kind are taken. */
static Worker free_worker(const Pool *pool, bool is_long) {
    Worker first = is_long ? WORKER_FIRST_PATIENT : WORKER_FIRST_QUICK;
    for (Worker worker = first; worker < first + pool->seat_count / 2; worker++)
        if (!pool->is_taken[worker]) return worker;
    return WORKER_COUNT;
}

static unsigned fitness(const Seat *seat, const ReadJob *job) {
    enum { FOR_ANOTHER_HOLD = 1, EMPTY = KEPT_IDLE_SECONDS + 2, OUTDATED, WARM };
    if (seat->reader->job) return 0;
    if (!seat->reader->engine) return EMPTY;
    if (seat->reader->commit == job->commit) return WARM;
    return seat->served_a_hold ? FOR_ANOTHER_HOLD + seat->idle_seconds : OUTDATED;
}

static Seat *best_seat(const Pool *pool, const ReadJob *job) {
    Seat *best = pool->seats;
    FOR_EACH_SEAT(seat, pool) {
        if (fitness(seat, job) > fitness(best, job)) best = seat;
    }
    assert(!best->reader->job);
    return best;
}

static void vacate(Pool *pool, Seat *seat, Link *list) {
    if (list == &pool->queued)
        enqueue(pool, seat->reader->job);
    else
        link_append(list, &seat->reader->job->link);
    seat->reader->job = NULL;
    seat->reader = &seat->own;
    pool->running_count--;
}

static void run_on(Pool *pool, Seat *seat, Worker worker) {
    Disk *disk = store_disk(pool->engine->store);
    seat->started_ns = engine_read_clock(pool->engine);
    seat->loop_before_ns = pool->engine->stats.request_ns;
    bool is_relieved = worker >= WORKER_FIRST_PATIENT && seat->started_ns < pool->relief_until_ns;
    Worker thread = is_relieved ? worker - WORKER_FIRST_PATIENT + WORKER_FIRST_RELIEF : worker;
    int code = disk->hire(disk, thread);
    if (code) {
        ReadJob *job = seat->reader->job;
        error_set(&job->error, ERR_LIMIT,
                  "cannot start a thread for a reader, perhaps for want of memory: %s", strerror(code));
        read_job_cannot_start(job);
        reader_undo(seat->reader);
        vacate(pool, seat, &pool->finished);
        return;
    }
    seat->worker = worker;
    pool->is_taken[worker] = true;
    disk->start(disk, thread, &seat->reader->slice);
}

static void start_job(Pool *pool, ReadJob *job, Worker worker) {
    Seat *seat = best_seat(pool, job);
    Reader *reader = seat->reader = job->draft ? job->draft : &seat->own;
    link_remove(&job->link);
    pool->running_count++;
    if (!job->draft) {
        seat->served_a_hold = job->is_bound;
        seat->idle_seconds = 0;
    }
    reader->job = job;
    reader->timer_clock = pool->engine->vm->timer_clock;
    Oid first = (Oid)1 << SCRATCH_SHIFT;
    reader->first_scratch_id = first + (pool->starts++ << SCRATCH_RUN_SHIFT) % first;
    run_on(pool, seat, worker);
}

static bool can_start(const Pool *pool, const ReadJob *job) {
    return snapshot_is_ready(job->snapshot) && free_worker(pool, job->is_long) != WORKER_COUNT;
}

static void start_queued(Pool *pool) {
    FOR_EACH_LINK(link, &pool->queued) {
        ReadJob *job = JOB_OF(link);
        if (job->is_stopped) {
            link_remove(link);
            link_append(&pool->finished, link);
        } else if (can_start(pool, job)) {
            start_job(pool, job, free_worker(pool, job->is_long));
        }
    }
}

static void end_slice(Pool *pool, Seat *seat) {
    Reader *reader = seat->reader;
    pool->is_taken[seat->worker] = false;
    if (reader->job->print && (reader->printed.size > 0 || reader->printed.failed))
        reader->job->print(reader->job, &reader->printed);
    byte_buffer_deinit(&reader->printed);
}

static void note_starving(Pool *pool, const Seat *seat) {
    const Reader *reader = seat->reader;
    int64_t took_ns = reader->slice_ended_ns - seat->started_ns;
    int64_t loop_ns = pool->engine->stats.request_ns - seat->loop_before_ns;
    bool was_patient = seat->worker >= WORKER_FIRST_PATIENT && seat->started_ns >= pool->relief_until_ns;
    if (was_patient && took_ns > STARVED_AFTER_NS && took_ns > STARVED_FACTOR * reader->slice_used_ns &&
        2 * loop_ns < took_ns)
        pool->relief_until_ns = pool->engine->turn.now_ns + RELIEF_FACTOR * took_ns;
}

static void collect(Pool *pool, Seat *seat) {
    Reader *reader = seat->reader;
    ReadJob *job = reader->job;
    end_slice(pool, seat);
    note_starving(pool, seat);
    if (reader->slice_end == SLICE_IS_LAST) {
        vacate(pool, seat, &pool->finished);
        return;
    }
    job->is_long |= reader->slice_end == SLICE_STARTS_OVER || reader->budget.used_ns > QUICK_NS;
    Worker worker = free_worker(pool, job->is_long);
    if (reader->slice_end == SLICE_GOES_ON && worker != WORKER_COUNT) {
        run_on(pool, seat, worker);
        return;
    }
    reader_undo(reader);
    vacate(pool, seat, &pool->queued);
}

static bool has_ended_slice(Seat *seat) {
    return seat->reader->job && job_is_done(&seat->reader->slice);
}

/* ---- Finishing ---- */

static void deliver(Pool *pool, ReadJob *job) {
    link_remove(&job->link);
    if (job->is_stopped && job->outcome != READ_FAILED) {
        job->outcome = READ_STOPPED;
        job->error = job->stop_cause;
    }
    for (size_t at = 0; job->outcome == READ_SUCCEEDED && at < job->given.size; at += sizeof(Oid)) {
        Oid oid;
        memcpy(&oid, job->given.data + at, sizeof oid);
        garbage_touch(pool->engine->garbage, oid);
    }
    free_inputs(job);
    Login login = job->login;
    job->done(job);
    login_clear(&login);
}

static void for_each_job(Pool *pool, void (*visit)(Pool *pool, ReadJob *job, const Error *cause),
                         const Error *cause) {
    FOR_EACH_LINK(link, &pool->queued) visit(pool, JOB_OF(link), cause);
    FOR_EACH_SEAT(seat, pool) {
        if (seat->reader->job) visit(pool, seat->reader->job, cause);
    }
}

static void stop_job(Pool *pool, ReadJob *job, const Error *cause) {
    readers_cancel(job, cause);
}

static void stop_if_outgrown(Pool *pool, ReadJob *job, const Error *unused) {
    Error error;
    if (job->is_stopped || !growth_judge(&pool->review, job->snapshot, true, &error)) return;
    readers_cancel(job, &error);
    pool->lost++;
}

void readers_drop_all(Engine *engine, const Error *cause) {
    Pool *pool = engine_service(engine, &readers_service);
    Disk *disk = store_disk(engine->store);
    for_each_job(pool, stop_job, cause);
    FOR_EACH_SEAT(seat, pool) {
        if (seat->reader->job) {
            disk->wait(disk, &seat->reader->slice);
            end_slice(pool, seat);
        }
        /* After a recovery the same number may name another commit. */
        reader_drop_engine(seat->reader);
        if (seat->reader->job) vacate(pool, seat, &pool->finished);
        reader_drop_engine(&seat->own);
    }
    start_queued(pool);
    while (!link_is_alone(&pool->finished)) {
        ReadJob *job = JOB_OF(pool->finished.next);
        readers_cancel(job, cause);
        job->outcome = READ_STOPPED;
        deliver(pool, job);
    }
    drafts_drop_all(engine);
    held_snapshots_lose_all(engine, cause);
}

/* ---- The service ---- */

static bool is_idle(const Pool *pool) {
    return pool->running_count == 0 && link_is_alone(&pool->queued) && link_is_alone(&pool->finished);
}

/* No reply of a cluster waits for the node's own log, so that is synced only now and then. */
static void hurry_sync(Engine *engine, const Pool *pool) {
    bool is_replicated = engine->outboxes.round != 0 || engine->replica.is_follower;
    Error ignored; /* the end of the turn finds the store broken */
    if (is_replicated && !link_is_alone(&pool->queued) &&
        !snapshot_is_ready(JOB_OF(pool->queued.previous)->snapshot) && store_sync(engine->store, &ignored))
        return;
}

/* When the system refuses memory, what is kept only for speed goes first. */
static void give_memory_back(Pool *pool) {
    pool->reserve_releases = reserve_releases;
    FOR_EACH_SEAT(seat, pool) reader_drop_engine(seat->reader);
    drafts_drop_all(pool->engine);
    store_drop_log_index(pool->engine->store);
}

static bool work(Engine *engine, void *state) {
    Pool *pool = state;
    if (UNLIKELY(pool->reserve_releases != reserve_releases) && is_idle(pool)) give_memory_back(pool);
    if (LIKELY(is_idle(pool))) return false;
    if (growth_review_begin(&pool->review, engine)) for_each_job(pool, stop_if_outgrown, NULL);
    FOR_EACH_SEAT(seat, pool) {
        if (has_ended_slice(seat)) collect(pool, seat);
    }
    hurry_sync(engine, pool);
    start_queued(pool);
    while (!link_is_alone(&pool->finished) && !engine_is_busy(engine))
        deliver(pool, JOB_OF(pool->finished.next));
    return false;
}

static bool is_due(Engine *engine, void *state) {
    Pool *pool = state;
    if (LIKELY(is_idle(pool))) return false;
    FOR_EACH_SEAT(seat, pool) {
        if (has_ended_slice(seat)) return true;
    }
    FOR_EACH_LINK(link, &pool->queued) {
        if (JOB_OF(link)->is_stopped || can_start(pool, JOB_OF(link))) return true;
    }
    return !link_is_alone(&pool->finished);
}

static void tick(Engine *engine, void *state) {
    Pool *pool = state;
    FOR_EACH_SEAT(seat, pool) {
        if (!seat->reader->job && seat->reader->engine && ++seat->idle_seconds > KEPT_IDLE_SECONDS)
            reader_drop_engine(seat->reader);
    }
    if (is_idle(pool) && ++pool->idle_seconds == KEPT_INDEX_SECONDS) store_drop_log_index(engine->store);
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    const Pool *pool = state;
    size_t queued = 0;
    FOR_EACH_LINK(link, &pool->queued) queued++;
    msgpack_pack_uint64(result_field(request, map, "readers"), pool->seat_count / 2);
    msgpack_pack_uint64(result_field(request, map, "reads_running"), pool->running_count);
    msgpack_pack_uint64(result_field(request, map, "reads_queued"), queued);
    msgpack_pack_uint64(result_field(request, map, "reader_runs"), pool->submitted);
    msgpack_pack_uint64(result_field(request, map, "reads_outgrown"), pool->lost);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    Pool *pool = state;
    assert(engine->options.readers.count > 0);
    assert(engine->options.readers.count <= READ_WORKERS_MAX);
    pool->engine = engine;
    link_init(&pool->queued);
    link_init(&pool->finished);
    pool->seats = calloc(2 * engine->options.readers.count, sizeof *pool->seats);
    if (!pool->seats) return store_out_of_memory(error);
    pool->seat_count = 2 * engine->options.readers.count;
    FOR_EACH_SEAT(seat, pool) {
        seat->reader = &seat->own;
        reader_init(&seat->own, engine);
    }
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    Pool *pool = state;
    assert(is_idle(pool));
    free(pool->seats);
}

const Service readers_service = {.state_size = sizeof(Pool),
                                 .start = start,
                                 .stop = stop,
                                 .work = work,
                                 .is_due = is_due,
                                 .tick = tick,
                                 .stats = add_stats};
