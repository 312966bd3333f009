/* Reading values out of records without loading their objects (docs/internals/scans.md). Nothing here is
 * trusted, and nothing reports damage: what cannot be read is left to a load, which does. */
#ifndef CORE_RECORD_PEEK_H
#define CORE_RECORD_PEEK_H

#include "core/base/byte_order.h"
#include "core/base/msgpack_walk.h"
#include "core/heap/decimal_value.h"
#include "core/heap/packing.h"
#include "core/types/date.h"

/* The size of one of the heap's classes, so that cell_size serves a stand-in too. */
enum { STAND_IN_BYTES = 288 };
_Static_assert(TEXT_CELL_BYTES((size_t)RECORD_INLINE_BYTES) <= STAND_IN_BYTES,
               "a stand-in holds any short text");

/* Room outside the heap for a cell that stands in for a short Text, a Decimal or a stored Date. Code that
 * only reads a value cannot tell the two apart. Whatever keeps one must keep what value_to_keep gives. */
typedef union {
    Text text;
    Date date;
    BoxedDecimal decimal;
    char room[STAND_IN_BYTES];
} StandIn;

/* The value itself or, for a stand-in, a new Text or Decimal, or the Date's id. */
Value value_to_keep(Vm *vm, Value value);

/* The record of an entity that is not in memory and has no changes to apply. It lasts until the next load. */
MUST_USE bool record_peek(Vm *vm, Oid oid, Bytes *record);

/* As vm_resolve, but a Date or a long text that is not in memory stays so. */
Value peek_held(Vm *vm, Value held, StandIn *stand_in);

/* The value of a whole msgpack scalar, as peek_held gives it; VALUE_RAISED, with nothing raised, if it is no
 * value. */
Value peek_field(Vm *vm, Bytes field, StandIn *stand_in);

/* What a slot that is loaded from the scalar holds; VALUE_ABSENT if it is no value. */
Value scalar_as_held(Vm *vm, Bytes scalar);

/* As peek_field for the commonest numbers, and 0, which is no value, for all else. */
static inline Value peek_small_integer(const char *field) {
    enum { FIXINT_END = 0x80, UINT8 = 0xcc, UINT16, UINT32 };
    const uint8_t *at = (const uint8_t *)field;
    if (at[0] < FIXINT_END) return value_fixnum(at[0]);
    if (at[0] == UINT16) return value_fixnum(at[1] << 8 | at[2]);
    if (at[0] == UINT32) return value_fixnum(load_be32(field + 1));
    return at[0] == UINT8 ? value_fixnum(at[1]) : 0;
}

/* By a scalar's first byte: its size, or 0 if the byte alone does not tell. */
extern const uint8_t scalar_sizes[256];
size_t scalar_size_slowly(Bytes rest);

/* The size of the scalar at the front of `rest`; 0 if none is there whole. */
static inline size_t scalar_size(Bytes rest) {
    size_t size = LIKELY(rest.size > 0) ? scalar_sizes[(uint8_t)rest.data[0]] : 0;
    return LIKELY(size - 1 < rest.size) ? size : scalar_size_slowly(rest);
}

/* Takes that scalar off. False if there is none. */
static inline bool peek_scalar(Bytes *rest, Bytes *scalar) {
    *scalar = (Bytes){rest->data, scalar_size(*rest)};
    *rest = bytes_after(*rest, scalar->size);
    return scalar->size > 0;
}

/* The same for the header of an array or a map. */
MUST_USE bool peek_container(Bytes *rest, PackedKind kind, size_t *count);

/* What follows the header of a scalar. */
Bytes scalar_contents(Bytes scalar);

/* The scalar that the record of a Map's leaf has for the key. No bytes if it has none, or is no such record.
 */
Bytes leaf_record_at(Bytes record, Bytes key);

enum { REFERENCE_BYTES = 2 + sizeof(Oid) };

/* The id in a scalar, or 0 if it is no reference. */
static inline Oid scalar_reference(Bytes scalar) {
    bool is_reference =
        scalar.size == REFERENCE_BYTES && scalar.data[0] == '\xd7' && scalar.data[1] == RECORD_EXT_REFERENCE;
    Oid oid = is_reference ? load_be64(scalar.data + 2) : 0;
    return value_id(value_from_id(oid)) == oid ? oid : 0;
}

#endif
