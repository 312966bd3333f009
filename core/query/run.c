/* The frame that runs a query, in a scope that forbids writes. Its phases come in this order:
 *
 *     PREPARING    evaluates the operands of the tests and the constant keys (prepare.c), and plans
 *     CHOOSING     takes rows through the tests, and sorts them
 *     DOUBTING     only if a range may have an operand of the wrong kind (kinds.c): scans for that kind
 *     PROJECTING   goes through the chosen rows again, to work out the terms of the goal
 *
 * When Io code has to run, the step returns to the evaluator. The next step resumes at the same place, with
 * the code's result in the Machine. */
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/eval/block.h"
#include "core/heap/undo.h"
#include "core/query/machine.h"

/* The scan for a kind always looks at this many more rows than the query read, even if all have nil. */
enum { LEAST_NILS_DOUBTED = 2000 };

/* Lets the hooks (hooks.h) find the row, and gives them an exception that costs nothing to raise. */
static void begin_row_work(Machine *machine, Object *row, unsigned state) {
    Vm *vm = machine->vm;
    machine->frame->state = state;
    tuple_set(vm, machine->run, RUN_ROW, cell_value(row));
    if (tuple_has(machine->run, RUN_NIL_STOP)) return;
    Object *stop = object_new(vm, BUILTIN(vm, EXCEPTION));
    object_set(vm, stop, SYMBOL(vm, error), text_format(vm, "a slot of the query's row is nil"));
    tuple_set(vm, machine->run, RUN_NIL_STOP, cell_value(stop));
}

/* The value of one of the row's names. With `is_for_expression`, a method of the row is not run here, since
 * the expression decides whether and how to call it. */
static Value row_slot(Machine *machine, Object *row, Symbol *name, bool is_for_expression) {
    Vm *vm = machine->vm;
    Value value = object_get(vm, row, name);
    if (LIKELY(value != VALUE_ABSENT)) return value;
    Row slot = layout_find(instance_place(vm, row).layout, name);
    if (slot.name && !(slot.flags & IS_COMPUTED)) return slot_peek(vm, row, slot);
    if (!slot.name && name == SYMBOL(vm, thisRow)) return cell_value(row);
    if (!slot.name && is_for_expression) return row_relay(vm);
    begin_row_work(machine, row, slot.name ? GETTER : METHOD);
    return slot.name ? slot_call_getter(vm, row, slot) : vm_send(vm, cell_value(row), name, NULL, 0);
}

static Value evaluate_for_row(Machine *machine, const Tuple *node, Object *row) {
    Vm *vm = machine->vm;
    Object *scope = &locals_new(vm, tuple_at(vm, node, NODE_CONTEXT))->object;
    object_set(vm, scope, SYMBOL(vm, thisRow), cell_value(row));
    for (size_t i = 0; i < node_slot_count(node); i++) {
        Value value = tuple_held(machine->values, i);
        object_set(vm, scope, tuple_name(vm, node, NODE_SLOTS + i),
                   value == VALUE_ABSENT ? VALUE_NIL : value);
    }
    begin_row_work(machine, row, EXPRESSION);
    return evaluate(machine, node, cell_value(scope), EXPRESSION);
}

static Value value_from_slots(Machine *machine, Tuple *node, Object *row) {
    Vm *vm = machine->vm;
    Operator op = node_operator(node);
    Tuple *values = machine->values;
    for (size_t i = values->count; i < node_slot_count(node); i++) {
        Value value = row_slot(machine, row, tuple_name(vm, node, NODE_SLOTS + i), op == OP_EXPRESSION);
        if (must_return(value)) return value;
        tuple_append(vm, values, value);
    }
    Value other = node_slot_count(node) > 1 ? tuple_held(values, 1) : tuple_held(node, NODE_OPERAND);
    switch (op) {
    case OP_SLOT: return tuple_held(values, 0);
    case OP_CONSTANT: return other;
    case OP_RAISE: return vm_stop(vm, STOP_RAISE, other);
    case OP_EXPRESSION:
        return machine->answer != VALUE_ABSENT ? take_answer(machine) : evaluate_for_row(machine, node, row);
    default: return value_bool(comparison_holds(vm, node, tuple_held(values, 0), other));
    }
}

