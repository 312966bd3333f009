/* The commit log: a run of segments, written at its tail and recycled at its head.
 * log.c writes it, log_segments.c keeps its files, log_reserve.c keeps it going on a full disk, and
 * log_read.c recovers and reads it. */
#ifndef STORE_LOG_LOG_H
#define STORE_LOG_LOG_H

#include "core/base/array.h"
#include "store/log/receipt.h"
#include "store/log/round_record.h"
#include "store/node_file.h"

/* Segments start small and double, so that a new database is small and quick to make. */
enum { FIRST_SEGMENT_BYTES = 256 << 10 };

enum { SEGMENT_MARKS = 128, LOG_REPLAY_WINDOW = 1 << 20 };

/* Small frames are mostly padding, so log space too starts a sweep, at this many times `sweep_bytes`. */
enum { SWEEP_SPACE_FACTOR = 4 };

/* An entry of a segment's sparse index, from which the change feed can start to read. */
typedef struct {
    uint64_t first_commit, offset, chain;
} FrameMark;

typedef struct {
    SegmentHeader header;
    FrameMark marks[SEGMENT_MARKS]; /* the first known frame in each equal part of the file, or zeros */
} Segment;

/* One frame on its way to the disk. If the frame opens a new segment, the old one's seal is written first.
 *
 *     IDLE     -> RUNNING  the pending records become the frame; the loop or the log's thread writes it
 *     RUNNING  -> IDLE     the loop has collected a success, and the frame's commits are durable
 *     RUNNING  -> FAILED   for good: nobody knows what the file holds, so the log can only be closed */
typedef struct {
    enum { WRITE_IDLE, WRITE_RUNNING, WRITE_FAILED } state;
    Job job;
    ByteBuffer frame;
    ByteBuffer seal;
    int file, sealed_file; /* the second is -1 if there is no seal */
    uint64_t offset, seal_offset;
    uint64_t segment, last_commit, last_index, took_us, ended_us;
    int code;
} LogWrite;

/* The segment after the tail's, which is made ahead of time.
 *
 *     NONE       -> PREPARING  the segment thread makes it, or the loop does if a commit needs it now
 *     PREPARING  -> READY      `file` is open; or after a failure -> NONE
 *     NONE       -> READY      recovery has found one from before the crash
 *     READY      -> NONE       the tail has moved into it, or it is discarded */
typedef struct {
    Job job;
    enum { NEXT_NONE, NEXT_PREPARING, NEXT_READY } state;
    SegmentHeader header;
    SegmentName recycled;        /* the file that it takes over, or empty */
    uint64_t drop_from, drop_to; /* released segments to delete first */
    uint64_t retry_at_us;
    int file, code;
} NextSegment;

typedef struct {
    Disk *disk;
    Identity identity;
    const StoreOptions *options;
    const LogCuts *cuts;

    /* Consecutive segments up to the tail's. Those below `first_kept` are released: nothing reads them, and
     * their files wait to be used again. */
    ARRAY_OF(Segment) segments;
    uint64_t first_kept;
    uint64_t first_fresh; /* the files of those below are deleted, and never used again */
    uint64_t extra_retention_bytes;
    uint64_t first_needed; /* by recovery or a snapshot; older ones give way when the disk is full */

    uint64_t
        reserve_bytes; /* that the file LOG_RESERVE_NAME holds, for a segment that the disk cannot give */
    uint64_t reserve_wanted_bytes;
    bool is_short; /* the disk had no room for the last segment that was wanted */

    int file;             /* of the tail's segment; -1 if the log cannot be written */
    LogPosition tail;     /* past the frame being written */
    LogPosition replayed; /* during recovery, of the frame that is being replayed; else zeros */
    uint64_t start_salt;
    ByteBuffer pending;       /* room for a frame's header, then the records that await a write */
    uint64_t pending_first;   /* the commit that came next when the first of those was appended */
    bool is_promised;         /* room is reserved for records that are yet to be appended */
    uint64_t logged, durable; /* the last commit appended, and the last synced and, in a cluster, agreed */

    /* Only in a log of rounds. */
    uint64_t last_index, synced_index;
    LogPosition unagreed; /* the first round that is not agreed is here or later; zeros if there is none */

    LogWrite write;
    NextSegment next;
    ReceiptWriter receipt;
    uint64_t receipt_due_us; /* when to sync it, or to try again to open it */
    ByteBuffer feed_window;  /* kept between reads of the feed, as direct memory is slow to make */
    uint64_t syncs, typical_sync_us;
    uint64_t awaited_commit, gather_until_us; /* the next slow sync waits for one or the other */
} Log;

