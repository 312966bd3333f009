/* Builds the copy from the stream. The subdirectory has:
 *
 * - The table. Until it is finished, its state holds the Holding, and so changes together with the rows.
 * - Each whole volume, named by the checksum of its last link. That checksum covers the whole file, so the
 * name tells any sender whether the file is the one that it would send.
 * - The volume that is arriving. */
#include "store/internal.h"
#include "store/transfer/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define STAGED_PREFIX "volume-"

enum { EDITS_BYTES = 4 << 20 };

typedef struct {
    uint64_t number, checksum;
} StagedVolume;

/* What belongs to one stream. */
typedef struct {
    TransferProgress progress;
    ByteBuffer unread, edits, blocks;
    bool builds_on_old;
    TableReader old; /* for the rows of earlier streams, which lie beyond those of this one */
    Oid last_id;
    bool has_unsaved; /* `held` is ahead of the table's state */

    PartWriter tail;
    bool writes_tail;
    StagedVolume tail_volume;
    VolumeEnd tail_end;
    int file;
    bool has_file;
    ARRAY_OF(StagedVolume) volumes;
    StreamEnd end;
    ARRAY_OF(IdSpan) gaps; /* by rising id */
} Arrival;

struct TransferSink {
    Store *store;
    Disk *disk; /* of the subdirectory */
    Identity identity;
    Holding held;
    bool is_damaged; /* the table, which the next stream therefore makes anew */
    Arrival arrival;
    Snapshot *own; /* of the store, to fill the gaps from */
};

static SegmentName staged_name(uint64_t checksum) {
    SegmentName name;
    (void)snprintf(name.text, sizeof name.text, STAGED_PREFIX "%016" PRIx64, checksum);
    return name;
}

static bool read_staged_name(const char *name, uint64_t *checksum) {
    if (!bytes_have_prefix(bytes_of(name), bytes_of(STAGED_PREFIX))) return false;
    *checksum = strtoull(name + strlen(STAGED_PREFIX), NULL, 16);
    return strcmp(name, staged_name(*checksum).text) == 0;
}

static Status refuse_malformed(Error *error) {
    return error_set(error, ERR_BAD_REQUEST, "the copy is malformed");
}

/* ---- The rows ---- */

static Status save(TransferSink *sink, Error *error) {
    Arrival *arrival = &sink->arrival;
    const Holding *held = &sink->held;
    TableState state = {.identity = sink->identity,
                        .checkpoint = {.commit = held->oldest, .next_oid = held->last_id},
                        .position.chain = held->lineage,
                        .newest = held->newest,
                        .phase = TABLE_BUILDING};
    table_end_read(&arrival->old);
    int code = table_write(sink->disk, byte_buffer_bytes(&arrival->edits), &state, (Bytes){0});
    byte_buffer_recycle(&arrival->edits);
    arrival->has_unsaved = false;
    sink->is_damaged |= code == EBADMSG;
    return code ? disk_error(sink->disk, code, "write", TABLE_NEW_NAME, error) : STATUS_OK;
}

static Status save_if_full(TransferSink *sink, Error *error) {
    sink->arrival.has_unsaved = true;
    return sink->arrival.edits.size >= EDITS_BYTES ? save(sink, error) : STATUS_OK;
}

static Status give_up_table(TransferSink *sink, Error *error) {
    sink->is_damaged = true;
    return error_set(error, ERR_STORAGE, "%s/" TABLE_NEW_NAME " is damaged, so the copy begins again",
                     sink->disk->path);
}

/* The stream goes on at this id, so the earlier entities that it did not mention have been freed. */
static Status skip_to(TransferSink *sink, Oid next, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (next <= arrival->last_id) return refuse_malformed(error);
    for (Oid after = arrival->last_id; arrival->builds_on_old && after + 1 < next;) {
        IdSpan span;
        if (table_next(&arrival->old, after, &span, error) || span.first != span.last)
            return give_up_table(sink, error);
        if (span.first == 0 || span.first >= next) break;
        after = span.first;
        if (edits_put_entity(&arrival->edits, after, 0, NULL, error) || save_if_full(sink, error))
            return error->status;
    }
    return STATUS_OK;
}

