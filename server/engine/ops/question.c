#include "server/engine/ops/question.h"

#include "server/engine/ops/values.h"
#include "server/engine/params.h"

#define TEST_FORMS "[slot, operator, value], {\"any\": [tests]} or {\"not\": test}"

/* Gives NULL. */
PRINTF_LIKE(2) static void *refuse(Vm *vm, const char *format, ...) {
    Error cause = {0};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&cause, ERR_BAD_REQUEST, format, arguments);
    va_end(arguments);
    vm_fault(vm, ERR_BAD_REQUEST, "query: %s", cause.message);
    return NULL;
}

static bool is_text(const msgpack_object *wire) {
    return wire->type == MSGPACK_OBJECT_STR;
}

static bool is_list(const msgpack_object *wire) {
    return wire->type == MSGPACK_OBJECT_ARRAY;
}

static Symbol *slot_named(Vm *vm, const msgpack_object *name, const char *option) {
    if (is_text(name) && bytes_are_utf8(param_text(name))) return symbol_intern(vm, param_text(name));
    return refuse(vm, "the name of a slot in `%s` must be text", option);
}

/* A slot, or a list of them. */
static Tuple *read_path(Vm *vm, const msgpack_object *wire, const char *option) {
    size_t count = is_list(wire) ? wire->via.array.size : 1;
    if (count == 0 || count > MOST_PATH_SLOTS)
        return refuse(vm, "a path in `%s` must have from 1 to %d slots", option, MOST_PATH_SLOTS);
    Tuple *path = tuple_new(vm, count);
    for (size_t i = 0; i < count; i++)
        tuple_set_part(vm, path, i, slot_named(vm, is_list(wire) ? &wire->via.array.ptr[i] : wire, option));
    return vm_spend(vm, 10) && !vm_faulted(vm) ? path : NULL;
}

/* ---- where ---- */

static Tuple *read_condition(Request *request, const msgpack_object *wire, size_t depth);

static Tuple *read_joint(Request *request, ConditionKind kind, const msgpack_object *parts, size_t count,
                         size_t depth) {
    Vm *vm = request->vm;
    if (depth == MOST_CONDITION_DEPTH)
        return refuse(vm, "the tests of `where` may nest %d deep", MOST_CONDITION_DEPTH);
    Tuple *joint = tuple_new_with_room(vm, CONDITION_PARTS + count);
    tuple_append(vm, joint, value_fixnum(kind));
    for (size_t i = 0; i < count; i++) {
        Tuple *part = vm_spend(vm, 10) ? read_condition(request, &parts[i], depth + 1) : NULL;
        if (!part) return NULL;
        tuple_append(vm, joint, cell_value(part));
    }
    return joint;
}

static Tuple *read_test(Request *request, const msgpack_object *parts) {
    Tuple *path = read_path(request->vm, &parts[0], "where");
    Value operand = path ? value_from_wire(request, &parts[2]) : VALUE_RAISED;
    return operand == VALUE_RAISED ? NULL
                                   : condition_of_test(request->vm, path, param_text(&parts[1]), operand);
}

static Tuple *read_condition(Request *request, const msgpack_object *wire, size_t depth) {
    const msgpack_object *items = is_list(wire) ? wire->via.array.ptr : NULL;
    size_t count = is_list(wire) ? wire->via.array.size : 0;
    if (depth > 0 && count == 3 && is_text(&items[1])) return read_test(request, items);
    /* A list of tests means all of them. An empty one is more likely a mistake, unless it is the whole
     * `where`. */
    if (is_list(wire) && (count > 0 ? !is_text(items) : depth == 0))
        return read_joint(request, CONDITION_ALL, items, count, depth);
    const msgpack_object_kv *entry =
        wire->type == MSGPACK_OBJECT_MAP && wire->via.map.size == 1 ? wire->via.map.ptr : NULL;
    if (entry && wire_is_text(&entry->key, "not"))
        return read_joint(request, CONDITION_NOT, &entry->val, 1, depth);
    bool is_any = entry && wire_is_text(&entry->key, "any");
    if (entry && (is_any || wire_is_text(&entry->key, "all")) && is_list(&entry->val))
        return read_joint(request, is_any ? CONDITION_ANY : CONDITION_ALL, entry->val.via.array.ptr,
                          entry->val.via.array.size, depth);
    return refuse(request->vm, "`where` must be a list of " TEST_FORMS);
}

/* ---- order ---- */

static bool add_order_key(Vm *vm, Tuple *order, const msgpack_object *wire) {
    if (!is_text(wire) && !is_list(wire))
        return refuse(
            vm,
            "`order` takes a slot or a list of keys, as in [\"org\", \"-total\", [\"customer\", \"name\"]]");
    Tuple *path = read_path(vm, wire, "order");
    if (!path) return false;
    Bytes first = text_bytes(tuple_name(vm, path, 0));
    bool descends = first.size > 1 && first.data[0] == '-';
    if (descends) tuple_set_part(vm, path, 0, symbol_intern(vm, bytes_after(first, 1)));
    tuple_append(vm, order, cell_value(path));
    tuple_append(vm, order, value_bool(descends));
    return true;
}

