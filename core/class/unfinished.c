/* Checks that instances from `allocateInstance` get their required slots. Until the transaction ends, those
 * instances are kept in vm->held, among other values. */
#include "core/class/unfinished.h"

#include "core/class/index.h"
#include "core/class/nil_runs.h"
#include "core/class/revalidate.h"
#include "core/class/rules.h"
#include "core/record/hooks.h"

#define LACKS_SLOT                                                                                           \
    "the slot '%s' of %s is required, but allocateInstance made an instance that was left without it"

bool instance_is_in_extent(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    return place.state == INSTANCE_LIVE && instance->oid &&
           held_id(extent_next_held(vm, place.layout, instance->oid - 1)) == instance->oid;
}

static bool is_required(Row row) {
    return row_is_stored(row) && (row.flags & IS_REQUIRED);
}

void unfinished_add(Vm *vm, Object *instance, const Layout *layout) {
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        if (!is_required(layout_row(layout, i))) continue;
        class_state(vm)->has_allocated = true;
        vm_hold(vm, cell_value(instance));
        return;
    }
}

/* A required slot that a new instance lacks, or no slot. */
static Row missing_slot(Vm *vm, Value held) {
    Object *instance = value_as(held, TAG_INSTANCE);
    if (!instance || (instance->cell.flags & CELL_STORED)) return (Row){0};
    Place place = instance_place(vm, instance);
    for (size_t i = 0; i < layout_row_count(place.layout); i++) {
        Row row = layout_row(place.layout, i);
        if (is_required(row) && object_get(vm, instance, row.name) == VALUE_ABSENT)
            return instance_is_in_extent(vm, instance) ? row : (Row){0};
    }
    return (Row){0};
}

bool unfinished_check_scope(Vm *vm) {
    for (size_t at = class_state(vm)->has_allocated ? vm->held.count : 0; at > 0; at--) {
        Value held = vm->held.items[at - 1];
        if (value_is_cell(held) && ((const Cell *)value_cell(held))->stamp < scope_first_stamp(vm)) break;
        Row row = missing_slot(vm, held);
        if (!row.name) continue;
        vm_raise_as(vm, BUILTIN_CONSTRAINT, LACKS_SLOT, row.name->bytes,
                    class_name(vm, layout_class(vm, row.layout)));
        return false;
    }
    return true;
}

static Row first_missing_slot(Vm *vm) {
    ClassState *state = class_state(vm);
    for (size_t at = 0; state->has_allocated && at < vm->held.count; at++) {
        Row row = missing_slot(vm, vm->held.items[at]);
        if (row.name) return row;
    }
    state->has_allocated = false;
    return (Row){0};
}

bool instances_are_finished(Vm *vm) {
    return !first_missing_slot(vm).name;
}

bool instances_may_commit(Vm *vm) {
    if (UNLIKELY(vm->restriction.has_verdicts) && !rules_check_writes(vm)) return false;
    if (UNLIKELY(vm->restriction.has_caller)) held_parts_mark(vm);
    validated_recheck(vm);
    nil_runs_check_writes(vm);
    Row row = first_missing_slot(vm);
    if (row.name)
        vm_fault(vm, ERR_CONSTRAINT, LACKS_SLOT, row.name->bytes,
                 class_name(vm, layout_class(vm, row.layout)));
    return !vm_faulted(vm);
}
