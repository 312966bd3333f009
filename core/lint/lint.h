/* Finds the places in Io code that a rule touches, without running any of it. rules.c has the rules.
 *
 *     Linter linter = {.vm = vm, .report = print_finding, .below = LINT_EVERYTHING};
 *     lint_message(&linter, parsed_file);
 *     lint_deinit(&linter);
 *
 * The calls need an open transaction, which may be read-only. A Linter holds no pointer into the heap, so the
 * collector may run between them. A stored message is examined once, however many bodies share it. */
#ifndef CORE_LINT_LINT_H
#define CORE_LINT_LINT_H

#include "core/base/hash_table.h"
#include "core/eval/continuation.h"

#define LINT_EVERYTHING UINT64_MAX

/* A finding is valid only during the call of `report`. */
typedef struct {
    const char *rule;
    const Message *place; /* NULL if the finding is about a whole class or body */
    const Message *body;
    const Value *frame; /* in a continuation, the fields of the method's frame; else NULL */
    Bytes message;      /* what is different, and what to do */
} LintFinding;

typedef struct Linter Linter;
struct Linter {
    Vm *vm;
    void (*report)(Linter *linter, const LintFinding *finding);
    Oid below; /* code and classes with an id from this one on are passed over */
    bool is_out_of_memory;

    /* Private. */
    HashTable method_names, examined;
};

/* Says that the user has a method of this name, so that a message with the name may not mean the built-in.
 * Declare all methods before examining any code. */
void lint_declare_methods(Linter *linter, const Object *holder);

void lint_message(Linter *linter, Message *message);
/* Give methods before blocks: a block shares its messages with the method that made it, and the whole method
 * shows more. */
void lint_block(Linter *linter, const Block *block);
/* The code that the frames have yet to finish. */
void lint_continuation(Linter *linter, const Continuation *continuation);
/* A class's definition, or the conditions and keys of a Query. Any other value is passed over. */
void lint_class(Linter *linter, Value class);
void lint_query(Linter *linter, Value query);

void lint_deinit(Linter *linter);

#endif
