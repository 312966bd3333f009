#include "core/types/tree/check.h"

#include "core/heap/tables.h"
#include "core/types/tree/node_keys.h"

/* Two long keys may differ only in what the node does not hold. */
static bool is_before(Bytes low, Bytes high) {
    int order = bytes_compare(low, high);
    return order < 0 || (order == 0 && low.size == NODE_LONG_KEY);
}

static const char *check_keys(const Node *node) {
    KeyRoom before, room;
    if (node->height && node->form != FORM_PLAIN) return "a branch is not packed";
    if (node->height && node_key_size(node, 0)) return "a branch's first key is empty";
    for (size_t i = 1; i < node->count; i++)
        if (!is_before(node_key(node, i - 1, &before), node_key(node, i, &room)))
            return "a node's keys ascend";
    for (size_t i = node->height > 0; i < node->count; i++)
        if (node_heads(node)[i] != key_head(node_key(node, i, &room), node->shared))
            return "a node's heads match its keys";
    return NULL;
}

static const char *check_child(const Vm *vm, const void *holder, size_t index) {
    const Node *node = node_of(holder);
    bool keyed = holder_is_keyed(holder);
    Value held = node_values(node)[index];
    if (value_is_id(held)) held = cell_value(resident_peek(vm->tables, value_id(held)));
    /* A part that the sweep is about to evict may have lost its arrays already. */
    if (!held ||
        (vm->heap->phase == PHASE_SWEEP && value_is_cell(held) && cell_is_white(vm->heap, value_cell(held))))
        return NULL;
    const Part *part = value_as(held, keyed ? TAG_MAP_PART : TAG_LIST_PART);
    if (!part || part->node.height + 1 != node->height || part->node.count == 0)
        return "a branch's children are parts of the level below, and not empty";
    const Node *child = &part->node;
    if (!keyed)
        return node_total(child) == node_entry(holder, index, NULL).size
                   ? NULL
                   : "a branch counts the items under each child";
    size_t first = child->height > 0;
    KeyRoom room;
    bool is_within = child->count <= first ||
                     (bytes_compare(node_key(node, index, NULL), node_key(child, first, &room)) <= 0 &&
                      (index + 1 == node->count ||
                       is_before(node_key(child, child->count - 1, &room), node_key(node, index + 1, NULL))));
    return is_within ? NULL : "a child's keys lie between its branch's bounds";
}

const char *node_check(Vm *vm, const void *holder) {
    const Node *node = node_of(holder);
    if (node->count == 0) return NULL;
    bool keyed = holder_is_keyed(holder);
    if (!node->values || node->start + node->count > node->values->count ||
        (!node->index && (keyed || node->height)))
        return "a node has room for its entries";
    const char *broken = keyed ? check_keys(node) : NULL;
    for (size_t i = 0; !broken && node->height && i < node->count; i++) broken = check_child(vm, holder, i);
    bool has_weight = ((const Cell *)holder)->tag != TAG_LIST || node->height;
    if (!broken && has_weight && node->weight != node_weigh(holder, 0, node->count))
        return "a node's weight is that of its entries";
    return broken;
}
