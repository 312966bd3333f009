#include "server/engine/jobs/tasks.h"

#include "core/class/background.h"
#include "core/class/held_parts.h"
#include "core/deploy/file.h"
#include "core/eval/block_source.h"
#include "core/task/owners.h"
#include "core/task/queue.h"
#include "core/task/task.h"
#include "server/engine/author.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/crashes.h"
#include "server/engine/jobs/step_line.h"
#include "server/engine/keys.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { WAITER_BUCKETS = 4096, LONGEST_SLEEP_MS = 1000 };

/* A step that cannot be read or committed is passed over, and is tried again in the next round. A round
 * begins with a tick, but not before the last one has rested for some times as long as such steps took. */
enum { REST_PER_FUTILE_WORK = 4, ROUNDS_UNTIL_LOGGED = 1, ROUNDS_UNTIL_ANSWERED = 3 };

typedef struct {
    int64_t futile_ns, last_futile_at_ns;
    bool is_held_up;      /* some step has failed for another cause than a full database */
    uint64_t held_before; /* so many rounds in a row */
} Round;

/* Flags for how a request wants its result. Its task stores them, for a key that is sent again after a
 * restart. */
enum { FORM_REFERENCES = 1, FORM_KINDS = 2, FORM_IN_ARRAY = 4, FORM_OMITTED = 8, FORM_QUERIES = 16 };

/* A request that has suspended, and waits for its task to end. */
typedef struct {
    Oid task;
    bool is_cancelled;
} Waiter;

