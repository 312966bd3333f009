/* A rule's condition is a query's, and all of its Io code runs in nested runs, where no rule holds. It is
 * first *prepared*: compiled to tests, whose operands are evaluated once. Those tests can then judge one
 * instance, or be copied in front of a query's own, so that the planner sees them. */
#include "core/query/rule_tests.h"

#include "core/class/code_walk.h"
#include "core/class/rule_hooks.h"
#include "core/eval/run.h"
#include "core/lib/objects/access.h"
#include "core/lib/objects/claims.h"

/* ---- The commonest rules, which need no Io code ---- */

enum { MOST_EQUALITIES = 4 };

/* `true`, or stored slots that equal claims, as in `org == System caller claims at("org")`, joined by `and`.
 */
typedef struct {
    size_t count;
    Symbol *slots[MOST_EQUALITIES];
    Value values[MOST_EQUALITIES]; /* VALUE_ABSENT for a claim that the token lacks */
} Equalities;

static bool take_word(Vm *vm, Message **message, const char *name) {
    if (!message_is(*message, name, 0)) return false;
    *message = message_next(vm, *message);
    return true;
}

/* False unless the messages are just `System caller name` or `System caller claims at("NAME")`. */
static bool read_claim(Vm *vm, Message *message, Value *value) {
    if (!take_word(vm, &message, "System") || !take_word(vm, &message, "caller")) return false;
    if (take_word(vm, &message, "name")) {
        *value = access_caller_name(vm, access_caller(vm));
        return !message;
    }
    if (!take_word(vm, &message, "claims") || !message_is(message, "at", 1) || message_next(vm, message))
        return false;
    Message *argument = message_argument(vm, message, 0);
    const Text *name = message_next(vm, argument) ? NULL : value_as(message_cached(vm, argument), TAG_TEXT);
    if (name) *value = claims_at(vm, access_caller(vm).claims, text_bytes(name));
    return name && !value_is_object(*value);
}

static bool is_plain_slot(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (!row_is_stored(layout_find(class_layout(vm, member), slot))) return false;
    return true;
}

/* `a == x and(b == y) and(c == z)`, which is how the parser leaves it. */
static bool read_equalities(Vm *vm, const Class *class, Message *message, Equalities *found) {
    bool is_word =
        message && message_argument_count(message) == 0 && message_cached(vm, message) == VALUE_ABSENT;
    Symbol *slot = is_word ? message->name : NULL;
    Message *test = slot ? message_next(vm, message) : NULL;
    if (found->count == MOST_EQUALITIES || !message_is(test, "==", 1) || !is_plain_slot(vm, class, slot) ||
        !read_claim(vm, message_argument(vm, test, 0), &found->values[found->count]))
        return false;
    found->slots[found->count++] = slot;
    for (Message *joint = message_next(vm, test); joint; joint = message_next(vm, joint))
        if (!message_is(joint, "and", 1) ||
            !read_equalities(vm, class, message_argument(vm, joint, 0), found))
            return false;
    return true;
}

static bool rules_are_equalities(Vm *vm, Class *holder, RuleKind kind, Equalities *found) {
    Message *condition = rule_condition(vm, holder, kind, 0);
    found->count = 0;
    if (!condition || rule_condition(vm, holder, kind, 1)) return false;
    if (message_is(condition, "true", 0) && !message_next(vm, condition)) return true;
    return read_equalities(vm, holder, condition, found);
}

/* True or false, or VALUE_ABSENT if it takes the general comparison to tell. */
static Value equalities_hold(Vm *vm, const Equalities *equalities, Object *instance) {
    for (size_t i = 0; i < equalities->count; i++) {
        Value wanted = equalities->values[i], own = object_get(vm, instance, equalities->slots[i]);
        if (wanted == VALUE_ABSENT) return VALUE_FALSE;
        const Text *left = value_as(own, TAG_TEXT), *right = value_as(wanted, TAG_TEXT);
        if (left && right && bytes_compare(text_bytes(left), text_bytes(right)) != 0) return VALUE_FALSE;
        if (own == VALUE_ABSENT || !value_identical(own, wanted)) return VALUE_ABSENT;
    }
    return VALUE_TRUE;
}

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
static void *run_as_rule(Vm *vm, NestedStart *start, void *data, Tag result) {
    if (vm_faulted(vm)) return NULL;
    vm->restriction.is_in_rule = true;
    Value outcome = vm_run_nested(vm, start, data);
    vm->restriction.is_in_rule = false;
    if (vm->fault.status == ERR_EXCEPTION) vm->fault.status = STATUS_OK;
    return outcome == VALUE_RAISED ? NULL : value_as(outcome, result);
}

