/* The states of a `forget`, and what leads to the next:
 *
 * - SWEEPING: the log has moved into a new file, and no earlier one is needed. So history has all that is to
 *   be forgotten, and its last volume is closed.
 * - SETTLING: no slice is under way that adds to a volume that will be replaced.
 * - REWRITING: history's thread has written, in place of the volumes that begin before the commit, one that
 *   begins at it; or there were none to rewrite.
 * - DELETING: the older volumes and the log's older files are gone.
 *
 * A crash leaves history as it was or as it is to be, since the new volume takes its place with one rename.
 */
#include "store/history/forget.h"

#include "store/history/reader.h"
#include "store/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

enum { READER_PATIENCE_SECONDS = 60 };

struct Forgetting {
    enum { SWEEPING, SETTLING, REWRITING, DELETING } state;
    uint64_t asked, commit; /* the second may move up to the oldest that can be read */
    uint64_t ticket;
    uint64_t first_segment;  /* of the log, that has nothing old */
    uint64_t settled_number; /* the last volume that was closed for it */
    uint64_t waits_until_us; /* for the reads that need the older ones */
    RecordMerger merger;
    bool insists;

    /* For history's thread. */
    Job job;
    bool is_started;
    atomic_bool is_cancelled;
    HistoryReader *reader;
    size_t last;       /* the index of the last volume that the new one replaces */
    uint64_t whole_at; /* the first commit that can be read without those */
    VolumeInfo volume;
    PartWriter writer;
    Error failure;
};

/* ---- The new volume, on history's thread ---- */

static Status add_entities(Forgetting *forgetting, const IdSet *ids, Error *error) {
    const RecordMerger *merger = &forgetting->merger;
    Oid limit = forgetting->volume.header.id_limit;
    for (Oid oid = id_set_next(ids, 0); oid && oid < limit && !forgetting->writer.code;
         oid = id_set_next(ids, oid)) {
        if (forgetting->is_cancelled) return error_set(error, ERR_STORAGE, "the store is closing");
        Image image = {.oid = oid, .stamp = forgetting->commit, .form = IMAGE_PRESENT};
        Status status = merger->record(merger->context, oid, &image.record, error);
        if (status && status != ERR_NOT_FOUND) return status;
        part_add_image(&forgetting->writer, status ? &(Image){.oid = oid} : &image);
    }
    return STATUS_OK;
}

/* Each entity that the old volumes know of gets an image. The others have not changed since. */
static Status add_images(Forgetting *forgetting, Snapshot *snapshot, Error *error) {
    HistoryReader *reader = forgetting->reader;
    const RecordMerger *merger = &forgetting->merger;
    IdSet ids = {0};
    bool failed = merger->open(merger->context, snapshot, error);
    for (size_t i = reader_anchor(reader, forgetting->commit); i <= forgetting->last && !failed; i++)
        failed = past_collect_ids(reader, &reader->volumes.items[i], BLOCK_IMAGE_IDS, &ids, error) ||
                 past_collect_ids(reader, &reader->volumes.items[i], BLOCK_COMMIT_IDS, &ids, error);
    /* An old volume has no image of a row that it saw being made, though the commit may be in a later one. */
    for (size_t i = forgetting->last + 1; i < reader->volumes.count && !failed; i++)
        if (reader->volumes.items[i].info.header.base.commit < forgetting->whole_at)
            failed = past_collect_ids(reader, &reader->volumes.items[i], BLOCK_COMMIT_IDS, &ids, error);
    failed = failed || id_set_freeze(&ids, error) || add_entities(forgetting, &ids, error);
    merger->close(merger->context);
    id_set_deinit(&ids);
    return failed ? error->status : STATUS_OK;
}

