#include "server/engine/storage.h"

#include "core/base/short_copy.h"
#include "core/heap/tables.h"
#include "core/record/commit.h"
#include "store/buffer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { CACHE_PER_SWEEP_BYTE = 8, ALLOWANCE_BYTES_MIN = 2 << 20 };

struct Database {
    CommitSink sink; /* first, so that a sink is its database */
    Store *store;
    Garbage *garbage;
    Vm *vm;
    VmOptions vm_options;
    Oid loading_oid;
    StoredEntity loading; /* the changes that core has yet to take */
    StoreBuffer record;
    Error failure; /* of a callback that cannot return one */
};

/* ---- What core asks of the store ---- */

static Status host_load(void *context, Oid oid, Bytes *record, Error *error) {
    Database *database = context;
    if (garbage_is_condemned(database->garbage, oid)) return ERR_NOT_FOUND;
    database->loading_oid = oid;
    Status status = store_load(database->store, oid, &database->loading, error);
    if (status) database->loading = (StoredEntity){0};
    *record = database->loading.record;
    if (status || record->size > 0) return status;
    if (oid < FIRST_USER_OID) return ERR_NOT_FOUND; /* a built-in that has only changes so far */
    return error_set(error, ERR_STORAGE, "the record of object %" PRIu64 " is missing; run `slotdb check`",
                     oid);
}

static Status host_load_change(void *context, Oid oid, size_t index, Bytes *change, Error *error) {
    Database *database = context;
    if (UNLIKELY(oid != database->loading_oid)) { /* applying the last change loaded something else */
        database->loading_oid = oid;
        if (store_load(database->store, oid, &database->loading, error)) return error->status;
        for (size_t i = 0; i < index; i++) (void)stored_entity_next_change(&database->loading, change);
    }
    if (!stored_entity_next_change(&database->loading, change)) *change = (Bytes){0};
    return STATUS_OK;
}

static void sink_entry(CommitSink *sink, EntryKind kind, Oid oid, Bytes body) {
    static const CommitEntryKind kinds[] = {
        [ENTRY_CREATE] = COMMIT_CREATE, [ENTRY_CHANGE] = COMMIT_CHANGE, [ENTRY_NOTE] = COMMIT_NOTE};
    Database *database = (Database *)sink;
    Error *failure = &database->failure;
    if (!failure->status && !garbage_see_entry(database->garbage, kinds[kind], oid, body, failure))
        failure->status = store_add(database->store, kinds[kind], oid, body, failure);
}

static void sink_unlinked(CommitSink *sink, Oid oid) {
    garbage_touch(((Database *)sink)->garbage, oid);
}

/* The store learns what is dirty from the entries. */
static void sink_dirtied(CommitSink *sink, Entity *entity) {
}

/* ---- What the store asks of core ---- */

static int record_write(void *context, const char *data, size_t size) {
    Database *database = context;
    StoreBuffer *record = &database->record;
    if (size == 0) return 0;
    if (store_buffer_reserve(record, size, &database->failure)) return -1;
    record->size += size;
    short_copy(record->data + record->size - size, data, size);
    return 0;
}

static msgpack_packer record_begin(Database *database) {
    database->failure.status = STATUS_OK;
    store_buffer_clear(&database->record);
    return (msgpack_packer){database, record_write};
}

static Status record_end(Database *database, Bytes *record, Error *error) {
    if (database->failure.status) *error = database->failure;
    *record = store_buffer_bytes(&database->record);
    return database->failure.status;
}

static Status heap_encode(void *context, Oid oid, Bytes *record, Error *error) {
    Database *database = context;
    Entity *entity = resident_find(database->vm, oid);
    if (!entity || !(entity->cell.flags & CELL_DIRTY)) return ERR_NOT_FOUND;
    msgpack_packer packer = record_begin(database);
    record_flush(database->vm, entity, &packer);
    return record_end(database, record, error);
}

/* Loading the entity applies its changes. The transaction lets the collector evict it again. */
static Status heap_merge(void *context, Oid oid, StoredEntity *stored, Bytes *record, Error *error) {
    Database *database = context;
    Vm *vm = database->vm;
    vm_begin(vm, true);
    (void)vm_find(vm, oid);
    bool is_loaded = !vm_faulted(vm);
    vm_rollback(vm);
    const Entity *entity = is_loaded ? resident_find(vm, oid) : NULL;
    if (!entity) return error_set(error, ERR_STORAGE, "a record cannot be loaded");
    msgpack_packer packer = record_begin(database);
    record_encode(vm, entity, &packer);
    return record_end(database, record, error);
}

static void heap_mark_clean(void *context, Oid oid) {
    Vm *vm = ((Database *)context)->vm;
    Entity *entity = resident_find(vm, oid);
    if (entity) record_flushed(vm, entity);
}

static void heap_expect(void *context, const Oid *ids, size_t count, bool to_encode) {
    residents_prefetch(((Database *)context)->vm, ids, count, to_encode);
}

static void tell_watches(Vm *vm, Oid oid) {
    if (vm->writes) vm->writes->saw(vm->writes, oid, NULL);
}

