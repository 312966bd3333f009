#include "server/engine/deploy/review.h"

#include "core/class/background.h"
#include "core/heap/undo.h"
#include "core/record/commit.h"
#include "server/engine/deploy/key_table.h"
#include "server/engine/engine.h"
#include "server/engine/ops/values.h"
#include "server/engine/readers/readers.h"
#include "server/engine/reply.h"
#include "server/engine/request_internal.h"
#include "store/id_set.h"

#include <inttypes.h>

/* What the loop takes on itself. Both double with each round, so that writers cannot starve a deploy. */
enum { MOST_TRIED_IN_PLACE = 2000, IN_PLACE_MS = 20, MOST_DOUBLINGS = 20 };

typedef struct Deploy {
    Trial trial;
    KeyTable keys;
    Request *request; /* NULL once it has ended */
    Link link;        /* in the engine's `deploys`, from the first round on a reader */
    unsigned rounds;
    bool shows_progress;
    ByteBuffer report;

    /* Since the last round's snapshot. */
    IdSet written;
    bool has_lost_writes;

    ReadJob job;
    bool is_at_reader;
    /* For the reader's thread. */
    Handler *run_request;
    bool has_run_request;
    int64_t row_budget_ns, row_used_ns;
} Deploy;

static void deploy_free(Deploy *deploy) {
    trial_deinit(&deploy->trial);
    key_table_deinit(&deploy->keys);
    id_set_deinit(&deploy->written);
    byte_buffer_deinit(&deploy->report);
    free(deploy);
}

static Deploy *deploy_of(Request *request) {
    if (request->deploy) return request->deploy;
    Deploy *deploy = request->deploy = calloc(1, sizeof *deploy);
    if (!deploy) return NULL;
    deploy->request = request;
    link_init(&deploy->link);
    key_table_init(&deploy->keys, request->engine->options.store.directory);
    deploy->trial.is_dry = request->run.is_dry;
    deploy->trial.ledger = &deploy->keys.ledger;
    environment_random(engine_environment(request->engine), deploy->trial.seed, sizeof deploy->trial.seed);
    return deploy;
}

void request_drop_deploy(Request *request) {
    Deploy *deploy = request->deploy;
    request->deploy = NULL;
    deploy->request = NULL;
    link_remove(&deploy->link);
    if (deploy->is_at_reader)
        readers_cancel(&deploy->job, &request_cancelled);
    else
        deploy_free(deploy);
}

void deploys_note_write(Engine *engine, Oid oid) {
    FOR_EACH_LINK(link, &engine->deploys) {
        Deploy *deploy = OWNER_OF(link, Deploy, link);
        Error ignored;
        if (oid && id_set_add(&deploy->written, oid, &ignored)) deploy->has_lost_writes = true;
    }
}

/* ---- On a reader ---- */

/* A reader may get little of the wall clock's time, so an update's budget is of processor time. */
static RunState try_for_a_slice(Request *request, Deploy *deploy) {
    Environment *environment = engine_environment(request->engine);
    size_t done_before = deploy->trial.done;
    int64_t before_ns = environment_processor_ns(environment);
    if (deploy->row_used_ns > deploy->row_budget_ns)
        vm_fault(request->vm, ERR_BUDGET, "its update ran for more than %" PRId64 " ms (--budget-ms)",
                 (int64_t)(deploy->row_budget_ns / NS_PER_MS));
    RunState state = trial_run(request->vm, &deploy->trial, SLICE_NS);
    deploy->row_used_ns += environment_processor_ns(environment) - before_ns;
    if (deploy->trial.done != done_before) deploy->row_used_ns = 0;
    return state;
}

static Progress handle_on_reader(Request *request) {
    Deploy *deploy = OWNER_OF((ReadJob *)request->service, Deploy, job);
    if (!request_has_begun(request)) deploy->has_run_request = false;
    if (!deploy->has_run_request) {
        Progress progress = deploy->run_request(request);
        if (progress == PROGRESS_PAUSED || progress == PROGRESS_FAILED) return progress;
        deploy->has_run_request = true;
        deploy->row_used_ns = 0;
        byte_buffer_clear(&request->result);
        byte_buffer_clear(&deploy->job.given);
        trial_plan(request->vm, &deploy->trial);
        trial_begin_round(request->vm, &deploy->trial);
    }
    RunState state = try_for_a_slice(request, deploy);
    if (state == RUN_PAUSED) return PROGRESS_PAUSED;
    class_state(request->vm)->attempting = 0;
    return state == RUN_DONE ? PROGRESS_DONE : PROGRESS_FAILED;
}

