/* The stages of a revert, and its steps on plain objects. */
#include "server/engine/history/apply.h"

#include "core/base/msgpack_walk.h"
#include "core/class/restore.h"
#include "core/heap/decimal_value.h"
#include "core/record/commit.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/types/date.h"
#include "server/engine/history/compare.h"

enum { STEPS_PER_CLOCK_READ = 32 };

/* ---- Comparing ---- */

Value present_value(Vm *vm, Bytes packed) {
    Value held = record_value(vm, packed);
    if (!value_is_id(held) || held == VALUE_ABSENT) return vm_resolve(vm, held);
    Value found = vm_find(vm, value_id(held));
    return found == VALUE_ABSENT ? held : found;
}

static bool is_immutable_date(Value value) {
    return value_tag(value) == TAG_DATE && (((const Cell *)value_cell(value))->flags & CELL_FROZEN);
}

bool is_still(Vm *vm, Value now, Bytes packed) {
    Value then = present_value(vm, packed);
    if (now == then) return true;
    if (value_is_id(now) || value_is_id(then)) return false;
    if (is_immutable_date(now) && is_immutable_date(then))
        return contents_digest(vm, value_cell(now)) == contents_digest(vm, value_cell(then));
    if (value_is_decimal(now) || value_is_decimal(then))
        return value_tag(now) == value_tag(then) && decimal_of(now).exponent == decimal_of(then).exponent &&
               numeric_compare(now, then) == 0;
    if (value_is_number(now) && value_is_number(then))
        return value_is_float(now) == value_is_float(then) && number_compare(now, then) == 0;
    return value_identical(now, then);
}

bool drops_later_work(Application *application, Bytes after) {
    for (Oid oid; record_next_reference(&after, &oid);) {
        const Creation *group = plan_group(application->plan, oid);
        if (group && group->is_changed) return true;
    }
    return false;
}

void conflict(Application *application, const Undo *step, const char *reason) {
    report_conflict(&application->report, application->request, (ReportRow){step->oid, .reason = reason});
}

bool report_freed(Application *application, const Undo *step) {
    if (step == application->plan->steps.items || step[-1].oid != step->oid)
        report_kept(&application->report, application->request,
                    (ReportRow){step->oid, .reason = "it has been dropped and freed since"});
    return true;
}

static void slot_conflict(Application *application, Oid oid, Symbol *name, Value now, Bytes written) {
    Request *request = application->request;
    report_conflict(&application->report, request,
                    (ReportRow){oid, .reason = CHANGED_SINCE, .slot = cell_value(name), .old = now,
                                .value = present_value(request->vm, written)});
}

Bytes packed_slot(Bytes slots, const Symbol *name) {
    PackedToken map;
    Bytes key, value;
    if (!packed_take_token(&slots, &map)) return (Bytes){0};
    while (packed_take_value(&slots, &key) && packed_take_value(&slots, &value))
        if (bytes_compare(packed_scalar_body(key), text_bytes(name)) == 0) return value;
    return (Bytes){0};
}

bool slots_are_still(Application *application, const Undo *step, Object *object) {
    Vm *vm = application->request->vm;
    uint64_t conflicts = application->report.conflicts.count;
    const Layout *layout = step->layout ? (Layout *)stored_object(vm, step->layout) : NULL;
    PackedToken map = {0};
    Bytes rest = step->after, key, written;
    size_t present = 0, count = 0;
    for (bool more = packed_take_token(&rest, &map);
         more && packed_take_value(&rest, &key) && packed_take_value(&rest, &written);) {
        Symbol *name = symbol_intern(vm, packed_scalar_body(key));
        Value now = object_get(vm, object, name);
        present += now != VALUE_ABSENT;
        bool was_dropped = layout && !row_is_stored(layout_find(instance_place(vm, object).layout, name));
        if (!was_dropped && !is_still(vm, now, written))
            slot_conflict(application, step->oid, name, now, written);
    }
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);) count++;
    for (size_t cursor = 0; count > present && object_next_slot(vm, object, &cursor, &name, &held);)
        if (!(layout && update_may_change(vm, layout, name)) && packed_slot(step->after, name).size == 0)
            slot_conflict(application, step->oid, name, vm_resolve(vm, held), (Bytes){0});
    return application->report.conflicts.count == conflicts;
}

bool has_later_values(Application *application, const Undo *step, Object *instance, const Layout *layout) {
    Vm *vm = application->request->vm;
    uint64_t conflicts = application->report.conflicts.count;
    bool was_updated = instance_place(vm, instance).layout != layout;
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, instance, &cursor, &name, &held);) {
        Bytes left = packed_slot(step->after, name);
        /* Comparing the ids first spares loading what the slots hold. */
        if (value_id_if_stored(held) == record_value(vm, left)) continue;
        Value now = vm_resolve(vm, held);
        if (!is_still(vm, now, left) && !is_still(vm, now, packed_slot(step->before, name)) &&
            !(was_updated && update_may_change(vm, layout, name)))
            slot_conflict(application, step->oid, name, now, left);
    }
    return application->report.conflicts.count > conflicts;
}

/* ---- Steps ---- */

static bool guard_creation(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Object *made = stored_object(vm, step->oid);
    if (!made && !step->layout) return true;
    bool is_unchanged =
        step->layout ? instance_is_still(application, step, made) : slots_are_still(application, step, made);
    if (!step->layout && (contents_size(vm, made) != step->contents.size ||
                          contents_digest(vm, made) != step->contents.digest)) {
        conflict(application, step, "the commit made it, and its contents have been changed since");
        is_unchanged = false;
    }
    if (step->layout && is_unchanged) is_unchanged = !has_later_referrer(application, step);
    Creation *group = plan_group(application->plan, step->oid);
    if (group && !is_unchanged) group->is_changed = true;
    step->is_done = is_unchanged;
    return true;
}

