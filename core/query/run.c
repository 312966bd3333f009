/* The frame that runs a query, in a scope that forbids writes. Its phases come in this order:
 *
 *     PREPARING    evaluates the operands of the tests and the constant keys (prepare.c), and plans
 *                  (plan.c), which may take an update of instances or an inner run (path.c)
 *     CHOOSING     takes rows through the tests, and sorts them or adds them to an aggregate; goes back
 *                  to PREPARING, once, if a plan that counted on its limit reads too many
 *     DOUBTING     only if a range may have an operand of the wrong kind (kinds.c): scans for that kind
 *     PROJECTING   goes through the rows that were sorted or follow an offset, to work out the goal's terms
 *
 * A row takes the general path (row.c) unless a scan (scan.c) can deal with it in its record.
 *
 * When Io code has to run, the step returns to the evaluator. The next step resumes at the same place, with
 * the code's result in the Machine. */
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/heap/undo.h"
#include "core/query/machine.h"
#include "core/query/ranking.h"
#include "core/query/rule_tests.h"

/* The scan for a kind always looks at this many more rows than the query read, even if all have nil. */
enum { LEAST_NILS_DOUBTED = 2000 };

static bool all_tests_are_covered(const Machine *machine) {
    for (size_t at = 0; at < machine->tests->count; at++) {
        const Tuple *test = value_cell(tuple_held(machine->tests, at));
        if (!node_is(test, NODE_COVERED) || !node_is(test, NODE_REQUIRED)) return false;
    }
    return true;
}

/* Whether a scan should take the rows from POSITION on. Not if the general path is partway through that row.
 */
static bool scan_takes_over(const Machine *machine) {
    return operand(machine, NODE) == (int64_t)machine->tests->count && machine->values->count == 0 &&
           !machine->stopped_at_nil && scan_is_possible(machine->vm, machine->run);
}

static const Value *term_values(const Machine *machine) {
    return machine->term_values->count > 0 ? machine->term_values->fields->items : NULL;
}

/* Catches the exception that a test has raised, and goes on to the next row, if this one cannot match anyway.
 */
static bool pass_over_failure(Machine *machine) {
    Vm *vm = machine->vm;
    if (!row_failure_is_moot(machine)) return false;
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    tuple_truncate(vm, machine->values, 0);
    next_row(machine, operand(machine, POSITION) + 1);
    return true;
}

/* Takes the row at POSITION through the general path. */
static Value choose_row(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run;
    int64_t at = operand(machine, POSITION);
    bool sorts = tuple_has(run, RUN_SORTS), folds = run_folds(run);
    Value held = tuple_held(as_tuple(tuple_held(run, RUN_BATCH)), (size_t)at),
          accepted = row_test(machine, held);
    if (UNLIKELY(accepted == VALUE_RAISED) && pass_over_failure(machine)) return VALUE_TRUE;
    if ((sorts || folds) && accepted == VALUE_TRUE)
        accepted = row_work_out(machine, tuple_part(vm, run, sorts ? RUN_ORDER : RUN_TERMS), held);
    if (must_return(accepted)) return accepted;
    if (value_is_true(accepted) && sorts) {
        ranking_add(vm, run, term_values(machine), accepted);
    } else if (value_is_true(accepted)) {
        set_operand(machine, CHOSEN, operand(machine, CHOSEN) + 1);
        if (folds && !outcome_add(vm, run, term_values(machine), accepted)) return VALUE_RAISED;
        if (!folds && !run_only_counts(run))
            tuple_append(vm, tuple_part(vm, run, RUN_ROWS), value_id_if_stored(held));
    }
    next_row(machine, at + 1);
    return VALUE_TRUE;
}

static size_t rows_to_skip(const Tuple *run) {
    return (size_t)(tuple_int(run, RUN_OFFSET) - tuple_int(run, RUN_SKIPPED));
}

static void drop_rows_before_offset(Vm *vm, Tuple *run) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    size_t count = rows_to_skip(run) < rows->count ? rows_to_skip(run) : rows->count;
    if (LIKELY(count == 0)) return;
    Value *fields = tuple_writable_fields(vm, rows);
    memmove(fields, fields + count, (rows->count - count) * sizeof *fields);
    tuple_truncate(vm, rows, rows->count - count);
    tuple_set_int(vm, run, RUN_SKIPPED, tuple_int(run, RUN_SKIPPED) + (int64_t)count);
}

