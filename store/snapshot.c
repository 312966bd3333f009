#include "store/history/past.h"
#include "store/internal.h"
#include "store/log_index.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* LMDB has 1,024 places for readers, and the store and the tools need some. */
enum { PINS_MAX = 512 };

/* A read transaction of LMDB and the log that follows its checkpoint, for all the snapshots that use them. */
typedef struct {
    size_t users;
    TableReader table; /* which only owns the transaction: each snapshot reads through its own */
    pthread_mutex_t sharing;
    LogIndex *index;
    bool is_private;                          /* to a snapshot from snapshot_new */
    uint64_t pinned_bytes, pinned_generation; /* as last measured */
} Pin;

struct Snapshot {
    Past *past; /* if set, history serves the snapshot, and only `totals.commit` of the rest is used */
    Store *store;
    Snapshot *next;
    Pin *pin;
    CommitTotals totals; /* on a private pin, only the commit until it is loaded */
    View view;           /* whose memtable has only the system keys that were scanned */
    bool is_loaded;
    bool has_listed;
    IdSet logged; /* the ids in the index, once `has_listed` */
};

/* ---- Taking and freeing ---- */

static void pin_release(Pin *pin) {
    if (--pin->users > 0) return;
    table_reader_deinit(&pin->table);
    log_index_release(pin->index);
    pthread_mutex_destroy(&pin->sharing);
    free(pin);
}

static Status pin_open(Store *store, Pin *pin, Error *error) {
    if (table_begin_read(&pin->table, error)) return error->status;
    const TableState *state = &pin->table.state;
    if (state->newest > store->log.durable && !store->options.salvages)
        return error_set(error, ERR_STORAGE,
                         "%s/" TABLE_NAME " is ahead of its log; was it changed while in use?",
                         store->disk->path);
    if (pin->is_private) {
        pin->index = log_index_new(store->disk, &store->cuts, state);
    } else {
        if (store->log_index && !log_index_follows(store->log_index, state)) store_drop_log_index(store);
        if (!store->log_index) store->log_index = log_index_new(store->disk, &store->cuts, state);
        if (store->log_index) pin->index = log_index_retain(store->log_index);
    }
    return pin->index ? STATUS_OK : store_out_of_memory(error);
}

static Status snapshot_on(Store *store, Pin *pin, CommitTotals totals, Snapshot **out, Error *error) {
    Snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot) return store_out_of_memory(error);
    *snapshot = (Snapshot){.store = store, .next = store->snapshots, .pin = pin, .totals = totals};
    snapshot->view.table = pin->table;
    snapshot->view.table.nodes.sharing = &pin->sharing;
    pin->users++;
    *out = store->snapshots = snapshot;
    return STATUS_OK;
}

static Status snapshot_on_new_pin(Store *store, bool is_private, CommitTotals totals, Snapshot **out,
                                  Error *error) {
    if (store_is_broken(store)) return error_set(error, ERR_STORAGE, "%s", store->broken.message);
    Pin *pin = malloc(sizeof *pin);
    if (!pin) return store_out_of_memory(error);
    *pin = (Pin){.users = 1,
                 .table = {.nodes.disk = store->disk, .least_generation = store->state.generation},
                 .sharing = PTHREAD_MUTEX_INITIALIZER,
                 .is_private = is_private};
    Status status = pin_open(store, pin, error);
    if (!status) status = snapshot_on(store, pin, totals, out, error);
    pin_release(pin);
    return status;
}

Status snapshot_new(Store *store, Snapshot **out, Error *error) {
    return snapshot_on_new_pin(store, true, (CommitTotals){.commit = store->log.durable}, out, error);
}

Status snapshot_of_run(Store *store, Snapshot **out, Error *error) {
    size_t pins = 0;
    for (const Snapshot *other = store->snapshots; other && !store_is_broken(store); other = other->next) {
        Pin *pin = other->pin;
        if (!pin->is_private && pin->table.state.generation >= store->state.generation)
            return snapshot_on(store, pin, store->run, out, error);
        pins += !other->next || other->next->pin != pin;
    }
    if (pins >= PINS_MAX)
        return error_set(error, ERR_LIMIT, "snapshots from %d sweeps are held already; release some",
                         PINS_MAX);
    return snapshot_on_new_pin(store, false, store->run, out, error);
}

