/* The steps for instances and classes. Their extents and indexes get none: they follow from the instances. */
#include "core/class/definition.h"
#include "core/class/references.h"
#include "core/class/restore.h"
#include "core/class/transition.h"
#include "core/record/references.h"
#include "server/engine/history/planner.h"

static Oid id_of(const Tuple *tuple) {
    return tuple ? tuple->object.oid : 0;
}

static Tuple *stored_tuple(Vm *vm, Oid oid) {
    return as_tuple(tuple_value((Tuple *)stored_object(vm, oid)));
}

/* ---- Instances ---- */

static Undo slot_step(Planner *planner, Object *after, Bytes name, Value old) {
    Vm *vm = planner->after.vm;
    return (Undo){UNDO_SLOT,
                  .oid = after->oid,
                  .layout = id_of(instance_place(vm, after).layout),
                  .key = planner_keep(planner, name),
                  .before = planner_value(planner, planner->before.vm, old),
                  .after = planner_value(planner, vm, object_get(vm, after, symbol_intern(vm, name)))};
}

/* What an update alone would have left in a slot. */
typedef struct {
    bool is_known, is_new, is_volatile;
    Tag tag;
    Bytes value; /* packed or, if it is a new object, the signature of its contents */
} Updated;

static Bytes signature(Planner *planner, Vm *vm, Value value) {
    return planner_keep(planner, text_bytes(value_cell(signature_of(vm, value, SIGN_DEFAULT))));
}

static Updated update_again(Planner *planner, Object *before, Bytes name) {
    Vm *vm = planner->before.vm;
    uint32_t volatile_reads = vm->volatile_reads;
    scope_begin(vm);
    Updated updated = {.is_known = instance_try_update(vm, before)};
    Value value = object_get(vm, before, symbol_intern(vm, name));
    updated.tag = value_tag(value);
    updated.is_new =
        value_is_object(value) && !(((Cell *)value_cell(value))->flags & (CELL_STORED | CELL_BUILTIN));
    updated.is_volatile = vm->volatile_reads != volatile_reads;
    updated.value = updated.is_new ? signature(planner, vm, value) : planner_value(planner, vm, value);
    scope_undo(vm);
    return updated;
}

/* The commit updated the instance, and its own work may have written the same slot. To tell the two apart,
 * the update is run again on the state before. */
static void plan_migrated_slot(Planner *planner, Object *before, Object *after, Bytes name) {
    Vm *vm = planner->after.vm;
    Undo step = slot_step(planner, after, name, VALUE_ABSENT);
    Value value = object_get(vm, after, symbol_intern(vm, name));
    Creation *group = plan_group_of_value(planner->plan, step.after);
    Updated updated = update_again(planner, before, name);
    /* A time or a random value has no old value to go back to. */
    bool is_unwritten =
        updated.is_volatile && bytes_compare(updated.value, update_again(planner, before, name).value) != 0;
    if (updated.is_new && !is_unwritten && group && updated.tag == value_tag(value))
        is_unwritten = updated.tag == TAG_OBJECT || updated.tag == TAG_INSTANCE ||
                       bytes_compare(updated.value, signature(planner, vm, value)) == 0;
    if (updated.is_known && is_unwritten) {
        if (group) group->is_migrated = true;
    } else if (updated.is_known && !updated.is_new) {
        step.before = updated.value;
        planner_add_difference(planner, step);
    } else {
        planner_add_reason(planner, UNDO_IMPOSSIBLE, after->oid, name,
                           "the commit both migrated and changed this slot, so it has no earlier value");
    }
}

/* How many of the instance's referrers are new: in the state before the commit those that are not stored, and
 * in the state after it those that the commit made. The groups of the latter are marked as migrated. */
static size_t count_new_referrers(Planner *planner, Vm *vm, const Object *instance) {
    const Tuple *references = references_to(vm, layout_class(vm, instance_place(vm, instance).layout));
    size_t count = 0;
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        const Tuple *index = reference_index(vm, layout_class(vm, reference.layout), reference.name);
        Referrers found;
        for (bool more = referrers_seek(vm, index, instance->oid, &found); more;
             more = map_advance(&found.cursor)) {
            Value held = found.cursor.held;
            Creation *group = vm == planner->after.vm ? plan_group(planner->plan, held_id(held)) : NULL;
            if (group) group->is_migrated = true;
            count += group || (value_is_cell(held) && !(((Cell *)value_cell(held))->flags & CELL_STORED));
        }
    }
    return count;
}

/* A step that turns a List into rows makes instances that refer to its own. The update stays, so they must.
 */
static void keep_migrated_referrers(Planner *planner, Object *before, Object *after) {
    Vm *then = planner->before.vm;
    const Layout *layout = instance_place(then, before).layout;
    if (planner->plan->creations.count == 0 || !references_to(then, layout_class(then, layout)) ||
        update_keeps_slots(then, layout, NULL))
        return;
    scope_begin(then);
    size_t made = instance_try_update(then, before) ? count_new_referrers(planner, then, before) : 0;
    scope_undo(then);
    if (made > 0 && count_new_referrers(planner, planner->after.vm, after) != made)
        planner_add_reason(planner, UNDO_IMPOSSIBLE, after->oid, (Bytes){0},
                           "the commit both migrated it and changed what refers to it");
}

