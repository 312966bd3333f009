/* Makes the stream, a step at a time. The steps come in the order of stream.h. */
#include "store/internal.h"
#include "store/transfer/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

enum { STEPS_PER_READ = 16384, COMMITS_PER_STEP = 256, CHANGE_SIZE_BYTES = 4 };

typedef Status Step(TransferSource *source, Error *error);

struct TransferSource {
    Store *store;
    Snapshot *snapshot;
    TableState state; /* of the snapshot's table */
    uint64_t lineage, commit, rewrites, first_time_us;
    bool has_history, needs_snapshot;
    bool knew_of_damage, knew_of_damaged_rows; /* to its history and to its table, when the stream began */
    Holding held;                              /* zeros if the stream does not build on it */
    ByteBuffer held_volumes;

    Step *step; /* NULL after the last */
    ByteBuffer stream, scratch;
    size_t taken, wanted; /* bytes of `stream`: those that were read, and those at which to pause */
    StreamEnd end;

    /* The tail. */
    IdSet logged_ids;
    ByteBuffer logged_keys; /* as items */
    size_t keys_taken;
    SegmentReader log;
    LogPosition position;
    uint64_t last_commit;

    Oid last_id;
    IdSpan kept; /* not yet in the stream */
    TreeKey last_key;

    VolumeReader volumes;
    VolumeInfo volume;
    uint64_t offset;
};

static bool has_enough(const TransferSource *source) {
    return source->stream.size >= source->wanted || source->stream.failed;
}

static Status go_on(TransferSource *source, Step *step) {
    source->step = step;
    return STATUS_OK;
}

/* ---- History's files, and the end ---- */

static Status send_end(TransferSource *source, Error *error) {
    char fields[sizeof source->end];
    copy_fields(fields, &source->end, sizeof fields);
    item_put(&source->stream, (Item){ITEM_END, .first = {fields, sizeof fields}});
    return go_on(source, NULL);
}

/* A volume that is deleted ends the copy's history, as it ends the sender's. So does a damaged one, but news
 * of damage fails the stream, as the receiver may have a better sender to turn to. */
static Status stop_at_volume(TransferSource *source, int code, Error *error) {
    const History *history = &source->store->history;
    uint64_t number = source->end.first_volume - 1;
    if (code != ENOENT && code != EBADMSG && code != ENODATA)
        return disk_error(source->volumes.disk, code, "read", volume_name(number).text, error);
    if (number < history->first || history->rewrites != source->rewrites) return go_on(source, send_end);
    history_note_damage(source->store, number);
    if (source->knew_of_damage) return go_on(source, send_end);
    return error_set(error, ERR_STORAGE, "its file %s is damaged or missing", volume_name(number).text);
}

static Step begin_volume;

static Status end_volume(TransferSource *source, ItemKind kind) {
    VolumeInfo *volume = &source->volume;
    item_put(&source->stream, (Item){kind, --source->end.first_volume, .detail = volume->end.checksum});
    volume->end = volume->header.previous;
    return go_on(source, begin_volume);
}

static Status send_volume_bytes(TransferSource *source, Error *error) {
    uint64_t left = volume_file_bytes(&source->volume.end) - source->offset;
    if (left == 0) return end_volume(source, ITEM_VOLUME_END);
    Bytes bytes;
    int code = volume_read_bytes(&source->volumes, source->volume.header.number, source->offset,
                                 MIN(left, roundup(source->wanted, DISK_BLOCK)), &bytes);
    if (code) return stop_at_volume(source, code, error);
    item_put(&source->stream, (Item){ITEM_VOLUME_BYTES, source->offset, .first = bytes});
    source->offset += bytes.size;
    return STATUS_OK;
}

static bool receiver_has_volume(const TransferSource *source, uint64_t checksum) {
    for (size_t at = 0; at < source->held_volumes.size; at += sizeof checksum)
        if (load_le64(source->held_volumes.data + at) == checksum) return true;
    return false;
}

static Status begin_volume(TransferSource *source, Error *error) {
    VolumeInfo *volume = &source->volume;
    uint64_t number = source->end.first_volume - 1;
    if (!source->has_history || volume->end.size == 0 ||
        number < MAX(source->state.history.first, source->store->history.first))
        return go_on(source, send_end);
    int code = volume_read_header(&source->volumes, number, &volume->end, &volume->header);
    if (code) return stop_at_volume(source, code, error);
    if (receiver_has_volume(source, volume->end.checksum)) return end_volume(source, ITEM_VOLUME_KEPT);
    code = volume_verify(&source->volumes, number, volume->end);
    if (code) return stop_at_volume(source, code, error);
    source->offset = 0;
    return go_on(source, send_volume_bytes);
}

