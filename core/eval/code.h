/* Bytecode: a cache of a message tree.
 *
 * A frame's registers are its locals and then a stack of pending operands. Every register below the one
 * that an instruction is filling holds a live value, which is what lets a frame be traced and stored
 * without maps. A send works on three places in a row: receiver, callee, arguments; the callee's frame
 * starts at the arguments, and its result replaces the receiver.
 *
 * Once something asks for a method's Locals, the locals move there and their registers hold VALUE_ABSENT,
 * which sends each use down the path of an ordinary name. So one bytecode serves both. */
#ifndef CORE_EVAL_CODE_H
#define CORE_EVAL_CODE_H

#include "core/eval/block.h"
#include "core/types/arithmetic.h"

/* X(constant, name): the slots of Object that the compiler or the interpreter stands in for. */
#define INLINED(X)                                                                                           \
    X(IF, "if")                                                                                              \
    X(WHILE, "while")                                                                                        \
    X(FOR, "for")                                                                                            \
    X(LOOP, "loop")                                                                                          \
    X(RETURN, "return")                                                                                      \
    X(BREAK, "break")                                                                                        \
    X(CONTINUE, "continue")                                                                                  \
    X(SET_SLOT, "setSlot")                                                                                   \
    X(UPDATE_SLOT, "updateSlot")                                                                             \
    X(NEGATE, "-")                                                                                           \
    X(SELF, "self")                                                                                          \
    X(PARENTHESES, "")                                                                                       \
    X(AND, "and")                                                                                            \
    X(OR, "or")                                                                                              \
    X(AS_BOOLEAN, "asBoolean")

// clang-format off
#define X(constant, name) INLINE_##constant,
typedef enum { INLINE_NONE, INLINED(X) INLINE_COUNT,
    /* The interpreter does the common case of these itself, once a send has found them. */
    INLINE_BLOCK_CALL, INLINE_LIST_AT, INLINE_LIST_AT_PUT, INLINE_LIST_APPEND } Inlined;
#undef X

/* `a` is the register of the result. "Self" is the context if there is one, else the receiver. */
#define OPCODES(X) \
    X(CONSTANT) \
    X(TARGET)         /* the frame's receiver as it is */ \
    X(CONTEXT)        /* the context, made if need be */ \
    X(SELF) \
    X(LOCAL)          /* local `b` */ \
    X(DEFINE_LOCAL)   /* local `b` := a */ \
    X(UPDATE_LOCAL)   /* local `b` = a */ \
    X(ASSIGN_SELF)    /* self's slot takes a */ \
    X(ASSIGN)         /* a's slot takes a + 1 */ \
    X(SEND)           /* a whole send; arguments that the callee wants are evaluated as frames of their own */ \
    X(SEND_SELF) \
    X(PREPARE)        /* finds the callee; unless it wants all `b` arguments, does as SEND and skips their code */ \
    X(PREPARE_SELF) \
    X(OPERATOR)       /* as PREPARE, but for a number the callee is just `true` */ \
    X(CALL)           /* with `b` arguments */ \
    X(GUARD)          /* skips the next two, a SEND and a JUMP, if a's slot is still the inlined one, `b` */ \
    X(GUARD_SELF) \
    X(NEGATE) \
    X(TEST)           /* as the JUMP_UNLESS after it, but asks `asBoolean` first */ \
    X(JUMP_UNLESS) \
    X(JUMP_IF) \
    X(JUMP) \
    X(BOOLEAN) \
    X(MOVE)           /* from register `b` */ \
    X(LOOP)           /* keeps the body's value, a + 1, and jumps back */ \
    X(FOR_BEGIN)      /* a: value, counter, limit, step, and the variable's next value */ \
    X(FOR_NEXT)       /* with `b`, 1 more than the variable's local, it skips the assignment if it can */ \
    X(RETURN)         /* from a method; `b` if by `return` */ \
    X(END)            /* of other code */ \
    X(LOCAL_SEND)     /* fused: each does the work of the instructions that it heads, or else of the first */ \
    X(LOCAL_PREPARE) \
    X(LOCAL_OPERATOR)

/* Each operator has five opcodes: the CALL after an OPERATOR, and four fused forms, whose left operand is a
 * local or already in `a`, and whose right is a constant or a local. */
