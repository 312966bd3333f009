/* The `gc` request, and the turns of the collector of stored garbage. */
#include "server/engine/service.h"
#include "server/server.h"

#include <inttypes.h>

#define SHARE_NS_MAX (50 * NS_PER_MS)
enum { BUSY_MAKING_NS = 100000 /* between two new entities */ };

typedef struct {
    Deferred deferred;
    uint64_t collections; /* that will have ended when it is answered */
    uint64_t freed_before;
} Waiter;

Progress handle_gc(Request *request) {
    Garbage *garbage = database_garbage(request->server->database);
    const msgpack_object *grace;
    if (!request_read_options(request, param_at(request->params, 0), &(Option){"grace", PARAM_COUNT, &grace},
                              1))
        return PROGRESS_FAILED;
    uint64_t seconds = request->server->options.gc_grace_seconds;
    if (grace && grace->via.u64 > seconds)
        return request_fail(request, ERR_BAD_REQUEST,
                            "the grace can be at most %" PRIu64 " seconds (--gc-grace)", seconds);
    Waiter *waiter = request_defer(request, sizeof *waiter, true);
    if (!waiter) return PROGRESS_FAILED;
    waiter->collections = garbage_request(garbage, grace ? grace->via.u64 : seconds);
    waiter->freed_before = garbage_stats(garbage)->freed;
    link_append(&request->server->gc_waiters, &waiter->deferred.link);
    return PROGRESS_DEFERRED;
}

static void answer_waiters(Server *server, const GarbageStats *stats) {
    FOR_EACH_LINK(link, &server->gc_waiters) {
        Waiter *waiter = OWNER_OF(link, Waiter, deferred.link);
        if (waiter->collections > stats->collections) return;
        if (stats->outcome.status) {
            deferred_fail(server, &waiter->deferred, &stats->outcome);
            continue;
        }
        ByteBuffer result = {0};
        msgpack_packer packer = byte_buffer_packer(&result);
        msgpack_pack_map(&packer, 1);
        wire_pack_text(&packer, "freed");
        msgpack_pack_uint64(&packer, stats->freed - waiter->freed_before);
        deferred_answer(server, &waiter->deferred, true,
                        result.failed ? PACKED_NIL : byte_buffer_bytes(&result));
        byte_buffer_deinit(&result);
    }
}

/* A quarter of the time that requests have taken since its last turn; or, if they made many entities, as much
 * as they took, so that it keeps up with their garbage. */
static uint64_t share_ns(Server *server) {
    uint64_t taken = server->request_ns - server->gc_paid_ns;
    bool made_many = (server->vm->next_oid - server->gc_paid_oid) * BUSY_MAKING_NS > taken;
    uint64_t share = made_many ? taken : taken / 4;
    server->gc_paid_oid = server->vm->next_oid;
    uint64_t least = link_is_alone(&server->gc_waiters) ? SLICE_NS / 8 : SLICE_NS;
    server->gc_paid_ns = server->request_ns;
    return share < least ? least : share > SHARE_NS_MAX ? SHARE_NS_MAX : share;
}

static bool work(Server *server) {
    Garbage *garbage = database_garbage(server->database);
    uint64_t ends_ns = server->now_ns + share_ns(server);
    uint64_t wait_ms;
    while ((wait_ms = garbage_work(garbage, server->now_ns / NS_PER_MS + 1)) == 0) {
        answer_waiters(server, garbage_stats(garbage));
        server->now_ns = uv_hrtime();
        if (server->now_ns >= ends_ns) return true;
    }
    if (wait_ms != UINT64_MAX) server_wake_in(server, wait_ms);
    return false;
}

static bool is_due(Server *server) {
    return garbage_is_due(database_garbage(server->database));
}

static void add_stats(Request *request, OpenContainer *map) {
    const GarbageStats *stats = garbage_stats(database_garbage(request->server->database));
    msgpack_pack_uint64(result_field(request, map, "gc_runs"), stats->collections);
    msgpack_pack_uint64(result_field(request, map, "gc_freed"), stats->freed);
    msgpack_pack_uint64(result_field(request, map, "gc_condemned"), stats->condemned);
}

static Status start(Server *server, Error *error) {
    link_init(&server->gc_waiters);
    garbage_set_grace(database_garbage(server->database), server->options.gc_grace_seconds);
    return STATUS_OK;
}

const Service gc_service = {
    .start = start, .work = work, .is_due = is_due, .stats = add_stats, .needs_leader = true};
