/* Expressions to tests. `and`, `or` and `not` become jumps between tests, so that a comparison means the same
 * wherever it stands, and the same with an index as without. */
#include "core/class/code_walk.h"
#include "core/query/parts.h"
#include "core/types/sequence.h"

/* The messages of a chain from `first` up to but not including `end`. */
typedef struct {
    Message *first, *end;
} Span;

static Tuple *node_new(Vm *vm, Operator op) {
    Tuple *node = tuple_new(vm, NODE_SLOTS + 1);
    tuple_truncate(vm, node, NODE_SLOTS);
    tuple_set_int(vm, node, NODE_OPERATOR, op);
    return node;
}

static bool is_row_name(Vm *vm, const Layout *layout, const Message *message) {
    if (!message->name || message->name == SYMBOL(vm, self) || message_cached(vm, message) != VALUE_ABSENT)
        return false;
    return message->name == SYMBOL(vm, thisRow) || layout_find(layout, message->name).name;
}

/* Appends the names by which the span refers to the row, and gives how many. `names` may be NULL. */
static size_t collect_slots(Vm *vm, const Layout *layout, Span span, Tuple *names) {
    size_t count = 0;
    CodeWalk walk = code_walk_start(vm, span.first, span.end);
    while (code_walk_next(&walk)) {
        if (!walk.is_first || !is_row_name(vm, layout, walk.message)) continue;
        count++;
        if (!tuple_contains(vm, names, cell_value(walk.message->name)))
            tuple_append(vm, names, cell_value(walk.message->name));
    }
    return count;
}

static Span whole(Vm *vm, const Tuple *expression) {
    return (Span){value_as(tuple_at(vm, expression, EXPRESSION_MESSAGE), TAG_MESSAGE), NULL};
}

bool expression_is_clear(Vm *vm, const Class *class, const Tuple *expression) {
    Locals *locals = value_as(tuple_at(vm, expression, EXPRESSION_CONTEXT), TAG_LOCALS);
    if (!locals) return true;
    Tuple *names = tuple_new(vm, 0);
    collect_slots(vm, class_layout(vm, class), whole(vm, expression), names);
    for (; locals && vm_spend(vm, 1); locals = value_as(vm_resolve(vm, locals->outer), TAG_LOCALS)) {
        /* The row of a query around this one is no variable of the caller's. */
        if (object_get(vm, &locals->object, SYMBOL(vm, thisRow)) != VALUE_ABSENT) continue;
        for (size_t i = 0; i < tuple_count(names); i++) {
            Symbol *name = tuple_name(vm, names, i);
            if (object_get(vm, &locals->object, name) == VALUE_ABSENT) continue;
            vm_raise(vm, "in this query '%s' is both a slot of %s and a local variable; rename the variable",
                     name->bytes, class_name(vm, class));
            return false;
        }
    }
    return true;
}

/* A span's last message, and whether it holds several statements. Ends of lines around it are cut off. */
static Message *trim(Vm *vm, Span *span, bool *has_statements) {
    while (span->first != span->end && message_is_end_of_line(span->first) && vm_spend(vm, 1))
        span->first = message_next(vm, span->first);
    Message *last = NULL;
    bool broken = *has_statements = false;
    for (Message *message = span->first; message != span->end && message && vm_spend(vm, 1);
         message = message_next(vm, message)) {
        if (message_is_end_of_line(message)) {
            broken = true;
            continue;
        }
        *has_statements |= broken;
        last = message;
    }
    if (last) span->end = message_next(vm, last);
    return last;
}

static Span argument_span(Vm *vm, const Message *message, size_t index) {
    return (Span){message_argument(vm, message, index), NULL};
}

/* The slot if the span is just its name. */
static Symbol *span_slot(Vm *vm, const Layout *layout, Span span) {
    bool has_statements;
    Message *last = trim(vm, &span, &has_statements);
    if (!last || last != span.first || message_argument_count(last) ||
        message_cached(vm, last) != VALUE_ABSENT)
        return NULL;
    return layout_find(layout, last->name).name;
}

