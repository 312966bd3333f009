#include "core/types/tree/tree.h"

#include "core/heap/admission.h"
#include "core/types/hooks.h"
#include "core/types/tree/node_keys.h"

static Part *child_of(Vm *vm, const Entity *holder, size_t index) {
    const Node *node = node_of(holder);
    Tag tag = holder_is_keyed(holder) ? TAG_MAP_PART : TAG_LIST_PART;
    Value held = index < node->count ? node->values->items[index] : VALUE_NIL;
    Part *child = value_as(value_is_id(held) ? vm_find(vm, value_id(held)) : held, tag);
    if (LIKELY(child && child->node.height + 1 == node->height && child->node.count > 0) &&
        (tag == TAG_MAP_PART || node_total(&child->node) == node_entry(holder, index, NULL).size))
        return child;
    vm_fault(vm, ERR_STORAGE, "a part of the %s under object %llu is damaged; run slotdb check",
             tag == TAG_MAP_PART ? "Map" : "List", (unsigned long long)holder->oid);
    return NULL;
}

Part *tree_child(Vm *vm, const Entity *holder, size_t index) {
    return child_of(vm, holder, index);
}

static Node *start_path(Tree *tree, Path *path) {
    assert(tree->root.height < TREE_MAX_LEVELS);
    path->leaf = tree->root.height;
    path->holders[0] = (Entity *)tree;
    return &tree->root;
}

static inline Node *descend(Vm *vm, Path *path, size_t level, size_t index) {
    path->indexes[level] = index;
    Part *child = child_of(vm, path->holders[level], index);
    if (!child) return NULL;
    path->holders[level + 1] = &child->entity;
    return &child->node;
}

Node *tree_find_key(Vm *vm, Tree *tree, Bytes key, Path *path, bool *found) {
    Node *node = start_path(tree, path);
    if (node->height > 1 && !vm->searched_map) vm->searched_map = tree->object.oid;
    for (size_t level = 0; node; level++) {
        size_t index = node_search(vm, node, key, found);
        if (level == path->leaf) {
            path->indexes[level] = index;
            return node;
        }
        node = descend(vm, path, level, *found ? index : index - 1);
    }
    *found = false;
    return NULL;
}

Value tree_held_at(Vm *vm, Tree *tree, Bytes key) {
    const Entity *holder = (const Entity *)tree;
    const Node *node = &tree->root;
    if (node->height > 1 && !vm->searched_map) vm->searched_map = tree->object.oid;
    for (;;) {
        bool found;
        size_t index = node_search(vm, node, key, &found);
        if (node->height == 0) return found ? node->values->items[index] : VALUE_ABSENT;
        index -= !found;
        if (node->height == 1 && cache_is_full(vm) && index < node->count &&
            cache_turns_away(vm, node->values->items[index])) {
            Value held = part_peek_key(vm, value_id(node->values->items[index]), key);
            if (held != VALUE_ABSENT) return held;
        }
        const Part *child = child_of(vm, holder, index);
        if (!child) return VALUE_ABSENT;
        holder = &child->entity;
        node = &child->node;
    }
}

Node *tree_find_index(Vm *vm, Tree *tree, size_t index, Path *path) {
    Node *node = start_path(tree, path);
    for (size_t level = 0; node && level < path->leaf; level++) {
        size_t child = 0;
        for (size_t span = node->count; span > 1; span -= span / 2)
            child += node_totals(node)[child + span / 2 - 1] <= index ? span / 2 : 0;
        if (child) index -= node_totals(node)[child - 1];
        node = descend(vm, path, level, child);
    }
    path->indexes[path->leaf] = index;
    return node;
}

static Node *descend_edge(Vm *vm, Path *path, size_t level, Node *node, bool last) {
    for (; node && level < path->leaf; level++) node = descend(vm, path, level, last ? node->count - 1 : 0);
    if (node) path->indexes[level] = last ? node->count : 0;
    return node;
}

