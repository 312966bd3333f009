/* The general path of a query: the tests and terms of one row, worked out on its object. */
#include "core/class/defaults.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/query/machine.h"
#include "core/query/rule_tests.h"
#include "core/query/scratch.h"

void begin_row_work(Machine *machine, Value row, unsigned state) {
    Vm *vm = machine->vm;
    machine->frame->state = state;
    tuple_set(vm, machine->run, RUN_ROW, row);
    /* One exception serves for all rows, so that stopping at a nil costs nothing. */
    if (tuple_has(machine->run, RUN_NIL_STOP)) return;
    Object *stop = object_new(vm, BUILTIN(vm, EXCEPTION));
    object_set(vm, stop, SYMBOL(vm, error), text_format(vm, "a slot of the query's row is nil"));
    tuple_set(vm, machine->run, RUN_NIL_STOP, cell_value(stop));
}

Value row_slot(Machine *machine, Object *row, Symbol *name, bool is_for_expression) {
    Vm *vm = machine->vm;
    Value value = object_get(vm, row, name);
    if (LIKELY(value != VALUE_ABSENT)) return value;
    Row slot = layout_find(instance_place(vm, row).layout, name);
    if (slot.name && !(slot.flags & IS_COMPUTED)) return slot_peek(vm, row, slot);
    if (!slot.name && name == SYMBOL(vm, thisRow)) return cell_value(row);
    if (!slot.name && is_for_expression) return row_relay(vm);
    begin_row_work(machine, cell_value(row), slot.name ? GETTER : METHOD);
    return slot.name ? slot_call_getter(vm, row, slot) : vm_send(vm, cell_value(row), name, NULL, 0);
}

/* Code can carry the row's own List out of the query, by `return` or in an exception. A change to that List
 * counts as a write only of a row that was shown. */
static void note_lent_parts(const Machine *machine, const Object *row) {
    /* An inner run's rows have not passed the rules. */
    if (tuple_has(machine->run, RUN_IS_INNER)) return;
    for (size_t i = 0; i < machine->values->count; i++)
        if (value_is_changeable_part(vm_resolve(machine->vm, tuple_held(machine->values, i))))
            rules_note_shown(machine->vm, row->oid);
}

static Value evaluate_for_row(Machine *machine, const Tuple *node, Object *row) {
    Vm *vm = machine->vm;
    if (UNLIKELY(tuple_has(machine->run, RUN_IS_RESTRICTED))) note_lent_parts(machine, row);
    Object *scope = &locals_new(vm, tuple_at(vm, node, NODE_CONTEXT))->object;
    object_set(vm, scope, SYMBOL(vm, thisRow), cell_value(row));
    for (size_t i = 0; i < node_slot_count(node); i++) {
        Value value = tuple_held(machine->values, i);
        object_set(vm, scope, tuple_name(vm, node, NODE_SLOTS + i),
                   value == VALUE_ABSENT ? VALUE_NIL : value);
    }
    begin_row_work(machine, cell_value(row), EXPRESSION);
    return evaluate(machine, node, cell_value(scope), EXPRESSION);
}

/* Makes the exception that is being raised the request's mistake, unless the row is to be passed over. */
static void blame_request(Machine *machine) {
    if (!row_failure_is_moot(machine)) page_blame_request(machine->vm);
}

/* Adds to RUN_VALUES the rest of the node's path. Gives VALUE_ABSENT if the path is broken. */
static Value follow_path(Machine *machine, const Tuple *node) {
    Vm *vm = machine->vm;
    Tuple *values = machine->values;
    for (size_t i = values->count; i < node_slot_count(node); i++) {
        Symbol *name = tuple_name(vm, node, NODE_SLOTS + i);
        machine->frame->state = UPDATE;
        Value next = row_follow(vm, tuple_held(values, i - 1), tuple_name(vm, node, NODE_SLOTS + i - 1));
        if (next == VALUE_NIL) return VALUE_ABSENT;
        const Class *class =
            must_return(next) ? NULL : layout_class(vm, instance_place(vm, value_cell(next)).layout);
        if (class && ((node_is(node, NODE_IS_REQUESTED) && !rules_allow_naming(vm, class, name)) ||
                      !class_declares(vm, class, name)))
            next = VALUE_RAISED;
        if (next == VALUE_RAISED && tuple_has(machine->run, RUN_IS_REQUEST)) blame_request(machine);
        Value value = must_return(next) ? next : row_slot(machine, value_cell(next), name, false);
        if (must_return(value)) return value;
        tuple_append(vm, values, value);
    }
    return VALUE_TRUE;
}

