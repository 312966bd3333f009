/* Control flow. The compiler inlines the common forms, so these primitives run only where it could not. */
#include "core/eval/evaluator.h"
#include "core/eval/orphans.h"
#include "core/eval/task_hooks.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

static Value run_control(Vm *vm, Inlined control, const char *usage) {
    if (control_takes(control, vm_argument_count(vm))) return vm_eval_control(vm, control);
    return vm_raise(vm, "wrong number of arguments; write %s", usage);
}

static Value control_if(Vm *vm, Value self, const Value *args, size_t count) {
    return run_control(vm, INLINE_IF, "if(condition, then, else)");
}

static Value control_while(Vm *vm, Value self, const Value *args, size_t count) {
    return run_control(vm, INLINE_WHILE, "while(condition, body)");
}

static Value control_for(Vm *vm, Value self, const Value *args, size_t count) {
    if (control_takes(INLINE_FOR, vm_argument_count(vm)) && !message_is_variable(vm, vm_argument(vm, 0)))
        return vm_raise(vm, "argument 1 of 'for' must be just the name of a variable");
    return run_control(vm, INLINE_FOR, "for(variable, start, end, body), or with a step before the body");
}

static Value control_loop(Vm *vm, Value self, const Value *args, size_t count) {
    return run_control(vm, INLINE_LOOP, "loop(body)");
}

static Value control_return(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_stop(vm, STOP_RETURN, args[0]);
}

static Value control_break(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_stop(vm, STOP_BREAK, args[0]);
}

static Value control_continue(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_stop(vm, STOP_CONTINUE, VALUE_NIL);
}

static Value eval_argument(Vm *vm, size_t index) {
    Message *argument = vm_argument(vm, index);
    return argument ? vm_eval(vm, argument, vm_sender(vm)) : VALUE_NIL;
}

static Value give_self(Vm *vm, Value self, const Value *args, size_t count) {
    return self;
}

static Value give_argument(Vm *vm, Value self, const Value *args, size_t count) {
    return eval_argument(vm, 0);
}

static Value eval_and_give(Vm *vm, size_t index, Value result) {
    Message *argument = vm_argument(vm, index);
    return argument ? eval_then_give(vm, argument, vm_sender(vm), result) : result;
}

static Value eval_and_give_self(Vm *vm, Value self, const Value *args, size_t count) {
    return eval_and_give(vm, 0, self);
}

static Value eval_and_give_nil(Vm *vm, Value self, const Value *args, size_t count) {
    return eval_and_give(vm, 0, VALUE_NIL);
}

static Value truth_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state > 0) return value_bool(value_is_true(result));
    frame->state = 1;
    return vm_eval(vm, vm_argument(vm, 0), vm_sender(vm));
}

static const Native truth_native = {.name = "truth", .states = {"start", "evalArg"}, .step = truth_step};

static Value control_and(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) == 0) return vm_raise(vm, "'and' is missing its right side");
    return value_is_true(self) ? vm_start(vm, &truth_native, NULL, 0) : VALUE_FALSE;
}

static Value control_or(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) == 0) return vm_raise(vm, "'or' is missing its right side");
    return value_is_true(self) ? VALUE_TRUE : vm_start(vm, &truth_native, NULL, 0);
}

static Value not_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state++ == 0) return eval_argument(vm, 0);
    frame_leave(vm);
    return vm_send(vm, result, symbol_named(vm, "not"), NULL, 0);
}

static const Native not_native = {.name = "not", .states = {"start", "evalArg"}, .step = not_step};

static bool starts_expression(Vm *vm, const Message *message) {
    const Message *previous =
        message->previous ? value_as(vm_resolve(vm, message->previous), TAG_MESSAGE) : NULL;
    return !previous || message_is_end_of_line(previous);
}

/* Whether `not` was written as a prefix. `not flag` would send `flag` to the result of `not`, and so find a
 * global of that name and give it unchanged. */
static bool is_bare_prefix(Vm *vm, const Message *message, Value self) {
    const Message *next = starts_expression(vm, message) ? message_next(vm, message) : NULL;
    return next && !message_is_end_of_line(next) && context_self(vm, cell_value(vm_sender(vm))) == self;
}

static Value control_not(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) > 0)
        return starts_expression(vm, vm_message(vm))
                   ? vm_start(vm, &not_native, NULL, 0)
                   : vm_raise(vm, "'not' takes a receiver or an argument, not both; write x not, or not(x)");
    if (value_is_object(self) && is_bare_prefix(vm, vm_message(vm), self))
        return vm_raise(vm, "'not' before a value needs parentheses; write not(x), or x not");
    return !value_is_true(self) ? VALUE_TRUE : self == VALUE_TRUE ? VALUE_FALSE : VALUE_NIL;
}

