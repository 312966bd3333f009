/* Lists, of any size. A zeroed payload is an empty one. Every change passes the barrier, and every item
 * given out is resolved.
 *
 * A List is one array until a commit stores it, and only then is a long one cut into parts. */
#ifndef CORE_TYPES_LIST_H
#define CORE_TYPES_LIST_H

#include "core/types/tree/node.h"

typedef struct List {
    Object object;
    Node root;
} List;

extern const CellType list_type;

/* An index may have entries for its items (core/class/index_each.h), and must hear of each change. */
enum { LIST_IS_INDEXED = CELL_OWN_1 }; /* CELL_OWN_2 is OBJECT_IS_UNUSUAL */

static inline bool list_is_indexed(const List *list) {
    return list->object.cell.flags & LIST_IS_INDEXED;
}

List *list_new(Vm *vm);
List *list_from(Vm *vm, const Value *items, size_t count);
/* An empty List that inherits what a clone of `model` would. */
List *list_new_like(Vm *vm, List *model);

static inline size_t list_size(const List *list) {
    return node_total(&list->root);
}

/* Indexes must be in range. */
void list_put(Vm *vm, List *list, size_t index, Value item);
void list_insert(Vm *vm, List *list, size_t index, Value item);
void list_remove_at(Vm *vm, List *list, size_t index);
/* Where the gap before `index` has moved to since vm->shift_count was `since`. An item that is inserted in
 * the place of one that was removed just before the gap stays before it. Gives `index` if that is too long
 * ago. */
size_t list_follow_shifts(const Vm *vm, const List *list, size_t index, uint16_t since);

/* The items from `index` on that lie side by side, at least one, not resolved. Valid until the List
 * changes or the primitive returns. After a fault it is one nil. */
const Value *list_run(Vm *vm, List *list, size_t index, size_t *count);

/* The item, not resolved. */
static inline Value list_held(Vm *vm, List *list, size_t index) {
    size_t count;
    return *list_run(vm, list, index, &count);
}

static inline Value list_at(Vm *vm, List *list, size_t index) {
    size_t count;
    return vm_resolve(vm, LIKELY(list->root.height == 0) ? node_values(&list->root)[index]
                                                         : *list_run(vm, list, index, &count));
}

/* Whether its array may be written with no barrier and no note. */
static inline bool list_is_scratch(const Vm *vm, const List *list) {
    return list->object.cell.stamp == vm->stamp &&
           !(list->object.cell.flags & (CELL_STORED | LIST_IS_INDEXED)) && list->root.height == 0 &&
           list->root.values && list->root.values->cell.stamp == vm->stamp;
}

/* These two do nothing and give false unless the List is scratch, and has the room. */
static inline bool list_put_in_scratch(const Vm *vm, List *list, size_t index, Value item) {
    if (UNLIKELY(!list_is_scratch(vm, list))) return false;
    node_values(&list->root)[index] = value_id_if_stored(item);
    return true;
}

static inline bool list_append_to_scratch(const Vm *vm, List *list, Value item) {
    Node *root = &list->root;
    if (UNLIKELY(!list_is_scratch(vm, list) || root->start + root->count >= root->values->count))
        return false;
    node_values(root)[root->count++] = value_id_if_stored(item);
    return true;
}

/* `item` need not be resolved. */
static inline void list_append(Vm *vm, List *list, Value item) {
    if (!list_append_to_scratch(vm, list, item)) list_insert(vm, list, list_size(list), item);
}

/* Appends the items of `source`, which may be `list`, from `from` up to `to`, and loads none of them. */
void list_append_range(Vm *vm, List *list, List *source, size_t from, size_t to);
/* Replaces the items with those of `donor`, which is left empty. */
void list_take_items(Vm *vm, List *list, List *donor);
void list_clear(Vm *vm, List *list);
/* Makes room for `capacity` items in all, if the List is one array. */
void list_reserve(Vm *vm, List *list, size_t capacity);

/* For a walk through nested Lists: a copy of its full stack with twice the room, valid until the primitive
 * returns. */
void *stack_doubled(Vm *vm, const void *items, size_t *capacity, size_t item_size);

/* The end of a primitive that gives `result` unless the transaction has faulted. */
static inline Value unless_faulted(const Vm *vm, Value result) {
    return vm_faulted(vm) ? VALUE_RAISED : result;
}

#endif
