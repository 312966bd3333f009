/* Running Io from outside, in an open transaction:
 *
 *     vm_begin(vm, false);
 *     RunState state = vm_run(vm, vm_exec(vm, source, label), slice_ns);
 *     while (state == RUN_PAUSED) state = vm_continue(vm, slice_ns);   // after a turn of the event loop
 *     ...then use vm->result and commit, or read vm_failure and roll back.
 *
 * Several runs may follow each other in one transaction. The collector may run during one, so hold
 * (vm_hold) any value that must outlive it. */
#ifndef CORE_EVAL_RUN_H
#define CORE_EVAL_RUN_H

#include "core/eval/primitive.h"

typedef enum {
    RUN_DONE,      /* with vm->result */
    RUN_FAILED,    /* see vm_failure */
    RUN_PAUSED,    /* the slice is used up; vm_fault now would cancel it */
    RUN_SUSPENDED, /* by vm_suspend, whose value is vm->result; commit as for RUN_DONE */
} RunState;

/* Carries out what a function that returns as a primitive does (vm_send, vm_exec, vm_step_get...) gave:
 * a plain value is done at once. A `slice_ns` of 0 never pauses. */
RunState vm_run(Vm *vm, Value outcome, int64_t slice_ns);
RunState vm_continue(Vm *vm, int64_t slice_ns);

/* For C code outside the evaluator, which cannot pause. False if the run failed. */
static inline bool vm_run_to_end(Vm *vm, Value outcome) {
    return vm_run(vm, outcome, 0) == RUN_DONE;
}

/* Runs what `start` gives, as a primitive does, to its end, while other Io code may be running below. It is
 * for the checks of row rules, which are asked for from places that cannot return to the evaluator. The run
 * sees no frame below its own, and can neither pause nor suspend. The collector waits until it ends, so the
 * caller's values stay good. Gives VALUE_RAISED after an exception, which is dropped, or after a fault.
 * `failure` then has its message. */
typedef Value NestedStart(Vm *vm, void *data);
Value vm_run_nested(Vm *vm, NestedStart *start, void *data, Error *failure);

/* Source as a file in Lobby. Source that does not parse is a `syntax` fault. */
Value vm_exec(Vm *vm, Bytes source, Bytes label);
/* The first half of vm_exec. NULL after a fault. */
Message *vm_parse_request(Vm *vm, Bytes source, Bytes label);
/* Source as the body of a method of Lobby, whose locals are the Map `variables` (or nil). */
Value vm_exec_method(Vm *vm, Bytes source, Bytes label, Value variables);

/* One step of a path: a key of a Map, an index of a List, or a slot of anything else, as `slotRef` and
 * `slotSet` see it. A missing one raises NotFound. */
Value vm_step_get(Vm *vm, Value target, Value step);
Value vm_step_set(Vm *vm, Value target, Value step, Value value);
Value vm_step_remove(Vm *vm, Value target, Value step);
/* The `new` request: a clone of `proto` with the slots in the Map `slots` (or nil); for a class, `make`. */
Value vm_instantiate(Vm *vm, Value proto, Value slots);

enum { FAILURE_MAX_FRAMES = 32 };

typedef struct {
    Bytes label, method;
    int64_t line, column;
    Value code;   /* the stored method that the frame was in, not resolved; 0 or nil if there is none */
    Bytes source; /* the text of that line, once failure_find_sources has found it */
} StackEntry;

/* Its text is borrowed until the transaction ends. */
typedef struct {
    Status status;
    Bytes message;
    Bytes type; /* of the exception; empty for a fault */
    size_t depth;
    StackEntry stack[FAILURE_MAX_FRAMES]; /* the innermost first */
} Failure;

/* Why the run failed, or why a function gave VALUE_RAISED. */
void vm_failure(Vm *vm, Failure *failure);
void vm_describe_exception(Vm *vm, Value exception, Failure *failure);
/* The running frames, as an exception's `stack` has them. */
Value vm_stack_trace(Vm *vm);

#endif