/* Notes that the entities up to this id are those of the stream's commit. */
static Status reach(TransferSink *sink, Oid oid, Error *error) {
    sink->arrival.last_id = oid;
    if (oid >= sink->held.last_id) {
        sink->held.oldest = sink->held.newest;
        sink->held.last_id = oid;
    }
    return save_if_full(sink, error);
}

static Status take_entity(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    StoredEntity entity = {.record = item->first, .folded = item->second};
    if (item->number >> ENTRY_KIND_SHIFT || !table_changes_are_sound(entity.folded))
        return refuse_malformed(error);
    if (skip_to(sink, item->number, error) ||
        edits_put_entity(&arrival->edits, item->number, arrival->progress.commit, &entity, error))
        return error->status;
    arrival->progress.rows++;
    return reach(sink, item->number, error);
}

/* Reads the rows again, as they may have lain on the disk for long. */
static Status take_kept(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (!arrival->builds_on_old || item->detail < item->number) return refuse_malformed(error);
    if (skip_to(sink, item->number, error)) return error->status;
    for (Oid oid = item->number; oid <= item->detail; oid++) {
        StoredEntity row;
        bool is_damaged = false;
        if (table_get(&arrival->old, oid, &row, &is_damaged, error)) return give_up_table(sink, error);
        arrival->progress.kept_rows++;
    }
    return reach(sink, item->detail, error);
}

/* Whatever an earlier stream left in the gap goes with the next skip_to, as it may be out of date. */
static Status take_lost(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    size_t count = arrival->gaps.count;
    if (item->detail < item->number || item->number <= arrival->last_id ||
        (count && item->number <= arrival->gaps.items[count - 1].last))
        return refuse_malformed(error);
    arrival->progress.gaps++;
    return array_append(&arrival->gaps, ((IdSpan){item->number, item->detail})) ? STATUS_OK
                                                                                : store_out_of_memory(error);
}

/* Each stream brings the whole system space, which is small and changes fast. */
static Status drop_old_system(TransferSink *sink, Error *error) {
    Arrival *arrival = &sink->arrival;
    TreeEntry entry;
    for (TreeKey from = {0};; from = tree_key_after(&arrival->old.trees.system, entry.row.key)) {
        Status status = table_system_seek(&arrival->old, tree_key_bytes(&from), &entry, error);
        if (status == ERR_NOT_FOUND) return STATUS_OK;
        if (status || entry.row.form == ROW_LOST) return give_up_table(sink, error);
        if (edits_put_system(&arrival->edits, entry.row.key, 0, (Bytes){0}, error) ||
            save_if_full(sink, error))
            return error->status;
    }
}

static Status end_entities(TransferSink *sink, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (skip_to(sink, UINT64_MAX, error)) return error->status;
    sink->held.last_id = 0;
    if (reach(sink, arrival->last_id, error) || (arrival->builds_on_old && drop_old_system(sink, error)))
        return error->status;
    return STATUS_OK;
}

static Status take_system(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (item->first.size == 0 || item->first.size > STORE_SYSTEM_KEY_MAX || item->second.size == 0)
        return refuse_malformed(error);
    if (edits_put_system(&arrival->edits, item->first, arrival->progress.commit, item->second, error))
        return error->status;
    return save_if_full(sink, error);
}

static Status begin(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (item->first.size != STORE_IDENTITY_SIZE || item->second.size != 1) return refuse_malformed(error);
    memcpy(sink->identity.bytes, item->first.data, STORE_IDENTITY_SIZE);
    arrival->progress.commit = item->number;
    arrival->progress.has_begun = true;
    if (item->second.data[0]) {
        sink->held.newest = item->number;
        arrival->builds_on_old = true;
        return STATUS_OK;
    }
    sink->held = (Holding){.lineage = item->detail, .newest = item->number};
    sink->disk->table_close(sink->disk);
    if (table_create(sink->disk, error)) return error->status;
    sink->is_damaged = false;
    int code = sink->disk->sync_names(sink->disk);
    return code ? disk_error(sink->disk, code, "sync", "", error) : STATUS_OK;
}

