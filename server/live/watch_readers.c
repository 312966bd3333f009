/* Running expensive watches on readers. */
#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"
#include "server/live/watch_internal.h"

typedef struct ReaderRun {
    ReadJob job;
    Watches *watches;
    Watch *watch; /* NULL once it is no longer wanted */
    Lane *lane;
    Link link;
    Footprint writes; /* since the job's snapshot */

    /* The reader's thread has these until the job is done. */
    Reading reading;
    int64_t used_ns; /* of processor time */
    bool must_be_quick, was_too_slow;
} ReaderRun;

/* ---- On the reader's thread ---- */

static Progress advance(Request *request) {
    ReaderRun *run = OWNER_OF(request->service, ReaderRun, job);
    Environment *environment = engine_environment(request->engine);
    int64_t started_ns = environment_processor_ns(environment);
    run->was_too_slow = run->must_be_quick && (run->used_ns > QUICK_NS || run->job.starts > 1);
    if (run->was_too_slow) return request_fail(request, ERR_BUDGET, "the watch goes on among the slow ones");
    Progress progress = reading_advance(&run->reading, request);
    if (progress != PROGRESS_PAUSED) footprint_settle(&run->reading.reads);
    run->used_ns += environment_processor_ns(environment) - started_ns;
    return progress;
}

/* ---- On the loop ---- */

void watches_note_write(Watches *watches, const Access *write) {
    FOR_EACH_LINK(link, &watches->reader_runs)
    footprint_add_write(&OWNER_OF(link, ReaderRun, link)->writes, write);
}

void watch_overtake_reader(Watch *watch) {
    if (watch->reader_run) watch->reader_run->writes.has_everything = true;
}

void watch_cancel_reader(Watch *watch) {
    ReaderRun *run = watch->reader_run;
    if (!run) return;
    readers_cancel(&run->job, &request_cancelled);
    run->watch = NULL;
    watch->reader_run = NULL;
}

/* The cause may pass, as when the job lost its snapshot, so only a second time in a row is an error. */
static void take_stop(Watches *watches, Watch *watch, const Error *error) {
    if (!watch->was_stopped) {
        watch->was_stopped = true;
        watch_retry(watches, watch);
        return;
    }
    ByteBuffer packed = {0};
    msgpack_packer packer = byte_buffer_packer(&packed);
    pack_error(&packer, watches->engine, error->status, bytes_of(error->message), 0);
    watch_conclude(watches, watch, &(Reading){.is_unreadable = true}, false);
    if (packed.failed)
        watch_cut_off(watch);
    else
        watch_publish(watches, watch, (Outcome){.commit = store_run_commit(watches->engine->store)},
                      byte_buffer_bytes(&packed));
    byte_buffer_deinit(&packed);
}

static void take_result(Watches *watches, Watch *watch, ReaderRun *run) {
    const ReadJob *job = &run->job;
    int64_t leave_after_ns = (int64_t)watches->engine->options.readers.leave_after_ms * NS_PER_MS;
    watch->was_stopped = false;
    watch->cost = run->used_ns > QUICK_NS / 2         ? COST_SLOW
                  : run->used_ns > leave_after_ns / 2 ? COST_QUICK
                                                      : COST_CHEAP;
    footprint_settle(&run->writes);
    watch_conclude(watches, watch, &run->reading, footprints_meet(&run->reading.reads, &run->writes));
    Outcome outcome = {.commit = job->commit,
                       .succeeded = job->outcome == READ_SUCCEEDED,
                       .is_volatile = run->reading.is_volatile};
    watch_publish(watches, watch, outcome, byte_buffer_bytes(&job->result));
}

static void take_outcome(Watches *watches, Watch *watch, ReaderRun *run) {
    const ReadJob *job = &run->job;
    const Error *stop = read_job_stop_cause(job);
    if (stop) {
        take_stop(watches, watch, stop);
    } else if (run->was_too_slow) {
        watch->cost = COST_SLOW;
        watch_move_to_reader(watches, watch);
    } else if (run->reading.must_wait) {
        watch_conclude(watches, watch, &run->reading, false);
    } else if (job->outcome == READ_NEEDS_MIGRATION) {
        watch_conclude(watches, watch, &(Reading){.must_wait = true, .awaited_class = job->awaited_class},
                       false);
    } else if (job->outcome == READ_NEEDS_LOOP) {
        watch->needs_loop = true;
        watch_retry(watches, watch);
    } else {
        take_result(watches, watch, run);
    }
}

static void free_run(ReaderRun *run) {
    footprint_deinit(&run->reading.reads);
    footprint_deinit(&run->writes);
    byte_buffer_deinit(&run->job.result);
    free(run);
}

static void end_run(ReadJob *job) {
    ReaderRun *run = OWNER_OF(job, ReaderRun, job);
    Watches *watches = run->watches;
    link_remove(&run->link);
    run->lane->running_count--;
    if (run->watch) {
        watches_spread_staleness(watches);
        run->watch->reader_run = NULL;
        take_outcome(watches, run->watch, run);
        watch_release(watches, run->watch);
    }
    free_run(run);
}

static Status submit(Watches *watches, Watch *watch, Lane *lane, Error *error) {
    ReaderRun *run = malloc(sizeof *run);
    if (!run) return store_out_of_memory(error);
    *run = (ReaderRun){
        .job = {.handler = advance, .kind = REQUEST_WATCH, .login = watch->identity.login, .done = end_run},
        .watches = watches,
        .watch = watch,
        .lane = lane,
        .writes = {.seed = watches->seed},
        .reading = watches_new_reading(watches),
        .must_be_quick = watch->cost != COST_SLOW};
    msgpack_packer packer = byte_buffer_packer(&run->job.params);
    msgpack_pack_array(&packer, 1);
    byte_buffer_append(&run->job.params, watch->op, watch->op_size);
    if (readers_submit(watches->engine, &run->job, error)) {
        free_run(run);
        return error->status;
    }
    link_init(&run->link);
    link_append(&watches->reader_runs, &run->link);
    lane->running_count++;
    watch->reader_run = run;
    return STATUS_OK;
}

void watch_start_reader(Watches *watches, Watch *watch, Lane *lane) {
    Error error;
    if (!submit(watches, watch, lane, &error)) return;
    take_stop(watches, watch, &error);
    watch_release(watches, watch);
}