static Status add_system_images(Forgetting *forgetting, Error *error) {
    SystemOverlay overlay = {0};
    if (overlay_load(forgetting->reader, &overlay, forgetting->commit, error)) return error->status;
    for (size_t i = 0; i < overlay.entries.count; i++) {
        const SystemEntry *entry = &overlay.entries.items[i];
        ImageForm form = entry->is_lost ? IMAGE_LOST : entry->value.size ? IMAGE_PRESENT : IMAGE_ABSENT;
        if (system_key_rule(entry->key) == KEY_HAS_PAST)
            part_add_image(&forgetting->writer,
                           &(Image){.form = form, .record = entry->value, .folded = entry->key});
    }
    overlay_deinit(&overlay);
    return STATUS_OK;
}

static bool add_commit(void *context, const Commit *commit) {
    PartWriter *writer = context;
    part_add_commit(writer, commit);
    return !writer->code;
}

static Status write_volume(Forgetting *forgetting, Snapshot *snapshot, Error *error) {
    HistoryReader *reader = forgetting->reader;
    const Volume *old = &reader->volumes.items[forgetting->last];
    const VolumeHeader *old_header = &old->info.header;
    VolumeHeader *header = &forgetting->volume.header;
    PartWriter *writer = &forgetting->writer;
    SnapshotInfo info;
    uint64_t time_us;
    if (snapshot_load(snapshot, &info, error) || history_time_us(reader, forgetting->commit, &time_us, error))
        return error->status;
    *header =
        (VolumeHeader){.number = old_header->number,
                       .base = {info.commit, info.next_oid, info.entities},
                       .oldest = info.commit,
                       .time_us = time_us,
                       .reach_us = time_us ? time_us : old_header->reach_us,
                       .id_limit = info.next_oid,
                       .replaced = old_header->own_end.size ? old_header->replaced : old->info.end.checksum};
    part_begin_volume(writer, reader->files.disk, VOLUME_NEW_NAME, &reader->files.identity, header);
    bool failed = add_images(forgetting, snapshot, error) || add_system_images(forgetting, error) ||
                  history_commits(reader, &(CommitRange){.after = info.commit, .last = old->last}, add_commit,
                                  writer, error);
    if (!failed) {
        part_finish(writer);
        writer->head.previous.age_ns = old->info.end.age_ns;
        header->own_end = forgetting->volume.end = writer->head.previous;
        part_rewrite_header(writer, &reader->files.identity, header);
    }
    int code = part_writer_deinit(writer);
    if (failed) return error->status;
    return code ? disk_error(reader->files.disk, code, "write", VOLUME_NEW_NAME, error) : STATUS_OK;
}

static void rewrite(void *context) {
    Forgetting *forgetting = context;
    Error *error = &forgetting->failure;
    Snapshot *snapshot = NULL;
    Status status = history_snapshot(forgetting->reader, forgetting->commit, &snapshot, error);
    if (!status) status = write_volume(forgetting, snapshot, error);
    snapshot_free(snapshot);
    error->status = status;
}

/* ---- On the store's thread ---- */

static Status check_pin(const Store *store, uint64_t commit, Error *error) {
    uint64_t held = history_held_commit(store);
    if (!held || held >= commit) return STATUS_OK;
    return error_set(error, ERR_CONFLICT,
                     "a migration that has not ended needs commit %" PRIu64
                     ", so only what lies before that can be forgotten",
                     held);
}

Status forget_begin(Store *store, uint64_t commit, const RecordMerger *merger, Error *error) {
    assert(commit <= store->run.commit);
    if (store->history.forgetting) return error_set(error, ERR_CONFLICT, "another `forget` is running");
    if (check_pin(store, commit, error) || store_sync_wait(store, error) || store_activate(store, error))
        return error->status;
    Forgetting *forgetting = malloc(sizeof *forgetting);
    if (!forgetting) return store_out_of_memory(error);
    Status status = log_start_afresh(&store->log, error);
    if (status) {
        free(forgetting);
        return status == ERR_UNKNOWN_OUTCOME ? store_break(store, error) : status;
    }
    *forgetting = (Forgetting){.asked = commit,
                               .commit = commit,
                               .ticket = store_sweep_request(store),
                               .first_segment = store->log.tail.segment,
                               .merger = *merger,
                               .job = {.run = rewrite, .context = forgetting}};
    store->history.forgetting = forgetting;
    return STATUS_OK;
}

