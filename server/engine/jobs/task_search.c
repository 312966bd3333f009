#include "server/engine/jobs/task_search.h"

#include <sys/param.h>

#include "core/task/survey.h"
#include "server/engine/ops/values.h"
#include "server/engine/params.h"

/* However slow the machine, a small database is searched in one page. */
enum { LEAST_EXAMINED = 1000, MOST_EXAMINED = 20000, WORK_PER_TASK = 64 };

static TaskState state_named(const msgpack_object *name) {
    TaskState state = 0;
    while (state < TASK_STATES && !(name && wire_is_text(name, task_state_names[state]))) state++;
    return state;
}

static bool refuse(Request *request, Status status, const char *message) {
    request_fail(request, status, "%s", message);
    return false;
}

/* Elsewhere a nil option is left off. Here a client's missing value would then match more tasks. */
static bool has_nil_filter(const msgpack_object *options) {
    for (uint32_t i = 0; i < options->via.map.size; i++) {
        const msgpack_object_kv *option = &options->via.map.ptr[i];
        if (option->val.type == MSGPACK_OBJECT_NIL && !wire_is_text(&option->key, "after") &&
            !wire_is_text(&option->key, "until"))
            return true;
    }
    return false;
}

static bool read_options(TaskSearch *search, const msgpack_object *given, bool acts) {
    enum { ONLY_FOR_ACTS = 3 };
    Request *request = search->request;
    const Option options[] = {
        {"state", PARAM_TEXT, &search->state},      {"method", PARAM_TEXT, &search->method},
        {"receiver", PARAM_ANY, &search->receiver}, {"argument", PARAM_ANY, &search->argument},
        {"text", PARAM_TEXT, &search->text},        {"waitsFor", PARAM_ANY, &search->waits_for},
        {"after", PARAM_COUNT, &search->after},     {"limit", PARAM_COUNT, &search->limit},
        {"until", PARAM_COUNT, &search->until},     {"all", PARAM_BOOL, &search->all},
        {"force", PARAM_BOOL, &search->force}};
    if (!request_read_options(request, given, options, COUNT_OF(options) - (acts ? 0 : ONLY_FOR_ACTS)))
        return false;
    TaskState state = search->wanted_state = state_named(search->state);
    if (search->state && (state == TASK_STATES || state == TASK_DONE || state == TASK_CANCELLED))
        return refuse(request, ERR_BAD_REQUEST,
                      "the state must be ready, waiting or failed; no list is kept of tasks that have ended");
    if (search->limit && search->limit->via.u64 == 0)
        return refuse(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    if ((search->receiver || search->argument || search->text) && request->login.role < ROLE_ADMIN)
        return refuse(request, ERR_DENIED,
                      "only an admin may find tasks by their receiver or an argument, or by text");
    if (search->text && (search->text->via.str.size == 0 || !bytes_are_utf8(param_text(search->text))))
        return refuse(request, ERR_BAD_REQUEST, "the text to look for must be UTF-8, and not empty");
    if (!acts) return true;
    if (has_nil_filter(given))
        return refuse(request, ERR_BAD_REQUEST, "task: a filter cannot be nil; leave it out to match any");
    bool has_filter = search->state || search->method || search->receiver || search->argument ||
                      search->text || search->waits_for;
    return has_filter || option_is_true(search->all) ||
           refuse(request, ERR_BAD_REQUEST, "task: give a filter, or `all` to act on every task");
}

/* Objects are compared by identity, so the option is read once. False after a failure. */
static bool read_object(Request *request, const msgpack_object *option, Value *object) {
    *object = option ? object_from_wire(request, option) : VALUE_ABSENT;
    return *object != VALUE_RAISED;
}

bool task_search_begin(TaskSearch *search, Request *request, const msgpack_object *options, bool acts) {
    *search = (TaskSearch){.request = request, .acts = acts};
    if (!read_options(search, options, acts)) return false;
    request->run.may_poll = true;
    Vm *vm = request->vm;
    if (!read_object(request, search->receiver, &search->wanted_receiver) ||
        !read_object(request, search->waits_for, &search->wanted_awaited))
        return false;
    if (search->waits_for && !value_is_object(search->wanted_awaited))
        return refuse(request, ERR_BAD_REQUEST,
                      "waitsFor must be a reference to a promise, a task or a queue");
    search->tasks = task_list(vm, search->wanted_state == TASK_FAILED);
    search->id =
        search->after ? value_integer(vm, (int64_t)MIN(search->after->via.u64, INT64_MAX)) : VALUE_ABSENT;
    search->last_id = (int64_t)MIN(search->until ? search->until->via.u64 : vm->next_oid - 1, INT64_MAX);
    return true;
}

void task_search_only_failed(TaskSearch *search) {
    search->wanted_state = TASK_FAILED;
    search->tasks = task_list(search->request->vm, true);
}

static bool has_argument(TaskSearch *search, List *arguments) {
    Request *request = search->request;
    for (size_t i = 0; arguments && i < list_size(arguments); i++)
        if (value_matches_wire(request, list_at(request->vm, arguments, i), search->argument)) return true;
    return false;
}

/* The tests that load nothing more come first. */
static bool matches(TaskSearch *search, Object *task) {
    Request *request = search->request;
    Vm *vm = request->vm;
    /* Cancelling the task that wakes a promise's waiters would leave the rest of them waiting for ever. */
    if (search->acts && task_state(vm, task) != TASK_FAILED && task_get(vm, task, SLOT_wakes) != VALUE_NIL)
        return false;
    if (search->wanted_state != TASK_STATES && task_state(vm, task) != search->wanted_state) return false;
    if (search->method) {
        const Text *name = value_as(task_get(vm, task, SLOT_methodName), TAG_TEXT);
        if (!name || bytes_compare(text_bytes(name), param_text(search->method)) != 0) return false;
    }
    if (search->waits_for && !task_waits_for(vm, task, search->wanted_awaited)) return false;
    if (search->text && !task_mentions(vm, task, param_text(search->text))) return false;
    if (!search->receiver && !search->argument) return true;
    TaskCall call = task_call(vm, task);
    bool has_receiver =
        !search->receiver || (search->wanted_receiver == VALUE_ABSENT
                                  ? value_matches_wire(request, call.receiver, search->receiver)
                                  : call.receiver == search->wanted_receiver);
    return has_receiver && (!search->argument || has_argument(search, call.arguments));
}

static bool time_is_up(TaskSearch *search) {
    enum { BETWEEN_LOOKS = 64 };
    return search->examined == MOST_EXAMINED ||
           (search->examined >= LEAST_EXAMINED && search->examined % BETWEEN_LOOKS == 0 &&
            request_slice_is_over(search->request));
}

Object *task_search_next(TaskSearch *search, bool is_full) {
    Vm *vm = search->request->vm;
    for (Value id = search->id, task; search->tasks && vm_spend(vm, WORK_PER_TASK);) {
        if (!map_next(vm, search->tasks, &id, &task) || !value_is_fixnum(id) ||
            fixnum_of(id) > search->last_id)
            break;
        search->has_more = is_full || time_is_up(search);
        if (search->has_more) break;
        search->id = id;
        search->examined++;
        if (value_is_task(vm, task) && matches(search, value_cell(task))) return value_cell(task);
    }
    return NULL;
}

Value task_search_next_page(const TaskSearch *search) {
    return search->has_more ? search->id : VALUE_NIL;
}
