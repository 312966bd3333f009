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

static void pack_row(Request *request, const Answer *row);
static void pack_rows(Request *request, const Answer *rows, bool is_nested);

static const Question *outermost_question(const Request *request) {
    return question_of(as_answer(request->op.target));
}

/* Takes the items of a collection, and of those inside it, from `*room`, which bounds the recursion too. */
static bool fits(Vm *vm, Value value, int64_t *room, size_t depth) {
    List *list = value_as(value, TAG_LIST);
    Map *map = value_as(value, TAG_MAP);
    if (!list && !map) return true;
    if (list) vm_observe(vm, list, NULL);
    *room -= (int64_t)(list ? list_size(list) : map_size(vm, map));
    if (*room < 0 || depth == WIRE_MAX_VALUE_DEPTH) return false;
    for (size_t i = 0; list && i < list_size(list); i++)
        if (!vm_spend(vm, 1) || !fits(vm, list_at(vm, list, i), room, depth + 1)) return false;
    for (Value key = VALUE_ABSENT, item; map && map_next(vm, map, &key, &item);)
        if (!vm_spend(vm, 4) || !fits(vm, item, room, depth + 1)) return false;
    return true;
}

static void pack_selected(Request *request, Value value) {
    const Answer *nested = as_answer(value);
    if (nested && tuple_int(nested, ANSWER_KIND) == ANSWER_ROW) {
        pack_row(request, nested);
    } else if (nested) {
        pack_rows(request, nested, true);
    } else if (LIKELY(value_tag(value) != TAG_LIST && value_tag(value) != TAG_MAP) ||
               !tuple_has(outermost_question(request), QUESTION_COPY_LIMIT)) {
        pack_value(request, value);
    } else {
        int64_t room = tuple_int(outermost_question(request), QUESTION_COPY_LIMIT);
        (fits(request->vm, value, &room, 0) ? pack_copy : pack_shallow)(request, value);
    }
}

/* Gives the message, or nil, for a slot that could not be read. */
static Value error_of(Vm *vm, Value held) {
    const Answer *nested = as_answer(vm_resolve(vm, held));
    if (vm->fault.status == ERR_STORAGE) {
        vm->fault.status = STATUS_OK;
        return text_new(vm, bytes_of(vm->fault.message));
    }
    return nested && tuple_int(nested, ANSWER_KIND) == ANSWER_ERROR ? tuple_held(nested, ANSWER_SOURCE)
                                                                    : VALUE_NIL;
}

/* The messages of the row's slots that could not be read, by name; NULL if there are none. */
static Map *errors_of(Vm *vm, const Answer *row) {
    Map *errors = NULL;
    for (size_t at = ROW_PARTS; at < row->count && !vm_faulted(vm); at++) {
        Value message = tuple_held(row, at) == VALUE_ABSENT ? VALUE_NIL : error_of(vm, tuple_held(row, at));
        if (message == VALUE_NIL) continue;
        errors = errors ? errors : map_new(vm);
        map_put_text(vm, errors, selected_name(row, at), message);
    }
    return errors;
}

static bool is_given(Vm *vm, const Answer *row, size_t part, Map *errors) {
    return tuple_held(row, part) != VALUE_ABSENT &&
           (!errors || map_at_text(vm, errors, selected_name(row, part)) == VALUE_ABSENT);
}

static void pack_row(Request *request, const Answer *row) {
    Vm *vm = request->vm;
    Map *errors = tuple_has(outermost_question(request), QUESTION_TOLERANT) ? errors_of(vm, row) : NULL;
    size_t count = 1 + (errors != NULL);
    for (size_t at = ROW_PARTS; at < row->count; at++) count += is_given(vm, row, at, errors);
    msgpack_pack_map(&request->packer, count);
    pack_text(request, bytes_of("@ref"));
    Value source = tuple_held(row, ANSWER_SOURCE);
    Value instance = errors && value_is_id(source) ? source : vm_resolve(vm, source);
    if (value_is_object(instance))
        pack_reference(request, instance);
    else
        wire_pack_reference(&request->packer, value_id(source)); /* its record may be unreadable */
    for (size_t at = ROW_PARTS; at < row->count; at++) {
        if (!is_given(vm, row, at, errors)) continue;
        pack_text(request, selected_name(row, at));
        pack_selected(request, vm_resolve(vm, tuple_held(row, at)));
    }
    if (errors) pack_text(request, bytes_of("@errors"));
    if (errors) pack_copy(request, cell_value(errors));
    vm_spend(vm, row->count);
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

static Value answer_as_value(Vm *vm, Value value, bool is_nested, bool is_tolerant) {
    const Answer *answer = as_answer(value);
    if (!answer) return value;
    Map *map = map_new(vm);
    if (tuple_int(answer, ANSWER_KIND) == ANSWER_ROW) {
        map_put_text(vm, map, bytes_of("@ref"), tuple_at(vm, answer, ANSWER_SOURCE));
        Map *errors = is_tolerant ? errors_of(vm, answer) : NULL;
        if (errors) map_put_text(vm, map, bytes_of("@errors"), cell_value(errors));
        for (size_t at = ROW_PARTS; at < answer->count; at++)
            if (is_given(vm, answer, at, errors))
                map_put_text(vm, map, selected_name(answer, at),
                             answer_as_value(vm, tuple_at(vm, answer, at), true, is_tolerant));
        return cell_value(map);
    }
    List *rows = list_new(vm);
    for (size_t at = ROWS_PARTS; at < answer->count && vm_spend(vm, 8); at++)
        list_append(vm, rows, answer_as_value(vm, tuple_at(vm, answer, at), true, is_tolerant));
    if (!tuple_has(question_of(answer), QUESTION_IS_PAGE)) return cell_value(rows);
    map_put_text(vm, map, bytes_of("rows"), cell_value(rows));
    Extra extras[MOST_EXTRAS];
    for (size_t i = 0, count = page_extras(answer, is_nested, extras); i < count; i++)
        map_put_text(vm, map, bytes_of(extras[i].name), extras[i].value);
    return cell_value(map);
}

static Value page_as_value(Vm *vm, Value result) {
    return answer_as_value(vm, result, false, tuple_has(question_of(as_answer(result)), QUESTION_TOLERANT));
}

static const OpHandler query_op = {
    .has_target = true, .start = start_query, .pack = pack_page, .as_value = page_as_value};
static const OpHandler classes_op = {.start = start_classes};

const Service query_service = {.routes =
                                   ROUTES({.kind = REQUEST_QUERY, .run = handle_op, .op = &query_op},
                                          {.kind = REQUEST_CLASSES, .run = handle_op, .op = &classes_op})};
