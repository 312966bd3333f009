#include "store/log/log.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

enum { FEED_WINDOW = 128 << 10 };

static void note_name(void *context, const char *name) {
    SegmentRange *range = context;
    uint64_t number = segment_number_of(name);
    if (number && (!range->lowest || number < range->lowest)) range->lowest = number;
    if (number > range->highest) range->highest = number;
}

Status log_list(Disk *disk, SegmentRange *out, Error *error) {
    *out = (SegmentRange){0};
    int code = disk->list(disk, note_name, out);
    return code ? disk_error(disk, code, "list", "", error) : STATUS_OK;
}

Status log_damaged_at(const Disk *disk, LogPosition position, uint64_t last_good, Error *error) {
    return error_set_damage(error,
                            "the log file %s/%s is damaged at byte %" PRIu64 ", so the commits after %" PRIu64
                            " cannot be read; put back a good copy of it, or restore a backup",
                            disk->path, segment_name(position.segment).text, position.offset, last_good);
}

/* Moves past the round that the records start with or, if its commits count, just past its header. */
static Status enter_round(const LogCuts *cuts, LogPosition frame, Bytes *records, Error *error) {
    Round round;
    uint64_t agreed_index;
    if (round_parse(records, &round, &agreed_index, error)) return error->status;
    if (round.kind == ROUND_COMMITS && !log_cuts_void(cuts, frame, round.point.index))
        *records = (Bytes){round.body.data, round.body.size + records->size};
    return STATUS_OK;
}

/* Replays a frame's commits above `*reached` and up to `last`, and moves `*reached` along. */
static Status replay_frame(const LogCuts *cuts, LogPosition frame, Bytes records, uint64_t *reached,
                           uint64_t last, CommitReplayer *replay, void *context, Error *error) {
    while (records.size > 0 && *reached < last) {
        if (UNLIKELY(records_start_with_round(records))) {
            if (enter_round(cuts, frame, &records, error)) return error->status;
            continue;
        }
        Commit commit;
        if (commit_parse(&records, &commit, error)) return error->status;
        if (commit.number <= *reached) continue;
        if (commit.number != *reached + 1)
            return error_set_damage(error,
                                    "the log skips from commit %" PRIu64 " to %" PRIu64 "; restore a backup",
                                    *reached, commit.number);
        Status status = replay(context, &commit, error);
        if (status) return status;
        *reached = commit.number;
    }
    return STATUS_OK;
}

Status log_replay(SegmentReader *reader, LogPosition *start, uint64_t after, uint64_t last,
                  CommitReplayer *replay, void *context, Error *error) {
    Status status = STATUS_OK;
    while (!status && after < last) {
        LogFrame frame;
        LogPosition next = *start;
        status = segment_reader_next(reader, &next, &frame, error);
        if (status == ERR_NOT_FOUND) return log_damaged_at(reader->disk, next, after, error);
        if (!status)
            status = replay_frame(reader->cuts, *start, frame.records, &after, last, replay, context, error);
        if (!status && after < last) *start = next;
    }
    return status;
}

static const FrameMark *first_mark(const Segment *segment) {
    for (int i = 0; i < SEGMENT_MARKS; i++)
        if (segment->marks[i].offset) return &segment->marks[i];
    return NULL;
}

/* ---- Recovery ---- */

/* Adds a segment to the list, with the mark of its first frame if it has one. */
static Status add_segment(Log *log, SegmentReader *reader, uint64_t number, Error *error) {
    if (segment_reader_open(reader, number, error)) return error->status;
    if (!array_append(&log->segments, (Segment){.header = reader->segment}))
        return store_out_of_memory(error);
    LogFrame first;
    Status status = segment_reader_frame(reader, DISK_BLOCK, &first, error);
    if (!status) segment_mark(log_tail_segment(log), DISK_BLOCK, &first);
    return status == ERR_NOT_FOUND ? STATUS_OK : status;
}

