#include "store/log/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

enum { ZERO_FILL_BYTES = 256 << 10, NAME_DIGITS = 12 };

/* Offsets in a segment's header, and in a frame's. */
enum {
    HEAD_VERSION = 8,
    HEAD_IDENTITY = 16,
    HEAD_NUMBER = 32,
    HEAD_SIZE = 40,
    HEAD_SALT = 48,
    HEAD_CHECKSUM = 56
};
enum {
    FRAME_PLACE = 8,
    FRAME_PREVIOUS = 16,
    FRAME_START_SALT = 24,
    FRAME_FIRST = 32,
    FRAME_RECORDS_SIZE = 40
};

static const char MAGIC[8] = {'S', 'l', 'o', 't', 'D', 'B', 'l', 'g'};

SegmentName segment_name(uint64_t number) {
    SegmentName name;
    (void)snprintf(name.text, sizeof name.text, "log-%0*" PRIu64, NAME_DIGITS, number);
    return name;
}

uint64_t segment_number_of(const char *name) {
    if (strncmp(name, "log-", 4) != 0) return 0;
    uint64_t number = strtoull(name + 4, NULL, 10);
    return strcmp(name, segment_name(number).text) == 0 ? number : 0;
}

/* ---- Writing ---- */

static void header_encode(char *block, const Identity *identity, const SegmentHeader *header) {
    memcpy(block, MAGIC, sizeof MAGIC);
    save_le64(block + HEAD_VERSION, FORMAT_VERSION);
    memcpy(block + HEAD_IDENTITY, identity->bytes, sizeof identity->bytes);
    save_le64(block + HEAD_NUMBER, header->number);
    save_le64(block + HEAD_SIZE, header->size);
    save_le64(block + HEAD_SALT, header->salt);
    save_le64(block + HEAD_CHECKSUM, XXH3_64bits(block, HEAD_CHECKSUM));
}

/* Overwriting real zeros later is what makes a sync fast: it changes none of the file's metadata. */
static int write_contents(Disk *disk, int file, const Identity *identity, const SegmentHeader *header,
                          bool fill) {
    size_t chunk = fill ? ZERO_FILL_BYTES : DISK_BLOCK;
    ByteBuffer buffer = {.is_direct = true};
    if (!byte_buffer_reserve(&buffer, chunk)) return ENOMEM;
    char *zeros = memset(buffer.data, 0, chunk);
    int code = 0;
    for (uint64_t at = DISK_BLOCK; fill && !code && at < header->size; at += chunk)
        code = disk->write(disk, file, at,
                           (Bytes){zeros, header->size - at < chunk ? header->size - at : chunk});
    header_encode(zeros, identity, header);
    if (!code) code = disk->write(disk, file, 0, (Bytes){zeros, DISK_BLOCK});
    byte_buffer_deinit(&buffer);
    return code ? code : disk->sync(disk, file);
}

int segment_prepare(Disk *disk, const Identity *identity, const SegmentHeader *header, const char *recycled,
                    int *file) {
    SegmentName name = segment_name(header->number);
    bool reuse = recycled && disk->rename(disk, recycled, SEGMENT_NEW_NAME) == 0;
    uint64_t size = 0;
    /* A crash must not bring back an older name of the file that is about to be written. */
    int code = disk->sync_names(disk);
    if (!code) code = disk->open(disk, SEGMENT_NEW_NAME, reuse ? FILE_WRITE : FILE_REPLACE, file, &size);
    if (code) return code;
    code = write_contents(disk, *file, identity, header, size < header->size);
    if (!code) code = disk->rename(disk, SEGMENT_NEW_NAME, name.text);
    if (!code) code = disk->sync_names(disk);
    if (!code) return 0;
    disk->close(disk, *file);
    /* On a full disk the log may have no other blocks than these, and it takes them back. */
    if (!reuse) (void)disk->remove(disk, SEGMENT_NEW_NAME);
    return code;
}

