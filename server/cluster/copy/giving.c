/* The donor's side of a copy: one stream for each node that asks. */
#include "server/cluster/copy/internal.h"
#include "store/rounds.h"

/* A stream holds a snapshot, so it waits only this long for a node that has gone silent. */
enum { PATIENCE_ELECTIONS = 40 };

static void end_gift(Gift *gift) {
    if (!gift->peer) return;
    chore_stop(gift->copier, &gift->chore);
    transfer_source_free(gift->source);
    byte_buffer_deinit(&gift->wish);
    byte_buffer_deinit(&gift->frame);
    *gift = (Gift){0};
}

static void refuse(Copier *copier, uint64_t peer, uint64_t stream, const char *reason) {
    copier_send(copier, peer, (CopyFrame){COPY_REFUSAL, stream, .body = bytes_of(reason)});
}

static void fail_gift(Gift *gift, const char *reason) {
    refuse(gift->copier, gift->peer, gift->stream, reason);
    end_gift(gift);
}

static void send_chunk(Gift *gift) {
    const CopierOptions *options = &gift->copier->options;
    if (gift->frame.failed)
        fail_gift(gift, out_of_memory.message);
    else
        options->send(options->context, gift->peer, byte_buffer_bytes(&gift->frame));
}

/* On history's thread. */
static void make_chunk(void *context) {
    Gift *gift = context;
    Error error;
    if (transfer_source_read(gift->source, gift->copier->options.chunk_bytes, &gift->frame, &error))
        gift->chore.failure = error;
    copy_frame_seal(&gift->frame);
}

static void begin_chunk(Gift *gift) {
    const Copier *copier = gift->copier;
    uint64_t logged_since = store_stats(copier->engine->store).log_bytes - gift->log_bytes_before;
    bool is_late = logged_since > copier->options.retention_bytes / 2;
    copy_frame_begin(&gift->frame, (CopyFrame){is_late ? COPY_LATE_CHUNK : COPY_CHUNK, gift->stream,
                                               gift->snapshot, .sequence = ++gift->sequence});
    chore_want(&gift->chore, make_chunk, gift);
}

static Status open_stream(Gift *gift, ClusterNode *node, Error *error) {
    Store *store = gift->copier->engine->store;
    Snapshot *snapshot = NULL;
    environment_random(engine_environment(gift->copier->engine), &gift->snapshot, sizeof gift->snapshot);
    copy_frame_begin(&gift->frame, (CopyFrame){COPY_CHUNK, gift->stream, .snapshot = gift->snapshot});
    if (gift->wish.failed) return store_out_of_memory(error);
    if (cluster_node_offer_copy(node, &snapshot, &gift->frame, error) ||
        transfer_source_new(store, snapshot, cluster_node_lineage(node), byte_buffer_bytes(&gift->wish),
                            &gift->source, error))
        return error->status;
    copy_frame_seal(&gift->frame);
    gift->is_opening = false;
    gift->was_full = store_is_full(store);
    gift->log_bytes_before = store_stats(store).log_bytes;
    return STATUS_OK;
}

static Gift *find_gift(Copier *copier, uint64_t peer) {
    for (Gift *gift = copier->gifts; gift < copier->gifts + MAX_NODES; gift++)
        if (gift->peer == peer) return gift;
    return NULL;
}

static void begin_gift(Copier *copier, uint64_t peer, const CopyFrame *frame) {
    Gift *gift = find_gift(copier, peer);
    if (gift) gift->is_over = true; /* and the node will ask again */
    if (gift || !(gift = find_gift(copier, 0))) return;
    *gift = (Gift){.copier = copier,
                   .peer = peer,
                   .stream = frame->stream,
                   .is_opening = true,
                   .heard_ms = copier_now_ms(copier)};
    byte_buffer_append(&gift->wish, frame->body.data, frame->body.size);
}

void giving_receive(Copier *copier, uint64_t peer, const CopyFrame *frame) {
    Gift *gift = find_gift(copier, peer);
    if (!gift || gift->stream != frame->stream || gift->is_over ||
        (frame->sequence > 0 && frame->snapshot != gift->snapshot)) {
        if (frame->kind == COPY_ASK && frame->sequence == 0)
            begin_gift(copier, peer, frame);
        else if (frame->kind == COPY_ASK)
            refuse(copier, peer, frame->stream, "it no longer has the snapshot that it was sending");
        return;
    }
    gift->heard_ms = copier_now_ms(copier);
    if (frame->kind == COPY_DONE)
        gift->is_over = true;
    else if (gift->is_opening || gift->chore.state != CHORE_IDLE)
        copier_send(copier, peer, (CopyFrame){.kind = COPY_BUSY, .stream = gift->stream});
    else if (frame->sequence == gift->sequence)
        send_chunk(gift);
    else if (frame->sequence == gift->sequence + 1)
        begin_chunk(gift);
}

/* Why the stream's snapshot must go, or NULL. */
static const char *reason_to_end(const Gift *gift, const ClusterNode *node) {
    const Copier *copier = gift->copier;
    if (cluster_node_status(node, copier->options.id).role < NODE_FOLLOWER) return "it needs a copy itself";
    if (!gift->was_full && store_is_full(copier->engine->store)) return "its disk has filled up";
    return NULL;
}

static void advance_gift(Gift *gift, ClusterNode *node) {
    Copier *copier = gift->copier;
    Error error;
    if (gift->is_opening && !gift->is_over) {
        if (copier->engine->current) return;
        if (open_stream(gift, node, &error))
            fail_gift(gift, error.message);
        else
            send_chunk(gift);
        return;
    }
    bool has_chunk = chore_advance(copier, &gift->chore);
    if (gift->chore.state == CHORE_RUNNING) return;
    store_note_failure(copier->engine->store, &gift->chore.failure);
    const char *reason = gift->chore.failure.status ? gift->chore.failure.message : reason_to_end(gift, node);
    if (gift->is_over ||
        copier_now_ms(copier) > gift->heard_ms + PATIENCE_ELECTIONS * copier->options.election_ms) {
        end_gift(gift);
    } else if (reason) {
        fail_gift(gift, reason);
    } else if (has_chunk) {
        transfer_source_let_go(gift->source);
        send_chunk(gift);
    }
}

void giving_work(Copier *copier, ClusterNode *node) {
    for (Gift *gift = copier->gifts; gift < copier->gifts + MAX_NODES; gift++) {
        if (LIKELY(!gift->peer)) continue;
        advance_gift(gift, node);
        engine_wake_in(copier->engine, copier->options.election_ms);
    }
}

void giving_stop(Copier *copier) {
    for (Gift *gift = copier->gifts; gift < copier->gifts + MAX_NODES; gift++) end_gift(gift);
}