static Value as_boolean(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_is_true(self));
}

static Value is_nil(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(self == VALUE_NIL);
}

/* The first step of a native frame that runs its one argument and sees how that ends. */
static Value watch_argument(Vm *vm, Frame *frame) {
    frame->state = 1;
    return vm_eval(vm, vm_argument(vm, 0), vm_sender(vm));
}

static Value try_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 0) return watch_argument(vm, frame);
    if (result != VALUE_RAISED || vm->stop != STOP_RAISE) return VALUE_NIL;
    /* A row rule that a cleanup meets runs apart, and cannot see the cleanup's frame. */
    bool is_nested = vm->evaluator->outer_bytes > 0;
    return !is_nested && task_forbids_catching(vm) ? VALUE_RAISED : vm->stop_value;
}

static Value stop_status_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 0) return watch_argument(vm, frame);
    return cell_value(vm->builtins[stop_status_of(result == VALUE_RAISED ? vm->stop : STOP_NONE)]);
}

static Value atomic_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 0) {
        scope_begin(vm);
        Value outcome = watch_argument(vm, frame);
        if (outcome == VALUE_RAISED) scope_undo(vm);
        return outcome;
    }
    if (result == VALUE_RAISED && vm->stop == STOP_RAISE)
        scope_abandon(vm);
    else
        scope_keep(vm);
    return result;
}

enum { EARLY_ENDS = STOP_RETURN | STOP_BREAK | STOP_CONTINUE };

static const Native try_native = {
    .name = "try", .states = {"start", "evalArg"}, .catches = STOP_RAISE | EARLY_ENDS, .step = try_step};
static const Native stop_status_native = {
    .name = "stopStatus", .states = {"start", "evalArg"}, .catches = EARLY_ENDS, .step = stop_status_step};
static const Native atomic_native = {.name = "atomic",
                                     .states = {"start", "evalArg"},
                                     .catches = STOP_RAISE | EARLY_ENDS,
                                     .step = atomic_step};

static Value start_with_argument(Vm *vm, const Native *native) {
    if (vm_argument_count(vm) == 0)
        return vm_raise(vm, "'%s' is missing the expression to run", native->name);
    return vm_start(vm, native, NULL, 0);
}

static Value control_try(Vm *vm, Value self, const Value *args, size_t count) {
    return start_with_argument(vm, &try_native);
}

static Value control_stop_status(Vm *vm, Value self, const Value *args, size_t count) {
    return start_with_argument(vm, &stop_status_native);
}

static Value control_atomic(Vm *vm, Value self, const Value *args, size_t count) {
    return start_with_argument(vm, &atomic_native);
}

static Value exception_catch(Vm *vm, Value self, const Value *args, size_t count) {
    return value_is_kind_of(vm, self, args[0]) ? eval_and_give(vm, 1, VALUE_NIL) : self;
}

static Value exception_pass(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_throw(vm, object_of(vm, self));
}

#define SKIPS "Gives the receiver, and does not evaluate the expression."
#define RUNS "Evaluates the expression, and gives the receiver."
#define GIVES "The value of the expression."
#define BRANCH "if(1 > 2) then(r := 1) elseif(2 > 1) then(r := 2) else(r := 3); r"

static const Primitive object_rows[] = {
    ROW("", give_argument, "~expression?", "Evaluates the expression: this is what bare parentheses send.",
        "(1 + 2) * 3", "9"),
    ROW("if", control_if, "~condition, then?, else?",
        "The value of one branch, as the condition's `asBoolean` decides. A missing branch gives true or "
        "false.",
        "if(1 < 2, \"yes\", \"no\")", "\"yes\""),
    ROW("while", control_while, "~condition, body",
        "Repeats the body while the condition holds. Gives its last value.",
        "i := 0; while(i < 3, i = i + 1)", "3"),
    ROW("for", control_for, "~variable, start, end, step?, body",
        "Runs the body for each number from start to end, both included. Gives its last value.",
        "for(i, 1, 3, i * i)", "9"),
    ROW("loop", control_loop, "~body", "Repeats the body until `break`.", "loop(break(7))", "7"),
    ROW("return", control_return, "value?", "Ends the method or block with the value.",
        "block(return 1; 2) call", "1"),
    ROW("break", control_break, "value?", "Ends the loop with the value.",
        "for(i, 1, 9, if(i == 4, break(i)))", "4"),
    ROW("continue", control_continue, "", "Goes on with the loop's next round.",
        "n := 0; for(i, 1, 4, if(i isOdd, continue); n = n + i); n", "6"),
    ROW("and", control_and, "~other", "Whether both are true; the other is evaluated only if need be.",
        "1 and nil", "false"),
    ROW("or", control_or, "~other", "Whether either is true; the other is evaluated only if need be.",
        "nil or 1", "true"),
    ROW("not", control_not, "~value?",
        "True for nil and false, false for true, and nil for anything else. `not(x)` is `x not`.",
        "list(nil not, not(1 < 2))", "list(true, false)"),
    ROW("asBoolean", as_boolean, "", "What `if` and `while` ask: false for nil and false alone.",
        "0 asBoolean", "true"),
    ROW("isNil", is_nil, "", "Whether the receiver is nil.", "0 isNil", "false"),
    ROW("ifNil", give_self, "~expression?", SKIPS, "1 ifNil(2)", "1"),
    ROW("ifNilEval", give_self, "~expression?", SKIPS, "1 ifNilEval(2)", "1"),
    ROW("ifNonNil", eval_and_give_self, "~expression?", RUNS, "1 ifNonNil(2)", "1"),
    ROW("ifNonNilEval", give_argument, "~expression?", GIVES, "1 ifNonNilEval(2)", "2"),
    ROW("try", control_try, "~expression",
        "Evaluates the expression. Gives the exception that it raised, or nil.",
        "try(Exception raise(\"no\")) error", "\"no\""),
    ROW("atomic", control_atomic, "~expression",
        "The value of the expression. If it raises, its changes are undone and the exception goes on.",
        "n := 1; try(atomic(n = 2; Exception raise(\"no\"))); n", "1"),
    ROW("stopStatus", control_stop_status, "~expression",
        "Evaluates the expression, and gives how it ended: Normal, Return, Break or Continue.",
        "stopStatus(break)", "Break"),
};