void forget_insist(Store *store) {
    store->history.forgetting->insists = true;
}

static void end_rewriting(Store *store, Forgetting *forgetting) {
    history_end_job(store, &forgetting->job);
    history_reader_free(forgetting->reader);
    forgetting->reader = NULL;
}

void forget_cancel(Store *store) {
    Forgetting *forgetting = store->history.forgetting;
    if (!forgetting) return;
    forgetting->is_cancelled = true;
    end_rewriting(store, forgetting);
    if (forgetting->is_started) (void)store->disk->remove(store->disk, VOLUME_NEW_NAME);
    free(forgetting);
    store->history.forgetting = NULL;
}

static void begin_settling(Store *store, Forgetting *forgetting) {
    forgetting->state = SETTLING;
    forgetting->settled_number = store->history.closed_number = store->history.last_number;
    forgetting->ticket = store_sweep_request(store);
}

static Status leave_old_log(Store *store, Forgetting *forgetting, Error *error) {
    if (store_sweep_move_position(store, error)) return error->status;
    if (store->state.position.segment >= forgetting->first_segment)
        begin_settling(store, forgetting);
    else
        forgetting->ticket = store_sweep_request(store);
    return STATUS_OK;
}

static uint64_t now_us(const Store *store) {
    return environment_monotonic_us(store->options.environment);
}

static void begin_deleting(const Store *store, Forgetting *forgetting) {
    forgetting->state = DELETING;
    forgetting->waits_until_us = now_us(store) + UINT64_C(1000000) * READER_PATIENCE_SECONDS;
}

static Status plan_rewrite(Store *store, Forgetting *forgetting, Error *error) {
    History *history = &store->history;
    const VolumeInfo *volumes = history->volumes.items;
    if (check_pin(store, forgetting->commit, error)) return error->status;
    /* The first volume may have commits from before the oldest that can be read. */
    if (history->volumes.count && volumes[0].header.base.commit < forgetting->commit)
        forgetting->commit = MAX(forgetting->commit, volumes[0].header.oldest);
    size_t kept = 0;
    while (kept < history->volumes.count && volumes[kept].header.base.commit < forgetting->commit) kept++;
    bool keeps_any = kept < history->volumes.count;
    uint64_t next_oldest = keeps_any ? volumes[kept].header.oldest : store->state.newest;
    if (kept == 0 || next_oldest <= forgetting->commit || !history_is_on(store)) {
        history_drop_below(history, keeps_any ? volumes[kept].header.number : history->last_number + 1);
        begin_deleting(store, forgetting);
        return STATUS_OK;
    }
    /* A commit that was moved up may lie in a volume that began since, and still grows. */
    if (volumes[kept - 1].header.number > forgetting->settled_number) {
        begin_settling(store, forgetting);
        return STATUS_OK;
    }
    if (history_reader_new(store, &forgetting->reader, error)) return error->status;
    if (reader_tail(forgetting->reader) < kept)
        return error_set(error, ERR_STORAGE, "history is being given up; ask again");
    forgetting->last = kept - 1;
    forgetting->whole_at = next_oldest;
    forgetting->state = REWRITING;
    return STATUS_OK;
}

/* A file that is damaged or missing, or a hole that a damaged log has left. */
static bool is_lasting(const Error *failure) {
    return failure->status == ERR_STORAGE &&
           (strstr(failure->message, "damaged") || strstr(failure->message, "is missing"));
}