/* ---- History ---- */

static Status volume_outcome(const TransferSink *sink, int code, Error *error) {
    return code ? disk_error(sink->disk, code, "write", VOLUME_NEW_NAME, error) : STATUS_OK;
}

static Status list_volume(TransferSink *sink, StagedVolume volume, Error *error) {
    sink->arrival.progress.history_files++;
    return array_append(&sink->arrival.volumes, volume) ? STATUS_OK : store_out_of_memory(error);
}

/* `code` is the outcome of writing and syncing the file. */
static Status stage_volume(TransferSink *sink, int code, StagedVolume volume, Error *error) {
    if (!code) code = sink->disk->rename(sink->disk, VOLUME_NEW_NAME, staged_name(volume.checksum).text);
    if (!code) code = sink->disk->sync_names(sink->disk);
    return code ? volume_outcome(sink, code, error) : list_volume(sink, volume, error);
}

static Status begin_tail(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    VolumeHeader header;
    if (item->first.size != sizeof header || arrival->writes_tail) return refuse_malformed(error);
    copy_fields(&header, item->first.data, sizeof header);
    part_begin_volume(&arrival->tail, sink->disk, VOLUME_NEW_NAME, &sink->identity, &header);
    arrival->writes_tail = true;
    arrival->tail_volume.number = header.number;
    return volume_outcome(sink, arrival->tail.code, error);
}

static Status add_to_tail(TransferSink *sink, const Item *item, Error *error) {
    PartWriter *tail = &sink->arrival.tail;
    Bytes record = item->first;
    Commit commit;
    if (!sink->arrival.writes_tail) return refuse_malformed(error);
    if (item->kind == ITEM_COMMIT) {
        if (commit_parse(&record, &commit, error)) return error->status;
        part_add_commit(tail, &commit);
    } else {
        if (tail->open.kind != BLOCK_IMAGES) return refuse_malformed(error);
        part_add_image(tail, &(Image){item->number, item->detail >> IMAGE_FORM_BITS,
                                      item->detail & ((1 << IMAGE_FORM_BITS) - 1), record, item->second});
    }
    return volume_outcome(sink, tail->code, error);
}

static Status end_tail(TransferSink *sink, Error *error) {
    Arrival *arrival = &sink->arrival;
    if (!arrival->writes_tail) return refuse_malformed(error);
    part_finish(&arrival->tail);
    arrival->tail_end = arrival->tail.head.previous;
    arrival->tail_volume.checksum = arrival->tail_end.checksum;
    arrival->writes_tail = false;
    return stage_volume(sink, part_writer_deinit(&arrival->tail), arrival->tail_volume, error);
}

static void close_file(TransferSink *sink) {
    if (sink->arrival.has_file) sink->disk->close(sink->disk, sink->arrival.file);
    sink->arrival.has_file = false;
}

static Status take_volume_bytes(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    Disk *disk = sink->disk;
    if (item->number % DISK_BLOCK || item->first.size % DISK_BLOCK ||
        arrival->has_file == (item->number == 0))
        return refuse_malformed(error);
    int code = arrival->has_file ? 0 : volume_open(disk, VOLUME_NEW_NAME, FILE_REPLACE, &arrival->file);
    arrival->has_file = !code;
    arrival->blocks.size = 0;
    if (!byte_buffer_append(&arrival->blocks, item->first.data, item->first.size))
        return store_out_of_memory(error);
    if (!code) code = disk->write(disk, arrival->file, item->number, byte_buffer_bytes(&arrival->blocks));
    return volume_outcome(sink, code, error);
}

