/* Lets a `get` of settled data be answered while other commits wait for their sync.
 *
 * Any other reply waits for every commit before it. A `get` that runs no Io waits only for the last commit
 * that wrote something it read; it is then ordered before the rest, which it cannot tell from being after
 * them. */
#ifndef SERVER_ENGINE_SETTLED_H
#define SERVER_ENGINE_SETTLED_H

#include "core/heap/vm.h"

enum { SETTLED_BUCKETS = 2048 };

/* All zeros but for settled_reset. Ids that share a bucket only make a reply wait longer. */
typedef struct {
    Observer on_read;
    uint64_t needed; /* by the reads since settled_observe */
    /* No entity from this id on is known to be durable; nothing reports their creation as a write. */
    Oid fresh_oid;
    /* Once this commit is durable, so is every entity below this id. */
    uint64_t mark_commit;
    Oid mark_oid;
    uint64_t written_at[SETTLED_BUCKETS];
} Settled;

/* For a VM all of whose commits are durable. */
void settled_reset(Settled *settled, const Vm *vm);

static inline void settled_note_write(Settled *settled, Oid oid, uint64_t commit) {
    settled->written_at[oid % SETTLED_BUCKETS] = commit;
}

/* Call it between transactions, once a turn. */
void settled_advance(Settled *settled, Oid next_oid, uint64_t run, uint64_t durable);

/* Has `needed` follow the open transaction's reads. The evaluator's caches would hide some, so it means
 * nothing if Io runs. It may be above the last commit. */
void settled_observe(Settled *settled, Vm *vm);

#endif
