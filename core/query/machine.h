/* The state of the frame that runs a query. run.c lists its phases. */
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
    /* What a rule's path last gave, from this referent on. Rows that come together mostly share theirs. */
    struct {
        const Tuple *test;
        Value referent, answer;
    } followed;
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

static inline void next_row(const Machine *machine, int64_t position) {
    set_operand(machine, POSITION, position);
    set_operand(machine, NODE, (int64_t)machine->tests->count);
    tuple_truncate(machine->vm, machine->term_values, 0);
}

/* Returns to the evaluator, so that the collector can evict the rows that the query has finished with. */
static inline Value let_collector_run(const Machine *machine) {
    machine->frame->state = UPDATE;
    return frame_again(machine->vm);
}

/* ---- row.c: the general path. What gives a Value returns as a primitive does. ---- */

/* Lets the hooks (hooks.c) find the row for which Io code is about to run in this state. */
void begin_row_work(Machine *machine, Value row, unsigned state);
/* The value of one of the row's names. With `is_for_expression`, a method of the row is not run here, since
 * the expression decides whether and how to call it. */
Value row_slot(Machine *machine, Object *row, Symbol *name, bool is_for_expression);
/* Loads the row and brings it up to date. Gives nil if it has been deleted or is no instance. */
Value touch_row(Machine *machine, Value held);
/* Gives whether the row is accepted. It is loaded only if a test has to look at it. */
Value row_test(Machine *machine, Value held);
/* Whether a test of the row at hand is raising an exception, although the comparisons of stored slots reject
 * that row. An index may skip such a row, so the exception must not fail the query. */
bool row_failure_is_moot(Machine *machine);
/* Fills RUN_TERM_VALUES, and gives what touch_row does. */
Value row_work_out(Machine *machine, const Tuple *terms, Value held);
/* Lets each test that is in doubt note the kind of the row's value. */
Value row_show_to_doubters(Machine *machine, Value held);

/* ---- scan.c: the same on records, for the rows of the batch from POSITION on ----
 *
 * Each gives true once it has come far enough, VALUE_RAISED, or false if the general path must go on with the
 * row at POSITION, from NODE. */

Value scan_choose(Machine *machine);
Value scan_doubt(Machine *machine);

/* ---- search.c ---- */

/* Takes the place of planning in a run that has RUN_SEARCH. Returns as a primitive does: nil once the rows
 * can be read. */
Value search_prepare(Machine *machine);

/* ---- items.c ---- */

/* Does all of a run that has RUN_ITEMS. Returns as a primitive does. */
Value items_summarize(Machine *machine);

/* ---- prepare.c ---- */

/* Gives every test that a row can reach, and every constant key, its value. Returns as a primitive does: nil
 * once all are there. */
Value prepare_operands(Machine *machine);
/* An operand that only some rows need may raise, as in `age > 0 or Exception raise("no age")`. This function
 * stores the exception, to be raised when a row needs the operand. False if the exception cannot wait. */
bool prepare_postpone_exception(const Machine *machine);

#endif
