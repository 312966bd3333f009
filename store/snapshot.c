#include "store/internal.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

struct Snapshot {
    Store *store;
    Snapshot *next;
    uint64_t commit;
    View view;
    IdSet logged; /* the ids in the memtable */
    CommitTotals totals;
    atomic_bool is_loaded; /* once the log is read into `view`, its segments may be released */
};

Status snapshot_new(Store *store, Snapshot **out, Error *error) {
    if (store_is_broken(store)) return error_set(error, ERR_STORAGE, "%s", store->broken.message);
    Snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot) return store_out_of_memory(error);
    *snapshot = (Snapshot){
        .store = store,
        .next = store->snapshots,
        .commit = store->log.durable,
        .view = {.table = {.nodes.disk = store->disk, .least_generation = store->state.generation}}};
    store->snapshots = snapshot;
    if (table_begin_read(&snapshot->view.table, error)) {
        snapshot_free(snapshot);
        return error->status;
    }
    if (snapshot->view.table.state.newest > snapshot->commit && !store->options.salvages) {
        snapshot_free(snapshot);
        return error_set(error, ERR_STORAGE,
                         "%s/" TABLE_NAME " is ahead of its log; was it changed while in use?",
                         store->disk->path);
    }
    *out = snapshot;
    return STATUS_OK;
}

void snapshot_free(Snapshot *snapshot) {
    if (!snapshot) return;
    Snapshot **link = &snapshot->store->snapshots;
    while (*link != snapshot) link = &(*link)->next;
    *link = snapshot->next;
    view_deinit(&snapshot->view);
    id_set_deinit(&snapshot->logged);
    free(snapshot);
}

Status snapshot_adopt(Snapshot *snapshot, Error *error) {
    return disk_reopen(snapshot->view.table.nodes.disk, error);
}

TableRead *snapshots_oldest_read(const Store *store) {
    const Snapshot *oldest = store->snapshots;
    while (oldest && oldest->next) oldest = oldest->next;
    return oldest ? oldest->view.table.nodes.table_read : NULL;
}

uint64_t snapshots_lowest_segment(const Store *store, uint64_t segment) {
    for (const Snapshot *snapshot = store->snapshots; snapshot; snapshot = snapshot->next)
        if (!atomic_load(&snapshot->is_loaded) && snapshot->view.table.state.position.segment < segment)
            segment = snapshot->view.table.state.position.segment;
    return segment;
}

static Status file_commit(void *context, const Commit *commit, Error *error) {
    Snapshot *snapshot = context;
    CommitEntry entry;
    totals_add(&snapshot->totals, commit, NULL);
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);) {
        totals_add(&snapshot->totals, commit, &entry);
        if (entry.kind == COMMIT_NOTE) continue;
        if (memtable_add(&snapshot->view.memtables[MEMTABLE_ACTIVE], commit->number, &entry, error) ||
            (entry.oid && id_set_add(&snapshot->logged, entry.oid, error)))
            return error->status;
    }
    return STATUS_OK;
}

static Status read_log(Snapshot *snapshot, Error *error) {
    SegmentReader reader = {.disk = snapshot->view.table.nodes.disk,
                            .identity = snapshot->view.table.state.identity,
                            .window_bytes = LOG_REPLAY_WINDOW};
    snapshot->totals = snapshot->view.table.state.checkpoint;
    Status status = log_replay(&reader, snapshot->view.table.state.position, snapshot->totals.commit,
                               snapshot->commit, file_commit, snapshot, error);
    segment_reader_deinit(&reader);
    if (!status) status = id_set_freeze(&snapshot->logged, error);
    if (status) {
        memtable_deinit(&snapshot->view.memtables[MEMTABLE_ACTIVE]);
        id_set_deinit(&snapshot->logged);
    }
    return status;
}

Status snapshot_load(Snapshot *snapshot, SnapshotInfo *out, Error *error) {
    if (!atomic_load(&snapshot->is_loaded) && read_log(snapshot, error)) return error->status;
    atomic_store(&snapshot->is_loaded, true);
    *out = (SnapshotInfo){.commit = snapshot->commit,
                          .next_oid = snapshot->totals.next_oid,
                          .entities = snapshot->totals.entities};
    memcpy(out->identity, snapshot->view.table.state.identity.bytes, sizeof out->identity);
    return STATUS_OK;
}

Status snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error) {
    assert(snapshot->is_loaded);
    return view_get(&snapshot->view, oid, out, NULL, error);
}

size_t snapshot_read_in_place(Snapshot *snapshot, const Oid *ids, size_t count, RawRecord *records) {
    assert(snapshot->is_loaded);
    return view_read_in_place(&snapshot->view, ids, count, records);
}

Status snapshot_next_span(Snapshot *snapshot, Oid after, IdSpan *out, Error *error) {
    assert(snapshot->is_loaded);
    do {
        Oid logged = id_set_next(&snapshot->logged, after);
        if (table_next(&snapshot->view.table, after, out, error)) return error->status;
        if (logged && (!out->first || logged <= out->first))
            *out = (IdSpan){logged, logged};
        else if (logged && logged <= out->last)
            out->last = logged - 1;
        after = out->first;
    } while (after && view_is_freed(&snapshot->view, after));
    return STATUS_OK;
}

Status snapshot_next(Snapshot *snapshot, Oid *oid, Error *error) {
    IdSpan span;
    if (snapshot_next_span(snapshot, *oid, &span, error)) return error->status;
    *oid = span.last;
    if (span.first == span.last) return STATUS_OK;
    return error_set(error, ERR_STORAGE,
                     "the records of objects %" PRIu64 " to %" PRIu64
                     " are damaged; run `slotdb check`, and restore a backup",
                     span.first, span.last);
}

SnapshotHealth snapshot_health(const Snapshot *snapshot) {
    const TreeReader *nodes = &snapshot->view.table.nodes;
    Disk *disk = nodes->disk;
    return (SnapshotHealth){disk->has_broken_page, nodes->corrections > 0,
                            disk->has_bad_header && nodes->table_read &&
                                disk->has_bad_header(disk, nodes->table_read)};
}

Status snapshot_system_scan(Snapshot *snapshot, Bytes prefix, Bytes after, SystemVisitor *visit,
                            void *context, Error *error) {
    assert(snapshot->is_loaded);
    return view_system_scan(&snapshot->view, prefix, after, visit, context, error);
}
