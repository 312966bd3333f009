/* slotRef, slotSet and the other accessors, on every object and on classes. */
#include "core/class/library.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/eval/query_hooks.h"
#include "core/types/sequence.h"

/* Looks up a slot with no regard to classes. An instance is already up to date here: sending any of these
 * accessors updates it first (instance_access). */

static Value plain_slot(Vm *vm, Value object, Symbol *name) {
    return object_lookup(vm, object, name, LOOKUP_NO_GLOBALS, NULL);
}

static Value read_any(Vm *vm, Value object, Symbol *name) {
    if (value_tag(object) == TAG_INSTANCE) return instance_read(vm, value_cell(object), name);
    Value value = plain_slot(vm, object, name);
    return value == VALUE_ABSENT ? slot_missing(vm, object, name, VALUE_ABSENT) : value;
}

static Value write_any(Vm *vm, Value object, Symbol *name, Value value) {
    if (value_tag(object) == TAG_INSTANCE) return instance_write(vm, value_cell(object), name, value);
    Object *holder = object_of(vm, object);
    if (!holder) return vm_raise(vm, "a %s has no slots of its own to set", value_type_name(vm, object));
    object_set(vm, holder, name, value);
    return value;
}

static Value bound_any(Vm *vm, Value object, Symbol *name) {
    if (value_tag(object) == TAG_INSTANCE) return slot_bound(vm, value_cell(object), name);
    return plain_slot(vm, object, name) == VALUE_ABSENT ? slot_missing(vm, object, name, VALUE_ABSENT)
                                                        : VALUE_TRUE;
}

static bool exists_any(Vm *vm, Value object, Symbol *name) {
    Object *instance = value_as(object, TAG_INSTANCE);
    return (instance && instance_declares(vm, instance, name)) ||
           plain_slot(vm, object, name) != VALUE_ABSENT;
}

static Value slot_ref(Vm *vm, Value self, const Value *args, size_t count) {
    return read_any(vm, self, value_cell(args[0]));
}

static Value slot_set(Vm *vm, Value self, const Value *args, size_t count) {
    return write_any(vm, self, value_cell(args[0]), args[1]);
}

static Value slot_is_bound(Vm *vm, Value self, const Value *args, size_t count) {
    return bound_any(vm, self, value_cell(args[0]));
}

static Value slot_exists(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(exists_any(vm, self, value_cell(args[0])));
}

static const char *object_label(Vm *vm, Value object) {
    return value_tag(object) == TAG_INSTANCE ? instance_label(vm, value_cell(object))
                                             : value_type_name(vm, object);
}

static Value raise_unbound(Vm *vm, Builtin kind, Value object, const Symbol *name) {
    return vm_raise_as(vm, kind, "the slot '%s' of %s is unbound", name->bytes, object_label(vm, object));
}

static Value raise_missing(Vm *vm, Builtin kind, Value object, const Symbol *name, bool is_write) {
    return vm_raise_as(vm, kind, "%s has no slot '%s'%s", object_label(vm, object), name->bytes,
                       is_write ? "; an instance takes only the slots that its class declares" : "");
}

static Value default_unbound(Vm *vm, Value self, const Value *args, size_t count) {
    if (query_reads_unbound_as_nil(vm)) return VALUE_NIL;
    return raise_unbound(vm, BUILTIN_UNBOUND_SLOT, self, value_cell(args[1]));
}

static Value default_missing(Vm *vm, Value self, const Value *args, size_t count) {
    return raise_missing(vm, BUILTIN_EXCEPTION, self, value_cell(args[1]), count > 2);
}

bool runs_primitive(Vm *vm, Value object, Symbol *name, PrimitiveFunction primitive) {
    const CFunction *found = value_as(object_lookup(vm, object, name, LOOKUP_ALL, NULL), TAG_CFUNCTION);
    return found && found->run == primitive;
}

bool instance_answers_missing(Vm *vm, Object *instance) {
    return !runs_primitive(vm, cell_value(instance), SYMBOL(vm, slotMissing), default_missing);
}

/* The `get` request's read. A missing or unbound slot is `not_found`, unless the object overrides slotMissing
 * or slotUnbound. */
