/* The parser as Io code sees it: Compiler and OperatorTable. */
#include <stdlib.h>

#include "core/heap/undo.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/syntax/hooks.h"
#include "core/syntax/lexer.h"
#include "core/syntax/operators.h"
#include "core/syntax/walk.h"
#include "core/types/sequence.h"

static Value message_for_string(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *label = args[1] == VALUE_NIL ? vm_message(vm)->label : value_cell(args[1]);
    return parse_or_raise(vm, sequence_bytes(args[0]), label);
}

static void add_token(Vm *vm, List *tokens, const Token *token) {
    static const char *const kinds[] = {
        [TOKEN_NAME] = "Identifier",  [TOKEN_NUMBER] = "Number",         [TOKEN_HEX_NUMBER] = "HexNumber",
        [TOKEN_QUOTE] = "MonoQuote",  [TOKEN_TRIPLE_QUOTE] = "TriQuote", [TOKEN_OPEN] = "OpenParen",
        [TOKEN_CLOSE] = "CloseParen", [TOKEN_COMMA] = "Comma",           [TOKEN_TERMINATOR] = "Terminator",
    };
    Object *object = object_new(vm, BUILTIN(vm, OBJECT));
    object_set(vm, object, symbol_named(vm, "name"),
               text_new(vm, token->kind == TOKEN_TERMINATOR ? bytes_of(";") : token->text));
    object_set(vm, object, symbol_named(vm, "line"), value_fixnum(token->line));
    object_set(vm, object, symbol_named(vm, "character"), value_fixnum(token->column));
    object_set(vm, object, SYMBOL(vm, type), cell_value(symbol_named(vm, kinds[token->kind])));
    list_append(vm, tokens, cell_value(object));
}

static Value tokens_for_string(Vm *vm, Value self, const Value *args, size_t count) {
    List *tokens = list_new(vm);
    SyntaxError error;
    Lexer lexer;
    if (!lexer_init(&lexer, vm, sequence_bytes(args[0]), &error)) return syntax_raise(vm, &error, NULL);
    Token token;
    for (TokenKind before = TOKEN_END; vm_spend(vm, 8) && !vm_faulted(vm); before = token.kind) {
        if (!lexer_next(&lexer, &token)) return syntax_raise(vm, &error, NULL);
        if (token.kind == TOKEN_END) return cell_value(tokens);
        if (token.kind == TOKEN_OPEN &&
            (token.text.data[0] != '(' || before == TOKEN_END || before >= TOKEN_OPEN))
            add_token(
                vm, tokens,
                &(Token){TOKEN_NAME, bytes_of(bracket_name(token.text.data[0])), token.line, token.column});
        if (token.kind != TOKEN_TERMINATOR || before != TOKEN_TERMINATOR) add_token(vm, tokens, &token);
    }
    return VALUE_RAISED;
}

static Value is_name(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(lexer_reads_as_name(vm, sequence_bytes(args[0])));
}

static const Primitive compiler_rows[] = {
    ROW("messageForString", message_for_string, "source: text, label?: name",
        "Parses the source into a Message, without running it.", "Compiler messageForString(\"1 + 2\") code",
        "\"1 +(2)\""),
    ROW("tokensForString", tokens_for_string, "source: text",
        "A List of objects with each token's `name`, `type`, `line` and `character`.",
        "Compiler tokensForString(\"a 1\") map(type)", "list(\"Identifier\", \"Number\")"),
    ROW("isName", is_name, "text: text", "Whether the text, written in source, is one name.",
        "Compiler isName(\"first name\")", "false"),
};

