/* Expressions to tests. `and`, `or` and `not` become jumps between tests, so that a comparison means the same
 * wherever it stands, and the same with an index as without. */
#include "core/class/code_walk.h"
#include "core/class/keywords.h"
#include "core/eval/untrusted.h"
#include "core/lib/objects/claims.h"
#include "core/query/rule_tests.h"
#include "core/types/sequence.h"

Tuple *node_new(Vm *vm, Operator op) {
    Tuple *node = tuple_new(vm, NODE_SLOTS + 1);
    tuple_truncate(vm, node, NODE_SLOTS);
    tuple_set_int(vm, node, NODE_OPERATOR, op);
    return node;
}

static Span whole(Vm *vm, const Tuple *expression) {
    return (Span){value_as(tuple_at(vm, expression, EXPRESSION_MESSAGE), TAG_MESSAGE), NULL};
}

static Span argument_span(Vm *vm, const Message *message, size_t index) {
    return (Span){message_argument(vm, message, index), NULL};
}

/* The slot or method of the row if the span is just its name. */
static Symbol *span_slot(Vm *vm, const Class *class, Span span) {
    if (span.first && message_cached(vm, span.first) != VALUE_ABSENT) return NULL;
    Message *last = span_unwrap(vm, &span);
    if (!last || last != span.first || message_argument_count(last) ||
        message_cached(vm, last) != VALUE_ABSENT)
        return NULL;
    return class_has_name(vm, class, last->name) ? last->name : NULL;
}

Value span_message(Vm *vm, Span span) {
    if (!span.first || span.first == span.end) return cell_value(message_new_literal(vm, VALUE_NIL));
    if (!span.end) return cell_value(span.first);
    Message *first = message_copy_alone(vm, span.first), *last = first;
    for (Message *message = message_next(vm, span.first); message && message != span.end && vm_spend(vm, 1);
         message = message_next(vm, message)) {
        Message *copy = message_copy_alone(vm, message);
        message_link(last, copy);
        last = copy;
    }
    return cell_value(first);
}

static Tuple *expression_node(Vm *vm, const Class *class, Span span, Value context) {
    Symbol *slot = span_slot(vm, class, span);
    Tuple *node = node_new(vm, OP_SLOT);
    if (slot) {
        tuple_append(vm, node, cell_value(slot));
        return node;
    }
    tuple_set_int(vm, node, NODE_OPERATOR,
                  span_row_names(vm, class, span, node) ? OP_EXPRESSION : OP_CONSTANT);
    tuple_set(vm, node, NODE_MESSAGE, span_message(vm, span));
    tuple_set(vm, node, NODE_CONTEXT, context);
    return node;
}

static const struct {
    const char *name;
    Operator op, mirrored;
} comparisons[] = {
    {"==", OP_EQUAL, OP_EQUAL},
    {"!=", OP_NOT_EQUAL, OP_NOT_EQUAL},
    {"<", OP_LESS, OP_GREATER},
    {"<=", OP_AT_MOST, OP_AT_LEAST},
    {">", OP_GREATER, OP_LESS},
    {">=", OP_AT_LEAST, OP_AT_MOST},
    {"in", OP_IN, OP_EXPRESSION},
    {"beginsWithSeq", OP_PREFIX, OP_EXPRESSION},
    {"isEqualAnyCase", OP_ANY_CASE, OP_EXPRESSION},
    {"contains", OP_CONTAINS, OP_EXPRESSION},
};

/* The message's index in `comparisons`, or the size of that table if it is no comparison. */
static size_t comparison_of(const Message *message) {
    size_t at = message && message->name && message_argument_count(message) == 1 ? 0 : COUNT_OF(comparisons);
    while (at < COUNT_OF(comparisons) && strcmp(message->name->bytes, comparisons[at].name) != 0) at++;
    return at;
}

Operator message_operator(const Message *message) {
    size_t at = comparison_of(message);
    return at < COUNT_OF(comparisons) ? comparisons[at].op : OP_EXPRESSION;
}

