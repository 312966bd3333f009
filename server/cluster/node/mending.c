/* Copies for a node that could go on without one: its history is damaged, or every database is.
 *
 * A node whose history is damaged gets a peer's, with a copy of the database. A copy costs the node the
 * rounds that it has acknowledged since the copy began. Its log is sound, and others count on it. So such
 * nodes go one at a time, and each first pauses until enough others have those rounds. */
#include "server/cluster/node/internal.h"

#include <sys/param.h>

enum { PAUSE_ELECTIONS = 2, AGAIN_ELECTIONS = 20, DOUBLINGS_MAX = 13 };

static bool is_whole(const ClusterNode *node, const Peer *peer) {
    return peer_is_fresh(node, peer) && peer_is_reachable(node, peer) && peer->status.role >= NODE_FOLLOWER &&
           peer->status.doubt_level == DOUBT_NONE && !peer->status.is_damaged;
}

/* Whether the other voters that have this commit are a majority, or all that there are. */
static bool others_have(const ClusterNode *node, uint64_t commit) {
    size_t others = 0, count = 0;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        if (!member->votes || member->id == node->options.id) continue;
        others++;
        count += is_whole(node, peer) && peer->status.commit >= commit;
    }
    return count >= MIN(others, membership_majority(&node->members));
}

const Peer *mending_choose_donor(const ClusterNode *node) {
    const Peer *donor = NULL;
    if (!peers_leader(node) || !others_have(node, 0)) return NULL;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        if (!is_whole(node, peer)) continue;
        if (!peer->status.has_damaged_history)
            donor = peer;
        else if (peer->id < node->options.id && peer->status.role == NODE_FOLLOWER)
            return NULL;
    }
    return donor;
}

/* Each try costs a whole copy, and fails for good if both nodes lack the same record. So the tries grow
 * rarer, and the peers take turns. */
const Peer *mending_choose_damaged_donor(ClusterNode *node) {
    const Peer *donors[MAX_NODES];
    size_t count = 0;
    if (!node->is_running || !node->leader || node->is_behind || node->now_ms < node->patch_at_ms)
        return NULL;
    FOR_EACH_MEMBER(member, &node->members) {
        const Peer *peer = peer_find(node, member->id);
        if (peer_is_fresh(node, peer) && peer_is_reachable(node, peer) && peer->status.role >= NODE_FOLLOWER)
            donors[count++] = peer;
    }
    if (count == 0) return NULL;
    node->patch_at_ms = node->now_ms + (node->options.election_ms << MIN(node->patch_tries, DOUBLINGS_MAX));
    return donors[node->patch_tries++ % count];
}

bool mending_may_replace(ClusterNode *node) {
    if (!node->paused_until_ms) {
        consensus_stop(node);
        node->start_at_ms = node->paused_until_ms =
            node->now_ms + PAUSE_ELECTIONS * node->options.election_ms;
    }
    if (node->now_ms < node->paused_until_ms) return others_have(node, store_rounds(node->store).last.commit);
    node->copy = COPY_NONE;
    node->copy_at_ms = node->now_ms + AGAIN_ELECTIONS * node->options.election_ms;
    return false;
}
