/* Passes over memory of a size that users control. They cannot stop half way, so they spend no budget, but
 * between pieces they let the host answer `ping`, `stats` and `cancel`. */
#ifndef CORE_HEAP_BULK_H
#define CORE_HEAP_BULK_H

#include "core/heap/vm.h"

enum { BULK_PIECE_BYTES = 1 << 20 };

/* Runs the poll hook, which may fault the transaction, and touches no cell. */
void bulk_give_way(Vm *vm);

void bulk_copy_slowly(Vm *vm, char *to, const char *from, size_t size);
size_t bulk_utf8_length_slowly(Vm *vm, Bytes text);

/* As memmove. */
static inline void bulk_copy(Vm *vm, void *to, const void *from, size_t size) {
    if (LIKELY(size <= BULK_PIECE_BYTES))
        memmove(to, from, size);
    else
        bulk_copy_slowly(vm, to, from, size);
}

static inline size_t bulk_utf8_length(Vm *vm, Bytes text) {
    return LIKELY(text.size <= BULK_PIECE_BYTES) ? utf8_length(text) : bulk_utf8_length_slowly(vm, text);
}

static inline void bulk_fill_with_nil(Vm *vm, Value *items, size_t count) {
    enum { PIECE = BULK_PIECE_BYTES / sizeof *items };
    for (; UNLIKELY(count > PIECE); items += PIECE, count -= PIECE, bulk_give_way(vm))
        for (size_t i = 0; i < PIECE; i++) items[i] = VALUE_NIL;
    for (size_t i = 0; i < count; i++) items[i] = VALUE_NIL;
}

bool bulk_is_utf8_slowly(Vm *vm, Bytes bytes);

static inline bool bulk_is_utf8(Vm *vm, Bytes bytes) {
    return LIKELY(bytes.size <= BULK_PIECE_BYTES) ? bytes_are_utf8(bytes) : bulk_is_utf8_slowly(vm, bytes);
}

void bulk_zero(Vm *vm, char *to, size_t size);

#endif
