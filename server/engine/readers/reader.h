/* One reader: an engine on a snapshot, and the job that it runs. It works a slice at a time on one of the
 * disk's workers. Between slices it belongs to the loop, so the two share nothing but the job's `is_stopped`.
 */
#ifndef SERVER_ENGINE_READERS_READER_H
#define SERVER_ENGINE_READERS_READER_H

#include "server/engine/engine.h"
#include "server/engine/readers/readers.h"
#include "store/disk/disk.h"
#include "store/id_set.h"

typedef enum {
    SLICE_GOES_ON,
    SLICE_IS_LAST,     /* the job has its outcome */
    SLICE_STARTS_OVER, /* the job's run was given up */
} SliceEnd;

/* What lets a read go on: the time that it has used, against what it was given and has earned. */
typedef struct {
    int64_t used_ns, earned_ns;
    int64_t excused_ns;       /* of `used_ns`, which it spent while it was still reaching new entities */
    int64_t earned_before_ns; /* when `excused_ns` was last brought up to date */
    int64_t read_at_ns;       /* the thread's processor time when `used_ns` was brought up to date */
    int64_t looked_at_ns;     /* the monotonic time then */
    IdSet loaded, scanned;    /* a report first scans its rows, and then loads each to work on it */
    size_t warm_count;        /* of the entities that earlier jobs left in the VM, which earn nothing */
} ReadBudget;

typedef struct Reader {
    const Engine *loop; /* of which the reader's thread uses only the options and the routes */
    Job slice;
    SliceEnd slice_end;
    int64_t slice_ended_ns, slice_used_ns; /* by the monotonic clock, and of processor time */

    Engine *engine; /* kept between jobs, for the next one at the same commit; or NULL */
    uint64_t commit;
    IdSet tombstones;
    bool is_migrating;
    RecordSource source;
    PollHook poll;
    ScanHook scans;

    ReadJob *job;     /* NULL while it is free */
    Request *request; /* the job's, on `engine`, once that has started */
    bool is_parked;   /* `request` is a draft's, and waits with its transaction open for the next job */
    TimerClock timer_clock;
    Oid first_scratch_id;
    ReadBudget budget;
    enum { VERDICT_NONE, VERDICT_MUST_WRITE, VERDICT_START_OVER, VERDICT_START_COLD, VERDICT_FINAL } verdict;
    ByteBuffer printed; /* by the last slice */
} Reader;

void reader_init(Reader *reader, const Engine *loop);

/* Sets the outcome of a job whose `error` has kept it from starting. With no memory or thread for a reader,
 * the loop may still do the work. */
void read_job_cannot_start(ReadJob *job);

/* Gives up the run of its job, if that has started. */
void reader_undo(Reader *reader);

/* The same, and frees its engine. */
void reader_drop_engine(Reader *reader);

#endif
