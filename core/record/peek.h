/* Reading values out of records without loading their objects (docs/internals/scans.md). Nothing here is
 * trusted, and nothing reports damage: what cannot be read is left to a load, which does. */
#ifndef CORE_RECORD_PEEK_H
#define CORE_RECORD_PEEK_H

#include "core/base/byte_order.h"
#include "core/base/msgpack_walk.h"
#include "core/heap/packing.h"
#include "core/types/date.h"

/* Room outside the heap for a cell that stands in for a short Text or a stored Date. Code that only reads a
 * value cannot tell the two apart. Whatever keeps one must keep what value_to_keep gives. */
typedef union {
    Text text;
    Date date;
    char room[sizeof(Text) + RECORD_INLINE_BYTES + 1];
} StandIn;

/* The value itself or, for a stand-in, a new Text or the Date's id. */
Value value_to_keep(Vm *vm, Value value);

/* The record of an entity that is not in memory and has no changes to apply. It lasts until the next load. */
MUST_USE bool record_peek(Vm *vm, Oid oid, Bytes *record);

/* As vm_resolve, but a Date or a long text that is not in memory stays so. */
Value peek_held(Vm *vm, Value held, StandIn *stand_in);

Value peek_field_slowly(Vm *vm, Bytes field, StandIn *stand_in);

/* The value of a whole msgpack scalar, as peek_held gives it; VALUE_RAISED, with nothing raised, if it is no
 * value. */
static inline Value peek_field(Vm *vm, Bytes field, StandIn *stand_in) {
    enum { FIXINT_END = 0x80, UINT8 = 0xcc, UINT16, UINT32 };
    const uint8_t *at = (const uint8_t *)field.data;
    if (at[0] < FIXINT_END) return value_fixnum(at[0]);
    if (at[0] == UINT16) return value_fixnum(at[1] << 8 | at[2]);
    if (at[0] == UINT32) return value_fixnum(load_be32(field.data + 1));
    return at[0] == UINT8 ? value_fixnum(at[1]) : peek_field_slowly(vm, field, stand_in);
}

/* Takes a scalar off the front of `*rest`. False if none is there whole. */
static inline bool peek_scalar(Bytes *rest, Bytes *scalar) {
    PackedToken token;
    if (UNLIKELY(rest->size == 0 || !packed_token_read((const uint8_t *)rest->data, rest->size, &token) ||
                 token.kind != PACKED_SCALAR || packed_token_bytes(token) > rest->size))
        return false;
    *scalar = (Bytes){rest->data, packed_token_bytes(token)};
    *rest = bytes_after(*rest, scalar->size);
    return true;
}

/* The same for the header of an array or a map. */
MUST_USE bool peek_container(Bytes *rest, PackedKind kind, size_t *count);

/* What follows the header of a scalar. */
Bytes scalar_contents(Bytes scalar);

enum { REFERENCE_BYTES = 2 + sizeof(Oid) };

/* The id in a scalar, or 0 if it is no reference. */
static inline Oid scalar_reference(Bytes scalar) {
    bool is_reference =
        scalar.size == REFERENCE_BYTES && scalar.data[0] == '\xd7' && scalar.data[1] == RECORD_EXT_REFERENCE;
    Oid oid = is_reference ? load_be64(scalar.data + 2) : 0;
    return value_id(value_from_id(oid)) == oid ? oid : 0;
}

#endif