/* ---- log.c ---- */

void log_init(Log *log, Disk *disk, const Identity *identity, const StoreOptions *options,
              const LogCuts *cuts, uint64_t commit);

/* Waits for the log's threads, and writes nothing more. */
void log_deinit(Log *log);

/* Makes sure that memory and the disk have room for a record, so that log_append cannot fail. It may sync
 * the earlier records, and so fail with ERR_UNKNOWN_OUTCOME as well as ERR_STORAGE. */
MUST_USE Status log_reserve(Log *log, size_t record_size, Error *error);
void log_append(Log *log, Bytes record);
void log_append_round(Log *log, Bytes header, const Round *round);

/* The rounds after `kept`, which are all synced, have become void. */
void log_cut(Log *log, RoundPoint kept);

/* As store_sync and store_sync_wait. After a failure the log can only be closed. */
MUST_USE Status log_sync(Log *log, bool wait, Error *error);
bool log_syncs_off_loop(const Log *log);

/* Begins to keep the receipt, if the log can be written and does not keep it yet. */
void log_open_receipt(Log *log);

/* Seals the tail's segment before it is full, and moves into the next. Fails as log_reserve does. */
MUST_USE Status log_leave_tail(Log *log, Error *error);

/* The commit that the store takes in next is logged here or later. */
static inline const LogPosition *log_next_position(const Log *log) {
    if (UNLIKELY(log->replayed.segment)) return &log->replayed;
    return UNLIKELY(log->unagreed.segment) ? &log->unagreed : &log->tail;
}

/* ---- log_segments.c ---- */

static inline Segment *log_tail_segment(const Log *log) {
    return &log->segments.items[log->segments.count - 1];
}

/* Enters the frame at `offset` in the segment's index. */
void segment_mark(Segment *segment, uint64_t offset, const LogFrame *frame);

/* Deletes the log of a stopped database, and its receipt, durably. */
MUST_USE Status log_remove_all(Disk *disk, Error *error);

/* Begins a log that has no files, with the segment `number`. */
MUST_USE Status log_create(Log *log, uint64_t number, Error *error);

/* Makes the next segment ready to take `span` bytes of frame, waiting for the disk if need be. */
MUST_USE Status log_need_next(Log *log, uint64_t span, Error *error);

/* Waits for the next segment if it is being made, and closes it. Its file stays. */
void log_discard_next(Log *log);

/* The same, and its file goes to log_retire_file. */
void log_retire_next(Log *log);

/* Moves the tail to the ready next segment. */
void log_enter_next(Log *log);

/* Releases the segments below `needed_segment` that retention does not keep, and has the next segment made in
 * the background before it is needed. */
void log_maintain(Log *log, uint64_t needed_segment);

/* Deletes the released and the next segments, to leave no more on disk than a stopped database needs. */
void log_trim(Log *log, uint64_t needed_segment);

/* For forgetting. The first moves the tail into a file that has never held a commit, and fails as log_reserve
 * does. Once nothing needs the segments before that one, the second deletes them, durably. */
MUST_USE Status log_start_afresh(Log *log, Error *error);
MUST_USE Status log_remove_old(Log *log, Error *error);

/* With less than this free on the disk, the log is short of room. */
uint64_t log_usual_room_bytes(const Log *log);

/* Log space from `position` to the tail. */
uint64_t log_space_since(const Log *log, LogPosition position);
uint64_t log_file_bytes(const Log *log);

/* Forgets the oldest segments, whose files the caller has taken or deleted. */
void log_forget_oldest(Log *log, size_t count);

