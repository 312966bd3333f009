/* A sweep writes what is dirty into LMDB in key order, and then moves the checkpoint. It goes in slices, each
 * one LMDB transaction. The loop fills one slice while the sweep's thread writes another.
 *
 *     IDLE         -> SORTING      takes over the dirty ids and the memtable; with no system keys -> ENTITIES
 *     SORTING      -> ENTITIES     once the thread has sorted the system keys
 *     ENTITIES     -> SYSTEM_KEYS  once every entity is in a slice
 *     SYSTEM_KEYS  -> FINISHING    once every key is too, and the last slice is sealed
 *     FINISHING    -> IDLE         once LMDB has the last slice, which holds the new checkpoint
 *
 * A slice goes round these states:
 *
 *     OPEN         -> SEALED       when it is full, or the last
 *     SEALED       -> WRITING      once its commits are durable and the thread is free
 *     WRITING      -> OPEN         written, and empty again; or after a failed write -> SEALED
 *
 * Before the thread writes a slice, it gives history the rows that the slice overwrites (history/append.c).
 *
 * A failure leaves the sweep in its state, and the step is tried again after STORE_RETRY_MS. */
#include "core/base/reserve.h"
#include "store/internal.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

enum {
    STEP_ENTITIES = 256,        /* encoded in one store_work, at least */
    STEP_BYTES = 1 << 20,       /* and at most, give or take a record */
    SLICE_PAGES = 1024,         /* more would hold up the log's syncs, on the same disk */
    SLICE_SHARE = 8,            /* nor is a slice more than this part of `sweep_bytes` */
    SLICE_EDIT_BYTES = 1 << 20, /* writing a slice takes about five times its edits in memory */
    IDS_PER_PAGE = 64,
    EXPECTED_AT_ONCE = 32,
    BEHIND_FACTOR = 2, /* this many sweeps' worth of log makes the loop wait for slices */
    REFUSE_FACTOR = 4, /* and this many, while sweeps fail, refuses commits */
    TICKET_SHIFT = 24, /* a ticket is a sweep's number, above the low bits of the count of failures */
};

static const uint64_t TICKET_FAILURES = ((uint64_t)1 << TICKET_SHIFT) - 1;

static void sweep_move(Sweep *sweep, SweepState next) {
    static const unsigned moves[] = {
        [SWEEP_IDLE] = 1 << SWEEP_SORTING | 1 << SWEEP_ENTITIES,
        [SWEEP_SORTING] = 1 << SWEEP_ENTITIES,
        [SWEEP_ENTITIES] = 1 << SWEEP_SYSTEM_KEYS,
        [SWEEP_SYSTEM_KEYS] = 1 << SWEEP_FINISHING,
        [SWEEP_FINISHING] = 1 << SWEEP_IDLE,
    };
    assert(moves[sweep->state] >> next & 1);
    sweep->state = next;
}

static void slice_move(Slice *slice, SliceState next) {
    static const unsigned moves[] = {
        [SLICE_OPEN] = 1 << SLICE_SEALED,
        [SLICE_SEALED] = 1 << SLICE_WRITING,
        [SLICE_WRITING] = 1 << SLICE_OPEN | 1 << SLICE_SEALED,
    };
    assert(moves[slice->state] >> next & 1);
    slice->state = next;
}

/* Whether the sweep's thread has a job whose outcome the loop has not collected. */
static bool has_job(const Sweep *sweep) {
    return sweep->state == SWEEP_SORTING || sweep->writing.state == SLICE_WRITING;
}

/* Whether the log from the checkpoint on, or the dirty part of the heap, is `factor` times what starts a
 * sweep. */
static bool unswept_exceeds(const Store *store, uint64_t factor) {
    uint64_t limit = factor * store->options.sweep_bytes;
    uint64_t dirty = store->dirty.count + store->sweep.remaining;
    if (dirty > 0 && store->heap.pressure && store->heap.pressure(store->heap.context, dirty) >= factor)
        return true;
    return store->unswept_bytes + store->sweep.bytes >= limit ||
           log_space_since(&store->log, store->state.position) >= SWEEP_SPACE_FACTOR * limit;
}

