/* The inside of a Copier, and its frames. Numbers are little-endian.
 *
 *     frame:  XXH3 of the rest u64 | kind u64 | stream u64 | snapshot u64 | sequence u64 | body
 *
 * The node that needs a copy picks a random number for the stream, and asks for one chunk after another. It
 * asks again if no answer comes, and the donor keeps only the last chunk.
 *
 * A late repeat of the first request can make a donor begin the same stream again, from another snapshot. So
 * the donor picks a random number for each snapshot, which the node learns from chunk 0 and sends back. */
#ifndef SERVER_CLUSTER_COPY_INTERNAL_H
#define SERVER_CLUSTER_COPY_INTERNAL_H

#include "server/cluster/copy/copier.h"
#include "store/disk/disk.h"

typedef enum {
    COPY_ASK = 1,    /* for the chunk with this sequence number; the body for chunk 0 is the wish */
    COPY_CHUNK,      /* chunk 0 is the node's label, and the later ones are the stream */
    COPY_LATE_CHUNK, /* the same, from a donor that has since moved far beyond the stream's commit */
    COPY_BUSY,       /* the chunk is being made */
    COPY_REFUSAL,    /* the body says why the stream has ended */
    COPY_DONE,       /* the donor may let the stream go */
} CopyKind;

typedef struct {
    uint64_t kind, stream, snapshot, sequence;
    Bytes body;
} CopyFrame;

/* Work for the store's history thread, which others use too. */
typedef struct {
    enum { CHORE_IDLE, CHORE_WANTED, CHORE_RUNNING } state;
    Job job;
    Error failure;
} Chore;

/* A stream that this node gives. */
typedef struct {
    Copier *copier;
    uint64_t peer; /* 0 in a free place */
    uint64_t stream, snapshot, sequence;
    bool is_opening, is_over, was_full;
    ByteBuffer wish, frame; /* the second is chunk `sequence`, once `chore` is idle */
    TransferSource *source;
    Chore chore;
    uint64_t heard_ms, log_bytes_before;
} Gift;

/* IDLE    -> WISHING   a copy is wanted
 * WISHING -> ASKING    the wish is made
 * ASKING  -> WISHING   the stream is whole but far behind, so another pass follows
 * ASKING  -> FINISHING the stream is whole and has no gaps
 * ASKING  -> CATCHING_UP -> FINISHING   it has gaps, which this node fills once it has the same commit
 * any     -> IDLE      the copy is made, or the stream has failed
 *
 * A stream whose donor is silent stays ASKING, but is no longer wanted until the node asks again. */
typedef enum { FETCH_IDLE, FETCH_WISHING, FETCH_ASKING, FETCH_CATCHING_UP, FETCH_FINISHING } FetchState;

typedef struct {
    FetchState state;
    uint64_t wanted_from; /* the donor that the node has named, or 0 */
    uint64_t donor, stream, snapshot, sequence;
    unsigned passes;
    bool has_chunk, is_late, has_begun;
    bool may_have_files;
    ByteBuffer wish, label, chunk, writing;
    Error refusal;
    TransferSink *sink;
    Chore chore;
    uint64_t ask_at_ms, heard_ms;
    uint64_t rest_elections, begin_at_ms; /* after a failure of this node's own */
} Fetch;

struct Copier {
    Engine *engine;
    CopierOptions options;
    Gift gifts[MAX_NODES];
    Fetch fetch;
};

/* ---- copier.c ---- */

uint64_t copier_now_ms(const Copier *copier);

/* A frame is begun, may be given more of its body, and is then sealed. */
void copy_frame_begin(ByteBuffer *bytes, CopyFrame frame);
void copy_frame_seal(ByteBuffer *frame);
void copier_send(Copier *copier, uint64_t peer, CopyFrame frame);

void chore_want(Chore *chore, void (*run)(void *context), void *context);

/* Starts a wanted chore if the thread is free. Gives whether the chore has just ended. */
bool chore_advance(Copier *copier, Chore *chore);

/* Waits for a running chore, and drops a wanted one. */
void chore_stop(Copier *copier, Chore *chore);

/* ---- giving.c and fetching.c ---- */

void giving_receive(Copier *copier, uint64_t peer, const CopyFrame *frame);
void giving_work(Copier *copier, ClusterNode *node);
void giving_stop(Copier *copier);

void fetching_receive(Copier *copier, uint64_t peer, const CopyFrame *frame);
void fetching_work(Copier *copier, ClusterNode *node);
void fetching_stop(Copier *copier);

#endif
