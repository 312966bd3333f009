/* A formula is a test or a term in a form that needs no object and no Io frame: a small tree of steps over
 * the values of the row's slots, which are its columns.
 *
 * A formula has no rules of its own. It calls what the general path calls (comparison_holds, and the built-in
 * methods), and where it cannot be sure of the same result it gives FORMULA_UNSURE, so that the general path
 * takes that row. To cover another method, add a row to `pure_methods` in formula_send.c. To cover another
 * form, add a StepKind, its case in formula.c, and its case in formula_compile.c. */
#ifndef CORE_QUERY_FORMULA_H
#define CORE_QUERY_FORMULA_H

#include "core/query/parts.h"
#include "core/query/scratch.h"

/* What a formula gives, besides values. */
#define FORMULA_STOPPED VALUE_ABSENT /* at a nil of the row, so the test is false, or the term nil */
#define FORMULA_UNSURE VALUE_PENDING

enum { MOST_COLUMNS = 32, MOST_STEPS = 64, MOST_OPERANDS = 3 };

/* A bit for each column. RUN_SCAN_COLUMNS has their names. */
typedef uint32_t ColumnSet;

typedef enum {
    STEP_CONSTANT,   /* `value` */
    STEP_COLUMN,     /* the column `operands[0]`, with nil for unbound */
    STEP_COMPARISON, /* the node's own comparison, of the column `operands[0]` with `value` or `operands[1]`
                      */
    STEP_SEND,       /* the name `value` is sent to the first operand, with the others as arguments */
    STEP_AND,        /* the next four are such sends too, but evaluate an argument only if they need it */
    STEP_OR,
    STEP_NOT,
    STEP_IF_NIL,
    STEP_IF, /* the operands are the condition and both branches; `value` is the name asBoolean */
} StepKind;

typedef struct {
    uint8_t kind, count;
    uint8_t operands[MOST_OPERANDS]; /* earlier steps, unless the kind says otherwise */
    uint8_t pure_method;             /* for a send, its row of `pure_methods` */
    uint8_t orders; /* for a comparison by order: bits 0, 1 and 2 if it holds for less, equal and greater */
    bool is_of_row; /* whether it uses a column */
    Value value;
    Value built_in; /* the last method that a lookup of the name found, and that proved to be the built-in */
} Step;

typedef struct {
    ColumnSet columns;
    uint32_t count;
    Step steps[]; /* the last gives the result */
} Formula;

/* Gives the node a formula, if it can have one. Call it once the node has its operand. */
void formula_compile(Vm *vm, Tuple *run, Tuple *node);

static inline Formula *node_formula(const Tuple *node) {
    Value scratch = tuple_held(node, NODE_FORMULA);
    return scratch == VALUE_NIL ? NULL : scratch_memory(scratch);
}

/* One evaluation. The columns may be stand-ins (core/record/peek.h), and so may the result. */
typedef struct {
    Vm *vm;
    Tuple *node;
    Formula *formula;
    const Value *columns;
    bool is_test;
} Evaluation;

Value formula_value(const Evaluation *evaluation);

/* ---- Private to the files of formulas ---- */

Value step_value(const Evaluation *evaluation, size_t index);
/* Whether a send of `name` that found `method` runs the built-in method of that name. */
bool method_is_built_in(Value method, const Symbol *name);
/* The same for the step's name and this receiver. */
bool step_finds_built_in(Vm *vm, Step *step, Value receiver);
/* The row of `pure_methods`, or -1. */
int pure_method_named(const Symbol *name);
Value step_send(const Evaluation *evaluation, Step *step, Value receiver);

static inline bool is_formula_signal(Value value) {
    return value == FORMULA_STOPPED || value == FORMULA_UNSURE;
}

#endif