static void come_back(ReadJob *job) {
    Deploy *deploy = OWNER_OF(job, Deploy, job);
    Request *request = deploy->request;
    ByteBuffer result = job->result;
    const Error *stop_cause = read_job_stop_cause(job);
    deploy->is_at_reader = false;
    if (!request) {
        deploy_free(deploy);
    } else if (stop_cause) {
        request_refuse(request, stop_cause);
    } else if (job->outcome == READ_SUCCEEDED || (deploy->has_run_request && deploy->trial.is_cut_short)) {
        deploy->trial.has_tried_all = true;
        deploy->trial.newest = deploy->trial.id_limit - 1;
        request_resume(request, request_start_again);
    } else {
        request->run.shows_commit = job->commit;
        request_answer(request, false, byte_buffer_bytes(&result));
    }
    byte_buffer_deinit(&result);
}

/* A request that has suspended is waiting for a task, which is about to be undone. */
static void forget_suspension(Request *request) {
    if (request->wait.type) request_leave_wait(request);
}

static Progress leave_for_reader(Request *request, Deploy *deploy) {
    static const WaitType in_order = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    static const WaitType aside = {.is_brief = true, .keeps_params = true};
    Engine *engine = request->engine;
    forget_suspension(request);
    engine_rollback(engine);
    if (!request_may_wait(request)) return PROGRESS_FAILED;
    deploy->rounds++;
    deploy->shows_progress = request->run.shows_progress;
    deploy->run_request = engine->services.by_request[request->kind].route->run;
    deploy->row_budget_ns = engine->options.vm.budget_ms * NS_PER_MS;
    deploy->job = (ReadJob){.handler = handle_on_reader,
                            .kind = request->kind,
                            .login = request->login,
                            .budget_ms = UINT32_MAX,
                            .is_bound = true,
                            .may_write = true,
                            .done = come_back};
    read_job_set_params(&deploy->job, request->params);
    if (readers_submit(engine, &deploy->job, &request->error)) return PROGRESS_FAILED;
    deploy->is_at_reader = true;
    if (link_is_alone(&deploy->link)) link_append(&engine->deploys, &deploy->link);
    return request_wait(request, request->session->blocked == BLOCKS_NONE ? &in_order : &aside, NULL);
}

/* ---- On the loop ---- */

/* Gives the next round what others have written since the last, and the request's own writes, which need not
 * be those of its last run. False if memory is short. */
static bool hand_over_writes(Vm *vm, Deploy *deploy) {
    Trial *trial = &deploy->trial;
    const ValueStack *saved = &vm->transaction->saved;
    Error ignored;
    bool is_whole = !deploy->has_lost_writes;
    for (size_t at = 0; is_whole && at < saved->count; at += 2) {
        const Object *instance = value_as(saved->items[at], TAG_INSTANCE);
        is_whole = !instance || !instance->oid || !id_set_add(&deploy->written, instance->oid, &ignored);
    }
    is_whole = is_whole && !id_set_freeze(&deploy->written, &ignored);
    trial->written.count = 0;
    for (Oid oid = 0; is_whole && trial->has_tried_all && (oid = id_set_next(&deploy->written, oid)) != 0;)
        is_whole = oid > trial->newest || array_append(&trial->written, oid);
    id_set_deinit(&deploy->written);
    deploy->written = (IdSet){0};
    return is_whole;
}

/* A task's step cannot be run on a reader, so its trial is made in place whatever it takes. */
static bool may_use_reader(const Request *request) {
    return !request->is_background && request->deliver == request_respond;
}

/* RUN_PAUSED means that the round is too long for the loop. */
static RunState try_in_place(Request *request, Deploy *deploy) {
    Vm *vm = request->vm;
    unsigned doublings = deploy->rounds < MOST_DOUBLINGS ? deploy->rounds : MOST_DOUBLINGS;
    bool is_bounded = may_use_reader(request);
    if (is_bounded && deploy->trial.total > (size_t)MOST_TRIED_IN_PLACE << doublings) return RUN_PAUSED;
    Output *output = vm->output;
    vm->output = NULL;
    RunState state = trial_run(vm, &deploy->trial, is_bounded ? (IN_PLACE_MS * NS_PER_MS) << doublings : 0);
    vm->output = output;
    class_state(vm)->attempting = 0;
    if (request->run.was_interrupted) return RUN_FAILED;
    bool ran_out = state == RUN_FAILED && vm->fault.status == ERR_BUDGET;
    return is_bounded && ran_out ? RUN_PAUSED : state;
}

