#include "server/engine/jobs/slowlog.h"

#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { SLOWLOG_ENTRIES = 128, SUMMARY_BYTES = 160 };

typedef struct {
    RequestKind kind;
    int64_t elapsed_ns;
    int64_t at_ns;
    QueryTally tally;
    size_t summary_size;
    char summary[SUMMARY_BYTES];
} SlowRequest;

typedef struct {
    SlowRequest entries[SLOWLOG_ENTRIES];
    size_t added;
} Slowlog;

extern const Service slowlog_service;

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
        add_word(entry, (Bytes){number, (size_t)snprintf(number, sizeof number, "@%" PRIu64, id)});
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

void slowlog_add(const Request *request, int64_t elapsed_ns, const QueryTally *tally) {
    if (request->kind == REQUEST_COUNT) return;
    Slowlog *slowlog = engine_service(request->engine, &slowlog_service);
    SlowRequest *entry = &slowlog->entries[slowlog->added++ % SLOWLOG_ENTRIES];
    *entry = (SlowRequest){.kind = request->kind, .elapsed_ns = elapsed_ns, .tally = *tally};
    entry->at_ns = environment_wall_ns(engine_environment(request->engine));
    if (request->op.params.size > 0) summarize(entry, &request->op);
}

static int slowest_first(const void *left, const void *right) {
    int64_t left_ns = (*(const SlowRequest *const *)left)->elapsed_ns;
    int64_t right_ns = (*(const SlowRequest *const *)right)->elapsed_ns;
    return (left_ns < right_ns) - (left_ns > right_ns);
}

static Progress handle_slowlog(Request *request) {
    const Slowlog *slowlog = request->service;
    size_t count = slowlog->added < SLOWLOG_ENTRIES ? slowlog->added : SLOWLOG_ENTRIES;
    const SlowRequest *sorted[SLOWLOG_ENTRIES];
    for (size_t i = 0; i < count; i++) sorted[i] = &slowlog->entries[i];
    qsort(sorted, count, sizeof sorted[0], slowest_first);
    msgpack_packer *packer = &request->packer;
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++) {
        const SlowRequest *entry = sorted[i];
        msgpack_pack_map(packer, 6);
        wire_pack_text(packer, "method");
        wire_pack_text(packer, request_rows[entry->kind].name);
        wire_pack_text(packer, "summary");
        pack_mended_text(packer, (Bytes){entry->summary, entry->summary_size});
        wire_pack_text(packer, "ms");
        msgpack_pack_double(packer, (double)entry->elapsed_ns / NS_PER_MS);
        wire_pack_text(packer, "at");
        msgpack_pack_timestamp(packer, &(msgpack_timestamp){entry->at_ns / NS_PER_SECOND,
                                                            (uint32_t)(entry->at_ns % NS_PER_SECOND)});
        wire_pack_text(packer, "examined");
        msgpack_pack_uint64(packer, entry->tally.rows);
        wire_pack_text(packer, "scanned");
        if (entry->tally.scanned_rows > 0)
            pack_mended_text(packer, bytes_of(entry->tally.scanned_class));
        else
            msgpack_pack_nil(packer);
    }
    return PROGRESS_DONE;
}

const Service slowlog_service = {.routes = ROUTES({.kind = REQUEST_SLOWLOG, .run = handle_slowlog}),
                                 .state_size = sizeof(Slowlog)};
