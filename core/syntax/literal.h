/* The values of number and text literals. A literal that would lose digits or characters is refused. */
#ifndef CORE_SYNTAX_LITERAL_H
#define CORE_SYNTAX_LITERAL_H

#include "core/syntax/lexer.h"

/* Sets `*value` to the token's number, text, nil, true or false, or else to VALUE_ABSENT. Gives false after
 * filling `error`. */
MUST_USE bool token_value(Vm *vm, const Token *token, Value *value, SyntaxError *error);

/* Replaces the escapes in `*text`; the result is valid until the primitive returns. With `is_utf8`, the
 * result must be UTF-8. Gives false after filling `error`, without a place. */
MUST_USE bool text_unescape(Vm *vm, Bytes *text, bool is_utf8, SyntaxError *error);

#endif
