#include "server/engine/jobs/crashes.h"

#include "server/engine/engine.h"
#include "store/disk/disk.h"

#include <inttypes.h>

#define FILE_NAME "running"
#define MAGIC UINT64_C(0x316e7572746f6c73) /* "slotrun1" */

const Error crashes_verdict = {
    .status = ERR_BUDGET,
    .message = "the server crashed 3 times in a row while running this, so it was set aside"};
_Static_assert(CRASHES_MAX == 3, "the verdict names the number");

typedef struct {
    Work running, suspect;
    uint64_t strikes; /* of the suspect */
} Docket;

/* The start of the file, in the machine's byte order. Losing it loses only the strikes. */
typedef struct {
    uint64_t magic;
    Docket dockets[WORK_KINDS];
} Record;

struct Crashes {
    Disk *disk;
    Record *record; /* the mapped file, or else `fallback` */
    Record fallback;
    bool has_tried_to_map; /* since the last tick */
};

/* A migration's step updates many instances, and is the same step again until it finishes. */
static bool is_suspect(const Docket *docket, WorkKind kind) {
    bool is_same =
        docket->running.subject == docket->suspect.subject && docket->running.step == docket->suspect.step;
    return docket->strikes > 0 && (kind == WORK_MIGRATION || is_same);
}

static bool map_file(Crashes *crashes, FileMode mode) {
    void *block;
    if (!crashes->disk->map || crashes->disk->map(crashes->disk, FILE_NAME, mode, &block)) return false;
    crashes->record = block;
    if (crashes->record->magic != MAGIC) *crashes->record = (Record){.magic = MAGIC};
    return true;
}

/* The file is made by the first step, so a server with no background work never has one. */
volatile Work *crashes_begin(Crashes *crashes, WorkKind kind) {
    if (UNLIKELY(crashes->record == &crashes->fallback && !crashes->has_tried_to_map)) {
        crashes->has_tried_to_map = true;
        (void)map_file(crashes, FILE_REPLACE);
    }
    return &crashes->record->dockets[kind].running;
}

void crashes_end(Crashes *crashes, WorkKind kind, bool has_finished) {
    Docket *docket = &crashes->record->dockets[kind];
    if (has_finished && is_suspect(docket, kind)) docket->strikes = 0;
    docket->running.subject = 0;
}

const Work *crashes_culprit(const Crashes *crashes, WorkKind kind) {
    const Docket *docket = &crashes->record->dockets[kind];
    return docket->strikes >= CRASHES_MAX ? &docket->suspect : NULL;
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    Crashes *crashes = state;
    crashes->disk = store_disk(engine->store);
    crashes->record = &crashes->fallback;
    if (!map_file(crashes, FILE_WRITE)) return STATUS_OK;
    for (WorkKind kind = 0; kind < WORK_KINDS; kind++) {
        Docket *docket = &crashes->record->dockets[kind];
        if (!docket->running.subject) continue;
        *docket = (Docket){.suspect = docket->running,
                           .strikes = is_suspect(docket, kind) ? docket->strikes + 1 : 1};
        if (docket->strikes > 1)
            engine_log(engine, "%s @%" PRIu64 " was running at the last %" PRIu64 " crashes",
                       kind == WORK_TASK ? "the task" : "the background pass at", docket->suspect.subject,
                       docket->strikes);
    }
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    Crashes *crashes = state;
    if (crashes->record == &crashes->fallback) return;
    crashes->disk->unmap(crashes->disk, crashes->record);
    if (engine->has_finished) (void)crashes->disk->remove(crashes->disk, FILE_NAME);
}

/* A full disk may have room again. */
static void tick(Engine *engine, void *crashes) {
    ((Crashes *)crashes)->has_tried_to_map = false;
}

const Service crashes_service = {.state_size = sizeof(Crashes), .start = start, .stop = stop, .tick = tick};
