/* The steps of a revert on classes. */
#include "core/class/definition.h"
#include "core/class/restore.h"
#include "core/record/record.h"
#include "server/engine/history/apply.h"
#include "server/engine/history/compare.h"

/* Why the class is no longer as the commit defined it, or NULL. */
static const char *redefinition(Vm *vm, const Undo *step, const Class *class) {
    if (!class || class_named(vm, tuple_name(vm, class, CLASS_NAME)) != class)
        return "it has been dropped since";
    return definition_mark(class) == record_value(vm, step->after) ? NULL : "it has been defined again since";
}

bool guard_new_class(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    const Class *class = (Class *)stored_object(vm, step->oid);
    const char *reason = redefinition(vm, step, class);
    if (!reason && family_count(vm, class) > step->contents.size)
        reason = "the class has got instances since";
    if (!reason && tuple_count(tuple_part(vm, class, CLASS_FAMILY)) > step->contents.digest)
        reason = "the class has got subclasses since";
    if (reason) conflict(application, step, reason);
    Creation *group = plan_group(application->plan, step->oid);
    if (group && reason) group->is_changed = true;
    step->is_done = !reason;
    return true;
}

bool undo_new_class(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    const Creation *group = plan_group(application->plan, step->oid);
    if (!step->is_done || (group && group->is_changed)) return true;
    Class *class = (Class *)stored_object(vm, step->oid);
    if (family_count(vm, class) > 0) {
        conflict(application, step, "the class still has instances");
        return true;
    }
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "dropClass"});
    return class_unregister(vm, class);
}

bool undo_drop(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Class *class = (Class *)stored_object(vm, step->oid);
    if (class_named(vm, tuple_name(vm, class, CLASS_NAME))) {
        conflict(application, step, "a class of that name has been defined since");
        return true;
    }
    step->is_done = true;
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "define"});
    return class_undrop(vm, class);
}

bool undo_definition(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Class *class = (Class *)stored_object(vm, step->oid);
    const char *reason = redefinition(vm, step, class);
    if (!reason && step->is_lossy && family_count(vm, class) > 0) reason = MIGRATION_IS_FINAL;
    if (reason) {
        conflict(application, step, reason);
        return true;
    }
    step->is_done = true;
    Tuple *kept = tuple_new(vm, 0);
    vm_hold(vm, cell_value(kept));
    if (!definition_restore(vm, class, step->before, kept)) return false;
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "define"});
    for (size_t i = 0; i < tuple_count(kept); i++)
        report_kept(&application->report, application->request,
                    (ReportRow){step->oid, .slot = tuple_at(vm, kept, i),
                                .reason = "the new slot may hold data, so it stays until a dropSlot"});
    return true;
}

bool check_superclasses(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    return !step->is_done || supers_are_defined(vm, (Class *)stored_object(vm, step->oid));
}

bool undo_shared(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Class *class = (Class *)stored_object(vm, step->oid);
    Symbol *name = symbol_intern(vm, step->key);
    Row row = class ? layout_find(class_layout(vm, class), name) : (Row){0};
    Value now = row.flags & IS_SHARED ? shared_get(vm, row) : VALUE_ABSENT,
          old = present_value(vm, step->before);
    if (!(row.flags & IS_SHARED) || !is_still(vm, now, step->after)) {
        report_conflict(&application->report, application->request,
                        (ReportRow){step->oid, .reason = CHANGED_SINCE, .slot = cell_value(name), .old = now,
                                    .value = present_value(vm, step->after)});
        return true;
    }
    if (drops_later_work(application, step->after)) return true;
    report_change(&application->report, application->request,
                  (ReportRow){step->oid, old == VALUE_ABSENT ? "remove" : "set", .slot = cell_value(name),
                              .old = now, .value = old});
    return shared_restore(vm, class, row, old);
}
