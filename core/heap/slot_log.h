/* Undo for the slots of wide objects, at a cost that does not grow with their width.
 *
 * The barrier copies the slots of a narrow object. A wide object shares its array of slots with undo's copy,
 * and the array changes in place. The first write of a scope to each group of 32 slots saves that group in
 * the transaction's slot log. Rollback copies the groups back, and a commit compares only them.
 *
 * The first group is saved as the object passes the barrier, so the interpreter may write there directly. */
#ifndef CORE_HEAP_SLOT_LOG_H
#define CORE_HEAP_SLOT_LOG_H

#include "core/heap/shape.h"

typedef struct {
    Values *array;
    uint32_t capacity; /* of the array's object */
    uint32_t number;   /* of the group */
    uint32_t marks;
    size_t older; /* the entry in which an outer scope saved this group, or SIZE_MAX */
    Value slots[INLINE_MARKS];
} SavedGroup;

typedef struct {
    ARRAY_OF(SavedGroup) groups;
    bool is_sorted; /* by array and number, as a commit needs it */
} SlotLog;

/* Call before a slot of a wide object changes, and after vm_write. */
void slot_log_save(Vm *vm, const Object *object, size_t index);
/* Puts back the groups from entry `first` on, and forgets them. */
void slot_log_undo(Vm *vm, size_t first);
/* Hands the entries from `first` on to the outer scope, whose own begin at `outer_first`. */
void slot_log_keep(Vm *vm, size_t first, size_t outer_first, uint32_t outer_stamp);
void slot_log_clear(SlotLog *log);
void slot_log_trace(SlotLog *log, Tracer *tracer);

/* What a slot held before the transaction. `before` is undo's first copy of the object. */
Value slot_held_before(const Vm *vm, const Object *before, size_t index);

/* For a commit: some neighbouring slots of undo's copy, which the object may no longer have as they were.
 * Slots that the object has gained are in no group.
 *
 *     for (SlotGroup group = slot_group_first(vm, now, before); group.count; slot_group_next(&group)) */
typedef struct {
    size_t first, count;
    const Value *held; /* from slot `first` on */
    uint32_t marks;
    /* Private. With no `saved`, every group is visited. */
    const Object *before;
    const SavedGroup *saved, *saved_end;
} SlotGroup;

void slot_group_start_wide(Vm *vm, const Object *now, SlotGroup *group);
void slot_group_advance(SlotGroup *group);

static inline SlotGroup slot_group_first(Vm *vm, const Object *now, const Object *before) {
    size_t count = before->shape->count;
    SlotGroup group = {.count = count < INLINE_MARKS ? count : INLINE_MARKS,
                       .held = object_slots(before),
                       .marks = before->marks,
                       .before = before};
    if (UNLIKELY(object_is_wide(before))) slot_group_start_wide(vm, now, &group);
    return group;
}

static inline void slot_group_next(SlotGroup *group) {
    if (LIKELY(group->count < INLINE_MARKS))
        group->count = 0;
    else
        slot_group_advance(group);
}

#endif