static const Primitive nil_rows[] = {
    ROW("isNil", is_nil, "", "True.", "nil isNil", "true"),
    ROW("ifNil", eval_and_give_self, "~expression?", RUNS, "nil ifNil(2)", "nil"),
    ROW("ifNilEval", give_argument, "~expression?", GIVES, "nil ifNilEval(2)", "2"),
    ROW("ifNonNil", give_self, "~expression?", SKIPS, "nil ifNonNil(2)", "nil"),
    ROW("ifNonNilEval", give_self, "~expression?", SKIPS, "nil ifNonNilEval(2)", "nil"),
    ROW("then", give_self, "~expression?", SKIPS, "nil then(2)", "nil"),
    ROW("else", give_self, "~expression?", SKIPS, "nil else(2)", "nil"),
    ROW("elseif", give_self, "~condition?, then?, else?", SKIPS, "nil elseif(true)", "nil"),
    ROW("catch", give_self, "~proto?, handler?",
        "Does nothing: `try` gives nil when there is nothing to catch.", "try(1) catch(Exception, 2)", "nil"),
};

static const Primitive true_rows[] = {
    ROW("ifTrue", eval_and_give_self, "~expression?", RUNS, "true ifTrue(2)", "true"),
    ROW("ifFalse", give_self, "~expression?", SKIPS, "true ifFalse(2)", "true"),
    ROW("then", eval_and_give_nil, "~expression?",
        "Evaluates the expression, and gives nil, which skips later branches.", BRANCH, "2"),
    ROW("else", give_self, "~expression?", SKIPS, "true else(2)", "true"),
    ROW("elseif", give_self, "~condition?, then?, else?", SKIPS, "true elseif(false)", "true"),
};

static const Primitive false_rows[] = {
    ROW("ifTrue", give_self, "~expression?", SKIPS, "false ifTrue(2)", "false"),
    ROW("ifFalse", eval_and_give_self, "~expression?", RUNS, "false ifFalse(2)", "false"),
    ROW("then", give_self, "~expression?", SKIPS, "false then(2)", "false"),
    ROW("else", eval_and_give_nil, "~expression?", "Evaluates the expression, and gives nil.",
        "false else(r := 2); r", "2"),
    SOURCE_ROW("elseif", "getSlot(\"if\")", "~condition, then?, else?", "As `if`.", BRANCH, "2"),
};

static const Primitive exception_rows[] = {
    ROW("catch", exception_catch, "proto, ~handler?",
        "If the receiver is a kind of the proto, evaluates the handler and gives nil; else gives the "
        "receiver.",
        "try(Exception raise(\"no\")) catch(Exception, r := 1); r", "1"),
    ROW("pass", exception_pass, "", "Raises the receiver again.",
        "try(try(Exception raise(\"no\")) pass) error", "\"no\""),
};

const Library control_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(NIL, NULL, nil_rows),
                                       PRIMITIVE_TABLE(TRUE, NULL, true_rows),
                                       PRIMITIVE_TABLE(FALSE, NULL, false_rows),
                                       PRIMITIVE_TABLE(EXCEPTION, "object", exception_rows),
                                       {0}},
    .natives = (const Native *const[]){&truth_native, &not_native, &try_native, &stop_status_native,
                                       &atomic_native, NULL},
};
