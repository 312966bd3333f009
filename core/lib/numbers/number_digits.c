/* Numbers to and from digits, characters and bytes. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/lib/rows.h"
#include "core/lib/text/sequence_join.h"
#include "core/syntax/printer.h"

enum { MAX_COLUMNS = 10000 };

static Value number_as_string(Vm *vm, Value self, const Value *args, size_t count) {
    /* Printing Number itself, as a listing of slots does, must not fail. */
    if (!value_is_number(self)) self = value_fixnum(0);
    char digits[NUMBER_TEXT_SIZE];
    if (args[0] == VALUE_NIL && args[1] == VALUE_NIL) return buffer_new(vm, number_format(self, digits));
    int64_t width = optional_index(args[0], 0), decimals = optional_index(args[1], 6);
    if (width < 0 || decimals < 0 || width > MAX_COLUMNS || decimals > MAX_COLUMNS)
        return vm_raise(vm, "asString takes a width and decimals of at least 0 and at most %d", MAX_COLUMNS);
    Item number = item_of(self);
    if (decimals == 0 && fabsl(number) <= 0.5) number = 0; /* not "-0" */
    if (isnan(number)) number = fabsl(number);
    return buffer_new(vm, sequence_bytes(text_format(vm, "%*.*Lf", (int)width, (int)decimals, number)));
}

bool number_prints_plainly(Vm *vm) {
    return answers_with(vm, value_fixnum(0), SYMBOL(vm, asString), number_as_string);
}

static bool is_base(Vm *vm, int64_t base) {
    if (base >= 2 && base <= GREATEST_BASE) return true;
    vm_raise(vm, "a base must be from 2 to %d", GREATEST_BASE);
    return false;
}

/* Adds the digits of the whole part. False if it raised. */
static bool add_in_base(TextBuilder *text, Item number, int64_t base, bool whole_bytes) {
    if (!is_base(text->vm, base)) return false;
    Item whole = truncl(number);
    if (!(fabsl(whole) < 0x1p64L)) {
        vm_raise(text->vm, "only a number within 64 bits can change its base");
        return false;
    }
    size_t columns = 1;
    for (int64_t reach = base; whole_bytes && reach < 256; reach *= base) columns++;
    char digits[80], *end = digits + sizeof digits, *first = end;
    uint64_t rest = (uint64_t)fabsl(whole);
    do {
        *--first = "0123456789abcdefghijklmnopqrstuvwxyz"[rest % base];
        rest /= base;
    } while (rest > 0 || (end - first) % columns != 0);
    if (whole < 0) *--first = '-';
    builder_add(text, (Bytes){first, end - first});
    return true;
}

static Value in_base(Vm *vm, Value number, int64_t base, bool whole_bytes) {
    TextBuilder text = {.vm = vm};
    return add_in_base(&text, item_of(number), base, whole_bytes) ? text_new(vm, builder_bytes(&text))
                                                                  : VALUE_RAISED;
}

SHORT_PRIMITIVE(number_to_base, in_base(vm, self, number_as_index(args[0]), false))
SHORT_PRIMITIVE(number_to_base_whole_bytes, in_base(vm, self, number_as_index(args[0]), true))
SHORT_PRIMITIVE(number_as_binary, in_base(vm, self, 2, true))
SHORT_PRIMITIVE(number_as_octal, in_base(vm, self, 8, true))
SHORT_PRIMITIVE(number_as_hex, in_base(vm, self, 16, true))

static Value sequence_to_base(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes text = sequence_bytes(text_new(vm, sequence_as_utf8(vm, self)));
    size_t size;
    Value number = number_parse(vm, text, &size);
    if (!value_is_integer(number) || size + strspn(text.data + size, WHITE_SPACE) != text.size)
        return vm_raise(vm, "the text is not a whole number within 64 bits");
    return in_base(vm, number, number_as_index(args[0]), false);
}

static Value sequence_as_hex(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    TextBuilder hex = {.vm = vm};
    Item item;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);)
        if (!add_in_base(&hex, item, 16, true)) return VALUE_RAISED;
    return buffer_from(vm, builder_items(&hex, FORM_UTF8));
}

static Value sequence_from_base(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t base = number_as_index(args[0]);
    if (!is_base(vm, base)) return VALUE_RAISED;
    Bytes digits = sequence_bytes(text_new(vm, sequence_as_utf8(vm, self)));
    char *end;
    errno = 0;
    long long whole = strtoll(digits.data, &end, (int)base);
    if (end == digits.data || end != digits.data + digits.size)
        return vm_raise(vm, "the text is not a whole number in base %d", (int)base);
    return errno ? vm_raise(vm, "the number does not fit in 64 bits") : value_integer(vm, whole);
}

