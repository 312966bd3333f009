/* The leader runs transactions before they are agreed, so each reply waits for the next ticket.
 *
 * If there are commits, the ticket is their round. If there are none, it is a confirmation: a majority says,
 * after the reads have run, that the leader's term is still theirs (Raft's ReadIndex). That writes nothing,
 * and trusts no clock. Tickets are redeemed in order, so a read also waits for the commits that it saw. */
#include "server/cluster/node/internal.h"

/* A confirmation is first asked of just enough followers, and after this long of all. */
enum { ASK_ALL_MS = 3 };

static void number_next_ticket(ClusterNode *node) {
    node->engine->outboxes.round = node->issued + 1;
    node->engine->outboxes.round_is_awaited = false;
}

void replies_reset(ClusterNode *node) {
    byte_buffer_deinit(&node->batch);
    /* What came too late for the last ticket has been failed as well. */
    node->engine->outboxes.durable = node->redeemed = ++node->issued;
    number_next_ticket(node);
    if (!node_runs_ahead(node)) node->engine->outboxes.round = node->redeemed;
}

static void ask(ClusterNode *node, uint64_t peer) {
    peers_send(node, peer,
               &(PeerMessage){MESSAGE_ASK_CONFIRM, .term = node->led_term, .confirm = {node->serial}});
}

static bool has_confirmed(const ClusterNode *node, uint64_t id, uint64_t serial) {
    const Peer *peer = peer_find(node, id);
    return id == node->options.id || (peer && peer->confirmed_serial >= serial);
}

static size_t count_confirmations(const ClusterNode *node, uint64_t serial) {
    size_t count = 0;
    FOR_EACH_MEMBER(member, &node->members) count += member->votes && has_confirmed(node, member->id, serial);
    return count;
}

static void ask_the_rest(ClusterNode *node) {
    FOR_EACH_MEMBER(member, &node->members) {
        if (member->votes && !has_confirmed(node, member->id, node->serial)) ask(node, member->id);
    }
}

/* Asks those who gave the last confirmation. */
static void ask_enough(ClusterNode *node) {
    size_t wanted = membership_majority(&node->members), asked = 0;
    node->serial++;
    node->ask_all_at_ms = node->now_ms + ASK_ALL_MS;
    node->stats.confirmations++;
    if (!node->confirmed_serial || count_confirmations(node, node->confirmed_serial) < wanted) {
        ask_the_rest(node);
        return;
    }
    asked += membership_has_voter(&node->members, node->options.id);
    FOR_EACH_MEMBER(member, &node->members) {
        if (asked == wanted || !member->votes || member->id == node->options.id ||
            !has_confirmed(node, member->id, node->confirmed_serial))
            continue;
        ask(node, member->id);
        asked++;
    }
}

Status replies_issue(ClusterNode *node, Error *error) {
    bool has_commits = node->batch.size > 0;
    if ((has_commits || node->engine->outboxes.round_is_awaited) &&
        node->issued - node->redeemed < TICKETS_MAX) {
        if (!has_commits)
            ask_enough(node);
        else if (consensus_submit(node, ROUND_COMMITS, byte_buffer_bytes(&node->batch), error))
            return error->status;
        node->tickets[++node->issued % TICKETS_MAX] =
            (Ticket){store_rounds(node->store).last.index, has_commits ? 0 : node->serial, node->now_ms};
        byte_buffer_recycle(&node->batch);
        number_next_ticket(node);
    }
    if (count_confirmations(node, node->serial) >= membership_majority(&node->members) ||
        node->issued == node->redeemed || node->confirmed_serial == node->serial)
        return STATUS_OK;
    if (node->now_ms >= node->ask_all_at_ms) {
        ask_the_rest(node);
        node->ask_all_at_ms = node->now_ms + node->heartbeat_ms;
    }
    node_wake_at(node, node->ask_all_at_ms);
    return STATUS_OK;
}

void replies_redeem(ClusterNode *node) {
    uint64_t agreed_index = store_rounds(node->store).agreed.index;
    for (; node->redeemed < node->issued; node->redeemed++) {
        const Ticket *ticket = &node->tickets[(node->redeemed + 1) % TICKETS_MAX];
        if (ticket->index > agreed_index) return;
        if (!ticket->serial) continue;
        if (count_confirmations(node, ticket->serial) < membership_majority(&node->members)) return;
        node->confirmed_serial = ticket->serial;
    }
}

void replies_receive(ClusterNode *node, Peer *peer, const PeerMessage *message) {
    if (message->term != node->raft.current_term) return;
    if (message->kind == MESSAGE_ASK_CONFIRM)
        peers_send(node, peer->id,
                   &(PeerMessage){MESSAGE_CONFIRM, .term = message->term, .confirm = message->confirm});
    else if (message->confirm.serial > peer->confirmed_serial && message->confirm.serial <= node->serial)
        peer->confirmed_serial = message->confirm.serial;
}

bool replies_are_all_sent(const ClusterNode *node) {
    return !node->engine->current && node->issued == node->redeemed && node->batch.size == 0 &&
           !node->engine->outboxes.round_is_awaited;
}

uint64_t replies_waited_ms(const ClusterNode *node) {
    if (node->issued == node->redeemed) return 0;
    return node->now_ms - node->tickets[(node->redeemed + 1) % TICKETS_MAX].issued_ms;
}