/* A node for the span if it is a chain of slots through references, as in `invoice org`; else NULL. */
static Tuple *path_node(Vm *vm, const Class *class, Span span) {
    if (!span_unwrap(vm, &span)) return NULL;
    Tuple *node = NULL;
    for (Message *message = span.first; message != span.end; message = message_next(vm, message)) {
        bool is_name = message->name && !message->arguments && message_cached(vm, message) == VALUE_ABSENT,
             is_last = message_next(vm, message) == span.end;
        Row slot = class && is_name ? layout_find(class_layout(vm, class), message->name) : (Row){0};
        if (!slot.name || (!is_last && !(slot.flags & IS_REFERENCE)) ||
            node_slot_count(node) == MOST_PATH_SLOTS)
            return NULL;
        if (!node) node = node_new(vm, OP_SLOT);
        tuple_append(vm, node, cell_value(slot.name));
        if (!is_last) class = slot_target(vm, class, slot.name);
    }
    node_mark(vm, node, NODE_IS_PATH, true);
    return node;
}

/* A comparison of a slot with another or with a constant, or of a path with a constant. NULL if `subject` is
 * neither, or if the operand uses the row in any other way. */
static Tuple *comparison_node(Vm *vm, const Class *class, Span subject, Operator op, Span operand,
                              Value context) {
    if (op == OP_EXPRESSION) return NULL;
    Symbol *slot = span_slot(vm, class, subject);
    Tuple *node = slot ? node_new(vm, op) : path_node(vm, class, subject);
    if (!node) return NULL;
    Symbol *other = slot && op < OP_IN ? span_slot(vm, class, operand) : NULL;
    if (!other && span_row_names(vm, class, operand, NULL)) return NULL;
    tuple_set_int(vm, node, NODE_OPERATOR, op);
    if (slot) tuple_append(vm, node, cell_value(slot));
    if (other) {
        tuple_append(vm, node, cell_value(other));
        return node;
    }
    tuple_set(vm, node, NODE_MESSAGE, span_message(vm, operand));
    tuple_set(vm, node, NODE_CONTEXT, context);
    return node;
}

static Tuple *test_node(Vm *vm, const Class *class, Span span, Message *joint, Value context) {
    Span left = {span.first, joint};
    size_t at = comparison_of(joint);
    Tuple *node = NULL;
    if (at < COUNT_OF(comparisons)) {
        Span right = argument_span(vm, joint, 0);
        node = comparison_node(vm, class, left, comparisons[at].op, right, context);
        if (!node) node = comparison_node(vm, class, right, comparisons[at].mirrored, left, context);
    } else if (message_is(joint, "isNil", 0)) {
        node = comparison_node(vm, class, left, OP_EQUAL, (Span){0}, context);
    }
    return node ? node : expression_node(vm, class, span, context);
}

static bool is_worth_running_alone(Vm *vm, const Message *last) {
    static const char *const printers[] = {"print", "println", "write", "writeln"};
    for (size_t i = 0; i < COUNT_OF(printers); i++)
        if (message_is(last, printers[i], message_argument_count(last))) return true;
    return message_assigned_name(vm, last) != NULL;
}

/* Refuses a condition of several statements. Only the last would count, so an earlier one nearly always lacks
 * an `and`. */
static bool statements_are_clear(Vm *vm, Span span) {
    Message *last = NULL;
    for (Message *message = span.first; message && message != span.end && vm_spend(vm, 1);
         message = message_next(vm, message)) {
        if (!message_is_end_of_line(message)) {
            last = message;
        } else if (last && !is_worth_running_alone(vm, last)) {
            vm_raise(vm, "this condition has several statements, and only the last would count; join them "
                         "with `and` or `or`");
            return false;
        }
    }
    Symbol *assigned = last == span.first ? message_assigned_name(vm, last) : NULL;
    if (!assigned) return true;
    vm_raise(vm, "a condition cannot assign to '%s'; compare with ==", assigned->bytes);
    return false;
}

/* A part of an expression that waits to be compiled. The right of an `and` or `or` is compiled first, so that
 * the left knows where to jump: to the test that was added last. */
typedef struct {
    Span span;
    int64_t flags, yes, no;
} Task;

enum { TO_LAST_ADDED = -3, TASK_VALUES = 5 };

static void push_task(Vm *vm, Tuple *stack, Task task) {
    Value values[TASK_VALUES] = {task.span.first ? cell_value(task.span.first) : VALUE_NIL,
                                 task.span.end ? cell_value(task.span.end) : VALUE_NIL,
                                 value_fixnum(task.flags), value_fixnum(task.yes), value_fixnum(task.no)};
    for (size_t i = 0; i < TASK_VALUES; i++) tuple_append(vm, stack, values[i]);
}

