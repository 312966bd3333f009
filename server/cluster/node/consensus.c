/* Runs libraft's core. It keeps only the rounds' terms; their bodies stay in the store.
 *
 * libraft's snapshot is the store's base, and has no contents. It is never installed: a node that needs a
 * copy takes one, and then starts libraft anew. So does a node that could not store what libraft asked for.
 */
#include "server/cluster/node/internal.h"

#include <sys/param.h>

_Static_assert(RAFT_VERSION_NUMBER >= 2200, "before 0.22, libraft can lose what it has committed");

/* ---- Members, in libraft's encoding ---- */

static void members_of(const struct raft_configuration *configuration, Membership *out) {
    out->count = MIN(configuration->n, MAX_NODES);
    for (size_t i = 0; i < out->count; i++) {
        const struct raft_server *server = &configuration->servers[i];
        out->members[i] = (Member){.id = server->id, .votes = server->role == RAFT_VOTER};
        (void)snprintf(out->members[i].address, NODE_ADDRESS_SIZE, "%s", server->address);
    }
}

static bool decode(Bytes bytes, struct raft_configuration *out) {
    return bytes.size > 0 &&
           raft_configuration_decode(&(struct raft_buffer){(void *)bytes.data, bytes.size}, out) == 0;
}

bool members_decode(Bytes bytes, Membership *out) {
    struct raft_configuration configuration;
    if (!decode(bytes, &configuration)) return false;
    members_of(&configuration, out);
    raft_configuration_close(&configuration);
    return true;
}

bool members_encode(const Membership *members, NodeFile *into) {
    struct raft_configuration configuration;
    struct raft_buffer bytes;
    int code = 0;
    raft_configuration_init(&configuration);
    FOR_EACH_MEMBER(member, members) {
        int role = member->votes ? RAFT_VOTER : RAFT_STANDBY;
        if (!code) code = raft_configuration_add(&configuration, member->id, member->address, role);
    }
    if (!code) code = raft_configuration_encode(&configuration, &bytes);
    raft_configuration_close(&configuration);
    if (code) return false;
    assert(bytes.len <= sizeof into->members);
    memcpy(into->members, bytes.base, bytes.len);
    into->members_size = bytes.len;
    raft_free(bytes.base);
    return true;
}

static Bytes saved_members(const NodeFile *file) {
    return (Bytes){file->members, file->members_size};
}

static bool take_members(void *file, const Round *round) {
    NodeFile *into = file;
    into->members_index = round->point.index;
    into->members_size = MIN(round->body.size, sizeof into->members);
    memcpy(into->members, round->body.data, into->members_size);
    return true;
}

bool consensus_agree_members(ClusterNode *node, uint64_t index) {
    NodeFile file = *node_file(node);
    Error error;
    if (store_read_rounds(node->store, index, index, take_members, &file, &error) ||
        (index > node_file(node)->members_index && !node_save(node, &file)))
        return false;
    struct raft_event event = {.type = RAFT_CONFIGURATION, .configuration.index = index};
    if (!node->is_running) return true;
    if (!decode(saved_members(&file), &event.configuration.conf)) return false;
    (void)consensus_step(node, &event);
    return true;
}

/* ---- Steps ---- */

void consensus_stop(ClusterNode *node) {
    if (node->is_running) raft_close(&node->raft, NULL);
    node->is_running = false;
    node->leader = 0;
    engine_wake_in(node->engine, 0);
}

static bool stop_for_now(ClusterNode *node) {
    consensus_stop(node);
    node->start_at_ms = node->now_ms + node->heartbeat_ms;
    return false;
}

static bool save_vote(ClusterNode *node) {
    const struct raft *raft = &node->raft;
    const NodeFile *saved = node_file(node);
    uint64_t led_term = raft->state == RAFT_LEADER ? raft->current_term : node->leader ? 0 : saved->led_term;
    if (saved->term == raft->current_term && saved->vote == raft->voted_for && saved->led_term == led_term)
        return true;
    NodeFile file = *saved;
    file.term = raft->current_term;
    file.vote = raft->voted_for;
    file.led_term = led_term;
    return node_save(node, &file);
}

void consensus_diverge(ClusterNode *node) {
    Error error;
    node_note_fork(node, true);
    error_set(&error, ERR_CONFLICT,
              "the leader lacks commits that this node has, so a majority must have lost them or run on old "
              "directories; "
              "to get them back, keep this directory, read it with `slotdb --data %s dump --salvage`, and "
              "start the node on an empty one",
              node->engine->options.store.directory);
    node_fail(node, &error);
}

static bool cuts_members(ClusterNode *node, uint64_t from) {
    for (uint64_t index = store_rounds(node->store).last.index; index >= from; index--)
        if (store_round_kind(node->store, index) == ROUND_MEMBERS) return true;
    return false;
}

