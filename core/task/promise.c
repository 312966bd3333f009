/* Waiting for an outcome: promises, `await`, and Io's futures. */
#include "core/eval/untrusted.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/combination.h"

/* Whether `awaited` waits for the running task, by way of a few others at most, and with no timeout. */
static bool waits_for_current(Vm *vm, Object *awaited) {
    enum { LONGEST_CYCLE = 64 };
    Object *current = task_current(vm, false);
    if (!current || !task_table(vm, current, SLOT_waiters, false)) return false;
    Value actor = task_get(vm, current, SLOT_actor);
    for (int i = 0; i < LONGEST_CYCLE && awaited; i++) {
        if (awaited == current) return true;
        if (task_get(vm, awaited, SLOT_dueAt) != VALUE_NIL) return false;
        Object *next = value_as(task_get(vm, awaited, SLOT_waitsFor), TAG_OBJECT);
        if (next && actor != VALUE_NIL && task_get(vm, awaited, SLOT_actor) == actor) return true;
        awaited = next;
    }
    return false;
}

/* A task that ended in an echo (untrusted.h) passes that on to whoever takes its result. */
static Value take_result(Vm *vm, Outcome outcome) {
    if (outcome.is_echo && vm_is_untrusted(vm) && value_is_object(outcome.value))
        untrusted_note_mutator(vm, outcome.value);
    return outcome.value;
}

/* The outcome, or a suspension after which the native frame that is running asks again. `fallback` is
 * VALUE_ABSENT for none. */
static Value await_outcome(Vm *vm, Value awaitable, Value deadline, Value fallback) {
    if (value_tag(awaitable) != TAG_OBJECT) return frame_damaged(vm, vm->frame);
    Object *object = value_cell(awaitable);
    if (object == task_current(vm, false)) return vm_raise(vm, "a task cannot wait for itself");
    Outcome outcome = outcome_of(vm, object);
    if (outcome.state == TASK_DONE) return take_result(vm, outcome);
    if (outcome.state > TASK_DONE)
        return value_is_object(outcome.value)
                   ? vm_throw(vm, value_cell(exception_for_caller(vm, outcome.value)))
                   : vm_raise(vm, "what was awaited has failed");
    int64_t deadline_ns = value_is_fixnum(deadline) ? fixnum_of(deadline) : TASK_NEVER;
    if (deadline_ns <= scheduler_now_ns(vm))
        return fallback != VALUE_ABSENT ? fallback
                                        : vm_raise_as(vm, BUILTIN_TIMEOUT, "the time to await it is up");
    if (deadline_ns == TASK_NEVER && waits_for_current(vm, object))
        return vm_raise(vm, "deadlock: what this task awaits is itself waiting for this task");
    return task_park(vm, object, deadline_ns);
}

enum { AWAIT_DEADLINE, AWAIT_HAS_FALLBACK, AWAIT_FALLBACK, AWAIT_OPERANDS };

static Value await_step(Vm *vm, Frame *frame, Value result) {
    return await_outcome(vm, frame_self(frame), frame->base[AWAIT_DEADLINE],
                         frame->base[AWAIT_HAS_FALLBACK] == VALUE_TRUE ? frame->base[AWAIT_FALLBACK]
                                                                       : VALUE_ABSENT);
}

static const Native await_native = {.name = "await",
                                    .states = {"waiting"},
                                    .operands = AWAIT_OPERANDS,
                                    .later_operands = AWAIT_OPERANDS - AWAIT_HAS_FALLBACK,
                                    .step = await_step};

static bool is_awaitable(Vm *vm, Value self, const char *name) {
    bool is_proto = value_tag(self) != TAG_OBJECT || (((Cell *)value_cell(self))->flags & CELL_BUILTIN);
    if (is_proto) vm_raise(vm, "'%s' needs a clone of Promise, or a task, as its receiver", name);
    return !is_proto;
}

Value promise_await(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t deadline_ns = 0;
    if (!is_awaitable(vm, self, "await") ||
        (args[0] != VALUE_NIL && !scheduler_deadline(vm, args[0], &deadline_ns)))
        return VALUE_RAISED;
    Value operands[] = {[AWAIT_DEADLINE] = args[0] == VALUE_NIL ? VALUE_NIL : value_fixnum(deadline_ns),
                        [AWAIT_HAS_FALLBACK] = value_bool(count > 1),
                        [AWAIT_FALLBACK] = args[1]};
    return vm_start(vm, &await_native, operands, AWAIT_OPERANDS);
}

static Value settle_promise(Vm *vm, Value self, TaskState state, Value outcome) {
    if (outcome_of(vm, value_cell(self)).state != TASK_WAITING) return VALUE_FALSE;
    settle(vm, value_cell(self), state, outcome);
    return VALUE_TRUE;
}

static Value promise_resolve(Vm *vm, Value self, const Value *args, size_t count) {
    return is_awaitable(vm, self, "resolve") ? settle_promise(vm, self, TASK_DONE, args[0]) : VALUE_RAISED;
}

