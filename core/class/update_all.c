/* Updating every instance of some versions, for the sake of an index. */
#include "core/class/background.h"
#include "core/class/index.h"
#include "core/class/update.h"

enum { SETTLE_LAYOUTS, SETTLE_MODE, SETTLE_LAYOUT, SETTLE_LAST, SETTLE_OPERANDS };

static Value settle_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    if (result == VALUE_RAISED) {
        if (operands[SETTLE_MODE] == value_fixnum(SETTLE_ALL) || !raising(vm, BUILTIN_EXCEPTION))
            return result;
        catch_message(vm);
    }
    Tuple *layouts = as_tuple(operands[SETTLE_LAYOUTS]);
    frame->state = 1;
    for (size_t at = (size_t)fixnum_of(operands[SETTLE_LAYOUT]); at < tuple_count(layouts); at++) {
        operands[SETTLE_LAYOUT] = value_fixnum((int64_t)at);
        for (Object *next; (next = extent_next(vm, layout_field(vm, layouts, at),
                                               (Oid)fixnum_of(operands[SETTLE_LAST])));) {
            operands[SETTLE_LAST] = value_fixnum((int64_t)next->oid);
            if (instance_place(vm, next).standing == STANDING_LIVE && !instance_is_current(vm, next))
                return instance_update(vm, next);
        }
        operands[SETTLE_LAST] = value_fixnum(0);
    }
    return VALUE_NIL;
}

const Native settle_native = {.name = "updateInstances",
                              .states = {"start", "update"},
                              .operands = SETTLE_OPERANDS,
                              .catches = STOP_RAISE,
                              .step = settle_step};

/* Only a version that an earlier transaction replaced is within the background pass's reach.
 * Gives one of those with instances to wait for, or NULL if they are few. */
static Layout *better_left_to_background(Vm *vm, Tuple *layouts) {
    size_t untried = 0;
    Layout *awaited = NULL;
    FOR_EACH_PART(vm, layout, layouts) {
        Layout *next = layout_successor(vm, layout);
        if (!next || !(next->object.cell.flags & CELL_STORED)) continue;
        size_t size = map_size(tuple_map(vm, layout, LAYOUT_EXTENT)),
               failed = (size_t)tuple_int(layout, LAYOUT_FAILED);
        if (size <= failed) continue;
        untried += size - failed;
        awaited = layout;
    }
    return untried > MOST_SETTLED_IN_PLACE && class_state(vm)->may_wait ? awaited : NULL;
}

Value layouts_settle(Vm *vm, Tuple *layouts, Settling settling) {
    Layout *awaited = better_left_to_background(vm, layouts);
    if (awaited) return classes_make_wait(vm, layout_class(vm, awaited));
    Value operands[] = {cell_value(layouts), value_fixnum(settling), value_fixnum(0), value_fixnum(0)};
    return vm_start(vm, &settle_native, operands, SETTLE_OPERANDS);
}