/* Shuffles a copy, so that a failure leaves the tree as it was. */
static Value shuffle(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = value_cell(self), *copy = message_copy_tree(vm, message, 0);
    if (!copy) return VALUE_RAISED;
    ValueStack chains = {0};
    value_stack_push(&chains, cell_value(copy));
    MessageWalk walk = {.vm = vm, .upcoming = copy};
    while (walk_next(&walk))
        if (walk.event == WALK_ARGUMENT) value_stack_push(&chains, cell_value(walk.upcoming));
    SyntaxError error;
    Operators operators;
    operators_init(&operators, vm);
    bool shuffled = walk_end(&walk);
    while (shuffled && chains.count)
        shuffled = operators_shuffle(&operators, value_cell(chains.items[--chains.count]), &error);
    operators_deinit(&operators);
    free(chains.items);
    if (!shuffled) return syntax_raise(vm, &error, message->label);

    vm_write(vm, message);
    code_message_edited(vm, message);
    message->name = copy->name;
    message->arguments = copy->arguments;
    message->cached = copy->cached;
    message_link(message, message_next(vm, copy));
    return self;
}

static const Primitive message_rows[] = {
    ROW("fromString", message_for_string, "source: text, label?: name",
        "The same as `Compiler messageForString`.", "Message fromString(\"a b\") next name", "\"b\""),
    SOURCE_ROW("OperatorTable", "OperatorTable", "", "The table that the parser reads.",
               "Message OperatorTable", "OperatorTable"),
};

static const Primitive checked_message_rows[] = {
    MUTATING_ROW(
        "opShuffle", shuffle, "",
        "Turns the operators of a chain built by hand into messages with arguments, as the parser does.",
        "message(1) setNext(Message clone setName(\"+\") setNext(message(2))) opShuffle code", "\"1 +(2)\""),
};

/* One of OperatorTable's Maps. A database stores no such Map until code asks for one that it could change.
 * Until then the standard operators apply. */
static Map *table_part(Vm *vm, Symbol *slot, bool keep) {
    Object *table = vm->builtins[BUILTIN_OPERATOR_TABLE];
    Map *map = value_as(object_get(vm, table, slot), TAG_MAP);
    if (map) return map;
    map = slot == SYMBOL(vm, operators) ? standard_operators_new(vm) : standard_assignments_new(vm);
    if (keep && !vm->transaction->read_only) object_set(vm, table, slot, cell_value(map));
    return map;
}

static Value get_operators(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(table_part(vm, SYMBOL(vm, operators), true));
}

static Value get_assignments(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(table_part(vm, SYMBOL(vm, assignOperators), true));
}

static Value add_to_table(Vm *vm, Value self, Symbol *slot, const Symbol *name, Value meaning) {
    if (!lexer_reads_as_name(vm, text_bytes(name)))
        return vm_raise(vm, "'%s' cannot be an operator: in source it is not one name", name->bytes);
    vm_write(vm, vm->builtins[BUILTIN_OPERATOR_TABLE]); /* so that a read-only transaction is refused */
    map_put_text(vm, table_part(vm, slot, true), text_bytes(name), meaning);
    return self;
}

static Value add_operator(Vm *vm, Value self, const Value *args, size_t count) {
    Value level = args[1] == VALUE_NIL ? value_fixnum(0) : args[1];
    if (fixnum_of(level) < 0 || fixnum_of(level) >= OPERATOR_LEVELS)
        return vm_raise(vm, "an operator's level must be from 0 to %d", OPERATOR_LEVELS - 1);
    return add_to_table(vm, self, SYMBOL(vm, operators), value_cell(args[0]), level);
}

static Value add_assignment(Vm *vm, Value self, const Value *args, size_t count) {
    return add_to_table(vm, self, SYMBOL(vm, assignOperators), value_cell(args[0]), args[1]);
}

static Value reverse_assignments(Vm *vm, Value self, const Value *args, size_t count) {
    Value assignments = cell_value(table_part(vm, SYMBOL(vm, assignOperators), false));
    return vm_send(vm, assignments, symbol_named(vm, "reverseMap"), NULL, 0);
}

