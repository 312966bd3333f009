/* The side of a copy that asks for chunks and writes them. It asks for the next while it writes the last. */
#include "server/cluster/copy/internal.h"
#include "store/history/history.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    PATIENCE_ELECTIONS = 8,       /* of a donor's silence */
    FIRST_ASKS_PER_ELECTION = 20, /* the first ones are lost while the connection opens */
    PASSES_MAX = 3,
    REST_ELECTIONS_MAX = 16,
};

/* ---- On history's thread ---- */

static void make_wish(void *context) {
    Fetch *fetch = context;
    Error error;
    byte_buffer_clear(&fetch->wish);
    if (transfer_sink_wish(fetch->sink, &fetch->wish, &error)) fetch->chore.failure = error;
}

static void write_chunk(void *context) {
    Fetch *fetch = context;
    Error error;
    if (transfer_sink_write(fetch->sink, byte_buffer_bytes(&fetch->writing), &error))
        fetch->chore.failure = error;
}

static void finish(void *context) {
    Fetch *fetch = context;
    Error error;
    if (transfer_sink_finish(fetch->sink, &error)) fetch->chore.failure = error;
}

/* ---- Streams ---- */

static void leave_stream(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    if (fetch->state == FETCH_ASKING)
        copier_send(copier, fetch->donor, (CopyFrame){.kind = COPY_DONE, .stream = fetch->stream});
    fetch->state = FETCH_IDLE;
    fetch->has_chunk = fetch->is_late = fetch->has_begun = false;
    fetch->refusal.status = STATUS_OK;
}

static void begin_stream(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    leave_stream(copier);
    fetch->state = FETCH_WISHING;
    fetch->donor = fetch->wanted_from;
    fetch->sequence = 0;
    environment_random(engine_environment(copier->engine), &fetch->stream, sizeof fetch->stream);
    chore_want(&fetch->chore, make_wish, fetch);
}

static void ask(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    bool is_first = fetch->sequence == 0;
    fetch->ask_at_ms =
        copier_now_ms(copier) + copier->options.election_ms / (is_first ? FIRST_ASKS_PER_ELECTION : 1);
    copier_send(copier, fetch->donor,
                (CopyFrame){COPY_ASK, fetch->stream, fetch->snapshot, fetch->sequence,
                            is_first ? byte_buffer_bytes(&fetch->wish) : (Bytes){0}});
}

static void ask_afresh(Copier *copier) {
    copier->fetch.heard_ms = copier_now_ms(copier);
    ask(copier);
}

void fetching_receive(Copier *copier, uint64_t peer, const CopyFrame *frame) {
    Fetch *fetch = &copier->fetch;
    if (fetch->state != FETCH_ASKING || peer != fetch->donor || frame->stream != fetch->stream) return;
    fetch->heard_ms = copier_now_ms(copier);
    if (frame->kind == COPY_REFUSAL)
        error_set(&fetch->refusal, ERR_CONFLICT, "node %" PRIu64 " gives no copy: %.*s", peer,
                  (int)frame->body.size, frame->body.data);
    if ((frame->kind != COPY_CHUNK && frame->kind != COPY_LATE_CHUNK) || frame->sequence != fetch->sequence ||
        fetch->has_chunk || (frame->sequence > 0 && frame->snapshot != fetch->snapshot))
        return;
    fetch->snapshot = frame->snapshot;
    ByteBuffer *kept = frame->sequence == 0 ? &fetch->label : &fetch->chunk;
    byte_buffer_clear(kept);
    fetch->has_chunk = byte_buffer_append(kept, frame->body.data, frame->body.size);
    fetch->is_late = frame->kind == COPY_LATE_CHUNK;
}

static void take_chunk(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    fetch->has_chunk = false;
    if (fetch->sequence++ > 0) {
        ByteBuffer written = fetch->writing;
        fetch->writing = fetch->chunk;
        fetch->chunk = written;
        chore_want(&fetch->chore, write_chunk, fetch);
    }
    ask_afresh(copier);
}

/* ---- The fetch ---- */

void copier_fetch(Copier *copier, uint64_t donor) {
    Fetch *fetch = &copier->fetch;
    fetch->wanted_from = donor;
    fetch->passes = 0;
    fetch->heard_ms = fetch->ask_at_ms = copier_now_ms(copier);
    engine_wake_in(copier->engine, 0);
}

void fetching_stop(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    chore_stop(copier, &fetch->chore);
    leave_stream(copier);
    transfer_sink_free(fetch->sink);
    fetch->sink = NULL;
    byte_buffer_deinit(&fetch->wish);
    byte_buffer_deinit(&fetch->label);
    byte_buffer_deinit(&fetch->chunk);
    byte_buffer_deinit(&fetch->writing);
}

static void report(Copier *copier, ClusterNode *node, const Error *failure) {
    Fetch *fetch = &copier->fetch;
    if (fetch->wanted_from) {
        fetch->wanted_from = 0;
        cluster_node_end_copy(node, byte_buffer_bytes(&fetch->label), failure);
    }
    engine_wake_in(copier->engine, 0);
}

static void fail(Copier *copier, ClusterNode *node, Error failure) {
    leave_stream(copier);
    report(copier, node, &failure);
}

