#include "server/engine/readers/reader.h"

#include "core/class/background.h"
#include "core/record/commit.h"
#include "server/engine/garbage/tombstones.h"
#include "server/engine/ops/txn.h"
#include "server/engine/reply.h"
#include "server/engine/request_internal.h"

#include <inttypes.h>

enum {
    /* What a read earns for each entity that it reaches for the first time. A part of a collection stands for
     * its items, which may be a byte each. */
    NS_PER_OBJECT = 30000,
    NS_PER_BYTE_OF_PART = 2000,
    /* It may spend this many times as much right away, on heavy work for each row, but cannot save that up
     * for a loop that reaches nothing new. */
    EXCUSED_FACTOR = 32,
    /* A primitive cannot be paused to change threads, so after this many times QUICK_NS its job starts over.
     */
    OVERSTAY_FACTOR = 10,
    WARM_SPEEDUP = 4, /* about how much quicker the loop may be, with its cache */
};

/* How often the loop hears from a job, and so sends what it has printed. */
#define READER_SLICE_NS (25 * SLICE_NS)

/* ---- Records ---- */

static void reach(ReadBudget *budget, Oid oid, int64_t worth_ns) {
    uint64_t count = budget->loaded.count;
    Error ignored; /* without memory to tell whether the entity is new, it earns nothing */
    if (!id_set_add(&budget->loaded, oid, &ignored) && budget->loaded.count > count)
        budget->earned_ns += worth_ns;
}

static Status find_record(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    Reader *reader = OWNER_OF(source, Reader, source);
    if (UNLIKELY(reader->tombstones.count > 0) && id_set_has(&reader->tombstones, oid)) return ERR_NOT_FOUND;
    snapshot_let_go(reader->job->snapshot); /* the VM decodes each record before it asks for the next */
    if (snapshot_get(reader->job->snapshot, oid, entity, error)) return error->status;
    size_t part_bytes = kind_is_piece(record_kind(entity->record)) ? entity->record.size : 0;
    reach(&reader->budget, oid, NS_PER_OBJECT + (int64_t)part_bytes * NS_PER_BYTE_OF_PART);
    return STATUS_OK;
}

static size_t read_in_place(RecordSource *source, const Oid *ids, size_t count, RawRecord *records) {
    return snapshot_read_in_place(OWNER_OF(source, Reader, source)->job->snapshot, ids, count, records);
}

static void reach_scanned(ScanHook *hook, const Oid *ids, size_t count) {
    ReadBudget *budget = &OWNER_OF(hook, Reader, scans)->budget;
    uint64_t before = budget->scanned.count;
    Error ignored;
    if (!id_set_add_many(&budget->scanned, ids, count, &ignored))
        budget->earned_ns += (int64_t)(budget->scanned.count - before) * NS_PER_OBJECT;
}

void read_job_gives(ReadJob *job, Oid oid) {
    byte_buffer_append(&job->given, &oid, sizeof oid);
}

/* ---- Watching over a run ---- */

/* Processor time, since at the lowest priority a reader may get little of the wall clock's. */
static int64_t count_time(Reader *reader) {
    ReadBudget *budget = &reader->budget;
    int64_t now_ns = environment_processor_ns(engine_environment(reader->loop));
    budget->used_ns += now_ns - budget->read_at_ns;
    budget->read_at_ns = now_ns;
    return budget->used_ns;
}

static void end_run(Reader *reader, int verdict, const Error *error) {
    if (vm_faulted(reader->engine->vm)) return;
    reader->verdict = verdict;
    vm_fault(reader->engine->vm, error->status, "%s", error->message);
}

