/* The frame that answers the `query` request. It has each Question run as a query (page.c), and reads the
 * selected slots of the rows. Where a selection nests, the slot's value is a further Answer to fill in. Those
 * wait in a queue, so the tree is filled level by level, and the frame can be paused anywhere. */
#include "core/class/references.h"
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/query/parts.h"

enum {
    QUEUE,
    POSITION,    /* in the queue */
    ITEM,        /* the next of the List that the Answer at POSITION is following */
    NESTED_ROWS, /* so far */
    VALUE,       /* what a getter gave, while the instance that it refers to is updated; else VALUE_ABSENT */
    CHECKED_QUESTION, /* its slots were last found in CHECKED_LAYOUT */
    CHECKED_LAYOUT,
    SELECT_OPERANDS
};

/* What the frame awaits. */
enum { START, UPDATE, GETTER, QUERY };

/* The stages of ANSWER_ROWS, in their order. */
enum { ROWS_NEW, ROWS_CUTTING, ROWS_CHOOSING, ROWS_COUNTING };

typedef struct {
    Vm *vm;
    Frame *frame;
    Tuple *queue;
    Value result; /* of the query that the Answer at POSITION has awaited */
    struct {
        const Layout *layout;
        const Symbol *name;
        Inverse inverse;
    } resolved;            /* the inverse slot that this step met last */
    size_t prefetched_end; /* in the queue */
    const Tuple *index;    /* NULL, or the inverse_index for the Answers up to there */
} Selector;

static Answer *enqueue(Vm *vm, Tuple *queue, AnswerKind kind, const Question *question, Value source) {
    size_t count = kind == ANSWER_ROWS ? ROWS_PARTS : ROW_PARTS,
           room = kind == ANSWER_ROW ? tuple_count(as_tuple(tuple_held(question, QUESTION_SELECT))) / 2 : 0;
    Answer *answer = tuple_new(vm, count + room);
    Value *fields = answer->fields->items;
    answer->count = count;
    fields[ANSWER_MARK] = VALUE_ABSENT;
    fields[ANSWER_KIND] = value_fixnum(kind);
    fields[ANSWER_QUESTION] = cell_value(question);
    fields[ANSWER_SOURCE] = source;
    tuple_append(vm, queue, cell_value(answer));
    return answer;
}

static const Question *question_of(const Answer *answer) {
    return value_cell(tuple_held(answer, ANSWER_QUESTION));
}

static size_t nested_rows_left(const Selector *selector) {
    return MOST_NESTED_ROWS - (size_t)fixnum_of(selector->frame->base[NESTED_ROWS]);
}

static bool count_nested_rows(const Selector *selector, size_t count) {
    if (count > nested_rows_left(selector)) {
        vm_fault(selector->vm, ERR_LIMIT,
                 "query: an answer may have %d nested rows; ask for a smaller page, or give the nested "
                 "select a `limit`",
                 MOST_NESTED_ROWS);
        return false;
    }
    Value *nested = &selector->frame->base[NESTED_ROWS];
    *nested = value_fixnum(fixnum_of(*nested) + (int64_t)count);
    return true;
}

static Value follow(const Selector *selector, Value value, const Symbol *slot) {
    selector->frame->state = UPDATE;
    Value instance = row_follow(selector->vm, value, slot);
    if (instance == VALUE_RAISED) page_blame_request(selector->vm);
    return instance;
}

/* ---- One row ---- */

/* A Query that is selected by its name alone gives its rows. */
static Answer *enqueue_rows(const Selector *selector, const Question *nested, Value source, Symbol *slot) {
    Vm *vm = selector->vm;
    Answer *rows =
        enqueue(vm, selector->queue, ANSWER_ROWS, nested ? nested : tuple_new(vm, QUESTION_FIELDS), source);
    tuple_set_part(vm, rows, ROWS_SLOT, slot);
    return rows;
}