/* Where the range alone decides, rows that are only counted or lie before the offset need not be read. */
static bool skip_rows(const Machine *machine, size_t left) {
    Tuple *run = machine->run;
    size_t most = tuple_int(run, RUN_GOAL) == GOAL_COUNT ? left
                  : run_only_counts(run)                 ? 0
                                                         : rows_to_skip(run);
    int64_t count = most > 0 ? (int64_t)source_skip(machine->vm, run, most) : 0;
    if (count == 0) return false;
    set_operand(machine, CHOSEN, operand(machine, CHOSEN) + count);
    if (!run_only_counts(run))
        tuple_set_int(machine->vm, run, RUN_SKIPPED, tuple_int(run, RUN_SKIPPED) + count);
    return true;
}

/* How many rows to read next for a sort. If an index gives the first keys, then once there are enough rows
 * only those that tie with the last can still get in. */
static size_t rows_to_sort(Vm *vm, Tuple *run, size_t needed) {
    if (tuple_int(run, RUN_ORDERED_COLUMNS) == 0 || needed == SIZE_MAX) return SIZE_MAX;
    size_t count = map_size(vm, tuple_map(vm, run, RUN_SORTED));
    if (count < needed) return needed - count;
    if (!tuple_has(run, RUN_EXHAUSTED)) source_end_with_ties(vm, run);
    return SIZE_MAX;
}

static bool has_lost_patience(const Tuple *run) {
    return tuple_has(run, RUN_PATIENCE) && tuple_int(run, RUN_ROWS_READ) > tuple_int(run, RUN_PATIENCE) &&
           !tuple_has(run, RUN_EXHAUSTED);
}

static Value plan_again(Machine *machine) {
    plan_abandon(machine->vm, machine->run);
    set_operand(machine, PHASE, PREPARING);
    set_operand(machine, POSITION, true);
    set_operand(machine, NODE, -1);
    set_operand(machine, CHOSEN, 0);
    return let_collector_run(machine);
}

static Value choose_rows(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *batch = tuple_part(vm, run, RUN_BATCH), *rows = tuple_part(vm, run, RUN_ROWS);
    bool sorts = tuple_has(run, RUN_SORTS), only_counts = run_only_counts(run);
    bool range_decides = !sorts && !run_folds(run) && all_tests_are_covered(machine);
    bool ends_with_witness = vm->reads && range_decides && tuple_int(run, RUN_GOAL) == GOAL_PAGE;
    size_t needed = run_rows_needed(run);
    for (size_t chosen; (chosen = (size_t)operand(machine, CHOSEN)) < needed && vm_spend(vm, 4);) {
        size_t at = (size_t)operand(machine, POSITION);
        if (at >= tuple_count(batch)) {
            if (UNLIKELY(has_lost_patience(run))) return plan_again(machine);
            drop_rows_before_offset(vm, run);
            if (range_decides && skip_rows(machine, needed - chosen)) {
                if (vm->fuel <= 0) return let_collector_run(machine);
                continue;
            }
            if (tuple_int(run, RUN_GOAL) == GOAL_VISIT) row_set_absorb(vm, run);
            size_t wanted = sorts                ? rows_to_sort(vm, run, needed)
                            : needed == SIZE_MAX ? SIZE_MAX
                                                 : needed - chosen - ends_with_witness;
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
        Value outcome = scan_takes_over(machine) ? scan_choose(machine) : VALUE_FALSE;
        if (outcome == VALUE_FALSE) outcome = choose_row(machine);
        if (must_return(outcome)) return outcome;
        if (vm->fuel <= 0) return let_collector_run(machine);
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
                     term_descends(run, term));
    }
    if (tuple_has(run, RUN_SEARCH)) search_add_place(&key, run, held);
    key_add_id(&key, held_id(held));
    return page_cursor(vm, run, key_bytes(&key));
}

/* Moves the sorted rows that follow the offset to RUN_ROWS. */
static void take_sorted(Vm *vm, Tuple *run, Map *sorted, size_t limit) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    size_t place = 0, offset = rows_to_skip(run);
    MapCursor cursor;
    for (bool more = map_seek(vm, sorted, (MapRange){0}, NULL, &cursor); more; more = map_advance(&cursor)) {
        if (place++ < offset) continue;
        tuple_append(vm, rows, cursor.held);
        if (rows->count == limit && map_size(vm, sorted) > place)
            tuple_set(vm, run, RUN_NEXT, page_cursor(vm, run, cursor.key));
    }
}