/* ---- log_reserve.c ---- */

/* Finds the reserve that an earlier start left. */
void log_find_reserve(Log *log);

/* Has the reserve hold about `size` bytes, within bounds. Returns whether it does. */
bool log_hold_reserve(Log *log, uint64_t size);

/* Whether the log's only large file is the tail's, and so far used that a large commit would fit nowhere. */
bool log_tail_is_in_the_way(const Log *log);

/* Deletes one file that the log can go on without, to make room on the disk. False if there is none. */
bool log_give_way(Log *log);
void log_drop_reserve(Log *log);

/* Finds blocks for a segment of at least `*size` bytes on a full disk: an old segment's, or the reserve's.
 * The file is the caller's from then on, and `*size` is what it holds. False if there are none. */
bool log_take_blocks(Log *log, uint64_t *size, SegmentName *file);

/* Each deletes a file that the log no longer needs, unless the reserve lacks those blocks and takes them. */
void log_retire_file(Log *log, const char *name, uint64_t size);
void log_retire_oldest(Log *log);

/* ---- log_read.c ---- */

typedef struct {
    uint64_t lowest, highest; /* zeros if there is none */
} SegmentRange;

MUST_USE Status log_list(Disk *disk, SegmentRange *out, Error *error);

typedef Status CommitReplayer(void *context, const Commit *commit, Error *error);

/* Replays each commit above `log->logged` from `start` on, and so finds the tail. Unless the store is
 * read-only, the log is then synced and ready for writing. Only a torn last frame that has no receipt is
 * dropped; other damage is ERR_STORAGE. */
MUST_USE Status log_recover(Log *log, SegmentRange files, LogPosition start, CommitReplayer *replay,
                            void *context, Error *error);

typedef struct {
    Status (*take)(void *context, LogPosition position, Bytes records, Error *error);
    void (*restart)(void *context); /* the frames so far do not lead to those that follow */
    void *context;
} LogScanner;

typedef struct {
    DoubtLevel level;
    RoundPoint end;         /* as in a Doubt */
    uint64_t synced_commit; /* as the receipt says, if the log ends before that; else 0 */
    bool has_bad_file;      /* from the tail's on, a file is cut short or cannot be used */
} LogLoss;

/* As log_recover, for a log of rounds. It shows the scanner every frame, also those before `start` that lead
 * there. Damage to a frame after `start` ends the log, and is told in `loss`. */
MUST_USE Status log_scan(Log *log, SegmentRange files, LogPosition start, const LogScanner *scanner,
                         LogLoss *loss, Error *error);

/* Makes it a loss if the receipt says that the log was synced beyond `end`. Fails with ERR_STORAGE. */
MUST_USE Status log_check_receipt(const Log *log, LogPosition end, LogLoss *loss, Error *error);

/* Durably erases the frame that ended the log and, with `all`, everything after it. */
MUST_USE Status log_erase_from_tail(Log *log, SegmentRange files, bool all, Error *error);

/* Returns ERR_STORAGE. */
Status log_damaged_at(const Disk *disk, LogPosition position, uint64_t last_good, Error *error);

/* Replays the commits above `after` and up to `last`, from `*start` on, and moves that to where a later call
 * can go on. It uses no Log, so any thread may. A replayer's failure ends it and is returned. */
MUST_USE Status log_replay(SegmentReader *reader, LogPosition *start, uint64_t after, uint64_t last,
                           CommitReplayer *replay, void *context, Error *error);

/* The same for a visitor, which may stop it. */
MUST_USE Status log_visit(SegmentReader *reader, LogPosition start, uint64_t after, uint64_t last,
                          CommitVisitor *visit, void *context, Error *error);

/* As store_read_commits. */
MUST_USE Status log_read_commits(Log *log, uint64_t after, CommitVisitor *visit, void *context, Error *error);

/* The last known frame that starts at or before `commit`, which is above the floor. */
LogPosition log_seek(const Log *log, uint64_t commit);

/* The lowest `after` that log_read_commits takes. */
uint64_t log_floor(const Log *log);

#endif
