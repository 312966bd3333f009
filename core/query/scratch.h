/* Memory for a run's C structs. It lies in a binary Text, which a tuple can hold like any other value. Writes
 * to it pass no barrier, which is safe since a run is never undone in part, nor resumed from a record. */
#ifndef CORE_QUERY_SCRATCH_H
#define CORE_QUERY_SCRATCH_H

#include <stdalign.h>

#include "core/heap/tables.h"

/* Zeroed. */
static inline Value scratch_new(Vm *vm, size_t size) {
    size += alignof(max_align_t);
    Text *text = heap_allocate(vm, TAG_TEXT, TEXT_CELL_BYTES(size));
    text->cell.flags |= TEXT_BINARY;
    text_set_sizes(text, size, size);
    return cell_value(text);
}

static inline void *scratch_memory(Value scratch) {
    char *bytes = ((Text *)value_cell(scratch))->bytes;
    return bytes + (-(uintptr_t)bytes & (alignof(max_align_t) - 1));
}

#endif