/* NULL also for an empty list. */
static Tuple *read_order(Vm *vm, const msgpack_object *wire) {
    size_t count = is_list(wire) ? wire->via.array.size : 1;
    if (count > MOST_ORDER_KEYS) return refuse(vm, "`order` may have %d keys", MOST_ORDER_KEYS);
    Tuple *order = count > 0 ? tuple_new_with_room(vm, 2 * count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (!add_order_key(vm, order, is_list(wire) ? &wire->via.array.ptr[i] : wire)) return NULL;
    return order;
}

/* ---- summarize ---- */

static void add_summary_term(Vm *vm, Tuple *summary, Value function, const Symbol *name, const Tuple *path) {
    tuple_append(vm, summary, function);
    tuple_append(vm, summary, cell_value(name));
    tuple_append(vm, summary, tuple_value(path));
}

static void add_summary_part(Vm *vm, Tuple *summary, const msgpack_object_kv *part) {
    const msgpack_object *value = &part->val, *items = value->via.array.ptr;
    Symbol *name = slot_named(vm, &part->key, "summarize");
    if (!name) return;
    if (!wire_is_text(&part->key, "by")) {
        bool has_slot = is_list(value) && value->via.array.size == 2;
        const msgpack_object *function = has_slot ? &items[0] : value;
        add_summary_term(vm, summary,
                         text_new_binary(vm, is_text(function) ? param_text(function) : bytes_of("")), name,
                         has_slot ? read_path(vm, &items[1], "summarize") : NULL);
        return;
    }
    if (!is_list(value)) refuse(vm, "in `summarize`, `by` must be a list of slots");
    for (uint32_t i = 0; !vm_faulted(vm) && i < value->via.array.size; i++)
        add_summary_term(vm, summary, VALUE_NIL, name, read_path(vm, &items[i], "by"));
}

static Tuple *read_summary(Vm *vm, msgpack_object_map parts) {
    Tuple *summary = tuple_new(vm, 0);
    for (uint32_t i = 0; i < parts.size && vm_spend(vm, 10) && !vm_faulted(vm); i++)
        add_summary_part(vm, summary, &parts.ptr[i]);
    return summary->count > 0 ? summary : refuse(vm, "`summarize` needs `by` or an aggregate");
}

/* ---- select ---- */

static Question *read_question(Request *request, const msgpack_object *map, size_t depth);
static Tuple *read_select(Request *request, msgpack_object_array fields, size_t depth);

static bool add_field(Vm *vm, Tuple *select, const Symbol *name, const Question *nested) {
    if (!name || !vm_spend(vm, 10 + select->count / 16)) return false;
    for (size_t at = 0; at < select->count; at += 2) {
        if (tuple_held(select, at) != cell_value(name)) continue;
        return (!nested && !tuple_has(select, at + 1)) || refuse(vm, "`select` has '%s' twice", name->bytes);
    }
    if (select->count / 2 == MAX_CLASS_SLOTS)
        return refuse(vm, "`select` has more slots than a class can have");
    tuple_append(vm, select, cell_value(name));
    tuple_append(vm, select, tuple_value(nested));
    return true;
}

static bool add_nested_field(Request *request, Tuple *select, const msgpack_object_kv *entry, size_t depth) {
    Vm *vm = request->vm;
    const Symbol *name = slot_named(vm, &entry->key, "select");
    if (!name) return false;
    if (depth == MOST_SELECT_DEPTH) return refuse(vm, "`select` may nest %d deep", MOST_SELECT_DEPTH);
    if (entry->val.type == MSGPACK_OBJECT_MAP) {
        const Question *nested = read_question(request, &entry->val, depth + 1);
        return nested && add_field(vm, select, name, nested);
    }
    if (!is_list(&entry->val))
        return refuse(vm, "in `select`, '%s' needs a list of slots or a map of options", name->bytes);
    Question *nested = tuple_new(vm, QUESTION_FIELDS);
    tuple_set_part(vm, nested, QUESTION_SELECT, read_select(request, entry->val.via.array, depth + 1));
    return tuple_has(nested, QUESTION_SELECT) && add_field(vm, select, name, nested);
}

static Tuple *read_select(Request *request, msgpack_object_array fields, size_t depth) {
    Vm *vm = request->vm;
    Tuple *select = tuple_new(vm, 0);
    for (const msgpack_object *field = fields.ptr; field && field < fields.ptr + fields.size; field++) {
        if (is_list(field))
            return refuse(vm, "`select` takes no path; nest the slots, as in [{\"invoice\": [\"title\"]}]");
        if (field->type != MSGPACK_OBJECT_MAP &&
            !add_field(vm, select, slot_named(vm, field, "select"), NULL))
            return NULL;
        for (uint32_t i = 0; field->type == MSGPACK_OBJECT_MAP && i < field->via.map.size; i++)
            if (!add_nested_field(request, select, &field->via.map.ptr[i], depth)) return NULL;
    }
    return select;
}

/* ---- The options together ---- */

typedef struct {
    const msgpack_object *where, *order, *descending, *limit, *offset, *after, *select, *search, *total,
        *summarize, *explain, *tolerant, *copy_limit;
} Options;

static bool options_agree(Request *request, const Options *given, size_t depth) {
    Vm *vm = request->vm;
    if (given->summarize && (given->order || given->limit || given->offset || given->after || given->select ||
                             option_is_true(given->total) || option_is_true(given->explain)))
        return refuse(
            vm, "`summarize` covers all the rows, so it takes no other option but `where` and `search`");
    if (option_is_true(given->descending) &&
        (!given->order || (is_list(given->order) && given->order->via.array.size == 0)))
        return refuse(vm, "`descending` needs an `order`");
    if (given->after && given->offset && given->offset->via.u64 > 0)
        return refuse(vm, "`after` already says where the page starts, so leave out `offset`");
    if (given->after && depth > 0)
        return refuse(vm, "a nested select takes no `after`, since it is for many pages at once");
    if ((given->tolerant || given->copy_limit) && depth > 0)
        return refuse(
            vm, "`tolerant` and `copyLimit` hold for the whole answer, so a nested select takes neither");
    /* An exception's message could tell of rows that the caller may not see. */
    if ((given->tolerant || given->copy_limit) && request->login.role < ROLE_READ)
        vm_fault(vm, ERR_DENIED, "query: `tolerant` and `copyLimit` need the role read");
    /* How many rows were examined would tell of those that the caller may not see. */
    if (option_is_true(given->explain) && request->login.role < ROLE_READ)
        vm_fault(vm, ERR_DENIED, "query: `explain` needs the role read");
    return !vm_faulted(vm);
}

static Value row_count(const msgpack_object *count) {
    return !count ? VALUE_NIL
                  : value_fixnum(count->via.u64 < MOST_ROWS ? (int64_t)count->via.u64 : MOST_ROWS);
}

static Question *read_question(Request *request, const msgpack_object *map, size_t depth) {
    Vm *vm = request->vm;
    Options given;
    const Option options[] = {
        {"where", PARAM_ANY, &given.where},
        {"order", PARAM_ANY, &given.order},
        {"descending", PARAM_BOOL, &given.descending},
        {"limit", PARAM_COUNT, &given.limit},
        {"offset", PARAM_COUNT, &given.offset},
        {"after", PARAM_TEXT, &given.after},
        {"select", PARAM_ARRAY, &given.select},
        {"search", PARAM_TEXT, &given.search},
        {"total", PARAM_BOOL, &given.total},
        {"summarize", PARAM_MAP, &given.summarize},
        {"explain", PARAM_BOOL, &given.explain},
        {"tolerant", PARAM_BOOL, &given.tolerant},
        {"copyLimit", PARAM_COUNT, &given.copy_limit},
    };
    if (!request_read_options(request, map, options, COUNT_OF(options)) ||
        !options_agree(request, &given, depth))
        return NULL;
    Question *question = tuple_new(vm, QUESTION_FIELDS);
    Value *fields = tuple_writable_fields(vm, question);
    if (given.where && !(is_list(given.where) && given.where->via.array.size == 0)) {
        fields[QUESTION_WHERE] = tuple_value(read_condition(request, given.where, 0));
        if (fields[QUESTION_WHERE] == VALUE_NIL) return NULL;
    }
    if (given.order) fields[QUESTION_ORDER] = tuple_value(read_order(vm, given.order));
    if (given.summarize) fields[QUESTION_SUMMARY] = tuple_value(read_summary(vm, given.summarize->via.map));
    if (given.after) fields[QUESTION_AFTER] = text_new_binary(vm, param_text(given.after));
    if (given.search) {
        Value text = value_from_wire(request, given.search);
        if (text == VALUE_RAISED) return NULL;
        fields[QUESTION_SEARCH] = text;
    }
    if (given.select) {
        fields[QUESTION_SELECT] = tuple_value(read_select(request, given.select->via.array, depth));
        if (fields[QUESTION_SELECT] == VALUE_NIL) return NULL;
    }
    fields[QUESTION_DESCENDING] = value_bool(option_is_true(given.descending));
    fields[QUESTION_LIMIT] =
        given.limit || depth > 0 ? row_count(given.limit) : value_fixnum(PAGE_DEFAULT_ROWS);
    fields[QUESTION_OFFSET] = row_count(given.offset);
    fields[QUESTION_TOTAL] = value_bool(option_is_true(given.total));
    fields[QUESTION_EXPLAIN] = value_bool(option_is_true(given.explain));
    fields[QUESTION_TOLERANT] = option_is_true(given.tolerant) ? VALUE_TRUE : VALUE_NIL;
    fields[QUESTION_COPY_LIMIT] = row_count(given.copy_limit);
    fields[QUESTION_IS_PAGE] = VALUE_TRUE;
    return vm_faulted(vm) ? NULL : question;
}

Question *question_from_wire(Request *request, const msgpack_object *options) {
    return read_question(request, options, 0);
}