Status sweep_admit(const Store *store, Error *error) {
    if (!unswept_exceeds(store, REFUSE_FACTOR)) return STATUS_OK;
    return error_set(error, ERR_STORAGE, "%s", store->sweep.failure.message);
}

static void note_failure(Store *store, const Error *error) {
    Sweep *sweep = &store->sweep;
    if (!sweep->failure.status)
        store_notice(store, "a sweep failed, and will be tried again: %s", error->message);
    store_note_failure(store, error);
    sweep->failure = *error;
    sweep->failures++;
    sweep->retry_at_us =
        environment_monotonic_us(store->options.environment) + (uint64_t)STORE_RETRY_MS * 1000;
}

static void start_job(Store *store, void (*run)(void *context)) {
    Sweep *sweep = &store->sweep;
    sweep->job.run = run;
    sweep->job.context = store;
    store->disk->start(store->disk, WORKER_SWEEP, &sweep->job);
}

/* Runs on the sweep's thread. If every txn has a key there can be a million, too many for the loop. */
static void sort_system_items(void *context) {
    Store *store = context;
    MemtableItems *items = &store->sweep.system_items;
    Error error;
    Status status = memtable_collect_system(&store->view.memtables[MEMTABLE_FROZEN], (Bytes){0}, (Bytes){0},
                                            items, &error);
    assert(status == STATUS_OK); /* the room is reserved */
    memtable_sort(items);
}

static Status sweep_begin(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    Memtable *memtables = store->view.memtables;
    size_t system_entries = memtables[MEMTABLE_ACTIVE].system_log.count;
    assert(!memtables[MEMTABLE_FROZEN].chunks);
    if (store_activate(store, error)) return error->status;
    if (!array_reserve(&sweep->system_items, system_entries)) return store_out_of_memory(error);
    if (id_set_freeze(&store->dirty, error)) return error->status;
    memtables[MEMTABLE_FROZEN] = memtables[MEMTABLE_ACTIVE];
    memtables[MEMTABLE_ACTIVE] = (Memtable){0};
    sweep->ids = store->dirty;
    store->dirty = (IdSet){0};
    sweep->bytes = store->unswept_bytes;
    store->unswept_bytes = store->history.unswept_since_ns = 0;
    sweep->goal = store->run;
    sweep->position = *log_next_position(&store->log);
    sweep->remaining = sweep->ids.count;
    sweep->cursor = sweep->last_expected = 0;
    sweep->system_cursor = 0;
    sweep->started++;
    space_sweep_began(&store->space);
    sweep_move(sweep, system_entries > 0 ? SWEEP_SORTING : SWEEP_ENTITIES);
    if (sweep->state == SWEEP_SORTING) start_job(store, sort_system_items);
    return STATUS_OK;
}

static void free_work(Sweep *sweep) {
    id_set_deinit(&sweep->ids);
    array_deinit(&sweep->system_items);
    byte_buffer_deinit(&sweep->filling.edits);
    array_deinit(&sweep->filling.flushed);
    byte_buffer_deinit(&sweep->writing.edits);
    array_deinit(&sweep->writing.flushed);
}

static void sweep_end(Store *store) {
    Sweep *sweep = &store->sweep;
    assert(sweep->remaining == 0);
    assert(store->state.checkpoint.commit == sweep->goal.commit);
    sweep_move(sweep, SWEEP_IDLE);
    memtable_deinit(&store->view.memtables[MEMTABLE_FROZEN]);
    store_drop_log_index(store);
    store->view.swept_to = 0;
    free_work(sweep);
    sweep->bytes = 0;
    sweep->finished = sweep->started;
    store->sweeps++;
    tail_release(&store->history.tail, sweep->goal.commit);
    space_sweep_ended(store);
}

/* ---- Filling a slice ---- */

