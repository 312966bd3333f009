/* Frames in and out, and the status that nodes keep telling each other. */
#include "server/cluster/node/internal.h"

#include <sys/param.h>
#include <xxhash.h>

enum {
    PIECE_BYTES = NODE_FRAME_MAX / 2,
    MESSAGE_MAX_BYTES = COMMIT_SIZE_MAX,
    HEARTBEATS_PER_STATUS = 3,
    SHORT_DISK_BYTES = 1 << 20,
};

const Member *membership_find(const Membership *membership, uint64_t id) {
    FOR_EACH_MEMBER(member, membership) if (member->id == id) return member;
    return NULL;
}

bool membership_has_voter(const Membership *membership, uint64_t id) {
    const Member *member = membership_find(membership, id);
    return member && member->votes;
}

size_t membership_majority(const Membership *membership) {
    size_t voters = 0;
    FOR_EACH_MEMBER(member, membership) voters += member->votes;
    return voters / 2 + 1;
}

static void add_member(Membership *into, const Member *member) {
    const Member *known = membership_find(into, member->id);
    if (known)
        into->members[known - into->members].votes |= member->votes;
    else if (into->count < MAX_NODES)
        into->members[into->count++] = *member;
}

static void add_members(Membership *into, const Membership *more) {
    FOR_EACH_MEMBER(member, more) add_member(into, member);
}

/* ---- The table of peers ---- */

const Peer *peer_find(const ClusterNode *node, uint64_t id) {
    for (const Peer *peer = node->peers; peer < node->peers + PEERS_MAX && peer->id; peer++)
        if (peer->id == id) return peer;
    return NULL;
}

Peer *peer_of(ClusterNode *node, uint64_t id) {
    Peer *stalest = NULL;
    const Peer *known = peer_find(node, id);
    if (known) return &node->peers[known - node->peers];
    FOR_EACH_PEER(peer, node) {
        if (!membership_find(&node->members, peer->id) && (!stalest || peer->heard_ms < stalest->heard_ms))
            stalest = peer;
    }
    assert(stalest); /* there are more places than members */
    byte_buffer_deinit(&stalest->pieces);
    *stalest = (Peer){.id = id, .heard_ms = 1};
    return stalest;
}

bool peer_is_reachable(const ClusterNode *node, const Peer *peer) {
    return peer && peer->status.role && node->now_ms < peer->heard_ms + 2 * node->options.election_ms;
}

bool peer_is_fresh(const ClusterNode *node, const Peer *peer) {
    return peer && peer->status.role && peer->status.echo == node->nonce;
}

const Peer *peers_leader(const ClusterNode *node) {
    const Peer *leader = NULL;
    FOR_EACH_PEER(peer, node) {
        if (peer_is_fresh(node, peer) && peer_is_reachable(node, peer) && peer->status.is_elected &&
            (!leader || peer->term > leader->term))
            leader = peer;
    }
    return leader;
}

const Peer *peers_best(const ClusterNode *node) {
    const Peer *best = NULL;
    FOR_EACH_PEER(peer, node) {
        if (!peer_is_fresh(node, peer) || !peer->status.has_database) continue;
        if (!best || round_is_behind(best->status.last, peer->status.last)) best = peer;
    }
    return best;
}

void peers_renew_nonce(ClusterNode *node) {
    node->nonce = node_random(node) | 1;
    node->status_at_ms = 0;
}

void peers_deinit(ClusterNode *node) {
    FOR_EACH_PEER(peer, node) byte_buffer_deinit(&peer->pieces);
    byte_buffer_deinit(&node->inbox);
    byte_buffer_deinit(&node->outgoing);
}

/* ---- Sending ---- */

/* In pieces, so that the receiver sees progress while a large round arrives. The first has just the head. */
static void send_in_pieces(ClusterNode *node, uint64_t peer, const PeerMessage *message, Bytes head) {
    PeerMessage piece = {MESSAGE_PIECE, .term = message->term,
                         .piece = {++node->piece_serial, 0, head.size + message->body.size}, .body = head};
    for (Bytes rest = message->body; piece.body.size > 0; rest = bytes_after(rest, piece.body.size)) {
        char piece_head[MESSAGE_HEAD_MAX];
        piece.lineage = message->lineage;
        piece.incarnation = message->incarnation;
        node->host->send(node->host, peer, (Bytes){piece_head, message_encode_head(&piece, piece_head)},
                         piece.body);
        piece.piece.offset += piece.body.size;
        piece.body = (Bytes){rest.data, MIN(rest.size, PIECE_BYTES)};
    }
}

