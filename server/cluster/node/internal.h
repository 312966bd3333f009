/* The inside of a ClusterNode, for the files of this folder.
 *
 *     node.c         the turn: leading, following, and applying what is agreed
 *     consensus.c    libraft's core: its events, and what each asks to be stored and sent
 *     election.c     votes, and when to ask for them
 *     replication.c  rounds on their way from the leader's log to a follower's
 *     replies.c      when the leader's replies may leave
 *     peers.c        frames in and out, and what each peer last said of itself
 *     doubt.c        whom a node may vote for after it has lost something
 *     incarnation.c  telling a node's latest directory from those that it has left
 *     joining.c      founding a cluster, and taking a copy
 *     mending.c      copies for damaged history, and from a donor that is damaged too
 *     lineage.c      telling this cluster from another, and from itself before a recovery
 *     members.c      changes of members and of leader, and recovery from a lost majority
 *     format_1.c     the directory of a node that wrote format 1 */
#ifndef SERVER_CLUSTER_NODE_INTERNAL_H
#define SERVER_CLUSTER_NODE_INTERNAL_H

#include "server/cluster/node/message.h"
#include "store/history/history.h"
#include "store/rounds.h"

#include <inttypes.h>
#include <raft.h>
#include <stdatomic.h>

enum { PEERS_MAX = 2 * MAX_NODES + 2, TICKETS_MAX = 2 };

typedef struct {
    uint64_t id; /* 0 in a free place */
    uint64_t heard_ms;

    /* Its last status, if `status.role` is set. */
    PeerStatus status;
    uint64_t lineage, term;
    char client_address[NODE_ADDRESS_SIZE];
    Membership members; /* with every voter that its log may yet have */
    uint64_t founding_nonce;
    uint64_t known_incarnation; /* this node's latest, as the peer has saved it */
    uint64_t foreign_until_ms;  /* until then, it counts as running in another lineage */
    Kinship kinship;            /* of that lineage */
    bool needs_rounds;          /* it is taking a copy, or catching up after one */

    ByteBuffer pieces; /* of its message `piece_serial` */
    uint64_t piece_serial, pulse_at_ms;

    /* What the leader knows of it, in this term. */
    bool is_matched;     /* its log is known to be a start of the leader's */
    bool is_full;        /* it had no room for the last rounds */
    uint64_t sent_index; /* if it is matched */
    uint64_t retry_at_ms, confirmed_serial;
} Peer;

typedef enum {
    PHASE_FOLLOWING,
    PHASE_ELECTED, /* won the election, and waits until its whole log is agreed */
    PHASE_LEADING,
    PHASE_YIELDING, /* starts nothing new, and waits until all that it ran is answered */
} Phase;

/* Replies wait for a ticket. It is redeemed once the round is agreed and the serial is confirmed. */
typedef struct {
    uint64_t index, serial, issued_ms;
} Ticket;

/*     an addition   AWAIT_NEWCOMER -> CATCH_UP -> AGREE
 *     a removal     CHECK -> AGREE, or for the leader itself as a handover
 *     a handover    CHECK -> YIELD -> SEE_LEADER */
typedef enum {
    STEP_OVER,
    STEP_CHECK,
    STEP_AWAIT_NEWCOMER,
    STEP_CATCH_UP,
    STEP_YIELD,
    STEP_AGREE,
    STEP_SEE_LEADER
} Step;

typedef struct {
    Step step;
    ChangeKind kind;
    Member subject;
    uint64_t index; /* of the change's last round */
    uint64_t matched_index, begun_ms, deadline_ms;
    Error outcome;
} Change;

struct ClusterNode {
    Engine *engine;
    Store *store;
    NodeHost *host;
    NodeOptions options;
    Error failure, complaint;
    uint64_t complained_ms;
    NodeStats stats;

    /* The node's clock stands still while the node does, so that it never blames a peer for its own delay. */
    uint64_t now_ms, heartbeat_ms;
    int64_t clock_ns;
    _Atomic uint64_t turn_ns, pulse_lineage, pulse_term, pulse_leads; /* for cluster_node_pulse */

