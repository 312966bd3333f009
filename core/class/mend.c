/* A write to an outdated instance. The update comes first. If that fails, the value is put into the instance
 * as it is, and the update is tried again, so that a write to the slot at fault mends the instance. */
#include "core/class/index.h"
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/types/sequence.h"

enum { INSTANCE, NAME, VALUE, UNBINDS, WAS_AT_FAULT, MEND_OPERANDS };
enum { START, UPDATE, RETRY, MENDED_WRITE, WRITE };

static Value written_value(const Value *operands) {
    return value_is_true(operands[UNBINDS]) ? VALUE_ABSENT : operands[VALUE];
}

static Value outcome_of_write(const Value *operands) {
    return operands[value_is_true(operands[UNBINDS]) ? INSTANCE : VALUE];
}

static Row newest_row(Vm *vm, Object *instance, const Symbol *name) {
    return layout_find(class_layout(vm, layout_class(vm, instance_place(vm, instance).layout)), name);
}

static Value try_update(Vm *vm, Frame *frame, Object *instance, unsigned state) {
    frame->state = state;
    class_state(vm)->slot_at_fault = NULL;
    return instance_update(vm, instance);
}

static Value write_current(Vm *vm, Frame *frame, Object *instance, Symbol *name, unsigned state) {
    Value value = written_value(frame->base);
    frame->state = state;
    return value == VALUE_ABSENT ? instance_unbind(vm, instance, name)
                                 : instance_write(vm, instance, name, value);
}

static bool may_mend(Vm *vm, Object *instance, const Symbol *name) {
    Place place = instance_place(vm, instance);
    Row old = layout_find(place.layout, name);
    return raising(vm, BUILTIN_EXCEPTION) && place.state == INSTANCE_LIVE &&
           row_is_stored(old.name ? old : newest_row(vm, instance, name));
}

/* Opens the scope that undoes the write unless it helps. */
static Value write_and_retry(Vm *vm, Frame *frame, Object *instance, Symbol *name) {
    frame->base[WAS_AT_FAULT] = value_bool(class_state(vm)->slot_at_fault == name);
    catch_message(vm);
    scope_begin(vm);
    frame->state = RETRY;
    Value value = written_value(frame->base);
    if (value != VALUE_ABSENT) value = slot_value_to_keep(vm, value);
    if (!instance_store(vm, instance, layout_class(vm, instance_place(vm, instance).layout), name, value))
        return VALUE_RAISED;
    return try_update(vm, frame, instance, RETRY);
}

/* Several slots may be at fault, and each write mends one. Constraints are checked in the order of the slots,
 * so a failure at a later one shows that this one has passed. */
static bool has_helped(Vm *vm, const Frame *frame, Object *instance, const Symbol *name) {
    const Symbol *at_fault = class_state(vm)->slot_at_fault;
    return value_is_true(frame->base[WAS_AT_FAULT]) && at_fault && raising(vm, BUILTIN_CONSTRAINT) &&
           newest_row(vm, instance, at_fault).at > newest_row(vm, instance, name).at;
}

static Value after_retry(Vm *vm, Frame *frame, Object *instance, Symbol *name, Value result) {
    if (result == VALUE_RAISED && !has_helped(vm, frame, instance, name)) return result;
    if (result == VALUE_RAISED) catch_message(vm);
    /* A step may have changed the value, so it is written again, unless the update has dropped the slot. */
    if (result == VALUE_RAISED || !newest_row(vm, instance, name).name) return outcome_of_write(frame->base);
    return write_current(vm, frame, instance, name, MENDED_WRITE);
}

static Value mend_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[INSTANCE], TAG_INSTANCE);
    Symbol *name = symbol_of(vm, frame->base[NAME]);
    if (!instance || !name) return frame_damaged(vm, frame);
    switch (frame->state) {
    case START: return try_update(vm, frame, instance, UPDATE);
    case UPDATE:
        if (result != VALUE_RAISED) return write_current(vm, frame, instance, name, WRITE);
        if (!may_mend(vm, instance, name)) return result;
        return scope_finish(vm, write_and_retry(vm, frame, instance, name));
    case RETRY: return scope_finish(vm, after_retry(vm, frame, instance, name, result));
    case MENDED_WRITE: return scope_finish(vm, result);
    default: return result;
    }
}

const Native mend_native = {.name = "writeOutdated",
                            .states = {"start", "update", "retry", "mendedWrite", "write"},
                            .operands = MEND_OPERANDS,
                            .catches = STOP_RAISE,
                            .step = mend_step};

Value instance_write_outdated(Vm *vm, Object *instance, Symbol *name, Value value) {
    bool unbinds = value == VALUE_ABSENT;
    Value operands[] = {cell_value(instance), cell_value(name), unbinds ? VALUE_NIL : value,
                        value_bool(unbinds)};
    return vm_start(vm, &mend_native, operands, COUNT_OF(operands));
}