Status snapshot_share(Snapshot *snapshot, Snapshot **out, Error *error) {
    Store *store = snapshot->store;
    assert(!snapshot->past);
    assert(!snapshot->pin->is_private);
    if (snapshot_on(store, snapshot->pin, snapshot->totals, out, error)) return error->status;
    /* The list stays in the order of the pins' age. */
    store->snapshots = (*out)->next;
    (*out)->next = snapshot->next;
    snapshot->next = *out;
    return STATUS_OK;
}

Status snapshot_of_past(Past *past, Snapshot **out, Error *error) {
    *out = malloc(sizeof **out);
    if (!*out) return store_out_of_memory(error);
    **out = (Snapshot){.past = past, .totals.commit = past_commit(past)};
    return STATUS_OK;
}

void snapshot_free(Snapshot *snapshot) {
    if (!snapshot) return;
    if (snapshot->past) {
        past_free(snapshot->past);
        free(snapshot);
        return;
    }
    Snapshot **link = &snapshot->store->snapshots;
    while (*link != snapshot) link = &(*link)->next;
    *link = snapshot->next;
    snapshot->view.table.nodes.table_read = NULL;
    view_deinit(&snapshot->view);
    id_set_deinit(&snapshot->logged);
    pin_release(snapshot->pin);
    free(snapshot);
}

void store_drop_log_index(Store *store) {
    log_index_release(store->log_index);
    store->log_index = NULL;
}

/* ---- What they keep ---- */

uint64_t snapshot_commit(const Snapshot *snapshot) {
    return snapshot->totals.commit;
}

bool snapshot_is_ready(const Snapshot *snapshot) {
    return snapshot->past || snapshot->totals.commit <= snapshot->store->log.durable;
}

static bool needs_log(const Snapshot *snapshot) {
    return log_index_commit(snapshot->pin->index) < snapshot->totals.commit;
}

const TableReader *snapshots_oldest_table(const Store *store) {
    const TableReader *oldest = NULL;
    for (const Snapshot *snapshot = store->snapshots; snapshot; snapshot = snapshot->next)
        if (!oldest || snapshot->pin->table.state.generation < oldest->state.generation)
            oldest = &snapshot->pin->table;
    return oldest;
}

uint64_t snapshots_lowest_segment(const Store *store, uint64_t segment) {
    for (const Snapshot *snapshot = store->snapshots; snapshot; snapshot = snapshot->next)
        if (snapshot->pin->table.state.position.segment < segment && needs_log(snapshot))
            segment = snapshot->pin->table.state.position.segment;
    return segment;
}

SnapshotCost snapshot_cost(Snapshot *snapshot) {
    if (snapshot->past) return past_cost(snapshot->past);
    const Store *store = snapshot->store;
    Pin *pin = snapshot->pin;
    const TableState *state = &pin->table.state;
    SnapshotCost cost = {.checkpoint = state->checkpoint.commit};
    if (state->generation >= store->state.generation || store_is_broken(store)) return cost;
    TableUsage usage;
    if (pin->pinned_generation != store->state.generation &&
        !store->disk->table_usage(store->disk, pin->table.nodes.table_read, 0, &usage)) {
        pin->pinned_bytes = usage.pinned_bytes;
        pin->pinned_generation = store->state.generation;
    }
    cost.file_bytes = pin->pinned_bytes;
    if (state->checkpoint.commit >= store->state.checkpoint.commit) return cost;
    cost.memory_bytes = log_index_bytes(pin->index);
    cost.keeps_log = needs_log(snapshot);
    if (cost.keeps_log)
        cost.file_bytes += log_space_since(&store->log, state->position) -
                           log_space_since(&store->log, store->state.position);
    return cost;
}

/* ---- Reading ---- */

Status snapshot_adopt(Snapshot *snapshot, Error *error) {
    if (snapshot->past) return disk_reopen(past_table(snapshot->past)->nodes.disk, error);
    assert(snapshot->pin->is_private); /* the fork may have caught another thread inside a shared one */
    return disk_reopen(snapshot->view.table.nodes.disk, error);
}

TableReader *snapshot_table(Snapshot *snapshot) {
    assert(!snapshot->past);
    return &snapshot->view.table;
}

