/* Making methods and blocks, running code in a context, and a method's view of its own call. */
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/lib/text/literals.h"
#include "core/syntax/parser.h"
#include "core/types/sequence.h"

static Value make_block(Vm *vm, Value scope) {
    const Message *message = vm_message(vm);
    size_t count = message_argument_count(message);
    Message *body = count > 0 ? message_argument(vm, message, count - 1) : NULL;
    Values *parameters = count > 1 ? values_new(vm, count - 1) : NULL;
    for (size_t i = 0; i + 1 < count; i++) {
        const Message *parameter = message_argument(vm, message, i);
        if (!message_is_variable(vm, parameter))
            return vm_raise(vm, "parameter %zu must be just a name; only the last argument is code", i + 1);
        parameters->items[i] = cell_value(parameter->name);
    }
    if (!body) body = message_new_literal(vm, VALUE_NIL);
    /* A resumed task runs an immutable copy of its code. A method that the task defines gets a mutable copy,
     * so it can be edited like any other. */
    if (scope == VALUE_NIL && (body->object.cell.flags & (CELL_FROZEN | CELL_BUILTIN)) == CELL_FROZEN)
        body = message_copy_tree(vm, body, 0);
    if (!body) return VALUE_RAISED;
    return cell_value(block_new(vm, body, parameters, scope));
}

static Value object_method(Vm *vm, Value self, const Value *args, size_t count) {
    return make_block(vm, VALUE_NIL);
}

static Value object_block(Vm *vm, Value self, const Value *args, size_t count) {
    Value scope = cell_value(vm_sender(vm));
    literals_keep_for_block(vm, scope);
    return make_block(vm, scope);
}

static Value block_call(Vm *vm, Value self, const Value *args, size_t count) {
    Object *sender = vm_sender(vm);
    return vm_activate(vm, self, NULL, vm_message(vm), cell_value(sender), sender);
}

static Value object_do(Vm *vm, Value self, const Value *args, size_t count) {
    Message *code = vm_argument(vm, 0);
    return code ? eval_then_give(vm, code, context_for(vm, self), self) : self;
}

static void set_last_proto(Vm *vm, Object *object, Value proto, bool present) {
    size_t count = value_proto_count(vm, cell_value(object));
    Values *protos = values_new(vm, count + 1);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        protos->items[kept] = value_proto_at(vm, cell_value(object), i);
        kept += protos->items[kept] != proto;
    }
    if (present) protos->items[kept++] = proto;
    object_set_protos(vm, object, protos->items, kept);
}

/* While the code runs, the caller's context (the frame's operand) is an extra proto of the receiver. */
static Value lexical_do_step(Vm *vm, Frame *frame, Value result) {
    if (!value_is_object(frame_self(frame))) return frame_damaged(vm, frame);
    if (value_tag(frame_self(frame)) != TAG_FORWARDER)
        set_last_proto(vm, value_cell(frame_self(frame)), frame->base[0], frame->state == 0);
    if (frame->state > 0) return result == VALUE_RAISED ? result : frame_self(frame);
    frame->state = 1;
    return vm_eval(vm, vm_argument(vm, 0), value_cell(frame_self(frame)));
}

static const Native lexical_do_native = {.name = "lexicalDo",
                                         .states = {"start", "evalArg"},
                                         .operands = 1,
                                         .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                                         .step = lexical_do_step};

static Value object_lexical_do(Vm *vm, Value self, const Value *args, size_t count) {
    Value sender = cell_value(vm_sender(vm));
    if (!value_is_object(self) || value_is_kind_of(vm, self, sender)) return object_do(vm, self, args, count);
    if (value_is_classed(self)) return classed_refuse(vm, self, "lexicalDo");
    return vm_start(vm, &lexical_do_native, &sender, 1);
}

static Value object_do_message(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = value_cell(args[0]);
    if (args[1] == VALUE_NIL) return vm_eval(vm, message, context_for(vm, self));
    return vm_eval_on(vm, message, self, context_for(vm, args[1]));
}

static Value object_do_string(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *label = args[1] == VALUE_NIL ? symbol_named(vm, "doString") : value_cell(args[1]);
    Value message = parse_or_raise(vm, sequence_bytes(args[0]), label);
    return message == VALUE_RAISED ? message : vm_eval(vm, value_cell(message), context_for(vm, self));
}

