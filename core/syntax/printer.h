/* Prints message trees and values as source. A function that gives false has raised or faulted, unless it
 * says otherwise. */
#ifndef CORE_SYNTAX_PRINTER_H
#define CORE_SYNTAX_PRINTER_H

#include "core/syntax/message.h"

typedef enum {
    PRINT_CODE,     /* as the tree is, which `code` shows: setSlot("a", b +(1)) */
    PRINT_READABLE, /* as people write it, with its lines and indentation: a := b + 1 */
} PrintStyle;

/* The message and those after it. Either style parses to the same tree again. */
MUST_USE bool print_tree(TextBuilder *builder, const Message *message, PrintStyle style);
/* `method(a, b, body)` or `block(a, b, body)`. `parameters` and `body` may be NULL. */
MUST_USE bool print_definition(TextBuilder *builder, const char *keyword, const Values *parameters,
                               const Message *body, PrintStyle style);

/* Text between quotes, with the escapes that the lexer reads. */
void print_quoted(TextBuilder *builder, Bytes text);
/* A number, text, nil, true or false as source. For any other value it adds nothing and just gives false. */
bool print_literal(TextBuilder *builder, Value value);

#endif
