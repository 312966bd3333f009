/* Opening, recovering and closing a store. */
#include "store/internal.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEGMENT_BYTES_MIN = 4 * DISK_BLOCK };

/* Admission keeps data.mdb within its limit. The map is larger by this many sweeps, so that what was logged
 * under another limit can still be swept. */
enum { MAP_MARGIN_SWEEPS = 8 };

StoreOptions store_default_options(const char *directory) {
    return (StoreOptions){.directory = directory,
                          .sweep_bytes = 32U << 20,
                          .retention_bytes = 64U << 20,
                          .history_seconds = UINT64_C(7) * 86400,
                          .history_bytes = HISTORY_BYTES_DEFAULT,
                          .history_volume_bytes = 48U << 20,
                          .segment_bytes = 8U << 20,
                          .map_bytes = (uint64_t)1 << 40,
                          .environment = &real_environment};
}

static Status create_database(Store *store, Error *error) {
    Disk *disk = store->disk;
    SegmentRange files;
    if (log_list(disk, &files, error)) return error->status;
    if (files.highest)
        return error_set_damage(
            error,
            "%s/" TABLE_NAME
            " is missing, though its log is there; put it back, or restore a backup into an empty directory",
            disk->path);
    if (store->node.file.is_alone)
        return error_set_damage(
            error, "%s/" TABLE_NAME " is missing; put it back, or restore a backup into an empty directory",
            disk->path);
    if (store->options.must_exist || store->options.read_only)
        return error_set(error, ERR_STORAGE, "%s holds no SlotDB database", disk->path);
    Identity identity;
    environment_random(store->options.environment, &identity, sizeof identity);
    if (table_create(disk, error)) return error->status;
    return table_publish(disk, identity, (CommitTotals){0}, (HistoryMark){0}, (RoundsMark){0}, error);
}

static Status open_table(Store *store, Error *error) {
    Disk *disk = store->disk;
    FileMode mode = store->options.read_only ? FILE_READ : FILE_WRITE;
    int code = disk->table_open(disk, TABLE_NAME, mode);
    if (code == ENOENT) {
        if (create_database(store, error)) return error->status;
        code = disk->table_open(disk, TABLE_NAME, mode);
    }
    return code ? disk_error(disk, code, "open", TABLE_NAME, error) : STATUS_OK;
}

/* Gives a stopped database whose log is gone a new one. Each step leaves a state that the next start accepts.
 */
static Status restart_log(Store *store, Error *error) {
    Disk *disk = store->disk;
    TableState state = store->state;
    state.position = (LogPosition){state.position.segment + 1, DISK_BLOCK, 0};
    if (log_remove_all(disk, error) || table_write_state(disk, &state, error)) return error->status;
    store->state = state;
    return log_create(&store->log, state.position.segment, error);
}

Status store_activate(Store *store, Error *error) {
    if (store->is_active) return STATUS_OK;
    if (store->disk->has_broken_page) return disk_error(store->disk, EBADMSG, "write", TABLE_NAME, error);
    if (store->log.file < 0 && restart_log(store, error)) return error->status;
    store->state.stopped = false; /* before the write, which may happen even if it fails */
    if (table_write_state(store->disk, &store->state, error)) return error->status;
    store->is_active = true;
    log_open_receipt(&store->log);
    return STATUS_OK;
}

static Status replay_commit(void *context, const Commit *commit, Error *error) {
    Store *store = context;
    store->replayed++;
    return store_absorb(store, commit, ORIGIN_RECOVERY, error);
}

static Status salvage_log(const Store *store, const Error *cause) {
    if (cause->status != ERR_STORAGE) return cause->status;
    store_notice(store, "any commits after %" PRIu64 " are lost%s: %.*s", store->run.commit,
                 store->run.commit < store->state.newest ? ", but for parts of them that had been swept" : "",
                 (int)strcspn(cause->message, ";"), cause->message);
    return STATUS_OK;
}

static Status replay_agreed(Store *store, Error *error) {
    Log *log = &store->log;
    SegmentReader reader = {
        .disk = store->disk, .identity = log->identity, .cuts = log->cuts, .window_bytes = LOG_REPLAY_WINDOW};
    log->replayed = store->state.position;
    Status status =
        log_replay(&reader, &log->replayed, store->run.commit, log->durable, replay_commit, store, error);
    log->replayed = (LogPosition){0};
    segment_reader_deinit(&reader);
    return status;
}

static Status recover_rounds(Store *store, SegmentRange files, bool has_log, Error *error) {
    if (!rounds_recover(store, files, has_log, error)) return replay_agreed(store, error);
    Error ignored;
    if (store->options.salvages) (void)replay_agreed(store, &ignored);
    return error->status;
}