static RoundPoint last_round_of(Bytes records) {
    Round round = {0};
    uint64_t agreed_index;
    Error ignored;
    while (records_start_with_round(records) && !round_parse(&records, &round, &agreed_index, &ignored))
        continue;
    return round.point;
}

/* Looks for frames from `position` to the end of the reader's segment, and moves `found` past each. */
static Status survey(SegmentReader *reader, LogPosition *position, LogPosition *found, LogLoss *loss,
                     Error *error) {
    while (position->offset < reader->segment.size) {
        LogFrame frame;
        Status status = segment_reader_frame(reader, position->offset, &frame, error);
        if (status && status != ERR_NOT_FOUND) return status;
        if (!status) {
            *loss = (LogLoss){.level = DOUBT_LOST,
                              .end = frame.records.size ? last_round_of(frame.records) : loss->end};
            position->chain = frame.checksum;
        } else if (segment_reader_sees_frame_start(reader, position->offset, position->chain)) {
            *loss = (LogLoss){.level = loss->level ? loss->level : DOUBT_TORN};
        }
        position->offset += status ? DISK_BLOCK : frame_span(frame.records.size);
        if (!status) *found = *position;
    }
    return STATUS_OK;
}

Status log_check_receipt(const Log *log, LogPosition end, LogLoss *loss, Error *error) {
    Receipt receipt;
    if (receipt_read(log->disk, &receipt, error)) return error->status;
    if (memcmp(&receipt.identity, &log->identity, sizeof log->identity) != 0 ||
        !log_is_before(end, receipt.end))
        return STATUS_OK;
    /* After a power cut the receipt may lag, so it does not tell where the log ended. */
    *loss = (LogLoss){.level = DOUBT_LOST, .synced_commit = receipt.commit};
    return STATUS_OK;
}

/* A frame is written only once the one before it is durable. So what ends the log is a torn write only if no
 * valid frame lies beyond it, and it has no receipt. */
static Status check_tail(Log *log, SegmentReader *reader, SegmentRange files, LogLoss *loss, Error *error) {
    /* A sound log does not end in a segment's header, and leaves a block for the seal. */
    if (log->tail.offset < DISK_BLOCK || log->tail.offset >= log_tail_segment(log)->header.size)
        return log_damaged_at(log->disk, log->tail, log->logged, error);
    *loss = (LogLoss){.level = files.highest > log->tail.segment + 1 ? DOUBT_LOST : DOUBT_NONE};
    LogPosition position = log->tail, found = log->tail;
    bool has_bad_file = false;
    do {
        Status status = segment_reader_open(reader, position.segment, error);
        if (!status) status = survey(reader, &position, &found, loss, error);
        if (status && reader->state != READER_UNUSABLE) return status;
        if (!status && reader->file_size < reader->segment.size)
            status = disk_error(log->disk, ENODATA, "read", segment_name(position.segment).text, error);
        /* A node keeps what it can read, and its peers have the rest. */
        if (status && !log->disk->has_peers)
            return loss->level == DOUBT_LOST ? log_damaged_at(log->disk, log->tail, log->logged, error)
                                             : status;
        has_bad_file |= status != STATUS_OK;
        position = (LogPosition){position.segment + 1, DISK_BLOCK, position.chain};
    } while (position.segment <= files.highest);
    if (has_bad_file) *loss = (LogLoss){.level = loss->level ? loss->level : DOUBT_TORN};
    if (log_check_receipt(log, found, loss, error)) return error->status;
    loss->has_bad_file = has_bad_file;
    return STATUS_OK;
}

static void tell_of_torn_write(const Log *log, uint64_t last_commit) {
    if (log->options->notice) {
        Error said;
        error_set(&said, ERR_STORAGE,
                  "the log's last write, after commit %" PRIu64 ", is torn or damaged, and is dropped",
                  last_commit);
        log->options->notice(log->options->context, said.message);
    }
}

/* What a killed process wrote may still be in a cache, and be lost with the power. So a segment is synced
 * before its commits are replayed and shown to anyone. */
