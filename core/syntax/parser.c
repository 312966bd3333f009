/* Builds message trees from tokens. Open brackets are kept in an array, so deep nesting needs no C stack. */
#include "core/syntax/parser.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/heap/hooks.h"
#include "core/syntax/literal.h"
#include "core/syntax/operators.h"
#include "core/syntax/source_text.h"

/* The whole source, or the inside of a pair of brackets. */
typedef struct {
    Message *owner;        /* whose arguments these are */
    Token open;            /* the bracket */
    size_t first_argument; /* in Parser.arguments */
    Message *head, *last;  /* of the chain being read */
    Token terminator;      /* the terminator since `last`, if its kind is TOKEN_TERMINATOR */
    bool has_semicolon;    /* a `;` came since `last`, so no operator joins the lines */
    bool keeps_text;       /* a method in it keeps its text, as it is inside no other */
    const char *text;      /* where the owner starts, if that is a method that keeps its text */
} Group;

typedef struct {
    Vm *vm;
    Symbol *label;
    SyntaxError *error;
    Operators operators;
    Lexer lexer;
    Group group;
    ARRAY_OF(Group) outer;
    ValueStack arguments;  /* of every open group */
    TokenKind previous;    /* the kind of the last token */
    const char *last_name; /* where the last message starts */
    bool after_operator;   /* the last token, line ends aside, was a binary operator */
} Parser;

static bool is_literal(TokenKind kind) {
    return kind >= TOKEN_NUMBER && kind <= TOKEN_TRIPLE_QUOTE;
}

/* A parenthesis after such a token holds its arguments. */
static bool is_message(TokenKind kind) {
    return kind == TOKEN_NAME || is_literal(kind);
}

static Message *append(Parser *parser, Bytes name, const Token *place) {
    Message *message = message_new(parser->vm, symbol_intern(parser->vm, name));
    message->label = parser->label;
    message->line = place->line;
    message->column = place->column;
    Group *group = &parser->group;
    if (group->last)
        message_link(group->last, message);
    else
        group->head = message;
    group->last = message;
    return message;
}

/* Terminators become a message only between two others. */
static Message *add_message(Parser *parser, Bytes name, const Token *place) {
    Group *group = &parser->group;
    if (group->last && group->terminator.kind == TOKEN_TERMINATOR)
        append(parser, bytes_of(";"), &group->terminator);
    group->terminator.kind = TOKEN_END;
    group->has_semicolon = false;
    return append(parser, name, place);
}

static bool open_group(Parser *parser, const Token *token) {
    size_t most = parser->vm->options.source_depth;
    if (most > 0 && parser->outer.count == most) {
        syntax_fail(parser->error, token->line, token->column,
                    "brackets are nested more than %zu deep (--max-source-depth)", most);
        parser->error->status = ERR_LIMIT;
        return false;
    }
    char bracket = token->text.data[0];
    if (bracket != '(' || !is_message(parser->previous))
        add_message(parser, bytes_of(bracket_name(bracket)), token);
    vm_array_append(&parser->outer, parser->group);
    Message *owner = parser->group.last;
    bool keeps_text = parser->group.keeps_text;
    bool is_definition = keeps_text && (message_is(owner, "method", 0) || message_is(owner, "block", 0));
    parser->group = (Group){.owner = owner,
                            .open = *token,
                            .first_argument = parser->arguments.count,
                            .keeps_text = keeps_text && !is_definition,
                            .text = is_definition ? parser->last_name : NULL};
    return true;
}

static bool end_argument(Parser *parser, const Token *token) {
    Group *group = &parser->group;
    if (!group->head)
        return syntax_fail(parser->error, token->line, token->column, "an argument is missing before '%c'",
                           token->text.data[0]);
    if (!operators_shuffle(&parser->operators, group->head, parser->error)) return false;
    value_stack_push(&parser->arguments, cell_value(group->head));
    group->head = group->last = NULL;
    return true;
}

static char closer_of(const Token *open) {
    return open->text.data[0] == '(' ? ')' : open->text.data[0] == '[' ? ']' : '}';
}

static bool close_group(Parser *parser, const Token *token) {
    Group *group = &parser->group;
    char bracket = token->text.data[0];
    if (!parser->outer.count)
        return syntax_fail(parser->error, token->line, token->column, "unmatched '%c': nothing is open",
                           bracket);
    if (bracket != closer_of(&group->open))
        return syntax_fail(parser->error, token->line, token->column,
                           "unmatched '%c': the '%c' of line %u, column %u is still open", bracket,
                           group->open.text.data[0], group->open.line, group->open.column);
    if (group->head || parser->arguments.count > group->first_argument) {
        if (!end_argument(parser, token)) return false;
        size_t count = parser->arguments.count - group->first_argument;
        group->owner->arguments = values_new(parser->vm, count);
        memcpy(group->owner->arguments->items, parser->arguments.items + group->first_argument,
               count * sizeof(Value));
        parser->arguments.count = group->first_argument;
        if (group->text)
            source_text_keep(parser->vm, group->owner,
                             (Bytes){group->text, (size_t)(token->text.data + 1 - group->text)});
    }
    *group = parser->outer.items[--parser->outer.count];
    return true;
}

