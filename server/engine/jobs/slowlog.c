#include "server/engine/jobs/slowlog.h"

#include "server/engine/service.h"
#include "server/server.h"

#include <inttypes.h>

enum { SLOWLOG_ENTRIES = 128, SUMMARY_BYTES = 160 };

typedef struct {
    RequestKind kind;
    uint64_t elapsed_ns;
    struct timespec at;
    size_t summary_size;
    char summary[SUMMARY_BYTES];
} SlowRequest;

typedef struct Slowlog {
    SlowRequest entries[SLOWLOG_ENTRIES];
    size_t added;
} Slowlog;

static void add_word(SlowRequest *entry, Bytes word) {
    if (entry->summary_size > 0 && entry->summary_size < SUMMARY_BYTES)
        entry->summary[entry->summary_size++] = ' ';
    size_t size = word.size;
    if (size > SUMMARY_BYTES - entry->summary_size) {
        size = SUMMARY_BYTES - entry->summary_size;
        while (size > 0 && ((unsigned char)word.data[size] & 0xc0) == 0x80) size--;
    }
    memcpy(entry->summary + entry->summary_size, word.data, size);
    entry->summary_size += size;
}

static void add_step(SlowRequest *entry, const msgpack_object *step) {
    char number[32];
    uint64_t id;
    int64_t index;
    if (step->type == MSGPACK_OBJECT_STR)
        add_word(entry, param_text(step));
    else if (wire_read_reference(step, &id))
        add_word(entry, (Bytes){number, (size_t)snprintf(number, sizeof number, "#%" PRIu64, id)});
    else if (wire_read_integer(step, &index))
        add_word(entry, (Bytes){number, (size_t)snprintf(number, sizeof number, "%" PRId64, index)});
}

/* An op's first two params say what it works on: a target and a name, or a source and its label. */
static void summarize(SlowRequest *entry, const Op *op) {
    if (entry->kind != op->kind) add_word(entry, bytes_of(request_rows[op->kind].name));
    for (uint32_t i = 0; i < 2 && i < op->params.size; i++) {
        const msgpack_object *param = &op->params.ptr[i];
        if (param->type != MSGPACK_OBJECT_ARRAY) add_step(entry, param);
        for (uint32_t step = 0; param->type == MSGPACK_OBJECT_ARRAY && step < param->via.array.size; step++)
            add_step(entry, &param->via.array.ptr[step]);
    }
}

void slowlog_add(const Request *request, uint64_t elapsed_ns) {
    if (request->kind == REQUEST_COUNT) return;
    Slowlog *slowlog = request->server->slowlog;
    SlowRequest *entry = &slowlog->entries[slowlog->added++ % SLOWLOG_ENTRIES];
    *entry = (SlowRequest){.kind = request->kind, .elapsed_ns = elapsed_ns};
    clock_gettime(CLOCK_REALTIME, &entry->at);
    if (request->op.params.size > 0) summarize(entry, &request->op);
}

static int slowest_first(const void *left, const void *right) {
    uint64_t left_ns = (*(const SlowRequest *const *)left)->elapsed_ns;
    uint64_t right_ns = (*(const SlowRequest *const *)right)->elapsed_ns;
    return (left_ns < right_ns) - (left_ns > right_ns);
}

Progress handle_slowlog(Request *request) {
    const Slowlog *slowlog = request->server->slowlog;
    size_t count = slowlog->added < SLOWLOG_ENTRIES ? slowlog->added : SLOWLOG_ENTRIES;
    const SlowRequest *sorted[SLOWLOG_ENTRIES];
    for (size_t i = 0; i < count; i++) sorted[i] = &slowlog->entries[i];
    qsort(sorted, count, sizeof sorted[0], slowest_first);
    msgpack_packer *packer = &request->packer;
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++) {
        const SlowRequest *entry = sorted[i];
        msgpack_pack_map(packer, 4);
        wire_pack_text(packer, "method");
        wire_pack_text(packer, request_rows[entry->kind].name);
        wire_pack_text(packer, "summary");
        pack_mended_text(packer, (Bytes){entry->summary, entry->summary_size});
        wire_pack_text(packer, "ms");
        msgpack_pack_double(packer, (double)entry->elapsed_ns / NS_PER_MS);
        wire_pack_text(packer, "at");
        msgpack_pack_timestamp(packer, &(msgpack_timestamp){entry->at.tv_sec, (uint32_t)entry->at.tv_nsec});
    }
    return PROGRESS_DONE;
}

static Status start(Server *server, Error *error) {
    server->slowlog = calloc(1, sizeof *server->slowlog);
    return server->slowlog ? STATUS_OK : error_set(error, ERR_LIMIT, "out of memory");
}

static void stop(Server *server) {
    free(server->slowlog);
}

const Service slowlog_service = {.start = start, .stop = stop};
