/* The log needs two files to go round in: while it writes one, a sweep frees the other. So it keeps a reserve
 * file to become the second, and on a full disk it recycles its old segments, whatever the retention. Blocks
 * pass from one use to the next by renaming, so no other program can take them in between. */
#include "store/log/log.h"

#include <sys/param.h>

enum { RESERVE_SEGMENTS_MAX = 4 };

/* How many of the oldest segments neither recovery nor a snapshot needs. */
static size_t spare_count(const Log *log) {
    uint64_t oldest = log->segments.count ? log->segments.items[0].header.number : log->first_needed;
    return log->first_needed > oldest ? log->first_needed - oldest : 0;
}

void log_retire_file(Log *log, const char *name, uint64_t size) {
    Disk *disk = log->disk;
    if (log->reserve_bytes < MIN(size, log->reserve_wanted_bytes) &&
        disk->rename(disk, name, LOG_RESERVE_NAME) == 0)
        log->reserve_bytes = size;
    else
        (void)disk->remove(disk, name); /* a file that stays behind wastes room until the next start */
}

void log_find_reserve(Log *log) {
    Disk *disk = log->disk;
    uint64_t unfinished;
    (void)disk->allocate(disk, LOG_RESERVE_NAME, 0, &log->reserve_bytes);
    /* A crash may have come while the reserve was being made into a segment. */
    (void)disk->allocate(disk, SEGMENT_NEW_NAME, 0, &unfinished);
    if (unfinished > log->reserve_bytes && disk->rename(disk, SEGMENT_NEW_NAME, LOG_RESERVE_NAME) == 0)
        log->reserve_bytes = unfinished;
}

void log_retire_oldest(Log *log) {
    SegmentHeader oldest = log->segments.items[0].header;
    log_forget_oldest(log, 1);
    log_retire_file(log, segment_name(oldest.number).text,
                    oldest.number < log->first_fresh ? 0 : oldest.size);
}

static bool grow_reserve(Log *log, uint64_t size) {
    Disk *disk = log->disk;
    if (size <= log->reserve_bytes) return true;
    size = roundup(size, DISK_ALLOCATION_UNIT);
    if (size - log->reserve_bytes > disk->room(disk)) return false;
    uint64_t held;
    int code = disk->allocate(disk, LOG_RESERVE_NAME, size, &held);
    log->reserve_bytes = MAX(log->reserve_bytes, held);
    return code == 0;
}

bool log_hold_reserve(Log *log, uint64_t size) {
    size = MIN(MAX(size, FIRST_SEGMENT_BYTES), RESERVE_SEGMENTS_MAX * log->options->segment_bytes);
    log->reserve_wanted_bytes = size;
    if (grow_reserve(log, size)) return true;
    log->is_short = true;
    return false;
}

bool log_tail_is_in_the_way(const Log *log) {
    uint64_t size = log_tail_segment(log)->header.size, wanted = MIN(size / 2, log->reserve_wanted_bytes);
    uint64_t best = MAX(log->reserve_bytes, log->next.state == NEXT_NONE ? 0 : log->next.header.size);
    for (size_t i = 0; i < spare_count(log); i++) best = MAX(best, log->segments.items[i].header.size);
    return best > 0 && MAX(best, size - log->tail.offset) < wanted;
}

bool log_give_way(Log *log) {
    if (log->file < 0) return false;
    log->is_short = true;
    if (spare_count(log) > 0) {
        log_retire_oldest(log);
        return true;
    }
    /* Records that await their sync may count on the next segment. */
    if (log->next.state == NEXT_NONE || log->pending.size > 0 || log->is_promised) return false;
    log_retire_next(log);
    return true;
}

void log_drop_reserve(Log *log) {
    if (log->disk->remove(log->disk, LOG_RESERVE_NAME) == 0) log->reserve_bytes = 0;
}

bool log_take_blocks(Log *log, uint64_t *size, SegmentName *file) {
    uint64_t spare_bytes = 0;
    for (size_t i = 0; i < spare_count(log); i++) {
        SegmentHeader spare = log->segments.items[i].header;
        spare_bytes += spare.size;
        if (spare.size < *size || spare.number < log->first_fresh) continue;
        while (i-- > 0) log_retire_oldest(log);
        log_forget_oldest(log, 1);
        *size = spare.size;
        *file = segment_name(spare.number);
        return true;
    }
    if (*size > log->reserve_bytes + spare_bytes + log->disk->room(log->disk)) return false;
    while (!grow_reserve(log, *size)) {
        if (spare_count(log) == 0) return false;
        log_retire_oldest(log);
    }
    *size = log->reserve_bytes;
    *file = (SegmentName){LOG_RESERVE_NAME};
    log->reserve_bytes = 0;
    return true;
}
