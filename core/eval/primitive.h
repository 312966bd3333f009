/* How the library is written: tables of primitives, native frames, and Io source.
 *
 * A primitive returns its result, or VALUE_RAISED (from vm_raise and the like), or VALUE_PENDING (from
 * vm_send, vm_eval and the like, whose result then is its own). It never runs Io code on the C stack.
 * One that must go on afterwards starts a native frame, or is written in Io. */
#ifndef CORE_EVAL_PRIMITIVE_H
#define CORE_EVAL_PRIMITIVE_H

#include "core/heap/hooks.h"
#include "core/heap/object.h"
#include "core/syntax/message.h"

typedef struct Frame Frame;

/* `args` has an item for every declared eager parameter, nil where an optional one was left off; `count`
 * is how many were given. It is valid until the primitive asks for something to be run. */
typedef Value (*PrimitiveFunction)(Vm *vm, Value self, const Value *args, size_t count);

/* One slot of a built-in object. Its unique name, under which it is stored, is "Owner.name".
 *
 * `params` is both the help's signature and the check that is made before `run`:
 *     "index: int, value"       required; a missing or mistyped argument raises
 *     "end?: int"               optional; nil counts as left off
 *     "items..."                any number more
 *     "key: text, ~default?"    from the first `~` on, arguments are not evaluated: see vm_argument
 * A call with more arguments than `params` names raises, whether the row is written in C or in Io.
 * The types are number, numeric (a Number or a Decimal), decimal, int (a whole number, given as a fixnum,
 * clamped), position (the same, but a fraction is dropped, as in Io's `at(size / 2)`), text (any Sequence),
 * name (text, given as a Symbol), list, map, block, message, date, duration and object (what can have slots).
 * `receiver` is one of them too; left out, it is the table's.
 *
 * A row without `run` has `source`: an Io expression, evaluated in the owner at start-up, that gives a
 * method or an immutable value. It is parsed with the standard operators. */
typedef struct {
    const char *name;
    PrimitiveFunction run;
    const char *source;
    const char *params;
    const char *receiver;
    bool mutates; /* changes its receiver: refused on an immutable one, and tested for undo and storage */
    const char *help;
    const char *example; /* Io source; for `mutates`, "RECEIVER name(ARGUMENTS)" with a receiver made there */
    const char *answer;  /* Io source for a value that equals the example's */
} Primitive;

typedef struct {
    Builtin owner;
    const char *receiver; /* NULL for any */
    const Primitive *rows;
    size_t count;
} PrimitiveTable;

#define PRIMITIVE_TABLE(constant, receiver_type, table)                                                      \
    { BUILTIN_##constant, receiver_type, table, COUNT_OF(table) }

enum { NATIVE_MAX_STATES = 6 };

/* A frame whose steps are a C function. It can be stored like any other, as its name, the name of its
 * state and its operands, so keep those stable; and since they may come back altered, check each operand's
 * type before use (frame_damaged). */
typedef struct {
    const char *name;
    const char *states[NATIVE_MAX_STATES];
    size_t operands;
    size_t
        later_operands; /* the last of them, which a frame from an earlier release lacks: they are then nil */
    unsigned catches;   /* the Stops for which `step` gets VALUE_RAISED; returning that passes them on */
    /* Called first in state 0 with VALUE_ABSENT, then with the result of each thing that it asked to have
     * run. It returns as a primitive does; any value ends the frame. */
    Value (*step)(Vm *vm, Frame *frame, Value result);
} Native;

struct Frame {
    Value *base;       /* base[-2] is the receiver, base[-1] what was activated; then operands or registers */
    struct Code *code; /* NULL for a native frame */
    const struct Instruction *pc;
    Object *context; /* where names are looked up; NULL while a method's locals are in registers */
    Value message;   /* the Message that started it, or just its name */
    Object *sender;  /* NULL if it is the context of the frame below */
    Object *holder;  /* where the method was found; NULL if nobody has asked */
    const Native *native;
    uint32_t state; /* a native frame's, which its `step` sets; for a method, how many arguments came */
};

/* One part of the library. core/core.c lists them all. Its arrays end with a zeroed item. */
typedef struct {
    const PrimitiveTable *tables;
    const CellType *const *types;
    const Native *const *natives;
    void (*start)(Vm *vm); /* after every table is installed */
    void (*stop)(Vm *vm);
} Library;

/* Raising, besides vm_raise. Each gives VALUE_RAISED. */
PRINTF_LIKE(3) Value vm_raise_as(Vm *vm, Builtin exception, const char *format, ...);
/* Raises the object; one that has no `stack` of its own gets the running frames. */
Value vm_throw(Vm *vm, Object *exception);
Value vm_stop(Vm *vm, Stop stop, Value value);
Value frame_damaged(Vm *vm, const Frame *frame);

/* What the running primitive or native frame was called with. The first makes a message if the call came
 * from C; the last makes the caller's Locals, which slows that caller, so ask only when needed. */
Message *vm_message(Vm *vm);
size_t vm_argument_count(Vm *vm);
Message *vm_argument(Vm *vm, size_t index); /* NULL past the last */
Object *vm_sender(Vm *vm);

/* Asking for something to be run. Each gives VALUE_PENDING or VALUE_RAISED, to be returned at once. */
Value vm_send(Vm *vm, Value receiver, Symbol *name, const Value *args, size_t count);
/* Calls a Block or CFunction with these arguments. A block with a scope ignores `receiver`. */
Value vm_call(Vm *vm, Value callee, Value receiver, const Value *args, size_t count);
/* Evaluates a message and those after it in `context`. */
Value vm_eval(Vm *vm, Message *message, Object *context);
/* The same, but the first message goes to `target`, as in `select(> 4)`. */
Value vm_eval_on(Vm *vm, Message *message, Value target, Object *context);
/* Sends just this message; its arguments are evaluated in `sender`. */
Value vm_perform(Vm *vm, Message *message, Value receiver, Object *sender);
/* As vm_perform, with the slot's value already found, in `holder` (or NULL). */
Value vm_activate(Vm *vm, Value slot, Object *holder, Message *message, Value receiver, Object *sender);
/* Pushes a native frame with the running primitive's receiver. Operands beyond `count` are nil. */
Value vm_start(Vm *vm, const Native *native, const Value *operands, size_t count);
/* Has the running native frame's `step` called again, with nil, once the collector and the clock have had a
 * look. */
Value frame_again(Vm *vm);
/* Pops the running native frame, so that the result of the frame's next request goes straight to its caller.
 */
void frame_leave(Vm *vm);

static inline Value frame_self(const Frame *frame) {
    return frame->base[-2];
}

/* Finds a slot as a send does: Locals pass the name on to their scope or `self`, and `*receiver` becomes
 * the object that answers. VALUE_ABSENT if none does; `forward` is not tried. */
Value vm_lookup(Vm *vm, Value *receiver, Symbol *name, Object **holder);

/* A built-in method: a primitive, or a row written in Io. */
typedef struct {
    const Primitive *row;
    Builtin owner;
    Value value;
    uint32_t most_arguments; /* UINT32_MAX for any number */
} LibraryEntry;

size_t library_count(const Vm *vm);
LibraryEntry library_at(const Vm *vm, size_t index);
/* False unless `value` is a built-in CFunction or Block. */
bool library_entry_of(const Vm *vm, Value value, LibraryEntry *entry);
const char *builtin_name(Builtin builtin);

#endif
