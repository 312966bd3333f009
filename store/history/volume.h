/* History's files, as bytes (docs/internals/format.md). A volume is a header and then parts, one for each
 * slice of a sweep. A part is compressed blocks and then their index, which links to the part before.
 *
 * The table's state links to the newest part, and each volume's header to the last part of the volume before.
 * So every byte is reached through checksums, and whatever no link reaches is not history.
 *
 * Calls that give an int give 0 or a code of the disk's: EBADMSG for damage. Any thread may make them. */
#ifndef STORE_HISTORY_VOLUME_H
#define STORE_HISTORY_VOLUME_H

#include "store/history/id_runs.h"
#include "store/table.h"

#define VOLUME_NEW_NAME "history.new"

SegmentName volume_name(uint64_t number);

/* The number in a volume's file name, or 0 if it is the name of something else. */
uint64_t volume_number_of(const char *name);

typedef struct {
    ARRAY_OF(uint64_t) numbers;
    bool failed;
} VolumeNumbers;

/* The volumes' files, whether or not a link reaches them. Free `numbers` also after a failure. */
int volumes_list(Disk *disk, VolumeNumbers *out);

/* What the table held when the volume began. Every member is a uint64_t, and their order is stored. */
typedef struct {
    uint64_t number;
    CommitTotals base; /* the checkpoint; the volume has the commits that follow it */
    uint64_t oldest,
        time_us;  /* the newest commit in any row, which is the first that can be read as a whole */
    Oid id_limit; /* no id from here on existed, so those need no images */
    VolumeEnd previous;
    /* Only in a volume that `forget` wrote: where it ends, and the checksum in the links to the volume that
     * it has replaced. */
    VolumeEnd own_end;
    uint64_t replaced;
    uint64_t reach_us; /* `time_us` or, if that is unknown, the first time that a later commit has */
} VolumeHeader;

/* Fills in what the header says of the table, for a volume that begins now. */
void volume_begin_at(VolumeHeader *header, const TableReader *table);
Oid volume_id_limit(const TableReader *table);

typedef enum { BLOCK_IMAGES, BLOCK_COMMITS, BLOCK_IMAGE_IDS, BLOCK_COMMIT_IDS, BLOCK_KINDS } BlockKind;

/* An entry of a part's index. Every member is a uint64_t, and their order is stored. */
typedef struct {
    uint64_t kind;
    uint64_t offset, size, checksum; /* a block of commits with no size is a hole: the log was damaged */
    uint64_t first, last;            /* commits, or in a block of ids the ids */
    uint64_t entities;               /* before the first commit */
} BlockEntry;

typedef ARRAY_OF(BlockEntry) BlockEntries;

/* What a part's index starts with. Every member is a uint64_t, and their order is stored. */
typedef struct {
    VolumeEnd previous;           /* in the first part only a checksum, the header's */
    uint64_t parts, commit_bytes; /* in the volume so far */
} PartHead;

/* The numbers are stored. */
typedef enum { IMAGE_ABSENT, IMAGE_PRESENT, IMAGE_LOST } ImageForm;

/* What the table held of an entity, or with the id 0 of a system key. */
typedef struct {
    Oid oid;
    uint64_t stamp;
    ImageForm form;
    Bytes record, folded; /* as in a StoredEntity; for a system key, its value and the key */
} Image;

/* What history keeps of a key of the system space. */
typedef enum {
    KEY_HAS_PAST,   /* its old values, as reading an old commit needs them */
    KEY_IS_PRESENT, /* nothing: the past shows today's value. Users and secrets are such. */
    KEY_IS_HIDDEN,  /* nothing, and the past does not show it */
} KeyRule;

KeyRule system_key_rule(Bytes key);

static inline uint64_t volume_file_bytes(const VolumeEnd *end) {
    return (end->offset + end->size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
}

/* ---- Reading (volume_read.c) ---- */

/* Set `disk` and `identity`, and leave the rest zero. It keeps no file open, so a volume that is deleted
 * gives its room back at once. */
typedef struct {
    Disk *disk;
    Identity identity;
    ByteBuffer window;
    struct ZSTD_DCtx_s *decompressor;
} VolumeReader;

void volume_reader_deinit(VolumeReader *reader);

/* Part of a file as it is, unverified, and borrowed until the next call. */
int volume_read_bytes(VolumeReader *reader, uint64_t number, uint64_t offset, uint64_t size, Bytes *out);

/* `*end` is a link to the volume, which this turns into the volume's own end if `forget` has replaced it. */
int volume_read_header(VolumeReader *reader, uint64_t number, VolumeEnd *end, VolumeHeader *out);
uint64_t volume_header_checksum(const Identity *identity, const VolumeHeader *header);

/* Appends the part's entries to `entries`. */
int volume_read_part(VolumeReader *reader, uint64_t number, const VolumeEnd *end, PartHead *head,
                     BlockEntries *entries);

/* Fills the empty `out` with commit records, images or encoded ids. */
int volume_read_block(VolumeReader *reader, uint64_t number, const BlockEntry *entry, ByteBuffer *out);

/* Checks every part up to `end`, and every block of those. */
int volume_verify(VolumeReader *reader, uint64_t number, VolumeEnd end);

/* Takes one image off the front of a block. Its id is stored as a difference from `out->oid`. */
bool image_take(Bytes *block, Image *out);

/* ---- Writing (volume_write.c) ---- */

/* Writes one part: images first, and then commits. The first failure stays in `code`, and makes the later
 * calls do nothing. */
typedef struct {
    Disk *disk;
    int file, code;
    uint64_t offset; /* in the file, of `out` */
    ByteBuffer out, block;
    BlockEntry open; /* of `block` */
    uint64_t last_id, last_time_us, entities;
    uint32_t block_count; /* of the open block's kind */
    PartHead head;
    BlockEntries entries;
    IdPairs image_ids;
    IdRuns commit_ids; /* a whole sweep's, so there may be millions */
    struct ZSTD_CCtx_s *compressor;
} PartWriter;

/* Makes the file, and begins its first part. */
void part_begin_volume(PartWriter *writer, Disk *disk, const char *name, const Identity *identity,
                       const VolumeHeader *header);

/* Begins the part after `head->previous`. `entities` is their count before the part's first commit. */
void part_begin(PartWriter *writer, Disk *disk, uint64_t number, const PartHead *head, uint64_t entities);

void part_add_image(PartWriter *writer, const Image *image);

/* Leaves out the system entries that have no past. */
void part_add_commit(PartWriter *writer, const Commit *commit);

/* Notes that these commits could not be read. */
void part_add_hole(PartWriter *writer, uint64_t first, uint64_t last);

/* Writes the rest, and syncs. `head.previous` is then the link to this part. */
void part_finish(PartWriter *writer);

/* Writes the header of a file that is not yet history again, and syncs. */
void part_rewrite_header(PartWriter *writer, const Identity *identity, const VolumeHeader *header);

/* Closes the file, and gives `code`. */
int part_writer_deinit(PartWriter *writer);

#endif