static void enforce_budget(Reader *reader) {
    ReadBudget *budget = &reader->budget;
    budget->excused_ns += EXCUSED_FACTOR * (budget->earned_ns - budget->earned_before_ns);
    budget->earned_before_ns = budget->earned_ns;
    if (budget->excused_ns > budget->used_ns) budget->excused_ns = budget->used_ns;
    int64_t given_ms = reader->job->budget_ms, extra_ns = budget->earned_ns + budget->excused_ns;
    if (budget->used_ns <= given_ms * NS_PER_MS + extra_ns) return;
    Error error;
    error_set(&error, ERR_BUDGET,
              "the transaction ran for more than its %" PRId64 " ms, and %" PRId64
              " ms for the stored objects that it reached; split the work, or raise --budget-ms or the txn's "
              "budgetMs",
              given_ms, extra_ns / NS_PER_MS);
    /* A read must not fail on a warm VM if a cold one would have earned it the time. */
    bool may_be_owed =
        (int64_t)budget->warm_count * NS_PER_OBJECT * EXCUSED_FACTOR > given_ms * NS_PER_MS / 4;
    end_run(reader, may_be_owed ? VERDICT_START_COLD : VERDICT_FINAL, &error);
}

/* An update that drew on the clock or on randomness comes out otherwise when the loop makes it. */
static bool must_write(const Reader *reader, bool is_done) {
    const Vm *vm = reader->engine->vm;
    if (reader->job->may_write) return false;
    return !vm_has_only_read(vm) || (!reader->job->is_bound && vm_has_volatile_updates(vm) &&
                                     (is_done || reader->budget.used_ns > QUICK_NS));
}

static const Error cannot_store = {
    .status = ERR_DENIED,
    .message = "the result has an object that an instance's update made, and a snapshot cannot store that; "
               "ask for its slots instead"};

static void supervise(Reader *reader) {
    const ReadJob *job = reader->job;
    if (job->is_stopped) end_run(reader, VERDICT_FINAL, &job->stop_cause);
    int64_t used_ns = count_time(reader);
    if (must_write(reader, false)) end_run(reader, VERDICT_MUST_WRITE, &cannot_store);
    enforce_budget(reader);
    if (!job->is_long && used_ns > OVERSTAY_FACTOR * QUICK_NS)
        end_run(reader, VERDICT_START_OVER, &request_cancelled);
}

static void poll_in_primitive(PollHook *hook, int64_t now_ns) {
    Reader *reader = OWNER_OF(hook, Reader, poll);
    if (now_ns < reader->budget.looked_at_ns + SLICE_NS || !reader->request) return;
    reader->budget.looked_at_ns = now_ns;
    if (request_has_begun(reader->request)) supervise(reader);
}

/* ---- Starting ---- */

static Status open_engine(Reader *reader, const SnapshotInfo *info, Error *error) {
    TombstoneReader tombstones = {.ids = &reader->tombstones};
    if (snapshot_system_scan(reader->job->snapshot, bytes_of(TOMBSTONE_PREFIX), bytes_of(""), tombstones_read,
                             &tombstones, error))
        return error->status;
    if (tombstones.error.status) return (*error = tombstones.error).status;
    if (engine_open_beside(reader->loop, &reader->source, &reader->engine, error)) return error->status;
    Vm *vm = reader->engine->vm;
    vm->poll = &reader->poll;
    vm->scans = &reader->scans;
    reader->commit = info->commit;
    reader->is_migrating = classes_are_migrating(vm);
    return STATUS_OK;
}

const Error draft_is_gone = {
    .status = ERR_GAP,
    .message = "the server does not have this draft, with so many ops; send all the ops again"};

static Status unpack_params(Request *request, const ReadJob *job, Error *error) {
    if (job->params.size == 0) return STATUS_OK;
    msgpack_object params;
    if (msgpack_unpack(job->params.data, job->params.size, &(size_t){0}, &request->memory.zone, &params) <= 0)
        return store_out_of_memory(error);
    request->params = params.via.array;
    return STATUS_OK;
}

static Status unpark(Reader *reader, Error *error) {
    Request *request = reader->request;
    reader->is_parked = false;
    request->service = reader->engine->reading = reader->job;
    request_start_run(request, reader->job->handler);
    msgpack_zone_clear(&request->memory.zone);
    return unpack_params(request, reader->job, error);
}

