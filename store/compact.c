/* Compaction: copies a stopped database into a new file in a subdirectory, which then takes the old one's
 * place. */
#include "core/base/bytes.h"
#include "store/copy.h"
#include "store/internal.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define SCRATCH_NAME "compact.new"

typedef struct {
    StoreBuilder *builder;
    const char *left_out;
    Error *error;
    Status status;
} Copying;

static bool copy_system_entry(void *context, Bytes key, Bytes value) {
    Copying *copying = context;
    if (copying->left_out && bytes_have_prefix(key, bytes_of(copying->left_out))) return true;
    copying->status = store_builder_put_system(copying->builder, key, value, copying->error);
    return !copying->status;
}

static Status copy_all(Snapshot *snapshot, StoreBuilder *builder, CopyChanges changes, Error *error) {
    for (Oid oid = 0;;) {
        StoredEntity entity;
        if (snapshot_next(snapshot, &oid, error)) return error->status;
        if (oid == 0) break;
        if (snapshot_get(snapshot, oid, &entity, error) || store_builder_put(builder, oid, &entity, error))
            return error->status;
    }
    Copying copying = {builder, changes.left_out, error, STATUS_OK};
    if (snapshot_system_scan(snapshot, bytes_of(""), bytes_of(""), copy_system_entry, &copying, error) ||
        copying.status)
        return error->status;
    if (changes.added_key.size &&
        store_builder_put_system(builder, changes.added_key, changes.added_value, error))
        return error->status;
    return store_builder_finish(builder, error);
}

static Status build_copy(Store *store, const StoreOptions *options, bool replaces, CopyChanges changes,
                         Error *error) {
    Snapshot *snapshot = NULL;
    StoreBuilder *builder = NULL;
    SnapshotInfo info;
    bool failed = snapshot_new(store, &snapshot, error) || snapshot_load(snapshot, &info, error) ||
                  store_builder_new(options, &info, replaces, &builder, error);
    /* The rows stay the same but for their stamps, so history still fits them. */
    if (!failed && replaces) builder_keep_history(builder, &store->state.history);
    if (!failed && replaces) builder_keep_rounds(builder, &store->state.rounds);
    failed = failed || copy_all(snapshot, builder, changes, error);
    store_builder_free(builder);
    snapshot_free(snapshot);
    return failed ? error->status : STATUS_OK;
}

Status store_copy(Store *store, const StoreOptions *options, CopyChanges changes, Error *error) {
    return build_copy(store, options, false, changes, error);
}

/* The copy may be smaller than the pages in use, so it is tried even if they would not fit. */
static void explain_lack_of_room(const Store *store, Error *error) {
    SpaceStats space = store_space_stats(store);
    if (error->status != ERR_STORAGE || space.disk_free_bytes >= space.data_bytes) return;
    error_set(
        error, ERR_STORAGE,
        "compacting needs up to %s free on the disk, which has %s; the database is unchanged. Make room, "
        "or back up to another disk and restore from there",
        size_text(space.data_bytes).text, size_text(space.disk_free_bytes).text);
}

/* The log goes, and after a crash it may hold answered commits that this node does not know to be agreed. */
static Status check_rounds(const Store *store, Error *error) {
    if (store->rounds.was_stopped || store->log.logged == store->log.durable) return STATUS_OK;
    return error_set(error, ERR_CONFLICT,
                     "%s is from a node that did not stop cleanly; let it join its cluster, and then stop it",
                     store->disk->path);
}

Status store_compact(const StoreOptions *options, Error *error) {
    char scratch[PATH_MAX];
    if (snprintf(scratch, sizeof scratch, "%s/" SCRATCH_NAME, options->directory) >= (int)sizeof scratch)
        return error_set(error, ERR_BAD_REQUEST, "the directory's path is too long");
    StoreOptions old_options = *options, new_options = *options;
    old_options.must_exist = true;
    old_options.history_as_before = true;
    new_options.directory = scratch;
    Store *store;
    if (store_open(&old_options, &store, error)) return error->status;
    bool failed = check_rounds(store, error) || store_finish(store, error) ||
                  build_copy(store, &new_options, true, (CopyChanges){0}, error);
    if (failed) explain_lack_of_room(store, error);
    failed = failed || store_replace(store, SCRATCH_NAME, error);
    (void)rmdir(scratch);
    store_close(store);
    return failed ? error->status : STATUS_OK;
}
