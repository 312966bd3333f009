#include "core/record/peek.h"

#include "core/heap/shape.h"
#include "core/record/record.h"

/* No value that Io can reach is one of undo's copies, so their flag is free to mark a stand-in. */
enum { CELL_STANDS_IN = CELL_SHADOW };

Value value_to_keep(Vm *vm, Value value) {
    if (!value_is_cell(value) || !(((const Cell *)value_cell(value))->flags & CELL_STANDS_IN)) return value;
    if (value_is_decimal(value)) return value_decimal(vm, decimal_of(value));
    const Text *text = value_as(value, TAG_TEXT);
    if (!text) return value_id_if_stored(value);
    return text->cell.flags & TEXT_BINARY ? text_new_binary(vm, text_bytes(text))
                                          : text_new(vm, text_bytes(text));
}

bool record_peek(Vm *vm, Oid oid, Bytes *record) {
    const Host *host = &vm->host;
    Error ignored;
    Bytes change = {0};
    return host->load && oid >= FIRST_USER_OID && !resident_peek(vm->tables, oid) &&
           !host->load(host->context, oid, record, &ignored) &&
           !(host->load_change && host->load_change(host->context, oid, 0, &change, &ignored)) &&
           change.size == 0;
}

/* Stepping over a field by this table takes no branch that depends on the field. */
#define FOUR_FROM(size) (size), (size) + 1, (size) + 2, (size) + 3
#define SIXTEEN_FROM(size)                                                                                   \
    FOUR_FROM(size), FOUR_FROM((size) + 4), FOUR_FROM((size) + 8), FOUR_FROM((size) + 12)
// clang-format off
const uint8_t scalar_sizes[256] = {
    [0x00 ... 0x7f] = 1, [0xe0 ... 0xff] = 1,   /* fixint */
    [0xa0] = SIXTEEN_FROM(1), SIXTEEN_FROM(17), /* fixstr */
    [0xc0] = 1, [0xc2] = 1, 1,                  /* nil, false, true */
    [0xcb] = 9,                                 /* float 64 */
    [0xcc] = 2, 3, 5, 9, 2, 3, 5, 9,            /* uint and int */
    [0xd4] = 3, 4, 6, REFERENCE_BYTES, 18,      /* fixext */
};
// clang-format on

size_t scalar_size_slowly(Bytes rest) {
    PackedToken token;
    bool is_whole = rest.size > 0 && packed_token_read((const uint8_t *)rest.data, rest.size, &token) &&
                    token.kind == PACKED_SCALAR && packed_token_bytes(token) <= rest.size;
    return is_whole ? packed_token_bytes(token) : 0;
}

bool peek_container(Bytes *rest, PackedKind kind, size_t *count) {
    PackedToken token;
    if (rest->size == 0 || !packed_token_read((const uint8_t *)rest->data, rest->size, &token) ||
        token.kind != kind)
        return false;
    *count = token.length;
    *rest = bytes_after(*rest, token.header_bytes);
    return true;
}

Bytes scalar_contents(Bytes scalar) {
    PackedToken token;
    return packed_token_read((const uint8_t *)scalar.data, scalar.size, &token)
               ? bytes_after(scalar, token.header_bytes)
               : (Bytes){0};
}

static Value text_stand_in(Vm *vm, Bytes bytes, StandIn *stand_in) {
    Text *text = &stand_in->text;
    text->cell = (Cell){
        .tag = TAG_TEXT, .size_class = vm->heap->class_of_size[STAND_IN_BYTES / 8], .flags = CELL_STANDS_IN};
    char *copy = stand_in->room + offsetof(Text, bytes);
    unsigned char any_bits = 0;
    for (size_t i = 0; i < bytes.size; i++) any_bits |= (unsigned char)(copy[i] = bytes.data[i]);
    copy[bytes.size] = '\0';
    bool is_ascii = any_bits < 0x80;
    text_set_sizes(text, bytes.size, LIKELY(is_ascii) ? bytes.size : utf8_length(bytes));
    return LIKELY(is_ascii) || bytes_are_utf8(bytes) ? cell_value(text) : VALUE_RAISED;
}

static Value decimal_stand_in(Vm *vm, Bytes digits, StandIn *stand_in) {
    BoxedDecimal *box = &stand_in->decimal;
    box->cell = (Cell){.tag = TAG_DECIMAL, .flags = CELL_STANDS_IN};
    box->shape = vm->tables->decimal_shape;
    return decimal_parse(digits, &box->decimal) ? VALUE_RAISED : cell_value(box);
}

