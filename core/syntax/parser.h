/* Io source to message trees. */
#ifndef CORE_SYNTAX_PARSER_H
#define CORE_SYNTAX_PARSER_H

#include "core/syntax/message.h"

typedef struct {
    char message[ERROR_MESSAGE_SIZE]; /* the cause, without the place */
    Status status;                    /* ERR_SYNTAX, ERR_LIMIT, or that of a fault */
    uint32_t line, column;            /* from 1; columns count characters */
} SyntaxError;

/* Parses, and shuffles operators by the database's OperatorTable. Empty source gives the message `nil`.
 * A binary operator at the end or the start of a line joins that line to its neighbour.
 * The name that an assignment passes to `setSlot` is a literal whose value is a Symbol. NULL on failure. */
Message *parse_source(Vm *vm, Bytes source, Symbol *label, SyntaxError *error);

/* The same, and the methods in it keep their text: see source_text.h. */
Message *parse_keeping_text(Vm *vm, Bytes source, Symbol *label, SyntaxError *error);

/* For primitives: as parse_source, but source that does not parse raises. Gives the Message or VALUE_RAISED.
 */
Value parse_or_raise(Vm *vm, Bytes source, Symbol *label);
Value syntax_raise(Vm *vm, const SyntaxError *error, const Symbol *label);

#endif
