/* Fetching what lookups that are about to run will need, into the processor's cache.
 *
 * A lookup among millions of entries is a chain of cache misses, each waiting for the one before. Many
 * lookups taken a link at a time wait together. This changes, loads and reports nothing, so a wrong guess
 * costs only its time. */
#ifndef CORE_TYPES_TREE_PREFETCH_H
#define CORE_TYPES_TREE_PREFETCH_H

#include "core/types/tree/node.h"

/* The entity `oid`, and if `key` is not empty, the value under that key in it. */
typedef struct {
    Oid oid;
    Bytes key; /* encoded, and shorter than NODE_LONG_KEY */
    /* These start as zeros. */
    const Node *node;
    unsigned index, stage;
} Prefetch;

/* Afterwards they are in any order. Each `oid` is the id that was reached, and has a `key` still only if the
 * lookup stopped short of a value, as at a part that is not in memory. */
void prefetch_together(const Vm *vm, Prefetch *wanted, size_t count);

#endif