static Value bytes_of_number(Vm *vm, Value number, Form form, int64_t size) {
    if (size < 0 || size > (int64_t)form_width(form))
        return vm_raise(vm, "the size must be from 0 to %zu bytes", form_width(form));
    if (!item_check(vm, item_of(number), form)) return VALUE_RAISED;
    char bytes[sizeof(double)];
    item_store(bytes, form, item_of(number));
    return buffer_from(vm, (Items){bytes, size, FORM_UINT8});
}

SHORT_PRIMITIVE(number_as_buffer, bytes_of_number(vm, self, FORM_FLOAT64, optional_index(args[0], 8)))
SHORT_PRIMITIVE(number_as_uint32_buffer, bytes_of_number(vm, self, FORM_UINT32, 4))

/* -1 for a number that is no character. */
static int32_t character_of(Value number) {
    return item_is_character(item_of(number)) ? (int32_t)number_truncated(number) : -1;
}

static Value number_as_character(Vm *vm, Value self, const Value *args, size_t count) {
    if (character_of(self) < 0) return VALUE_NIL;
    char bytes[4];
    return text_new(vm, (Bytes){bytes, utf8proc_encode_char(character_of(self), (uint8_t *)bytes)});
}

static Value recased(Value number, int32_t (*change)(int32_t)) {
    return character_of(number) < 0 ? number : value_fixnum(change(character_of(number)));
}

SHORT_PRIMITIVE(number_as_lowercase, recased(self, utf8proc_tolower))
SHORT_PRIMITIVE(number_as_uppercase, recased(self, utf8proc_toupper))

/* The Unicode categories from one to another, as a set. */
#define CATEGORIES(first, last) ((2U << UTF8PROC_CATEGORY_##last) - (1U << UTF8PROC_CATEGORY_##first))

static Value is_of_class(Value number, int (*ascii_test)(int), uint32_t categories) {
    int32_t character = character_of(number);
    if (character < 0) return VALUE_FALSE;
    return value_bool(character < 0x80 ? ascii_test(character)
                                       : (int)(categories >> utf8proc_category(character) & 1));
}

SHORT_PRIMITIVE(number_is_letter, is_of_class(self, isalpha, CATEGORIES(LU, LO)))
SHORT_PRIMITIVE(number_is_digit, is_of_class(self, isdigit, 0))
SHORT_PRIMITIVE(number_is_hex_digit, is_of_class(self, isxdigit, 0))
SHORT_PRIMITIVE(number_is_alphanumeric, is_of_class(self, isalnum, CATEGORIES(LU, LO)))
SHORT_PRIMITIVE(number_is_lowercase, is_of_class(self, islower, CATEGORIES(LL, LL)))
SHORT_PRIMITIVE(number_is_uppercase, is_of_class(self, isupper, CATEGORIES(LU, LU)))
SHORT_PRIMITIVE(number_is_space, is_of_class(self, isspace, CATEGORIES(ZS, ZP)))
SHORT_PRIMITIVE(number_is_punctuation, is_of_class(self, ispunct, CATEGORIES(PC, SO)))
SHORT_PRIMITIVE(number_is_control, is_of_class(self, iscntrl, CATEGORIES(CC, CC)))
SHORT_PRIMITIVE(number_is_graph, is_of_class(self, isgraph, CATEGORIES(LU, SO)))
SHORT_PRIMITIVE(number_is_print, is_of_class(self, isprint, CATEGORIES(LU, ZS)))
SHORT_PRIMITIVE(number_is_in_a_set, is_of_class(self, isalnum, 0))

static Value number_literal(Vm *vm, Value self, const Value *args, size_t count) {
    TextBuilder source = {.vm = vm};
    print_literal(&source, self);
    Value text = text_new(vm, builder_bytes(&source));
    return vm_send(vm, args[0], symbol_intern(vm, bytes_of("write")), &text, 1);
}

// clang-format off
static const Primitive printing[] = {
    ROW("asString", number_as_string, "width?: int, decimals?: int",
        "Mutable text: the shortest that reads back the same, or padded to a width and rounded, by default to 6 decimals.",
        "3.14159 asString(6, 2)", "\"  3.14\""),
    SOURCE_ROW("asSimpleString", "method(self asString)", "", "The same as `asString`.", "1.50 asSimpleString",
               "\"1.5\""),
};

