/* Making objects, reading and writing their slots, and comparing them. */
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/query_hooks.h"
#include "core/eval/registry.h"
#include "core/lib/objects/access.h"
#include "core/lib/rows.h"
#include "core/types/decimal_arithmetic.h"
#include "core/types/number.h"
#include "core/types/order.h"

static Value object_init(Vm *vm, Value self, const Value *args, size_t count) {
    return self;
}

static Value clone_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state > 0) return frame->base[0];
    frame->state = 1;
    return vm_send(vm, frame->base[0], SYMBOL(vm, init), NULL, 0);
}

static const Native clone_native = {
    .name = "clone", .states = {"start", "init"}, .operands = 1, .step = clone_step};

static Value clone_without_init(Vm *vm, Value self, const Value *args, size_t count) {
    return value_is_classed(self) ? classed_refuse(vm, self, "clone") : object_clone(vm, self);
}

static Value clone_with_init(Vm *vm, Value self, const Value *args, size_t count) {
    Value copy = clone_without_init(vm, self, args, count);
    if (copy == self || copy == VALUE_RAISED) return copy;
    Value init = lookup_held(vm, copy, SYMBOL(vm, init), NULL);
    const CFunction *function = value_as(init, TAG_CFUNCTION);
    if (init == VALUE_ABSENT || (function && function->run == object_init)) return copy;
    return vm_start(vm, &clone_native, &copy, 1);
}

static Value set_slot(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE)
        return instance_write(vm, value_cell(self), value_cell(args[0]), args[1]);
    object_set(vm, object_of(vm, self), value_cell(args[0]), args[1]);
    return args[1];
}

static Value set_slot_with_type(Vm *vm, Value self, const Value *args, size_t count) {
    Object *named = value_is_object(args[1]) ? value_cell(args[1]) : NULL;
    bool takes_name =
        named && !(named->cell.flags & (CELL_FROZEN | CELL_BUILTIN)) && !value_is_classed(args[1]);
    access_name_proto(vm, args[1]);
    if (takes_name && object_get(vm, named, SYMBOL(vm, type)) == VALUE_ABSENT)
        object_set(vm, named, SYMBOL(vm, type), args[0]);
    return set_slot(vm, self, args, count);
}

static Value update_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *name = value_cell(args[0]);
    Locals *locals = value_as(self, TAG_LOCALS);
    if (locals && object_get(vm, &locals->object, name) == VALUE_ABSENT)
        return vm_send(vm, vm_resolve(vm, locals->outer), SYMBOL(vm, updateSlot), args, 2);
    if (!locals && value_tag(self) != TAG_INSTANCE && lookup_held(vm, self, name, NULL) == VALUE_ABSENT)
        return vm_raise(vm, "%s has no slot '%s' to update; make one with := first",
                        value_type_name(vm, self), name->bytes);
    return set_slot(vm, self, args, count);
}

static Value own_slot(Vm *vm, Value self, Symbol *name) {
    /* A send has asked the rules already, but the library's own calls have not. */
    if (value_tag(self) == TAG_INSTANCE && !instance_is_shown(vm, value_cell(self))) return VALUE_ABSENT;
    Object *object = object_of(vm, self);
    Value slot = object ? object_get(vm, object, name) : VALUE_ABSENT;
    if (slot != VALUE_ABSENT || value_tag(self) != TAG_LOCALS) return slot;
    /* These two behave as slots of every Locals, though they are worked out when asked for. */
    if (name == SYMBOL(vm, self)) return context_self(vm, self);
    const Call *call = name == SYMBOL(vm, call) ? context_call(vm, self) : NULL;
    return call ? cell_value(call) : VALUE_ABSENT;
}

static Value any_slot(Vm *vm, Value self, Symbol *name) {
    Value slot = value_tag(self) == TAG_LOCALS ? own_slot(vm, self, name) : VALUE_ABSENT;
    return slot != VALUE_ABSENT ? slot : vm_lookup(vm, &self, name, NULL);
}

/* The instance whose declared slot a send of this name would have to ask its class about, or NULL. */
static Object *declaring_instance(Vm *vm, Value self, Symbol *name) {
    Object *instance = value_as(context_self(vm, self), TAG_INSTANCE);
    return instance && instance_declares(vm, instance, name) ? instance : NULL;
}

