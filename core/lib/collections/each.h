/* The native frame behind foreach, map, select and detect, over any source of items.
 *
 *     static Value next_digit(Vm *vm, EachCursor *cursor) {
 *         if (!value_is_fixnum(cursor->position[0])) return each_damaged(vm);
 *         int64_t digit = fixnum_of(cursor->position[0]);
 *         if (digit > 9) return VALUE_ABSENT;
 *         cursor->position[0] = value_fixnum(digit + 1);
 *         return cursor->key = value_fixnum(digit);
 *     }
 *     EACH_NATIVE(digits_native, "eachDigit", next_digit);    // list it in the Library's natives
 *
 *     static Value digits_foreach(Vm *vm, Value self, const Value *args, size_t count) {
 *         return each_start(vm, &digits_native, EACH_FOREACH, (Value[]){value_fixnum(0)}, 1);
 *     }
 *
 * The row's params are EACH_PARAMS. Callers write `(body)`, which is sent to each item, `(item, body)` or
 * `(key, item, body)`. `break` ends the loop and `continue` skips an item. */
#ifndef CORE_LIB_COLLECTIONS_EACH_H
#define CORE_LIB_COLLECTIONS_EACH_H

#include "core/eval/primitive.h"
#include "core/types/list.h"

#define EACH_PARAMS "~key?, item?, body?"

/* Suspended frames store these numbers. Only EACH_FOREACH sets its variables in the caller's scope and lets
 * `return` through; the others have a scope of their own, and `return` gives their result. */
typedef enum {
    EACH_FOREACH = 0,         /* gives the body's last value, or the value of `break` */
    EACH_MAP = 1,             /* a List of the body's values */
    EACH_SELECT = 2,          /* a List of the items for which the body is true */
    EACH_DETECT = 3,          /* the first such item, or nil */
    EACH_SELECT_ENTRIES = 4,  /* a Map of the receiver's kind; a lone variable is the key */
    EACH_DETECT_ENTRY = 5,    /* list(key, item), or nil; a lone variable is the key */
    EACH_MAP_IN_PLACE = 6,    /* the receiver, a List, with each item replaced by the body's value */
    EACH_SELECT_IN_PLACE = 7, /* the receiver, a List, with only the selected items */
    EACH_GROUP = 8,           /* a Map from the body's value, as text, to a List of the items that gave it */
    EACH_PAIRS = 9,           /* a List of the body's value and then the item, for each item */
    EACH_REPEAT = 10,         /* as EACH_FOREACH, but a lone body runs in the caller's scope */
    EACH_MODES
} EachMode;

enum { EACH_POSITION_VALUES = 3, EACH_OPERANDS = 8 + EACH_POSITION_VALUES };

typedef struct {
    Value self;      /* the primitive's receiver */
    Value *position; /* the source's own operands; they may come from a damaged record, so check them */
    Value answer;    /* VALUE_ABSENT, or the result of what the source last asked to have run */
    Value key;       /* set by the source: the item's index or key */
    Value item;      /* the one that the source gave last */
    bool wants_key;  /* false if nobody will look at `key` */
} EachCursor;

/* Gives the next item, VALUE_ABSENT after the last, or VALUE_RAISED. A source that needs Io code run, such
 * as a filter, updates `position`, returns what vm_eval or vm_send gave, and is called again. */
typedef Value (*EachNext)(Vm *vm, EachCursor *cursor);

Value each_step(Vm *vm, Frame *frame, Value result, EachNext next);

/* Defines `const Native variable`. Its name is stored in suspended frames. */
#define EACH_NATIVE(variable, stored_name, next)                                                             \
    static Value variable##_step(Vm *vm, Frame *frame, Value result) {                                       \
        return each_step(vm, frame, result, next);                                                           \
    }                                                                                                        \
    const Native variable = {.name = (stored_name),                                                          \
                             .states = {"start", "body", "fetch", "name"},                                   \
                             .operands = EACH_OPERANDS,                                                      \
                             .catches = STOP_BREAK | STOP_CONTINUE | STOP_RETURN,                            \
                             .step = variable##_step}

/* Starts the loop with the running primitive's arguments. Position values beyond `count` are nil. */
Value each_start(Vm *vm, const Native *native, EachMode mode, const Value *position, size_t count);

/* Whether a loop's only argument would do nothing: it is just a block with parameters or, if `is_test`, just
 * text. People write these out of habit from other languages, but nothing here would call them, and every
 * item would pass. */
bool each_body_is_inert(Vm *vm, const Message *body, bool is_test);

/* For a frame's operand that names a variable: sets it in `context`. False if it is no name. */
MUST_USE bool each_bind(Vm *vm, Object *context, Value name, Value value);
/* The name of the running primitive's argument, or VALUE_RAISED. */
Value each_variable(Vm *vm, size_t index);

static inline Value each_damaged(Vm *vm) {
    return frame_damaged(vm, vm->frame);
}

/* Starts a loop over a List, the running primitive's receiver. Only EACH_FOREACH sees items that are added
 * meanwhile. */
Value list_each(Vm *vm, const List *list, EachMode mode);

/* Raises for a loop whose List has changed so that the loop has lost its place. */
Value list_items_moved(Vm *vm);
/* Starts `foreach` over the running primitive's receiver, a Sequence. */
Value sequence_each(Vm *vm);

#endif
