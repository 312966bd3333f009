#include "core/record/slot_changes.h"

#include "core/heap/object.h"
#include "core/heap/packing.h"

static bool shape_extends(const Shape *shape, const Shape *base) {
    while (shape->count > base->count) shape = shape->parent;
    return shape == base;
}

/* For an object that has each slot of `before` in the same place. */
static void list_kept(Vm *vm, const Object *now, const Object *before, bool counts_writes,
                      SlotChanges *list) {
    for (SlotGroup group = slot_group_first(vm, now, before); group.count; slot_group_next(&group)) {
        const Value *held = object_slots(now) + group.first;
        uint32_t written =
            counts_writes ? object_group_marks(now, group.first / INLINE_MARKS) & ~group.marks : 0;
        uint32_t suspects = written;
        for (size_t i = 0; i < group.count; i++)
            if (UNLIKELY(held[i] != group.held[i])) suspects |= 1U << i;
        for (size_t i; suspects && (i = (size_t)__builtin_ctz(suspects)) < group.count;
             suspects &= suspects - 1)
            if ((written >> i & 1) || !held_same(held[i], group.held[i]))
                vm_array_append(
                    list, (SlotChange){shape_name_at(now->shape, group.first + i), held[i], group.held[i]});
    }
}

static void list_moved(Vm *vm, const Object *now, const Object *before, bool counts_writes,
                       SlotChanges *list) {
    for (SlotGroup group = slot_group_first(vm, now, before); group.count; slot_group_next(&group)) {
        if (counts_writes) vm_spend(vm, group.count); /* a commit lets the host poll */
        for (size_t i = 0; i < group.count; i++) {
            Symbol *name = shape_name_at(before->shape, group.first + i);
            int32_t index = shape_find(now->shape, name);
            Value held = index == NO_SLOT ? VALUE_ABSENT : object_slots(now)[index];
            bool is_written = counts_writes && !(group.marks >> i & 1) && object_slot_is_dirty(now, name);
            if (is_written || !held_same(held, group.held[i]))
                vm_array_append(list, (SlotChange){name, held, group.held[i]});
        }
    }
}

void slot_changes_list(Vm *vm, const Object *now, const Object *before, bool counts_writes,
                       SlotChanges *list) {
    list->count = 0;
    bool extends = shape_extends(now->shape, before->shape);
    if (LIKELY(extends))
        list_kept(vm, now, before, counts_writes, list);
    else
        list_moved(vm, now, before, counts_writes, list);
    for (size_t i = extends ? before->shape->count : 0; i < now->shape->count; i++) {
        if (counts_writes) vm_spend(vm, 1);
        Symbol *name = shape_name_at(now->shape, i);
        if (object_slots(now)[i] != VALUE_ABSENT && (extends || shape_find(before->shape, name) == NO_SLOT))
            vm_array_append(list, (SlotChange){name, object_slots(now)[i], VALUE_ABSENT});
    }
}
