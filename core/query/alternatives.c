/* Joins neighbouring alternatives of a request's `any` that compare one slot with different values. A row is
 * then looked up once among the values, where it would be compared with each. Many alternatives that each
 * start with such tests, as for a key of two slots, become a search tree. */
#include "core/query/parts.h"
#include "core/types/number.h"

static bool can_join(Vm *vm, const Tuple *condition) {
    if (tuple_int(condition, CONDITION_KIND) != CONDITION_TEST) return false;
    Value operand = tuple_at(vm, condition, TEST_OPERAND);
    if (tuple_int(condition, TEST_OPERATOR) == OP_ANY_CASE) return value_tag(operand) == TAG_TEXT;
    return tuple_int(condition, TEST_OPERATOR) == OP_EQUAL && value_is_keyed(operand) &&
           !value_is_nan(operand);
}

static bool are_alike(Vm *vm, const Tuple *left, const Tuple *right) {
    if (!can_join(vm, left) || !can_join(vm, right) ||
        tuple_held(left, TEST_OPERATOR) != tuple_held(right, TEST_OPERATOR))
        return false;
    const Tuple *one = tuple_part(vm, left, TEST_PATH), *other = tuple_part(vm, right, TEST_PATH);
    for (size_t i = 0; i < one->count; i++)
        if (tuple_name(vm, one, i) != tuple_name(vm, other, i)) return false;
    return one->count == other->count;
}

static Tuple *join(Vm *vm, const Tuple *any, size_t first, size_t end) {
    Tuple *joined = tuple_copy(vm, tuple_part(vm, any, first));
    List *values = list_new(vm);
    for (size_t at = first; at < end; at++)
        list_append(vm, values, tuple_at(vm, tuple_part(vm, any, at), TEST_OPERAND));
    if (tuple_int(joined, TEST_OPERATOR) == OP_EQUAL) {
        tuple_set_int(vm, joined, TEST_OPERATOR, OP_IN);
        tuple_set_part(vm, joined, TEST_OPERAND, values);
    } else {
        tuple_set_part(vm, joined, TEST_SPELLINGS, values);
    }
    return joined;
}

static Tuple *condition_new(Vm *vm, ConditionKind kind) {
    Tuple *condition = tuple_new(vm, CONDITION_PARTS);
    tuple_set_int(vm, condition, CONDITION_KIND, kind);
    return condition;
}

/* The tests at this place of some alternatives, joined. NULL unless each is an `all`, and those tests are
 * alike. */
static Tuple *join_across(Vm *vm, const Tuple *any, size_t first, size_t end, size_t place) {
    Tuple *tests = tuple_new(vm, 0);
    for (size_t at = first; at < end; at++) {
        const Tuple *all = tuple_part(vm, any, at);
        if (tuple_int(all, CONDITION_KIND) != CONDITION_ALL || place >= all->count || !vm_spend(vm, 4))
            return NULL;
        tuple_append(vm, tests, tuple_held(all, place));
        if (!are_alike(vm, tuple_part(vm, tests, 0), tuple_part(vm, all, place))) return NULL;
    }
    return join(vm, tests, 0, tests->count);
}

/* Some alternatives, behind tests that a row must pass to match any of them. NULL if there are no such tests.
 * Only leading tests serve, so that none is tried on a row that would not have come to it. */
static Tuple *guarded(Vm *vm, const Tuple *any, size_t first, size_t end) {
    Tuple *all = condition_new(vm, CONDITION_ALL), *inner = condition_new(vm, CONDITION_ANY);
    for (Tuple *guard; (guard = join_across(vm, any, first, end, all->count));)
        tuple_append(vm, all, cell_value(guard));
    if (all->count == CONDITION_PARTS) return NULL;
    for (size_t at = first; at < end; at++) tuple_append(vm, inner, tuple_held(any, at));
    tuple_append(vm, all, cell_value(inner));
    return all;
}

Tuple *alternatives_join(Vm *vm, const Tuple *any) {
    enum { MOST_TRIED_IN_TURN = 16 };
    Tuple *joined = condition_new(vm, CONDITION_ANY);
    size_t count = any->count - CONDITION_PARTS, middle = CONDITION_PARTS + count / 2;
    const Tuple *front = count > MOST_TRIED_IN_TURN ? guarded(vm, any, CONDITION_PARTS, middle) : NULL,
                *back = front ? guarded(vm, any, middle, any->count) : NULL;
    if (back) {
        tuple_append(vm, joined, cell_value(front));
        tuple_append(vm, joined, cell_value(back));
        return joined;
    }
    for (size_t first = CONDITION_PARTS, end; first < any->count; first = end) {
        const Tuple *test = tuple_part(vm, any, first);
        for (end = first + 1;
             end < any->count && vm_spend(vm, 4) && are_alike(vm, test, tuple_part(vm, any, end));)
            end++;
        tuple_append(vm, joined, cell_value(end > first + 1 ? join(vm, any, first, end) : test));
    }
    return joined;
}
