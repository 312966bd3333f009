/* Sweeps: what is dirty goes into LMDB in key order, a slice at a time. The loop fills one slice while the
 * sweep's thread writes another. A slice is written only once its commits are durable, every slice records
 * the newest commit in LMDB, and the last one moves the checkpoint. */
#include "store/internal.h"

#include <assert.h>
#include <inttypes.h>

enum {
    STEP_ENTITIES = 256,  /* encoded in one store_work, at least */
    STEP_BYTES = 1 << 20, /* and at most, give or take a record */
    SLICE_PAGES = 1024,   /* more would hold up the log's syncs, on the same disk */
    SLICE_SHARE = 8,      /* nor is a slice more than this part of `sweep_bytes` */
    IDS_PER_PAGE = 32,
    EXPECTED_AT_ONCE = 32,
    BEHIND_FACTOR = 2, /* this many sweeps' worth of log makes the loop wait for slices */
    REFUSE_FACTOR = 4, /* and this many, while sweeps fail, refuses commits */
    TICKET_SHIFT = 24, /* a ticket is a sweep's number, above the low bits of the count of failures */
};

static const uint64_t TICKET_FAILURES = ((uint64_t)1 << TICKET_SHIFT) - 1;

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
    sweep->failure = *error;
    sweep->failures++;
    sweep->retry_at_us =
        environment_monotonic_us(store->options.environment) + (uint64_t)STORE_RETRY_MS * 1000;
}

static void start_job(Store *store, void (*run)(void *context)) {
    Sweep *sweep = &store->sweep;
    sweep->job.run = run;
    sweep->job.context = store;
    sweep->is_running = true;
    store->disk->start(store->disk, WORKER_SWEEP, &sweep->job);
}

/* With a key in every commit there can be a million, too many to sort on the loop. */
static void order_system_items(void *context) {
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
    size_t system_entries = memtables[MEMTABLE_ACTIVE].system_entries;
    if (store_activate(store, error)) return error->status;
    if (!array_reserve(&sweep->system_items, system_entries)) return store_out_of_memory(error);
    if (id_set_freeze(&store->dirty, error)) return error->status;
    memtables[MEMTABLE_FROZEN] = memtables[MEMTABLE_ACTIVE];
    memtables[MEMTABLE_ACTIVE] = (Memtable){0};
    sweep->ids = store->dirty;
    store->dirty = (IdSet){0};
    sweep->bytes = store->unswept_bytes;
    store->unswept_bytes = 0;
    sweep->goal = store->run;
    sweep->position = store->log.tail;
    sweep->remaining = sweep->ids.count;
    sweep->cursor = sweep->last_expected = 0;
    sweep->system_cursor = 0;
    sweep->is_encoded = false;
    sweep->is_active = true;
    sweep->started++;
    sweep->is_ordering = system_entries > 0;
    if (sweep->is_ordering) start_job(store, order_system_items);
    return STATUS_OK;
}

static void sweep_end(Store *store) {
    Sweep *sweep = &store->sweep;
    memtable_deinit(&store->view.memtables[MEMTABLE_FROZEN]);
    id_set_deinit(&sweep->ids);
    array_deinit(&sweep->system_items);
    byte_buffer_deinit(&sweep->filling.batch);
    byte_buffer_deinit(&sweep->writing.batch);
    sweep->bytes = 0;
    sweep->is_active = false;
    sweep->finished = sweep->started;
    store->sweeps++;
}

/* ---- Filling a slice ---- */

/* An entity that the heap does not hold as dirty, so that LMDB and the memtable make up its state. */
static Status put_from_memtable(Store *store, Oid oid, Bytes key, Error *error) {
    ByteBuffer *batch = &store->sweep.filling.batch;
    StoredEntity entity;
    bool is_damaged = false;
    Status status = view_get(&store->view, oid, &entity, &is_damaged, error);
    if (status == ERR_NOT_FOUND) return STATUS_OK;
    if (is_damaged) {
        store_notice(store, "dropping later changes to a damaged record: %s", error->message);
        return STATUS_OK;
    }
    if (status) return status;
    StoredEntity probe = entity, input = entity;
    Bytes change, merged;
    Error ignored;
    if (stored_entity_next_change(&probe, &change) && store->heap.merge &&
        !store->heap.merge(store->heap.context, oid, &input, &merged, &ignored))
        entity = (StoredEntity){.record = merged};
    return batch_put(batch, SPACE_ENTITIES, key, store->run.commit, &entity, error);
}

