/* Methods, blocks, CFunctions, and the Locals and Call of an activation. */
#ifndef CORE_EVAL_BLOCK_H
#define CORE_EVAL_BLOCK_H

#include "core/eval/kinds.h"
#include "core/eval/primitive.h"
#include "core/syntax/printer.h"

/* Change one behind vm_write, and then set `code` to NULL. A method has CELL_ACTIVE. */
typedef struct {
    Object object;
    Value body;         /* a Message, not resolved */
    Values *parameters; /* Symbols; shared, so replace it rather than change it */
    Value scope;        /* nil for a method; not resolved */
    struct Code *code;  /* a cache */
    int64_t profile_ns;
    uint32_t entry; /* for a built-in, 1 more than its index in the library */
    bool passes_stops;
    bool profiled; /* set it with vm_set_profiled */
} Block;

enum { PRIMITIVE_MAX_PARAMETERS = 8 };

typedef struct {
    Object object;
    const Primitive *row;
    PrimitiveFunction run;
    int64_t profile_ns;
    uint32_t entry;
    uint32_t wanted; /* how many arguments it evaluates */
    uint32_t most;   /* how many it may be given */
    uint8_t eager, required;
    uint8_t receiver_type, types[PRIMITIVE_MAX_PARAMETERS + 1];
    uint8_t inlined; /* the construct that the compiler puts in its place */
    bool lazy, mutates, profiled;
} CFunction;

/* Checks the receiver, `place[0]`, and the arguments from `place[2]` on, and runs the primitive with no frame
 * and no message. It must be one that runs no Io. `place` needs room for all its parameters. */
Value cfunction_run(Vm *vm, const CFunction *function, Value *place, size_t count);

/* A method's or block's variables, as slots. What they lack is looked up in `outer`. */
typedef struct {
    Object object;
    Value outer;  /* the receiver, or a block's scope; not resolved */
    Value call;   /* nil until asked for */
    size_t frame; /* where its frame is on the stack, if it still runs */
} Locals;

/* The fields are not resolved. */
typedef struct {
    Object object;
    Value sender, target, message, activated, slot_context;
    Value stop_status; /* Normal, Return, Break or Continue: how the method ends for its caller */
} Call;

static inline size_t block_parameter_count(const Block *block) {
    return block->parameters ? block->parameters->count : 0;
}

MUST_USE static inline bool print_block(TextBuilder *builder, const Block *block, PrintStyle style) {
    const Message *body = value_as(vm_resolve(builder->vm, block->body), TAG_MESSAGE);
    return print_definition(builder, block->scope == VALUE_NIL ? "method" : "block", block->parameters, body,
                            style);
}

Block *block_new(Vm *vm, Message *body, Values *parameters, Value scope);
/* Turns the profiler on or off for a Block or CFunction. It is no write: it lasts while the object is in
 * memory. */
void vm_set_profiled(Vm *vm, Value callee, bool on);

/* A scope of its own within `outer`, as the variables of `map` have. `call` and `self` are the outer ones. */
Locals *locals_new(Vm *vm, Value outer);
/* What `self` means in a context: the first thing around it that is not a Locals. */
Value context_self(Vm *vm, Value context);
/* What `call` means in a context; NULL outside any method or block. */
Call *context_call(Vm *vm, Value context);
/* The context of a frame on the stack, which is made if need be; for a native frame, its sender. */
Object *frame_context(Vm *vm, Frame *frame);
/* The frame below, or NULL. */
Frame *frame_parent(Vm *vm, Frame *frame);

#endif
