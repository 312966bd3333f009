/* The keys of a Map's node: reading and searching them, and changing their form (node.h). */
#ifndef CORE_TYPES_TREE_NODE_KEYS_H
#define CORE_TYPES_TREE_NODE_KEYS_H

#include "core/types/tree/node.h"

/* What a packed node keeps of a key beyond its head. */
static inline size_t tail_size(const Node *node, size_t key_size) {
    size_t known = (size_t)node->shared + HEAD_BYTES;
    return key_size > known ? key_size - known : 0;
}

/* Where a key starts among node_key_bytes or, if it is packed, where its tail does. `index` may be the count.
 */
static inline size_t node_key_offset(const Node *node, size_t index) {
    if (node->form == FORM_PLAIN) return index ? node_ends(node)[index - 1] : 0;
    if (node->form == FORM_PACKED && index > 0) return node_ends(node)[index - 1] >> HEAD_SIZE_BITS;
    return node->shared + index * tail_size(node, node->form);
}

/* A plain key, or the tail of a packed one. */
static inline Bytes node_key_piece(const Node *node, size_t index) {
    size_t offset = node_key_offset(node, index);
    return (Bytes){node_key_bytes(node) + offset, node_key_offset(node, index + 1) - offset};
}

static inline size_t node_key_size(const Node *node, size_t index) {
    if (!node_has_ends(node)) return node->form;
    size_t size = node_key_piece(node, index).size;
    return node->form == FORM_PLAIN ? size
                                    : node->shared + node_ends(node)[index] % (1U << HEAD_SIZE_BITS) + size;
}

Bytes node_packed_key(const Node *node, size_t index, KeyRoom *room);

/* The key lies in the node or in `room`, which may be NULL for a branch. */
static inline Bytes node_key(const Node *node, size_t index, KeyRoom *room) {
    return node->form == FORM_PLAIN ? node_key_piece(node, index) : node_packed_key(node, index, room);
}

/* The same, but a long key is loaded and given whole. */
Bytes node_whole_key(Vm *vm, const Node *node, size_t index, KeyRoom *room);
/* The entry that most likely leads to a short key, by the heads alone unless they tie. */
size_t node_guess_entry(Vm *vm, const Node *node, Bytes key);
/* The index of the first key that is not less than `key`, leaving out the first of a branch. */
size_t node_search(Vm *vm, const Node *node, Bytes key, bool *found);

/* The functions below serve those of node.h. */

/* Whether a packed node can take the key in the form that it has. */
bool node_form_fits(const Node *node, Bytes key);
/* Writes a key into the room that node_open has made, after the keys before it. */
void node_set_key(Node *node, size_t index, Bytes key);
/* Brings a plain node's heads up to date, after the keys from `from` up to `to` were set or some removed. */
void node_refresh_heads(Node *node, size_t from, size_t to);

/* Whether the holder is a leaf that node_pack_keys would make smaller. */
bool node_wants_packing(const void *holder);
/* Each gives the node a new `index`. */
void node_pack_keys(Vm *vm, Node *node);
void node_loosen_keys(Vm *vm, Node *node);

#endif
