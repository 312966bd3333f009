#include "core/types/tree/node_keys.h"

#include <sys/param.h>

enum {
    FEWEST_PACKED_KEYS = 8,
    /* Keeps the ends within their bits. No leaf that is written weighs so much. */
    MOST_PACKED_WEIGHT = UINT16_MAX >> HEAD_SIZE_BITS >> 1,
};

/* ---- Reading ---- */

Bytes node_packed_key(const Node *node, size_t index, KeyRoom *room) {
    uint32_t head = htobe32(node_heads(node)[index]);
    Bytes tail = node_key_piece(node, index);
    memcpy(room->bytes, node_key_bytes(node), node->shared);
    memcpy(room->bytes + node->shared, &head, sizeof head);
    if (tail.size > 0) memcpy(room->bytes + node->shared + sizeof head, tail.data, tail.size);
    return (Bytes){room->bytes, node_key_size(node, index)};
}

Bytes node_whole_key(Vm *vm, const Node *node, size_t index, KeyRoom *room) {
    Bytes key = node_key(node, index, room);
    if (LIKELY(key.size < NODE_LONG_KEY)) return key;
    const Text *whole = value_as(vm_resolve(vm, node->long_keys->items[index]), TAG_TEXT);
    if (whole) return text_bytes(whole);
    vm_fault(vm, ERR_STORAGE, "a long key of a Map is damaged; run slotdb check");
    return key;
}

/* Orders the node's key against one with the same shared bytes and the same head. */
static inline int compare_tails(Vm *vm, const Node *node, size_t index, Bytes key) {
    size_t size = node_key_size(node, index), common = MIN(size, key.size),
           known = (size_t)node->shared + HEAD_BYTES;
    size_t tail_at = node_key_offset(node, index) + (node->form == FORM_PLAIN ? known : 0);
    int order = common > known ? memcmp(node_key_bytes(node) + tail_at, key.data + known, common - known) : 0;
    if (order) return order;
    if (UNLIKELY(common == NODE_LONG_KEY)) return bytes_compare(node_whole_key(vm, node, index, NULL), key);
    return (size > key.size) - (size < key.size);
}

static inline size_t first_head_from(const uint32_t *heads, size_t low, size_t count, uint32_t head) {
    for (size_t span = count - low; span > 1; span -= span / 2)
        low += heads[low + span / 2 - 1] < head ? span / 2 : 0;
    return low + (heads[low] < head);
}

