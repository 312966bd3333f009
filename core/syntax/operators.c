/* Rewrites a flat chain of messages by operator precedence. */
#include "core/syntax/operators.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/syntax/lexer.h"
#include "core/syntax/printer.h"
#include "core/types/sequence.h"

static const struct {
    char name[7];
    int8_t level;
} standard_levels[] = {
    {"?", 0},    {"@", 0},   {"@@", 0},  {"**", 1},      {"%", 2},   {"*", 2},    {"/", 2},   {"+", 3},
    {"-", 3},    {"<<", 4},  {">>", 4},  {"<", 5},       {"<=", 5},  {">", 5},    {">=", 5},  {"!=", 6},
    {"==", 6},   {"&", 7},   {"^", 8},   {"|", 9},       {"&&", 10}, {"and", 10}, {"||", 11}, {"or", 11},
    {"..", 12},  {"%=", 13}, {"&=", 13}, {"*=", 13},     {"+=", 13}, {"-=", 13},  {"/=", 13}, {"<<=", 13},
    {">>=", 13}, {"^=", 13}, {"|=", 13}, {"return", 14},
};

static const struct {
    const char *name, *message;
} standard_assignments[] = {{":=", "setSlot"}, {"=", "updateSlot"}, {"::=", "newSlot"}};

/* Only the end of an expression closes an assignment's value. */
enum { LEVEL_ASSIGNMENT = OPERATOR_LEVELS, LEVEL_CHAIN };

/* The chain being gathered as the last argument of `owner`; at the bottom, the chain itself. */
typedef struct Operand {
    Message *owner;
    Message *sign; /* the operator as it was written */
    Message *head, *last;
    int level;
} Operand;

static bool is_named(Bytes name, const char *word) {
    return name.size && name.data[0] == word[0] && bytes_compare(name, bytes_of(word)) == 0;
}

Map *standard_operators_new(Vm *vm) {
    Map *map = map_new(vm);
    for (size_t i = 0; i < COUNT_OF(standard_levels); i++)
        map_put_text(vm, map, bytes_of(standard_levels[i].name), value_fixnum(standard_levels[i].level));
    return map;
}

Map *standard_assignments_new(Vm *vm) {
    Map *map = map_new(vm);
    for (size_t i = 0; i < COUNT_OF(standard_assignments); i++)
        map_put_text(vm, map, bytes_of(standard_assignments[i].name),
                     text_new(vm, bytes_of(standard_assignments[i].message)));
    return map;
}

const char *standard_assignment_for(Bytes message_name) {
    for (size_t i = 0; i < COUNT_OF(standard_assignments); i++)
        if (is_named(message_name, standard_assignments[i].message)) return standard_assignments[i].name;
    return is_named(message_name, "setSlotWithType") ? ":=" : NULL;
}

void operators_init(Operators *operators, Vm *vm) {
    Object *table = vm->builtins[BUILTIN_OPERATOR_TABLE];
    *operators = (Operators){
        .vm = vm,
        .levels = value_as(object_get(vm, table, SYMBOL(vm, operators)), TAG_MAP),
        .assignments = value_as(object_get(vm, table, SYMBOL(vm, assignOperators)), TAG_MAP),
    };
}

void operators_deinit(Operators *operators) {
    array_deinit(&operators->operands);
}

/* An invalid entry in the table is ignored. Raising would make all source fail to parse, even source that
 * repairs the entry. */
int operators_level(const Operators *operators, Bytes name) {
    if (operators->levels) {
        Value entry = map_at_text(operators->vm, operators->levels, name);
        int64_t level;
        bool valid = value_is_number(entry) && number_as_integer(entry, &level) && level >= 0 &&
                     level < OPERATOR_LEVELS;
        return valid ? (int)level : NOT_AN_OPERATOR;
    }
    if (name.size == 0 || name.size >= sizeof standard_levels[0].name) return NOT_AN_OPERATOR;
    for (size_t i = 0; i < COUNT_OF(standard_levels); i++)
        if (standard_levels[i].name[0] == name.data[0] && is_named(name, standard_levels[i].name))
            return standard_levels[i].level;
    return NOT_AN_OPERATOR;
}

/* The name of the message that this operator becomes; NULL unless it assigns. */
static Symbol *assignment_message(const Operators *operators, Bytes name) {
    Vm *vm = operators->vm;
    if (operators->assignments) return symbol_of(vm, map_at_text(vm, operators->assignments, name));
    for (size_t i = 0; i < COUNT_OF(standard_assignments); i++)
        if (is_named(name, standard_assignments[i].name))
            return symbol_intern(vm, bytes_of(standard_assignments[i].message));
    return NULL;
}

bool operators_is_binary(const Operators *operators, Bytes name) {
    enum { FIRST_BINARY_LEVEL = 1, LAST_BINARY_LEVEL = 13 };
    int level = operators_level(operators, name);
    return level >= FIRST_BINARY_LEVEL && level <= LAST_BINARY_LEVEL;
}

bool operators_is_assignment(const Operators *operators, Bytes name) {
    return assignment_message(operators, name) != NULL;
}

