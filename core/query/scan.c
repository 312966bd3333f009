/* Takes the rows of a batch through the tests and terms by their formulas, with no objects. It does what
 * row.c does, in the same order, and hands a row over to row.c at the very test or term that needs its
 * object. */
#include "core/class/transition.h"
#include "core/query/columns.h"
#include "core/query/machine.h"
#include "core/query/ranking.h"

enum {
    /* The few rows that an index finds are likely to be wanted again, so those are loaded. */
    LEAST_SCANNED_BY_INDEX = 256,
    MOST_NODES = 64,
    ROW_FUEL = 4,
};

/* ---- Preparing ---- */

/* The terms to work out as each row is chosen. */
static Tuple *terms_at_once(Vm *vm, const Tuple *run) {
    return tuple_has(run, RUN_SORTS) ? tuple_part(vm, run, RUN_ORDER)
           : run_folds(run)          ? tuple_part(vm, run, RUN_TERMS)
                                     : NULL;
}

static bool all_have_formulas(Vm *vm, Tuple *terms) {
    FOR_EACH_PART(vm, term, terms)
        if (!node_formula(term)) return false;
    return tuple_count(terms) <= MOST_NODES;
}

/* Whether formulas can deal with some rows wholly. A test jumps only to those before it. */
static bool formulas_can_decide(Vm *vm, const Tuple *run) {
    const Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    bool has_terms = all_have_formulas(vm, terms_at_once(vm, run));
    for (size_t at = 0; at < tests->count; at++) {
        Tuple *test = tuple_part(vm, tests, at);
        bool is_open = node_is(test, NODE_EARLY) && !node_is(test, NODE_COVERED);
        if (is_open && node_formula(test)) return true;
        bool decides = false;
        for (size_t jump = NODE_YES; jump <= (node_is(test, NODE_EARLY) ? NODE_YES : NODE_NO); jump++) {
            int64_t next = tuple_int(test, jump);
            decides |= next == VERDICT_REJECT ||
                       (next == VERDICT_ACCEPT ? has_terms
                                               : node_is(tuple_part(vm, tests, (size_t)next), NODE_DECIDES));
        }
        node_mark(vm, test, NODE_DECIDES, decides && node_formula(test));
    }
    return tests->count > 0 ? node_is(tuple_part(vm, tests, tests->count - 1), NODE_DECIDES) : has_terms;
}

/* Lists the older versions whose instances can be scanned as they are. */
static void find_plain_layouts(Vm *vm, Tuple *run) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, tuple_part(vm, member, CLASS_PENDING)) {
            if (!update_keeps_slots(vm, layout, tuple_part(vm, run, RUN_SCAN_COLUMNS))) continue;
            if (!tuple_has(run, RUN_SCAN_LAYOUTS))
                tuple_set_part(vm, run, RUN_SCAN_LAYOUTS, tuple_new(vm, 0));
            tuple_append(vm, tuple_part(vm, run, RUN_SCAN_LAYOUTS), cell_value(layout));
        }
}

static bool compile(Vm *vm, Tuple *run) {
    tuple_set_part(vm, run, RUN_SCAN_COLUMNS, tuple_new(vm, 0));
    tuple_set_part(vm, run, RUN_SCAN_CELLS, tuple_new(vm, 0));
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS))
        if (node_is(test, NODE_REACHED)) formula_compile(vm, run, test);
    FOR_EACH_PART(vm, term, terms_at_once(vm, run)) formula_compile(vm, run, term);
    find_plain_layouts(vm, run);
    return tuple_count(tuple_part(vm, run, RUN_TESTS)) <= MOST_NODES && formulas_can_decide(vm, run);
}

bool scan_is_possible(Vm *vm, Tuple *run) {
    if (LIKELY(tuple_held(run, RUN_SCANS) != VALUE_NIL)) return tuple_has(run, RUN_SCANS);
    /* A scan reports its reads by group, which only a precise observer understands. */
    if (vm->options.unoptimized || vm->options.loads_rows || tuple_has(run, RUN_GIVEN) ||
        (vm->reads && !vm->reads->is_precise) ||
        (tuple_has(run, RUN_COLUMNS) && tuple_int(run, RUN_ROWS_READ) < LEAST_SCANNED_BY_INDEX))
        return false;
    tuple_set(vm, run, RUN_SCANS, value_bool(compile(vm, run)));
    return tuple_has(run, RUN_SCANS);
}

