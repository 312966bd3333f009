/* Changes of members and of leader, a step in each turn, and recovery from a lost majority. */
#include "server/cluster/node/internal.h"

enum { CHECK_ELECTIONS = 2, REACH_ELECTIONS = 6, CATCH_UP_ELECTIONS = 60, HAND_OVER_AGAIN_ELECTIONS = 20 };

bool node_is_removed(const ClusterNode *node) {
    const Peer *leader = peers_leader(node);
    return leader && node->is_running && !node_is_raft_leader(node) &&
           leader->term >= node_file(node)->term && membership_has_voter(&node->members, node->options.id) &&
           !membership_find(&leader->members, node->options.id);
}

void cluster_node_members(const ClusterNode *node, Membership *out) {
    *out = node_is_removed(node) ? peers_leader(node)->members : node->members;
}

/* A change counts on a peer only once that has been heard since the change was asked for. Before that, a
 * newcomer may have spoken from another address than the one that is to be added. */
static bool is_awake(const ClusterNode *node, const Peer *peer) {
    bool is_checking = node->change.step == STEP_CHECK || node->change.step == STEP_AWAIT_NEWCOMER;
    return peer_is_reachable(node, peer) && (!is_checking || peer->heard_ms > node->change.begun_ms);
}

static bool is_running(const ClusterNode *node, uint64_t id) {
    const Peer *peer = peer_find(node, id);
    return id == node->options.id || (is_awake(node, peer) && peer->status.role != NODE_JOINING);
}

static bool is_fit_to_lead(const ClusterNode *node, uint64_t id) {
    const Peer *peer = peer_find(node, id);
    return membership_has_voter(&node->members, id) && is_awake(node, peer) &&
           peer->status.role == NODE_FOLLOWER && peer->status.doubt_level == DOUBT_NONE;
}

static bool is_sound(const ClusterNode *node, uint64_t id) {
    const Peer *peer = peer_find(node, id);
    return is_fit_to_lead(node, id) && !peer->status.is_damaged && !peer->status.is_full;
}

static bool has_sound_history(const ClusterNode *node, uint64_t id) {
    return is_sound(node, id) && !peer_find(node, id)->status.has_damaged_history;
}

/* The one of those that pass the test which has most of the log, or 0. */
static uint64_t choose_successor(const ClusterNode *node, bool (*passes)(const ClusterNode *, uint64_t)) {
    uint64_t best = 0;
    FOR_EACH_MEMBER(member, &node->members) {
        if (passes(node, member->id) &&
            (!best || replication_matched_index(node, member->id) > replication_matched_index(node, best)))
            best = member->id;
    }
    return best;
}

static Membership members_without(const ClusterNode *node, uint64_t id) {
    Membership rest = {0};
    FOR_EACH_MEMBER(member, &node->members) if (member->id != id) rest.members[rest.count++] = *member;
    return rest;
}

/* ---- Checks ---- */

static Status check_addition(const ClusterNode *node, const Member *subject, Error *error) {
    FOR_EACH_MEMBER(member, &node->members) {
        bool has_id = member->id == subject->id, has_address = strcmp(member->address, subject->address) == 0;
        if ((has_id || has_address) && (member->votes || has_id != has_address))
            return error_set(error, ERR_CONFLICT, "node %" PRIu64 " is a member already, at %s", member->id,
                             member->address);
    }
    if (!membership_find(&node->members, subject->id) && node->members.count >= MAX_NODES)
        return error_set(error, ERR_LIMIT, "a cluster has at most %d nodes", MAX_NODES);
    return STATUS_OK;
}