static Value step_get_now(Vm *vm, Value target, Symbol *name) {
    Object *instance = value_as(target, TAG_INSTANCE);
    Row row = instance ? layout_find(instance_place(vm, instance).layout, name) : (Row){0};
    if (row.flags & IS_COMPUTED) return slot_call_getter(vm, instance, row);
    Value value = row.name ? slot_peek(vm, instance, row) : plain_slot(vm, target, name);
    if (value != VALUE_ABSENT) return value;
    if (row.name)
        return runs_primitive(vm, target, SYMBOL(vm, slotUnbound), default_unbound)
                   ? raise_unbound(vm, BUILTIN_NOT_FOUND, target, name)
                   : slot_unbound(vm, target, name);
    Value handler = object_lookup(vm, target, SYMBOL(vm, slotMissing), LOOKUP_ALL, NULL);
    return handler == VALUE_ABSENT || runs_primitive(vm, target, SYMBOL(vm, slotMissing), default_missing)
               ? raise_missing(vm, BUILTIN_NOT_FOUND, target, name, false)
               : slot_missing(vm, target, name, VALUE_ABSENT);
}

static Value step_get_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[0], TAG_INSTANCE);
    Symbol *name = symbol_of(vm, frame->base[1]);
    if (!instance || !name) return frame_damaged(vm, frame);
    if (frame->state == 2) return result;
    frame->state = instance_is_current(vm, instance) ? 2 : 1;
    return frame->state == 1 ? instance_update(vm, instance) : step_get_now(vm, cell_value(instance), name);
}

const Native step_get_native = {
    .name = "stepGet", .states = {"start", "update", "get"}, .operands = 2, .step = step_get_step};

Value slot_step_get(Vm *vm, Value target, Symbol *name) {
    if (value_tag(target) == TAG_INSTANCE && !rules_admit(vm, value_cell(target))) return VALUE_RAISED;
    if (value_tag(target) == TAG_INSTANCE && !instance_is_current(vm, value_cell(target)))
        return vm_start(vm, &step_get_native, (Value[]){target, cell_value(name)}, 2);
    return step_get_now(vm, target, name);
}

Value slot_step_set(Vm *vm, Value target, Symbol *name, Value value) {
    return write_any(vm, target, name, value);
}

/* Whether slotPush and slotPop may change the List in place. They may not if it is inherited or is a default,
 * and so may be shared, or if the slot has a validator. */
static bool owns_list(Vm *vm, Value object, Symbol *name, Value list) {
    Object *holder = object_of(vm, object);
    if (!holder || object_get(vm, holder, name) != list) return false;
    if (value_tag(object) != TAG_INSTANCE) return true;
    Place place = instance_place(vm, holder);
    Row row = layout_find(place.layout, name);
    return place.state == INSTANCE_LIVE && !(row.flags & HAS_VALIDATOR) &&
           row_field(vm, row, SLOT_VALUE) != list && row_field(vm, row, SLOT_ONCE_SHARED) != list;
}

enum { STACK_OBJECT, STACK_NAME, STACK_VALUE, STACK_IS_PUSH, STACK_HAS_FALLBACK, STACK_OPERANDS };
enum { STACK_START, STACK_BOUND, STACK_READ, STACK_WRITE };

static Value nothing_to_pop(Vm *vm, const Value *operands, const Symbol *name) {
    if (value_is_true(operands[STACK_HAS_FALLBACK])) return operands[STACK_VALUE];
    return vm_raise(vm, "the slot '%s' of %s has nothing to pop", name->bytes,
                    object_label(vm, operands[STACK_OBJECT]));
}

static Value change_stack(Vm *vm, Frame *frame, Symbol *name, Value held) {
    Value *operands = frame->base, object = operands[STACK_OBJECT];
    bool is_push = value_is_true(operands[STACK_IS_PUSH]);
    List *list = value_as(held, TAG_LIST);
    if (!is_push && (!list || list_size(list) == 0)) return nothing_to_pop(vm, operands, name);
    if (!list && held != VALUE_NIL)
        return vm_raise(vm, "slotPush needs a List in the slot '%s', not %s", name->bytes,
                        value_label(vm, held));
    if (value_tag(object) == TAG_INSTANCE && !rules_admit_write(vm, value_cell(object))) return VALUE_RAISED;
    bool in_place = list && owns_list(vm, object, name, held);
    if (!in_place) list = list ? value_cell(object_clone(vm, held)) : list_new(vm);
    if (!in_place) object_set_protos(vm, (Object *)list, (Value[]){BUILTIN(vm, LIST)}, 1);
    if (is_push) {
        list_append(vm, list, operands[STACK_VALUE]);
    } else {
        operands[STACK_VALUE] = list_at(vm, list, list_size(list) - 1);
        list_remove_at(vm, list, list_size(list) - 1);
    }
    frame->state = STACK_WRITE;
    Value outcome = in_place ? VALUE_NIL : write_any(vm, object, name, cell_value(list));
    return must_return(outcome) ? outcome : operands[STACK_VALUE];
}