static Value object_perform(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(args[0]) == TAG_MESSAGE && vm_argument_count(vm) > 1)
        return vm_raise(vm, "'perform' takes no arguments after a Message, which has its own");
    if (value_tag(args[0]) == TAG_MESSAGE) return vm_perform(vm, value_cell(args[0]), self, vm_sender(vm));
    Symbol *name = symbol_of(vm, args[0]);
    if (!name)
        return vm_raise(vm, "argument 'name' of 'perform' must be a Sequence or a Message, not %s",
                        value_type_name(vm, args[0]));
    const Message *given = vm_message(vm);
    Message *message = message_new(vm, name);
    size_t passed = message_argument_count(given) > 1 ? message_argument_count(given) - 1 : 0;
    if (passed > 0) message->arguments = values_new(vm, passed);
    for (size_t i = 0; i < passed; i++) message->arguments->items[i] = given->arguments->items[i + 1];
    return vm_perform(vm, message, self, vm_sender(vm));
}

static Value object_perform_with_list(Vm *vm, Value self, const Value *args, size_t count) {
    const Values *values = list_as_values(vm, value_cell(args[1]));
    if (!values) return VALUE_RAISED;
    return vm_send(vm, self, value_cell(args[0]), values->items, values->count);
}

/* The call of the method that a context is in, through any blocks. */
static Call *method_call(Vm *vm, Value context) {
    Locals *locals = context_activation(vm, context);
    for (Locals *outer = locals; outer && vm_spend(vm, 1);
         outer = context_activation(vm, vm_resolve(vm, outer->outer)))
        locals = outer;
    return locals ? context_call(vm, cell_value(locals)) : NULL;
}

typedef struct {
    Vm *vm;
    Symbol *name;
    const Object *after; /* NULL once the walk has passed it */
    Object *holder;
} NextSearch;

static bool lacks_next_slot(Object *object, void *data) {
    NextSearch *search = data;
    if (!search->after && object_get(search->vm, object, search->name) != VALUE_ABSENT)
        search->holder = object;
    if (object == search->after) search->after = NULL;
    return !search->holder;
}

static NextSearch find_next(Vm *vm, Value target, Value found_in, Symbol *name) {
    NextSearch search = {vm, name, NULL, NULL};
    /* In a class, `resend` goes to the next class in the receiver's precedence list, not in the holder's. */
    if (value_tag(found_in) == TAG_CLASS) search.after = value_cell(found_in);
    object_walk(vm, search.after ? target : found_in, search.after ? LOOKUP_ALL : LOOKUP_SKIP_OWN,
                lacks_next_slot, &search);
    return search;
}

/* Drops the arguments that `callee` does not take. `resend` passes on all of a method's arguments, and a
 * built-in would refuse the extra ones. */
static Message *without_extra_arguments(Vm *vm, Message *message, Value callee) {
    size_t most = callee_most_arguments(vm, callee);
    if (message_argument_count(message) <= most) return message;
    Message *shorter = message_copy_alone(vm, message);
    shorter->arguments = most > 0 ? values_new(vm, most) : NULL;
    for (size_t i = 0; i < most; i++) shorter->arguments->items[i] = message->arguments->items[i];
    return shorter;
}

/* Sends the message to the running method's receiver, but looks it up beyond where that method was found. */
static Value send_to_ancestor(Vm *vm, const Call *call, Message *message, Value sender) {
    Value target = vm_resolve(vm, call->target);
    Value found_in = vm_resolve(vm, call->slot_context);
    if (!message || !message->name || !value_is_object(sender))
        return vm_raise(vm, "resend and super work only while their method runs");
    NextSearch search = find_next(vm, target, found_in, message->name);
    if (!search.holder) search = find_next(vm, target, found_in, SYMBOL(vm, forward));
    if (!search.holder)
        return vm_raise(vm, "no ancestor of %s responds to '%s'", value_type_name(vm, found_in),
                        message->name->bytes);
    Value slot = object_get(vm, search.holder, search.name);
    if (!value_is_object(slot) || !(((Cell *)value_cell(slot))->flags & CELL_ACTIVE)) return slot;
    if (cell_value(message) == vm_resolve(vm, call->message))
        message = without_extra_arguments(vm, message, slot);
    return vm_activate(vm, slot, search.holder, message, target, value_cell(sender));
}

static Value object_resend(Vm *vm, Value self, const Value *args, size_t count) {
    const Call *call = method_call(vm, cell_value(vm_sender(vm)));
    if (!call) return vm_raise(vm, "'resend' works only inside a method");
    return send_to_ancestor(vm, call, value_as(vm_resolve(vm, call->message), TAG_MESSAGE),
                            vm_resolve(vm, call->sender));
}

