#include "server/engine/readers/drafts.h"

#include "server/engine/readers/growth.h"
#include "server/engine/readers/reader.h"
#include "server/engine/reply.h"

enum {
    DRAFTS_MAX = 32,
    DRAFTS_MAX_FOR_ROLE_CALL = DRAFTS_MAX / 2, /* so that end users cannot take them all */
    KEPT_IDLE_SECONDS = 10,
};

typedef struct {
    Link link;
    const Session *session; /* NULL once it is to be dropped */
    uint64_t name;
    Snapshot *snapshot;
    Reader reader;
    bool has_job;
    size_t bytes; /* of its VM, after its last job */
    unsigned idle_seconds;
} Draft;

typedef struct {
    Link all;
    size_t count, bytes;
    GrowthReview review;
} Drafts;

extern const Service drafts_service;

#define DRAFT_OF(list_link) OWNER_OF(list_link, Draft, link)

static void drop(Drafts *drafts, Draft *draft) {
    draft->session = NULL;
    if (draft->has_job) return;
    reader_drop_engine(&draft->reader);
    snapshot_free(draft->snapshot);
    link_remove(&draft->link);
    drafts->count--;
    drafts->bytes -= draft->bytes;
    free(draft);
}

static Draft *find(const Request *request, uint64_t name) {
    Drafts *drafts = engine_service(request->engine, &drafts_service);
    FOR_EACH_LINK(link, &drafts->all) {
        if (DRAFT_OF(link)->session == request->session && DRAFT_OF(link)->name == name)
            return DRAFT_OF(link);
    }
    return NULL;
}

static void lend(Draft *draft, ReadJob *job) {
    draft->has_job = true;
    draft->idle_seconds = 0;
    job->draft = &draft->reader;
    job->snapshot = draft->snapshot;
    job->is_bound = job->may_write = true;
}

/* Together they may take what one transaction and one reader's cache may. */
static bool are_too_large(const Engine *engine, const Drafts *drafts) {
    const VmOptions *options = &engine->options.vm;
    return drafts->bytes > options->memory_bytes + engine_reader_cache_bytes(options->cache_bytes);
}

Status draft_begin(Request *request, uint64_t name, Snapshot *snapshot, ReadJob *job) {
    Engine *engine = request->engine;
    Drafts *drafts = engine_service(engine, &drafts_service);
    draft_drop(request, name);
    size_t most = request->login.role == ROLE_CALL ? DRAFTS_MAX_FOR_ROLE_CALL : DRAFTS_MAX;
    Draft *draft = drafts->count < most ? malloc(sizeof *draft) : NULL;
    if (!draft) {
        snapshot_free(snapshot);
        if (drafts->count < most) return (request->error = out_of_memory).status;
        return error_set(&request->error, ERR_LIMIT, "the server has no room for another draft; do without");
    }
    *draft = (Draft){.session = request->session, .name = name, .snapshot = snapshot};
    reader_init(&draft->reader, engine);
    link_init(&draft->link);
    link_append(&drafts->all, &draft->link);
    drafts->count++;
    if (!snapshot && snapshot_of_run(engine->store, &draft->snapshot, &request->error)) {
        drop(drafts, draft);
        return request->error.status;
    }
    lend(draft, job);
    return STATUS_OK;
}

Status draft_continue(Request *request, uint64_t name, ReadJob *job) {
    Draft *draft = find(request, name);
    if (!draft || draft->has_job) return (request->error = draft_is_gone).status;
    lend(draft, job);
    return STATUS_OK;
}

void draft_take_back(Engine *engine, ReadJob *job) {
    Drafts *drafts = engine_service(engine, &drafts_service);
    Draft *draft = OWNER_OF(job->draft, Draft, reader);
    draft->has_job = false;
    drafts->bytes -= draft->bytes;
    draft->bytes = draft->reader.engine ? draft->reader.engine->vm->stats.bytes : 0;
    drafts->bytes += draft->bytes;
    if (!draft->session || !draft->reader.is_parked || job->is_stopped ||
        (drafts->count > 1 && are_too_large(engine, drafts)))
        drop(drafts, draft);
}

void draft_drop(Request *request, uint64_t name) {
    Draft *draft = find(request, name);
    if (draft) drop(engine_service(request->engine, &drafts_service), draft);
}

void drafts_drop_all(Engine *engine) {
    Drafts *drafts = engine_service(engine, &drafts_service);
    FOR_EACH_LINK(link, &drafts->all) drop(drafts, DRAFT_OF(link));
}

/* ---- The service ---- */

static void on_close(Engine *engine, void *state, Session *session) {
    FOR_EACH_LINK(link, &((Drafts *)state)->all) {
        if (DRAFT_OF(link)->session == session) drop(state, DRAFT_OF(link));
    }
}

/* A draft runs under the login that began it. */
static void on_login(Engine *engine, void *state, Session *session, const Error *ending) {
    on_close(engine, state, session);
}

/* A draft's snapshot keeps pages from being used again, as any other does. */
static bool review(Engine *engine, void *state) {
    Drafts *drafts = state;
    if (LIKELY(drafts->count == 0) || !growth_review_begin(&drafts->review, engine)) return false;
    FOR_EACH_LINK(link, &drafts->all) {
        Draft *draft = DRAFT_OF(link);
        Error ignored;
        bool is_being_read = !drafts->review.is_full && draft->idle_seconds < BEING_READ_SECONDS;
        if (growth_judge(&drafts->review, draft->snapshot, is_being_read, &ignored)) drop(drafts, draft);
    }
    return false;
}

static void tick(Engine *engine, void *state) {
    FOR_EACH_LINK(link, &((Drafts *)state)->all) {
        Draft *draft = DRAFT_OF(link);
        if (!draft->has_job && ++draft->idle_seconds > KEPT_IDLE_SECONDS) drop(state, draft);
    }
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "drafts"), ((const Drafts *)state)->count);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    link_init(&((Drafts *)state)->all);
    return STATUS_OK;
}

const Service drafts_service = {.state_size = sizeof(Drafts),
                                .start = start,
                                .work = review,
                                .tick = tick,
                                .on_login = on_login,
                                .on_close = on_close,
                                .stats = add_stats};