    Phase phase;
    uint64_t led_term; /* of the phase */
    ByteBuffer batch;  /* commit records for the next round */
    uint64_t active_ms, full_until_ms, sweep_at_ms;
    bool lacks_room; /* as replication_lacks_room last said */

    struct raft raft;
    bool is_running;   /* libraft is */
    bool has_own_term; /* the only voter has just begun a term for itself */
    uint64_t start_at_ms, tick_at_ms;
    uint64_t agreed_index; /* as far as it knows; the store may be behind */
    Membership members;    /* the last in the log */
    uint64_t leader, leader_heard_ms;
    Bytes arriving;          /* the rounds that libraft is being given, which lacks a place for their tags */
    uint64_t arriving_index; /* of the first of them */
    bool has_given_way;      /* to another candidate, in this election */

    Ticket tickets[TICKETS_MAX];
    uint64_t issued, redeemed; /* count tickets */
    uint64_t serial, confirmed_serial, ask_all_at_ms;

    Peer peers[PEERS_MAX];
    ByteBuffer inbox, outgoing;
    uint64_t nonce, status_at_ms, piece_serial;
    NodeRole told_role;
    Membership told_peers;

    uint64_t stored_lineage;               /* the database's, if the node started without its file */
    uint64_t successor, successor_lineage; /* as in its file, which it may lack */
    bool has_met_successor;                /* since it was opened */

    Incarnations incarnations; /* as in its file, which it may lack */
    bool has_new_incarnation;  /* it has taken one for its present doubt, in this run */

    uint64_t look_at_ms; /* when it next looks at its directory */
    bool has_old_database;

    bool is_cofounder, has_told_doubt;
    uint64_t opened_ms, doubted_ms;

    bool is_behind; /* the leader no longer has the rounds that this node needs */
    enum { COPY_NONE, COPY_FETCHING, COPY_BUILT } copy;
    ByteBuffer copy_label;
    uint64_t copy_at_ms;
    uint64_t copy_floor;               /* its agreed commit when it first asked for the copy */
    uint64_t patch_at_ms, patch_tries; /* of copies from a donor that is damaged too */
    uint64_t paused_until_ms; /* it takes no rounds, so as to take a copy for its history's sake; else 0 */

    Change change;
    uint64_t hand_over_at_ms;
};

static inline const NodeFile *node_file(const ClusterNode *node) {
    return store_node_file(node->store);
}

static inline bool node_is_raft_leader(const ClusterNode *node) {
    return node->is_running && node->raft.state == RAFT_LEADER;
}

static inline bool node_runs_ahead(const ClusterNode *node) {
    return node->phase >= PHASE_LEADING;
}

static inline bool node_has_damaged_history(const ClusterNode *node) {
    return history_damaged_file(node->store) != 0;
}

/* ---- node.c ---- */

void node_fail(ClusterNode *node, const Error *error);

/* Logs a lasting problem, at a limited rate. */
PRINTF_LIKE(2) void node_complain(ClusterNode *node, const char *format, ...);

/* Both save the node's file, and the second complains if that fails. */
MUST_USE Status node_write_file(ClusterNode *node, const NodeFile *file, Error *error);
bool node_save(ClusterNode *node, const NodeFile *file);

/* Saves whether the database may have commits that the cluster lacks. */
void node_note_fork(ClusterNode *node, bool may_have_forked);

void node_wake_at(ClusterNode *node, uint64_t time_ms);
uint64_t node_random(const ClusterNode *node);
NodeRole node_role(const ClusterNode *node);
Status node_refuse(const ClusterNode *node, Error *error); /* with ERR_NOT_LEADER */

void node_step_down(ClusterNode *node, const char *why);

/* ---- consensus.c ---- */

/* Starts libraft from what is stored. After a failure that may pass, it is tried again later. */
void consensus_start(ClusterNode *node);
void consensus_stop(ClusterNode *node);

