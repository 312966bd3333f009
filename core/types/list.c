#include "core/types/list.h"

#include "core/types/hooks.h"
#include "core/types/order.h"
#include "core/types/tree/check.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/tree.h"

/* An array longer than this is cut into parts rather than copied whole for undo again and again. */
enum { LONGEST_COPIED_ARRAY = 8192 };

List *list_new(Vm *vm) {
    return object_new_tagged(vm, TAG_LIST, BUILTIN(vm, LIST));
}

List *list_from(Vm *vm, const Value *items, size_t count) {
    List *list = list_new(vm);
    if (count == 0 || !node_reserve(vm, &list->root, count)) return list;
    for (size_t i = 0; i < count; i++) list->root.values->items[i] = value_id_if_stored(items[i]);
    list->root.count = count;
    return list;
}

List *list_new_like(Vm *vm, List *model) {
    return object_new_tagged(vm, TAG_LIST, collection_proto(vm, &model->object));
}

const Value *list_run(Vm *vm, List *list, size_t index, size_t *count) {
    static const Value nil = VALUE_NIL;
    Path path;
    const Node *leaf = tree_find_index(vm, (Tree *)list, index, &path);
    *count = leaf ? leaf->count - path.indexes[path.leaf] : 1;
    return leaf ? node_values(leaf) + path.indexes[path.leaf] : &nil;
}

static void note(Vm *vm, List *list, const char *operation, Value index, Value item, Value old) {
    if (list->object.cell.flags & CELL_STORED) vm_note(vm, &list->object, operation, index, item, old);
}

/* The item, not resolved, if a change to it leaves a note. */
static Value item_to_note(Vm *vm, List *list, size_t index) {
    size_t count;
    return list->object.cell.flags & CELL_STORED ? *list_run(vm, list, index, &count) : VALUE_ABSENT;
}

static void announce(Vm *vm, List *list, ListEdit kind, size_t index, Value added) {
    if (UNLIKELY(collection_will_change(vm, &list->object))) followers_note_edit(vm, list, kind, index);
    if (UNLIKELY(list_is_indexed(list)))
        indexes_note_item(vm, list, kind == LIST_INSERT ? VALUE_ABSENT : list_held(vm, list, index), added);
}

/* `successor` has the List's next items, or is NULL. */
static void reindex_all(Vm *vm, List *list, List *successor) {
    size_t old_size = list_size(list), new_size = successor ? list_size(successor) : 0;
    for (size_t i = 0; list_is_indexed(list) && (i < old_size || i < new_size) && vm_spend(vm, 1); i++)
        indexes_note_item(vm, list, i < old_size ? list_held(vm, list, i) : VALUE_ABSENT,
                          i < new_size ? list_held(vm, successor, i) : VALUE_ABSENT);
}

static void announce_emptying(Vm *vm, List *list) {
    if (LIKELY(!collection_will_change(vm, &list->object))) return;
    List *heir = list_new(vm);
    heir->root = list->root;
    followers_hand_over(vm, &list->object, &heir->object);
}

/* If the List is one array, passes it through the barrier and gives true. */
static bool write_array(Vm *vm, List *list) {
    Node *root = &list->root;
    if (root->height) return false;
    vm_write(vm, list);
    if (root->count > LONGEST_COPIED_ARRAY) {
        Values *shared = root->values;
        root->values = vm_unshare(vm, shared);
        if (root->values != shared) tree_cut_root(vm, (Tree *)list);
    }
    return root->height == 0;
}

void list_put(Vm *vm, List *list, size_t index, Value item) {
    if (list_put_in_scratch(vm, list, index, item)) return;
    announce(vm, list, LIST_PUT, index, item);
    Path path;
    Value old = item_to_note(vm, list, index);
    if (write_array(vm, list))
        node_set_value(vm, &list->root, index, item);
    else if (tree_find_index(vm, (Tree *)list, index, &path))
        tree_set_value(vm, &path, item);
    note(vm, list, "atPut", value_fixnum(index), item, old);
}

static void note_shift(Vm *vm, const List *list, size_t index, bool is_removal) {
    if (index + is_removal < list_size(list))
        vm->recent_shifts[vm->shift_count++ % RECENT_SHIFTS] = (ListShift){list, index, is_removal};
}

size_t list_follow_shifts(const Vm *vm, const List *list, size_t index, uint16_t since) {
    if ((uint16_t)(vm->shift_count - since) > RECENT_SHIFTS) return index;
    size_t gap = index;
    for (; since != vm->shift_count; since++) {
        const ListShift *shift = &vm->recent_shifts[since % RECENT_SHIFTS];
        if (shift->list != list) continue;
        if (shift->is_removal)
            gap -= shift->index < gap;
        else
            gap += shift->index < gap || (shift->index == gap && gap < index);
    }
    /* Removals of the last item leave no note. */
    return gap < list_size(list) ? gap : list_size(list);
}

void list_insert(Vm *vm, List *list, size_t index, Value item) {
    announce(vm, list, LIST_INSERT, index, item);
    note_shift(vm, list, index, false);
    Path path;
    if (write_array(vm, list))
        node_put(vm, list, index, 0, (Entry){.value = item});
    else if (tree_find_index(vm, (Tree *)list, index, &path))
        tree_insert(vm, &path, (Entry){.value = item});
    note(vm, list, "atInsert", value_fixnum(index), item, VALUE_ABSENT);
}

