/* A run on top of the C code that asks for it. See vm_run_nested in run.h. */
#include "core/eval/evaluator.h"

/* What a run changes and its caller may still need. */
typedef struct {
    Invocation invocation;
    Pending pending;
    Symbol *pending_name;
    Value carried, stop_value, result;
    Value *top, *limit, *stack;
    Frame *frames, *frame;
    Stop stop;
    size_t outer_bytes;
} Outer;

static Outer save(const Vm *vm) {
    const Evaluator *evaluator = vm->evaluator;
    return (Outer){.invocation = evaluator->invocation,
                   .pending = evaluator->pending,
                   .pending_name = evaluator->pending_name,
                   .carried = evaluator->carried,
                   .stop_value = vm->stop_value,
                   .result = vm->result,
                   .top = evaluator->top,
                   .limit = evaluator->limit,
                   .stack = evaluator->stack,
                   .frames = evaluator->frames,
                   .frame = vm->frame,
                   .stop = vm->stop,
                   .outer_bytes = evaluator->outer_bytes};
}

static void restore(Vm *vm, const Outer *outer) {
    Evaluator *evaluator = vm->evaluator;
    evaluator->invocation = outer->invocation;
    evaluator->pending = outer->pending;
    evaluator->pending_name = outer->pending_name;
    evaluator->carried = outer->carried;
    evaluator->top = outer->top;
    evaluator->limit = outer->limit;
    evaluator->stack = outer->stack;
    evaluator->frames = outer->frames;
    evaluator->outer_bytes = outer->outer_bytes;
    vm->stop_value = outer->stop_value;
    vm->result = outer->result;
    vm->frame = outer->frame;
    vm->stop = outer->stop;
}

/* Starts an empty stack beyond all that the outer frames can have reserved. */
static bool raise_floor(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    Value *floor = evaluator->limit + STACK_MARGIN;
    if (!stack_grow(vm, floor)) return false;
    evaluator->outer_bytes += (size_t)(floor - evaluator->stack) * sizeof(Value) +
                              (size_t)(vm->frame + 1 - evaluator->frames) * sizeof(Frame);
    evaluator->frames = ++vm->frame;
    *vm->frame = (Frame){.base = floor};
    evaluator->stack = floor;
    evaluator_reset_invocation(evaluator);
    vm->stop = STOP_NONE;
    return true;
}

static void note_failure(Vm *vm, Error *error) {
    Failure failure;
    vm_failure(vm, &failure);
    error_set(error, failure.status, "%.*s", (int)failure.message.size, failure.message.data);
}

Value vm_run_nested(Vm *vm, NestedStart *start, void *data, Error *failure) {
    if (vm_faulted(vm)) return VALUE_RAISED;
    Outer outer = save(vm);
    size_t scope_count = vm->transaction->scopes.count;
    bool is_done = raise_floor(vm) && vm_run(vm, start(vm, data), 0) == RUN_DONE;
    Value result = is_done ? vm->result : VALUE_RAISED;
    if (!is_done) note_failure(vm, failure);
    while (vm->transaction->scopes.count > scope_count) scope_undo(vm);
    restore(vm, &outer);
    /* What the nested run had to put off is due at the outer one's next step. */
    if (vm->evaluator->has_put_off) vm->fuel = 0;
    vm->evaluator->has_put_off = vm->evaluator->outer_bytes > 0;
    return result;
}