/* For a slot that holds neither a List nor text. Only Io code may run the value's own method. */
static Value ask_whether_it_contains(Machine *machine, const Tuple *node, Object *row, Value value) {
    Vm *vm = machine->vm;
    if (machine->values->count > node_slot_count(node))
        return tuple_held(machine->values, node_slot_count(node));
    /* A target is only a candidate. */
    if (tuple_has(machine->run, RUN_IS_INNER)) return VALUE_TRUE;
    if (node_is(node, NODE_IS_REQUESTED)) {
        vm_raise(vm, "`contains` needs a List, or text and a part of it, but the slot '%s' has %s",
                 path_label(vm, node), type_label(vm, value));
        blame_request(machine);
        return VALUE_RAISED;
    }
    begin_row_work(machine, cell_value(row), METHOD);
    return vm_send(vm, value, symbol_named(vm, "contains"), (Value[]){tuple_held(node, NODE_OPERAND)}, 1);
}

static Value value_from_slots(Machine *machine, Tuple *node, Object *row) {
    Vm *vm = machine->vm;
    Operator op = node_operator(node);
    Tuple *values = machine->values;
    bool is_path = node_is(node, NODE_IS_PATH);
    for (size_t i = values->count; i < (is_path ? 1 : node_slot_count(node)); i++) {
        Value value = row_slot(machine, row, tuple_name(vm, node, NODE_SLOTS + i), op == OP_EXPRESSION);
        if (must_return(value)) return value;
        tuple_append(vm, values, value);
    }
    Value followed = is_path ? follow_path(machine, node) : VALUE_TRUE;
    if (followed != VALUE_TRUE) return followed;
    Value own = tuple_held(values, is_path ? node_slot_count(node) - 1 : 0),
          other = node_has_two_slots(node) ? tuple_held(values, 1) : tuple_held(node, NODE_OPERAND);
    switch (op) {
    case OP_SLOT: return own;
    case OP_CONSTANT: return other;
    case OP_RAISE: return vm_stop(vm, STOP_RAISE, other);
    case OP_EXPRESSION:
        return machine->answer != VALUE_ABSENT ? take_answer(machine) : evaluate_for_row(machine, node, row);
    default:
        return comparison_can_tell(node, own) ? value_bool(comparison_holds(vm, node, own, other))
                                              : ask_whether_it_contains(machine, node, row, own);
    }
}

/* The node's value for the row. VALUE_ABSENT if the node is an unbound slot, or if its code stopped at a nil
 * slot. */
static inline Value node_value(Machine *machine, Tuple *node, Object *row) {
    Value value = node_operator(node) == OP_SLOT && !node_is(node, NODE_IS_PATH)
                      ? object_get(machine->vm, row, tuple_name(machine->vm, node, NODE_SLOTS))
                      : VALUE_ABSENT;
    if (LIKELY(value != VALUE_ABSENT)) return value;
    if (!machine->stopped_at_nil) value = value_from_slots(machine, node, row);
    machine->stopped_at_nil = false;
    if (!must_return(value) && machine->values->count > 0) tuple_truncate(machine->vm, machine->values, 0);
    return value;
}

/* Refuses a test that makes a Map, a block, a message or a Query for each row. It would be true of every row,
 * which is surely a mistake. */
static bool result_is_clear(Vm *vm, const Tuple *test, Value value) {
    Tag tag = value_tag(value);
    if (tag == TAG_TUPLE && node_operator(test) == OP_SLOT && value_is_query(vm, value)) {
        vm_raise(vm, "'%s' is a Query, which counts as true even with no rows; write %s isEmpty not",
                 path_label(vm, test), path_label(vm, test));
        return false;
    }
    if ((tag != TAG_MAP && tag != TAG_BLOCK && tag != TAG_MESSAGE && tag != TAG_TUPLE) ||
        node_operator(test) != OP_EXPRESSION)
        return true;
    const Message *first = value_as(tuple_at(vm, test, NODE_MESSAGE), TAG_MESSAGE);
    if (first && first->name && tag != TAG_TUPLE && tuple_contains(vm, test, cell_value(first->name)))
        return true;
    vm_raise(vm, "this condition names the row and gives %s, so it would hold for every row",
             value_label(vm, value));
    return false;
}

Value touch_row(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
    if (!row) return VALUE_NIL;
    Place place = instance_place(vm, row);
    if (place.state == INSTANCE_DELETED || place.state == INSTANCE_LEAVING) return VALUE_NIL;
    if (place_is_current(place)) return cell_value(row);
    machine->frame->state = UPDATE;
    return instance_update(vm, row);
}

