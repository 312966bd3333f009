#include "store/log/log.h"

#include <assert.h>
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

static Status damaged_at(const Disk *disk, LogPosition position, uint64_t last_good, Error *error) {
    return error_set(error, ERR_STORAGE,
                     "the log file %s/%s is damaged at byte %" PRIu64 ", so the commits after %" PRIu64
                     " cannot be read; put back a good copy of it, or restore a backup",
                     disk->path, segment_name(position.segment).text, position.offset, last_good);
}

/* Replays a frame's commits above `*reached` and up to `last`, and moves `*reached` along. */
static Status replay_frame(Bytes records, uint64_t *reached, uint64_t last, CommitReplayer *replay,
                           void *context, Error *error) {
    while (records.size > 0 && *reached < last) {
        Commit commit;
        if (commit_parse(&records, &commit, error)) return error->status;
        if (commit.number <= *reached) continue;
        if (commit.number != *reached + 1)
            return error_set(error, ERR_STORAGE,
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
        if (status == ERR_NOT_FOUND) return damaged_at(reader->disk, next, after, error);
        if (!status) status = replay_frame(frame.records, &after, last, replay, context, error);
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

static Status has_frame_from(SegmentReader *reader, uint64_t offset, bool *found, Error *error) {
    for (; offset < reader->segment.size && !*found; offset += DISK_BLOCK) {
        LogFrame frame;
        Status status = segment_reader_frame(reader, offset, &frame, error);
        if (status && status != ERR_NOT_FOUND) return status;
        *found = status == STATUS_OK;
    }
    return STATUS_OK;
}

/* A frame is written only once the one before it is durable. So what ends the log is a torn write only if no
 * valid frame lies beyond it. */
static Status check_tail(Log *log, SegmentReader *reader, SegmentRange files, Error *error) {
    /* A sound log does not end in a segment's header, and leaves a block for the seal. */
    if (log->tail.offset < DISK_BLOCK || log->tail.offset >= log_tail_segment(log)->header.size)
        return damaged_at(log->disk, log->tail, log->logged, error);
    bool found = files.highest > log->tail.segment + 1;
    bool is_begun = segment_reader_sees_frame_start(reader, log->tail.offset);
    if (has_frame_from(reader, log->tail.offset, &found, error)) return error->status;
    if (!found && files.highest > log->tail.segment &&
        (segment_reader_open(reader, files.highest, error) ||
         has_frame_from(reader, DISK_BLOCK, &found, error)))
        return error->status;
    if (found) return damaged_at(log->disk, log->tail, log->logged, error);
    if (is_begun && log->options->notice) {
        Error said;
        error_set(&said, ERR_STORAGE,
                  "the log's last write, after commit %" PRIu64 ", is torn or damaged, and is dropped",
                  log->logged);
        log->options->notice(log->options->context, said.message);
    }
    return STATUS_OK;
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

static Status replay_to_tail(Log *log, SegmentReader *reader, CommitReplayer *replay, void *context,
                             Error *error) {
    for (uint64_t entered = 0;;) {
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
        if (replay_frame(frame.records, &log->logged, UINT64_MAX, replay, context, error))
            return error->status;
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

Status log_recover(Log *log, SegmentRange files, LogPosition start, CommitReplayer *replay, void *context,
                   Error *error) {
    SegmentReader reader = {.disk = log->disk, .identity = log->identity, .window_bytes = DISK_BLOCK};
    uint64_t oldest = files.lowest && files.lowest < start.segment ? files.lowest : start.segment;
    log->tail = start;
    Status status = add_history(log, &reader, oldest, start.segment, error);
    reader.window_bytes = LOG_REPLAY_WINDOW;
    if (!status) status = replay_to_tail(log, &reader, replay, context, error);
    if (!status) status = check_tail(log, &reader, files, error);
    if (!status && files.highest > log->tail.segment && log->file >= 0) adopt_next(log, &reader.segment);
    segment_reader_deinit(&reader);
    log->durable = log->logged;
    log->replayed = (LogPosition){0};
    return status;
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
        if (status == ERR_NOT_FOUND) status = damaged_at(log->disk, here, after, error);
        if (status) break;
        /* Segments from before the last start have no marks until they are read. */
        segment_mark(log_tail_segment(log) - (log->tail.segment - here.segment), here.offset, &frame);
        status = replay_frame(frame.records, &after, last, feed_commit, &feed, error);
    }
    byte_buffer_deinit(&log->feed_window); /* a visitor may have read the feed too */
    log->feed_window = reader.window;
    byte_buffer_recycle(&log->feed_window);
    reader.window = (ByteBuffer){0};
    segment_reader_deinit(&reader);
    return feed.stopped ? STATUS_OK : status;
}
