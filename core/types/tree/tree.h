/* The B+tree: finding a leaf, and keeping nodes within their weight. A part that cannot be loaded, or does
 * not fit its place, is a `storage` fault: what would give a leaf then gives NULL. */
#ifndef CORE_TYPES_TREE_TREE_H
#define CORE_TYPES_TREE_TREE_H

#include "core/types/tree/node.h"

/* The way from the root, at level 0, to an entry of a leaf. Valid until the tree changes. */
typedef struct {
    size_t leaf; /* its level */
    Entity *holders[TREE_MAX_LEVELS];
    size_t indexes[TREE_MAX_LEVELS];
} Path;

/* In a Map: leads to the key's entry, or to where it would be inserted. */
Node *tree_find_key(Vm *vm, Tree *tree, Bytes key, Path *path, bool *found);
/* In a Map: the key's value, not resolved, or VALUE_ABSENT. A full cache may leave the leaf unloaded. */
Value tree_held_at(Vm *vm, Tree *tree, Bytes key);
/* In a List: leads to the item, or for the List's size to the end of the last leaf. */
Node *tree_find_index(Vm *vm, Tree *tree, size_t index, Path *path);
/* Leads to the first entry, or to the end of the last leaf. */
Node *tree_find_edge(Vm *vm, Tree *tree, bool last, Path *path);
/* Moves to the first entry of the next leaf, or to the end of the one before. NULL if there is none. */
Node *tree_next_leaf(Vm *vm, Path *path, bool backward);

/* Each changes the entry that `path` leads to, behind the barrier. Not for a List whose root is a leaf. */
void tree_insert(Vm *vm, Path *path, Entry entry);
void tree_set_value(Vm *vm, Path *path, Value value);
void tree_remove(Vm *vm, Path *path);

/* Cuts a List's root leaf into full parts if it is over the weight of one. */
void tree_cut_root(Vm *vm, Tree *list);

/* The proto for a collection made from `model`, which inherits all that a clone would. It is the model's own
 * proto if the model adds nothing, so that the result does not keep the model alive. */
Value collection_proto(Vm *vm, Object *model);

/* The slot in which a collection names the row that it belongs to (core/class/held_parts.h). No message has
 * this name, and no copy inherits it. */
#define ROW_OF_PART_SLOT "(row)"

/* A child of a branch, loaded if need be. NULL, with a fault, if it is damaged. */
Part *tree_child(Vm *vm, const Entity *holder, size_t index);

#endif
