#include "store/internal.h"

#include <assert.h>
#include <stdlib.h>

struct StorePin {
    Store *store;
    StorePin *next;
    TableState state; /* of the snapshot */
    uint64_t commit;
    View view;
    IdSet logged; /* the ids in the backlog */
    Tally tally;
    atomic_bool is_loaded; /* from then on it needs no segment */
};

Status store_pin_new(Store *store, StorePin **out, Error *error) {
    if (store_is_broken(store)) return error_set(error, ERR_STORAGE, "%s", store->broken.message);
    StorePin *pin = malloc(sizeof *pin);
    if (!pin) return store_out_of_memory(error);
    *pin = (StorePin){
        .store = store, .next = store->pins, .commit = store->log.durable, .view = {.disk = store->disk}};
    store->pins = pin;
    if (view_take_snapshot(&pin->view, error) ||
        table_read_state(store->disk, pin->view.snapshot, &pin->state, error)) {
        store_pin_free(pin);
        return error->status;
    }
    assert(pin->state.newest <= pin->commit);
    *out = pin;
    return STATUS_OK;
}

void store_pin_free(StorePin *pin) {
    if (!pin) return;
    StorePin **link = &pin->store->pins;
    while (*link != pin) link = &(*link)->next;
    *link = pin->next;
    view_deinit(&pin->view);
    id_set_deinit(&pin->logged);
    free(pin);
}

Status store_pin_adopt(StorePin *pin, Error *error) {
    return disk_reopen(pin->view.disk, error);
}

uint64_t pins_lowest_segment(const Store *store, uint64_t segment) {
    for (const StorePin *pin = store->pins; pin; pin = pin->next)
        if (!atomic_load(&pin->is_loaded) && pin->state.position.segment < segment)
            segment = pin->state.position.segment;
    return segment;
}

static Status file_commit(void *context, const Commit *commit, Error *error) {
    StorePin *pin = context;
    CommitEntry entry;
    tally_count(&pin->tally, commit, NULL);
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);) {
        tally_count(&pin->tally, commit, &entry);
        if (entry.kind == COMMIT_NOTE) continue;
        if (backlog_add(&pin->view.backlogs[BACKLOG_FRESH], commit->number, &entry, error) ||
            (entry.oid && id_set_add(&pin->logged, entry.oid, error)))
            return error->status;
    }
    return STATUS_OK;
}

static Status read_log(StorePin *pin, Error *error) {
    SegmentReader reader = {
        .disk = pin->view.disk, .identity = pin->state.identity, .window_bytes = LOG_REPLAY_WINDOW};
    pin->tally = pin->state.checkpoint;
    Status status =
        log_replay(&reader, pin->state.position, pin->tally.commit, pin->commit, file_commit, pin, error);
    segment_reader_deinit(&reader);
    if (!status) status = id_set_freeze(&pin->logged, error);
    if (status) {
        backlog_deinit(&pin->view.backlogs[BACKLOG_FRESH]);
        id_set_deinit(&pin->logged);
    }
    return status;
}

Status store_pin_load(StorePin *pin, PinInfo *out, Error *error) {
    if (!atomic_load(&pin->is_loaded) && read_log(pin, error)) return error->status;
    atomic_store(&pin->is_loaded, true);
    *out = (PinInfo){.commit = pin->commit, .next_oid = pin->tally.next_oid, .entities = pin->tally.entities};
    memcpy(out->identity, pin->state.identity.bytes, sizeof out->identity);
    return STATUS_OK;
}

Status store_pin_get(StorePin *pin, Oid oid, StoredEntity *out, Error *error) {
    assert(pin->is_loaded);
    return view_get(&pin->view, oid, out, NULL, error);
}

Status store_pin_next(StorePin *pin, Oid *oid, Error *error) {
    assert(pin->is_loaded);
    do {
        Oid logged = id_set_next(&pin->logged, *oid), stored;
        if (view_next_in_table(&pin->view, *oid, &stored, error)) return error->status;
        *oid = logged && (!stored || logged < stored) ? logged : stored;
    } while (*oid && view_is_freed(&pin->view, *oid));
    return STATUS_OK;
}

Status store_pin_system_scan(StorePin *pin, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                             Error *error) {
    assert(pin->is_loaded);
    return view_system_scan(&pin->view, prefix, after, visit, context, error);
}