static Status sync_segment(Log *log, uint64_t number, Error *error) {
    Disk *disk = log->disk;
    SegmentName name = segment_name(number);
    if (log->options->read_only) return STATUS_OK;
    if (log->file >= 0) disk->close(disk, log->file);
    log->file = -1;
    uint64_t size;
    int code = disk->open(disk, name.text, FILE_WRITE, &log->file, &size);
    if (!code) code = disk->sync(disk, log->file);
    return code ? disk_error(disk, code, "sync", name.text, error) : STATUS_OK;
}

/* Follows the frames from `log->tail` on. `*has_met` is set once that has been at `start`. */
static Status scan_to_tail(Log *log, SegmentReader *reader, const LogScanner *scanner, LogPosition start,
                           bool *has_met, Error *error) {
    for (uint64_t entered = 0;;) {
        *has_met |= memcmp(&log->tail, &start, sizeof start) == 0;
        if (entered != log->tail.segment) {
            entered = log->tail.segment;
            if (segment_reader_open(reader, entered, error) || sync_segment(log, entered, error) ||
                add_segment(log, reader, entered, error))
                return error->status;
        }
        uint64_t offset = log->tail.offset;
        log->replayed = log->tail;
        LogFrame frame;
        Status status = segment_reader_next(reader, &log->tail, &frame, error);
        if (status) return status == ERR_NOT_FOUND ? STATUS_OK : status;
        segment_mark(log_tail_segment(log), offset, &frame);
        if (scanner->take(scanner->context, log->replayed, frame.records, error)) return error->status;
    }
}

/* Lists the segments that only the feed needs. Damage there costs history and no data, so the feed starts
 * after it. */
static Status add_history(Log *log, SegmentReader *reader, uint64_t from, uint64_t to, Error *error) {
    if (!array_reserve(&log->segments, to - from)) return store_out_of_memory(error);
    log->first_kept = from;
    for (uint64_t number = from; number < to; number++) {
        size_t count = log->segments.count + 1;
        Status status = add_segment(log, reader, number, error);
        if (status && reader->state != READER_UNUSABLE) return status;
        if (!status && first_mark(log_tail_segment(log))) continue;
        log->segments.count = count;
        *log_tail_segment(log) = (Segment){.header = {.number = number}};
        log->first_kept = number + 1;
    }
    return STATUS_OK;
}

/* Keeps the empty segment that was made before the crash, as there may be no room for another. */
static void adopt_next(Log *log, const SegmentHeader *header) {
    Disk *disk = log->disk;
    uint64_t size;
    if (disk->open(disk, segment_name(header->number).text, FILE_WRITE, &log->next.file, &size) != 0) return;
    assert(log->next.state == NEXT_NONE);
    log->next.header = *header;
    log->next.state = NEXT_READY;
}

/* Scans from the first frame of the segment `from`, or from `start` if that segment is a later one. */
static Status scan_from(Log *log, SegmentReader *reader, uint64_t oldest, uint64_t from, LogPosition start,
                        const LogScanner *scanner, bool *has_met, Error *error) {
    log->segments.count = 0;
    log->tail = from > start.segment ? start : (LogPosition){from, DISK_BLOCK, 0};
    reader->window_bytes = DISK_BLOCK;
    if (add_history(log, reader, oldest, log->tail.segment, error)) return error->status;
    reader->window_bytes = LOG_REPLAY_WINDOW;
    if (from <= start.segment) {
        LogFrame first;
        if (segment_reader_open(reader, from, error)) return error->status;
        Status status = segment_reader_frame(reader, DISK_BLOCK, &first, error);
        if (status) return status == ERR_NOT_FOUND ? STATUS_OK : status;
        log->tail.chain = first.previous;
    }
    return scan_to_tail(log, reader, scanner, start, has_met, error);
}

static uint64_t oldest_segment(SegmentRange files, LogPosition start) {
    return files.lowest && files.lowest < start.segment ? files.lowest : start.segment;
}