/* ---- The rows ---- */

static bool send_system_entry(void *context, Bytes key, Bytes value) {
    TransferSource *source = context;
    item_put(&source->stream, (Item){ITEM_SYSTEM, .first = key, .second = value});
    memcpy(source->last_key.bytes, key.data, source->last_key.size = key.size);
    return !has_enough(source);
}

static Status send_system(TransferSource *source, Error *error) {
    TreeKey after = source->last_key;
    if (snapshot_system_scan(source->snapshot, bytes_of(""), tree_key_bytes(&after), send_system_entry,
                             source, error))
        return error->status;
    if (has_enough(source)) return STATUS_OK;
    source->needs_snapshot = false;
    return go_on(source, begin_volume);
}

static void send_kept(TransferSource *source) {
    if (source->kept.first)
        item_put(&source->stream, (Item){ITEM_KEPT, source->kept.first, .detail = source->kept.last});
    source->kept = (IdSpan){0};
}

/* No commit above this one has changed the entity. */
static uint64_t last_change(const StoredEntity *entity) {
    uint64_t commit = entity->commit;
    for (int i = 0; i < MEMTABLE_COUNT; i++)
        if (entity->last[i]) commit = MAX(commit, entity->last[i]->commit);
    return commit;
}

/* News of damage fails the stream, as the receiver may have a better sender to turn to. */
static Status send_lost(TransferSource *source, IdSpan span, Error *error) {
    if (!source->knew_of_damaged_rows)
        return error_set_damage(error, "its record of object %" PRIu64 " is damaged", span.first);
    send_kept(source);
    item_put(&source->stream, (Item){ITEM_LOST, span.first, .detail = span.last});
    return STATUS_OK;
}

static Status send_entity(TransferSource *source, Error *error) {
    StoredEntity entity;
    IdSpan span;
    if (snapshot_next_span(source->snapshot, source->last_id, &span, error)) return error->status;
    Oid oid = source->last_id = span.last;
    if (span.first != span.last) return send_lost(source, span, error);
    if (oid && snapshot_get(source->snapshot, oid, &entity, error))
        return error->status == ERR_STORAGE && source->knew_of_damaged_rows ? send_lost(source, span, error)
                                                                            : error->status;
    bool is_kept = oid && oid <= source->held.last_id && last_change(&entity) <= source->held.oldest;
    if (!is_kept || oid != source->kept.last + 1) send_kept(source);
    if (is_kept) {
        source->kept = (IdSpan){source->kept.first ? source->kept.first : oid, oid};
        return STATUS_OK;
    }
    if (!oid) {
        item_put(&source->stream, (Item){.kind = ITEM_ENTITIES_END});
        return go_on(source, send_system);
    }
    ByteBuffer *changes = &source->scratch;
    byte_buffer_recycle(changes);
    for (Bytes change; stored_entity_next_change(&entity, &change);) {
        char size[CHANGE_SIZE_BYTES];
        save_be32(size, (uint32_t)change.size);
        byte_buffer_append(changes, size, sizeof size);
        byte_buffer_append(changes, change.data, change.size);
    }
    if (changes->failed) return store_out_of_memory(error);
    item_put(&source->stream,
             (Item){ITEM_ENTITY, oid, .first = entity.record, .second = byte_buffer_bytes(changes)});
    return STATUS_OK;
}

/* This comes after the tail, since a snapshot keeps the log only until it is loaded. */
static Status load_snapshot(TransferSource *source, Error *error) {
    SnapshotInfo info;
    if (snapshot_load(source->snapshot, &info, error)) return error->status;
    source->end.totals = (CommitTotals){info.commit, info.next_oid, info.entities};
    source->last_id = 0;
    return go_on(source, send_entity);
}

/* ---- The tail ---- */

static Status send_commit(void *context, const Commit *commit, Error *error) {
    TransferSource *source = context;
    item_put(&source->stream, (Item){ITEM_COMMIT, .first = commit->record});
    return STATUS_OK;
}

