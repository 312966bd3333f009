/* `tasks` and `task`: what an operator sees of tasks and does to them. */
#include "core/task/task.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/service.h"

/* A page ends after looking at so many, so that a rare state among millions holds nobody up. */
enum { DEFAULT_ROWS = 100, MOST_EXAMINED = 20000, WORK_PER_TASK = 64 };

static TaskState state_named(const msgpack_object *name) {
    TaskState state = 0;
    while (state < TASK_STATES && !(name && wire_is_text(name, task_state_names[state]))) state++;
    return state;
}

static Progress handle_tasks(Request *request) {
    const msgpack_object *state_name, *after, *limit;
    const Option options[] = {
        {"state", PARAM_TEXT, &state_name}, {"after", PARAM_COUNT, &after}, {"limit", PARAM_COUNT, &limit}};
    if (!request_read_options(request, param_at(request->params, 0), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    TaskState wanted = state_named(state_name);
    if (state_name && (wanted == TASK_STATES || wanted == TASK_DONE || wanted == TASK_CANCELLED))
        return request_fail(
            request, ERR_BAD_REQUEST,
            "the state must be ready, waiting or failed; no list is kept of tasks that have ended");
    if (limit && limit->via.u64 == 0)
        return request_fail(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    request_begin(request);
    request->run.may_poll = true;
    Vm *vm = request->vm;
    Map *unfinished = task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_unfinished, false);
    uint64_t most = limit ? limit->via.u64 : DEFAULT_ROWS;
    List *rows = list_new(vm);
    Value id = after ? value_integer(vm, (int64_t)after->via.u64) : VALUE_ABSENT;
    Value next = VALUE_NIL;
    Value task;
    for (size_t examined = 0; unfinished; examined++) {
        Value last = id;
        if (!vm_spend(vm, WORK_PER_TASK) || !map_next(vm, unfinished, &id, &task)) break;
        if (list_size(rows) == most || examined == MOST_EXAMINED) {
            next = last;
            break;
        }
        if (value_is_task(vm, task) && (!state_name || task_state(vm, value_cell(task)) == wanted))
            list_append(vm, rows, cell_value(task_describe(vm, value_cell(task), false)));
    }
    Map *page = map_new(vm);
    map_put_text(vm, page, bytes_of("rows"), cell_value(rows));
    map_put_text(vm, page, bytes_of("next"), next);
    pack_value(request, cell_value(page));
    return PROGRESS_DONE;
}

static Progress handle_task(Request *request) {
    const msgpack_object *action = &request->params.ptr[1];
    request_begin(request);
    Vm *vm = request->vm;
    Value value = object_from_wire(request, &request->params.ptr[0]);
    if (value == VALUE_RAISED) return PROGRESS_FAILED;
    if (value == VALUE_ABSENT || !value_is_task(vm, value))
        return request_fail(request, ERR_BAD_REQUEST, "task: the first param must be a reference to a task");
    Object *task = value_cell(value);
    bool shows = wire_is_text(action, "show");
    if (wire_is_text(action, "retry")) {
        if (!task_retry(vm, task))
            return request_fail(request, ERR_BAD_REQUEST, "%s", task_retry_refusal(vm, task));
    } else if (wire_is_text(action, "cancel")) {
        task_cancel(vm, task);
    } else if (!shows) {
        return request_fail(request, ERR_BAD_REQUEST, "task: the action must be show, retry or cancel");
    }
    pack_value(request, cell_value(task_describe(vm, task, shows)));
    return PROGRESS_DONE;
}

const Service task_requests_service = {.routes = ROUTES({.kind = REQUEST_TASKS, .run = handle_tasks},
                                                        {.kind = REQUEST_TASK, .run = handle_task})};