/* VALUE_RAISED unless the record is that of a plain Date: one with no slots, whose proto is `Date`. */
static Value date_stand_in(Vm *vm, Oid oid, msgpack_object_array record, StandIn *stand_in) {
    Value proto = BUILTIN(vm, DATE), held;
    if (record.size != 1 + CHANGE_FIELDS) return VALUE_RAISED;
    const msgpack_object *slots = &record.ptr[1 + CHANGE_SLOTS], *protos = &record.ptr[1 + CHANGE_PROTOS];
    if (slots->type != MSGPACK_OBJECT_MAP || slots->via.map.size > 0 || !packed_is_array_of(protos, 1) ||
        !record_unpack_value(vm, protos->via.array.ptr, &held) || held != proto)
        return VALUE_RAISED;
    Date *date = &stand_in->date;
    *date = (Date){.object = {.cell = {.tag = TAG_DATE, .flags = CELL_STANDS_IN | CELL_STORED},
                              .shape = shape_root(vm, &proto, 1),
                              .oid = oid}};
    if (!vm->types[TAG_DATE]->decode(vm, date, &record.ptr[1 + CHANGE_PAYLOAD])) return VALUE_RAISED;
    vm_observe(vm, date, NULL);
    return cell_value(date);
}

Value peek_held(Vm *vm, Value held, StandIn *stand_in) {
    Bytes bytes;
    msgpack_object record;
    Value value = VALUE_RAISED;
    bool is_at_hand = value_is_id(held) && record_peek(vm, value_id(held), &bytes);
    Tag kind = is_at_hand ? record_kind(bytes) : TAG_FREE;
    if (kind == TAG_DATE && record_parse(vm, bytes, &record))
        value = date_stand_in(vm, value_id(held), record.via.array, stand_in);
    /* The copy of a long text is garbage at once, so it takes no stored object's place in the cache. */
    if (kind == TAG_BOX && record_parse(vm, bytes, &record) && packed_is_array_of(&record, 2) &&
        (!record_unpack_value(vm, &record.via.array.ptr[1], &value) || value_tag(value) != TAG_TEXT))
        value = VALUE_RAISED;
    if (kind != TAG_FREE) vm_spend(vm, 40 + bytes.size / 16);
    return value == VALUE_RAISED ? vm_resolve(vm, held) : value;
}

Value scalar_as_held(Vm *vm, Bytes scalar) {
    Oid oid = scalar_reference(scalar);
    if (oid >= FIRST_USER_OID) return value_from_id(oid);
    Value held = peek_small_integer(scalar.data);
    msgpack_object packed;
    return held || (record_parse(vm, scalar, &packed) && record_unpack_value(vm, &packed, &held))
               ? held
               : VALUE_ABSENT;
}

Value peek_field(Vm *vm, Bytes field, StandIn *stand_in) {
    enum {
        FIXSTR = 0xa0,
        FIXSTR_END = 0xc0,
        NIL = 0xc0,
        FALSE = 0xc2,
        TRUE,
        EXT8 = 0xc7,
        FLOAT64 = 0xcb,
        FIXEXT1 = 0xd4,
        FIXEXT16 = 0xd8,
        STR8 = 0xd9,
        NEGATIVE_FIXINT = 0xe0
    };
    uint8_t first = (uint8_t)field.data[0];
    if (first >= FIXSTR && first < FIXSTR_END) return text_stand_in(vm, bytes_after(field, 1), stand_in);
    switch (first) {
    case STR8: return text_stand_in(vm, bytes_after(field, 2), stand_in);
    case NIL: return VALUE_NIL;
    case FALSE: return VALUE_FALSE;
    case TRUE: return VALUE_TRUE;
    case FLOAT64: {
        uint64_t bits = load_be64(field.data + 1);
        double real;
        memcpy(&real, &bits, sizeof real);
        return value_float(vm, real);
    }
    default: break;
    }
    Oid oid = scalar_reference(field);
    if (oid >= FIRST_USER_OID) return peek_held(vm, value_from_id(oid), stand_in);
    size_t ext_at = first == EXT8 ? 2 : first >= FIXEXT1 && first <= FIXEXT16;
    if (ext_at > 0 && field.data[ext_at] == RECORD_EXT_DECIMAL)
        return decimal_stand_in(vm, bytes_after(field, ext_at + 1), stand_in);
    if (first >= NEGATIVE_FIXINT) return value_fixnum((int8_t)first);
    if (peek_small_integer(field.data)) return peek_small_integer(field.data);
    msgpack_object packed;
    Value held;
    if (!record_parse(vm, field, &packed) || !record_unpack_value(vm, &packed, &held)) return VALUE_RAISED;
    return peek_held(vm, held, stand_in);
}
