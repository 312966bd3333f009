/* `changeObjectClass`, which does the work of `changeClass`, whether a user or an update sent that. */
#include "core/class/index.h"
#include "core/class/library.h"
#include "core/class/references.h"
#include "core/class/slots.h"
#include "core/class/update.h"

static bool may_change_class(Vm *vm, Object *instance) {
    if (!instance_is_writable(vm, instance)) return false;
    Place place = instance_place(vm, instance);
    if (place.state == INSTANCE_LIVE && place_is_current(place)) return true;
    vm_raise(vm, "%s cannot change its class while it is being updated", instance_label(vm, instance));
    return false;
}

/* `made` is the new instance that an overridden `allocateInstance` gave. `instance` keeps its identity, and
 * takes the values of `made`. Then `made` forwards to `instance`, in case the override kept a reference. */
static Value convert_into(Vm *vm, Object *instance, Class *to, Value made) {
    Object *allocated = value_as(made, TAG_INSTANCE);
    Place place = allocated ? instance_place(vm, allocated) : (Place){0};
    if (!allocated || allocated == instance || allocated->cell.stamp < scope_first_stamp(vm) ||
        (allocated->cell.flags & CELL_STORED) || place.state != INSTANCE_LIVE ||
        !value_is_kind_of(vm, made, cell_value(to)))
        return vm_raise(vm, "changeClass needs a new instance from the allocateInstance of %s, not %s",
                        class_name(vm, to), value_label(vm, made));
    if (!may_change_class(vm, instance) || !references_redirect(vm, allocated, instance)) return VALUE_RAISED;
    Object *values = instance_view(vm, allocated, place.layout);
    instance_leave(vm, allocated, place.layout);
    vm_write(vm, allocated);
    allocated->cell.tag = TAG_OBJECT;
    object_become(vm, allocated, cell_value(instance));
    return instance_convert(vm, instance, layout_class(vm, place.layout), values);
}

enum { CHANGE_INSTANCE, CHANGE_TARGET, CHANGE_OPERANDS };
enum { CHANGE_START, CHANGE_ALLOCATE, CHANGE_CONVERT };

static Value change_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[CHANGE_INSTANCE], TAG_INSTANCE);
    Class *to = value_as(frame->base[CHANGE_TARGET], TAG_CLASS);
    if (!instance || !to) return frame_damaged(vm, frame);
    if (frame->state == CHANGE_START) {
        scope_begin(vm);
        frame->state = CHANGE_ALLOCATE;
        Value initargs = cell_value(map_new(vm));
        result = vm_send(vm, cell_value(to), SYMBOL(vm, allocateInstance), &initargs, 1);
    } else if (frame->state == CHANGE_ALLOCATE && result != VALUE_RAISED) {
        frame->state = CHANGE_CONVERT;
        result = convert_into(vm, instance, to, result);
    }
    return scope_finish(vm, result);
}

const Native change_class_native = {.name = "changeClass",
                                    .states = {"start", "allocate", "convert"},
                                    .operands = CHANGE_OPERANDS,
                                    .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                                    .step = change_step};

Value change_object_class(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = receiver_instance(vm, self);
    if (!instance) return VALUE_RAISED;
    Class *class = receiver_class(vm, self), *to = value_as(args[1], TAG_CLASS);
    if (!to) return vm_raise(vm, "%s is not a class to change to", value_label(vm, args[1]));
    Override override;
    bool is_update = instance_in_override(vm, instance, &override);
    if (args[0] != tuple_value(class) && !(is_update && args[0] == cell_value(override.from)))
        return vm_raise(vm, "the class to change from is not that of %s", instance_label(vm, instance));
    if (is_update && to == class)
        return override.has_resent ? self : instance_resend_update(vm, instance, &override);
    if (!may_change_class(vm, instance)) return VALUE_RAISED;
    if (to == class) return self;
    if (!class_is_defined(vm, to)) return VALUE_RAISED;
    /* The built-in allocateInstance would give an empty instance, so there is no need to send it. */
    if (runs_primitive(vm, args[1], SYMBOL(vm, allocateInstance), allocate_instance))
        return instance_convert(vm, instance, to, NULL);
    return vm_start(vm, &change_class_native, (Value[]){self, args[1]}, CHANGE_OPERANDS);
}
