/* Work over a collection that may be larger than memory. It is done a slice at a time, and between slices
 * the evaluator can evict what the last one loaded. Work that ends within one slice needs no frame. */
#ifndef CORE_LIB_COLLECTIONS_SLICED_H
#define CORE_LIB_COLLECTIONS_SLICED_H

#include "core/eval/primitive.h"

enum { SLICE_ITEMS = 2048 };

/* Does one slice of the work. Progress is kept in `operands`, which may come from a damaged record and must
 * be checked. Gives VALUE_ABSENT if there is more to do. */
typedef Value (*Slice)(Vm *vm, Value self, Value *operands);

#define SLICED_NATIVE(variable, stored_name, operand_count, slice)                                           \
    static Value variable##_step(Vm *vm, Frame *frame, Value result) {                                       \
        Value outcome = slice(vm, frame_self(frame), frame->base);                                           \
        return outcome == VALUE_ABSENT ? frame_again(vm) : outcome;                                          \
    }                                                                                                        \
    static const Native variable = {                                                                         \
        .name = (stored_name), .states = {"scan"}, .operands = (operand_count), .step = variable##_step}

static inline Value sliced_start(Vm *vm, const Native *native, Slice slice, Value self, Value *operands) {
    Value outcome = slice(vm, self, operands);
    return outcome == VALUE_ABSENT ? vm_start(vm, native, operands, native->operands) : outcome;
}

/* Whether an operand is a count or an index; if so, gives it. */
static inline bool operand_as_size(Value operand, size_t *size) {
    *size = fixnum_of(operand);
    return value_is_fixnum(operand) && fixnum_of(operand) >= 0;
}

#endif