/* The node's value for the row. VALUE_ABSENT if the node is an unbound slot, or if its code stopped at a nil
 * slot. */
static inline Value node_value(Machine *machine, Tuple *node, Object *row) {
    Value value = node_operator(node) == OP_SLOT
                      ? object_get(machine->vm, row, tuple_name(machine->vm, node, NODE_SLOTS))
                      : VALUE_ABSENT;
    if (LIKELY(value != VALUE_ABSENT)) return value;
    if (!machine->stopped_at_nil) value = value_from_slots(machine, node, row);
    machine->stopped_at_nil = false;
    if (!must_return(value) && machine->values->count > 0) tuple_truncate(machine->vm, machine->values, 0);
    return value;
}

/* Refuses a test that makes a Map, a block, a message or a Query for each row. It would be true of every row,
 * which is surely a mistake. */
static bool result_is_clear(Vm *vm, const Tuple *test, Value value) {
    Tag tag = value_tag(value);
    if ((tag != TAG_MAP && tag != TAG_BLOCK && tag != TAG_MESSAGE && tag != TAG_TUPLE) ||
        node_operator(test) != OP_EXPRESSION)
        return true;
    const Message *first = value_as(tuple_at(vm, test, NODE_MESSAGE), TAG_MESSAGE);
    if (first && first->name && tag != TAG_TUPLE && tuple_contains(vm, test, cell_value(first->name)))
        return true;
    vm_raise(vm, "this condition names the row and gives %s, so it would hold for every row",
             value_label(vm, value));
    return false;
}

/* Loads the row and brings it up to date. Gives nil if it has been deleted or is no instance. */
static Value touch_row(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
    if (!row) return VALUE_NIL;
    Place place = instance_place(vm, row);
    if (place.state == INSTANCE_DELETED || place.state == INSTANCE_LEAVING) return VALUE_NIL;
    if (place_is_current(place)) return cell_value(row);
    machine->frame->state = UPDATE;
    return instance_update(vm, row);
}

/* Runs the tests that an index could serve. They come first so that the other tests see the same rows, and
 * raise the same errors, with or without an index. `*row` is VALUE_ABSENT until a test has to load it. */
static Value pass_early_tests(Machine *machine, Value held, Value *row, bool is_covered) {
    Vm *vm = machine->vm;
    for (size_t at = machine->tests->count; at > 0; at--) {
        Tuple *test = value_cell(tuple_held(machine->tests, at - 1));
        if (!node_is(test, NODE_EARLY) || (is_covered && node_is(test, NODE_COVERED))) continue;
        if (*row == VALUE_ABSENT) *row = touch_row(machine, held);
        if (must_return(*row) || *row == VALUE_NIL) return *row;
        Value value = object_get(vm, value_cell(*row), tuple_name(vm, test, NODE_SLOTS));
        if (!comparison_holds(vm, test, value, tuple_held(test, NODE_OPERAND))) return VALUE_FALSE;
    }
    set_operand(machine, NODE, (int64_t)machine->tests->count - 1);
    return VALUE_TRUE;
}

/* Gives whether the row is accepted. It is loaded only if a test has to look at it. */
static Value test_row(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    Value row = VALUE_ABSENT;
    if (operand(machine, NODE) == (int64_t)machine->tests->count) {
        Value passed = pass_early_tests(machine, held, &row, tuple_has(machine->run, RUN_BATCH_IS_COVERED));
        if (passed != VALUE_TRUE) return passed;
    }
    for (int64_t at; (at = operand(machine, NODE)) >= 0;) {
        Tuple *test = as_tuple(tuple_held(machine->tests, (size_t)at));
        bool passed = node_is(test, NODE_EARLY);
        if (!passed && node_operator(test) == OP_CONSTANT) {
            passed = test_passes(test, tuple_held(test, NODE_OPERAND));
        } else if (!passed) {
            if (row == VALUE_ABSENT) row = touch_row(machine, held);
            if (must_return(row) || row == VALUE_NIL) return row;
            Value value = node_value(machine, test, value_cell(row));
            if (must_return(value)) return value;
            if (!result_is_clear(vm, test, value)) return VALUE_RAISED;
            passed = test_passes(test, value);
        }
        int64_t next = tuple_int(test, passed ? NODE_YES : NODE_NO);
        set_operand(machine, NODE, next < at ? next : VERDICT_REJECT);
    }
    return value_bool(operand(machine, NODE) == VERDICT_ACCEPT);
}