/* Adds an entity that is not dirty in the heap: its record in LMDB, with its changes from the memtable. */
static Status put_from_memtable(Store *store, Oid oid, Error *error) {
    ByteBuffer *edits = &store->sweep.filling.edits;
    StoredEntity entity;
    bool is_damaged = false;
    Status status = view_get(&store->view, oid, &entity, &is_damaged, error);
    if (status == ERR_NOT_FOUND) return STATUS_OK;
    if (is_damaged) {
        store_notice(store, "later changes to a damaged record cannot be applied: %s", error->message);
        return edits_put_damaged(edits, oid, store->run.commit, &entity, error);
    }
    if (status) return status;
    StoredEntity probe = entity;
    Bytes change, merged;
    Error ignored;
    if (stored_entity_next_change(&probe, &change) && store->heap.merge) {
        if (!store->heap.merge(store->heap.context, oid, &entity, &merged, &ignored))
            entity = (StoredEntity){.record = merged};
        else if (view_get(&store->view, oid, &entity, NULL, error)) /* the attempt may have loaded others */
            return error->status;
    }
    return edits_put_entity(edits, oid, store->run.commit, &entity, error);
}

static Status put_entity(Store *store, Oid oid, Error *error) {
    Slice *slice = &store->sweep.filling;
    if (view_is_freed(&store->view, oid)) return edits_put_entity(&slice->edits, oid, 0, NULL, error);
    StoredEntity entity = {0};
    Status status = store->heap.encode ? store->heap.encode(store->heap.context, oid, &entity.record, error)
                                       : ERR_NOT_FOUND;
    if (status == ERR_NOT_FOUND) return put_from_memtable(store, oid, error);
    /* The heap now takes this record for swept, so only a recovery can mend a failure to add it. */
    if (!status) status = edits_put_entity(&slice->edits, oid, store->run.commit, &entity, error);
    if (!status && !array_append(&slice->flushed, oid)) status = store_out_of_memory(error);
    return status ? store_break(store, error) : STATUS_OK;
}

/* Tells the heap which entities come next, so that their cache misses overlap. */
static void expect_from(Store *store, Oid oid) {
    Sweep *sweep = &store->sweep;
    Oid ids[EXPECTED_AT_ONCE];
    size_t count = 0;
    for (; oid && count < EXPECTED_AT_ONCE; oid = id_set_next(&sweep->ids, oid))
        sweep->last_expected = ids[count++] = oid;
    store->heap.expect(store->heap.context, ids, count, true);
}

/* About how much of LMDB the slice writes. */
static uint64_t slice_bytes(const Slice *slice) {
    return slice->pages * DISK_BLOCK + slice->edits.size;
}

static bool slice_is_full(const Store *store, const Slice *slice) {
    return slice_bytes(slice) / DISK_BLOCK >= SLICE_PAGES ||
           slice->edits.size > store->options.sweep_bytes / SLICE_SHARE ||
           slice->edits.size >= SLICE_EDIT_BYTES ||
           space_ends_slice(store, slice_bytes(slice), slice->entities);
}

/* Every slice records the newest commit that LMDB has part of. Only the last one moves the checkpoint. */
static void slice_seal(Store *store, bool is_last) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    slice->table_state = store->state;
    slice->table_state.newest = slice->newest;
    if (is_last) {
        slice->table_state.checkpoint = sweep->goal;
        slice->table_state.position = sweep->position;
    }
    slice_move(slice, SLICE_SEALED);
    if (is_last) sweep_move(sweep, SWEEP_FINISHING);
}

static Status put_next_entity(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    Oid oid = id_set_next(&sweep->ids, sweep->cursor);
    if (!oid) {
        sweep_move(sweep, SWEEP_SYSTEM_KEYS);
        return STATUS_OK;
    }
    assert(oid > sweep->cursor);
    if (oid > sweep->last_expected && store->heap.expect) expect_from(store, oid);
    if (put_entity(store, oid, error)) return error->status;
    /* The record includes the commits since the sweep began, so the next sweep can leave it out. */
    (void)id_set_remove(&store->dirty, oid);
    slice->pages += oid / IDS_PER_PAGE != sweep->cursor / IDS_PER_PAGE;
    slice->entities++;
    sweep->cursor = oid;
    return STATUS_OK;
}