static Status make_request(Reader *reader, Error *error) {
    ReadJob *job = reader->job;
    Engine *engine = reader->engine;
    Request *request = request_new(engine, NULL, job->handler);
    if (!request) return store_out_of_memory(error);
    reader->request = engine->current = request;
    engine->reading = job;
    engine->secret = job->secret;
    request->kind = job->kind;
    login_assign(&request->login, &job->login);
    request->service = job;
    request->is_background = !job->print;
    engine->vm->timer_clock = reader->timer_clock;
    engine->vm->next_oid = reader->first_scratch_id;
    byte_buffer_clear(&job->given);
    job->starts++;
    return unpack_params(request, job, error);
}

static Status start(Reader *reader, Error *error) {
    SnapshotInfo info;
    if (snapshot_load(reader->job->snapshot, &info, error)) return error->status;
    if (reader->commit != info.commit) reader_drop_engine(reader);
    reader->budget.warm_count = reader->engine ? reader->engine->vm->stats.resident : 0;
    if (!reader->engine && open_engine(reader, &info, error)) {
        reader_drop_engine(reader);
        return error->status;
    }
    return reader->job->handler ? make_request(reader, error) : STATUS_OK;
}

void read_job_cannot_start(ReadJob *job) {
    job->outcome = job->error.status == ERR_LIMIT && !job->is_bound ? READ_NEEDS_LOOP : READ_STOPPED;
    job->has_lacked_memory = true;
}

static void reset_budget(ReadBudget *budget) {
    id_set_deinit(&budget->loaded);
    id_set_deinit(&budget->scanned);
    *budget = (ReadBudget){0};
}

void reader_undo(Reader *reader) {
    if (reader->request) {
        engine_rollback(reader->engine);
        reader->engine->current = NULL;
        byte_buffer_deinit(&reader->request->memory.printed);
        request_end(reader->request);
    }
    reset_budget(&reader->budget);
    reader->is_parked = false;
    reader->request = NULL;
    reader->verdict = VERDICT_NONE;
}

void reader_drop_engine(Reader *reader) {
    reader_undo(reader);
    engine_close(reader->engine);
    reader->engine = NULL;
    id_set_deinit(&reader->tombstones);
}

/* ---- Ending ---- */

/* Whether the loop, with its larger cache and perhaps larger budget, may have the memory that was lacking. */
static bool loop_has_more_memory(const Reader *reader) {
    const Vm *vm = reader->engine->vm;
    const VmOptions *loop = &reader->loop->options.vm;
    /* A read that has taken this long would only run out of time there. */
    if (reader->budget.used_ns > WARM_SPEEDUP * loop->budget_ms * NS_PER_MS) return false;
    return vm->options.memory_bytes < loop->memory_bytes ||
           vm->stats.bytes > vm->options.cache_bytes + vm->options.memory_bytes;
}

static ReadOutcome judge_failure(Reader *reader) {
    ReadJob *job = reader->job;
    Vm *vm = reader->engine->vm;
    if (job->is_bound || reader->verdict == VERDICT_FINAL) return READ_FAILED;
    job->awaited_class = classes_take_must_wait(vm);
    if (job->awaited_class) return READ_NEEDS_MIGRATION;
    bool wrote = reader->verdict == VERDICT_MUST_WRITE;
    bool lacked_memory = job->has_lacked_memory = !wrote && vm->fault.status == ERR_BUDGET;
    /* Updates of instances are too many to keep, or would have to be committed by a read that is too long for
     * the loop. The background pass makes them in steps. */
    job->has_only_updated =
        job->may_wait && reader->is_migrating && vm_has_only_read(vm) && vm_has_changes(vm);
    if (job->has_only_updated && (lacked_memory || (wrote && reader->budget.used_ns > QUICK_NS))) {
        job->awaited_class = EVERY_CLASS;
        return READ_NEEDS_MIGRATION;
    }
    return wrote || (lacked_memory && loop_has_more_memory(reader)) ? READ_NEEDS_LOOP : READ_FAILED;
}

