/* Founds a cluster, or takes a copy of its database.
 *
 * Only the node with the lowest id founds a cluster, from its own database, and only when all the others have
 * told it that no cluster exists yet. Every other node takes a copy before it starts libraft. So empty nodes
 * can never outvote a full one, and a node that comes back empty joins instead of founding. */
#include "server/cluster/node/internal.h"
#include "server/engine/readers/readers.h"

#include <sys/param.h>

enum {
    QUIET_ELECTIONS = 4,
    COPY_AGAIN_ELECTIONS = 2,
};

static bool is_first(const ClusterNode *node) {
    return node->options.listed.members[0].id == node->options.id;
}

static bool has_no_file(const ClusterNode *node) {
    return node_file(node)->id == 0 && node_file(node)->doubt.level == DOUBT_NONE;
}

static bool has_database(const ClusterNode *node) {
    return store_is_replicated(node->store) && node_file(node)->members_size > 0;
}

/* The node has a cluster's database, but has lost the file that goes with it. */
static bool is_orphan(const ClusterNode *node) {
    return store_is_replicated(node->store) && !has_database(node);
}

static bool is_awaited_database(const ClusterNode *node, const NodeFile *file) {
    StoreStats stats = store_stats(node->store);
    return file->base.index && file->base.commit == stats.run &&
           memcmp(file->identity, stats.identity, sizeof stats.identity) == 0;
}

/* The saved base lets a start finish this. */
static Status finish_beginning(ClusterNode *node, Error *error) {
    NodeFile file = *node_file(node);
    if (!store_is_replicated(node->store) && is_awaited_database(node, &file) &&
        store_begin_rounds(node->store, file.base, error))
        return error->status;
    file.base = (RoundPoint){0};
    return node_write_file(node, &file, error);
}

Status joining_begin_rounds(ClusterNode *node, NodeFile *file, Error *error) {
    memcpy(file->identity, store_stats(node->store).identity, sizeof file->identity);
    return node_write_file(node, file, error) ? error->status : finish_beginning(node, error);
}

Status joining_refuse_directory(const ClusterNode *node, uint64_t owner, Error *error) {
    return error_set(error, ERR_CONFLICT, "%s is the directory of node %" PRIu64 ", not of node %" PRIu64,
                     node->engine->options.store.directory, owner, node->options.id);
}

Status joining_open(ClusterNode *node, Error *error) {
    const NodeFile *saved = node_file(node);
    const char *path = node->engine->options.store.directory;
    if (saved->id && saved->id != node->options.id) return joining_refuse_directory(node, saved->id, error);
    /* Saving also mends a damaged half of the file. */
    if (format_1_take_over(node, error) || (saved->id && finish_beginning(node, error))) return error->status;
    bool is_foreign = !store_is_replicated(node->store) && store_run_commit(node->store) > 0;
    if (is_foreign && !(has_no_file(node) && is_first(node)))
        return error_set(error, ERR_CONFLICT,
                         "%s holds a database, which only the first node (%" PRIu64
                         ") may bring to a new cluster; start this one on an empty directory",
                         path, node->options.listed.members[0].id);
    if (saved->is_alone && saved->members_index == 1 && node->options.listed.count > 1 &&
        lineage_is_first(saved->lineage))
        return error_set(error, ERR_CONFLICT,
                         "%s was founded as a cluster of one, but --cluster lists other nodes. To join their "
                         "cluster, start this node on an empty directory. To add them to this one, list only "
                         "this node, and run `slotdb cluster add`",
                         path);
    if (saved->id && !store_is_replicated(node->store) && saved->doubt.level < DOUBT_LOST) {
        NodeFile file = *saved;
        node_file_add_doubt(&file, DOUBT_LOST, (RoundPoint){0});
        if (node_write_file(node, &file, error)) return error->status;
    }
    Error unknown;
    if (is_orphan(node) && lineage_read(node, &node->stored_lineage, &unknown)) node->stored_lineage = 0;
    node->has_told_doubt = saved->doubt.level != DOUBT_NONE;
    if (node->has_told_doubt)
        engine_log(node->engine,
                   "cluster: this node may lack commits that it had acknowledged, so it will not "
                   "vote for a node that may lack them too");
    return STATUS_OK;
}

/* ---- Founding ---- */