static Task pop_task(Vm *vm, Tuple *stack, int64_t last_added) {
    size_t at = stack->count - TASK_VALUES;
    Task task = {
        {value_as(tuple_held(stack, at), TAG_MESSAGE), value_as(tuple_held(stack, at + 1), TAG_MESSAGE)},
        tuple_int(stack, at + 2),
        tuple_int(stack, at + 3),
        tuple_int(stack, at + 4)};
    tuple_truncate(vm, stack, at);
    if (task.yes == TO_LAST_ADDED) task.yes = last_added;
    if (task.no == TO_LAST_ADDED) task.no = last_added;
    return task;
}

/* The index of the test that was added last, or VERDICT_ACCEPT if there is none. */
static int64_t last_added(const Tuple *tests) {
    return (int64_t)tuple_count(tests) - 1;
}

static void add_test(Vm *vm, Tuple *tests, Tuple *node, Task task) {
    node_mark(vm, node, task.flags, true);
    tuple_set_int(vm, node, NODE_YES, task.yes);
    tuple_set_int(vm, node, NODE_NO, task.no);
    tuple_append(vm, tests, cell_value(node));
}

/* Splits the task for an `and` or an `or` into the tasks for its two sides. Under a `not`, `and` and `or`
 * trade places. */
static void split_task(Task task, bool is_and, Task *left, Task *right) {
    bool needs_both = is_and != !!(task.flags & NODE_NEGATED);
    if (!needs_both) task.flags &= ~NODE_REQUIRED;
    *left = *right = task;
    *(needs_both ? &left->yes : &left->no) = TO_LAST_ADDED;
}

static bool add_between(Vm *vm, Tuple *tests, const Class *class, Task task, Message *last, Value context) {
    Span subject = {task.span.first, last};
    Tuple *low = comparison_node(vm, class, subject, OP_AT_LEAST, argument_span(vm, last, 0), context);
    Tuple *high = comparison_node(vm, class, subject, OP_AT_MOST, argument_span(vm, last, 1), context);
    if (!low || !high) return false;
    Task left, right;
    split_task(task, true, &left, &right);
    add_test(vm, tests, high, right);
    *(left.yes == TO_LAST_ADDED ? &left.yes : &left.no) = last_added(tests);
    add_test(vm, tests, low, left);
    return true;
}

static bool add_code(Vm *vm, Tuple *run, Task all, Value context, size_t ifs_left);

/* The three parts of a rule's `if` become tests, so that each must give true or false. */
static bool add_if(Vm *vm, Tuple *run, Task task, const Message *choice, Value context, size_t ifs_left) {
    int64_t starts[2];
    for (size_t i = 0; i < 2; i++) {
        Task branch = {argument_span(vm, choice, 1 + i), task.flags & ~NODE_REQUIRED, task.yes, task.no};
        if (!add_code(vm, run, branch, context, ifs_left)) return false;
        starts[i] = last_added(tuple_part(vm, run, RUN_TESTS));
    }
    return add_code(vm, run, (Task){argument_span(vm, choice, 0), 0, starts[0], starts[1]}, context,
                    ifs_left);
}

/* `ifs_left` bounds the recursion. An `if` beyond it is an expression like any other. */
static bool add_code(Vm *vm, Tuple *run, Task all, Value context, size_t ifs_left) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *tests = tuple_part(vm, run, RUN_TESTS), *stack = tuple_new_with_room(vm, (size_t)3 * TASK_VALUES);
    push_task(vm, stack, all);
    while (stack->count > 0 && !vm_faulted(vm) && vm_spend(vm, 10)) {
        Task task = pop_task(vm, stack, last_added(tests)), left, right;
        Message *last = span_unwrap(vm, &task.span), *joint = last == task.span.first ? NULL : last;
        bool is_and = message_is(joint, "and", 1) || message_is(joint, "&&", 1);
        if (is_and || message_is(joint, "or", 1) || message_is(joint, "||", 1)) {
            split_task(task, is_and, &left, &right);
            left.span.end = joint;
            right.span = argument_span(vm, joint, 0);
            push_task(vm, stack, left);
            push_task(vm, stack, right);
        } else if (joint ? message_is(joint, "not", 0) : message_is(last, "not", 1)) {
            Span negated = joint ? (Span){task.span.first, joint} : argument_span(vm, last, 0);
            push_task(vm, stack, (Task){negated, task.flags ^ NODE_NEGATED, task.yes, task.no});
        } else if (ifs_left > 0 && !joint && (message_is(last, "if", 3) || message_is(last, "if", 2))) {
            if (!add_if(vm, run, task, last, context, ifs_left - 1)) return false;
        } else if (!message_is(joint, "between", 2) || !add_between(vm, tests, class, task, joint, context)) {
            if (!joint && !statements_are_clear(vm, task.span)) return false;
            add_test(vm, tests, test_node(vm, class, task.span, joint, context), task);
        }
    }
    return !vm_faulted(vm);
}