size_t node_search(Vm *vm, const Node *node, Bytes key, bool *found) {
    size_t low = node->height > 0, count = node->count;
    *found = false;
    if (count <= low) return count;
    const uint32_t *heads = node_heads(node);
    const char *prefix = node_key_bytes(node);
    if (node->height == 0) node_prefetch_heads(node);

    for (size_t i = 0; i < node->shared; i++) {
        if (i == key.size) return low;
        if (key.data[i] != prefix[i]) return (uint8_t)key.data[i] < (uint8_t)prefix[i] ? low : count;
    }
    uint32_t head = key_head((Bytes){key.data, MIN(key.size, NODE_LONG_KEY)}, node->shared);
    low = first_head_from(heads, low, count, head);
    if (low == count || heads[low] != head) return low;
    __builtin_prefetch(node_values(node) + low);

    size_t high = low + 1 < count && heads[low + 1] == head ? count : low + 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = heads[middle] == head ? compare_tails(vm, node, middle, key) : 1;
        if (order == 0) {
            *found = true;
            return middle;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t node_guess_entry(Vm *vm, const Node *node, Bytes key) {
    size_t first = node->height > 0, count = node->count;
    if (count <= first) return 0;
    const uint32_t *heads = node_heads(node);
    uint32_t head = key_head(key, node->shared);
    size_t index = first_head_from(heads, first, count, head);
    bool found = index < count && heads[index] == head;
    if (found && (first || (index + 1 < count && heads[index + 1] == head)))
        index = node_search(vm, node, key, &found);
    return first && !found ? index - 1 : index;
}

/* ---- Writing ---- */

static size_t common_prefix(Bytes left, Bytes right) {
    size_t size = 0, most = MIN(left.size, right.size);
    while (size < most && left.data[size] == right.data[size]) size++;
    return size;
}

bool node_form_fits(const Node *node, Bytes key) {
    return (node->form == FORM_PACKED ? key.size <= LONGEST_PACKED_KEY : key.size == node->form) &&
           node->weight <= MOST_PACKED_WEIGHT &&
           bytes_have_prefix(key, (Bytes){node_key_bytes(node), node->shared});
}

void node_set_key(Node *node, size_t index, Bytes key) {
    size_t offset = node_key_offset(node, index);
    size_t size = node->form == FORM_PLAIN ? key.size : tail_size(node, key.size), end = offset + size;
    if (size > 0) memcpy(node_key_bytes(node) + offset, key.data + key.size - size, size);
    if (node->form == FORM_PLAIN) {
        node_ends(node)[index] = end;
        return;
    }
    node_heads(node)[index] = key_head(key, node->shared);
    if (node->form == FORM_PACKED)
        node_ends(node)[index] = end << HEAD_SIZE_BITS | (key.size - node->shared - size);
}

void node_refresh_heads(Node *node, size_t from, size_t to) {
    assert(node->form == FORM_PLAIN);
    size_t first = node->height > 0;
    if (node->count <= first) {
        node->shared = 0;
    } else if (from <= first || to == node->count) {
        size_t shared = common_prefix(node_key_piece(node, first), node_key_piece(node, node->count - 1));
        if (shared != node->shared) {
            node->shared = shared;
            from = 0;
            to = node->count;
        }
    }
    for (size_t i = from; i < to; i++) node_heads(node)[i] = key_head(node_key_piece(node, i), node->shared);
}

/* ---- Changing the form ---- */

bool node_wants_packing(const void *holder) {
    const Node *node = node_of(holder);
    if (((const Cell *)holder)->tag != TAG_MAP_PART || node->height > 0 || node->count < FEWEST_PACKED_KEYS)
        return false;
    /* After a split or removals, the keys may share more than they did. */
    if (node->form != FORM_PLAIN)
        return (node_heads(node)[0] ^ node_heads(node)[node->count - 1]) >> 24 == 0 &&
               node_key_size(node, 0) > node->shared;
    for (size_t i = 0; i < node->count; i++)
        if (node_key_piece(node, i).size > LONGEST_PACKED_KEY) return false;
    return node->weight <= MOST_PACKED_WEIGHT;
}

/* Gives the node an index of its new form, with `key_bytes` after the heads and ends, and the keys of `old`.
 */
static void rewrite_keys(Vm *vm, Node *node, const Node *old, size_t key_bytes) {
    size_t entry_bytes = HEAD_BYTES + (node_has_ends(node) ? sizeof(uint16_t) : 0);
    node->index = blob_new(vm, node->slots * entry_bytes + key_bytes);
    KeyRoom room;
    memcpy(node_key_bytes(node), node_key(old, 0, &room).data, node->shared);
    for (size_t i = 0; i < node->count; i++) node_set_key(node, i, node_key(old, i, &room));
}

void node_pack_keys(Vm *vm, Node *node) {
    const Node old = *node;
    KeyRoom low, high;
    node->shared = common_prefix(node_key(&old, 0, &low), node_key(&old, old.count - 1, &high));
    node->form = node_key_size(&old, 0);
    size_t key_bytes = node->shared;
    bool is_uniform = true;
    for (size_t i = 0; i < old.count; i++) {
        size_t size = node_key_size(&old, i);
        is_uniform &= size == node->form;
        key_bytes += tail_size(node, size);
    }
    if (!is_uniform) node->form = FORM_PACKED;
    rewrite_keys(vm, node, &old, key_bytes);
}

void node_loosen_keys(Vm *vm, Node *node) {
    const Node old = *node;
    size_t key_bytes = 0;
    for (size_t i = 0; i < old.count; i++) key_bytes += node_key_size(&old, i);
    node->form = FORM_PLAIN;
    rewrite_keys(vm, node, &old, key_bytes);
    memcpy(node_heads(node), node_heads(&old), old.count * sizeof(uint32_t));
}
