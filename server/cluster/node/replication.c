/* Carries rounds from the leader's log to the followers'.
 *
 * libraft decides where two logs meet, what a follower keeps and what is agreed. But it counts rounds and not
 * bytes, and assumes that a follower never loses one. So the leader's messages are filled here: empty ones
 * until the logs are known to meet, and from then on whatever the follower's connection can take. */
#include "server/cluster/node/internal.h"

#include <sys/param.h>

enum { MESSAGE_BYTES = 256 << 10, BACKLOG_BYTES = 4 << 20, UNANSWERED_ROUNDS = 1024 };

/* ---- The leader ---- */

void replication_begin_term(ClusterNode *node) {
    FOR_EACH_PEER(peer, node) {
        peer->is_matched = peer->is_full = false;
        peer->confirmed_serial = 0;
    }
    node->tick_at_ms = node->now_ms + node->heartbeat_ms;
}

uint64_t replication_matched_index(const ClusterNode *node, uint64_t peer) {
    raft_index index = 0;
    return node->is_running && raft_match_index(&node->raft, peer, &index) == 0 ? index : 0;
}

bool replication_lacks_room(const ClusterNode *node) {
    size_t roomy = 0;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        roomy += member->votes && !(peer && peer->is_full);
    }
    return roomy < membership_majority(&node->members);
}

static bool is_backed_up(const ClusterNode *node, const Peer *peer) {
    return node->host->backlog && node->host->backlog(node->host, peer->id) >= BACKLOG_BYTES;
}

static void send_after(ClusterNode *node, const Peer *peer, uint64_t index, Bytes rounds) {
    uint64_t base = store_rounds(node->store).base.index;
    RoundPoint before = store_round_point(node->store, MAX(index, base));
    PeerMessage message = {
        MESSAGE_APPEND, .term = node->raft.current_term,
        .append = {before.index, round_tagged_term(before), node->agreed_index, before.index == base},
        .body = rounds};
    peers_send(node, peer->id, &message);
}

typedef struct {
    ByteBuffer *rounds;
    uint64_t last_index;
} Packing;

/* A change of members goes alone, since libraft files it under the index of a message's first new round. */
static bool pack(void *context, const Round *round) {
    Packing *packing = context;
    if (round->kind == ROUND_MEMBERS && packing->rounds->size > 0) return false;
    round_put(packing->rounds, round);
    packing->last_index = round->point.index;
    return round->kind != ROUND_MEMBERS && packing->rounds->size < MESSAGE_BYTES;
}

/* Gives whether it sent anything. */
static bool push(ClusterNode *node, Peer *peer) {
    RoundRange rounds = store_rounds(node->store);
    uint64_t last = MIN(rounds.last.index, replication_matched_index(node, peer->id) + UNANSWERED_ROUNDS);
    size_t sent_bytes = 0;
    if (peer->sent_index < rounds.base.index) peer->is_matched = false;
    while (peer->is_matched && peer->sent_index < last && sent_bytes < BACKLOG_BYTES &&
           !store_is_broken(node->store) && !is_backed_up(node, peer)) {
        Packing packing = {.rounds = &node->outgoing};
        Error error;
        byte_buffer_clear(&node->outgoing);
        if (store_read_rounds(node->store, peer->sent_index + 1, last, pack, &packing, &error) ||
            node->outgoing.failed)
            break;
        send_after(node, peer, peer->sent_index, byte_buffer_bytes(&node->outgoing));
        sent_bytes += node->outgoing.size;
        peer->sent_index = packing.last_index;
        if (peer->is_full) peer->is_matched = false; /* one try for each heartbeat */
    }
    byte_buffer_recycle(&node->outgoing);
    return sent_bytes > 0;
}

void replication_push(ClusterNode *node) {
    if (!node_is_raft_leader(node)) return;
    FOR_EACH_MEMBER(member, &node->members) {
        if (member->id != node->options.id && peer_of(node, member->id)->is_matched)
            (void)push(node, peer_of(node, member->id));
    }
}

void replication_send(ClusterNode *node, const struct raft_message *message) {
    Peer *peer = peer_of(node, message->server_id);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT) {
        const struct raft_append_entries_result *result = &message->append_entries_result;
        bool is_full = node->now_ms < node->full_until_ms;
        /* To an earlier term's leader libraft gives no index. */
        uint64_t last_index = peer->id == node->leader ? result->last_log_index : 0;
        peers_send(node, peer->id,
                   &(PeerMessage){MESSAGE_APPENDED, .term = result->term,
                                  .appended = {result->rejected, last_index, is_full}});
    } else if (!(peer->is_matched && push(node, peer)) && !is_backed_up(node, peer)) {
        uint64_t index = message->type == RAFT_APPEND_ENTRIES ? message->append_entries.prev_log_index : 0;
        send_after(node, peer, peer->is_matched ? peer->sent_index : index, (Bytes){0});
    }
}

static bool give_result(ClusterNode *node, uint64_t peer, uint64_t term, uint64_t rejected, uint64_t last) {
    struct raft_append_entries_result result = {.term = term, .rejected = rejected, .last_log_index = last};
    return consensus_receive(
        node, peer, &(struct raft_message){RAFT_APPEND_ENTRIES_RESULT, .append_entries_result = result});
}

void replication_hear_follower(ClusterNode *node, uint64_t peer) {
    if (node_is_raft_leader(node)) (void)give_result(node, peer, node->raft.current_term, 0, 0);
}

