/* An entity as of a commit is its row as of the beginning of a volume, the anchor, with the entries that
 * follow. That row is the id's first image from the anchor on or, if no sweep has overwritten it, in LMDB. */
#include "store/history/past.h"

#include "core/base/tag.h"
#include "store/history/reader.h"
#include "store/internal.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SIZE_BYTES = 4, ZONE_CHUNK_BYTES = 64 << 10, LOOKUPS_BEFORE_LISTING = 16384 };

/* ---- Entries ---- */

static bool visit_in_block(const Block *block, Oid oid, uint64_t after, uint64_t last, EntryVisitor *visit,
                           void *context) {
    const IdPairs *index = &block->ids;
    for (size_t i = id_pairs_find(index, oid); i < index->count && index->items[i].oid == oid; i++) {
        uint64_t commit;
        CommitEntry entry = block_entry(block, &index->items[i], &commit);
        if (commit > after && commit <= last && !visit(context, commit, &entry)) return false;
    }
    return true;
}

Status past_visit_entries(HistoryReader *reader, Oid oid, uint64_t after, uint64_t last, EntryVisitor *visit,
                          void *context, Error *error) {
    if (after >= last) return STATUS_OK;
    BlockList *blocks = &reader->found;
    blocks->count = 0;
    for (size_t i = reader_volume_of(reader, after + 1), end = reader_volume_of(reader, last); i <= end; i++)
        if (blocks_find(reader, &reader->volumes.items[i], BLOCK_COMMITS, oid, blocks, error))
            return error->status;
    for (size_t i = 0; i < blocks->count; i++) {
        Block *block = blocks->items[i];
        if (block->entry.last <= after || block->entry.first > last) continue;
        if (block_use(reader, block, true, error)) return error->status;
        bool goes_on = visit_in_block(block, oid, after, last, visit, context);
        block_release(reader, block);
        if (!goes_on) break;
    }
    return STATUS_OK;
}

/* ---- One entity ---- */

/* An entity that is being put together. Until it changes, it may still lie in LMDB. */
typedef struct {
    ImageForm form;
    StoredEntity entity;
    ByteBuffer *memory; /* the record, and then the changes */
    bool is_copied;
} Assembly;

static void start_over(Assembly *assembly, ImageForm form, Bytes record, Bytes folded) {
    assembly->form = form;
    assembly->entity.record.size = record.size;
    assembly->is_copied = true;
    assembly->memory->size = 0;
    byte_buffer_append(assembly->memory, record.data, record.size);
    byte_buffer_append(assembly->memory, folded.data, folded.size);
}

static void take_copy(Assembly *assembly) {
    if (!assembly->is_copied)
        start_over(assembly, assembly->form, assembly->entity.record, assembly->entity.folded);
}

static bool apply_entry(void *context, uint64_t commit, const CommitEntry *entry) {
    Assembly *assembly = context;
    if (entry->kind == COMMIT_FREE) start_over(assembly, IMAGE_ABSENT, (Bytes){0}, (Bytes){0});
    if (entry->kind == COMMIT_CREATE || entry->kind == COMMIT_WHOLE)
        start_over(assembly, IMAGE_PRESENT, entry->payload, (Bytes){0});
    if (entry->kind != COMMIT_CHANGE) return true;
    char size[SIZE_BYTES];
    save_be32(size, (uint32_t)entry->payload.size);
    take_copy(assembly);
    if (assembly->form == IMAGE_ABSENT) assembly->form = IMAGE_PRESENT; /* a built-in has only changes */
    return byte_buffer_append(assembly->memory, size, sizeof size) &&
           byte_buffer_append(assembly->memory, entry->payload.data, entry->payload.size);
}

