/* A rule's condition is a query's, and all of its Io code runs in nested runs, where no rule holds. It is
 * first *prepared*: compiled to tests, whose operands are evaluated once. Those tests can then judge one
 * instance, or be copied in front of a query's own, so that the planner sees them. */
#include "core/query/rule_tests.h"

#include "core/class/rule_hooks.h"
#include "core/eval/run.h"
#include "core/lib/objects/claims.h"
#include "core/query/plain_rule.h"

/* ---- Nested runs ---- */

typedef struct {
    Class *holder;
    Message *condition; /* to prepare, or NULL */
    Tuple *tests;       /* or these, prepared */
    Object *row;
} Sifting;

static Value start_sifting(Vm *vm, void *data) {
    const Sifting *sifting = data;
    Tuple *run = run_new(vm, sifting->holder, GOAL_SIFT);
    tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    tuple_set(vm, run, RUN_SCANS, VALUE_FALSE);
    if (!sifting->condition) {
        tuple_set_part(vm, run, RUN_TESTS, sifting->tests);
        tuple_append(vm, tuple_part(vm, run, RUN_BATCH), cell_value(sifting->row));
        return run_start(vm, run, true);
    }
    Tuple *expression = tuple_new(vm, EXPRESSION_FIELDS);
    tuple_set_part(vm, expression, EXPRESSION_MESSAGE, sifting->condition);
    tuple_set(vm, expression, EXPRESSION_CONTEXT, BUILTIN(vm, LOBBY));
    tuple_set(vm, run, RUN_PREPARES_RULE, VALUE_TRUE);
    return run_start(vm, run, program_add_filter(vm, run, expression));
}

/* NULL if the code raised or tried to write. A fault of any other kind stays. */
static void *run_as_rule(Vm *vm, NestedStart *start, void *data, Tag result, Error *failure) {
    if (vm_faulted(vm)) return NULL;
    bool was_in_rule = vm->restriction.is_in_rule;
    vm->restriction.is_in_rule = true;
    Value outcome = vm_run_nested(vm, start, data, failure);
    vm->restriction.is_in_rule = was_in_rule;
    if (vm->fault.status == ERR_EXCEPTION) vm->fault.status = STATUS_OK;
    return outcome == VALUE_RAISED ? NULL : value_as(outcome, result);
}

static const Tuple *sift(Vm *vm, Sifting sifting) {
    Error failure;
    const Tuple *run = run_as_rule(vm, start_sifting, &sifting, TAG_TUPLE, &failure);
    if (!run && !vm_faulted(vm)) rules_report(vm, sifting.holder, "%s", failure.message);
    return run;
}

/* A rule that an update has kept from answering must not pass for one that denies. */
static bool has_met_failed_update(Vm *vm, size_t failed_before) {
    return class_state(vm)->failed_updates != failed_before;
}

static void refuse_to_judge(Vm *vm, const Class *holder) {
    vm_fault(vm, ERR_EXCEPTION, "a rule of %s needs an instance that cannot be updated; " RULES_ASK_ADMIN,
             class_name(vm, holder));
}

/* The prepared tests of each of the holder's rules. One that raises here is left out, and so allows nothing.
 */
static Tuple *prepare_rules(Vm *vm, Class *holder, RuleKind kind) {
    Tuple *prepared = tuple_new(vm, 0);
    size_t failed_before = class_state(vm)->failed_updates;
    Message *condition;
    for (size_t i = 0; (condition = rule_condition(vm, holder, kind, i)) != NULL; i++) {
        const Tuple *run = sift(vm, (Sifting){holder, .condition = condition});
        if (run) tuple_append(vm, prepared, tuple_held(run, RUN_TESTS));
    }
    if (has_met_failed_update(vm, failed_before)) refuse_to_judge(vm, holder);
    return prepared;
}

static bool passes_as_it_is(Vm *vm, Class *holder, Tuple *prepared, Object *row) {
    FOR_EACH_PART(vm, tests, prepared)
        if (tuple_count(tuple_part(vm, sift(vm, (Sifting){holder, .tests = tests, .row = row}), RUN_ROWS)) >
            0)
            return true;
    return false;
}

static Value start_update(Vm *vm, void *instance) {
    return instance_update(vm, instance);
}

static bool try_update(Vm *vm, Object *instance) {
    return instance_is_current(vm, instance) ||
           run_as_rule(vm, start_update, instance, TAG_INSTANCE, &(Error){0});
}

