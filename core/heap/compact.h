/* Emptying pages that hold a few texts among many holes.
 *
 * The texts that a transaction stores lie between its temporary ones, so their pages end up partly free. A
 * text has no identity, so a stored object may as well hold a copy. The next cycle then frees the original,
 * unless something else holds it. Call these between transactions. */
#ifndef CORE_HEAP_COMPACT_H
#define CORE_HEAP_COMPACT_H

#include "core/heap/pages.h"

/* While the collector is idle: begins, if enough pages can be freed. */
bool compaction_begin(Vm *vm);
/* Looks through about `work` bytes of the heap. False once it has ended. */
bool compaction_step(Vm *vm, int64_t work);
/* Ends it early, as must happen before a cycle starts. */
void compaction_end(Heap *heap);

#endif
