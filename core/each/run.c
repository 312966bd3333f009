/* The steps of a `spawnEach` task.
 *
 * A step runs the body for as many rows as its time allows, in one transaction. If the step fails it is
 * undone, and its rows are run again with a step for each. So the rows before the one at fault are kept,
 * whether that one raised, spent a budget or could not be committed.
 *
 * A body that waits commits the rows before it, and its own work so far. Its frames are then stored like any
 * task's, and its step ends with its row. Between rows the task has no frames. */
#include "core/class/rule_hooks.h"
#include "core/each/job.h"
#include "core/eval/block.h"
#include "core/lib/collections/each.h"
#include "core/task/hooks.h"

enum { MOST_ROWS_IN_STEP = 1000 };

/* At most what a step's bookkeeping adds. A full database admits that, so that a body which deletes goes on.
 */
enum { PROGRESS_BYTES = 256 };

/* The frame's operands and states. */
enum { JOB, DEADLINE_NS, LAST_ROW, RUN_OPERANDS };
enum { START, CHOOSE, BODY };

static int64_t count_in(Vm *vm, Object *task, TaskSlot slot) {
    Value count = task_get(vm, task, slot);
    return value_is_fixnum(count) ? fixnum_of(count) : 0;
}

static void count_row(Vm *vm, Object *task) {
    task_set(vm, task, SLOT_rowsDone, value_fixnum(count_in(vm, task, SLOT_rowsDone) + 1));
}

static bool is_choosing(const Job *job) {
    return job_kind(job) == OVER_QUERY && !choose_is_done(job);
}

static Take take(Vm *vm, Object *task, Job *job, JobRow *row) {
    *row = (JobRow){value_fixnum(count_in(vm, task, SLOT_rowsDone)), VALUE_NIL};
    Take taken = job_kind(job) == OVER_QUERY ? chosen_take(vm, job, row) : items_take(vm, job, row);
    const Object *instance = taken == TAKE_ROW ? value_as(row->value, TAG_INSTANCE) : NULL;
    if (!instance) return taken;
    bool exists = instance_place(vm, instance).state != INSTANCE_DELETED &&
                  (job_is_unrestricted(job) || rules_show(vm, row->value));
    return exists ? TAKE_ROW : TAKE_GONE;
}

static void set_row(Vm *vm, Job *job, JobRow row) {
    tuple_set(vm, job, JOB_KEY, row.key);
    tuple_set(vm, job, JOB_ROW, row.value);
}

/* Each row has variables of its own, so a block or a task that the body makes keeps that row's. */
static Value run_body(Vm *vm, Frame *frame, Job *job, JobRow row) {
    Message *body = value_as(tuple_at(vm, job, JOB_BODY), TAG_MESSAGE);
    Value outer = tuple_at(vm, job, JOB_CONTEXT);
    if (!body || !value_is_object(outer)) return job_damaged(vm);
    set_row(vm, job, row);
    frame->state = BODY;
    Object *context = &locals_new(vm, outer)->object;
    if (!tuple_has(job, JOB_ROW_NAME)) return vm_eval_on(vm, body, row.value, context);
    if (tuple_has(job, JOB_KEY_NAME)) object_set(vm, context, tuple_name(vm, job, JOB_KEY_NAME), row.key);
    object_set(vm, context, tuple_name(vm, job, JOB_ROW_NAME), row.value);
    return vm_eval(vm, body, context);
}

static Value end_step(Vm *vm, Object *task, Job *job) {
    set_row(vm, job, (JobRow){VALUE_NIL, VALUE_NIL});
    task_set(vm, task, SLOT_frames, VALUE_NIL);
    task_make_ready(vm, task, false);
    return vm_suspend(vm, cell_value(task));
}

static bool step_is_over(Vm *vm, const Frame *frame, Object *task) {
    return task_has_begun(vm, task) ||
           count_in(vm, task, SLOT_rowsDone) >= fixnum_of(frame->base[LAST_ROW]) ||
           vm_monotonic_ns(vm) >= integer_of(frame->base[DEADLINE_NS]);
}

static Value next_row(Vm *vm, Frame *frame, Object *task, Job *job) {
    for (bool is_first = frame->state == START; vm_spend(vm, 16); is_first = false) {
        int64_t done = count_in(vm, task, SLOT_rowsDone);
        if (done >= count_in(vm, task, SLOT_rowsTotal)) return value_fixnum(done);
        if (!is_first && step_is_over(vm, frame, task)) return end_step(vm, task, job);
        JobRow row;
        Take taken = take(vm, task, job, &row);
        if (vm_faulted(vm)) break;
        if (taken == TAKE_ROW) return run_body(vm, frame, job, row);
        if (taken == TAKE_GONE) count_row(vm, task);
    }
    return VALUE_RAISED;
}

