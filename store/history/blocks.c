/* A reader's blocks: reading them, keeping the recent ones in memory, and finding those that have an id. */
#include "store/history/reader.h"
#include "store/history/volume_format.h"
#include "store/internal.h"
#include "store/log/log.h"

#include <errno.h>
#include <inttypes.h>

/* Searching all the filters of the tail this often costs about as much as reading and indexing the tail. */
enum { SEARCHES_BEFORE_INDEX = 8192 };

/* ---- The cache ---- */

static uint64_t bytes_of_block(const Block *block) {
    return block->bytes.capacity + block->ids.capacity * sizeof(IdPair);
}

static void empty(Block *block) {
    byte_buffer_deinit(&block->bytes);
    array_deinit(&block->ids);
    block->is_indexed = false;
}

static void evict_down_to(HistoryReader *reader, uint64_t bytes) {
    FOR_EACH_LINK(link, &reader->cache) {
        Block *block = OWNER_OF(link, Block, cached);
        if (reader->cached_bytes <= bytes) return;
        if (block->users) continue;
        reader->cached_bytes -= bytes_of_block(block);
        link_remove(link);
        empty(block);
    }
}

void blocks_evict_all(HistoryReader *reader) {
    evict_down_to(reader, 0);
}

/* ---- Reading ---- */

static Status append_record(void *bytes, const Commit *commit, Error *error) {
    return byte_buffer_append(bytes, commit->record.data, commit->record.size) ? STATUS_OK
                                                                               : store_out_of_memory(error);
}

static Status read_span(HistoryReader *reader, Block *block, Error *error) {
    SegmentReader log = {.disk = reader->files.disk,
                         .identity = reader->files.identity,
                         .cuts = &reader->store->cuts,
                         .window_bytes = SPAN_LOG_BYTES / 2};
    LogPosition position = block->position;
    block->bytes.limit = UINT32_MAX; /* which its index can point into */
    Status status = log_replay(&log, &position, block->entry.first - 1, block->entry.last, append_record,
                               &block->bytes, error);
    segment_reader_deinit(&log);
    return status;
}

static bool holds_sound_commits(const Block *block) {
    Commit commit;
    Error ignored;
    for (Bytes rest = byte_buffer_bytes(&block->bytes); rest.size > 0;)
        if (commit_parse(&rest, &commit, &ignored)) return false;
    return true;
}

static Status read_block(HistoryReader *reader, Block *block, Error *error) {
    const BlockEntry *entry = &block->entry;
    if (block->span) return read_span(reader, block, error);
    if (entry->size == 0)
        return error_set(error, ERR_STORAGE,
                         "history lacks commits %" PRIu64 " to %" PRIu64
                         ", as the log was damaged; the present is not affected",
                         entry->first, entry->last);
    int code = volume_read_block(&reader->files, block->volume, entry, &block->bytes);
    if (!code && entry->kind == BLOCK_COMMITS && !holds_sound_commits(block)) code = EBADMSG;
    if (!code && entry->kind >= BLOCK_IMAGE_IDS) {
        code = id_pairs_decode(byte_buffer_bytes(&block->bytes), &block->ids);
        byte_buffer_deinit(&block->bytes);
        block->is_indexed = true;
    }
    return code ? reader_failure(reader, block->volume, code, error) : STATUS_OK;
}

static int index_images(Block *block) {
    Image image = {0};
    for (Bytes rest = byte_buffer_bytes(&block->bytes); rest.size > 0;) {
        uint32_t place = (uint32_t)(rest.data - block->bytes.data);
        if (!image_take(&rest, &image)) return EBADMSG;
        if (!id_pairs_add(&block->ids, (IdPair){.oid = image.oid, .place = place})) return ENOMEM;
    }
    return 0;
}

