#include "store/history/volume_format.h"

#include <errno.h>
#include <sys/param.h>
#include <xxhash.h>
#include <zstd.h>

void volume_reader_deinit(VolumeReader *reader) {
    byte_buffer_deinit(&reader->window);
    ZSTD_freeDCtx(reader->decompressor);
    reader->decompressor = NULL;
}

int volume_read_bytes(VolumeReader *reader, uint64_t number, uint64_t offset, uint64_t size, Bytes *out) {
    Disk *disk = reader->disk;
    uint64_t lead = offset % DISK_BLOCK, span = roundup(lead + size, DISK_BLOCK);
    reader->window.is_direct = true;
    byte_buffer_recycle(&reader->window);
    if (!byte_buffer_reserve(&reader->window, span)) return ENOMEM;
    int file, code = volume_open(disk, volume_name(number).text, FILE_READ, &file);
    if (code) return code;
    code = disk->read(disk, file, offset - lead, reader->window.data, span);
    disk->close(disk, file);
    *out = (Bytes){reader->window.data + lead, size};
    return code == ENODATA ? EBADMSG : code;
}

int volume_read_header(VolumeReader *reader, uint64_t number, VolumeEnd *end, VolumeHeader *out) {
    char expected[VOLUME_CHECKSUM_AT + sizeof(uint64_t)];
    Bytes stored;
    int code = volume_read_bytes(reader, number, 0, sizeof expected, &stored);
    if (code) return code;
    copy_fields(out, stored.data + VOLUME_FIELDS_AT, sizeof *out);
    volume_header_encode(expected, &reader->identity, out);
    if (memcmp(stored.data, expected, sizeof expected) != 0 || out->number != number) return EBADMSG;
    if (out->own_end.size == 0) return 0;
    if (end->checksum != out->replaced) return EBADMSG;
    *end = out->own_end;
    return 0;
}

static int read_compressed(VolumeReader *reader, uint64_t number, const BlockEntry *entry, ByteBuffer *out) {
    Bytes stored;
    int code = entry->size ? volume_read_bytes(reader, number, entry->offset, entry->size, &stored) : EBADMSG;
    if (code) return code;
    if (XXH3_64bits(stored.data, stored.size) != entry->checksum) return EBADMSG;
    unsigned long long size = ZSTD_getFrameContentSize(stored.data, stored.size);
    if (size == 0 || size > UINT32_MAX) return EBADMSG;
    if (!reader->decompressor) reader->decompressor = ZSTD_createDCtx();
    if (!reader->decompressor || !byte_buffer_reserve(out, size)) return ENOMEM;
    if (ZSTD_decompressDCtx(reader->decompressor, out->data, size, stored.data, stored.size) != size)
        return EBADMSG;
    out->size = size;
    return 0;
}

static int decode_part(Bytes index, PartHead *head, BlockEntries *entries) {
    if (index.size < sizeof *head || (index.size - sizeof *head) % sizeof(BlockEntry) != 0) return EBADMSG;
    copy_fields(head, index.data, sizeof *head);
    index = bytes_after(index, sizeof *head);
    if (!array_reserve(entries, index.size / sizeof(BlockEntry))) return ENOMEM;
    for (; index.size > 0; index = bytes_after(index, sizeof(BlockEntry))) {
        BlockEntry *entry = &entries->items[entries->count++];
        copy_fields(entry, index.data, sizeof *entry);
        if (entry->kind >= BLOCK_KINDS) return EBADMSG;
    }
    return 0;
}

int volume_read_part(VolumeReader *reader, uint64_t number, const VolumeEnd *end, PartHead *head,
                     BlockEntries *entries) {
    ByteBuffer index = {0};
    BlockEntry place = {.offset = end->offset, .size = end->size, .checksum = end->checksum};
    int code = read_compressed(reader, number, &place, &index);
    if (!code) code = decode_part(byte_buffer_bytes(&index), head, entries);
    if (!code && head->previous.offset >= place.offset) code = EBADMSG;
    byte_buffer_deinit(&index);
    return code;
}

static int verify_block(VolumeReader *reader, uint64_t number, const BlockEntry *entry) {
    Bytes stored;
    if (entry->size == 0) return 0;
    int code = volume_read_bytes(reader, number, entry->offset, entry->size, &stored);
    return !code && XXH3_64bits(stored.data, stored.size) != entry->checksum ? EBADMSG : code;
}

int volume_verify(VolumeReader *reader, uint64_t number, VolumeEnd end) {
    BlockEntries entries = {0};
    PartHead head = {.previous = end};
    int code = 0;
    while (!code && head.previous.size > 0) {
        end = head.previous;
        entries.count = 0;
        code = volume_read_part(reader, number, &end, &head, &entries);
        for (size_t i = 0; !code && i < entries.count; i++)
            code = verify_block(reader, number, &entries.items[i]);
    }
    array_deinit(&entries);
    return code;
}

/* Undoes what part_add_commit did to help the compressor. */
static bool restore_commits(ByteBuffer *block, const BlockEntry *entry) {
    uint64_t number = entry->first, next_oid = 0, time_us = 0;
    for (size_t at = 0; at < block->size; number++) {
        char *record = block->data + at;
        size_t size = block->size - at < COMMIT_HEADER_SIZE ? 0 : load_le32(record);
        if (size < COMMIT_HEADER_SIZE || size > block->size - at) return false;
        uint64_t stamp_at = load_le64(record + COMMIT_NUMBER_AT);
        if (stamp_at > size - ENTRY_HEADER_SIZE) return false;
        save_le64(record + COMMIT_NUMBER_AT, number);
        save_le64(record + COMMIT_NEXT_OID_AT, next_oid += load_le64(record + COMMIT_NEXT_OID_AT));
        if (stamp_at) {
            time_us = (time_us + load_le64(record + stamp_at)) & STAMP_TIME_MASK;
            save_le64(record + stamp_at, (uint64_t)COMMIT_STAMP << ENTRY_KIND_SHIFT | time_us);
        }
        at += size;
    }
    return number == entry->last + 1;
}

int volume_read_block(VolumeReader *reader, uint64_t number, const BlockEntry *entry, ByteBuffer *out) {
    int code = read_compressed(reader, number, entry, out);
    return !code && entry->kind == BLOCK_COMMITS && !restore_commits(out, entry) ? EBADMSG : code;
}

bool image_take(Bytes *block, Image *out) {
    uint64_t step, form, record_size, folded_size;
    if (!varint_take(block, &step) || !varint_take(block, &out->stamp) || !varint_take(block, &form) ||
        !varint_take(block, &record_size) || !varint_take(block, &folded_size) || form > IMAGE_LOST ||
        record_size > block->size || folded_size > block->size - record_size)
        return false;
    out->oid += step;
    out->form = (ImageForm)form;
    out->record = (Bytes){block->data, record_size};
    out->folded = (Bytes){block->data + record_size, folded_size};
    *block = bytes_after(*block, record_size + folded_size);
    return out->oid == 0 || table_changes_are_sound(out->folded);
}
