/* The review that follows an upgrade: the request `lint`, and a scan after each start whose findings go to
 * the log. Both look only at what is below the watermark (server/engine/watermark.h). */
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/engine/tools/tools.h"
#include "server/streams.h"

#include <inttypes.h>

enum { LOGGED_FINDINGS_MAX = 20 };

typedef struct {
    ScanJob job;
    Engine *engine;
    Oid watermark; /* for the scan that is about to begin */
    size_t running;
    bool has_logged;
} Upgrade;

static const msgpack_object *field_of(const msgpack_object *map, const char *name) {
    static const msgpack_object missing = {0};
    for (size_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++)
        if (bytes_compare(param_text(&map->via.map.ptr[i].key), bytes_of(name)) == 0)
            return &map->via.map.ptr[i].val;
    return &missing;
}

static void log_finding(const Engine *engine, const msgpack_object *row) {
    const msgpack_object *file = field_of(row, "file");
    Bytes name = param_text(field_of(row, "name")), message = param_text(field_of(row, "message"));
    if (file->type == MSGPACK_OBJECT_STR)
        engine_log(engine, "upgrade: %.*s:%" PRIu64 ":%" PRIu64 ": %.*s: %.*s", (int)file->via.str.size,
                   file->via.str.ptr, field_of(row, "line")->via.u64, field_of(row, "column")->via.u64,
                   (int)name.size, name.data, (int)message.size, message.data);
    else
        engine_log(engine, "upgrade: %.*s: %.*s", (int)name.size, name.data, (int)message.size, message.data);
}

static void take_result(Upgrade *upgrade, const msgpack_object *result) {
    Engine *engine = upgrade->engine;
    uint64_t total = field_of(result, "total")->via.u64;
    if (total == 0) watermark_clear(engine);
    if (total == 0 || upgrade->has_logged) return;
    upgrade->has_logged = true;
    msgpack_object_array rows = field_of(result, "rows")->via.array;
    for (size_t i = 0; i < rows.size && i < LOGGED_FINDINGS_MAX; i++) log_finding(engine, &rows.ptr[i]);
    engine_log(engine,
               "upgrade: changed rules touch %" PRIu64
               " place%s in stored code and classes. `slotdb lint` lists "
               "them all. Correct them, or keep them as they are with `slotdb lint --accept`.",
               total, total == 1 ? "" : "s");
}

static void log_failure(Upgrade *upgrade, const Error *error) {
    if (!upgrade->has_logged)
        engine_log(upgrade->engine, "upgrade: cannot review the stored code (%s); try `slotdb lint`",
                   error->message);
    upgrade->has_logged = true;
}

/* ---- The scan ---- */

static Status write_findings(ScanJob *job, FullScan *scan, Error *error) {
    return lint_write(scan, OWNER_OF(job, Upgrade, job)->watermark, error);
}

static void began(ScanJob *job) {
    OWNER_OF(job, Upgrade, job)->running++;
}

static void ended(ScanJob *job, const Error *outcome, Bytes output) {
    Upgrade *upgrade = OWNER_OF(job, Upgrade, job);
    upgrade->running--;
    /* A follower's leader may be of the older version, and still be storing code. */
    if (!outcome || upgrade->engine->replica.is_follower) return;
    if (outcome->status) {
        log_failure(upgrade, outcome);
        return;
    }
    msgpack_unpacked result;
    msgpack_unpacked_init(&result);
    if (msgpack_unpack_next(&result, output.data, output.size, NULL) == MSGPACK_UNPACK_SUCCESS)
        take_result(upgrade, &result.data);
    msgpack_unpacked_destroy(&result);
}

/* Waiting for a tick lets a client's `lint`, such as that of `slotdb --data`, stand in for this scan. */
static void tick(Engine *engine, void *state) {
    Upgrade *upgrade = state;
    if (upgrade->has_logged || upgrade->running > 0) return;
    upgrade->watermark = watermark_get(engine);
    upgrade->has_logged = upgrade->watermark == 0;
    Error error;
    if (upgrade->watermark && streams_run(engine, &upgrade->job, &error)) log_failure(upgrade, &error);
}

/* ---- The service ---- */

static Progress handle_lint(Request *request) {
    Upgrade *upgrade = request->service;
    Engine *engine = request->engine;
    const msgpack_object *accept;
    const Option options[] = {{"accept", PARAM_BOOL, &accept}};
    if (!request_read_options(request, param_at(request->params, 0), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    if (option_is_true(accept) && watermark_commit_cleared(engine, &request->error)) return PROGRESS_FAILED;
    upgrade->watermark = watermark_get(engine);
    if (upgrade->watermark) return streams_answer(request, &upgrade->job);
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_pack_array(result_field(request, &map, "rows"), 0);
    msgpack_pack_uint64(result_field(request, &map, "total"), 0);
    byte_buffer_close(&request->result, map);
    return PROGRESS_DONE;
}

static void stats(Request *request, void *state, OpenContainer *map) {
    msgpack_packer *packer = result_field(request, map, "review_pending");
    (watermark_get(request->engine) ? msgpack_pack_true : msgpack_pack_false)(packer);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    *(Upgrade *)state = (Upgrade){.job = {write_findings, began, ended}, .engine = engine};
    return STATUS_OK;
}

static Status recovered(Engine *engine, void *state, Error *error) {
    ((Upgrade *)state)->has_logged = false;
    return STATUS_OK;
}

const Service upgrade_service = {.routes = ROUTES({.kind = REQUEST_LINT, .run = handle_lint}),
                                 .state_size = sizeof(Upgrade),
                                 .start = start,
                                 .tick = tick,
                                 .recovered = recovered,
                                 .stats = stats,
                                 .needs_leader = true};
