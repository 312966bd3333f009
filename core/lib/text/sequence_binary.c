/* A sequence's bytes: item types, encodings, bits, and records packed by a format or a list of members. */
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/sequence.h"
#include "core/types/sequence_items.h"

static Value named(Vm *vm, const char *name) {
    return text_new(vm, bytes_of(name));
}

static bool is_named(Value name, const char *expected) {
    return bytes_compare(sequence_bytes(name), bytes_of(expected)) == 0;
}

static Value sequence_encoding(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    if (items.form == FORM_UTF8) return named(vm, sequence_length(self) == items.size ? "ascii" : "utf8");
    return named(vm, items.form == FORM_UCS2 ? "ucs2" : items.form == FORM_UCS4 ? "ucs4" : "number");
}

static Value sequence_size_in_bytes(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    return value_fixnum(items.form == FORM_UTF8 ? items.size
                                                : sequence_length(self) * form_width(items.form));
}

SHORT_PRIMITIVE(sequence_item_type, named(vm, form_type_name(sequence_items(self).form)))
SHORT_PRIMITIVE(sequence_item_size, value_fixnum(form_width(sequence_items(self).form)))

/* The sequence's bytes as numbers of a form, with zeros to fill the last. */
static Items reinterpreted(Vm *vm, Value sequence, Form form) {
    static const char zeros[sizeof(uint64_t)];
    Bytes raw = sequence_raw(vm, sequence);
    if (raw.size % form_width(form) == 0) return items_from(raw, form);
    TextBuilder padded = {.vm = vm};
    builder_add(&padded, raw);
    builder_add(&padded, (Bytes){zeros, form_width(form) - raw.size % form_width(form)});
    return vm_faulted(vm) ? (Items){"", 0, form} : builder_items(&padded, form);
}

static Value sequence_set_item_type(Vm *vm, Value self, const Value *args, size_t count) {
    Form form;
    return form_named(vm, args[0], &form) ? buffer_assign(vm, self, reinterpreted(vm, self, form))
                                          : VALUE_RAISED;
}

static Value sequence_convert_item_type(Vm *vm, Value self, const Value *args, size_t count) {
    Form form;
    if (!form_named(vm, args[0], &form)) return VALUE_RAISED;
    Items items = sequence_items(self);
    Item item;
    /* Only a finite number has a whole part that can wrap around. */
    for (size_t offset = 0; items_next(vm, items, &offset, &item);)
        if ((form_is_float(form) || !isfinite(item)) && !item_check(vm, item, form)) return VALUE_RAISED;
    return buffer_assign(vm, self, items_converted(vm, items, form));
}

/* The narrowest fixed-width text that holds the items, with FORM_UTF8 for ASCII; FORM_COUNT if none does. */
static Form narrowest_form(Vm *vm, Items items) {
    Item item, greatest = 0;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);) {
        if (!item_is_character(item)) return FORM_COUNT;
        if (item > greatest) greatest = item;
    }
    return greatest < 0x80 ? FORM_UTF8 : greatest < 0x10000 ? FORM_UCS2 : FORM_UCS4;
}

/* Assigns `items` to `buffer` as text: bytes are read as UTF-8, and other numbers as character codes.
 * With FORM_COUNT the narrowest fixed width is chosen. */
static Value assign_as_text(Vm *vm, Value buffer, Items items, Form form) {
    if (items.form == FORM_UINT8) items = items_guessed(vm, items_bytes(items));
    if (items.form == FORM_UINT8) return vm_raise(vm, "the bytes are not valid UTF-8");
    Form narrowest = narrowest_form(vm, items);
    if (narrowest == FORM_COUNT) return vm_raise(vm, "an item is not the code of a character");
    if (form == FORM_UCS2 && narrowest == FORM_UCS4)
        return vm_raise(vm, "UCS-2 has no characters above U+FFFF");
    return buffer_assign(vm, buffer, items_converted(vm, items, form == FORM_COUNT ? narrowest : form));
}

static Value copy_as_text(Vm *vm, Value self, Form form) {
    return assign_as_text(vm, buffer_new(vm, bytes_of("")), sequence_items(self), form);
}

SHORT_PRIMITIVE(sequence_to_utf8, copy_as_text(vm, self, FORM_UTF8))
SHORT_PRIMITIVE(sequence_to_ucs2, copy_as_text(vm, self, FORM_UCS2))
SHORT_PRIMITIVE(sequence_to_ucs4, copy_as_text(vm, self, FORM_UCS4))
SHORT_PRIMITIVE(sequence_to_fixed_size, copy_as_text(vm, self, FORM_COUNT))
SHORT_PRIMITIVE(sequence_make_fixed_size, assign_as_text(vm, self, sequence_items(self), FORM_COUNT))

