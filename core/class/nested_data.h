/* The data that a row holds in its slots: lists, maps and plain objects, at any depth. */
#ifndef CORE_CLASS_NESTED_DATA_H
#define CORE_CLASS_NESTED_DATA_H

#include "core/base/hash_table.h"
#include "core/class/model.h"

/* Whether the value is a plain object that counts as a part of a row which holds it. One that has a life of
 * its own does not: a global, a proto, an object with a method of its own, a task, a promise or a queue. */
bool value_is_plain_data(Vm *vm, Value value);

/* Whether the value is that, or a collection. */
bool value_is_nested_data(Vm *vm, Value value);

/* The value and all that can be changed inside it, each once. */
Tuple *nested_data_of(Vm *vm, Value value);

/* Begins a scope in which the plain objects with these ids have the slots that they had when the transaction
 * began. End it with scope_undo. */
void objects_rewind(Vm *vm, const HashTable *ids);

#endif
