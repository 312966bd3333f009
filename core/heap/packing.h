/* Values as msgpack, the way that records hold them. Each type packs its own payload with these. */
#ifndef CORE_HEAP_PACKING_H
#define CORE_HEAP_PACKING_H

#include "core/heap/object.h"

enum {
    RECORD_EXT_REFERENCE = 1,  /* 8 bytes, big-endian: the only thing in a record that keeps another alive */
    RECORD_EXT_WEAK = 3,       /* the same, for a WeakLink */
    RECORD_EXT_LIBRARY = 4,    /* the unique name of a built-in method */
    RECORD_EXT_ABSENT = 5,     /* no bytes: a removed slot */
    RECORD_EXT_DECIMAL = 6,    /* its digits, as decimal_format writes them */
    RECORD_INLINE_BYTES = 256, /* longer text gets a record of its own */
};

void record_pack_value(Vm *vm, Value value, msgpack_packer *packer);
/* Gives a value that is not resolved; false if the input is not one. */
MUST_USE bool record_unpack_value(Vm *vm, const msgpack_object *packed, Value *value);
/* The same from bytes that record_pack_value gave, or from none for VALUE_ABSENT. Anything else faults. */
Value record_value(Vm *vm, Bytes packed);
bool record_value_is_absent(Bytes packed);
void record_pack_id(Oid oid, int8_t ext, msgpack_packer *packer);
MUST_USE bool record_unpack_id(const msgpack_object *packed, int8_t ext, Oid *oid);
MUST_USE bool record_unpack_symbol(Vm *vm, const msgpack_object *packed, Symbol **symbol);
/* An array of values, and back. `*values` is new. */
void record_pack_values(Vm *vm, const Value *values, size_t count, msgpack_packer *packer);
MUST_USE bool record_unpack_values(Vm *vm, const msgpack_object *packed, Values **values);

/* Whether two held values are the same, though one may be a pointer and the other its id. */
static inline bool held_same(Value left, Value right) {
    return left == right || value_id_if_stored(left) == value_id_if_stored(right);
}

static inline Oid held_id(Value held) {
    return value_is_id(held) ? value_id(held) : value_is_entity(held) ? ((Entity *)value_cell(held))->oid : 0;
}

static inline bool packed_is_array_of(const msgpack_object *packed, size_t size) {
    return packed->type == MSGPACK_OBJECT_ARRAY && packed->via.array.size == size;
}

#endif