static Value get_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Value slot = any_slot(vm, self, value_cell(args[0]));
    Object *instance = slot == VALUE_ABSENT ? declaring_instance(vm, self, value_cell(args[0])) : NULL;
    if (instance) return instance_read_or_nil(vm, instance, value_cell(args[0]));
    return slot == VALUE_ABSENT ? VALUE_NIL : slot;
}

static Value get_local_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Value slot = own_slot(vm, self, value_cell(args[0]));
    return slot == VALUE_ABSENT ? VALUE_NIL : slot;
}

static Value has_slot(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *name = value_cell(args[0]);
    return value_bool(any_slot(vm, self, name) != VALUE_ABSENT || declaring_instance(vm, self, name));
}

static Value has_local_slot(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(own_slot(vm, self, value_cell(args[0])) != VALUE_ABSENT);
}

static Value remove_slot(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE) return instance_unbind(vm, value_cell(self), value_cell(args[0]));
    object_remove_override(vm, object_of(vm, self), value_cell(args[0]));
    return self;
}

static Value send_if_present(Vm *vm, Value self, const Value *args, size_t count) {
    Message *message = vm_argument(vm, 0);
    if (!message) return vm_raise(vm, "'?' is missing the message to send");
    if (!message->name) return VALUE_NIL;
    if (any_slot(vm, self, message->name) == VALUE_ABSENT) {
        Object *instance = value_as(context_self(vm, self), TAG_INSTANCE);
        if (!instance || !instance_may_answer(vm, instance, message->name)) return VALUE_NIL;
    }
    return vm_eval_on(vm, message, self, vm_sender(vm));
}

static Value equal(Vm *vm, Value self, const Value *args, size_t count) {
    if (mixes_decimal_and_float(self, args[0])) return decimal_refuse_float(vm, self, "==", args[0]);
    return value_bool(value_equal(vm, self, args[0]));
}

static Value not_equal(Vm *vm, Value self, const Value *args, size_t count) {
    if (mixes_decimal_and_float(self, args[0])) return decimal_refuse_float(vm, self, "!=", args[0]);
    return value_bool(!value_equal(vm, self, args[0]));
}

static bool is_time(Value value) {
    return value_tag(value) == TAG_DATE || value_tag(value) == TAG_DURATION;
}

/* Such a pair is ordered by its kinds alone, so `age > 86400` would always give the same answer. */
static bool mistakes_time(Value time, Value other) {
    return is_time(time) && value_tag(other) != value_tag(time) &&
           (is_time(other) || value_is_numeric(other) || value_tag(other) == TAG_TEXT ||
            value_tag(other) == TAG_BUFFER);
}

/* Whether the sign of `compare` is from `least` to `greatest`. */
static Value is_in_order(Vm *vm, Value left, const char *name, Value right, int least, int greatest) {
    if (mixes_decimal_and_float(left, right)) return decimal_refuse_float(vm, left, name, right);
    Value in_query =
        value_is_number(left) && value_is_number(right) ? VALUE_ABSENT : query_order(vm, left, right);
    if (in_query != VALUE_ABSENT) return in_query;
    if (UNLIKELY(mistakes_time(left, right) || mistakes_time(right, left)))
        return vm_raise(
            vm, "'%s' cannot compare a %s with a %s; use asNumber, fromNumber or fromIso8601 on one side",
            name, value_type_name(vm, left), value_type_name(vm, right));
    if (!values_are_ordered(left, right)) return VALUE_FALSE;
    int order = value_compare(vm, left, right), sign = (order > 0) - (order < 0);
    return value_bool(sign >= least && sign <= greatest);
}

SHORT_PRIMITIVE(less, is_in_order(vm, self, "<", args[0], -1, -1))
SHORT_PRIMITIVE(less_or_equal, is_in_order(vm, self, "<=", args[0], -1, 0))
SHORT_PRIMITIVE(greater, is_in_order(vm, self, ">", args[0], 1, 1))
SHORT_PRIMITIVE(greater_or_equal, is_in_order(vm, self, ">=", args[0], 0, 1))