/* ---- Running ---- */

typedef struct {
    Tuple *node;
    Formula *formula;
} Work;

typedef struct {
    Vm *vm;
    const Tuple *tests;
    bool has_terms, has_term_formulas;
    bool all_tests_are_early;
    size_t early_count, term_count;
    Work early[MOST_NODES], terms[MOST_NODES]; /* the early tests are those that the index does not cover */
    int64_t node;                              /* as the frame's NODE */
    Columns columns;
} Scan;

static inline bool order_holds(const Step *comparison, int order) {
    return comparison->orders >> (order + 1) & 1;
}

/* The commonest steps are done here, which halves the time of a filtered count. */
__attribute__((always_inline)) static inline Value node_value(Scan *scan, Tuple *node, Formula *formula,
                                                              bool is_test) {
    if (!formula || !columns_read(&scan->columns, formula->columns)) return FORMULA_UNSURE;
    const Step *step = &formula->steps[formula->count - 1];
    const Value *values = scan->columns.values;
    if (step->kind == STEP_COLUMN) return values[step->operands[0]];
    if (step->kind == STEP_COMPARISON && step->count == 1 && !node_is(node, NODE_IN_DOUBT)) {
        Value value = values[step->operands[0]], operand = step->value;
        if (value_is_fixnum(value & operand) && step->orders)
            return value_bool(order_holds(step, (fixnum_of(value) > fixnum_of(operand)) -
                                                    (fixnum_of(value) < fixnum_of(operand))));
        if (value_tag(value) == TAG_TEXT && value_tag(operand) == TAG_TEXT &&
            (step->orders || node_operator(node) == OP_PREFIX)) {
            Bytes left = text_bytes(value_cell(value)), right = text_bytes(value_cell(operand));
            return value_bool(step->orders ? order_holds(step, bytes_compare(left, right))
                                           : bytes_have_prefix(left, right));
        }
    }
    return formula_value(&(Evaluation){scan->vm, node, formula, values, is_test});
}

static inline Tuple *node_at(const Tuple *nodes, size_t index) {
    return value_cell(nodes->fields->items[index]);
}

/* Gives true, false or FORMULA_UNSURE, and keeps `scan->node` as row_test keeps NODE. */
static inline Value test_row(Scan *scan) {
    const Tuple *tests = scan->tests;
    for (const Work *test = scan->early; test < scan->early + scan->early_count; test++) {
        Value holds = node_value(scan, test->node, test->formula, true);
        if (holds != VALUE_TRUE) return holds;
    }
    scan->node = VERDICT_ACCEPT;
    if (scan->all_tests_are_early) return VALUE_TRUE;
    for (scan->node = (int64_t)tests->count - 1; scan->node >= 0;) {
        Tuple *test = node_at(tests, (size_t)scan->node);
        bool passed = node_is(test, NODE_EARLY);
        if (!passed) {
            Value value = node_value(scan, test, node_formula(test), true);
            if (value == FORMULA_UNSURE || value_is_object(value)) return FORMULA_UNSURE;
            passed = test_passes(test, value);
        }
        int64_t next = tuple_int(test, passed ? NODE_YES : NODE_NO);
        scan->node = next < scan->node ? next : VERDICT_REJECT;
    }
    return value_bool(scan->node == VERDICT_ACCEPT);
}

static inline bool work_out(Scan *scan, Value *values) {
    if (!scan->has_term_formulas) return false;
    for (size_t i = 0; i < scan->term_count; i++)
        if ((values[i] = node_value(scan, scan->terms[i].node, scan->terms[i].formula, false)) ==
            FORMULA_UNSURE)
            return false;
    return true;
}