void peers_send(ClusterNode *node, uint64_t peer, PeerMessage *message) {
    char bytes[MESSAGE_HEAD_MAX];
    message->lineage = cluster_node_lineage(node);
    message->incarnation = node_file(node)->incarnation;
    Bytes head = {bytes, message_encode_head(message, bytes)};
    if (message->body.size > PIECE_BYTES)
        send_in_pieces(node, peer, message, head);
    else
        node->host->send(node->host, peer, head, message->body);
}

/* ---- Status ---- */

uint64_t node_listed_hash(const ClusterNode *node) {
    uint64_t hash = 0;
    FOR_EACH_MEMBER(member, &node->options.listed) {
        hash = XXH3_64bits_withSeed(member->address, strlen(member->address), hash + member->id);
    }
    return hash;
}

bool node_wrote_last(const ClusterNode *node) {
    const NodeFile *file = node_file(node);
    return file->led_term && file->led_term == store_rounds(node->store).last.term &&
           file->doubt.level < DOUBT_LOST;
}

bool node_is_full(const ClusterNode *node) {
    SpaceStats space = store_space_stats(node->store);
    return node->now_ms < node->full_until_ms ||
           (space.disk_free_bytes < SHORT_DISK_BYTES && space.room_bytes == 0);
}

static void review_room(ClusterNode *node) {
    size_t roomy = 0;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        roomy += member->votes && !(peer_is_reachable(node, peer) && peer->status.is_full);
    }
    store_note_full_peers(node->store, roomy < membership_majority(&node->members));
    /* Until a sweep, the room that is left is only an estimate, and what was deleted gives none. */
    if (!node_runs_ahead(node) && node->now_ms >= node->sweep_at_ms && node_is_full(node)) {
        node->sweep_at_ms = node->now_ms + node->options.election_ms;
        (void)store_sweep_request(node->store);
    }
}

void node_list_possible_members(const ClusterNode *node, Membership *out) {
    const NodeFile *file = node_file(node);
    Membership agreed;
    *out = node->members;
    if (members_decode((Bytes){file->members, file->members_size}, &agreed)) add_members(out, &agreed);
}

static void send_status(ClusterNode *node, const Membership *members) {
    const NodeFile *file = node_file(node);
    RoundRange rounds = store_rounds(node->store);
    ByteBuffer *body = &node->outgoing;
    byte_buffer_clear(body);
    text_put(body, bytes_of(node->options.client_address));
    membership_put(body, members);
    incarnations_put(node, body);
    PeerMessage message = {MESSAGE_STATUS, .term = file->term,
                           .status = {.role = node_role(node),
                                      .nonce = node->nonce,
                                      .last = rounds.last,
                                      .commit = rounds.agreed.commit,
                                      .doubt_level = node_doubt_level(node),
                                      .listed_hash = node_listed_hash(node),
                                      .is_elected = node->phase != PHASE_FOLLOWING,
                                      .has_database = store_is_replicated(node->store) &&
                                                      file->members_size > 0 && !node->successor,
                                      .has_old_database = node->has_old_database,
                                      .is_damaged = store_has_met_damage(node->store),
                                      .has_damaged_history = node_has_damaged_history(node),
                                      .is_full = node_is_full(node)},
                           .body = byte_buffer_bytes(body)};
    FOR_EACH_PEER(peer, node) {
        if (!peer->id || body->failed) continue;
        if (!membership_find(&node->told_peers, peer->id) && !peer_is_reachable(node, peer) &&
            node->now_ms >= peer->foreign_until_ms)
            continue;
        message.status.echo = peer->status.nonce;
        message.status.is_cofounder = peer->status.role && peer->founding_nonce == peer->status.nonce;
        peers_send(node, peer->id, &message);
    }
}

