/* Sets of the kinds of value, so that checking a value's type is one test of a bit. */
#ifndef CORE_EVAL_KINDS_H
#define CORE_EVAL_KINDS_H

#include "core/heap/value.h"

/* A cell's kind is its tag. The values that fit in a word come after the tags. */
typedef uint64_t Kinds;
enum { KIND_FIXNUM = TAG_COUNT, KIND_FLONUM, KIND_NIL, KIND_BOOLEAN, KIND_COUNT };
static_assert(KIND_COUNT <= 64, "each kind has a bit of a word");

#define KIND(kind) ((Kinds)1 << (kind))
/* No set has a forwarder, which must be followed before its kind is known. */
#define KINDS_ANY (~KIND(TAG_FORWARDER))
#define KINDS_INTEGER (KIND(KIND_FIXNUM) | KIND(TAG_INTEGER))
#define KINDS_NUMBER (KINDS_INTEGER | KIND(KIND_FLONUM) | KIND(TAG_FLOAT))
#define KINDS_OBJECT ((KIND(TAG_LAST_OBJECT + 1) - KIND(TAG_OBJECT)) & KINDS_ANY)

/* `value` is no id. */
static inline bool kinds_have(Kinds kinds, Value value) {
    if (value & 1) return kinds & KIND(KIND_FIXNUM);
    if (value_is_cell(value)) return kinds >> ((Cell *)value_cell(value))->tag & 1;
    return kinds & (value & 2 ? KIND(KIND_FLONUM) : value == VALUE_NIL ? KIND(KIND_NIL) : KIND(KIND_BOOLEAN));
}

#endif