static Status start_from_image(HistoryReader *reader, Block *block, Oid oid, Assembly *assembly,
                               Error *error) {
    if (block_use(reader, block, true, error)) return error->status;
    size_t at = id_pairs_find(&block->ids, oid);
    bool is_there = at < block->ids.count && block->ids.items[at].oid == oid;
    Image image = is_there ? block_image(block, &block->ids.items[at]) : (Image){.form = IMAGE_LOST};
    start_over(assembly, image.form, image.record, image.folded);
    assembly->entity.commit = image.stamp;
    block_release(reader, block);
    return STATUS_OK;
}

static Status start_from_table(HistoryReader *reader, Oid oid, Assembly *assembly, Error *error) {
    bool is_damaged = false;
    Status status = table_get(&reader->view.table, oid, &assembly->entity, &is_damaged, error);
    if (status && status != ERR_NOT_FOUND && !is_damaged) return status;
    if (status) assembly->entity = (StoredEntity){0};
    assembly->form = is_damaged ? IMAGE_LOST : status ? IMAGE_ABSENT : IMAGE_PRESENT;
    return STATUS_OK;
}

static Status start_from_anchor(HistoryReader *reader, size_t anchor, Oid oid, Assembly *assembly,
                                Error *error) {
    for (size_t i = anchor; i < reader_tail(reader); i++) {
        Volume *volume = &reader->volumes.items[i];
        if (oid >= volume->info.header.id_limit) return STATUS_OK;
        reader->found.count = 0;
        if (blocks_find(reader, volume, BLOCK_IMAGES, oid, &reader->found, error)) return error->status;
        if (reader->found.count)
            return start_from_image(reader, reader->found.items[0], oid, assembly, error);
    }
    return start_from_table(reader, oid, assembly, error);
}

static Status assemble(HistoryReader *reader, Oid oid, uint64_t commit, Assembly *assembly, Error *error) {
    size_t anchor = reader_anchor(reader, commit);
    uint64_t base = reader->volumes.items[anchor].info.header.base.commit;
    byte_buffer_recycle(assembly->memory);
    if (oid && (start_from_anchor(reader, anchor, oid, assembly, error) ||
                past_visit_entries(reader, oid, MAX(base, assembly->entity.commit), commit, apply_entry,
                                   assembly, error)))
        return error->status;
    return assembly->memory->failed ? store_out_of_memory(error) : STATUS_OK;
}

/* `bytes` has what the assembly's memory has. */
static Status hand_out(const Assembly *assembly, Bytes bytes, Oid oid, uint64_t commit, StoredEntity *out,
                       Error *error) {
    if (assembly->form == IMAGE_ABSENT)
        return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64 " as of commit %" PRIu64, oid,
                         commit);
    if (assembly->form == IMAGE_LOST)
        return error_set(error, ERR_STORAGE,
                         "the record of object %" PRIu64 " as of commit %" PRIu64
                         " is damaged; run `slotdb check`",
                         oid, commit);
    size_t record_size = assembly->entity.record.size;
    *out = assembly->is_copied
               ? (StoredEntity){{bytes.data, record_size}, .folded = bytes_after(bytes, record_size)}
               : assembly->entity;
    return STATUS_OK;
}

Status history_entity(HistoryReader *reader, Oid oid, uint64_t commit, ByteBuffer *memory, StoredEntity *out,
                      Error *error) {
    Assembly assembly = {.memory = memory};
    if (reader_admit(reader, commit, error) || assemble(reader, oid, commit, &assembly, error))
        return error->status;
    take_copy(&assembly);
    if (memory->failed) return store_out_of_memory(error);
    return hand_out(&assembly, byte_buffer_bytes(memory), oid, commit, out, error);
}

typedef struct {
    uint64_t commit;
    bool is_free;
} LastEntry;

static bool note_entry(void *last, uint64_t commit, const CommitEntry *entry) {
    if (entry->kind != COMMIT_NOTE) *(LastEntry *)last = (LastEntry){commit, entry->kind == COMMIT_FREE};
    return true;
}

