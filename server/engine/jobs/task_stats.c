/* What `stats` says of the tasks as a whole. That request is answered even while another has the VM, and then
 * gives the reading of the last tick. */
#include "core/task/survey.h"
#include "server/engine/engine.h"
#include "server/engine/reply.h"

typedef struct {
    TaskCounts counts;
    bool must_survey;       /* see task_survey_is_due */
    int64_t surveyed_to_id; /* as far as that is committed */
} TaskStats;

static void read_counts(Engine *engine, TaskStats *stats) {
    Vm *vm = engine->vm;
    vm_begin(vm, true);
    TaskCounts counts = task_counts(vm);
    bool must_survey = task_survey_is_due(vm);
    if (!vm_faulted(vm)) stats->counts = counts;
    stats->must_survey = must_survey && !vm_faulted(vm);
    vm_rollback(vm);
}

static void tick(Engine *engine, void *state) {
    read_counts(engine, state);
}

static Progress handle_survey(Request *request) {
    TaskStats *stats = request->service;
    int64_t *after = REQUEST_DATA(request, int64_t);
    request_begin(request);
    *after = stats->surveyed_to_id;
    if (task_survey_is_due(request->vm)) task_survey(request->vm, after);
    stats->must_survey = task_survey_is_due(request->vm);
    return PROGRESS_DONE;
}

/* A step that fails is tried again at the next tick. */
static void deliver_survey(Request *request, bool committed) {
    TaskStats *stats = request->service;
    if (committed) stats->surveyed_to_id = *REQUEST_DATA(request, int64_t);
    stats->must_survey &= committed;
}

static bool is_due(Engine *engine, void *state) {
    return ((TaskStats *)state)->must_survey && !engine->replica.is_follower;
}

static bool work(Engine *engine, void *state) {
    if (!is_due(engine, state) || engine_is_busy(engine)) return false;
    Request *request =
        request_new_background(engine, NULL, REQUEST_COUNT, handle_survey, deliver_survey, state);
    if (request) request_run(request);
    return false;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    *(TaskStats *)state = (TaskStats){.counts.first_due_ns = TASK_NEVER};
    return STATUS_OK;
}

static Status recovered(Engine *engine, void *state, Error *error) {
    ((TaskStats *)state)->surveyed_to_id = 0;
    return STATUS_OK;
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    Engine *engine = request->engine;
    if (!engine->current && !engine->in_transaction) read_counts(engine, state);
    TaskCounts counts = ((TaskStats *)state)->counts;
    int64_t now_ns = vm_timer_ns(engine->vm);
    int64_t overdue_ns = counts.first_due_ns < now_ns ? now_ns - counts.first_due_ns : 0;
    msgpack_pack_int64(result_field(request, map, "tasks_unfinished"), counts.unfinished);
    msgpack_pack_int64(result_field(request, map, "tasks_failed"), counts.failed);
    msgpack_pack_double(result_field(request, map, "timer_overdue_seconds"),
                        (double)overdue_ns / NS_PER_SECOND);
}

const Service task_stats_service = {.state_size = sizeof(TaskStats),
                                    .start = start,
                                    .work = work,
                                    .is_due = is_due,
                                    .tick = tick,
                                    .recovered = recovered,
                                    .stats = add_stats};
