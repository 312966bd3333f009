/* Updates every instance of some layouts at once, so that an index can be used. */
#include "core/class/background.h"
#include "core/class/index.h"
#include "core/class/rules.h"
#include "core/class/update.h"

enum { UPDATE_ALL_LAYOUTS, UPDATE_ALL_MODE, UPDATE_ALL_LAYOUT, UPDATE_ALL_LAST, UPDATE_ALL_OPERANDS };

static Value update_all_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    if (result == VALUE_RAISED) {
        if (operands[UPDATE_ALL_MODE] == value_fixnum(FAILED_UPDATE_RAISES) ||
            !raising(vm, BUILTIN_EXCEPTION))
            return result;
        if (operands[UPDATE_ALL_MODE] == value_fixnum(FAILED_UPDATE_IS_SKIPPED)) {
            catch_message(vm);
        } else {
            Object *failed = value_as(vm_find(vm, (Oid)fixnum_of(operands[UPDATE_ALL_LAST])), TAG_INSTANCE);
            if (!failed || !rules_hide_failed_update(vm, failed)) return result;
        }
    }
    Tuple *layouts = as_tuple(operands[UPDATE_ALL_LAYOUTS]);
    frame->state = 1;
    for (size_t at = (size_t)fixnum_of(operands[UPDATE_ALL_LAYOUT]); at < tuple_count(layouts); at++) {
        operands[UPDATE_ALL_LAYOUT] = value_fixnum((int64_t)at);
        for (Object *next; (next = extent_next(vm, layout_field(vm, layouts, at),
                                               (Oid)fixnum_of(operands[UPDATE_ALL_LAST])));) {
            operands[UPDATE_ALL_LAST] = value_fixnum((int64_t)next->oid);
            if (instance_place(vm, next).state == INSTANCE_LIVE && !instance_is_current(vm, next))
                return instance_update(vm, next);
        }
        operands[UPDATE_ALL_LAST] = value_fixnum(0);
    }
    return VALUE_NIL;
}

const Native update_all_native = {.name = "updateInstances",
                                  .states = {"start", "update"},
                                  .operands = UPDATE_ALL_OPERANDS,
                                  .catches = STOP_RAISE,
                                  .step = update_all_step};

/* Gives a layout for which the request should wait on the background pass, or NULL if few instances are
 * outdated. Only versions that an earlier transaction replaced count, since the pass cannot see the
 * others. */
static Layout *better_left_to_background(Vm *vm, Tuple *layouts) {
    size_t untried = 0;
    Layout *awaited = NULL;
    FOR_EACH_PART(vm, layout, layouts) {
        Layout *next = layout_successor(vm, layout);
        if (!next || !(next->object.cell.flags & CELL_STORED)) continue;
        size_t size = map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT)),
               failed = (size_t)tuple_int(layout, LAYOUT_FAILED);
        if (size <= failed) continue;
        untried += size - failed;
        awaited = layout;
    }
    return untried > MOST_UPDATED_IN_PLACE && class_state(vm)->may_wait ? awaited : NULL;
}

Value layouts_update_all(Vm *vm, Tuple *layouts, OnFailedUpdate on_failure) {
    Layout *awaited = better_left_to_background(vm, layouts);
    if (awaited) return classes_make_wait(vm, layout_class(vm, awaited));
    Value operands[] = {cell_value(layouts), value_fixnum(on_failure), value_fixnum(0), value_fixnum(0)};
    return vm_start(vm, &update_all_native, operands, UPDATE_ALL_OPERANDS);
}
