/* Messages: the trees that source is parsed into and that methods are made of. Each is an Io object.
 * A chain `a b; c` is four messages linked by `next`, the third named ";". */
#ifndef CORE_SYNTAX_MESSAGE_H
#define CORE_SYNTAX_MESSAGE_H

#include "core/heap/object.h"

/* Links are not resolved: read them with the functions below. Users can make cycles and share subtrees. */
typedef struct {
    Object object;
    Symbol *name;      /* NULL only in the proto, and in a clone of it that has no name yet */
    Values *arguments; /* Messages; NULL for none */
    Value next;        /* a Message or nil; 0 counts as nil */
    Value previous;    /* the message that this one was last linked after; held as `next` is */
    Value cached;      /* a literal's value; VALUE_ABSENT or 0 for none */
    Symbol *label;     /* may be NULL */
    uint32_t line, column;
    struct Code *code;  /* a cache: traced with `cache`, never copied or stored */
    uint64_t edited_at; /* set by code_message_edited */
} Message;

extern const CellType message_type;

Message *message_new(Vm *vm, Symbol *name);
/* A literal: named after the value, which is its cached result. */
Message *message_new_literal(Vm *vm, Value value);

static inline size_t message_argument_count(const Message *message) {
    return message->arguments ? message->arguments->count : 0;
}

/* NULL if there is none, or if it cannot be loaded. */
Message *message_argument(Vm *vm, const Message *message, size_t index);
Message *message_next(Vm *vm, const Message *message);
/* VALUE_ABSENT if there is none. */
Value message_cached(Vm *vm, const Message *message);
/* The value that the message gives without being sent: its cached result. A literal that was written with
 * arguments, as in `2 (a + b)`, has none, so it is sent and raises. */
Value message_constant(Vm *vm, const Message *message);
/* Whether its name starts as a number or a text does. */
bool message_spells_literal(const Message *message);
/* Whether the message, which may be NULL, is a name and nothing more, as a parameter or a loop's variable is.
 */
bool message_is_variable(Vm *vm, const Message *message);
bool message_is(const Message *message, const char *name, size_t argument_count);
bool message_is_end_of_line(const Message *message);
/* "[unnamed]" and "[unlabeled]" stand in for what is missing. */
Bytes message_name(const Message *message);
Bytes message_label(const Message *message);

/* These two skip the write barrier, so use them on new messages or after vm_write. `next` may be NULL. */
void message_link(Message *message, Message *next);
void message_append_argument(Vm *vm, Message *message, Message *argument);

/* A copy of the message that shares its arguments and has no `next`. */
Message *message_copy_alone(Vm *vm, const Message *message);
/* A copy of the whole tree in which nothing is shared, with `flags` (such as CELL_FROZEN) set on each
 * message. NULL, with an exception or a fault, if the tree contains itself or passes the budget. */
Message *message_copy_tree(Vm *vm, const Message *message, unsigned flags);

#endif