static Status put_entity(Store *store, Oid oid, Error *error) {
    Slice *slice = &store->sweep.filling;
    EntityKey key = entity_key(oid);
    if (view_is_freed(&store->view, oid))
        return batch_put(&slice->batch, SPACE_ENTITIES, entity_key_bytes(&key), 0, NULL, error);
    StoredEntity entity = {0};
    Status status = store->heap.encode ? store->heap.encode(store->heap.context, oid, &entity.record, error)
                                       : ERR_NOT_FOUND;
    if (status == ERR_NOT_FOUND) return put_from_memtable(store, oid, entity_key_bytes(&key), error);
    /* The heap now counts on this record being written. */
    if (!status)
        status = batch_put(&slice->batch, SPACE_ENTITIES, entity_key_bytes(&key), store->run.commit, &entity,
                           error);
    if (!status && !array_append(&slice->flushed, oid)) status = store_out_of_memory(error);
    return status ? store_break(store, error) : STATUS_OK;
}

static Status put_system_item(Store *store, const MemtableItem *item, Error *error) {
    StoredEntity value = {.record = memtable_item_payload(item)};
    return batch_put(&store->sweep.filling.batch, SPACE_SYSTEM, memtable_item_key(item), item->commit,
                     value.record.size ? &value : NULL, error);
}

static void expect_from(Store *store, Oid oid) {
    Sweep *sweep = &store->sweep;
    Oid ids[EXPECTED_AT_ONCE];
    size_t count = 0;
    for (; oid && count < EXPECTED_AT_ONCE; oid = id_set_next(&sweep->ids, oid))
        sweep->last_expected = ids[count++] = oid;
    store->heap.expect(store->heap.context, ids, count, true);
}

/* Adds the next entity, or after them the next system key, or finds that there is none. */
static Status put_next(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    Oid oid = sweep->system_cursor ? 0 : id_set_next(&sweep->ids, sweep->cursor);
    if (oid) {
        if (oid > sweep->last_expected && store->heap.expect) expect_from(store, oid);
        if (put_entity(store, oid, error)) return error->status;
        /* The record includes the commits since the sweep began, so the next sweep can leave it out. */
        (void)id_set_remove(&store->dirty, oid);
        slice->pages += oid / IDS_PER_PAGE != sweep->cursor / IDS_PER_PAGE;
        slice->entities++;
        sweep->cursor = oid;
    } else if (sweep->system_cursor < sweep->system_items.count) {
        const MemtableItem *item = sweep->system_items.items[sweep->system_cursor];
        if (put_system_item(store, item, error)) return error->status;
        slice->pages++;
        sweep->system_cursor++;
    } else {
        sweep->is_encoded = true;
    }
    slice->newest = store->run.commit;
    return STATUS_OK;
}

static bool slice_is_full(const Store *store, const Slice *slice) {
    return slice->pages + slice->batch.size / DISK_BLOCK >= SLICE_PAGES ||
           slice->batch.size > store->options.sweep_bytes / SLICE_SHARE;
}

static Status slice_seal(Store *store, Error *error) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    slice->state = store->state;
    slice->state.newest = slice->newest;
    slice->is_last = sweep->is_encoded;
    if (slice->is_last) {
        slice->state.checkpoint = sweep->goal;
        slice->state.position = sweep->position;
    }
    if (batch_put_state(&slice->batch, &slice->state, error)) return error->status;
    slice->is_sealed = true;
    return STATUS_OK;
}

static bool can_fill(const Sweep *sweep) {
    return sweep->is_active && !sweep->is_ordering && !sweep->filling.is_sealed &&
           !(sweep->is_writing && sweep->writing.is_last);
}

static Status fill_step(Store *store, uint64_t *quota, Error *error) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->filling;
    for (size_t size_limit = slice->batch.size + STEP_BYTES; *quota > 0 && slice->batch.size < size_limit;
         --*quota) {
        if (sweep->is_encoded || slice_is_full(store, slice)) return slice_seal(store, error);
        if (put_next(store, error)) return error->status;
    }
    return STATUS_OK;
}

/* ---- Writing a slice ---- */

static void write_run(void *context) {
    Store *store = context;
    store->sweep.code = batch_write(store->disk, &store->sweep.writing.batch);
}

static void write_start(Store *store) {
    Sweep *sweep = &store->sweep;
    if (!sweep->is_writing && sweep->filling.is_sealed && sweep->filling.newest <= store->log.durable) {
        Slice emptied = sweep->writing;
        sweep->writing = sweep->filling;
        sweep->filling = (Slice){.batch = emptied.batch, .flushed = emptied.flushed};
        sweep->is_writing = true;
    }
    if (sweep->is_writing && !sweep->is_running) start_job(store, write_run);
}