/* Gives libraft an event, and stores and sends what it asks. False if it refused, or has had to stop. */
bool consensus_step(ClusterNode *node, struct raft_event *event);
bool consensus_receive(ClusterNode *node, uint64_t peer, struct raft_message *message);

/* Adds a round to the leader's log, and sends it. */
MUST_USE Status consensus_submit(ClusterNode *node, RoundKind kind, Bytes body, Error *error);

/* Tells libraft what has been synced, and which rounds the log has let go of. */
void consensus_follow_log(ClusterNode *node);

/* Fails the node, as the leader's log is not a continuation of its own. */
void consensus_diverge(ClusterNode *node);

/* Saves the change of members at `index`, which is agreed. False if that failed. */
bool consensus_agree_members(ClusterNode *node, uint64_t index);

/* Both are false if memory ran out; the second also if the bytes are malformed. */
bool members_encode(const Membership *members, NodeFile *into);
bool members_decode(Bytes bytes, Membership *out);

/* ---- election.c ---- */

void election_tick(ClusterNode *node);
void election_receive(ClusterNode *node, Peer *peer, const PeerMessage *message);
void election_send(ClusterNode *node, const struct raft_message *message);
void election_hear_leader(ClusterNode *node, uint64_t leader);
void election_hear_term(ClusterNode *node, uint64_t peer, uint64_t term);

/* ---- replication.c ---- */

void replication_begin_term(ClusterNode *node);
void replication_send(ClusterNode *node, const struct raft_message *message);
void replication_receive(ClusterNode *node, Peer *peer, const PeerMessage *message);

/* Sends each follower what it lacks, as far as its connection takes it. */
void replication_push(ClusterNode *node);

/* Counts a sign of life as a follower's answer. */
void replication_hear_follower(ClusterNode *node, uint64_t peer);

uint64_t replication_matched_index(const ClusterNode *node, uint64_t peer);
bool replication_lacks_room(const ClusterNode *node); /* on so many nodes that no round can be agreed */

/* ---- replies.c ---- */

/* Gives up the tickets that are left. */
void replies_reset(ClusterNode *node);

/* Proposes the batch or, if only reads wait, asks the followers to confirm the term. */
MUST_USE Status replies_issue(ClusterNode *node, Error *error);
void replies_redeem(ClusterNode *node);
void replies_receive(ClusterNode *node, Peer *peer, const PeerMessage *message);
bool replies_are_all_sent(const ClusterNode *node);
uint64_t replies_waited_ms(const ClusterNode *node);

/* ---- peers.c ---- */

const Member *membership_find(const Membership *membership, uint64_t id);
bool membership_has_voter(const Membership *membership, uint64_t id);
size_t membership_majority(const Membership *membership);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define FOR_EACH_MEMBER(member, membership)                                                                  \
    for (const Member *member = (membership)->members; member < (membership)->members + (membership)->count; \
         member++)

