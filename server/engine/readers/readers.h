/* Readers: threads that run reads on snapshots, each with an engine and a VM of its own, while the loop goes
 * on. A client's request gets there by itself (long_reads.h). A service submits a ReadJob.
 *
 * A job starts on a quick thread. If it is not done after QUICK_NS it goes on at the lowest priority, or
 * waits until one of those threads is free. So a short read never waits for a long one to end.
 *
 * Only the loop's thread may make these calls, and it also calls a job's `print` and `done`. */
#ifndef SERVER_ENGINE_READERS_READERS_H
#define SERVER_ENGINE_READERS_READERS_H

#include "core/class/query_tally.h"
#include "server/engine/request.h"
#include "server/engine/secret.h"
#include "store/snapshot.h"

#include <stdatomic.h>

/* The processor time that a job gets on a quick thread. */
#define QUICK_NS (50 * SLICE_NS)

typedef enum {
    READ_SUCCEEDED,       /* `result` is what the handler packed */
    READ_FAILED,          /* `result` is the packed error, and `error.status` its code */
    READ_STOPPED,         /* it was cancelled, lost its snapshot or could not start: see `error` */
    READ_NEEDS_LOOP,      /* it wrote, or needs more memory than a reader has */
    READ_NEEDS_MIGRATION, /* it can run once `awaited_class` is no longer behind (class_is_behind) */
} ReadOutcome;

/* Its owner zeroes it, fills in the first part, and leaves it in place and untouched until `done`. */
typedef struct ReadJob ReadJob;
struct ReadJob {
    /* Runs on the reader's thread, as a handler does on the loop, and finds the job in `request->service`.
     * `request->engine` is the reader's, which has a VM and no store. The job may be started anew, so the
     * handler resets what it keeps whenever its request has not begun. NULL only loads the snapshot. */
    Handler *handler;
    RequestKind kind;
    Login login;       /* borrowed; the job holds the claims from the submit until `done` returns */
    ByteBuffer params; /* a packed array that becomes the request's params, or empty; the job takes it over */
    Snapshot *snapshot; /* which the job takes over; NULL for the last commit that has run at the submit */
    int64_t
        budget_ms;  /* of processor time, beyond what the objects that it reaches earn; 0 for the default */
    bool is_bound;  /* to its snapshot: it ends with neither READ_NEEDS_LOOP nor READ_NEEDS_MIGRATION */
    bool may_write; /* privately: all is undone at its end */
    struct Reader *draft; /* if set, it runs the job, and `snapshot` is only borrowed (drafts.h) */
    /* Takes over what the script has printed, and leaves the buffer empty. If NULL, output is dropped. */
    void (*print)(ReadJob *job, ByteBuffer *text);
    size_t printed_utf8_bytes; /* of the text that `print` gets; see RequestMemory */
    /* Called exactly once, when no request has the VM. It may free the job, or submit it again. The
     * references in the result have had their grace renewed. The result may be shown once `commit` is
     * releasable (session_post). */
    void (*done)(ReadJob *job);

    /* For `done`. */
    ReadOutcome outcome;
    ByteBuffer result; /* which `done` frees or takes, whatever the outcome */
    Error error;
    uint64_t commit; /* set by the submit */
    Oid awaited_class;
    QueryTally tally;
    bool has_only_updated; /* it needs the loop only to commit updates of instances, in a migration */
    bool has_lacked_memory;
    unsigned starts; /* how often its handler has started; each start prints from the beginning */

    /* Private. */
    Link link;
    uint64_t round; /* in the queue, each user has one job in a round */
    Secret secret;
    bool may_wait, is_long;
    atomic_bool is_stopped;
    Error stop_cause;
    ByteBuffer given; /* the ids of the references in the result */
};

extern const Error draft_is_gone;

/* Queues the job. On failure `done` is not called, and the job's params and snapshot have been freed. */
MUST_USE Status readers_submit(Engine *engine, ReadJob *job, Error *error);

/* Makes the job end soon, with READ_STOPPED or with READ_FAILED and this error. `done` is still called,
 * later.
 */
void readers_cancel(ReadJob *job, const Error *cause);

/* For `done`: why the job was stopped, also if it then failed. NULL if it ran its course. */
static inline const Error *read_job_stop_cause(const ReadJob *job) {
    return job->outcome == READ_STOPPED ? &job->error : job->is_stopped ? &job->stop_cause : NULL;
}

/* Stops every job, waits for the threads and lets every snapshot go, so that the store can recover, close or
 * be replaced. */
void readers_drop_all(Engine *engine, const Error *cause);

/* On a reader: the job's result has a reference to this stored object. */
void read_job_gives(ReadJob *job, Oid oid);

/* Packs params for a job. */
void read_job_set_params(ReadJob *job, msgpack_object_array params);

#endif
