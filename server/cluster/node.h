/* One node of a cluster, for the files of this folder.
 *
 *     node.c       the turn: leading, following, and the store between them
 *     consensus.c  libraft: its log of rounds, its snapshots and its life
 *     transport.c  libraft's connections
 *     peers.c      the peer port, and the greeting that opens each connection
 *     joining.c    founding a cluster, and fetching the database when this node lacks it
 *     copy.c       the stream that carries a database
 *     admin.c      the `cluster` request
 *
 * The leader runs transactions before the cluster has agreed to them. The commits of one or a few turns form
 * a round, which is one entry of libraft's log. Every reply waits for the next round to be agreed, even an
 * empty one. So a write is on a majority's disks, and a read was made by a node that still led afterwards. No
 * clock is trusted. Only agreed commits enter the store's own log, and so LMDB.
 *
 * A Raft snapshot holds just the number of a commit that the store has on disk. A node that is sent a higher
 * number than its own fetches a copy from a peer, and meanwhile keeps the rounds that follow. */
#ifndef SERVER_CLUSTER_NODE_H
#define SERVER_CLUSTER_NODE_H

#include "server/cluster/cluster.h"
#include "server/cluster/peer_connection.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "store/snapshot.h"

#include <raft.h>
#include <raft/uv.h>

enum { MAX_NODES = 15 };

#define RAFT_DIRECTORY CLUSTER_DIRECTORY "/raft"
#define COPY_DIRECTORY CLUSTER_DIRECTORY "/copy"

typedef struct Cluster Cluster;

typedef struct {
    uint64_t id;
    char address[ADDRESS_SIZE];
} Member;

typedef struct {
    Member members[MAX_NODES];
    size_t count;
} Membership;

/* The values of these two enums are sent between nodes, so they must not change. */
typedef enum { PURPOSE_STATUS = 1, PURPOSE_RAFT, PURPOSE_COPY } Purpose;
typedef enum { NODE_JOINING = 1, NODE_COPYING, NODE_FOLLOWER, NODE_LEADER } NodeRole;

/* What each end of a connection first says of itself. */
typedef struct {
    uint64_t purpose, role;
    uint64_t commit;     /* the last commit in its store's log */
    uint64_t last_index; /* the last index of libraft's log */
    uint64_t founders;   /* a hash of its --cluster until there has been a leader; then 0 */
    uint8_t identity[STORE_IDENTITY_SIZE];
    Member member;
    char client_address[ADDRESS_SIZE];
} Greeting;

/* What a peer last said of itself. */
typedef struct {
    Greeting greeting;
    bool has_lost_log;
} KnownPeer;

typedef enum {
    PHASE_FOLLOWING,
    PHASE_ELECTED, /* won the election, and waits until its first round and all earlier ones are agreed */
    PHASE_LEADING,
    PHASE_YIELDING, /* starts nothing new, and steps down once its rounds are agreed */
} Phase;

/* A warning is a log entry that announces a large round, so that followers lengthen their election timeout.
 * This is the state of the leader's warning for `batch`. */
typedef enum { WARNING_NONE, WARNING_SENT, WARNING_OVER } Warning;

struct Cluster {
    Server *server;
    Member self;
    Membership listed; /* --cluster, by rising id */
    char client_address[ADDRESS_SIZE];
    PeerThreads threads;
    SSL_CTX *tls;
    PeerSocket listener;
    KnownPeer known_peers[MAX_NODES];
    size_t known_peers_met;
    Error last_complaint;
    uint64_t complained_ms;

    /* joining.c */
    bool is_member; /* it has the cluster's database, and libraft runs */
    bool may_found, is_fetching, has_copy, copy_is_founding;
    uint64_t copies;

    /* node.c */
    Phase phase;
    uint64_t successor; /* the node to hand over to, while yielding */
    raft_term term;     /* the term in which this node leads */
    ByteBuffer batch;   /* commit records of the round that is open */
    uint64_t submitted; /* the number of the last round given to libraft */
    uint64_t confirmed; /* the number of the last round that was agreed or given up */
    ByteBuffer agreed;  /* commit records that the store has yet to take, from `agreed_start` on */
    size_t agreed_start;
    uint64_t floor; /* the last agreed commit before `agreed`; a store that is behind it needs a copy */
    uint64_t synced_ms, retry_ms, yield_by_ms;