static Value promise_reject(Vm *vm, Value self, const Value *args, size_t count) {
    if (!is_awaitable(vm, self, "reject")) return VALUE_RAISED;
    bool is_exception = value_is_kind_of(vm, args[0], BUILTIN(vm, EXCEPTION));
    return settle_promise(vm, self, TASK_FAILED,
                          is_exception ? args[0] : cell_value(exception_new(vm, BUILTIN_EXCEPTION, args[0])));
}

static Value promise_state(Vm *vm, Value self, const Value *args, size_t count) {
    TaskState state = outcome_of(vm, object_of(vm, self)).state;
    return text_new(vm, bytes_of(state == TASK_WAITING ? "pending"
                                 : state == TASK_DONE  ? "resolved"
                                                       : "rejected"));
}

/* No message has this name, so the slot hides none of the result's. */
static Symbol *awaited_slot(Vm *vm) {
    return symbol_named(vm, "(awaited)");
}

static Value forward_step(Vm *vm, Frame *frame, Value result) {
    Value value = await_outcome(vm, frame->base[0], VALUE_NIL, VALUE_ABSENT);
    if (value == VALUE_RAISED || value == VALUE_PENDING) return value;
    Message *message = vm_message(vm);
    Object *sender = vm_sender(vm);
    frame_leave(vm);
    return vm_perform(vm, message, value, sender);
}

static const Native forward_native = {
    .name = "future", .states = {"waiting"}, .operands = 1, .step = forward_step};

static Value future_forward(Vm *vm, Value self, const Value *args, size_t count) {
    Value awaited = object_get(vm, object_of(vm, self), awaited_slot(vm));
    if (awaited == VALUE_ABSENT)
        return vm_raise(vm, "'forwardToResult' needs what `@` gives as its receiver");
    return vm_start(vm, &forward_native, &awaited, 1);
}

Value future_for(Vm *vm, Object *awaitable) {
    Outcome outcome = outcome_of(vm, awaitable);
    if (outcome.state == TASK_DONE) return take_result(vm, outcome);
    if (task_get(vm, awaitable, SLOT_proxy) != VALUE_NIL) return task_get(vm, awaitable, SLOT_proxy);
    Object *proxy = object_new(vm, BUILTIN(vm, OBJECT));
    object_set_protos(vm, proxy, NULL, 0);
    Value forward = object_get(vm, vm->builtins[BUILTIN_FUTURE], symbol_named(vm, "forwardToResult"));
    object_set(vm, proxy, SYMBOL(vm, forward), forward);
    object_set(vm, proxy, awaited_slot(vm), cell_value(awaitable));
    task_set(vm, awaitable, SLOT_proxy, cell_value(proxy));
    return cell_value(proxy);
}

static Value future_proxy(Vm *vm, Value self, const Value *args, size_t count) {
    return is_awaitable(vm, self, "futureProxy") ? future_for(vm, value_cell(self)) : VALUE_RAISED;
}

static const Primitive promise_rows[] = {
    MUTATING_ROW("resolve", promise_resolve, "value?",
                 "Gives the promise its value, unless it has an outcome. Gives whether it did.",
                 "Promise clone resolve(5)", "true"),
    MUTATING_ROW("reject", promise_reject, "error?",
                 "Has `await` raise this exception, or one with this error, unless the promise has an "
                 "outcome. Gives whether it did.",
                 "Promise clone reject(\"no\")", "true"),
    ROW("await", promise_await, "timeoutSeconds?: number, fallback?",
        "Suspends until the promise has an outcome, and gives its value. When the time is up, gives the "
        "fallback, or without one raises Timeout.",
        "p := Promise clone; p resolve(5); p await", "5"),
    ROW("state", promise_state, "", "\"pending\", \"resolved\" or \"rejected\".", "Promise clone state",
        "\"pending\""),
};

static const Primitive future_rows[] = {
    MUTATING_SOURCE_ROW("setResult", "method(value, self resolve(getSlot(\"value\")); self)", "value",
                        "As `resolve`, but gives the receiver.", "Future clone setResult(5) waitOnResult",
                        "5"),
    SOURCE_ROW("waitOnResult", "method(self await)", "", "As `await`.",
               "f := Future clone; f setResult(5); f waitOnResult", "5"),
    ROW("futureProxy", future_proxy, "",
        "An object that waits for the result when it gets a message, and becomes that result.",
        "f := Future clone; p := f futureProxy; f setResult(5); p + 1", "6"),
    ROW("forwardToResult", future_forward, "~arguments...", "The `forward` of such an object.",
        "(3 @negate) + 1", "-2"),
};

const Library promise_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(PROMISE, "object", promise_rows),
                                       PRIMITIVE_TABLE(FUTURE, "object", future_rows),
                                       {0}},
    .natives = (const Native *const[]){&await_native, &forward_native, NULL},
};
