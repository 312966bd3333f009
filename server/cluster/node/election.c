/* Carries libraft's elections, and keeps a node out of them while it is not fit to vote or to lead. Each
 * election starts with a trial (Raft's pre-vote), which changes no term. */
#include "server/cluster/node/internal.h"

enum { VOTE_VERSION = 2 }; /* of libraft's messages; from this one on, a result says if it is a trial's */

static bool has_live_leader(const ClusterNode *node) {
    return node_is_raft_leader(node) ||
           (node->leader && node->now_ms < node->leader_heard_ms + node->options.election_ms);
}

/* A winner must be able to log its first round. */
static bool may_campaign(ClusterNode *node) {
    Error ignored;
    return node_file(node)->doubt.level == DOUBT_NONE && !store_reserve_rounds(node->store, 1, 0, &ignored);
}

void election_hear_leader(ClusterNode *node, uint64_t leader) {
    node->leader = leader;
    node->leader_heard_ms = node->now_ms;
    node->has_given_way = false;
    if (node->raft.state == RAFT_FOLLOWER) node->raft.election_timer_start = node->now_ms;
}

void cluster_node_lose_peer(ClusterNode *node, uint64_t peer) {
    struct raft *raft = &node->raft;
    if (peer_find(node, peer)) peer_of(node, peer)->heard_ms = 1;
    if (!node->is_running || peer != node->leader || node->leader_heard_ms == 0) return;
    /* If the leader is well after all, the other nodes turn the trial down. */
    node->leader_heard_ms = 0;
    raft->election_timer_start = node->now_ms - node->options.election_ms;
    engine_wake_in(node->engine, 0);
}

void election_tick(ClusterNode *node) {
    struct raft *raft = &node->raft;
    if (node->now_ms >= (raft->state == RAFT_LEADER ? node->tick_at_ms : raft_timeout(raft))) {
        node->tick_at_ms = node->now_ms + node->heartbeat_ms;
        node->has_given_way = false;
        bool has_failed = raft->state == RAFT_CANDIDATE;
        if (has_failed) {
            /* libraft would go on without trials, and raise the term each time. */
            raft->candidate_state.in_pre_vote = true;
            raft->candidate_state.disrupt_leader = false;
        }
        if (!consensus_step(node, &(struct raft_event){.type = RAFT_TIMEOUT})) return;
        /* There is no leader to wait for, only votes. */
        if (raft->state == RAFT_CANDIDATE) raft->election_timer_start -= node->options.election_ms / 2;
    }
    node_wake_at(node, raft->state == RAFT_LEADER ? node->tick_at_ms : raft_timeout(raft));
}

void election_send(ClusterNode *node, const struct raft_message *message) {
    PeerMessage out;
    if (message->type == RAFT_REQUEST_VOTE) {
        const struct raft_request_vote *ask = &message->request_vote;
        if (!may_campaign(node)) return;
        out = (PeerMessage){
            MESSAGE_ASK_VOTE, .term = ask->term,
            .ask_vote = {ask->last_log_index, ask->last_log_term, ask->pre_vote, ask->disrupt_leader}};
    } else if (message->type == RAFT_REQUEST_VOTE_RESULT) {
        const struct raft_request_vote_result *vote = &message->request_vote_result;
        out = (PeerMessage){MESSAGE_VOTE, .term = vote->term, .vote = {vote->vote_granted, vote->pre_vote}};
    } else {
        const struct raft_timeout_now *now = &message->timeout_now;
        out = (PeerMessage){MESSAGE_TAKE_OVER, .term = now->term,
                            .take_over = {now->last_log_index, now->last_log_term}};
    }
    peers_send(node, message->server_id, &out);
}

static void ask(ClusterNode *node, uint64_t peer, const PeerMessage *message) {
    /* libraft stays true to a leader until its own timeout, which may be twice as long as the candidate's. */
    struct raft_request_vote request = {.version = VOTE_VERSION,
                                        .term = message->term,
                                        .candidate_id = peer,
                                        .last_log_index = message->ask_vote.index,
                                        .last_log_term = message->ask_vote.term,
                                        .disrupt_leader =
                                            message->ask_vote.is_handover || !has_live_leader(node),
                                        .pre_vote = message->ask_vote.is_trial};
    (void)consensus_receive(node, peer, &(struct raft_message){RAFT_REQUEST_VOTE, .request_vote = request});
}

/* The answer to a trial does not tell the voter's term. So the node with the best log could fail its trials
 * for ever, for a term that is too low. A request that no node would grant raises it. */
void election_hear_term(ClusterNode *node, uint64_t peer, uint64_t term) {
    if (node->is_running && term > node->raft.current_term && !has_live_leader(node))
        ask(node, peer, &(PeerMessage){.term = term});
}

static void receive_request(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    RoundPoint theirs = {message->ask_vote.index, message->ask_vote.term, 0, 0},
               own = store_rounds(node->store).last;
    if (!doubt_trusts(node, theirs)) return;
    /* Two trials at once would both succeed, and then split the votes. */
    if (message->ask_vote.is_trial && node->raft.state == RAFT_CANDIDATE &&
        message->term > node->raft.current_term && membership_has_voter(&node->members, peer->id) &&
        (round_is_behind(own, theirs) || (!round_is_behind(theirs, own) && peer->id < node->options.id)))
        node->has_given_way = true;
    ask(node, peer->id, message);
}

static void receive_vote(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    const struct raft *raft = &node->raft;
    bool is_trial = message->vote.is_trial;
    /* libraft takes the term of a late answer to a trial for one that has begun. */
    if (raft->state != RAFT_CANDIDATE || raft->candidate_state.in_pre_vote != is_trial ||
        (is_trial && (node->has_given_way || message->term != raft->current_term + 1)) ||
        !membership_has_voter(&node->members, peer->id) || !may_campaign(node))
        return;
    struct raft_request_vote_result result = {.version = VOTE_VERSION,
                                              .term = message->term,
                                              .vote_granted = message->vote.is_granted,
                                              .pre_vote = is_trial};
    (void)consensus_receive(node, peer->id,
                            &(struct raft_message){RAFT_REQUEST_VOTE_RESULT, .request_vote_result = result});
}

void election_receive(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    if (message->kind == MESSAGE_ASK_VOTE) {
        receive_request(node, peer, message);
    } else if (message->kind == MESSAGE_VOTE) {
        receive_vote(node, peer, message);
    } else if (may_campaign(node)) {
        struct raft_timeout_now now = {0, message->term, message->take_over.index, message->take_over.term};
        (void)consensus_receive(node, peer->id, &(struct raft_message){RAFT_TIMEOUT_NOW, .timeout_now = now});
    }
}