Node *tree_find_edge(Vm *vm, Tree *tree, bool last, Path *path) {
    return descend_edge(vm, path, 0, start_path(tree, path), last);
}

Node *tree_next_leaf(Vm *vm, Path *path, bool backward) {
    for (size_t level = path->leaf; level-- > 0;) {
        size_t index = path->indexes[level] + (backward ? -1 : 1);
        if (index < node_of(path->holders[level])->count)
            return descend_edge(vm, path, level + 1, descend(vm, path, level, index), backward);
    }
    return NULL;
}

static Part *part_new(Vm *vm, const void *like) {
    Part *part = heap_allocate(vm, holder_is_keyed(like) ? TAG_MAP_PART : TAG_LIST_PART, sizeof(Part));
    part->node.height = node_of(like)->height;
    return part;
}

/* The entry for a child, with the key of `bound`. The key is copied to `buffer`, as its node will change. */
static Entry entry_for(const Part *child, Entry bound, char buffer[NODE_LONG_KEY]) {
    Entry entry = {.value = cell_value(child), .key = {buffer, bound.key.size}, .long_key = bound.long_key};
    if (bound.key.size) memcpy(buffer, bound.key.data, bound.key.size);
    if (!holder_is_keyed(child)) entry.size = node_total(&child->node);
    return entry;
}

/* Gives a Map's branch entry the key of `bound`. */
static void set_bound(Vm *vm, void *holder, size_t index, Entry bound) {
    const Node *node = node_of(holder);
    if (!holder_is_keyed(holder) || node->height == 0 || index >= node->count) return;
    bound.value = node->values->items[index];
    node_put(vm, holder, index, 1, bound);
}

/* The shortest key that divides the entries before `cut` from the rest. */
static Entry bound_at(const Part *part, size_t cut, KeyRoom *room) {
    Entry bound = node_entry(part, cut, room);
    if (!holder_is_keyed(part) || part->node.height) return bound;
    KeyRoom other_room;
    Bytes before = node_key(&part->node, cut - 1, &other_room);
    size_t common = 0;
    while (common < before.size && common < bound.key.size && before.data[common] == bound.key.data[common])
        common++;
    if (common < bound.key.size) bound.key.size = common + 1;
    return bound;
}

/* The lighter side moves to a new part, since what moves is logged. */
static void split_child(Vm *vm, Entity *parent, size_t index, Part *child, size_t cut) {
    assert(cut > 0);
    assert(cut < child->node.count);
    vm_write(vm, parent);
    vm_write(vm, child);
    char left_key[NODE_LONG_KEY], right_key[NODE_LONG_KEY];
    KeyRoom room;
    Entry right_entry = entry_for(child, bound_at(child, cut, &room), right_key);
    bool moves_left = node_weigh(child, 0, cut) < child->node.weight / 2U;
    size_t from = moves_left ? 0 : cut, to = moves_left ? cut : child->node.count;
    Part *sibling = part_new(vm, child);
    node_copy(vm, sibling, 0, child, from, to);
    node_remove(vm, child, from, to - from);
    Part *left = moves_left ? sibling : child, *right = moves_left ? child : sibling;
    set_bound(vm, right, 0, (Entry){0});
    right->node.cursor = child->node.cursor > cut ? child->node.cursor - cut : 0;
    left->node.cursor = 0;

    right_entry.value = cell_value(right);
    if (!holder_is_keyed(right)) right_entry.size = node_total(&right->node);
    node_put(vm, parent, index, 1, entry_for(left, node_entry(parent, index, NULL), left_key));
    node_put(vm, parent, index + 1, 0, right_entry);
}

static bool leads_along_edge(const Path *path, size_t level, bool last) {
    for (size_t above = 0; above < level; above++)
        if (path->indexes[above] != (last ? node_of(path->holders[above])->count - 1 : 0)) return false;
    return true;
}