static int index_commits(Block *block) {
    for (size_t at = 0; at < block->bytes.size;) {
        Commit commit = block_commit(block, at);
        Bytes rest = commit.entries;
        CommitEntry entry;
        for (const char *from = rest.data; commit_next_entry(&rest, &entry); from = rest.data) {
            IdPair pair = {entry.oid, (uint32_t)(from - block->bytes.data), (uint32_t)at};
            bool has_id =
                entry.kind == COMMIT_SYSTEM ? system_key_rule(entry.key) != KEY_IS_HIDDEN : entry.oid != 0;
            if (has_id && !id_pairs_add(&block->ids, pair)) return ENOMEM;
        }
        at += commit.record.size;
    }
    return 0;
}

static Status index_block(HistoryReader *reader, Block *block, Error *error) {
    int code = block->entry.kind == BLOCK_IMAGES ? index_images(block) : index_commits(block);
    if (!code && !id_pairs_sort(&block->ids)) code = ENOMEM;
    block->is_indexed = !code;
    if (code) array_deinit(&block->ids);
    return code ? reader_failure(reader, block->volume, code, error) : STATUS_OK;
}

Status block_use(HistoryReader *reader, Block *block, bool with_index, Error *error) {
    if (link_is_alone(&block->cached)) {
        evict_down_to(reader, reader->cache_limit_bytes);
        if (read_block(reader, block, error)) {
            empty(block);
            return error->status;
        }
        reader->cached_bytes += bytes_of_block(block);
    }
    link_remove(&block->cached);
    link_append(&reader->cache, &block->cached);
    if (with_index && !block->is_indexed) {
        if (index_block(reader, block, error)) return error->status;
        reader->cached_bytes += block->ids.capacity * sizeof(IdPair);
    }
    block->users++;
    return STATUS_OK;
}

void block_release(HistoryReader *reader, Block *block) {
    assert(block->users > 0);
    block->users--;
}

void block_release_for_good(HistoryReader *reader, Block *block) {
    block_release(reader, block);
    if (block->users || block->is_indexed) return;
    reader->cached_bytes -= bytes_of_block(block);
    link_remove(&block->cached);
    empty(block);
}

Commit block_commit(const Block *block, size_t at) {
    const char *record = block->bytes.data + at;
    Bytes bytes = {record, load_le32(record)};
    return (Commit){load_le64(record + COMMIT_NUMBER_AT), load_le64(record + COMMIT_NEXT_OID_AT), bytes,
                    bytes_after(bytes, COMMIT_HEADER_SIZE)};
}

CommitEntry block_entry(const Block *block, const IdPair *pair, uint64_t *commit) {
    Bytes rest = bytes_after(byte_buffer_bytes(&block->bytes), pair->place);
    CommitEntry entry = {0};
    (void)commit_next_entry(&rest, &entry);
    *commit = load_le64(block->bytes.data + pair->commit_at + COMMIT_NUMBER_AT);
    return entry;
}

Image block_image(const Block *block, const IdPair *pair) {
    Bytes rest = bytes_after(byte_buffer_bytes(&block->bytes), pair->place);
    Image image = {0};
    (void)image_take(&rest, &image);
    image.oid = pair->oid;
    return image;
}

/* ---- Finding ---- */

/* The first of some blocks in order whose `last` is at least `wanted`, or their end. */
static Block *first_reaching(Block *blocks, size_t count, uint64_t wanted) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (blocks[middle].entry.last < wanted)
            low = middle + 1;
        else
            count = middle;
    }
    return blocks + low;
}

static int add_places(const IdPairs *ids, Oid oid, Block *blocks, size_t count, BlockList *out) {
    for (size_t i = id_pairs_find(ids, oid); i < ids->count && ids->items[i].oid == oid; i++) {
        if (ids->items[i].place >= count) return EBADMSG;
        if (!array_append(out, &blocks[ids->items[i].place])) return ENOMEM;
    }
    return 0;
}

static Status find_in_part(HistoryReader *reader, Volume *volume, const Part *part, BlockKind kind, Oid oid,
                           BlockList *out, Error *error) {
    BlockKind ids_kind = kind == BLOCK_IMAGES ? BLOCK_IMAGE_IDS : BLOCK_COMMIT_IDS;
    if (part->count[ids_kind] == 0) return STATUS_OK;
    Block *all = volume->blocks[ids_kind].items + part->from[ids_kind], *end = all + part->count[ids_kind];
    for (Block *ids = first_reaching(all, part->count[ids_kind], oid); ids < end && ids->entry.first <= oid;
         ids++) {
        if (block_use(reader, ids, true, error)) return error->status;
        int code =
            add_places(&ids->ids, oid, volume->blocks[kind].items + part->from[kind], part->count[kind], out);
        block_release(reader, ids);
        if (code) return reader_failure(reader, ids->volume, code, error);
    }
    return STATUS_OK;
}

