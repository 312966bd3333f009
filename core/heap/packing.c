#include "core/heap/packing.h"

#include "core/base/msgpack_walk.h"
#include "core/heap/decimal_value.h"
#include "core/heap/undo.h"

#include <endian.h>

void record_pack_id(Oid oid, int8_t ext, msgpack_packer *packer) {
    uint64_t big_endian = htobe64(oid);
    msgpack_pack_ext_with_body(packer, &big_endian, sizeof big_endian, ext);
}

void record_pack_value(Vm *vm, Value value, msgpack_packer *packer) {
    if (value == VALUE_ABSENT || value == 0) {
        msgpack_pack_ext(packer, 0, RECORD_EXT_ABSENT);
    } else if (value_is_id(value)) {
        record_pack_id(value_id(value), RECORD_EXT_REFERENCE, packer);
    } else if (value_is_integer(value)) {
        msgpack_pack_int64(packer, integer_of(value));
    } else if (value_is_float(value)) {
        msgpack_pack_double(packer, double_of(value));
    } else if (value_tag(value) == TAG_TEXT) {
        const Text *text = value_cell(value);
        if (text->cell.flags & TEXT_BINARY)
            msgpack_pack_bin_with_body(packer, text->bytes, text_size(text));
        else
            msgpack_pack_str_with_body(packer, text->bytes, text_size(text));
    } else if (value_is_decimal(value)) {
        char buffer[DECIMAL_TEXT_SIZE];
        Bytes digits = decimal_format(decimal_of(value), buffer);
        msgpack_pack_ext_with_body(packer, digits.data, digits.size, RECORD_EXT_DECIMAL);
    } else if (value_is_cell(value)) {
        if (!library_pack_name(vm, value, packer))
            record_pack_id(((Entity *)value_cell(value))->oid, RECORD_EXT_REFERENCE, packer);
    } else if (value == VALUE_TRUE) {
        msgpack_pack_true(packer);
    } else if (value == VALUE_FALSE) {
        msgpack_pack_false(packer);
    } else {
        msgpack_pack_nil(packer);
    }
}

void record_pack_values(Vm *vm, const Value *values, size_t count, msgpack_packer *packer) {
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++) record_pack_value(vm, values[i], packer);
}

bool record_unpack_id(const msgpack_object *packed, int8_t ext, Oid *oid) {
    if (packed->type != MSGPACK_OBJECT_EXT || packed->via.ext.type != ext ||
        packed->via.ext.size != sizeof *oid)
        return false;
    memcpy(oid, packed->via.ext.ptr, sizeof *oid);
    *oid = be64toh(*oid);
    return *oid != 0 && value_id(value_from_id(*oid)) == *oid;
}

static bool unpack_ext(Vm *vm, const msgpack_object *packed, Value *value) {
    const msgpack_object_ext *ext = &packed->via.ext;
    Oid oid;
    if (record_unpack_id(packed, RECORD_EXT_REFERENCE, &oid)) {
        /* Not resolved: a frame that runs in nil's object, or in true's or false's, needs that object back.
         */
        *value = oid <= BUILTIN_COUNT ? cell_value(vm->builtins[oid - 1]) : value_from_id(oid);
        return true;
    }
    Decimal decimal;
    if (ext->type == RECORD_EXT_DECIMAL && !decimal_parse((Bytes){ext->ptr, ext->size}, &decimal)) {
        *value = value_decimal(vm, decimal);
        return true;
    }
    *value = VALUE_ABSENT;
    if (ext->type != RECORD_EXT_LIBRARY) return ext->type == RECORD_EXT_ABSENT;
    *value = cell_value(library_method_named(vm, (Bytes){ext->ptr, ext->size}));
    return *value != 0;
}

bool record_unpack_value(Vm *vm, const msgpack_object *packed, Value *value) {
    switch (packed->type) {
    case MSGPACK_OBJECT_NIL: *value = VALUE_NIL; return true;
    case MSGPACK_OBJECT_BOOLEAN: *value = value_bool(packed->via.boolean); return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        *value = value_integer(vm, packed->via.i64);
        return packed->type == MSGPACK_OBJECT_NEGATIVE_INTEGER || packed->via.i64 >= 0;
    case MSGPACK_OBJECT_FLOAT64: *value = value_float(vm, packed->via.f64); return true;
    case MSGPACK_OBJECT_STR: {
        Bytes text = {packed->via.str.ptr, packed->via.str.size};
        if (!bytes_are_utf8(text)) return false;
        *value = text_new(vm, text);
        return true;
    }
    case MSGPACK_OBJECT_BIN:
        *value = text_new_binary(vm, (Bytes){packed->via.bin.ptr, packed->via.bin.size});
        return true;
    case MSGPACK_OBJECT_EXT: return unpack_ext(vm, packed, value);
    default: return false;
    }
}

Value record_value(Vm *vm, Bytes packed) {
    msgpack_object scalar;
    Value value = VALUE_ABSENT;
    PackedToken token;
    if (packed.size > 0 &&
        !(packed_take_token(&(Bytes){packed.data, packed.size}, &token) && token.kind == PACKED_SCALAR &&
          msgpack_unpack(packed.data, packed.size, NULL, &vm->transaction->zone, &scalar) ==
              MSGPACK_UNPACK_SUCCESS &&
          record_unpack_value(vm, &scalar, &value)))
        vm_fault(vm, ERR_STORAGE, "a value of the past cannot be read");
    return value;
}

bool record_value_is_absent(Bytes packed) {
    static const char absent[] = {(char)0xc7, 0, RECORD_EXT_ABSENT};
    return bytes_compare(packed, (Bytes){absent, sizeof absent}) == 0;
}

bool record_unpack_values(Vm *vm, const msgpack_object *packed, Values **values) {
    if (packed->type != MSGPACK_OBJECT_ARRAY) return false;
    Values *unpacked = values_new(vm, packed->via.array.size);
    for (size_t i = 0; i < unpacked->count; i++)
        if (!record_unpack_value(vm, &packed->via.array.ptr[i], &unpacked->items[i])) return false;
    *values = unpacked;
    return true;
}

bool record_unpack_symbol(Vm *vm, const msgpack_object *packed, Symbol **symbol) {
    if (packed->type != MSGPACK_OBJECT_STR) return false;
    Bytes name = {packed->via.str.ptr, packed->via.str.size};
    if (!bytes_are_utf8(name)) return false;
    *symbol = symbol_intern(vm, name);
    return true;
}