/* A removal takes effect as soon as it is logged, so one that left no majority could not be taken back. */
static Status check_removal(const ClusterNode *node, uint64_t id, Error *error) {
    Membership rest = members_without(node, id);
    size_t voters = 0, running = 0;
    FOR_EACH_MEMBER(member, &rest) {
        voters += member->votes;
        running += member->votes && is_running(node, member->id);
    }
    if (voters == 0) return error_set(error, ERR_CONFLICT, "node %" PRIu64 " is the last with a vote", id);
    if (running > voters / 2) return STATUS_OK;
    return error_set(error, ERR_CONFLICT,
                     "without node %" PRIu64 " only %zu of %zu nodes would be running, which is no majority; "
                     "first start or remove those that `slotdb cluster` shows as unreachable",
                     id, running, voters);
}

/* No request is served during a handover, so one that must fail is not begun. */
static Status check_handover(const ClusterNode *node, uint64_t *id, Error *error) {
    if (*id ? !membership_has_voter(&node->members, *id) : membership_majority(&node->members) == 1)
        return error_set(error, ERR_CONFLICT, "only another node with a vote can take over");
    if (!*id) *id = choose_successor(node, is_fit_to_lead);
    if (!*id) return error_set(error, ERR_CONFLICT, "no other node can take over; are they running?");
    if (*id == node->options.id || is_fit_to_lead(node, *id)) return STATUS_OK;
    return error_set(error, ERR_CONFLICT, "node %" PRIu64 " cannot take over; is it running?", *id);
}

/* ---- Steps ---- */

static void move(ClusterNode *node, Step step, uint64_t elections) {
    node->change.step = step;
    node->change.deadline_ms = node->now_ms + elections * node->options.election_ms;
    node->status_at_ms = 0;
    engine_wake_in(node->engine, 0);
}

static void end(ClusterNode *node) {
    if (node->change.outcome.status) engine_log(node->engine, "cluster: %s", node->change.outcome.message);
    move(node, STEP_OVER, 0);
}

static void propose(ClusterNode *node, const Membership *members, Step next) {
    Change *change = &node->change;
    NodeFile encoded;
    if (!members_encode(members, &encoded))
        store_out_of_memory(&change->outcome);
    else if (!consensus_submit(node, ROUND_MEMBERS, (Bytes){encoded.members, encoded.members_size},
                               &change->outcome))
        change->outcome.status = STATUS_OK;
    change->index = store_rounds(node->store).last.index;
    if (change->outcome.status)
        end(node);
    else
        move(node, next, CATCH_UP_ELECTIONS);
}

static void propose_subject(ClusterNode *node, bool votes, Step next) {
    Membership members = node->members;
    const Member *known = membership_find(&members, node->change.subject.id);
    Member *member = &members.members[known ? (size_t)(known - members.members) : members.count++];
    *member = node->change.subject;
    member->votes = votes;
    propose(node, &members, next);
}

static void propose_removal(ClusterNode *node) {
    Membership rest = members_without(node, node->change.subject.id);
    engine_log(node->engine, "removing node %" PRIu64, node->change.subject.id);
    propose(node, &rest, STEP_AGREE);
}

static void give_up(ClusterNode *node, const char *why) {
    error_set(&node->change.outcome, ERR_CONFLICT, "node %" PRIu64 " %s", node->change.subject.id, why);
    end(node);
}

static void await_newcomer(ClusterNode *node) {
    Change *change = &node->change;
    const Peer *peer = peer_find(node, change->subject.id);
    if (is_running(node, change->subject.id)) {
        engine_log(node->engine, "adding node %" PRIu64, change->subject.id);
        propose_subject(node, false, STEP_CATCH_UP);
    } else if (peer_is_reachable(node, peer)) {
        change->deadline_ms = node->now_ms + REACH_ELECTIONS * node->options.election_ms;
    } else if (node->now_ms >= change->deadline_ms) {
        give_up(node,
                "cannot be reached at that address; is it running, with this cluster's nodes in --cluster?");
    }
}

