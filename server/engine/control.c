/* Requests about the engine and the connection: `whoami`, and those that are answered even while another has
 * the VM: `ping`, `stats` and `cancel`. */
#include "server/engine/engine.h"
#include "server/engine/reply.h"

static Progress handle_ping(Request *request) {
    request->run.shows_commit = 0;
    wire_pack_text(&request->packer, "pong");
    return PROGRESS_DONE;
}

static Progress handle_whoami(Request *request) {
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_packer *user = result_field(request, &map, "user");
    if (*request->login.user)
        wire_pack_text(user, request->login.user);
    else
        msgpack_pack_nil(user);
    wire_pack_text(result_field(request, &map, "role"), role_name(request->login.role));
    byte_buffer_close(&request->result, map);
    return PROGRESS_DONE;
}

static Progress handle_stats(Request *request) {
    const Engine *engine = request->engine;
    StoreStats store = store_stats(engine->store);
    SpaceStats space = store_space_stats(engine->store);
    const HeapStats *heap = &engine->vm->stats;
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {
        {"commit", store.run},
        {"checkpoint", store.checkpoint},
        {"oldest_commit", store_oldest_commit(engine->store)},
        {"objects", store.entities},
        {"resident", heap->resident > heap->resident_pieces ? heap->resident - heap->resident_pieces : 0},
        {"dirty", store.dirty},
        {"log_bytes", store.log_bytes},
        {"log_file_bytes", store.log_file_bytes},
        {"data_bytes", space.data_bytes},
        {"data_file_bytes", space.data_file_bytes},
        {"max_database_bytes", engine->options.store.map_bytes},
        {"disk_free_bytes", space.disk_free_bytes},
        {"room_bytes", space.room_bytes},
        {"reserve_bytes", space.reserve_bytes},
        {"reserve_held_bytes", space.reserve_held_bytes},
        {"commits", store.commits},
        {"syncs", store.syncs},
        {"sweeps", store.sweeps},
        {"heap_bytes", heap->bytes},
        {"cache_bytes", engine->options.vm.cache_bytes},
        {"loads", heap->loads},
        {"evictions", heap->evictions},
        {"collections", heap->collections},
        {"requests", engine->stats.requests},
    };
    OpenContainer map = byte_buffer_open_map(&request->result);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        msgpack_pack_uint64(result_field(request, &map, counts[i].name), counts[i].count);
    msgpack_pack_double(result_field(request, &map, "request_seconds"),
                        (double)engine->stats.request_ns / NS_PER_SECOND);
    msgpack_pack_double(result_field(request, &map, "uptime_seconds"),
                        (double)(engine->turn.now_ns - engine->stats.started_ns) / NS_PER_SECOND);
    (store.syncs_off_loop ? msgpack_pack_true
                          : msgpack_pack_false)(result_field(request, &map, "syncs_off_loop"));
    (store_is_full(engine->store) ? msgpack_pack_true
                                  : msgpack_pack_false)(result_field(request, &map, "full"));
    wire_pack_text(result_field(request, &map, "version"), SLOTDB_VERSION);
    /* Another request may be paused in the VM, and what the services read is none of its reads. */
    Observer *reads = engine->vm->reads;
    engine->vm->reads = NULL;
    FOR_EACH_SERVICE(service, engine, stats) service->hooks->stats(request, service->state, &map);
    engine->vm->reads = reads;
    byte_buffer_close(&request->result, map);
    return PROGRESS_DONE;
}

static bool cancel(Session *session, uint32_t id) {
    Request *current = session->engine->current;
    if (current && current->session == session && current->id == id && !current->is_background) {
        if (current->op.must_take_effect) return false;
        request_interrupt(current, &request_cancelled);
        return !current->run.is_committing;
    }
    FOR_EACH_LINK(link, &session->waiting) {
        Request *request = OWNER_OF(link, Request, wait.session_link);
        const WaitType *wait = request->wait.type;
        if (request->id != id || wait->is_steadfast) continue;
        if (wait->cancel)
            wait->cancel(request);
        else
            request_abandon(request, &request_cancelled);
        return true;
    }
    if (!session->transport->withdraw(session, id)) return false;
    session_send_error(session, id, &request_cancelled);
    return true;
}

static Progress handle_cancel(Request *request) {
    uint64_t id = request->params.ptr[0].via.u64;
    bool found = id <= UINT32_MAX && cancel(request->session, (uint32_t)id);
    (found ? msgpack_pack_true : msgpack_pack_false)(&request->packer);
    request->run.shows_commit = 0;
    return PROGRESS_DONE;
}

const Service control_service = {
    .routes = ROUTES({.kind = REQUEST_PING, .run = handle_ping, .is_out_of_band = true},
                     {.kind = REQUEST_WHOAMI, .run = handle_whoami},
                     {.kind = REQUEST_STATS, .run = handle_stats, .is_out_of_band = true},
                     {.kind = REQUEST_CANCEL, .run = handle_cancel, .is_out_of_band = true})};
