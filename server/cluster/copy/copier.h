/* Fetches a copy of the database for a node that asks for one, and gives copies to other nodes.
 *
 * Like the node, it has no sockets and no threads of its own: it reads and writes on the store's history
 * thread, and its frames go through the host. They may be lost, repeated, reordered or changed. A copy that
 * breaks off goes on at the same byte while the donor still has its snapshot, and otherwise as
 * store/transfer/transfer.h describes. Give the node TRANSFER_DIRECTORY as its `copy_directory`. */
#ifndef SERVER_CLUSTER_COPY_COPIER_H
#define SERVER_CLUSTER_COPY_COPIER_H

#include "server/cluster/node/node.h"
#include "store/transfer/transfer.h"

enum { COPY_CHUNK_BYTES = NODE_FRAME_MAX / 4 * 3 };

typedef struct Copier Copier;

typedef struct {
    uint64_t id; /* of this node */
    uint64_t election_ms;
    size_t chunk_bytes;       /* at most COPY_CHUNK_BYTES */
    uint64_t retention_bytes; /* a copy that falls half of this behind while it is made gets another pass */
    /* Sends one frame, which is borrowed, or drops it. It may not call the copier. */
    void (*send)(void *context, uint64_t peer, Bytes frame);
    void *context;
} CopierOptions;

MUST_USE Status copier_new(Engine *engine, const CopierOptions *options, Copier **out, Error *error);

/* Waits for its job. It comes before engine_close, and keeps what has arrived. Takes NULL. */
void copier_free(Copier *copier);

/* The host's `fetch_copy`. */
void copier_fetch(Copier *copier, uint64_t donor);

/* Takes a frame that another copier has sent. It may be called from the driver's `poll`. */
void copier_receive(Copier *copier, uint64_t peer, Bytes bytes);

/* Call it each turn, after cluster_node_end_turn and before engine_tidy. */
void copier_work(Copier *copier, ClusterNode *node);

#endif