/* Tells a frame's header from what an earlier use of the file, or a user's data, left at the same offset. */
static uint64_t frame_place(const SegmentHeader *segment, uint64_t offset) {
    return segment->salt ^ offset;
}

static uint64_t frame_checksum(const char *block, size_t records_size, const SegmentHeader *segment) {
    return XXH3_64bits_withSeed(block + FRAME_PLACE, FRAME_HEADER_SIZE - FRAME_PLACE + records_size,
                                segment->salt);
}

void frame_finish(char *block, LogFrame *frame, const SegmentHeader *segment, uint64_t offset) {
    size_t used = FRAME_HEADER_SIZE + frame->records.size;
    memset(block + used, 0, frame_span(frame->records.size) - used);
    save_le64(block + FRAME_PLACE, frame_place(segment, offset));
    save_le64(block + FRAME_PREVIOUS, frame->previous);
    save_le64(block + FRAME_START_SALT, frame->start_salt);
    save_le64(block + FRAME_FIRST, frame->first_commit);
    save_le64(block + FRAME_RECORDS_SIZE, frame->records.size);
    frame->checksum = frame_checksum(block, frame->records.size, segment);
    save_le64(block, frame->checksum);
}

/* ---- Reading ---- */

/* Brings `size` bytes at `offset` into the window, reading ahead as far as `wanted`. */
static Status window_at(SegmentReader *reader, uint64_t offset, size_t size, size_t wanted, const char **out,
                        Error *error) {
    ByteBuffer *window = &reader->window;
    if (offset < reader->window_offset || offset + size > reader->window_offset + window->size) {
        if (wanted > reader->segment.size - offset) wanted = reader->segment.size - offset;
        if (wanted < size) wanted = size;
        window->size = 0;
        window->is_direct = true;
        if (!byte_buffer_reserve(window, wanted)) return store_out_of_memory(error);
        size_t held = MIN(wanted, reader->file_size - MIN(offset, reader->file_size));
        memset(window->data + held, 0, wanted - held);
        int code = held ? reader->disk->read(reader->disk, reader->file, offset, window->data, held) : 0;
        if (code)
            return disk_error(reader->disk, code, "read", segment_name(reader->segment.number).text, error);
        reader->window_offset = offset;
        window->size = wanted;
    }
    *out = window->data + (offset - reader->window_offset);
    return STATUS_OK;
}

static Status header_decode(SegmentReader *reader, const char *block, Error *error) {
    const char *path = reader->disk->path;
    SegmentName name = segment_name(reader->segment.number);
    if (memcmp(block, MAGIC, sizeof MAGIC) != 0 ||
        load_le64(block + HEAD_CHECKSUM) != XXH3_64bits(block, HEAD_CHECKSUM) ||
        load_le64(block + HEAD_NUMBER) != reader->segment.number ||
        load_le64(block + HEAD_SIZE) % DISK_BLOCK != 0)
        return error_set_damage(
            error, "the log file %s/%s has a damaged header; put back a good copy, or restore a backup", path,
            name.text);
    if (load_le64(block + HEAD_VERSION) > FORMAT_VERSION)
        return error_set(error, ERR_STORAGE, "%s/%s has format %" PRIu64 "; open it with a newer server",
                         path, name.text, load_le64(block + HEAD_VERSION));
    if (memcmp(block + HEAD_IDENTITY, reader->identity.bytes, sizeof reader->identity.bytes) != 0)
        return error_set_damage(
            error,
            "the log file %s/%s belongs to another database than data.mdb; put back this database's own "
            "files, or restore a backup",
            path, name.text);
    reader->segment.size = load_le64(block + HEAD_SIZE);
    reader->segment.salt = load_le64(block + HEAD_SALT);
    return STATUS_OK;
}

static void reader_close(SegmentReader *reader) {
    if (reader->state == READER_OPEN) reader->disk->close(reader->disk, reader->file);
    reader->state = READER_CLOSED;
    reader->window.size = 0;
}

