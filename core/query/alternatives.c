/* Joins neighbouring alternatives of a request's `any` that compare one slot with different values. A row is
 * then looked up once among the values, where it would be compared with each. */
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

Tuple *alternatives_join(Vm *vm, const Tuple *any) {
    Tuple *joined = tuple_new(vm, CONDITION_PARTS);
    tuple_set_int(vm, joined, CONDITION_KIND, CONDITION_ANY);
    for (size_t first = CONDITION_PARTS, end; first < any->count; first = end) {
        const Tuple *test = tuple_part(vm, any, first);
        for (end = first + 1;
             end < any->count && vm_spend(vm, 4) && are_alike(vm, test, tuple_part(vm, any, end));)
            end++;
        tuple_append(vm, joined, cell_value(end > first + 1 ? join(vm, any, first, end) : test));
    }
    return joined;
}
