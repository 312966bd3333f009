/* Shapes: what objects with the same protos and the same slot names, added in the same order, share.
 * A shape never changes, so it can key a cache, and undoing a new slot is putting the old shape back.
 * A removed slot keeps its place and holds VALUE_ABSENT. */
#ifndef CORE_HEAP_SHAPE_H
#define CORE_HEAP_SHAPE_H

#include "core/heap/tables.h"

/* Names in the order of their slots. A shape and its descendants share one table, each using a prefix. The
 * shapes keep the names alive. In a large table, a hash index of twice its capacity follows the names. */
typedef struct {
    Cell cell;
    uint32_t count, capacity;
    Symbol *names[];
} SlotTable;

struct Shape {
    Cell cell;
    Shape *parent; /* without the last slot; NULL if there are no slots */
    Shape *root;
    Symbol *name; /* of the last slot */
    SlotTable *table;
    Values *protos; /* not resolved */
    uint64_t hash;
    uint32_t count;
    uint32_t expected_count; /* in a root: how much room for slots new objects get in their own cell */
};

enum { NO_SLOT = -1, MOST_INLINE_SLOTS = 16, INLINE_MARKS = 32 };

Shape *shape_root(Vm *vm, const Value *protos, size_t count);
/* A root that is shared with nothing else, so that no cache takes its cells for plain clones. */
Shape *shape_private_root(Vm *vm, Value proto);
Shape *shape_with_slot(Vm *vm, Shape *parent, Symbol *name);
/* NO_SLOT if it has none of that name. */
int32_t shape_find(const Shape *shape, const Symbol *name);

static inline Symbol *shape_name_at(const Shape *shape, size_t index) {
    return shape->table->names[index];
}

static inline Shape *shape_of(const Vm *vm, Value value) {
    if (LIKELY(value_is_cell(value))) return ((Object *)value_cell(value))->shape;
    if (value & 3) return vm->tables->number_shape;
    return vm->builtins[value == VALUE_NIL    ? BUILTIN_NIL
                        : value == VALUE_TRUE ? BUILTIN_TRUE
                                              : BUILTIN_FALSE]
        ->shape;
}

/* The array that holds the object's slots, or NULL if they are in its own cell or it has none. After the
 * slots it has the marks of those past INLINE_MARKS, 32 to a fixnum. */
static inline Values *object_slot_array(const Object *object) {
    return object->has_slot_array ? (Values *)((char *)object->slots - offsetof(Values, items)) : NULL;
}

/* A new object of this shape, with room for `capacity` slots, which the caller fills. */
Object *object_with_shape(Vm *vm, Tag tag, Shape *shape, size_t capacity);
/* Gives the object this shape and these slot values, with no marks; it does not pass the barrier. */
void object_reshape(Vm *vm, Object *object, Shape *shape, const Value *values);
/* Overwrites a slot that is there, after vm_write. */
void object_store_at(Object *object, size_t index, Value value);
bool object_mark_at(const Object *object, size_t index);
/* For a wide object and undo's copy of it: the first index from `from` on, a multiple of INLINE_MARKS, whose
 * group of that many slots is the last of either, or differs in its values or its marks. */
size_t object_skip_unchanged(const Object *now, const Object *before, size_t from);

/* The next slot that may differ from undo's copy: `index`, or a later one. */
static inline size_t object_next_to_compare(const Object *now, const Object *before, size_t index) {
    return UNLIKELY(index % INLINE_MARKS == 0 && index > 0) ? object_skip_unchanged(now, before, index)
                                                            : index;
}

#endif
