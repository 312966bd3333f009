/* The state of the frame that runs a query. Private to run.c, which lists its phases, and prepare.c. */
#ifndef CORE_QUERY_MACHINE_H
#define CORE_QUERY_MACHINE_H

#include "core/query/parts.h"

enum {
    RUN,
    PHASE,
    /* The row's index in the batch; while preparing, whether any path through the tests accepts a row. */
    POSITION,
    NODE,   /* the current test; for a new row, the number of tests; for an accepted row, VERDICT_ACCEPT */
    CHOSEN, /* rows chosen so far; while DOUBTING, the RUN_ROWS_READ from which the scan may give up */
    QUERY_OPERANDS
};

enum { PREPARING, CHOOSING, PROJECTING, DOUBTING };

/* What the frame awaits. */
enum { START, OPERAND, UPDATE, GETTER, EXPRESSION, METHOD };

typedef struct {
    Vm *vm;
    Frame *frame;
    Tuple *run, *tests, *values, *term_values;
    Value answer;        /* of the expression at hand, or VALUE_ABSENT */
    bool stopped_at_nil; /* code met a nil slot, so the current node has no value for this row */
} Machine;

static inline int64_t operand(const Machine *machine, size_t index) {
    return fixnum_of(machine->frame->base[index]);
}

static inline void set_operand(const Machine *machine, size_t index, int64_t value) {
    machine->frame->base[index] = value_fixnum(value);
}

static inline Value evaluate(Machine *machine, const Tuple *node, Value context, unsigned state) {
    Vm *vm = machine->vm;
    Message *message = value_as(tuple_at(vm, node, NODE_MESSAGE), TAG_MESSAGE);
    if (!message || !object_of(vm, context)) return frame_damaged(vm, machine->frame);
    Value literal = message_next(vm, message) ? VALUE_ABSENT : message_cached(vm, message);
    if (literal != VALUE_ABSENT) return literal;
    machine->frame->state = state;
    return vm_eval(vm, message, object_of(vm, context));
}

static inline Value take_answer(Machine *machine) {
    Value answer = machine->answer;
    machine->answer = VALUE_ABSENT;
    return answer;
}

/* Gives every test that a row can reach, and every constant key, its value. Returns as a primitive does: nil
 * once all are there. */
Value prepare_operands(Machine *machine);
/* An operand that only some rows need may raise, as in `age > 0 or Exception raise("no age")`. This function
 * stores the exception, to be raised when a row needs the operand. False if the exception cannot wait. */
bool prepare_postpone_exception(const Machine *machine);

#endif
