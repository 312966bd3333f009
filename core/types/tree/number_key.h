/* What follows KEY_NUMBER in an ordered key. Private to key.c. */
#ifndef CORE_TYPES_TREE_NUMBER_KEY_H
#define CORE_TYPES_TREE_NUMBER_KEY_H

#include "core/types/tree/key.h"

/* The size of a Number's encoding. That of most Decimals is longer. */
enum { NUMBER_KEY_BYTES = 10 };

/* In a key, no value starts with this byte. After a wide integer it says that a Decimal's digits follow. */
enum { FRACTION_MARK = 0xff };

/* For a Number or a Decimal. */
void number_key_add(KeyBuilder *key, Value number);
/* As key_take. */
Value number_key_take(Vm *vm, Bytes *encoded);
/* The size of the encoding at the front; 0 if none is there whole. */
size_t number_key_size(Bytes encoded);
/* Whether these NUMBER_KEY_BYTES are those of an integer that is at least 2^53 in size. */
bool number_key_is_wide_integer(const char *encoded);

#endif