/* Some tests that include the early ones. A row must not cost a look at each of thousands of alternatives. */
static const Tuple *tests_with_the_early(const Machine *machine) {
    enum { FEW_TESTS = 16 };
    Vm *vm = machine->vm;
    if (LIKELY(machine->tests->count <= FEW_TESTS)) return machine->tests;
    if (!tuple_has(machine->run, RUN_EARLY_TESTS)) {
        Tuple *early = tuple_new(vm, 0);
        FOR_EACH_PART(vm, test, machine->tests)
            if (node_is(test, NODE_EARLY)) tuple_append(vm, early, cell_value(test));
        tuple_set_part(vm, machine->run, RUN_EARLY_TESTS, early);
    }
    return tuple_part(vm, machine->run, RUN_EARLY_TESTS);
}

/* Runs the tests that an index could serve. They come first so that the other tests see the same rows, and
 * raise the same errors, with or without an index. `*row` is VALUE_ABSENT until a test has to load it. */
static Value pass_early_tests(Machine *machine, Value held, Value *row, bool is_covered) {
    Vm *vm = machine->vm;
    const Tuple *tests = tests_with_the_early(machine);
    for (size_t at = tests->count; at > 0; at--) {
        Tuple *test = value_cell(tuple_held(tests, at - 1));
        if (!node_is(test, NODE_EARLY) || (is_covered && node_is(test, NODE_COVERED))) continue;
        if (*row == VALUE_ABSENT) *row = touch_row(machine, held);
        if (must_return(*row) || *row == VALUE_NIL) return *row;
        Value value = object_get(vm, value_cell(*row), tuple_name(vm, test, NODE_SLOTS));
        if (!comparison_holds(vm, test, value, tuple_held(test, NODE_OPERAND))) return VALUE_FALSE;
    }
    set_operand(machine, NODE, (int64_t)machine->tests->count - 1);
    return VALUE_TRUE;
}

/* What the test gives for the row, if stored slots alone tell. Else VALUE_PENDING. */
static Value peek_at_test(Vm *vm, Tuple *test, Value value) {
    if (node_operator(test) == OP_CONSTANT) return tuple_held(test, NODE_OPERAND);
    if (!node_is(test, NODE_IS_STORED)) return VALUE_PENDING;
    for (size_t i = 0; i < node_slot_count(test); i++) {
        Object *holder = value_as(value, TAG_INSTANCE);
        if (!holder || instance_place(vm, holder).state == INSTANCE_DELETED) return VALUE_ABSENT;
        if (i > 0 && !node_is(test, NODE_IS_RULE) && !rules_show(vm, value)) return VALUE_ABSENT;
        if (!place_is_current(instance_place(vm, holder))) return VALUE_PENDING;
        value = object_get(vm, holder, tuple_name(vm, test, NODE_SLOTS + i));
    }
    if (!comparison_can_tell(test, value)) return VALUE_PENDING;
    return value_bool(comparison_holds(vm, test, value, tuple_held(test, NODE_OPERAND)));
}

/* As peek_at_test. Nothing can change the referent's slots during one step of the query. */
static Value peek_at_rule(Machine *machine, Tuple *test, Value row) {
    Vm *vm = machine->vm;
    if (!node_is(test, NODE_IS_PATH) || !node_is(test, NODE_IS_STORED)) return peek_at_test(vm, test, row);
    Place place = instance_place(vm, value_cell(row));
    if (place.state != INSTANCE_LIVE || !place_is_current(place)) return peek_at_test(vm, test, row);
    Value referent = object_get(vm, value_cell(row), tuple_name(vm, test, NODE_SLOTS));
    if (machine->followed.test == test && machine->followed.referent == referent)
        return machine->followed.answer;
    Value answer = peek_at_test(vm, test, row);
    machine->followed.test = answer == VALUE_PENDING ? NULL : test;
    machine->followed.referent = referent;
    return machine->followed.answer = answer;
}

/* The test to go on with after a rule's. No code of a rule runs in the query's own frame. */
static int64_t follow_rule(Machine *machine, Tuple *test, int64_t at, Value row) {
    Vm *vm = machine->vm;
    bool is_slot = node_operator(test) == OP_SLOT;
    Value value = is_slot ? object_get(vm, value_cell(row), tuple_name(vm, test, NODE_SLOTS))
                          : peek_at_rule(machine, test, row);
    if (value == VALUE_PENDING ||
        (is_slot && value != VALUE_TRUE && value != VALUE_FALSE && value != VALUE_NIL))
        return run_judge_row(vm, machine->run, value_cell(row), at);
    return tuple_int(test, test_passes(test, value) ? NODE_YES : NODE_NO);
}

