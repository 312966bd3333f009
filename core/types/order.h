/* Comparing any two values. */
#ifndef CORE_TYPES_ORDER_H
#define CORE_TYPES_ORDER_H

#include "core/heap/object.h"

/* The total order behind `compare`, `==` and `<`: by kind, then by value or identity. */
int value_compare(Vm *vm, Value left, Value right);
bool value_equal(Vm *vm, Value left, Value right);

#endif
