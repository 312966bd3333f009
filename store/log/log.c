#include "store/log/log.h"

#include <assert.h>
#include <sys/param.h>

/* A sync on the loop holds up reads, and one on a thread makes writes a little slower. Past SLOW_SYNC_US the
 * thread is the better choice. */
enum { SLOW_SYNC_US = 1500, SYNC_STEP_US = 50, LARGE_FRAME_BYTES = 4 << 20 };

enum { GATHER_SHARE = 4, GATHER_US_MAX = 2000 };

static int write_seal(Disk *disk, const LogWrite *write) {
    int code =
        disk->write(disk, write->sealed_file, write->seal_offset, (Bytes){write->seal.data, DISK_BLOCK});
    if (!code) code = disk->sync(disk, write->sealed_file);
    disk->close(disk, write->sealed_file);
    return code;
}

static void write_run(void *context) {
    Log *log = context;
    Disk *disk = log->disk;
    LogWrite *write = &log->write;
    uint64_t started_us = environment_monotonic_us(log->options->environment);
    /* The seal is durable first, so that only the very last frame can ever be torn. */
    int code = write->sealed_file >= 0 ? write_seal(disk, write) : 0;
    if (!code) code = disk->write(disk, write->file, write->offset, byte_buffer_bytes(&write->frame));
    if (!code) code = disk->sync(disk, write->file);
    if (!code)
        receipt_write(&log->receipt, (LogPosition){write->segment, write->offset + write->frame.size, 0},
                      write->last_commit);
    write->code = code;
    write->ended_us = environment_monotonic_us(log->options->environment);
    write->took_us = write->ended_us - started_us;
}

void log_init(Log *log, Disk *disk, const Identity *identity, const StoreOptions *options,
              const LogCuts *cuts, uint64_t commit) {
    *log = (Log){
        .disk = disk,
        .identity = *identity,
        .options = options,
        .cuts = cuts,
        .file = -1,
        .pending = {.is_direct = true},
        .logged = commit,
        .durable = commit,
        .write = {.job = {.run = write_run, .context = log},
                  .frame = {.is_direct = true},
                  .seal = {.is_direct = true}},
    };
    environment_random(log->options->environment, &log->start_salt, sizeof log->start_salt);
    if (!options->read_only) log_find_reserve(log);
}

void log_deinit(Log *log) {
    Disk *disk = log->disk;
    if (!disk) return;
    if (log->write.state == WRITE_RUNNING) disk->wait(disk, &log->write.job);
    receipt_close(&log->receipt);
    log_discard_next(log);
    if (log->file >= 0) disk->close(disk, log->file);
    byte_buffer_deinit(&log->feed_window);
    byte_buffer_deinit(&log->write.seal);
    byte_buffer_deinit(&log->write.frame);
    byte_buffer_deinit(&log->pending);
    array_deinit(&log->segments);
    *log = (Log){.file = -1};
}

void log_open_receipt(Log *log) {
    if (log->receipt.disk || log->file < 0 || log->write.state != WRITE_IDLE) return;
    receipt_open(&log->receipt, log->disk,
                 (Receipt){.identity = log->identity, .end = log->tail, .commit = log->durable});
}

static size_t pending_records_size(const Log *log) {
    return log->pending.size ? log->pending.size - FRAME_HEADER_SIZE : 0;
}

/* A segment's last block is kept for its seal. */
static bool fits_in_tail(const Log *log, uint64_t span) {
    return log->tail.offset + span + DISK_BLOCK <= log_tail_segment(log)->header.size;
}

static bool fits_in_next(const Log *log, uint64_t span) {
    return log->next.state == NEXT_READY && DISK_BLOCK + span + DISK_BLOCK <= log->next.header.size;
}

static Status reserve_next(Log *log, uint64_t span, Error *error) {
    if (!byte_buffer_reserve(&log->write.seal, DISK_BLOCK)) return store_out_of_memory(error);
    if (!array_reserve(&log->segments, 1)) return store_out_of_memory(error);
    return log_need_next(log, span, error);
}

Status log_reserve(Log *log, size_t record_size, Error *error) {
    uint64_t span = frame_span(pending_records_size(log) + record_size);
    if (UNLIKELY(!fits_in_tail(log, span)) && !fits_in_next(log, span)) {
        /* Making the next segment anew can fail, so sync the earlier records while their room is certain. */
        if (log_sync(log, true, error)) return error->status;
        span = frame_span(record_size);
    }
    if (!byte_buffer_reserve(&log->pending, span - log->pending.size)) return store_out_of_memory(error);
    return LIKELY(fits_in_tail(log, span)) ? STATUS_OK : reserve_next(log, span, error);
}

static void put_pending(Log *log, Bytes bytes) {
    if (log->pending.size == 0) {
        log->pending.size = FRAME_HEADER_SIZE;
        log->pending_first = log->logged + 1;
    }
    byte_buffer_put(&log->pending, bytes);
}

void log_append(Log *log, Bytes record) {
    put_pending(log, record);
    log->logged++;
}

void log_append_round(Log *log, Bytes header, const Round *round) {
    put_pending(log, header);
    put_pending(log, round->body);
    log->logged = round->point.commit;
    log->last_index = round->point.index;
    log->is_promised = false;
}