/* A leader draws its tag with the first round of its term. */
static uint64_t tag_of(ClusterNode *node, uint64_t index, uint64_t term) {
    RoundPoint before = store_round_point(node->store, index - 1);
    if (before.term == term) return before.tag;
    if (node->raft.state == RAFT_LEADER) return (uint32_t)node_random(node);
    Round round = {0};
    Bytes rest = node->arriving;
    for (uint64_t at = node->arriving_index; at <= index && round_take(&rest, &round);) at++;
    assert(round.point.term == term);
    return round.point.tag;
}

static bool log_entries(ClusterNode *node, const struct raft_update *update) {
    if (update->entries.index <= node->agreed_index) {
        consensus_diverge(node);
        return false;
    }
    /* libraft remembers one earlier membership, which may not be the one to go back to. */
    bool must_restart = cuts_members(node, update->entries.index);
    for (unsigned i = 0; i < update->entries.n; i++) {
        const struct raft_entry *entry = &update->entries.batch[i];
        Round round = {.kind = entry->type == RAFT_CHANGE ? ROUND_MEMBERS : ROUND_COMMITS,
                       .point = {update->entries.index + i, entry->term},
                       .body = {entry->buf.base, entry->type == RAFT_BARRIER ? 0 : entry->buf.len}};
        round.point.tag = tag_of(node, round.point.index, entry->term);
        Error error;
        if (store_log_round(node->store, &round, &error)) {
            node_complain(node, "cannot log a round: %s", error.message);
            return false;
        }
        if (round.kind == ROUND_MEMBERS) members_of(&node->raft.configuration, &node->members);
    }
    node->active_ms = node->now_ms;
    return !must_restart;
}

/* libraft lets the only voter lead without a new term, in which another node may have led, or this one before
 * it lost the end of its log. */
static bool begin_own_term(ClusterNode *node) {
    NodeFile file = *node_file(node);
    file.term++;
    file.vote = node->options.id;
    if (!node_save(node, &file)) return stop_for_now(node);
    consensus_stop(node);
    node->has_own_term = true;
    return false;
}

static bool store_update(ClusterNode *node, const struct raft_update *update) {
    bool has_entries = update->flags & (RAFT_UPDATE_ENTRIES);
    bool is_stored = save_vote(node) && (!has_entries || log_entries(node, update));
    if (has_entries) raft_free(update->entries.batch[0].batch);
    return is_stored;
}

bool consensus_step(ClusterNode *node, struct raft_event *event) {
    struct raft *raft = &node->raft;
    struct raft_update update;
    assert(node->is_running);
    unsigned state_before = raft->state;
    event->time = node->now_ms;
    int code = raft_step(raft, event, &update);
    if (code == RAFT_SHUTDOWN) consensus_diverge(node);
    /* libraft may have freed a membership that it still points to. Leaking one beats freeing it twice. */
    if (code == RAFT_NOMEM) {
        raft_configuration_init(&raft->configuration);
        raft_configuration_init(&raft->configuration_committed);
    }
    if (code) {
        if (event->type == RAFT_START) event->start.entries = NULL; /* libraft has freed them */
        if (event->type == RAFT_SUBMIT) raft_free(event->submit.entries->batch);
        node_complain(node, "libraft failed: %s", raft_strerror(code));
        return stop_for_now(node);
    }
    bool has_won = raft->state == RAFT_LEADER && state_before != RAFT_LEADER;
    if (has_won && state_before == RAFT_FOLLOWER && !node->has_own_term) return begin_own_term(node);
    if (raft->state != RAFT_FOLLOWER || raft->follower_state.current_leader.id != node->leader ||
        (raft->current_term != node_file(node)->term && event->type == RAFT_RECEIVE &&
         event->receive.message->type != RAFT_APPEND_ENTRIES))
        node->leader = 0;
    if (!store_update(node, &update)) return stop_for_now(node);
    if (has_won) replication_begin_term(node);
    /* A late message can lower a follower's commit index. */
    node->agreed_index = MAX(node->agreed_index, raft->commit_index);
    for (unsigned i = 0; i < update.messages.n; i++) {
        const struct raft_message *message = &update.messages.batch[i];
        bool is_replication = message->type == RAFT_APPEND_ENTRIES ||
                              message->type == RAFT_INSTALL_SNAPSHOT ||
                              message->type == RAFT_APPEND_ENTRIES_RESULT;
        (is_replication ? replication_send : election_send)(node, message);
    }
    return true;
}

bool consensus_receive(ClusterNode *node, uint64_t peer, struct raft_message *message) {
    message->server_id = peer;
    message->server_address = "";
    return consensus_step(node, &(struct raft_event){.type = RAFT_RECEIVE, .receive.message = message});
}