static void found(ClusterNode *node) {
    NodeHost *host = node->host;
    NodeFile file = {.id = node->options.id,
                     .lineage = lineage_first(node_random(node)),
                     .term = 1,
                     .base = {1, 1, store_run_commit(node->store)},
                     .members_index = 1};
    Error error = out_of_memory;
    if ((host->check_founding && host->check_founding(host, &error)) ||
        !members_encode(&node->members, &file) || joining_begin_rounds(node, &file, &error)) {
        node_fail(node, &error);
        return;
    }
    FOR_EACH_PEER(peer, node) if (peer_is_fresh(node, peer)) peer->founding_nonce = peer->status.nonce;
    engine_log(node->engine, "founded a cluster of %zu", node->members.count);
    engine_wake_in(node->engine, 0);
}

/* False if there is a cluster already. */
static bool try_to_found(ClusterNode *node) {
    const Membership *listed = &node->options.listed;
    size_t empty = 1;
    FOR_EACH_PEER(peer, node) {
        if (peer->status.role && (peer->lineage || peer->status.last.index)) return false;
        empty += peer_is_fresh(node, peer) && peer_is_reachable(node, peer) &&
                 membership_find(listed, peer->id) && peer->status.listed_hash == node_listed_hash(node);
    }
    /* A node that is down may have the database that the others have lost. So may one that was added since
     * --cluster was written, and it gets the time to speak up. */
    if (empty == listed->count &&
        (empty == 1 || node->now_ms >= node->opened_ms + node->options.election_ms / 2))
        found(node);
    return true;
}

static void explain_wait(ClusterNode *node) {
    const Peer *best = peers_best(node);
    if (node->now_ms < node->opened_ms + QUIET_ELECTIONS * node->options.election_ms) return;
    if (is_orphan(node)) {
        node_complain(node,
                      "this node has lost its file `" NODE_FILE_NAME
                      "`, so it keeps its database, at commit %" PRIu64
                      ", and waits for a leader; if most nodes have lost files, run `slotdb cluster recover` "
                      "on the node with the highest commit",
                      store_rounds(node->store).agreed.commit);
        return;
    }
    FOR_EACH_PEER(peer, node) {
        if (best || !peer_is_reachable(node, peer) || peer->status.listed_hash == node_listed_hash(node))
            continue;
        node_complain(node, "node %" PRIu64 " has another --cluster; the founding nodes must have the same",
                      peer->id);
        return;
    }
    if (best && doubt_needs_operator(node))
        node_complain(node, LOST_MAJORITY_ADVICE);
    else if (best)
        node_complain(node,
                      "this node lacks the database, and waits for a leader or for all the other nodes");
    else if (!has_no_file(node))
        node_complain(node, "this node lacks the database, and reaches no node that has it");
    else
        node_complain(
            node,
            "waiting for the first node to found the cluster, which it does once all nodes of --cluster run");
}

/* ---- Copies ---- */

/* A label is these numbers, the database's identity, and the agreed members. */
typedef struct {
    RoundPoint point;
    uint64_t lineage, term, members_index, has_damaged_history;
    Bytes identity, members;
} Label;

Status cluster_node_offer_copy(ClusterNode *node, Snapshot **snapshot, ByteBuffer *label, Error *error) {
    const NodeFile *file = node_file(node);
    if (!has_database(node) || node->successor)
        return error_set(error, ERR_CONFLICT, "node %" PRIu64 " has no database to give", node->options.id);
    RoundPoint point = store_rounds(node->store).agreed;
    StoreStats stats = store_stats(node->store);
    const uint64_t numbers[] = {
        point.index,         round_tagged_term(point),      point.commit, file->lineage, file->term,
        file->members_index, node_has_damaged_history(node)};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) number_put(label, numbers[i]);
    text_put(label, (Bytes){(const char *)stats.identity, sizeof stats.identity});
    text_put(label, (Bytes){file->members, file->members_size});
    return label->failed ? store_out_of_memory(error) : snapshot_new(node->store, snapshot, error);
}

static bool label_decode(Bytes rest, Label *out) {
    uint64_t *const numbers[] = {
        &out->point.index, &out->point.term,    &out->point.commit,       &out->lineage,
        &out->term,        &out->members_index, &out->has_damaged_history};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!number_take(&rest, numbers[i])) return false;
    out->point = round_point_of(out->point.index, out->point.term, out->point.commit);
    return text_take(&rest, &out->identity) && out->identity.size == STORE_IDENTITY_SIZE &&
           text_take(&rest, &out->members) && out->members.size <= NODE_MEMBERS_MAX_BYTES;
}

