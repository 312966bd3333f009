/* One node of the B+tree behind Lists and Maps. The root lies inside the collection, and every other node in
 * a Part, which is stored, loaded and evicted on its own. docs/internals/records.md has the record format.
 *
 * A leaf's values are the collection's; a branch's are its children. A Map's entries have keys: in a branch
 * the least key that the child may hold, except that the first is empty. A List's branch counts the items
 * under each child instead.
 *
 * A key's *head* is the four bytes that follow those which all of the node's keys share, so most of a search
 * reads nothing else. A node keeps its keys in one of three forms, here for "ab1234x" and "ab5678y":
 *
 *     plain            heads | ends | ab1234x ab5678y
 *     packed           heads | ends | ab | x y
 *     packed, uniform  heads | ab | x y                  for keys of one size
 *
 * Any key can go into a plain node. A leaf is packed as it is stored or loaded, and stays so until it gets a
 * key that does not fit its form. */
#ifndef CORE_TYPES_TREE_NODE_H
#define CORE_TYPES_TREE_NODE_H

#include <endian.h>

#include "core/heap/packing.h"
#include "core/types/tree/key.h"

enum {
    /* Of the entries of one node, in about the bytes of its record. One insert logs at most a leaf, a branch
     * and a few entries, which this keeps under 8 KB. */
    NODE_MAX_WEIGHT = 2560,
    /* Of a key this long or longer, a node holds this much, and the whole in a Text with its own record. */
    NODE_LONG_KEY = RECORD_INLINE_BYTES + 1,
    TREE_MAX_LEVELS = 32,
    CACHE_LINE = 64,
    HEAD_BYTES = sizeof(uint32_t),
    LONGEST_PACKED_KEY = sizeof(KeyRoom) - HEAD_BYTES,
    /* The low bits of a packed key's end say how many bytes of its head belong to it. */
    HEAD_SIZE_BITS = 3,
};

/* Any other form is uniform, and is the size of each key. */
enum { FORM_PLAIN = 0, FORM_PACKED = LONGEST_PACKED_KEY + 1 };

typedef struct Node {
    Values *values; /* not resolved; NULL if there never were any */
    /* A Map's: its keys, with room for `slots` heads and ends. A List branch's: running totals. */
    Blob *index;
    Values *long_keys; /* beside `values`; NULL until a key is long */
    uint32_t count;
    uint32_t start;  /* of the entries in `values`; 0 but in a List's leaf */
    uint16_t weight; /* means nothing in a List whose root is a leaf */
    uint16_t slots;
    uint16_t shared : 9; /* bytes that all keys start with */
    uint16_t form : 7;
    uint8_t height; /* 0 for a leaf */
    uint8_t cursor; /* a hint: the index after that of the latest insert */
} Node;

typedef struct {
    Entity entity;
    Node node;
} Part;

/* How a List or a Map starts. */
typedef struct {
    Object object;
    Node root;
} Tree;

typedef struct {
    Value value;
    Bytes key;      /* at most NODE_LONG_KEY bytes */
    Value long_key; /* if `key` has that many */
    uint64_t size;  /* in a List's branch */
} Entry;

/* A holder is a List, a Map or a Part. */
static inline Node *node_of(const void *holder) {
    return ((const Cell *)holder)->tag <= TAG_LAST_OBJECT ? &((Tree *)holder)->root : &((Part *)holder)->node;
}

static inline bool holder_is_keyed(const void *holder) {
    Tag tag = ((const Cell *)holder)->tag;
    return tag == TAG_MAP || tag == TAG_MAP_PART;
}

static inline Value *node_values(const Node *node) {
    return node->values->items + node->start;
}

static inline uint32_t *node_heads(const Node *node) {
    return (uint32_t *)node->index->bytes;
}

static inline uint32_t key_head(Bytes key, size_t shared) {
    uint32_t head = 0;
    if (key.size >= shared + sizeof head) {
        memcpy(&head, key.data + shared, sizeof head);
        return be32toh(head);
    }
    for (size_t i = shared; i < key.size; i++)
        head |= (uint32_t)(uint8_t)key.data[i] << (24 - 8 * (i - shared));
    return head;
}

static inline bool node_has_ends(const Node *node) {
    return node->form == FORM_PLAIN || node->form == FORM_PACKED;
}

static inline uint16_t *node_ends(const Node *node) {
    return (uint16_t *)(node_heads(node) + node->slots);
}

static inline char *node_key_bytes(const Node *node) {
    return (char *)(node_ends(node) + (node_has_ends(node) ? node->slots : 0));
}

/* In a large map the leaf is cold: have its lines arrive together, not one for each probe. */
__attribute__((always_inline)) static inline void node_prefetch_heads(const Node *node) {
    const char *last = (const char *)(node_heads(node) + node->count);
    for (const char *line = (const char *)node_heads(node); line < last; line += CACHE_LINE)
        __builtin_prefetch(line);
    __builtin_prefetch(last);
    __builtin_prefetch(node_key_bytes(node));
}

static inline uint64_t *node_totals(const Node *node) {
    return (uint64_t *)node->index->bytes;
}

/* The number of items under a List's node. */
static inline size_t node_total(const Node *node) {
    return node->height && node->count ? node_totals(node)[node->count - 1] : node->count;
}

size_t value_weight(Value held);
/* The weight of the entries from `from` up to `to`. */
size_t node_weigh(const void *holder, size_t from, size_t to);
/* `room` is as for node_key. */
Entry node_entry(const void *holder, size_t index, KeyRoom *room);

/* The functions below change a node; the caller has passed its holder through the barrier. */

/* Replaces `removed` entries from `at` on with room for `added` ones with keys of `key_bytes` in all. Call
 * node_fill for each in turn, then node_close. Only a List's root leaf can be refused: false, with a fault.
 */
bool node_open(Vm *vm, void *holder, size_t at, size_t removed, size_t added, size_t key_bytes);
void node_fill(Vm *vm, void *holder, size_t index, Entry entry);
void node_close(void *holder, size_t at, size_t added);

/* Replaces `removed` entries with one, whose key must not lie in this node. */
void node_put(Vm *vm, void *holder, size_t at, size_t removed, Entry entry);
void node_remove(Vm *vm, void *holder, size_t at, size_t count);
void node_set_value(Vm *vm, Node *node, size_t index, Value value);
/* Inserts at `at` copies of another node's entries from `from` up to `to`. */
void node_copy(Vm *vm, void *holder, size_t at, const void *source, size_t from, size_t to);
/* Gives a List's leaf room for `capacity` items. False, with a fault, past the budget. */
bool node_reserve(Vm *vm, Node *node, size_t capacity);

/* Gives up much spare room and packs a leaf's keys, behind the barrier: a stored node stays in memory long,
 * and is copied for undo. */
void node_trim(Vm *vm, void *holder);

#endif
