#include "server/engine/tools/reach.h"

#include "core/record/references.h"
#include "protocol/wire.h"
#include "server/engine/garbage/garbage.h"

static bool is_over(const Reach *reach) {
    return reach->is_found || reach->failure.status;
}

static void enqueue(Reach *reach, Oid oid, size_t from) {
    if (is_over(reach) || id_set_has(&reach->seen, oid)) return;
    if (id_set_add(&reach->seen, oid, &reach->failure)) return;
    if (array_append(&reach->visits, (Visit){oid, from}))
        reach->is_found = oid == reach->target;
    else
        store_out_of_memory(&reach->failure);
}

static void search_queued(Reach *reach) {
    for (size_t at = reach->kinds.count; !is_over(reach) && at < reach->visits.count; at++) {
        Bytes record = {0};
        Error ignored;
        full_scan_safepoint(reach->scan);
        if (full_scan_record(reach->scan, reach->visits.items[at].oid, &record, &ignored))
            record = (Bytes){0};
        if (!array_append(&reach->kinds, (uint8_t)record_kind(record))) store_out_of_memory(&reach->failure);
        for (Oid oid; record.size > 0 && record_next_reference(&record, &oid);)
            if (oid >= FIRST_USER_OID) enqueue(reach, oid, at);
    }
}

static bool enqueue_kept_result(void *reach, Bytes key, Bytes value) {
    for (Oid oid; wire_next_reference(&value, &oid);) enqueue(reach, oid, FROM_KEPT_RESULT);
    return !is_over(reach);
}

Status reach_search(Reach *reach, Error *error) {
    if (reach->target && reach->target <= BUILTIN_COUNT) enqueue(reach, reach->target, FROM_BUILTINS);
    for (Oid root = 1; root <= BUILTIN_COUNT; root++) {
        enqueue(reach, root, FROM_BUILTINS);
        search_queued(reach);
    }
    if (!is_over(reach) && snapshot_system_scan(reach->scan->snapshot, bytes_of(""), bytes_of(""),
                                                enqueue_kept_result, reach, error))
        return error->status;
    search_queued(reach);
    return reach->failure.status ? store_out_of_memory(error) : STATUS_OK;
}
