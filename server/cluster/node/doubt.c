/* Raft counts on a node to keep what it has acknowledged: its vote is what stops a candidate that lacks it. A
 * node that may have lost rounds is *in doubt*. It follows a leader as usual, but does not stand for
 * election, and votes only for a log that it trusts. The doubt ends once it trusts its own.
 *
 * A node that has lost its term and its vote too takes no part at all, until every voter has told it a term.
 */
#include "server/cluster/node/internal.h"

#include <sys/param.h>

enum { QUIET_ELECTIONS = 4 };

DoubtLevel node_doubt_level(const ClusterNode *node) {
    return node_file(node)->id ? (DoubtLevel)node_file(node)->doubt.level : DOUBT_FORGOT;
}

uint64_t doubt_unheard_voter(const ClusterNode *node, const Membership *members, uint64_t lineage) {
    FOR_EACH_MEMBER(member, members) {
        const Peer *peer = peer_find(node, member->id);
        if (member->votes && member->id != node->options.id &&
            (!peer_is_fresh(node, peer) || (peer->lineage && peer->lineage != lineage)))
            return member->id;
    }
    return 0;
}

/* After a stall, what arrives may be old news. */
void doubt_see_peer_leave(ClusterNode *node, Peer *peer) {
    uint64_t election_ms = node->options.election_ms;
    bool is_up_to_date =
        engine_read_clock(node->engine) - node->clock_ns < (int64_t)election_ms * NS_PER_MS &&
        node->now_ms >= node->stalled_ms + election_ms;
    if (node_is_raft_leader(node) && is_up_to_date && node->now_ms < peer->heard_ms + election_ms &&
        peer->term <= node->raft.current_term)
        peer->left_ms = node->now_ms;
}

bool doubt_is_witness(const ClusterNode *node) {
    size_t count = 0;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        count += member->votes && peer && peer->left_ms;
    }
    return count >= membership_majority(&node->members) && node_wrote_last(node);
}

/* The latest log that this node knows of, its own included. */
typedef struct {
    RoundPoint last;
    Membership members;
    bool is_witness;
} BestLog;

static void find_best(const ClusterNode *node, BestLog *out) {
    const Peer *peer = peers_best(node);
    out->last = store_rounds(node->store).last;
    out->is_witness = doubt_is_witness(node);
    if (peer && !round_is_behind(peer->status.last, out->last))
        *out = (BestLog){peer->status.last, peer->members, peer->status.is_witness};
    else
        node_list_possible_members(node, &out->members);
}

static bool majority_has_lost(const ClusterNode *node, const Membership *members) {
    size_t count = 0;
    FOR_EACH_MEMBER(member, members) {
        const Peer *peer = peer_find(node, member->id);
        uint64_t level = member->id == node->options.id ? node_doubt_level(node)
                         : peer                         ? peer->status.doubt_level
                                                        : 0;
        count += member->votes && level >= DOUBT_LOST;
    }
    return count >= membership_majority(members);
}

bool doubt_trusts(const ClusterNode *node, RoundPoint last) {
    const NodeFile *file = node_file(node);
    const Doubt *doubt = &file->doubt;
    if (node_doubt_level(node) == DOUBT_NONE) return true;
    if (node_doubt_level(node) == DOUBT_FORGOT) return false;
    /* A later leader had all that was agreed before it, and so has whoever has one of its rounds. */
    if (last.term > doubt->term) return true;
    if (doubt->end.index && !round_is_behind(last, doubt->end)) return true;
    const Peer *leader = peers_leader(node);
    if (leader && leader->term >= doubt->term && !round_is_behind(last, leader->status.last)) return true;
    /* What was agreed is on a majority. So the best of all logs has it, unless a majority has lost rounds.
     * Then it takes a witness. */
    BestLog best;
    find_best(node, &best);
    return !doubt_unheard_voter(node, &best.members, file->lineage) && !round_is_behind(last, best.last) &&
           (best.is_witness || !majority_has_lost(node, &best.members));
}

/* Each term in which this node voted or acknowledged is known to some voter. */
static void recall_term(ClusterNode *node) {
    const Peer *leader = peers_leader(node);
    NodeFile file = *node_file(node);
    BestLog best;
    find_best(node, &best);
    bool is_newcomer = leader && !membership_has_voter(&leader->members, node->options.id);
    if (!is_newcomer && doubt_unheard_voter(node, &best.members, file.lineage)) return;
    FOR_EACH_PEER(peer, node) {
        if (peer_is_fresh(node, peer) && peer->lineage == file.lineage)
            file.term = MAX(file.term, peer->term);
    }
    file.vote = node->options.id; /* it may have voted in this term, so it votes for no other */
    file.doubt = (Doubt){.level = DOUBT_LOST, .term = file.term};
    if (node_save(node, &file)) engine_wake_in(node->engine, 0);
}

bool doubt_needs_operator(const ClusterNode *node) {
    BestLog best;
    find_best(node, &best);
    return !best.is_witness && best.last.index > 0 && majority_has_lost(node, &best.members);
}

static void tell_operator(ClusterNode *node) {
    if (node->successor) {
        node_complain(node, SUCCESSOR_FORMAT, node->successor);
        return;
    }
    BestLog best;
    find_best(node, &best);
    uint64_t unheard = doubt_unheard_voter(node, &best.members, node_file(node)->lineage);
    if (unheard)
        node_complain(
            node,
            "this node may lack commits that it had acknowledged, and waits for a leader or for node "
            "%" PRIu64 "; if that node is gone for good, remove it, or with no leader run `slotdb "
            "cluster recover`",
            unheard);
    else if (doubt_needs_operator(node))
        node_complain(node, "most nodes have lost their logs, so answered commits may be gone; run `slotdb "
                            "cluster recover` on the node with the highest commit");
}

static void tell_of_lost_majority(ClusterNode *node) {
    const Peer *best = peers_best(node);
    if (best && best->status.is_witness && majority_has_lost(node, &best->members))
        engine_log(node->engine,
                   "cluster: most nodes have lost their logs, and go on from that of node %" PRIu64
                   ", which led when they stopped; if they ran without it since, those commits are lost",
                   best->id);
}

void doubt_review(ClusterNode *node) {
    DoubtLevel level = node_doubt_level(node);
    if (level == DOUBT_NONE) node->doubted_ms = 0;
    if (level == DOUBT_NONE || !store_is_replicated(node->store) || node_file(node)->members_size == 0)
        return;
    if (!node->doubted_ms) node->doubted_ms = node->now_ms;
    RoundRange rounds = store_rounds(node->store);
    if (level == DOUBT_FORGOT) {
        recall_term(node);
    } else if (doubt_trusts(node, store_round_point(node->store, rounds.synced_index))) {
        NodeFile file = *node_file(node);
        tell_of_lost_majority(node);
        file.doubt = (Doubt){0};
        if (!node_save(node, &file)) return;
        store_drop_set_aside(node->store);
        node->status_at_ms = 0;
        if (node->has_told_doubt) engine_log(node->engine, "cluster: this node is whole again");
        node->has_told_doubt = false;
        return;
    }
    if (node->now_ms >= node->doubted_ms + QUIET_ELECTIONS * node->options.election_ms) tell_operator(node);
}
