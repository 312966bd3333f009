/* What giving and fetching share: frames, and the turns at history's thread. */
#include "core/base/byte_order.h"
#include "server/cluster/copy/internal.h"
#include "store/history/history.h"

#include <xxhash.h>

enum { KIND_AT = 8, STREAM_AT = 16, SNAPSHOT_AT = 24, SEQUENCE_AT = 32, BODY_AT = 40 };

uint64_t copier_now_ms(const Copier *copier) {
    return (uint64_t)(environment_monotonic_ns(engine_environment(copier->engine)) / NS_PER_MS);
}

/* ---- Frames ---- */

void copy_frame_begin(ByteBuffer *bytes, CopyFrame frame) {
    char head[BODY_AT] = {0};
    save_le64(head + KIND_AT, frame.kind);
    save_le64(head + STREAM_AT, frame.stream);
    save_le64(head + SNAPSHOT_AT, frame.snapshot);
    save_le64(head + SEQUENCE_AT, frame.sequence);
    byte_buffer_clear(bytes);
    byte_buffer_append(bytes, head, sizeof head);
    byte_buffer_append(bytes, frame.body.data, frame.body.size);
}

static uint64_t checksum_of(Bytes frame) {
    return XXH3_64bits(frame.data + KIND_AT, frame.size - KIND_AT);
}

void copy_frame_seal(ByteBuffer *frame) {
    if (!frame->failed) save_le64(frame->data, checksum_of(byte_buffer_bytes(frame)));
}

void copier_send(Copier *copier, uint64_t peer, CopyFrame frame) {
    ByteBuffer bytes = {.limit = NODE_FRAME_MAX};
    copy_frame_begin(&bytes, frame);
    copy_frame_seal(&bytes);
    if (!bytes.failed) copier->options.send(copier->options.context, peer, byte_buffer_bytes(&bytes));
    byte_buffer_deinit(&bytes);
}

/* A frame that was damaged on its way counts as lost. */
void copier_receive(Copier *copier, uint64_t peer, Bytes bytes) {
    if (bytes.size < BODY_AT || load_le64(bytes.data) != checksum_of(bytes)) return;
    const CopyFrame frame = {load_le64(bytes.data + KIND_AT), load_le64(bytes.data + STREAM_AT),
                             load_le64(bytes.data + SNAPSHOT_AT), load_le64(bytes.data + SEQUENCE_AT),
                             bytes_after(bytes, BODY_AT)};
    if (frame.kind == COPY_ASK || frame.kind == COPY_DONE)
        giving_receive(copier, peer, &frame);
    else
        fetching_receive(copier, peer, &frame);
    engine_wake_in(copier->engine, 0);
}

/* ---- Chores ---- */

void chore_want(Chore *chore, void (*run)(void *context), void *context) {
    assert(chore->state == CHORE_IDLE);
    chore->state = CHORE_WANTED;
    chore->job = (Job){.run = run, .context = context};
    chore->failure.status = STATUS_OK;
}

bool chore_advance(Copier *copier, Chore *chore) {
    Store *store = copier->engine->store;
    if (chore->state == CHORE_WANTED && !history_is_busy(store)) {
        chore->state = CHORE_RUNNING;
        history_start_job(store, &chore->job);
    }
    if (chore->state != CHORE_RUNNING || !job_is_done(&chore->job)) return false;
    chore_stop(copier, chore);
    return true;
}

void chore_stop(Copier *copier, Chore *chore) {
    if (chore->state == CHORE_RUNNING) history_end_job(copier->engine->store, &chore->job);
    chore->state = CHORE_IDLE;
}

/* ---- Life ---- */

Status copier_new(Engine *engine, const CopierOptions *options, Copier **out, Error *error) {
    assert(options->chunk_bytes <= COPY_CHUNK_BYTES);
    Copier *copier = calloc(1, sizeof *copier);
    if (!copier) return store_out_of_memory(error);
    copier->engine = engine;
    copier->options = *options;
    copier->fetch.may_have_files = true;
    *out = copier;
    return STATUS_OK;
}

void copier_work(Copier *copier, ClusterNode *node) {
    giving_work(copier, node);
    fetching_work(copier, node);
}

void copier_free(Copier *copier) {
    if (!copier) return;
    giving_stop(copier);
    fetching_stop(copier);
    free(copier);
}