/* Gives how many rows passed the tests, as far as it looked. */
static size_t finish_choosing(const Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *rows = tuple_part(vm, run, RUN_ROWS);
    size_t limit = tuple_has(run, RUN_LIMIT) ? (size_t)tuple_int(run, RUN_LIMIT) : SIZE_MAX,
           offset = (size_t)tuple_int(run, RUN_OFFSET);
    Map *sorted = value_as(tuple_held(run, RUN_SORTED), TAG_MAP);
    size_t passed = sorted ? map_size(vm, sorted) : (size_t)operand(machine, CHOSEN),
           count = passed < offset           ? 0
                   : passed - offset < limit ? passed - offset
                                             : limit;
    if (sorted) {
        take_sorted(vm, run, sorted, limit);
    } else {
        drop_rows_before_offset(vm, run);
        if (rows->count > limit && limit > 0)
            tuple_set(vm, run, RUN_NEXT, sort_key_of(vm, run, tuple_held(rows, limit - 1)));
    }
    tuple_truncate(vm, rows, limit);
    if (tuple_int(run, RUN_GOAL) == GOAL_COUNT) tuple_set_int(vm, run, RUN_RESULT, (int64_t)count);
    if (UNLIKELY(tuple_has(run, RUN_EXPLANATION))) {
        int64_t unread = (int64_t)tuple_count(tuple_part(vm, run, RUN_BATCH)) - operand(machine, POSITION),
                examined =
                    tuple_int(run, RUN_EXAMINED) + tuple_int(run, RUN_ROWS_READ) - (unread > 0 ? unread : 0);
        tuple_set_int(vm, run, RUN_EXAMINED, examined);
        tuple_set(vm, run, RUN_EXPLANATION, plan_describe(vm, run, count, (size_t)examined));
    }
    next_row(machine, 0);
    return passed;
}

static void start_doubting(const Machine *machine) {
    set_operand(machine, PHASE, DOUBTING);
    set_operand(machine, CHOSEN, 2 * tuple_int(machine->run, RUN_ROWS_READ) + LEAST_NILS_DOUBTED);
    source_rewind_to_extents(machine->vm, machine->run, kinds_start_scan(machine->vm, machine->run));
}

