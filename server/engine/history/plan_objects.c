/* The steps for objects that the commit changed or made. Instances and classes are in plan_classes.c. */
#include "core/base/msgpack_walk.h"
#include "core/class/model.h"
#include "core/lib/objects/access.h"
#include "core/lib/once_hooks.h"
#include "core/task/task.h"
#include "server/engine/history/planner.h"

static bool is_kind_of(Vm *vm, Object *object, Builtin kind) {
    return object->cell.tag == TAG_OBJECT &&
           value_is_kind_of(vm, cell_value(object), cell_value(vm->builtins[kind]));
}

bool is_task_machinery(Vm *vm, Object *object) {
    return object && (object == vm->builtins[BUILTIN_SCHEDULER] ||
                      (!(object->cell.flags & CELL_BUILTIN) && (is_kind_of(vm, object, BUILTIN_COROUTINE) ||
                                                                is_kind_of(vm, object, BUILTIN_FUTURE))));
}

bool change_next_name(Bytes *change, uint64_t *left, Bytes *name) {
    if (*left == UINT64_MAX) {
        PackedToken fields, slots;
        if (!packed_take_token(change, &fields) || !packed_take_token(change, &slots)) return false;
        *left = slots.kind == PACKED_MAP ? slots.length : 0;
    }
    Bytes key;
    if (*left == 0 || !packed_take_value(change, &key) || !packed_take_value(change, &(Bytes){0}))
        return false;
    (*left)--;
    *name = packed_scalar_body(key);
    return true;
}

/* The library makes such a Map on first use. It stays, and only its entries are undone. */
static bool is_new_registry(Planner *planner, Object *holder, Value before, Value after) {
    Object *map = value_as(after, TAG_MAP);
    return (holder->cell.flags & CELL_BUILTIN) && before == VALUE_ABSENT && map &&
           access_is_sealed(planner->after.vm, map);
}

static void plan_slots(Planner *planner, Object *before, Object *after, Bytes change) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    bool is_queue = is_kind_of(vm, after, BUILTIN_QUEUE), keeps_some = false;
    bool has_task_slots = is_queue || is_kind_of(vm, after, BUILTIN_PROMISE);
    Bytes name;
    for (uint64_t left = UINT64_MAX; change_next_name(&change, &left, &name);) {
        if (has_task_slots && task_is_slot_name(vm, symbol_intern(vm, name))) {
            keeps_some = true;
            continue;
        }
        Value old = object_get(then, before, symbol_intern(then, name));
        Value value = object_get(vm, after, symbol_intern(vm, name));
        if (is_new_registry(planner, after, old, value))
            plan_new_entries(planner, value_cell(value));
        else
            planner_add_difference(planner,
                                   (Undo){UNDO_SLOT, .oid = after->oid, .key = planner_keep(planner, name),
                                          .before = planner_value(planner, then, old),
                                          .after = planner_value(planner, vm, value)});
    }
    bool is_item = is_queue && task_get(vm, after, SLOT_id) != VALUE_NIL;
    if (keeps_some && !is_item)
        planner_add_reason(planner, UNDO_NEVER, after->oid, (Bytes){0},
                           is_queue ? "the items and leases of a queue are never rewound"
                                    : "a promise is never rewound");
}

static void plan_state(Planner *planner, Object *before, Object *after) {
    Undo step = {UNDO_STATE, .oid = after->oid};
    pack_state(planner->before.vm, before, &planner->packer);
    step.before = planner_take(planner);
    pack_state(planner->after.vm, after, &planner->packer);
    step.after = planner_take(planner);
    if (bytes_compare(step.before, step.after) != 0) planner_add(planner, step);
}

static bool changes_only_slots(Bytes change) {
    PackedToken token;
    return packed_take_token(&change, &token) && token.length == 1;
}

void plan_change(Planner *planner, Oid oid, Bytes change) {
    Vm *then = planner->before.vm;
    Object *before = stored_object(then, oid), *after = stored_object(planner->after.vm, oid);
    if (!before || is_kind_of(then, before, BUILTIN_RANDOM)) return;
    if (is_task_machinery(then, before)) {
        if (is_kind_of(then, before, BUILTIN_COROUTINE))
            planner_add_reason(planner, UNDO_NEVER, oid, (Bytes){0}, "a task is never rewound");
        return;
    }
    if (!after) {
        planner_add_reason(planner, UNDO_IMPOSSIBLE, oid, (Bytes){0}, "`become` cannot be undone");
        return;
    }
    switch (after->cell.tag) {
    case TAG_CONTINUATION:
    case TAG_CALL:
    case TAG_LAYOUT: return;
    case TAG_INSTANCE: plan_instance_change(planner, before, after, change); return;
    case TAG_TUPLE: plan_class_part_change(planner, before, after); return;
    case TAG_CLASS: plan_class_change(planner, before, after); break;
    case TAG_LOCALS:
        if (planner->moves_a_task) return; /* they may be the variables of its frames */
        break;
    default:
        if (!changes_only_slots(change)) plan_state(planner, before, after);
    }
    plan_slots(planner, before, after, change);
}

void plan_creation(Planner *planner, Oid oid) {
    Vm *vm = planner->after.vm;
    Object *made = stored_object(vm, oid);
    if (!made) return;
    if (is_task_machinery(vm, made)) {
        if (!is_kind_of(vm, made, BUILTIN_COROUTINE)) return;
        planner->starts_a_task = true;
        planner_add_reason(planner, UNDO_NEVER, oid, (Bytes){0}, "the task that the commit started goes on");
        return;
    }
    Tag tag = made->cell.tag;
    Creation *group = plan_group(planner->plan, oid);
    Undo step = {UNDO_CREATION, .oid = oid};
    if (tag == TAG_INSTANCE) {
        Place place = instance_place(vm, made);
        if (place.state != INSTANCE_LIVE || !place.layout || group->is_migrated) return;
        step.layout = place.layout->object.oid;
        group->is_dropped = true;
    }
    bool can_gather_data = tag == TAG_OBJECT || tag == TAG_INSTANCE || tag == TAG_CLASS || tag == TAG_LIST ||
                           tag == TAG_MAP || tag == TAG_BUFFER || tag == TAG_DATE || tag == TAG_LOCALS;
    if (!group->is_dropped || !can_gather_data || (made->cell.flags & CELL_FROZEN)) return;
    pack_own_slots(vm, made, &planner->packer);
    step.after = planner_take(planner);
    step.contents.size = contents_size(vm, made);
    step.contents.digest = contents_digest(vm, made);
    planner_add(planner, step);
}

void plan_keeping_onces(Planner *planner) {
    Vm *vm = planner->after.vm;
    const Entity *names =
        value_as(object_get(vm, vm->builtins[BUILTIN_SYSTEM], symbol_named(vm, ONCE_NAMES)), TAG_MAP);
    for (size_t i = 0; names && i < planner->plan->steps.count; i++) {
        Undo *step = &planner->plan->steps.items[i];
        if (step->kind != UNDO_ENTRY || step->oid != names->oid || step->before.size > 0) continue;
        *step =
            (Undo){UNDO_IMPOSSIBLE, .oid = step->oid, .key = step->key,
                   .before = bytes_of("this once may have started a task, whose work a revert does not undo; "
                                      "if it were forgotten, the next deploy would do that work again")};
    }
}