/* The span as a chain that can be evaluated. A copy shares the arguments. */
static Value span_message(Vm *vm, Span span) {
    if (!span.first) return cell_value(message_new_literal(vm, VALUE_NIL));
    if (!span.end) return cell_value(span.first);
    Value first = VALUE_NIL, *link = &first;
    for (Message *message = span.first; message && message != span.end && vm_spend(vm, 1);
         message = message_next(vm, message)) {
        Message *copy = message_new(vm, message->name);
        copy->arguments = message->arguments ? heap_copy(vm, message->arguments) : NULL;
        copy->cached = message->cached;
        copy->label = message->label;
        copy->line = message->line;
        copy->column = message->column;
        *link = cell_value(copy);
        link = &copy->next;
    }
    return first;
}

static Tuple *expression_node(Vm *vm, const Layout *layout, Span span, Value context) {
    Symbol *slot = span_slot(vm, layout, span);
    Tuple *node = node_new(vm, OP_SLOT);
    if (slot) {
        tuple_append(vm, node, cell_value(slot));
        return node;
    }
    tuple_set_int(vm, node, NODE_OPERATOR,
                  collect_slots(vm, layout, span, node) ? OP_EXPRESSION : OP_CONSTANT);
    tuple_set(vm, node, NODE_MESSAGE, span_message(vm, span));
    tuple_set(vm, node, NODE_CONTEXT, context);
    return node;
}

static const struct {
    const char *name;
    Operator op, mirrored;
} comparisons[] = {
    {"==", OP_EQUAL, OP_EQUAL},   {"!=", OP_NOT_EQUAL, OP_NOT_EQUAL},
    {"<", OP_LESS, OP_GREATER},   {"<=", OP_AT_MOST, OP_AT_LEAST},
    {">", OP_GREATER, OP_LESS},   {">=", OP_AT_LEAST, OP_AT_MOST},
    {"in", OP_IN, OP_EXPRESSION}, {"beginsWithSeq", OP_PREFIX, OP_EXPRESSION},
};

/* NULL unless `slot` is one and the operand is another or has nothing to do with the row. */
static Tuple *comparison_node(Vm *vm, const Layout *layout, Symbol *slot, Operator op, Span operand,
                              Value context) {
    if (!slot || op == OP_EXPRESSION) return NULL;
    Symbol *other = op < OP_IN ? span_slot(vm, layout, operand) : NULL;
    if (!other && collect_slots(vm, layout, operand, NULL)) return NULL;
    Tuple *node = node_new(vm, op);
    tuple_append(vm, node, cell_value(slot));
    if (other) {
        tuple_append(vm, node, cell_value(other));
        return node;
    }
    tuple_set(vm, node, NODE_MESSAGE, span_message(vm, operand));
    tuple_set(vm, node, NODE_CONTEXT, context);
    return node;
}

static Tuple *test_node(Vm *vm, const Layout *layout, Span span, Message *last, Value context) {
    Span left = {span.first, last};
    for (size_t i = 0; last && last != span.first && i < COUNT_OF(comparisons); i++) {
        if (!message_is(last, comparisons[i].name, 1)) continue;
        Span right = argument_span(vm, last, 0);
        Tuple *node =
            comparison_node(vm, layout, span_slot(vm, layout, left), comparisons[i].op, right, context);
        if (!node)
            node = comparison_node(vm, layout, span_slot(vm, layout, right), comparisons[i].mirrored, left,
                                   context);
        if (node) return node;
    }
    return expression_node(vm, layout, span, context);
}

/* A part of an expression that waits to be compiled. The right of an `and` or `or` is compiled before its
 * left, which so knows where to jump: to the test that was added last. */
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

/* With no test yet, that is VERDICT_ACCEPT. */
static int64_t last_added(const Tuple *tests) {
    return (int64_t)tuple_count(tests) - 1;
}

static void add_test(Vm *vm, Tuple *tests, Tuple *node, Task task) {
    tuple_set_int(vm, node, NODE_FLAGS, task.flags);
    tuple_set_int(vm, node, NODE_YES, task.yes);
    tuple_set_int(vm, node, NODE_NO, task.no);
    tuple_append(vm, tests, cell_value(node));
}

