/* The background pass that updates instances to their class's newest version, and builds indexes. */
#include "core/class/background.h"
#include "core/heap/budget.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/blocked.h"
#include "server/engine/jobs/crashes.h"
#include "server/engine/reply.h"

#include <inttypes.h>

/* Well past the slice, so that a step commits within its turn unless one instance is very slow. */
#define PAUSE_AFTER_NS (25 * NS_PER_MS)

enum { FAILURES_UNTIL_ANSWERED = 3 };

typedef struct {
    Crashes *crashes;
    ClassProgress progress; /* as `stats` last saw it */
    uint64_t failures;      /* in a row, of those that are no instance's and no full database's */
    bool is_resting;        /* after a failure that is no instance's, until the next tick */
    bool seeks_old_indexes; /* in a database of format 1, until a step has queued them */
} Migration;

typedef struct {
    bool blames_instance; /* one instance made the step fail, and the next step skips that instance */
} Step;

/* An instance that the pass skips stays skipped, so a fault that may pass is never an instance's. */
static bool has_met_passing_fault(Engine *engine) {
    return budget_has_met_refusal(engine->vm) ||
           (engine->host.unread_oid && store_may_become_readable(engine->store, engine->host.unread_oid));
}

static Progress handle_step(Request *request) {
    Vm *vm = request->vm;
    bool resumes = request_has_begun(request);
    if (!resumes) {
        request->engine->host.unread_oid = 0;
        request_begin(request);
        classes_set_witness(
            vm, &crashes_begin(((Migration *)request->service)->crashes, WORK_MIGRATION)->subject);
        if (((Migration *)request->service)->seeks_old_indexes) classes_enlist_old_indexes(vm);
    }
    request->run.may_poll = true;
    RunState state =
        resumes ? vm_continue(vm, SLICE_NS) : vm_run(vm, classes_work(vm, SLICE_NS), PAUSE_AFTER_NS);
    if (state == RUN_PAUSED) return PROGRESS_PAUSED;
    if (state == RUN_DONE) return PROGRESS_DONE;
    Failure failure;
    vm_failure(vm, &failure);
    REQUEST_DATA(request, Step)->blames_instance =
        !has_met_passing_fault(request->engine) && classes_work_failed(vm, &failure);
    return request_fail(request, failure.status, "%.*s", (int)failure.message.size, failure.message.data);
}

static void deliver_step(Request *request, bool succeeded) {
    classes_set_witness(request->vm, NULL);
    crashes_end(((Migration *)request->service)->crashes, WORK_MIGRATION, !request->run.was_interrupted);
    /* Damage would fail each later step too, and an old index is only slower. */
    if (succeeded || !store_is_full(request->engine->store))
        ((Migration *)request->service)->seeks_old_indexes = false;
    Migration *migration = request->service;
    if (succeeded) migration->failures = 0;
    if (succeeded || REQUEST_DATA(request, Step)->blames_instance) return;
    migration->is_resting = true;
    if (store_is_full(request->engine->store) || request->run.was_interrupted) return;
    if (++migration->failures == 1)
        engine_log(request->engine, "the updating of classes is held up: %s", request->error.message);
    if (migration->failures >= FAILURES_UNTIL_ANSWERED)
        blocked_requests_refuse(request->engine, &request->error);
}

static bool is_due(Engine *engine, void *migration) {
    const Migration *state = migration;
    return !engine->current && !state->is_resting &&
           (state->seeks_old_indexes || classes_have_work(engine->vm));
}

static bool work(Engine *engine, void *migration) {
    if (!is_due(engine, migration)) return false;
    Request *request =
        request_new_background(engine, NULL, REQUEST_CLASSES, handle_step, deliver_step, migration);
    if (request) request_run(request);
    return false;
}

/* The verdict is for the VM of the moment, so a recovery passes it on again. */
static Status skip_culprit(Engine *engine, void *migration, Error *error) {
    const Work *culprit = crashes_culprit(((Migration *)migration)->crashes, WORK_MIGRATION);
    if (!culprit) return STATUS_OK;
    classes_doom(engine->vm, culprit->subject, &crashes_verdict);
    if (value_tag(vm_find(engine->vm, culprit->subject)) == TAG_TUPLE) {
        engine_log(engine,
                   "the build of the index @%" PRIu64 " is set aside, and `index_pending` counts what it "
                   "lacks; the next change to its class tries it again",
                   culprit->subject);
        return STATUS_OK;
    }
    engine_log(engine,
               "the migration of the instance @%" PRIu64
               " and of the rest of its version is set aside as failed; "
               "correct the class's definition and run it again",
               culprit->subject);
    return STATUS_OK;
}

static Status start(Engine *engine, void *migration, void *context, Error *error) {
    ((Migration *)migration)->crashes = engine_service(engine, &crashes_service);
    ((Migration *)migration)->seeks_old_indexes = watermark_get(engine) != 0;
    return skip_culprit(engine, migration, error);
}

static void tick(Engine *engine, void *migration) {
    ((Migration *)migration)->is_resting = false;
}

static void add_stats(Request *request, void *migration, OpenContainer *map) {
    ClassProgress *progress = &((Migration *)migration)->progress;
    const Request *current = request->engine->current;
    /* In the middle of a primitive the heap may not be looked at. */
    if (!current || current->state != REQUEST_STATE_POLLING) *progress = classes_progress(request->vm);
    msgpack_pack_uint64(result_field(request, map, "migration_pending"),
                        progress->outdated - progress->failed);
    msgpack_pack_uint64(result_field(request, map, "migration_failed"), progress->failed);
    msgpack_pack_uint64(result_field(request, map, "index_pending"), progress->unindexed);
}

const Service migration_service = {.state_size = sizeof(Migration),
                                   .start = start,
                                   .recovered = skip_culprit,
                                   .work = work,
                                   .is_due = is_due,
                                   .tick = tick,
                                   .stats = add_stats,
                                   .needs_leader = true};