static Status recover_log(Store *store, Error *error) {
    const TableState *state = &store->state;
    SegmentRange files;
    if (store_is_replicated(store)) return replay_agreed(store, error); /* the log has stayed open */
    if (log_list(store->disk, &files, error)) return error->status;
    bool has_no_log = state->stopped && (files.highest == 0 || files.highest < state->position.segment);
    if (state->rounds.agreed.index) return recover_rounds(store, files, !has_no_log, error);
    Error cause;
    if (!has_no_log && log_recover(&store->log, files, state->position, replay_commit, store, &cause)) {
        *error = cause;
        if (!state->stopped || store->replayed > 0) return error->status;
        return error_set(error, cause.status,
                         "%s. But " TABLE_NAME " is from a clean stop at commit %" PRIu64
                         ", and needs no log: if that was the last stop, move the log-* files away",
                         cause.message, state->checkpoint.commit);
    }
    if (store->run.commit < state->newest)
        return error_set_damage(
            error,
            "the log in %s ends at commit %" PRIu64 ", but " TABLE_NAME " holds part of commit %" PRIu64
            ", so the log is damaged or from an earlier copy; put back the right one, or restore a backup",
            store->disk->path, store->run.commit, state->newest);
    return STATUS_OK;
}

static Status recover(Store *store, Error *error) {
    Disk *disk = store->disk;
    /* A killed process may have renamed files without syncing the directory. */
    int code = store->options.read_only ? 0 : disk->sync_names(disk);
    if (code) return disk_error(disk, code, "sync", "", error);
    if (store_upgrade(store, error) || table_begin_read(&store->view.table, error)) return error->status;
    store->state = store->view.table.state;
    store->view.table.least_generation = store->state.generation;
    /* Only damage to LMDB's meta pages leads back to the time when the file was being built. */
    if (store->state.phase != TABLE_READY) return table_state_error(disk, EBADMSG, error);
    /* Only the cluster knows whether the last rounds were answered. */
    if (store->state.rounds.agreed.index && !store->options.is_node && !store->options.read_only)
        return error_set(
            error, ERR_CONFLICT,
            "%s holds the database of a cluster's node; start it with --node and --cluster, or read "
            "all that it has with `slotdb --data %s dump --salvage`",
            disk->path, disk->path);
    view_refresh(&store->view);
    store->run = store->state.checkpoint;
    store->replayed = 0;
    if (!store_is_replicated(store))
        log_init(&store->log, disk, &store->state.identity, &store->options, &store->cuts, store->run.commit);
    if (history_open(store, error)) return error->status;
    if (recover_log(store, error)) return store->options.salvages ? salvage_log(store, error) : error->status;
    store_assert_invariants(store);
    store->sweep.entries_seen = store->entries; /* what was replayed is no debt that slows writers */
    if (store->options.read_only) return STATUS_OK;

    /* A sweep turns the memtable into records, which frees its memory and spares the next start. */
    if (store->replayed > 0) (void)store_sweep_request(store);
    Error failure;
    if (store_activate(store, &failure))
        store_notice(store, "serving reads only for now: %s", failure.message);
    if (!disk->has_broken_page) space_open(store);
    return STATUS_OK;
}

/* Drops all that the store has in memory but for its log, and writes nothing. */
static void forget_commits(Store *store) {
    sweep_deinit(store);
    history_close(store);
    view_deinit(&store->view);
    store_drop_log_index(store);
    id_set_deinit(&store->dirty);
    byte_buffer_deinit(&store->draft);
    store->effect = (CommitEffect){0};
    store->space.unswept = store->space.sweeping = (Demand){0};
    store->unswept_bytes = 0;
    store->is_active = false;
}

static void forget(Store *store) {
    forget_commits(store);
    log_deinit(&store->log);
    rounds_deinit(&store->rounds);
}

static Status break_for_good(Store *store, const Error *error) {
    forget(store);
    store->broken = *error;
    store->broken.status = ERR_UNKNOWN_OUTCOME;
    return error->status;
}

Status store_set_aside(Store *store, const Error *cause, Error *error) {
    Error first = *cause;
    *error = first;
    if (!store_has_peers(store) || store_is_being_read(store)) return error->status;
    forget(store);
    store->disk->table_close(store->disk);
    store->cuts.newest = NULL;
    store->broken.status = STATUS_OK;
    store->options.must_exist = false;
    store->disk->has_met_damage = false;
    if (rounds_set_files_aside(store, &first, error) || open_table(store, error) || recover(store, error))
        return break_for_good(store, error);
    return STATUS_OK;
}

/* A node gets over damage, since its peers have the database. */
static Status mend(Store *store, Error *error) {
    return store_failed_for_damage(error) ? store_set_aside(store, error, error) : error->status;
}

static Status reopen(Store *store, bool keeps_log, Error *error) {
    /* A node has yet to mend that file, whatever its role becomes. */
    uint64_t damaged_file = keeps_log ? history_damaged_file(store) : 0;
    (keeps_log ? forget_commits : forget)(store);
    history_note_damage(store, damaged_file);
    store->broken.status = STATUS_OK;
    Status status = STATUS_OK;
    /* After some failures LMDB works only once it is opened again. Snapshots keep it open. */
    if (!store_is_being_read(store)) {
        store->disk->table_close(store->disk);
        store->options.must_exist = true;
        status = open_table(store, error);
    }
    if (!status) status = recover(store, error);
    return status ? break_for_good(store, error) : STATUS_OK;
}