static Status put_next_system_key(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    if (sweep->system_cursor == sweep->system_items.count) {
        slice_seal(store, true);
        return STATUS_OK;
    }
    const MemtableItem *const *item = &sweep->system_items.items[sweep->system_cursor];
    Bytes key = memtable_item_key(*item);
    assert(sweep->system_cursor == 0 || bytes_compare(memtable_item_key(item[-1]), key) < 0);
    if (edits_put_system(&sweep->filling.edits, key, (*item)->commit, memtable_item_payload(*item), error))
        return error->status;
    sweep->filling.pages++;
    sweep->system_cursor++;
    return STATUS_OK;
}

static bool can_fill(const Sweep *sweep) {
    return (sweep->state == SWEEP_ENTITIES || sweep->state == SWEEP_SYSTEM_KEYS) &&
           sweep->filling.state == SLICE_OPEN;
}

static Status fill_step(Store *store, uint64_t *quota, Error *error) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    size_t size_limit = slice->edits.size + STEP_BYTES;
    for (; *quota > 0 && can_fill(sweep) && slice->edits.size < size_limit; --*quota) {
        if (slice_is_full(store, slice)) {
            slice_seal(store, false);
            return STATUS_OK;
        }
        slice->newest = store->run.commit;
        slice->newest_time_us = store->history.time_us;
        if (sweep->state == SWEEP_ENTITIES ? put_next_entity(store, error)
                                           : put_next_system_key(store, error))
            return error->status;
    }
    return STATUS_OK;
}

/* ---- Writing a slice ---- */

static void write_run(void *context) {
    Store *store = context;
    Slice *slice = &store->sweep.writing;
    Bytes edits = byte_buffer_bytes(&slice->edits);
    store->sweep.code = history_write_slice(store, edits, &slice->table_state, slice->newest_time_us)
                            ? table_write(store->disk, edits, &slice->table_state, (Bytes){0})
                            : ECANCELED;
}

static void write_start(Store *store) {
    Sweep *sweep = &store->sweep;
    if (sweep->writing.state == SLICE_OPEN && sweep->filling.state == SLICE_SEALED &&
        sweep->filling.newest <= store->log.durable) {
        Slice emptied = sweep->writing;
        sweep->writing = sweep->filling;
        sweep->filling = (Slice){.edits = emptied.edits, .flushed = emptied.flushed};
    }
    if (sweep->writing.state != SLICE_SEALED) return;
    Error error;
    if (space_admit_slice(store, slice_bytes(&sweep->writing), &error)) {
        note_failure(store, &error);
        return;
    }
    const TableState *next = &sweep->writing.table_state;
    assert(next->newest <= store->log.durable); /* nothing is swept before it is logged */
    assert(next->checkpoint.commit <= next->newest);
    assert(next->newest >= store->state.newest);
    assert(next->checkpoint.commit >= store->state.checkpoint.commit);
    sweep->writing.table_state.generation = store->state.generation;
    sweep->writing.table_state.rounds = rounds_mark(store);
    sweep->writing.table_state.forgotten = store->history.forgotten;
    history_plan_slice(store);
    slice_move(&sweep->writing, SLICE_WRITING);
    start_job(store, write_run);
}

