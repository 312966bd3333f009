#include "core/task/combination.h"
#include "core/task/hooks.h"

#include "core/heap/undo.h"
#include "core/lib/objects/access.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

/* One transaction must be able to settle a combination, whoever resolves its input. */
enum { MOST_INPUTS = 10000, MOST_DEPTH = 100, WORK_PER_INPUT = 16 };

static List *inputs_of(Vm *vm, Object *object) {
    return value_as(task_get(vm, object, SLOT_combines), TAG_LIST);
}

bool is_combination(Vm *vm, Object *object) {
    return inputs_of(vm, object) != NULL;
}

/* NULL for one that has become another kind of object. */
static Object *input_at(Vm *vm, List *inputs, size_t index) {
    return value_as(list_at(vm, inputs, index), TAG_OBJECT);
}

static bool may_descend(Vm *vm, size_t depth) {
    if (depth < MOST_DEPTH) return true;
    vm_fault(vm, ERR_LIMIT,
             "Promise any and all can be nested at most %d deep; give one of them a longer list", MOST_DEPTH);
    return false;
}

/* Whether an input in this state settles the combination by itself. */
static bool is_decisive(Vm *vm, Object *combination, TaskState state) {
    bool needs_all = task_get(vm, combination, SLOT_needsAll) != VALUE_NIL;
    return state > TASK_WAITING && needs_all == (state != TASK_DONE);
}

/* ---- Working out the outcome ---- */

static Outcome stored_outcome(Vm *vm, Object *awaitable) {
    TaskState state = settled_state(vm, awaitable);
    if (state <= TASK_WAITING) return (Outcome){.state = state, .value = VALUE_NIL};
    Value settled = task_get(vm, awaitable, SLOT_settledAt);
    return (Outcome){
        state, state == TASK_DONE ? task_get(vm, awaitable, SLOT_result) : task_exception(vm, awaitable),
        task_get(vm, awaitable, SLOT_isEcho) != VALUE_NIL, value_is_fixnum(settled) ? fixnum_of(settled) : 0,
        state == TASK_FAILED && value_is_task(vm, cell_value(awaitable))};
}

static Outcome find_outcome(Vm *vm, Object *awaitable, size_t depth);

/* The earliest decisive input gives the outcome. With none, the last input to settle does. */
static Outcome combine(Vm *vm, Object *combination, List *inputs, size_t depth) {
    Outcome pending = {.state = TASK_WAITING, .value = VALUE_NIL}, first = pending;
    Outcome last = {.state = TASK_DONE, .value = VALUE_NIL};
    List *values = list_new(vm);
    bool may_change = false, has_echo = false;
    for (size_t i = 0; i < list_size(inputs) && vm_spend(vm, WORK_PER_INPUT); i++) {
        Object *input = input_at(vm, inputs, i);
        Outcome outcome = input ? find_outcome(vm, input, depth + 1) : pending;
        if (outcome.state <= TASK_WAITING) continue;
        list_append(vm, values, outcome.value);
        may_change |= outcome.may_change;
        has_echo |= outcome.is_echo;
        if (outcome.settled_ns >= last.settled_ns) last = outcome;
        bool is_earlier = first.state == TASK_WAITING || outcome.settled_ns < first.settled_ns;
        if (is_earlier && is_decisive(vm, combination, outcome.state)) first = outcome;
    }
    if (vm_faulted(vm)) return pending;
    if (first.state != TASK_WAITING || list_size(values) < list_size(inputs)) return first;
    last.may_change = may_change;
    return last.state == TASK_DONE
               ? (Outcome){TASK_DONE, cell_value(values), has_echo, last.settled_ns, false}
               : last;
}

static Outcome find_outcome(Vm *vm, Object *awaitable, size_t depth) {
    if (awaitable == task_current(vm, false)) return (Outcome){.state = TASK_READY, .value = VALUE_NIL};
    List *inputs = inputs_of(vm, awaitable);
    if (LIKELY(!inputs) || !may_descend(vm, depth)) return stored_outcome(vm, awaitable);
    Outcome outcome = combine(vm, awaitable, inputs, depth);
    if (outcome.state == TASK_CANCELLED) outcome.state = TASK_FAILED;
    if (outcome.state == TASK_WAITING || outcome.may_change || scope_forbids_writes(vm)) return outcome;
    if (outcome.is_echo) task_set(vm, awaitable, SLOT_isEcho, VALUE_TRUE);
    task_set(vm, awaitable, SLOT_settledAt, value_fixnum(outcome.settled_ns));
    if (is_combination(vm, awaitable)) settle(vm, awaitable, outcome.state, outcome.value);
    return stored_outcome(vm, awaitable);
}