static Operand *innermost(Operators *operators) {
    return &operators->operands.items[operators->operands.count - 1];
}

static void open_operand(Operators *operators, Message *owner, Message *sign, int level) {
    vm_array_append(&operators->operands, (Operand){.owner = owner, .sign = sign, .level = level});
}

static void attach(Operators *operators, Message *message) {
    Operand *operand = innermost(operators);
    if (operand->last)
        message_link(operand->last, message);
    else
        operand->head = message;
    operand->last = message;
}

static Message *message_beside(Vm *vm, Symbol *name, const Message *place) {
    Message *message = message_new(vm, name);
    message->label = place->label;
    message->line = place->line;
    message->column = place->column;
    return message;
}

/* Parentheses after an operator only group, so `a *(b) c` is `a *((b) c)`. */
static void start_operand(Operators *operators, Message *owner, Message *sign, int level) {
    open_operand(operators, owner, sign, level);
    if (!message_argument_count(sign)) return;
    Message *group = message_beside(operators->vm, symbol_intern(operators->vm, bytes_of("")), sign);
    group->arguments = sign->arguments;
    sign->arguments = NULL;
    attach(operators, group);
}

static bool fail_at(SyntaxError *error, const Message *sign, const char *complaint) {
    return syntax_fail(error, sign->line, sign->column, "'%s' %s",
                       text_size(sign->name) <= 32 ? sign->name->bytes : "this operator", complaint);
}

static bool close_operand(Operators *operators, SyntaxError *error) {
    Operand operand = operators->operands.items[--operators->operands.count];
    Message *value = operand.head;
    if (!value)
        return operand.level != LEVEL_ASSIGNMENT ||
               fail_at(error, operand.sign, "must be followed by a value, on the same line");
    if (value == operand.last && !message_name(value).size && message_argument_count(value) == 1)
        value = message_argument(operators->vm, value, 0);
    message_append_argument(operators->vm, operand.owner, value);
    return true;
}

static bool close_expression(Operators *operators, SyntaxError *error) {
    while (operators->operands.count > 1)
        if (!close_operand(operators, error)) return false;
    return true;
}

static bool place_assignment(Operators *operators, Message *sign, Symbol *sent, SyntaxError *error) {
    Vm *vm = operators->vm;
    /* In `Number + := ...` the operator before is the name of the slot. */
    if (!innermost(operators)->last && innermost(operators)->level < LEVEL_ASSIGNMENT)
        operators->operands.count--;
    Message *target = innermost(operators)->last;
    /* `a + b + = c` is refused: it is a typing error, and its tree could not be printed as source. */
    const Message *before = target ? value_as(target->previous, TAG_MESSAGE) : NULL;
    bool follows_operation = before && operators_level(operators, message_name(before)) != NOT_AN_OPERATOR;
    if (!target || !target->name || message_is_end_of_line(target) || follows_operation)
        return fail_at(error, sign, "needs the name of a slot on its left");
    if (message_argument_count(target))
        return fail_at(error, sign, "needs a name on its left, not a message with arguments");
    if (message_argument_count(sign) > 1) return fail_at(error, sign, "takes one value, not several");

    Symbol *slot = target->name;
    TextBuilder source = {.vm = vm};
    print_quoted(&source, text_bytes(slot));
    Message *quoted = message_beside(vm, symbol_intern(vm, builder_bytes(&source)), target);
    quoted->cached = cell_value(slot);
    bool names_type = is_named(message_name(sign), ":=") && isupper((unsigned char)slot->bytes[0]);
    target->name = names_type ? SYMBOL(vm, setSlotWithType) : sent;
    target->cached = VALUE_ABSENT;
    message_append_argument(vm, target, quoted);
    start_operand(operators, target, sign, LEVEL_ASSIGNMENT);
    return true;
}

static bool place(Operators *operators, Message *message, SyntaxError *error) {
    Bytes name = message_name(message);
    Symbol *sent = assignment_message(operators, name);
    if (sent && message->name) return place_assignment(operators, message, sent, error);
    if (message_is_end_of_line(message) && !close_expression(operators, error)) return false;
    int level = operators_level(operators, name);
    /* An operand that is still empty stays open: the operator is a prefix, as in `2 * -3`. */
    while (innermost(operators)->level <= level && innermost(operators)->last)
        if (!close_operand(operators, error)) return false;
    attach(operators, message);
    if (level != NOT_AN_OPERATOR) start_operand(operators, message, message, level);
    return true;
}

bool operators_shuffle(Operators *operators, Message *head, SyntaxError *error) {
    operators->operands.count = 0;
    open_operand(operators, NULL, NULL, LEVEL_CHAIN);
    for (Message *message = head, *next; message; message = next) {
        next = message_next(operators->vm, message);
        message->next = message->previous = VALUE_NIL;
        if (!place(operators, message, error)) return false;
        if (!vm_spend(operators->vm, 2) || vm_faulted(operators->vm))
            return syntax_fail(error, message->line, message->column, "%s", operators->vm->fault.message);
    }
    return close_expression(operators, error);
}