/* What stands in the answer for the slot's value. */
static Value nest(const Selector *selector, const Question *nested, Value value, Symbol *slot) {
    Vm *vm = selector->vm;
    if (value_is_query(vm, value) || (nested && value_tag(value) == TAG_LIST))
        return cell_value(enqueue_rows(selector, nested, value, slot));
    if (!nested || value == VALUE_ABSENT) return value;
    Value instance = follow(selector, value, slot);
    selector->frame->base[VALUE] = instance == VALUE_PENDING ? value : VALUE_ABSENT;
    if (must_return(instance) || instance == VALUE_NIL) return instance;
    if (!question_suits_one_row(vm, nested, slot) || !count_nested_rows(selector, 1)) return VALUE_RAISED;
    return tuple_has(nested, QUESTION_SELECT)
               ? cell_value(enqueue(vm, selector->queue, ANSWER_ROW, nested, instance))
               : instance;
}

static Value select_slot(Selector *selector, Object *row, const Layout *layout, Symbol *name,
                         const Question *nested) {
    Vm *vm = selector->vm;
    Value value = selector->frame->base[VALUE];
    selector->frame->base[VALUE] = VALUE_ABSENT;
    if (value == VALUE_ABSENT) value = object_get(vm, row, name);
    if (LIKELY(value != VALUE_ABSENT))
        return nested || value_tag(value) == TAG_TUPLE ? nest(selector, nested, value, name) : value;
    Row slot = layout_find(layout, name);
    if (!slot.name) /* "@class", or the slot of another subclass */
        return select_names_class(name) ? tuple_at(vm, layout_class(vm, layout), CLASS_NAME) : VALUE_ABSENT;
    if (slot.flags & IS_INVERSE) {
        Inverse *inverse = &selector->resolved.inverse;
        bool is_resolved = selector->resolved.layout == layout && selector->resolved.name == name;
        if (!is_resolved && !inverse_resolve(vm, slot, inverse)) return VALUE_RAISED;
        selector->resolved.layout = layout;
        selector->resolved.name = name;
        Answer *rows = enqueue_rows(selector, nested, cell_value(inverse->class), inverse->slot);
        tuple_set_part(vm, rows, ROWS_OWNER, row);
        return cell_value(rows);
    }
    if (!(slot.flags & IS_COMPUTED)) return nest(selector, nested, slot_peek(vm, row, slot), name);
    selector->frame->state = GETTER;
    value = slot_call_getter(vm, row, slot);
    return must_return(value) ? value : nest(selector, nested, value, name);
}

/* These give nil once the Answer is whole, and otherwise return as a primitive does. */
static Value fill_row(Selector *selector, Answer *answer) {
    Vm *vm = selector->vm;
    Object *row = value_as(tuple_at(vm, answer, ANSWER_SOURCE), TAG_INSTANCE);
    if (!row) return vm_fault(vm, ERR_STORAGE, "an index has an entry for no instance; run slotdb check");
    Place place = instance_place(vm, row);
    if (!place_is_current(place)) {
        selector->frame->state = UPDATE;
        Value outcome = instance_update(vm, row);
        if (must_return(outcome)) return outcome;
        place = instance_place(vm, row);
    }
    const Question *question = question_of(answer);
    Value *operands = selector->frame->base;
    bool is_checked = operands[CHECKED_QUESTION] == cell_value(question) &&
                      operands[CHECKED_LAYOUT] == cell_value(place.layout);
    if (!is_checked && !question_check_select(vm, question, layout_class(vm, place.layout)))
        return VALUE_RAISED;
    operands[CHECKED_QUESTION] = cell_value(question);
    operands[CHECKED_LAYOUT] = cell_value(place.layout);
    const Tuple *select = value_cell(tuple_held(question, QUESTION_SELECT));
    for (size_t at; (at = 2 * (answer->count - ROW_PARTS)) < select->count;) {
        Value value = select_slot(selector, row, place.layout, value_cell(tuple_held(select, at)),
                                  as_tuple(tuple_held(select, at + 1)));
        if (must_return(value)) return value;
        if (vm_faulted(vm)) return VALUE_RAISED;
        tuple_append(vm, answer, value);
    }
    return vm_spend(vm, select->count) ? VALUE_NIL : VALUE_RAISED;
}

/* ---- Many rows ---- */

