/* A node's part in each turn: it leads or follows, proposes rounds, and applies those that are agreed. */
#include "server/cluster/node/internal.h"

#include <stdarg.h>
#include <sys/param.h>

enum {
    BATCH_BYTES = 4 << 20, /* requests wait while the batch is this large */
    RECORD_MAX_MIB = 256,  /* every node holds a round in memory several times over */
    HEARTBEATS_PER_ELECTION = 10,
    STALL_MAX_SECONDS = 20, /* after which a node stops its pulses, so that one that hangs is replaced */
    ROOM_ELECTIONS = 2,     /* for which replies wait when most nodes have no room */
    ROUNDS_AT_ONCE = 32,
    APPLY_SLICES = 5,
    COMPLAINT_MS = 60000,
    OTHER_COMPLAINT_MS = 1000,
    FIRST_MS = 1 << 30, /* of the node's clock, so that no time before it is negative */
};

void node_fail(ClusterNode *node, const Error *error) {
    if (!node->failure.status) node->failure = *error;
}

const Error *cluster_node_failure(const ClusterNode *node) {
    return node->failure.status ? &node->failure : NULL;
}

void node_complain(ClusterNode *node, const char *format, ...) {
    char message[ERROR_MESSAGE_SIZE];
    if (node->now_ms < node->complained_ms + OTHER_COMPLAINT_MS) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (strcmp(message, node->complaint.message) == 0 && node->now_ms < node->complained_ms + COMPLAINT_MS)
        return;
    memcpy(node->complaint.message, message, sizeof message);
    node->complained_ms = node->now_ms;
    engine_log(node->engine, "cluster: %s", message);
}

Status node_write_file(ClusterNode *node, const NodeFile *file, Error *error) {
    NodeFile whole = *file;
    Membership members;
    whole.incarnations = node->incarnations;
    whole.is_alone = members_decode((Bytes){file->members, file->members_size}, &members) &&
                     members.count == 1 && members.members[0].id == file->id;
    return store_save_node_file(node->store, &whole, error);
}

bool node_save(ClusterNode *node, const NodeFile *file) {
    Error error;
    if (!node_write_file(node, file, &error)) return true;
    node_complain(node, "%s", error.message);
    return false;
}

void node_note_fork(ClusterNode *node, bool may_have_forked) {
    if (!node_file(node)->id || node_file(node)->may_have_forked == may_have_forked) return;
    NodeFile file = *node_file(node);
    file.may_have_forked = may_have_forked;
    (void)node_save(node, &file);
}

void node_wake_at(ClusterNode *node, uint64_t time_ms) {
    engine_wake_in(node->engine, time_ms > node->now_ms ? time_ms - node->now_ms : 0);
}

uint64_t node_random(const ClusterNode *node) {
    uint64_t number;
    environment_random(engine_environment(node->engine), &number, sizeof number);
    return number;
}

static bool can_run_raft(const ClusterNode *node) {
    return store_is_replicated(node->store) && !doubt_covers_vote(node_doubt_level(node)) &&
           !store_has_deleted_files(node->store) && !node->successor;
}

NodeRole node_role(const ClusterNode *node) {
    if (!can_run_raft(node)) return NODE_JOINING;
    if (node->is_behind || node->copy != COPY_NONE) return NODE_COPYING;
    return node_runs_ahead(node) ? NODE_LEADER : NODE_FOLLOWER;
}

NodeStats cluster_node_stats(const ClusterNode *node) {
    return node->stats;
}

/* ---- Requests ---- */

Status node_refuse(const ClusterNode *node, Error *error) {
    const char *leader = node->engine->replica.leader;
    if (leader && !node->successor)
        return error_set(error, ERR_NOT_LEADER, "node %" PRIu64 " is not the leader; ask %s",
                         node->options.id, leader);
    if (node->successor) return error_set(error, ERR_NOT_LEADER, SUCCESSOR_FORMAT, node->successor);
    return error_set(
        error, ERR_NOT_LEADER, "node %" PRIu64 " %s; try again, or ask another node", node->options.id,
        node_is_removed(node) ? "has been removed from its cluster"
        : doubt_needs_operator(node)
            ? "knows of no leader, as most nodes have lost their logs (see `slotdb cluster recover`)"
        : !can_run_raft(node) ? "has not yet joined its cluster"
        : node->phase == PHASE_ELECTED && replication_lacks_room(node)
            ? "cannot lead, as most nodes have a full disk"
            : "knows of no leader");
}

