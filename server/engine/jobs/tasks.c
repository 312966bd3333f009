#include "server/engine/jobs/tasks.h"

#include "core/task/task.h"
#include "server/engine/author.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/crashes.h"
#include "server/engine/keys.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { WAITER_BUCKETS = 4096, LONGEST_SLEEP_MS = 1000 };

/* Flags for how a request wants its result. Its task stores them, for a key that is sent again after a
 * restart. */
enum { FORM_REFERENCES = 1, FORM_KINDS = 2, FORM_IN_ARRAY = 4, FORM_OMITTED = 8 };

/* A request that has suspended, and waits for its task to end. */
typedef struct {
    Oid task;
    bool is_cancelled;
} Waiter;

typedef struct {
    Crashes *crashes;
    Link waiters[WAITER_BUCKETS];
    /* Ids of tasks whose requests were cancelled, until that is committed. No step starts before then. */
    ValueStack to_cancel;
    int64_t next_due_ns;       /* no step is due before it */
    bool is_resting;           /* the disk is full or failing, so nothing is tried until the next tick */
    bool is_held_up;           /* the operator has been told, and no step has been committed since */
    uint64_t unreadable_tries; /* in a row */
    uint64_t steps, failures;
    Error refusal; /* why the step of `refused` could not be committed, if the task is to fail for it */
    Oid refused;
} Tasks;

typedef enum {
    STEP_NONE,   /* nothing was due */
    STEP_RUN,    /* runs the task until it suspends or ends */
    STEP_REFUSE, /* fails the task, for `refusal` */
    STEP_CANCEL, /* cancels the task, the last of `to_cancel` */
} StepKind;

/* One transaction of this service. */
typedef struct {
    StepKind kind;
    Oid task;
    bool has_ended; /* the task has, and its outcome is the request's result */
    bool succeeded;
} Step;

extern const Service tasks_service;

static Link *bucket_of(Tasks *tasks, Oid task) {
    return &tasks->waiters[task % WAITER_BUCKETS];
}

static Request *first_waiter(Tasks *tasks, Oid task) {
    FOR_EACH_LINK(link, bucket_of(tasks, task)) {
        if (REQUEST_DATA(WAITING_REQUEST(link), Waiter)->task == task) return WAITING_REQUEST(link);
    }
    return NULL;
}

static Progress handle_step(Request *request);

/* The request stays unanswered until its task's cancellation is committed, so that the answer is true. */
static void cancel_waiter(Request *request) {
    Engine *engine = request->engine;
    Tasks *tasks = engine_service(engine, &tasks_service);
    Waiter *waiter = REQUEST_DATA(request, Waiter);
    if (waiter->is_cancelled) return;
    waiter->is_cancelled = true;
    value_stack_push(&tasks->to_cancel, waiter->task);
    Request *current = engine->current;
    if (current && current->handler == handle_step && REQUEST_DATA(current, Step)->task == waiter->task)
        request_interrupt(current, &request_cancelled);
}

/* Answers with an error that has `committed` and `task`, once the task's steps so far are durable. */
static void fail_waiter(Request *request, const Error *error) {
    Failure failure = {.status = error->status, .message = bytes_of(error->message)};
    reply_pack_failure(request, &failure, REQUEST_DATA(request, Waiter)->task);
    request_answer_result(request, false);
}

/* The server is stopping, or the login has ended. The task outlives its request, so the answer may not say
 * that the work failed: a client that then tried again would have it done twice. */
static void refuse_waiter(Request *request, const Error *cause) {
    if (cause->status == ERR_UNKNOWN_OUTCOME) {
        request_refuse(request, cause); /* the log has failed, so even the task may be gone */
        return;
    }
    Error error;
    error_set(&error, ERR_UNKNOWN_OUTCOME,
              "%.300s, but the request's task is stored and goes on; check, or resend with the same key",
              cause->message);
    fail_waiter(request, &error);
}