bool program_add_filter(Vm *vm, Tuple *run, const Tuple *expression) {
    enum { MOST_NESTED_IFS = 32 };
    const Class *class = class_field(vm, run, RUN_CLASS);
    Value context = tuple_at(vm, expression, EXPRESSION_CONTEXT);
    Span all = whole(vm, expression);
    return comparisons_are_clear(vm, class, all.first) &&
           subjects_are_clear(vm, class, all.first, context, NULL) &&
           add_code(vm, run, (Task){all, NODE_REQUIRED, TO_LAST_ADDED, VERDICT_REJECT}, context,
                    tuple_has(run, RUN_PREPARES_RULE) ? MOST_NESTED_IFS : 0);
}

bool class_declares(Vm *vm, const Class *class, const Symbol *slot) {
    if (layout_find(class_layout(vm, class), slot).name) return true;
    vm_raise(vm, "%s has no slot '%s'", class_name(vm, class), slot->bytes);
    return false;
}

bool request_may_name(Vm *vm, const Class *class, const Symbol *slot) {
    if (!rules_allow_naming(vm, class, slot)) return false;
    if (!rules_bind(vm) || layout_find(class_layout(vm, class), slot).name)
        return class_declares(vm, class, slot);
    rules_refuse_slot(vm, class, text_bytes(slot));
    return false;
}

Tuple *term_of_slot(Vm *vm, const Class *class, Symbol *slot) {
    if (!class_declares(vm, class, slot)) return NULL;
    Tuple *node = node_new(vm, OP_SLOT);
    tuple_append(vm, node, cell_value(slot));
    return node;
}

Tuple *term_of_code(Vm *vm, const Class *class, Message *code, Value context) {
    Span span = {code, NULL};
    if (!comparisons_are_clear(vm, class, span.first) || !subjects_are_clear(vm, class, code, context, NULL))
        return NULL;
    return expression_node(vm, class, span, context);
}

Tuple *order_of_code(Vm *vm, const Class *class, Message *code, Value context) {
    Span span = {code, NULL};
    Message *only = span_unwrap(vm, &span);
    bool descends =
        only == span.first && message_is(only, "descending", 1) && !class_has_name(vm, class, only->name);
    Tuple *term = term_of_code(vm, class, descends ? message_argument(vm, only, 0) : code, context);
    if (term && descends) node_mark(vm, term, NODE_DESCENDS, true);
    return term;
}

Tuple *term_of_path(Vm *vm, const Class *class, const Tuple *names) {
    Tuple *node = node_new(vm, OP_SLOT);
    for (size_t i = 0; i < names->count; i++) {
        Symbol *slot = tuple_name(vm, names, i);
        if (class && !request_may_name(vm, class, slot)) return NULL;
        tuple_append(vm, node, cell_value(slot));
        if (!class || i + 1 == names->count) continue;
        Value type = slot_declared_type(vm, class, slot);
        if ((layout_find(class_layout(vm, class), slot).flags & IS_INVERSE) ||
            (type != VALUE_ABSENT && value_tag(type) != TAG_CLASS && type != BUILTIN(vm, OBJECT))) {
            vm_raise(vm, "a path cannot go on from the slot '%s' of %s, which does not refer to one instance",
                     slot->bytes, class_name(vm, class));
            return NULL;
        }
        class = slot_target(vm, class, slot);
    }
    node_mark(vm, node, NODE_IS_PATH, names->count > 1);
    node_mark(vm, node, NODE_IS_REQUESTED, true);
    return node;
}