static Status put_in_place(Store *store, Forgetting *forgetting, Error *error) {
    History *history = &store->history;
    Disk *disk = store->disk;
    uint64_t number = forgetting->reader->volumes.items[forgetting->last].info.header.number;
    end_rewriting(store, forgetting);
    begin_deleting(store, forgetting);
    if (number < history->first) return STATUS_OK; /* it has given way meanwhile */
    if (forgetting->insists && is_lasting(&forgetting->failure) &&
        forgetting->whole_at > forgetting->commit) {
        (void)disk->remove(disk, VOLUME_NEW_NAME);
        forgetting->commit = forgetting->whole_at;
        forgetting->failure.status = STATUS_OK;
        forgetting->is_started = false;
        begin_settling(store, forgetting);
        return STATUS_OK;
    }
    if (forgetting->failure.status)
        return error_set(error, forgetting->failure.status,
                         "nothing was forgotten; forgetting before commit %" PRIu64
                         " would not need what failed: %.350s",
                         forgetting->whole_at, forgetting->failure.message);
    history->rewrites++;
    int code = disk->rename(disk, VOLUME_NEW_NAME, volume_name(number).text);
    if (code) return disk_error(disk, code, "replace", volume_name(number).text, error);
    history_drop_below(history, number);
    history->bytes +=
        volume_file_bytes(&forgetting->volume.end) - volume_file_bytes(&history->volumes.items[0].end);
    history->volumes.items[0] = forgetting->volume;
    code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "sync", "", error) : STATUS_OK;
}

static bool log_is_read(const Store *store) {
    uint64_t first = store->history.forgetting->first_segment;
    return store_lowest_segment(store, first) < first;
}

static Status delete_files(Store *store, Error *error) {
    int code = history_delete_now(store);
    if (code)
        return disk_error(store->disk, code, "remove", volume_name(store->history.undeleted).text, error);
    if (log_is_read(store))
        return error_set(
            error, ERR_CONFLICT,
            "history's files no longer have the old values, but a long read still needs a file of "
            "the log that has them; ask again once that read has ended");
    store_maintain_log(store);
    if (log_remove_old(&store->log, error)) return error->status;
    /* A busy store writes this into its state with the next slice. */
    store->history.forgotten = MAX(store->history.forgotten, store->history.forgetting->asked);
    return store_sweep_move_position(store, error);
}

uint64_t forget_last_commit(const Store *store) {
    return store->history.forgotten;
}

bool forget_is_due(const Store *store) {
    Forgetting *forgetting = store->history.forgetting;
    Error ignored;
    if (!forgetting || store_is_broken(store)) return true;
    if (forgetting->state == DELETING)
        return !log_is_read(store) || now_us(store) >= forgetting->waits_until_us;
    /* No sweep can leave an old file of the log while a round in it has yet to be agreed. */
    if (forgetting->state == SWEEPING && log_next_position(&store->log)->segment < forgetting->first_segment)
        return false;
    if (forgetting->state != REWRITING) return store_sweep_is_over(store, forgetting->ticket, &ignored);
    return forgetting->is_started ? job_is_done(&forgetting->job) : !history_is_busy(store);
}

static Status take_step(Store *store, Forgetting *forgetting, Error *error) {
    if (forgetting->state == REWRITING && forgetting->is_started)
        return put_in_place(store, forgetting, error);
    if (forgetting->state == REWRITING) {
        forgetting->is_started = true;
        history_start_job(store, &forgetting->job);
        return STATUS_OK;
    }
    if (store_sweep_is_over(store, forgetting->ticket, error) && error->status) return error->status;
    return (forgetting->state == SWEEPING ? leave_old_log : plan_rewrite)(store, forgetting, error);
}

bool forget_step(Store *store, Error *error) {
    Forgetting *forgetting = store->history.forgetting;
    if (!forget_is_due(store)) return false;
    if (!forgetting || store_is_broken(store)) {
        error_set(error, ERR_STORAGE, "the server had to recover, so `forget` may not have ended; ask again");
    } else if (forgetting->state == DELETING) {
        error->status = delete_files(store, error);
    } else if (!take_step(store, forgetting, error)) {
        return false;
    }
    forget_cancel(store);
    return true;
}