static Status send_commits(TransferSource *source, Error *error) {
    uint64_t after = source->last_commit;
    if (after == source->commit) {
        item_put(&source->stream, (Item){.kind = ITEM_TAIL_END});
        segment_reader_deinit(&source->log);
        return go_on(source, load_snapshot);
    }
    source->last_commit = MIN(source->commit, after + COMMITS_PER_STEP);
    return log_replay(&source->log, &source->position, after, source->last_commit, send_commit, source,
                      error);
}

static Status send_image(TransferSource *source, const Image *image, Status found, bool is_damaged) {
    ImageForm form = is_damaged ? IMAGE_LOST : found == ERR_NOT_FOUND ? IMAGE_ABSENT : IMAGE_PRESENT;
    if (found && form == IMAGE_PRESENT) return found;
    item_put(&source->stream, (Item){ITEM_IMAGE, image->oid, image->stamp << IMAGE_FORM_BITS | form,
                                     image->record, image->folded});
    return STATUS_OK;
}

static Status send_system_image(TransferSource *source, Error *error) {
    TableReader *table = snapshot_table(source->snapshot);
    if (source->keys_taken == source->logged_keys.size) return go_on(source, send_commits);
    Bytes keys = bytes_after(byte_buffer_bytes(&source->logged_keys), source->keys_taken);
    Item key = {0};
    (void)item_take(&keys, &key);
    source->keys_taken = source->logged_keys.size - keys.size;
    Image image = {.folded = key.first};
    Status found = table_system_get(table, key.first, &image.record, error);
    return send_image(source, &image, found, found == ERR_STORAGE && !table->failure);
}

static Status send_entity_image(TransferSource *source, Error *error) {
    TableReader *table = snapshot_table(source->snapshot);
    Oid oid = source->last_id = id_set_next(&source->logged_ids, source->last_id);
    if (oid == 0 || oid >= volume_id_limit(table)) return go_on(source, send_system_image);
    StoredEntity row;
    bool is_damaged = false;
    Status found = table_get(table, oid, &row, &is_damaged, error);
    if (found) row = (StoredEntity){0};
    return send_image(source,
                      &(Image){.oid = oid, .stamp = row.commit, .record = row.record, .folded = row.folded},
                      found, is_damaged);
}

static Status note_commit(void *context, const Commit *commit, Error *error) {
    TransferSource *source = context;
    CommitStamp stamp;
    source->end.time_us = commit_stamp(commit, &stamp) ? stamp.time_us : 0;
    CommitEntry entry;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);) {
        if (entry.kind == COMMIT_SYSTEM && system_key_rule(entry.key) == KEY_HAS_PAST)
            item_put(&source->logged_keys, (Item){.first = entry.key});
        if (entry.oid && entry.kind != COMMIT_NOTE && id_set_add(&source->logged_ids, entry.oid, error))
            return error->status;
    }
    return source->logged_keys.failed ? store_out_of_memory(error) : STATUS_OK;
}

static Status begin_tail(TransferSource *source, Error *error) {
    const TableState *state = &source->state;
    LogPosition position = state->position;
    if (log_replay(&source->log, &position, state->checkpoint.commit, source->commit, note_commit, source,
                   error) ||
        id_set_freeze(&source->logged_ids, error))
        return error->status;
    VolumeHeader header = {.number = ++source->end.last_volume, .reach_us = source->first_time_us};
    if (state->history.first <= state->history.number) header.previous = state->history.end;
    volume_begin_at(&header, snapshot_table(source->snapshot));
    char fields[sizeof header];
    copy_fields(fields, &header, sizeof fields);
    item_put(&source->stream, (Item){ITEM_TAIL, .first = {fields, sizeof fields}});
    return go_on(source, send_entity_image);
}

static Status send_begin(TransferSource *source, Error *error) {
    const TableState *state = &source->state;
    char builds_on = (char)(source->held.last_id != 0);
    item_put(&source->stream, (Item){ITEM_BEGIN,
                                     source->commit,
                                     source->lineage,
                                     {(const char *)state->identity.bytes, STORE_IDENTITY_SIZE},
                                     {&builds_on, 1}});
    bool is_swept = state->checkpoint.commit == source->commit;
    source->end.time_us = is_swept ? state->history.time_us : 0;
    return go_on(source, source->has_history && !is_swept ? begin_tail : load_snapshot);
}

/* ---- The calls ---- */

