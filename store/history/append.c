/* What a slice of a sweep adds to history: the rows that it is about to overwrite and, if it moves the
 * checkpoint, the commits that the log may then forget. */
#include "core/base/reserve.h"
#include "store/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    VOLUME_PARTS_MAX = 256, /* a lookup searches each part */
    PATIENCE = 2,           /* failures in a row, after which the sweep goes on at the cost of history */
    MEMORY_PATIENCE = 30,   /* the same for a lack of memory, which usually passes */
    LOG_FAILED = -1,
    TABLE_FAILED = -2, /* so would the slice itself */
};

/* ---- Planning ---- */

static bool can_append(const Store *store) {
    const History *history = &store->history;
    const PartHead *head = &history->append.head;
    return history->volumes.count > 0 && history->last_number > history->closed_number &&
           history->damaged != history->last_number && head->parts < VOLUME_PARTS_MAX &&
           head->commit_bytes < store->options.history_volume_bytes &&
           (history_held_commit(store) ||
            volume_file_bytes(&head->previous) < history->limit_bytes / HISTORY_VOLUME_SHARE);
}

/* No earlier commit can be read without this slice's images. */
static HistoryMark mark_without_history(const History *history) {
    return (HistoryMark){.first = history->last_number + 1, .number = history->last_number};
}

void history_plan_slice(Store *store) {
    History *history = &store->history;
    HistoryAppend *append = &history->append;
    if (append->state == APPEND_WRITTEN) return;
    assert(append->state == APPEND_NONE);
    if (!history_is_on(store) || (!history_leave_room(store) && !history_held_commit(store))) {
        append->mark = mark_without_history(history);
        history_drop_below(history, append->mark.first);
        history->unkept = store->sweep.writing.newest;
        append->state = APPEND_WRITTEN;
        return;
    }
    append->state = APPEND_PLANNED;
    append->is_new_volume = !can_append(store);
    append->is_impatient = append->failures >= PATIENCE;
    append->may_give_up = append->is_impatient && !history_held_commit(store);
    append->mark = (HistoryMark){.first = history->first,
                                 .number = history->last_number + append->is_new_volume,
                                 .end.age_ns = history->age_ns};
    append->code = array_reserve(&history->volumes, 1) ? 0 : ENOMEM;
    if (!append->is_new_volume) return;
    history->closed_number = history->last_number;
    id_set_deinit(&append->imaged);
    append->header = (VolumeHeader){.number = append->mark.number, .reach_us = history->first_time_us};
    if (history->first <= history->last_number) append->header.previous = history->last_end;
}

/* ---- On the sweep's thread ---- */

typedef struct {
    HistoryAppend *append;
    const LogCuts *cuts;
    TableReader table;
    PartWriter writer;
    uint64_t last_commit; /* that was added */
} Appending;

static void add_row(Appending *appending, Image *image, Status status, bool is_damaged) {
    image->form = is_damaged ? IMAGE_LOST : status == ERR_NOT_FOUND ? IMAGE_ABSENT : IMAGE_PRESENT;
    if (status && image->form == IMAGE_PRESENT)
        appending->writer.code = TABLE_FAILED;
    else
        part_add_image(&appending->writer, image);
}

static void add_entity(Appending *appending, Oid oid) {
    HistoryAppend *append = appending->append;
    if (oid >= append->header.id_limit || id_set_has(&append->imaged, oid)) return;
    StoredEntity row;
    bool is_damaged = false;
    Status status = table_get(&appending->table, oid, &row, &is_damaged, &append->failure);
    if (status) row = (StoredEntity){0};
    add_row(appending, &(Image){.oid = oid, .stamp = row.commit, .record = row.record, .folded = row.folded},
            status, is_damaged);
}

static void add_system_key(Appending *appending, Bytes key) {
    if (system_key_rule(key) != KEY_HAS_PAST) return;
    Image image = {.folded = key};
    Status status = table_system_get(&appending->table, key, &image.record, &appending->append->failure);
    add_row(appending, &image, status, status == ERR_STORAGE && !appending->table.failure);
}

static Status add_commit(void *context, const Commit *commit, Error *error) {
    Appending *appending = context;
    part_add_commit(&appending->writer, commit);
    appending->last_commit = commit->number;
    return appending->writer.code ? ERR_LIMIT : STATUS_OK;
}

static void add_commits(Appending *appending, uint64_t last) {
    HistoryAppend *append = appending->append;
    const TableState *old = &appending->table.state;
    SegmentReader reader = {.disk = appending->writer.disk,
                            .identity = old->identity,
                            .cuts = appending->cuts,
                            .window_bytes = LOG_REPLAY_WINDOW};
    LogPosition position = old->position;
    appending->last_commit = old->checkpoint.commit;
    Status status =
        log_replay(&reader, &position, old->checkpoint.commit, last, add_commit, appending, &append->failure);
    segment_reader_deinit(&reader);
    if (status && !appending->writer.code && store_lacked_memory(&append->failure))
        appending->writer.code = ENOMEM;
    append->has_hole = status && !appending->writer.code && append->is_impatient;
    if (append->has_hole)
        part_add_hole(&appending->writer, appending->last_commit + 1, last);
    else if (status && !appending->writer.code)
        appending->writer.code = LOG_FAILED;
}

static void begin_part(Appending *appending, Disk *disk) {
    HistoryAppend *append = appending->append;
    const TableState *old = &appending->table.state;
    VolumeHeader *header = &append->header;
    if (!append->is_new_volume) {
        part_begin(&appending->writer, disk, header->number, &append->head, old->checkpoint.entities);
        return;
    }
    volume_begin_at(header, &appending->table);
    part_begin_volume(&appending->writer, disk, volume_name(header->number).text, &old->identity, header);
}