static bool is_nested(const Selector *selector) {
    return selector->frame->base[POSITION] != value_fixnum(0);
}

static size_t limit_of(const Selector *selector, const Question *question) {
    size_t limit =
        tuple_has(question, QUESTION_LIMIT) ? (size_t)tuple_int(question, QUESTION_LIMIT) : MOST_ROWS;
    return is_nested(selector) && limit > nested_rows_left(selector) ? nested_rows_left(selector) + 1 : limit;
}

static const Value *fields_of(const Tuple *tuple) {
    return tuple->count > 0 ? tuple->fields->items : NULL;
}

static bool add_rows(const Selector *selector, Answer *answer, const Value *rows, size_t first, size_t end) {
    Vm *vm = selector->vm;
    if (first >= end) return true;
    if (is_nested(selector) && !count_nested_rows(selector, end - first)) return false;
    const Question *question = question_of(answer);
    bool selects = tuple_has(question, QUESTION_SELECT);
    Value *parts = tuple_extend(vm, answer, end - first);
    for (size_t at = first; parts && at < end && vm_spend(vm, 2); at++)
        *parts++ =
            selects ? cell_value(enqueue(vm, selector->queue, ANSWER_ROW, question, rows[at])) : rows[at];
    return !vm_faulted(vm);
}

/* Fills ROWS_GIVEN with the List's instances that still exist, up to `most`. */
static Value follow_items(const Selector *selector, Answer *answer, List *list, size_t most) {
    Vm *vm = selector->vm;
    if (!tuple_has(answer, ROWS_GIVEN)) tuple_set_part(vm, answer, ROWS_GIVEN, tuple_new(vm, 0));
    Tuple *given = tuple_part(vm, answer, ROWS_GIVEN);
    Value *item = &selector->frame->base[ITEM];
    vm_observe(vm, list, NULL);
    for (size_t at; (at = (size_t)fixnum_of(*item)) < list_size(list) && given->count < most;) {
        Value instance = follow(selector, list_at(vm, list, at), tuple_name(vm, answer, ROWS_SLOT));
        if (must_return(instance)) return instance;
        if (instance != VALUE_NIL) tuple_append(vm, given, value_id_if_stored(instance));
        *item = value_fixnum((int64_t)at + 1);
        if (!vm_spend(vm, 4)) return VALUE_RAISED;
        if (vm->fuel <= 0) return frame_again(vm);
    }
    *item = value_fixnum(0);
    return VALUE_NIL;
}

/* The most specific class that all the instances belong to. NULL, having faulted, if there is none. */
static Class *common_class(Vm *vm, const Tuple *instances, const Symbol *slot) {
    const Object *first = value_cell(tuple_at(vm, instances, 0));
    FOR_EACH_PART(vm, class,
                  tuple_part(vm, layout_class(vm, instance_place(vm, first).layout), CLASS_PRECEDENCE)) {
        size_t at = 0;
        while (at < instances->count && vm_spend(vm, 2) &&
               value_is_kind_of(vm, tuple_at(vm, instances, at), cell_value(class)))
            at++;
        if (at == instances->count) return class;
    }
    vm_fault(vm, ERR_BAD_REQUEST,
             "query: the items of '%s' have no class in common, so they take no `where` or `order`",
             slot->bytes);
    return NULL;
}

static Value start_query(const Selector *selector, Answer *answer, int stage) {
    Vm *vm = selector->vm;
    const Question *question = question_of(answer);
    Goal goal = stage == ROWS_COUNTING                  ? GOAL_COUNT
                : tuple_has(question, QUESTION_SUMMARY) ? GOAL_SUMMARY
                : is_nested(selector)                   ? GOAL_ROWS
                                                        : GOAL_PAGE;
    tuple_set_int(vm, answer, ROWS_STAGE, stage);
    selector->frame->state = QUERY;
    return page_start(vm, answer, goal, limit_of(selector, question));
}