void cluster_node_end_copy(ClusterNode *node, Bytes label, const Error *failure) {
    byte_buffer_clear(&node->copy_label);
    if (!failure && !byte_buffer_append(&node->copy_label, label.data, label.size)) failure = &out_of_memory;
    /* Tries with a damaged donor are rare, and the complaint of the damage would crowd their causes out. */
    if (failure && node->patch_tries) node->complained_ms = 0;
    if (failure)
        node_complain(node, "the copy of the database failed, and will be tried again: %s", failure->message);
    node->copy = failure ? COPY_NONE : COPY_BUILT;
    node->paused_until_ms = 0;
    node->copy_at_ms = failure ? node->now_ms + COPY_AGAIN_ELECTIONS * node->options.election_ms : 0;
    engine_wake_in(node->engine, 0);
}

static bool needs_copy(const ClusterNode *node) {
    return !has_database(node) || node->is_behind || store_has_met_damage(node->store);
}

/* Only a leader is known to have every answered commit. With none, this node may be the last that has some.
 */
static bool may_give_up_database(const ClusterNode *node, RoundPoint donors_last, uint64_t copys_commit) {
    RoundRange own = store_rounds(node->store);
    return !is_orphan(node) || peers_leader(node) ||
           (!round_is_behind(donors_last, own.last) && copys_commit >= own.agreed.commit);
}

/* A node that needs a copy itself gives none, however sound it is. */
static bool reaches_sound_database(const ClusterNode *node) {
    FOR_EACH_PEER(peer, node) {
        if (!membership_find(&node->members, peer->id)) continue;
        if (peer_is_reachable(node, peer) && peer->status.role >= NODE_FOLLOWER && !peer->status.is_damaged)
            return true;
    }
    return false;
}

static bool can_give(const Peer *peer, bool with_sound_history) {
    return peer->status.has_database && !peer->status.is_damaged &&
           !(with_sound_history && peer->status.has_damaged_history);
}

static const Peer *find_donor(const ClusterNode *node, bool with_sound_history) {
    const Peer *leader = peers_leader(node), *best = peers_best(node);
    /* A node that stays empty can be added as it is after the recovery. */
    if (node_doubt_level(node) == DOUBT_FORGOT && !node->is_cofounder && doubt_fears_lost_majority(node))
        return NULL;
    if (leader && can_give(leader, with_sound_history)) return leader;
    if (!leader && has_database(node)) return NULL;
    if (!leader && best && !node->is_cofounder && doubt_unheard_voter(node, &best->members, best->lineage))
        return NULL;
    if (best && !may_give_up_database(node, best->status.last, best->status.commit)) return NULL;
    FOR_EACH_PEER(peer, node) {
        /* A node that was removed may still run, with the database of that day. */
        if (leader && !membership_find(&leader->members, peer->id)) continue;
        if (peer_is_fresh(node, peer) && peer_is_reachable(node, peer) &&
            can_give(peer, with_sound_history) &&
            (leader ? peer->status.role == NODE_FOLLOWER : peer == best))
            return peer;
    }
    return NULL;
}

static const Peer *choose_donor(ClusterNode *node) {
    if (!needs_copy(node)) return mending_choose_donor(node);
    if (has_database(node) && !reaches_sound_database(node)) return mending_choose_damaged_donor(node);
    const Peer *donor = find_donor(node, true);
    return donor ? donor : find_donor(node, false);
}

/* Much may have happened while the copy was on its way. */
static bool is_of_use(ClusterNode *node, const Label *label) {
    RoundRange rounds = store_rounds(node->store);
    const Peer *best = peers_best(node);
    uint64_t lineage = cluster_node_lineage(node), index = label->point.index;
    if (node_is_raft_leader(node) || (lineage && lineage != label->lineage)) return false;
    if (!may_give_up_database(node, best ? best->status.last : label->point, label->point.commit))
        return false;
    if (!has_database(node)) return true;
    /* Its log is sound, and may be one of the few that have the commits which a lagging donor lacks. */
    if (store_has_met_damage(node->store)) return label->point.commit >= node->copy_floor;
    if (!needs_copy(node) && node_has_damaged_history(node)) return !label->has_damaged_history;
    return index > rounds.last.index ||
           (index > rounds.agreed.index && store_round_point(node->store, index).term != label->point.term);
}

static void prepare_file(const ClusterNode *node, const Label *label, NodeFile *file) {
    RoundPoint last = store_rounds(node->store).last;
    *file = *node_file(node);
    if (has_no_file(node)) file->doubt.level = node->is_cofounder ? DOUBT_NONE : DOUBT_FORGOT;
    if (round_is_behind(label->point, last)) node_file_add_doubt(file, DOUBT_LOST, last);
    if (label->term > file->term) file->vote = 0;
    file->id = node->options.id;
    file->lineage = label->lineage;
    file->term = MAX(file->term, label->term);
    file->base = label->point;
    memcpy(file->identity, label->identity.data, sizeof file->identity);
    if (label->members_index <= file->members_index) return;
    file->members_index = label->members_index;
    file->members_size = label->members.size;
    memcpy(file->members, label->members.data, label->members.size);
}