static void receive_rejection(ClusterNode *node, Peer *peer, uint64_t rejected, uint64_t last) {
    bool is_too_far_behind = rejected <= store_rounds(node->store).base.index;
    bool has_lost_rounds = last < replication_matched_index(node, peer->id);
    peer->is_matched = false;
    if (!is_too_far_behind && !has_lost_rounds) {
        (void)give_result(node, peer->id, node->raft.current_term, rejected, last);
        return;
    }
    /* libraft would ask again at once, or fail an assertion. */
    if (!is_too_far_behind) send_after(node, peer, last, (Bytes){0});
    replication_hear_follower(node, peer->id);
}

static void receive_result(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    uint64_t rejected = message->appended.rejected_index, last = message->appended.last_index;
    if (!node_is_raft_leader(node) || message->term < node->raft.current_term) return;
    if (message->term > node->raft.current_term) {
        (void)give_result(node, peer->id, message->term, 0, 0);
        return;
    }
    if (MAX(rejected, last) > store_rounds(node->store).last.index || (rejected && last >= rejected)) return;
    bool was_full = peer->is_full;
    peer->is_full = message->appended.is_full;
    if (rejected) {
        receive_rejection(node, peer, rejected, last);
        return;
    }
    /* A full follower's answer to the last try must not start the next. */
    if (!peer->is_matched && last > 0 && (!was_full || node->now_ms >= peer->retry_at_ms)) {
        peer->is_matched = true;
        peer->sent_index = last;
        peer->retry_at_ms = node->now_ms + node->heartbeat_ms;
    }
    peer->sent_index = MAX(peer->sent_index, last);
    (void)give_result(node, peer->id, message->term, 0, last);
}

/* ---- A follower ---- */

/* Leaves out the rounds that the base stands for. They were agreed, so the leader's are the same. */
static void start_at_base(ClusterNode *node, struct raft_append_entries *append, Bytes *rounds) {
    RoundPoint base = store_rounds(node->store).base;
    Round round;
    if (append->prev_log_index >= base.index) return;
    while (append->prev_log_index++ < base.index && round_take(rounds, &round)) continue;
    append->prev_log_index = base.index;
    append->prev_log_term = base.term;
}

/* Without room or memory for the rounds, the message is only a heartbeat. */
static void list_rounds(ClusterNode *node, struct raft_append_entries *append, Bytes rounds) {
    Round round;
    Error error;
    size_t count = 0;
    for (Bytes rest = rounds; round_take(&rest, &round);) count++;
    if (count == 0) return;
    if (store_reserve_rounds(node->store, count, rounds.size, &error)) {
        node->full_until_ms = node->now_ms + node->options.election_ms;
        node_complain(node, "this node falls behind, as it cannot log: %s", error.message);
        return;
    }
    node->full_until_ms = 0;
    append->entries = raft_calloc(count, sizeof *append->entries);
    while (append->entries && round_take(&rounds, &round))
        append->entries[append->n_entries++] =
            (struct raft_entry){.term = round.point.term,
                                .type = round.kind == ROUND_MEMBERS ? RAFT_CHANGE : RAFT_COMMAND,
                                .buf = {(void *)round.body.data, round.body.size},
                                .batch = append->entries};
}

static bool has_round(ClusterNode *node, uint64_t index, uint64_t term) {
    return index <= store_rounds(node->store).last.index &&
           store_round_point(node->store, index).term == term;
}

/* Raft takes rounds with equal indexes and terms for equal. But a majority on old directories uses terms
 * again, and so may disks that went back in time. */
static bool is_of_other_history(ClusterNode *node, RoundPoint before, Bytes rounds) {
    RoundRange own = store_rounds(node->store);
    Round round = {.point = before};
    for (uint64_t index = before.index; index <= own.last.index; index++) {
        if (index >= own.base.index) {
            RoundPoint point = store_round_point(node->store, index);
            if (point.term == round.point.term ? point.tag != round.point.tag : index <= own.agreed.index)
                return true;
        }
        if (!round_take(&rounds, &round)) break;
    }
    return false;
}

static void receive_rounds(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    RoundPoint before = round_point_of(message->append.index, message->append.tagged_term, 0);
    struct raft_append_entries append = {.term = message->term,
                                         .prev_log_index = before.index,
                                         .prev_log_term = before.term,
                                         .leader_commit = message->append.agreed_index};
    Bytes rounds = message->body;
    if (!append.prev_log_index || !append.prev_log_term ||
        (node_is_raft_leader(node) && message->term == node->raft.current_term))
        return;
    if (message->term >= node->raft.current_term) {
        if (is_of_other_history(node, before, rounds)) {
            consensus_diverge(node);
            return;
        }
        election_hear_leader(node, peer->id);
        start_at_base(node, &append, &rounds);
        bool meets = has_round(node, append.prev_log_index, append.prev_log_term);
        if (meets || message->append.is_oldest) node->is_behind = !meets;
        if (meets && before.index == store_rounds(node->store).last.index) node_note_fork(node, false);
        if (meets) list_rounds(node, &append, rounds);
    } else if (peer->id == node->leader) {
        return; /* the answer would pass for one to a message of this term */
    }
    node->arriving = rounds;
    node->arriving_index = append.prev_log_index + 1;
    (void)consensus_receive(node, peer->id,
                            &(struct raft_message){RAFT_APPEND_ENTRIES, .append_entries = append});
    node->arriving = (Bytes){0};
}

void replication_receive(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    (message->kind == MESSAGE_APPEND ? receive_rounds : receive_result)(node, peer, message);
}