static Value start_on_list(const Selector *selector, Answer *answer, List *list) {
    Vm *vm = selector->vm;
    const Question *question = question_of(answer);
    Symbol *slot = tuple_name(vm, answer, ROWS_SLOT);
    if (tuple_has(question, QUESTION_SUMMARY) || tuple_has(question, QUESTION_SEARCH) ||
        tuple_has(question, QUESTION_EXPLAIN))
        return vm_fault(vm, ERR_BAD_REQUEST,
                        "query: '%s' is a List, and `search`, `summarize` and `explain` need an inverse or a "
                        "Query with no limit",
                        slot->bytes);
    bool chooses = tuple_has(question, QUESTION_WHERE) || tuple_has(question, QUESTION_ORDER);
    size_t offset = (size_t)tuple_int(question, QUESTION_OFFSET), end = offset + limit_of(selector, question);
    Value outcome =
        follow_items(selector, answer, list, chooses || tuple_has(question, QUESTION_TOTAL) ? SIZE_MAX : end);
    if (must_return(outcome)) return outcome;
    const Tuple *given = tuple_part(vm, answer, ROWS_GIVEN);
    if (chooses && given->count > 0) {
        tuple_set_part(vm, answer, ANSWER_SOURCE, common_class(vm, given, slot));
        return vm_faulted(vm) ? VALUE_RAISED : start_query(selector, answer, ROWS_CHOOSING);
    }
    tuple_set_int(vm, answer, ROWS_TOTAL, (int64_t)given->count);
    return add_rows(selector, answer, fields_of(given), offset, end < given->count ? end : given->count)
               ? VALUE_NIL
               : VALUE_RAISED;
}

/* Whether it asks for nothing but the first rows by id. */
static bool is_plain(const Question *question) {
    for (size_t field = 0; field < QUESTION_SELECT; field++)
        if (field != QUESTION_LIMIT && tuple_has(question, field)) return false;
    return true;
}

/* The same inverse of the page's other rows comes next in the queue. */
static void prefetch_inverses(Selector *selector, const Answer *answer) {
    Vm *vm = selector->vm;
    size_t at = (size_t)fixnum_of(selector->frame->base[POSITION]), count = 0;
    if (at < selector->prefetched_end) return;
    const Class *class = tuple_part(vm, answer, ANSWER_SOURCE);
    const Symbol *slot = tuple_name(vm, answer, ROWS_SLOT);
    Oid owners[MOST_PREFETCHED_OWNERS];
    for (; at < selector->queue->count && count < COUNT_OF(owners); at++) {
        const Answer *next = value_cell(tuple_held(selector->queue, at));
        if (question_of(next) != question_of(answer) || tuple_int(next, ANSWER_KIND) != ANSWER_ROWS ||
            !tuple_has(next, ROWS_OWNER) || tuple_held(next, ANSWER_SOURCE) != cell_value(class) ||
            tuple_held(next, ROWS_SLOT) != cell_value(slot))
            break;
        owners[count++] = held_id(tuple_held(next, ROWS_OWNER));
    }
    selector->prefetched_end = at;
    selector->index = inverse_index(vm, class, slot);
    inverse_prefetch(vm, selector->index, owners, count);
}

static Value start_on_inverse(Selector *selector, Answer *answer) {
    Vm *vm = selector->vm;
    const Question *question = question_of(answer);
    FewRows rows;
    if (!is_plain(question)) return start_query(selector, answer, ROWS_CHOOSING);
    prefetch_inverses(selector, answer);
    if (!selector->index || !inverse_find_few(vm, selector->index, tuple_at(vm, answer, ROWS_OWNER),
                                              limit_of(selector, question), &rows))
        return start_query(selector, answer, ROWS_CHOOSING);
    return add_rows(selector, answer, rows.held, 0, rows.count) ? VALUE_NIL : VALUE_RAISED;
}

static Value start_rows(Selector *selector, Answer *answer) {
    Vm *vm = selector->vm;
    if (tuple_has(answer, ROWS_OWNER)) return start_on_inverse(selector, answer);
    Value source = tuple_at(vm, answer, ANSWER_SOURCE);
    if (value_tag(source) == TAG_LIST) return start_on_list(selector, answer, value_cell(source));
    const Tuple *query = value_as(source, TAG_TUPLE);
    if (!query || !query_is_cut(query)) return start_query(selector, answer, ROWS_CHOOSING);
    /* The question applies to what the Query's own limit leaves. */
    tuple_set_int(vm, answer, ROWS_STAGE, ROWS_CUTTING);
    selector->frame->state = QUERY;
    return query_run(vm, source, GOAL_LIST);
}