static Status take_copy(ClusterNode *node, const Label *label, Error *error) {
    static const Error cause = {.status = ERR_NOT_LEADER,
                                .message = "this node has taken a copy of the database; ask again"};
    NodeFile file;
    readers_drop_all(node->engine, &cause);
    node->copy_at_ms = node->now_ms + node->heartbeat_ms;
    /* A backup or a peer still reads the old database. */
    if (store_is_being_read(node->store)) return STATUS_OK;
    consensus_stop(node);
    /* Without its file, or after a fork, the copy may lack some of what this database has. */
    bool keeps_old = is_orphan(node) || (has_database(node) && node_file(node)->may_have_forked);
    char prefix[sizeof "replaced-18446744073709551615-"];
    (void)snprintf(prefix, sizeof prefix, "replaced-%" PRIu64 "-", store_rounds(node->store).last.commit);
    prepare_file(node, label, &file);
    if (!node_save(node, &file)) return STATUS_OK;
    if (keeps_old)
        engine_log(node->engine,
                   "cluster: the old database is kept as %s/%s*; delete those files once the cluster is seen "
                   "to lack nothing",
                   node->engine->options.store.directory, prefix);
    if (store_replace_keeping(node->store, node->options.copy_directory, keeps_old ? prefix : NULL, error) ||
        engine_recover(node->engine, &cause, error) || finish_beginning(node, error))
        return error->status;
    node_note_fork(node, false);
    node->copy = COPY_NONE;
    node->is_behind = false;
    node->start_at_ms = node->patch_at_ms = node->patch_tries = node->copy_floor = 0;
    node->stats.copies++;
    (void)members_decode((Bytes){file.members, file.members_size}, &node->members);
    peers_renew_nonce(node);
    engine_log(node->engine, "took the copy, at commit %" PRIu64, store_run_commit(node->store));
    if (label->has_damaged_history)
        engine_log(node->engine,
                   "cluster: the other node's history is damaged, so this node's begins at commit %" PRIu64,
                   history_stats(node->store).oldest);
    return STATUS_OK;
}

void joining_advance(ClusterNode *node) {
    Error error;
    Label label;
    if (node->copy == COPY_FETCHING || node->now_ms < node->copy_at_ms || node->successor) return;
    if (node->copy == COPY_BUILT) {
        if (!label_decode(byte_buffer_bytes(&node->copy_label), &label) || !is_of_use(node, &label))
            node->copy = COPY_NONE;
        else if ((needs_copy(node) || !node_has_damaged_history(node) || mending_may_replace(node)) &&
                 take_copy(node, &label, &error))
            node_fail(node, &error);
        return;
    }
    if (store_has_met_damage(node->store) && cluster_node_has_listened(node) && !reaches_sound_database(node))
        node_complain(node, "this node's database is damaged, and it reaches no node with a sound one to "
                            "copy; unless the damaged ones add up to a whole, start such a node, or else run "
                            "`slotdb --stale check` on each node, and "
                            "restore a backup or salvage the best");
    if (!(needs_copy(node) || node_has_damaged_history(node)) || node_is_raft_leader(node)) return;
    const Peer *donor = has_no_file(node) && is_first(node) && try_to_found(node) ? NULL : choose_donor(node);
    if (!donor) {
        if (!has_database(node)) explain_wait(node);
    } else if (!store_is_replicated(node->store) && store_run_commit(node->store) > 0) {
        error_set(&error, ERR_CONFLICT,
                  "%s holds a database, but node %" PRIu64
                  " is in a cluster already; start this node on an empty directory to join it",
                  node->engine->options.store.directory, donor->id);
        node_fail(node, &error);
    } else {
        if (store_has_met_damage(node->store) || node_has_damaged_history(node))
            node_complain(node, "this node's %s is damaged, so it takes a copy from node %" PRIu64,
                          store_has_met_damage(node->store) ? "database" : "history", donor->id);
        if (!node->copy_floor && has_database(node))
            node->copy_floor = store_rounds(node->store).agreed.commit;
        node->copy = COPY_FETCHING;
        node->host->fetch_copy(node->host, donor->id);
    }
}
