/* The memory budget of a transaction. Three things are held against it:
 *
 *   - What the transaction has made and still holds: cells, undo's copies, their entries in the heap's
 * tables, the transaction's lists, and frames. Most of what it allocates is garbage, so only a collection can
 * tell.
 *   - The whole heap, which stored objects fill if the transaction holds on to all that it loads. It may stay
 *     one budget above the cache's size, or above its size at the start if unswept objects made that more.
 *   - The commit record (core/record/commit.c). */
#ifndef CORE_HEAP_BUDGET_H
#define CORE_HEAP_BUDGET_H

#include "core/base/reserve.h"
#include "core/heap/undo.h"

enum { CEILING_SLACK_BYTES = 16 << 20 };

static inline void budget_start(Vm *vm) {
    Heap *heap = vm->heap;
    size_t base = vm->stats.bytes > vm->options.cache_bytes ? vm->stats.bytes : vm->options.cache_bytes;
    heap->made_from = heap->allocated;
    heap->made_limit = vm->options.memory_bytes;
    if (__builtin_add_overflow(base, heap->made_limit + CEILING_SLACK_BYTES, &heap->ceiling))
        heap->ceiling = SIZE_MAX;
    heap->measure_at = heap->ceiling;
}

static inline void budget_lift(Heap *heap) {
    heap->made_limit = heap->measure_at = SIZE_MAX / 4;
}

/* About what a symbol or a shape takes in its weak table, which is between a quarter and half full. */
static inline size_t budget_table_share(const Cell *cell) {
    return cell->tag == TAG_SHAPE || (cell->flags & CELL_SYMBOL) ? 3 * sizeof(WeakEntry) : 0;
}

/* Between the evaluator's steps: if the first gives true, the second collects, and faults if it must. */
bool budget_may_be_spent(const Vm *vm);
void budget_enforce(Vm *vm);

/* The collector cannot run inside a primitive, so garbage may take one past the budget. This faults at twice
 * the budget. */
void budget_check_overshoot(Vm *vm);

/* The commit record is over the budget, or the system has no memory for it. */
void budget_fault_for_record(Vm *vm);

/* ---- When the system refuses memory (vm_out_of_memory) ---- */

/* For a caller that can do without the memory. Faults with `budget`, and gives VALUE_RAISED. */
Value budget_fault_for_refusal(Vm *vm);

/* Since the open transaction began. Its failure then says nothing about its code. */
bool budget_has_met_refusal(const Vm *vm);

void budget_note_refusal(Vm *vm);
void budget_recover(Vm *vm);

/* Faults the open transaction if that has happened since the last call. */
static inline void budget_check_refusal(Vm *vm) {
    if (UNLIKELY(atomic_load_explicit(&reserve_releases, memory_order_relaxed) != vm->heap->reserve_releases))
        budget_note_refusal(vm);
}

/* Between transactions: if it has happened, empties the cache and takes the reserve again. */
static inline void budget_recover_if_refused(Vm *vm) {
    budget_check_refusal(vm);
    if (UNLIKELY(vm->heap->was_refused)) budget_recover(vm);
}

#endif