static Value object_super(Vm *vm, Value self, const Value *args, size_t count) {
    Value sender = cell_value(vm_sender(vm));
    const Call *call = method_call(vm, sender);
    if (!call || !vm_argument(vm, 0))
        return vm_raise(vm, "'super' works only inside a method, and needs a message");
    if (message_next(vm, vm_argument(vm, 0)))
        return vm_raise(vm, "'super' takes one message; write what follows it after the parenthesis");
    return send_to_ancestor(vm, call, vm_argument(vm, 0), sender);
}

static Value this_context(Vm *vm, Value self, const Value *args, size_t count) {
    return self;
}

static Value this_local_context(Vm *vm, Value self, const Value *args, size_t count) {
    return cell_value(vm_sender(vm));
}

static Value object_self(Vm *vm, Value self, const Value *args, size_t count) {
    return context_self(vm, self);
}

/* The outermost frame of an `exec` runs the source that was sent. */
static Value is_launch_script(Vm *vm, Value self, const Value *args, size_t count) {
    const Frame *outermost = vm->evaluator->frames + 1;
    const Code *code = outermost <= vm->frame ? outermost->code : NULL;
    return value_bool(code && code->key.kind == CODE_EXPRESSION &&
                      code->root->label == vm_message(vm)->label);
}

static bool is_not_locals(Object *object, void *found) {
    if (object->cell.tag == TAG_LOCALS) *(Locals **)found = (Locals *)object;
    return object->cell.tag != TAG_LOCALS;
}

/* The receiver, or under `lexicalDo` the proto of it, that is a Locals. */
static Locals *nearest_locals(Vm *vm, Value self) {
    Locals *locals = value_as(self, TAG_LOCALS);
    if (!locals) object_walk(vm, self, LOOKUP_ALL, is_not_locals, &locals);
    return locals;
}

static Value locals_call(Vm *vm, Value self, const Value *args, size_t count) {
    const Locals *locals = nearest_locals(vm, self);
    const Call *call = locals ? context_call(vm, cell_value(locals)) : NULL;
    return call ? cell_value(call) : vm_raise(vm, "'call' exists only inside a method or a block");
}

static Value locals_forward(Vm *vm, Value self, const Value *args, size_t count) {
    const Locals *locals = nearest_locals(vm, self);
    Message *message = vm_message(vm);
    if (locals) return vm_perform(vm, message, vm_resolve(vm, locals->outer), vm_sender(vm));
    return vm_raise(vm, "Locals does not respond to '%s'", message_name(message).data);
}

#define CALL_FIELD(field)                                                                                    \
    static Value call_##field(Vm *vm, Value self, const Value *args, size_t count) {                         \
        return vm_resolve(vm, ((Call *)value_cell(self))->field);                                            \
    }

CALL_FIELD(sender)
CALL_FIELD(target)
CALL_FIELD(message)
CALL_FIELD(activated)
CALL_FIELD(slot_context)
CALL_FIELD(stop_status)

static Value call_set_stop_status(Vm *vm, Value self, const Value *args, size_t count) {
    Call *call = value_cell(self);
    vm_write(vm, call);
    call->stop_status = args[0];
    return self;
}

static Message *call_argument(Vm *vm, Value self, Value index) {
    const Message *message = value_as(call_message(vm, self, NULL, 0), TAG_MESSAGE);
    return message ? message_argument(vm, message, (size_t)fixnum_of(index)) : NULL;
}

static Value call_argument_count(Vm *vm, Value self, const Value *args, size_t count) {
    const Message *message = value_as(call_message(vm, self, NULL, 0), TAG_MESSAGE);
    return value_fixnum(message ? (int64_t)message_argument_count(message) : 0);
}

static Value call_argument_at(Vm *vm, Value self, const Value *args, size_t count) {
    const Message *argument = call_argument(vm, self, args[0]);
    return argument ? cell_value(argument) : VALUE_NIL;
}

static Value call_eval_argument_at(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_eval(vm, call_argument(vm, self, args[0]), context_for(vm, call_sender(vm, self, NULL, 0)));
}

#define BASE "A := Object clone do(f := method(x, x * 2)); "

