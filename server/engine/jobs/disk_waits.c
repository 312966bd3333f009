#include "server/engine/jobs/disk_waits.h"

#include "server/engine/engine.h"
#include "server/engine/reply.h"
#include "store/disk/disk.h"

enum {
    /* Each wait costs the request a new start. One that needs more reads them on the loop, until it has run
     * long enough to leave for a reader. */
    MOST_WAITS = 32,
    SPANS_PER_FETCH = 32,
};

typedef struct {
    Job job;
    Disk *disk;
    Link waiters;
    FileSpan spans[SPANS_PER_FETCH];
    size_t count; /* 0 while its worker is free */
} Fetch;

/* A request goes from `queued` to the waiters of a fetch, and then to `ready`. */
typedef struct {
    Link queued, ready;
    Fetch fetches[FETCH_WORKERS];
    uint64_t waits;
} DiskWaits;

extern const Service disk_waits_service;

/* ---- Leaving the loop ---- */

static bool may_wait(const Request *request) {
    const Session *session = request->session;
    return request->run.may_wait_for_disk && !request->wait.type && request->state == REQUEST_STATE_RUNNING &&
           !request->run.has_lasted && request->disk_waits < MOST_WAITS && session &&
           request->deliver == request_respond && !request->is_background && !request->deploy &&
           (request->kind == REQUEST_TXN || request_rows[request->kind].is_op) &&
           session->blocked == BLOCKS_NONE && session->waiting_count < request->engine->options.max_waiting;
}

void disk_waits_begin_read(Engine *engine) {
    Request *request = engine->current;
    /* After a fault of its own a request only unwinds, and must not start again. */
    if (request && may_wait(request) && (request_needs_disk(request) || !vm_faulted(request->vm)))
        store_refuse_uncached(engine->store, &request->run.uncached);
}

bool disk_waits_end_read(Engine *engine) {
    store_refuse_uncached(engine->store, NULL);
    Request *request = engine->current;
    if (!request || !request->run.may_wait_for_disk || !request_needs_disk(request)) return false;
    vm_fault(request->vm, ERR_BUDGET, "the request goes on once the disk has been read");
    return true;
}

Progress request_wait_for_disk(Request *request) {
    static const WaitType in_order = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    assert(!request->wait.type);
    if (request->run.was_interrupted) return PROGRESS_FAILED; /* a cancelled request must not run again */
    DiskWaits *waits = engine_service(request->engine, &disk_waits_service);
    engine_rollback(request->engine);
    byte_buffer_deinit(&request->memory.printed);
    request->error.status = STATUS_OK;
    request->disk_waits++;
    waits->waits++;
    return request_wait(request, &in_order, &waits->queued);
}

/* ---- Fetching ---- */

static void run_fetch(void *context) {
    Fetch *fetch = context;
    fetch->disk->fetch(fetch->disk, fetch->spans, fetch->count);
}

static void move_first(Link *from, Link *to) {
    Link *link = from->next;
    link_remove(link);
    link_append(to, link);
}

static void start_fetch(DiskWaits *waits, size_t index) {
    Fetch *fetch = &waits->fetches[index];
    Worker worker = (Worker)(WORKER_FIRST_FETCH + index);
    bool has_worker = fetch->disk->hire(fetch->disk, worker) == 0;
    while (fetch->count < SPANS_PER_FETCH && !link_is_alone(&waits->queued)) {
        Request *request = WAITING_REQUEST(waits->queued.next);
        if (has_worker)
            fetch->spans[fetch->count++] = request->run.uncached;
        else
            request->disk_waits = MOST_WAITS;
        move_first(&waits->queued, has_worker ? &fetch->waiters : &waits->ready);
    }
    if (has_worker) fetch->disk->start(fetch->disk, worker, &fetch->job);
}

static bool has_ended(Fetch *fetch) {
    return fetch->count > 0 && job_is_done(&fetch->job);
}

static void tend_fetches(DiskWaits *waits) {
    for (size_t i = 0; i < FETCH_WORKERS; i++) {
        Fetch *fetch = &waits->fetches[i];
        if (has_ended(fetch)) {
            while (!link_is_alone(&fetch->waiters)) move_first(&fetch->waiters, &waits->ready);
            fetch->count = 0;
        }
        if (fetch->count == 0 && !link_is_alone(&waits->queued)) start_fetch(waits, i);
    }
}

/* ---- The service ---- */

static bool work(Engine *engine, void *state) {
    DiskWaits *waits = state;
    tend_fetches(waits);
    while (!link_is_alone(&waits->ready) && !engine_is_busy(engine))
        request_resume(WAITING_REQUEST(waits->ready.next), request_start_again);
    return false;
}

static bool is_due(Engine *engine, void *state) {
    DiskWaits *waits = state;
    for (Fetch *fetch = waits->fetches; fetch < waits->fetches + FETCH_WORKERS; fetch++)
        if (has_ended(fetch) || (fetch->count == 0 && !link_is_alone(&waits->queued))) return true;
    return !link_is_alone(&waits->ready);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    DiskWaits *waits = state;
    link_init(&waits->queued);
    link_init(&waits->ready);
    for (Fetch *fetch = waits->fetches; fetch < waits->fetches + FETCH_WORKERS; fetch++) {
        fetch->job.run = run_fetch;
        fetch->job.context = fetch;
        fetch->disk = store_disk(engine->store);
        link_init(&fetch->waiters);
    }
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    DiskWaits *waits = state;
    for (Fetch *fetch = waits->fetches; fetch < waits->fetches + FETCH_WORKERS; fetch++)
        if (fetch->count > 0) fetch->disk->wait(fetch->disk, &fetch->job);
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "disk_waits"), ((const DiskWaits *)state)->waits);
}

const Service disk_waits_service = {.state_size = sizeof(DiskWaits),
                                    .start = start,
                                    .stop = stop,
                                    .work = work,
                                    .is_due = is_due,
                                    .stats = add_stats};