/* The instance, or a copy in which it and those that it refers to, `depth` references deep, are as they are
 * stored if they cannot be updated. */
static Object *as_stored(Vm *vm, Object *instance, size_t depth) {
    bool is_current = try_update(vm, instance);
    Layout *layout = instance_place(vm, instance).layout;
    Object *copy = is_current ? NULL : instance_view(vm, instance, layout);
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         depth > 0 && vm_spend(vm, 4) && object_next_slot(vm, instance, &cursor, &name, &held);) {
        Object *target = value_as(vm_resolve(vm, held), TAG_INSTANCE),
               *stand_in = target ? as_stored(vm, target, depth - 1) : NULL;
        if (stand_in == target) continue;
        if (!copy) copy = instance_view(vm, instance, layout);
        object_set(vm, copy, name, cell_value(stand_in));
    }
    return copy ? copy : instance;
}

/* If an update fails, the slots as they are stored tell whose the row is. Only that user then meets the
 * error. */
static bool passes_some(Vm *vm, Class *holder, Tuple *prepared, Object *row) {
    enum { MOST_REFERENCES = 3 };
    size_t failed_before = class_state(vm)->failed_updates;
    if (passes_as_it_is(vm, holder, prepared, row)) return true;
    if (LIKELY(!has_met_failed_update(vm, failed_before)) || vm_faulted(vm)) return false;
    scope_begin(vm);
    scope_permit_writes(vm); /* the first view of a version changes its layout */
    Object *stored = as_stored(vm, row, MOST_REFERENCES);
    failed_before = class_state(vm)->failed_updates;
    bool passes = passes_as_it_is(vm, holder, prepared, stored);
    scope_undo(vm);
    if (!passes && has_met_failed_update(vm, failed_before)) refuse_to_judge(vm, holder);
    return passes;
}

static Class *holder_for(Vm *vm, const Object *instance, RuleKind kind) {
    return rules_holder(vm, layout_class(vm, instance_place(vm, instance).layout), kind);
}

static bool read_plain(Vm *vm, Class *holder, RuleKind kind, PlainRule *rule) {
    if (!plain_rule_read(vm, holder, kind, rule)) return false;
    if (rule->missing_claim)
        rules_report(vm, holder, "%s lacks the claim '%.80s'", claim_lacker(vm), rule->missing_claim->bytes);
    return true;
}

static bool meets_rule(Vm *vm, Object *instance, RuleKind kind) {
    Class *holder = holder_for(vm, instance, kind);
    if (!holder || instance_place(vm, instance).state != INSTANCE_LIVE) return false;
    PlainRule plain;
    Value verdict = try_update(vm, instance) && read_plain(vm, holder, kind, &plain)
                        ? plain_rule_holds(vm, &plain, instance)
                        : VALUE_ABSENT;
    if (verdict != VALUE_ABSENT) return verdict == VALUE_TRUE;
    return passes_some(vm, holder, prepare_rules(vm, holder, kind), instance);
}

bool rules_hold_for(Vm *vm, Object *instance, RuleKind kind) {
    vm->restriction.is_in_rule = true;
    bool holds = meets_rule(vm, instance, kind);
    vm->restriction.is_in_rule = false;
    return holds;
}

bool frame_tests_rows(const Frame *frame) {
    return frame && (frame->native == &query_native || frame->native == &choose_native);
}

bool rule_takes_answer(Vm *vm, Value answer) {
    if (answer == VALUE_TRUE || answer == VALUE_ABSENT || !value_is_true(answer) ||
        value_tag(answer) == TAG_INSTANCE)
        return true;
    vm_raise(vm,
             "a part of the rule gives %s, and not true or false; compare it, as in `count > 0` or `== true`",
             value_label(vm, answer));
    return false;
}

static bool is_nil_slot(Vm *vm, Object *row, const Message *word) {
    if (!word || message_argument_count(word) > 0 || message_cached(vm, word) != VALUE_ABSENT) return false;
    Value own = object_get(vm, row, word->name);
    return row_is_stored(layout_find(instance_place(vm, row).layout, word->name)) &&
           (own == VALUE_NIL || own == VALUE_ABSENT);
}