static Value run_step(Vm *vm, Frame *frame, Value result) {
    Object *task = task_current(vm, false);
    Job *job = task ? job_of(vm, task) : NULL;
    if (!job || cell_value(job) != frame->base[JOB])
        return vm_raise(vm, "the body of a spawnEach can go on only in its own task");
    if (!value_is_integer(frame->base[DEADLINE_NS]) || !value_is_fixnum(frame->base[LAST_ROW]))
        return frame_damaged(vm, frame);
    if (frame->state == CHOOSE) return result == VALUE_RAISED ? result : end_step(vm, task, job);
    if (is_choosing(job)) {
        frame->state = CHOOSE;
        return choose_start(vm, task, STEP_NS);
    }
    if (frame->state == BODY) {
        bool stops = result == VALUE_RAISED && vm->stop != STOP_CONTINUE;
        vm->stop = STOP_NONE;
        count_row(vm, task);
        /* The body may have caught its cancellation. */
        if (stops || task_get(vm, task, SLOT_wasCancelled) != VALUE_NIL)
            return value_fixnum(count_in(vm, task, SLOT_rowsDone));
    }
    return next_row(vm, frame, task, job);
}

const Native run_native = {.name = "spawnEachBody",
                           .states = {"start", "choose", "body"},
                           .operands = RUN_OPERANDS,
                           .catches = STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                           .step = run_step};

const Native unrestricted_each_native = {.name = "spawnEachBodyUnrestricted",
                                         .states = {"start", "choose", "body"},
                                         .operands = RUN_OPERANDS,
                                         .catches = STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                                         .step = run_step};

static bool runs_alone(Vm *vm, Object *task, const Job *job) {
    return count_in(vm, task, SLOT_rowsDone) < tuple_int(job, JOB_ALONE_UNTIL);
}

static int64_t most_rows_in_step(const Vm *vm) {
    return (int64_t)rows_at_once(vm, MOST_ROWS_IN_STEP);
}

Value job_begin_step(Vm *vm, Object *task) {
    Job *job = job_of(vm, task);
    if (!job) return job_damaged(vm);
    vm_note_dropping(vm, PROGRESS_BYTES);
    int64_t most = runs_alone(vm, task, job) ? 1 : most_rows_in_step(vm);
    Value operands[] = {[JOB] = cell_value(job),
                        [DEADLINE_NS] = value_integer(vm, vm_monotonic_ns(vm) + STEP_NS),
                        [LAST_ROW] = value_fixnum(count_in(vm, task, SLOT_rowsDone) + most)};
    return vm_start(vm, job_is_unrestricted(job) ? &unrestricted_each_native : &run_native, operands,
                    COUNT_OF(operands));
}

/* The row at which the task stands. False if that cannot be told. */
static bool row_at_fault(Vm *vm, Object *task, Job *job, JobRow *row) {
    *row = (JobRow){tuple_at(vm, job, JOB_KEY), tuple_at(vm, job, JOB_ROW)};
    if (task_has_begun(vm, task)) return true;
    scope_begin(vm);
    Take taken = TAKE_BUSY;
    while (taken == TAKE_BUSY && vm_spend(vm, 16)) taken = take(vm, task, job, row);
    bool is_known = taken == TAKE_ROW && !vm_faulted(vm);
    scope_undo(vm);
    vm->fault.status = STATUS_OK;
    return is_known;
}

/* A clone of the exception, since the body may have raised an object that is stored. */
static Value name_row(Vm *vm, Value exception, const Job *job, JobRow row) {
    Failure failure;
    vm_describe_exception(vm, exception, &failure);
    TextBuilder message = {.vm = vm};
    if (job_kind(job) == OVER_QUERY)
        builder_format(&message, "%s", value_label(vm, row.value));
    else
        builder_format(&message, "%s %s (%s)", job_kind(job) == OVER_LIST ? "item" : "key",
                       value_label(vm, row.key), value_label(vm, row.value));
    builder_format(&message, ": %.*s", (int)failure.message.size, failure.message.data);
    Object *named = object_new(vm, exception);
    object_set(vm, named, SYMBOL(vm, error), text_new(vm, builder_bytes(&message)));
    object_set(vm, named, symbol_named(vm, "row"), row.value);
    task_set(vm, named, SLOT_faultStatus, task_get(vm, value_cell(exception), SLOT_faultStatus));
    return cell_value(named);
}

Value job_fail_step(Vm *vm, Object *task, Value exception) {
    Job *job = job_of(vm, task);
    if (!job || !value_is_object(exception)) return exception;
    vm_note_dropping(vm, PROGRESS_BYTES);
    if (is_choosing(job)) {
        /* The tests would fail again on the same images, which every write would have to keep meanwhile. */
        choose_forget(vm, job);
        return exception;
    }
    if (!task_has_begun(vm, task) && !runs_alone(vm, task, job)) {
        tuple_set_int(vm, job, JOB_ALONE_UNTIL, count_in(vm, task, SLOT_rowsDone) + most_rows_in_step(vm));
        return VALUE_ABSENT;
    }
    JobRow row;
    return row_at_fault(vm, task, job, &row) ? name_row(vm, exception, job, row) : exception;
}

void job_end(Vm *vm, Object *task) {
    Job *job = job_of(vm, task);
    if (!job) return;
    (job_kind(job) == OVER_QUERY ? choose_forget : items_stop)(vm, job);
    task_set(vm, task, SLOT_job, VALUE_NIL);
}