static bool undo_slot(Application *application, Undo *step) {
    if (step->layout) return undo_instance_slot(application, step);
    Vm *vm = application->request->vm;
    Object *object = stored_object(vm, step->oid);
    if (!object) return report_freed(application, step);
    Symbol *name = symbol_intern(vm, step->key);
    Value now = object_get(vm, object, name), old = present_value(vm, step->before);
    if (!is_still(vm, now, step->after)) {
        slot_conflict(application, step->oid, name, now, step->after);
    } else if (!drops_later_work(application, step->after)) {
        object_set(vm, object, name, old);
        report_change(&application->report, application->request,
                      (ReportRow){step->oid, old == VALUE_ABSENT ? "remove" : "set", .slot = cell_value(name),
                                  .old = now, .value = old});
    }
    return true;
}

static bool undo_state(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    Object *object = stored_object(vm, step->oid);
    if (!object) return report_freed(application, step);
    ByteBuffer now = {0};
    msgpack_packer packer = byte_buffer_packer(&now);
    pack_state(vm, object, &packer);
    if (now.failed) {
        vm_fault(vm, out_of_memory.status, "%s", out_of_memory.message);
    } else if (bytes_compare(byte_buffer_bytes(&now), step->after) != 0) {
        conflict(application, step, CHANGED_SINCE);
    } else {
        restore_state(vm, object, step->before);
        report_change(&application->report, application->request, (ReportRow){step->oid, .op = "rewrite"});
    }
    byte_buffer_deinit(&now);
    return true;
}

static bool report_reason(Application *application, Undo *step) {
    Vm *vm = application->request->vm;
    const Text *reason = value_cell(text_new(vm, step->before));
    (step->kind == UNDO_NEVER ? report_kept : report_conflict)(
        &application->report, application->request,
        (ReportRow){step->oid, .reason = reason->bytes,
                    .slot = step->key.size ? text_new(vm, step->key) : VALUE_ABSENT});
    return true;
}

/* ---- Stages ---- */

typedef bool Action(Application *application, Undo *step);

enum {
    STAGE_REVIVE,
    STAGE_GUARD,
    STAGE_DATA,
    STAGE_CLASSES,
    STAGE_SHARED,
    STAGE_DROP,
    STAGE_ATTACH,
    STAGE_CHECK,
    STAGE_COUNT
};

/* Data goes back while the classes are still as the commit left them, and is checked once they are back too.
 */
static Action *const actions[STAGE_COUNT][UNDO_NEVER + 1] = {
    [STAGE_GUARD] = {[UNDO_CREATION] = guard_creation,
                     [UNDO_NEW_CLASS] = guard_new_class,
                     [UNDO_IMPOSSIBLE] = report_reason,
                     [UNDO_NEVER] = report_reason},
    [STAGE_DATA] = {[UNDO_SLOT] = undo_slot,
                    [UNDO_ENTRY] = undo_entry,
                    [UNDO_ITEMS] = undo_items,
                    [UNDO_STATE] = undo_state,
                    [UNDO_CONTENTS] = undo_contents,
                    [UNDO_CREATION] = undo_instance_creation,
                    [UNDO_DELETION] = undo_deletion},
    [STAGE_CLASSES] = {[UNDO_DEFINITION] = undo_definition},
    [STAGE_SHARED] = {[UNDO_SHARED] = undo_shared},
    [STAGE_DROP] = {[UNDO_NEW_CLASS] = undo_new_class, [UNDO_DROP] = undo_drop},
    [STAGE_ATTACH] = {[UNDO_SLOT] = attach_instance, [UNDO_DELETION] = attach_instance},
    [STAGE_CHECK] = {[UNDO_SLOT] = check_instance_slot,
                     [UNDO_CREATION] = check_referrers,
                     [UNDO_DELETION] = check_referrers,
                     [UNDO_DEFINITION] = check_superclasses,
                     [UNDO_DROP] = check_superclasses},
};

static bool take_step(Application *application) {
    Plan *plan = application->plan;
    Vm *vm = application->request->vm;
    size_t at = application->position++;
    if (application->stage == STAGE_REVIVE) {
        record_revive(vm, plan->revivals.items[at].oid, plan->revivals.items[at].record);
        return true;
    }
    Action *action = actions[application->stage][plan->steps.items[at].kind];
    return !action || action(application, &plan->steps.items[at]);
}

static Progress take_steps(Application *application) {
    Request *request = application->request;
    const Plan *plan = application->plan;
    /* The commit's size bounds the work, so only each validator and update has a time limit. */
    vm_renew_deadline(request->vm);
    request->run.may_poll = true;
    for (; application->stage < STAGE_COUNT; application->stage++, application->position = 0) {
        if (application->stage == STAGE_ATTACH && application->report.conflicts.count > 0 &&
            !application->skips_conflicts)
            break;
        size_t count = application->stage == STAGE_REVIVE ? plan->revivals.count : plan->steps.count;
        while (application->position < count) {
            if (!take_step(application) || vm_faulted(request->vm)) return PROGRESS_FAILED;
            if (application->position % STEPS_PER_CLOCK_READ == 0 && request_slice_is_over(request))
                return PROGRESS_PAUSED;
        }
    }
    return PROGRESS_DONE;
}

Progress apply_plan(Application *application) {
    ClassState *state = class_state(application->request->vm);
    application->returning.has = is_returning;
    state->returning = &application->returning;
    Progress progress = take_steps(application);
    state->returning = NULL;
    return progress;
}

void application_deinit(Application *application) {
    report_deinit(&application->report);
    hash_table_deinit(&application->first_steps);
}