Outcome outcome_of(Vm *vm, Object *awaitable) {
    return find_outcome(vm, awaitable, 0);
}

/* ---- Waiting for the inputs ---- */

static void attach(Vm *vm, Object *combination, size_t depth) {
    List *inputs = inputs_of(vm, combination);
    if (!inputs || task_get(vm, combination, SLOT_inputKeys) != VALUE_NIL || !may_descend(vm, depth)) return;
    List *keys = list_new(vm);
    access_seal(vm, keys);
    task_set(vm, combination, SLOT_inputKeys, cell_value(keys));
    int64_t pending = 0;
    for (size_t i = 0; i < list_size(inputs) && vm_spend(vm, WORK_PER_INPUT); i++) {
        Object *input = input_at(vm, inputs, i);
        if (!input || outcome_of(vm, input).state > TASK_WAITING) {
            list_append(vm, keys, VALUE_NIL);
            continue;
        }
        Map *waiters = task_table(vm, input, SLOT_waiters, true);
        list_append(vm, keys,
                    value_fixnum(table_insert(vm, waiters, scheduler_now_ns(vm), cell_value(combination))));
        attach(vm, input, depth + 1);
        pending++;
    }
    task_set(vm, combination, SLOT_inputsLeft, value_fixnum(pending));
}

void combination_attach(Vm *vm, Object *awaited) {
    attach(vm, awaited, 0);
}

static void detach(Vm *vm, Object *combination, size_t depth);

static void release(Vm *vm, Object *awaited, size_t depth) {
    if (LIKELY(task_get(vm, awaited, SLOT_inputKeys) == VALUE_NIL)) return;
    const Map *waiters = task_table(vm, awaited, SLOT_waiters, false);
    if (!waiters || map_size(vm, waiters) == 0) detach(vm, awaited, depth);
}

static void detach(Vm *vm, Object *combination, size_t depth) {
    List *inputs = inputs_of(vm, combination);
    List *keys = value_as(task_get(vm, combination, SLOT_inputKeys), TAG_LIST);
    if (!inputs || !keys || !may_descend(vm, depth)) return;
    task_set(vm, combination, SLOT_inputKeys, VALUE_NIL);
    task_set(vm, combination, SLOT_inputsLeft, VALUE_NIL);
    for (size_t i = 0; i < list_size(inputs) && i < list_size(keys) && vm_spend(vm, WORK_PER_INPUT); i++) {
        Value key = list_at(vm, keys, i);
        Object *input = value_is_fixnum(key) ? input_at(vm, inputs, i) : NULL;
        Map *waiters = input ? task_table(vm, input, SLOT_waiters, false) : NULL;
        if (!waiters || table_at(vm, waiters, fixnum_of(key)) != cell_value(combination)) continue;
        table_remove(vm, waiters, fixnum_of(key));
        release(vm, input, depth + 1);
    }
}

void combination_release(Vm *vm, Object *awaited) {
    release(vm, awaited, 0);
}

void combination_review(Vm *vm, Object *combination) {
    Outcome outcome = outcome_of(vm, combination);
    if (outcome.may_change) {
        wake_all(vm, combination);
    } else if (outcome.state == TASK_WAITING) {
        /* A task that had ended has been retried or restarted. */
        detach(vm, combination, 0);
        attach(vm, combination, 0);
    }
    release(vm, combination, 0);
}

void combination_hear(Vm *vm, Object *combination, Object *input) {
    Value before = task_get(vm, combination, SLOT_inputsLeft);
    int64_t left = value_is_fixnum(before) ? fixnum_of(before) - 1 : 0;
    task_set(vm, combination, SLOT_inputsLeft, value_fixnum(left));
    if (left <= 0 || is_decisive(vm, combination, outcome_of(vm, input).state))
        combination_review(vm, combination);
}