bool rule_takes_row_answer(Vm *vm, const Tuple *test, Object *row, Value answer) {
    if (answer != VALUE_TRUE || node_operator(test) != OP_EXPRESSION) return rule_takes_answer(vm, answer);
    Message *first = value_as(tuple_at(vm, test, NODE_MESSAGE), TAG_MESSAGE), *last = first;
    while (last && message_next(vm, last)) last = message_next(vm, last);
    Message *right = message_is(last, "==", 1) ? message_argument(vm, last, 0) : NULL;
    if (!right || !((message_next(vm, first) == last && is_nil_slot(vm, row, first)) ||
                    (!message_next(vm, right) && is_nil_slot(vm, row, right))))
        return true;
    vm_raise(vm, "both sides of == have come out nil; write `== nil` if that is meant");
    return false;
}

/* ---- A query's run ---- */

static int64_t last_test(const Tuple *tests) {
    return (int64_t)tests->count - 1;
}

static void add_test(Vm *vm, Tuple *tests, Tuple *test, int64_t flags, int64_t yes, int64_t no) {
    tuple_set_int(vm, test, NODE_FLAGS, flags | NODE_IS_RULE);
    tuple_set_int(vm, test, NODE_YES, yes);
    tuple_set_int(vm, test, NODE_NO, no);
    tuple_append(vm, tests, cell_value(test));
}

static void add_refusal(Vm *vm, Tuple *tests) {
    add_test(vm, tests, node_new(vm, OP_CONSTANT), NODE_REQUIRED, last_test(tests), VERDICT_REJECT);
}

static void add_plain(Vm *vm, Tuple *tests, const PlainRule *rule) {
    if (rule->missing_claim) add_refusal(vm, tests);
    for (size_t i = 0; i < rule->count && !rule->missing_claim; i++) {
        Tuple *test = plain_test_node(vm, &rule->tests[i]);
        add_test(vm, tests, test, tuple_int(test, NODE_FLAGS) | NODE_REQUIRED, last_test(tests),
                 VERDICT_REJECT);
    }
}

static void report_postponed(Vm *vm, const Class *holder, Value exception) {
    const Text *cause =
        value_as(object_lookup(vm, exception, SYMBOL(vm, error), LOOKUP_NO_GLOBALS, NULL), TAG_TEXT);
    rules_report(vm, holder, "%s", cause ? cause->bytes : "it raised");
}

/* A test that runs no Io code is copied. Any other becomes OP_JUDGE, for run_judge_row. */
static Tuple *copy_of_test(Vm *vm, const Class *holder, const Tuple *test) {
    Operator op = node_operator(test);
    if (op == OP_RAISE) report_postponed(vm, holder, tuple_held(test, NODE_OPERAND));
    bool is_plain = node_is(test, NODE_IS_STORED) || (op == OP_CONSTANT && !tuple_has(test, NODE_MESSAGE)) ||
                    (op == OP_SLOT && !node_is(test, NODE_IS_PATH) &&
                     slot_is_stored_throughout(vm, holder, tuple_name(vm, test, NODE_SLOTS)));
    if (!is_plain) return node_new(vm, op == OP_RAISE ? OP_CONSTANT : OP_JUDGE);
    Tuple *copy = node_new(vm, op);
    tuple_set(vm, copy, NODE_OPERAND, tuple_held(test, NODE_OPERAND));
    for (size_t i = NODE_SLOTS; i < test->count; i++) tuple_append(vm, copy, tuple_held(test, i));
    return copy;
}

/* Adds the tests of one rule, whose verdicts lead to the tests `yes` and `no`. */
static void add_rule(Vm *vm, Tuple *tests, const Class *holder, Tuple *rule, int64_t yes, int64_t no,
                     bool is_only_rule) {
    int64_t shift = (int64_t)tests->count;
    FOR_EACH_PART(vm, test, rule) {
        int64_t jumps[2];
        for (size_t i = 0; i < 2; i++) {
            int64_t jump = node_operator(test) == OP_RAISE ? VERDICT_REJECT : tuple_int(test, NODE_YES + i);
            jumps[i] = jump == VERDICT_ACCEPT ? yes : jump == VERDICT_REJECT ? no : jump + shift;
        }
        Tuple *copy = copy_of_test(vm, holder, test);
        int64_t kept = NODE_NEGATED | (is_only_rule ? NODE_REQUIRED : 0) |
                       (node_slot_count(copy) > 0 ? NODE_IS_PATH : 0);
        add_test(vm, tests, copy, tuple_int(test, NODE_FLAGS) & kept, jumps[0], jumps[1]);
    }
}

