/* Whether a read should load an entity, or take what it needs from the record.
 *
 * In a full cache each load evicts something, and most of what is loaded is not read again before its own
 * turn comes. So an entity is then admitted only once it is asked for twice within a short while. */
#ifndef CORE_HEAP_ADMISSION_H
#define CORE_HEAP_ADMISSION_H

#include "core/heap/tables.h"

/* Eviction aims at three quarters of the cache, and may go further. The room that it has just made is kept
 * for what must be loaded. */
static inline bool cache_is_full(const Vm *vm) {
    size_t bytes = vm->stats.bytes, cache = vm->options.cache_bytes;
    if (LIKELY(bytes < cache / 2)) return vm->options.stress;
    return bytes >= cache / 4 * 3 || vm->heap->evict_share > 0;
}

/* For a full cache. True if `held` is the id of an entity that is not in memory, and should stay so. */
static inline bool cache_turns_away(Vm *vm, Value held) {
    Oid oid = value_id(held);
    if (!value_is_id(held) || resident_peek(vm->tables, oid)) return false;
    uint32_t *last = &vm->tables->turned_away[hash_word(oid) % COUNT_OF(vm->tables->turned_away)];
    bool is_new = *last != (uint32_t)oid;
    *last = is_new ? (uint32_t)oid : 0;
    return is_new;
}

#endif
