#include "core/base/tag.h"
#include "store/history/volume_format.h"

#include <errno.h>
#include <sys/param.h>
#include <xxhash.h>
#include <zstd.h>

enum {
    BLOCK_BYTES = 64 << 10, /* before compression; a lookup decompresses a whole block */
    IDS_PER_BLOCK = 1024,
    WRITE_BYTES = 1 << 20,
    COMPRESSION_LEVEL = 1,
    IMAGE_FIELDS = 5,
};

static bool has_room(PartWriter *writer, ByteBuffer *buffer, size_t size) {
    if (!writer->code && !byte_buffer_reserve(buffer, size)) writer->code = ENOMEM;
    return !writer->code;
}

/* ---- To the file ---- */

static void write_whole_blocks(PartWriter *writer) {
    ByteBuffer *out = &writer->out;
    size_t size = out->size - out->size % DISK_BLOCK;
    if (writer->code || size == 0) return;
    writer->code = writer->disk->write(writer->disk, writer->file, writer->offset, (Bytes){out->data, size});
    memmove(out->data, out->data + size, out->size -= size);
    writer->offset += size;
}

static void pad(PartWriter *writer) {
    ByteBuffer *out = &writer->out;
    size_t size = roundup(out->size, DISK_BLOCK) - out->size;
    if (!has_room(writer, out, size)) return;
    memset(out->data + out->size, 0, size);
    out->size += size;
}

/* Empties `block` into the file, and notes its place in `entry`. */
static void compress(PartWriter *writer, BlockEntry *entry) {
    ByteBuffer *out = &writer->out;
    size_t bound = ZSTD_compressBound(writer->block.size);
    if (!has_room(writer, out, bound)) return;
    char *at = out->data + out->size;
    size_t size = ZSTD_compressCCtx(writer->compressor, at, bound, writer->block.data, writer->block.size,
                                    COMPRESSION_LEVEL);
    if (ZSTD_isError(size)) {
        writer->code = ENOMEM;
        return;
    }
    entry->offset = writer->offset + out->size;
    entry->size = size;
    entry->checksum = XXH3_64bits(at, size);
    out->size += size;
    writer->block.size = 0;
    if (out->size >= WRITE_BYTES) write_whole_blocks(writer);
}

static void add_entry(PartWriter *writer, BlockEntry entry) {
    if (!array_append(&writer->entries, entry)) writer->code = ENOMEM;
    writer->block_count++;
}

static void close_block(PartWriter *writer) {
    if (writer->code || writer->block.size == 0) return;
    compress(writer, &writer->open);
    add_entry(writer, writer->open);
}

/* Makes sure that the open block is of this kind, and has room. Gives whether the block is new. */
static bool open_block(PartWriter *writer, BlockKind kind) {
    if (writer->open.kind == kind && writer->block.size > 0 && writer->block.size < BLOCK_BYTES) return false;
    close_block(writer);
    assert(kind >= writer->open.kind);
    if (kind != writer->open.kind) writer->block_count = 0;
    writer->open = (BlockEntry){.kind = kind};
    writer->last_id = writer->last_time_us = 0;
    return true;
}

static IdPair in_open_block(const PartWriter *writer, Oid oid) {
    return (IdPair){.oid = oid, .place = writer->block_count};
}

/* ---- Beginning ---- */

static void begin(PartWriter *writer, Disk *disk, const char *name, FileMode mode) {
    *writer = (PartWriter){.disk = disk, .out.is_direct = true, .compressor = ZSTD_createCCtx()};
    writer->code = writer->compressor ? volume_open(disk, name, mode, &writer->file) : ENOMEM;
    if (writer->code) writer->file = -1;
}

static void put_header(PartWriter *writer, const Identity *identity, const VolumeHeader *header) {
    if (!has_room(writer, &writer->out, DISK_BLOCK)) return;
    volume_header_encode(memset(writer->out.data, 0, DISK_BLOCK), identity, header);
    writer->out.size = DISK_BLOCK;
    writer->offset = 0;
}

void part_begin_volume(PartWriter *writer, Disk *disk, const char *name, const Identity *identity,
                       const VolumeHeader *header) {
    begin(writer, disk, name, FILE_REPLACE);
    writer->head.previous.checksum = volume_header_checksum(identity, header);
    writer->entities = header->base.entities;
    put_header(writer, identity, header);
}

void part_begin(PartWriter *writer, Disk *disk, uint64_t number, const PartHead *head, uint64_t entities) {
    begin(writer, disk, volume_name(number).text, FILE_WRITE);
    writer->head = *head;
    writer->offset = volume_file_bytes(&head->previous);
    writer->entities = entities;
}

/* ---- Adding ---- */

void part_add_image(PartWriter *writer, const Image *image) {
    ByteBuffer *block = &writer->block;
    size_t size = (size_t)IMAGE_FIELDS * VARINT_BYTES_MAX + image->record.size + image->folded.size;
    (void)open_block(writer, BLOCK_IMAGES);
    if (!has_room(writer, block, size)) return;
    varint_put(block, image->oid - writer->last_id);
    varint_put(block, image->stamp);
    varint_put(block, image->form);
    varint_put(block, image->record.size);
    varint_put(block, image->folded.size);
    byte_buffer_put(block, image->record);
    byte_buffer_put(block, image->folded);
    writer->last_id = image->oid;
    if (!id_pairs_add(&writer->image_ids, in_open_block(writer, image->oid))) writer->code = ENOMEM;
}

