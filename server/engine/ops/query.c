/* `query` and `classes`. */
#include "core/query/query.h"
#include "core/class/report.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/values.h"

/* NULL, having faulted, unless it is text. */
static Symbol *slot_named(Vm *vm, const msgpack_object *name, const char *option) {
    if (name->type == MSGPACK_OBJECT_STR && bytes_are_utf8(param_text(name)))
        return symbol_intern(vm, param_text(name));
    vm_fault(vm, ERR_BAD_REQUEST, "query: the name of a slot in `%s` must be text", option);
    return NULL;
}

static void add_condition(Request *request, Page *page, const msgpack_object *condition) {
    Vm *vm = request->vm;
    const msgpack_object *parts = condition->via.array.ptr;
    if (condition->type != MSGPACK_OBJECT_ARRAY || condition->via.array.size != 3 ||
        parts[1].type != MSGPACK_OBJECT_STR) {
        vm_fault(vm, ERR_BAD_REQUEST, "query: `where` must be a list of [slot, operator, value]");
        return;
    }
    Symbol *slot = slot_named(vm, &parts[0], "where");
    Value value = value_from_wire(request, &parts[2]);
    if (slot && value != VALUE_RAISED) page_where(vm, page, slot, param_text(&parts[1]), value);
}

static void add_summary_part(Vm *vm, Page *page, const msgpack_object_kv *part) {
    const msgpack_object *value = &part->val, *items = value->via.array.ptr;
    bool is_list = value->type == MSGPACK_OBJECT_ARRAY;
    Symbol *name = slot_named(vm, &part->key, "summarize");
    if (!name) return;
    if (!wire_is_text(&part->key, "by")) {
        bool has_slot = is_list && value->via.array.size == 2;
        const msgpack_object *function = has_slot ? &items[0] : value;
        page_aggregate(vm, page, name,
                       function->type == MSGPACK_OBJECT_STR ? param_text(function) : bytes_of(""),
                       has_slot ? slot_named(vm, &items[1], "summarize") : NULL);
        return;
    }
    if (!is_list) vm_fault(vm, ERR_BAD_REQUEST, "query: in `summarize`, `by` must be a list of slots");
    for (uint32_t i = 0; is_list && i < value->via.array.size && vm_spend(vm, 10); i++) {
        Symbol *slot = slot_named(vm, &items[i], "by");
        if (slot) page_group_by(vm, page, slot);
    }
}

static Value start_query(Request *request, Value class, msgpack_object_array params) {
    Vm *vm = request->vm;
    const msgpack_object *where, *order, *descending, *limit, *after, *select, *summarize;
    const Option options[] = {
        {"where", PARAM_ARRAY, &where},          {"order", PARAM_TEXT, &order},
        {"descending", PARAM_BOOL, &descending}, {"limit", PARAM_COUNT, &limit},
        {"after", PARAM_TEXT, &after},           {"select", PARAM_ARRAY, &select},
        {"summarize", PARAM_MAP, &summarize},
    };
    if (!request_read_options(request, param_at(params, 1), options, COUNT_OF(options))) return VALUE_RAISED;
    Page *page = page_new(vm, class, limit ? limit->via.u64 : PAGE_DEFAULT_ROWS);
    /* Each condition goes before those added earlier. */
    for (uint32_t i = where ? where->via.array.size : 0; i > 0 && vm_spend(vm, 10) && vm->stop == STOP_NONE;
         i--)
        add_condition(request, page, &where->via.array.ptr[i - 1]);
    page_order(vm, page, order ? slot_named(vm, order, "order") : NULL,
               descending && descending->via.boolean);
    if (after) page_after(vm, page, param_text(after));
    if (select) page_select(vm, page, NULL);
    for (uint32_t i = 0; select && i < select->via.array.size && vm_spend(vm, 10); i++)
        page_select(vm, page, slot_named(vm, &select->via.array.ptr[i], "select"));
    if (summarize && (order || limit || after || select))
        vm_fault(vm, ERR_BAD_REQUEST,
                 "query: `summarize` covers all the rows, so it takes no other option but `where`");
    if (summarize) page_summarize(vm, page);
    for (uint32_t i = 0; summarize && i < summarize->via.map.size && vm_spend(vm, 10); i++)
        add_summary_part(vm, page, &summarize->via.map.ptr[i]);
    return page_run(vm, page);
}

