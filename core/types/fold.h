/* Text without regard to case: Unicode's canonical caseless match. */
#ifndef CORE_TYPES_FOLD_H
#define CORE_TYPES_FOLD_H

#include "core/heap/vm.h"

/* Adds bytes that are the same for just those texts that differ only in case, or in how their accents are
 * composed. In bytes that are not UTF-8, only ASCII has a case. */
void fold_case(TextBuilder *folded, Bytes text);

/* Both are Sequences of text or bytes. */
bool texts_equal_any_case(Vm *vm, Value left, Value right);

#endif