static Value binary_operators(Vm *vm, Value self, const Value *args, size_t count) {
    const Operators operators = {.vm = vm, .levels = table_part(vm, SYMBOL(vm, operators), false)};
    List *names = list_new(vm);
    for (Value key = VALUE_ABSENT, level; vm_spend(vm, 1) && map_next(vm, operators.levels, &key, &level);)
        if (value_is_sequence(key) && operators_is_binary(&operators, sequence_bytes(key)))
            list_append(vm, names, key);
    return cell_value(names);
}

static Value level_count(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(OPERATOR_LEVELS);
}

static Value describe_table(Vm *vm, Value self, const Value *args, size_t count) {
    TextBuilder builder = {.vm = vm};
    builder_format(&builder, "Operators");
    Map *levels = table_part(vm, SYMBOL(vm, operators), false);
    for (int level = 0; level < OPERATOR_LEVELS; level++) {
        bool started = false;
        MapCursor cursor;
        for (bool more = map_seek(vm, levels, (MapRange){0}, NULL, &cursor); more;
             more = map_advance(&cursor)) {
            if (!value_is_number(cursor.held) || double_of(cursor.held) != level) continue;
            if (!started) builder_format(&builder, "\n  %-3d", level);
            started = true;
            builder_format(&builder, " %s", symbol_intern(vm, cursor.key)->bytes);
        }
    }
    builder_format(&builder, "\n\nAssign Operators\n");
    Map *assignments = table_part(vm, SYMBOL(vm, assignOperators), false);
    for (Value key = VALUE_ABSENT, sent; vm_spend(vm, 1) && map_next(vm, assignments, &key, &sent);)
        if (symbol_of(vm, key) && symbol_of(vm, sent))
            builder_format(&builder, "  %-3s %s\n", symbol_of(vm, key)->bytes, symbol_of(vm, sent)->bytes);
    Bytes text = builder_bytes(&builder);
    return bytes_are_utf8(text) ? text_new(vm, text) : text_new_binary(vm, text);
}

static const Primitive table_rows[] = {
    MUTATING_ROW("addOperator", add_operator, "name: name, level?: int",
                 "Adds an operator for source parsed from now on. Level 0, the default, binds tightest.",
                 "OperatorTable addOperator(\"<>\", 6) operators at(\"<>\")", "6"),
    MUTATING_ROW(
        "addAssignOperator", add_assignment, "name: name, message: name",
        "Adds an operator that, like `:=`, sends the message with the name on its left and the value.",
        "OperatorTable addAssignOperator(\"<-\", \"atPut\") doString(\"message(a <- 1)\") code",
        "\"atPut(\\\"a\\\", 1)\""),
    MUTATING_ROW("operators", get_operators, "",
                 "The Map from each operator to its level. The first use stores it in the database.",
                 "OperatorTable operators at(\"+\")", "3"),
    MUTATING_ROW(
        "assignOperators", get_assignments, "",
        "The Map from each assignment operator to its message. The first use stores it in the database.",
        "OperatorTable assignOperators at(\"=\")", "\"updateSlot\""),
    ROW("reverseAssignOperators", reverse_assignments, "",
        "A Map from each of those messages to its operator.",
        "OperatorTable reverseAssignOperators at(\"newSlot\")", "\"::=\""),
    ROW("binaryOperators", binary_operators, "",
        "A List of the operators of levels 1 to 13, which join a line to the one before or after it.",
        "OperatorTable binaryOperators contains(\"and\")", "true"),
    ROW("precedenceLevelCount", level_count, "", "How many levels there are.",
        "OperatorTable precedenceLevelCount", "32"),
    ROW("asString", describe_table, "", "The whole table, a line for each level.",
        "OperatorTable asString containsSeq(\"3   + -\")", "true"),
};

const Library parsing_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(COMPILER, NULL, compiler_rows),
                                       PRIMITIVE_TABLE(MESSAGE, NULL, message_rows),
                                       PRIMITIVE_TABLE(MESSAGE, "message", checked_message_rows),
                                       PRIMITIVE_TABLE(OPERATOR_TABLE, NULL, table_rows),
                                       {0}},
};