static Value sequence_set_encoding(Vm *vm, Value self, const Value *args, size_t count) {
    static const Form units[] = {
        [FORM_UTF8] = FORM_UINT8, [FORM_UCS2] = FORM_UINT16, [FORM_UCS4] = FORM_UINT32};
    static const struct {
        const char *name;
        Form form;
    } encodings[] = {{"ascii", FORM_UTF8}, {"utf8", FORM_UTF8}, {"ucs2", FORM_UCS2},
                     {"utf16", FORM_UCS2}, {"ucs4", FORM_UCS4}, {"utf32", FORM_UCS4}};
    if (is_named(args[0], "number")) {
        Form form = sequence_items(self).form;
        return form_is_text(form) ? buffer_assign(vm, self, reinterpreted(vm, self, units[form])) : self;
    }
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        if (is_named(args[0], encodings[i].name))
            return assign_as_text(vm, self, reinterpreted(vm, self, units[encodings[i].form]),
                                  encodings[i].form);
    return vm_raise(vm, "an encoding is one of ascii, utf8, ucs2, ucs4 and number");
}

static unsigned byte_at(Vm *vm, Value sequence, int64_t index) {
    Bytes raw = sequence_raw(vm, sequence);
    return index >= 0 && (size_t)index < raw.size ? (uint8_t)raw.data[index] : 0;
}

SHORT_PRIMITIVE(sequence_byte_at, value_fixnum(byte_at(vm, self, number_as_index(args[0]))))
SHORT_PRIMITIVE(sequence_bit_at, value_fixnum(byte_at(vm, self, number_as_index(args[0]) >> 3) >>
                                                  (number_as_index(args[0]) & 7) &
                                              1))

static Value sequence_bit_count(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes raw = sequence_raw(vm, self);
    int64_t ones = 0;
    for (size_t i = 0; i < raw.size && vm_spend(vm, 1); i++) ones += __builtin_popcount((uint8_t)raw.data[i]);
    return value_fixnum(ones);
}

typedef enum { BITS_AND, BITS_OR, BITS_XOR, BITS_NOT } BitOperation;

/* Text that is no longer UTF-8 becomes bytes. */
static Value combine_bits(Vm *vm, Value self, Value other, BitOperation operation) {
    Bytes operand = sequence_raw(vm, other), own = sequence_raw(vm, self);
    if (operand.size != own.size)
        return vm_raise(vm, "the sequences must have one size in bytes, not %zu and %zu", own.size,
                        operand.size);
    Value result = buffer_from(vm, items_from(own, FORM_UINT8));
    char *bytes = buffer_reserve(vm, result, 0);
    if (!bytes) return VALUE_RAISED;
    Bytes changed = sequence_bytes(result);
    for (size_t i = 0; i < changed.size && vm_spend(vm, 1); i++) {
        int left = (uint8_t)bytes[i], right = operation == BITS_NOT ? 0xff : (uint8_t)operand.data[i];
        bytes[i] = (char)(operation == BITS_AND  ? left & right
                          : operation == BITS_OR ? left | right
                                                 : left ^ right);
    }
    Form form = sequence_items(self).form;
    return buffer_assign(vm, self,
                         form_is_text(form) ? items_guessed(vm, changed) : items_from(changed, form));
}

SHORT_PRIMITIVE(sequence_bitwise_and, combine_bits(vm, self, args[0], BITS_AND))
SHORT_PRIMITIVE(sequence_bitwise_or, combine_bits(vm, self, args[0], BITS_OR))
SHORT_PRIMITIVE(sequence_bitwise_xor, combine_bits(vm, self, args[0], BITS_XOR))
SHORT_PRIMITIVE(sequence_bitwise_not, combine_bits(vm, self, self, BITS_NOT))

/* Takes `size` bytes off the front of `*rest`. NULL, with an exception, if it has fewer. */
static const char *take(Vm *vm, Bytes *rest, size_t size) {
    if (size > rest->size) {
        vm_raise(vm, "the sequence is too short: %zu more bytes are needed", size - rest->size);
        return NULL;
    }
    *rest = (Bytes){rest->data + size, rest->size - size};
    return rest->data - size;
}

static void copy_in_order(char *to, const char *from, size_t size, bool big_endian) {
    for (size_t i = 0; i < size; i++) to[i] = from[big_endian ? size - 1 - i : i];
}