void combination_note_settling(Vm *vm, Object *awaitable) {
    /* A task that was retried settles again. A combination has the time of its deciding input. */
    Value noted = task_get(vm, awaitable, SLOT_settledAt);
    if (noted == VALUE_FALSE || (noted != VALUE_NIL && !is_combination(vm, awaitable)))
        task_set(vm, awaitable, SLOT_settledAt, value_fixnum(scheduler_now_ns(vm)));
    if (LIKELY(!is_combination(vm, awaitable))) return;
    detach(vm, awaitable, 0);
    task_set(vm, awaitable, SLOT_combines, VALUE_NIL);
    task_set(vm, awaitable, SLOT_needsAll, VALUE_NIL);
}

static bool includes(Vm *vm, Value awaited, Value object, size_t depth) {
    if (awaited == object) return true;
    List *inputs = value_tag(awaited) == TAG_OBJECT ? inputs_of(vm, value_cell(awaited)) : NULL;
    for (size_t i = 0; inputs && i < list_size(inputs) && may_descend(vm, depth) && vm_spend(vm, 4); i++)
        if (includes(vm, list_at(vm, inputs, i), object, depth + 1)) return true;
    return false;
}

bool combination_includes(Vm *vm, Value awaited, Value object) {
    return includes(vm, awaited, object, 0);
}

/* ---- Making one ---- */

static bool can_be_input(Vm *vm, Value value) {
    return value_is_task(vm, value) ||
           (value_tag(value) == TAG_OBJECT && !(((Cell *)value_cell(value))->flags & CELL_BUILTIN) &&
            (value_is_kind_of(vm, value, BUILTIN(vm, PROMISE)) ||
             value_is_kind_of(vm, value, BUILTIN(vm, FUTURE))));
}

static Value combination_new(Vm *vm, List *given, bool needs_all) {
    const char *name = needs_all ? "all" : "any";
    if (list_size(given) > MOST_INPUTS)
        return vm_raise(vm, "'%s' takes at most %d promises and tasks, not %zu", name, MOST_INPUTS,
                        list_size(given));
    if (!needs_all && list_size(given) == 0) return vm_raise(vm, "'any' needs at least one promise or task");
    List *inputs = list_new(vm);
    for (size_t i = 0; i < list_size(given) && vm_spend(vm, WORK_PER_INPUT); i++) {
        Value input = list_at(vm, given, i);
        if (!can_be_input(vm, input))
            return vm_raise(vm, "'%s' takes tasks and clones of Promise, and item %zu is of type %s", name, i,
                            value_type_name(vm, input));
        list_append(vm, inputs, input);
    }
    access_seal(vm, inputs);
    Object *combination = object_new(vm, BUILTIN(vm, PROMISE));
    task_set(vm, combination, SLOT_combines, cell_value(inputs));
    if (needs_all) task_set(vm, combination, SLOT_needsAll, VALUE_TRUE);
    if (outcome_of(vm, combination).state != TASK_WAITING || scope_forbids_writes(vm))
        return cell_value(combination);
    /* `false` asks an input to note when it settles, which tells later which came first. */
    for (size_t i = 0; i < list_size(inputs) && vm_spend(vm, WORK_PER_INPUT); i++) {
        Object *input = input_at(vm, inputs, i);
        if (task_state(vm, input) <= TASK_WAITING) task_set(vm, input, SLOT_settledAt, VALUE_FALSE);
    }
    return cell_value(combination);
}

SHORT_PRIMITIVE(promise_any, combination_new(vm, value_cell(args[0]), false))
SHORT_PRIMITIVE(promise_all, combination_new(vm, value_cell(args[0]), true))

static const Primitive rows[] = {
    ROW("any", promise_any, "items: list",
        "A promise of the first result among these promises and tasks. It is rejected if they all fail.",
        "Promise any(list(Promise clone, 3 spawn(negate))) await", "-3"),
    ROW("all", promise_all, "items: list",
        "A promise of a List of the results of these promises and tasks. It is rejected when one fails.",
        "Promise all(list(3 spawn(negate), 3 spawn(squared))) await", "list(-3, 9)"),
};

const Library combination_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(PROMISE, "object", rows), {0}},
};
