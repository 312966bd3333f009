/* Chooses how to read a query's rows: by a scan, from one index, or from a union of indexes. Where there is a
 * choice, it takes the plan with the least estimated cost. */
#include "core/query/plan.h"

#include <math.h>

#include "core/class/rules.h"
#include "core/query/scratch.h"

/* A scan must save this much to be preferred to a union or a path. It makes a watch depend on every row. */
enum { SCAN_HANDICAP = 1000 };
enum { LEAST_PATIENCE = 256 };

typedef struct {
    IndexAccess access; /* with no `columns`, a scan */
    Union branches;     /* if there are any, `access` is the first */
    Ordering ordering;
    double rows;
    double cost;       /* if the matches are spread evenly among the rows, so that a limit stops it early */
    double worst_cost; /* if not */
} Plan;

typedef struct {
    Vm *vm;
    Tuple *run;
    bool is_ordered, takes_any_order;
    Plan *plans;
    size_t count;
} Planner;

/* ---- The candidates ---- */

static bool is_of_use(const IndexAccess *access, Ordering ordering) {
    return access_narrows(access) || ordering.columns > 0;
}

static void add_index_plans(Planner *planner, const Tuple *conjunction) {
    Vm *vm = planner->vm;
    const Tuple *run = planner->run;
    const Class *class = class_field(vm, run, RUN_CLASS);
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        IndexAccess access = access_through(vm, conjunction, index);
        if (!access_narrows(&access) && !planner->is_ordered) continue;
        Ordering ordering = ordering_of(vm, run, &access);
        /* A part of the order helps only to stop early. */
        if (!ordering.is_whole && !tuple_has(run, RUN_LIMIT)) ordering = (Ordering){0};
        if (!is_of_use(&access, ordering) || !index_is_built_throughout(vm, class, access.columns)) continue;
        if (ordering_helps(ordering)) {
            ordering_confirm(vm, run, &access, &ordering);
            if (!is_of_use(&access, ordering)) continue;
        }
        if (access.is_one_row) planner->count = 0;
        planner->plans[planner->count++] = (Plan){.access = access, .ordering = ordering};
        if (access.is_one_row) return;
    }
}

static bool has_alternatives(const Tuple *tests) {
    for (size_t at = 0; at < tests->count; at++) {
        const Tuple *test = value_cell(tuple_held(tests, at));
        if (node_is(test, NODE_IS_STORED) && !node_is(test, NODE_REQUIRED | NODE_NEGATED)) return true;
    }
    return false;
}

static size_t range_count(const Plan *plan) {
    size_t count = tuple_count(plan->access.ranges) / 2;
    for (size_t i = 1; i < plan->branches.count; i++)
        count += tuple_count(plan->branches.branches[i].ranges) / 2;
    return count;
}

/* False if there is no such union. */
static bool add_union_plan(Planner *planner, bool is_in_order) {
    Union found = union_find(planner->vm, planner->run, is_in_order);
    if (found.count == 0) return false;
    Plan plan = {.access = found.branches[0], .branches = found};
    /* Whole orderings that skip no key are all alike, since each has just the query's keys. */
    bool merges = ordering_may_merge(planner->vm, planner->run, range_count(&plan));
    for (size_t i = 0; merges && i < found.count; i++) {
        plan.ordering = ordering_of_branch(planner->vm, planner->run, &found.branches[i]);
        merges = plan.ordering.is_whole;
    }
    planner->plans[planner->count++] = plan;
    return true;
}

static void add_union_plans(Planner *planner) {
    if ((planner->count > 0 && planner->plans[0].access.is_one_row) ||
        !has_alternatives(tuple_part(planner->vm, planner->run, RUN_TESTS)) ||
        !add_union_plan(planner, false))
        return;
    /* The narrowest indexes need not be those that give the order. */
    const Plan *narrowest = &planner->plans[planner->count - 1];
    if (!narrowest->ordering.is_whole &&
        ordering_may_merge(planner->vm, planner->run, range_count(narrowest)))
        add_union_plan(planner, true);
}

static bool is_compound(const Plan *plan) {
    return plan->branches.count > 0 || access_awaits_targets(&plan->access);
}

/* ---- Their costs ---- */

static double scan_cost_of_row(const Planner *planner) {
    FOR_EACH_PART(planner->vm, test, tuple_part(planner->vm, planner->run, RUN_TESTS))
        if (node_is(test, NODE_IS_PATH)) return 2;
    return 2 * COST_OF_RECORD;
}

