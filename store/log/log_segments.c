#include "store/log/log.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum { SEGMENT_OVERHEAD = 2 * DISK_BLOCK, RECEIPT_SYNC_US = 1000000 };

static uint64_t smaller(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

void segment_mark(Segment *segment, uint64_t offset, const LogFrame *frame) {
    assert(offset < segment->header.size);
    FrameMark *mark = &segment->marks[offset * SEGMENT_MARKS / segment->header.size];
    if (mark->offset == 0 || offset < mark->offset)
        *mark = (FrameMark){frame->first_commit, offset, frame->previous};
}

static size_t released_count(const Log *log) {
    return log->first_kept - log->segments.items[0].header.number;
}

void log_forget_oldest(Log *log, size_t count) {
    assert(count < log->segments.count);
    log->segments.count -= count;
    memmove(log->segments.items, log->segments.items + count, log->segments.count * sizeof(Segment));
    if (log->first_kept < log->segments.items[0].header.number)
        log->first_kept = log->segments.items[0].header.number;
}

static void remove_segments(Disk *disk, uint64_t from, uint64_t to) {
    /* A file that stays behind wastes room until the next start, and no more. */
    for (uint64_t number = from; number < to; number++) (void)disk->remove(disk, segment_name(number).text);
}

static void next_run(void *context) {
    Log *log = context;
    NextSegment *next = &log->next;
    remove_segments(log->disk, next->drop_from, next->drop_to);
    next->code = segment_prepare(log->disk, &log->identity, &next->header,
                                 next->recycled.text[0] ? next->recycled.text : NULL, &next->file);
}

static void next_begin(Log *log, uint64_t size) {
    NextSegment *next = &log->next;
    assert(next->state == NEXT_NONE);
    *next = (NextSegment){.state = NEXT_PREPARING,
                          .job = {.run = next_run, .context = log},
                          .header = {.number = log->tail.segment + 1, .size = size}};
    environment_random(log->options->environment, &next->header.salt, sizeof next->header.salt);
}

static bool can_be_recycled(const Log *log, size_t index, uint64_t size) {
    const SegmentHeader *header = &log->segments.items[index].header;
    return header->size == size && header->number >= log->first_fresh;
}

/* Whether a segment of `size` can be had in the usual way, and leave as much again free for data.mdb. */
static bool has_room_for(Log *log, uint64_t size) {
    for (size_t i = 0; i < released_count(log); i++)
        if (can_be_recycled(log, i, size)) return true;
    return log->disk->room(log->disk) >= 2 * size;
}

/* Plans the segment after the tail's: the file of a released one if that has `size`, else a new one. Released
 * files of other sizes go, and so do those beyond what the time between two sweeps could use. */
static void next_plan(Log *log, uint64_t size) {
    NextSegment *next = &log->next;
    next_begin(log, size);
    log->is_short = false;
    size_t released = released_count(log), dropped = 0;
    uint64_t spares_max = 2 + SWEEP_SPACE_FACTOR * log->options->sweep_bytes / log->options->segment_bytes;
    while (dropped < released && (!can_be_recycled(log, dropped, size) || released - dropped > spares_max))
        dropped++;
    next->drop_from = log->segments.items[0].header.number;
    next->drop_to = next->drop_from + dropped;
    if (dropped < released) next->recycled = segment_name(next->drop_to);
    log_forget_oldest(log, dropped + (dropped < released));
}

static void next_back_off(Log *log) {
    log->next.retry_at_us =
        environment_monotonic_us(log->options->environment) + (uint64_t)STORE_RETRY_MS * 1000;
}

static void next_collect(Log *log) {
    NextSegment *next = &log->next;
    assert(next->state == NEXT_PREPARING);
    next->state = next->code ? NEXT_NONE : NEXT_READY;
    if (next->code) next_back_off(log);
    if (disk_code_is_lack_of_room(next->code)) log->is_short = true;
}

static void next_await(Log *log) {
    if (log->next.state != NEXT_PREPARING) return;
    log->disk->wait(log->disk, &log->next.job);
    next_collect(log);
}

void log_discard_next(Log *log) {
    next_await(log);
    if (log->next.state == NEXT_READY) log->disk->close(log->disk, log->next.file);
    log->next.state = NEXT_NONE;
}

static uint64_t usual_next_size(const Log *log) {
    return smaller(2 * log_tail_segment(log)->header.size, log->options->segment_bytes);
}

uint64_t log_usual_room_bytes(const Log *log) {
    return log->segments.count ? 2 * usual_next_size(log) + log->reserve_wanted_bytes -
                                     smaller(log->reserve_bytes, log->reserve_wanted_bytes)
                               : 0;
}

static int next_make(Log *log) {
    next_run(log);
    next_collect(log);
    return log->next.code;
}

void log_retire_next(Log *log) {
    next_await(log);
    if (log->next.state != NEXT_READY) return;
    log_discard_next(log);
    log_retire_file(log, segment_name(log->next.header.number).text, log->next.header.size);
}

static void retire_if_there(Log *log, const char *name) {
    uint64_t size;
    (void)log->disk->allocate(log->disk, name, 0, &size);
    if (size > 0) log_retire_file(log, name, size);
}

/* A segment that could not be made has left its blocks under one of the names that it goes through. */
static void next_reclaim(Log *log) {
    const NextSegment *next = &log->next;
    if (next->state != NEXT_NONE || !next->code) return;
    log_find_reserve(log);
    if (next->header.number > log->tail.segment) retire_if_there(log, segment_name(next->header.number).text);
    const char *recycled = next->recycled.text;
    bool is_old_segment = strcmp(recycled, segment_name(log->first_fresh).text) >= 0 &&
                          strcmp(recycled, segment_name(log->segments.items[0].header.number).text) < 0;
    if (is_old_segment) retire_if_there(log, recycled);
}

/* On a full disk the log goes round in the blocks that it has. A failure to find any changes nothing. */
static int next_make_from_own_blocks(Log *log, uint64_t size) {
    SegmentName file;
    log->is_short = true;
    next_reclaim(log);
    if (!log_take_blocks(log, &size, &file)) return ENOSPC;
    log_discard_next(log);
    next_begin(log, size);
    log->next.recycled = file;
    return next_make(log);
}

Status log_need_next(Log *log, uint64_t span, Error *error) {
    next_await(log);
    uint64_t needed = span + SEGMENT_OVERHEAD, usual = usual_next_size(log);
    if (log->next.state == NEXT_READY && log->next.header.size >= needed) return STATUS_OK;
    uint64_t size = needed <= usual ? usual : span + smaller(FIRST_SEGMENT_BYTES, usual);
    int code = ENOSPC;
    if (has_room_for(log, size)) {
        log_retire_next(log);
        next_plan(log, size);
        code = next_make(log);
    }
    if (disk_code_is_lack_of_room(code)) code = next_make_from_own_blocks(log, needed);
    return code ? disk_error(log->disk, code, "make", segment_name(log->tail.segment + 1).text, error)
                : STATUS_OK;
}

void log_enter_next(Log *log) {
    assert(log->next.state == NEXT_READY);
    assert(log->next.header.number == log->tail.segment + 1);
    assert(log->segments.count < log->segments.capacity);
    log->segments.count++;
    *log_tail_segment(log) = (Segment){.header = log->next.header};
    log->file = log->next.file;
    log->tail.segment++;
    log->tail.offset = DISK_BLOCK;
    log->next.state = NEXT_NONE;
}

Status log_remove_all(Disk *disk, Error *error) {
    /* Newest first: a stopped database opens with its older segments alone, but not with a later one alone.
     * So a later one that log_trim has removed must stay away after a loss of power. Removing the receipt
     * syncs the names. */
    SegmentRange files;
    if (receipt_remove(disk, error) || log_list(disk, &files, error)) return error->status;
    for (uint64_t number = files.highest; number && number >= files.lowest; number--) {
        int code = disk->remove(disk, segment_name(number).text);
        if (!code) code = disk->sync_names(disk);
        if (code && code != ENOENT) return disk_error(disk, code, "remove", segment_name(number).text, error);
    }
    return STATUS_OK;
}

Status log_create(Log *log, uint64_t number, Error *error) {
    SegmentHeader header = {.number = number,
                            .size = smaller(FIRST_SEGMENT_BYTES, log->options->segment_bytes)};
    environment_random(log->options->environment, &header.salt, sizeof header.salt);
    int file;
    if (!array_reserve(&log->segments, 1)) return store_out_of_memory(error);
    int code = segment_prepare(log->disk, &log->identity, &header, NULL, &file);
    SegmentName reserve;
    if (disk_code_is_lack_of_room(code) && log_take_blocks(log, &header.size, &reserve))
        code = segment_prepare(log->disk, &log->identity, &header, reserve.text, &file);
    if (code) return disk_error(log->disk, code, "make", segment_name(number).text, error);
    log->segments.count = 1;
    *log_tail_segment(log) = (Segment){.header = header};
    log->first_kept = number;
    log->file = file;
    log->tail = (LogPosition){number, DISK_BLOCK, 0};
    return STATUS_OK;
}

static void release_below(Log *log, uint64_t needed_segment) {
    assert(needed_segment <= log->tail.segment);
    log->first_needed = needed_segment;
    while (log->first_kept < needed_segment &&
           (log->first_kept < log->first_fresh ||
            log_space_since(log, (LogPosition){.segment = log->first_kept + 1}) >=
                log->options->retention_bytes + log->extra_retention_bytes))
        log->first_kept++;
}

/* The receipt and the next segment share a thread. */
static void maintain_receipt(Log *log) {
    if (log->next.state == NEXT_PREPARING || (log->receipt.disk && !log->receipt.is_unsynced)) return;
    uint64_t now_us = environment_monotonic_us(log->options->environment);
    if (now_us < log->receipt_due_us) return;
    log->receipt_due_us = now_us + RECEIPT_SYNC_US;
    log_open_receipt(log);
    receipt_start_sync(&log->receipt, WORKER_SEGMENTS);
}

void log_maintain(Log *log, uint64_t needed_segment) {
    NextSegment *next = &log->next;
    if (log->file < 0) return;
    release_below(log, needed_segment);
    if (next->state == NEXT_PREPARING && job_is_done(&next->job)) next_collect(log);
    maintain_receipt(log);
    if (next->state != NEXT_NONE || log->tail.offset < log_tail_segment(log)->header.size / 4) return;
    if (receipt_is_syncing(&log->receipt)) return;
    /* Recovery counts on there being at most one segment beyond the last durable seal. */
    if (log->write.state == WRITE_RUNNING && log->write.sealed_file >= 0) return;
    if (next->retry_at_us && environment_monotonic_us(log->options->environment) < next->retry_at_us) return;
    if (!has_room_for(log, usual_next_size(log))) {
        log->is_short = true;
        next_back_off(log);
        return;
    }
    next_plan(log, usual_next_size(log));
    log->disk->start(log->disk, WORKER_SEGMENTS, &next->job);
}

void log_trim(Log *log, uint64_t needed_segment) {
    if (log->file < 0) return;
    assert(log->pending.size == 0);
    receipt_sync(&log->receipt);
    release_below(log, needed_segment);
    log_retire_next(log);
    remove_segments(log->disk, log->tail.segment + 1, log->tail.segment + 2);
    while (released_count(log) > 0) log_retire_oldest(log);
}

static Status remove_if_there(Disk *disk, const char *name, Error *error) {
    int code = disk->remove(disk, name);
    if (!code || code == ENOENT) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "remove", name, error) : STATUS_OK;
}

