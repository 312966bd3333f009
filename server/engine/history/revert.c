/* `revert` (docs/internals/revert.md). One revert runs at a time, in these steps:
 *
 *     queued     until it is the first, and the collector has deleted all that has a tombstone
 *     planned    on a reader, while the loop goes on
 *     applied    on the loop, as one transaction
 *
 * From the first step to the last, nothing is freed, so the plan's list of objects to revive stays right. */
#include "server/engine/deploy/review.h"
#include "server/engine/engine.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/history/apply.h"
#include "server/engine/history/past_job.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include "core/class/background.h"
#include "core/class/guards.h"

#include <inttypes.h>

/* A plan that takes longer than this on a quick thread starts again on one of the lowest priority. */
#define QUICK_PLAN_NS (100 * NS_PER_MS)

typedef struct Reverts Reverts;

typedef struct {
    PastJob past;
    Reverts *reverts;
    uint64_t commit;
    bool is_dry;
    Plan plan;
    Application application;
    ByteBuffer conflicts; /* packed, for the error */
} Revert;

struct Reverts {
    Engine *engine;
    Link queued;
    Revert *running;
    ByteBuffer later_notes; /* of the commits since the running one began: see Engine's `note_tap` */
};

typedef struct {
    uint64_t commit;
    bool skips_conflicts, is_dry;
} Order;

extern const Service revert_service;

/* ---- Applying ---- */

static bool follow_later_notes(Revert *revert) {
    const ByteBuffer *notes = &revert->reverts->later_notes;
    Bytes rest = byte_buffer_bytes(notes);
    for (TappedNote note; rest.size > 0 && !notes->failed;
         rest = bytes_after(rest, sizeof note + note.size)) {
        memcpy(&note, rest.data, sizeof note);
        if (!plan_follow_note(&revert->plan, note.oid, (Bytes){rest.data + sizeof note, note.size}))
            return false;
    }
    return !notes->failed;
}

static Progress refuse_for_conflicts(Request *request, Revert *revert) {
    const Report *report = &revert->application.report;
    report_pack_conflicts(report, &revert->conflicts);
    request->run.error_field = "conflicts";
    request->run.error_value = revert->conflicts.failed ? PACKED_NIL : byte_buffer_bytes(&revert->conflicts);
    if (report->conflicts.count == 1)
        return request_fail(request, ERR_CONFLICT, "commit %" PRIu64 " cannot be reverted: %s",
                            revert->commit, report->first_conflict);
    return request_fail(request, ERR_CONFLICT,
                        "commit %" PRIu64 " cannot be reverted: it has %" PRIu64 " conflicts, such as %s",
                        revert->commit, report->conflicts.count, report->first_conflict);
}

static Progress refuse_for_no_effect(Request *request, const Revert *revert) {
    if (revert->plan.is_migration)
        return request_fail(request, ERR_CONFLICT,
                            "commit %" PRIu64 " only migrated instances, and " MIGRATION_IS_FINAL,
                            revert->commit);
    return request_fail(request, ERR_BAD_REQUEST,
                        "commit %" PRIu64
                        " changed nothing that a revert undoes; it never rewinds tasks, promises, "
                        "queues, keys, users or the collection of garbage",
                        revert->commit);
}

/* A plan holds up the collector, so it is dropped, and made again after the wait. */
static Progress wait_for_guard(Request *request, Revert *revert, const Class *guarded) {
    request->deliver = request_respond;
    past_job_free(&revert->past);
    return request_wait_for_guard(request, guarded);
}

static Progress apply(Request *request) {
    Revert *revert = ((Reverts *)request->service)->running;
    Engine *engine = request->engine;
    if (!request_has_begun(request)) {
        engine->note_tap = NULL;
        if (!follow_later_notes(revert)) return request_out_of_memory(request);
        request->run.is_dry = revert->is_dry;
        request_begin(request);
        classes_allow_waiting(request->vm, false);
    }
    Progress progress = apply_plan(&revert->application);
    if (progress != PROGRESS_DONE) return progress;
    const Report *report = &revert->application.report;
    if (report->conflicts.count > 0 && !revert->application.skips_conflicts)
        return refuse_for_conflicts(request, revert);
    if (report->conflicts.count + report->changes.count == 0 &&
        (revert->plan.is_migration || report->kept.count == 0))
        return refuse_for_no_effect(request, revert);
    request->run.is_dry |= report->changes.count == 0;
    const Class *guarded = request->run.is_dry ? NULL : guards_find_breach(request->vm);
    if (guarded) return wait_for_guard(request, revert, guarded);
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_packer *packer = result_field(request, &map, "commit");
    if (request->run.is_dry)
        msgpack_pack_nil(packer);
    else
        msgpack_pack_uint64(packer, store_run_commit(engine->store) + 1);
    report_pack(report, request, &map);
    byte_buffer_close(&request->result, map);
    return PROGRESS_DONE;
}