static Status end_volume(TransferSink *sink, const Item *item, Error *error) {
    if (!sink->arrival.has_file) return refuse_malformed(error);
    int code = sink->disk->sync(sink->disk, sink->arrival.file);
    close_file(sink);
    return stage_volume(sink, code, (StagedVolume){item->number, item->detail}, error);
}

/* ---- The stream ---- */

static Status take_end(TransferSink *sink, const Item *item, Error *error) {
    Arrival *arrival = &sink->arrival;
    StreamEnd *end = &arrival->end;
    if (item->first.size != sizeof *end) return refuse_malformed(error);
    copy_fields(end, item->first.data, sizeof *end);
    if (arrival->tail_volume.number) {
        end->last_end = arrival->tail_end;
        end->last_end.age_ns = end->age_ns;
    }
    if (end->last_volume + 1 - end->first_volume != arrival->volumes.count) return refuse_malformed(error);
    if (save(sink, error)) return error->status;
    arrival->progress.is_whole = true;
    return STATUS_OK;
}

static Status take_item(TransferSink *sink, const Item *item, Error *error) {
    const TransferProgress *progress = &sink->arrival.progress;
    if (progress->is_whole || progress->has_begun == (item->kind == ITEM_BEGIN))
        return refuse_malformed(error);
    switch (item->kind) {
    case ITEM_BEGIN: return begin(sink, item, error);
    case ITEM_TAIL: return begin_tail(sink, item, error);
    case ITEM_IMAGE:
    case ITEM_COMMIT: return add_to_tail(sink, item, error);
    case ITEM_TAIL_END: return end_tail(sink, error);
    case ITEM_ENTITY: return take_entity(sink, item, error);
    case ITEM_KEPT: return take_kept(sink, item, error);
    case ITEM_LOST: return take_lost(sink, item, error);
    case ITEM_ENTITIES_END: return end_entities(sink, error);
    case ITEM_SYSTEM: return take_system(sink, item, error);
    case ITEM_VOLUME_BYTES: return take_volume_bytes(sink, item, error);
    case ITEM_VOLUME_END: return end_volume(sink, item, error);
    case ITEM_VOLUME_KEPT: return list_volume(sink, (StagedVolume){item->number, item->detail}, error);
    case ITEM_END: return take_end(sink, item, error);
    default: return refuse_malformed(error);
    }
}

Status transfer_sink_write(TransferSink *sink, Bytes bytes, Error *error) {
    Arrival *arrival = &sink->arrival;
    ByteBuffer *unread = &arrival->unread;
    if (!byte_buffer_append(unread, bytes.data, bytes.size)) return store_out_of_memory(error);
    Bytes rest = byte_buffer_bytes(unread);
    for (Item item; item_take(&rest, &item);)
        if (take_item(sink, &item, error)) return error->status;
    if (rest.size < unread->size) memmove(unread->data, rest.data, unread->size = rest.size);
    return arrival->has_unsaved ? save(sink, error) : STATUS_OK;
}

TransferProgress transfer_sink_progress(const TransferSink *sink) {
    return sink->arrival.progress;
}

static void drop_stream(TransferSink *sink) {
    Arrival *arrival = &sink->arrival;
    close_file(sink);
    if (arrival->writes_tail) (void)part_writer_deinit(&arrival->tail);
    table_reader_deinit(&arrival->old);
    array_deinit(&arrival->volumes);
    array_deinit(&arrival->gaps);
    byte_buffer_deinit(&arrival->unread);
    byte_buffer_deinit(&arrival->edits);
    byte_buffer_deinit(&arrival->blocks);
    *arrival = (Arrival){.old.nodes.disk = sink->disk, .blocks.is_direct = true};
    sink->disk->table_close(sink->disk);
}

