#include "core/heap/budget.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORTH_ASKING_BYTES = 1 << 20 };

static void fault_for_memory(Vm *vm) {
    vm_fault(vm, ERR_BUDGET,
             "the transaction needs more than its %zu MiB of memory; change many rows with spawnEach, or "
             "split the work",
             vm->options.memory_bytes >> 20);
}

Value budget_fault_for_refusal(Vm *vm) {
    heap_note_shortage(vm);
    return vm_fault(vm, ERR_BUDGET, "the system has no more memory for the transaction; split the work");
}

void budget_fault_for_record(Vm *vm) {
    const ByteBuffer *entry = &vm->transaction->entry;
    if (entry->failed && entry->was_refused) budget_fault_for_refusal(vm);
    vm_fault(vm, ERR_BUDGET,
             "the transaction's changes need more than its %zu MiB of memory to be logged; change many rows "
             "with spawnEach, or split the work",
             vm->options.memory_bytes >> 20);
}

bool heap_can_allocate(Vm *vm, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > vm->options.memory_bytes)
        fault_for_memory(vm);
    else if (UNLIKELY(bytes >= WORTH_ASKING_BYTES) && !reserve_covers(bytes))
        budget_fault_for_refusal(vm);
    return !vm_faulted(vm);
}

/* What the transaction holds outside the heap. */
static size_t side_bytes(const Vm *vm) {
    const Transaction *transaction = vm->transaction;
    size_t values = transaction->saved.count + transaction->notes.count + transaction->sealed.count +
                    transaction->published.count + vm->held.count;
    return values * sizeof(Value) + transaction->scopes.count * sizeof(Scope) +
           transaction->slot_log.groups.count * sizeof(SavedGroup) + evaluator_stack_bytes(vm);
}

bool budget_may_be_spent(const Vm *vm) {
    const Heap *heap = vm->heap;
    return heap_made_bytes(heap) + side_bytes(vm) > heap->made_limit || vm->stats.bytes > heap->measure_at;
}

static size_t at_least(size_t least, size_t size) {
    return size > least ? size : least;
}

void budget_enforce(Vm *vm) {
    Heap *heap = vm->heap;
    size_t budget = vm->options.memory_bytes;
    collector_collect(vm, false);
    if (vm->stats.bytes > heap->ceiling && vm->host.load) collector_collect(vm, true);
    size_t held = heap->surviving_made + side_bytes(vm);
    if (held > budget || vm->stats.bytes > heap->ceiling) fault_for_memory(vm);
    /* A transaction that stays close to a limit must not collect at every step. */
    heap->made_limit = at_least(budget, held + budget / 8);
    heap->measure_at = at_least(heap->ceiling, vm->stats.bytes + budget / 8);
}

void budget_check_overshoot(Vm *vm) {
    const Heap *heap = vm->heap;
    size_t bytes = vm->stats.bytes;
    if (heap_made_bytes(heap) / 2 > heap->made_limit ||
        (bytes > heap->measure_at && bytes - heap->measure_at > vm->options.memory_bytes))
        fault_for_memory(vm);
    budget_check_refusal(vm);
}

/* ---- When the system refuses memory ---- */

void vm_out_of_memory(size_t size) {
    if (reserve_release()) return;
    (void)fprintf(stderr,
                  "slotdb: the system refused %zu bytes of memory; lower --cache and --budget-memory, or "
                  "raise its limit\n",
                  size);
    quick_exit(EXIT_FAILURE);
}

void *vm_reallocate(void *memory, size_t size) {
    void *grown;
    while ((grown = realloc(memory, size ? size : 1)) == NULL) vm_out_of_memory(size);
    return grown;
}

void budget_note_refusal(Vm *vm) {
    vm->heap->reserve_releases = reserve_releases;
    vm->heap->was_refused = true;
    if (vm->transaction->scopes.count > 0) budget_fault_for_refusal(vm);
}

void heap_note_shortage(Vm *vm) {
    vm->heap->was_refused = true;
}

bool budget_has_met_refusal(const Vm *vm) {
    return vm->heap->was_refused;
}

void budget_recover(Vm *vm) {
    vm->heap->was_refused = false;
    collector_collect(vm, vm->host.load != NULL);
    heap_return_spare_pages(vm->heap);
    (void)malloc_trim(0);
    reserve_refill();
}