/* RUN_RULES has each holder, and then its prepared rules. A row must meet one of them. */
static void add_prepared(Vm *vm, Tuple *run) {
    Tuple *tests = tuple_part(vm, run, RUN_TESTS), *rules = tuple_part(vm, run, RUN_RULES);
    size_t count = 0;
    for (size_t at = 0; at < rules->count; at += 2) count += tuple_part(vm, rules, at + 1)->count;
    if (count == 0) add_refusal(vm, tests);
    int64_t yes = last_test(tests), no = VERDICT_REJECT;
    for (size_t at = 0; at < rules->count; at += 2)
        FOR_EACH_PART(vm, rule, tuple_part(vm, rules, at + 1)) {
            add_rule(vm, tests, class_field(vm, rules, at), rule, yes, no, count == 1);
            no = last_test(tests);
        }
}

/* Where the members of a family take their rules for reading from. */
typedef struct {
    Tuple *holders;
    bool has_open, has_closed; /* a member with no rules at all; one with rules only for writing */
} Holders;

static Holders find_holders(Vm *vm, const Class *class) {
    Holders found = {.holders = tuple_new_with_room(vm, 1)};
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Class *holder = rules_holder(vm, member, RULE_READ);
        if (!holder)
            *(class_is_ruled(vm, member) ? &found.has_closed : &found.has_open) = true;
        else if (!tuple_contains(vm, found.holders, cell_value(holder)))
            tuple_append(vm, found.holders, cell_value(holder));
    }
    return found;
}

void run_restrict(Vm *vm, Tuple *run) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    if (!class) return;
    Holders found = find_holders(vm, class);
    if (found.holders->count == 0 && !found.has_closed) return;
    tuple_set(vm, run, RUN_IS_RESTRICTED, VALUE_TRUE);
    /* An inner run only finds candidates, and a sieve has kept the tests of its plan. */
    if (tuple_has(run, RUN_IS_INNER) || tuple_int(run, RUN_GOAL) == GOAL_SIFT) return;
    bool is_uniform = found.holders->count == 1 && !found.has_open && !found.has_closed;
    PlainRule plain;
    if (is_uniform && read_plain(vm, class_field(vm, found.holders, 0), RULE_READ, &plain)) {
        add_plain(vm, tuple_part(vm, run, RUN_TESTS), &plain);
        return;
    }
    Tuple *tests = tuple_part(vm, run, RUN_TESTS), *rules = tuple_new(vm, 0);
    FOR_EACH_PART(vm, holder, found.holders) {
        tuple_append(vm, rules, cell_value(holder));
        tuple_append(vm, rules, cell_value(prepare_rules(vm, holder, RULE_READ)));
    }
    tuple_set_part(vm, run, RUN_RULES, rules);
    /* Where the rules differ, a row that meets one of them must still be judged by its own class's. */
    if (!is_uniform)
        add_test(vm, tests, node_new(vm, OP_JUDGE), NODE_REQUIRED, last_test(tests), VERDICT_REJECT);
    if (!found.has_open) add_prepared(vm, run);
}

void run_forget_doubts(Vm *vm, const Tuple *run) {
    bool forgets_all = tuple_has(run, RUN_IS_RESTRICTED) || tuple_has(run, RUN_PREPARES_RULE);
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS))
        if (node_is(test, NODE_IN_DOUBT) && (forgets_all || (node_is(test, NODE_IS_PATH) && rules_bind(vm))))
            node_mark(vm, test, NODE_IN_DOUBT, false);
}

static bool meets_its_rules(Vm *vm, const Tuple *run, Object *row) {
    Class *holder = holder_for(vm, row, RULE_READ);
    if (!holder) return !class_is_ruled(vm, layout_class(vm, instance_place(vm, row).layout));
    const Tuple *rules = tuple_part(vm, run, RUN_RULES);
    for (size_t at = 0; at < tuple_count(rules); at += 2)
        if (class_field(vm, rules, at) == holder)
            return passes_some(vm, holder, tuple_part(vm, rules, at + 1), row);
    return rules_hold_for(vm, row, RULE_READ);
}

int64_t run_judge_row(Vm *vm, Tuple *run, Object *row, int64_t at) {
    if (!meets_its_rules(vm, run, row)) return VERDICT_REJECT;
    const Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    while (at >= 0 && node_is(tuple_part(vm, tests, (size_t)at), NODE_IS_RULE)) at--;
    return at;
}

void run_note_rows_shown(Vm *vm, const Tuple *run) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    const Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    if (goal != GOAL_LIST && goal != GOAL_VISIT && goal != GOAL_FIRST) return;
    for (size_t i = 0; i < tuple_count(rows); i++) rules_note_shown(vm, held_id(tuple_held(rows, i)));
}
