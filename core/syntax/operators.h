/* Operator shuffling: `a + b * c` becomes `a +(b *(c))`, and `a := b` becomes `setSlot("a", b)`. */
#ifndef CORE_SYNTAX_OPERATORS_H
#define CORE_SYNTAX_OPERATORS_H

#include "core/syntax/parser.h"
#include "core/types/map.h"

/* Level 0 binds tightest. */
enum { OPERATOR_LEVELS = 32, NOT_AN_OPERATOR = -1 };

/* The database's operators, valid until the primitive returns. */
typedef struct {
    Vm *vm;
    Map *levels, *assignments; /* OperatorTable's; NULL while it has the standard ones */
    ARRAY_OF(struct Operand) operands;
} Operators;

void operators_init(Operators *operators, Vm *vm);
void operators_deinit(Operators *operators);

int operators_level(const Operators *operators, Bytes name);
/* Whether the name is of level 1 to 13: an operator that joins a line to the one before or after it. */
bool operators_is_binary(const Operators *operators, Bytes name);
bool operators_is_assignment(const Operators *operators, Bytes name);

/* Shuffles one chain of new messages in place, but not their arguments. `head` stays its first message.
 * Shuffling a chain again changes nothing. */
MUST_USE bool operators_shuffle(Operators *operators, Message *head, SyntaxError *error);

/* New Maps of the standard operators: to their levels, and to the names of the messages they become. */
Map *standard_operators_new(Vm *vm);
Map *standard_assignments_new(Vm *vm);
/* The standard operator that becomes this message, or NULL. */
const char *standard_assignment_for(Bytes message_name);

#endif