/* Until the newcomer is nearly level, a vote for it would only make the majority harder to reach. */
static void catch_up(ClusterNode *node) {
    Change *change = &node->change;
    const Peer *peer = peer_find(node, change->subject.id);
    uint64_t matched = replication_matched_index(node, change->subject.id);
    bool is_reachable = peer_is_reachable(node, peer);
    if (matched > change->matched_index || (is_reachable && peer->status.role == NODE_COPYING))
        change->deadline_ms = node->now_ms + CATCH_UP_ELECTIONS * node->options.election_ms;
    change->matched_index = matched;
    if (store_rounds(node->store).agreed.index >= change->index && matched >= change->index && is_reachable &&
        peer->status.doubt_level == DOUBT_NONE)
        propose_subject(node, true, STEP_AGREE);
    else if (node->now_ms >= change->deadline_ms)
        give_up(node, "has not caught up, so it has no vote; add it again");
}

static void yield(ClusterNode *node) {
    Change *change = &node->change;
    uint64_t successor = change->subject.id;
    /* libraft would tell a successor that lacks rounds to take over too early. */
    bool is_ready = replies_are_all_sent(node) &&
                    replication_matched_index(node, successor) == store_rounds(node->store).last.index;
    if (!is_ready && node->now_ms < change->deadline_ms) return;
    node_step_down(node, "it is handing over");
    if (node_is_raft_leader(node))
        (void)consensus_step(node,
                             &(struct raft_event){.type = RAFT_TRANSFER, .transfer.server_id = successor});
    move(node, STEP_SEE_LEADER, REACH_ELECTIONS);
}

static void end_handover(ClusterNode *node) {
    if (node->change.kind == CHANGE_REMOVE) node_refuse(node, &node->change.outcome);
    move(node, STEP_OVER, 0);
}

static void begin_yielding(ClusterNode *node) {
    node->phase = PHASE_YIELDING;
    node->engine->replica.is_follower = true;
    move(node, STEP_YIELD, REACH_ELECTIONS);
}

/* A leader that alone had the round of its own removal could neither be elected again nor vote for another
 * node. */
static void leave_removal_to_successor(ClusterNode *node) {
    node->change.subject.id = 0;
    if (check_handover(node, &node->change.subject.id, &node->change.outcome))
        end(node);
    else
        begin_yielding(node);
}

static Status check_change(const ClusterNode *node, Change *change, Error *error) {
    if (change->kind == CHANGE_ADD) return check_addition(node, &change->subject, error);
    if (change->kind == CHANGE_REMOVE) return check_removal(node, change->subject.id, error);
    return check_handover(node, &change->subject.id, error);
}

static void check_again(ClusterNode *node) {
    Change *change = &node->change;
    bool is_self = change->subject.id == node->options.id;
    Error error;
    if (check_change(node, change, &error)) {
        if (node->now_ms < change->deadline_ms) return;
        change->outcome = error;
        end(node);
    } else if (change->kind == CHANGE_REMOVE && is_self) {
        leave_removal_to_successor(node);
    } else if (change->kind == CHANGE_TRANSFER && !is_self) {
        begin_yielding(node);
    } else if (change->kind == CHANGE_REMOVE) {
        propose_removal(node);
    } else {
        end(node);
    }
}

Status cluster_node_change(ClusterNode *node, ChangeKind kind, const Member *subject, Error *error) {
    Change change = {.kind = kind, .subject = *subject, .begun_ms = node->now_ms + node->heartbeat_ms};
    if (node->change.step != STEP_OVER && node_runs_ahead(node))
        return error_set(error, ERR_CONFLICT, "another change of the cluster is under way; try again");
    if (node->phase != PHASE_LEADING || !node_is_raft_leader(node)) return node_refuse(node, error);
    if (kind != CHANGE_TRANSFER && subject->id == 0)
        return error_set(error, ERR_BAD_REQUEST, "cluster: the node's id is missing");
    if (kind != CHANGE_ADD && subject->id && !membership_find(&node->members, subject->id))
        return error_set(error, ERR_NOT_FOUND, "the cluster has no node %" PRIu64, subject->id);
    if (check_change(node, &change, error)) return error->status;
    node->change = change;
    if (kind == CHANGE_ADD)
        move(node, STEP_AWAIT_NEWCOMER, REACH_ELECTIONS);
    else
        move(node, STEP_CHECK, CHECK_ELECTIONS);
    return STATUS_OK;
}