static void write_collect(Store *store) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->writing;
    slice_move(slice, sweep->code ? SLICE_SEALED : SLICE_OPEN);
    Error error;
    Status status = history_collect_slice(store, sweep->code == 0, &error);
    if (status == ERR_STORAGE) note_failure(store, &error);
    if (status) return;
    space_slice_written(store, sweep->code);
    if (sweep->code) {
        disk_error(store->disk, sweep->code, "write", TABLE_NAME, &error);
        note_failure(store, &error);
        if (sweep->code == ENOMEM) (void)reserve_release(); /* which also has the heap give memory back */
        if (disk_code_is_fatal(sweep->code)) store_break(store, &error);
        return;
    }
    if (sweep->failure.status) store_notice(store, "sweeps work again");
    sweep->failure.status = STATUS_OK;
    view_refresh(&store->view); /* whatever is evicted from here on must load as this slice wrote it */
    store->state = slice->table_state;
    store->view.table.least_generation = store->state.generation;
    if (slice->flushed.count > 0) store->view.swept_to = slice->flushed.items[slice->flushed.count - 1];
    const Oid *flushed = slice->flushed.items;
    size_t count = slice->flushed.count;
    for (size_t i = 0; i < count; i++) {
        if (i % EXPECTED_AT_ONCE == 0 && store->heap.expect)
            store->heap.expect(store->heap.context, flushed + i,
                               count - i < EXPECTED_AT_ONCE ? count - i : EXPECTED_AT_ONCE, false);
        store->heap.mark_clean(store->heap.context, flushed[i]);
    }
    byte_buffer_recycle(&slice->edits);
    slice->flushed.count = 0;
    assert(slice->entities <= sweep->remaining);
    sweep->remaining -= slice->entities;
    /* Unless the last slice still waits for its turn, this was the last. */
    if (sweep->state == SWEEP_FINISHING && sweep->filling.state == SLICE_OPEN) sweep_end(store);
}

/* ---- Driving ---- */

static bool is_swept(const Store *store) {
    return store->sweep.state == SWEEP_IDLE && store->run.commit == store->state.checkpoint.commit;
}

static bool should_begin(const Store *store) {
    const Sweep *sweep = &store->sweep;
    return sweep->state == SWEEP_IDLE && !is_swept(store) &&
           (sweep->wanted > sweep->started || store->space.wants_sweep || unswept_exceeds(store, 1));
}

static bool is_backing_off(const Store *store) {
    return store->sweep.retry_at_us &&
           environment_monotonic_us(store->options.environment) < store->sweep.retry_at_us;
}

/* Encodes up to `*quota` entities without waiting. Returns whether more could be encoded at once. */
static bool sweep_step(Store *store, uint64_t *quota) {
    Sweep *sweep = &store->sweep;
    if (has_job(sweep) && job_is_done(&sweep->job)) {
        if (sweep->state == SWEEP_SORTING)
            sweep_move(sweep, SWEEP_ENTITIES);
        else
            write_collect(store);
    }
    /* A sweep that was asked for, and has nothing to write, is over at once. */
    if (is_swept(store) && sweep->wanted > sweep->started) sweep->finished = sweep->started = sweep->wanted;
    if (store_is_broken(store) || is_backing_off(store)) return false;
    sweep->retry_at_us = 0;

    Error error;
    Status status = should_begin(store) ? sweep_begin(store, &error) : STATUS_OK;
    if (!status && can_fill(sweep)) status = fill_step(store, quota, &error);
    if (status) {
        note_failure(store, &error);
        return false;
    }
    write_start(store);
    return can_fill(sweep);
}

/* The debt is how many entities to encode for the commits since the last call: enough for the sweep to end
 * before the next is due, whether by the count of what is dirty or by the size of the log. */
static uint64_t take_debt(Store *store) {
    Sweep *sweep = &store->sweep;
    uint64_t entries = store->entries - sweep->entries_seen, bytes = store->log_bytes - sweep->bytes_seen;
    uint64_t items = sweep->ids.count + store->view.memtables[MEMTABLE_FROZEN].system_log.count;
    sweep->entries_seen = store->entries;
    sweep->bytes_seen = store->log_bytes;
    return 2 * entries + (bytes ? 1 + bytes * items / store->options.sweep_bytes : 0);
}

/* Waits for whatever holds up an active sweep. False if waiting cannot help. */
static bool wait_for_progress(Store *store) {
    Sweep *sweep = &store->sweep;
    if (sweep->state == SWEEP_IDLE || sweep->retry_at_us || store_is_broken(store)) return false;
    if (can_fill(sweep)) return true;
    if (has_job(sweep)) {
        store->disk->wait(store->disk, &sweep->job);
        return true;
    }
    Error error;
    return !store_sync_wait(store, &error) && sweep->filling.newest <= store->log.durable;
}