static void after_chunk(Copier *copier) {
    Fetch *fetch = &copier->fetch;
    TransferProgress progress = transfer_sink_progress(fetch->sink);
    if (progress.has_begun && !fetch->has_begun)
        engine_log(copier->engine, "copying the database from node %" PRIu64 ", at commit %" PRIu64,
                   fetch->donor, progress.commit);
    fetch->has_begun = progress.has_begun;
    if (!progress.is_whole) return;
    engine_log(copier->engine,
               "the copy has %" PRIu64 " records, %" PRIu64 " of them from earlier passes, and %" PRIu64
               " files of history",
               progress.rows + progress.kept_rows, progress.kept_rows, progress.history_files);
    bool passes_again = fetch->is_late && ++fetch->passes < PASSES_MAX;
    leave_stream(copier);
    if (passes_again || !fetch->wanted_from) return;
    fetch->state = progress.gaps ? FETCH_CATCHING_UP : FETCH_FINISHING;
    if (!progress.gaps) chore_want(&fetch->chore, finish, fetch);
}

/* What the donor could not read comes from this node's own database, once that has the copy's commit. */
static void fill_gaps(Copier *copier, ClusterNode *node) {
    Fetch *fetch = &copier->fetch;
    Error error;
    if (copier->engine->current) return;
    if (store_durable_commit(copier->engine->store) < transfer_sink_progress(fetch->sink).commit) {
        if (copier_now_ms(copier) <= fetch->heard_ms + PATIENCE_ELECTIONS * copier->options.election_ms)
            return;
        error_set(&error, ERR_GAP, "the database of node %" PRIu64 " is damaged, and this one is behind it",
                  fetch->donor);
    } else if (!transfer_sink_offer_rows(fetch->sink, &error)) {
        fetch->state = FETCH_FINISHING;
        chore_want(&fetch->chore, finish, fetch);
        return;
    }
    fail(copier, node, error);
}

static void after_chore(Copier *copier, ClusterNode *node) {
    Fetch *fetch = &copier->fetch;
    if (fetch->chore.failure.status) {
        /* A full disk fails each stream, and each costs the donor a reading of its database. */
        fetch->rest_elections = MIN(2 * fetch->rest_elections + 1, REST_ELECTIONS_MAX);
        fetch->begin_at_ms = copier_now_ms(copier) + fetch->rest_elections * copier->options.election_ms;
        if (fetch->state == FETCH_FINISHING) {
            transfer_sink_free(fetch->sink); /* it may hold a snapshot */
            fetch->sink = NULL;
        }
        fail(copier, node, fetch->chore.failure);
    } else if (fetch->state == FETCH_WISHING) {
        fetch->state = FETCH_ASKING;
        ask_afresh(copier);
    } else if (fetch->state == FETCH_ASKING) {
        after_chunk(copier);
    } else {
        transfer_sink_free(fetch->sink);
        fetch->sink = NULL;
        fetch->rest_elections = 0;
        report(copier, node, NULL);
        fetching_stop(copier);
    }
}

static void keep_asking(Copier *copier, ClusterNode *node) {
    Fetch *fetch = &copier->fetch;
    uint64_t now_ms = copier_now_ms(copier);
    Error silence;
    if (now_ms > fetch->heard_ms + PATIENCE_ELECTIONS * copier->options.election_ms) {
        error_set(&silence, ERR_NOT_FOUND, "node %" PRIu64 " has stopped sending its copy", fetch->donor);
        report(copier, node, &silence);
        return;
    }
    if (now_ms >= fetch->ask_at_ms) ask(copier);
}

static void take_step(Copier *copier, ClusterNode *node) {
    Fetch *fetch = &copier->fetch;
    Error error;
    fetch->may_have_files = true;
    if (copier_now_ms(copier) < fetch->begin_at_ms) return;
    if (!fetch->sink && transfer_sink_new(copier->engine->store, &fetch->sink, &error))
        fail(copier, node, error);
    else if (fetch->state == FETCH_IDLE || fetch->donor != fetch->wanted_from)
        begin_stream(copier);
    else if (fetch->state == FETCH_CATCHING_UP)
        fill_gaps(copier, node);
    else if (fetch->has_chunk)
        take_chunk(copier);
    else if (fetch->refusal.status)
        fail(copier, node, fetch->refusal);
    else
        keep_asking(copier, node);
}

/* A node that has just started may yet find that it needs the copy that it had begun. */
static bool is_up_to_date(const Copier *copier, const ClusterNode *node) {
    NodeStatus own = cluster_node_status(node, copier->options.id);
    if (own.role != NODE_FOLLOWER || own.is_in_doubt) return own.role == NODE_LEADER;
    Membership membership;
    cluster_node_members(node, &membership);
    for (size_t i = 0; i < membership.count; i++) {
        NodeStatus other = cluster_node_status(node, membership.members[i].id);
        if (other.role == NODE_LEADER && other.commit <= own.commit) return true;
    }
    return false;
}

void fetching_work(Copier *copier, ClusterNode *node) {
    Fetch *fetch = &copier->fetch;
    if (LIKELY(!fetch->wanted_from && !fetch->may_have_files)) return;
    do {
        if (chore_advance(copier, &fetch->chore)) after_chore(copier, node);
        if (fetch->chore.state == CHORE_IDLE && fetch->wanted_from) take_step(copier, node);
    } while (fetch->chore.state == CHORE_WANTED && !history_is_busy(copier->engine->store));
    if (fetch->wanted_from && fetch->chore.state == CHORE_IDLE)
        engine_wake_in(copier->engine, copier->options.election_ms / FIRST_ASKS_PER_ELECTION);
    if (fetch->wanted_from || fetch->chore.state != CHORE_IDLE || !is_up_to_date(copier, node)) return;
    fetching_stop(copier);
    transfer_discard(copier->engine->store);
    fetch->may_have_files = false;
}
