#include "server/engine/jobs/tasks.h"

#include "core/task/task.h"
#include "server/engine/keys.h"
#include "server/engine/ops/values.h"
#include "server/log.h"
#include "server/server.h"

enum { WAITER_BUCKETS = 4096, LONGEST_SLEEP_MS = 1000 };

/* How a request wants its result. Its task stores the sum, for a key that is sent again after a restart. */
enum { FORM_REFERENCES = 1, FORM_KINDS = 2, FORM_IN_ARRAY = 4, FORM_OMITTED = 8 };

typedef struct {
    Deferred deferred;
    Oid task;
} Waiter;

typedef struct Tasks {
    Link waiters[WAITER_BUCKETS];
    ValueStack to_cancel; /* ids; a cancel can come while another transaction is open */
    int64_t next_due_ns;  /* no step is due before it */
    uint64_t steps, failures;

    /* The step that is running. */
    bool took_step;
    Oid stepped;
    Oid ended; /* its task, if that has ended */
    bool succeeded;
    Error refusal; /* why the last step could not be committed, if its task is to fail for it */
} Tasks;

static Link *bucket_of(Server *server, Oid task) {
    return &server->tasks->waiters[task % WAITER_BUCKETS];
}

static Waiter *first_waiter(Server *server, Oid task) {
    FOR_EACH_LINK(link, bucket_of(server, task)) {
        Waiter *waiter = OWNER_OF(link, Waiter, deferred.link);
        if (waiter->task == task) return waiter;
    }
    return NULL;
}

static void cancel_task_of(Server *server, Deferred *deferred) {
    value_stack_push(&server->tasks->to_cancel, ((Waiter *)deferred)->task);
}

/* A request that is to be answered later is delivered now only if its commit failed. */
static void answer_at_once(Request *request, bool succeeded) {
    if (request->connection)
        deferred_answer(request->server, request->context, succeeded, byte_buffer_bytes(&request->result));
}

static Progress add_waiter(Request *request, Oid task) {
    if (UNLIKELY(request->server->is_follower))
        return request_fail(request, ERR_NOT_LEADER, "only the leader runs tasks");
    if (!request->connection) return PROGRESS_DEFERRED;
    Waiter *waiter = request_defer(request, sizeof *waiter, false);
    if (!waiter) return PROGRESS_FAILED;
    waiter->task = task;
    waiter->deferred.cancel = cancel_task_of;
    link_append(bucket_of(request->server, task), &waiter->deferred.link);
    request->context = waiter;
    request->deliver = answer_at_once;
    return PROGRESS_DEFERRED;
}

Progress tasks_answer_later(Request *request, Object *task) {
    Vm *vm = request->vm;
    bool is_omitted = request->wanted_results && request->wanted_results->via.array.size == 0;
    int form = (request->gives_references ? FORM_REFERENCES : 0) | (request->gives_kinds ? FORM_KINDS : 0) |
               (request->kind == REQUEST_TXN ? FORM_IN_ARRAY : 0) | (is_omitted ? FORM_OMITTED : 0);
    task_set(vm, task, SLOT_replyForm, value_fixnum(form));
    Oid id = vm_publish(vm, cell_value(task));
    if (request->key.size > 0) {
        task_set(vm, task, SLOT_requestKey, text_new_binary(vm, keys_record_task(request, id)));
        if (request->error.status) return PROGRESS_FAILED;
    }
    return add_waiter(request, id);
}

/* Makes the ended task's result or error the request's result. Gives which. */
static bool pack_outcome(Request *request, Object *task) {
    Vm *vm = request->vm;
    Failure failure = {0};
    byte_buffer_clear(&request->result);
    if (task_state(vm, task) == TASK_DONE) {
        Value stored = task_get(vm, task, SLOT_replyForm);
        int64_t form = value_is_fixnum(stored) ? fixnum_of(stored) : 0;
        request->gives_references = form & FORM_REFERENCES;
        request->gives_kinds = form & FORM_KINDS;
        if (form & FORM_IN_ARRAY) msgpack_pack_array(&request->packer, 1);
        pack_value(request, form & FORM_OMITTED ? VALUE_NIL : task_get(vm, task, SLOT_result));
        if (!request->result.failed) return true;
        failure = (Failure){.status = ERR_LIMIT,
                            .message = bytes_of("the task is done, but its result is over --max-reply")};
    } else {
        task_failure(vm, task, &failure);
    }
    request_pack_failure(request, &failure, task->oid);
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
                            SHOWN(request->key));
    if (task_state(request->vm, value_cell(task)) <= TASK_WAITING) return add_waiter(request, id);
    if (!pack_outcome(request, value_cell(task))) request->deliver = respond_with_failure;
    return PROGRESS_DONE;
}

static Progress conclude(Request *request, Object *task) {
    Tasks *tasks = request->server->tasks;
    Vm *vm = request->vm;
    if (!task) log_line("a task was taken off the agenda, as its record cannot be read; run slotdb check");
    if (!task || task_state(vm, task) <= TASK_WAITING) return PROGRESS_DONE;
    tasks->failures += task_state(vm, task) == TASK_FAILED;
    const Text *key = value_as(task_get(vm, task, SLOT_requestKey), TAG_TEXT);
    if (!key && !first_waiter(request->server, task->oid)) return PROGRESS_DONE;
    tasks->ended = task->oid;
    tasks->succeeded = pack_outcome(request, task);
    if (!key) return PROGRESS_DONE;
    task_set(vm, task, SLOT_requestKey, VALUE_NIL);
    return keys_conclude_task(request, text_bytes(key), tasks->succeeded) ? PROGRESS_FAILED : PROGRESS_DONE;
}

