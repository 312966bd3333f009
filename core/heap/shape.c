#include "core/heap/shape.h"

enum { LONGEST_SCANNED_TABLE = 8 };

/* Of a wide shape: only the object for which it was made has ever had it. */
enum { SHAPE_UNSHARED = CELL_OWN_1 };

static uint32_t *table_index(const SlotTable *table) {
    return (uint32_t *)(table->names + table->capacity);
}

static void table_append(SlotTable *table, Symbol *name) {
    table->names[table->count++] = name;
    if (table->capacity <= LONGEST_SCANNED_TABLE) return;
    uint32_t *index = table_index(table);
    size_t mask = 2 * table->capacity - 1;
    size_t at = hash_word(cell_value(name)) & mask;
    while (index[at]) at = (at + 1) & mask;
    index[at] = table->count;
}

/* No later name can have probed past the last one's place, so emptying that place is enough. */
static void table_remove_last(SlotTable *table) {
    uint32_t *index = table_index(table);
    size_t mask = 2 * table->capacity - 1;
    size_t at = hash_word(cell_value(table->names[table->count - 1])) & mask;
    while (index[at] != table->count) at = (at + 1) & mask;
    index[at] = 0;
    table->count--;
}

/* The shape's own table if one more name can go at its end, else a copy of its part of it. */
static SlotTable *table_with_room(Vm *vm, Shape *shape) {
    SlotTable *old = shape->table;
    if (old && old->count == shape->count && old->count < old->capacity) return old;
    uint32_t capacity = 4;
    while (capacity <= shape->count) capacity *= 2;
    size_t index_bytes = capacity > LONGEST_SCANNED_TABLE ? 2 * sizeof(uint32_t) * capacity : 0;
    SlotTable *table =
        heap_allocate(vm, TAG_SLOT_TABLE, sizeof *table + capacity * sizeof(Symbol *) + index_bytes);
    table->capacity = capacity;
    for (size_t i = 0; old && i < shape->count; i++) table_append(table, old->names[i]);
    /* If the new slot is undone, the copy will serve the next one. */
    if (shape->count >= WIDE_CAPACITY && !(shape->cell.flags & CELL_BUILTIN)) shape->table = table;
    return table;
}

int32_t shape_find(const Shape *shape, const Symbol *name) {
    const SlotTable *table = shape->table;
    if (!table) return NO_SLOT;
    if (table->capacity <= LONGEST_SCANNED_TABLE) {
        for (uint32_t i = 0; i < shape->count; i++)
            if (table->names[i] == name) return (int32_t)i;
        return NO_SLOT;
    }
    const uint32_t *index = table_index(table);
    size_t mask = 2 * table->capacity - 1;
    for (size_t at = hash_word(cell_value(name)) & mask; index[at]; at = (at + 1) & mask)
        if (index[at] <= shape->count && table->names[index[at] - 1] == name) return (int32_t)index[at] - 1;
    return NO_SLOT;
}

static Shape *new_root(Vm *vm, const Value *protos, size_t count) {
    Shape *shape = heap_allocate(vm, TAG_SHAPE, sizeof *shape);
    shape->root = shape;
    shape->protos = values_new(vm, count);
    for (size_t i = 0; i < count; i++) shape->protos->items[i] = protos[i];
    return shape;
}

Shape *shape_private_root(Vm *vm, Value proto) {
    return new_root(vm, &proto, 1);
}

Shape *shape_root(Vm *vm, const Value *protos, size_t count) {
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++) hash = hash_word(hash + protos[i]);
    WeakTable *shapes = &vm->tables->shapes;
    Shape *shape;
    for (size_t probe = 0; (shape = (Shape *)weak_table_next(shapes, hash, &probe));) {
        if (shape->parent || !collector_revive(vm->heap, &shape->cell) || shape->protos->count != count)
            continue;
        size_t same = 0;
        while (same < count && shape->protos->items[same] == protos[same]) same++;
        if (same == count) return shape;
    }
    shape = new_root(vm, protos, count);
    shape->hash = hash;
    weak_table_add(shapes, hash, &shape->cell);
    return shape;
}

static inline Shape *child_shape(Vm *vm, Shape *parent, Symbol *name, uint16_t flags_if_new) {
    uint64_t hash = hash_word(hash_word(cell_value(parent)) + cell_value(name));
    WeakTable *shapes = &vm->tables->shapes;
    Shape *shape;
    for (size_t probe = 0; (shape = (Shape *)weak_table_next(shapes, hash, &probe));) {
        if (shape->parent != parent || shape->name != name || !collector_revive(vm->heap, &shape->cell))
            continue;
        shape->cell.flags &= ~SHAPE_UNSHARED;
        return shape;
    }
    shape = heap_allocate(vm, TAG_SHAPE, sizeof *shape);
    shape->cell.flags |= flags_if_new;
    shape->parent = parent;
    shape->root = parent->root;
    shape->name = name;
    shape->table = table_with_room(vm, parent);
    table_append(shape->table, name);
    shape->protos = parent->protos;
    shape->hash = hash;
    shape->count = parent->count + 1;
    weak_table_add(shapes, hash, &shape->cell);
    return shape;
}

Shape *shape_with_slot(Vm *vm, Shape *parent, Symbol *name) {
    return child_shape(vm, parent, name, 0);
}

Shape *shape_grow(Vm *vm, Shape *parent, Symbol *name) {
    return child_shape(vm, parent, name, parent->count >= WIDE_CAPACITY ? SHAPE_UNSHARED : 0);
}

void shape_retract(Vm *vm, Shape *shape, size_t count) {
    for (; shape->count > count && (shape->cell.flags & (SHAPE_UNSHARED | CELL_BUILTIN)) == SHAPE_UNSHARED;
         shape = shape->parent) {
        weak_table_remove(&vm->tables->shapes, shape->hash, &shape->cell);
        if (shape->table->count == shape->count) table_remove_last(shape->table);
    }
}