static bool memberships_are_equal(const Membership *one, const Membership *other) {
    FOR_EACH_MEMBER(member, one) {
        const Member *same = membership_find(other, member->id);
        if (!same || strcmp(same->address, member->address) != 0) return false;
    }
    return one->count == other->count;
}

static void tell_host(ClusterNode *node, const Membership *members) {
    Membership peers = *members;
    const Peer *best = peers_best(node);
    if (node->change.step != STEP_OVER && node->change.kind == CHANGE_ADD)
        add_member(&peers, &node->change.subject);
    if (best && node_doubt_level(node) != DOUBT_NONE) add_members(&peers, &best->members);
    if (!node->is_running || !membership_find(members, node->options.id))
        add_members(&peers, &node->options.listed);
    if (memberships_are_equal(&peers, &node->told_peers)) return;
    node->told_peers = peers;
    node->host->set_peers(node->host, &node->told_peers);
    FOR_EACH_MEMBER(member, &peers) if (member->id != node->options.id) peer_of(node, member->id);
}

static void keep_rounds_for_peers(ClusterNode *node) {
    uint64_t checkpoint = store_stats(node->store).checkpoint;
    bool keeps = false;
    FOR_EACH_PEER(peer, node) {
        peer->needs_rounds =
            peer_is_reachable(node, peer) &&
            (peer->status.role < NODE_FOLLOWER || (peer->needs_rounds && peer->status.commit < checkpoint));
        keeps |= peer->needs_rounds;
    }
    store_keep_rounds(node->store, keeps);
}

void peers_keep_in_touch(ClusterNode *node) {
    NodeRole role = node_role(node);
    if (node->now_ms < node->status_at_ms && role == node->told_role) return;
    bool is_waiting = role == NODE_JOINING || node_doubt_level(node) != DOUBT_NONE;
    Membership members;
    node_list_possible_members(node, &members);
    tell_host(node, &members);
    send_status(node, &members);
    node->told_role = role;
    node->status_at_ms = node->now_ms + node->heartbeat_ms * (is_waiting ? 1 : HEARTBEATS_PER_STATUS);
    keep_rounds_for_peers(node);
    review_room(node);
}

static bool is_outdated(const ClusterNode *node, const Peer *peer, const PeerMessage *message) {
    return message->kind != MESSAGE_PULSE && message->incarnation < incarnation_latest(node, peer->id);
}

static void receive_status(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    Bytes rest = message->body;
    bool is_new = peer->status.nonce != message->status.nonce;
    if (message->status.role == 0 || message->status.role > NODE_LEADER ||
        !address_take(&rest, peer->client_address) || !membership_take(&rest, &peer->members))
        return;
    peer->status = message->status;
    peer->lineage = message->lineage;
    peer->term = message->term;
    incarnations_hear(node, peer, rest);
    if (is_outdated(node, peer, message)) {
        peer->status.is_elected = false;
        /* A majority may have gone on from old directories, and too far for the logs to be compared. */
        if (peer->status.doubt_level != DOUBT_FORGOT &&
            peer->status.commit > store_durable_commit(node->store) && store_is_replicated(node->store))
            node_note_fork(node, true);
    }
    node->is_cofounder |= peer->status.is_cofounder && peer_is_fresh(node, peer);
    if (is_new) node->status_at_ms = 0;
    if (message->lineage && membership_has_voter(&node->members, peer->id))
        election_hear_term(node, peer->id, message->term);
}

/* Until there is a cluster, an empty node has lost nothing. */
static bool knows_of_cluster(const ClusterNode *node) {
    FOR_EACH_PEER(peer, node) if (peer->lineage) return true;
    return node_file(node)->doubt.level != DOUBT_NONE || node_file(node)->id;
}

