#include "server/engine/garbage/unlinked.h"

#include "core/heap/builtins.h"
#include "core/record/references.h"
#include "store/id_set.h"

static bool is_piece(Store *store, Oid oid) {
    StoredEntity entity;
    Error error;
    return !store_peek(store, oid, &entity, &error) && kind_is_piece(record_kind(entity.record));
}

static Status collect_lost(const Unlinked *unlinked, Store *store, Bytes entries, IdSet *lost, Error *error) {
    for (size_t i = 0; i < unlinked->count; i++)
        if (unlinked->items[i] >= FIRST_USER_OID && id_set_add(lost, unlinked->items[i], error))
            return error->status;
    for (CommitEntry entry; commit_next_entry(&entries, &entry);) {
        if (entry.kind != COMMIT_CREATE && entry.kind != COMMIT_CHANGE) continue;
        /* A part that leaves its collection is emptied, and that change has been counted already. */
        if (id_set_has(lost, entry.oid) && is_piece(store, entry.oid)) (void)id_set_remove(lost, entry.oid);
        for (Oid oid; record_next_reference(&entry.payload, &oid);) (void)id_set_remove(lost, oid);
    }
    return STATUS_OK;
}

bool unlinked_outweighs(const Unlinked *unlinked, Store *store, Bytes entries, uint64_t bytes) {
    IdSet lost = {0};
    Error error;
    uint64_t weight = 0;
    bool failed = collect_lost(unlinked, store, entries, &lost, &error);
    for (size_t i = 0; !failed && i < unlinked->count && weight <= bytes; i++) {
        StoredEntity entity;
        if (id_set_remove(&lost, unlinked->items[i]) &&
            !store_peek(store, unlinked->items[i], &entity, &error))
            weight += entity.record.size;
    }
    id_set_deinit(&lost);
    return weight > bytes;
}
