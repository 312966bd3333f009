/* The directories of databases that are built anew. */
#include "server/engine/tools/tools.h"
#include "store/internal.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define SCRATCH_NAME "compact.new"

/* A file system's root is as empty as it can be, and a build that was killed leaves only its unfinished file.
 */
static bool counts_as_content(const char *name) {
    static const char *const harmless[] = {".", "..", "lost+found", TABLE_NEW_NAME};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (strcmp(name, harmless[i]) == 0) return false;
    return true;
}

Status build_in_empty_directory(Status (*build)(FILE *in, const StoreOptions *options, Error *error),
                                FILE *in, const StoreOptions *options, Error *error) {
    DIR *directory = opendir(options->directory);
    bool was_missing = !directory, is_empty = true;
    if (was_missing && errno != ENOENT)
        return error_set(error, ERR_STORAGE, "cannot open %s: %s", options->directory, strerror(errno));
    for (const struct dirent *entry; directory && is_empty && (entry = readdir(directory)) != NULL;)
        is_empty = !counts_as_content(entry->d_name);
    if (directory) closedir(directory);
    if (!is_empty)
        return error_set(error, ERR_CONFLICT, "%s is not empty; name a new or empty directory",
                         options->directory);
    Status status = build(in, options, error);
    if (status && was_missing) (void)rmdir(options->directory);
    return status;
}

typedef struct {
    StoreBuilder *builder;
    Error *error;
    Status status;
} Copying;

static bool copy_system_entry(void *context, Bytes key, Bytes value) {
    Copying *copying = context;
    copying->status = store_builder_put_system(copying->builder, key, value, copying->error);
    return !copying->status;
}

static Status copy_all(Snapshot *snapshot, StoreBuilder *builder, Error *error) {
    for (Oid oid = 0;;) {
        StoredEntity entity;
        if (snapshot_next(snapshot, &oid, error)) return error->status;
        if (oid == 0) break;
        if (snapshot_get(snapshot, oid, &entity, error) || store_builder_put(builder, oid, &entity, error))
            return error->status;
    }
    Copying copying = {builder, error, STATUS_OK};
    if (snapshot_system_scan(snapshot, bytes_of(""), bytes_of(""), copy_system_entry, &copying, error) ||
        copying.status)
        return error->status;
    return store_builder_finish(builder, error);
}

/* A stopped database needs no log, so it is whole at each step. */
static Status take_place(Disk *disk, Error *error) {
    if (log_remove_all(disk, error)) return error->status;
    int code = disk->sync_names(disk);
    if (!code) code = disk->rename(disk, SCRATCH_NAME "/" TABLE_NAME, TABLE_NAME);
    if (!code) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "replace", TABLE_NAME, error) : STATUS_OK;
}

Status store_compact(const StoreOptions *options, Error *error) {
    char scratch[PATH_MAX];
    if (snprintf(scratch, sizeof scratch, "%s/" SCRATCH_NAME, options->directory) >= (int)sizeof scratch)
        return error_set(error, ERR_BAD_REQUEST, "the directory's path is too long");
    StoreOptions old_options = *options, new_options = *options;
    old_options.must_exist = true;
    new_options.directory = scratch;
    Store *store;
    if (store_open(&old_options, &store, error)) return error->status;
    Snapshot *snapshot = NULL;
    StoreBuilder *builder = NULL;
    SnapshotInfo info;
    bool failed = store_finish(store, error) || snapshot_new(store, &snapshot, error) ||
                  snapshot_load(snapshot, &info, error) ||
                  store_builder_new(&new_options, &info, true, &builder, error) ||
                  copy_all(snapshot, builder, error) || take_place(store->disk, error);
    store_builder_free(builder);
    snapshot_free(snapshot);
    (void)rmdir(scratch);
    store_close(store);
    return failed ? error->status : STATUS_OK;
}