void list_remove_at(Vm *vm, List *list, size_t index) {
    Node *root = &list->root;
    /* A short array is kept for the next append: stacks go up and down all the time. */
    if (list_is_scratch(vm, list) && index + 1 == root->count && root->values->count <= 4 * index + 64) {
        node_values(root)[--root->count] = VALUE_NIL;
        return;
    }
    announce(vm, list, LIST_REMOVE, index, VALUE_ABSENT);
    note_shift(vm, list, index, true);
    Value old = item_to_note(vm, list, index);
    Path path;
    if (write_array(vm, list))
        node_remove(vm, list, index, 1);
    else if (tree_find_index(vm, (Tree *)list, index, &path))
        tree_remove(vm, &path);
    note(vm, list, "removeAt", value_fixnum(index), VALUE_NIL, old);
}

void list_reserve(Vm *vm, List *list, size_t capacity) {
    const Node *root = &list->root;
    if (capacity > (root->values ? root->values->count - root->start : 0) && write_array(vm, list))
        node_reserve(vm, &list->root, capacity);
}

void list_append_range(Vm *vm, List *list, List *source, size_t from, size_t to) {
    if (list == source) {
        source = list_new(vm);
        list_append_range(vm, source, list, from, to);
        from = 0;
        to = list_size(source);
    }
    if (from < to && to - from > list_size(list)) list_reserve(vm, list, list_size(list) + to - from);
    while (from < to && !vm_faulted(vm)) {
        size_t count;
        const Value *run = list_run(vm, source, from, &count);
        for (size_t i = 0; i < count && from < to && vm_spend(vm, 1); i++, from++)
            list_append(vm, list, run[i]);
    }
}

void list_take_items(Vm *vm, List *list, List *donor) {
    announce_emptying(vm, list);
    reindex_all(vm, list, donor);
    reindex_all(vm, donor, NULL);
    vm_write(vm, list);
    vm_write(vm, donor);
    list->root = donor->root;
    donor->root = (Node){0};
    note(vm, list, "rewrite", VALUE_NIL, VALUE_NIL, VALUE_ABSENT);
}

void list_clear(Vm *vm, List *list) {
    if (list_size(list) == 0) return;
    announce_emptying(vm, list);
    reindex_all(vm, list, NULL);
    vm_write(vm, list);
    list->root = (Node){0};
    note(vm, list, "empty", VALUE_NIL, VALUE_NIL, VALUE_ABSENT);
}

static void list_clone(Vm *vm, void *copy, const void *original) {
    ((List *)copy)->object.cell.flags &= ~LIST_IS_INDEXED;
    list_append_range(vm, copy, (List *)original, 0, list_size(original));
}

static void list_before_commit(Vm *vm, void *cell) {
    if (((List *)cell)->root.height == 0) tree_cut_root(vm, cell);
    node_trim(vm, cell);
}

void *stack_doubled(Vm *vm, const void *items, size_t *capacity, size_t item_size) {
    size_t size = *capacity * item_size;
    *capacity *= 2;
    return memcpy(blob_new(vm, 2 * size)->bytes, items, size);
}

typedef struct {
    List *left, *right;
    size_t index;
    bool marked; /* this level set CELL_VISITED on `left` */
} Comparison;

/* Whether the same two Lists are being compared further out; then they differ, if at all, elsewhere. */
static bool is_repeated(Vm *vm, const Comparison *levels, size_t depth, const List *left, const List *right) {
    if (!(left->object.cell.flags & CELL_VISITED)) return false;
    vm_spend(vm, depth);
    for (size_t i = 0; i < depth; i++)
        if (levels[i].left == left && levels[i].right == right) return true;
    return false;
}

static void leave_level(Comparison *level) {
    if (level->marked) level->left->object.cell.flags &= ~CELL_VISITED;
}

/* The shorter List comes first, as in Io; between Lists of one size, the first items that differ decide. */
static int list_compare(Vm *vm, const void *first, const void *second) {
    Comparison shallow[8], *levels = shallow;
    size_t depth = 0, capacity = COUNT_OF(shallow);
    Value one = cell_value(first), other = cell_value(second);
    int order = 0;
    do {
        List *left = value_as(one, TAG_LIST), *right = value_as(other, TAG_LIST);
        if (one == other) {
            order = 0;
        } else if (!left || !right) {
            order = value_compare(vm, one, other);
        } else if (list_size(left) != list_size(right)) {
            order = list_size(left) < list_size(right) ? -1 : 1;
        } else if (!is_repeated(vm, levels, depth, left, right)) {
            if (depth == capacity) levels = stack_doubled(vm, levels, &capacity, sizeof *levels);
            levels[depth++] = (Comparison){left, right, 0, !(left->object.cell.flags & CELL_VISITED)};
            left->object.cell.flags |= CELL_VISITED;
        }
        while (depth && levels[depth - 1].index == list_size(levels[depth - 1].left))
            leave_level(&levels[--depth]);
        if (order || depth == 0) break;
        Comparison *level = &levels[depth - 1];
        one = list_at(vm, level->left, level->index);
        other = list_at(vm, level->right, level->index++);
    } while (vm_spend(vm, 1));
    while (depth) leave_level(&levels[--depth]);
    return order;
}

const CellType list_type = {
    .tag = TAG_LIST,
    .name = "List",
    .size = sizeof(List),
    .trace = node_trace,
    .clone = list_clone,
    .compare = list_compare,
    .before_commit = list_before_commit,
    .encode = node_encode,
    .decode = node_decode,
    .encode_change = node_encode_change,
    .apply_change = node_apply_change,
    .check = node_check,
};
