/* The `gc` request, and the turns of the collector of stored garbage. */
#include "server/engine/engine.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

#define SHARE_NS_MAX (50 * NS_PER_MS)
enum { BUSY_MAKING_NS = 100000 /* between two new entities */ };

typedef struct {
    uint64_t collections; /* that will have ended when it is answered */
    uint64_t freed_before;
} Waiter;

typedef struct {
    Link waiters;
    /* The requests' time and the next id, as of the collector's last turn. */
    int64_t seen_request_ns;
    Oid seen_oid;
} Gc;

static Progress handle_gc(Request *request) {
    static const WaitType for_collection = {.is_brief = true};
    Garbage *garbage = request->engine->garbage;
    const msgpack_object *grace;
    if (!request_read_options(request, param_at(request->params, 0), &(Option){"grace", PARAM_COUNT, &grace},
                              1))
        return PROGRESS_FAILED;
    uint64_t seconds = request->engine->options.gc_grace_seconds;
    if (grace && grace->via.u64 > seconds)
        return request_fail(request, ERR_BAD_REQUEST,
                            "the grace can be at most %" PRIu64 " seconds (--gc-grace)", seconds);
    Progress progress = request_wait(request, &for_collection, &((Gc *)request->service)->waiters);
    if (progress != PROGRESS_WAITING) return progress;
    Waiter *waiter = REQUEST_DATA(request, Waiter);
    waiter->collections = garbage_request(garbage, grace ? grace->via.u64 : seconds);
    waiter->freed_before = garbage_stats(garbage)->freed;
    return progress;
}

static void answer_waiters(Gc *gc, const GarbageStats *stats) {
    FOR_EACH_LINK(link, &gc->waiters) {
        Request *request = WAITING_REQUEST(link);
        const Waiter *waiter = REQUEST_DATA(request, Waiter);
        if (waiter->collections > stats->collections) return;
        if (stats->outcome.status) {
            request_refuse(request, &stats->outcome);
            continue;
        }
        msgpack_pack_map(&request->packer, 1);
        wire_pack_text(&request->packer, "freed");
        msgpack_pack_uint64(&request->packer, stats->freed - waiter->freed_before);
        request_answer_result(request, true);
    }
}

/* A quarter of the time that requests have taken since the collector's last turn; or, if they made many
 * entities, as much as they took, so that it keeps up with their garbage. */
static int64_t share_ns(const Engine *engine, Gc *gc) {
    int64_t taken = engine->stats.request_ns - gc->seen_request_ns;
    bool made_many = (engine->vm->next_oid - gc->seen_oid) * BUSY_MAKING_NS > (uint64_t)taken;
    gc->seen_request_ns = engine->stats.request_ns;
    gc->seen_oid = engine->vm->next_oid;
    int64_t share = made_many ? taken : taken / 4,
            least = link_is_alone(&gc->waiters) ? SLICE_NS / 8 : SLICE_NS;
    return share < least ? least : share > SHARE_NS_MAX ? SHARE_NS_MAX : share;
}

static bool work(Engine *engine, void *gc) {
    int64_t ends_ns = engine->turn.now_ns + share_ns(engine, gc);
    uint64_t wait_ms;
    while ((wait_ms = garbage_work(engine->garbage, engine_now_ms(engine) + 1)) == 0) {
        answer_waiters(gc, garbage_stats(engine->garbage));
        if (engine_read_clock(engine) >= ends_ns || store_must_sweep(engine->store)) return true;
    }
    engine_wake_in(engine, wait_ms);
    return false;
}

static bool is_due(Engine *engine, void *gc) {
    return garbage_is_due(engine->garbage);
}

static void add_stats(Request *request, void *gc, OpenContainer *map) {
    const GarbageStats *stats = garbage_stats(request->engine->garbage);
    msgpack_pack_uint64(result_field(request, map, "gc_runs"), stats->collections);
    msgpack_pack_uint64(result_field(request, map, "gc_freed"), stats->freed);
    msgpack_pack_uint64(result_field(request, map, "gc_condemned"), stats->tombstones);
}

static Status start(Engine *engine, void *gc, void *context, Error *error) {
    link_init(&((Gc *)gc)->waiters);
    garbage_set_grace(engine->garbage, engine->options.gc_grace_seconds);
    return STATUS_OK;
}

const Service gc_service = {.routes = ROUTES({.kind = REQUEST_GC, .run = handle_gc}),
                            .state_size = sizeof(Gc),
                            .start = start,
                            .work = work,
                            .is_due = is_due,
                            .stats = add_stats,
                            .needs_leader = true};