static Progress refuse(Request *request, Deploy *deploy, List *refusals) {
    Vm *vm = request->vm;
    if (request->login.role == ROLE_ADMIN && !request->is_background) {
        byte_buffer_clear(&request->result);
        pack_copy(request, trial_report(vm, &deploy->trial, refusals));
        byte_buffer_clear(&deploy->report);
        if (!request->result.failed && !vm_faulted(vm) &&
            byte_buffer_append(&deploy->report, request->result.data, request->result.size)) {
            request->run.error_field = "report";
            request->run.error_value = byte_buffer_bytes(&deploy->report);
        }
    }
    TextBuilder message = {.vm = vm};
    builder_format(&message, "nothing was stored%s:", request->is_background ? " after the last wait" : "");
    for (size_t i = 0; i < list_size(refusals); i++)
        builder_format(&message, "%s%s", list_size(refusals) > 1 ? "\n  " : " ",
                       ((const Text *)value_cell(list_at(vm, refusals, i)))->bytes);
    builder_format(&message, "\nTo go ahead all the same, use slotdb exec --force.");
    Bytes text = builder_bytes(&message);
    if (request->is_background)
        return request_fail(request, ERR_CONSTRAINT, "%.*s", (int)text.size, text.data);
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "%.*s", (int)text.size, text.data);
    return PROGRESS_FAILED;
}

static Progress give_verdict(Request *request, Deploy *deploy, Progress progress) {
    Vm *vm = request->vm;
    vm_renew_deadline(vm);
    List *refusals = trial_refusals(vm, &deploy->trial);
    if (deploy->trial.is_dry)
        pack_copy(request, trial_report(vm, &deploy->trial, refusals));
    else if (list_size(refusals) > 0)
        return refuse(request, deploy, refusals);
    else
        trial_conclude(vm, &deploy->trial);
    return request_check_outcome(request, progress);
}

static Progress make_trial(Request *request, Progress progress) {
    Vm *vm = request->vm;
    Deploy *deploy = deploy_of(request);
    if (!deploy) return request_out_of_memory(request);
    Trial *trial = &deploy->trial;
    vm_renew_deadline(vm);
    trial_plan(vm, trial);
    trial_check_plan(vm, trial);
    bool is_decided = trial->is_dry ? trial->has_tried_all
                                    : class_state(vm)->review.is_forced ||
                                          (trial->has_tried_all && list_size(trial_refusals(vm, trial)) > 0);
    if (is_decided) return give_verdict(request, deploy, progress);
    if (!hand_over_writes(vm, deploy)) return request_out_of_memory(request);
    trial->id_limit = store_next_oid(request->engine->store);
    trial_begin_round(vm, trial);
    if (trial->has_tried_all) trial->total += trial->id_limit - 1 - trial->newest;
    deploy->keys.expected = trial->total;
    RunState state = try_in_place(request, deploy);
    if (state == RUN_PAUSED) return leave_for_reader(request, deploy);
    return state == RUN_DONE ? give_verdict(request, deploy, progress) : PROGRESS_FAILED;
}

Progress request_wait_for_guard(Request *request, const Class *class) {
    if (store_is_full(request->engine->store))
        return request_fail(
            request, ERR_STORAGE,
            "the database is full, which holds up the migration of %s, and its steps read what this "
            "would change; make room first, or use slotdb exec --force",
            class_name(request->vm, class));
    forget_suspension(request);
    classes_make_wait(request->vm, class);
    return PROGRESS_FAILED;
}

Progress request_review(Request *request, Progress progress) {
    Vm *vm = request->vm;
    const ClassState *state = class_state(vm);
    if (!state->review.is_expected) return progress;
    if (!state->review.is_due && vm_has_only_read(vm)) return progress;
    bool is_the_pass = request->is_background && request->kind != REQUEST_TASK;
    bool heeds_guards =
        !is_the_pass && !state->review.is_forced && !request->run.is_dry && !vm_has_only_read(vm);
    const Class *guarded = heeds_guards && !state->has_no_guards ? guards_find_breach(vm) : NULL;
    if (guarded) return request_wait_for_guard(request, guarded);
    return state->review.is_due ? make_trial(request, progress) : progress;
}

/* ---- The service ---- */

static void send_progress(Engine *engine, const Deploy *deploy) {
    Request *request = deploy->request;
    msgpack_packer *packer = &request->session->outbox.packer;
    wire_pack_notification(packer, "progress", 3);
    msgpack_pack_uint32(packer, request->id);
    msgpack_pack_uint64(packer, deploy->trial.done);
    msgpack_pack_uint64(packer, deploy->trial.total);
    session_post(request->session, store_run_commit(engine->store));
}

static void tick(Engine *engine, void *state) {
    FOR_EACH_LINK(link, &engine->deploys) {
        const Deploy *deploy = OWNER_OF(link, Deploy, link);
        if (!deploy->is_at_reader) continue;
        /* Only a write tells that a client has gone, and its trial with it. */
        if (deploy->shows_progress)
            send_progress(engine, deploy);
        else if (deploy->request->session->state == SESSION_ENDING)
            reply_send_output(deploy->request, bytes_of(""));
    }
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    size_t count = 0;
    FOR_EACH_LINK(link, &request->engine->deploys) count++;
    msgpack_pack_uint64(result_field(request, map, "trials_running"), count);
}

const Service deploys_service = {.tick = tick, .stats = add_stats};