static void deliver(Request *request, bool succeeded) {
    request_respond(request, succeeded);
    past_job_free(&((Reverts *)request->service)->running->past);
}

/* ---- Planning, on a reader ---- */

static bool must_stop(void *context) {
    Request *request = context;
    const ReadJob *job = request->service;
    return job->is_stopped ||
           (!job->is_long && engine_read_clock(request->engine) > request->run.slice_ends_ns + QUICK_PLAN_NS);
}

static Progress make_plan(Request *request) {
    Revert *revert = request->service;
    if (!request_has_begun(request)) request_begin(request);
    if (vm_faulted(request->vm)) return PROGRESS_FAILED;
    PlanOrder order = {.reader = revert->past.reader,
                       .commit = revert->commit,
                       .present = revert->past.commit,
                       .engine = request->engine,
                       .most_bytes = revert->reverts->engine->options.vm.memory_bytes,
                       .must_stop = must_stop,
                       .context = request};
    plan_deinit(&revert->plan);
    Error error;
    if (!plan_make(&revert->plan, &order, &error)) return PROGRESS_DONE;
    if (revert->plan.was_stopped) return PROGRESS_PAUSED;
    request->error = error;
    return PROGRESS_FAILED;
}

/* ---- On the loop ---- */

static void deinit_revert(PastJob *past) {
    Revert *revert = (Revert *)past;
    Reverts *reverts = revert->reverts;
    reverts->running = NULL;
    reverts->engine->note_tap = NULL;
    byte_buffer_deinit(&reverts->later_notes);
    plan_deinit(&revert->plan);
    application_deinit(&revert->application);
    byte_buffer_deinit(&revert->conflicts);
}

static void apply_planned(PastJob *past, Request *request) {
    request->deliver = deliver;
    request_resume(request, apply);
}

static Progress start_planning(Request *request) {
    Reverts *reverts = request->service;
    Order order = *REQUEST_DATA(request, Order);
    Revert *revert = calloc(1, sizeof *revert);
    if (!revert) return request_out_of_memory(request);
    *revert = (Revert){.past = {.job.handler = make_plan, .go_on = apply_planned, .deinit = deinit_revert},
                       .reverts = reverts,
                       .commit = order.commit,
                       .is_dry = order.is_dry,
                       .application = {request, &revert->plan, order.skips_conflicts}};
    reverts->running = revert;
    request->engine->note_tap = &reverts->later_notes;
    return past_job_start(request, &revert->past, BLOCKS_IN_BAND);
}

static Progress handle_revert(Request *request) {
    static const WaitType for_turn = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    const msgpack_object *skips, *dry_run;
    const Option options[] = {{"skipConflicts", PARAM_BOOL, &skips}, {"dryRun", PARAM_BOOL, &dry_run}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    uint64_t commit = request->params.ptr[0].via.u64, last = store_run_commit(request->engine->store);
    if (commit == 0 || commit > last)
        return request_fail(request, ERR_GAP, "there is no commit %" PRIu64 "; the last is %" PRIu64, commit,
                            last);
    uint64_t oldest = history_stats(request->engine->store).oldest;
    if (commit <= oldest)
        return request_fail(request, ERR_GAP,
                            "commit %" PRIu64
                            " cannot be reverted: history has only the commits after %" PRIu64,
                            commit, oldest);
    *REQUEST_DATA(request, Order) = (Order){commit, option_is_true(skips), option_is_true(dry_run)};
    return request_wait(request, &for_turn, &((Reverts *)request->service)->queued);
}

static bool is_busy(const Reverts *reverts) {
    return reverts->running || !link_is_alone(&reverts->queued);
}

static bool may_start(Engine *engine, const Reverts *reverts) {
    return !reverts->running && !link_is_alone(&reverts->queued) &&
           garbage_stats(engine->garbage)->tombstones == 0;
}

static bool is_due(Engine *engine, void *state) {
    return may_start(engine, state) || is_busy(state) != garbage_is_held(engine->garbage);
}

static bool work(Engine *engine, void *state) {
    Reverts *reverts = state;
    garbage_hold(engine->garbage, is_busy(reverts));
    if (may_start(engine, reverts) && !engine_is_busy(engine))
        request_resume(WAITING_REQUEST(reverts->queued.next), start_planning);
    return false;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    Reverts *reverts = state;
    reverts->engine = engine;
    link_init(&reverts->queued);
    return STATUS_OK;
}

const Service revert_service = {.routes = ROUTES({.kind = REQUEST_REVERT, .run = handle_revert}),
                                .state_size = sizeof(Reverts),
                                .start = start,
                                .work = work,
                                .is_due = is_due};
