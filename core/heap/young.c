/* Freeing what a small transaction made and did not store, all at once and without tracing. Otherwise the
 * garbage of many small requests costs collections that each visit everything resident.
 *
 * An older cell comes to hold a young one only through the barrier, or as a cache of code, shapes or names.
 * So if the transaction wrote only words into stored slots, and made no code, shape or name, nothing holds
 * its cells.
 */
#include "core/heap/undo.h"

static bool holds_only_what_it_held(const Object *now, const Object *before) {
    if (now->cell.tag > TAG_INSTANCE || !(now->cell.flags & CELL_STORED) || now->shape != before->shape ||
        now->has_slot_array)
        return false;
    for (size_t i = 0; i < now->shape->count; i++)
        if (object_slots(now)[i] != object_slots(before)[i] && value_is_cell(object_slots(now)[i]))
            return false;
    return true;
}

void young_note_changes(Vm *vm) {
    const Transaction *transaction = vm->transaction;
    const Value *saved = transaction->saved.items;
    bool may_be_held = transaction->adopted.count > 0;
    for (size_t at = 0; !may_be_held && at < transaction->saved.count; at += 2)
        may_be_held = !holds_only_what_it_held(value_cell(saved[at]), value_cell(saved[at + 1]));
    if (may_be_held) young_leave_to_collector(vm->heap);
}

static bool needs_collector(const Vm *vm, const Cell *cell) {
    enum {
        KNOWN_ELSEWHERE = CELL_LARGE | CELL_STORED | CELL_BUILTIN | CELL_CACHED | CELL_SHADOW | CELL_SYMBOL
    };
    if (cell->tag == TAG_FREE) return false;
    const CellType *type = vm->types[cell->tag];
    return (cell->flags & KNOWN_ELSEWHERE) || cell->stamp <= LOADING_STAMP || cell->tag == TAG_SHAPE ||
           cell->tag == TAG_SLOT_TABLE || cell->tag == TAG_CODE || (type && type->finalize);
}

void young_release(Vm *vm) {
    Heap *heap = vm->heap;
    size_t count = heap->young_count;
    if (count > MOST_YOUNG_CELLS) return;
    for (size_t i = 0; i < count; i++)
        if (needs_collector(vm, heap->young[i])) return;
    size_t bytes = vm->stats.bytes;
    /* A cell that was freed early and reused is listed twice. Freeing backwards makes the next transaction
     * get the same cells in the same order.
     */
    while (count-- > 0)
        if (heap->young[count]->tag != TAG_FREE)
            heap_release(vm, page_of(heap->young[count]), heap->young[count]);
    size_t freed = bytes - vm->stats.bytes, owed = heap->allocated - heap->paid_until;
    heap->paid_until += freed < owed ? freed : owed;
}
