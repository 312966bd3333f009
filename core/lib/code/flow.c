/* Control flow that the compiler does not know: `switch`, `once`, Error values and stop statuses. */
#include "core/eval/query_hooks.h"
#include "core/heap/decimal_value.h"
#include "core/heap/undo.h"
#include "core/lib/code/once.h"
#include "core/lib/objects/access.h"
#include "core/lib/once_hooks.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/types/map.h"

static Value give_step(Vm *vm, Frame *frame, Value result) {
    enum { CODE, CONTEXT, RESULT };
    if (frame->state++) return vm_resolve(vm, frame->base[RESULT]);
    Message *code = frame_operand(vm, frame, CODE, TAG_MESSAGE);
    return code ? vm_eval(vm, code, context_for(vm, frame->base[CONTEXT])) : VALUE_RAISED;
}

static const Native give_native = {
    .name = "evalThenGive", .states = {"start", "code"}, .operands = 3, .step = give_step};

Value eval_then_give(Vm *vm, Message *message, Object *context, Value result) {
    return vm_start(vm, &give_native, (Value[]){cell_value(message), cell_value(context), result}, 3);
}

static Value give_self(Vm *vm, Value self, const Value *args, size_t count) {
    return self;
}

static Value give_argument(Vm *vm, Value self, const Value *args, size_t count) {
    return args[0];
}

static Value give_nil(Vm *vm, Value self, const Value *args, size_t count) {
    return VALUE_NIL;
}

static Value negate(Vm *vm, Value self, const Value *args, size_t count) {
    if (self == VALUE_NIL && query_stops_at_nil_receiver(vm)) return VALUE_RAISED;
    if (value_is_decimal(args[0])) return value_decimal(vm, decimal_negated(decimal_of(args[0])));
    if (value_is_integer(args[0]) && integer_of(args[0]) != INT64_MIN)
        return value_integer(vm, -integer_of(args[0]));
    /* In -9223372036854775808 the literal is a double, but its negation is an integer. */
    if (double_of(args[0]) == 0x1p63) return value_integer(vm, INT64_MIN);
    return value_float(vm, -double_of(args[0]));
}

static Value return_unless_nil(Vm *vm, Value self, const Value *args, size_t count) {
    return self == VALUE_NIL ? self : vm_stop(vm, STOP_RETURN, self);
}

static Value switch_step(Vm *vm, Frame *frame, Value result) {
    enum { START, KEY, COMPARE };
    if (frame->state == KEY) {
        frame->state = COMPARE;
        return vm_send(vm, result, symbol_named(vm, "=="), (Value[]){frame_self(frame)}, 1);
    }
    if (!value_is_fixnum(frame->base[0])) return frame_damaged(vm, frame);
    size_t index = (size_t)fixnum_of(frame->base[0]);
    bool matched = frame->state == COMPARE && value_is_true(result);
    if (frame->state == COMPARE) index += matched ? 1 : 2;
    Message *code = vm_argument(vm, index);
    if (!code) return VALUE_NIL;
    Object *sender = vm_sender(vm);
    frame->base[0] = value_fixnum((int64_t)index);
    frame->state = KEY;
    if (matched || index + 1 == vm_argument_count(vm)) frame_leave(vm);
    return vm_eval(vm, code, sender);
}

static const Native switch_native = {
    .name = "switch", .states = {"start", "key", "compare"}, .operands = 1, .step = switch_step};

static Value start_switch(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &switch_native, (Value[]){value_fixnum(0)}, 1);
}

static Map *names_seen_once(Vm *vm) {
    Object *system = vm->builtins[BUILTIN_SYSTEM];
    Symbol *slot = symbol_named(vm, ONCE_NAMES);
    Map *names = value_as(object_get(vm, system, slot), TAG_MAP);
    if (names) return names;
    object_set(vm, system, slot, cell_value(names = map_new(vm)));
    access_seal(vm, names);
    return names;
}

/* While the code runs its record is false, since the code may suspend, and then fail with its first part
 * stored. The record is removed if the code raises. */
static Value once_step(Vm *vm, Frame *frame, Value result) {
    Text *name = frame_operand(vm, frame, 0, TAG_TEXT);
    if (!name) return VALUE_RAISED;
    Message *code = vm_argument(vm, 1);
    if (!code) return vm_raise(vm, "once needs a name and the code to run");
    Map *names = names_seen_once(vm);
    Value known = map_at_text(vm, names, text_bytes(name));
    if (frame->state++) {
        if (result == VALUE_RAISED && vm->stop == STOP_RAISE)
            map_remove_encoded(vm, names, text_bytes(name));
        else if (known == VALUE_FALSE)
            map_put_text(vm, names, text_bytes(name), once_review(vm, name, VALUE_ABSENT, code));
        return result;
    }
    if (known != VALUE_ABSENT && scope_forbids_writes(vm)) return VALUE_NIL;
    Value record = known == VALUE_ABSENT ? VALUE_FALSE : once_review(vm, name, known, code);
    if (record != known) map_put_text(vm, names, text_bytes(name), record);
    return known == VALUE_ABSENT ? vm_eval(vm, code, vm_sender(vm)) : VALUE_NIL;
}

static const Native once_native = {.name = "once",
                                   .states = {"start", "code"},
                                   .operands = 1,
                                   .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                                   .step = once_step};

void once_abandon(Vm *vm, const Continuation *frames) {
    for (size_t at = 0, next; (next = continuation_next_frame(frames, at)) != 0; at = next) {
        if (!continuation_field_is(frames, at, FRAME_KIND, once_native.name)) continue;
        const Text *name = value_as(vm_resolve(vm, frames->frames->items[next - 1]), TAG_TEXT);
        if (name) map_remove_encoded(vm, names_seen_once(vm), text_bytes(name));
    }
}