bool cluster_node_change_is_over(const ClusterNode *node, Error *outcome) {
    *outcome = node->change.outcome;
    return node->change.step == STEP_OVER;
}

/* A damaged leader can be mended only as a follower, and one with a full disk would refuse writes that a
 * majority has room for. */
static void hand_over_if_unfit(ClusterNode *node) {
    if (node->phase != PHASE_LEADING || node->now_ms < node->hand_over_at_ms) return;
    node->hand_over_at_ms = node->now_ms + node->heartbeat_ms;
    size_t sound = 0;
    FOR_EACH_MEMBER(member, &node->members) sound += is_sound(node, member->id);
    uint64_t successor = choose_successor(node, has_sound_history);
    const char *flaw = sound > 0 && store_has_met_damage(node->store) ? "database is damaged"
                       : sound >= membership_majority(&node->members) && node_is_full(node) ? "disk is full"
                       : successor && node_has_damaged_history(node) ? "history is damaged"
                                                                     : NULL;
    if (!flaw) return;
    if (!successor) successor = choose_successor(node, is_sound);
    Error error;
    engine_log(node->engine, "cluster: this node hands over, since its %s", flaw);
    if (cluster_node_change(node, CHANGE_TRANSFER, &(Member){.id = successor}, &error))
        engine_log(node->engine, "cluster: %s", error.message);
    node->hand_over_at_ms = node->now_ms + HAND_OVER_AGAIN_ELECTIONS * node->options.election_ms;
}

static bool is_agreed(ClusterNode *node) {
    RoundRange rounds = store_rounds(node->store);
    uint64_t index = node->change.index;
    return index <= rounds.agreed.index && index >= rounds.base.index &&
           store_round_point(node->store, index).term == node->led_term;
}

void change_advance(ClusterNode *node) {
    Change *change = &node->change;
    if (change->step == STEP_OVER) {
        hand_over_if_unfit(node);
        if (!node->leader && node_is_removed(node))
            node_complain(node, "this node has been removed from its cluster; stop it");
    } else if (change->step == STEP_SEE_LEADER) {
        if (node->leader == change->subject.id)
            end_handover(node);
        else if (node->now_ms >= change->deadline_ms)
            give_up(node, "did not take over; is it running?");
    } else if (change->step == STEP_AGREE && is_agreed(node)) {
        end(node);
    } else if (!node_runs_ahead(node)) {
        error_set(&change->outcome, ERR_UNKNOWN_OUTCOME,
                  "the leader changed meanwhile; see `slotdb cluster`");
        end(node);
    } else if (change->step == STEP_CHECK) {
        check_again(node);
    } else if (change->step != STEP_AGREE) {
        (change->step == STEP_AWAIT_NEWCOMER ? await_newcomer
         : change->step == STEP_CATCH_UP     ? catch_up
                                             : yield)(node);
    }
}

/* ---- Recovery ---- */

static bool note_time(void *context, const Commit *commit) {
    CommitStamp stamp;
    if (commit_stamp(commit, &stamp)) ((Recovery *)context)->last_time_us = stamp.time_us;
    return true;
}

static bool note_last_time(void *context, const Round *round) {
    Commit commit;
    Error ignored;
    for (Bytes rest = round->body;
         round->kind == ROUND_COMMITS && rest.size && !commit_parse(&rest, &commit, &ignored);)
        note_time(context, &commit);
    return true;
}

