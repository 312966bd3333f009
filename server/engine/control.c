/* Requests about the server itself: `ping`, `stats`, `cancel` and `sweep`. */
#include "server/engine/service.h"
#include "server/server.h"

Progress handle_ping(Request *request) {
    request->shows_commit = 0;
    wire_pack_text(&request->packer, "pong");
    return PROGRESS_DONE;
}

Progress handle_stats(Request *request) {
    Server *server = request->server;
    StoreStats store = store_stats(server->store);
    const HeapStats *heap = &server->vm->stats;
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {
        {"commit", store.run},
        {"checkpoint", store.checkpoint},
        {"oldest_commit", store.feed_floor},
        {"objects", store.entities},
        {"resident", heap->resident > heap->resident_pieces ? heap->resident - heap->resident_pieces : 0},
        {"dirty", store.dirty},
        {"log_bytes", store.log_bytes},
        {"log_file_bytes", store.log_file_bytes},
        {"commits", store.commits},
        {"syncs", store.syncs},
        {"sweeps", store.sweeps},
        {"heap_bytes", heap->bytes},
        {"cache_bytes", server->options.cache_bytes},
        {"loads", heap->loads},
        {"evictions", heap->evictions},
        {"collections", heap->collections},
        {"requests", server->requests},
        {"connections", server->network.connection_count},
    };
    OpenContainer map = byte_buffer_open_map(&request->result);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        msgpack_pack_uint64(result_field(request, &map, counts[i].name), counts[i].count);
    msgpack_pack_double(result_field(request, &map, "request_seconds"),
                        (double)server->request_ns / NS_PER_SECOND);
    msgpack_pack_double(result_field(request, &map, "uptime_seconds"),
                        (double)(server->now_ns - server->started_ns) / NS_PER_SECOND);
    (store.syncs_off_loop ? msgpack_pack_true
                          : msgpack_pack_false)(result_field(request, &map, "syncs_off_loop"));
    wire_pack_text(result_field(request, &map, "version"), SLOTDB_VERSION);
    FOR_EACH_SERVICE(service, stats) service->stats(request, &map);
    byte_buffer_close(&request->result, map);
    return PROGRESS_DONE;
}

static bool cancel(Server *server, Connection *connection, uint32_t id) {
    static const Error cancelled = {ERR_BUDGET, "the request was cancelled"};
    Request *paused = &server->request;
    if (server->is_paused && paused->connection == connection && paused->id == id && !paused->is_background) {
        request_interrupt(paused, cancelled.status, cancelled.message);
        return true;
    }
    FOR_EACH_LINK(link, &connection->deferred) {
        Deferred *deferred = OWNER_OF(link, Deferred, connection_link);
        if (deferred->id != id) continue;
        if (deferred->cancel) deferred->cancel(server, deferred);
        deferred_abandon(server, deferred, &cancelled);
        return true;
    }
    if (!connection_withdraw(connection, id)) return false;
    connection_send_error(connection, id, &cancelled, 0);
    return true;
}

Progress handle_cancel(Request *request) {
    uint64_t id = request->params.ptr[0].via.u64;
    bool found = id <= UINT32_MAX && cancel(request->server, request->connection, (uint32_t)id);
    (found ? msgpack_pack_true : msgpack_pack_false)(&request->packer);
    request->shows_commit = 0;
    return PROGRESS_DONE;
}

typedef struct {
    Deferred deferred;
    uint64_t ticket;
} SweepWaiter;

Progress handle_sweep(Request *request) {
    SweepWaiter *waiter = request_defer(request, sizeof *waiter, true);
    if (!waiter) return PROGRESS_FAILED;
    waiter->ticket = store_sweep_request(request->server->store);
    link_append(&request->server->sweep_waiters, &waiter->deferred.link);
    return PROGRESS_DEFERRED;
}

static SweepWaiter *first_swept(Server *server, Error *outcome) {
    if (link_is_alone(&server->sweep_waiters)) return NULL;
    SweepWaiter *waiter = OWNER_OF(server->sweep_waiters.next, SweepWaiter, deferred.link);
    return store_sweep_is_over(server->store, waiter->ticket, outcome) ? waiter : NULL;
}

static bool sweep_is_due(Server *server) {
    Error outcome;
    return first_swept(server, &outcome) != NULL;
}

static bool answer_sweeps(Server *server) {
    Error outcome;
    for (SweepWaiter *waiter; (waiter = first_swept(server, &outcome)) != NULL;) {
        if (outcome.status)
            deferred_fail(server, &waiter->deferred, &outcome);
        else
            deferred_answer(server, &waiter->deferred, true, PACKED_NIL);
    }
    return false;
}

static Status start(Server *server, Error *error) {
    link_init(&server->sweep_waiters);
    return STATUS_OK;
}

const Service sweep_service = {.start = start, .work = answer_sweeps, .is_due = sweep_is_due};