/* `matches` is the most rows that can pass the tests. */
static void set_cost(const Planner *planner, Plan *plan, double matches) {
    double rows = plan->rows, share = (double)run_rows_needed(planner->run) / fmax(matches, 1);
    /* The run has been surprised by how late the matches come, and now plans for the worst. */
    if (share > 1 || tuple_has(planner->run, RUN_IS_WARY)) share = 1;
    double fixed = plan->branches.count > 0 ? plan->branches.setup : plan->access.setup,
           each = plan->access.columns ? 1 : scan_cost_of_row(planner);
    if (!plan->access.columns) fixed += SCAN_HANDICAP;
    if (range_count(plan) > 1) fixed += (double)range_count(plan) * COST_OF_SEEK;
    if (planner->is_ordered && !plan->ordering.is_whole) {
        each += COST_OF_SORTING;
        if (plan->ordering.columns == 0) share = 1;
    } else if (!plan->ordering.is_whole && (is_compound(plan) || !planner->takes_any_order)) {
        fixed += rows * COST_OF_ENTRY;
    }
    plan->cost = fixed + rows * share * each;
    plan->worst_cost = fixed + rows * each;
}

/* Between equal costs, as in a new class, the index that serves more tests is likely to stay the better. */
static size_t merit(const Plan *plan) {
    const IndexAccess *access = &plan->access;
    if (plan->branches.count > 0) return 1;
    return 8 * access->equalities - (access->list ? 2 : 0) + (access->range ? 4 : 0) +
           plan->ordering.is_whole;
}

static Plan *cheapest(Planner *planner) {
    double all = family_size(planner->vm, planner->run), matches = all, safest = INFINITY;
    bool has_plain = false;
    for (Plan *plan = planner->plans; plan < planner->plans + planner->count; plan++) {
        if (plan->branches.count == 0) access_estimate(planner->vm, planner->run, &plan->access);
        plan->rows = plan->branches.count > 0 ? plan->branches.rows : plan->access.rows;
        matches = fmin(matches, plan->rows);
        has_plain |= !is_compound(plan);
    }
    if (!has_plain)
        planner->plans[planner->count++] = (Plan){.ordering.is_whole = !planner->is_ordered, .rows = all};
    Plan *best = planner->plans;
    for (Plan *plan = planner->plans; plan < planner->plans + planner->count; plan++) {
        set_cost(planner, plan, matches);
        safest = fmin(safest, plan->worst_cost);
        if (plan->cost < best->cost || (plan->cost == best->cost && merit(plan) > merit(best))) best = plan;
    }
    if (best->worst_cost > 2 * safest + LEAST_PATIENCE)
        tuple_set_int(planner->vm, planner->run, RUN_PATIENCE, (int64_t)safest + LEAST_PATIENCE);
    return best;
}

static bool test_may_raise(const Tuple *test) {
    return !node_is(test, NODE_IS_RULE) && node_operator(test) != OP_CONSTANT &&
           (!node_is(test, NODE_IS_STORED) || node_operator(test) == OP_CONTAINS);
}

static bool key_may_raise(Vm *vm, const Class *class, const Tuple *key) {
    return node_operator(key) != OP_SLOT || node_is(key, NODE_IS_PATH) ||
           !slot_is_stored_throughout(vm, class, tuple_name(vm, key, NODE_SLOTS));
}

/* Which rows come to a test or a key, and so whether it raises, depends on the plan. Costs come from every
 * tenant's rows, so a caller under rules could learn of those from its errors. With no order, all plans go by
 * id. */
static bool must_ignore_costs(const Planner *planner) {
    Vm *vm = planner->vm;
    if (LIKELY(!vm->restriction.has_caller) || !(planner->is_ordered || planner->takes_any_order))
        return false;
    const Class *class = class_field(vm, planner->run, RUN_CLASS);
    bool may_raise = false, counts_others = tuple_has(planner->run, RUN_IS_RESTRICTED);
    FOR_EACH_PART(vm, key, tuple_part(vm, planner->run, RUN_ORDER))
        may_raise |= key_may_raise(vm, class, key);
    FOR_EACH_PART(vm, test, tuple_part(vm, planner->run, RUN_TESTS)) {
        may_raise |= test_may_raise(test);
        if (!counts_others && node_is(test, NODE_IS_PATH))
            counts_others = rules_hide_rows_of(vm, path_last_class(vm, class, test));
    }
    return may_raise && counts_others;
}

/* Such a plan reads no more than the tenant's own rows. */
static bool starts_with_rule(Vm *vm, const Plan *plan) {
    const Tuple *first =
        plan->access.equalities > 0 ? access_equality(vm, &plan->access, 0) : plan->access.list;
    return node_is(first, NODE_IS_RULE);
}