static Status end_recovery(Log *log, SegmentReader *reader, SegmentRange files, Status status, LogLoss *loss,
                           Error *error) {
    if (!status) status = check_tail(log, reader, files, loss, error);
    if (!status && loss->level != DOUBT_LOST && !loss->has_bad_file && files.highest > log->tail.segment &&
        log->file >= 0)
        adopt_next(log, &reader->segment);
    segment_reader_deinit(reader);
    log->replayed = (LogPosition){0};
    return status;
}

typedef struct {
    Log *log;
    CommitReplayer *replay;
    void *context;
} Replaying;

static Status take_commits(void *context, LogPosition position, Bytes records, Error *error) {
    Replaying *replaying = context;
    if (records_start_with_round(records))
        return error_set_damage(error, "the log is a cluster's, but " TABLE_NAME " is not; restore a backup");
    return replay_frame(NULL, position, records, &replaying->log->logged, UINT64_MAX, replaying->replay,
                        replaying->context, error);
}

Status log_recover(Log *log, SegmentRange files, LogPosition start, CommitReplayer *replay, void *context,
                   Error *error) {
    SegmentReader reader = {.disk = log->disk, .identity = log->identity};
    LogScanner scanner = {.take = take_commits, .context = &(Replaying){log, replay, context}};
    LogLoss loss = {0};
    bool has_met = false;
    Status status =
        scan_from(log, &reader, oldest_segment(files, start), UINT64_MAX, start, &scanner, &has_met, error);
    status = end_recovery(log, &reader, files, status, &loss, error);
    log->durable = log->logged;
    if (status) return status;
    if (loss.level == DOUBT_TORN) tell_of_torn_write(log, log->logged);
    if (loss.level != DOUBT_LOST && !loss.has_bad_file) return STATUS_OK;
    if (loss.synced_commit <= log->logged) return log_damaged_at(log->disk, log->tail, log->logged, error);
    return error_set_damage(
        error,
        "the log file %s/%s is damaged at byte %" PRIu64 ", so the commits after %" PRIu64
        " cannot be read, though it was synced up to commit %" PRIu64
        "; put back a good copy of it, restore a backup, or keep the rest with `slotdb dump --salvage`",
        log->disk->path, segment_name(log->tail.segment).text, log->tail.offset, log->logged,
        loss.synced_commit);
}

Status log_scan(Log *log, SegmentRange files, LogPosition start, const LogScanner *scanner, LogLoss *loss,
                Error *error) {
    SegmentReader reader = {.disk = log->disk, .identity = log->identity};
    uint64_t oldest = oldest_segment(files, start), from = oldest;
    bool has_met = false;
    Status status;
    for (;; from = log->tail.segment + 1) {
        status = scan_from(log, &reader, oldest, from, start, scanner, &has_met, error);
        if (has_met || (status && reader.state != READER_UNUSABLE)) break;
        scanner->restart(scanner->context);
    }
    /* What was not scanned may have void rounds that no known cut covers, so nothing may read it. */
    log->first_kept = from > start.segment ? start.segment : from;
    if (!status && from > start.segment && start.offset > DISK_BLOCK) {
        FrameMark *marks = log->segments.items[start.segment - oldest].marks;
        for (FrameMark *mark = marks; mark < marks + SEGMENT_MARKS; mark++)
            if (mark->offset < start.offset) *mark = (FrameMark){0};
        segment_mark(&log->segments.items[start.segment - oldest], start.offset,
                     &(LogFrame){.first_commit = log->durable + 1, .previous = start.chain});
    }
    status = end_recovery(log, &reader, files, status, loss, error);
    if (!status && loss->level == DOUBT_TORN && !loss->has_bad_file) tell_of_torn_write(log, log->logged);
    return status;
}