static const Primitive object_rows[] = {
    ROW("method", object_method, "~parameters..., body",
        "A method: called when its slot is read, with the receiver as `self`.",
        "twice := method(x, x * 2); twice(4)", "8"),
    ROW("block", object_block, "~parameters..., body",
        "A closure over the current variables, to be run with `call`.", "block(x, x * 2) call(4)", "8"),
    ROW("do", object_do, "~code?", "Runs the code in the receiver, and gives the receiver.",
        "Object clone do(v := 1) v", "1"),
    ROW("lexicalDo", object_lexical_do, "~code?", "As `do`, but the code sees the caller's variables too.",
        "block(x, Object clone lexicalDo(v := x) v) call(3)", "3"),
    ROW("doMessage", object_do_message, "message: message, context?",
        "Sends the chain of messages to the receiver. Its arguments are evaluated in the context, or else "
        "the receiver.",
        "3 doMessage(message(negate))", "-3"),
    ROW("doString", object_do_string, "source: text, label?: name",
        "Runs the source in the receiver. The label names it in errors.", "doString(\"1 + 2\")", "3"),
    ROW("perform", object_perform, "name, ~arguments...", "Sends the message of this name.",
        "6 perform(\"+\", 4)", "10"),
    ROW("performWithArgList", object_perform_with_list, "name: name, arguments: list",
        "Sends the message of this name, with the list's items as arguments.",
        "6 performWithArgList(\"+\", list(4))", "10"),
    ROW("resend", object_resend, "",
        "Runs the method that this one overrides; the arguments are evaluated again.",
        BASE "A clone do(f := method(x, resend + 1)) f(3)", "7"),
    ROW("super", object_super, "~message",
        "Sends the message to `self`, looking it up beyond where this method was found.",
        BASE "A clone do(f := method(x, super(f(x + 1)))) f(3)", "8"),
    ROW("self", object_self, "", "The receiver of the method that is running.",
        "Number twice := method(self * 2); 4 twice", "8"),
    ROW("isLaunchScript", is_launch_script, "",
        "Whether the message stands in the source that the running `exec` was sent, as its label tells.",
        "list(isLaunchScript, doString(\"isLaunchScript\"))", "list(true, false)"),
    ROW("thisContext", this_context, "", "The receiver; in a method, its Locals.", "thisContext", "Lobby"),
    ROW("thisLocalContext", this_local_context, "", "The context in which the message was written.",
        "3 thisLocalContext", "Lobby"),
};

static const Primitive locals_rows[] = {
    ROW("call", locals_call, "", "The Call that describes this activation.",
        "block(call argCount) call(1, 2)", "2"),
    ROW("forward", locals_forward, "~arguments...",
        "Passes a name that is no local on to the block's scope or the method's receiver.",
        "v := 5; block(v) call", "5"),
};

static const Primitive block_rows[] = {
    ROW("call", block_call, "~arguments...", "Runs the block with these arguments.",
        "block(x, x + 1) call(2)", "3"),
};

static const Primitive call_rows[] = {
    ROW("sender", call_sender, "", "The context of the caller.", "f := method(call sender); f", "Lobby"),
    ROW("target", call_target, "", "The receiver.", "Number f := method(call target); 3 f", "3"),
    ROW("message", call_message, "", "The Message that made this call.", "f := method(call message name); f",
        "\"f\""),
    ROW("activated", call_activated, "", "The method or block that is running.",
        "f := method(x, call activated argumentNames); f", "list(\"x\")"),
    ROW("slotContext", call_slot_context, "", "The object in which the method was found.",
        "Number f := method(call slotContext); 3 f", "Number"),
    ROW("argCount", call_argument_count, "", "How many arguments were written.",
        "f := method(call argCount); f(a, b)", "2"),
    ROW("argAt", call_argument_at, "index: position", "An argument as a Message, or nil.",
        "f := method(call argAt(1) name); f(a, b)", "\"b\""),
    ROW("evalArgAt", call_eval_argument_at, "index: position",
        "Evaluates an argument in the caller's context, anew each time.",
        "f := method(call evalArgAt(1)); f(a, 2 + 3)", "5"),
    ROW("stopStatus", call_stop_status, "", "How the method will end for its caller.",
        "block(call stopStatus) call", "Normal"),
    MUTATING_ROW("setStopStatus", call_set_stop_status, "status",
                 "Makes the method end, for its caller, as `return`, `break` or `continue` would.",
                 "block(call) call setStopStatus(Break) stopStatus", "Break"),
};

const Library activation_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(LOCALS, NULL, locals_rows),
                                       PRIMITIVE_TABLE(BLOCK, "block", block_rows),
                                       PRIMITIVE_TABLE(CALL, "call", call_rows),
                                       {0}},
    .natives = (const Native *const[]){&lexical_do_native, NULL},
};
