/* The evaluator's insides.
 *
 * interpreter.c runs bytecode for as long as its fast paths last. Anything else gives an outcome, as a
 * primitive does, to the loop in run.c, which carries out invocations, steps native frames and unwinds. */
#ifndef CORE_EVAL_EVALUATOR_H
#define CORE_EVAL_EVALUATOR_H

#include <sys/param.h>

#include "core/base/hash_table.h"
#include "core/eval/code.h"
#include "core/eval/run.h"
#include "core/heap/undo.h"

enum {
    MOST_PARAMETERS = 1000,
    STACK_MARGIN = PRIMITIVE_MAX_PARAMETERS + 8, /* always there beyond what was reserved */
    LOOKUP_CACHE_SIZE = 2048,
    FRAGMENT_CACHE_SIZE = 128,
    FRAGMENT_BYTES_MAX = 64,
    NOT_EVALUATED = -1,
};

/* A call that is about to be made, or that a running primitive is serving. */
typedef struct {
    Value *place;   /* the receiver, then the callee, then the arguments */
    Value message;  /* a Message, or just the name if the arguments are all evaluated */
    int64_t count;  /* of evaluated arguments, or NOT_EVALUATED */
    Object *sender; /* NULL for the context of the running frame */
    Object *holder; /* NULL if not known */
} Invocation;

typedef enum {
    PENDING_SEND,    /* look the invocation's name up */
    PENDING_INVOKE,  /* its callee is in place */
    PENDING_DELIVER, /* give `carried` to the top frame; VALUE_ABSENT just starts it */
    PENDING_SUSPEND,
} Pending;

typedef struct {
    const Shape *shape;
    const Symbol *name;
    Object *holder; /* NULL if it is the receiver */
    int32_t index;  /* NO_SLOT if there is none */
    uint32_t epoch;
} Lookup;

/* See fragments.h. */
typedef struct {
    Message *tree;
    uint64_t epoch;
    uint32_t lookup_epoch, size;
    char source[FRAGMENT_BYTES_MAX];
} Fragment;

/* How far a search for the clones of a proto has come (core/lib/objects/proto_guard.c). */
typedef struct {
    Oid proto, below, above;
} CloneSearch;

typedef struct Evaluator {
    Invocation invocation;
    Value *limit;   /* of the part of the stack that is known to be within the budget */
    uint64_t epoch; /* of code */
    Pending pending;
    unsigned checked_receivers; /* a mutator's receiver with one of these flags takes cfunction_check */
    Symbol *pending_name;
    Value carried;
    Value *top; /* the end of the live values, whenever the collector may run */

    Frame *frames; /* the first is a floor, whose context is Lobby */
    Value *stack;
    size_t frames_bytes, stack_bytes;
    size_t outer_bytes; /* in a nested run, what the stacks below `frames` and `stack` take; else 0 */
    bool has_put_off;   /* a nested run has left the collector and the guards for later */

    uint64_t overridden_at; /* the epoch at which `plain` last changed */
    bool plain, arithmetic_overridden, has_stale_frames, guards_are_unsure;
    Symbol *inlined_names[INLINE_COUNT], *arithmetic_names[ARITHMETIC_COUNT];
    Value inlined[INLINE_COUNT], arithmetic[ARITHMETIC_COUNT]; /* the built-in slots */

    uint32_t lookup_epoch;
    ValueStack filled_sites;
    Lookup lookups[LOOKUP_CACHE_SIZE];
    Fragment fragments[FRAGMENT_CACHE_SIZE];

    StackEntry syntax_place; /* of a `syntax` fault; its line is 0 otherwise */
    HashTable echoes;        /* by id; see untrusted.h */
    size_t guards; /* 0, or one more than their index in vm->held (core/lib/objects/proto_guard.h) */
    CloneSearch clone_search;
} Evaluator;

static inline bool outcome_is_value(Value outcome) {
    return outcome != VALUE_RAISED && outcome != VALUE_PENDING;
}

/* run.c */
void evaluator_new(Vm *vm);
void evaluator_free(Vm *vm);
void evaluator_reset_invocation(Evaluator *evaluator);
bool stack_grow(Vm *vm, const Value *end);

/* False, with a fault, if the stack may not reach `end`. */
static inline bool stack_reserve(Vm *vm, const Value *end) {
    return LIKELY(end <= vm->evaluator->limit) || stack_grow(vm, end);
}

static inline Value deliver(Vm *vm, Value value) {
    vm->evaluator->pending = PENDING_DELIVER;
    vm->evaluator->carried = value;
    return VALUE_PENDING;
}

/* Where the result that a waiting frame gets goes: the end of its operands. */
Value *frame_result_place(const Frame *frame);

/* interpreter.c: runs the top frame. Gives an outcome for whichever frame is then on top, or VALUE_ABSENT,
 * with `top` set, when the fuel is spent. */
Value interpret(Vm *vm);
/* Code that only reads a data slot, as in `map(name)`, needs no frame once its cache is filled. Gives the
 * slot's value, or VALUE_ABSENT if the code must be run. */
