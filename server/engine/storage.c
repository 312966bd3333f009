#include "server/engine/storage.h"

#include "core/heap/shape.h"
#include "core/record/commit.h"
#include "server/engine/author.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/garbage/unlinked.h"
#include "server/engine/jobs/disk_waits.h"

#include <assert.h>
#include <sys/param.h>

enum { CACHE_PER_SWEEP_BYTE = 8, ALLOWANCE_BYTES_MIN = 2 << 20 };

enum { KEPT_RECORD_BYTES = 8 << 20 };

typedef struct Storage {
    Engine *engine;
    RecordSource source;
    CommitSink sink;
    FreedHook freed;
    uint64_t rewrite_bytes; /* see heap_pressure */
    ByteBuffer record;
    Unlinked unlinked; /* by the commit that is being made */
    Error failure;     /* of a callback that cannot return one */
} Storage;

static void earn_rewrite(Storage *storage, size_t bytes) {
    if (UNLIKELY(storage->rewrite_bytes > 0)) storage->rewrite_bytes -= MIN(storage->rewrite_bytes, bytes);
}

/* ---- What the VM asks of the store ---- */

static Status find_record(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    Storage *storage = OWNER_OF(source, Storage, source);
    if (garbage_has_tombstone(storage->engine->garbage, oid)) return ERR_NOT_FOUND;
    disk_waits_begin_read(storage->engine);
    Status status = store_load(storage->engine->store, oid, entity, error);
    if (disk_waits_end_read(storage->engine)) return (*error = storage->engine->vm->fault).status;
    if (!status) earn_rewrite(storage, entity->record.size);
    return status;
}

/* Rows come from extents and indexes, so none has a tombstone. */
static size_t read_in_place(RecordSource *source, const Oid *ids, size_t count, RawRecord *records) {
    Engine *engine = OWNER_OF(source, Storage, source)->engine;
    disk_waits_begin_read(engine);
    count = store_read_in_place(engine->store, ids, count, records);
    (void)disk_waits_end_read(engine);
    return count;
}

static void sink_entry(CommitSink *sink, EntryKind kind, Oid oid, Bytes body) {
    static const CommitEntryKind kinds[] = {[ENTRY_CREATE] = COMMIT_CREATE,
                                            [ENTRY_CHANGE] = COMMIT_CHANGE,
                                            [ENTRY_NOTE] = COMMIT_NOTE,
                                            [ENTRY_WHOLE] = COMMIT_WHOLE};
    Storage *storage = OWNER_OF(sink, Storage, sink);
    const Engine *engine = storage->engine;
    Error *failure = &storage->failure;
    if (UNLIKELY(engine->note_tap != NULL) && kind == ENTRY_NOTE) {
        byte_buffer_append(engine->note_tap, &(TappedNote){oid, body.size}, sizeof(TappedNote));
        byte_buffer_append(engine->note_tap, body.data, body.size);
    }
    earn_rewrite(storage, body.size);
    if (!failure->status && !garbage_see_entry(engine->garbage, kinds[kind], oid, body, failure))
        failure->status = store_add(engine->store, kinds[kind], oid, body, failure);
}

static void sink_unlinked(CommitSink *sink, Oid oid) {
    Storage *storage = OWNER_OF(sink, Storage, sink);
    garbage_touch(storage->engine->garbage, oid);
    unlinked_add(&storage->unlinked, oid);
}

static void sink_resized(CommitSink *sink, Oid oid, const RecordResize *resize) {
    store_note_resize(OWNER_OF(sink, Storage, sink)->engine->store, oid,
                      &(Resize){resize->growth, resize->copied_bytes, resize->clears_slot});
}

/* The store learns what is dirty from the entries. */
static void sink_dirtied(CommitSink *sink, Entity *entity) {
}

/* ---- What the store asks of the VM ---- */

static msgpack_packer record_begin(Storage *storage) {
    if (storage->record.capacity > KEPT_RECORD_BYTES) byte_buffer_deinit(&storage->record);
    byte_buffer_clear(&storage->record);
    return byte_buffer_packer(&storage->record);
}

static Status record_end(Storage *storage, Bytes *record, Error *error) {
    *record = byte_buffer_bytes(&storage->record);
    return storage->record.failed ? store_out_of_memory(error) : STATUS_OK;
}