Status store_sweep_move_position(Store *store, Error *error) {
    TableState state = store->state;
    state.position = *log_next_position(&store->log);
    state.forgotten = store->history.forgotten;
    if (!is_swept(store) || (state.position.segment == store->state.position.segment &&
                             state.forgotten == store->state.forgotten))
        return STATUS_OK;
    state.rounds = rounds_mark(store);
    if (table_write_state(store->disk, &state, error)) return error->status;
    store->state = state;
    return STATUS_OK;
}

void store_maintain_log(Store *store) {
    if (store->is_active && !store_is_broken(store))
        log_maintain(&store->log, store_lowest_segment(store, store->state.position.segment));
}

/* When room is short, the loop waits until all is swept, so that the next commit is judged by what is
 * really left. */
static bool sweep_for_room(Store *store) {
    uint64_t quota = UINT64_MAX;
    bool has_more;
    do has_more = sweep_step(store, &quota);
    while (store->space.must_sweep && wait_for_progress(store));
    return has_more;
}

bool store_is_behind(const Store *store) {
    return store->sweep.owed > 0 && !store_is_broken(store);
}

bool store_work(Store *store) {
    bool has_more;
    do has_more = store_work_a_step(store);
    while (store_is_behind(store));
    return has_more;
}

bool store_work_a_step(Store *store) {
    if (store->options.read_only || store_is_broken(store)) return false;
    store_assert_invariants(store);
    uint64_t debt = store->sweep.owed + take_debt(store),
             quota = debt + (store->sweep.owed ? 0 : STEP_ENTITIES);
    bool has_more = sweep_step(store, &quota);
    bool is_behind =
        debt > 0 && quota > 0 && unswept_exceeds(store, BEHIND_FACTOR) && wait_for_progress(store);
    store->sweep.owed = is_behind ? quota : 0;
    store_maintain_log(store);
    if (!store_is_broken(store)) history_maintain(store);
    if (!store_is_broken(store)) space_maintain(store);
    if (UNLIKELY(store->space.must_sweep)) has_more = sweep_for_room(store);
    /* An open read transaction keeps LMDB from using its free pages again. */
    if (store->sweep.state != SWEEP_IDLE || store->view.table.failure) view_refresh(&store->view);
    return has_more || is_behind;
}

uint64_t store_sweep_request(Store *store) {
    Sweep *sweep = &store->sweep;
    /* Only a sweep that began after the last commit covers them all. */
    bool is_covered =
        is_swept(store) || (sweep->state != SWEEP_IDLE && sweep->goal.commit == store->run.commit);
    uint64_t number = sweep->started + !is_covered;
    if (number > sweep->wanted) sweep->wanted = number;
    sweep->retry_at_us = 0;
    return number << TICKET_SHIFT | (sweep->failures & TICKET_FAILURES);
}

bool store_sweep_is_over(const Store *store, uint64_t ticket, Error *error) {
    const Sweep *sweep = &store->sweep;
    error->status = STATUS_OK;
    if (sweep->finished >= ticket >> TICKET_SHIFT) return true;
    if (store_is_broken(store))
        *error = store->broken;
    else if (store->options.read_only)
        error_set(error, ERR_DENIED, "%s is open for reading only", store->disk->path);
    else if ((sweep->failures & TICKET_FAILURES) != (ticket & TICKET_FAILURES))
        *error = sweep->failure;
    return error->status != STATUS_OK;
}

Status store_sweep_wait(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    if (store_sync_wait(store, error)) return error->status;
    if (store->log.durable < store->run.commit)
        return error_set(error, ERR_UNKNOWN_OUTCOME,
                         "commit %" PRIu64 " has not been agreed, so it cannot be swept", store->run.commit);
    for (uint64_t ticket = store_sweep_request(store); !store_sweep_is_over(store, ticket, error);)
        if (!store_work(store) && has_job(sweep)) store->disk->wait(store->disk, &sweep->job);
    return error->status;
}

void sweep_deinit(Store *store) {
    Sweep *sweep = &store->sweep;
    if (has_job(sweep)) store->disk->wait(store->disk, &sweep->job);
    free_work(sweep);
    *sweep = (Sweep){.entries_seen = store->entries, .bytes_seen = store->log_bytes};
}