static Status index_tail(HistoryReader *reader, Volume *tail, Error *error) {
    IdPairs *ids = &reader->tail_ids;
    for (uint32_t place = 0; place < tail->blocks[BLOCK_COMMITS].count; place++) {
        Block *block = &tail->blocks[BLOCK_COMMITS].items[place];
        if (block_use(reader, block, true, error)) return error->status;
        bool is_added = true;
        for (size_t i = 0; i < block->ids.count && is_added; i++)
            is_added = id_pairs_add(ids, (IdPair){.oid = block->ids.items[i].oid, .place = place});
        block_release(reader, block);
        if (!is_added) return store_out_of_memory(error);
    }
    return id_pairs_sort(ids) ? STATUS_OK : store_out_of_memory(error);
}

static Status find_in_tail(HistoryReader *reader, Volume *tail, Oid oid, BlockList *out, Error *error) {
    Block *blocks = tail->blocks[BLOCK_COMMITS].items;
    size_t count = tail->blocks[BLOCK_COMMITS].count;
    Error ignored; /* the filters still work, and a span that is needed will report its own failure */
    if (++reader->tail_searches == SEARCHES_BEFORE_INDEX && index_tail(reader, tail, &ignored))
        array_deinit(&reader->tail_ids);
    if (reader->tail_ids.count > 0)
        return add_places(&reader->tail_ids, oid, blocks, count, out) ? store_out_of_memory(error)
                                                                      : STATUS_OK;
    for (size_t i = 0; i < count; i++)
        if (span_may_have(blocks[i].span, oid) && !array_append(out, &blocks[i]))
            return store_out_of_memory(error);
    return STATUS_OK;
}

static int compare_blocks(const void *left, const void *right) {
    const Block *one = *(Block *const *)left, *other = *(Block *const *)right;
    return (one > other) - (one < other);
}

void block_list_sort(BlockList *list, size_t from) {
    if (list->count < from + 2) return;
    qsort((void *)(list->items + from), list->count - from, sizeof(Block *), compare_blocks);
    size_t kept = from + 1;
    for (size_t i = kept; i < list->count; i++)
        if (list->items[i] != list->items[kept - 1]) list->items[kept++] = list->items[i];
    list->count = kept;
}

Status blocks_find(HistoryReader *reader, Volume *volume, BlockKind kind, Oid oid, BlockList *out,
                   Error *error) {
    if (reader_open_volume(reader, volume, error)) return error->status;
    if (volume->info.header.number == 0)
        return kind == BLOCK_COMMITS ? find_in_tail(reader, volume, oid, out, error) : STATUS_OK;
    size_t from = out->count;
    for (size_t i = 0; i < volume->parts.count; i++)
        if (find_in_part(reader, volume, &volume->parts.items[i], kind, oid, out, error))
            return error->status;
    if (kind != BLOCK_COMMITS || volume->holes.count == 0) return STATUS_OK;
    for (size_t i = 0; i < volume->holes.count; i++)
        if (!array_append(out, volume->holes.items[i])) return store_out_of_memory(error);
    block_list_sort(out, from);
    return STATUS_OK;
}

Status blocks_find_commit(HistoryReader *reader, uint64_t commit, Block **out, Error *error) {
    Volume *volume = &reader->volumes.items[reader_volume_of(reader, commit)];
    if (reader_open_volume(reader, volume, error)) return error->status;
    assert(commit > volume->info.header.base.commit);
    assert(commit <= volume->last);
    *out = first_reaching(volume->blocks[BLOCK_COMMITS].items, volume->blocks[BLOCK_COMMITS].count, commit);
    return STATUS_OK;
}
