/* Restores a backup and the commits that follow it. Numbers are little-endian.
 *
 *     input:  backup file | commit record... | 0 u32 | whether to keep the `txn` keys u32
 *
 * The commits are applied in a scratch database, as a cluster's follower applies its leader's. The result is
 * then copied, so that the new database appears at once, and with no log, history or free pages. */
#include "core/base/byte_order.h"
#include "server/engine/engine.h"
#include "server/engine/keys.h"
#include "server/engine/tools/tools.h"
#include "store/copy.h"

#include <inttypes.h>

enum { SYNC_EVERY_BYTES = 1 << 20 };

static Status cut_short(const Store *store, Error *error) {
    return error_set(error, ERR_STORAGE, "the commits are cut short, or damaged, after commit %" PRIu64,
                     store_run_commit(store));
}

/* `record` is left empty after the last. */
static Status read_record(FILE *in, const Store *store, ByteBuffer *record, Error *error) {
    char head[sizeof(uint32_t)];
    byte_buffer_recycle(record);
    if (fread(head, sizeof head, 1, in) != 1) return cut_short(store, error);
    size_t size = load_le32(head);
    if (size == 0) return STATUS_OK;
    if (size < COMMIT_HEADER_SIZE || size > COMMIT_SIZE_MAX) return cut_short(store, error);
    if (!byte_buffer_reserve(record, size)) return store_out_of_memory(error);
    memcpy(record->data, head, sizeof head);
    record->size = size;
    return fread(record->data + sizeof head, size - sizeof head, 1, in) == 1 ? STATUS_OK
                                                                             : cut_short(store, error);
}

/* Sweeps and evictions keep the memory bounded, however many commits there are. */
static Status apply_all(FILE *in, Engine *engine, ByteBuffer *record, Error *error) {
    Store *store = engine->store;
    for (size_t unsynced = 0, unswept = 0;;) {
        if (read_record(in, store, record, error)) return error->status;
        if (record->size == 0) return store_sweep_wait(store, error);
        if (store_apply(store, byte_buffer_bytes(record), error)) return error->status;
        unsynced += record->size;
        if (unsynced < SYNC_EVERY_BYTES) continue;
        unswept += unsynced;
        unsynced = 0;
        bool sweeps = unswept >= engine->options.store.sweep_bytes;
        if ((sweeps ? store_sweep_wait : store_sync_wait)(store, error)) return error->status;
        if (sweeps) unswept = 0;
        while (collector_trim(engine->vm)) continue;
    }
}

static Status replay(FILE *in, Engine *engine, const StoreOptions *options, Error *error) {
    ByteBuffer record = {0};
    Status status = apply_all(in, engine, &record, error);
    byte_buffer_deinit(&record);
    if (status) return status;
    char keeps_keys[sizeof(uint32_t)];
    if (fread(keeps_keys, sizeof keeps_keys, 1, in) != 1 || fgetc(in) != EOF)
        return cut_short(engine->store, error);
    CopyChanges changes = {.left_out = load_le32(keeps_keys) ? NULL : KEYS_PREFIX};
    SecretEntry era = secret_entry_new(engine_environment(engine), store_next_oid(engine->store));
    secret_load(engine);
    if (engine->secret.count > 0) {
        changes.added_key = bytes_of(era.key);
        changes.added_value = (Bytes){era.value, sizeof era.value};
    }
    return store_copy(engine->store, options, changes, error);
}

Status backup_replay(FILE *in, const StoreOptions *scratch, const StoreOptions *options, Error *error) {
    EngineOptions settings = engine_default_options(scratch->directory);
    settings.store = *scratch;
    settings.store.must_exist = true;
    settings.store.history_seconds = settings.store.retention_bytes = 0;
    settings.vm.cache_bytes = engine_reader_cache_bytes(settings.vm.cache_bytes);
    Engine *engine;
    if (backup_restore_start(in, scratch, error) || engine_open(&settings, NULL, &engine, error))
        return error->status;
    Status status = replay(in, engine, options, error);
    engine_close(engine);
    return status;
}