/* In the middle, unless inserts come in order: then what they have passed stays full. */
static size_t choose_cut(const Path *path, size_t level, bool ascending) {
    const Entity *holder = path->holders[level];
    const Node *node = node_of(holder);
    size_t index = path->indexes[level];
    if (index + (node->height ? 2 : 1) >= node->count && leads_along_edge(path, level, true))
        return node->count - 1;
    if (index == 0 && leads_along_edge(path, level, false)) return 1;
    size_t cut = 1;
    for (size_t weight = node_weigh(holder, 0, 1); cut < node->count - 1 && weight < node->weight / 2U; cut++)
        weight += node_weigh(holder, cut, cut + 1);
    return ascending && index > cut ? index : cut;
}

static void split(Vm *vm, const Path *path, size_t level, bool ascending) {
    size_t cut = choose_cut(path, level, ascending);
    if (level > 0) {
        split_child(vm, path->holders[level - 1], path->indexes[level - 1], (Part *)path->holders[level],
                    cut);
        return;
    }
    Entity *tree = path->holders[0];
    Node *root = node_of(tree);
    if (root->height + 1 == TREE_MAX_LEVELS) {
        vm_fault(vm, ERR_LIMIT, "a collection cannot have more than %d levels of parts", TREE_MAX_LEVELS);
        return;
    }
    vm_write(vm, tree);
    Part *child = part_new(vm, tree);
    child->node = *root;
    *root = (Node){.height = child->node.height + 1};
    char no_key[NODE_LONG_KEY];
    node_put(vm, tree, 0, 0, entry_for(child, (Entry){0}, no_key));
    split_child(vm, tree, 0, child, cut);
}

/* One change splits the leaf and one branch at most, which bounds what it logs. Another branch that is too
 * heavy waits for the next change below it, and so gains only a few entries. */
static void lighten(Vm *vm, const Path *path, bool ascending) {
    if (node_of(path->holders[path->leaf])->weight > NODE_MAX_WEIGHT) split(vm, path, path->leaf, ascending);
    for (size_t level = 0; level < path->leaf; level++) {
        if (node_of(path->holders[level])->weight <= NODE_MAX_WEIGHT) continue;
        split(vm, path, level, false);
        return;
    }
}

/* Passes the leaf through the barrier, and has a List's branches count `change` more items. */
static Entity *write_leaf(Vm *vm, const Path *path, int change) {
    for (size_t level = 0; change && level < path->leaf && !holder_is_keyed(path->holders[0]); level++) {
        vm_write(vm, path->holders[level]);
        Node *node = node_of(path->holders[level]);
        node->index = vm_unshare(vm, node->index);
        for (size_t i = path->indexes[level]; i < node->count; i++) node_totals(node)[i] += change;
    }
    vm_write(vm, path->holders[path->leaf]);
    return path->holders[path->leaf];
}

void tree_insert(Vm *vm, Path *path, Entry entry) {
    Entity *leaf = write_leaf(vm, path, 1);
    Node *node = node_of(leaf);
    size_t index = path->indexes[path->leaf];
    bool ascending = node->cursor > 0 && index - node->cursor <= 1;
    node_put(vm, leaf, index, 0, entry);
    node->cursor = index + 1;
    lighten(vm, path, ascending);
}

void tree_set_value(Vm *vm, Path *path, Value value) {
    Node *node = node_of(write_leaf(vm, path, 0));
    node_set_value(vm, node, path->indexes[path->leaf], value);
    if (node->weight > NODE_MAX_WEIGHT) lighten(vm, path, false);
}

/* A part that leaves the tree is emptied, so that until it is freed it keeps nothing else alive. */
static void abandon(Vm *vm, Part *part) {
    vm_write(vm, part);
    part->node = (Node){0};
}