Status snapshot_load(Snapshot *snapshot, SnapshotInfo *out, Error *error) {
    if (snapshot->past) return past_load(snapshot->past, out, error);
    const Pin *pin = snapshot->pin;
    if (log_index_extend(pin->index, snapshot->totals.commit, error)) return error->status;
    CommitTotals totals = pin->is_private ? log_index_totals(pin->index) : snapshot->totals;
    snapshot->is_loaded = true;
    *out = (SnapshotInfo){.commit = totals.commit, .next_oid = totals.next_oid, .entities = totals.entities};
    memcpy(out->identity, pin->table.state.identity.bytes, sizeof out->identity);
    return STATUS_OK;
}

static EntityItems logged_items(const Snapshot *snapshot, Oid oid) {
    assert(snapshot->is_loaded);
    return log_index_find(snapshot->pin->index, oid, snapshot->totals.commit);
}

Status snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error) {
    if (snapshot->past) return past_get(snapshot->past, oid, out, error);
    EntityItems items = logged_items(snapshot, oid);
    return entity_assemble(&snapshot->view.table, oid, &items, 0, out, NULL, error);
}

void snapshot_let_go(Snapshot *snapshot) {
    if (snapshot->past) past_let_go(snapshot->past);
}

static bool is_freed(const Snapshot *snapshot, Oid oid) {
    const MemtableItem *whole = logged_items(snapshot, oid).whole;
    return whole && whole->kind == COMMIT_FREE;
}

static Status list_logged(Snapshot *snapshot, Error *error) {
    assert(snapshot->is_loaded);
    snapshot->has_listed =
        !log_index_collect_ids(snapshot->pin->index, snapshot->totals.commit, &snapshot->logged, error) &&
        !id_set_freeze(&snapshot->logged, error);
    if (snapshot->has_listed) return STATUS_OK;
    id_set_deinit(&snapshot->logged);
    return error->status;
}

size_t snapshot_read_in_place(Snapshot *snapshot, const Oid *ids, size_t count, RawRecord *records) {
    if (snapshot->past) return past_read_in_place(snapshot->past, ids, count, records);
    assert(snapshot->is_loaded);
    count = table_read_in_place(&snapshot->view.table, ids, count, records);
    log_index_overlay(snapshot->pin->index, snapshot->totals.commit, ids, count, records);
    return count;
}

Status snapshot_next_span(Snapshot *snapshot, Oid after, IdSpan *out, Error *error) {
    if (snapshot->past) return past_next_span(snapshot->past, after, out, error);
    if (!snapshot->has_listed && list_logged(snapshot, error)) return error->status;
    do {
        Oid logged = id_set_next(&snapshot->logged, after);
        if (table_next(&snapshot->view.table, after, out, error)) return error->status;
        if (logged && (!out->first || logged <= out->first))
            *out = (IdSpan){logged, logged};
        else if (logged && logged <= out->last)
            out->last = logged - 1;
        after = out->first;
    } while (after && is_freed(snapshot, after));
    return STATUS_OK;
}

Status snapshot_next(Snapshot *snapshot, Oid *oid, Error *error) {
    IdSpan span;
    if (snapshot_next_span(snapshot, *oid, &span, error)) return error->status;
    *oid = span.last;
    if (span.first == span.last) return STATUS_OK;
    return error_set_damage(error,
                            "the records of objects %" PRIu64 " to %" PRIu64
                            " are damaged; run `slotdb check`, and restore a backup",
                            span.first, span.last);
}

SnapshotHealth snapshot_health(const Snapshot *snapshot) {
    const TreeReader *nodes = &(snapshot->past ? past_table(snapshot->past) : &snapshot->view.table)->nodes;
    Disk *disk = nodes->disk;
    return (SnapshotHealth){disk->has_broken_page, nodes->corrections > 0,
                            disk->has_bad_header && nodes->table_read &&
                                disk->has_bad_header(disk, nodes->table_read)};
}

Status snapshot_system_scan(Snapshot *snapshot, Bytes prefix, Bytes after, SystemVisitor *visit,
                            void *context, Error *error) {
    if (snapshot->past) return past_system_scan(snapshot->past, prefix, after, visit, context, error);
    assert(snapshot->is_loaded);
    if (log_index_collect_system(snapshot->pin->index, snapshot->totals.commit, prefix, after,
                                 &snapshot->view.memtables[MEMTABLE_ACTIVE], error))
        return error->status;
    return view_system_scan(&snapshot->view, prefix, after, visit, context, error);
}
