/* One node of a cluster: libraft's core on the store's log, around an engine (docs/internals/replication.md).
 *
 * A node has no sockets and no threads. Its clock and its random numbers are the engine's, its files are the
 * store's, and all else comes through a NodeHost. The server is one host, and the simulation is another.
 * Open the engine with `store.is_node` set, and then take turns:
 *
 *     cluster_node_receive       for each frame that has arrived
 *     cluster_node_begin_turn    if it gives true, engine_run
 *     cluster_node_end_turn      in place of engine_sync
 *     engine_tidy                which also tells when the node needs its next turn
 *
 * One thread makes every call but cluster_node_pulse. */
#ifndef SERVER_CLUSTER_NODE_NODE_H
#define SERVER_CLUSTER_NODE_NODE_H

#include "server/engine/engine.h"
#include "store/snapshot.h"

enum { MAX_NODES = 15, NODE_ADDRESS_SIZE = 256 };

/* No frame is larger than NODE_FRAME_MAX, however large a commit is. */
enum { NODE_FRAME_MAX = 1 << 20, NODE_PULSE_SIZE = 40 };

typedef struct ClusterNode ClusterNode;

typedef struct {
    uint64_t id;
    char address[NODE_ADDRESS_SIZE]; /* for peers; only the host reads it */
    bool votes;                      /* false while it is being added */
} Member;

typedef struct {
    Member members[MAX_NODES];
    size_t count;
} Membership;

/* What a node asks of the world. No call may call back into the node. Those marked optional may be NULL. */
typedef struct NodeHost NodeHost;
struct NodeHost {
    /* Sends one frame, which is `head` and then `body`; both are borrowed. The peer is a member, or has sent
     * a frame. Start the write at once: the node may sync its log next. Frames may be lost, repeated or
     * reordered, but not changed. With no connection, drop the frame. A large commit comes as hundreds of
     * frames in a row, so do not drop one for the size of the backlog. */
    void (*send)(NodeHost *host, uint64_t peer, Bytes head, Bytes body);
    /* Optional: the bytes for that peer that have yet to leave. The node sends less while there are many. */
    size_t (*backlog)(NodeHost *host, uint64_t peer);
    /* The nodes to keep connections to, which may include this one. Called at the start and at each change.
     */
    void (*set_peers)(NodeHost *host, const Membership *peers);

    /* Fetches what cluster_node_offer_copy gives on `donor`, and builds it with a StoreBuilder in the
     * subdirectory `copy_directory`. It ends in one call of cluster_node_end_copy. */
    void (*fetch_copy)(NodeHost *host, uint64_t donor);

    /* Optional. Whether the database is fit to found a cluster with. A failure is the node's. */
    Status (*check_founding)(NodeHost *host, Error *error);
    /* Optional. A follower has applied a write of this key of the system space. */
    Status (*system_key_changed)(NodeHost *host, Bytes key, Error *error);
    /* Optional. Whether a follower can answer `auth`, because it has the users. */
    bool (*has_users)(NodeHost *host);
    /* Optional. The node no longer leads, and has failed what was unanswered. */
    void (*stepped_down)(NodeHost *host);
};

typedef struct {
    uint64_t id;
    Membership listed; /* --cluster, by rising id, with this node in it; the first founds the cluster */
    char client_address[NODE_ADDRESS_SIZE];
    uint64_t election_ms;
    const char *copy_directory; /* as store_replace takes it; borrowed */
} NodeOptions;

/* ---- Life and turns ---- */

/* The engine becomes a follower. Fails with ERR_CONFLICT if the directory is another node's, or holds a
 * database that this node may not bring. */
MUST_USE Status cluster_node_open(Engine *engine, const NodeOptions *options, NodeHost *host,
                                  ClusterNode **out, Error *error);

/* For a clean stop, between engine_abort_requests and engine_finish: drops what ran but was not agreed. */
MUST_USE Status cluster_node_leave(ClusterNode *node, Error *error);

/* Writes nothing. It comes before engine_close. Takes NULL. */
void cluster_node_close(ClusterNode *node);

/* Keeps a copy of the frame for the next turn, which is then due. It may be called from the driver's `poll`.
 */
void cluster_node_receive(ClusterNode *node, uint64_t peer, Bytes frame);

/* A hint that the peer has closed its connection. If it was the leader, an election comes sooner. */
void cluster_node_lose_peer(ClusterNode *node, uint64_t peer);

/* Handles frames and timeouts, applies what was agreed, and changes roles. False if no request may run. */
bool cluster_node_begin_turn(ClusterNode *node);

/* Proposes the turn's commits, syncs the log, and lets the replies leave that a majority has confirmed. */
void cluster_node_end_turn(ClusterNode *node);

/* Why the node cannot go on, or NULL. Look after each of the two calls above, and then only close it. */
const Error *cluster_node_failure(const ClusterNode *node);

