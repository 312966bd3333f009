/* The request `schedules`. */
#include "core/task/schedules.h"

#include "server/engine/ops/op.h"

enum { DEFAULT_ROWS = 100, MOST_ROWS = 1000 };

static Value start_schedules(Request *request, Value lobby, msgpack_object_array params) {
    const msgpack_object *after, *limit;
    const Option options[] = {{"after", PARAM_TEXT, &after}, {"limit", PARAM_COUNT, &limit}};
    if (!request_read_options(request, param_at(params, 0), options, COUNT_OF(options))) return VALUE_RAISED;
    uint64_t most = limit ? limit->via.u64 : DEFAULT_ROWS;
    if (most == 0) return vm_fault(request->vm, ERR_BAD_REQUEST, "the limit must be at least 1");
    if (most > MOST_ROWS) most = MOST_ROWS;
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
    return cell_value(page);
}

static const OpHandler schedules_op = {.start = start_schedules, .pack = op_pack_copy};

const Service schedules_service = {
    .routes = ROUTES({.kind = REQUEST_SCHEDULES, .run = handle_op, .op = &schedules_op})};