/* Under a `not`, `and` and `or` trade places. Gives the left and right of a task that joins two. */
static void split_task(Task task, bool is_and, Task *left, Task *right) {
    bool needs_both = is_and != !!(task.flags & NODE_NEGATED);
    if (!needs_both) task.flags &= ~NODE_REQUIRED;
    *left = *right = task;
    *(needs_both ? &left->yes : &left->no) = TO_LAST_ADDED;
}

static bool add_between(Vm *vm, Tuple *tests, const Layout *layout, Task task, Message *last, Value context) {
    Symbol *slot = span_slot(vm, layout, (Span){task.span.first, last});
    Tuple *low = comparison_node(vm, layout, slot, OP_AT_LEAST, argument_span(vm, last, 0), context);
    Tuple *high = comparison_node(vm, layout, slot, OP_AT_MOST, argument_span(vm, last, 1), context);
    if (!low || !high) return false;
    Task left, right;
    split_task(task, true, &left, &right);
    add_test(vm, tests, high, right);
    *(left.yes == TO_LAST_ADDED ? &left.yes : &left.no) = last_added(tests);
    add_test(vm, tests, low, left);
    return true;
}

void program_add_filter(Vm *vm, Tuple *run, const Tuple *expression) {
    Layout *layout = class_layout(vm, class_field(vm, run, RUN_CLASS));
    Value context = tuple_at(vm, expression, EXPRESSION_CONTEXT);
    Tuple *tests = tuple_part(vm, run, RUN_TESTS), *stack = tuple_new(vm, 0);
    push_task(vm, stack, (Task){whole(vm, expression), NODE_REQUIRED, TO_LAST_ADDED, VERDICT_REJECT});
    while (stack->count > 0 && !vm_faulted(vm) && vm_spend(vm, 10)) {
        Task task = pop_task(vm, stack, last_added(tests)), left, right;
        bool has_statements;
        Message *last = trim(vm, &task.span, &has_statements);
        if (has_statements) last = NULL;
        Message *joint = last == task.span.first ? NULL : last;
        bool is_and = message_is(joint, "and", 1) || message_is(joint, "&&", 1);
        if (is_and || message_is(joint, "or", 1) || message_is(joint, "||", 1)) {
            split_task(task, is_and, &left, &right);
            left.span.end = joint;
            right.span = argument_span(vm, joint, 0);
            push_task(vm, stack, left);
            push_task(vm, stack, right);
        } else if (message_is(joint, "not", 0)) {
            push_task(vm, stack,
                      (Task){{task.span.first, joint}, task.flags ^ NODE_NEGATED, task.yes, task.no});
        } else if (!joint && message_is(last, "", 1)) {
            push_task(vm, stack, (Task){argument_span(vm, last, 0), task.flags, task.yes, task.no});
        } else if (!message_is(joint, "between", 2) ||
                   !add_between(vm, tests, layout, task, joint, context)) {
            add_test(vm, tests, test_node(vm, layout, task.span, last, context), task);
        }
    }
}

Tuple *term_of_slot(Vm *vm, const Class *class, Symbol *slot) {
    if (!layout_find(class_layout(vm, class), slot).name) {
        vm_raise(vm, "%s has no slot '%s'", class_name(vm, class), slot->bytes);
        return NULL;
    }
    Tuple *node = node_new(vm, OP_SLOT);
    tuple_append(vm, node, cell_value(slot));
    return node;
}

Tuple *term_of_expression(Vm *vm, const Class *class, const Tuple *expression) {
    Span span = whole(vm, expression);
    Symbol *named = message_literal_name(vm, span.first);
    if (named) return term_of_slot(vm, class, named);
    return expression_node(vm, class_layout(vm, class), span, tuple_at(vm, expression, EXPRESSION_CONTEXT));
}