/* A table that cannot be read holds nothing. */
static void recall_holding(TransferSink *sink) {
    TableReader table = {.nodes.disk = sink->disk};
    const TableState *state = &table.state;
    Error ignored;
    sink->held = (Holding){0};
    if (!sink->is_damaged && !sink->disk->table_open(sink->disk, TABLE_NEW_NAME, FILE_WRITE) &&
        !sink->disk->has_broken_page && !table_begin_read(&table, &ignored) &&
        state->phase == TABLE_BUILDING) {
        sink->identity = state->identity;
        sink->held = (Holding){state->position.chain, state->checkpoint.commit, state->newest,
                               state->checkpoint.next_oid};
    }
    table_reader_deinit(&table);
}

static void wish_for_name(void *context, const char *name) {
    uint64_t checksum;
    char field[sizeof checksum];
    if (!read_staged_name(name, &checksum)) return;
    save_le64(field, checksum);
    byte_buffer_append(context, field, sizeof field);
}

/* A finished copy that is still here was never put in place, or only in part. */
static Status remove_finished(Disk *disk, Error *error) {
    VolumeNumbers volumes;
    int code = volumes_list(disk, &volumes);
    for (size_t i = 0; i < volumes.numbers.count && !code; i++)
        code = disk->remove(disk, volume_name(volumes.numbers.items[i]).text);
    array_deinit(&volumes.numbers);
    if (!code) code = disk->remove(disk, TABLE_NAME);
    return code && code != ENOENT ? disk_error(disk, code, "clear", "", error) : STATUS_OK;
}

Status transfer_sink_wish(TransferSink *sink, ByteBuffer *out, Error *error) {
    Disk *disk = sink->disk;
    /* The next stream has a tail of its own. */
    if (sink->arrival.tail_end.size)
        (void)disk->remove(disk, staged_name(sink->arrival.tail_end.checksum).text);
    drop_stream(sink);
    if (remove_finished(disk, error)) return error->status;
    recall_holding(sink);
    char fields[sizeof sink->held];
    copy_fields(fields, &sink->held, sizeof fields);
    byte_buffer_append(out, sink->identity.bytes, STORE_IDENTITY_SIZE);
    byte_buffer_append(out, fields, sizeof fields);
    int code = disk->list(disk, wish_for_name, out);
    if (code) return disk_error(disk, code, "list", "", error);
    return out->failed ? store_out_of_memory(error) : STATUS_OK;
}

static Status fill_gap(TransferSink *sink, IdSpan gap, Error *error) {
    Arrival *arrival = &sink->arrival;
    for (IdSpan found = {.last = gap.first - 1};;) {
        StoredEntity entity;
        if (snapshot_next_span(sink->own, found.last, &found, error)) return error->status;
        if (found.first == 0 || found.first > gap.last) return STATUS_OK;
        if (found.first != found.last || snapshot_get(sink->own, found.first, &entity, error))
            return error_set(error, ERR_STORAGE, "neither node can read object %" PRIu64, found.first);
        if (edits_put_entity(&arrival->edits, found.first, arrival->progress.commit, &entity, error) ||
            save_if_full(sink, error))
            return error->status;
    }
}

static Status fill_gaps(TransferSink *sink, Error *error) {
    SnapshotInfo info;
    assert(sink->own);
    if (snapshot_load(sink->own, &info, error)) return error->status;
    for (size_t i = 0; i < sink->arrival.gaps.count; i++)
        if (fill_gap(sink, sink->arrival.gaps.items[i], error)) return error->status;
    return save(sink, error);
}

Status transfer_sink_finish(TransferSink *sink, Error *error) {
    const Arrival *arrival = &sink->arrival;
    const StreamEnd *end = &arrival->end;
    Disk *disk = sink->disk;
    assert(arrival->progress.is_whole);
    if (arrival->gaps.count > 0 && fill_gaps(sink, error)) return error->status;
    for (size_t i = 0; i < arrival->volumes.count; i++) {
        SegmentName name = volume_name(arrival->volumes.items[i].number);
        int code = disk->rename(disk, staged_name(arrival->volumes.items[i].checksum).text, name.text);
        if (code) return disk_error(disk, code, "make", name.text, error);
    }
    HistoryMark history = {.first = end->first_volume,
                           .number = end->last_volume,
                           .end = end->last_end,
                           .time_us = end->time_us};
    return table_publish(disk, sink->identity, end->totals, history, (RoundsMark){0}, error);
}

