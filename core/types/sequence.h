/* Sequences: an immutable Text (core/heap/text.h) or a mutable Buffer, whose zeroed payload is empty text. */
#ifndef CORE_TYPES_SEQUENCE_H
#define CORE_TYPES_SEQUENCE_H

#include "core/heap/object.h"

static inline bool value_is_sequence(Value value) {
    return value_tag(value) == TAG_TEXT || value_tag(value) == TAG_BUFFER;
}

/* Borrowed until the sequence changes or the primitive returns. */
Bytes sequence_bytes(Value sequence);
/* Whether its bytes are UTF-8 text, rather than bytes or numbers. */
bool sequence_is_text(Value sequence);
/* Orders any two sequences by their contents. Text equals the bytes of its UTF-8. */
int sequence_compare(Vm *vm, Value left, Value right);
/* The sequence if it cannot change, else a copy that cannot: a Text, or a frozen Buffer for a vector. */
Value sequence_immutable(Vm *vm, Value sequence);
/* Valid UTF-8 that shows any sequence: bytes with U+FFFD where they are not text, and a vector as
 * "vector(1, 2)". Borrowed like sequence_bytes. */
Bytes sequence_as_utf8(Vm *vm, Value sequence);
/* The symbol for any Sequence of text; NULL for another value. */
Symbol *symbol_of(Vm *vm, Value name);
/* A mutable sequence of this text. */
Value buffer_new(Vm *vm, Bytes text);

#endif