static bool admits(void *context, Request *request, RequestKind kind) {
    const ClusterNode *node = context;
    bool has_database = store_is_replicated(node->store) && !node->successor;
    switch (kind) {
    case REQUEST_PING:
    case REQUEST_CANCEL:
    case REQUEST_STATS:
    case REQUEST_STALE:
    case REQUEST_CLUSTER:
    case REQUEST_LOGIN:
    case REQUEST_RELEASE:
    case REQUEST_UNWATCH: return true;
    case REQUEST_AUTH:
        if (has_database && node->host->has_users && node->host->has_users(node->host)) return true;
        break;
    case REQUEST_USER:
    case REQUEST_FORGET:
    case REQUEST_GC: break;
    default:
        if (has_database && request->session && request->session->accepts_stale && !request_rows[kind].writes)
            return true;
    }
    node_refuse(node, &request->error);
    return false;
}

static bool will_be_mended(const ClusterNode *node) {
    if (LIKELY(!store_has_met_damage(node->store))) return false;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        if (member->votes && peer && peer->status.has_database && !peer->status.is_damaged) return true;
    }
    return false;
}

/* Only `dropDamaged` logs the whole record of an entity that is stored. */
static bool drops_damaged(const Commit *commit) {
    CommitEntry entry;
    for (Bytes entries = commit->entries; commit_next_entry(&entries, &entry);)
        if (entry.kind == COMMIT_WHOLE) return true;
    return false;
}

static Status propose(void *context, const Commit *commit, Error *error) {
    ClusterNode *node = context;
    if (!node_runs_ahead(node)) return node_refuse(node, error);
    if (commit->record.size > (size_t)RECORD_MAX_MIB << 20)
        return error_set(error, ERR_LIMIT, "in a cluster a transaction may log at most %d MiB; split it",
                         RECORD_MAX_MIB);
    if (node->lacks_room)
        return error_set(error, ERR_STORAGE,
                         "most nodes have a full disk, or one that fails; writes go on once they can log");
    /* A step that met the damage would fail its task on every node, though the next leader could take it. */
    if (node->engine->current && node->engine->current->is_background && will_be_mended(node))
        return error_set(error, ERR_STORAGE,
                         "this node's database is damaged, so the next leader will go on");
    if (UNLIKELY(will_be_mended(node)) && drops_damaged(commit))
        return error_set(error, ERR_STORAGE,
                         "nothing was dropped, as another node may have a sound copy; let this node mend "
                         "itself, and run `slotdb check` again");
    if (store_reserve_rounds(node->store, 1, node->batch.size + commit->record.size, error))
        return error->status;
    if (byte_buffer_append(&node->batch, commit->record.data, commit->record.size)) return STATUS_OK;
    return store_out_of_memory(error);
}

/* ---- Changing roles ---- */

static bool keeps_its_term(const ClusterNode *node) {
    return node_is_raft_leader(node) && node->raft.current_term == node->led_term;
}

/* Drops the heap, and with it what ran but is not agreed. Requests fail with `status`. False if the node has
 * failed. */
static bool start_afresh(ClusterNode *node, Status status, const char *why) {
    Error cause, error;
    error_set(&cause, status, "%s%s", why, status == ERR_NOT_LEADER ? "; ask again" : "");
    bool is_broken = store_sync_wait(node->store, &error);
    if (is_broken)
        engine_log(node->engine, "the log failed, so the database is read again: %s", error.message);
    RoundRange before = store_rounds(node->store);
    if (engine_recover(node->engine, &cause, &error)) {
        node_fail(node, &error);
        return false;
    }
    RoundRange after = store_rounds(node->store);
    if (is_broken || after.last.index != before.last.index || after.last.term != before.last.term ||
        after.agreed.index != before.agreed.index) {
        /* A log that has lost a cut has its void rounds back, at indexes that were agreed for others. */
        node->agreed_index = after.agreed.index;
        consensus_stop(node);
        peers_renew_nonce(node);
    }
    return true;
}