Status history_last_entity(HistoryReader *reader, Oid oid, uint64_t commit, ByteBuffer *memory,
                           StoredEntity *out, Error *error) {
    if (reader_admit(reader, commit, error)) return error->status;
    LastEntry last = {0};
    for (size_t i = reader->volumes.count; i-- > 0 && oid && !last.commit;) {
        const Volume *volume = &reader->volumes.items[i];
        if (past_visit_entries(reader, oid, MAX(volume->info.header.base.commit, reader->oldest),
                               MIN(volume->last, commit), note_entry, &last, error))
            return error->status;
    }
    return history_entity(reader, oid, last.is_free ? last.commit - 1 : commit, memory, out, error);
}

/* ---- The whole database ---- */

struct Past {
    HistoryReader *reader;
    bool owns_reader;
    bool is_loaded;
    CommitFinder *find; /* if set, the commit is known only once it is loaded */
    int64_t time_ns;
    CommitTotals totals;
    ByteBuffer scratch, object; /* the second has the last object's record */
    msgpack_zone *zone;         /* has all else that was given out */
    SystemOverlay system;
    IdSet changed; /* the ids with images or entries from the anchor on */
    Oid id_limit;  /* a row from this id on may be newer than the commit, and yet have no image */
    bool has_listed;
    size_t lookups;
};

/* Keeps the volumes that the commit needs from being deleted for their age or size. */
static void hold_volumes(HistoryReader *reader, uint64_t commit) {
    uint64_t needed = reader->volumes.items[reader_anchor(reader, commit)].info.header.number;
    if (needed && needed < reader->lowest_needed) reader->lowest_needed = needed;
}

static Status snapshot_like(const Past *model, Snapshot **out, Error *error) {
    if (reader_check_range(model->reader, model->totals.commit, error)) return error->status;
    Past *past = malloc(sizeof *past);
    if (!past) return store_out_of_memory(error);
    *past = *model;
    hold_volumes(past->reader, past->totals.commit);
    Status status = snapshot_of_past(past, out, error);
    if (status) free(past);
    return status;
}

Status history_snapshot(HistoryReader *reader, uint64_t commit, Snapshot **out, Error *error) {
    return snapshot_like(&(Past){.reader = reader, .totals.commit = commit}, out, error);
}

static Status snapshot_with_own_reader(Store *store, Past model, Snapshot **out, Error *error) {
    if (history_reader_new(store, &model.reader, error)) return error->status;
    model.owns_reader = true;
    Status status = snapshot_like(&model, out, error);
    if (status) history_reader_free(model.reader);
    return status;
}

Status snapshot_new_at(Store *store, uint64_t commit, Snapshot **out, Error *error) {
    return snapshot_with_own_reader(store, (Past){.totals.commit = commit}, out, error);
}

Status snapshot_new_when(Store *store, CommitFinder *find, int64_t time_ns, Snapshot **out, Error *error) {
    Past model = {.totals.commit = store->log.durable, .find = find, .time_ns = time_ns};
    return snapshot_with_own_reader(store, model, out, error);
}

uint64_t past_commit(const Past *past) {
    return past->totals.commit;
}

SnapshotCost past_cost(const Past *past) {
    const Store *store = past->reader->store;
    const TableReader *table = past_table(past);
    SnapshotCost cost = {.checkpoint = table->state.checkpoint.commit};
    TableUsage usage;
    if (table->state.generation >= store->state.generation || store_is_broken(store)) return cost;
    if (!store->disk->table_usage(store->disk, table->nodes.table_read, 0, &usage))
        cost.file_bytes = usage.pinned_bytes;
    /* After a write that failed and still happened, the reader may be ahead of the store. */
    uint64_t kept = log_space_since(&store->log, table->state.position);
    cost.file_bytes += kept - MIN(kept, log_space_since(&store->log, store->state.position));
    return cost;
}