Status log_erase_from_tail(Log *log, SegmentRange files, bool all, Error *error) {
    Disk *disk = log->disk;
    if (all && receipt_remove(disk, error)) return error->status;
    int code = 0;
    for (uint64_t number = files.highest; all && !code && number > log->tail.segment; number--) {
        code = disk->remove(disk, segment_name(number).text);
        if (!code || code == ENOENT) code = disk->sync_names(disk);
    }
    ByteBuffer zeros = {.is_direct = true};
    uint64_t size = all ? log_tail_segment(log)->header.size - log->tail.offset : DISK_BLOCK;
    uint64_t chunk = size < LOG_REPLAY_WINDOW ? size : LOG_REPLAY_WINDOW;
    if (!byte_buffer_reserve(&zeros, chunk)) return store_out_of_memory(error);
    memset(zeros.data, 0, chunk);
    for (uint64_t at = 0; !code && at < size; at += chunk)
        code = disk->write(disk, log->file, log->tail.offset + at,
                           (Bytes){zeros.data, size - at < chunk ? size - at : chunk});
    byte_buffer_deinit(&zeros);
    code = code ? code : disk->sync(disk, log->file);
    return code ? disk_error(disk, code, "write", segment_name(log->tail.segment).text, error) : STATUS_OK;
}

/* ---- The feed ---- */

static const Segment *first_kept_segment(const Log *log) {
    return log_tail_segment(log) - (log->tail.segment - log->first_kept);
}

uint64_t log_floor(const Log *log) {
    if (log->segments.count == 0) return log->durable;
    for (const Segment *segment = first_kept_segment(log); segment <= log_tail_segment(log); segment++)
        if (first_mark(segment)) return first_mark(segment)->first_commit - 1;
    return log->durable;
}

LogPosition log_seek(const Log *log, uint64_t commit) {
    for (const Segment *segment = log_tail_segment(log);; segment--) {
        for (int i = SEGMENT_MARKS - 1; i >= 0; i--) {
            const FrameMark *mark = &segment->marks[i];
            if (mark->offset && mark->first_commit <= commit)
                return (LogPosition){segment->header.number, mark->offset, mark->chain};
        }
    }
}

typedef struct {
    CommitVisitor *visit;
    void *context;
    bool stopped;
} FeedReader;

static Status feed_commit(void *context, const Commit *commit, Error *error) {
    FeedReader *feed = context;
    feed->stopped = !feed->visit(feed->context, commit);
    return feed->stopped ? ERR_LIMIT : STATUS_OK;
}

Status log_visit(SegmentReader *reader, LogPosition start, uint64_t after, uint64_t last,
                 CommitVisitor *visit, void *context, Error *error) {
    FeedReader feed = {visit, context, false};
    Status status = log_replay(reader, &start, after, last, feed_commit, &feed, error);
    return feed.stopped ? STATUS_OK : status;
}

Status log_read_commits(Log *log, uint64_t after, CommitVisitor *visit, void *context, Error *error) {
    uint64_t last = log->durable;
    if (after >= last) return STATUS_OK;
    if (after < log_floor(log))
        return error_set(error, ERR_GAP,
                         "the log no longer holds commit %" PRIu64 "; it holds those after %" PRIu64
                         ", so read the data afresh and follow from there",
                         after + 1, log_floor(log));
    FeedReader feed = {visit, context, false};
    SegmentReader reader = {.disk = log->disk,
                            .identity = log->identity,
                            .window_bytes = FEED_WINDOW,
                            .window = log->feed_window};
    log->feed_window = (ByteBuffer){0};
    LogPosition position = log_seek(log, after + 1);
    Status status = STATUS_OK;
    while (!status && after < last) {
        LogPosition here = position;
        LogFrame frame;
        status = segment_reader_next(&reader, &position, &frame, error);
        if (status == ERR_NOT_FOUND) status = log_damaged_at(log->disk, here, after, error);
        if (status) break;
        /* Segments from before the last start have no marks until they are read. */
        segment_mark(log_tail_segment(log) - (log->tail.segment - here.segment), here.offset, &frame);
        status = replay_frame(log->cuts, here, frame.records, &after, last, feed_commit, &feed, error);
    }
    byte_buffer_deinit(&log->feed_window); /* a visitor may have read the feed too */
    log->feed_window = reader.window;
    byte_buffer_recycle(&log->feed_window);
    reader.window = (ByteBuffer){0};
    segment_reader_deinit(&reader);
    return feed.stopped ? STATUS_OK : status;
}
