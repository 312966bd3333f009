/* What an exception carries, and exceptions that can be resumed. A handler is the operands of a frame, so it
 * is stored, resumed and unwound with the stack. */
#include "core/eval/run.h"
#include "core/lib/code/handlers.h"
#include "core/lib/handler_hooks.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

enum { HANDLER_KIND, HANDLER_BLOCK, HANDLER_OPERANDS };

static Value handler_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state++) return result;
    Message *body = vm_argument(vm, 2);
    return body ? vm_eval(vm, body, vm_sender(vm))
                : vm_raise(vm, "withHandler needs a kind of exception, a block and the code to run");
}

static const Native handler_native = {
    .name = "withHandler", .states = {"start", "body"}, .operands = HANDLER_OPERANDS, .step = handler_step};

static Value with_handler(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &handler_native, args, HANDLER_OPERANDS);
}

/* Once a handler runs, RAISING_RESUMABLE is the number of `withHandler` frames up to and including that
 * handler's. */
enum { RAISING_ERROR, RAISING_NESTED, RAISING_CALL, RAISING_RESUMABLE, RAISING_OPERANDS };
enum { RAISING_START, RAISING_CLONE, RAISING_HANDLE };
static const Native raising_native;

/* Finds the nearest handler. A signal from inside a handler goes only to outer handlers, or the handler would
 * call itself for ever. */
static Value find_handler(Vm *vm, Value exception, int64_t *passed) {
    int64_t hidden_to = 0;
    for (Frame *frame = vm->frame; frame && vm_spend(vm, 1); frame = frame_parent(vm, frame)) {
        if (frame_hides_handlers(vm, frame)) break;
        if (frame->native == &raising_native && frame->state == RAISING_HANDLE) {
            int64_t own = *passed + (int32_t)fixnum_of(frame->base[RAISING_RESUMABLE]);
            if (own > hidden_to) hidden_to = own;
        }
        if (frame->native == &handler_native && ++*passed > hidden_to &&
            value_is_kind_of(vm, exception, vm_resolve(vm, frame->base[HANDLER_KIND])))
            return vm_resolve(vm, frame->base[HANDLER_BLOCK]);
    }
    return VALUE_ABSENT;
}

Frame *frame_parent_past_signal(Vm *vm, Frame *frame) {
    bool is_handling = frame->native == &raising_native && frame->state == RAISING_HANDLE;
    int64_t handlers = is_handling ? fixnum_of(frame->base[RAISING_RESUMABLE]) : 0;
    do frame = frame_parent(vm, frame);
    while (frame && handlers > 0 && (frame->native != &handler_native || --handlers > 0));
    return frame;
}

static Value raising_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == RAISING_HANDLE) return result;
    if (frame->state == RAISING_START) {
        frame->state = RAISING_CLONE;
        return vm_send(vm, frame_self(frame), symbol_named(vm, "clone"), NULL, 0);
    }
    if (!value_is_object(result)) return vm_raise(vm, "a %s cannot be raised", value_type_name(vm, result));
    Object *exception = value_cell(result);
    static const char *const slots[] = {"error", "nestedException", "originalCall"};
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        if (frame->base[i] != VALUE_NIL)
            object_set(vm, exception, symbol_named(vm, slots[i]), vm_resolve(vm, frame->base[i]));
    object_set(vm, exception, SYMBOL(vm, stack), vm_stack_trace(vm));
    int64_t passed = 0;
    Value handler =
        frame->base[RAISING_RESUMABLE] == VALUE_TRUE ? find_handler(vm, result, &passed) : VALUE_ABSENT;
    if (handler == VALUE_ABSENT) {
        frame_leave(vm);
        return vm_throw(vm, exception);
    }
    frame->state = RAISING_HANDLE;
    frame->base[RAISING_RESUMABLE] = value_fixnum(passed);
    return vm_send(vm, handler, SYMBOL(vm, call), (Value[]){result, BUILTIN(vm, RESUMPTION)}, 2);
}

static const Native raising_native = {.name = "raise",
                                      .states = {"start", "clone", "handle"},
                                      .operands = RAISING_OPERANDS,
                                      .step = raising_step};