Value refuse_constant_key(Vm *vm, Value value) {
    return vm_raise(vm,
                    "this key is %s for every row; give a slot, its name, or an expression that names slots",
                    value_label(vm, value));
}

bool term_set_constant(Vm *vm, const Class *class, Tuple *term, Value value, bool is_order) {
    Symbol *slot = symbol_of(vm, value);
    if (!slot && (is_order || !value_is_numeric(value))) {
        refuse_constant_key(vm, value);
        return false;
    }
    if (slot && vm_is_untrusted(vm) && !layout_find(class_layout(vm, class), slot).name) {
        vm_raise(vm, "this key is text that names no slot of %s",
                 class_name(vm, class)); /* the text may be data */
        return false;
    }
    if (slot && !class_declares(vm, class, slot)) return false;
    tuple_set(vm, term, NODE_MESSAGE, VALUE_NIL);
    tuple_set(vm, term, NODE_OPERAND, value);
    if (slot) {
        tuple_set_int(vm, term, NODE_OPERATOR, OP_SLOT);
        tuple_append(vm, term, cell_value(slot));
    }
    return true;
}

static Tuple *condition_node(Vm *vm, const Class *class, Symbol *slot, Operator op, Value operand) {
    Tuple *node = term_of_slot(vm, class, slot);
    if (!node) return NULL;
    tuple_set_int(vm, node, NODE_OPERATOR, op);
    return comparison_set_operand(vm, class, node, operand) ? node : NULL;
}

bool program_add_condition(Vm *vm, Tuple *run, Symbol *slot, Operator op, Value operand) {
    Tuple *node = condition_node(vm, class_field(vm, run, RUN_CLASS), slot, op, operand),
          *tests = tuple_part(vm, run, RUN_TESTS);
    if (node)
        add_test(vm, tests, node,
                 (Task){.flags = NODE_REQUIRED, .yes = last_added(tests), .no = VERDICT_REJECT});
    return node != NULL;
}

static bool add_requested_test(Vm *vm, Tuple *run, const Tuple *condition, Task task) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *node = term_of_path(vm, class, tuple_part(vm, condition, TEST_PATH));
    if (!node) return false;
    tuple_set(vm, node, NODE_OPERATOR, tuple_held(condition, TEST_OPERATOR));
    if (!comparison_set_operand(vm, class, node, tuple_at(vm, condition, TEST_OPERAND))) return false;
    if (tuple_has(condition, TEST_SPELLINGS))
        comparison_set_spellings(vm, node, value_cell(tuple_held(condition, TEST_SPELLINGS)));
    add_test(vm, tuple_part(vm, run, RUN_TESTS), node, task);
    return true;
}

/* The condition then starts at the test that was added last. MOST_CONDITION_DEPTH bounds the recursion. */
static bool add_tree(Vm *vm, Tuple *run, const Tuple *condition, Task task) {
    Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    ConditionKind kind = (ConditionKind)tuple_int(condition, CONDITION_KIND);
    if (!vm_spend(vm, 10)) return false;
    if (kind == CONDITION_TEST) return add_requested_test(vm, run, condition, task);
    if (kind == CONDITION_ANY) condition = alternatives_join(vm, condition);
    if (kind == CONDITION_NOT) task.flags ^= NODE_NEGATED;
    if (condition->count == CONDITION_PARTS) {
        Tuple *constant = node_new(vm, OP_CONSTANT);
        tuple_set(vm, constant, NODE_OPERAND, value_bool(kind == CONDITION_ALL));
        add_test(vm, tests, constant, task);
        return true;
    }
    Task earlier = task, last = task;
    if (condition->count > CONDITION_PARTS + 1) split_task(task, kind == CONDITION_ALL, &earlier, &last);
    int64_t *onward = earlier.yes == TO_LAST_ADDED ? &earlier.yes : &earlier.no;
    for (size_t at = condition->count; at > CONDITION_PARTS; at--) {
        if (!add_tree(vm, run, tuple_part(vm, condition, at - 1), at == condition->count ? last : earlier))
            return false;
        *onward = last_added(tests);
    }
    return true;
}

