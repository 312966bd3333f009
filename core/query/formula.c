/* Evaluates a formula. */
#include "core/query/formula.h"

#include "core/record/peek.h"

static Value column_or_nil(const Evaluation *evaluation, size_t column) {
    Value value = evaluation->columns[column];
    return value == VALUE_ABSENT ? VALUE_NIL : value;
}

static Value compare(const Evaluation *evaluation, const Step *step) {
    Vm *vm = evaluation->vm;
    Tuple *test = evaluation->node;
    Value value = evaluation->columns[step->operands[0]],
          operand = step->count > 1 ? evaluation->columns[step->operands[1]] : step->value;
    if (!comparison_can_tell(test, value)) return FORMULA_UNSURE;
    /* A test in doubt keeps the first values of different kinds that it sees. */
    if (UNLIKELY(node_is(test, NODE_IN_DOUBT)) && tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL) {
        value = vm_resolve(vm, value_to_keep(vm, value));
        operand = vm_resolve(vm, value_to_keep(vm, operand));
    }
    return value_bool(comparison_holds(vm, test, value, operand));
}

/* For the methods that evaluate an argument only if they need it. */
static Value branch(const Evaluation *evaluation, const Step *step, Value receiver) {
    bool is_true = value_is_true(receiver);
    switch ((StepKind)step->kind) {
    case STEP_IF: return step_value(evaluation, step->operands[is_true ? 1 : 2]);
    case STEP_IF_NIL: return receiver == VALUE_NIL ? step_value(evaluation, step->operands[1]) : receiver;
    case STEP_NOT:
        return value_is_object(receiver) ? FORMULA_UNSURE
               : !is_true                ? VALUE_TRUE
               : receiver == VALUE_TRUE  ? VALUE_FALSE
                                         : VALUE_NIL;
    default: break;
    }
    if (is_true == (step->kind == STEP_OR)) return value_bool(is_true);
    Value other = step_value(evaluation, step->operands[1]);
    return is_formula_signal(other) ? other : value_bool(value_is_true(other));
}

Value step_value(const Evaluation *evaluation, size_t index) {
    Step *step = &evaluation->formula->steps[index];
    if (step->kind == STEP_CONSTANT) return step->value;
    if (step->kind == STEP_COLUMN) return column_or_nil(evaluation, step->operands[0]);
    if (step->kind == STEP_COMPARISON) return compare(evaluation, step);
    Value receiver = step_value(evaluation, step->operands[0]);
    if (is_formula_signal(receiver)) return receiver;
    if (step->kind == STEP_SEND) return step_send(evaluation, step, receiver);
    return step_finds_built_in(evaluation->vm, step, receiver) ? branch(evaluation, step, receiver)
                                                               : FORMULA_UNSURE;
}

Value formula_value(const Evaluation *evaluation) {
    return step_value(evaluation, evaluation->formula->count - 1);
}
