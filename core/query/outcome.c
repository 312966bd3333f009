/* What a query gives for its chosen rows. */
#include "core/query/parts.h"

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

static void add_to_page(Vm *vm, Tuple *run, const Value *values, Value row) {
    size_t count = tuple_count(tuple_part(vm, run, RUN_TERMS));
    Value *cells = tuple_extend(vm, as_tuple(outcome_so_far(vm, run)), 1 + count);
    if (!cells) return;
    cells[0] = value_id_if_stored(row);
    for (size_t i = 0; i < count; i++) cells[1 + i] = values[i];
}

static bool is_summary(Goal goal) {
    return goal >= GOAL_SUM && goal != GOAL_GROUP;
}

bool outcome_add(Vm *vm, Tuple *run, const Value *values, Value row) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (is_summary(goal)) return summary_add(vm, run, values, row, held_id(row));
    if (goal == GOAL_GROUP)
        return add_to_group(vm, value_cell(outcome_so_far(vm, run)),
                            values[0] == VALUE_ABSENT ? VALUE_NIL : values[0], row);
    add_to_page(vm, run, values, row);
    return true;
}

Value outcome_finish(Vm *vm, Tuple *run) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (goal == GOAL_VISIT) row_set_absorb(vm, run);
    if (goal == GOAL_VISIT && tuple_has(run, RUN_RESULT)) return tuple_held(run, RUN_RESULT);
    if (goal == GOAL_LIST || goal == GOAL_VISIT) return tuple_as_list(vm, rows);
    if (goal == GOAL_FIRST) return tuple_at(vm, rows, 0);
    if (is_summary(goal)) return summary_finish(vm, run);
    return goal == GOAL_PAGE ? cell_value(run) : outcome_so_far(vm, run);
}