static Value take_number(Vm *vm, Bytes *rest, Form form, bool big_endian) {
    const char *bytes = take(vm, rest, form_width(form));
    if (!bytes) return VALUE_RAISED;
    char word[sizeof(uint64_t)];
    copy_in_order(word, bytes, form_width(form), big_endian);
    return item_value_exactly(vm, item_load(word, form), form);
}

static bool add_number(TextBuilder *packed, Value number, Form form, bool big_endian) {
    if (!value_is_number(number)) {
        vm_raise(packed->vm, "cannot pack %s as %s", value_type_name(packed->vm, number),
                 form_type_name(form));
        return false;
    }
    if (!item_check(packed->vm, item_of(number), form)) return false;
    char word[sizeof(uint64_t)], ordered[sizeof word];
    item_store(word, form, item_of(number));
    copy_in_order(ordered, word, form_width(form), big_endian);
    builder_add(packed, (Bytes){ordered, form_width(form)});
    return true;
}

static Value binary_integer(Vm *vm, Value self, Form narrowest) {
    Bytes raw = sequence_raw(vm, self);
    for (Form form = narrowest; form < narrowest + 4; form++)
        if (raw.size == form_width(form)) return take_number(vm, &raw, form, false);
    return vm_raise(vm, "an integer has 1, 2, 4 or 8 bytes, not %zu", raw.size);
}

SHORT_PRIMITIVE(sequence_as_signed, binary_integer(vm, self, FORM_INT8))
SHORT_PRIMITIVE(sequence_as_unsigned, binary_integer(vm, self, FORM_UINT8))
SHORT_PRIMITIVE(sequence_as_double, take_number(vm, (Bytes[]){sequence_raw(vm, self)}, FORM_FLOAT64, false))

/* Walks a format of `pack`, one value at a time. */
typedef struct {
    Bytes rest;
    bool big_endian, failed;
    size_t repeats; /* of this field, after the present one */
    Form form;      /* FORM_UTF8 for a string of `width` bytes */
    size_t width;
} PackFormat;

static PackFormat pack_format(Value format) {
    Bytes codes = sequence_bytes(format);
    bool big_endian = codes.size > 0 && codes.data[0] == '*';
    return (PackFormat){.rest = {codes.data + big_endian, codes.size - big_endian}, .big_endian = big_endian};
}

static bool next_field(Vm *vm, PackFormat *format) {
    static const char codes[] = "BbHhIiLlfFCcs";
    static const Form forms[sizeof codes] = {FORM_UINT8,   FORM_INT8,   FORM_UINT16, FORM_INT16,
                                             FORM_UINT32,  FORM_INT32,  FORM_UINT64, FORM_INT64,
                                             FORM_FLOAT32, FORM_FLOAT64};
    if (!vm_spend(vm, 1)) return false;
    if (format->repeats > 0) return format->repeats--;
    if (format->rest.size == 0) return false;
    const char *code = format->rest.data, *end = code + format->rest.size;
    size_t number = 0;
    for (; code < end && digit_value(*code) < 10 && number <= SEQUENCE_MAX_BYTES; code++)
        number = number * 10 + digit_value(*code);
    const char *known = code < end ? memchr(codes, *code, sizeof codes - 1) : NULL;
    if (!known || (number == 0 && code > format->rest.data)) {
        vm_raise(vm, "a format is made of the codes %s, each after an optional count above 0", codes);
        format->failed = true;
        return false;
    }
    if (number == 0) number = 1;
    format->rest = (Bytes){code + 1, end - code - 1};
    format->form = forms[known - codes];
    format->width = *code == 's' ? number : 1;
    format->repeats = *code == 's' ? 0 : number - 1;
    return true;
}

static bool add_string(TextBuilder *packed, Value string, size_t width) {
    if (!value_is_sequence(string)) {
        vm_raise(packed->vm, "cannot pack %s as a string", value_type_name(packed->vm, string));
        return false;
    }
    if (!heap_can_allocate(packed->vm, width, 1)) return false;
    Bytes bytes = sequence_bytes(string);
    if (bytes.size > width) {
        vm_raise(packed->vm, "a string of %zu bytes does not fit in a field of %zu", bytes.size, width);
        return false;
    }
    Blob *field = blob_new(packed->vm, width);
    memcpy(field->bytes, bytes.data, bytes.size);
    builder_add(packed, (Bytes){field->bytes, width});
    return true;
}