static const Primitive converting[] = {
    ROW("justSerialized", number_literal, "stream", "Writes source for the number to a stream.", "1.5 serialized",
        "\"1.5\""),
    ROW("toBase", number_to_base, "base: int", "The whole part's digits in a base from 2 to 36.", "5 toBase(2)",
        "\"101\""),
    ROW("toBaseWholeBytes", number_to_base_whole_bytes, "base: int", "As `toBase`, with zeros to fill a byte.",
        "5 toBaseWholeBytes(4)", "\"0011\""),
    ROW("asBinary", number_as_binary, "", "Binary digits, in groups of eight.", "5 asBinary", "\"00000101\""),
    ROW("asOctal", number_as_octal, "", "Octal digits, in groups of three.", "9 asOctal", "\"011\""),
    ROW("asHex", number_as_hex, "", "Hexadecimal digits, in pairs.", "300 asHex", "\"012c\""),
    ROW("asBuffer", number_as_buffer, "size?: int", "The bytes of the number as a little-endian double.",
        "1.5 asBuffer asBinaryNumber", "1.5"),
    ROW("asUint32Buffer", number_as_uint32_buffer, "", "The four bytes of a little-endian uint32.",
        "258 asUint32Buffer asList", "list(2, 1, 0, 0)"),
    ROW("asCharacter", number_as_character, "", "The character with this code, or nil.", "233 asCharacter", "\"é\""),
    ROW("asLowercase", number_as_lowercase, "", "The code of the character in lower case.", "65 asLowercase", "97"),
    ROW("asUppercase", number_as_uppercase, "", "The code of the character in upper case.", "97 asUppercase", "65"),
    ROW("isLetter", number_is_letter, "", "Whether it is the code of a letter.", "233 isLetter", "true"),
    ROW("isDigit", number_is_digit, "", "Whether it is the code of one of 0 to 9.", "55 isDigit", "true"),
    ROW("isHexDigit", number_is_hex_digit, "", "Whether it is the code of a hexadecimal digit.", "103 isHexDigit",
        "false"),
    ROW("isAlphaNumeric", number_is_alphanumeric, "", "Whether it is the code of a letter or a digit.",
        "95 isAlphaNumeric", "false"),
    ROW("isLowercase", number_is_lowercase, "", "Whether it is the code of a small letter.", "97 isLowercase", "true"),
    ROW("isUppercase", number_is_uppercase, "", "Whether it is the code of a capital.", "97 isUppercase", "false"),
    ROW("isSpace", number_is_space, "", "Whether it is the code of white space.", "9 isSpace", "true"),
    ROW("isPunctuation", number_is_punctuation, "", "Whether it is the code of punctuation or a symbol.",
        "33 isPunctuation", "true"),
    ROW("isControlCharacter", number_is_control, "", "Whether it is the code of a control character.",
        "27 isControlCharacter", "true"),
    ROW("isGraph", number_is_graph, "", "Whether it is the code of a visible character.", "32 isGraph", "false"),
    ROW("isPrint", number_is_print, "", "Whether it is the code of a visible character or a space.", "32 isPrint",
        "true"),
    ROW("isInASequenceSet", number_is_in_a_set, "", "Whether it is the code of an ASCII letter or digit.",
        "48 isInASequenceSet", "true"),
};

static const Primitive parsing[] = {
    ROW("toBase", sequence_to_base, "base: int", "The decimal integer in the text, in another base.",
        "\"255\" toBase(16)", "\"ff\""),
    ROW("fromBase", sequence_from_base, "base: int", "The integer that these digits mean in a base.",
        "\"ff\" fromBase(16)", "255"),
    ROW("asHex", sequence_as_hex, "", "Each item's `asHex` in a row.", "\"Az\" asHex", "\"417a\""),
    SOURCE_ROW("sequenceSets",
               "method(Map with(\"lowercaseSequence\", \"abcdefghijklmnopqrstuvwxyz\" asList map(at(0)),"
               " \"uppercaseSequence\", \"ABCDEFGHIJKLMNOPQRSTUVWXYZ\" asList map(at(0)),"
               " \"digitSequence\", \"0123456789\" asList map(at(0))))",
               "", "A Map of the codes of ASCII's small letters, capitals and digits.",
               "Sequence sequenceSets at(\"digitSequence\") first", "48"),
};
// clang-format on

const Library number_digits_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(NUMBER, NULL, printing),
                                       PRIMITIVE_TABLE(NUMBER, "number", converting),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", parsing),
                                       {0}},
};