static Value take_groups(const Selector *selector, Answer *answer, List *groups) {
    Vm *vm = selector->vm;
    if (is_nested(selector) && !count_nested_rows(selector, list_size(groups))) return VALUE_RAISED;
    for (size_t i = 0; i < list_size(groups) && vm_spend(vm, 1); i++)
        tuple_append(vm, answer, list_at(vm, groups, i));
    return VALUE_NIL;
}

static Value take_rows(const Selector *selector, Answer *answer, const Tuple *run) {
    Vm *vm = selector->vm;
    const Question *question = question_of(answer);
    const Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    tuple_set(vm, answer, ROWS_NEXT, tuple_held(run, RUN_NEXT));
    tuple_set(vm, answer, ROWS_EXPLANATION, tuple_held(run, RUN_EXPLANATION));
    if (!add_rows(selector, answer, fields_of(rows), 0, rows->count)) return VALUE_RAISED;
    if (!tuple_has(question, QUESTION_TOTAL)) return VALUE_NIL;
    int64_t offset = tuple_int(question, QUESTION_OFFSET);
    bool has_seen_all = !tuple_has(question, QUESTION_AFTER) &&
                        rows->count < (size_t)tuple_int(run, RUN_LIMIT) && (rows->count > 0 || offset == 0);
    if (!has_seen_all) return start_query(selector, answer, ROWS_COUNTING);
    tuple_set_int(vm, answer, ROWS_TOTAL, offset + (int64_t)rows->count);
    return VALUE_NIL;
}

static Value fill_rows(Selector *selector, Answer *answer) {
    Vm *vm = selector->vm;
    Value result = selector->result;
    switch (tuple_int(answer, ROWS_STAGE)) {
    case ROWS_CUTTING:
        tuple_set(vm, answer, ANSWER_SOURCE, result);
        tuple_set_int(vm, answer, ROWS_STAGE, ROWS_NEW);
        return start_rows(selector, answer);
    case ROWS_CHOOSING:
        return value_tag(result) == TAG_LIST ? take_groups(selector, answer, value_cell(result))
                                             : take_rows(selector, answer, as_tuple(result));
    case ROWS_COUNTING: tuple_set(vm, answer, ROWS_TOTAL, result); return VALUE_NIL;
    default: return start_rows(selector, answer);
    }
}

/* ---- Slots that cannot be read ---- */

/* Catches the exception or the damage that the Answer at POSITION has met, if the question allows that. An
 * ANSWER_ERROR then stands for the slot in hand, or for all that are left of a row that is itself at fault.
 */
static bool tolerate(const Selector *selector) {
    Vm *vm = selector->vm;
    const Question *outermost = question_of(value_cell(tuple_held(selector->queue, 0)));
    bool is_damage = vm->fault.status == ERR_STORAGE;
    if (!tuple_has(outermost, QUESTION_TOLERANT) || !is_nested(selector) ||
        (vm_faulted(vm) ? !is_damage : vm->stop != STOP_RAISE))
        return false;
    if (is_damage) vm->fault.status = STATUS_OK;
    Value message = is_damage ? text_new(vm, bytes_of(vm->fault.message)) : catch_message(vm);
    Value *operands = selector->frame->base;
    operands[VALUE] = VALUE_ABSENT;
    operands[ITEM] = value_fixnum(0);
    Answer *answer = tuple_part(vm, selector->queue, (size_t)fixnum_of(operands[POSITION]));
    Answer *error = answer;
    size_t left = 0;
    if (tuple_int(answer, ANSWER_KIND) == ANSWER_ROW) {
        error = enqueue(vm, tuple_new(vm, 0), ANSWER_ERROR, outermost, VALUE_NIL);
        const Object *row = value_as(tuple_at(vm, answer, ANSWER_SOURCE), TAG_INSTANCE);
        bool is_sound = row && place_is_current(instance_place(vm, row));
        if (vm->fault.status == ERR_STORAGE) vm->fault.status = STATUS_OK;
        left =
            tuple_count(tuple_part(vm, question_of(answer), QUESTION_SELECT)) / 2 + ROW_PARTS - answer->count;
        for (size_t i = 0; i < left && (i == 0 || !is_sound); i++)
            tuple_append(vm, answer, cell_value(error));
        left = is_sound && left > 0 ? left - 1 : 0;
    }
    tuple_set_int(vm, error, ANSWER_KIND, ANSWER_ERROR);
    tuple_set(vm, error, ANSWER_SOURCE, message);
    if (left == 0) operands[POSITION] = value_fixnum(fixnum_of(operands[POSITION]) + 1);
    selector->frame->state = UPDATE;
    return true;
}

