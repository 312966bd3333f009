/* The log's files and the frames in them (docs/internals/format.md). One sync writes one frame. */
#ifndef STORE_LOG_SEGMENT_H
#define STORE_LOG_SEGMENT_H

#include "core/base/byte_buffer.h"
#include "core/base/byte_order.h"
#include "store/disk/disk.h"
#include "store/store.h"

enum { FRAME_HEADER_SIZE = 48 };

#define SEGMENT_NEW_NAME "log.new"
#define LOG_RESERVE_NAME "reserve"

typedef struct {
    uint8_t bytes[STORE_IDENTITY_SIZE];
} Identity;

typedef struct {
    uint64_t number, size, salt;
} SegmentHeader;

typedef struct {
    char text[DISK_NAME_SIZE];
} SegmentName;

/* Where a frame starts, and the checksum of the frame before it. */
typedef struct {
    uint64_t segment, offset, chain;
} LogPosition;

static inline bool log_is_before(LogPosition one, LogPosition other) {
    return one.segment != other.segment ? one.segment < other.segment : one.offset < other.offset;
}

typedef struct {
    uint64_t checksum, previous;
    uint64_t first_commit; /* in a seal, the commit that comes next */
    uint64_t start_salt;
    Bytes records; /* none in a seal, which ends a segment and says that the next exists */
} LogFrame;

static inline uint64_t frame_span(size_t records_size) {
    return (FRAME_HEADER_SIZE + records_size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
}

SegmentName segment_name(uint64_t number);

/* The number in a segment's file name, or 0 if it is the name of something else. */
uint64_t segment_number_of(const char *name);

/* Makes the segment `header` and leaves it open for writing. It appears whole and durable, or not at all.
 * `recycled` names a file whose blocks to use, which is gone whatever the outcome; with NULL a new one is
 * made. Returns a code of the disk's. */
int segment_prepare(Disk *disk, const Identity *identity, const SegmentHeader *header, const char *recycled,
                    int *file);

/* Fills in the header and the padding of a frame, in frame_span bytes at `block` that hold its records after
 * FRAME_HEADER_SIZE. Sets `frame->checksum`. */
void frame_finish(char *block, LogFrame *frame, const SegmentHeader *segment, uint64_t offset);

/* Reads one segment at a time. Set the first four fields, and leave the rest zero. */
typedef struct {
    Disk *disk;
    Identity identity;
    const struct LogCuts *cuts; /* the store's; only a replay of commits needs them */
    size_t window_bytes;        /* how much to read ahead */
    SegmentHeader segment;
    enum {
        READER_CLOSED,
        READER_OPEN,
        READER_UNUSABLE, /* closed because the segment is missing or damaged, not for an error of the disk */
    } state;
    int file;
    uint64_t file_size; /* less than the segment's if the file is cut short; the rest reads as zeros */
    ByteBuffer window;
    uint64_t window_offset;
} SegmentReader;

/* Checks the segment's header. Fails with ERR_STORAGE. */
MUST_USE Status segment_reader_open(SegmentReader *reader, uint64_t number, Error *error);

/* `*out` is borrowed until the next call. Fails with ERR_NOT_FOUND, and no message, if no valid frame starts
 * at `offset`. */
MUST_USE Status segment_reader_frame(SegmentReader *reader, uint64_t offset, LogFrame *out, Error *error);

/* Whether a frame of this use of the file was at least begun at `offset`, though a few bytes of its start may
 * be damaged. `chain` is the checksum of the frame before, or 0. */
bool segment_reader_sees_frame_start(SegmentReader *reader, uint64_t offset, uint64_t chain);

/* Reads the frame at `*position`, which must chain from the one before, and moves past it, into the next
 * segment after a seal. Fails as segment_reader_frame does; a missing segment is ERR_STORAGE. */
MUST_USE Status segment_reader_next(SegmentReader *reader, LogPosition *position, LogFrame *out,
                                    Error *error);

void segment_reader_deinit(SegmentReader *reader);

#endif