void node_step_down(ClusterNode *node, const char *why) {
    bool ran_ahead = node_runs_ahead(node);
    node->phase = PHASE_FOLLOWING;
    node->engine->replica.is_follower = true;
    if (ran_ahead) {
        engine_log(node->engine, "no longer the leader: %s", why);
        sessions_flush(node->engine, node->redeemed);
        (void)start_afresh(node, ERR_UNKNOWN_OUTCOME, why);
    }
    replies_reset(node);
    if (ran_ahead && node->host->stepped_down) node->host->stepped_down(node->host);
    engine_wake_in(node->engine, 0);
}

static void lead(ClusterNode *node) {
    Engine *engine = node->engine;
    /* The services begin as after a restart, from what is stored. */
    if (!start_afresh(node, ERR_NOT_LEADER, "this node has become the leader") || !keeps_its_term(node))
        return;
    node->phase = PHASE_LEADING;
    engine->replica.is_follower = false;
    replies_reset(node);
    engine_log(engine, "the leader, in term %" PRIu64 ", at commit %" PRIu64, node->led_term,
               store_run_commit(node->store));
    Error error;
    if (lineage_begin(node, &error))
        node_step_down(node, error.message);
    else
        engine_tick(engine);
}

static void take_office(ClusterNode *node) {
    if (!node_is_raft_leader(node) || node_runs_ahead(node) || raft_transferee(&node->raft) ||
        node_doubt_level(node) != DOUBT_NONE)
        return;
    RoundRange rounds = store_rounds(node->store);
    Error error;
    node->phase = PHASE_ELECTED;
    node->led_term = node->raft.current_term;
    /* Only a round of its own term shows a leader which of the earlier ones are agreed. */
    if (rounds.last.term != node->led_term) {
        if (!consensus_submit(node, ROUND_COMMITS, (Bytes){0}, &error)) return;
        node_complain(node, "this node cannot lead: %s", error.message);
        consensus_stop(node);
        node->start_at_ms = node->now_ms + node->options.election_ms;
    } else if (rounds.agreed.index == rounds.last.index) {
        lead(node);
    }
}

static void arm_pulse(ClusterNode *node) {
    node->pulse_lineage = node->is_running ? node_file(node)->lineage : 0;
    node->pulse_term = node_file(node)->term;
    node->pulse_leads = node_is_raft_leader(node);
}

static void review_role(ClusterNode *node) {
    node->lacks_room = node_is_raft_leader(node) && replication_lacks_room(node);
    if (store_is_broken(node->store)) {
        if (!node_runs_ahead(node)) (void)start_afresh(node, ERR_NOT_LEADER, "a write to its log failed");
        node_step_down(node, "a write to its log failed");
    } else if (node->phase != PHASE_FOLLOWING && !keeps_its_term(node)) {
        node_step_down(node, store_has_deleted_files(node->store) ? "its files have been deleted"
                             : node->successor ? "the cluster has been recovered at another node"
                                               : "this node lost its majority, or another was elected");
    } else if (node->lacks_room && replies_waited_ms(node) > ROOM_ELECTIONS * node->options.election_ms) {
        node_step_down(node, "most nodes have a full disk");
    } else if (replies_waited_ms(node) > STALL_MAX_SECONDS * UINT64_C(1000) &&
               store_rounds(node->store).synced_index < node->agreed_index) {
        consensus_stop(node);
        arm_pulse(node);
        node_step_down(node, "its disk does not answer");
    }
}

static void note_leader(ClusterNode *node) {
    const Peer *leader = node->leader ? peer_find(node, node->leader) : NULL;
    node->engine->replica.leader = leader && leader->status.role ? leader->client_address : NULL;
}

/* ---- Applying ---- */

static bool tell_of_system_keys(void *context, const Commit *commit) {
    ClusterNode *node = context;
    NodeHost *host = node->host;
    CommitEntry entry;
    Error error;
    for (Bytes rest = commit->entries; host->system_key_changed && commit_next_entry(&rest, &entry);)
        if (entry.kind == COMMIT_SYSTEM && host->system_key_changed(host, entry.key, &error))
            node_complain(node, "%s", error.message);
    return true;
}