/* Fills RUN_TERM_VALUES, and gives the row. */
static Value work_out(Machine *machine, const Tuple *terms, Value held) {
    Value row = touch_row(machine, held);
    if (must_return(row) || row == VALUE_NIL) return row;
    for (size_t i = machine->term_values->count; i < tuple_count(terms); i++) {
        Value value = node_value(machine, value_cell(tuple_held(terms, i)), value_cell(row));
        if (must_return(value)) return value;
        tuple_append(machine->vm, machine->term_values, value);
    }
    return row;
}

/* A page looks one row further, to know whether it is the last. */
static size_t rows_needed(const Tuple *run) {
    if (!tuple_has(run, RUN_LIMIT)) return SIZE_MAX;
    return (size_t)tuple_int(run, RUN_LIMIT) + (tuple_int(run, RUN_GOAL) == GOAL_PAGE);
}

/* Keeps only as many rows as are needed, so that the top few of many rows take little memory. */
static void sort_row(const Machine *machine, Value row) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run;
    KeyBuilder key;
    key_init(&key, vm);
    for (size_t i = 0; i < machine->term_values->count; i++)
        sort_key_add(&key, tuple_held(machine->term_values, i), tuple_has(run, RUN_DESCENDING));
    key_add_id(&key, held_id(row));
    if (bytes_compare(key_bytes(&key), tuple_bytes(vm, run, RUN_AFTER)) <= 0) return;
    Map *sorted = tuple_map(vm, run, RUN_SORTED);
    MapCursor worst;
    if (map_size(vm, sorted) >= rows_needed(run) &&
        map_seek(vm, sorted, (MapRange){.backward = true}, NULL, &worst)) {
        if (bytes_compare(key_bytes(&key), worst.key) > 0) return;
        map_remove_encoded(vm, sorted, text_bytes(value_cell(text_new_binary(vm, worst.key))));
    }
    map_put_encoded(vm, sorted, key_bytes(&key), value_id_if_stored(row));
}

static void next_row(const Machine *machine, int64_t position) {
    set_operand(machine, POSITION, position);
    set_operand(machine, NODE, (int64_t)machine->tests->count);
    tuple_truncate(machine->vm, machine->term_values, 0);
}

/* Returns to the evaluator, so that the collector can evict the rows that the query has finished with. */
static Value let_collector_run(const Machine *machine) {
    machine->frame->state = UPDATE;
    return frame_again(machine->vm);
}

static bool all_tests_are_covered(const Machine *machine) {
    for (size_t at = 0; at < machine->tests->count; at++) {
        const Tuple *test = value_cell(tuple_held(machine->tests, at));
        if (!node_is(test, NODE_COVERED) || !node_is(test, NODE_REQUIRED)) return false;
    }
    return true;
}

static Value choose_rows(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *batch = tuple_part(vm, run, RUN_BATCH), *rows = tuple_part(vm, run, RUN_ROWS);
    bool sorts = tuple_has(run, RUN_SORTS), only_counts = tuple_int(run, RUN_GOAL) == GOAL_COUNT;
    bool range_decides = !sorts && all_tests_are_covered(machine);
    bool ends_with_witness = vm->reads && range_decides && tuple_int(run, RUN_GOAL) == GOAL_PAGE;
    size_t needed = rows_needed(run);
    for (size_t chosen; (chosen = (size_t)operand(machine, CHOSEN)) < needed && vm_spend(vm, 4);) {
        size_t at = (size_t)operand(machine, POSITION);
        if (at >= tuple_count(batch)) {
            size_t wanted = sorts || needed == SIZE_MAX ? SIZE_MAX : needed - chosen - ends_with_witness;
            if (!(wanted ? source_next_batch(vm, run, wanted) : source_next_witness(vm, run))) break;
            next_row(machine, 0);
            if (at > 0 && vm->fuel <= 0) return let_collector_run(machine);
            continue;
        }
        if (range_decides && tuple_has(run, RUN_BATCH_IS_COVERED)) {
            size_t taken = batch->count - at < needed - chosen ? batch->count - at : needed - chosen;
            Value *added = only_counts ? NULL : tuple_extend(vm, rows, taken);
            for (size_t i = 0; added && i < taken; i++)
                added[i] = value_id_if_stored(tuple_held(batch, at + i));
            set_operand(machine, CHOSEN, (int64_t)(chosen + taken));
            next_row(machine, (int64_t)(at + taken));
            vm_spend(vm, taken);
            continue;
        }
        Value held = tuple_held(batch, at), accepted = test_row(machine, held);
        if (sorts && accepted == VALUE_TRUE)
            accepted = work_out(machine, tuple_part(vm, run, RUN_ORDER), held);
        if (must_return(accepted)) return accepted;
        if (value_is_true(accepted) && sorts) {
            sort_row(machine, accepted);
        } else if (value_is_true(accepted)) {
            set_operand(machine, CHOSEN, (int64_t)chosen + 1);
            if (!only_counts) tuple_append(vm, rows, value_id_if_stored(held));
        }
        next_row(machine, (int64_t)at + 1);
    }
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
}

