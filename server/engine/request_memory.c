/* The memory of requests. An ended request is kept for the next one, so the usual request allocates nothing.
 */
#include "core/heap/bulk.h"
#include "server/engine/engine.h"
#include "server/engine/request_internal.h"

enum { KEPT_BUFFER_BYTES = 1 << 20 };

static void collect_output(Output *output, Bytes text) {
    Request *request = OWNER_OF(output, Request, memory.output);
    RequestMemory *memory = &request->memory;
    if (memory->printed.size == 0) memory->printed_utf8_bytes = 0;
    if (memory->printed.failed || !byte_buffer_append(&memory->printed, text.data, text.size)) return;
    /* Here, unlike when it is sent, checking a long text lets the driver poll. */
    if (bulk_is_utf8(request->vm, text)) memory->printed_utf8_bytes += text.size;
}

Request *request_allocate(Engine *engine) {
    Request *request = calloc(1, sizeof *request);
    if (!request || !msgpack_zone_init(&request->memory.zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        free(request);
        return NULL;
    }
    request->engine = engine;
    request->state = REQUEST_STATE_ENDED;
    request->result.limit = request->memory.printed.limit = engine->options.max_reply_bytes;
    request->packer = byte_buffer_packer(&request->result);
    request->memory.output.write = collect_output;
    link_init(&request->wait.link);
    link_init(&request->wait.session_link);
    return request;
}

static bool has_zone(const Request *request) {
    return request->memory.zone.chunk_list.head != NULL;
}

void request_free_params(Request *request) {
    if (has_zone(request)) msgpack_zone_destroy(&request->memory.zone);
    request->memory.zone = (msgpack_zone){0};
    byte_buffer_deinit(&request->memory.input);
    request->params = (msgpack_object_array){0};
    request->borrows_input = false;
}

void request_free_results(Request *request) {
    byte_buffer_deinit(&request->result);
    byte_buffer_deinit(&request->memory.op_results);
}

static void free_request(Request *request) {
    link_remove(&request->wait.link);
    request_free_params(request);
    request_free_results(request);
    free(request);
}

void request_recycle(Request *request) {
    ByteBuffer *result = &request->result;
    if (UNLIKELY(!has_zone(request))) {
        free_request(request);
        return;
    }
    /* An error may have grown the buffer past the limit of a result. */
    if (UNLIKELY(result->capacity > KEPT_BUFFER_BYTES || result->capacity > result->limit))
        request_free_results(request);
    byte_buffer_clear(result);
    byte_buffer_clear(&request->memory.op_results);
    if (UNLIKELY(request->memory.input.data != NULL)) byte_buffer_deinit(&request->memory.input);
    msgpack_zone_clear(&request->memory.zone);
    link_append(&request->engine->spare_requests, &request->wait.link);
}

void requests_free_spares(Engine *engine) {
    FOR_EACH_LINK(link, &engine->spare_requests) free_request(WAITING_REQUEST(link));
}

void request_own_input(Request *request) {
    if (request->borrows_input)
        request->memory.input = request->session->transport->detach_input(request->session);
    request->borrows_input = false;
}