static Value stack_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base, object = operands[STACK_OBJECT];
    Symbol *name = symbol_of(vm, operands[STACK_NAME]);
    if (!name) return frame_damaged(vm, frame);
    if (frame->state == STACK_WRITE) return operands[STACK_VALUE];
    if (frame->state == STACK_START) {
        frame->state = STACK_BOUND;
        bool asks = !value_is_true(operands[STACK_IS_PUSH]) && exists_any(vm, object, name);
        result = asks ? bound_any(vm, object, name) : VALUE_TRUE;
        if (must_return(result)) return result;
    }
    if (frame->state == STACK_BOUND) {
        if (!value_is_true(result)) return nothing_to_pop(vm, operands, name);
        frame->state = STACK_READ;
        result = read_any(vm, object, name);
        if (must_return(result)) return result;
    }
    return change_stack(vm, frame, name, result);
}

const Native slot_stack_native = {.name = "slotPush",
                                  .states = {"start", "bound", "read", "write"},
                                  .operands = STACK_OPERANDS,
                                  .step = stack_step};

static Value slot_push(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &slot_stack_native, (Value[]){self, args[0], args[1], VALUE_TRUE}, 4);
}

static Value slot_pop(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &slot_stack_native,
                    (Value[]){self, args[0], args[1], VALUE_FALSE, value_bool(count > 1)}, 5);
}

const Primitive accessor_rows[ACCESSOR_ROWS] = {
    {.name = "slotRef",
     .run = slot_ref,
     .params = "name: name",
     .help = "The value of a slot, inherited or virtual too. A method in it is not run, and globals are not "
             "seen.",
     .example = "Object clone do(x := 4) slotRef(\"x\")",
     .answer = "4"},
    {.name = "slotSet",
     .run = slot_set,
     .params = "name: name, value",
     .receiver = "object",
     .mutates = true,
     .help = "Writes a slot, and gives the value. An instance of a class must declare it.",
     .example = "Object clone slotSet(\"x\", 4)",
     .answer = "4"},
    {.name = "slotBound",
     .run = slot_is_bound,
     .params = "name: name",
     .help = "Whether the slot has a value.",
     .example = "Class define(\"Pet\", slot(\"name\")) make slotBound(\"name\")",
     .answer = "false"},
    {.name = "slotExists",
     .run = slot_exists,
     .params = "name: name",
     .help = "Whether there is such a slot, bound or not.",
     .example = "Class define(\"Pet\", slot(\"name\")) make slotExists(\"name\")",
     .answer = "true"},
    {.name = "slotPush",
     .run = slot_push,
     .params = "name: name, value",
     .help = "Adds a value to the end of the List in a slot, and gives the value.",
     .example = "o := Object clone do(x := list(1)); o slotPush(\"x\", 2); o x",
     .answer = "list(1, 2)"},
    {.name = "slotPop",
     .run = slot_pop,
     .params = "name: name, fallback?",
     .help = "Takes the value last pushed. If there is none or the slot is unbound, gives the fallback or "
             "raises.",
     .example = "Object clone do(x := list(1, 2)) slotPop(\"x\")",
     .answer = "2"},
    {.name = "slotUnbound",
     .run = default_unbound,
     .params = "class, name: name",
     .help = "Called when an unbound slot is read. Raises UnboundSlot unless overridden.",
     .example = "try(Class define(\"Pet\", slot(\"name\")) make name) isKindOf(UnboundSlot)",
     .answer = "true"},
    {.name = "slotMissing",
     .run = default_missing,
     .params = "class, name: name, value?",
     .help = "Called when slotRef or slotSet finds no such slot. Raises unless overridden.",
     .example = "Object clone do(slotMissing := method(class, name, name)) slotRef(\"x\")",
     .answer = "\"x\""},
};