static Progress add_waiter(Request *request, Oid task) {
    static const WaitType for_task = {.refuse = refuse_waiter, .cancel = cancel_waiter};
    if (UNLIKELY(request->engine->replica.is_follower))
        return request_fail(request, ERR_NOT_LEADER, "only the leader runs tasks");
    if (!request->session) return PROGRESS_DONE;
    *REQUEST_DATA(request, Waiter) = (Waiter){.task = task};
    return request_wait(request, &for_task, bucket_of(engine_service(request->engine, &tasks_service), task));
}

Progress tasks_answer_later(Request *request, Object *task) {
    Vm *vm = request->vm;
    bool is_omitted = request->txn.wanted_results && request->txn.wanted_results->via.array.size == 0;
    int form = (request->run.gives_references ? FORM_REFERENCES : 0) |
               (request->run.gives_kinds ? FORM_KINDS : 0) |
               (request->kind == REQUEST_TXN ? FORM_IN_ARRAY : 0) | (is_omitted ? FORM_OMITTED : 0);
    task_set(vm, task, SLOT_replyForm, value_fixnum(form));
    Oid id = vm_publish(vm, cell_value(task));
    if (request->txn.key.size > 0) {
        task_set(vm, task, SLOT_requestKey, text_new_binary(vm, keys_record_task(request, id)));
        if (request->error.status) return PROGRESS_FAILED;
    }
    return add_waiter(request, id);
}

/* Makes the ended task's result or error the request's result. Gives true for a result. */
static bool pack_outcome(Request *request, Object *task) {
    Vm *vm = request->vm;
    Failure failure = {0};
    byte_buffer_clear(&request->result);
    if (task_state(vm, task) == TASK_DONE) {
        Value stored = task_get(vm, task, SLOT_replyForm);
        int64_t form = value_is_fixnum(stored) ? fixnum_of(stored) : 0;
        request->run.gives_references = form & FORM_REFERENCES;
        request->run.gives_kinds = form & FORM_KINDS;
        if (form & FORM_IN_ARRAY) msgpack_pack_array(&request->packer, 1);
        pack_value(request, form & FORM_OMITTED ? VALUE_NIL : task_get(vm, task, SLOT_result));
        if (!request->result.failed) return true;
        failure = (Failure){.status = ERR_LIMIT,
                            .message =
                                bytes_of(request->result.was_refused
                                             ? "the task is done, but the server has no memory for its result"
                                             : "the task is done, but its result is over --max-reply")};
    } else {
        task_failure(vm, task, &failure);
    }
    reply_pack_failure(request, &failure, task->oid);
    return false;
}

static void respond_with_failure(Request *request, bool succeeded) {
    request_respond(request, false);
}

Progress tasks_answer_again(Request *request, Oid id) {
    request_begin(request);
    Value task = vm_find(request->vm, id);
    if (!value_is_task(request->vm, task))
        return request_fail(request, ERR_STORAGE, "the task of the key '%.*s' cannot be read",
                            SHOWN(request->txn.key));
    if (task_state(request->vm, value_cell(task)) <= TASK_WAITING) return add_waiter(request, id);
    if (!pack_outcome(request, value_cell(task))) request->deliver = respond_with_failure;
    return PROGRESS_DONE;
}

/* A read that fails may work a moment later, so the task stays on the agenda for a few ticks. After that its
 * requests are answered, or they would wait for ever. */
static Progress lose_task(Request *request, Step *step) {
    enum { TRIES = 3 };
    Tasks *tasks = request->service;
    if (tasks->unreadable_tries++ < TRIES)
        return request_fail(request, ERR_STORAGE, "a task's record cannot be read");
    static const char why[] =
        "a task was taken off the agenda, as its record cannot be read; run slotdb check";
    engine_log(request->engine, "%s", why);
    reply_pack_failure(request, &(Failure){.status = ERR_STORAGE, .message = bytes_of(why)}, step->task);
    step->has_ended = true;
    return PROGRESS_DONE;
}

