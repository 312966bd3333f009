/* A request of very many values is unpacked a slice in each turn, and waits meanwhile, so that other
 * connections are served. Only the first that waits is unpacked, which bounds the memory that all take. */
#include "server/engine/engine.h"
#include "server/engine/request_internal.h"

enum { VALUES_BETWEEN_CLOCK_READS = 1 << 14 };

typedef struct {
    Unpacker *unpacker; /* in the request's zone */
    UnpackResult result;
} Unpacking;

extern const Service unpacking_service;

static Progress wait_for_unpacking(Request *request) {
    static const WaitType for_unpacking = {.blocks = BLOCKS_IN_BAND, .is_brief = true, .keeps_params = true};
    return request_wait(request, &for_unpacking, engine_service(request->engine, &unpacking_service));
}

bool request_unpack_later(Request *request, const Unpacker *unpacker) {
    Unpacker *kept = msgpack_zone_malloc(&request->memory.zone, sizeof *kept);
    if (!kept || request->session->waiting_count >= request->engine->options.max_waiting) return false;
    *kept = *unpacker;
    REQUEST_DATA(request, Unpacking)->unpacker = kept;
    request->handler = wait_for_unpacking;
    return true;
}

static Progress start_unpacked(Request *request) {
    Unpacking unpacking = *REQUEST_DATA(request, Unpacking);
    memset(request->data, 0, sizeof request->data);
    request->handler = request_give_up;
    request_take_message(request, unpacking.result, &unpacking.unpacker->root);
    return request->handler(request);
}

static bool is_due(Engine *engine, void *waiters) {
    return !link_is_alone(waiters);
}

static bool work(Engine *engine, void *waiters) {
    if (link_is_alone(waiters)) return false;
    Request *request = WAITING_REQUEST(((Link *)waiters)->next);
    Unpacking *unpacking = REQUEST_DATA(request, Unpacking);
    do
        unpacking->result =
            unpacker_run(unpacking->unpacker, &request->memory.zone, VALUES_BETWEEN_CLOCK_READS);
    while (unpacking->result == UNPACK_MORE && engine_read_clock(engine) < engine->turn.ends_ns);
    if (unpacking->result != UNPACK_MORE) request_resume(request, start_unpacked);
    return false;
}

static Status start(Engine *engine, void *waiters, void *context, Error *error) {
    link_init(waiters);
    return STATUS_OK;
}

const Service unpacking_service = {
    .state_size = sizeof(Link), .start = start, .work = work, .is_due = is_due};