bool program_add_condition(Vm *vm, Tuple *run, Symbol *slot, Operator op, Value operand) {
    Tuple *node = term_of_slot(vm, class_field(vm, run, RUN_CLASS), slot),
          *tests = tuple_part(vm, run, RUN_TESTS);
    if (!node) return false;
    tuple_set_int(vm, node, NODE_OPERATOR, op);
    add_test(vm, tests, node, (Task){.flags = NODE_REQUIRED, .yes = last_added(tests), .no = VERDICT_REJECT});
    return node_set_operand(vm, node, operand);
}

bool value_is_keyed(Value value) {
    Tag tag = value_tag(value);
    if (tag == TAG_BUFFER) return sequence_is_text(value);
    return !value_is_object(value) || tag == TAG_OBJECT || tag == TAG_INSTANCE || tag == TAG_CLASS ||
           tag == TAG_DATE;
}

/* The operand of `in` becomes a SortedMap of keys if it can, or else a copy of the List. */
static Value members_of(Vm *vm, List *list) {
    Map *keys = sorted_map_new(vm);
    for (size_t i = 0; i < list_size(list) && vm_spend(vm, 4); i++) {
        Value item = list_at(vm, list, i);
        if (!value_is_keyed(item)) return cell_value(list);
        KeyBuilder key;
        key_init(&key, vm);
        column_add(&key, item);
        map_put_encoded(vm, keys, key_bytes(&key), item);
    }
    return cell_value(keys);
}

bool node_set_operand(Vm *vm, Tuple *node, Value operand) {
    Operator op = node_operator(node);
    if ((op == OP_IN && value_tag(operand) != TAG_LIST) || (op == OP_PREFIX && !value_is_sequence(operand))) {
        vm_raise(vm, "the slot '%s' can be tested %s, not %s", tuple_name(vm, node, NODE_SLOTS)->bytes,
                 op == OP_IN ? "with `in` only against a List" : "for a prefix only against text or bytes",
                 value_label(vm, operand));
        return false;
    }
    tuple_set(vm, node, NODE_OPERAND, op == OP_IN ? members_of(vm, value_cell(operand)) : operand);
    tuple_set(vm, node, NODE_MESSAGE, VALUE_NIL);
    return true;
}

static bool same_kind(Value left, Value right) {
    KeyKind kinds[] = {key_kind(left), key_kind(right)};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i] == KEY_TRUE) kinds[i] = KEY_FALSE;
    return kinds[0] == kinds[1] && (kinds[0] != KEY_REFERENCE || value_tag(left) == value_tag(right));
}

static bool is_member(Vm *vm, Value value, Value members) {
    List *list = value_as(members, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list) && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, list, i);
        if (same_kind(value, item) && value_equal(vm, value, item)) return true;
    }
    if (value_tag(members) != TAG_MAP) return false;
    KeyBuilder key;
    key_init(&key, vm);
    column_add(&key, value);
    return map_at_encoded(vm, value_cell(members), key_bytes(&key)) != VALUE_ABSENT;
}

static bool begins_with(Value value, Value start) {
    if (!value_is_sequence(value) || !value_is_sequence(start)) return false;
    Bytes all = sequence_bytes(value), first = sequence_bytes(start);
    return all.size >= first.size && bytes_compare((Bytes){all.data, first.size}, first) == 0;
}

bool values_compare_as(Vm *vm, Operator op, Value value, Value operand) {
    if (op == OP_IN) return is_member(vm, value, operand);
    bool are_small = value_is_fixnum(value & operand);
    if (!are_small && !same_kind(value, operand)) return op == OP_NOT_EQUAL;
    if (op == OP_PREFIX) return begins_with(value, operand);
    int order = are_small ? ((int64_t)value > (int64_t)operand) - ((int64_t)value < (int64_t)operand)
                          : value_compare(vm, value, operand);
    switch (op) {
    case OP_EQUAL: return order == 0;
    case OP_NOT_EQUAL: return order != 0;
    case OP_LESS: return order < 0;
    case OP_AT_MOST: return order <= 0;
    case OP_GREATER: return order > 0;
    default: return order >= 0;
    }
}