bool program_add_tree(Vm *vm, Tuple *run, const Tuple *condition) {
    return add_tree(vm, run, condition,
                    (Task){.flags = NODE_REQUIRED,
                           .yes = last_added(tuple_part(vm, run, RUN_TESTS)),
                           .no = VERDICT_REJECT});
}

/* Puts a test for each pair of slot and value in the place of the test at `*at`, joined by `and`. */
static bool expand_pairs(Vm *vm, Tuple *run, size_t *at, const Tuple *pairs) {
    Tuple *tests = tuple_part(vm, run, RUN_TESTS), *before = tuple_copy(vm, tests),
          *replaced = tuple_part(vm, tests, *at);
    Task task = {.flags = tuple_int(replaced, NODE_FLAGS) & ~NODE_REACHED,
                 .yes = tuple_int(replaced, NODE_YES),
                 .no = tuple_int(replaced, NODE_NO)},
         left, right;
    split_task(task, true, &left, &right);
    int64_t *onward = left.yes == TO_LAST_ADDED ? &left.yes : &left.no;
    tuple_truncate(vm, tests, *at);
    for (size_t i = pairs->count; i > 0; i -= 2) {
        Tuple *node = condition_node(vm, class_field(vm, run, RUN_CLASS), tuple_name(vm, pairs, i - 2),
                                     OP_EQUAL, tuple_at(vm, pairs, i - 1));
        if (!node) return false;
        *onward = last_added(tests);
        add_test(vm, tests, node, i == pairs->count ? right : left);
        node_mark(vm, node, NODE_REACHED, true);
    }
    int64_t place = (int64_t)*at, shift = last_added(tests) - place;
    for (size_t i = *at + 1; i < before->count; i++) {
        Tuple *test = tuple_part(vm, before, i);
        for (size_t jump = NODE_YES; jump <= NODE_NO; jump++)
            if (tuple_int(test, jump) >= place) tuple_set_int(vm, test, jump, tuple_int(test, jump) + shift);
        tuple_append(vm, tests, cell_value(test));
    }
    *at += (size_t)shift;
    return true;
}

static bool is_written_nil(Vm *vm, const Message *code) {
    return code && !message_next(vm, code) &&
           (message_is(code, "nil", 0) || message_cached(vm, code) == VALUE_NIL);
}

bool program_set_operand(Vm *vm, Tuple *run, size_t *at, Value operand) {
    Tuple *test = tuple_part(vm, tuple_part(vm, run, RUN_TESTS), *at);
    if (operand == VALUE_NIL && tuple_has(run, RUN_PREPARES_RULE) && operator_compares(node_operator(test)) &&
        !is_written_nil(vm, value_as(tuple_at(vm, test, NODE_MESSAGE), TAG_MESSAGE))) {
        vm_raise(vm, "the value for the slot '%s' has come out nil, which would equal every slot that is nil",
                 path_label(vm, test));
        return false;
    }
    if (node_operator(test) != OP_CONSTANT)
        return comparison_set_operand(vm, class_field(vm, run, RUN_CLASS), test, operand);
    /* In a rule, only a Map that the rule has made stands for tests. */
    bool is_pairs = value_tag(operand) == TAG_MAP;
    if (tuple_has(run, RUN_PREPARES_RULE) &&
        (!is_pairs || map_size(vm, value_cell(operand)) == 0 || claims_are_demanded(vm, operand))) {
        if (!rule_takes_answer(vm, operand)) return false;
        operand = value_bool(value_is_true(operand));
    }
    if (is_pairs) {
        Tuple *pairs = tuple_new(vm, 0);
        if (!keywords_from_map(vm, pairs, value_cell(operand))) return false;
        if (pairs->count > 0) return expand_pairs(vm, run, at, pairs);
        operand = VALUE_TRUE;
    }
    if (operand != VALUE_TRUE && value_is_true(operand)) {
        vm_raise(vm,
                 "this condition is %s for every row; test the slots of %s, as in where(age > 3), or give a "
                 "Map of their values",
                 value_label(vm, operand), class_name(vm, class_field(vm, run, RUN_CLASS)));
        return false;
    }
    tuple_set(vm, test, NODE_OPERAND, operand);
    tuple_set(vm, test, NODE_MESSAGE, VALUE_NIL);
    return true;
}
