/* Applies the plan of a revert to the present, in a request's open transaction. A step whose target no longer
 * is as the commit left it is a conflict: it is reported and left out. */
#ifndef SERVER_ENGINE_HISTORY_APPLY_H
#define SERVER_ENGINE_HISTORY_APPLY_H

#include "core/class/model.h"
#include "server/engine/history/plan.h"
#include "server/engine/history/report.h"

/* Start with all but the first three zero. */
typedef struct {
    Request *request;
    Plan *plan;
    bool skips_conflicts; /* otherwise it ends before the constraints are checked, if there is a conflict */
    Report report;
    size_t stage, position;
    Returning returning;
    HashTable first_steps; /* by an instance's id, of the first `steps_listed` steps; filled on first use */
    size_t steps_listed;
} Application;

void application_deinit(Application *application);

/* Works for the rest of the request's slice. After PROGRESS_FAILED the VM has the failure. */
Progress apply_plan(Application *application);

/* ---- For apply_*.c, which have a function for each stage of each kind of step. Each gives false if it
 * raised.
 */

/* The value in the present VM, resolved. One that has been freed stays an id. */
Value present_value(Vm *vm, Bytes packed);
/* Whether `now`, which is resolved, is the packed value. */
bool is_still(Vm *vm, Value now, Bytes packed);

/* Empty if the packed map has no such slot. */
Bytes packed_slot(Bytes slots, const Symbol *name);

/* Whether the step would drop a new object that has been changed since. If so, that change has been reported.
 */
bool drops_later_work(Application *application, Bytes after);
/* Compares the object's slots with a packed map. Reports the differences as conflicts, and gives false if
 * there are any. */
bool slots_are_still(Application *application, const Undo *step, Object *object);
/* Whether a deleted instance holds values that are neither those before the commit nor those after it, nor
 * come from updating `layout`. It was then restored, changed and deleted again. Reports them as conflicts. */
bool has_later_values(Application *application, const Undo *step, Object *instance, const Layout *layout);
/* For a step whose object has been freed since, and so has nothing to undo. Gives true. */
bool report_freed(Application *application, const Undo *step);
void conflict(Application *application, const Undo *step, const char *reason);

/* apply_instances.c */
bool instance_is_still(Application *application, const Undo *step, Object *instance);
bool undo_instance_slot(Application *application, Undo *step);
bool undo_instance_creation(Application *application, Undo *step);
bool undo_deletion(Application *application, Undo *step);
bool attach_instance(Application *application, Undo *step);
bool check_instance_slot(Application *application, Undo *step);

/* apply_references.c */
bool is_returning(Returning *returning, Oid instance);
/* For an instance that the commit made: whether later work refers to it, which is then reported. */
bool has_later_referrer(Application *application, const Undo *step);
bool check_referrers(Application *application, Undo *step);

/* apply_classes.c */
bool guard_new_class(Application *application, Undo *step);
bool undo_new_class(Application *application, Undo *step);
bool undo_definition(Application *application, Undo *step);
bool undo_drop(Application *application, Undo *step);
bool check_superclasses(Application *application, Undo *step);
bool undo_shared(Application *application, Undo *step);

/* apply_collections.c */
bool undo_entry(Application *application, Undo *step);
bool undo_items(Application *application, Undo *step);
bool undo_contents(Application *application, Undo *step);

#define CHANGED_SINCE "it has been changed since"

#endif
