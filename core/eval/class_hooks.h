/* What the evaluator's slow paths ask about an instance of a class (TAG_INSTANCE). core/class fills these in.
 *
 * An instance's one proto is the layout of its class's version, so its shape says which slots it declares,
 * whether it is out of date and whether it was deleted. Any of that changing for a shape clears the caches.
 * Functions that give a Value return as primitives do. */
#ifndef CORE_EVAL_CLASS_HOOKS_H
#define CORE_EVAL_CLASS_HOOKS_H

#include "core/eval/kinds.h"
#include "core/eval/primitive.h"

typedef enum {
    INSTANCE_LOOK_UP, /* look the name up as on any object, and cache that if you like */
    INSTANCE_READ,    /* the send's result is instance_read's: the slot is unbound, shared or virtual */
    INSTANCE_UPDATE,  /* run instance_update, ignore its value, and send again */
    INSTANCE_ADMIT,   /* ask instance_admit, and send again */
} InstanceAccess;

/* How a send of `name` to the instance goes on. Runs nothing. */
InstanceAccess instance_access(Vm *vm, Object *instance, Symbol *name);
/* Whether the instance has a slot of this name, bound or not; in methods it then hides Locals' name. */
bool instance_declares(Vm *vm, Object *instance, Symbol *name);

/* False if a rule hides the instance from the caller (core/class/rules.h). The second also raises then. */
bool instance_is_shown(Vm *vm, Object *instance);
MUST_USE bool instance_admit(Vm *vm, Object *instance);
/* The same, if the method is a built-in one that would tell of the instance. */
MUST_USE bool instance_admit_call(Vm *vm, Object *instance, Value method);
/* Call this before a stored collection is changed in place. False, with a fault, if it is a part of an
 * instance that a rule does not let the caller write. */
MUST_USE bool instance_admit_change_of(Vm *vm, const Entity *part);
/* False if a rule must see each send to an instance of this one's shape, and each write. */
bool instance_lookups_may_be_cached(Vm *vm, Object *instance);
/* Whether the running code is a part of an instance's update, such as a migrate step. */
bool instance_update_is_running(Vm *vm);

/* The frame that does so, in core/eval/dispatch.c. */
extern const Native update_and_send_native;

/* A forbidden write is a fault, but in a step of a migration it must fail only that update. If that is the
 * VM's fault, this makes it an exception that has reached the update's frame, and gives true. */
bool instance_update_takes_fault(Vm *vm);

bool instance_is_current(Vm *vm, Object *instance);
/* Brings the instance to its class's newest version. Gives the instance. */
Value instance_update(Vm *vm, Object *instance);

/* `slotRef` and `slotSet` of a declared slot; both update the instance first. The second is also `=`, `:=`
 * and `::=`, whatever the name, and gives `value`. */
Value instance_read(Vm *vm, Object *instance, Symbol *name);
Value instance_write(Vm *vm, Object *instance, Symbol *name, Value value);

/* For a name that is the holder's own slot: the instance whose slot that is, or NULL. The holder is that
 * instance, or the scope in which a query shows its row's slots. */
Object *slot_owner(Vm *vm, Value holder, Symbol *name);
/* Raises, for a send with arguments that names a slot. */
Value instance_refuse_arguments(Vm *vm, Object *instance, Symbol *name);

/* Whether its class overrides `slotMissing`, which then answers a name that nothing else does. */
bool instance_answers_missing(Vm *vm, Object *instance);

/* For `getSlot`: as instance_read, but nil if the slot is unbound. */
Value instance_read_or_nil(Vm *vm, Object *instance, Symbol *name);
/* For `?`, about a name that lookup does not find: false if it is no slot, or one known to be unbound. */
bool instance_may_answer(Vm *vm, Object *instance, Symbol *name);

/* The values whose write to `name` is, for this shape, a plain store that may be cached. */
Kinds instance_plain_kinds(Vm *vm, Object *instance, Symbol *name);

/* `removeSlot`: makes the slot unbound. Gives the instance. */
Value instance_unbind(Vm *vm, Object *instance, Symbol *name);

/* False while an instance from `allocateInstance` lacks a required slot. */
bool instances_are_finished(Vm *vm);

/* Marks as deleted an instance whose making was undone. */
void instance_retire(Vm *vm, Object *instance);

/* Instances, classes and layouts cannot be cloned, made to `become` something, emptied by `removeAllSlots`
 * or given other protos. */
static inline bool value_is_classed(Value value) {
    return value_tag(value) == TAG_INSTANCE || value_tag(value) == TAG_CLASS ||
           value_tag(value) == TAG_LAYOUT || value_tag(value) == TAG_TUPLE;
}

/* What users see as a proto: for an instance its class, and not the layout between them. */
static inline Value shown_proto_at(Vm *vm, Value value, size_t index) {
    Value proto = value_proto_at(vm, value, index);
    return value_tag(proto) == TAG_LAYOUT && value_proto_count(vm, proto) > 0 ? value_proto_at(vm, proto, 0)
                                                                              : proto;
}

/* Raises for such a value, naming the `operation`. */
Value classed_refuse(Vm *vm, Value value, const char *operation);

/* The wire's steps on anything but a List or Map, and its `new` on a TAG_CLASS (`slots` is a Map or nil). */
Value slot_step_get(Vm *vm, Value target, Symbol *name);
Value slot_step_set(Vm *vm, Value target, Symbol *name, Value value);
Value class_instantiate(Vm *vm, Value class, Value slots);

/* Whether the instance's class declares this slot `readOnly`. */
bool instance_slot_is_read_only(Vm *vm, Object *instance, Symbol *name);

#endif