static Value signal_exception(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &raising_native, (Value[]){args[0], args[1], VALUE_NIL, VALUE_TRUE},
                    RAISING_OPERANDS);
}

static Value raise_exception(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &raising_native, (Value[]){args[0], args[1], VALUE_NIL, VALUE_FALSE},
                    RAISING_OPERANDS);
}

static Value raise_from(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &raising_native, (Value[]){args[1], args[2], args[0], VALUE_FALSE}, RAISING_OPERANDS);
}

#define SETTER_ROW(setter, slot)                                                                             \
    MUTATING_SOURCE_ROW(setter, "method(value, self " slot " := getSlot(\"value\"); self)", "value",         \
                        "Sets `" slot "`. Gives the receiver.", "Exception clone " setter "(7) " slot, "7")

static const Primitive exception_rows[] = {
    ROW("raise", raise_exception, "error?, nested?",
        "Raises a clone of the receiver, with this `error` and `nestedException`.",
        "try(Exception raise(\"no\")) error", "\"no\""),
    ROW("signal", signal_exception, "error?, nested?",
        "Gives the result of the nearest `withHandler` block for this kind of exception, without unwinding. "
        "With none, it raises.",
        "withHandler(Exception, block(e, 2), 10 * Exception signal(\"how many?\"))", "20"),
    ROW("raiseFrom", raise_from, "call, error?, nested?", "As `raise`, and sets `originalCall`.",
        "try(block(Exception raiseFrom(call, \"bad\")) call) originalCall message name", "\"call\""),
    SOURCE_ROW("error", "nil", "", "What `raise` was given: usually the text of the message.",
               "try(Exception raise(\"bad\")) error", "\"bad\""),
    SOURCE_ROW("nestedException", "nil", "", "The exception that caused this one, or nil.",
               "try(Exception raise(\"outer\", try(Exception raise(\"inner\")))) nestedException error",
               "\"inner\""),
    SOURCE_ROW("caughtMessage", "nil", "", "The message that failed, if the server raised the exception.",
               "try(nil spin) caughtMessage name", "\"spin\""),
    SOURCE_ROW("originalCall", "nil", "", "The Call that `raiseFrom` blamed, or nil.",
               "try(Exception raise(\"bad\")) originalCall", "nil"),
    SOURCE_ROW("coroutine", "method(if(self hasLocalSlot(\"stack\"), Coroutine currentCoroutine, nil))", "",
               "For an exception that was raised, the coroutine that is running.", "Exception coroutine",
               "nil"),
    SETTER_ROW("setError", "error"),
    SETTER_ROW("setNestedException", "nestedException"),
    SETTER_ROW("setCaughtMessage", "caughtMessage"),
    SETTER_ROW("setOriginalCall", "originalCall"),
    SETTER_ROW("setCoroutine", "coroutine"),
    SOURCE_ROW("showStack",
               "method(writeln(self type, \": \", self error)\n"
               "self getLocalSlot(\"stack\") ifNonNil(self stack foreach(place,\n"
               "  writeln(\"  \", place at(3) alignLeft(24), \" \", place slice(0, 3) join(\":\"))))\n"
               "self nestedException ifNonNil(write(\"Caused by \"); self nestedException showStack); nil)",
               "", "Prints the exception, where it was raised, and those that caused it.",
               "try(Exception raise(\"bad\")) showStack", "nil"),
};

static const Primitive object_rows[] = {
    ROW("withHandler", with_handler, "kind, handler: block, ~code",
        "Runs the code. If it signals that kind of exception, the handler gets the exception and "
        "Resumption, "
        "and its result is the result of `signal`.",
        "withHandler(Exception, block(e, e error size), Exception signal(\"four\") + 1)", "5"),
};

static const Primitive resumption_rows[] = {
    SOURCE_ROW("invoke", "method(value, getSlot(\"value\"))", "value",
               "Gives the value. As the last thing in a handler, it resumes with that value.",
               "withHandler(Exception, block(e, resume, resume invoke(2)), Exception signal + 1)", "3"),
};

const Library exceptions_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(EXCEPTION, NULL, exception_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(RESUMPTION, NULL, resumption_rows),
                                       {0}},
    .natives = (const Native *const[]){&handler_native, &raising_native, NULL},
};