static int write_part(Appending *appending, Disk *disk, Bytes edits, const TableState *next) {
    HistoryAppend *append = appending->append;
    PartWriter *writer = &appending->writer;
    begin_part(appending, disk);
    bool is_system;
    for (Bytes key; !writer->code && edits_next_key(&edits, &key, &is_system);) {
        if (is_system)
            add_system_key(appending, key);
        else
            add_entity(appending, load_be64(key.data));
    }
    if (!writer->code) add_commits(appending, next->checkpoint.commit);
    if (!writer->code && !append->is_new_volume && writer->entries.count == 0 && writer->block.size == 0)
        return part_writer_deinit(writer); /* a slice of new rows leaves nothing to keep */
    part_finish(writer);
    if (!writer->code && append->is_new_volume) writer->code = disk->sync_names(disk);
    if (writer->code) return part_writer_deinit(writer);
    append->head = writer->head;
    Error ignored; /* a second image of an id does no harm */
    for (size_t i = 0; i < writer->image_ids.count; i++)
        if (id_set_add(&append->imaged, writer->image_ids.items[i].oid, &ignored)) break;
    return part_writer_deinit(writer);
}

static void append_part(Store *store, Bytes edits, const TableState *next) {
    Disk *disk = store->disk;
    HistoryAppend *append = &store->history.append;
    Appending appending = {append, &store->cuts,
                           .table = {.nodes.disk = disk, .least_generation = next->generation}};
    append->has_hole = false;
    const HistoryMark *stored = &appending.table.state.history;
    if (table_begin_read(&appending.table, &append->failure))
        append->code = TABLE_FAILED;
    else if (append->gave_up && stored->first > stored->number)
        append->code = ECANCELED; /* the write that gave history up has happened, though it failed */
    else
        append->code = write_part(&appending, disk, edits, next);
    table_reader_deinit(&appending.table);
    if (append->code && append->is_new_volume)
        (void)disk->remove(disk, volume_name(append->header.number).text);
    if (append->code) return;
    append->head.previous.age_ns = append->mark.end.age_ns;
    append->mark.end = append->head.previous;
    append->state = APPEND_SYNCED;
}

/* Whether the slice might well be written without history. */
static bool is_own_failure(const HistoryAppend *append) {
    return append->code != TABLE_FAILED && (append->code != ENOMEM || append->shortages >= MEMORY_PATIENCE);
}

bool history_write_slice(Store *store, Bytes edits, TableState *state, uint64_t newest_time_us) {
    HistoryAppend *append = &store->history.append;
    if (append->state == APPEND_PLANNED && !append->code) append_part(store, edits, state);
    bool has_failed = append->state == APPEND_PLANNED;
    append->goes_without =
        has_failed && (append->code == ECANCELED || (append->may_give_up && is_own_failure(append)));
    append->gave_up |= append->goes_without;
    HistoryLimits limits = state->history.limits;
    state->history = append->goes_without ? mark_without_history(&store->history) : append->mark;
    state->history.time_us = newest_time_us;
    state->history.limits = limits;
    return !has_failed || append->goes_without;
}

/* ---- Collecting ---- */

static void list_part(Store *store) {
    History *history = &store->history;
    HistoryAppend *append = &history->append;
    append->state = APPEND_WRITTEN;
    append->failures = append->shortages = 0;
    history->last_number = append->mark.number;
    history->last_end = append->mark.end;
    if (append->has_hole) store_notice(store, "history lacks some commits: %s", append->failure.message);
    if (history->last_number < history->first) return; /* it has given way meanwhile */
    history_list(history, &(VolumeInfo){append->header, append->mark.end});
    if (append->is_new_volume) history->began_ns = history->age_ns;
}

static Status describe_failure(const Store *store, Error *error) {
    const HistoryAppend *append = &store->history.append;
    if (append->code != LOG_FAILED && append->code != TABLE_FAILED)
        return disk_error(store->disk, append->code, "write", volume_name(append->mark.number).text, error);
    *error = append->failure;
    return error->status = ERR_STORAGE;
}

/* Gives whether another attempt has a better chance. */
static bool mend(Store *store) {
    History *history = &store->history;
    HistoryAppend *append = &history->append;
    if (append->code == ENOMEM) (void)reserve_release();
    append->shortages += append->code == ENOMEM;
    /* A hole would last, and reach other nodes with their copies. */
    if (append->code == LOG_FAILED && store->rounds.expects_copy) return false;
    append->failures += is_own_failure(append);
    if (append->code == ENOENT && !append->is_new_volume) {
        /* A file that was deleted by hand takes the earlier history with it, and no more. */
        history_drop_below(history, history->last_number + 1);
        return true;
    }
    if (!disk_code_is_lack_of_room(append->code)) return false;
    bool has_given_way = history_give_way(store);
    append->failures = has_given_way ? 0 : PATIENCE;
    return has_given_way || !history_held_commit(store);
}

static void give_up(Store *store) {
    History *history = &store->history;
    Error cause;
    describe_failure(store, &cause);
    if (history->volumes.count > 0) store_notice(store, "all history is given up: %s", cause.message);
    history_drop_below(history, history->last_number + 1);
}

Status history_collect_slice(Store *store, bool is_written, Error *error) {
    HistoryAppend *append = &store->history.append;
    if (append->state == APPEND_SYNCED) list_part(store);
    if (append->state == APPEND_PLANNED) {
        append->state = APPEND_NONE;
        if (!append->goes_without) return mend(store) ? ERR_LIMIT : describe_failure(store, error);
        if (is_written) give_up(store);
    }
    if (!is_written) return STATUS_OK;
    append->state = APPEND_NONE;
    append->gave_up = false;
    return STATUS_OK;
}
