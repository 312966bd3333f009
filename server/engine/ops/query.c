/* `query` and `classes`. MOST_SELECT_DEPTH bounds the recursion through an Answer. */
#include "core/class/report.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/question.h"
#include "server/engine/ops/values.h"

static Value start_query(Request *request, Value class, msgpack_object_array params) {
    Question *question = question_from_wire(request, param_at(params, 1));
    return question ? question_ask(request->vm, class, question) : VALUE_RAISED;
}

static Value start_classes(Request *request, Value lobby, msgpack_object_array params) {
    return classes_describe(request->vm);
}

static const Question *question_of(const Answer *answer) {
    return value_cell(tuple_held(answer, ANSWER_QUESTION));
}

static Bytes selected_name(const Answer *row, size_t part) {
    const Tuple *select = value_cell(tuple_held(question_of(row), QUESTION_SELECT));
    return text_bytes(value_cell(tuple_held(select, 2 * (part - ROW_PARTS))));
}

/* An entry of a page, beside `rows`. */
typedef struct {
    const char *name;
    Value value;
} Extra;

enum { MOST_EXTRAS = 3 };

static size_t page_extras(const Answer *page, bool is_nested, Extra extras[MOST_EXTRAS]) {
    size_t count = 0;
    if (!is_nested) extras[count++] = (Extra){"next", tuple_held(page, ROWS_NEXT)};
    if (tuple_has(question_of(page), QUESTION_TOTAL))
        extras[count++] = (Extra){"total", tuple_held(page, ROWS_TOTAL)};
    if (tuple_has(question_of(page), QUESTION_EXPLAIN))
        extras[count++] = (Extra){"explain", tuple_held(page, ROWS_EXPLANATION)};
    return count;
}

/* ---- Packing ---- */

static void pack_rows(Request *request, const Answer *rows, bool is_nested);

static void pack_row(Request *request, const Answer *row) {
    const Tuple *select = value_cell(tuple_held(question_of(row), QUESTION_SELECT));
    const Value *parts = row->fields->items + ROW_PARTS;
    size_t count = row->count - ROW_PARTS, bound = 1;
    for (size_t at = 0; at < count; at++) bound += parts[at] != VALUE_ABSENT;
    msgpack_pack_map(&request->packer, bound);
    pack_text(request, bytes_of("@ref"));
    pack_reference(request, tuple_at(request->vm, row, ANSWER_SOURCE));
    for (size_t at = 0; at < count; at++) {
        if (parts[at] == VALUE_ABSENT) continue;
        pack_text(request, text_bytes(value_cell(tuple_held(select, 2 * at))));
        Value value = vm_resolve(request->vm, parts[at]);
        const Answer *nested = as_answer(value);
        if (!nested)
            pack_value(request, value);
        else if (tuple_int(nested, ANSWER_KIND) == ANSWER_ROW)
            pack_row(request, nested);
        else
            pack_rows(request, nested, true);
    }
    vm_spend(request->vm, row->count);
}

/* The Map is new, so it is sent as data. What it holds is sent as a selected slot would be. */
static void pack_group(Request *request, Map *group) {
    msgpack_pack_map(&request->packer, map_size(request->vm, group));
    for (Value name = VALUE_ABSENT, value; map_next(request->vm, group, &name, &value);) {
        pack_value(request, name);
        pack_value(request, value);
    }
}

static void pack_rows(Request *request, const Answer *rows, bool is_nested) {
    Extra extras[MOST_EXTRAS];
    size_t count = page_extras(rows, is_nested, extras);
    if (tuple_has(question_of(rows), QUESTION_IS_PAGE)) {
        msgpack_pack_map(&request->packer, 1 + count);
        wire_pack_text(&request->packer, "rows");
    }
    msgpack_pack_array(&request->packer, rows->count - ROWS_PARTS);
    for (size_t at = ROWS_PARTS; at < rows->count && !request->result.failed && vm_spend(request->vm, 1);
         at++) {
        Value row = tuple_at(request->vm, rows, at);
        if (as_answer(row))
            pack_row(request, as_answer(row));
        else if (value_tag(row) == TAG_MAP)
            pack_group(request, value_cell(row));
        else if (value_tag(row) == TAG_INSTANCE)
            pack_reference(request, row); /* the query has asked the rules */
        else
            pack_shallow(request, row);
    }
    for (size_t i = 0; i < count; i++) {
        wire_pack_text(&request->packer, extras[i].name);
        pack_copy(request, extras[i].value);
    }
}

static void pack_page(Request *request, Value result, msgpack_object_array params) {
    pack_rows(request, as_answer(result), false);
}

/* ---- As a value, for the later ops of a `txn` ---- */

static Value answer_as_value(Vm *vm, Value value, bool is_nested) {
    const Answer *answer = as_answer(value);
    if (!answer) return value;
    Map *map = map_new(vm);
    if (tuple_int(answer, ANSWER_KIND) == ANSWER_ROW) {
        map_put_text(vm, map, bytes_of("@ref"), tuple_at(vm, answer, ANSWER_SOURCE));
        for (size_t at = ROW_PARTS; at < answer->count; at++)
            if (tuple_held(answer, at) != VALUE_ABSENT)
                map_put_text(vm, map, selected_name(answer, at),
                             answer_as_value(vm, tuple_at(vm, answer, at), true));
        return cell_value(map);
    }
    List *rows = list_new(vm);
    for (size_t at = ROWS_PARTS; at < answer->count && vm_spend(vm, 8); at++)
        list_append(vm, rows, answer_as_value(vm, tuple_at(vm, answer, at), true));
    if (!tuple_has(question_of(answer), QUESTION_IS_PAGE)) return cell_value(rows);
    map_put_text(vm, map, bytes_of("rows"), cell_value(rows));
    Extra extras[MOST_EXTRAS];
    for (size_t i = 0, count = page_extras(answer, is_nested, extras); i < count; i++)
        map_put_text(vm, map, bytes_of(extras[i].name), extras[i].value);
    return cell_value(map);
}

static Value page_as_value(Vm *vm, Value result) {
    return answer_as_value(vm, result, false);
}

static const OpHandler query_op = {
    .has_target = true, .start = start_query, .pack = pack_page, .as_value = page_as_value};
static const OpHandler classes_op = {.start = start_classes};

const Service query_service = {.routes =
                                   ROUTES({.kind = REQUEST_QUERY, .run = handle_op, .op = &query_op},
                                          {.kind = REQUEST_CLASSES, .run = handle_op, .op = &classes_op})};