static void describe_log(ClusterNode *node, Recovery *out) {
    RoundRange rounds = store_rounds(node->store);
    Error ignored;
    *out = (Recovery){.agreed_commit = rounds.agreed.commit,
                      .last_commit = rounds.last.commit,
                      .was_leader = node_wrote_last(node),
                      .was_in_doubt = node_doubt_level(node) != DOUBT_NONE};
    Status status = rounds.last.commit > rounds.agreed.commit
                        ? store_read_rounds(node->store, rounds.agreed.index + 1, rounds.last.index,
                                            note_last_time, out, &ignored)
                        : store_read_commits(node->store, rounds.agreed.commit - 1, note_time, out, &ignored);
    if (status) out->last_time_us = 0;
}

static void list_old_databases(const ClusterNode *node, Recovery *out) {
    size_t count = 0;
    if (store_has_old_database(node->store)) out->old_databases[count++] = node->options.id;
    FOR_EACH_PEER(peer, node) {
        if (peer->status.has_old_database && count < MAX_NODES) out->old_databases[count++] = peer->id;
    }
}

bool cluster_node_has_listened(const ClusterNode *node) {
    return node->now_ms >= node->opened_ms + CHECK_ELECTIONS * node->options.election_ms;
}

/* Unlike peers_best, this counts a node that has a log but has lost its file. */
static const Peer *find_later_log(const ClusterNode *node) {
    const Peer *latest = NULL;
    FOR_EACH_PEER(peer, node) {
        if (peer_is_reachable(node, peer) &&
            round_is_behind(latest ? latest->status.last : store_rounds(node->store).last, peer->status.last))
            latest = peer;
    }
    return latest;
}

static Status check_recovery(ClusterNode *node, Error *error) {
    const Peer *later = find_later_log(node);
    if (!store_is_replicated(node->store))
        return error_set(error, ERR_CONFLICT, "node %" PRIu64 " has no database to recover with%s",
                         node->options.id,
                         store_has_old_database(node->store) ? ", but it has " OLD_DATABASE_ADVICE : "");
    if (node_runs_ahead(node) || peers_leader(node))
        return error_set(error, ERR_CONFLICT, "the cluster has a leader, so it needs no recovery");
    if (node->has_met_successor)
        return error_set(error, ERR_CONFLICT,
                         SUCCESSOR_FORMAT
                         "; to give that cluster up instead, stop its nodes and restart this one first",
                         node->successor);
    if (later)
        return error_set(error, ERR_CONFLICT, "node %" PRIu64 " has a later log than this one; recover there",
                         later->id);
    return STATUS_OK;
}

/* One write of the node's file does it. The members count as agreed from the log's last round on, so libraft
 * passes over the changes in the log, and as the only voter it agrees to all the rounds. */
Status cluster_node_recover(ClusterNode *node, Recovery *out, Error *error) {
    if (check_recovery(node, error) || store_sync_wait(node->store, error)) return error->status;
    describe_log(node, out);
    list_old_databases(node, out);
    RoundPoint last = store_rounds(node->store).last;
    const Member *self = membership_find(&node->options.listed, node->options.id);
    Membership alone = {.members = {*self}, .count = 1};
    alone.members[0].votes = true;
    NodeFile file = {.id = self->id,
                     .lineage = lineage_draw_successor(node),
                     .term = node_file(node)->term > last.term ? node_file(node)->term : last.term,
                     .incarnation = incarnation_latest(node, self->id),
                     .members_index = last.index};
    if (!members_encode(&alone, &file)) return store_out_of_memory(error);
    consensus_stop(node);
    if (node_write_file(node, &file, error)) return error->status;
    node->members = alone;
    node->successor = 0;
    node->has_new_incarnation = false;
    FOR_EACH_PEER(peer, node) peer->status = (PeerStatus){0};
    engine_log(node->engine,
               "cluster: recovered as the only member, at commit %" PRIu64 "; any later commits are lost",
               last.commit);
    return STATUS_OK;
}
