#include "core/types/order.h"

#include "core/heap/decimal_value.h"
#include "core/types/sequence.h"

enum { RANK_NIL, RANK_FALSE, RANK_TRUE, RANK_NUMBER, RANK_SEQUENCE, RANK_OBJECT };

static int rank_of(Value value) {
    if (value_is_numeric(value)) return RANK_NUMBER;
    if (value_is_sequence(value)) return RANK_SEQUENCE;
    if (value_is_cell(value)) return RANK_OBJECT + (int)value_tag(value);
    return value == VALUE_TRUE ? RANK_TRUE : value == VALUE_FALSE ? RANK_FALSE : RANK_NIL;
}

int value_compare(Vm *vm, Value left, Value right) {
    if (left == right) return 0;
    int rank = rank_of(left);
    if (rank != rank_of(right)) return rank < rank_of(right) ? -1 : 1;
    if (rank == RANK_NUMBER) return numeric_compare(left, right);
    if (rank == RANK_SEQUENCE) {
        vm_spend(vm, sequence_bytes(left).size / 256);
        return sequence_compare(vm, left, right);
    }
    if (rank < RANK_OBJECT) return 0;
    const CellType *type = vm->types[value_tag(left)];
    if (type->compare) return type->compare(vm, value_cell(left), value_cell(right));
    Oid left_id = entity_id(vm, value_cell(left));
    return left_id < entity_id(vm, value_cell(right)) ? -1 : 1;
}

bool value_equal(Vm *vm, Value left, Value right) {
    if (left == right) return true;
    /* Ordering by identity would give the two ids for nothing. */
    if (value_is_object(left) && !value_is_sequence(left) && !vm->types[value_tag(left)]->compare)
        return false;
    return value_compare(vm, left, right) == 0;
}