/* Applies some rounds after `done`, and gives the last of them; `done` after a failure. */
static uint64_t apply_some(ClusterNode *node, uint64_t done, uint64_t goal) {
    uint64_t last = done + 1;
    Error error;
    if (store_round_kind(node->store, last) == ROUND_MEMBERS) {
        if (!consensus_agree_members(node, last)) return done;
    } else {
        while (last < MIN(goal, done + ROUNDS_AT_ONCE) &&
               store_round_kind(node->store, last + 1) != ROUND_MEMBERS)
            last++;
    }
    node->active_ms = node->now_ms;
    return store_agree(node->store, last, tell_of_system_keys, node, &error) ? done : last;
}

/* A follower applies for a limited time. The leader has run these commits already. */
static void apply_agreed(ClusterNode *node, int64_t time_ns) {
    RoundRange rounds = store_rounds(node->store);
    uint64_t done = rounds.agreed.index, goal = MIN(node->agreed_index, rounds.synced_index);
    bool ran_here = node_runs_ahead(node);
    if (done >= goal || store_is_broken(node->store) ||
        (ran_here ? !keeps_its_term(node) : node->engine->current != NULL))
        return;
    int64_t started_ns = engine_read_clock(node->engine);
    for (uint64_t before = 0; done < goal && done != before;) {
        before = done;
        done = apply_some(node, done, goal);
        if (done == goal || ran_here || engine_read_clock(node->engine) - started_ns < time_ns) continue;
        engine_wake_in(node->engine, 0);
        return;
    }
}

/* ---- The turn ---- */

static void read_clock(ClusterNode *node) {
    int64_t now_ns = engine_read_clock(node->engine);
    uint64_t passed_ms = (uint64_t)(now_ns - node->clock_ns) / NS_PER_MS;
    node->clock_ns += (int64_t)passed_ms * NS_PER_MS;
    node->now_ms += MIN(passed_ms, 2 * node->heartbeat_ms);
    node->turn_ns = (uint64_t)now_ns;
}

bool cluster_node_pulse(ClusterNode *node, char frame[NODE_PULSE_SIZE]) {
    int64_t turn_ns = (int64_t)node->turn_ns;
    int64_t stalled_ns = environment_monotonic_ns(engine_environment(node->engine)) - turn_ns;
    PeerMessage pulse = {MESSAGE_PULSE, node->pulse_lineage, node->pulse_term, .pulse = {node->pulse_leads}};
    message_encode_head(&pulse, frame);
    return pulse.lineage && stalled_ns > (int64_t)node->heartbeat_ms * NS_PER_MS * 3 / 2 &&
           stalled_ns < STALL_MAX_SECONDS * NS_PER_SECOND;
}

static void settle(ClusterNode *node) {
    if (!store_is_broken(node->store)) consensus_follow_log(node);
    arm_pulse(node);
    /* What another leader has agreed must not be taken for the commits that ran here. */
    review_role(node);
    if (node->failure.status) return;
    apply_agreed(node, APPLY_SLICES * SLICE_NS);
    if (node_runs_ahead(node)) replies_redeem(node);
}

static void look_at_directory(ClusterNode *node) {
    if (node->now_ms < node->look_at_ms) return;
    node->look_at_ms = node->now_ms + node->options.election_ms;
    store_keep_origin(node->store);
    node->has_old_database = store_has_old_database(node->store);
}

bool cluster_node_begin_turn(ClusterNode *node) {
    read_clock(node);
    /* What it synced from now on would be gone with the process. */
    if (node->is_running && store_has_deleted_files(node->store)) consensus_stop(node);
    look_at_directory(node);
    peers_handle_inbox(node);
    if (node->is_running && !store_is_broken(node->store)) election_tick(node);
    /* The leader waits for a follower's sync, so that comes before the follower applies and serves. */
    Error error;
    if (node->phase == PHASE_FOLLOWING && store_sync(node->store, &error))
        assert(store_is_broken(node->store));
    if (!node->failure.status) settle(node);
    if (node->failure.status || store_is_broken(node->store)) return false;
    if (node->redeemed > node->engine->outboxes.durable) sessions_flush(node->engine, node->redeemed);
    doubt_review(node);
    store_expect_copy(node->store, will_be_mended(node));
    if (!node->engine->current) joining_advance(node);
    if (node->failure.status) return false;
    if (!node->is_running && can_run_raft(node) && node->phase == PHASE_FOLLOWING &&
        node->now_ms >= node->start_at_ms)
        consensus_start(node);
    note_leader(node);
    change_advance(node);
    if (!node->failure.status) take_office(node);
    arm_pulse(node);
    return !node->failure.status && node->batch.size < BATCH_BYTES;
}

