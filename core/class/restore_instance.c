#include "core/class/index.h"
#include "core/class/restore.h"
#include "core/class/revalidate.h"
#include "core/class/slots.h"
#include "core/class/update.h"
#include "core/eval/run.h"

bool instance_try_update(Vm *vm, Object *instance) {
    if (instance_is_current(vm, instance) || vm_run_to_end(vm, instance_update(vm, instance))) return true;
    if (!vm_faulted(vm)) catch_message(vm);
    return false;
}

bool update_may_change(Vm *vm, const Layout *layout, Symbol *name) {
    if (!tuple_has(layout, LAYOUT_NEXT)) return false;
    Tuple *columns = tuple_new(vm, 1);
    tuple_set_part(vm, columns, 0, name);
    return !index_is_unaffected(vm, layout, columns);
}

bool slot_is_in_unique_index(Vm *vm, const Class *class, const Symbol *name) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (index_is_unique(vm, index) && columns_have_slot(vm, tuple_part(vm, index, INDEX_COLUMNS), name))
            return true;
    return false;
}

void instance_detach(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    if (place.state != INSTANCE_LIVE) return;
    instance_move(vm, instance, (Place){place.layout, INSTANCE_DELETED});
    instance_leave(vm, instance, place.layout);
}

static bool validates(Vm *vm, Object *instance, Row row) {
    Value value = object_get(vm, instance, row.name);
    if (!(row.flags & HAS_VALIDATOR) || value == VALUE_ABSENT || value == VALUE_NIL) return true;
    if (!vm_run_to_end(vm, vm_call(vm, row_field(vm, row, SLOT_VALIDATOR), cell_value(instance), &value, 1)))
        return false;
    Value answer = vm->result;
    value = object_get(vm, instance, row.name);
    if (!slot_validated(vm, row, value, answer)) return false;
    validated_note(vm, instance, row, value);
    return true;
}

bool instance_check_slot(Vm *vm, Object *instance, Symbol *name) {
    /* An update checks every slot. */
    if (!instance_is_current(vm, instance)) return vm_run_to_end(vm, instance_update(vm, instance));
    Row row = layout_find(instance_place(vm, instance).layout, name);
    return !row_is_stored(row) ||
           (slot_accepts(vm, row, object_get(vm, instance, name)) && validates(vm, instance, row));
}

bool instance_attach(Vm *vm, Object *instance) {
    vm_write(vm, instance); /* undo now keeps it in memory while Io code runs */
    if (!vm_run_to_end(vm, instance_update(vm, instance))) return false;
    Tuple *rivals = uniqueness_find_outdated(vm, layout_class(vm, instance_place(vm, instance).layout), NULL);
    if (rivals && !vm_run_to_end(vm, layouts_update_all(vm, rivals, FAILED_UPDATE_IS_SKIPPED))) return false;
    Layout *layout = instance_place(vm, instance).layout;
    instance_move(vm, instance, (Place){layout, INSTANCE_LIVE});
    if (!instance_enter(vm, instance, layout)) return false;
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if (row_is_stored(row) &&
            !(slot_may_hold(vm, row, object_get(vm, instance, row.name)) && validates(vm, instance, row)))
            return false;
    }
    return true;
}

bool shared_restore(Vm *vm, Class *class, Row row, Value value) {
    if (value != VALUE_ABSENT) return vm_run_to_end(vm, class_slot_write(vm, class, row, value));
    shared_set(vm, row, value);
    return true;
}