typedef enum { FORM_CALL, FORM_LOCAL_CONSTANT, FORM_LOCAL_LOCAL, FORM_CONSTANT, FORM_LOCAL, FORM_COUNT } Form;

#define X(name) OP_##name,
typedef enum { OPCODES(X) OP_ARITHMETIC } Opcode;
#undef X
// clang-format on

typedef enum {
    STATE_START,
    STATE_SEND,
    STATE_ASSIGN,
    STATE_IF,
    STATE_WHILE,
    STATE_FOR,
    STATE_NONE, /* of a site that is only a cache */
} SiteState;

typedef struct Instruction Instruction;

/* A place where a frame can wait for a result, and its inline cache. */
typedef struct Site {
    Shape *shape;   /* NULL while the cache is empty */
    Object *holder; /* NULL if the slot is the receiver's own */
    uint32_t index;
    uint16_t result;    /* the register */
    uint8_t state;      /* a SiteState */
    bool not_in_locals; /* part of the cache: Locals has no slot of this name */
    uint32_t argument_count;
    uint32_t node; /* the message's index in Code.nodes */
    Message *message;
    const Instruction *resume; /* where the frame goes on: just after the instruction that has this site */
    Symbol *name;
    Symbol *slot; /* of an assignment */
    Shape *grown; /* part of an assignment's cache: the shape after it, if it adds the slot */
    union {
        Kinds kinds;  /* part of an assignment's cache: the values that need no more than storing */
        Value callee; /* part of a send's: a built-in CFunction that takes these arguments, or 0 */
    };
    uint8_t inlined;  /* the callee's, if it has just the arguments of its common case */
    uint8_t computed; /* how many arguments there are up to the last that is not a literal */
    uint32_t loop;    /* 1 more than the index of the innermost inlined loop, or 0 */
    bool listed;      /* among the sites to clear */
} Site;

struct Instruction {
    uint16_t op, a, b;
    bool has_site;
    union {
        Site *site;
        Value constant;
        int64_t jump; /* from this instruction */
    };
};

typedef struct {
    uint32_t break_at, continue_at;
    uint16_t result, body; /* registers */
} Loop;

typedef enum {
    CODE_METHOD,     /* the body of a Block */
    CODE_EXPRESSION, /* runs in a context that exists already */
    CODE_TARGETED,   /* the same, but its first message goes to the frame's receiver */
    CODE_CONTROL,    /* just one message, as the loop or `if` that a primitive was asked for */
} CodeKind;

/* What to compile a tree as. */
typedef struct {
    CodeKind kind;
    Inlined control;
    bool plain; /* nothing is inlined, since a script has overridden an inlined slot */
    /* For frames that began before such an override. The inlined code is there, so that a frame can finish
     * what it is in the middle of, but every way into that code is a send instead. */
    bool sends_inlined;
    Values *parameters; /* NULL for none */
} CodeKey;

typedef struct Code {
    Cell cell;
    const Instruction *entry;
    uint64_t epoch; /* at which the code was last known to match its tree */
    uint32_t parameter_count, local_count, register_count;
    CodeKey key;
    Message *root;
    struct Code *other; /* the same tree under another key */
    Values *locals;     /* their names, the parameters first */
    Shape *locals_shape;
    Values *nodes; /* every message that was compiled */
    Values *constants;
    Blob *instructions, *sites, *loops;
    Values *frozen_nodes; /* `nodes` in an immutable copy of the tree, once a frame has been captured */
    uint32_t frozen_at;   /* the transaction that made that copy */
    bool knows_templates, has_templates; /* a cache for literals_keep_for_block */
} Code;

/* NULL if it raised or faulted. Given `locals`, the code has exactly those in registers. */
Code *compile(Vm *vm, Message *root, CodeKey key, Values *locals);
/* code_fuse puts fused instructions in. The other takes them out, with all that assumes Number's own
 * operators. */
void code_fuse(Code *code);
void code_unfuse(Code *code);

/* The tree's code, compiled if need be. NULL if that raised or faulted. */
Code *code_for(Vm *vm, Message *root, CodeKey key);
Code *block_code(Vm *vm, Block *block);
/* The site where `message` waits in `state` with its result in register `result`, or NULL. */
Site *code_find_site(const Code *code, const Message *message, SiteState state, size_t result);
/* Moves running frames on to new code, after an edit of their trees or an override of what they inline. */
void code_refresh_frames(Vm *vm);

extern const CellType code_type;

#endif
