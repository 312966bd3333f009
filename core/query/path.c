/* Paths through references, as in `Line where(invoice org == "a")`.
 *
 * A path is broken for a row if a slot on the way refers to no instance, and its test is then false. To serve
 * such a test, an inner run first finds its targets: the invoices with `org == "a"`. The planner then treats
 * the test as `invoice in(targets)`. Those are only candidates, since each row is tested along its path all
 * the same. */
#include "core/class/rules.h"
#include "core/class/update.h"
#include "core/query/plan.h"

/* An inner run gives up at this many targets, or at half of its class. A scan is then no slower. */
enum { LEAST_TARGETS_GIVEN_UP = 4096, MOST_TARGETS = 200000 };

Class *slot_target(Vm *vm, const Class *class, const Symbol *slot) {
    Value target = slot_declared_type(vm, class, slot);
    if (value_tag(target) != TAG_CLASS) return NULL;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (member != class && slot_declared_type(vm, member, slot) != target) return NULL;
    vm_observe(vm, value_cell(target), NULL);
    return value_cell(target);
}

const Class *path_last_class(Vm *vm, const Class *class, const Tuple *node) {
    for (size_t i = 1; class && node_is(node, NODE_IS_PATH) && i < node_slot_count(node); i++)
        class = slot_target(vm, class, tuple_name(vm, node, NODE_SLOTS + i - 1));
    return class;
}

const char *path_label(Vm *vm, const Tuple *node) {
    TextBuilder label = {.vm = vm};
    for (size_t i = 0; i < (node_is(node, NODE_IS_PATH) ? node_slot_count(node) : 1); i++)
        builder_format(&label, "%s%s", i ? " " : "", tuple_name(vm, node, NODE_SLOTS + i)->bytes);
    return ((const Text *)value_cell(text_new(vm, builder_bytes(&label))))->bytes;
}

bool slot_is_stored_throughout(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (!row_is_stored(layout_find(class_layout(vm, member), slot))) return false;
    return true;
}

void test_note_storage(Vm *vm, const Tuple *run, Tuple *test) {
    if (node_is(test, NODE_MAY_MIX)) return;
    const Class *class = class_field(vm, run, RUN_CLASS);
    for (size_t i = 0; i < node_slot_count(test); i++) {
        if (i > 0) class = slot_target(vm, class, tuple_name(vm, test, NODE_SLOTS + i - 1));
        if (!class || !slot_is_stored_throughout(vm, class, tuple_name(vm, test, NODE_SLOTS + i))) return;
    }
    bool is_early = node_is(test, NODE_REQUIRED) && !node_is(test, NODE_NEGATED | NODE_IS_PATH) &&
                    node_operator(test) != OP_CONTAINS;
    node_mark(vm, test, NODE_IS_STORED | (is_early ? NODE_EARLY : 0), true);
    /* A sieve would have to store a range for each target. */
    if (tuple_int(run, RUN_GOAL) == GOAL_PLAN) tuple_set(vm, test, NODE_TARGETS, VALUE_FALSE);
}

Value row_follow(Vm *vm, Value value, const Symbol *slot) {
    if (value == VALUE_ABSENT || value == VALUE_NIL) return VALUE_NIL;
    Object *instance = value_as(value, TAG_INSTANCE);
    if (!instance)
        return vm_raise(vm, "the slot '%s' has %s where an instance of a class is needed", slot->bytes,
                        type_label(vm, value));
    Place place = instance_place(vm, instance);
    if (place.state == INSTANCE_DELETED || place.state == INSTANCE_LEAVING || !rules_show(vm, value))
        return VALUE_NIL;
    return place_is_current(place) ? value : instance_update(vm, instance);
}

/* ---- Inner runs ---- */

