/* What a query gives for its chosen rows. */
#include "core/query/parts.h"

static bool add_to_group(Vm *vm, Map *groups, Value key, Value row) {
    Value group = map_at(vm, groups, key);
    if (group == VALUE_ABSENT && !map_put(vm, groups, key, group = cell_value(list_new(vm)))) return false;
    if (value_tag(group) == TAG_LIST) list_append(vm, value_cell(group), value_id_if_stored(row));
    return group != VALUE_RAISED;
}

static Map *groups_so_far(Vm *vm, Tuple *run) {
    if (!tuple_has(run, RUN_RESULT)) tuple_set_part(vm, run, RUN_RESULT, sorted_map_new(vm));
    return tuple_map(vm, run, RUN_RESULT);
}

static bool is_summary(Goal goal) {
    return goal >= GOAL_SUM && goal != GOAL_GROUP;
}

bool outcome_add(Vm *vm, Tuple *run, const Value *values, Value row) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (is_summary(goal)) return summary_add(vm, run, values, row, held_id(row));
    return add_to_group(vm, groups_so_far(vm, run), values[0] == VALUE_ABSENT ? VALUE_NIL : values[0], row);
}

Value outcome_finish(Vm *vm, Tuple *run) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    if (goal == GOAL_VISIT) row_set_absorb(vm, run);
    if (goal == GOAL_VISIT && tuple_has(run, RUN_RESULT)) return tuple_held(run, RUN_RESULT);
    if (goal == GOAL_LIST || goal == GOAL_VISIT) return tuple_as_list(vm, rows);
    if (goal == GOAL_FIRST) return tuple_at(vm, rows, 0);
    if (is_summary(goal)) return summary_finish(vm, run);
    if (goal == GOAL_GROUP) return cell_value(groups_so_far(vm, run));
    if (goal == GOAL_EXPLAIN) return tuple_held(run, RUN_EXPLANATION);
    return goal == GOAL_COUNT ? tuple_held(run, RUN_RESULT) : cell_value(run);
}