static Status heap_encode(void *context, Oid oid, Bytes *record, Error *error) {
    Engine *engine = context;
    Entity *entity = resident_find(engine->vm, oid);
    if (!entity || !(entity->cell.flags & CELL_DIRTY)) return ERR_NOT_FOUND;
    msgpack_packer packer = record_begin(engine->storage);
    record_flush(engine->vm, entity, &packer);
    if (UNLIKELY(entity->cell.tag <= TAG_LAST_OBJECT && object_is_wide((Object *)entity)))
        engine->storage->rewrite_bytes = MAX(engine->storage->rewrite_bytes, engine->storage->record.size);
    return record_end(engine->storage, record, error);
}

/* Loading the entity applies its changes. The transaction lets the collector evict it again. */
static Status heap_merge(void *context, Oid oid, StoredEntity *stored, Bytes *record, Error *error) {
    Engine *engine = context;
    Vm *vm = engine->vm;
    engine_begin(engine);
    (void)vm_find(vm, oid);
    bool is_loaded = !vm_faulted(vm);
    engine_rollback(engine);
    const Entity *entity = is_loaded ? resident_find(vm, oid) : NULL;
    if (!entity) return error_set(error, ERR_STORAGE, "a record cannot be loaded");
    msgpack_packer packer = record_begin(engine->storage);
    record_encode(vm, entity, &packer);
    return record_end(engine->storage, record, error);
}

static void heap_mark_clean(void *context, Oid oid) {
    Vm *vm = ((Engine *)context)->vm;
    Entity *entity = resident_find(vm, oid);
    if (entity) record_flushed(vm, entity);
}

static void heap_expect(void *context, const Oid *ids, size_t count, bool to_encode) {
    residents_prefetch(((Engine *)context)->vm, ids, count, to_encode);
}

static void forget(void *engine, Oid oid) {
    Vm *vm = ((Engine *)engine)->vm;
    Entity *entity = resident_find(vm, oid);
    if (!entity) {
        vm_report_replaced(vm, oid); /* a watch may have read it before it was evicted */
        return;
    }
    record_forget(vm, oid);
    record_flushed(vm, entity); /* no sweep will come for it */
}

static bool has_tombstone(FreedHook *hook, Oid oid) {
    return garbage_has_tombstone(OWNER_OF(hook, Storage, freed)->engine->garbage, oid);
}

static void hide_freed(void *context, bool hides) {
    Engine *engine = context;
    engine->vm->freed = hides ? &engine->storage->freed : NULL;
}

static Status heap_apply(void *context, const CommitEntry *entry, Error *error) {
    Engine *engine = context;
    Vm *vm = engine->vm;
    if (store_next_oid(engine->store) > vm->next_oid) vm->next_oid = store_next_oid(engine->store);
    /* An entity that this node's collector deletes has left the heap already, when it got its tombstone. */
    if (entry->kind == COMMIT_FREE && garbage_is_deleting(engine->garbage)) return STATUS_OK;
    earn_rewrite(engine->storage, entry->payload.size);
    if (garbage_apply_entry(engine->garbage, entry, error)) return error->status;
    if (entry->kind != COMMIT_CHANGE && entry->kind != COMMIT_FREE) return STATUS_OK;
    if (entry->kind == COMMIT_CHANGE && resident_find(vm, entry->oid))
        return record_apply(vm, ENTRY_CHANGE, entry->oid, entry->payload, &engine->storage->sink, error);
    if (entry->kind == COMMIT_FREE)
        forget(engine, entry->oid);
    else
        vm_report_replaced(vm, entry->oid);
    return STATUS_OK;
}

/* Dirty entities, taken to be of the heap's average size, may fill half the cache.
 *
 * One wide object can do that alone, and each write to it would then start a sweep of its whole record. So
 * after such a sweep there is no pressure until as many bytes have been logged or loaded. */
static uint64_t heap_pressure(void *context, uint64_t dirty) {
    const Vm *vm = ((Engine *)context)->vm;
    size_t allowance = vm->options.cache_bytes / 2, bytes = vm->stats.bytes;
    if (allowance < ALLOWANCE_BYTES_MIN) allowance = ALLOWANCE_BYTES_MIN;
    if (bytes < allowance || vm->stats.resident == 0 || ((Engine *)context)->storage->rewrite_bytes > 0)
        return 0;
    return (dirty < vm->stats.resident ? bytes / vm->stats.resident * dirty : bytes) / allowance;
}

static bool heap_lets_go(void *context, Bytes entries, uint64_t growth) {
    Engine *engine = context;
    if (!engine->in_transaction) return false;
    uint64_t excused = vm_dropping_bytes(engine->vm);
    return growth < excused ||
           unlinked_outweighs(&engine->storage->unlinked, engine->store, entries, growth - excused);
}

/* ---- Opening and closing ---- */