Status store_recover(Store *store, Error *error) {
    /* A node's log may hold more than it has applied, and its peers count on all of that. */
    bool keeps_log = store_is_replicated(store) && !store_is_broken(store);
    if (keeps_log && !reopen(store, true, error)) return STATUS_OK;
    return reopen(store, false, error) ? mend(store, error) : STATUS_OK;
}

static Status open_disk(Store *store, Error *error) {
    const StoreOptions *options = &store->options;
    store->disk = options->disk;
    if (store->disk) return STATUS_OK;
    DiskOptions disk_options = {.directory = options->directory,
                                .create = !options->must_exist && !options->read_only,
                                .map_bytes = options->map_bytes,
                                .map_margin_bytes = MAP_MARGIN_SWEEPS * options->sweep_bytes,
                                .wake = options->wake,
                                .context = options->context};
    store->owns_disk = true;
    return disk_open(&disk_options, &store->disk, error);
}

Status store_open(const StoreOptions *options, Store **out, Error *error) {
    assert(options->segment_bytes >= SEGMENT_BYTES_MIN);
    assert(options->segment_bytes % DISK_BLOCK == 0);
    Store *store = calloc(1, sizeof *store);
    if (!store) return store_out_of_memory(error);
    store->options = *options;
    link_init(&store->history.readers);
    if (open_disk(store, error)) {
        free(store);
        return error->status;
    }
    store->view.table.nodes.disk = store->disk;
    store->disk->has_met_damage = false;
    if (store_read_node_file(store, error) ||
        ((open_table(store, error) || recover(store, error)) && mend(store, error))) {
        store_close(store);
        return error->status;
    }
    *out = store;
    return STATUS_OK;
}

Status store_finish(Store *store, Error *error) {
    if (store->options.read_only) return STATUS_OK;
    if (store_sweep_wait(store, error)) {
        Error cause = *error;
        if (cause.status != ERR_STORAGE) return cause.status;
        return error_set(error, ERR_STORAGE,
                         "the last sweep failed, so keep the log, which has every commit: %s", cause.message);
    }
    assert(store->state.checkpoint.commit == store->run.commit);
    history_maintain(store);
    (void)history_delete_now(store); /* or else the next start does */
    if (store->state.stopped) return STATUS_OK;
    TableState state = store->state;
    state.position = *log_next_position(&store->log);
    state.rounds = rounds_mark(store);
    state.stopped = true;
    /* If the write fails it may still have happened, so the next commit must clear `stopped` either way. */
    store->is_active = false;
    if (table_write_state(store->disk, &state, error)) return error->status;
    store->state = state;
    log_trim(&store->log, store_lowest_segment(store, state.position.segment));
    return STATUS_OK;
}

typedef struct {
    uint64_t first, last, count; /* of the segments that are needed, and how many were seen */
    bool has_table;
} NeededFiles;

static void count_needed(void *context, const char *name) {
    NeededFiles *files = context;
    uint64_t number = segment_number_of(name);
    files->count += number >= files->first && number <= files->last;
    files->has_table |= strcmp(name, TABLE_NAME) == 0;
}

bool store_lacks_files(const Store *store) {
    NeededFiles files = {.first = store->state.position.segment, .last = store->log.tail.segment};
    if (!store->is_active || store_is_broken(store)) return false;
    int code = store->disk->list(store->disk, count_needed, &files);
    return code ? code == ENOENT : !files.has_table || files.count <= files.last - files.first;
}

Status store_replace(Store *store, const char *name, Error *error) {
    return store_replace_keeping(store, name, NULL, error);
}

Status store_replace_keeping(Store *store, const char *name, const char *prefix, Error *error) {
    Disk *disk = store->disk;
    if (store_is_being_read(store)) return error_set(error, ERR_CONFLICT, "%s is being read", disk->path);
    /* A node may be taking a copy just because its own database cannot be written. */
    if (store_finish(store, error) && !store->options.is_node) return error->status;
    forget(store);
    store->cuts.newest = NULL;
    store->disk->has_met_damage = false;
    error_set(&store->broken, ERR_UNKNOWN_OUTCOME, "the database has been replaced");
    if (transfer_take_history(store, name, error)) return error->status;
    disk->table_close(disk);
    /* A stopped database needs no log, so it is whole at each step. */
    if (prefix ? rounds_rename_files(disk, prefix, error) : log_remove_all(disk, error)) return error->status;
    char path[NAME_MAX];
    (void)snprintf(path, sizeof path, "%s/" TABLE_NAME, name);
    int code = disk->sync_names(disk);
    if (!code) code = disk->rename(disk, path, TABLE_NAME);
    if (!code) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "replace", TABLE_NAME, error) : STATUS_OK;
}

void store_close(Store *store) {
    if (!store) return;
    assert(!store_is_being_read(store));
    forget(store);
    store->disk->table_close(store->disk);
    if (store->owns_disk) disk_close(store->disk);
    log_cuts_deinit(&store->cuts);
    free(store);
}