static Value compare(Vm *vm, Value self, const Value *args, size_t count) {
    int order = value_compare(vm, self, args[0]);
    return value_fixnum((order > 0) - (order < 0));
}

static Value is_identical_to(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_identical(self, args[0]));
}

#define WRITING_ROW(slot, function, parameters, text, source, result)                                        \
    {                                                                                                        \
        .name = (slot), .run = (function), .params = (parameters), .receiver = "object", .mutates = true,    \
        .help = (text), .example = (source), .answer = (result)                                              \
    }
#define HOLDER "Object clone do(v := 1)"

static const Primitive object_rows[] = {
    ROW("clone", clone_with_init, "", "A new object whose proto is the receiver, on which `init` has run.",
        HOLDER " clone v", "1"),
    ROW("cloneWithoutInit", clone_without_init, "", "As `clone`, without `init`.",
        "Object clone do(init := method(self v := 1)) cloneWithoutInit slotNames", "list"),
    ROW("init", object_init, "", "Does nothing. Override it to set up each clone.", "3 init", "3"),
    WRITING_ROW("setSlot", set_slot, "name: name, value",
                "Makes or changes a slot, and gives the value: what `:=` sends.", HOLDER " setSlot(\"w\", 2)",
                "2"),
    WRITING_ROW("setSlotWithType", set_slot_with_type, "name: name, value",
                "As `setSlot`, and the name becomes the value's `type` unless it has its own: what `:=` "
                "sends for a capital.",
                HOLDER " setSlotWithType(\"W\", 2)", "2"),
    WRITING_ROW("updateSlot", update_slot, "name: name, value",
                "As `setSlot`, for a name that the receiver has or inherits: what `=` sends.",
                HOLDER " updateSlot(\"v\", 2)", "2"),
    WRITING_ROW("removeSlot", remove_slot, "name: name",
                "Removes the receiver's own slot, if it has it. A built-in that the slot overrode comes "
                "back. Gives the receiver.",
                HOLDER " removeSlot(\"v\") hasSlot(\"v\")", "false"),
    ROW("getSlot", get_slot, "name: name", "The slot's value, or nil. A method is not called.",
        HOLDER " getSlot(\"v\")", "1"),
    ROW("getLocalSlot", get_local_slot, "name: name", "As `getSlot`, without the protos.",
        HOLDER " clone getLocalSlot(\"v\")", "nil"),
    ROW("hasSlot", has_slot, "name: name", "Whether the receiver has or inherits the slot.",
        HOLDER " clone hasSlot(\"v\")", "true"),
    ROW("hasLocalSlot", has_local_slot, "name: name", "Whether the slot is the receiver's own.",
        HOLDER " clone hasLocalSlot(\"v\")", "false"),
    ROW("?", send_if_present, "~message",
        "Sends the message if there is a slot for it, and otherwise gives nil.", HOLDER " ?w", "nil"),
    ROW("==", equal, "other",
        "Whether `compare` gives 0. It raises for a Decimal and a float, as do `!=`, `<` and the rest.",
        "4 == 4.0", "true"),
    ROW("!=", not_equal, "other", "Whether `compare` does not give 0.", "list(1) != list(1)", "false"),
    ROW("<", less, "other", "Whether the receiver comes first. False with NaN, as are `<=`, `>` and `>=`.",
        "1 < 2", "true"),
    ROW("<=", less_or_equal, "other", "Whether the receiver comes first or is equal.", "2 <= 2", "true"),
    ROW(">", greater, "other", "Whether the receiver comes later.", "1 > 2", "false"),
    ROW(">=", greater_or_equal, "other", "Whether the receiver comes later or is equal.", "1 >= 2", "false"),
    ROW("compare", compare, "other",
        "-1, 0 or 1. Any two objects have an order: by type, then by value or identity.", "1 compare(2)",
        "-1"),
    ROW("isIdenticalTo", is_identical_to, "other",
        "Whether the two are one object, or equal immutable values.", "list(1) isIdenticalTo(list(1))",
        "false"),
};

const Library slots_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows), {0}},
    .natives = (const Native *const[]){&clone_native, NULL},
};
