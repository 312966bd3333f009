/* The methods of Call that pass on its message, its arguments and its stop status. */
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

/* The Call's message; NULL, with an exception, if `self` is no Call. */
static Message *message_of(Vm *vm, Value self) {
    const Call *call = value_as(self, TAG_CALL);
    Message *message = call ? value_as(vm_resolve(vm, call->message), TAG_MESSAGE) : NULL;
    if (!message)
        vm_raise(vm, "this needs the `call` of a method, not a plain %s", value_type_name(vm, self));
    return message;
}

static Object *sender_of(Vm *vm, Value self) {
    return context_for(vm, vm_resolve(vm, ((Call *)value_cell(self))->sender));
}

static Value has_arguments(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = message_of(vm, self);
    return message ? value_bool(message_argument_count(message)) : VALUE_RAISED;
}

static Value evaluate_arguments(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = message_of(vm, self);
    return message ? eval_arguments(vm, message, sender_of(vm, self)) : VALUE_RAISED;
}

static Value delegate(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = message_of(vm, self);
    if (!message) return VALUE_RAISED;
    return vm_perform(vm, message, args[0],
                      args[1] == VALUE_NIL ? sender_of(vm, self) : context_for(vm, args[1]));
}

static Value delegate_as(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = message_of(vm, self);
    if (!message) return VALUE_RAISED;
    message = message_copy_alone(vm, message);
    message->name = value_cell(args[1]);
    return vm_perform(vm, message, args[0], sender_of(vm, self));
}

static Value relay_step(Vm *vm, Frame *frame, Value result) {
    enum { START, CODE, STATUS };
    switch (frame->state++) {
    case START: return vm_argument(vm, 0) ? vm_eval(vm, vm_argument(vm, 0), vm_sender(vm)) : VALUE_NIL;
    case CODE: {
        Stop stop = result == VALUE_RAISED ? vm->stop : STOP_NONE;
        frame->base[0] = stop ? vm->stop_value : result;
        vm->stop = STOP_NONE;
        Value status = stop == STOP_RETURN     ? BUILTIN(vm, RETURN)
                       : stop == STOP_BREAK    ? BUILTIN(vm, BREAK)
                       : stop == STOP_CONTINUE ? BUILTIN(vm, CONTINUE)
                                               : BUILTIN(vm, NORMAL);
        return vm_send(vm, frame_self(frame), symbol_named(vm, "setStopStatus"), &status, 1);
    }
    default: return result == VALUE_RAISED ? result : vm_resolve(vm, frame->base[0]);
    }
}

static const Native relay_native = {.name = "relayStopStatus",
                                    .states = {"start", "code", "status"},
                                    .operands = 1,
                                    .catches = STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                                    .step = relay_step};

static Value relay_stop_status(Vm *vm, Value self, const Value *args, size_t count) {
    return message_of(vm, self) ? vm_start(vm, &relay_native, NULL, 0) : VALUE_RAISED;
}

static const Primitive call_rows[] = {
    ROW("hasArgs", has_arguments, "", "Whether the message has any arguments.", "block(call hasArgs) call(1)",
        "true"),
    ROW("evalArgs", evaluate_arguments, "",
        "A List of the values of all the arguments, evaluated now in the sender.",
        "block(call evalArgs) call(1 + 1, 3)", "list(2, 3)"),
    ROW("delegateTo", delegate, "target, sender?",
        "Sends the same message to another object, as from the same sender unless one is given.",
        "Object clone do(forward := method(call delegateTo(\"abc\"))) size", "3"),
    ROW("delegateToMethod", delegate_as, "target, name: name", "As `delegateTo`, under another name.",
        "block(call delegateToMethod(4, \"max\")) call(9)", "9"),
    MUTATING_ROW("relayStopStatus", relay_stop_status, "~code",
                 "Gives the code's value. A `return`, `break` or `continue` in it takes effect in the "
                 "caller, once this method ends.",
                 "c := block(call) call; c relayStopStatus(break); c stopStatus", "Break"),
    MUTATING_SOURCE_ROW("resetStopStatus", "method(self setStopStatus(Normal))", "",
                        "Has the method end in the normal way after all.",
                        "c := block(call) call; c setStopStatus(Break) resetStopStatus; c stopStatus",
                        "Normal"),
    SOURCE_ROW("coroutine", "method(Coroutine currentCoroutine)", "", "The coroutine that is running.",
               "block(call coroutine) call type", "\"Coroutine\""),
    SOURCE_ROW("description",
               "method(sent := self message\n"
               "(self target type .. \" \" .. sent name) alignLeft(36) .. \" \" .. sent label "
               "lastPathComponent \\\n"
               "  .. \" \" .. sent lineNumber)",
               "", "The target's type, and the message's name, label and line.",
               "Error clone do(f := method(call description)) f beginsWithSeq(\"Error f\")", "true"),
};

static Value is_call(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_tag(args[0]) == TAG_CALL);
}

static Value is_locals(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_tag(self) == TAG_LOCALS);
}

static const Primitive object_rows[] = {
    ROW("argIsCall", is_call, "value", "Whether the value is a Call.", "block(argIsCall(call)) call", "true"),
    ROW("argIsActivationRecord", is_locals, "", "Whether the receiver is the locals of a method or block.",
        "block(argIsActivationRecord) call", "true"),
};

const Library calls_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(CALL, NULL, call_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       {0}},
    .natives = (const Native *const[]){&relay_native, NULL},
};