static Status read_wish(TransferSource *source, Bytes wish, Error *error) {
    const size_t head_size = STORE_IDENTITY_SIZE + sizeof(Holding);
    if (wish.size < head_size || (wish.size - head_size) % sizeof(uint64_t) != 0)
        return error_set(error, ERR_BAD_REQUEST, "the request for a copy is malformed");
    copy_fields(&source->held, wish.data + STORE_IDENTITY_SIZE, sizeof(Holding));
    if (memcmp(wish.data, source->state.identity.bytes, STORE_IDENTITY_SIZE) != 0 ||
        source->held.lineage != source->lineage)
        source->held = (Holding){0};
    if (byte_buffer_append(&source->held_volumes, wish.data + head_size, wish.size - head_size))
        return STATUS_OK;
    return store_out_of_memory(error);
}

static Status prepare(TransferSource *source, Bytes wish, Error *error) {
    Store *store = source->store;
    const TableState *state = &snapshot_table(source->snapshot)->state;
    source->state = *state;
    source->commit = snapshot_commit(source->snapshot);
    source->log = (SegmentReader){.disk = store->disk,
                                  .identity = state->identity,
                                  .cuts = &store->cuts,
                                  .window_bytes = LOG_REPLAY_WINDOW};
    source->position = state->position;
    source->last_commit = state->checkpoint.commit;
    source->volumes = (VolumeReader){.disk = store->disk, .identity = state->identity};
    source->volume.end = state->history.end;
    source->end = (StreamEnd){.age_ns = store->history.age_ns,
                              .first_volume = state->history.number + 1,
                              .last_volume = state->history.number,
                              .last_end = state->history.end};
    if (read_wish(source, wish, error)) return error->status;
    if (source->commit >= source->held.newest) return STATUS_OK;
    return error_set(error, ERR_GAP, "it has only the commits up to %" PRIu64 ", and not %" PRIu64,
                     source->commit, source->held.newest);
}

Status transfer_source_new(Store *store, Snapshot *snapshot, uint64_t lineage, Bytes wish,
                           TransferSource **out, Error *error) {
    TransferSource *source = malloc(sizeof *source);
    if (!source) {
        snapshot_free(snapshot);
        return store_out_of_memory(error);
    }
    *source = (TransferSource){.store = store,
                               .snapshot = snapshot,
                               .lineage = lineage,
                               .rewrites = store->history.rewrites,
                               .first_time_us = store->history.first_time_us,
                               .has_history = history_is_on(store),
                               .knew_of_damage = history_damaged_file(store) != 0,
                               .knew_of_damaged_rows = store_has_met_damage(store),
                               .needs_snapshot = true,
                               .step = send_begin};
    if (prepare(source, wish, error)) {
        transfer_source_free(source);
        return error->status;
    }
    *out = source;
    return STATUS_OK;
}

static Status make_more(TransferSource *source, size_t wanted, Error *error) {
    ByteBuffer *stream = &source->stream;
    if (source->taken > 0) memmove(stream->data, stream->data + source->taken, stream->size -= source->taken);
    source->taken = 0;
    source->wanted = wanted;
    for (int i = 0; i < STEPS_PER_READ && source->step && !has_enough(source); i++)
        if (source->step(source, error)) return error->status;
    send_kept(source);
    if (source->store->history.rewrites != source->rewrites)
        return error_set(error, ERR_CONFLICT, "`forget` changed its history meanwhile");
    return stream->failed ? store_out_of_memory(error) : STATUS_OK;
}

Status transfer_source_read(TransferSource *source, size_t most, ByteBuffer *out, Error *error) {
    ByteBuffer *stream = &source->stream;
    if (stream->size - source->taken < most && source->step && make_more(source, most, error))
        return error->status;
    size_t size = MIN(most, stream->size - source->taken);
    if (size > 0 && !byte_buffer_append(out, stream->data + source->taken, size))
        return store_out_of_memory(error);
    source->taken += size;
    return STATUS_OK;
}

void transfer_source_let_go(TransferSource *source) {
    if (source->needs_snapshot) return;
    snapshot_free(source->snapshot);
    source->snapshot = NULL;
}

void transfer_source_free(TransferSource *source) {
    if (!source) return;
    volume_reader_deinit(&source->volumes);
    segment_reader_deinit(&source->log);
    byte_buffer_deinit(&source->logged_keys);
    id_set_deinit(&source->logged_ids);
    byte_buffer_deinit(&source->scratch);
    byte_buffer_deinit(&source->stream);
    byte_buffer_deinit(&source->held_volumes);
    snapshot_free(source->snapshot);
    free(source);
}
