#include "server/offline.h"

#include "server/cluster/cluster.h"
#include "server/engine/tools/tools.h"
#include "server/old_copy.h"
#include "server/streams.h"
#include "store/disk/disk.h"
#include "store/rounds.h"
#include "store/scavenge.h"

#include <unistd.h>

enum { SWEEP_BYTES = 2 << 20 }; /* small, so that an offline mode fits a limit on memory */

enum { REPLAY_SWEEP_BYTES = 8 << 20 };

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
    HistoryReader *history;
    if (history_reader_new(store, &history, error)) return error->status;
    return check_write(&scan, history, is_log_damaged ? log.message : NULL, error);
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

typedef struct {
    StoreOptions store;
    bool with_users;
    ByteBuffer losses;
} Rescue;

static void note_loss(void *rescue, const char *message) {
    ByteBuffer *losses = &((Rescue *)rescue)->losses;
    byte_buffer_append(losses, message, strlen(message));
    byte_buffer_append(losses, "\n", 1);
}

/* The upgrade comes before the log is read, so it is done even if the copy then fails to open. */
static Status upgrade_copy(StoreOptions *options, char copy[PATH_MAX], Error *error) {
    if (old_copy_make(options->directory, copy, error)) return error->status;
    StoreOptions upgrading = *options;
    upgrading.directory = options->directory = copy;
    upgrading.read_only = upgrading.salvages = false;
    upgrading.notice = NULL;
    Store *store;
    if (!store_open(&upgrading, &store, error)) store_close(store);
    return STATUS_OK;
}

static Status open_to_salvage(Rescue *rescue, char copy[PATH_MAX], Store **store, Error *error) {
    StoreOptions *options = &rescue->store;
    Status status = store_open(options, store, error);
    if (status == ERR_DENIED)
        status = upgrade_copy(options, copy, error) ? error->status : store_open(options, store, error);
    if (status ? status != ERR_STORAGE : !store_disk(*store)->has_broken_page) return status;
    if (!status) store_close(*store);
    byte_buffer_clear(&rescue->losses);
    Error cause;
    if (!scavenge(options, &options->disk, &cause)) return store_open(options, store, error);
    if (!status || cause.status != ERR_NOT_FOUND) *error = cause;
    return error->status;
}

static Status salvage(void *context, FullScanStatus *status, FILE *out, Error *error) {
    Rescue *rescue = context;
    rescue->store.read_only = rescue->store.salvages = true;
    rescue->store.notice = note_loss;
    rescue->store.context = rescue;
    char copy[PATH_MAX] = "";
    Store *store = NULL;
    Snapshot *snapshot;
    FullScan scan;
    bool failed = open_to_salvage(rescue, copy, &store, error);
    if (!failed && store_has_old_database(store))
        note_loss(rescue, "this dump leaves out the directory's " OLD_DATABASE_ADVICE);
    failed = failed || snapshot_new(store, &snapshot, error) ||
             full_scan_open(&scan, snapshot, status, out, true, error) ||
             (rescue->losses.failed && store_out_of_memory(error)) ||
             dump_write(&scan,
                        &(DumpOptions){streams_dumped_prefixes(rescue->with_users), true,
                                       byte_buffer_bytes(&rescue->losses), stderr},
                        error);
    old_copy_remove(copy);
    return failed ? error->status : STATUS_OK;
}

static Status compact(void *options, FullScanStatus *status, FILE *out, Error *error) {
    return store_compact(options, error);
}

/* The directory stays locked from the start, so that no other restore takes the scratch for a leftover. */
static Status replay(FILE *in, const StoreOptions *options, Error *error) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" REPLAY_SCRATCH_NAME, options->directory) >= (int)sizeof path)
        return error_set(error, ERR_BAD_REQUEST, "the directory's path is too long");
    StoreOptions scratch = *options, target = *options;
    scratch.directory = path;
    scratch.sweep_bytes = REPLAY_SWEEP_BYTES;
    DiskOptions disk = {.directory = options->directory, .create = true, .map_bytes = options->map_bytes};
    if (disk_open(&disk, &target.disk, error)) return error->status;
    old_copy_remove(path);
    Status status = backup_replay(in, &scratch, &target, error);
    old_copy_remove(path);
    disk_close(target.disk);
    return status;
}

static Status run_forked(FullScanMain *run, void *context, Error *error) {
    FullScanProcess process;
    if (full_scan_spawn(&process, run, context, STDOUT_FILENO, error)) return error->status;
    return full_scan_reap(&process, false, error);
}

Status offline_run(const Options *options, Error *error) {
    StoreOptions store_options = store_default_options(options->data);
    store_options.map_bytes = options->max_database_bytes;
    store_options.sweep_bytes = SWEEP_BYTES;
    bool replays = strcmp(options->offline, "replay") == 0;
    bool replaces =
        replays || strcmp(options->offline, "restore") == 0 || strcmp(options->offline, "load") == 0;
    if (replaces && cluster_check_data(options, error)) return error->status;
    if (strcmp(options->offline, "restore") == 0) return backup_restore(stdin, &store_options, error);
    if (replays) return build_in_empty_directory(replay, stdin, &store_options, error);
    if (strcmp(options->offline, "load") == 0) return dump_load(stdin, &store_options, error);
    Rescue rescue = {.store = store_options, .with_users = strcmp(options->offline, "salvage-users") == 0};
    if (strcmp(options->offline, "check") == 0) return run_forked(check, &store_options, error);
    if (strcmp(options->offline, "compact") == 0) return run_forked(compact, &store_options, error);
    if (rescue.with_users || strcmp(options->offline, "salvage") == 0)
        return run_forked(salvage, &rescue, error);
    return error_set(error, ERR_BAD_REQUEST,
                     "--offline takes check, compact, load, replay, restore, salvage or salvage-users");
}
