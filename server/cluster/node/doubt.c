/* Raft counts on a node to keep what it has acknowledged: its vote is what stops a candidate that lacks it. A
 * node that may have lost rounds is *in doubt*. It follows a leader as usual, but does not stand for
 * election, and votes only for a log that it trusts. The doubt ends once it trusts its own.
 *
 * A node that may have lost its term and its vote too takes no part at all, until every voter has told it a
 * term.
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

/* The latest log that this node knows of, its own included. */
typedef struct {
    RoundPoint last;
    Membership members;
} BestLog;

static void find_best(const ClusterNode *node, BestLog *out) {
    const Peer *peer = peers_best(node);
    out->last = store_rounds(node->store).last;
    if (peer && !round_is_behind(peer->status.last, out->last))
        *out = (BestLog){peer->status.last, peer->members};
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
    if (doubt_covers_vote(node_doubt_level(node))) return false;
    /* A later leader had all that was agreed before it, and so has whoever has one of its rounds. */
    if (last.term > doubt->term) return true;
    if (doubt->end.index && !round_is_behind(last, doubt->end)) return true;
    const Peer *leader = peers_leader(node);
    if (leader && leader->term >= doubt->term && !round_is_behind(last, leader->status.last)) return true;
    /* What was agreed is on a majority. So the best of all logs has it, unless a majority has lost rounds.
     */
    BestLog best;
    find_best(node, &best);
    return !doubt_unheard_voter(node, &best.members, file->lineage) && !round_is_behind(last, best.last) &&
           !majority_has_lost(node, &best.members);
}

bool doubt_fears_lost_majority(const ClusterNode *node) {
    BestLog best;
    find_best(node, &best);
    size_t count = 0;
    FOR_EACH_MEMBER(member, &best.members) {
        const Peer *peer = peer_find(node, member->id);
        count +=
            member->votes && (member->id == node->options.id
                                  ? node_doubt_level(node) == DOUBT_FORGOT
                                  : !peer_is_fresh(node, peer) || peer->status.doubt_level == DOUBT_FORGOT);
    }
    return membership_has_voter(&best.members, node->options.id) &&
           count >= membership_majority(&best.members);
}

/* Each term in which this node voted or acknowledged is known to some voter, unless a majority forgot. Those
 * may have had a term to themselves, so even a node that still leads may lack what they answered. */
static void recall_term(ClusterNode *node) {
    const Peer *leader = peers_leader(node);
    BestLog best;
    find_best(node, &best);
    bool is_newcomer = leader && !membership_has_voter(&leader->members, node->options.id);
    if (!is_newcomer && (doubt_unheard_voter(node, &best.members, node_file(node)->lineage) ||
                         doubt_fears_lost_majority(node)))
        return;
    if (!incarnation_renew(node, is_newcomer ? &(Membership){0} : &best.members)) return;
    NodeFile file = *node_file(node);
    FOR_EACH_PEER(peer, node) {
        if (peer_is_fresh(node, peer) && peer->lineage == file.lineage)
            file.term = MAX(file.term, peer->term);
    }
    file.vote = node->options.id; /* it may have voted in this term, so it votes for no other */
    /* A copy need not lack anything, so it does not count towards a majority that has lost its logs. */
    file.doubt =
        (Doubt){.level = file.doubt.level == DOUBT_COPIED ? DOUBT_TORN : DOUBT_LOST, .term = file.term};
    if (!node_save(node, &file)) return;
    node->has_new_incarnation = false;
    engine_wake_in(node->engine, 0);
}

bool doubt_needs_operator(const ClusterNode *node) {
    BestLog best;
    find_best(node, &best);
    return best.last.index > 0 && majority_has_lost(node, &best.members);
}

static void tell_operator(ClusterNode *node) {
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
        node_complain(node, LOST_MAJORITY_ADVICE);
}

void doubt_review(ClusterNode *node) {
    DoubtLevel level = node_doubt_level(node);
    if (node->successor) {
        node_complain(node, SUCCESSOR_FORMAT, node->successor);
        return;
    }
    if (level == DOUBT_NONE) node->doubted_ms = 0;
    if (level == DOUBT_NONE && node->is_running && !node->leader && !node_is_raft_leader(node) &&
        node->now_ms >= node->opened_ms + QUIET_ELECTIONS * node->options.election_ms &&
        doubt_needs_operator(node))
        node_complain(node, LOST_MAJORITY_ADVICE);
    if (level == DOUBT_NONE || !store_is_replicated(node->store) || node_file(node)->members_size == 0)
        return;
    if (!node->doubted_ms) node->doubted_ms = node->now_ms;
    RoundRange rounds = store_rounds(node->store);
    if (doubt_covers_vote(level)) {
        recall_term(node);
    } else if (doubt_trusts(node, store_round_point(node->store, rounds.synced_index))) {
        NodeFile file = *node_file(node);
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