/* The next segment and the reserve may each be an old segment under a new name. */
Status log_start_afresh(Log *log, Error *error) {
    Disk *disk = log->disk;
    if (log_sync(log, true, error)) return error->status;
    log_discard_next(log);
    log->first_fresh = log->tail.segment + 1;
    if (remove_if_there(disk, segment_name(log->first_fresh).text, error) ||
        remove_if_there(disk, SEGMENT_NEW_NAME, error))
        return error->status;
    Status status = remove_if_there(disk, LOG_RESERVE_NAME, error);
    log_find_reserve(log);
    (void)log_hold_reserve(log, log->reserve_wanted_bytes);
    return status ? status : log_leave_tail(log, error);
}

Status log_remove_old(Log *log, Error *error) {
    assert(log->first_kept >= log->first_fresh);
    next_await(log);
    uint64_t oldest = log->segments.items[0].header.number;
    if (oldest < log->first_fresh) log_forget_oldest(log, log->first_fresh - oldest);
    SegmentRange files;
    if (log_list(log->disk, &files, error)) return error->status;
    for (uint64_t number = files.lowest; number < log->first_fresh; number++)
        if (remove_if_there(log->disk, segment_name(number).text, error)) return error->status;
    int code = log->disk->sync_names(log->disk);
    return code ? disk_error(log->disk, code, "sync", "", error) : STATUS_OK;
}

uint64_t log_space_since(const Log *log, LogPosition position) {
    if (log->segments.count == 0) return 0;
    /* A reader may be from before the log was begun anew. */
    uint64_t oldest = log->segments.items[0].header.number;
    if (position.segment < oldest) position = (LogPosition){.segment = oldest};
    uint64_t space = log->tail.offset;
    for (const Segment *segment = log_tail_segment(log); segment->header.number > position.segment;)
        space += (--segment)->header.size;
    return space - position.offset;
}

uint64_t log_file_bytes(const Log *log) {
    uint64_t bytes = log->next.state == NEXT_NONE ? 0 : log->next.header.size;
    for (size_t i = 0; i < log->segments.count; i++) bytes += log->segments.items[i].header.size;
    return bytes;
}
