/* Keeps a revert from leaving a reference to a deleted instance. A revert never cascades: an instance that
 * later work refers to is a conflict. */
#include "core/class/references.h"
#include "core/class/update.h"
#include "core/eval/run.h"
#include "server/engine/history/apply.h"
#include "server/engine/history/compare.h"

/* The steps on one instance stand together in the plan. This gives the first, or NULL. */
static const Undo *first_step_on(Application *application, Oid instance) {
    Plan *plan = application->plan;
    for (Undo *step = plan->steps.items + application->steps_listed;
         application->steps_listed < plan->steps.count; step++, application->steps_listed++) {
        bool is_on_instance = step->layout || step->kind == UNDO_DELETION;
        if (is_on_instance && !hash_table_get(&application->first_steps, step->oid) &&
            !hash_table_put(&application->first_steps, step->oid, step))
            vm_fault(application->request->vm, out_of_memory.status, "%s", out_of_memory.message);
    }
    return hash_table_get(&application->first_steps, instance);
}

static const Undo *next_step_on(const Application *application, const Undo *step) {
    const Undo *end = application->plan->steps.items + application->plan->steps.count;
    return step + 1 < end && step[1].oid == step->oid ? step + 1 : NULL;
}

bool is_returning(Returning *returning, Oid instance) {
    Application *application = OWNER_OF(returning, Application, returning);
    for (const Undo *step = first_step_on(application, instance); step;
         step = next_step_on(application, step))
        if (step->is_detached) return true;
    return false;
}

/* Whether the commit itself made the referrer's slot hold the target, so that the revert undoes that too. */
static bool is_undone_too(Application *application, Oid referrer, Symbol *slot, Object *target) {
    for (const Undo *step = first_step_on(application, referrer); step;
         step = next_step_on(application, step)) {
        bool is_on_slot = step->kind == UNDO_SLOT && bytes_compare(step->key, text_bytes(slot)) == 0;
        Bytes written = is_on_slot                                ? step->after
                        : step->kind != UNDO_SLOT && step->layout ? packed_slot(step->after, slot)
                                                                  : (Bytes){0};
        if (written.size && is_still(application->request->vm, cell_value(target), written)) return true;
    }
    return false;
}

static bool update_referrers(Vm *vm, const Class *class) {
    Tuple *outdated = NULL;
    references_find_outdated(vm, class, &outdated);
    return !outdated || vm_run_to_end(vm, layouts_update_all(vm, outdated, FAILED_UPDATE_IS_SKIPPED));
}

static Class *class_after(Vm *vm, const Undo *step) {
    return layout_class(vm, (Layout *)stored_object(vm, step->layout));
}

bool has_later_referrer(Application *application, const Undo *step) {
    Vm *vm = application->request->vm;
    if (!update_referrers(vm, class_after(vm, step))) return true;
    Object *target = stored_object(vm, step->oid);
    const Tuple *references = references_to(vm, class_after(vm, step));
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        Referrers found;
        for (bool more = referrers_seek(vm, reference_built_index(vm, reference), step->oid, &found); more;
             more = map_advance(&found.cursor)) {
            if (is_undone_too(application, held_id(found.cursor.held), reference.name, target)) continue;
            const Text *reason = value_cell(
                text_format(vm, "the slot '%s' of %s has come to refer to it since", reference.name->bytes,
                            value_label(vm, vm_resolve(vm, found.cursor.held))));
            conflict(application, step, reason->bytes);
            return true;
        }
    }
    return false;
}

bool check_referrers(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    if (!step->is_done || !step->layout) return true;
    return update_referrers(vm, class_after(vm, step)) &&
           references_allow_departure(vm, stored_object(vm, step->oid), class_after(vm, step));
}
