/* The List is a sequence of nodes in a treap, ordered by position. A node is a run of items that the commit
 * did not touch, an item that it wrote, or a gap, which has no length. The last run is endless, so the List's
 * size need not be known. */
#include "server/engine/history/list_trail.h"

#define ENDLESS (UINT64_C(1) << 62)

struct TrailNode {
    TrailNode *left, *right;
    uint64_t length, total; /* of the node, and of its subtree */
    uint32_t priority;
    bool is_run;
    bool has_grown; /* a later edit inserted at the start of this run */
    Bytes value, old;
};

static uint64_t total_of(const TrailNode *node) {
    return node ? node->total : 0;
}

static TrailNode *rotate_up(TrailNode *parent, TrailNode *child) {
    if (child == parent->left) {
        parent->left = child->right;
        child->right = parent;
    } else {
        parent->right = child->left;
        child->left = parent;
    }
    child->total = parent->total;
    parent->total = total_of(parent->left) + parent->length + total_of(parent->right);
    return child;
}

/* `index` is where a node starts. The new one goes after any gaps that are there. */
static TrailNode *insert_into(TrailNode *tree, uint64_t index, TrailNode *added) {
    if (!tree) return added;
    uint64_t end = total_of(tree->left) + tree->length;
    tree->total += added->length;
    TrailNode *child = index < end ? (tree->left = insert_into(tree->left, index, added))
                                   : (tree->right = insert_into(tree->right, index - end, added));
    return child->priority > tree->priority ? rotate_up(tree, child) : tree;
}

static bool insert(ListTrail *trail, uint64_t index, TrailNode node) {
    TrailNode *added = msgpack_zone_malloc(trail->zone, sizeof *added);
    if (!added) return false;
    trail->random = trail->random * 6364136223846793005U + 1442695040888963407U;
    *added = node;
    added->total = node.length;
    added->priority = (uint32_t)(trail->random >> 32);
    trail->root = insert_into(trail->root, index, added);
    return true;
}

/* Finds the node that has the item at `index`, and the item's offset in it. Adds `growth` to its length. */
static TrailNode *find(const ListTrail *trail, uint64_t index, int64_t growth, uint64_t *offset) {
    for (TrailNode *node = trail->root;;) {
        uint64_t start = total_of(node->left), end = start + node->length;
        node->total += (uint64_t)growth;
        if (index >= start && index < end) {
            node->length += (uint64_t)growth;
            *offset = index - start;
            return node;
        }
        node = index < start ? node->left : node->right;
        if (index >= end) index -= end;
    }
}

static TrailNode *resize(const ListTrail *trail, uint64_t index, int64_t growth) {
    uint64_t offset;
    return find(trail, index, growth, &offset);
}

/* Makes a node start at `index`, and gives it. */
static TrailNode *cut(ListTrail *trail, uint64_t index) {
    uint64_t offset;
    TrailNode *node = find(trail, index, 0, &offset);
    if (offset == 0) return node;
    resize(trail, index, -(int64_t)offset);
    return insert(trail, index - offset, (TrailNode){.length = offset, .is_run = true}) ? node : NULL;
}

bool list_trail_init(ListTrail *trail, msgpack_zone *zone) {
    *trail = (ListTrail){.zone = zone};
    return insert(trail, 0, (TrailNode){.length = ENDLESS, .is_run = true});
}

bool list_trail_own(ListTrail *trail, TrailEdit edit, uint64_t index, Bytes value, Bytes old) {
    TrailNode *node = cut(trail, index);
    if (!node) return false;
    if (edit == EDIT_INSERT) return insert(trail, index, (TrailNode){.length = 1, .value = value});
    if (edit == EDIT_REMOVE) value = (Bytes){0};
    if (!node->is_run) {
        node->value = value;
        if (edit == EDIT_REMOVE) resize(trail, index, -1);
        return true;
    }
    uint64_t length = edit == EDIT_PUT;
    if (!insert(trail, index, (TrailNode){.length = length, .value = value, .old = old})) return false;
    resize(trail, index + length, -1);
    return true;
}

bool list_trail_later(ListTrail *trail, TrailEdit edit, uint64_t index) {
    trail->is_lost |= edit == EDIT_ALL;
    if (trail->is_lost || edit == EDIT_PUT) return true;
    uint64_t offset;
    TrailNode *node = find(trail, index, 0, &offset);
    if (edit == EDIT_INSERT && !node->is_run)
        return insert(trail, index, (TrailNode){.length = 1, .is_run = true, .has_grown = true});
    node->has_grown |= edit == EDIT_INSERT && offset == 0;
    resize(trail, index, edit == EDIT_INSERT ? 1 : -1);
    return true;
}

static bool collect(const TrailNode *node, uint64_t index, TrailChanges *changes) {
    if (!node) return true;
    if (!collect(node->left, index, changes)) return false;
    index += total_of(node->left);
    for (size_t at = changes->count; node->has_grown && at > 0; at--) {
        TrailChange *gap = &changes->items[at - 1];
        if (gap->index != index || gap->is_filled) break;
        gap->is_filled = true;
    }
    bool is_change = !node->is_run && (node->value.size > 0 || node->old.size > 0);
    TrailChange change = {index, node->value, node->old,
                          .is_gone = node->value.size > 0 && node->length == 0};
    return (!is_change || array_append(changes, change)) &&
           collect(node->right, index + node->length, changes);
}

bool list_trail_changes(const ListTrail *trail, TrailChanges *changes) {
    return collect(trail->root, 0, changes);
}
