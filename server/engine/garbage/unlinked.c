#include "server/engine/garbage/unlinked.h"

#include "core/heap/builtins.h"
#include "core/record/references.h"
#include "store/id_set.h"

static Status collect_lost(const Unlinked *unlinked, Bytes entries, IdSet *lost, Error *error) {
    for (size_t i = 0; i < unlinked->count; i++)
        if (unlinked->items[i] >= FIRST_USER_OID && id_set_add(lost, unlinked->items[i], error))
            return error->status;
    for (CommitEntry entry; commit_next_entry(&entries, &entry);) {
        if (entry.kind != COMMIT_CREATE && entry.kind != COMMIT_CHANGE) continue;
        for (Oid oid; record_next_reference(&entry.payload, &oid);) (void)id_set_remove(lost, oid);
    }
    return STATUS_OK;
}

bool unlinked_outweighs(const Unlinked *unlinked, Store *store, Bytes entries, uint64_t bytes) {
    IdSet lost = {0};
    Error error;
    uint64_t weight = 0;
    bool failed = collect_lost(unlinked, entries, &lost, &error);
    for (size_t i = 0; !failed && i < unlinked->count && weight <= bytes; i++) {
        StoredEntity entity;
        if (id_set_remove(&lost, unlinked->items[i]) &&
            !store_peek(store, unlinked->items[i], &entity, &error))
            weight += entity.record.size;
    }
    id_set_deinit(&lost);
    return weight > bytes;
}