/* Moves the entries of `light`, the child at `index`, into its neighbour at `other` if they fit well. */
static bool merge_into(Vm *vm, Entity *parent, size_t index, Part *light, size_t other) {
    if (other >= node_of(parent)->count) return false;
    Part *target = child_of(vm, parent, other);
    if (!target || target == light || target->node.weight + light->node.weight > NODE_MAX_WEIGHT * 3 / 4)
        return false;
    vm_write(vm, parent);
    vm_write(vm, target);
    size_t left = other < index ? other : index;
    size_t seam = other < index ? target->node.count : light->node.count;
    /* The keys of a branch must be in order at each node_close, so the seam's bound comes first. */
    set_bound(vm, other < index ? light : target, 0, node_entry(parent, left + 1, NULL));
    node_copy(vm, target, other < index ? seam : 0, light, 0, light->node.count);
    abandon(vm, light);
    char key[NODE_LONG_KEY];
    node_put(vm, parent, left, 2, entry_for(target, node_entry(parent, left, NULL), key));
    return true;
}

/* A light only child becomes the root. A heavy one stays, lest one entry going and coming move them all. */
static void lower_root(Vm *vm, Entity *tree) {
    Node *root = node_of(tree);
    if (root->count == 0) root->height = 0;
    while (root->height && root->count == 1) {
        Part *child = child_of(vm, tree, 0);
        if (!child || child->node.weight > NODE_MAX_WEIGHT / 2) return;
        vm_write(vm, tree);
        *root = child->node;
        abandon(vm, child);
    }
}

void tree_remove(Vm *vm, Path *path) {
    node_remove(vm, write_leaf(vm, path, -1), path->indexes[path->leaf], 1);
    for (size_t level = path->leaf; level > 0; level--) {
        Part *part = (Part *)path->holders[level];
        Entity *parent = path->holders[level - 1];
        size_t index = path->indexes[level - 1];
        if (part->node.count == 0) {
            vm_write(vm, parent);
            node_remove(vm, parent, index, 1);
            if (index == 0) set_bound(vm, parent, 0, (Entry){0});
        } else if (part->node.weight >= NODE_MAX_WEIGHT / 4 ||
                   !(merge_into(vm, parent, index, part, index - 1) ||
                     merge_into(vm, parent, index, part, index + 1))) {
            break;
        }
    }
    lower_root(vm, path->holders[0]);
}

/* The end of the longest run of entries from `from` that one part holds. */
static size_t fill_end(const Tree *list, size_t from) {
    size_t weight = 0, end = from;
    while (end < list->root.count && (weight += node_weigh(list, end, end + 1)) <= NODE_MAX_WEIGHT) end++;
    return end;
}

void tree_cut_root(Vm *vm, Tree *list) {
    assert(list->root.height == 0);
    while (fill_end(list, 0) < list->root.count) {
        vm_write(vm, list);
        const Tree below = *list;
        size_t parts = 0;
        for (size_t from = 0; from < below.root.count; from = fill_end(&below, from)) parts++;
        list->root = (Node){.height = below.root.height + 1};
        node_open(vm, list, 0, 0, parts, 0);
        for (size_t i = 0, from = 0; i < parts; i++) {
            size_t to = fill_end(&below, from);
            Part *part = part_new(vm, &below);
            node_copy(vm, part, 0, &below, from, to);
            node_fill(vm, list, i, (Entry){.value = cell_value(part), .size = node_total(&part->node)});
            vm_spend(vm, to - from); /* so that the host can poll: the cut cannot stop half way */
            from = to;
        }
        node_close(list, 0, parts);
    }
}

Value collection_proto(Vm *vm, Object *model) {
    size_t cursor = 0;
    Symbol *name;
    Value self = cell_value(model), held;
    bool adds_nothing = value_proto_count(vm, self) == 1;
    while (adds_nothing && object_next_slot(vm, model, &cursor, &name, &held))
        adds_nothing = strcmp(name->bytes, ROW_OF_PART_SLOT) == 0;
    return adds_nothing ? value_proto_at(vm, self, 0) : self;
}
