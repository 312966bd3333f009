/* What the libraries of objects, code and exceptions share. */
#ifndef CORE_LIB_REFLECTION_H
#define CORE_LIB_REFLECTION_H

#include "core/eval/block.h"
#include "core/types/list.h"

static inline Symbol *symbol_named(Vm *vm, const char *name) {
    return symbol_intern(vm, bytes_of(name));
}

static inline Value value_or_nil(const void *cell) {
    return cell ? cell_value(cell) : VALUE_NIL;
}

static inline Value builder_text(const TextBuilder *builder) {
    return text_new(builder->vm, builder_bytes(builder));
}

/* The context for running code in `value`. A value that cannot have slots, such as a number, is wrapped in a
 * Locals. */
static inline Object *context_for(Vm *vm, Value value) {
    Object *object = object_of(vm, value);
    return object ? object : &locals_new(vm, value)->object;
}

/* The cell in a frame's operand. NULL, after a fault, if the cell has another tag. */
static inline void *frame_operand(Vm *vm, const Frame *frame, size_t index, Tag tag) {
    void *cell = value_as(vm_resolve(vm, frame->base[index]), tag);
    if (!cell) frame_damaged(vm, frame);
    return cell;
}

/* Moves the values into a new List. */
Value list_take(Vm *vm, ValueStack *values);
/* The List's items as an array, valid until the primitive returns. NULL after a fault. */
Values *list_as_values(Vm *vm, List *list);

/* Evaluates `message` in `context`, then gives `result`. Returns as a primitive does. */
Value eval_then_give(Vm *vm, Message *message, Object *context, Value result);
/* A List of the message's arguments, evaluated in `context`. Returns as a primitive does. */
Value eval_arguments(Vm *vm, Message *message, Object *context);

/* Gathers the objects in memory that `wanted` accepts; it may not allocate. False after a fault. */
MUST_USE bool heap_gather(Vm *vm, bool (*wanted)(Vm *vm, Object *object, const void *data), const void *data,
                          ValueStack *objects);

#endif
