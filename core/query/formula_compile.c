/* Turns a test or a term into a formula. A query cannot write, so the caller's variables are constants. */
#include "core/eval/block.h"
#include "core/query/formula.h"

enum { NO_STEP = -1 };

typedef struct {
    Vm *vm;
    Tuple *run;
    const Tuple *node;
    Value scope; /* like that in which the general path evaluates the node, without the row's names */
    ColumnSet columns;
    size_t count, depth;
    Step steps[MOST_STEPS];
} Compiler;

/* The steps are not traced, so the run holds each cell that they refer to. */
static int add_step(Compiler *compiler, Step step) {
    if (compiler->count == MOST_STEPS) return NO_STEP;
    if (step.value && value_is_cell(step.value))
        tuple_append(compiler->vm, tuple_part(compiler->vm, compiler->run, RUN_SCAN_CELLS), step.value);
    compiler->steps[compiler->count] = step;
    return (int)compiler->count++;
}

static int add_constant(Compiler *compiler, Value value) {
    return add_step(compiler, (Step){.kind = STEP_CONSTANT, .value = value});
}

/* The number of the slot's column, which is added if it is new; NO_STEP if there are too many. */
static int column_of(Compiler *compiler, Symbol *name) {
    Tuple *names = tuple_part(compiler->vm, compiler->run, RUN_SCAN_COLUMNS);
    size_t column = 0;
    while (column < names->count && tuple_held(names, column) != cell_value(name)) column++;
    if (column == MOST_COLUMNS) return NO_STEP;
    if (column == names->count) tuple_append(compiler->vm, names, cell_value(name));
    compiler->columns |= (ColumnSet)1 << column;
    return (int)column;
}

static int add_column(Compiler *compiler, Symbol *name) {
    uint8_t column = (uint8_t)column_of(compiler, name);
    return add_step(compiler, (Step){.kind = STEP_COLUMN, .operands = {column}, .is_of_row = true});
}

static bool is_row_name(const Compiler *compiler, const Symbol *name) {
    for (size_t i = 0; i < node_slot_count(compiler->node); i++)
        if (tuple_name(compiler->vm, compiler->node, NODE_SLOTS + i) == name) return true;
    return false;
}

static int add_chain(Compiler *compiler, const Message *first);

/* Adds `step`, whose operands are `first` and then the message's arguments from `skipped` on. */
static int add_with_arguments(Compiler *compiler, Step step, int first, const Message *message,
                              size_t skipped) {
    size_t count = 1 + message_argument_count(message) - skipped;
    if (count > MOST_OPERANDS) return NO_STEP;
    for (; step.count < count; step.count++) {
        int operand =
            step.count == 0
                ? first
                : add_chain(compiler, message_argument(compiler->vm, message, skipped + step.count - 1));
        if (operand == NO_STEP) return NO_STEP;
        step.operands[step.count] = (uint8_t)operand;
        step.is_of_row |= compiler->steps[operand].is_of_row;
    }
    return add_step(compiler, step);
}

static bool is_data(Value slot) {
    return slot != VALUE_ABSENT &&
           !(value_is_object(slot) && (((const Cell *)value_cell(slot))->flags & CELL_ACTIVE));
}

static int add_send(Compiler *compiler, int receiver, const Message *message) {
    static const struct {
        const char *name;
        size_t arguments;
        StepKind kind;
    } branches[] = {
        {"and", 1, STEP_AND}, {"or", 1, STEP_OR}, {"not", 0, STEP_NOT}, {"ifNilEval", 1, STEP_IF_NIL}};
    const Step *target = &compiler->steps[receiver];
    if (target->kind == STEP_CONSTANT && message_argument_count(message) == 0) {
        Value slot = vm_lookup(compiler->vm, &(Value){target->value}, message->name, NULL);
        if (is_data(slot)) return add_constant(compiler, slot);
    }
    Step step = {.kind = STEP_SEND, .value = cell_value(message->name)};
    for (size_t i = 0; i < COUNT_OF(branches); i++)
        if (message_is(message, branches[i].name, branches[i].arguments)) step.kind = branches[i].kind;
    int pure_method = step.kind == STEP_SEND ? pure_method_named(message->name) : 0;
    step.pure_method = (uint8_t)pure_method;
    return pure_method < 0 ? NO_STEP : add_with_arguments(compiler, step, receiver, message, 0);
}