static Value doubt_rows(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *batch = tuple_part(vm, run, RUN_BATCH);
    for (Doubt doubt; (doubt = kinds_doubt(vm, run)) != DOUBT_NONE && vm_spend(vm, 4);) {
        size_t at = (size_t)operand(machine, POSITION);
        if (at < tuple_count(batch)) {
            Value outcome = scan_takes_over(machine) ? scan_doubt(machine) : VALUE_FALSE;
            if (outcome == VALUE_TRUE) continue;
            if (outcome == VALUE_FALSE)
                outcome =
                    row_show_to_doubters(machine, tuple_held(batch, (size_t)operand(machine, POSITION)));
            if (must_return(outcome)) return outcome;
            next_row(machine, operand(machine, POSITION) + 1);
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
        Value row = row_work_out(machine, terms, tuple_held(rows, at));
        if (must_return(row)) return row;
        if (!vm_spend(vm, 4) ||
            (row != VALUE_NIL && !outcome_add(vm, machine->run, term_values(machine), row)))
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
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    bool has_operands = goal == GOAL_SIFT && !tuple_has(run, RUN_PREPARES_RULE);
    Value outcome = has_operands ? VALUE_NIL : prepare_operands(machine);
    if (must_return(outcome)) return outcome;
    if (UNLIKELY(vm->restriction.has_caller) && !has_operands) run_forget_doubts(vm, run);
    if (goal == GOAL_SIFT) {
        set_operand(machine, PHASE, CHOOSING);
        next_row(machine, 0);
        return VALUE_ABSENT;
    }
    if (tuple_has(run, RUN_AWAITED)) path_take_targets(vm, run, as_tuple(take_answer(machine)));
    bool searches = tuple_has(run, RUN_SEARCH);
    if (goal == GOAL_PLAN) {
        sieve_plan(vm, run, operand(machine, POSITION));
        return cell_value(run);
    }
    if (goal == GOAL_COUNT && machine->tests->count == 0 && !tuple_has(run, RUN_GIVEN) && !searches) {
        size_t count = source_family_count(vm, run), most = run_rows_needed(run), offset = rows_to_skip(run);
        if (count > most) count = most;
        return value_fixnum((int64_t)(count > offset ? count - offset : 0));
    }
    bool can_accept = operand(machine, POSITION);
    if (searches && can_accept && must_return(outcome = search_prepare(machine))) return outcome;
    Prerequisite first = can_accept && !searches ? plan_choose(vm, run) : (Prerequisite){0};
    machine->frame->state = UPDATE;
    if (first.outdated) return layouts_update_all(vm, first.outdated, run_on_failed_update(run));
    if (first.path) return path_find_targets(vm, run, first.path);
    if (!can_accept) tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    if (tuple_has(run, RUN_SORTS)) tuple_set_part(vm, run, RUN_SORTED, sorted_map_new(vm));
    if (UNLIKELY(vm->scans && vm->scans->expect) && can_accept && run_reads_every_row(run))
        vm->scans->expect(vm->scans, (size_t)family_size(vm, run));
    set_operand(machine, PHASE, CHOOSING);
    next_row(machine, 0);
    return VALUE_ABSENT;
}

static Value advance(Machine *machine) {
    Vm *vm = machine->vm;
    if (tuple_has(machine->run, RUN_ITEMS)) {
        set_operand(machine, PHASE, PROJECTING);
        return items_summarize(machine);
    }
    if (operand(machine, PHASE) == PREPARING) {
        Value outcome = prepare(machine);
        if (outcome != VALUE_ABSENT) return outcome;
    }
    if (operand(machine, PHASE) == CHOOSING) {
        Value outcome = choose_rows(machine);
        if (must_return(outcome)) return outcome;
        if (tuple_int(machine->run, RUN_GOAL) == GOAL_SIFT) return cell_value(machine->run);
        bool chose_rows = finish_choosing(machine) > 0;
        if (UNLIKELY(tuple_has(machine->run, RUN_IS_RESTRICTED))) run_note_rows_shown(vm, machine->run);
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

/* Whether a restricted caller's query can go on after an update has failed: the instance may be another
 * tenant's. */
static bool outlives_failed_update(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run;
    if (LIKELY(!vm->restriction.has_caller) || machine->frame->state != UPDATE) return false;
    if (tuple_has(run, RUN_AWAITED)) {
        path_take_targets(vm, run, NULL);
        return true;
    }
    if (run_on_failed_update(run) == FAILED_UPDATE_RAISES || operand(machine, PHASE) != CHOOSING)
        return false;
    int64_t at = operand(machine, POSITION);
    Object *row = value_as(tuple_at(vm, tuple_part(vm, run, RUN_BATCH), (size_t)at), TAG_INSTANCE);
    if (!row || instance_is_current(vm, row) || !rules_hide_failed_update(vm, row)) return false;
    tuple_truncate(vm, machine->values, 0);
    next_row(machine, at + 1);
    return true;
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
        /* A row that is read only to check a kind (kinds.c) must not fail the query either. */
        tuple_truncate(vm, machine->values, 0);
        next_row(machine, operand(machine, POSITION) + 1);
    } else if (state == OPERAND ? !prepare_postpone_exception(machine)
                                : !outlives_failed_update(machine) && !pass_over_failure(machine)) {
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
    Tuple *row_set = goal == GOAL_VISIT ? tuple_part(vm, run, RUN_RESULT) : NULL;
    List *pairs = row_set ? value_cell(tuple_held(row_set, 0)) : NULL;
    for (size_t i = 0; pairs && i < list_size(pairs); i += 2)
        if (!value_is_fixnum(list_at(vm, pairs, i))) return false;
    return goal == GOAL_LIST || goal == GOAL_VISIT || goal == GOAL_FIRST || goal == GOAL_COUNT ||
           goal == GOAL_SUM || goal == GOAL_AVERAGE;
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
    } else if (frame->state == OPERAND || frame->state == EXPRESSION || tuple_has(run, RUN_AWAITED)) {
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
        bool has_row = tuple_has(*run, RUN_ITEMS) || value_tag(tuple_at(vm, *run, RUN_ROW)) == TAG_INSTANCE;
        if (frame->state < GETTER || !has_row) break;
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

void run_open_scope(Vm *vm) {
    scope_begin(vm);
    scope_forbid_writes(vm, NULL, ERR_EXCEPTION, "a query cannot write; change the rows in its foreach");
}

Tuple *run_allocate(Vm *vm, Class *class, Goal goal) {
    Tuple *run = tuple_new(vm, RUN_FIELDS);
    static const size_t lists[] = {RUN_TESTS, RUN_BATCH, RUN_VALUES, RUN_TERM_VALUES, RUN_ROWS};
    for (size_t i = 0; i < COUNT_OF(lists); i++) tuple_set_part(vm, run, lists[i], tuple_new(vm, 0));
    tuple_set_part(vm, run, RUN_CLASS, class);
    tuple_set_int(vm, run, RUN_GOAL, goal);
    return run;
}

Tuple *run_new(Vm *vm, Class *class, Goal goal) {
    run_open_scope(vm);
    return run_allocate(vm, class, goal);
}

Value run_start(Vm *vm, Tuple *run, bool is_sound) {
    if (is_sound && rules_bind(vm)) run_restrict(vm, run);
    Value zero = value_fixnum(0),
          operands[QUERY_OPERANDS] = {cell_value(run), value_fixnum(PREPARING), zero, zero, zero};
    return scope_finish(vm, is_sound ? vm_start(vm, &query_native, operands, QUERY_OPERANDS) : VALUE_RAISED);
}