/* `*class` is NULL, having raised, unless the receiver is a class with such a shared slot. */
static Row shared_row(Vm *vm, Value receiver, const Symbol *name, Class **class) {
    *class = receiver_class(vm, receiver);
    Row row = layout_find(class_layout(vm, *class), name);
    if (*class && !(row.flags & IS_SHARED)) {
        vm_raise(vm, "%s has no slot '%s' with the allocation \"class\" or \"eachSubclass\"",
                 class_name(vm, *class), name->bytes);
        *class = NULL;
    }
    return row;
}

static Value class_slot_ref(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class;
    Row row = shared_row(vm, self, value_cell(args[0]), &class);
    if (!class) return VALUE_RAISED;
    Value value = shared_get(vm, row);
    return value == VALUE_ABSENT ? slot_unbound(vm, cell_value(class), row.name) : value;
}

static Value class_slot_set(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class;
    Row row = shared_row(vm, self, value_cell(args[0]), &class);
    return class ? class_slot_write(vm, class, row, args[1]) : VALUE_RAISED;
}

static Value class_slot_bound(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class;
    Row row = shared_row(vm, self, value_cell(args[0]), &class);
    return class ? value_bool(shared_get(vm, row) != VALUE_ABSENT) : VALUE_RAISED;
}

static Object *instance_of(Vm *vm, Value receiver, Value object) {
    Class *class = receiver_class(vm, receiver);
    if (!class) return NULL;
    if (value_tag(object) == TAG_INSTANCE && value_is_kind_of(vm, object, cell_value(class)))
        return value_cell(object);
    vm_raise(vm, "%s is not an instance of %s", value_label(vm, object), class_name(vm, class));
    return NULL;
}

/* The instance whose slots to read. Inside an update's `changeClass`, reading through the old version gives
 * the old values, even after the `resend`. */
static Object *instance_to_read(Vm *vm, Value receiver, Value object) {
    Object *instance = instance_of(vm, receiver, object);
    Override override;
    bool is_old = instance && instance_in_override(vm, instance, &override) &&
                  receiver == cell_value(override.from) && override.has_resent;
    return is_old ? override.old : instance;
}

static Value ref_using_class(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = instance_to_read(vm, self, args[0]);
    return instance ? slot_read(vm, instance, value_cell(args[1])) : VALUE_RAISED;
}

static Value set_using_class(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = instance_of(vm, self, args[0]);
    return instance ? slot_write(vm, instance, value_cell(args[1]), args[2]) : VALUE_RAISED;
}

static Value bound_using_class(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = instance_to_read(vm, self, args[0]);
    return instance ? slot_bound(vm, instance, value_cell(args[1])) : VALUE_RAISED;
}

#define COUNTER "Class define(\"Pet\", slot(\"made\") allocation(\"class\") initValue(0)); "
#define REX "rex := Class define(\"Pet\", slot(\"name\")) make(name := \"Rex\"); "

const Primitive class_accessor_rows[CLASS_ACCESSOR_ROWS] = {
    {.name = "classSlotRef",
     .run = class_slot_ref,
     .params = "name: name",
     .help = "The value of a slot that the class's instances share.",
     .example = COUNTER "Pet classSlotRef(\"made\")",
     .answer = "0"},
    {.name = "classSlotSet",
     .run = class_slot_set,
     .params = "name: name, value",
     .help = "Writes a slot that the class's instances share.",
     .example = COUNTER "Pet classSlotSet(\"made\", 3); Pet make made",
     .answer = "3"},
    {.name = "classSlotBound",
     .run = class_slot_bound,
     .params = "name: name",
     .help = "Whether a shared slot has a value.",
     .example = COUNTER "Pet classSlotBound(\"made\")",
     .answer = "true"},
    {.name = "slotRefUsingClass",
     .run = ref_using_class,
     .params = "instance, name: name",
     .help = "As slotRef, but by the version that the instance is at, which is not updated.",
     .example = REX "Pet slotRefUsingClass(rex, \"name\")",
     .answer = "\"Rex\""},
    {.name = "slotSetUsingClass",
     .run = set_using_class,
     .params = "instance, name: name, value",
     .help = "As slotSet, without updating the instance.",
     .example = REX "Pet slotSetUsingClass(rex, \"name\", \"Max\"); rex name",
     .answer = "\"Max\""},
    {.name = "slotBoundUsingClass",
     .run = bound_using_class,
     .params = "instance, name: name",
     .help = "As slotBound, without updating the instance.",
     .example = REX "Pet slotBoundUsingClass(rex, \"name\")",
     .answer = "true"},
};
