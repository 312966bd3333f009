#include "core/types/map_count.h"

#include "core/types/tree/node_keys.h"
#include "core/types/tree/tree.h"

/* Finds the gaps before the range's first key and after its last. False if it is empty, or after a fault. */
static bool find_ends(Vm *vm, Map *map, MapRange range, Path *from, Path *to) {
    if (range.to.size > 0 && bytes_compare(range.from, range.to) >= 0) return false;
    Tree *tree = (Tree *)map;
    bool found;
    return (range.from.size ? tree_find_key(vm, tree, range.from, from, &found)
                            : tree_find_edge(vm, tree, false, from)) &&
           (range.to.size ? tree_find_key(vm, tree, range.to, to, &found)
                          : tree_find_edge(vm, tree, true, to));
}

/* The keys under the entries from `from` up to `to` of a node. A Map's branches keep no counts, so the middle
 * child stands for the others. */
static size_t estimate_entries(Vm *vm, const Entity *holder, size_t from, size_t to) {
    enum { FEW_LEAVES = 4 };
    if (from >= to) return 0;
    size_t height = node_of(holder)->height, count = to - from;
    if (height == 0) return count;
    if (height == 1 && count > 1 && count <= FEW_LEAVES)
        return estimate_entries(vm, holder, from, from + 1) + estimate_entries(vm, holder, from + 1, to);
    const Part *child = tree_child(vm, holder, from + count / 2);
    return child ? count * estimate_entries(vm, &child->entity, 0, child->node.count) : 0;
}

size_t map_estimate(Vm *vm, Map *map, MapRange range) {
    Observer *reads = vm->reads;
    vm->reads = NULL;
    size_t size = map_size(vm, map), count = range.from.size == 0 && range.to.size == 0 ? size : 0;
    Path from, to;
    bool has_ends = count == 0 && find_ends(vm, map, range, &from, &to);
    for (size_t level = 0; has_ends && level <= from.leaf; level++) {
        /* In a branch, the children on the two paths are counted on the next level. */
        size_t first = from.indexes[level] + (level < from.leaf), end = to.indexes[level];
        const Entity *left = from.holders[level], *right = to.holders[level];
        count += left == right ? estimate_entries(vm, left, first, end)
                               : estimate_entries(vm, left, first, node_of(left)->count) +
                                     estimate_entries(vm, right, 0, end);
    }
    vm->reads = reads;
    return count < size ? count : size;
}

size_t map_count(Vm *vm, Map *map, MapRange range, size_t most, KeyBuilder *last) {
    Path at, end;
    if (most == 0 || !find_ends(vm, map, range, &at, &end)) return 0;
    size_t count = 0;
    for (const Node *leaf = node_of(at.holders[at.leaf]); leaf && vm_spend(vm, 8);
         leaf = tree_next_leaf(vm, &at, false)) {
        bool is_last = at.holders[at.leaf] == end.holders[end.leaf];
        size_t first = at.indexes[at.leaf], past = is_last ? end.indexes[end.leaf] : leaf->count,
               here = past > first ? past - first : 0;
        if (here >= most - count) {
            KeyRoom room;
            key_add_raw(last, node_whole_key(vm, leaf, first + (most - count) - 1, &room));
            return most;
        }
        count += here;
        if (is_last) break;
    }
    return count;
}