void cluster_node_end_turn(ClusterNode *node) {
    Error error;
    if (node->failure.status) return;
    if (node_runs_ahead(node) && keeps_its_term(node) && replies_issue(node, &error))
        node_step_down(node, error.message);
    if (node->failure.status) return;
    if (!store_is_broken(node->store)) {
        replication_push(node);
        peers_keep_in_touch(node);
        if (node->now_ms >= node->active_ms + 2 * node->heartbeat_ms) store_note_agreement(node->store);
        if (store_sync(node->store, &error)) assert(store_is_broken(node->store));
    }
    uint64_t redeemed = node->redeemed;
    settle(node);
    if (node->failure.status) return;
    sessions_flush(node->engine, node->redeemed);
    /* A ticket has become free for what waits, or this node can take office. */
    bool is_awaited = node->batch.size > 0 || node->engine->outboxes.round_is_awaited;
    bool has_free_ticket = node->issued - node->redeemed < TICKETS_MAX;
    RoundRange rounds = store_rounds(node->store);
    bool is_level =
        node->phase == PHASE_ELECTED && rounds.last.index <= MIN(node->agreed_index, rounds.synced_index);
    bool has_more = (node_runs_ahead(node) && is_awaited && has_free_ticket) || is_level ||
                    node->inbox.size > 0 || (node->redeemed != redeemed && node->phase == PHASE_YIELDING);
    engine_wake_in(node->engine, has_more ? 0 : node->heartbeat_ms);
}

/* ---- Opening and closing ---- */

static void tell_of_other_addresses(const ClusterNode *node) {
    FOR_EACH_MEMBER(member, &node->members) {
        const Member *listed = membership_find(&node->options.listed, member->id);
        if (listed && strcmp(listed->address, member->address) != 0)
            engine_log(node->engine,
                       "cluster: --cluster has node %" PRIu64
                       " at %s, but the cluster knows it at %s, and dials that; "
                       "to move a node, remove it and add it, or with no leader run `slotdb cluster recover`",
                       member->id, listed->address, member->address);
    }
}

Status cluster_node_open(Engine *engine, const NodeOptions *options, NodeHost *host, ClusterNode **out,
                         Error *error) {
    ClusterNode *node = calloc(1, sizeof *node);
    if (!node) return store_out_of_memory(error);
    node->engine = engine;
    node->store = engine->store;
    node->host = host;
    node->options = *options;
    node->heartbeat_ms = MAX(options->election_ms / HEARTBEATS_PER_ELECTION, 2);
    node->now_ms = node->opened_ms = FIRST_MS;
    node->clock_ns = engine_read_clock(engine);
    for (size_t i = 0; i < options->listed.count; i++) node->options.listed.members[i].votes = true;
    node->members = node->options.listed;
    node->incarnations = node_file(node)->incarnations;
    node->successor = node_file(node)->successor;
    node->successor_lineage = node_file(node)->successor_lineage;
    engine->replica = (Replica){.is_follower = true, .admits = admits, .context = node};
    replies_reset(node);
    store_set_proposer(node->store, propose, node);
    if (joining_open(node, error)) {
        cluster_node_close(node);
        return error->status;
    }
    Membership agreed;
    if (members_decode((Bytes){node_file(node)->members, node_file(node)->members_size}, &agreed))
        node->members = agreed;
    tell_of_other_addresses(node);
    peers_renew_nonce(node);
    engine_wake_in(engine, 0);
    *out = node;
    return STATUS_OK;
}

Status cluster_node_leave(ClusterNode *node, Error *error) {
    if (!node->failure.status) settle(node);
    if (!node->failure.status) apply_agreed(node, INT64_MAX);
    if (!node->failure.status) node_step_down(node, "it is stopping");
    consensus_stop(node);
    if (!node->failure.status) store_keep_origin(node->store);
    *error = node->failure;
    return error->status;
}

void cluster_node_close(ClusterNode *node) {
    if (!node) return;
    consensus_stop(node);
    store_set_proposer(node->store, NULL, NULL);
    node->engine->replica = (Replica){0};
    peers_deinit(node);
    byte_buffer_deinit(&node->batch);
    byte_buffer_deinit(&node->copy_label);
    free(node);
}