static Value start_classes(Request *request, Value lobby, msgpack_object_array params) {
    return classes_describe(request->vm);
}

static void pack_selection(Request *request, const Page *page, PageRows rows, size_t at) {
    size_t bound = 0;
    for (size_t i = 0; i < rows.width; i++) bound += tuple_held(rows.cells, at + i) != VALUE_ABSENT;
    msgpack_pack_map(&request->packer, bound);
    wire_pack_text(&request->packer, "@ref");
    pack_value(request, tuple_at(request->vm, rows.cells, at));
    for (size_t i = 1; i < rows.width; i++) {
        if (tuple_held(rows.cells, at + i) == VALUE_ABSENT) continue;
        wire_pack_text(&request->packer, page_selected_name(request->vm, page, i - 1)->bytes);
        pack_value(request, tuple_at(request->vm, rows.cells, at + i));
    }
}

/* The Maps are new, so they are sent as data. What they hold is sent as a selected slot would be. */
static void pack_summary(Request *request, List *groups) {
    Vm *vm = request->vm;
    msgpack_pack_map(&request->packer, 2);
    wire_pack_text(&request->packer, "rows");
    msgpack_pack_array(&request->packer, list_size(groups));
    for (size_t i = 0; i < list_size(groups) && !request->result.failed && vm_spend(vm, 1); i++) {
        Map *group = value_cell(list_at(vm, groups, i));
        msgpack_pack_map(&request->packer, map_size(vm, group));
        for (Value name = VALUE_ABSENT, value; map_next(vm, group, &name, &value);) {
            pack_value(request, name);
            pack_value(request, value);
        }
    }
    wire_pack_text(&request->packer, "next");
    msgpack_pack_nil(&request->packer);
}

static void pack_page(Request *request, Value result, msgpack_object_array params) {
    if (value_tag(result) == TAG_LIST) {
        pack_summary(request, value_cell(result));
        return;
    }
    Vm *vm = request->vm;
    const Page *page = as_tuple(result);
    PageRows rows = page_rows(vm, page);
    msgpack_pack_map(&request->packer, 2);
    wire_pack_text(&request->packer, "rows");
    msgpack_pack_array(&request->packer, tuple_count(rows.cells) / rows.width);
    for (size_t at = 0; at < tuple_count(rows.cells) && !request->result.failed && vm_spend(vm, rows.width);
         at += rows.width) {
        if (rows.has_selection)
            pack_selection(request, page, rows, at);
        else
            pack_value(request, tuple_at(vm, rows.cells, at));
    }
    wire_pack_text(&request->packer, "next");
    pack_value(request, rows.next);
}

static Value row_as_value(Vm *vm, const Page *page, PageRows rows, size_t at) {
    if (!rows.has_selection) return tuple_at(vm, rows.cells, at);
    Map *row = map_new(vm);
    for (size_t i = 0; i < rows.width; i++) {
        Bytes name = i == 0 ? bytes_of("@ref") : text_bytes(page_selected_name(vm, page, i - 1));
        if (tuple_held(rows.cells, at + i) != VALUE_ABSENT)
            map_put_text(vm, row, name, tuple_at(vm, rows.cells, at + i));
    }
    return cell_value(row);
}

static Value page_as_value(Vm *vm, Value result) {
    const Page *page = as_tuple(result);
    PageRows rows = page ? page_rows(vm, page) : (PageRows){.next = VALUE_NIL};
    List *list = page ? list_new(vm) : value_cell(result);
    for (size_t at = 0; at < tuple_count(rows.cells) && vm_spend(vm, rows.width); at += rows.width)
        list_append(vm, list, row_as_value(vm, page, rows, at));
    Map *map = map_new(vm);
    map_put_text(vm, map, bytes_of("rows"), cell_value(list));
    map_put_text(vm, map, bytes_of("next"), rows.next);
    return cell_value(map);
}

static const OpHandler query_op = {
    .has_target = true, .start = start_query, .pack = pack_page, .as_value = page_as_value};
static const OpHandler classes_op = {.start = start_classes};

const Service query_service = {.routes =
                                   ROUTES({.kind = REQUEST_QUERY, .run = handle_op, .op = &query_op},
                                          {.kind = REQUEST_CLASSES, .run = handle_op, .op = &classes_op})};