static void conclude(Reader *reader, Progress progress) {
    ReadJob *job = reader->job;
    Request *request = reader->request;
    if (progress == PROGRESS_WAITING || (progress == PROGRESS_DONE && must_write(reader, true)))
        end_run(reader, VERDICT_MUST_WRITE, &cannot_store);
    if (progress == PROGRESS_DONE && job->given.failed) progress = request_out_of_memory(request);
    if (progress == PROGRESS_DONE) progress = request_check_outcome(request, progress);
    job->outcome = progress == PROGRESS_DONE ? READ_SUCCEEDED : judge_failure(reader);
    if (job->outcome == READ_FAILED) job->error.status = reply_pack_own_failure(request);
    if (job->outcome == READ_FAILED && request->result.failed) {
        job->outcome = READ_STOPPED;
        job->error = out_of_memory;
    }
    reader->is_parked = job->draft && job->outcome != READ_STOPPED &&
                        txn_draft_can_go_on(request, job->outcome == READ_SUCCEEDED);
    job->tally = class_state(request->vm)->tally;
    class_state(request->vm)->tally = (QueryTally){0};
    job->result = request->result;
    request->result = (ByteBuffer){.limit = job->result.limit};
}

/* ---- A slice ---- */

static Progress advance(Reader *reader) {
    Request *request = reader->request;
    reader->budget.read_at_ns = environment_processor_ns(engine_environment(reader->loop));
    int64_t ends_ns = engine_read_clock(reader->engine) + READER_SLICE_NS;
    Progress progress;
    do {
        request->run.slice_ends_ns = reader->engine->turn.now_ns + SLICE_NS;
        progress = request->handler(request);
        if (progress == PROGRESS_PAUSED) supervise(reader);
    } while (progress == PROGRESS_PAUSED &&
             (engine_read_clock(reader->engine) < ends_ns || vm_faulted(request->vm)));
    reader->printed = request->memory.printed;
    reader->job->printed_utf8_bytes = request->memory.printed_utf8_bytes;
    request->memory.printed = (ByteBuffer){.limit = reader->printed.limit};
    return progress;
}

static SliceEnd take_slice(Reader *reader) {
    ReadJob *job = reader->job;
    if (reader->is_parked ? unpark(reader, &job->error) : !reader->request && start(reader, &job->error)) {
        read_job_cannot_start(job);
        return SLICE_IS_LAST;
    }
    if (!job->handler) return SLICE_IS_LAST;
    Progress progress = advance(reader);
    if (progress == PROGRESS_PAUSED) return SLICE_GOES_ON;
    if (reader->verdict == VERDICT_START_OVER || reader->verdict == VERDICT_START_COLD) {
        if (reader->verdict == VERDICT_START_COLD) reader_drop_engine(reader);
        return SLICE_STARTS_OVER;
    }
    conclude(reader, progress);
    return SLICE_IS_LAST;
}

static void run_slice(void *context) {
    Reader *reader = context;
    Environment *environment = engine_environment(reader->loop);
    int64_t before_ns = environment_processor_ns(environment);
    reader->slice_end = take_slice(reader);
    reader->slice_used_ns = environment_processor_ns(environment) - before_ns;
    reader->slice_ended_ns = environment_monotonic_ns(environment);
    if (reader->slice_end == SLICE_GOES_ON) return;
    if (reader->is_parked) {
        reset_budget(&reader->budget);
        return;
    }
    reader_undo(reader);
    /* What one large transaction left is not worth keeping. */
    const Vm *vm = reader->engine ? reader->engine->vm : NULL;
    if (vm && vm->stats.bytes / 2 > vm->options.cache_bytes + vm->stats.least_growth_bytes)
        reader_drop_engine(reader);
}

void reader_init(Reader *reader, const Engine *loop) {
    *reader = (Reader){.loop = loop,
                       .slice = {.run = run_slice, .context = reader},
                       .source = {find_record, read_in_place},
                       .poll = {poll_in_primitive},
                       .scans = {.reach = reach_scanned}};
}
