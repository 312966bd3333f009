/* Builds a new, stopped database from records: for restore, load, compaction and a cluster's catch-up. */
#include "store/internal.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BUILD_BATCH_BYTES = 4 << 20 };

struct StoreBuilder {
    Disk *disk;
    bool owns_disk, has_file;
    SnapshotInfo info;
    HistoryMark history;
    RoundsMark rounds;
    ByteBuffer edits;
};

static void note_database_file(void *context, const char *name) {
    if (strcmp(name, TABLE_NAME) == 0 || segment_number_of(name)) *(bool *)context = true;
}

static Status begin(StoreBuilder *builder, const StoreOptions *options, bool replace, Error *error) {
    DiskOptions disk_options = {
        .directory = options->directory, .create = true, .map_bytes = options->map_bytes};
    if (!builder->disk && disk_open(&disk_options, &builder->disk, error)) return error->status;
    Disk *disk = builder->disk;
    bool has_database = false;
    int code = disk->list(disk, note_database_file, &has_database);
    if (code) return disk_error(disk, code, "list", "", error);
    if (has_database && !replace)
        return error_set(error, ERR_CONFLICT, "%s already holds a database; name an empty directory",
                         disk->path);
    builder->has_file = true;
    return table_create(disk, error);
}

Status store_builder_new(const StoreOptions *options, const SnapshotInfo *info, bool replace,
                         StoreBuilder **out, Error *error) {
    StoreBuilder *builder = malloc(sizeof *builder);
    if (!builder) return store_out_of_memory(error);
    *builder = (StoreBuilder){.disk = options->disk, .owns_disk = !options->disk, .info = *info};
    if (begin(builder, options, replace, error)) {
        store_builder_free(builder);
        return error->status;
    }
    *out = builder;
    return STATUS_OK;
}

static Status flush(StoreBuilder *builder, Error *error) {
    int code = table_write(builder->disk, byte_buffer_bytes(&builder->edits),
                           &(TableState){.phase = TABLE_BUILDING}, (Bytes){0});
    builder->edits.size = 0;
    return code ? disk_error(builder->disk, code, "write", TABLE_NAME, error) : STATUS_OK;
}

static Status flush_if_full(StoreBuilder *builder, Error *error) {
    return builder->edits.size >= BUILD_BATCH_BYTES ? flush(builder, error) : STATUS_OK;
}

Status store_builder_put(StoreBuilder *builder, Oid oid, StoredEntity *entity, Error *error) {
    if (oid == 0 || oid >> ENTRY_KIND_SHIFT != 0 || !table_changes_are_sound(entity->folded))
        return error_set(error, ERR_STORAGE, "entity %" PRIu64 " is malformed", oid);
    if (edits_put_entity(&builder->edits, oid, builder->info.commit, entity, error)) return error->status;
    return flush_if_full(builder, error);
}

Status store_builder_put_system(StoreBuilder *builder, Bytes key, Bytes value, Error *error) {
    if (key.size == 0 || key.size > STORE_SYSTEM_KEY_MAX || value.size == 0)
        return error_set(error, ERR_STORAGE, "a system record is malformed");
    if (edits_put_system(&builder->edits, key, builder->info.commit, value, error)) return error->status;
    return flush_if_full(builder, error);
}

void store_builder_set_info(StoreBuilder *builder, const SnapshotInfo *info) {
    builder->info = *info;
}

void builder_keep_history(StoreBuilder *builder, const HistoryMark *history) {
    builder->history = *history;
}

void builder_keep_rounds(StoreBuilder *builder, const RoundsMark *rounds) {
    builder->rounds = *rounds;
}

Status store_builder_finish(StoreBuilder *builder, Error *error) {
    Identity identity;
    memcpy(identity.bytes, builder->info.identity, sizeof identity.bytes);
    CommitTotals totals = {builder->info.commit, builder->info.next_oid, builder->info.entities};
    if (flush(builder, error) || log_remove_all(builder->disk, error)) return error->status;
    return table_publish(builder->disk, identity, totals, builder->history, builder->rounds, error);
}

void store_builder_free(StoreBuilder *builder) {
    if (!builder) return;
    Disk *disk = builder->disk;
    if (builder->has_file) {
        disk->table_close(disk);
        (void)disk->remove(disk, TABLE_NEW_NAME);
    }
    if (disk && builder->owns_disk) disk_close(disk);
    byte_buffer_deinit(&builder->edits);
    free(builder);
}