/* ---- The frame ---- */

static Value fill_queue(Selector *selector) {
    Vm *vm = selector->vm;
    Value *position = &selector->frame->base[POSITION];
    for (size_t at; (at = (size_t)fixnum_of(*position)) < selector->queue->count;) {
        Answer *answer = value_cell(tuple_held(selector->queue, at));
        Value outcome = tuple_int(answer, ANSWER_KIND) == ANSWER_ROW ? fill_row(selector, answer)
                                                                     : fill_rows(selector, answer);
        if ((outcome == VALUE_RAISED || vm_faulted(vm)) && outcome != VALUE_PENDING && tolerate(selector))
            continue;
        if (must_return(outcome) || vm_faulted(vm)) return vm_faulted(vm) ? VALUE_RAISED : outcome;
        *position = value_fixnum((int64_t)at + 1);
        selector->frame->state = UPDATE;
        if (vm->fuel <= 0) return frame_again(vm);
    }
    return tuple_held(selector->queue, 0);
}

static Value select_step(Vm *vm, Frame *frame, Value result) {
    Selector selector = {
        .vm = vm, .frame = frame, .queue = value_as(frame->base[QUEUE], TAG_TUPLE), .result = result};
    /* The queue never outlives its scope, so one that was stored cannot go on. */
    if (!selector.queue || (selector.queue->object.cell.flags & CELL_STORED)) return frame_damaged(vm, frame);
    if (frame->state == START) frame->base[VALUE] = VALUE_ABSENT;
    if (result == VALUE_RAISED && (frame->state != GETTER || !raising(vm, BUILTIN_UNBOUND_SLOT))) {
        if (!tolerate(&selector)) return scope_finish(vm, result);
    } else if (result == VALUE_RAISED) {
        /* A virtual slot whose getter reads an unbound slot is itself unbound. */
        vm->stop = STOP_NONE;
        vm->stop_value = VALUE_NIL;
        tuple_append(vm, tuple_part(vm, selector.queue, (size_t)fixnum_of(frame->base[POSITION])),
                     VALUE_ABSENT);
    } else if (frame->state == GETTER) {
        frame->base[VALUE] = result;
    }
    return scope_finish(vm, fill_queue(&selector));
}

const Native select_native = {.name = "select",
                              .states = {"start", "update", "getter", "query"},
                              .operands = SELECT_OPERANDS,
                              .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                              .step = select_step};

Value question_ask(Vm *vm, Value class, const Question *question) {
    if (value_tag(class) != TAG_CLASS)
        return vm_fault(vm, ERR_BAD_REQUEST, "query needs a class that Class define made, not %s",
                        value_label(vm, class));
    vm_observe(vm, value_cell(class), NULL);
    if (!question_check(vm, question, value_cell(class))) return VALUE_RAISED;
    run_open_scope(vm);
    Tuple *queue = tuple_new(vm, 0);
    enqueue(vm, queue, ANSWER_ROWS, question, class);
    Value zero = value_fixnum(0),
          operands[SELECT_OPERANDS] = {cell_value(queue), zero, zero, zero, VALUE_NIL, VALUE_NIL, VALUE_NIL};
    return scope_finish(vm, vm_start(vm, &select_native, operands, SELECT_OPERANDS));
}
