/* Visits every message of a tree, without recursion. A tree that contains itself runs out of budget.
 * Unlike core/syntax/walk.h it marks nothing, so walks can nest, and it visits a whole chain before any
 * arguments. Stored signatures depend on that order (signature.c).
 *
 *     CodeWalk walk = code_walk_start(vm, body, NULL);
 *     while (code_walk_next(&walk)) ... walk.message ... */
#ifndef CORE_CLASS_CODE_WALK_H
#define CORE_CLASS_CODE_WALK_H

#include "core/class/tuple.h"
#include "core/eval/block.h"

/* Valid until the primitive returns. */
typedef struct {
    Message *message;
    bool is_first; /* whether the message starts an expression, and so is sent to the context */
    /* Private. */
    Vm *vm;
    Message *next, *end;
    Tuple *arguments;
} CodeWalk;

/* Over the chain from `first` up to but not including `end`, and all their arguments. */
CodeWalk code_walk_start(Vm *vm, Message *first, Message *end);
bool code_walk_next(CodeWalk *walk);
/* Leaves out the arguments of the message just given. */
void code_walk_skip_arguments(CodeWalk *walk);

Message *block_body(Vm *vm, const Block *block);
/* `names` ends with NULL. */
bool message_is_one_of(const Message *message, const char *const *names);
/* The next message of the chain, or NULL if only line ends follow. */
Message *message_following(Vm *vm, const Message *message);
/* The name, if the whole expression is one word (message_bare_name) or one literal text
 * (message_literal_name). Otherwise NULL. `message` may be NULL. */
Symbol *message_bare_name(Vm *vm, const Message *message);
Symbol *message_literal_name(Vm *vm, const Message *message);

#endif