static void write_collect(Store *store) {
    Sweep *sweep = &store->sweep;
    Slice *slice = &sweep->writing;
    if (sweep->code) {
        Error error;
        disk_error(store->disk, sweep->code, "write", TABLE_NAME, &error);
        note_failure(store, &error);
        if (disk_code_is_fatal(sweep->code)) store_break(store, &error);
        return;
    }
    if (sweep->failure.status) store_notice(store, "sweeps work again");
    sweep->failure.status = STATUS_OK;
    view_refresh(&store->view); /* whatever is evicted from here on must load as this slice wrote it */
    store->state = slice->state;
    const Oid *flushed = slice->flushed.items;
    size_t count = slice->flushed.count;
    for (size_t i = 0; i < count; i++) {
        if (i % EXPECTED_AT_ONCE == 0 && store->heap.expect)
            store->heap.expect(store->heap.context, flushed + i,
                               count - i < EXPECTED_AT_ONCE ? count - i : EXPECTED_AT_ONCE, false);
        store->heap.mark_clean(store->heap.context, flushed[i]);
    }
    byte_buffer_recycle(&slice->batch);
    slice->flushed.count = 0;
    sweep->remaining -= slice->entities;
    sweep->is_writing = false;
    if (slice->is_last) sweep_end(store);
}

/* ---- Driving ---- */

static bool is_swept(const Store *store) {
    return !store->sweep.is_active && store->run.commit == store->state.checkpoint.commit;
}

static bool should_begin(const Store *store) {
    const Sweep *sweep = &store->sweep;
    return !sweep->is_active && !is_swept(store) &&
           (sweep->wanted > sweep->started || unswept_exceeds(store, 1));
}

static bool is_resting(const Store *store) {
    return store->sweep.retry_at_us &&
           environment_monotonic_us(store->options.environment) < store->sweep.retry_at_us;
}

/* Encodes up to `*quota` entities without waiting. Returns whether more could be encoded at once. */
static bool sweep_step(Store *store, uint64_t *quota) {
    Sweep *sweep = &store->sweep;
    if (sweep->is_running && job_is_done(&sweep->job)) {
        sweep->is_running = sweep->is_ordering = false;
        if (sweep->is_writing) write_collect(store);
    }
    if (is_swept(store) && sweep->wanted > sweep->started) sweep->finished = sweep->started = sweep->wanted;
    if (store_is_broken(store) || is_resting(store)) return false;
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

/* How many entities to encode for the commits since the last call: enough for the sweep to end before the
 * next is due, whether by the count of what is dirty or by the size of the log. */
static uint64_t take_debt(Store *store) {
    Sweep *sweep = &store->sweep;
    uint64_t entries = store->entries - sweep->entries_seen, bytes = store->log_bytes - sweep->bytes_seen;
    uint64_t items = sweep->ids.count + store->view.memtables[MEMTABLE_FROZEN].system_entries;
    sweep->entries_seen = store->entries;
    sweep->bytes_seen = store->log_bytes;
    return 2 * entries + (bytes ? 1 + bytes * items / store->options.sweep_bytes : 0);
}

/* Waits for whatever holds up an active sweep. False if waiting cannot help. */
static bool wait_for_progress(Store *store) {
    Sweep *sweep = &store->sweep;
    if (!sweep->is_active || sweep->retry_at_us || store_is_broken(store)) return false;
    if (can_fill(sweep)) return true;
    if (sweep->is_running) {
        store->disk->wait(store->disk, &sweep->job);
        return true;
    }
    Error error;
    return !store_sync_wait(store, &error) && sweep->filling.newest <= store->log.durable;
}

bool store_work(Store *store) {
    if (store->options.read_only || store_is_broken(store)) return false;
    uint64_t debt = take_debt(store), quota = STEP_ENTITIES + debt;
    bool has_more = sweep_step(store, &quota);
    /* Far behind, writers get no next turn until they have paid for this one. */
    while (debt > 0 && quota > 0 && unswept_exceeds(store, BEHIND_FACTOR) && wait_for_progress(store))
        has_more = sweep_step(store, &quota);
    /* An open read transaction keeps LMDB from using its free pages again. */
    if (store->sweep.is_active) view_refresh(&store->view);
    if (store->is_active && !store_is_broken(store))
        log_maintain(&store->log, snapshots_lowest_segment(store, store->state.position.segment));
    return has_more;
}

uint64_t store_sweep_request(Store *store) {
    Sweep *sweep = &store->sweep;
    bool is_covered = is_swept(store) || (sweep->is_active && sweep->goal.commit == store->run.commit);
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
        if (!store_work(store) && sweep->is_running) store->disk->wait(store->disk, &sweep->job);
    return error->status;
}

void sweep_deinit(Store *store) {
    Sweep *sweep = &store->sweep;
    if (sweep->is_running) store->disk->wait(store->disk, &sweep->job);
    id_set_deinit(&sweep->ids);
    array_deinit(&sweep->system_items);
    byte_buffer_deinit(&sweep->filling.batch);
    array_deinit(&sweep->filling.flushed);
    byte_buffer_deinit(&sweep->writing.batch);
    array_deinit(&sweep->writing.flushed);
    *sweep = (Sweep){.entries_seen = store->entries, .bytes_seen = store->log_bytes};
}
