/* What a commit lets go of. A full database admits a commit that adds a little, if it unlinks more. */
#ifndef SERVER_ENGINE_GARBAGE_UNLINKED_H
#define SERVER_ENGINE_GARBAGE_UNLINKED_H

#include "core/base/array.h"
#include "store/store.h"

/* The ids that the commit's changes have taken out of records. */
typedef ARRAY_OF(Oid) Unlinked;

/* An id that is left out only makes the commit count as less of a deletion. */
static inline void unlinked_add(Unlinked *unlinked, Oid oid) {
    enum { UNLINKED_MAX = 1 << 18 };
    if (unlinked->count < UNLINKED_MAX && array_reserve(unlinked, 1))
        unlinked->items[unlinked->count++] = oid;
}

/* Whether the records of the unlinked entities take more than `bytes`. Those that the commit's `entries` link
 * again do not count. Whether something else still holds them is not known. */
bool unlinked_outweighs(const Unlinked *unlinked, Store *store, Bytes entries, uint64_t bytes);

#endif