typedef struct {
    Crashes *crashes;
    WasRemoved *was_removed; /* may be NULL */
    Link waiters[WAITER_BUCKETS];
    /* Ids of tasks whose requests were cancelled, until that is committed. No step starts before then. */
    ValueStack to_cancel;
    int64_t next_due_ns; /* no step is due before it */
    bool is_resting;     /* no step can be made, so nothing is tried until the next tick */
    bool yields_turn;    /* its users must rest, so nothing is tried until the next turn */
    StepLine line;
    Round round;
    uint64_t steps, failures;
    Error refusal; /* why the step of `refused` could not be committed, if the task is to fail for it */
    Oid refused;
    int64_t refused_ns; /* its place on the agenda */
    Oid awaited_class;  /* for whose migration steps have been passed over, or 0 */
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
    int64_t due_ns; /* the task's place on the agenda */
    bool is_unreadable;
    bool has_ended; /* the task has, and its outcome is the request's result */
    bool succeeded;
    bool keeps_waiting; /* the task is cancelled, but is in a cleanup, so no step of it comes soon */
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

/* Answers with an error that has `committed` and `task`, once the task's steps so far are durable. */
static void fail_waiter(Request *request, const Error *error) {
    Failure failure = {.status = error->status, .message = bytes_of(error->message)};
    reply_pack_failure(request, &failure, REQUEST_DATA(request, Waiter)->task);
    request_answer_result(request, false);
}

/* An admin's request stays unanswered until its task's cancellation is committed, so that the answer is true.
 * Any other user could stop a method halfway, as between a debit and its credit, and so only stops waiting.
 */
static void cancel_waiter(Request *request) {
    Engine *engine = request->engine;
    Tasks *tasks = engine_service(engine, &tasks_service);
    Waiter *waiter = REQUEST_DATA(request, Waiter);
    if (waiter->is_cancelled) return;
    if (request->login.role < ROLE_ADMIN) {
        fail_waiter(request,
                    &(Error){.status = ERR_BUDGET,
                             .message = "the request was cancelled, but its task is stored and goes on"});
        return;
    }
    waiter->is_cancelled = true;
    value_stack_push(&tasks->to_cancel, waiter->task);
    Request *current = engine->current;
    if (current && current->handler == handle_step && REQUEST_DATA(current, Step)->task == waiter->task)
        request_interrupt(current, &request_cancelled);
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

static const WaitType for_task = {.refuse = refuse_waiter, .cancel = cancel_waiter};

size_t tasks_count_waiters(Session *session) {
    size_t count = 0;
    FOR_EACH_LINK(link, &session->waiting) count += OWNER_OF(link, Wait, session_link)->type == &for_task;
    return count;
}

static Progress add_waiter(Request *request, Oid task) {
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
               (request->run.gives_kinds ? FORM_KINDS : 0) | (request->run.marks_queries ? FORM_QUERIES : 0) |
               (request->kind == REQUEST_TXN ? FORM_IN_ARRAY : 0) | (is_omitted ? FORM_OMITTED : 0);
    task_set(vm, task, SLOT_replyForm, value_fixnum(form));
    deploy_suspend(vm, task);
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
        request->run.gives_references = (form & FORM_REFERENCES) && request->login.role != ROLE_CALL;
        request->run.gives_kinds = (form & FORM_KINDS) && request->login.role != ROLE_CALL;
        request->run.marks_queries = form & FORM_QUERIES;
        if (form & FORM_IN_ARRAY) msgpack_pack_array(&request->packer, 1);
        pack_value(request, form & FORM_OMITTED ? VALUE_NIL : task_get(vm, task, SLOT_result));
        if (vm->restriction.has_caller && !held_parts_check(vm)) return false;
        if (!request->result.failed) return true;
        failure = (Failure){.status = ERR_LIMIT,
                            .message =
                                bytes_of(request->result.was_refused
                                             ? "the task is done, but the server has no memory for its result"
                                             : "the task is done, but its result is over --max-reply")};
    } else {
        task_failure(vm, task, &failure);
        if (request->login.role != ROLE_CALL) failure_find_sources(vm, &failure);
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

/* The outcome goes to the user who started the task, and so takes that user's form. */
static void act_as_owner(Request *request, Object *task) {
    const Text *name = value_as(task_get(request->vm, task, SLOT_callerName), TAG_TEXT);
    const Text *role = value_as(task_get(request->vm, task, SLOT_callerRole), TAG_TEXT);
    Login *login = &request->login;
    (void)snprintf(login->user, sizeof login->user, "%s", name ? name->bytes : "");
    login->role = role ? role_named(role->bytes, text_size(role)) : ROLE_NONE;
    if (login->role == ROLE_NONE) login->role = ROLE_CALL;
}

static Progress conclude(Request *request, Object *task) {
    Tasks *tasks = request->service;
    Step *step = REQUEST_DATA(request, Step);
    Vm *vm = request->vm;
    request->run.task = task;
    if (vm_faulted(vm)) {
        step->is_unreadable = !task || vm->fault.status == ERR_STORAGE;
        return request_fail(request, vm->fault.status, "%s", vm->fault.message);
    }
    if (!task || task_state(vm, task) <= TASK_WAITING) return PROGRESS_DONE;
    tasks->failures += task_state(vm, task) == TASK_FAILED;
    const Text *key = value_as(task_get(vm, task, SLOT_requestKey), TAG_TEXT);
    if (!key && !first_waiter(tasks, task->oid)) return PROGRESS_DONE;
    step->has_ended = true;
    act_as_owner(request, task);
    step->succeeded = pack_outcome(request, task);
    if (vm_faulted(vm)) return request_fail(request, vm->fault.status, "%s", vm->fault.message);
    if (!key) return PROGRESS_DONE;
    task_set(vm, task, SLOT_requestKey, VALUE_NIL);
    return keys_conclude_task(request, text_bytes(key), step->succeeded) ? PROGRESS_FAILED : PROGRESS_DONE;
}

/* What the step prints goes to a client that waits for its task. */
static void direct_output(Request *request, Oid task) {
    const Request *waiter = first_waiter(request->service, task);
    if (!waiter || waiter->login.role == ROLE_CALL) return;
    request->session = waiter->session;
    request->id = waiter->id;
    request->vm->output = &request->memory.output;
}

static Progress cancel_task(Request *request, Oid id) {
    *REQUEST_DATA(request, Step) = (Step){.kind = STEP_CANCEL, .task = id};
    Value task = vm_find(request->vm, id);
    if (!value_is_task(request->vm, task)) return PROGRESS_DONE;
    /* A client's timeout is no second `cancel`, which would cut the task's cleanup short. */
    if (task_get(request->vm, value_cell(task), SLOT_wasCancelled) == VALUE_NIL)
        task_cancel(request->vm, value_cell(task));
    REQUEST_DATA(request, Step)->keeps_waiting = task_state(request->vm, value_cell(task)) == TASK_WAITING;
    return PROGRESS_DONE;
}

static bool is_culprit(const Tasks *tasks, Work next) {
    const Work *culprit = crashes_culprit(tasks->crashes, WORK_TASK);
    return culprit && culprit->subject == next.subject && culprit->step == next.step;
}

static Progress set_aside(Request *request, Oid id) {
    Progress progress = conclude(request, task_step_set_aside(request->vm, &crashes_verdict));
    Bytes method = request_author(request).subject;
    engine_log(request->engine,
               "the task @%" PRIu64
               " (%.*s) is set aside as failed; `slotdb tasks` shows it, and can retry it",
               id, SHOWN(method));
    return progress;
}

void tasks_check_users(Engine *engine, WasRemoved *was_removed) {
    ((Tasks *)engine_service(engine, &tasks_service))->was_removed = was_removed;
}

static Status check_user(Request *request, Oid task, Error *error) {
    WasRemoved *was_removed = ((Tasks *)request->service)->was_removed;
    const char *user = was_removed ? task_needed_user(request->vm, task) : "";
    if (!*user || !was_removed(request->engine, user)) return STATUS_OK;
    return error_set(error, ERR_DENIED,
                     "its user '%s' has been removed; cancel the task, or add the user and retry it", user);
}

static Progress handle_step(Request *request) {
    Tasks *tasks = request->service;
    Step *step = REQUEST_DATA(request, Step);
    Vm *vm = request->vm;
    Value outcome = VALUE_PENDING;
    if (!request_has_begun(request)) {
        request_begin(request);
        Work next = {0};
        /* The last step could not be committed, so its task now fails for that reason. If requests have moved
         * the task meanwhile, the step is tried again in its turn instead. */
        if (tasks->refusal.status) (void)task_choose(vm, tasks->refused_ns);
        if (tasks->refusal.status && task_next_id(vm, &next.step) == tasks->refused) {
            *step = (Step){.kind = STEP_REFUSE, .task = tasks->refused, .due_ns = next.step};
            return conclude(request, task_step_refuse(vm, &tasks->refusal));
        }
        if (tasks->to_cancel.count > 0)
            return cancel_task(request, tasks->to_cancel.items[tasks->to_cancel.count - 1]);
        tasks->next_due_ns = task_next_due_ns(vm);
        if (tasks->next_due_ns != 0) {
            step_line_clear(&tasks->line);
            return PROGRESS_DONE;
        }
        Choice choice = step_line_choose(&tasks->line, request);
        tasks->yields_turn = choice == CHOICE_RESTING;
        if (choice != CHOICE_MADE) return PROGRESS_DONE;
        next.subject = task_next_id(vm, &next.step);
        *step = (Step){.kind = is_culprit(tasks, next) ? STEP_REFUSE : STEP_RUN,
                       .task = next.subject,
                       .due_ns = next.step};
        /* No step has run, and the first task may not even be due, so the fault must fail none. */
        if (vm_faulted(vm)) return conclude(request, NULL);
        *crashes_begin(tasks->crashes, WORK_TASK) = next;
        if (step->kind == STEP_REFUSE) return set_aside(request, step->task);
        Error denial;
        if (check_user(request, step->task, &denial)) return conclude(request, task_step_refuse(vm, &denial));
        outcome = task_step_begin(vm);
        if (task_current(vm, false)) deploy_resume(vm, task_current(vm, false));
        if (task_current(vm, false) && !first_waiter(tasks, step->task))
            queue_abandon_take(vm, task_current(vm, false));
        direct_output(request, step->task);
    }
    request->run.may_poll = true;
    RunState state = request_run_io(request, outcome);
    request->run.may_poll = false;
    if (state == RUN_PAUSED) return PROGRESS_PAUSED;
    /* A step that was cut short from outside is undone, and is no fault of its task's. */
    if (request->run.was_interrupted) return PROGRESS_FAILED;
    if (state == RUN_FAILED && classes_are_waited_for(vm)) return PROGRESS_FAILED;
    return conclude(request, task_step_end(vm, state));
}

/* A cancelled request is answered after the step in which its task met `Cancelled`, even if the task waits
 * again. */
static void answer_waiters(Request *request, const Step *step) {
    static const Error caught = {.status = ERR_BUDGET,
                                 .message =
                                     "the request was cancelled, but its task caught that and has not ended"};
    static const Error cleaning = {.status = ERR_BUDGET,
                                   .message = "the request was cancelled, but its task is still cleaning up"};
    FOR_EACH_LINK(link, bucket_of(request->service, step->task)) {
        Request *waiting = WAITING_REQUEST(link);
        const Waiter *waiter = REQUEST_DATA(waiting, Waiter);
        if (waiter->task != step->task) continue;
        if (waiter->is_cancelled) {
            bool goes_on = step->kind == STEP_RUN && !step->has_ended;
            fail_waiter(waiting, goes_on ? &caught : step->keeps_waiting ? &cleaning : &request_cancelled);
        } else if (step->has_ended) {
            request_answer(waiting, step->succeeded, byte_buffer_bytes(&request->result));
        }
    }
}

/* The task goes on once its record can be read again, which may be never. */
static void give_up_waiters(Request *request, Oid task) {
    Error error;
    error_set(&error, ERR_STORAGE, "the request's task is stored, but cannot go on for now: %.300s",
              request->error.message);
    for (Request *waiting; (waiting = first_waiter(request->service, task)) != NULL;)
        fail_waiter(waiting, &error);
}

static void hold_up(Request *request, const Step *step) {
    Tasks *tasks = request->service;
    Round *round = &tasks->round;
    Engine *engine = request->engine;
    Status status = request->error.status;
    if (step->task && status <= ERR_STORAGE)
        task_pass_over(request->vm, step->due_ns);
    else
        tasks->is_resting = true;
    step_line_clear(&tasks->line);
    round->last_futile_at_ns = engine_read_clock(engine);
    round->futile_ns += round->last_futile_at_ns - request->run.started_ns;
    if (step->is_unreadable && round->held_before >= ROUNDS_UNTIL_ANSWERED)
        give_up_waiters(request, step->task);
    /* The store has logged that it is full. */
    if (round->is_held_up || (!step->is_unreadable && store_is_full(engine->store))) return;
    round->is_held_up = true;
    if (round->held_before == ROUNDS_UNTIL_LOGGED)
        engine_log(engine, "tasks are held up: %s",
                   status ? request->error.message : "their agenda cannot be read; run slotdb check");
}

/* The task keeps its place on the agenda, while the later ones go on. */
static void wait_for_migration(Request *request, const Step *step) {
    Tasks *tasks = request->service;
    task_pass_over(request->vm, step->due_ns);
    tasks->awaited_class = request->run.awaited_class;
    tasks->round.last_futile_at_ns = engine_read_clock(request->engine);
    tasks->round.futile_ns += tasks->round.last_futile_at_ns - request->run.started_ns;
}

/* No step runs while a cancellation is pending, so one that cannot be committed, as on a full database, is
 * given up, and its requests are told so. */
static void end_cancellation(Request *request, const Step *step, bool committed) {
    ValueStack *pending = &((Tasks *)request->service)->to_cancel;
    /* Others may have been added while this one was being committed. */
    size_t index = pending->count - 1;
    while (pending->items[index] != step->task) index--;
    pending->items[index] = pending->items[--pending->count];
    if (committed) {
        if (step->keeps_waiting) answer_waiters(request, step);
        return;
    }
    Error error;
    error_set(&error, ERR_STORAGE, "the request's task could not be cancelled, and goes on: %.300s",
              request->error.status ? request->error.message : "its record cannot be read");
    FOR_EACH_LINK(link, bucket_of(request->service, step->task)) {
        const Waiter *waiter = REQUEST_DATA(WAITING_REQUEST(link), Waiter);
        if (waiter->task == step->task && waiter->is_cancelled) fail_waiter(WAITING_REQUEST(link), &error);
    }
}

static void deliver_step(Request *request, bool committed) {
    Tasks *tasks = request->service;
    const Step *step = REQUEST_DATA(request, Step);
    crashes_end(tasks->crashes, WORK_TASK,
                committed || (step->kind == STEP_RUN && !request->run.was_interrupted));
    tasks->refusal.status = STATUS_OK;
    Status status = request->error.status;
    if (step->kind == STEP_CANCEL && (committed || !request->run.was_interrupted)) {
        end_cancellation(request, step, committed);
        return;
    }
    if (committed) {
        tasks->steps += step->kind == STEP_RUN;
        if (step->kind != STEP_NONE) answer_waiters(request, step);
        return;
    }
    task_agenda_changed(request->vm);
    if (request->run.was_interrupted) return;
    if (step->kind == STEP_RUN && request->run.awaited_class) {
        wait_for_migration(request, step);
        return;
    }
    bool is_tasks_fault = step->kind == STEP_RUN && !step->is_unreadable && status != STATUS_OK &&
                          status < ERR_STORAGE && !store_lacked_memory(&request->error);
    if (!is_tasks_fault) {
        hold_up(request, step);
        return;
    }
    tasks->refusal = request->error;
    tasks->refused = step->task;
    tasks->refused_ns = step->due_ns;
}

static bool is_due(Engine *engine, void *state) {
    Tasks *tasks = state;
    bool has_waited = UNLIKELY(tasks->awaited_class) && !engine->current &&
                      !class_is_behind(engine->vm, tasks->awaited_class);
    if (has_waited) {
        tasks->awaited_class = 0;
        task_stop_passing_over(engine->vm);
    }
    if (task_agenda_changed(engine->vm) || has_waited) {
        tasks->next_due_ns = 0;
        tasks->is_resting = false;
    }
    if (tasks->is_resting) return false;
    if (tasks->yields_turn && tasks->to_cancel.count == 0) {
        engine_wake_in(engine, 1);
        return shares_are_due(engine, LINE_STEPS);
    }
    if (tasks->next_due_ns == 0 || tasks->to_cancel.count > 0) return true;
    if (tasks->next_due_ns == TASK_NEVER) return false;
    int64_t delay_ns = tasks->next_due_ns - vm_timer_ns(engine->vm);
    if (delay_ns > 0 && delay_ns < LONGEST_SLEEP_MS * NS_PER_MS)
        engine_wake_in(engine, (uint64_t)(delay_ns / NS_PER_MS) + 1);
    return delay_ns <= 0;
}

static bool work(Engine *engine, void *tasks) {
    ((Tasks *)tasks)->yields_turn = false;
    while (!engine_is_busy(engine) && is_due(engine, tasks)) {
        Request *request =
            request_new_background(engine, NULL, REQUEST_TASK, handle_step, deliver_step, tasks);
        if (!request) break;
        request_run(request);
    }
    return false;
}

bool tasks_are_idle(Engine *engine, int64_t *next_due_ns) {
    Tasks *tasks = engine_service(engine, &tasks_service);
    bool has_steps = engine->current || is_due(engine, tasks);
    *next_due_ns = tasks->next_due_ns;
    return !has_steps && tasks->next_due_ns != 0 && !tasks->awaited_class && !tasks->round.is_held_up;
}

void tasks_run_due(Engine *engine) {
    Tasks *tasks = engine_service(engine, &tasks_service);
    tasks->next_due_ns = 0;
    work(engine, tasks);
}

/* Has the agenda read again each second, in case a script has edited it. */
static void tick(Engine *engine, void *state) {
    Tasks *tasks = state;
    tasks->next_due_ns = 0;
    tasks->is_resting = false;
    Round *round = &tasks->round;
    if (engine->turn.now_ns - round->last_futile_at_ns < REST_PER_FUTILE_WORK * round->futile_ns) return;
    *round = (Round){.held_before = round->is_held_up ? round->held_before + 1 : 0};
    task_stop_passing_over(engine->vm);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    ((Tasks *)state)->crashes = engine_service(engine, &crashes_service);
    step_line_init(&((Tasks *)state)->line);
    for (size_t i = 0; i < WAITER_BUCKETS; i++) link_init(&((Tasks *)state)->waiters[i]);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    step_line_clear(&((Tasks *)state)->line);
    free(((Tasks *)state)->to_cancel.items);
}

static Status recovered(Engine *engine, void *state, Error *error) {
    step_line_clear(&((Tasks *)state)->line);
    return STATUS_OK;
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
                               .recovered = recovered,
                               .stats = add_stats,
                               .needs_leader = true};