static Value start_once(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &once_native, args, 1);
}

static const Primitive object_rows[] = {
    ROW("-", negate, "number: numeric", "The negative of the argument: this is what `-x` sends.", "-(2 + 3)",
        "0 - 5"),
    SOURCE_ROW("isTrue", "true", "", "True for all but nil and false.", "0 isTrue", "true"),
    ROW("evalArg", give_argument, "value", "Gives the argument.", "evalArg(1 + 2)", "3"),
    ROW("evalArgAndReturnNil", give_nil, "value", "Evaluates the argument and gives nil.",
        "evalArgAndReturnNil(1 + 2)", "nil"),
    ROW("evalArgAndReturnSelf", give_self, "value", "Evaluates the argument and gives the receiver.",
        "7 evalArgAndReturnSelf(1 + 2)", "7"),
    ROW("returnIfNonNil", return_unless_nil, "",
        "Returns the receiver from the running method, unless it is nil.",
        "block(nil returnIfNonNil; 4 returnIfNonNil; 5) call", "4"),
    ROW("switch", start_switch, "~keysAndCode...",
        "Runs the code after the first key that equals the receiver. An odd last argument is the default.",
        "2 switch(1, \"one\", 2, \"two\", \"many\")", "\"two\""),
    ROW("once", start_once, "name: name, ~code",
        "Runs the code and gives its value, only the first time that this database sees the name; later "
        "it gives nil. The names are the keys of `System onceNames`.",
        "list(once(\"seed\", 1), once(\"seed\", 2))", "list(1, nil)"),
    SOURCE_ROW("isError", "false", "", "False for all but an Error.", "3 isError", "false"),
    ROW("ifError", give_self, "~name?, code?", "Gives the receiver; see Error.", "3 ifError(4)", "3"),
    ROW("raiseIfError", give_self, "", "Gives the receiver; see Error.", "3 raiseIfError", "3"),
    ROW("returnIfError", give_self, "", "Gives the receiver; see Error.", "3 returnIfError", "3"),
};

static Value error_if_error(Vm *vm, Value self, const Value *args, size_t count) {
    bool is_named = vm_argument_count(vm) > 1;
    Message *code = vm_argument(vm, is_named), *variable = vm_argument(vm, 0);
    if (!code || !variable) return vm_raise(vm, "ifError needs the code to run");
    if (is_named && !message_is_variable(vm, variable))
        return vm_raise(vm, "argument 1 of 'ifError' must be just the name of a variable");
    if (is_named) object_set(vm, vm_sender(vm), symbol_intern(vm, message_name(variable)), self);
    return eval_then_give(vm, code, vm_sender(vm), self);
}

static const Primitive error_rows[] = {
    SOURCE_ROW(
        "with",
        "method(text, made := self clone; made message := getSlot(\"text\")\n"
        "made location := call message label .. \":\" .. call message lineNumber; made)",
        "message",
        "A new Error, a value to give in place of a result. It has the slots `message` and `location`.",
        "Error with(\"no stock\") message", "\"no stock\""),
    SOURCE_ROW("withShow", "method(text, writeln(\"ERROR: \", text); self with(text))", "message",
               "As `with`, and prints the message.", "Error withShow(\"no stock\") isError", "true"),
    SOURCE_ROW("isError", "true", "", "True.", "Error with(\"no stock\") isError", "true"),
    ROW("ifError", error_if_error, "~name?, code?",
        "Runs the code, with the Error in the variable if one is named. Gives the receiver.",
        "Error with(\"no stock\") ifError(e, seen := e message); seen", "\"no stock\""),
    SOURCE_ROW("raiseIfError", "method(Exception raise(self message))", "", "Raises its message.",
               "try(Error with(\"no stock\") raiseIfError) error", "\"no stock\""),
    ROW("returnIfError", return_unless_nil, "", "Returns the receiver from the running method.",
        "block(Error with(\"no stock\") returnIfError; 1) call isError", "true"),
};

#define STATUS_ROW(owner, slot, truth, meaning) SOURCE_ROW(slot, truth, "", meaning, #owner " " slot, truth)
#define STATUS_ROWS(owner, returns, breaks, continues, ends_loop)                                            \
    STATUS_ROW(owner, "isReturn", returns, "Whether this result of `stopStatus` stands for `return`."),      \
        STATUS_ROW(owner, "isBreak", breaks, "Whether it stands for `break`."),                              \
        STATUS_ROW(owner, "isContinue", continues, "Whether it stands for `continue`."),                     \
        STATUS_ROW(owner, "stopLooping", ends_loop, "Whether it ends a loop.")

static const Primitive normal_rows[] = {STATUS_ROWS(Normal, "false", "false", "false", "false")};
static const Primitive return_rows[] = {STATUS_ROWS(Return, "true", "false", "false", "true")};
static const Primitive break_rows[] = {STATUS_ROWS(Break, "false", "true", "false", "true")};
static const Primitive continue_rows[] = {STATUS_ROWS(Continue, "false", "false", "true", "false")};

const Library flow_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(ERROR, NULL, error_rows),
                                       PRIMITIVE_TABLE(NORMAL, NULL, normal_rows),
                                       PRIMITIVE_TABLE(RETURN, NULL, return_rows),
                                       PRIMITIVE_TABLE(BREAK, NULL, break_rows),
                                       PRIMITIVE_TABLE(CONTINUE, NULL, continue_rows),
                                       {0}},
    .natives = (const Native *const[]){&give_native, &switch_native, &once_native, NULL},
};
