#include "server/offline.h"

#include "server/cluster/cluster.h"
#include "server/engine/tools/tools.h"
#include "server/old_copy.h"

#include <unistd.h>

static bool pass_commit(void *context, const Commit *commit) {
    return true;
}

static Status check_store(Store *store, FullScanStatus *status, FILE *out, Error *error) {
    Snapshot *snapshot;
    FullScan scan;
    if (snapshot_new(store, &snapshot, error) || full_scan_open(&scan, snapshot, status, out, true, error))
        return error->status;
    Error log;
    bool is_log_damaged = store_read_commits(store, store_stats(store).feed_floor, pass_commit, NULL, &log);
    return check_write(&scan, is_log_damaged ? log.message : NULL, error);
}

static Status check(void *context, FullScanStatus *status, FILE *out, Error *error) {
    StoreOptions options = *(StoreOptions *)context;
    char copy[PATH_MAX] = "";
    Store *store;
    options.read_only = true;
    Status outcome = store_open(&options, &store, error);
    if (outcome == ERR_DENIED) {
        outcome = old_copy_make(options.directory, copy, error);
        options.directory = copy;
        options.read_only = false;
        if (!outcome) outcome = store_open(&options, &store, error);
    }
    if (!outcome) outcome = check_store(store, status, out, error);
    old_copy_remove(copy);
    return outcome;
}

static Status compact(void *options, FullScanStatus *status, FILE *out, Error *error) {
    return store_compact(options, error);
}

Status offline_run(const Options *options, Error *error) {
    StoreOptions store_options = store_default_options(options->data);
    store_options.map_bytes = options->max_database_bytes;
    bool replaces = strcmp(options->offline, "restore") == 0 || strcmp(options->offline, "load") == 0;
    if (replaces && cluster_check_data(options, error)) return error->status;
    if (strcmp(options->offline, "restore") == 0) return backup_restore(stdin, &store_options, error);
    if (strcmp(options->offline, "load") == 0) return dump_load(stdin, &store_options, error);
    bool checks = strcmp(options->offline, "check") == 0;
    if (!checks && strcmp(options->offline, "compact") != 0)
        return error_set(error, ERR_BAD_REQUEST, "--offline takes check, compact, load or restore");
    FullScanProcess process;
    if (full_scan_spawn(&process, checks ? check : compact, &store_options, STDOUT_FILENO, error))
        return error->status;
    return full_scan_reap(&process, false, error);
}