void past_let_go(Past *past) {
    if (past->zone) msgpack_zone_clear(past->zone);
}

void past_free(Past *past) {
    byte_buffer_deinit(&past->scratch);
    byte_buffer_deinit(&past->object);
    msgpack_zone_free(past->zone);
    overlay_deinit(&past->system);
    id_set_deinit(&past->changed);
    if (past->owns_reader) history_reader_free(past->reader);
    free(past);
}

const TableReader *past_table(const Past *past) {
    return &past->reader->view.table;
}

static Status count_up(HistoryReader *reader, CommitTotals *totals, Error *error) {
    uint64_t wanted = totals->commit;
    *totals = reader->volumes.items[reader_anchor(reader, wanted)].info.header.base;
    if (totals->commit == wanted) return STATUS_OK;
    Block *block;
    if (blocks_find_commit(reader, wanted, &block, error) || block_use(reader, block, false, error))
        return error->status;
    totals->entities = block->entry.entities;
    for (size_t at = 0; totals->commit != wanted; at += load_le32(block->bytes.data + at)) {
        Commit commit = block_commit(block, at);
        CommitEntry entry;
        totals_add(totals, &commit, NULL);
        for (Bytes rest = commit.entries; commit_next_entry(&rest, &entry);)
            totals_add(totals, &commit, &entry);
    }
    block_release(reader, block);
    return STATUS_OK;
}

Status past_load(Past *past, SnapshotInfo *out, Error *error) {
    CommitTotals totals = past->totals;
    if (!past->is_loaded &&
        ((past->find && past->find(past->reader, past->time_ns, &totals.commit, error)) ||
         reader_admit(past->reader, totals.commit, error) || count_up(past->reader, &totals, error)))
        return error->status;
    hold_volumes(past->reader, totals.commit);
    past->totals = totals;
    past->is_loaded = true;
    *out = (SnapshotInfo){.commit = totals.commit, .next_oid = totals.next_oid, .entities = totals.entities};
    memcpy(out->identity, past->reader->files.identity.bytes, sizeof out->identity);
    return STATUS_OK;
}

Status past_collect_ids(HistoryReader *reader, Volume *volume, BlockKind kind, IdSet *ids, Error *error) {
    if (reader_open_volume(reader, volume, error)) return error->status;
    if (kind == BLOCK_COMMIT_IDS && volume->info.header.number == 0) kind = BLOCK_COMMITS;
    Status status = STATUS_OK;
    for (size_t i = 0; i < volume->blocks[kind].count && !status; i++) {
        Block *block = &volume->blocks[kind].items[i];
        if (block_use(reader, block, true, error)) return error->status;
        for (size_t at = 0; at < block->ids.count && !status; at++)
            if (block->ids.items[at].oid) status = id_set_add(ids, block->ids.items[at].oid, error);
        block_release(reader, block);
    }
    return status;
}

static Status list_changed(Past *past, Error *error) {
    HistoryReader *reader = past->reader;
    size_t anchor = reader_anchor(reader, past->totals.commit);
    past->id_limit = MIN(past->totals.next_oid, reader->volumes.items[anchor].info.header.id_limit);
    for (size_t i = anchor; i < reader->volumes.count; i++) {
        Volume *volume = &reader->volumes.items[i];
        if (past_collect_ids(reader, volume, BLOCK_IMAGE_IDS, &past->changed, error)) return error->status;
        if (volume->info.header.base.commit >= past->totals.commit) continue;
        if (past_collect_ids(reader, volume, BLOCK_COMMIT_IDS, &past->changed, error)) return error->status;
        /* Nobody knows which ids the commits of a hole made, so reading it fails. */
        if (volume->holes.count > 0 && volume->holes.items[0]->entry.first <= past->totals.commit)
            return block_use(reader, volume->holes.items[0], false, error);
    }
    past->has_listed = !id_set_freeze(&past->changed, error);
    return past->has_listed ? STATUS_OK : error->status;
}