static Progress conclude(Request *request, Object *task) {
    Tasks *tasks = request->service;
    Step *step = REQUEST_DATA(request, Step);
    Vm *vm = request->vm;
    request->run.task = task;
    if (!task) return lose_task(request, step);
    tasks->unreadable_tries = 0;
    if (task_state(vm, task) <= TASK_WAITING) return PROGRESS_DONE;
    tasks->failures += task_state(vm, task) == TASK_FAILED;
    const Text *key = value_as(task_get(vm, task, SLOT_requestKey), TAG_TEXT);
    if (!key && !first_waiter(tasks, task->oid)) return PROGRESS_DONE;
    step->has_ended = true;
    step->succeeded = pack_outcome(request, task);
    if (!key) return PROGRESS_DONE;
    task_set(vm, task, SLOT_requestKey, VALUE_NIL);
    return keys_conclude_task(request, text_bytes(key), step->succeeded) ? PROGRESS_FAILED : PROGRESS_DONE;
}

/* What the step prints goes to a client that waits for its task. */
static void direct_output(Request *request, Oid task) {
    const Request *waiter = first_waiter(request->service, task);
    if (!waiter) return;
    request->session = waiter->session;
    request->id = waiter->id;
    request->vm->output = &request->memory.output;
}

static Progress cancel_task(Request *request, Oid id) {
    *REQUEST_DATA(request, Step) = (Step){.kind = STEP_CANCEL, .task = id};
    Value task = vm_find(request->vm, id);
    if (value_is_task(request->vm, task)) task_cancel(request->vm, value_cell(task));
    return PROGRESS_DONE;
}

static bool is_culprit(const Tasks *tasks, Work next) {
    const Work *culprit = crashes_culprit(tasks->crashes, WORK_TASK);
    return culprit && culprit->subject == next.subject && culprit->step == next.step;
}

static Progress set_aside(Request *request, Oid id) {
    Progress progress = conclude(request, task_step_refuse(request->vm, &crashes_verdict));
    Bytes method = request_author(request).subject;
    engine_log(request->engine,
               "the task #%" PRIu64
               " (%.*s) is set aside as failed; `slotdb tasks` shows it, and can retry it",
               id, SHOWN(method));
    return progress;
}

static Progress handle_step(Request *request) {
    Tasks *tasks = request->service;
    Step *step = REQUEST_DATA(request, Step);
    Vm *vm = request->vm;
    Value outcome = VALUE_PENDING;
    if (!request_has_begun(request)) {
        request_begin(request);
        /* The last step could not be committed, so its task now fails for that reason. If requests have put
         * another task first meanwhile, the step is tried again in its turn instead. */
        if (tasks->refusal.status && task_next_id(vm, &(int64_t){0}) == tasks->refused) {
            *step = (Step){.kind = STEP_REFUSE, .task = tasks->refused};
            return conclude(request, task_step_refuse(vm, &tasks->refusal));
        }
        if (tasks->to_cancel.count > 0)
            return cancel_task(request, tasks->to_cancel.items[tasks->to_cancel.count - 1]);
        tasks->next_due_ns = task_next_due_ns(vm);
        if (tasks->next_due_ns != 0) return PROGRESS_DONE;
        Work next = {0};
        next.subject = task_next_id(vm, &next.step);
        *step = (Step){.kind = is_culprit(tasks, next) ? STEP_REFUSE : STEP_RUN, .task = next.subject};
        *crashes_begin(tasks->crashes, WORK_TASK) = next;
        if (step->kind == STEP_REFUSE) return set_aside(request, step->task);
        outcome = task_step_begin(vm);
        direct_output(request, step->task);
    }
    request->run.may_poll = true;
    RunState state = request_run_io(request, outcome);
    request->run.may_poll = false;
    if (state == RUN_PAUSED) return PROGRESS_PAUSED;
    /* A step that was cut short from outside is undone, and is no fault of its task's. */
    if (request->run.was_interrupted) return PROGRESS_FAILED;
    return conclude(request, task_step_end(vm, state));
}

/* A cancelled request is answered after the step in which its task met `Cancelled`, even if the task waits
 * again. */
