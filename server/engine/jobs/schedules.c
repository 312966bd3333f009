/* The request `schedules`. */
#include "core/task/schedules.h"

#include "server/engine/ops/values.h"
#include "server/engine/params.h"
#include "server/engine/service.h"

enum { DEFAULT_ROWS = 100, MOST_ROWS = 1000 };

static Progress handle_schedules(Request *request) {
    const msgpack_object *after, *limit;
    const Option options[] = {{"after", PARAM_TEXT, &after}, {"limit", PARAM_COUNT, &limit}};
    if (!request_read_options(request, param_at(request->params, 0), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    uint64_t most = limit ? limit->via.u64 : DEFAULT_ROWS;
    if (most == 0) return request_fail(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    if (most > MOST_ROWS) most = MOST_ROWS;
    request_begin(request);
    Vm *vm = request->vm;
    List *rows = schedules_describe(vm, after ? text_new(vm, param_text(after)) : VALUE_ABSENT, most + 1);
    Value next = VALUE_NIL;
    if (list_size(rows) > most) {
        list_remove_at(vm, rows, most);
        next = map_at_text(vm, value_cell(list_at(vm, rows, most - 1)), bytes_of("name"));
    }
    Map *page = map_new(vm);
    map_put_text(vm, page, bytes_of("rows"), cell_value(rows));
    map_put_text(vm, page, bytes_of("next"), next);
    pack_value(request, cell_value(page));
    return PROGRESS_DONE;
}

const Service schedules_service = {.routes = ROUTES({.kind = REQUEST_SCHEDULES, .run = handle_schedules})};