/* Whether the entity is known to be as LMDB has it. For a scan it pays to list all those that are not. */
static bool is_unchanged(Past *past, Oid oid) {
    Error ignored; /* the lookups then go on one by one */
    if (!past->has_listed && ++past->lookups == LOOKUPS_BEFORE_LISTING && list_changed(past, &ignored))
        id_set_deinit(&past->changed);
    return past->has_listed && oid < past->id_limit && !id_set_has(&past->changed, oid);
}

static Status look_up(Past *past, Oid oid, Assembly *assembly, Error *error) {
    *assembly = (Assembly){.memory = &past->scratch};
    if (!is_unchanged(past, oid)) return assemble(past->reader, oid, past->totals.commit, assembly, error);
    byte_buffer_recycle(&past->scratch);
    return start_from_table(past->reader, oid, assembly, error);
}

size_t past_read_in_place(Past *past, const Oid *ids, size_t count, RawRecord *records) {
    count = table_read_in_place(&past->reader->view.table, ids, count, records);
    for (size_t i = 0; i < count; i++)
        if (!is_unchanged(past, ids[i])) records[i] = (RawRecord){0};
    return count;
}

/* Moves the assembly's bytes to where they last as long as snapshot.h promises. False if memory ran out. */
static bool keep(Past *past, Assembly *assembly, Bytes *kept) {
    Bytes record = assembly->is_copied ? (Bytes){past->scratch.data, assembly->entity.record.size}
                                       : assembly->entity.record;
    bool is_object = record.size > 0 && record_kind(record) <= TAG_LAST_OBJECT;
    if (is_object) take_copy(assembly); /* the table's own buffer serves the reader's other snapshots too */
    *kept = byte_buffer_bytes(&past->scratch);
    if (past->scratch.failed || kept->size == 0) return !past->scratch.failed;
    if (is_object && kept->size == record.size) {
        ByteBuffer spare = past->object;
        past->object = past->scratch;
        past->scratch = spare;
        return true;
    }
    if (!past->zone) past->zone = msgpack_zone_new(ZONE_CHUNK_BYTES);
    char *copy = past->zone ? msgpack_zone_malloc_no_align(past->zone, kept->size) : NULL;
    if (copy) kept->data = memcpy(copy, kept->data, kept->size);
    return copy != NULL;
}

Status past_get(Past *past, Oid oid, StoredEntity *out, Error *error) {
    Assembly assembly;
    Bytes kept = {0};
    if (look_up(past, oid, &assembly, error)) return error->status;
    if (assembly.form == IMAGE_PRESENT && !keep(past, &assembly, &kept)) return store_out_of_memory(error);
    return hand_out(&assembly, kept, oid, past->totals.commit, out, error);
}

Status past_system_scan(Past *past, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                        Error *error) {
    if (overlay_load(past->reader, &past->system, past->totals.commit, error)) return error->status;
    return overlay_scan(past->reader, &past->system, prefix, after, visit, context, error);
}

Status past_next_span(Past *past, Oid after, IdSpan *out, Error *error) {
    HistoryReader *reader = past->reader;
    if (!past->has_listed && list_changed(past, error)) return error->status;
    for (Oid limit = past->totals.next_oid;; after = out->first) {
        Oid changed = id_set_next(&past->changed, after);
        if (table_next(&reader->view.table, after, out, error)) return error->status;
        if (changed && (!out->first || changed <= out->first))
            *out = (IdSpan){changed, changed};
        else if (changed && changed <= out->last)
            out->last = changed - 1;
        if (out->first >= limit) *out = (IdSpan){0};
        if (out->first == 0 || out->first < out->last) return STATUS_OK;
        Assembly assembly;
        if (look_up(past, out->first, &assembly, error)) return error->status;
        if (assembly.form != IMAGE_ABSENT) return STATUS_OK;
    }
}