Status consensus_submit(ClusterNode *node, RoundKind kind, Bytes body, Error *error) {
    if (!node_is_raft_leader(node) || raft_transferee(&node->raft)) return node_refuse(node, error);
    if (store_reserve_rounds(node->store, 1, body.size, error)) return error->status;
    struct raft_entry entry = {.term = node->raft.current_term,
                               .type = kind == ROUND_MEMBERS ? RAFT_CHANGE : RAFT_COMMAND,
                               .buf = {(void *)body.data, body.size},
                               .batch = raft_malloc(1)}; /* libraft insists on one */
    if (!entry.batch) return store_out_of_memory(error);
    if (!consensus_step(node, &(struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}))
        return error_set(error, ERR_UNKNOWN_OUTCOME, "a round could not be logged");
    node->stats.rounds++;
    return STATUS_OK;
}

void consensus_follow_log(ClusterNode *node) {
    struct raft *raft = &node->raft;
    RoundRange rounds = store_rounds(node->store);
    if (node->is_running && rounds.synced_index > raft->last_stored)
        (void)consensus_step(node, &(struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                                                        .persisted_entries.index = rounds.synced_index});
    if (node->is_running && rounds.base.index > raft->trail.snapshot.index)
        (void)consensus_step(
            node, &(struct raft_event){.type = RAFT_SNAPSHOT,
                                       .snapshot.metadata = {rounds.base.index, rounds.base.term}});
}

/* ---- Starting ---- */

static bool copy_body(void *entry, const Round *round) {
    struct raft_entry *into = entry;
    into->batch = raft_malloc(round->body.size);
    if (into->batch)
        into->buf =
            (struct raft_buffer){memcpy(into->batch, round->body.data, round->body.size), round->body.size};
    return true;
}

static void free_entries(struct raft_entry *entries, size_t count) {
    for (size_t i = 0; entries && i < count; i++) raft_free(entries[i].batch);
    raft_free(entries);
}

/* Only the changes of members that are not yet agreed need their bodies. NULL after a failure. */
static struct raft_entry *list_entries(ClusterNode *node, uint64_t base, size_t count) {
    struct raft_entry *entries = raft_calloc(count + 1, sizeof *entries);
    for (size_t i = 0; entries && i < count; i++) {
        uint64_t index = base + 1 + i;
        Error error;
        entries[i] =
            (struct raft_entry){.term = store_round_point(node->store, index).term, .type = RAFT_COMMAND};
        if (store_round_kind(node->store, index) != ROUND_MEMBERS || index <= node_file(node)->members_index)
            continue;
        entries[i].type = RAFT_CHANGE;
        if (!store_read_rounds(node->store, index, index, copy_body, &entries[i], &error) && entries[i].batch)
            continue;
        free_entries(entries, count);
        return NULL;
    }
    return entries;
}

static bool init_raft(ClusterNode *node) {
    struct raft *raft = &node->raft;
    *raft = (struct raft){0};
    if (raft_init(raft, NULL, NULL, node->options.id, "")) return false;
    raft_seed(raft, (unsigned)node_random(node));
    raft_set_pre_vote(raft, true);
    raft_set_election_timeout(raft, (unsigned)node->options.election_ms);
    /* Less than the time between ticks, so that no tick is too early for a heartbeat. */
    raft_set_heartbeat_timeout(raft, (unsigned)node->heartbeat_ms / 2);
    return node->is_running = true;
}

void consensus_start(ClusterNode *node) {
    const NodeFile *file = node_file(node);
    Error error;
    if (store_sync_wait(node->store, &error)) return;
    RoundRange rounds = store_rounds(node->store);
    size_t count = rounds.last.index - rounds.base.index;
    struct raft_snapshot_metadata base = {rounds.base.index, rounds.base.term,
                                          .configuration_index = file->members_index};
    struct raft_entry *entries = list_entries(node, rounds.base.index, count);
    if (!entries || !init_raft(node) || !decode(saved_members(file), &base.configuration)) {
        free_entries(entries, count);
        (void)stop_for_now(node);
        return;
    }
    node->agreed_index = rounds.agreed.index;
    node->leader_heard_ms = 0;
    node->is_behind = false;
    struct raft_event event = {
        .type = RAFT_START,
        .start = {file->term, file->vote, &base, base.index + 1, entries, (unsigned)count}};
    bool had_own_term = node->has_own_term;
    if (consensus_step(node, &event)) {
        members_of(&node->raft.configuration, &node->members);
        node->raft.commit_index = node->agreed_index;
    }
    if (had_own_term) node->has_own_term = false;
    if (event.start.entries) free_entries(entries, count);
}
