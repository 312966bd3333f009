#include "core/heap/slot_log.h"

#include <stdlib.h>

#include "core/heap/undo.h"

enum { KEPT_GROUPS = 1024 };

#define NO_ENTRY SIZE_MAX

/* Where an array notes the latest entry for one of its groups. The note outlives the entry. */
static Value *entry_note(Values *array, size_t capacity, size_t number) {
    return &array->items[capacity + slot_mark_words(capacity) + number];
}

static size_t latest_entry(const SlotLog *log, const Object *object, size_t number) {
    Values *array = object_slot_array(object);
    Value note = *entry_note(array, object->capacity, number);
    size_t at = value_is_fixnum(note) ? (size_t)fixnum_of(note) : NO_ENTRY;
    bool is_current = at < log->groups.count && log->groups.items[at].array == array &&
                      log->groups.items[at].number == number;
    return is_current ? at : NO_ENTRY;
}

static void note_entry(const SavedGroup *saved, size_t at) {
    *entry_note(saved->array, saved->capacity, saved->number) =
        at == NO_ENTRY ? VALUE_NIL : value_fixnum((int64_t)at);
}

static size_t slots_in_group(size_t slot_count, size_t number) {
    size_t first = number * INLINE_MARKS, left = slot_count > first ? slot_count - first : 0;
    return left < INLINE_MARKS ? left : INLINE_MARKS;
}

void slot_log_save(Vm *vm, const Object *object, size_t index) {
    if (vm->stamp == LOADING_STAMP) return;
    Transaction *transaction = vm->transaction;
    SlotLog *log = &transaction->slot_log;
    const Scope *scope = &transaction->scopes.items[transaction->scopes.count - 1];
    Values *array = object_slot_array(object);
    size_t number = index / INLINE_MARKS, older = latest_entry(log, object, number);
    if (array->cell.stamp >= scope->start || (older != NO_ENTRY && older >= scope->group_count)) return;
    SavedGroup saved = {.array = array,
                        .capacity = object->capacity,
                        .number = (uint32_t)number,
                        .marks = object_group_marks(object, number),
                        .older = older};
    memcpy(saved.slots, object_slots(object) + number * INLINE_MARKS,
           slots_in_group(object->capacity, number) * sizeof(Value));
    note_entry(&saved, log->groups.count);
    vm_array_append(&log->groups, saved);
    log->is_sorted = false;
}

/* The marks of the first group are in the object's own cell, which undo copies. */
static void put_back(Vm *vm, const SavedGroup *saved) {
    Value *items = saved->array->items;
    collector_scan(vm, &saved->array->cell);
    memcpy(items + (size_t)saved->number * INLINE_MARKS, saved->slots,
           slots_in_group(saved->capacity, saved->number) * sizeof(Value));
    if (saved->number > 0) items[saved->capacity + saved->number - 1] = value_fixnum(saved->marks);
}

void slot_log_undo(Vm *vm, size_t first) {
    SlotLog *log = &vm->transaction->slot_log;
    while (log->groups.count > first) {
        const SavedGroup *saved = &log->groups.items[--log->groups.count];
        put_back(vm, saved);
        note_entry(saved, saved->older);
    }
}

void slot_log_keep(Vm *vm, size_t first, size_t outer_first, uint32_t outer_stamp) {
    SlotLog *log = &vm->transaction->slot_log;
    size_t kept = first;
    for (size_t at = first; at < log->groups.count; at++) {
        const SavedGroup *saved = &log->groups.items[at];
        bool is_needless = saved->array->cell.stamp >= outer_stamp ||
                           (saved->older != NO_ENTRY && saved->older >= outer_first);
        note_entry(saved, is_needless ? saved->older : kept);
        if (!is_needless) log->groups.items[kept++] = *saved;
    }
    log->groups.count = kept;
}

void slot_log_clear(SlotLog *log) {
    log->groups.count = 0;
    if (log->groups.capacity > KEPT_GROUPS) array_deinit(&log->groups);
}

void slot_log_trace(SlotLog *log, Tracer *tracer) {
    for (size_t at = 0; at < log->groups.count; at++) {
        SavedGroup *saved = &log->groups.items[at];
        tracer->cache(tracer, saved->array);
        for (size_t i = 0; i < INLINE_MARKS; i++)
            if (saved->slots[i]) tracer->value(tracer, &saved->slots[i]);
    }
}

Value slot_held_before(const Vm *vm, const Object *before, size_t index) {
    const SlotLog *log = &vm->transaction->slot_log;
    size_t at = object_is_wide(before) ? latest_entry(log, before, index / INLINE_MARKS) : NO_ENTRY;
    if (at == NO_ENTRY) return object_slots(before)[index];
    while (log->groups.items[at].older != NO_ENTRY) at = log->groups.items[at].older;
    return log->groups.items[at].slots[index % INLINE_MARKS];
}

/* ---- For the commit ---- */

static int by_array_and_number(const void *left_group, const void *right_group) {
    const SavedGroup *left = left_group, *right = right_group;
    if (left->array != right->array) return cell_value(left->array) < cell_value(right->array) ? -1 : 1;
    return (left->number > right->number) - (left->number < right->number);
}

/* With one scope left, each group has at most one entry, so their order does not matter to undo. */
static void sort(Transaction *transaction) {
    SlotLog *log = &transaction->slot_log;
    assert(transaction->scopes.count == 1);
    qsort(log->groups.items, log->groups.count, sizeof(SavedGroup), by_array_and_number);
    for (size_t at = 0; at < log->groups.count; at++) note_entry(&log->groups.items[at], at);
    log->is_sorted = true;
}

static void enter_saved_group(SlotGroup *group) {
    const SavedGroup *saved = group->saved;
    group->first = (size_t)saved->number * INLINE_MARKS;
    group->count = slots_in_group(group->before->shape->count, saved->number);
    group->held = saved->slots;
    if (saved->number > 0) group->marks = saved->marks;
}

void slot_group_start_wide(Vm *vm, const Object *now, SlotGroup *group) {
    const SlotLog *log = &vm->transaction->slot_log;
    const Object *before = group->before;
    /* An array from start-up is never changed in place, so it has no entries. */
    if (latest_entry(log, before, 0) == NO_ENTRY) return;
    if (!log->is_sorted) sort(vm->transaction);
    const SavedGroup *first = &log->groups.items[latest_entry(log, before, 0)], *end = first;
    while (end < log->groups.items + log->groups.count && end->array == first->array) end++;
    if (object_slots(now) == object_slots(before)) {
        group->saved = first;
        group->saved_end = end;
        enter_saved_group(group);
        return;
    }
    /* The object has moved to another array, at the cost of its width. The old array is undo's alone now. */
    for (; first < end; first++) put_back(vm, first);
}

void slot_group_advance(SlotGroup *group) {
    if (group->saved) {
        group->count = 0;
        if (++group->saved < group->saved_end) enter_saved_group(group);
        return;
    }
    size_t number = group->first / INLINE_MARKS + 1;
    group->first += INLINE_MARKS;
    group->count = slots_in_group(group->before->shape->count, number);
    group->held += INLINE_MARKS;
    if (group->count > 0) group->marks = object_group_marks(group->before, number);
}