static Value sequence_pack(Vm *vm, Value self, const Value *args, size_t count) {
    PackFormat format = pack_format(args[0]);
    TextBuilder packed = {.vm = vm};
    size_t i = 1;
    for (; next_field(vm, &format); i++) {
        if (i >= count) return vm_raise(vm, "the format needs more than %zu values", count - 1);
        if (format.form == FORM_UTF8 ? !add_string(&packed, args[i], format.width)
                                     : !add_number(&packed, args[i], format.form, format.big_endian))
            return VALUE_RAISED;
    }
    if (format.failed) return VALUE_RAISED;
    if (i < count) return vm_raise(vm, "the format takes %zu values, not %zu", i - 1, count - 1);
    return buffer_from(vm, builder_items(&packed, FORM_UINT8));
}

static Value take_string(Vm *vm, Bytes *rest, size_t width) {
    const char *bytes = take(vm, rest, width);
    return bytes ? buffer_from(vm, items_guessed(vm, (Bytes){bytes, width})) : VALUE_RAISED;
}

static Value sequence_unpack(Vm *vm, Value self, const Value *args, size_t count) {
    Value codes = count > 1 ? args[1] : args[0], start = count > 1 ? args[0] : value_fixnum(0);
    if (!value_is_sequence(codes) || !value_is_number(start) || !(double_of(start) >= 0))
        return vm_raise(vm, "unpack takes a format, after an optional offset from 0");
    Bytes rest = sequence_raw(vm, self);
    if (!take(vm, &rest, number_as_index(start))) return VALUE_RAISED;
    PackFormat format = pack_format(codes);
    List *values = list_new(vm);
    while (next_field(vm, &format)) {
        Value value = format.form == FORM_UTF8 ? take_string(vm, &rest, format.width)
                                               : take_number(vm, &rest, format.form, format.big_endian);
        if (value == VALUE_RAISED) return value;
        list_append(vm, values, value);
    }
    return format.failed ? VALUE_RAISED : cell_value(values);
}

/* The type of the member whose pair starts at `index`. False if it has raised or faulted. */
static bool member_form(Vm *vm, List *members, size_t index, Form *form) {
    if (index + 1 < list_size(members))
        return vm_spend(vm, 1) && form_named(vm, list_at(vm, members, index), form);
    vm_raise(vm, "the members must come in pairs");
    return false;
}

static Value sequence_with_struct(Vm *vm, Value self, const Value *args, size_t count) {
    List *members = value_cell(args[0]);
    TextBuilder packed = {.vm = vm};
    Form form;
    for (size_t i = 0; i < list_size(members); i += 2)
        if (!member_form(vm, members, i, &form) ||
            !add_number(&packed, list_at(vm, members, i + 1), form, false))
            return VALUE_RAISED;
    return buffer_from(vm, builder_items(&packed, FORM_UINT8));
}

static Value sequence_as_struct(Vm *vm, Value self, const Value *args, size_t count) {
    List *members = value_cell(args[0]);
    Bytes rest = sequence_raw(vm, self);
    Object *record = object_new(vm, BUILTIN(vm, OBJECT));
    Form form;
    for (size_t i = 0; i < list_size(members); i += 2) {
        if (!member_form(vm, members, i, &form)) return VALUE_RAISED;
        Symbol *name = symbol_of(vm, list_at(vm, members, i + 1));
        Value number =
            name ? take_number(vm, &rest, form, false) : vm_raise(vm, "a member's name must be text");
        if (number == VALUE_RAISED) return number;
        object_set(vm, record, name, number);
    }
    return cell_value(record);
}