/* Adds to the inner run the rest of the test, after its first slot. */
static void add_rest(Vm *vm, Tuple *inner, const Tuple *test) {
    Tuple *tests = tuple_part(vm, inner, RUN_TESTS), *rest = node_new(vm, node_operator(test));
    for (size_t i = 1; i < node_slot_count(test); i++)
        tuple_append(vm, rest, tuple_held(test, NODE_SLOTS + i));
    tuple_set(vm, rest, NODE_OPERAND, tuple_held(test, NODE_OPERAND));
    node_mark(vm, rest, tuple_int(test, NODE_FLAGS) & (NODE_HAS_FLOAT | NODE_HAS_DECIMAL), true);
    node_mark(vm, rest, NODE_REQUIRED | (node_slot_count(rest) > 1 ? NODE_IS_PATH : 0), true);
    tuple_set_int(vm, rest, NODE_YES, (int64_t)tests->count - 1);
    tuple_set_int(vm, rest, NODE_NO, VERDICT_REJECT);
    tuple_append(vm, tests, cell_value(rest));
    test_note_storage(vm, inner, rest);
}

Tuple *path_inner_run(Vm *vm, const Tuple *run, const Tuple *test) {
    const Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    size_t at = 0;
    while (tuple_held(tests, at) != cell_value(test)) at++;
    vm_spend(vm, at / 8);
    Symbol *slot = tuple_name(vm, test, NODE_SLOTS);
    Tuple *inner = run_allocate(vm, slot_target(vm, class_field(vm, run, RUN_CLASS), slot), GOAL_ROWS);
    tuple_set(vm, inner, RUN_IS_INNER, VALUE_TRUE);
    tuple_set(vm, inner, RUN_IS_REQUEST, tuple_held(run, RUN_IS_REQUEST));
    tuple_set(vm, inner, RUN_EXPLANATION, value_bool(tuple_has(run, RUN_EXPLANATION)));
    /* The tests that go with this one narrow the targets too. */
    FOR_EACH_PART(vm, other, conjunction_at(vm, run, node_is(test, NODE_REQUIRED) ? -1 : (int64_t)at))
        if (node_is(other, NODE_IS_PATH) && tuple_name(vm, other, NODE_SLOTS) == slot)
            add_rest(vm, inner, other);
    return inner;
}

static size_t most_targets(Vm *vm, const Tuple *inner) {
    size_t half = (size_t)family_size(vm, inner) / 2;
    return half < LEAST_TARGETS_GIVEN_UP ? LEAST_TARGETS_GIVEN_UP : half < MOST_TARGETS ? half : MOST_TARGETS;
}

Value path_find_targets(Vm *vm, Tuple *run, Tuple *test) {
    tuple_set_part(vm, run, RUN_AWAITED, test);
    run_open_scope(vm);
    Tuple *inner = path_inner_run(vm, run, test);
    tuple_set_int(vm, inner, RUN_LIMIT, (int64_t)most_targets(vm, inner));
    return run_start(vm, inner, true);
}

void path_take_targets(Vm *vm, Tuple *run, const Tuple *inner) {
    Tuple *test = tuple_part(vm, run, RUN_AWAITED);
    const Tuple *rows = tuple_part(vm, inner, RUN_ROWS);
    Map *targets = inner && rows->count < (size_t)tuple_int(inner, RUN_LIMIT) ? sorted_map_new(vm) : NULL;
    for (size_t i = 0; targets && i < rows->count && vm_spend(vm, 8); i++) {
        KeyBuilder key;
        key_init(&key, vm);
        key_add_id(&key, held_id(tuple_held(rows, i)));
        map_put_encoded(vm, targets, key_bytes(&key), tuple_held(rows, i));
    }
    tuple_set(vm, test, NODE_TARGETS, targets ? cell_value(targets) : VALUE_FALSE);
    if (targets) tuple_set(vm, test, NODE_INNER_PLAN, tuple_held(inner, RUN_EXPLANATION));
    tuple_set_int(vm, run, RUN_EXAMINED, tuple_int(run, RUN_EXAMINED) + tuple_int(inner, RUN_EXAMINED));
    tuple_set(vm, run, RUN_AWAITED, VALUE_NIL);
}
