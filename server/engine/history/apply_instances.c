/* The steps of a revert on instances. */
#include "core/base/msgpack_walk.h"
#include "core/class/index.h"
#include "core/class/restore.h"
#include "core/class/slots.h"
#include "server/engine/history/apply.h"
#include "server/engine/history/compare.h"

static bool is_live(Vm *vm, Object *instance) {
    return instance && instance_place(vm, instance).state == INSTANCE_LIVE;
}

/* Why the instance is no longer one of the class that the commit left it in, or NULL. It is updated, so that
 * the outcome does not depend on how far the background pass has come. */
static const char *departure(Vm *vm, const Undo *step, Object *instance, bool is_detached) {
    if (!is_detached && !is_live(vm, instance)) return "it has been deleted since";
    if (!is_detached) instance_try_update(vm, instance);
    const Layout *then = (Layout *)stored_object(vm, step->layout);
    return layout_class(vm, instance_place(vm, instance).layout) == layout_class(vm, then)
               ? NULL
               : "its class has been changed since";
}

bool instance_is_still(Application *application, const Undo *step, Object *instance) {
    const char *reason = departure(application->request->vm, step, instance, false);
    if (reason) conflict(application, step, reason);
    return !reason && slots_are_still(application, step, instance);
}

/* The steps on one instance's slots stand together in the plan. */
static bool was_detached(const Application *application, const Undo *step) {
    while (step > application->plan->steps.items && step[-1].oid == step->oid)
        if ((--step)->is_detached) return true;
    return false;
}

bool undo_instance_slot(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Object *instance = stored_object(vm, step->oid);
    bool is_detached = was_detached(application, step);
    const char *reason = departure(vm, step, instance, is_detached);
    Symbol *name = symbol_intern(vm, step->key);
    Layout *then = (Layout *)stored_object(vm, step->layout),
           *layout = reason ? NULL : instance_place(vm, instance).layout;
    Value now = reason ? VALUE_ABSENT : object_get(vm, instance, name), old = present_value(vm, step->before);
    if (!reason && layout != then && update_may_change(vm, then, name))
        reason = "a migration has changed it since";
    if (!reason && !is_still(vm, now, step->after)) reason = CHANGED_SINCE;
    if (reason) {
        report_conflict(&application->report, application->request,
                        (ReportRow){step->oid, .reason = reason, .slot = cell_value(name), .old = now,
                                    .value = present_value(vm, step->after)});
        return true;
    }
    if (drops_later_work(application, step->after)) return true;
    const Class *class = layout_class(vm, layout);
    step->is_done = true;
    step->is_detached = !is_detached && slot_is_in_unique_index(vm, class, name);
    if (step->is_detached) instance_detach(vm, instance);
    if (is_detached || step->is_detached)
        object_set(vm, instance, name, old);
    else if (!instance_store(vm, instance, class, name, old))
        return false;
    report_change(&application->report, application->request,
                  (ReportRow){step->oid, old == VALUE_ABSENT ? "remove" : "set", .slot = cell_value(name),
                              .old = now, .value = old});
    return true;
}

bool undo_instance_creation(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    const Creation *group = plan_group(application->plan, step->oid);
    if (!step->layout || !step->is_done || (group && group->is_changed)) return true;
    instance_detach(vm, stored_object(vm, step->oid));
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "delete"});
    return true;
}

bool undo_deletion(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Object *instance = stored_object(vm, step->oid);
    if (step->layout && !instance_is_still(application, step, instance)) return true;
    if (!step->layout && is_live(vm, instance)) {
        conflict(application, step, "it has been restored since");
        return true;
    }
    Layout *layout = value_as(present_value(vm, step->key), TAG_LAYOUT);
    if (step->layout ? drops_later_work(application, step->after)
                     : has_later_values(application, step, instance, layout))
        return true;
    instance_detach(vm, instance);
    object_remove_all(vm, instance);
    instance_move(vm, instance, (Place){layout, INSTANCE_DELETED});
    PackedToken map;
    Bytes slots = step->before, name, value;
    for (bool more = packed_take_token(&slots, &map);
         more && packed_take_value(&slots, &name) && packed_take_value(&slots, &value);)
        object_set(vm, instance, symbol_intern(vm, packed_scalar_body(name)), present_value(vm, value));
    step->is_done = step->is_detached = true;
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "restore"});
    return true;
}

bool attach_instance(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    if (!step->is_detached) return true;
    Object *instance = stored_object(vm, step->oid);
    const Class *class = layout_class(vm, instance_place(vm, instance).layout);
    if (class_named(vm, tuple_name(vm, class, CLASS_NAME)) == class) return instance_attach(vm, instance);
    vm_raise_as(vm, BUILTIN_CONSTRAINT,
                "%s cannot be restored, since its class was dropped; revert that first",
                instance_label(vm, instance));
    return false;
}

bool check_instance_slot(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    return !step->is_done ||
           instance_check_slot(vm, stored_object(vm, step->oid), symbol_intern(vm, step->key));
}