static void plan_instance_slots(Planner *planner, Object *before, Object *after, Bytes change) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    Layout *to = instance_place(vm, after).layout;
    Layout *from = stored_tuple(vm, id_of(instance_place(then, before).layout));
    planner->plan->is_migration |= from != to;
    bool version_is_new = plan_group(planner->plan, id_of(to)) != NULL;
    vm_hold(then, cell_value(before));
    if (from != to && !version_is_new) keep_migrated_referrers(planner, before, after);
    Bytes name;
    for (uint64_t left = UINT64_MAX; change_next_name(&change, &left, &name);) {
        Symbol *symbol = symbol_intern(vm, name);
        if (!row_is_stored(layout_find(to, symbol))) continue;
        if (from == to || !update_may_change(vm, from, symbol))
            planner_add_difference(planner, slot_step(planner, after, name,
                                                      object_get(then, before, symbol_intern(then, name))));
        else if (!version_is_new)
            plan_migrated_slot(planner, before, after, name);
    }
}

void plan_instance_change(Planner *planner, Object *before, Object *after, Bytes change) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    Place was = instance_place(then, before), is = instance_place(vm, after);
    bool is_live = is.state == INSTANCE_LIVE;
    if (was.state != INSTANCE_LIVE && !is_live) return;
    if (was.state == is.state &&
        id_of(layout_class(then, was.layout)) == id_of(layout_class(vm, is.layout))) {
        plan_instance_slots(planner, before, after, change);
        return;
    }
    Undo step = {was.state == INSTANCE_LIVE ? UNDO_DELETION : UNDO_CREATION, .oid = after->oid};
    if (is_live) step.layout = id_of(is.layout);
    if (step.kind == UNDO_DELETION) {
        step.key = planner_value(planner, then, tuple_value(was.layout));
        pack_own_slots(then, before, &planner->packer);
        step.before = planner_take(planner);
    }
    /* Deleting leaves the slots as they are, so most such steps need only one copy of them. */
    pack_own_slots(vm, after, &planner->packer);
    bool is_same =
        !planner->scratch.failed && bytes_compare(byte_buffer_bytes(&planner->scratch), step.before) == 0;
    step.after = is_same ? step.before : planner_take(planner);
    byte_buffer_clear(&planner->scratch);
    if (is_live && step.kind == UNDO_DELETION) planner_drop(planner, step.after);
    planner_add(planner, step);
}

/* ---- Classes ---- */

static VersionLoss family_loss(Planner *planner, const Class *class) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    VersionLoss worst = LOSES_NOTHING;
    FOR_EACH_PART(then, member, tuple_part(then, class, CLASS_FAMILY)) {
        Layout *from = stored_tuple(vm, id_of(class_layout(then, member)));
        VersionLoss loss = versions_lose(vm, from, class_layout(vm, stored_tuple(vm, id_of(member))));
        if (loss > worst) worst = loss;
    }
    return worst;
}

void plan_class_change(Planner *planner, Object *before, Object *after) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    Class *old = (Class *)before, *class = (Class *)after;
    if (definition_mark(old) == definition_mark(class)) return;
    VersionLoss loss = family_loss(planner, old);
    if (loss == LOSES_SHARED_DATA || (loss == LOSES_INSTANCE_DATA && family_count(then, old) > 0)) {
        planner_add_reason(planner, UNDO_IMPOSSIBLE, after->oid, (Bytes){0}, MIGRATION_IS_FINAL);
        return;
    }
    Undo step = {UNDO_DEFINITION, .oid = after->oid, .is_lossy = loss != LOSES_NOTHING,
                 .after = planner_value(planner, vm, definition_mark(class))};
    definition_pack(then, old, &planner->packer);
    step.before = planner_take(planner);
    planner_add(planner, step);
}

/* Of the parts of a class, only the cells of shared slots hold users' data. */
void plan_class_part_change(Planner *planner, Object *before, Object *after) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    Class *owner = tuple_count((Tuple *)before) == SHARED_FIELDS
                       ? class_field(then, (Tuple *)before, SHARED_OWNER)
                       : NULL;
    const Layout *layout = owner ? class_layout(then, owner) : NULL;
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if (tuple_part(then, layout, row.at + ROW_CELL) != (Tuple *)before) continue;
        const Tuple *cell = (Tuple *)after;
        Value value = tuple_has(cell, SHARED_BOUND) ? tuple_at(vm, cell, SHARED_VALUE) : VALUE_ABSENT;
        planner_add_difference(planner, (Undo){UNDO_SHARED, .oid = id_of(owner),
                                               .key = planner_keep(planner, text_bytes(row.name)),
                                               .before = planner_value(planner, then, shared_get(then, row)),
                                               .after = planner_value(planner, vm, value)});
    }
}

void plan_registry_entry(Planner *planner, Bytes before, Bytes after) {
    Vm *vm = planner->after.vm;
    Oid oid;
    if (bytes_compare(before, after) == 0) return;
    planner_drop(planner, after);
    if (record_next_reference(&after, &oid)) {
        Class *class = stored_tuple(vm, oid);
        planner_add(
            planner,
            (Undo){UNDO_NEW_CLASS, .oid = oid, .after = planner_value(planner, vm, definition_mark(class)),
                   .contents = {family_count(vm, class), tuple_count(tuple_part(vm, class, CLASS_FAMILY))}});
    }
    if (record_next_reference(&before, &oid)) planner_add(planner, (Undo){UNDO_DROP, .oid = oid});
}