/* The first message of a chain is sent to the context. */
static int add_start(Compiler *compiler, const Message *message) {
    Vm *vm = compiler->vm;
    size_t arguments = message_argument_count(message);
    if (is_row_name(compiler, message->name))
        return arguments == 0 ? add_column(compiler, message->name) : NO_STEP;
    Value receiver = compiler->scope, slot = vm_lookup(vm, &receiver, message->name, NULL);
    if (is_data(slot)) return arguments == 0 ? add_constant(compiler, slot) : NO_STEP;
    if (!method_is_built_in(slot, message->name)) return NO_STEP;
    if (message_is(message, "self", 0)) return add_constant(compiler, context_self(vm, receiver));
    if (message_is(message, "-", 1)) {
        int context = add_constant(compiler, receiver);
        return context == NO_STEP ? NO_STEP : add_send(compiler, context, message);
    }
    bool is_if = message_is(message, "if", 3), is_parenthesis = message_is(message, "", 1);
    if (!is_if && !is_parenthesis && !message_is(message, "not", 1)) return NO_STEP;
    int first = add_chain(compiler, message_argument(vm, message, 0));
    if (is_parenthesis) return first;
    Step step = {.kind = is_if ? STEP_IF : STEP_NOT,
                 .value = cell_value(is_if ? symbol_named(vm, "asBoolean") : message->name)};
    return add_with_arguments(compiler, step, first, message, 1);
}

static int add_chain(Compiler *compiler, const Message *first) {
    Vm *vm = compiler->vm;
    Span span = {(Message *)first, NULL};
    if (compiler->depth == MOST_STEPS || !span_trim(vm, &span)) return NO_STEP;
    compiler->depth++;
    Value literal = message_constant(vm, span.first);
    bool is_plain = span.first->name && message_cached(vm, span.first) == VALUE_ABSENT;
    int step = literal != VALUE_ABSENT ? add_constant(compiler, literal)
               : is_plain              ? add_start(compiler, span.first)
                                       : NO_STEP;
    for (const Message *message = message_next(vm, span.first);
         step != NO_STEP && message && message != span.end; message = message_next(vm, message))
        step = message->name && message_cached(vm, message) == VALUE_ABSENT
                   ? add_send(compiler, step, message)
                   : NO_STEP;
    compiler->depth--;
    return step;
}

static int add_node(Compiler *compiler) {
    Vm *vm = compiler->vm;
    const Tuple *node = compiler->node;
    const Layout *layout = class_layout(vm, class_field(vm, compiler->run, RUN_CLASS));
    static const uint8_t orders[OP_MENTIONS + 1] = {[OP_EQUAL] = 2,   [OP_NOT_EQUAL] = 5, [OP_LESS] = 1,
                                                    [OP_AT_MOST] = 3, [OP_GREATER] = 4,   [OP_AT_LEAST] = 6};
    Step comparison = {.kind = STEP_COMPARISON,
                       .orders = orders[node_operator(node)],
                       .value = tuple_held(node, NODE_OPERAND),
                       .is_of_row = true};
    if (node_is(node, NODE_IS_PATH)) return NO_STEP;
    for (size_t i = 0; i < node_slot_count(node); i++) {
        Row slot = layout_find(layout, tuple_name(vm, node, NODE_SLOTS + i));
        int column = slot.name && !(slot.flags & IS_COMPUTED) ? column_of(compiler, slot.name) : NO_STEP;
        if (column == NO_STEP) return NO_STEP;
        if (i < 2) comparison.operands[comparison.count++] = (uint8_t)column;
    }
    switch (node_operator(node)) {
    case OP_RAISE:
    case OP_JUDGE: return NO_STEP;
    /* A rule takes only true for true (rule_takes_answer). */
    case OP_SLOT:
        return node_is(node, NODE_IS_RULE) ? NO_STEP : add_column(compiler, tuple_name(vm, node, NODE_SLOTS));
    case OP_CONSTANT: return add_constant(compiler, tuple_held(node, NODE_OPERAND));
    case OP_EXPRESSION:
        compiler->scope = cell_value(locals_new(vm, tuple_at(vm, node, NODE_CONTEXT)));
        return add_chain(compiler, value_as(tuple_at(vm, node, NODE_MESSAGE), TAG_MESSAGE));
    default: return add_step(compiler, comparison);
    }
}

void formula_compile(Vm *vm, Tuple *run, Tuple *node) {
    Compiler compiler;
    memset(&compiler, 0, offsetof(Compiler, steps));
    compiler.vm = vm;
    compiler.run = run;
    compiler.node = node;
    int result = add_node(&compiler);
    if (result == NO_STEP) return;
    size_t count = (size_t)result + 1;
    Value scratch = scratch_new(vm, sizeof(Formula) + count * sizeof(Step));
    Formula *formula = scratch_memory(scratch);
    formula->columns = compiler.columns;
    formula->count = (uint32_t)count;
    memcpy(formula->steps, compiler.steps, count * sizeof(Step));
    tuple_set(vm, node, NODE_FORMULA, scratch);
}