/* The prepared tests of each of the holder's rules. One that raises here is left out, and so allows nothing.
 */
static Tuple *prepare_rules(Vm *vm, Class *holder, RuleKind kind) {
    Tuple *prepared = tuple_new(vm, 0);
    Sifting sifting = {.holder = holder};
    for (size_t i = 0; (sifting.condition = rule_condition(vm, holder, kind, i)) != NULL; i++) {
        const Tuple *run = run_as_rule(vm, start_sifting, &sifting, TAG_TUPLE);
        if (run) tuple_append(vm, prepared, tuple_held(run, RUN_TESTS));
    }
    return prepared;
}

static bool passes_some(Vm *vm, Class *holder, Tuple *prepared, Object *row) {
    FOR_EACH_PART(vm, tests, prepared) {
        const Tuple *run =
            run_as_rule(vm, start_sifting, &(Sifting){holder, .tests = tests, .row = row}, TAG_TUPLE);
        if (run && tuple_count(tuple_part(vm, run, RUN_ROWS)) > 0) return true;
    }
    return false;
}

static Value start_update(Vm *vm, void *instance) {
    return instance_update(vm, instance);
}

static Class *holder_for(Vm *vm, const Object *instance, RuleKind kind) {
    return rules_holder(vm, layout_class(vm, instance_place(vm, instance).layout), kind);
}

bool rules_hold_for(Vm *vm, Object *instance, RuleKind kind) {
    Class *holder = holder_for(vm, instance, kind);
    if (!holder || instance_place(vm, instance).state != INSTANCE_LIVE) return false;
    if (!instance_is_current(vm, instance) && !run_as_rule(vm, start_update, instance, TAG_INSTANCE))
        return false;
    Equalities equalities;
    Value verdict = rules_are_equalities(vm, holder, kind, &equalities)
                        ? equalities_hold(vm, &equalities, instance)
                        : VALUE_ABSENT;
    if (verdict != VALUE_ABSENT) return verdict == VALUE_TRUE;
    return passes_some(vm, holder, prepare_rules(vm, holder, kind), instance);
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

static void add_equalities(Vm *vm, Tuple *run, const Equalities *equalities) {
    Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    for (size_t i = 0; i < equalities->count; i++) {
        if (equalities->values[i] == VALUE_ABSENT) {
            add_refusal(vm, tests);
            continue;
        }
        Tuple *test = node_new(vm, OP_EQUAL);
        tuple_append(vm, test, cell_value(equalities->slots[i]));
        tuple_set(vm, test, NODE_OPERAND, equalities->values[i]);
        add_test(vm, tests, test, NODE_REQUIRED, last_test(tests), VERDICT_REJECT);
    }
}

/* A test that runs no Io code is copied. Any other becomes OP_JUDGE, for run_judge_row. */
static Tuple *copy_of_test(Vm *vm, const Class *holder, const Tuple *test) {
    Operator op = node_operator(test);
    bool is_plain = node_is(test, NODE_IS_STORED) || (op == OP_CONSTANT && !tuple_has(test, NODE_MESSAGE)) ||
                    (op == OP_SLOT && !node_is(test, NODE_IS_PATH) &&
                     is_plain_slot(vm, holder, tuple_name(vm, test, NODE_SLOTS)));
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
    Equalities equalities;
    if (is_uniform && rules_are_equalities(vm, class_field(vm, found.holders, 0), RULE_READ, &equalities)) {
        add_equalities(vm, run, &equalities);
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