static void answer_waiters(Request *request, const Step *step) {
    static const Error caught = {ERR_BUDGET,
                                 "the request was cancelled, but its task caught that and has not ended"};
    FOR_EACH_LINK(link, bucket_of(request->service, step->task)) {
        Request *waiting = WAITING_REQUEST(link);
        const Waiter *waiter = REQUEST_DATA(waiting, Waiter);
        if (waiter->task != step->task) continue;
        if (waiter->is_cancelled) {
            fail_waiter(waiting, step->kind == STEP_RUN && !step->has_ended ? &caught : &request_cancelled);
        } else if (step->has_ended) {
            request_answer(waiting, step->succeeded, byte_buffer_bytes(&request->result));
        }
    }
}

static void deliver_step(Request *request, bool committed) {
    Tasks *tasks = request->service;
    const Step *step = REQUEST_DATA(request, Step);
    crashes_end(tasks->crashes, WORK_TASK,
                committed || (step->kind == STEP_RUN && !request->run.was_interrupted));
    tasks->refusal.status = STATUS_OK;
    Status status = request->error.status;
    if (step->kind == STEP_CANCEL && (committed || !status)) {
        /* A failure with no status means that the task's record is damaged. The cancellation is then given
         * up, since no step runs while one is pending. */
        tasks->to_cancel.count--;
        if (!committed) answer_waiters(request, step);
        return;
    }
    if (committed) {
        if (step->kind != STEP_NONE) tasks->is_held_up = false;
        tasks->steps += step->kind == STEP_RUN;
        if (step->kind != STEP_NONE) answer_waiters(request, step);
        return;
    }
    task_agenda_changed(request->vm);
    if (request->run.was_interrupted) return;
    bool is_tasks_fault = step->kind == STEP_RUN && status != STATUS_OK && status < ERR_STORAGE &&
                          !store_lacked_memory(&request->error);
    tasks->is_resting = !is_tasks_fault;
    if (tasks->is_resting && !tasks->is_held_up && !store_is_full(request->engine->store))
        engine_log(request->engine, "tasks are held up: %s",
                   status ? request->error.message : "their agenda cannot be read; run slotdb check");
    tasks->is_held_up |= tasks->is_resting;
    if (!is_tasks_fault) return;
    tasks->refusal = request->error;
    tasks->refused = step->task;
}

static bool is_due(Engine *engine, void *state) {
    Tasks *tasks = state;
    if (task_agenda_changed(engine->vm)) {
        tasks->next_due_ns = 0;
        tasks->is_resting = false;
    }
    if (tasks->is_resting) return false;
    if (tasks->next_due_ns == 0 || tasks->to_cancel.count > 0) return true;
    if (tasks->next_due_ns == TASK_NEVER) return false;
    int64_t delay_ns = tasks->next_due_ns - vm_timer_ns(engine->vm);
    if (delay_ns > 0 && delay_ns < LONGEST_SLEEP_MS * NS_PER_MS)
        engine_wake_in(engine, (uint64_t)(delay_ns / NS_PER_MS) + 1);
    return delay_ns <= 0;
}

static bool work(Engine *engine, void *tasks) {
    while (!engine_is_busy(engine) && is_due(engine, tasks)) {
        Request *request =
            request_new_background(engine, NULL, REQUEST_TASK, handle_step, deliver_step, tasks);
        if (!request) break;
        request_run(request);
    }
    return false;
}

/* Has the agenda read again each second, in case a script has edited it. */
static void tick(Engine *engine, void *state) {
    Tasks *tasks = state;
    tasks->next_due_ns = 0;
    tasks->is_resting = false;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    ((Tasks *)state)->crashes = engine_service(engine, &crashes_service);
    for (size_t i = 0; i < WAITER_BUCKETS; i++) link_init(&((Tasks *)state)->waiters[i]);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    free(((Tasks *)state)->to_cancel.items);
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    const Tasks *tasks = state;
    msgpack_pack_uint64(result_field(request, map, "task_steps"), tasks->steps);
    msgpack_pack_uint64(result_field(request, map, "task_failures"), tasks->failures);
}

const Service tasks_service = {.state_size = sizeof(Tasks),
                               .start = start,
                               .stop = stop,
                               .work = work,
                               .is_due = is_due,
                               .tick = tick,
                               .stats = add_stats,
                               .needs_leader = true};