static void scan_open(Scan *scan, const Machine *machine) {
    Vm *vm = scan->vm = machine->vm;
    Tuple *run = machine->run, *terms = terms_at_once(vm, run);
    scan->tests = machine->tests;
    scan->early_count = scan->term_count = 0;
    scan->all_tests_are_early = true;
    for (size_t at = scan->tests->count; at > 0; at--) {
        Tuple *test = node_at(scan->tests, at - 1);
        scan->all_tests_are_early &= node_is(test, NODE_EARLY);
        if (node_is(test, NODE_EARLY) &&
            !(tuple_has(run, RUN_BATCH_IS_COVERED) && node_is(test, NODE_COVERED)))
            scan->early[scan->early_count++] = (Work){test, node_formula(test)};
    }
    scan->has_terms = terms != NULL;
    scan->has_term_formulas = all_have_formulas(vm, terms);
    FOR_EACH_PART(vm, term, scan->has_term_formulas ? terms : NULL)
        scan->terms[scan->term_count++] = (Work){term, node_formula(term)};
    columns_open(&scan->columns, vm, run, (size_t)operand(machine, POSITION));
    machine->frame->state = UPDATE; /* no Io code is running for a row, should the hooks ask */
}

static Value scan_close(Scan *scan, const Machine *machine, size_t position, bool hands_over) {
    columns_close(&scan->columns);
    vm_spend(scan->vm, ROW_FUEL * (position - (size_t)operand(machine, POSITION)));
    set_operand(machine, POSITION, (int64_t)position);
    set_operand(machine, NODE, hands_over ? scan->node : (int64_t)scan->tests->count);
    return vm_faulted(scan->vm) ? VALUE_RAISED : value_bool(!hands_over);
}

/* A batch from an index can be long, and the evaluator must have its turn. */
static size_t scan_end(const Scan *scan, size_t position) {
    size_t count = scan->columns.batch->count;
    return count - position > MOST_SCANNED_AT_ONCE ? position + MOST_SCANNED_AT_ONCE : count;
}

Value scan_choose(Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *run = machine->run, *rows = run_only_counts(run) ? NULL : tuple_part(vm, run, RUN_ROWS);
    bool sorts = tuple_has(run, RUN_SORTS), hands_over = false, has_raised = false;
    Scan scan;
    Ranking ranking;
    scan_open(&scan, machine);
    if (sorts) ranking_open(&ranking, vm, run);
    size_t position = (size_t)operand(machine, POSITION), chosen = (size_t)operand(machine, CHOSEN),
           needed = run_rows_needed(run);
    for (size_t end = scan_end(&scan, position); position < end && chosen < needed && !vm_faulted(vm);
         position++) {
        scan.node = (int64_t)scan.tests->count;
        Value accepted = columns_go_to(&scan.columns, position) ? test_row(&scan) : FORMULA_UNSURE;
        if (accepted == VALUE_FALSE) continue;
        Value values[MOST_NODES], held = scan.columns.batch->fields->items[position];
        hands_over = accepted == FORMULA_UNSURE || (scan.has_terms && !work_out(&scan, values));
        if (hands_over) break;
        if (sorts) {
            ranking_offer(&ranking, values, held);
            continue;
        }
        chosen++;
        has_raised = scan.has_terms && !outcome_add(vm, run, values, held);
        if (has_raised) break;
        if (!scan.has_terms && rows) tuple_append(vm, rows, value_id_if_stored(held));
    }
    if (sorts) ranking_close(&ranking);
    set_operand(machine, CHOSEN, (int64_t)chosen);
    Value outcome = scan_close(&scan, machine, position, hands_over);
    return has_raised ? VALUE_RAISED : outcome;
}

static bool show_to_doubters(Scan *scan, bool *is_in_doubt) {
    for (*is_in_doubt = false; scan->node > 0; scan->node--) {
        Tuple *test = node_at(scan->tests, (size_t)scan->node - 1);
        if (node_is(test, NODE_IN_DOUBT) &&
            node_value(scan, test, node_formula(test), true) == FORMULA_UNSURE)
            return false;
        *is_in_doubt |= node_is(test, NODE_IN_DOUBT);
    }
    return true;
}

Value scan_doubt(Machine *machine) {
    Scan scan;
    scan_open(&scan, machine);
    scan.columns.observes_each_row = machine->vm->reads != NULL;
    bool hands_over = false, is_in_doubt = true;
    size_t position = (size_t)operand(machine, POSITION);
    for (size_t end = scan_end(&scan, position); position < end && is_in_doubt; position++) {
        scan.node = (int64_t)scan.tests->count;
        hands_over = !columns_go_to(&scan.columns, position) || !show_to_doubters(&scan, &is_in_doubt);
        if (hands_over) break;
    }
    return scan_close(&scan, machine, position, hands_over);
}
