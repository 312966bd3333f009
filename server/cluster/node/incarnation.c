/* A node can have had several directories: a move leaves the original behind, and so does a disk that did not
 * mount. Nothing in the old one shows that. So a node that starts on a copy or on an empty directory takes a
 * new *incarnation*, a higher number, and takes no part until every voter has saved that number. The voters
 * then heed no earlier incarnation, and one that hears of a later one is in doubt, as a copy is. */
#include "server/cluster/node/internal.h"

#include <sys/param.h>

static size_t place_of(const Incarnations *table, uint64_t id) {
    size_t place = 0;
    while (place < NODE_INCARNATIONS_MAX && table->of[place].id != id) place++;
    return place;
}

static uint64_t latest(const Incarnations *table, uint64_t id) {
    size_t place = place_of(table, id);
    return place < NODE_INCARNATIONS_MAX ? table->of[place].number : 0;
}

/* A node that was removed keeps its place until a member needs it. Gives whether the table changed. */
static bool note(const ClusterNode *node, Incarnations *table, uint64_t id, uint64_t number) {
    if (id == 0 || number <= latest(table, id)) return false;
    size_t place = MIN(place_of(table, id), place_of(table, 0));
    bool is_member = id == node->options.id || membership_find(&node->members, id);
    for (size_t i = 0; is_member && place == NODE_INCARNATIONS_MAX && i < NODE_INCARNATIONS_MAX; i++)
        if (table->of[i].id != node->options.id && !membership_find(&node->members, table->of[i].id))
            place = i;
    if (place == NODE_INCARNATIONS_MAX) return false;
    table->of[place].id = id;
    table->of[place].number = number;
    return true;
}

uint64_t incarnation_latest(const ClusterNode *node, uint64_t id) {
    return latest(&node->incarnations, id);
}

void incarnations_put(const ClusterNode *node, ByteBuffer *out) {
    for (size_t i = 0; i < place_of(&node->incarnations, 0); i++) {
        number_put(out, node->incarnations.of[i].id);
        number_put(out, node->incarnations.of[i].number);
    }
}

/* A node with no file may forget the table, as it then hears from every voter again before it counts. */
static bool adopt(ClusterNode *node, const Incarnations *table, const NodeFile *file) {
    Incarnations before = node->incarnations;
    node->incarnations = *table;
    node->status_at_ms = 0;
    if (!file->id || node_save(node, file)) return true;
    node->incarnations = before;
    return false;
}

void incarnations_hear(ClusterNode *node, Peer *peer, Bytes theirs) {
    Incarnations table = node->incarnations;
    bool has_news = false;
    peer->known_incarnation = 0;
    for (uint64_t id, number; number_take(&theirs, &id) && number_take(&theirs, &number);) {
        has_news |= note(node, &table, id, number);
        if (id == node->options.id) peer->known_incarnation = number;
    }
    if (!has_news) return;
    NodeFile file = *node_file(node);
    bool is_outdated = latest(&table, node->options.id) > file.incarnation;
    bool is_surprised = is_outdated && !doubt_covers_vote(node_doubt_level(node));
    if (is_surprised) {
        node_file_add_doubt(&file, DOUBT_COPIED, (RoundPoint){0});
        file.led_term = 0;
    }
    if (!adopt(node, &table, &file)) return;
    if (is_outdated) node->has_new_incarnation = false;
    if (!is_surprised) return;
    consensus_stop(node);
    peers_renew_nonce(node);
    node->has_told_doubt = true;
    engine_log(node->engine,
               "cluster: this node has run on another directory since it last ran on %s, which is therefore "
               "out of date; it takes no part until it has heard from all the others",
               node->engine->options.store.directory);
}

bool incarnation_renew(ClusterNode *node, const Membership *witnesses) {
    if (!node->has_new_incarnation) {
        Incarnations table = node->incarnations;
        NodeFile file = *node_file(node);
        file.incarnation = latest(&table, node->options.id) + 1;
        (void)note(node, &table, node->options.id, file.incarnation);
        if (!adopt(node, &table, &file)) return false;
        node->has_new_incarnation = true;
    }
    FOR_EACH_MEMBER(member, witnesses) {
        const Peer *peer = peer_find(node, member->id);
        if (member->votes && member->id != node->options.id &&
            (!peer || peer->known_incarnation != node_file(node)->incarnation))
            return false;
    }
    return true;
}