static void forget(void *database, Oid oid) {
    Vm *vm = ((Database *)database)->vm;
    Entity *entity = resident_find(vm, oid);
    if (!entity) {
        tell_watches(vm, oid); /* one may have read it before it was evicted */
        return;
    }
    record_forget(vm, oid);
    record_flushed(vm, entity); /* no sweep will come for it */
}

static Status heap_apply(void *context, const CommitEntry *entry, Error *error) {
    Database *database = context;
    Vm *vm = database->vm;
    if (store_next_oid(database->store) > vm->next_oid) vm->next_oid = store_next_oid(database->store);
    /* The heap forgot what this process frees when it was condemned. */
    if (entry->kind == COMMIT_FREE && garbage_is_deleting(database->garbage)) return STATUS_OK;
    if (garbage_apply_entry(database->garbage, entry, error)) return error->status;
    if (entry->kind != COMMIT_CHANGE && entry->kind != COMMIT_FREE) return STATUS_OK;
    if (entry->kind == COMMIT_CHANGE && resident_find(vm, entry->oid))
        return record_apply(vm, ENTRY_CHANGE, entry->oid, entry->payload, &database->sink, error);
    if (entry->kind == COMMIT_FREE)
        forget(database, entry->oid);
    else
        tell_watches(vm, entry->oid);
    return STATUS_OK;
}

/* Dirty entities, taken to be of the heap's average size, may fill half the cache. */
static uint64_t heap_pressure(void *context, uint64_t dirty) {
    const Vm *vm = ((Database *)context)->vm;
    size_t allowance = vm->options.cache_bytes / 2, bytes = vm->stats.bytes;
    if (allowance < ALLOWANCE_BYTES_MIN) allowance = ALLOWANCE_BYTES_MIN;
    if (bytes < allowance || vm->stats.resident == 0) return 0;
    return (dirty < vm->stats.resident ? bytes / vm->stats.resident * dirty : bytes) / allowance;
}

/* ---- The database ---- */

static Status start_vm(Database *database, Error *error) {
    Host host = {.context = database,
                 .load = host_load,
                 .load_change = host_load_change,
                 .environment = &real_environment};
    if (!database->garbage) database->garbage = garbage_new(database->store, forget, database);
    if (!database->garbage) return store_out_of_memory(error);
    if (garbage_reset(database->garbage, error)) return error->status;
    database->vm = vm_new(&host, &database->vm_options);
    Oid next_oid = store_next_oid(database->store);
    if (next_oid > database->vm->next_oid) database->vm->next_oid = next_oid;
    return record_load_builtins(database->vm, error);
}

Status database_open(const StoreOptions *store_options, const VmOptions *vm_options, Database **out,
                     Error *error) {
    Database *database = malloc(sizeof *database);
    if (!database) return store_out_of_memory(error);
    *database = (Database){.sink = {sink_entry, sink_dirtied, sink_unlinked}, .vm_options = *vm_options};
    StoreOptions options = *store_options;
    uint64_t share = vm_options->cache_bytes / CACHE_PER_SWEEP_BYTE;
    if (share < ALLOWANCE_BYTES_MIN) share = ALLOWANCE_BYTES_MIN;
    if (share < options.sweep_bytes) options.sweep_bytes = share;
    if (store_open(&options, &database->store, error) || start_vm(database, error)) {
        database_close(database);
        return error->status;
    }
    store_set_heap(database->store, &(StoreHeap){.context = database,
                                                 .encode = heap_encode,
                                                 .merge = heap_merge,
                                                 .mark_clean = heap_mark_clean,
                                                 .expect = heap_expect,
                                                 .apply = heap_apply,
                                                 .pressure = heap_pressure});
    *out = database;
    return STATUS_OK;
}

void database_close(Database *database) {
    if (!database) return;
    if (database->vm) vm_free(database->vm);
    store_close(database->store);
    store_buffer_deinit(&database->record);
    garbage_free(database->garbage);
    free(database);
}

Store *database_store(const Database *database) {
    return database->store;
}

Garbage *database_garbage(const Database *database) {
    return database->garbage;
}

Vm *database_vm(const Database *database) {
    return database->vm;
}

static Status add_changes(Database *database, Error *error) {
    database->failure.status = STATUS_OK;
    if (vm_prepare_commit(database->vm, &database->sink, error)) return error->status;
    if (database->failure.status) *error = database->failure;
    return database->failure.status;
}

Status database_commit(Database *database, Error *error) {
    Vm *vm = database->vm;
    if ((vm_has_changes(vm) || vm_faulted(vm)) && add_changes(database, error)) {
        store_abort(database->store);
        return error->status;
    }
    if (store_commit(database->store, vm->next_oid, error)) return error->status;
    vm_commit(vm, &database->sink);
    return STATUS_OK;
}

Status database_recover(Database *database, Error *error) {
    if (database->vm) vm_free(database->vm);
    database->vm = NULL;
    if (store_recover(database->store, error)) return error->status;
    return start_vm(database, error);
}
