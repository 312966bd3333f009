/* The inside of a HistoryReader, for the files of this folder. */
#ifndef STORE_HISTORY_READER_H
#define STORE_HISTORY_READER_H

#include "store/history/keep.h"
#include "store/view.h"

/* A block of a volume, or a span of the tail. Its contents are read when they are first needed. */
typedef struct {
    BlockEntry entry;
    uint64_t volume; /* 0 in the tail */
    const TailSpan *span;
    LogPosition position;

    Link cached; /* unlisted unless the contents are in memory */
    ByteBuffer bytes;
    IdPairs ids; /* all of a block of ids; of any other, an index of `bytes` */
    unsigned users;
    bool is_indexed;
} Block;

typedef ARRAY_OF(Block *) BlockList;

/* Where a part's blocks of each kind lie among its volume's. */
typedef struct {
    size_t from[BLOCK_KINDS], count[BLOCK_KINDS];
} Part;

/* The tail counts as the last volume, with the number 0 and only blocks of commits. */
typedef struct {
    VolumeInfo info;
    uint64_t last; /* commit */
    bool is_open;  /* the rest is filled in */
    ARRAY_OF(Part) parts;
    ARRAY_OF(Block) blocks[BLOCK_KINDS];
    BlockList holes;
} Volume;

/* Entries of the system space that stand in front of the table's. */
typedef struct {
    Bytes key, value;
    size_t rank; /* of two for one key, the higher holds */
    bool is_lost;
} SystemEntry;

typedef struct {
    ARRAY_OF(SystemEntry) entries; /* in order of key, once it is loaded */
    msgpack_zone *zone;
    bool is_loaded;
} SystemOverlay;

struct HistoryReader {
    Link link;
    Store *store;
    View view; /* LMDB alone */
    VolumeReader files;
    TailSpans spans;
    uint64_t oldest, newest, rewrites;
    _Atomic uint64_t lowest_needed; /* the number of a volume that a snapshot reads, or UINT64_MAX */

    ARRAY_OF(Volume) volumes;
    uint64_t cut_off_by; /* a damaged volume below these, or 0 */
    int cut_off_code;
    bool is_prepared, needs_no_log;
    bool lacks_last_header; /* of a volume that the sweep's thread had only just begun */
    IdPairs tail_ids;       /* made once searching the spans' filters has cost as much */
    size_t tail_searches;

    Link cache; /* blocks, the least recently used first */
    uint64_t cached_bytes, cache_limit_bytes;
    BlockList found; /* for a lookup that calls no visitor of history.h's */
    SystemOverlay present;
};

/* ---- reader.c ---- */

/* Comes first in each call that reads. */
MUST_USE Status reader_prepare(HistoryReader *reader, Error *error);

/* Fails with ERR_GAP unless the database can be read as of this commit. */
MUST_USE Status reader_check_range(const HistoryReader *reader, uint64_t commit, Error *error);

/* Does both. */
MUST_USE Status reader_admit(HistoryReader *reader, uint64_t commit, Error *error);

static inline size_t reader_tail(const HistoryReader *reader) {
    return reader->volumes.count - 1;
}

/* The last volume whose beginning, with the commits that follow, gives the state at a commit. */
size_t reader_anchor(const HistoryReader *reader, uint64_t commit);

/* The volume that has a commit's record. */
size_t reader_volume_of(const HistoryReader *reader, uint64_t commit);

MUST_USE Status reader_open_volume(HistoryReader *reader, Volume *volume, Error *error);

/* Describes a code of volume.h's. */
Status reader_failure(HistoryReader *reader, uint64_t volume, int code, Error *error);

/* ---- blocks.c ---- */

/* Brings a block's contents into memory, where they stay until block_release. */
MUST_USE Status block_use(HistoryReader *reader, Block *block, bool with_index, Error *error);
void block_release(HistoryReader *reader, Block *block);
void blocks_evict_all(HistoryReader *reader);

/* For a walk through many blocks, which should not fill the cache. */
void block_release_for_good(HistoryReader *reader, Block *block);

/* Sorts blocks of one volume and kind, from an index on, and drops repeats. */
void block_list_sort(BlockList *list, size_t from);

/* The commit at an offset in a block of commits. */
Commit block_commit(const Block *block, size_t at);

/* Appends to `out` the volume's blocks of images, or of commits, that may have the id. They come in order. */
MUST_USE Status blocks_find(HistoryReader *reader, Volume *volume, BlockKind kind, Oid oid, BlockList *out,
                            Error *error);

/* The block that has a commit's record. */
MUST_USE Status blocks_find_commit(HistoryReader *reader, uint64_t commit, Block **out, Error *error);

/* What a pair of a block's index points to. */
CommitEntry block_entry(const Block *block, const IdPair *pair, uint64_t *commit);
Image block_image(const Block *block, const IdPair *pair);

/* ---- past.c ---- */

/* Returns false to stop. */
typedef bool EntryVisitor(void *context, uint64_t commit, const CommitEntry *entry);

/* Visits an id's entries in the commits above `after` and up to `last`, oldest first. */
MUST_USE Status past_visit_entries(HistoryReader *reader, Oid oid, uint64_t after, uint64_t last,
                                   EntryVisitor *visit, void *context, Error *error);

/* Adds the ids in a volume's blocks of this kind, which is one of the two kinds of ids. */
MUST_USE Status past_collect_ids(HistoryReader *reader, Volume *volume, BlockKind kind, IdSet *ids,
                                 Error *error);

/* ---- system.c ---- */

/* The entries that have a past, as of a commit, and the present value of the others. */
MUST_USE Status overlay_load(HistoryReader *reader, SystemOverlay *overlay, uint64_t commit, Error *error);
MUST_USE Status overlay_scan(HistoryReader *reader, const SystemOverlay *overlay, Bytes prefix, Bytes after,
                             SystemVisitor *visit, void *context, Error *error);
void overlay_deinit(SystemOverlay *overlay);

#endif