void log_cut(Log *log, RoundPoint kept) {
    log->logged = kept.commit;
    log->last_index = log->synced_index = kept.index;
    /* Each later commit is yet to be logged, so a search for it may start at any frame that there is. */
    for (Segment *segment = log->segments.items; segment <= log_tail_segment(log); segment++)
        for (FrameMark *mark = segment->marks; mark < segment->marks + SEGMENT_MARKS; mark++)
            mark->first_commit = MIN(mark->first_commit, kept.commit + 1);
}

/* Finishes the frame in `block` for the tail's position, moves the tail past it, and gives its offset. */
static uint64_t place_frame(Log *log, char *block, size_t records_size) {
    Segment *segment = log_tail_segment(log);
    uint64_t offset = log->tail.offset;
    assert(segment->header.number == log->tail.segment);
    assert(offset % DISK_BLOCK == 0);
    assert(offset >= DISK_BLOCK); /* past the segment's header */
    assert(offset + frame_span(records_size) <= segment->header.size);
    LogFrame frame = {.previous = log->tail.chain,
                      .first_commit = log->pending_first,
                      .start_salt = log->start_salt,
                      .records = {block + FRAME_HEADER_SIZE, records_size}};
    frame_finish(block, &frame, &segment->header, offset);
    segment_mark(segment, offset, &frame);
    log->tail.offset += frame_span(records_size);
    log->tail.chain = frame.checksum;
    return offset;
}

static void place_seal(Log *log) {
    log->write.sealed_file = log->file;
    log->write.seal_offset = place_frame(log, log->write.seal.data, 0);
    log_enter_next(log);
}

static void write_prepare(Log *log) {
    LogWrite *write = &log->write;
    size_t records_size = pending_records_size(log);
    assert(write->state == WRITE_IDLE);
    write->state = WRITE_RUNNING;
    write->sealed_file = -1;
    if (!fits_in_tail(log, frame_span(records_size))) place_seal(log);
    ByteBuffer emptied = write->frame;
    write->frame = log->pending;
    log->pending = emptied;
    write->frame.size = frame_span(records_size);
    write->offset = place_frame(log, write->frame.data, records_size);
    assert(fits_in_tail(log, 0)); /* the seal still has its block */
    write->file = log->file;
    write->segment = log->tail.segment;
    write->last_commit = log->logged;
    write->last_index = log->last_index;
}

static Status write_collect(Log *log, Error *error) {
    LogWrite *write = &log->write;
    assert(write->state == WRITE_RUNNING);
    write->state = write->code ? WRITE_FAILED : WRITE_IDLE;
    if (write->code) {
        disk_error(log->disk, write->code, "write", segment_name(write->segment).text, error);
        return error->status = ERR_UNKNOWN_OUTCOME;
    }
    log->synced_index = write->last_index;
    if (write->last_index == 0) {
        assert(write->last_commit > log->durable);
        log->awaited_commit = log->logged + (write->last_commit - log->durable);
        log->gather_until_us = write->ended_us + MIN(write->took_us / GATHER_SHARE, GATHER_US_MAX);
        log->durable = write->last_commit;
    }
    log->syncs++;
    /* A fixed step towards each sync's time tracks the median, which one long sync does not disturb. */
    if (write->took_us > log->typical_sync_us && log->typical_sync_us < 2 * (uint64_t)SLOW_SYNC_US)
        log->typical_sync_us += SYNC_STEP_US;
    else if (write->took_us < log->typical_sync_us)
        log->typical_sync_us -= SYNC_STEP_US;
    byte_buffer_recycle(&write->frame);
    return STATUS_OK;
}

bool log_syncs_off_loop(const Log *log) {
    SyncMode mode = log->options->sync_mode;
    return mode == SYNC_ADAPTIVE ? log->typical_sync_us > SLOW_SYNC_US : mode == SYNC_OFF_LOOP;
}

static bool is_slow_to_write(const Log *log) {
    return log->options->sync_mode == SYNC_ADAPTIVE && log->write.frame.size > LARGE_FRAME_BYTES;
}

/* Writers that a slow sync has just answered will likely write again at once. If the next sync began without
 * them, each writer would get only every other sync. So it waits for them, for a part of a sync's time. */
static bool should_gather(const Log *log) {
    return log->options->sync_mode == SYNC_ADAPTIVE && log_syncs_off_loop(log) &&
           log->logged < log->awaited_commit &&
           environment_monotonic_us(log->options->environment) < log->gather_until_us;
}

Status log_sync(Log *log, bool wait, Error *error) {
    LogWrite *write = &log->write;
    assert(write->state != WRITE_FAILED);
    if (write->state == WRITE_RUNNING) {
        if (wait) log->disk->wait(log->disk, &write->job);
        if (!job_is_done(&write->job)) return STATUS_OK;
        if (write_collect(log, error)) return error->status;
    }
    if (log->pending.size == 0 || (!wait && should_gather(log))) return STATUS_OK;
    write_prepare(log);
    if (wait || (!log_syncs_off_loop(log) && !is_slow_to_write(log))) {
        write_run(log);
        return write_collect(log, error);
    }
    log->disk->start(log->disk, WORKER_LOG, &write->job);
    return STATUS_OK;
}

Status log_leave_tail(Log *log, Error *error) {
    if (log_sync(log, true, error) || reserve_next(log, DISK_BLOCK, error)) return error->status;
    log->pending_first = log->logged + 1;
    place_seal(log);
    int code = write_seal(log->disk, &log->write);
    if (!code) return STATUS_OK;
    log->write.state = WRITE_FAILED;
    disk_error(log->disk, code, "write", segment_name(log->tail.segment - 1).text, error);
    return error->status = ERR_UNKNOWN_OUTCOME;
}