/* ---- On the store's thread ---- */

/* The volumes move in while no state links to any. So after a crash they are deleted, as leftovers. */
static Status move_volumes(Store *store, const char *directory, const VolumeNumbers *volumes, Error *error) {
    Disk *disk = store->disk;
    TableState state = store->state;
    state.history.first = state.history.number + 1;
    /* A table that cannot be written is replaced all the same. */
    if (!disk->has_broken_page) (void)table_write(disk, (Bytes){0}, &state, (Bytes){0});
    for (size_t i = 0; i < volumes->numbers.count; i++) {
        SegmentName name = volume_name(volumes->numbers.items[i]);
        char path[NAME_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", directory, name.text);
        int code = disk->rename(disk, path, name.text);
        if (code) return disk_error(disk, code, "replace", name.text, error);
    }
    return STATUS_OK;
}

Status transfer_take_history(Store *store, const char *directory, Error *error) {
    Disk *disk = store->disk, *child;
    if (!disk->open_child) return STATUS_OK;
    if (disk->open_child(disk, directory, &child, error)) return error->status;
    VolumeNumbers volumes;
    int code = volumes_list(child, &volumes);
    disk->close_child(disk, child);
    Status status = code ? disk_error(disk, code, "list", directory, error) : STATUS_OK;
    if (!status && volumes.numbers.count > 0) status = move_volumes(store, directory, &volumes, error);
    array_deinit(&volumes.numbers);
    return status;
}

typedef struct {
    const Arrival *arrival;
    Oid changed; /* an entity in a gap, or 0 */
} GapWatch;

static int compare_id_with_gap(const void *id, const void *gap) {
    Oid oid = *(const Oid *)id;
    return (oid > ((const IdSpan *)gap)->last) - (oid < ((const IdSpan *)gap)->first);
}

static bool leaves_gaps_alone(void *context, const Commit *commit) {
    GapWatch *watch = context;
    const Arrival *arrival = watch->arrival;
    CommitEntry entry;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);)
        if (entry.kind != COMMIT_NOTE && bsearch(&entry.oid, arrival->gaps.items, arrival->gaps.count,
                                                 sizeof(IdSpan), compare_id_with_gap))
            watch->changed = entry.oid;
    return !watch->changed;
}

Status transfer_sink_offer_rows(TransferSink *sink, Error *error) {
    Store *store = sink->store;
    GapWatch watch = {.arrival = &sink->arrival};
    assert(store_durable_commit(store) >= sink->arrival.progress.commit);
    assert(!sink->own);
    if (memcmp(&store->state.identity, &sink->identity, sizeof sink->identity) != 0)
        return error_set(error, ERR_CONFLICT, "the other node's database is damaged, and is not this one");
    if (store_read_commits(store, sink->arrival.progress.commit, leaves_gaps_alone, &watch, error))
        return error->status;
    if (watch.changed)
        return error_set(error, ERR_CONFLICT,
                         "object %" PRIu64 ", which the other node cannot read, has changed meanwhile",
                         watch.changed);
    return snapshot_new(store, &sink->own, error);
}

Status transfer_sink_new(Store *store, TransferSink **out, Error *error) {
    TransferSink *sink = calloc(1, sizeof *sink);
    if (!sink) return store_out_of_memory(error);
    sink->store = store;
    if (store->disk->open_child(store->disk, TRANSFER_DIRECTORY, &sink->disk, error)) {
        free(sink);
        return error->status;
    }
    *out = sink;
    return STATUS_OK;
}

void transfer_sink_free(TransferSink *sink) {
    if (!sink) return;
    snapshot_free(sink->own);
    drop_stream(sink);
    sink->store->disk->close_child(sink->store->disk, sink->disk);
    free(sink);
}

void transfer_discard(Store *store) {
    (void)store->disk->remove_child(store->disk, TRANSFER_DIRECTORY);
}