/* The targets of the caller's own paths are among every tenant's rows too. */
static Plan of_most_merit(const Planner *planner) {
    const Plan *best = NULL;
    size_t best_score = 0;
    for (const Plan *plan = planner->plans; plan < planner->plans + planner->count; plan++) {
        const Tuple *list = plan->access.list;
        if (list && node_is(list, NODE_IS_PATH) && !node_is(list, NODE_IS_RULE)) continue;
        size_t score = 2 * merit(plan) + starts_with_rule(planner->vm, plan);
        if (best && score <= best_score) continue;
        best = plan;
        best_score = score;
    }
    return best ? *best : (Plan){.ordering.is_whole = !planner->is_ordered};
}

static Plan best_plan(Vm *vm, Tuple *run) {
    enum { FEW_PLANS = 8 };
    Plan few[FEW_PLANS];
    size_t room = tuple_count(tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_INDEXES)) + 3;
    Planner planner = {.vm = vm,
                       .run = run,
                       .is_ordered = tuple_count(tuple_part(vm, run, RUN_ORDER)) > 0,
                       .takes_any_order = run_takes_any_order(run),
                       .plans =
                           room <= FEW_PLANS ? few : scratch_memory(scratch_new(vm, room * sizeof(Plan)))};
    tuple_set(vm, run, RUN_PATIENCE, VALUE_NIL);
    if (!tuple_has(run, RUN_GIVEN) && !class_state(vm)->ignores_indexes) {
        add_index_plans(&planner, tuple_part(vm, run, RUN_CONJUNCTION));
        add_union_plans(&planner);
    }
    if (planner.count == 0) return (Plan){.ordering.is_whole = !planner.is_ordered};
    if (planner.count == 1 && !is_compound(planner.plans)) return planner.plans[0];
    return UNLIKELY(must_ignore_costs(&planner)) ? of_most_merit(&planner) : *cheapest(&planner);
}

static void order_by_extreme(Vm *vm, Tuple *run, bool does) {
    tuple_set(vm, run, RUN_ORDER, does ? tuple_held(run, RUN_TERMS) : VALUE_NIL);
    tuple_set(vm, run, RUN_DESCENDING, value_bool(does && tuple_int(run, RUN_GOAL) == GOAL_MAX));
    tuple_set(vm, run, RUN_LIMIT, does ? value_fixnum(1) : VALUE_NIL);
}

static Plan choose(Vm *vm, Tuple *run) {
    if (tuple_has(run, RUN_TERMS) && tuple_held(run, RUN_ORDER) == tuple_held(run, RUN_TERMS))
        order_by_extreme(vm, run, false);
    if (!run_takes_any_order(run)) return best_plan(vm, run);
    tuple_set(vm, run, RUN_ORDER, VALUE_NIL);
    if (!tuple_has(run, RUN_TERMS)) return best_plan(vm, run);
    /* `min` and `max` can take the first row in an index's order. */
    order_by_extreme(vm, run, true);
    Plan ordered = best_plan(vm, run);
    if (ordering_helps(ordered.ordering)) return ordered;
    order_by_extreme(vm, run, false);
    return best_plan(vm, run);
}

/* ---- Handing the plan to the source ---- */

static void set_reading(Vm *vm, Tuple *run, const Plan *plan) {
    Ordering ordering = plan->ordering;
    bool is_ordered = tuple_count(tuple_part(vm, run, RUN_ORDER)) > 0,
         is_one_range = plan->branches.count == 0 && tuple_count(plan->access.ranges) == 2,
         gathers = !ordering_helps(ordering) && (!is_one_range || (!is_ordered && !run_takes_any_order(run)));
    tuple_set_int(vm, run, RUN_READING,
                  tuple_has(run, RUN_GIVEN) ? READ_GIVEN
                  : gathers                 ? READ_GATHERED
                  : !is_one_range           ? READ_MERGED
                  : ordering.falling        ? READ_GROUPED
                                            : READ_FORWARD);
    if (tuple_has(run, RUN_AFTER) && gathers && !is_ordered)
        tuple_set(vm, run, RUN_LAST, tuple_held(run, RUN_AFTER));
    if (tuple_has(run, RUN_AFTER) && ordering_helps(ordering) &&
        !ordering_resume(vm, run, &plan->access, ordering))
        ordering.is_whole = false;
    tuple_set(vm, run, RUN_SORTS, value_bool(is_ordered && !ordering.is_whole));
    tuple_set_int(vm, run, RUN_ORDERED_COLUMNS, (int64_t)ordering.columns);
    tuple_set_int(vm, run, RUN_FALLING, ordering.falling);
    tuple_set_int(vm, run, RUN_NEGATED, ordering.negated);
}

