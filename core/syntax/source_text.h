/* The source of a method as it was written, with its comments and layout.
 *
 * The parser keeps the text in slots of the body's first message, so it is stored, dumped and replicated as
 * any slot is, and no signature covers it. Messages can be edited, so a digest of the code is kept with the
 * text, and text whose code no longer has that digest counts as absent. Only an outermost `method` or `block`
 * has text, which keeps the size of nested code linear. */
#ifndef CORE_SYNTAX_SOURCE_TEXT_H
#define CORE_SYNTAX_SOURCE_TEXT_H

#include "core/syntax/message.h"

/* Borrowed until the primitive returns. */
typedef struct {
    Bytes text; /* empty if there is none */
    Bytes label;
    int64_t line; /* of the text's start */
} SourceText;

/* `definition` is a new `method(...)` or `block(...)` whose arguments are complete. */
void source_text_keep(Vm *vm, const Message *definition, Bytes text);

/* `body` and `parameters` may be NULL. It raises nothing and spends no budget, so that it can serve the
 * report of any failure. */
SourceText source_text_of(Vm *vm, Message *body, const Values *parameters, bool is_method);

/* One line without its indentation, cut if it is very long. Empty unless the text has that place. */
Bytes source_text_line(SourceText source, Bytes label, int64_t line);

#endif