// clang-format off
static const Primitive binary[] = {
    ROW("encoding", sequence_encoding, "", "One of `validEncodings`: UTF-8 text is \"ascii\" while that is all it holds.",
        "\"é\" encoding", "\"utf8\""),
    ROW("itemType", sequence_item_type, "", "One of `validItemTypes`.", "\"a\" itemType", "\"uint8\""),
    ROW("itemSize", sequence_item_size, "", "The bytes of one item of that type.", "vector(1) itemSize", "4"),
    ROW("sizeInBytes", sequence_size_in_bytes, "", "The number of bytes.", "\"año\" sizeInBytes", "4"),
    SOURCE_ROW("validEncodings", "method(\"ascii,utf8,ucs2,ucs4,number\" split(\",\"))", "", "The names of the encodings.",
               "Sequence validEncodings last", "\"number\""),
    SOURCE_ROW("validItemTypes",
               "method(\"uint8,uint16,uint32,uint64,int8,int16,int32,int64,float32,float64\" split(\",\"))", "",
               "The names of the item types.", "Sequence validItemTypes size", "10"),
    MUTATING_ROW("setItemType", sequence_set_item_type, "type: text", "Reads the same bytes as numbers of a type.",
                 "\"ab\" asMutable setItemType(\"uint16\")", "vector(25185)"),
    MUTATING_ROW("convertToItemType", sequence_convert_item_type, "type: text",
                 "Converts each item to a type. For an integer type, it drops fractions and wraps around.",
                 "vector(1.5, 300) convertToItemType(\"uint8\")", "vector(1, 44)"),
    MUTATING_ROW("setEncoding", sequence_set_encoding, "encoding: text", "Reads the same bytes in an encoding.",
                 "Sequence pack(\"BB\", 195, 169) setEncoding(\"utf8\")", "\"é\""),
    ROW("asUTF8", sequence_to_utf8, "", "Mutable UTF-8 text, from text, UTF-8 bytes or character codes.",
        "vector(233) asUTF8", "\"é\""),
    ROW("asUCS2", sequence_to_ucs2, "", "The same text with two bytes a character.", "\"abc\" asUCS2 sizeInBytes", "6"),
    ROW("asUCS4", sequence_to_ucs4, "", "The same text with four bytes a character.", "\"abc\" asUCS4 sizeInBytes", "12"),
    ROW("asFixedSizeType", sequence_to_fixed_size, "", "The same text in the narrowest of ASCII, UCS-2 and UCS-4.",
        "\"é\" asFixedSizeType encoding", "\"ucs2\""),
    MUTATING_ROW("convertToFixedSizeType", sequence_make_fixed_size, "", "As `asFixedSizeType`, in place.",
                 "\"é\" asMutable convertToFixedSizeType", "\"é\""),
    ROW("byteAt", sequence_byte_at, "index: position", "One byte; 0 outside.", "\"é\" byteAt(0)", "195"),
    ROW("bitAt", sequence_bit_at, "index: position", "One bit, counting from the first byte's lowest; 0 outside.",
        "\"a\" bitAt(5)", "1"),
    ROW("bitCount", sequence_bit_count, "", "The number of bits that are 1.", "\"a\" bitCount", "3"),
    MUTATING_ROW("bitwiseAnd", sequence_bitwise_and, "other: text", "Keeps the bits that the other has too.",
                 "\"a\" asMutable bitwiseAnd(\"_\")", "\"A\""),
    MUTATING_ROW("bitwiseOr", sequence_bitwise_or, "other: text", "Adds the other's bits.",
                 "\"A\" asMutable bitwiseOr(\" \")", "\"a\""),
    MUTATING_ROW("bitwiseXor", sequence_bitwise_xor, "other: text", "Inverts the bits that the other has.",
                 "\"aB\" asMutable bitwiseXor(\"  \")", "\"Ab\""),
    MUTATING_ROW("bitwiseNot", sequence_bitwise_not, "", "Inverts every bit.", "Sequence pack(\"B\", 15) bitwiseNot",
                 "vector(240)"),
    ROW("asBinaryNumber", sequence_as_double, "", "The first 8 bytes as a little-endian double.",
        "Sequence pack(\"F\", 0.1) asBinaryNumber", "0.1"),
    ROW("asBinarySignedInteger", sequence_as_signed, "", "The 1, 2, 4 or 8 bytes as a little-endian signed integer.",
        "Sequence pack(\"B\", 255) asBinarySignedInteger", "-1"),
    ROW("asBinaryUnsignedInteger", sequence_as_unsigned, "", "The same, without a sign.",
        "Sequence pack(\"B\", 255) asBinaryUnsignedInteger", "255"),
    ROW("pack", sequence_pack, "format: text, values...",
        "Bytes that hold the values. Codes: `bhil` signed and `BHIL` unsigned integers of 1, 2, 4 and 8 bytes, `f` "
        "float32, `F` float64, `c` one character, `5s` a string of 5 bytes. `3B` repeats; a leading `*` is big-endian.",
        "Sequence pack(\"*HB\", 258, 3) asList", "list(1, 2, 3)"),
    ROW("unpack", sequence_unpack, "offsetOrFormat, format?: text", "A List of the values that `pack` put in.",
        "\"abc\" unpack(1, \"Bc\")", "list(98, \"c\")"),
    ROW("withStruct", sequence_with_struct, "members: list", "Bytes from a List of item types, each before its number.",
        "Sequence withStruct(list(\"uint16\", 1, \"int8\", -1)) asList", "list(1, 0, 255)"),
    ROW("asStruct", sequence_as_struct, "members: list",
        "An object read from the bytes by a List of item types, each before a slot's name.",
        "\"ab\" asStruct(list(\"uint8\", \"p\", \"uint8\", \"q\")) q", "98"),
};
// clang-format on

const Library sequence_binary_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", binary), {0}},
};
