/* `tasks` and `task`: what an operator sees of tasks and does to them. */
#include <sys/param.h>

#include "core/task/schedules.h"
#include "core/task/survey.h"
#include "core/types/sequence.h"
#include "server/engine/jobs/task_search.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/values.h"
#include "server/engine/reply.h"

enum { DEFAULT_ROWS = 100, MOST_STEERED = 500, MOST_LISTED_BYTES = 200 };

/* A listing stays small whatever its tasks were given: a collection is a reference, and a long text is its
 * size. */
static void pack_briefly(Request *request, Value value) {
    size_t size = value_is_sequence(value) ? sequence_bytes(value).size : 0;
    if (size > MOST_LISTED_BYTES) value = text_format(request->vm, "(%zu bytes)", size);
    pack_shallow(request, value);
}

static void pack_row(Request *request, Object *task) {
    Vm *vm = request->vm;
    Map *fields = task_describe(vm, task, false);
    OpenContainer row = byte_buffer_open_map(&request->result);
    for (Value name = VALUE_ABSENT, value; map_next(vm, fields, &name, &value);) {
        result_field(request, &row, ((Text *)value_cell(name))->bytes);
        pack_copy(request, value);
    }
    /* Arguments can be secrets, like the variables that only an admin's `show` gives. */
    if (request->login.role >= ROLE_ADMIN) {
        TaskCall call = task_call(vm, task);
        size_t count = call.arguments ? list_size(call.arguments) : 0;
        result_field(request, &row, "receiver");
        pack_briefly(request, call.receiver);
        msgpack_pack_array(result_field(request, &row, "arguments"), count);
        for (size_t i = 0; i < count; i++) pack_briefly(request, list_at(vm, call.arguments, i));
    }
    byte_buffer_close(&request->result, row);
}

/* The search runs as its page is packed. */
static Value start_tasks(Request *request, Value lobby, msgpack_object_array params) {
    return VALUE_NIL;
}

static void pack_tasks(Request *request, Value nothing, msgpack_object_array params) {
    TaskSearch search;
    if (!task_search_begin(&search, request, param_at(params, 0), false)) return;
    uint64_t most = search.limit ? search.limit->via.u64 : DEFAULT_ROWS;
    OpenContainer page = byte_buffer_open_map(&request->result);
    result_field(request, &page, "rows");
    OpenContainer rows = byte_buffer_open_array(&request->result);
    for (Object *task; (task = task_search_next(&search, rows.count == most)) != NULL; rows.count++)
        pack_row(request, task);
    byte_buffer_close(&request->result, rows);
    result_field(request, &page, "next");
    pack_value(request, task_search_next_page(&search));
    byte_buffer_close(&request->result, page);
}

/* A task that is cleaning up is left alone without `force`, so that a request which is sent again cuts no
 * cleanup short. */
static bool cancel_match(const TaskSearch *search, Object *task) {
    Vm *vm = search->request->vm;
    bool cleans_up =
        task_state(vm, task) != TASK_FAILED && task_get(vm, task, SLOT_wasCancelled) != VALUE_NIL;
    return (!cleans_up || option_is_true(search->force)) && task_cancel(vm, task);
}

/* Retries or cancels one page of the tasks that match. Later pages pass `until` on, and so leave out the
 * tasks that cleanups start meanwhile. */
static Progress steer_matches(Request *request, const msgpack_object *action) {
    bool retries = wire_is_text(action, "retry");
    if (!retries && !wire_is_text(action, "cancel"))
        return request_fail(request, ERR_BAD_REQUEST,
                            "task: with a filter, the action must be retry or cancel");
    TaskSearch search;
    request_begin(request);
    if (!task_search_begin(&search, request, &request->params.ptr[0], true)) return PROGRESS_FAILED;
    Vm *vm = request->vm;
    if (retries && !search.state) task_search_only_failed(&search);
    uint64_t most = MIN(search.limit ? search.limit->via.u64 : UINT64_MAX, MOST_STEERED), count = 0,
             skipped = 0;
    for (Object *task; (task = task_search_next(&search, count == most)) != NULL;) {
        /* Clearing out tasks must not stop next month's bills. */
        if (!retries && !search.method && task_keeps_schedule(vm, task)) continue;
        bool is_steered = retries ? task_retry(vm, task) : cancel_match(&search, task);
        count += is_steered;
        skipped += !is_steered;
    }
    OpenContainer page = byte_buffer_open_map(&request->result);
    msgpack_pack_uint64(result_field(request, &page, "count"), count);
    msgpack_pack_uint64(result_field(request, &page, "skipped"), skipped);
    msgpack_pack_int64(result_field(request, &page, "until"), search.last_id);
    result_field(request, &page, "next");
    pack_value(request, task_search_next_page(&search));
    byte_buffer_close(&request->result, page);
    return PROGRESS_DONE;
}

/* NULL after a failure. */
static Object *task_from_wire(Request *request, const msgpack_object *wire) {
    Value value = object_from_wire(request, wire);
    if (value == VALUE_RAISED) return NULL;
    if (value != VALUE_ABSENT && value_is_task(request->vm, value)) return value_cell(value);
    request_fail(request, ERR_BAD_REQUEST,
                 "task: the first param must be a reference to a task, or a filter");
    return NULL;
}

static Value start_show(Request *request, Value lobby, msgpack_object_array params) {
    if (!wire_is_text(&params.ptr[1], "show"))
        return vm_fault(request->vm, ERR_BAD_REQUEST,
                        "task: only show can be an op; send retry or cancel alone");
    Object *task = task_from_wire(request, &params.ptr[0]);
    return task ? cell_value(task_describe(request->vm, task, true)) : VALUE_RAISED;
}

static Progress handle_task(Request *request) {
    const msgpack_object *action = &request->params.ptr[1];
    if (request->params.ptr[0].type == MSGPACK_OBJECT_MAP) return steer_matches(request, action);
    if (wire_is_text(action, "show")) return handle_op(request);
    request_begin(request);
    Vm *vm = request->vm;
    Object *task = task_from_wire(request, &request->params.ptr[0]);
    if (!task) return PROGRESS_FAILED;
    if (wire_is_text(action, "cancel"))
        task_cancel(vm, task);
    else if (!wire_is_text(action, "retry"))
        return request_fail(request, ERR_BAD_REQUEST, "task: the action must be show, retry or cancel");
    else if (!task_retry(vm, task))
        return request_fail(request, ERR_BAD_REQUEST, "%s", task_retry_refusal(vm, task));
    pack_value(request, cell_value(task_describe(vm, task, false)));
    return PROGRESS_DONE;
}

static const OpHandler tasks_op = {.start = start_tasks, .pack = pack_tasks};
static const OpHandler show_op = {.start = start_show, .pack = op_pack_copy};

const Service task_requests_service = {
    .routes = ROUTES({.kind = REQUEST_TASKS, .run = handle_op, .op = &tasks_op},
                     {.kind = REQUEST_TASK, .run = handle_task, .op = &show_op})};
