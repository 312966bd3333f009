/* A lineage names a cluster, from its founding or a recovery until the next recovery. Nodes of two lineages
 * tell each other their status, and nothing else. Its bits are
 *
 *     family (20) | generation (12) | random (32)
 *
 * Founding draws them, with the generation 0. A recovery keeps the family and counts the generation up, so a
 * node from before it can tell its cluster's successor from a stranger. */
#include "core/base/byte_order.h"
#include "server/cluster/node/internal.h"
#include "server/engine/timeline.h"

enum { GENERATION_SHIFT = 32, FAMILY_SHIFT = 44, GENERATIONS = 1 << (FAMILY_SHIFT - GENERATION_SHIFT) };

/* A recovery skips at least this many ids, which is more than the lost commits can have used. The rest of the
 * gap is random, in case the cluster is recovered twice from the same commit. */
static const uint64_t ID_GAP_MIN = UINT64_C(1) << 40, ID_GAP_SPREAD = UINT64_C(1) << 43;

static const Bytes KEY = {"lineage", sizeof "lineage" - 1};
enum { VALUE_SIZE = 1 + sizeof(uint64_t) }; /* a uint64 of msgpack */

uint64_t cluster_node_lineage(const ClusterNode *node) {
    return node_file(node)->lineage ? node_file(node)->lineage : node->stored_lineage;
}

static uint64_t generation_of(uint64_t lineage) {
    return (lineage >> GENERATION_SHIFT) % GENERATIONS;
}

static uint64_t lineage_make(uint64_t family, uint64_t generation, uint64_t random) {
    return family >> FAMILY_SHIFT << FAMILY_SHIFT | generation << GENERATION_SHIFT | (uint32_t)random | 1;
}

uint64_t lineage_first(uint64_t random) {
    return lineage_make(random, 0, random);
}

bool lineage_is_first(uint64_t lineage) {
    return generation_of(lineage) == 0;
}

uint64_t lineage_draw_successor(const ClusterNode *node) {
    uint64_t old = node->successor ? node->successor_lineage : cluster_node_lineage(node);
    uint64_t drawn = node_random(node);
    return lineage_make(old ? old : drawn, generation_of(old) % (GENERATIONS - 1) + 1, drawn);
}

static bool is_successor(uint64_t lineage, uint64_t of) {
    uint64_t ahead = ((lineage >> GENERATION_SHIFT) - (of >> GENERATION_SHIFT)) % GENERATIONS;
    return lineage >> FAMILY_SHIFT == of >> FAMILY_SHIFT && ahead > 0 && ahead < GENERATIONS / 2;
}

const char *kinship_trouble(Kinship kinship) {
    static const char *const troubles[] = {
        [KIN_STRANGER] = "is of another cluster; to add it to this one, start it on an empty directory",
        [KIN_BEFORE_RECOVERY] =
            "is out of date: it is of this cluster from before a recovery; start it on an "
            "empty directory, and add it",
        [KIN_AFTER_RECOVERY] = "has the cluster since a recovery, so the node that reports this is out of "
                               "date; start the reporting node on an empty directory, and add it there",
    };
    return troubles[kinship];
}

/* Even a leader stops, or both clusters would take writes. The node keeps its database. */
static void yield_to_successor(ClusterNode *node, uint64_t peer, uint64_t lineage) {
    node->has_met_successor = true;
    if (!node->successor || is_successor(lineage, node->successor_lineage)) {
        node->successor = peer;
        node->successor_lineage = lineage;
        consensus_stop(node);
    }
    NodeFile file = *node_file(node);
    if (!file.id || file.successor_lineage == node->successor_lineage) return;
    file.successor = node->successor;
    file.successor_lineage = node->successor_lineage;
    (void)node_save(node, &file); /* or else at the next message */
}

void lineage_meet_other(ClusterNode *node, Peer *peer, uint64_t lineage) {
    uint64_t own = cluster_node_lineage(node);
    bool is_news = node->now_ms >= peer->foreign_until_ms;
    peer->foreign_until_ms = node->now_ms + 2 * node->options.election_ms;
    peer->kinship = is_successor(lineage, own)   ? KIN_AFTER_RECOVERY
                    : is_successor(own, lineage) ? KIN_BEFORE_RECOVERY
                                                 : KIN_STRANGER;
    if (peer->kinship == KIN_AFTER_RECOVERY)
        yield_to_successor(node, peer->id, lineage);
    else if (is_news)
        engine_log(node->engine, "cluster: node %" PRIu64 " %s", peer->id, kinship_trouble(peer->kinship));
}

Status lineage_read(ClusterNode *node, uint64_t *out, Error *error) {
    Bytes stored;
    *out = 0;
    if (store_system_get(node->store, KEY, &stored, error)) return error->status;
    if (stored.size == VALUE_SIZE) *out = load_be64(stored.data + 1);
    return STATUS_OK;
}

/* A new database needs such a commit, since a reply that shows commit 0 would wait for no ticket. And after a
 * recovery, a reference to an object of the lost commits must lead nowhere. */
Status lineage_begin(ClusterNode *node, Error *error) {
    char value[VALUE_SIZE] = {'\xcf'};
    save_be64(value + 1, node_file(node)->lineage);
    uint64_t stored;
    Status status = lineage_read(node, &stored, error);
    /* A leader that cannot read it has damage, and hands over. */
    if (status ? status != ERR_NOT_FOUND : stored == node_file(node)->lineage) return STATUS_OK;
    uint64_t lineage = node_file(node)->lineage, timeline = lineage % (UINT64_C(1) << FAMILY_SHIFT);
    if ((!lineage_is_first(lineage) && timeline_begin(node->store, timeline, error)) ||
        store_system_put(node->store, KEY, (Bytes){value, sizeof value}, error) ||
        (!status && secret_join_era(node->engine, error))) {
        store_abort(node->store);
        return error->status;
    }
    if (!lineage_is_first(lineage))
        node->engine->vm->next_oid += ID_GAP_MIN + node_random(node) % ID_GAP_SPREAD;
    store_note_collection(node->store); /* so that a database that is full can still have a leader */
    if (engine_commit_as(node->engine, &(Author){.verb = bytes_of("cluster")}, error)) return error->status;
    secret_load(node->engine);
    return STATUS_OK;
}