/* Keeps a long turn from causing an election. Call it every tenth of `election_ms`, from a thread that does
 * not wait for turns. If it gives true, send the frame to every peer by a path that does not wait for them
 * either. The peer hands it to cluster_node_receive like any other. */
bool cluster_node_pulse(ClusterNode *node, char frame[NODE_PULSE_SIZE]);

/* ---- Copies ---- */

/* On the donor, between turns: a snapshot as from snapshot_new, and an opaque label for it, which is appended
 * to `label`. Both are the caller's. Fails with ERR_CONFLICT if this node has no database to give. */
MUST_USE Status cluster_node_offer_copy(ClusterNode *node, Snapshot **snapshot, ByteBuffer *label,
                                        Error *error);

/* Equal on all members, and changed by a recovery, after which commit numbers may be used again. */
uint64_t cluster_node_lineage(const ClusterNode *node);

/* Ends a fetch_copy, with the donor's label and a NULL `failure` if the copy is built. The node moves the
 * copy into place in a later turn. After a failure it soon asks again, the same donor if that is still the
 * best. */
void cluster_node_end_copy(ClusterNode *node, Bytes label, const Error *failure);

/* ---- Status ---- */

/* These numbers are sent between nodes. */
typedef enum { NODE_UNREACHABLE, NODE_JOINING, NODE_COPYING, NODE_FOLLOWER, NODE_LEADER } NodeRole;

/* How a peer that runs stands to this node's cluster. */
typedef enum { KIN_SAME, KIN_STRANGER, KIN_BEFORE_RECOVERY, KIN_AFTER_RECOVERY } Kinship;

/* Goes on from the peer's name, and says which node is out of date. NULL for KIN_SAME. */
const char *kinship_trouble(Kinship kinship);

typedef struct {
    NodeRole role;
    uint64_t term;
    uint64_t commit;  /* the last that it knows to be agreed, and has */
    bool is_in_doubt; /* it may have lost what it had acknowledged, and has yet to get that back */
    bool is_full;     /* its log has no room */
    char client_address[NODE_ADDRESS_SIZE];
    bool is_damaged; /* it has met damage in its database or its history, and has yet to take a copy */
    Kinship kinship;
} NodeStatus;

/* This node's own status, or what a peer last said. Peers say it several times in each `election_ms`, and one
 * that has been silent for twice that time is NODE_UNREACHABLE. */
NodeStatus cluster_node_status(const ClusterNode *node, uint64_t id);

/* The members as the log has them, or those of --cluster until there is a log. A node that has been removed
 * gives the leader's. */
void cluster_node_members(const ClusterNode *node, Membership *out);

typedef struct {
    uint64_t rounds;        /* that it has proposed */
    uint64_t confirmations; /* of its leadership, for reads, with no round */
    uint64_t copies;        /* that it has taken */
} NodeStats;

NodeStats cluster_node_stats(const ClusterNode *node);

/* ---- Changes ---- */

typedef enum { CHANGE_ADD, CHANGE_REMOVE, CHANGE_TRANSFER } ChangeKind;

/* Begins to add a node, to remove one, or to hand over to one (with the id 0, to any). Only an addition needs
 * the address. It checks the change first, and fails with ERR_NOT_LEADER, ERR_NOT_FOUND, ERR_LIMIT, or
 * ERR_CONFLICT, which is also the answer while another change is under way. */
MUST_USE Status cluster_node_change(ClusterNode *node, ChangeKind kind, const Member *subject, Error *error);

/* Ask after each turn. Once it gives true, `outcome->status` is STATUS_OK or says why the change failed. A
 * leader that is to remove itself hands over, and ends with ERR_NOT_LEADER. */
bool cluster_node_change_is_over(const ClusterNode *node, Error *outcome);

/* What a recovery kept. Commits after `last_commit` that the lost nodes had agreed on are missing. */
typedef struct {
    uint64_t agreed_commit; /* the last that this node knew to be agreed */
    uint64_t last_commit;  /* the last in its log; those after `agreed_commit` may never have been answered */
    uint64_t last_time_us; /* in that commit's stamp; 0 if it is unknown */
    bool was_leader;       /* it was the last leader that it knew of */
    bool was_in_doubt;
    uint64_t old_databases[MAX_NODES]; /* the nodes that store_has_old_database holds for, and then zeros */
} Recovery;

/* Whether the node has run for long enough to have heard from the others that run. A recovery should wait for
 * that. */
bool cluster_node_has_listened(const ClusterNode *node);

/* After the loss of a majority, between turns: makes this node the only member of a new cluster, with all
 * that its log holds. The old members are not listened to again until they come with empty directories. Fails
 * with ERR_CONFLICT if there is a leader, if this node has no database, if a node that it reaches has
 * more, or if since its start it has met a node that was recovered already. */
MUST_USE Status cluster_node_recover(ClusterNode *node, Recovery *out, Error *error);

#endif