static bool end_source(Parser *parser, const Token *token) {
    Group *group = &parser->group;
    if (parser->outer.count)
        return syntax_fail(parser->error, group->open.line, group->open.column,
                           "unmatched '%c': its '%c' is missing", group->open.text.data[0],
                           closer_of(&group->open));
    if (!group->head) append(parser, bytes_of("nil"), token)->cached = VALUE_NIL;
    return operators_shuffle(&parser->operators, group->head, parser->error);
}

/* For a binary operator that begins a line: `-a` and `+ := method(...)` are statements of their own. */
static bool starts_statement(const Parser *parser, const Token *operator) {
    Lexer ahead = parser->lexer;
    bool is_minus = operator->text.size == 1 && operator->text.data[0] == '-';
    if (is_minus && ahead.at < ahead.end && !isspace((unsigned char)*ahead.at)) return true;
    Token next;
    return lexer_next(&ahead, &next) && next.kind == TOKEN_NAME &&
           operators_is_assignment(&parser->operators, next.text);
}

static void take_terminator(Parser *parser, const Token *token) {
    Group *group = &parser->group;
    bool is_semicolon = token->text.data[0] == ';';
    if (!is_semicolon && parser->after_operator) return;
    parser->after_operator = false;
    group->has_semicolon |= is_semicolon;
    if (group->terminator.kind != TOKEN_TERMINATOR) group->terminator = *token;
}

static bool take_message(Parser *parser, const Token *token) {
    Group *group = &parser->group;
    /* Two literals in a row are an error, since the first would be dropped: `1 000`, `1.2.3`, `list("a"
     * "b")`. */
    if (is_literal(token->kind) && is_literal(parser->previous))
        return syntax_fail(parser->error, token->line, token->column,
                           "two values stand side by side; put an operator or a comma between them");
    parser->after_operator =
        token->kind == TOKEN_NAME && operators_is_binary(&parser->operators, token->text);
    if (parser->after_operator && group->terminator.kind == TOKEN_TERMINATOR && !group->has_semicolon &&
        !starts_statement(parser, token))
        group->terminator.kind = TOKEN_END;
    parser->last_name = token->text.data;
    return token_value(parser->vm, token, &add_message(parser, token->text, token)->cached, parser->error);
}

static bool take(Parser *parser, const Token *token) {
    bool taken = true;
    if (token->kind != TOKEN_TERMINATOR) parser->after_operator = false;
    switch (token->kind) {
    case TOKEN_END: taken = end_source(parser, token); break;
    case TOKEN_OPEN: taken = open_group(parser, token); break;
    case TOKEN_CLOSE: taken = close_group(parser, token); break;
    case TOKEN_COMMA:
        taken = parser->outer.count ? end_argument(parser, token)
                                    : syntax_fail(parser->error, token->line, token->column,
                                                  "a comma belongs between arguments, inside brackets");
        break;
    case TOKEN_TERMINATOR: take_terminator(parser, token); break;
    default: taken = take_message(parser, token);
    }
    parser->previous = token->kind;
    return taken;
}

static Message *parse(Vm *vm, Bytes source, Symbol *label, bool keeps_text, SyntaxError *error) {
    Parser parser = {.vm = vm, .label = label, .error = error, .group = {.keeps_text = keeps_text}};
    operators_init(&parser.operators, vm);
    Token token = {.kind = TOKEN_NAME};
    bool parsed = lexer_init(&parser.lexer, vm, source, error);
    while (parsed && token.kind != TOKEN_END)
        parsed =
            lexer_next(&parser.lexer, &token) && take(&parser, &token) && vm_spend(vm, 4) && !vm_faulted(vm);
    if (vm_faulted(vm)) {
        syntax_fail(error, token.line, token.column, "%s", vm->fault.message);
        error->status = vm->fault.status;
    }
    free(parser.arguments.items);
    array_deinit(&parser.outer);
    operators_deinit(&parser.operators);
    return parsed ? parser.group.head : NULL;
}

Message *parse_source(Vm *vm, Bytes source, Symbol *label, SyntaxError *error) {
    return parse(vm, source, label, false, error);
}

Message *parse_keeping_text(Vm *vm, Bytes source, Symbol *label, SyntaxError *error) {
    return parse(vm, source, label, true, error);
}

Value syntax_raise(Vm *vm, const SyntaxError *error, const Symbol *label) {
    if (vm_faulted(vm)) return VALUE_RAISED;
    return vm_raise(vm, "compile error: %s (%s%sline %u, column %u)", error->message,
                    label ? label->bytes : "", label ? ", " : "", error->line, error->column);
}

Value parse_or_raise(Vm *vm, Bytes source, Symbol *label) {
    SyntaxError error;
    Message *message = parse_source(vm, source, label, &error);
    return message ? cell_value(message) : syntax_raise(vm, &error, label);
}