/* Copies the entries that are kept, and gives what follows them: the stamp, if there is one. */
static Bytes copy_entries(PartWriter *writer, const Commit *commit) {
    CommitTotals totals = {.entities = writer->entities};
    Bytes rest = commit->entries;
    CommitEntry entry;
    for (const char *from = rest.data; commit_next_entry(&rest, &entry); from = rest.data) {
        if (entry.kind == COMMIT_SYSTEM && system_key_rule(entry.key) != KEY_HAS_PAST) continue;
        byte_buffer_put(&writer->block, (Bytes){from, (size_t)(rest.data - from)});
        bool has_id = entry.oid || entry.kind == COMMIT_SYSTEM;
        if (has_id && !id_runs_add(&writer->commit_ids, in_open_block(writer, entry.oid)))
            writer->code = ENOMEM;
        if (entry.kind == COMMIT_CREATE || entry.kind == COMMIT_FREE) totals_add(&totals, commit, &entry);
    }
    writer->entities = totals.entities;
    return rest;
}

/* Numbers that rise compress badly. So the next id and the time become differences, and the commit's number,
 * which follows from its place, makes way for the offset of the stamp. */
void part_add_commit(PartWriter *writer, const Commit *commit) {
    ByteBuffer *block = &writer->block;
    if (open_block(writer, BLOCK_COMMITS)) {
        writer->open.first = commit->number;
        writer->open.entities = writer->entities;
    }
    writer->open.last = commit->number;
    if (!has_room(writer, block, commit->record.size)) return;
    char *record = block->data + block->size;
    block->size += COMMIT_HEADER_SIZE;
    Bytes stamp = copy_entries(writer, commit);
    char *stamp_at = block->data + block->size;
    byte_buffer_put(block, stamp);
    size_t size = (size_t)(block->data + block->size - record);
    save_le32(record, (uint32_t)size);
    save_le64(record + COMMIT_NUMBER_AT, stamp.size ? (uint64_t)(stamp_at - record) : 0);
    save_le64(record + COMMIT_NEXT_OID_AT, commit->next_oid - writer->last_id);
    writer->last_id = commit->next_oid;
    writer->head.commit_bytes += size;
    if (stamp.size == 0) return;
    uint64_t time_us = load_le64(stamp.data) & STAMP_TIME_MASK;
    save_le64(stamp_at, (time_us - writer->last_time_us) & STAMP_TIME_MASK);
    writer->last_time_us = time_us;
}

void part_add_hole(PartWriter *writer, uint64_t first, uint64_t last) {
    (void)open_block(writer, BLOCK_COMMITS);
    close_block(writer);
    add_entry(writer, (BlockEntry){.kind = BLOCK_COMMITS, .first = first, .last = last});
}

/* ---- Finishing ---- */

static void write_id_block(PartWriter *writer, BlockKind kind, const IdPair *pairs, size_t count) {
    writer->open = (BlockEntry){.kind = kind, .first = pairs->oid, .last = pairs[count - 1].oid};
    if (!id_pairs_encode(pairs, count, &writer->block)) writer->code = ENOMEM;
    close_block(writer);
}

static void write_ids(PartWriter *writer) {
    IdPairs *images = &writer->image_ids;
    if (!writer->code && !(id_pairs_sort(images) && id_runs_close(&writer->commit_ids)))
        writer->code = ENOMEM;
    for (size_t at = 0; at < images->count && !writer->code; at += IDS_PER_BLOCK)
        write_id_block(writer, BLOCK_IMAGE_IDS, images->items + at, MIN(images->count - at, IDS_PER_BLOCK));
    IdPair pairs[IDS_PER_BLOCK];
    for (size_t count;
         !writer->code && (count = id_runs_take(&writer->commit_ids, pairs, IDS_PER_BLOCK)) > 0;)
        write_id_block(writer, BLOCK_COMMIT_IDS, pairs, count);
}

static void put_fields(PartWriter *writer, const void *fields, size_t size) {
    if (size == 0 || !has_room(writer, &writer->block, size)) return;
    copy_fields(writer->block.data + writer->block.size, fields, size);
    writer->block.size += size;
}

static void write_and_sync(PartWriter *writer) {
    pad(writer);
    write_whole_blocks(writer);
    if (!writer->code) writer->code = writer->disk->sync(writer->disk, writer->file);
}

void part_finish(PartWriter *writer) {
    close_block(writer);
    write_ids(writer);
    writer->head.parts++;
    put_fields(writer, &writer->head, sizeof writer->head);
    put_fields(writer, writer->entries.items, writer->entries.count * sizeof(BlockEntry));
    BlockEntry index = {0};
    compress(writer, &index);
    writer->head.previous =
        (VolumeEnd){.offset = index.offset, .size = index.size, .checksum = index.checksum};
    write_and_sync(writer);
}

void part_rewrite_header(PartWriter *writer, const Identity *identity, const VolumeHeader *header) {
    put_header(writer, identity, header);
    write_and_sync(writer);
}

int part_writer_deinit(PartWriter *writer) {
    if (writer->file >= 0) writer->disk->close(writer->disk, writer->file);
    ZSTD_freeCCtx(writer->compressor);
    byte_buffer_deinit(&writer->out);
    byte_buffer_deinit(&writer->block);
    array_deinit(&writer->entries);
    array_deinit(&writer->image_ids);
    id_runs_deinit(&writer->commit_ids);
    return writer->code;
}
