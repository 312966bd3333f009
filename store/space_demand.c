/* What a commit asks for: how much room, and how much of the reserve. */
#include "store/internal.h"

#include <sys/param.h>

enum {
    RECORD_OVERHEAD_BYTES = 16, /* a row's id, stamp, size and checksum, and its share of the leaf's head */
    PAGE_FILL_FACTOR = 2,       /* a leaf may be only half full */
};

static void demand_bytes(Demand *demand, uint64_t size) {
    if (LIKELY(size <= DISK_BLOCK)) {
        demand->bytes += PAGE_FILL_FACTOR * size;
        return;
    }
    size += DISK_BLOCK;
    demand->bytes += size;
    demand->large_bytes += size;
    demand->largest_bytes = MAX(demand->largest_bytes, size);
}

Demand demand_sum(Demand left, Demand right) {
    return (Demand){left.bytes + right.bytes, left.split_bytes + right.split_bytes,
                    left.large_bytes + right.large_bytes, MAX(left.largest_bytes, right.largest_bytes)};
}

static void demand_entry(Demand *demand, CommitEntryKind kind, Bytes key, Bytes payload) {
    if (payload.size > 0 && (kind == COMMIT_CREATE || kind == COMMIT_WHOLE || kind == COMMIT_SYSTEM))
        demand_bytes(demand, RECORD_OVERHEAD_BYTES + key.size + payload.size);
}

void space_note_entry(CommitEffect *effect, CommitEntryKind kind, Bytes key, Bytes payload) {
    demand_entry(&effect->demand, kind, key, payload);
    if (kind == COMMIT_CREATE || kind == COMMIT_WHOLE) effect->growth += (int64_t)payload.size;
    if (kind == COMMIT_FREE || (kind == COMMIT_SYSTEM && payload.size == 0)) effect->drops_something = true;
}

void space_note_logged(StoreSpace *space, const CommitEntry *entry) {
    demand_entry(&space->unswept, entry->kind, entry->key, entry->payload);
    if (entry->kind == COMMIT_CHANGE) space->unswept.split_bytes += entry->payload.size;
    space->allowance_bytes = 0;
}

void store_note_resize(Store *store, Oid oid, const Resize *resize) {
    CommitEffect *effect = &store->effect;
    effect->growth += resize->growth;
    effect->drops_something |= resize->clears_slot;
    if (UNLIKELY(resize->copied_bytes > DISK_BLOCK)) demand_bytes(&effect->demand, resize->copied_bytes);
    if (resize->growth <= 0) return;
    demand_bytes(&effect->demand, (uint64_t)resize->growth);
    bool is_in_other_leaf = (oid ^ effect->last_grown) >> store->space.leaf_id_bits != 0;
    if (is_in_other_leaf && !id_set_has(&store->dirty, oid)) effect->demand.split_bytes += DISK_BLOCK;
    effect->last_grown = oid;
}

void store_note_collection(Store *store) {
    store->effect.is_collection = true;
}

void store_note_keyed(Store *store) {
    store->effect.is_keyed = true;
}

Claim demand_claim(Store *store) {
    const CommitEffect *effect = &store->effect;
    if (effect->is_collection) return CLAIM_FREEING;
    if (effect->growth < 0 || (effect->growth == 0 && effect->drops_something)) {
        if (effect->is_keyed) return CLAIM_KEYED;
        return effect->demand.large_bytes > 0 ? CLAIM_MIXED : CLAIM_FREEING;
    }
    Bytes entries = bytes_after(byte_buffer_bytes(&store->draft), COMMIT_HEADER_SIZE);
    if (!store->heap.lets_go || !store->heap.lets_go(store->heap.context, entries, (uint64_t)effect->growth))
        return CLAIM_GROWING;
    return CLAIM_MIXED;
}