static Status commit_garbage(void *engine, Error *error) {
    store_note_collection(((Engine *)engine)->store);
    return engine_commit_as(engine, &(Author){.verb = bytes_of("gc")}, error);
}

/* What is unswept cannot be evicted, so a small cache lowers `sweep_bytes`. */
static StoreOptions fit_to_cache(const EngineOptions *options) {
    StoreOptions fitted = options->store;
    uint64_t share = options->vm.cache_bytes / CACHE_PER_SWEEP_BYTE;
    if (share < ALLOWANCE_BYTES_MIN) share = ALLOWANCE_BYTES_MIN;
    if (share < fitted.sweep_bytes) fitted.sweep_bytes = share;
    /* A read of the past may hold the commits of a whole history file. */
    if (2 * share < fitted.history_volume_bytes) fitted.history_volume_bytes = 2 * share;
    return fitted;
}

Status storage_open(Engine *engine, Error *error) {
    engine->storage = malloc(sizeof *engine->storage);
    if (!engine->storage) return store_out_of_memory(error);
    *engine->storage = (Storage){.engine = engine,
                                 .source = {find_record, read_in_place},
                                 .freed = {has_tombstone},
                                 .sink = {sink_entry, sink_dirtied, sink_unlinked, sink_resized}};
    StoreOptions options = fit_to_cache(&engine->options);
    if (store_open(&options, &engine->store, error)) return error->status;
    engine->garbage =
        garbage_new(engine->store, &(GarbageHeap){engine, forget, hide_freed, commit_garbage, heap_merge});
    if (!engine->garbage) return store_out_of_memory(error);
    store_set_heap(engine->store, &(StoreHeap){.context = engine,
                                               .encode = heap_encode,
                                               .merge = heap_merge,
                                               .mark_clean = heap_mark_clean,
                                               .expect = heap_expect,
                                               .apply = heap_apply,
                                               .pressure = heap_pressure,
                                               .lets_go = heap_lets_go});
    return STATUS_OK;
}

void storage_close(Engine *engine) {
    if (!engine->storage) return;
    store_close(engine->store);
    garbage_free(engine->garbage);
    byte_buffer_deinit(&engine->storage->record);
    array_deinit(&engine->storage->unlinked);
    free(engine->storage);
}

RecordSource *storage_source(const Engine *engine) {
    return &engine->storage->source;
}

/* ---- Transactions ---- */

void engine_begin(Engine *engine) {
    assert(!engine->in_transaction);
    vm_begin(engine->vm, !engine->store && !engine->reading);
    engine->in_transaction = true;
}

static Status add_changes(Storage *storage, Vm *vm, Error *error) {
    storage->unlinked.count = 0;
    if (!vm_has_changes(vm) && !vm_faulted(vm)) return STATUS_OK;
    storage->failure.status = STATUS_OK;
    if (vm_prepare_commit(vm, &storage->sink, error)) return error->status;
    if (storage->failure.status) *error = storage->failure;
    return storage->failure.status;
}

Status engine_commit_as(Engine *engine, const Author *author, Error *error) {
    Vm *vm = engine->vm;
    assert(engine->store);
    size_t tapped = engine->note_tap ? engine->note_tap->size : 0;
    if ((engine->in_transaction && add_changes(engine->storage, vm, error)) ||
        (UNLIKELY(!engine->watermark.is_stored) && watermark_join_commit(engine, error)) ||
        (store_has_entries(engine->store) && stamps_commit(engine, author, error))) {
        store_abort(engine->store);
        if (engine->note_tap) engine->note_tap->size = tapped;
        /* A task waits for a disk to have room, but would wait in vain for memory. */
        if (!store_lacked_memory(error)) return error->status;
        heap_note_shortage(vm);
        return error_set(error, ERR_BUDGET, "the system has no memory for the commit; split the work");
    }
    if (engine->in_transaction) vm_commit(vm, &engine->storage->sink);
    engine->in_transaction = false;
    if (engine->listener) engine->listener->ended(engine->listener, true);
    return STATUS_OK;
}

Status engine_commit(Engine *engine, Error *error) {
    static const Author nobody;
    bool may_log = (engine->in_transaction && vm_has_changes(engine->vm)) || store_has_entries(engine->store);
    if (!may_log || !engine->current) return engine_commit_as(engine, &nobody, error);
    Author author = request_author(engine->current);
    return engine_commit_as(engine, &author, error);
}

void engine_rollback(Engine *engine) {
    if (engine->store) store_abort(engine->store);
    if (engine->in_transaction) vm_rollback(engine->vm);
    engine->in_transaction = false;
    if (engine->listener) engine->listener->ended(engine->listener, false);
}