NodeStatus cluster_node_status(const ClusterNode *node, uint64_t id) {
    const Peer *peer = peer_find(node, id);
    NodeStatus status = {0};
    if (id == node->options.id) {
        status =
            (NodeStatus){.role = node_role(node),
                         .term = node_file(node)->term,
                         .commit = store_durable_commit(node->store),
                         .is_in_doubt = node_doubt_level(node) != DOUBT_NONE && knows_of_cluster(node),
                         .is_full = node_is_full(node),
                         .is_damaged = store_has_met_damage(node->store) || node_has_damaged_history(node)};
        memcpy(status.client_address, node->options.client_address, NODE_ADDRESS_SIZE);
    } else if (peer && node->now_ms < peer->foreign_until_ms) {
        status.kinship = peer->kinship;
    } else if (peer_is_reachable(node, peer)) {
        status = (NodeStatus){.role = (NodeRole)peer->status.role,
                              .term = peer->term,
                              .commit = peer->status.commit,
                              .is_in_doubt = peer->status.doubt_level != DOUBT_NONE && knows_of_cluster(node),
                              .is_full = peer->status.is_full,
                              .is_damaged = peer->status.is_damaged || peer->status.has_damaged_history};
        memcpy(status.client_address, peer->client_address, NODE_ADDRESS_SIZE);
    }
    return status;
}

/* ---- Receiving ---- */

void cluster_node_receive(ClusterNode *node, uint64_t peer, Bytes frame) {
    if (peer == 0 || peer == node->options.id || !byte_buffer_reserve(&node->inbox, 16 + frame.size)) return;
    number_put(&node->inbox, peer);
    text_put(&node->inbox, frame);
}

static void hear_of_life(ClusterNode *node, const Peer *peer, uint64_t term, bool leads) {
    if (term != node->raft.current_term) return;
    if (leads && peer->id == node->leader) election_hear_leader(node, peer->id);
    if (!leads) replication_hear_follower(node, peer->id);
}

/* True once the message is whole. */
static bool receive_piece(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    ByteBuffer *pieces = &peer->pieces;
    hear_of_life(node, peer, message->term, true);
    if (node->now_ms >= peer->pulse_at_ms) {
        peer->pulse_at_ms = node->now_ms + node->heartbeat_ms;
        peers_send(node, peer->id, &(PeerMessage){MESSAGE_PULSE, .term = node->raft.current_term});
    }
    if (message->piece.offset == 0 && message->piece.size <= MESSAGE_MAX_BYTES) {
        byte_buffer_clear(pieces);
        peer->piece_serial = byte_buffer_reserve(pieces, message->piece.size) ? message->piece.serial : 0;
    }
    return message->piece.serial == peer->piece_serial && message->piece.offset == pieces->size &&
           byte_buffer_append(pieces, message->body.data, message->body.size) &&
           pieces->size == message->piece.size;
}

static void dispatch(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    PeerMessage whole;
    switch (message->kind) {
    case MESSAGE_PULSE: hear_of_life(node, peer, message->term, message->pulse.leads); break;
    case MESSAGE_PIECE:
        if (!receive_piece(node, peer, message)) break;
        if (message_decode(byte_buffer_bytes(&peer->pieces), &whole) && whole.kind == MESSAGE_APPEND)
            replication_receive(node, peer, &whole);
        byte_buffer_deinit(&peer->pieces);
        break;
    case MESSAGE_APPEND:
    case MESSAGE_APPENDED: replication_receive(node, peer, message); break;
    case MESSAGE_ASK_CONFIRM:
    case MESSAGE_CONFIRM: replies_receive(node, peer, message); break;
    default: election_receive(node, peer, message);
    }
}

static void handle(ClusterNode *node, uint64_t id, Bytes frame) {
    uint64_t lineage = cluster_node_lineage(node);
    PeerMessage message;
    if (!message_decode(frame, &message)) {
        node_complain(node, "node %" PRIu64 " has sent a malformed message", id);
    } else if (lineage && message.lineage && message.lineage != lineage) {
        lineage_meet_other(node, peer_of(node, id), message.lineage);
    } else {
        Peer *peer = peer_of(node, id);
        peer->heard_ms = node->now_ms;
        peer->foreign_until_ms = 0;
        if (message.kind == MESSAGE_STATUS)
            receive_status(node, peer, &message);
        else if (node->is_running && message.lineage && !is_outdated(node, peer, &message))
            dispatch(node, peer, &message);
    }
}

void peers_handle_inbox(ClusterNode *node) {
    Bytes rest = byte_buffer_bytes(&node->inbox), frame;
    for (uint64_t id; number_take(&rest, &id) && text_take(&rest, &frame);)
        if (!store_is_broken(node->store) && !node->failure.status) handle(node, id, frame);
    byte_buffer_recycle(&node->inbox);
}
