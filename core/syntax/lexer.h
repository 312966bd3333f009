/* Io source as tokens. Comments, blanks and continued lines are skipped. */
#ifndef CORE_SYNTAX_LEXER_H
#define CORE_SYNTAX_LEXER_H

#include "core/syntax/parser.h"

typedef enum {
    TOKEN_END,
    TOKEN_NAME, /* an identifier or an operator */
    TOKEN_NUMBER,
    TOKEN_HEX_NUMBER,
    TOKEN_QUOTE,
    TOKEN_TRIPLE_QUOTE,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_COMMA,
    TOKEN_TERMINATOR, /* a semicolon or the end of a line */
} TokenKind;

typedef struct {
    TokenKind kind;
    Bytes text; /* borrowed until the primitive returns */
    uint32_t line, column;
} Token;

typedef struct {
    const char *at, *end;
    uint32_t line, column; /* of `at` */
    SyntaxError *error;
} Lexer;

/* Drops a byte order mark and reads CRLF as LF. Both functions give false after filling `error`. */
MUST_USE bool lexer_init(Lexer *lexer, Vm *vm, Bytes source, SyntaxError *error);
MUST_USE bool lexer_next(Lexer *lexer, Token *token);

/* Whether the text, as source, is exactly one identifier or operator. */
bool lexer_reads_as_name(Vm *vm, Bytes text);

/* The name of the message that an opening bracket sends when it stands alone. */
const char *bracket_name(char bracket);

/* Fills `error` and gives false. */
PRINTF_LIKE(4) bool syntax_fail(SyntaxError *error, uint32_t line, uint32_t column, const char *format, ...);

#endif
