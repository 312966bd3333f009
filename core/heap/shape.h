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

enum { NO_SLOT = -1, MOST_INLINE_SLOTS = 16, INLINE_MARKS = 32, WIDE_CAPACITY = 64 };

Shape *shape_root(Vm *vm, const Value *protos, size_t count);
/* A root that is shared with nothing else, so that no cache takes its cells for plain clones. */
Shape *shape_private_root(Vm *vm, Value proto);
Shape *shape_with_slot(Vm *vm, Shape *parent, Symbol *name);
/* As shape_with_slot, for a slot that one object gains. */
Shape *shape_grow(Vm *vm, Shape *parent, Symbol *name);
/* An object is going back from `shape` to one of `count` slots. Forgets the wide shapes that shape_grow made
 * for that object alone, so that its next slot can follow in the same table. */
void shape_retract(Vm *vm, Shape *shape, size_t count);
/* NO_SLOT if it has none of that name. */
int32_t shape_find(const Shape *shape, const Symbol *name);

static inline Symbol *shape_name_at(const Shape *shape, size_t index) {
    return shape->table->names[index];
}

static inline Shape *shape_of(const Vm *vm, Value value) {
    if (LIKELY(value_is_cell(value))) {
        const Object *object = value_cell(value);
        return object->cell.tag == TAG_TEXT ? vm->tables->text_shape : object->shape;
    }
    if (value & 3) return vm->tables->number_shape;
    return vm->builtins[value == VALUE_NIL    ? BUILTIN_NIL
                        : value == VALUE_TRUE ? BUILTIN_TRUE
                                              : BUILTIN_FALSE]
        ->shape;
}

/* The array that holds the object's slots, or NULL if they are in its own cell or it has none. After the
 * slots it has the marks of those past INLINE_MARKS, 32 to a fixnum. A wide object's array then has a word
 * for each 32 slots, which belongs to slot_log.c. */
static inline Values *object_slot_array(const Object *object) {
    return object->has_slot_array ? (Values *)((char *)object->slots_pointer - offsetof(Values, items))
                                  : NULL;
}

static inline bool object_is_wide(const Object *object) {
    return object->capacity > WIDE_CAPACITY;
}

static inline size_t slot_mark_words(size_t capacity) {
    return capacity ? (capacity - 1) / INLINE_MARKS : 0;
}

/* The marks of the 32 slots from 32 * `number` on. */
static inline uint32_t object_group_marks(const Object *object, size_t number) {
    return number == 0 ? object->marks
                       : (uint32_t)fixnum_of(object->slots_pointer[object->capacity + number - 1]);
}

/* A new object of this shape, with room for `capacity` slots, which the caller fills. */
Object *object_with_shape(Vm *vm, Tag tag, Shape *shape, size_t capacity);
/* Gives the object this shape and these slot values, with no marks; it does not pass the barrier. */
void object_reshape(Vm *vm, Object *object, Shape *shape, const Value *values);
/* Overwrites a slot that is there, after vm_write. */
void object_store_at(Vm *vm, Object *object, size_t index, Value value);

#endif