Value interpret_lone_read(const Vm *vm, const Code *code, Value target, const Object *context);

/* dispatch.c. These serve vm->evaluator->invocation and give an outcome. */
Value dispatch_send(Vm *vm, Symbol *name);
/* The slot's value is known: gives it, or calls it if it is active. */
Value dispatch_slot(Vm *vm, Value slot);
Value dispatch_invoke(Vm *vm);
/* Pushes a frame for `code` at the invocation's place. NULL on a fault. */
Frame *frame_push(Vm *vm, Code *code, Object *context);
/* Ends the top frame, a method's that has its Locals. `returned` says that `return` ends it. */
Value frame_finish_method(Vm *vm, Value result, bool returned);
/* Runs the primitive's own message as the inlined `if` or loop. */
Value vm_eval_control(Vm *vm, Inlined control);
Message *message_with_values(Vm *vm, Value name, const Value *values, size_t count);
extern const Native arguments_native, profile_native, instantiate_native;

/* parameters.c */
uint32_t row_most_arguments(const Primitive *row);
/* How many arguments a Block or CFunction may be given. UINT32_MAX for any number, as for users' methods. */
uint32_t callee_most_arguments(const Vm *vm, Value callee);
/* Raises, since the invocation gives a built-in that takes at most `most` arguments `given` of them. */
Value refuse_extra_arguments(Vm *vm, const Primitive *row, size_t most, size_t given);
void cfunction_declare(CFunction *function, const char *receiver);
/* Checks and converts receiver and arguments, at `place`. False if it raised. */
bool cfunction_check(Vm *vm, const CFunction *function, Value *place, size_t count);

/* For each type of a parameter, the values that it takes with no conversion. */
extern const Kinds parameter_kinds[];

/* Does the work of cfunction_check, if that is no more than to give nil for the arguments that are left off.
 */
ALWAYS_INLINE bool cfunction_accepts(const Evaluator *evaluator, const CFunction *function, Value *place,
                                     size_t count) {
    if (count < function->required || !kinds_have(parameter_kinds[function->receiver_type], *place))
        return false;
    if (function->mutates &&
        (!value_is_object(*place) || (((Cell *)value_cell(*place))->flags & evaluator->checked_receivers)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!kinds_have(parameter_kinds[function->types[MIN(i, function->eager)]], place[2 + i]))
            return false;
    for (size_t i = count; i < function->eager; i++) place[2 + i] = VALUE_NIL;
    return true;
}

/* caches.c */
static inline bool caches_are_on(const Vm *vm) {
    return !vm->reads && !vm->options.unoptimized && !vm_faulted(vm);
}

/* Notes that the CFunction takes the site's arguments, all evaluated. */
void site_keep_callee(Vm *vm, Site *site, const CFunction *function);
/* The slot as it is held, not resolved; VALUE_ABSENT if there is none. It does not go on past a Locals. */
Value lookup_held(Vm *vm, Value receiver, Symbol *name, Object **holder);
/* After a miss of the site's own cache. `*receiver` becomes the object that answers. VALUE_ABSENT leaves
 * the send to dispatch_send. */
Value site_find(Vm *vm, Site *site, Value *receiver);
/* The same for a method whose locals are in registers: its Locals are made only if they would answer. */
Value site_find_in_self(Vm *vm, Site *site, Value *receiver);
bool site_guard_holds(Vm *vm, Site *site, Value receiver, Inlined construct);
/* Whether `value` is true without being asked. */
bool site_is_plainly_true(Vm *vm, Site *site, Value value);
/* Does the site's assignment, unless that takes a send of its setter to the new `*target`. */
bool site_assign(Vm *vm, Site *site, Value *target, Value value);
void guards_install(Vm *vm);
void guards_capture(Vm *vm);
/* Finds out what is overridden, after guards_review. */
void guards_settle(Vm *vm);
Inlined inlined_named(const Vm *vm, const Symbol *name);
/* ARITHMETIC_COUNT if it is none. */
Arithmetic arithmetic_named(const Vm *vm, const Symbol *name);

static inline bool control_takes(Inlined control, size_t count) {
    if (control == INLINE_FOR) return count == 4 || count == 5;
    return control == INLINE_WHILE ? count >= 2
                                   : (control == INLINE_IF || control == INLINE_LOOP) && count >= 1;
}

/* unwind.c: pops frames until one takes vm->stop. Gives an outcome for it; VALUE_RAISED for a native frame
 * that catches it, or at the floor. */
Value unwind(Vm *vm);

/* locals.c */
/* The running frame of a method's Locals, or NULL. */
Frame *locals_frame(Vm *vm, const Locals *locals);
/* The innermost Locals around a context that belongs to a method or block, or NULL. */
Locals *context_activation(Vm *vm, Value context);
enum { LOCALS_SCOPE_ONLY = CELL_OWN_1 };
Builtin stop_status_of(Stop stop);
extern const CellType locals_type, call_type, continuation_type;

#endif
