/* Tuples: stored rows of values that only C code can see into. Classes (TAG_CLASS), their versions
 * (TAG_LAYOUT) and all their smaller parts (TAG_TUPLE) are made of them, so they roll back, log and load as
 * any object does.
 *
 * A part may fail to load, so every function takes NULL as an empty tuple, and a field that is missing or
 * of the wrong kind reads as nil, zero or NULL. */
#ifndef CORE_CLASS_TUPLE_H
#define CORE_CLASS_TUPLE_H

#include "core/eval/primitive.h"
#include "core/heap/packing.h"
#include "core/types/map.h"

typedef struct {
    Object object;
    Values *fields; /* may have room for more than `count` */
    size_t count;
} Tuple;

extern const CellType class_type, layout_type, tuple_type;

/* With `count` fields, all nil. */
Tuple *tuple_new(Vm *vm, size_t count);
Tuple *tuple_new_tagged(Vm *vm, Tag tag, Value proto, size_t count);
/* An empty tuple, to which `room` fields can be appended without growing it. */
Tuple *tuple_new_with_room(Vm *vm, size_t room);
Tuple *tuple_copy(Vm *vm, const Tuple *tuple);

static inline Tuple *as_tuple(Value value) {
    return (unsigned)value_tag(value) - TAG_LAYOUT <= TAG_TUPLE - TAG_LAYOUT ? value_cell(value) : NULL;
}

static inline Value tuple_value(const Tuple *tuple) {
    return tuple ? cell_value(tuple) : VALUE_NIL;
}

static inline size_t tuple_count(const Tuple *tuple) {
    return tuple ? tuple->count : 0;
}

/* The field as it is held: a stored object may be just its id. */
static inline Value tuple_held(const Tuple *tuple, size_t index) {
    return index < tuple_count(tuple) ? tuple->fields->items[index] : VALUE_NIL;
}

static inline Value tuple_at(Vm *vm, const Tuple *tuple, size_t index) {
    return vm_resolve(vm, tuple_held(tuple, index));
}

static inline Tuple *tuple_part(Vm *vm, const Tuple *tuple, size_t index) {
    Tuple *part = as_tuple(tuple_at(vm, tuple, index));
    if (part) vm_observe(vm, part, NULL);
    return part;
}

static inline int64_t tuple_int(const Tuple *tuple, size_t index) {
    Value held = tuple_held(tuple, index);
    return value_is_fixnum(held) ? fixnum_of(held) : 0;
}

static inline bool tuple_has(const Tuple *tuple, size_t index) {
    return value_is_true(tuple_held(tuple, index));
}

/* These give an empty map or name rather than NULL. */
Map *tuple_map(Vm *vm, const Tuple *tuple, size_t index);
Symbol *tuple_name_slowly(Vm *vm, const Tuple *tuple, size_t index);
Bytes tuple_bytes(Vm *vm, const Tuple *tuple, size_t index);

static inline Symbol *tuple_name(Vm *vm, const Tuple *tuple, size_t index) {
    Symbol *name = value_as(tuple_held(tuple, index), TAG_TEXT);
    return LIKELY(name && (name->cell.flags & CELL_SYMBOL)) ? name : tuple_name_slowly(vm, tuple, index);
}

/* Passes the write barrier, and gives the fields. The tuple must not be empty. */
Value *tuple_writable_fields(Vm *vm, Tuple *tuple);
void tuple_set_slowly(Vm *vm, Tuple *tuple, size_t index, Value value);
/* Adds fields, all nil, and gives the first. NULL past the budget. */
Value *tuple_extend(Vm *vm, Tuple *tuple, size_t added);
void tuple_remove(Vm *vm, Tuple *tuple, Value value);
bool tuple_contains(Vm *vm, const Tuple *tuple, Value value);
/* Whether their fields are identical. */
bool tuples_match(Vm *vm, const Tuple *left, const Tuple *right);
/* A List of the fields. */
Value tuple_as_list(Vm *vm, const Tuple *tuple);

/* Whether the tuple and its fields have passed the barrier in this scope. The tuple must not be empty. */
static inline bool tuple_is_writable(const Vm *vm, const Tuple *tuple) {
    return tuple->object.cell.stamp == vm->stamp && tuple->fields->cell.stamp == vm->stamp;
}

static inline void tuple_append(Vm *vm, Tuple *tuple, Value value) {
    bool has_room = tuple && tuple->fields && tuple->count < tuple->fields->count;
    Value *added = LIKELY(has_room && tuple_is_writable(vm, tuple)) ? &tuple->fields->items[tuple->count++]
                                                                    : tuple_extend(vm, tuple, 1);
    if (added) *added = value;
}

static inline void tuple_set(Vm *vm, Tuple *tuple, size_t index, Value value) {
    if (LIKELY(index < tuple_count(tuple) && tuple_is_writable(vm, tuple)))
        tuple->fields->items[index] = value;
    else
        tuple_set_slowly(vm, tuple, index, value);
}

static inline void tuple_truncate(Vm *vm, Tuple *tuple, size_t count) {
    if (count >= tuple_count(tuple)) return;
    Value *fields =
        LIKELY(tuple_is_writable(vm, tuple)) ? tuple->fields->items : tuple_writable_fields(vm, tuple);
    while (tuple->count > count) fields[--tuple->count] = VALUE_NIL;
}

static inline void tuple_set_int(Vm *vm, Tuple *tuple, size_t index, int64_t integer) {
    tuple_set(vm, tuple, index, value_fixnum(integer));
}

static inline void tuple_set_part(Vm *vm, Tuple *tuple, size_t index, const void *part) {
    tuple_set(vm, tuple, index, tuple_value(part));
}

/* Loops over a tuple of tuples, which the body may not change. */
#define FOR_EACH_PART(vm, part, tuple)                                                                       \
    for (Tuple *part##_all = (tuple), *(part) = NULL; part##_all; part##_all = NULL)                         \
        for (size_t part##_at = 0; part##_at < part##_all->count; part##_at++)                               \
            if (((part) = tuple_part(vm, part##_all, part##_at)) != NULL)

#endif
