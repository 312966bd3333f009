/* The steps of a revert on Lists and Maps. */
#include "core/types/list.h"
#include "core/types/map.h"
#include "server/engine/history/apply.h"
#include "server/engine/history/compare.h"

bool undo_entry(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Map *map = (Map *)stored_object(vm, step->oid);
    if (!map) return report_freed(application, step);
    Value key = map_decode_key(vm, map, step->key), now = map_at_encoded(vm, map, step->key);
    if (!is_still(vm, now, step->after)) {
        report_conflict(&application->report, application->request,
                        (ReportRow){step->oid, .reason = CHANGED_SINCE, .key = key, .old = now,
                                    .value = present_value(vm, step->after)});
        return true;
    }
    if (drops_later_work(application, step->after)) return true;
    Value old = present_value(vm, step->before);
    report_change(&application->report, application->request,
                  (ReportRow){step->oid, old == VALUE_ABSENT ? "removeAt" : "atPut", .key = key, .old = now,
                              .value = old});
    return old == VALUE_ABSENT ? map_remove(vm, map, key) : map_put(vm, map, key, old);
}

static void undo_item(Application *application, Oid oid, List *list, const TrailChange *change,
                      bool is_back) {
    Vm *vm = application->request->vm;
    bool was_written = change->value.size > 0;
    ReportRow row = {oid, .key = value_fixnum((int64_t)change->index), .old = VALUE_ABSENT};
    if (change->index + was_written > list_size(list) || change->is_gone)
        row.reason = "it has been removed since";
    else if (is_back)
        row.reason = "it has been put back since";
    else if (was_written && !is_still(vm, row.old = list_at(vm, list, change->index), change->value))
        row.reason = CHANGED_SINCE;
    row.value = present_value(vm, row.reason ? change->value : change->old);
    if (row.reason) {
        report_conflict(&application->report, application->request, row);
        return;
    }
    if (drops_later_work(application, change->value)) return;
    row.op = !was_written ? "atInsert" : row.value == VALUE_ABSENT ? "removeAt" : "atPut";
    if (!was_written)
        list_insert(vm, list, change->index, row.value);
    else if (row.value == VALUE_ABSENT)
        list_remove_at(vm, list, change->index);
    else
        list_put(vm, list, change->index, row.value);
    report_change(&application->report, application->request, row);
}

static bool is_same_gap(const TrailChange *one, const TrailChange *other) {
    return one->index == other->index && one->value.size == 0 && other->value.size == 0;
}

/* Whether later edits have filled a gap with just the items that the commit took out of it. */
static bool is_put_back(Vm *vm, List *list, const TrailChange *gap, size_t count) {
    if (!gap->is_filled || gap->value.size > 0 || gap->index + count > list_size(list)) return false;
    for (size_t i = 0; i < count; i++)
        if (!is_still(vm, list_at(vm, list, gap->index + i), gap[i].old)) return false;
    return true;
}

/* From the end backwards, so that no edit moves the places of those that follow it. */
bool undo_items(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    List *list = (List *)stored_object(vm, step->oid);
    if (!list) return report_freed(application, step);
    TrailChanges changes = {0};
    if (!list_trail_changes(step->trail, &changes))
        vm_fault(vm, out_of_memory.status, "%s", out_of_memory.message);
    else if (step->trail->is_lost && changes.count > 0)
        conflict(application, step, "the List has been emptied or rewritten since");
    for (size_t end = step->trail->is_lost ? 0 : changes.count, first; end > 0 && vm_spend(vm, 10);
         end = first) {
        for (first = end - 1; first > 0 && is_same_gap(&changes.items[first - 1], &changes.items[first]);)
            first--;
        bool is_back = is_put_back(vm, list, &changes.items[first], end - first);
        for (size_t at = end; at > first && vm_spend(vm, 10); at--) {
            undo_item(application, step->oid, list, &changes.items[at - 1], is_back);
            vm_renew_deadline(vm);
        }
    }
    array_deinit(&changes);
    return true;
}

bool undo_contents(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Object *collection = stored_object(vm, step->oid);
    if (!collection) return report_freed(application, step);
    if (step->is_overtaken) {
        conflict(application, step, "it was changed while the revert was prepared; try again");
        return true;
    }
    restore_state(vm, collection, step->before);
    vm_note(vm, collection, "rewrite", VALUE_NIL, VALUE_NIL, VALUE_ABSENT);
    report_change(&application->report, application->request, (ReportRow){step->oid, .op = "rewrite"});
    return true;
}