    /* consensus.c, transport.c */
    struct raft raft;
    struct raft_io io;
    struct raft_fsm fsm;
    struct raft_uv_transport transport;
    int (*send_message)(struct raft_io *, struct raft_io_send *, const struct raft_message *,
                        raft_io_send_cb);
    int (*start_io)(struct raft_io *, unsigned, raft_io_tick_cb, raft_io_recv_cb);
    raft_io_recv_cb receive_message;
    raft_uv_accept_cb accept_stream;
    raft_uv_transport_close_cb transport_closed;
    bool has_io, has_raft;
    uint64_t unsnapped_bytes;
    unsigned unsnapped_rounds;
    Warning warning;
    uint64_t patient_until_ms; /* 0 while the election timeout is --election-ms */

    /* admin.c */
    Link admin_jobs;
    struct AdminJob *change; /* the job that is changing the members or the leader, if any */
    struct raft_change change_request;
    struct raft_transfer transfer_request;
    bool is_transferring;
};

/* ---- node.c ---- */

/* Stops the server, which exits with this error. */
void node_fail(Cluster *cluster, const Error *error);

/* Logs a lasting problem, at a limited rate. */
void node_complain(Cluster *cluster, const Error *error);

/* Makes the leader stop taking work. It steps down once its rounds are agreed and `successor` has them all.
 * `successor` may be 0, for none. */
void node_yield(Cluster *cluster, uint64_t successor);

NodeRole node_role(Cluster *cluster);
uint64_t node_logged_commit(const Cluster *cluster);
Status node_refuse(const Cluster *cluster, Error *error); /* with ERR_NOT_LEADER */
const char *node_role_name(NodeRole role);

static inline bool node_has_unapplied(const Cluster *cluster) {
    return cluster->agreed_start < cluster->agreed.size;
}

/* ---- consensus.c ---- */

/* Starts libraft. A founder's empty log gets the members of --cluster; any other's comes from the leader. */
MUST_USE Status consensus_start(Cluster *cluster, bool is_founder, Error *error);
void consensus_stop(Cluster *cluster);

/* Makes `batch` the next round. False if libraft refuses it. */
MUST_USE bool consensus_submit(Cluster *cluster);

/* If `batch` is large, tells the nodes to wait longer before an election. Submit the batch once `warning` is
 * no longer WARNING_SENT. False if libraft refuses. */
MUST_USE bool consensus_warn(Cluster *cluster);
void consensus_review_patience(Cluster *cluster); /* each turn */

/* The members as libraft has them, or --cluster until it has any. */
void consensus_membership(const Cluster *cluster, Membership *membership);

/* ---- transport.c ---- */

void peer_transport_init(Cluster *cluster);

/* From a thread: gives libraft a connection that a peer has opened. It may return only when the connection
 * ends. */
void transport_accept(Cluster *cluster, PeerConnection *connection, const Member *peer);

/* ---- peers.c ---- */

MUST_USE Status peers_listen(Cluster *cluster, Error *error);

/* NULL if that node has not been heard from. */
KnownPeer *peers_find(Cluster *cluster, uint64_t id);

void peers_describe_self(Cluster *cluster, Greeting *greeting);

/* The rest are called from peer threads. Call peer_connection_close even if peers_dial fails. */
MUST_USE Status peers_dial(Cluster *cluster, const Member *member, Purpose purpose,
                           PeerConnection *connection, Greeting *answer, Error *error);
MUST_USE Status peers_ask(Cluster *cluster, const Member *member, Greeting *answer, Error *error);
void peers_complain(Cluster *cluster, const Error *error);

/* ---- joining.c ---- */

/* Reads --cluster into `listed` and `self`. */
MUST_USE Status joining_read_membership(Cluster *cluster, Error *error);
uint64_t joining_membership_hash(const Cluster *cluster);

/* Starts libraft if the data directory is a member's. */
MUST_USE Status joining_start(Cluster *cluster, Error *error);

/* Call this between transactions on a node that lacks the database. It starts a fetch, or installs the
 * fetched copy. */
void joining_advance(Cluster *cluster);

/* ---- copy.c, for threads ---- */

MUST_USE Status copy_send(Cluster *cluster, PeerConnection *connection, Error *error);

/* Builds the database in COPY_DIRECTORY. */
MUST_USE Status copy_receive(Cluster *cluster, PeerConnection *connection, Error *error);

/* ---- admin.c ---- */

/* Each turn: takes a change of members or of leader a step further. */
void admin_advance(Cluster *cluster);
void admin_stop(Cluster *cluster);

#endif
