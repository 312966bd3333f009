/* Each tree is a treap in the order of the intervals' starts. A node knows the interval that ends last in its
 * subtree, so a search skips the subtrees that end before its key. */
#include "server/live/intervals.h"

#include "core/base/byte_order.h"

#include <xxhash.h>

/* The first bytes of a key as a number. Two that differ have the order of their keys, so most steps of a
 * search compare no bytes and touch one node. */
typedef unsigned __int128 Head;

struct Interval {
    Head start_head;
    Head reach_head; /* of the last end among the node and its left subtree */
    Interval *left, *right;
    const Interval *ends_last; /* in the whole subtree */
    void *subscriber;
    Oid holder;
    uint64_t priority; /* also orders intervals with the same start */
    uint8_t from_size, to_size;
    char bounds[];
};

static Head head_of(Bytes key) {
    char bytes[sizeof(Head)] = {0};
    if (key.size > 0) memcpy(bytes, key.data, key.size < sizeof bytes ? key.size : sizeof bytes);
    return (Head)load_be64(bytes) << 64 | load_be64(bytes + sizeof(uint64_t));
}

static Bytes start_of(const Interval *interval) {
    return (Bytes){interval->bounds, interval->from_size};
}

static Bytes end_of(const Interval *interval) {
    return (Bytes){interval->bounds + interval->from_size, interval->to_size};
}

static bool ends_after(const Interval *interval, Bytes key) {
    return interval->to_size == 0 || bytes_compare(end_of(interval), key) > 0;
}

static bool precedes(const Interval *one, const Interval *other) {
    int order = bytes_compare(start_of(one), start_of(other));
    /* By the low half, since a tie that followed the priority itself would make a chain. */
    if (order == 0)
        order = ((uint32_t)one->priority > (uint32_t)other->priority) -
                ((uint32_t)one->priority < (uint32_t)other->priority);
    return order ? order < 0 : (uintptr_t)one < (uintptr_t)other;
}

static const Interval *later_end(const Interval *interval, const Interval *subtree) {
    bool is_later = subtree && interval->to_size > 0 && ends_after(subtree->ends_last, end_of(interval));
    return is_later ? subtree->ends_last : interval;
}

/* For a node whose children have changed. */
static Interval *refresh(Interval *node) {
    const Interval *reach = later_end(node, node->left);
    node->reach_head = reach->to_size > 0 ? head_of(end_of(reach)) : ~(Head)0;
    node->ends_last = later_end(reach, node->right);
    return node;
}

static void split(Interval *tree, const Interval *pivot, Interval **before, Interval **after) {
    if (!tree) {
        *before = *after = NULL;
    } else if (precedes(tree, pivot)) {
        split(tree->right, pivot, &tree->right, after);
        *before = refresh(tree);
    } else {
        split(tree->left, pivot, before, &tree->left);
        *after = refresh(tree);
    }
}

static Interval *merge(Interval *before, Interval *after) {
    if (!before || !after) return before ? before : after;
    if (before->priority > after->priority) {
        before->right = merge(before->right, after);
        return refresh(before);
    }
    after->left = merge(before, after->left);
    return refresh(after);
}

static Interval *with(Interval *tree, Interval *added) {
    if (!tree || added->priority > tree->priority) {
        split(tree, added, &added->left, &added->right);
        return refresh(added);
    }
    Interval **child = precedes(added, tree) ? &tree->left : &tree->right;
    *child = with(*child, added);
    return refresh(tree);
}

static Interval *without(Interval *tree, const Interval *removed) {
    assert(tree);
    if (tree == removed) return merge(tree->left, tree->right);
    Interval **child = precedes(removed, tree) ? &tree->left : &tree->right;
    *child = without(*child, removed);
    return refresh(tree);
}

Interval *intervals_add(Intervals *intervals, const KeyRange *range, void *subscriber) {
    Interval *interval = malloc(sizeof *interval + range->from.size + range->to.size);
    HashSlot *root = interval ? hash_table_claim(&intervals->roots, range->holder) : NULL;
    if (!root) {
        free(interval);
        return NULL;
    }
    intervals->added++;
    *interval = (Interval){
        .start_head = head_of(bound_bytes(&range->from)),
        .subscriber = subscriber,
        .holder = range->holder,
        .priority = XXH3_64bits_withSeed(&intervals->added, sizeof intervals->added, intervals->seed),
        .from_size = range->from.size,
        .to_size = range->to.size};
    memcpy(interval->bounds, range->from.bytes, range->from.size);
    memcpy(interval->bounds + range->from.size, range->to.bytes, range->to.size);
    root->value = with(root->value, interval);
    return interval;
}

void intervals_remove(Intervals *intervals, Interval *interval) {
    HashSlot *root = hash_table_slot(&intervals->roots, interval->holder);
    Interval *rest = without(root->value, interval);
    if (rest)
        root->value = rest;
    else
        hash_table_remove(&intervals->roots, interval->holder);
    if (intervals->roots.count == 0) hash_table_deinit(&intervals->roots);
    free(interval);
}

bool interval_equals(const Interval *interval, const KeyRange *range) {
    return interval->holder == range->holder &&
           bytes_compare(start_of(interval), bound_bytes(&range->from)) == 0 &&
           bytes_compare(end_of(interval), bound_bytes(&range->to)) == 0;
}

typedef struct {
    KeySpan span;
    Head from_head, to_head;
    void (*visit)(void *context, void *subscriber);
    void *context;
} Search;

static bool has_end(const KeySpan *span) {
    return span->to.size > 0 || span->includes_to;
}

static bool starts_past(const Interval *interval, const Search *search) {
    if (LIKELY(interval->start_head != search->to_head)) return interval->start_head > search->to_head;
    const KeySpan *span = &search->span;
    return has_end(span) && bytes_compare(start_of(interval), span->to) >= (int)span->includes_to;
}

static void find_in(const Interval *tree, const Search *search) {
    Bytes from = search->span.from;
    while (tree) {
        if (starts_past(tree, search)) {
            tree = tree->left;
            continue;
        }
        if (UNLIKELY(tree->reach_head >= search->from_head)) {
            if (tree->left && ends_after(tree->left->ends_last, from)) find_in(tree->left, search);
            if (ends_after(tree, from)) search->visit(search->context, tree->subscriber);
        }
        tree = tree->right;
    }
}

void intervals_find(const Intervals *intervals, Oid holder, const KeySpan *span,
                    void (*visit)(void *context, void *subscriber), void *context) {
    const Interval *tree = hash_table_get(&intervals->roots, holder);
    if (!tree) return;
    find_in(tree, &(Search){*span, head_of(span->from), has_end(span) ? head_of(span->to) : ~(Head)0, visit,
                            context});
}
