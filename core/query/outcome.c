/* What a query gives for its chosen rows. */
#include "core/query/parts.h"
#include "core/types/number.h"

static NumberSum sum_so_far(const Tuple *run) {
    NumberSum sum;
    return number_sum_load(tuple_held(run, RUN_TALLY), &sum) ? sum : (NumberSum){0};
}

static bool add_to_sum(Vm *vm, Tuple *run, Value value, Value row) {
    if (!value_is_number(value)) {
        vm_raise(vm, "sum needs numbers, but %s gives %s", value_label(vm, row), value_label(vm, value));
        return false;
    }
    NumberSum sum = sum_so_far(run);
    number_sum_add(&sum, value);
    tuple_set(vm, run, RUN_TALLY, number_sum_save(vm, &sum));
    return true;
}

static int sort_order(Vm *vm, Value left, Value right) {
    if (value_is_number(left) && value_is_number(right)) return number_compare(left, right);
    KeyBuilder first, second;
    key_init(&first, vm);
    key_init(&second, vm);
    sort_key_add(&first, left, false);
    sort_key_add(&second, right, false);
    return bytes_compare(key_bytes(&first), key_bytes(&second));
}

/* Among equal values, such as 4 and 4.0, the row with the least id wins, so the result does not depend on the
 * index. */
static void add_to_extreme(Vm *vm, Tuple *run, Value value, Value row) {
    Value best = tuple_at(vm, run, RUN_RESULT);
    if (best != VALUE_NIL) {
        int order = sort_order(vm, value, best);
        if (tuple_int(run, RUN_GOAL) == GOAL_MAX) order = -order;
        if (order > 0 || (order == 0 && held_id(row) > (Oid)tuple_int(run, RUN_TALLY))) return;
    }
    tuple_set(vm, run, RUN_RESULT, value);
    tuple_set_int(vm, run, RUN_TALLY, (int64_t)held_id(row));
}

static bool add_to_group(Vm *vm, Map *groups, Value key, Value row) {
    Value group = map_at(vm, groups, key);
    if (group == VALUE_ABSENT && !map_put(vm, groups, key, group = cell_value(list_new(vm)))) return false;
    if (value_tag(group) == TAG_LIST) list_append(vm, value_cell(group), value_id_if_stored(row));
    return group != VALUE_RAISED;
}

static Value empty_outcome(Vm *vm, Goal goal) {
    if (goal == GOAL_PAGE) return cell_value(tuple_new(vm, 0));
    return goal == GOAL_GROUP ? cell_value(sorted_map_new(vm)) : VALUE_NIL;
}

static Value outcome_so_far(Vm *vm, Tuple *run) {
    if (tuple_held(run, RUN_RESULT) == VALUE_NIL)
        tuple_set(vm, run, RUN_RESULT, empty_outcome(vm, (Goal)tuple_int(run, RUN_GOAL)));
    return tuple_at(vm, run, RUN_RESULT);
}

static void add_to_page(Vm *vm, Tuple *run, Value row, const Tuple *values) {
    Value *cells = tuple_extend(vm, as_tuple(outcome_so_far(vm, run)), 1 + tuple_count(values));
    if (!cells) return;
    cells[0] = value_id_if_stored(row);
    for (size_t i = 0; i < tuple_count(values); i++) cells[1 + i] = tuple_held(values, i);
}

bool outcome_add(Vm *vm, Tuple *run, Value row) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    const Tuple *values = value_cell(tuple_held(run, RUN_TERM_VALUES));
    if (goal == GOAL_PAGE) {
        add_to_page(vm, run, row, values);
        return true;
    }
    Value value = tuple_held(values, 0) == VALUE_ABSENT ? VALUE_NIL : tuple_held(values, 0);
    if (goal == GOAL_GROUP) return add_to_group(vm, value_cell(outcome_so_far(vm, run)), value, row);
    if (goal == GOAL_SUM) return value == VALUE_NIL || add_to_sum(vm, run, value, row);
    if (value != VALUE_NIL) add_to_extreme(vm, run, value, row);
    return true;
}

Value outcome_finish(Vm *vm, Tuple *run) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (goal == GOAL_LIST) return tuple_as_list(vm, rows);
    if (goal == GOAL_FIRST) return tuple_at(vm, rows, 0);
    if (goal == GOAL_SUM) {
        NumberSum sum = sum_so_far(run);
        return number_sum_result(vm, &sum);
    }
    return goal == GOAL_PAGE ? cell_value(run) : outcome_so_far(vm, run);
}
