#include "server/engine/host.h"

#include <inttypes.h>

static Status find(HostAdapter *adapter, Oid oid, Error *error) {
    adapter->loading_oid = oid;
    Status status = adapter->source->find(adapter->source, oid, &adapter->loading, error);
    if (status) adapter->loading = (StoredEntity){0};
    if (status && status != ERR_NOT_FOUND) adapter->unread_oid = oid;
    return status;
}

static Status load(void *context, Oid oid, Bytes *record, Error *error) {
    HostAdapter *adapter = context;
    Status status = find(adapter, oid, error);
    *record = adapter->loading.record;
    if (status || record->size > 0) return status;
    if (oid < FIRST_USER_OID) return ERR_NOT_FOUND; /* a built-in that has only changes so far */
    return error_set(error, ERR_STORAGE, "the record of object %" PRIu64 " is missing; run `slotdb check`",
                     oid);
}

static Status load_change(void *context, Oid oid, size_t index, Bytes *change, Error *error) {
    HostAdapter *adapter = context;
    /* Applying the previous change may have loaded another entity. */
    if (UNLIKELY(oid != adapter->loading_oid)) {
        Status status = find(adapter, oid, error);
        if (status) return status;
        for (size_t i = 0; i < index; i++) (void)stored_entity_next_change(&adapter->loading, change);
    }
    if (!stored_entity_next_change(&adapter->loading, change)) *change = (Bytes){0};
    return STATUS_OK;
}

static size_t read_in_place(void *context, const Oid *ids, size_t count, RawRecord *records) {
    RecordSource *source = ((HostAdapter *)context)->source;
    return source->read_in_place(source, ids, count, records);
}

Host host_adapt(HostAdapter *adapter, RecordSource *source, Environment *environment) {
    *adapter = (HostAdapter){.source = source};
    return (Host){.context = adapter,
                  .load = load,
                  .load_change = load_change,
                  .read_in_place = source->read_in_place ? read_in_place : NULL,
                  .environment = environment};
}