/* What the step prints goes to a client that waits for its task. */
static void direct_output(Request *request) {
    const Object *task = task_current(request->vm, false);
    const Waiter *waiter = task ? first_waiter(request->server, task->oid) : NULL;
    if (!waiter) return;
    request->connection = waiter->deferred.connection;
    request->id = waiter->deferred.id;
    request->vm->output = &request->output;
}

static void apply_cancels(Request *request) {
    ValueStack *ids = &request->server->tasks->to_cancel;
    while (ids->count > 0) {
        Value task = vm_find(request->vm, ids->items[--ids->count]);
        if (value_is_task(request->vm, task)) task_cancel(request->vm, value_cell(task));
    }
}

static Progress handle_step(Request *request) {
    Server *server = request->server;
    Tasks *tasks = server->tasks;
    Vm *vm = request->vm;
    RunState state;
    request->allows_interludes = true;
    if (request->in_transaction) {
        state = vm_continue(vm, request_slice_ns(request));
    } else {
        request_begin(request);
        tasks->ended = 0;
        tasks->took_step = false;
        /* Requests may have changed the agenda since. Then the step is tried again in its turn. */
        if (tasks->refusal.status && task_next_id(vm) == tasks->stepped)
            return conclude(request, task_step_refuse(vm, &tasks->refusal));
        if (tasks->to_cancel.count > 0) {
            apply_cancels(request);
            return PROGRESS_DONE;
        }
        tasks->next_due_ns = task_next_due_ns(vm);
        if (tasks->next_due_ns != 0) return PROGRESS_DONE;
        tasks->took_step = true;
        tasks->stepped = task_next_id(vm);
        Value outcome = task_step_begin(vm);
        direct_output(request);
        state = vm_run(vm, outcome, request_slice_ns(request));
    }
    request->allows_interludes = false;
    request->op.is_paused = state == RUN_PAUSED;
    if (state == RUN_PAUSED) return PROGRESS_PAUSED;
    /* A step that the server's own stop or recovery cut short is no fault of its task's. */
    if (request->was_interrupted) return PROGRESS_FAILED;
    return conclude(request, task_step_end(vm, state));
}

static void deliver_step(Request *request, bool committed) {
    Server *server = request->server;
    Tasks *tasks = server->tasks;
    Status status = committed ? STATUS_OK : request->error.status;
    bool is_tasks_fault =
        tasks->took_step && !request->was_interrupted && status != STATUS_OK && status < ERR_STORAGE;
    tasks->refusal.status = STATUS_OK;
    if (is_tasks_fault) tasks->refusal = request->error;
    /* The disk is full or failing: the next tick tries again. */
    if (!committed && !is_tasks_fault) tasks->next_due_ns = TASK_NEVER;
    if (!committed) {
        task_agenda_changed(server->vm);
        return;
    }
    tasks->steps += tasks->took_step;
    for (Waiter *waiter; tasks->ended && (waiter = first_waiter(server, tasks->ended)) != NULL;)
        deferred_answer(server, &waiter->deferred, tasks->succeeded, byte_buffer_bytes(&request->result));
}

static bool is_due(Server *server) {
    Tasks *tasks = server->tasks;
    if (task_agenda_changed(server->vm)) tasks->next_due_ns = 0;
    if (tasks->next_due_ns == 0 || tasks->to_cancel.count > 0) return true;
    if (tasks->next_due_ns == TASK_NEVER) return false;
    int64_t delay_ns = tasks->next_due_ns - vm_wall_ns(server->vm);
    if (delay_ns > 0 && delay_ns < LONGEST_SLEEP_MS * (int64_t)NS_PER_MS)
        server_wake_in(server, (uint64_t)delay_ns / NS_PER_MS + 1);
    return delay_ns <= 0;
}

static bool work(Server *server) {
    while (!server_is_busy(server) && is_due(server)) {
        Request *request = &server->request;
        request_prepare(request, NULL, handle_step);
        request->kind = REQUEST_TASK;
        request->is_background = true;
        request->deliver = deliver_step;
        server_run(server);
    }
    return false;
}

/* Also how a change of the clock, or of the agenda by hand, comes to be noticed. */
static void tick(Server *server) {
    server->tasks->next_due_ns = 0;
}

static Status start(Server *server, Error *error) {
    server->tasks = calloc(1, sizeof *server->tasks);
    if (!server->tasks) return error_set(error, ERR_LIMIT, "out of memory");
    for (size_t i = 0; i < WAITER_BUCKETS; i++) link_init(&server->tasks->waiters[i]);
    return STATUS_OK;
}

static void stop(Server *server) {
    if (server->tasks) free(server->tasks->to_cancel.items);
    free(server->tasks);
}

static void add_stats(Request *request, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "task_steps"), request->server->tasks->steps);
    msgpack_pack_uint64(result_field(request, map, "task_failures"), request->server->tasks->failures);
}

const Service tasks_service = {.start = start,
                               .stop = stop,
                               .work = work,
                               .is_due = is_due,
                               .tick = tick,
                               .stats = add_stats,
                               .needs_leader = true};