Value row_test(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    Value row = VALUE_ABSENT;
    if (operand(machine, NODE) == (int64_t)machine->tests->count) {
        Value passed = pass_early_tests(machine, held, &row, tuple_has(machine->run, RUN_BATCH_IS_COVERED));
        if (passed != VALUE_TRUE) return passed;
    }
    for (int64_t at; (at = operand(machine, NODE)) >= 0;) {
        Tuple *test = as_tuple(tuple_held(machine->tests, (size_t)at));
        bool passed = node_is(test, NODE_EARLY);
        if (!passed && node_operator(test) == OP_CONSTANT) {
            passed = test_passes(test, tuple_held(test, NODE_OPERAND));
        } else if (!passed) {
            if (row == VALUE_ABSENT) row = touch_row(machine, held);
            if (must_return(row) || row == VALUE_NIL) return row;
            if (UNLIKELY(node_is(test, NODE_IS_RULE))) {
                int64_t next = follow_rule(machine, test, at, row);
                set_operand(machine, NODE, next < at ? next : VERDICT_REJECT);
                continue;
            }
            Value value = node_value(machine, test, value_cell(row));
            if (must_return(value)) return value;
            if (run_is_of_rule(vm, machine->run) ? !rule_takes_row_answer(vm, test, value_cell(row), value)
                                                 : !result_is_clear(vm, test, value))
                return VALUE_RAISED;
            passed = test_passes(test, value);
        }
        int64_t next = tuple_int(test, passed ? NODE_YES : NODE_NO);
        set_operand(machine, NODE, next < at ? next : VERDICT_REJECT);
    }
    return value_bool(operand(machine, NODE) == VERDICT_ACCEPT);
}

static bool row_is_ruled_out(Machine *machine, Value held) {
    Vm *vm = machine->vm;
    size_t count = machine->tests->count;
    Value row = vm_resolve(vm, held);
    bool *is_reached = scratch_memory(scratch_new(vm, count));
    is_reached[count - 1] = true;
    while (count-- > 0 && vm_spend(vm, 4)) {
        if (!is_reached[count]) continue;
        Tuple *test = value_cell(tuple_held(machine->tests, count));
        Value value = peek_at_test(vm, test, row);
        for (size_t jump = NODE_YES; jump <= NODE_NO; jump++) {
            if (value != VALUE_PENDING && test_passes(test, value) != (jump == NODE_YES)) continue;
            if (tuple_int(test, jump) == VERDICT_ACCEPT) return false;
            if (tuple_int(test, jump) >= 0) is_reached[tuple_int(test, jump)] = true;
        }
    }
    return !vm_faulted(vm);
}

bool row_failure_is_moot(Machine *machine) {
    Vm *vm = machine->vm;
    int64_t at = operand(machine, POSITION), node = operand(machine, NODE);
    return !vm_faulted(vm) && vm->stop == STOP_RAISE && operand(machine, PHASE) == CHOOSING && node >= 0 &&
           node < (int64_t)machine->tests->count &&
           row_is_ruled_out(machine, tuple_held(tuple_part(vm, machine->run, RUN_BATCH), (size_t)at));
}

Value row_work_out(Machine *machine, const Tuple *terms, Value held) {
    Value row = touch_row(machine, held);
    if (must_return(row) || row == VALUE_NIL) return row;
    for (size_t i = machine->term_values->count; i < tuple_count(terms); i++) {
        Value value = node_value(machine, value_cell(tuple_held(terms, i)), value_cell(row));
        if (must_return(value)) return value;
        tuple_append(machine->vm, machine->term_values, value);
    }
    return row;
}

Value row_show_to_doubters(Machine *machine, Value held) {
    Value row = touch_row(machine, held);
    if (must_return(row) || row == VALUE_NIL) return row;
    for (int64_t at; (at = operand(machine, NODE)) > 0; set_operand(machine, NODE, at - 1)) {
        Tuple *test = as_tuple(tuple_held(machine->tests, (size_t)at - 1));
        Value value = node_is(test, NODE_IN_DOUBT) ? node_value(machine, test, value_cell(row)) : VALUE_NIL;
        if (must_return(value)) return value;
    }
    return VALUE_NIL;
}
