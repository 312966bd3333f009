/* Evaluating, before any row is read, all of a query that does not depend on the row. */
#include "core/query/machine.h"

static Value constant_value(Machine *machine, const Tuple *node) {
    if (machine->answer != VALUE_ABSENT) return take_answer(machine);
    return evaluate(machine, node, tuple_at(machine->vm, node, NODE_CONTEXT), OPERAND);
}

static bool awaits_operand(const Tuple *node) {
    return node_operator(node) != OP_EXPRESSION && tuple_has(node, NODE_MESSAGE);
}

static void reach(const Machine *machine, int64_t target) {
    if (target == VERDICT_ACCEPT) set_operand(machine, POSITION, true);
    if (target >= 0)
        node_mark(machine->vm, as_tuple(tuple_held(machine->tests, (size_t)target)), NODE_REACHED, true);
}

/* Marks which tests can follow this one, and whether an index could serve it. The test must have its operand.
 * False if it raised. */
static bool review_test(const Machine *machine, Tuple *test) {
    Vm *vm = machine->vm;
    const Class *class = class_field(vm, machine->run, RUN_CLASS);
    Operator op = node_operator(test);
    if (op == OP_CONSTANT) {
        node_mark(vm, test, NODE_COVERED, true);
        reach(machine,
              tuple_int(test, test_passes(test, tuple_held(test, NODE_OPERAND)) ? NODE_YES : NODE_NO));
        return true;
    }
    reach(machine, tuple_int(test, NODE_YES));
    reach(machine, tuple_int(test, NODE_NO));
    if (!operator_compares(op)) return true;
    if (node_has_two_slots(test)) return slot_types_agree(vm, class, test);
    /* Such a test raises for what it meets, so it must not come before the rules, as an early one would. */
    if (UNLIKELY(tuple_has(machine->run, RUN_RULES)) && node_is(test, NODE_HAS_FLOAT | NODE_HAS_DECIMAL) &&
        slot_declared_type(vm, class, tuple_name(vm, test, NODE_SLOTS)) == VALUE_ABSENT)
        node_mark(vm, test, NODE_MAY_MIX, true);
    test_note_storage(vm, machine->run, test);
    return true;
}

/* In `org == claim or isAdmin`, a claim of the wrong kind on the right must not take away the rows of the
 * left. */
static bool postpone_in_rule(const Machine *machine) {
    Vm *vm = machine->vm;
    if (!tuple_has(machine->run, RUN_PREPARES_RULE) || vm_faulted(vm) || !prepare_postpone_exception(machine))
        return false;
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    return true;
}

/* Evaluates the operands in their order, but not those behind a constant test that guards them, as in
 * `x != nil and age > x size`. Gives nil when all are there. */
static Value prepare_tests(Machine *machine) {
    Vm *vm = machine->vm;
    while (operand(machine, NODE) >= 0 && vm_spend(vm, 4)) {
        size_t at = (size_t)operand(machine, NODE);
        Tuple *test = tuple_part(vm, machine->tests, at);
        if (node_is(test, NODE_REACHED) && awaits_operand(test)) {
            Value value = constant_value(machine, test);
            if (must_return(value)) return value;
            if (!program_set_operand(vm, machine->run, &at, value) && !postpone_in_rule(machine))
                return VALUE_RAISED;
            test = tuple_part(vm, machine->tests, at);
        }
        if (node_is(test, NODE_REACHED) && !review_test(machine, test)) return VALUE_RAISED;
        set_operand(machine, NODE, (int64_t)at - 1);
    }
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
}

bool prepare_postpone_exception(const Machine *machine) {
    Vm *vm = machine->vm;
    Tuple *test =
        operand(machine, NODE) < 0 ? NULL : tuple_part(vm, machine->tests, (size_t)operand(machine, NODE));
    if (!test || node_is(test, NODE_REQUIRED)) return false;
    tuple_set_int(vm, test, NODE_OPERATOR, OP_RAISE);
    tuple_set(vm, test, NODE_OPERAND, vm->stop_value);
    tuple_set(vm, test, NODE_MESSAGE, VALUE_NIL);
    tuple_truncate(vm, test, NODE_SLOTS);
    node_mark(vm, test, NODE_IS_PATH, false);
    return true;
}

static Value prepare_terms(Machine *machine, size_t field) {
    Vm *vm = machine->vm;
    FOR_EACH_PART(vm, term, tuple_part(vm, machine->run, field)) {
        if (!awaits_operand(term)) continue;
        Value value = constant_value(machine, term);
        if (must_return(value)) return value;
        if (!term_set_constant(vm, class_field(vm, machine->run, RUN_CLASS), term, value, field == RUN_ORDER))
            return VALUE_RAISED;
    }
    return VALUE_NIL;
}

Value prepare_operands(Machine *machine) {
    if (machine->frame->state == START) {
        set_operand(machine, NODE, (int64_t)machine->tests->count - 1);
        reach(machine, operand(machine, NODE));
    }
    Value outcome = prepare_tests(machine);
    if (!must_return(outcome)) outcome = prepare_terms(machine, RUN_ORDER);
    if (!must_return(outcome)) outcome = prepare_terms(machine, RUN_TERMS);
    return outcome;
}