static void adopt(Vm *vm, Tuple *run, Plan *plan) {
    IndexAccess *access = &plan->access;
    access_find_ranges(vm, run, access);
    tuple_set_part(vm, run, RUN_COLUMNS, access->columns);
    tuple_set_part(vm, run, RUN_RANGES, access->ranges);
    tuple_set_part(vm, run, RUN_PREFIXES, access->prefixes);
    tuple_set_int(vm, run, RUN_EQUALITIES, (int64_t)access->equalities);
    if (plan->branches.count == 0) access_cover_tests(vm, access);
    if (plan->branches.count > 1) tuple_set_part(vm, run, RUN_BRANCHES, tuple_new(vm, 0));
    for (size_t i = 1; i < plan->branches.count; i++) {
        tuple_append(vm, tuple_part(vm, run, RUN_BRANCHES), cell_value(plan->branches.branches[i].columns));
        tuple_append(vm, tuple_part(vm, run, RUN_BRANCHES), cell_value(plan->branches.branches[i].ranges));
        tuple_append(vm, tuple_part(vm, run, RUN_BRANCHES), cell_value(plan->branches.branches[i].prefixes));
    }
    set_reading(vm, run, plan);
}

/* The layouts that must be updated before the indexes can be read, but for those that this run has updated.
 */
static Tuple *find_outdated(Vm *vm, Tuple *run, const IndexAccess *accesses, size_t count) {
    Tuple *outdated = NULL;
    for (size_t i = 0; i < count && accesses[i].columns; i++)
        index_find_outdated(vm, class_field(vm, run, RUN_CLASS), accesses[i].columns, &outdated);
    if (!outdated) return NULL;
    if (!tuple_has(run, RUN_UPDATED)) tuple_set_part(vm, run, RUN_UPDATED, tuple_new(vm, 0));
    Tuple *updated = tuple_part(vm, run, RUN_UPDATED);
    FOR_EACH_PART(vm, layout, updated) tuple_remove(vm, outdated, cell_value(layout));
    FOR_EACH_PART(vm, layout, outdated) tuple_append(vm, updated, cell_value(layout));
    return outdated->count > 0 ? outdated : NULL;
}

static Tuple *take_unasked(Vm *vm, const Tuple *run) {
    Tuple *unasked = tuple_part(vm, run, RUN_UNASKED);
    while (tuple_count(unasked) > 0) {
        Tuple *test = tuple_part(vm, unasked, unasked->count - 1);
        tuple_truncate(vm, unasked, unasked->count - 1);
        if (tuple_held(test, NODE_TARGETS) == VALUE_NIL) return test;
    }
    return NULL;
}

Prerequisite plan_choose(Vm *vm, Tuple *run) {
    /* Planning again after each path of a union would take time as the square of their number. */
    Tuple *unasked = take_unasked(vm, run);
    if (unasked) return (Prerequisite){.path = unasked};
    tuple_set_part(vm, run, RUN_CONJUNCTION, conjunction_at(vm, run, -1));
    Plan plan = choose(vm, run);
    const IndexAccess *accesses = plan.branches.count > 0 ? plan.branches.branches : &plan.access;
    size_t count = plan.branches.count > 0 ? plan.branches.count : 1;
    Prerequisite first = {.outdated = find_outdated(vm, run, accesses, count)};
    for (size_t i = 0; i < count && !first.outdated; i++) {
        if (!access_awaits_targets(&accesses[i])) continue;
        if (!tuple_has(run, RUN_UNASKED)) tuple_set_part(vm, run, RUN_UNASKED, tuple_new(vm, 0));
        tuple_append(vm, tuple_part(vm, run, RUN_UNASKED), cell_value(accesses[i].list));
    }
    first.path = take_unasked(vm, run);
    if (!first.outdated && !first.path) adopt(vm, run, &plan);
    return first;
}

void plan_abandon(Vm *vm, Tuple *run) {
    tuple_set_int(vm, run, RUN_EXAMINED, tuple_int(run, RUN_EXAMINED) + tuple_int(run, RUN_ROWS_READ));
    for (size_t field = RUN_COLUMNS; field <= RUN_ROWS_READ; field++)
        if (field != RUN_BATCH) tuple_set(vm, run, field, VALUE_NIL);
    for (size_t field = RUN_SKIPPED; field <= RUN_RESULT; field++) tuple_set(vm, run, field, VALUE_NIL);
    tuple_truncate(vm, tuple_part(vm, run, RUN_BATCH), 0);
    tuple_truncate(vm, tuple_part(vm, run, RUN_ROWS), 0);
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        node_mark(vm, test, NODE_COVERED, node_operator(test) == OP_CONSTANT);
        tuple_set(vm, test, NODE_ROWS_SEEN, VALUE_NIL);
        tuple_set(vm, test, NODE_FORMULA, VALUE_NIL);
    }
    tuple_set(vm, run, RUN_IS_WARY, VALUE_TRUE);
}
