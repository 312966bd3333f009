/* A request that reads history. It waits until the commits before it are durable, and then a reader runs its
 * job's handler, which finds a HistoryReader ready. */
#ifndef SERVER_ENGINE_HISTORY_PAST_JOB_H
#define SERVER_ENGINE_HISTORY_PAST_JOB_H

#include "server/engine/readers/readers.h"
#include "server/engine/service.h"
#include "store/history/history.h"

/* The first member of a struct from calloc. Its owner sets `job.handler` and the two hooks. */
typedef struct PastJob PastJob;
struct PastJob {
    ReadJob job;
    /* On the loop, after the job has succeeded. It must end the request or resume it, and takes the struct
     * over. If NULL, the job's result is the answer. */
    void (*go_on)(PastJob *past, Request *request);
    /* Frees what the struct holds. May be NULL. */
    void (*deinit)(PastJob *past);

    HistoryReader *reader; /* for the handler */
    uint64_t commit;       /* the last that had run when the request came */
    Request *request;      /* NULL once it has been abandoned */
};

/* For a handler to return. It takes `past` over; NULL is a lack of memory. The request's params become the
 * job's. */
Progress past_job_start(Request *request, PastJob *past, Blocks blocks);
void past_job_free(PastJob *past);

/* For the handler: whether to stop, because the job was cancelled or should let its thread go. */
bool past_job_should_pause(Request *request);

extern const Service past_jobs_service;

#endif
