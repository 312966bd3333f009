/* Reading history's commits: by range, by id and by time. */
#include "store/history/reader.h"

#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

typedef struct {
    HistoryReader *reader;
    CommitRange range;
    CommitVisitor *visit;
    void *context;
    bool has_stopped;
    BlockList blocks;          /* of the volume in hand */
    ARRAY_OF(uint32_t) places; /* of the commits to visit in the block in hand */
} Walk;

static int compare_places(const void *left, const void *right) {
    uint32_t one = *(const uint32_t *)left, other = *(const uint32_t *)right;
    return (one > other) - (one < other);
}

static bool list_places(Walk *walk, const Block *block) {
    const CommitRange *range = &walk->range;
    const IdPairs *index = &block->ids;
    walk->places.count = 0;
    for (size_t at = 0; range->id_count == 0 && at < block->bytes.size;
         at += load_le32(block->bytes.data + at))
        if (!array_append(&walk->places, (uint32_t)at)) return false;
    for (const Oid *oid = range->ids; oid && oid < range->ids + range->id_count; oid++)
        for (size_t i = id_pairs_find(index, *oid); i < index->count && index->items[i].oid == *oid; i++)
            if (!array_append(&walk->places, index->items[i].commit_at)) return false;
    if (range->id_count > 1 && walk->places.count > 1)
        qsort(walk->places.items, walk->places.count, sizeof(uint32_t), compare_places);
    return true;
}

/* The step's place among `count` things, in the walk's direction. */
static size_t nth(const Walk *walk, size_t step, size_t count) {
    return walk->range.is_newest_first ? count - 1 - step : step;
}

static Status walk_block(Walk *walk, Block *block, Error *error) {
    const CommitRange *range = &walk->range;
    if (block->entry.last <= range->after || block->entry.first > range->last) return STATUS_OK;
    if (block_use(walk->reader, block, range->id_count > 0, error)) return error->status;
    bool is_listed = list_places(walk, block);
    uint64_t visited = 0;
    for (size_t i = 0; is_listed && i < walk->places.count && !walk->has_stopped; i++) {
        Commit commit = block_commit(block, walk->places.items[nth(walk, i, walk->places.count)]);
        if (commit.number == visited || commit.number <= range->after || commit.number > range->last)
            continue;
        visited = commit.number;
        walk->has_stopped = !walk->visit(walk->context, &commit);
    }
    /* A walk that ends here may well go on with the next page. */
    (walk->has_stopped ? block_release : block_release_for_good)(walk->reader, block);
    return is_listed ? STATUS_OK : store_out_of_memory(error);
}

static Status walk_volume(Walk *walk, Volume *volume, Error *error) {
    const CommitRange *range = &walk->range;
    if (volume->last <= range->after || volume->info.header.base.commit >= range->last) return STATUS_OK;
    if (reader_open_volume(walk->reader, volume, error)) return error->status;
    walk->blocks.count = 0;
    for (size_t i = 0; i < range->id_count; i++)
        if (blocks_find(walk->reader, volume, BLOCK_COMMITS, range->ids[i], &walk->blocks, error))
            return error->status;
    block_list_sort(&walk->blocks, 0);
    size_t count = range->id_count ? walk->blocks.count : volume->blocks[BLOCK_COMMITS].count;
    for (size_t i = 0; i < count && !walk->has_stopped; i++) {
        size_t at = nth(walk, i, count);
        if (walk_block(walk,
                       range->id_count ? walk->blocks.items[at] : &volume->blocks[BLOCK_COMMITS].items[at],
                       error))
            return error->status;
    }
    return STATUS_OK;
}

Status history_commits(HistoryReader *reader, const CommitRange *range, CommitVisitor *visit, void *context,
                       Error *error) {
    Walk walk = {reader, *range, visit, .context = context};
    walk.range.last = MIN(range->last, reader->newest);
    if (range->after >= walk.range.last) return STATUS_OK;
    Status status = reader_admit(reader, range->after, error);
    for (size_t i = 0; i < reader->volumes.count && !status && !walk.has_stopped; i++)
        status = walk_volume(&walk, &reader->volumes.items[nth(&walk, i, reader->volumes.count)], error);
    array_deinit(&walk.blocks);
    array_deinit(&walk.places);
    return status;
}

/* ---- Times ---- */

Status history_time_us(HistoryReader *reader, uint64_t commit, uint64_t *time_us, Error *error) {
    if (reader_admit(reader, commit, error)) return error->status;
    const VolumeHeader *anchor = &reader->volumes.items[reader_anchor(reader, commit)].info.header;
    *time_us = anchor->time_us;
    if (commit == anchor->oldest) return STATUS_OK;
    Block *block;
    if (blocks_find_commit(reader, commit, &block, error) || block_use(reader, block, false, error))
        return error->status;
    size_t at = 0;
    for (uint64_t number = block->entry.first; number < commit; number++)
        at += load_le32(block->bytes.data + at);
    Commit found = block_commit(block, at);
    CommitStamp stamp;
    *time_us = commit_stamp(&found, &stamp) ? stamp.time_us : 0;
    block_release(reader, block);
    return STATUS_OK;
}

typedef struct {
    HistoryReader *reader;
    TimeTest *test;
    void *context;
    uint64_t low, high; /* the first commit that is later lies from `low` to `high` */
    uint64_t time_us;   /* of the commit before `low` */
} Search;

static Status probe(Search *search, uint64_t commit, Error *error) {
    uint64_t time_us = 0;
    bool is_later = false;
    if (history_time_us(search->reader, commit, &time_us, error) ||
        (time_us && search->test(search->context, commit, time_us, &is_later, error)))
        return error->status;
    if (is_later) {
        search->high = commit;
    } else {
        search->low = commit + 1;
        search->time_us = time_us;
    }
    return STATUS_OK;
}

Status history_search(HistoryReader *reader, TimeTest *test, void *context, uint64_t *commit, Error *error) {
    if (reader_prepare(reader, error)) return error->status;
    Search search = {reader, test, context, .low = reader->oldest, .high = reader->newest + 1};
    /* The headers narrow the search, so that no other volume is read. */
    for (size_t i = 0; i < reader->volumes.count; i++) {
        uint64_t oldest = reader->volumes.items[i].info.header.oldest;
        if (oldest >= search.low && oldest < search.high && probe(&search, oldest, error))
            return error->status;
    }
    while (search.low < search.high)
        if (probe(&search, search.low + (search.high - search.low) / 2, error)) return error->status;
    *commit = search.low - 1;
    if (search.time_us) return STATUS_OK;
    uint64_t first_us = 0;
    if (search.low <= reader->newest && history_time_us(reader, search.low, &first_us, error))
        return error->status;
    char when[48] = "";
    struct tm utc;
    if (first_us && gmtime_r(&(time_t){(time_t)(first_us / 1000000)}, &utc) &&
        !strftime(when, sizeof when, ", at %F %T UTC", &utc))
        when[0] = 0;
    return error_set(
        error, ERR_GAP,
        "history does not reach back to that time: the first commit whose time it has is %" PRIu64
        "%s (see --history-days and --history-size)",
        search.low, when);
}