#define FOR_EACH_PEER(peer, node)                                                                            \
    for (__typeof__(&(node)->peers[0]) peer = (node)->peers; peer < (node)->peers + PEERS_MAX; peer++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The first gives NULL for an unknown one, and the second makes a place for it. */
const Peer *peer_find(const ClusterNode *node, uint64_t id);
Peer *peer_of(ClusterNode *node, uint64_t id);

bool peer_is_reachable(const ClusterNode *node, const Peer *peer);

/* Whether its status is from after this node's last loss. Both take NULL. */
bool peer_is_fresh(const ClusterNode *node, const Peer *peer);

/* The reachable peer that says it leads, in the latest term; and the one with the latest log. Both are fresh,
 * or NULL. */
const Peer *peers_leader(const ClusterNode *node);
const Peer *peers_best(const ClusterNode *node);

/* Fills in the lineage. */
void peers_send(ClusterNode *node, uint64_t peer, PeerMessage *message);
void peers_handle_inbox(ClusterNode *node);

/* Sends this node's status when it is due, and tells the host of new peers. */
void peers_keep_in_touch(ClusterNode *node);

/* Makes all that the peers have said count as stale. */
void peers_renew_nonce(ClusterNode *node);
void peers_deinit(ClusterNode *node);

/* The members, and those who would be again if the last change of members were cut off. */
void node_list_possible_members(const ClusterNode *node, Membership *out);

uint64_t node_listed_hash(const ClusterNode *node);
bool node_wrote_last(const ClusterNode *node);
bool node_is_full(const ClusterNode *node);

/* ---- doubt.c ---- */

/* A node that has never had a file may be one whose directory was emptied. */
DoubtLevel node_doubt_level(const ClusterNode *node);

/* Whether a log with this last round has all that was agreed with this node's help. */
bool doubt_trusts(const ClusterNode *node, RoundPoint last);

/* Whether this node votes, and most voters have either lost their terms and votes or not been heard. */
bool doubt_fears_lost_majority(const ClusterNode *node);

#define LOST_MAJORITY_ADVICE                                                                                 \
    "most nodes have lost their logs, so answered commits may be gone; run `slotdb cluster recover` on the " \
    "node with the highest commit"

/* Whether so many nodes have lost their logs that only a recovery can bring a leader. */
bool doubt_needs_operator(const ClusterNode *node);

/* Ends the doubt once it can, and until then tells the operator. */
void doubt_review(ClusterNode *node);

/* The first voter among `members`, other than this node, that has not been heard since the loss; or 0. */
uint64_t doubt_unheard_voter(const ClusterNode *node, const Membership *members, uint64_t lineage);

/* ---- incarnation.c ---- */

uint64_t incarnation_latest(const ClusterNode *node, uint64_t id);

/* The end of a status. */
void incarnations_put(const ClusterNode *node, ByteBuffer *out);
void incarnations_hear(ClusterNode *node, Peer *peer, Bytes theirs);

/* Takes a new incarnation, once. Gives whether all the voters among `witnesses` have saved it. */
bool incarnation_renew(ClusterNode *node, const Membership *witnesses);

/* ---- joining.c ---- */

MUST_USE Status joining_open(ClusterNode *node, Error *error);

Status joining_refuse_directory(const ClusterNode *node, uint64_t owner, Error *error);

/* Between transactions: founds the cluster, or asks for a copy or takes it, if this node needs to. */
void joining_advance(ClusterNode *node);

/* Saves the file, and makes the store replicated from `file->base` on. */
MUST_USE Status joining_begin_rounds(ClusterNode *node, NodeFile *file, Error *error);

/* ---- mending.c ---- */

/* The node to copy for its sound history; NULL if there is none, or this is not the time. */
const Peer *mending_choose_donor(const ClusterNode *node);

/* For a damaged follower that reaches no sound database. Its own fills the gaps in the donor's. A result
 * other than NULL counts as a try. */
const Peer *mending_choose_damaged_donor(ClusterNode *node);

/* Once the copy is built: whether it may replace the database now. If that does not come to hold, this drops
 * the copy. */
bool mending_may_replace(ClusterNode *node);

/* ---- lineage.c ---- */

#define SUCCESSOR_FORMAT                                                                                     \
    "the cluster has been recovered, and goes on at node %" PRIu64                                           \
    "; start this node on an empty directory, and add it there"

uint64_t lineage_first(uint64_t random);
bool lineage_is_first(uint64_t lineage); /* and so not from a recovery */
uint64_t lineage_draw_successor(const ClusterNode *node);
void lineage_meet_other(ClusterNode *node, Peer *peer, uint64_t lineage);

/* The first leader of a lineage commits that lineage. Before that, reading fails with ERR_NOT_FOUND. */
MUST_USE Status lineage_begin(ClusterNode *node, Error *error);
MUST_USE Status lineage_read(ClusterNode *node, uint64_t *out, Error *error);

/* ---- members.c ---- */

/* Whether the leader no longer lists this node. The round of a removal need not reach its subject. */
bool node_is_removed(const ClusterNode *node);

void change_advance(ClusterNode *node);

/* ---- format_1.c ---- */

/* If the directory is a node's of format 1, takes over its vote and its rounds. */
MUST_USE Status format_1_take_over(ClusterNode *node, Error *error);

#endif