Status segment_reader_open(SegmentReader *reader, uint64_t number, Error *error) {
    if (reader->state == READER_OPEN && reader->segment.number == number) return STATUS_OK;
    reader_close(reader);
    SegmentName name = segment_name(number);
    uint64_t file_size;
    int code = reader->disk->open(reader->disk, name.text, FILE_READ, &reader->file, &file_size);
    if (code == ENOENT) {
        reader->state = READER_UNUSABLE;
        return error_set_damage(error, "the log file %s/%s is missing; put it back, or restore a backup",
                                reader->disk->path, name.text);
    }
    if (code) return disk_error(reader->disk, code, "open", name.text, error);
    reader->state = READER_OPEN;
    reader->file_size = file_size / DISK_BLOCK * DISK_BLOCK;
    reader->segment = (SegmentHeader){.number = number, .size = DISK_BLOCK};
    const char *block = "";
    Status status = file_size < DISK_BLOCK ? disk_error(reader->disk, ENODATA, "read", name.text, error)
                                           : window_at(reader, 0, DISK_BLOCK, DISK_BLOCK, &block, error);
    bool is_damaged = file_size < DISK_BLOCK || (!status && header_decode(reader, block, error));
    if (status || is_damaged) reader_close(reader);
    if (is_damaged) reader->state = READER_UNUSABLE;
    return is_damaged ? ERR_STORAGE : status;
}

Status segment_reader_frame(SegmentReader *reader, uint64_t offset, LogFrame *out, Error *error) {
    const SegmentHeader *segment = &reader->segment;
    const char *block = "";
    if (offset >= segment->size) return ERR_NOT_FOUND;
    Status status = window_at(reader, offset, DISK_BLOCK, reader->window_bytes, &block, error);
    if (status) return status;
    uint64_t size = load_le64(block + FRAME_RECORDS_SIZE);
    if (load_le64(block + FRAME_PLACE) != frame_place(segment, offset) ||
        size > segment->size - offset - FRAME_HEADER_SIZE)
        return ERR_NOT_FOUND;
    status = window_at(reader, offset, frame_span(size), reader->window_bytes, &block, error);
    if (status) return status;
    if (load_le64(block) != frame_checksum(block, size, segment)) return ERR_NOT_FOUND;
    *out = (LogFrame){.checksum = load_le64(block),
                      .previous = load_le64(block + FRAME_PREVIOUS),
                      .start_salt = load_le64(block + FRAME_START_SALT),
                      .first_commit = load_le64(block + FRAME_FIRST),
                      .records = {block + FRAME_HEADER_SIZE, size}};
    return STATUS_OK;
}

bool segment_reader_sees_frame_start(SegmentReader *reader, uint64_t offset, uint64_t chain) {
    enum { CHANGED_BITS_MAX = 8 };
    const char *block = "";
    Error ignored;
    if (window_at(reader, offset, DISK_BLOCK, reader->window_bytes, &block, &ignored)) return false;
    uint64_t place = load_le64(block + FRAME_PLACE);
    return (place &&
            __builtin_popcountll(place ^ frame_place(&reader->segment, offset)) <= CHANGED_BITS_MAX) ||
           (chain && load_le64(block + FRAME_PREVIOUS) == chain);
}

Status segment_reader_next(SegmentReader *reader, LogPosition *position, LogFrame *out, Error *error) {
    if (segment_reader_open(reader, position->segment, error)) return error->status;
    Status status = segment_reader_frame(reader, position->offset, out, error);
    if (status) return status;
    if (out->previous != position->chain) return ERR_NOT_FOUND;
    position->chain = out->checksum;
    position->offset += frame_span(out->records.size);
    if (out->records.size == 0) *position = (LogPosition){position->segment + 1, DISK_BLOCK, out->checksum};
    return STATUS_OK;
}

void segment_reader_deinit(SegmentReader *reader) {
    reader_close(reader);
    byte_buffer_deinit(&reader->window);
}