/* The cursor for a row that was read in order. An index gave that order, so the slots to order by are stored
 * ones. */
static Value sort_key_of(Vm *vm, const Tuple *run, Value held) {
    KeyBuilder key;
    key_init(&key, vm);
    FOR_EACH_PART(vm, term, tuple_part(vm, run, RUN_ORDER)) {
        Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
        sort_key_add(&key, row ? object_get(vm, row, tuple_name(vm, term, NODE_SLOTS)) : VALUE_NIL,
                     tuple_has(run, RUN_DESCENDING));
    }
    key_add_id(&key, held_id(held));
    return page_cursor(vm, run, key_bytes(&key));
}

static void finish_choosing(const Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *rows = tuple_part(vm, run, RUN_ROWS);
    size_t limit = tuple_has(run, RUN_LIMIT) ? (size_t)tuple_int(run, RUN_LIMIT) : SIZE_MAX;
    Map *sorted = value_as(tuple_held(run, RUN_SORTED), TAG_MAP);
    MapCursor cursor;
    for (bool more = sorted && map_seek(vm, sorted, (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        tuple_append(vm, rows, cursor.held);
        if (tuple_count(rows) == limit && map_size(vm, sorted) > limit)
            tuple_set(vm, run, RUN_NEXT, page_cursor(vm, run, cursor.key));
    }
    if (!sorted && tuple_count(rows) > limit && limit > 0)
        tuple_set(vm, run, RUN_NEXT, sort_key_of(vm, run, tuple_held(rows, limit - 1)));
    tuple_truncate(vm, rows, limit);
    if (tuple_int(run, RUN_GOAL) == GOAL_COUNT) tuple_set_int(vm, run, RUN_RESULT, operand(machine, CHOSEN));
    next_row(machine, 0);
}

static void start_doubting(const Machine *machine) {
    set_operand(machine, PHASE, DOUBTING);
    set_operand(machine, CHOSEN, 2 * tuple_int(machine->run, RUN_ROWS_READ) + LEAST_NILS_DOUBTED);
    source_rewind_to_extents(machine->vm, machine->run, kinds_start_scan(machine->vm, machine->run));
}

static Value show_to_doubters(Machine *machine, Value held) {
    Value row = touch_row(machine, held);
    if (must_return(row) || row == VALUE_NIL) return row;
    for (int64_t at; (at = operand(machine, NODE)) > 0; set_operand(machine, NODE, at - 1)) {
        Tuple *test = as_tuple(tuple_held(machine->tests, (size_t)at - 1));
        Value value = node_is(test, NODE_IN_DOUBT) ? node_value(machine, test, value_cell(row)) : VALUE_NIL;
        if (must_return(value)) return value;
    }
    return VALUE_NIL;
}

static Value doubt_rows(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *batch = tuple_part(vm, run, RUN_BATCH);
    for (Doubt doubt; (doubt = kinds_doubt(vm, run)) != DOUBT_NONE && vm_spend(vm, 4);) {
        size_t at = (size_t)operand(machine, POSITION);
        if (at < tuple_count(batch)) {
            Value outcome = show_to_doubters(machine, tuple_held(batch, at));
            if (must_return(outcome)) return outcome;
            next_row(machine, (int64_t)at + 1);
            continue;
        }
        if (at > 0) kinds_note_progress(vm, run, held_id(tuple_held(batch, at - 1)));
        if (doubt == DOUBT_ONLY_NILS && tuple_int(run, RUN_ROWS_READ) >= operand(machine, CHOSEN) &&
            !kinds_scan_is_affordable(vm, run))
            break;
        if (!source_next_batch(vm, run, 1)) break;
        next_row(machine, 0);
        if (vm->fuel <= 0) return let_collector_run(machine);
    }
    next_row(machine, 0);
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
}

static Value project_rows(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *rows = tuple_part(vm, machine->run, RUN_ROWS), *terms = tuple_part(vm, machine->run, RUN_TERMS);
    for (size_t at; terms && (at = (size_t)operand(machine, POSITION)) < tuple_count(rows);) {
        Value row = work_out(machine, terms, tuple_held(rows, at));
        if (must_return(row)) return row;
        if (!vm_spend(vm, 4) || (row != VALUE_NIL && !outcome_add(vm, machine->run, row)))
            return VALUE_RAISED;
        next_row(machine, (int64_t)at + 1);
        if (vm->fuel <= 0) return let_collector_run(machine);
    }
    return outcome_finish(vm, machine->run);
}

/* Gives VALUE_ABSENT to go on. */
static Value prepare(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run;
    Value outcome = prepare_operands(machine);
    if (must_return(outcome)) return outcome;

    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (goal == GOAL_COUNT && machine->tests->count == 0) {
        size_t count = source_family_count(vm, run), most = rows_needed(run);
        return value_fixnum((int64_t)(count < most ? count : most));
    }
    bool can_accept = operand(machine, POSITION);
    Tuple *outdated = can_accept ? plan_choose(vm, run) : NULL;
    machine->frame->state = UPDATE;
    if (outdated) return layouts_update_all(vm, outdated, FAILED_UPDATE_RAISES);
    if (goal == GOAL_EXPLAIN) return plan_describe(vm, run);
    if (!can_accept) tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    if (tuple_has(run, RUN_SORTS)) tuple_set_part(vm, run, RUN_SORTED, sorted_map_new(vm));
    set_operand(machine, PHASE, CHOOSING);
    next_row(machine, 0);
    return VALUE_ABSENT;
}

static Value advance(Machine *machine) {
    Vm *vm = machine->vm;
    if (operand(machine, PHASE) == PREPARING) {
        Value outcome = prepare(machine);
        if (outcome != VALUE_ABSENT) return outcome;
    }
    if (operand(machine, PHASE) == CHOOSING) {
        Value outcome = choose_rows(machine);
        if (must_return(outcome)) return outcome;
        finish_choosing(machine);
        bool chose_rows =
            operand(machine, CHOSEN) > 0 || tuple_count(tuple_part(vm, machine->run, RUN_ROWS)) > 0;
        if (kinds_need_scan(vm, machine->run, chose_rows)) start_doubting(machine);
    }
    if (operand(machine, PHASE) == DOUBTING) {
        Value outcome = doubt_rows(machine);
        if (must_return(outcome)) return outcome;
    }
    if (operand(machine, PHASE) != PROJECTING && !kinds_agree(vm, machine->run)) return VALUE_RAISED;
    set_operand(machine, PHASE, PROJECTING);
    return project_rows(machine);
}

/* Catches the exception that is being raised if the query can go on without the code's result. False if the
 * query must fail. */
static bool recover(Machine *machine) {
    Vm *vm = machine->vm;
    unsigned state = machine->frame->state;
    if (vm_faulted(vm) || vm->stop != STOP_RAISE) return false;
    bool is_nil_stop = vm->stop_value == tuple_at(vm, machine->run, RUN_NIL_STOP);
    if (state == GETTER && (is_nil_stop || raising(vm, BUILTIN_UNBOUND_SLOT))) {
        tuple_append(vm, machine->values, VALUE_ABSENT);
    } else if (is_nil_stop) {
        machine->stopped_at_nil = true;
    } else if (operand(machine, PHASE) == DOUBTING) {
        /* This row is read only to check a kind (kinds.c), so its failure must not fail the query. */
        tuple_truncate(vm, machine->values, 0);
        next_row(machine, operand(machine, POSITION) + 1);
    } else if (state != OPERAND || !prepare_postpone_exception(machine)) {
        return false;
    }
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    return true;
}

/* Whether the outcome holds nothing that an update in the query's scope could have made. */
static bool outlasts_updates(Vm *vm, const Tuple *run) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    const Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    for (size_t i = 0; i < tuple_count(rows); i++)
        if (!value_is_id(tuple_held(rows, i))) return false;
    return goal == GOAL_LIST || goal == GOAL_FIRST || goal == GOAL_COUNT || goal == GOAL_SUM;
}

static Value query_step(Vm *vm, Frame *frame, Value result) {
    Tuple *run = value_as(frame->base[RUN], TAG_TUPLE);
    Machine machine = {.vm = vm,
                       .frame = frame,
                       .run = run,
                       .tests = tuple_part(vm, run, RUN_TESTS),
                       .values = tuple_part(vm, run, RUN_VALUES),
                       .term_values = tuple_part(vm, run, RUN_TERM_VALUES),
                       .answer = VALUE_ABSENT};
    /* A run never outlives its scope, so one that was stored cannot go on. */
    if (tuple_count(run) != RUN_FIELDS || (run->object.cell.flags & CELL_STORED) || !machine.tests ||
        !machine.values || !machine.term_values)
        return frame_damaged(vm, frame);
    if (result == VALUE_RAISED) {
        if (!recover(&machine)) return scope_finish(vm, result);
    } else if (frame->state == GETTER || frame->state == METHOD) {
        tuple_append(vm, machine.values, result);
    } else if (frame->state == OPERAND || frame->state == EXPRESSION) {
        machine.answer = result;
    }
    Value outcome = advance(&machine);
    if (LIKELY(!class_state(vm)->leaves_outdated) || must_return(outcome) || !outlasts_updates(vm, run))
        return scope_finish(vm, outcome);
    scope_undo(vm);
    return outcome;
}

RowWork run_row_work(Vm *vm, const Tuple **run) {
    if (vm->transaction->scopes.count <= 1) return WORK_NONE;
    for (Frame *frame = vm->frame; frame; frame = frame_parent(vm, frame)) {
        /* Updates and `slotBound` must behave the same inside a query as outside it. */
        if (frame->native == &update_native || frame->native == &slot_bound_native) break;
        /* An operand belongs to the code that started its query, which may be an outer query's. */
        if (frame->native != &query_native || frame->state == OPERAND) continue;
        *run = value_as(frame->base[RUN], TAG_TUPLE);
        bool projects = fixnum_of(frame->base[PHASE]) == PROJECTING;
        if (frame->state < GETTER || value_tag(tuple_at(vm, *run, RUN_ROW)) != TAG_INSTANCE ||
            (projects && tuple_int(*run, RUN_GOAL) == GOAL_PAGE))
            break;
        if (frame->state == GETTER) return WORK_GETTER;
        return projects || fixnum_of(frame->base[NODE]) == VERDICT_ACCEPT ? WORK_TERM : WORK_TEST;
    }
    return WORK_NONE;
}

const Native query_native = {.name = "query",
                             .states = {"start", "operand", "update", "getter", "expression", "method"},
                             .operands = QUERY_OPERANDS,
                             .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                             .step = query_step};

Tuple *run_new(Vm *vm, Class *class, Goal goal) {
    scope_begin(vm);
    scope_forbid_writes(vm, NULL, ERR_EXCEPTION, "a query cannot write; change the rows in its foreach");
    Tuple *run = tuple_new(vm, RUN_FIELDS);
    static const size_t lists[] = {RUN_TESTS, RUN_BATCH, RUN_VALUES, RUN_TERM_VALUES, RUN_ROWS};
    for (size_t i = 0; i < COUNT_OF(lists); i++) tuple_set_part(vm, run, lists[i], tuple_new(vm, 0));
    tuple_set_part(vm, run, RUN_CLASS, class);
    tuple_set_int(vm, run, RUN_GOAL, goal);
    return run;
}

Value run_start(Vm *vm, Tuple *run, bool is_sound) {
    Value zero = value_fixnum(0),
          operands[QUERY_OPERANDS] = {cell_value(run), value_fixnum(PREPARING), zero, zero, zero};
    return scope_finish(vm, is_sound ? vm_start(vm, &query_native, operands, QUERY_OPERANDS) : VALUE_RAISED);
}
