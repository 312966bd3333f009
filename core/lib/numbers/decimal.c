/* Decimal's slots, and `asDecimal`. The operators' rules are in core/types/decimal_arithmetic.h. */
#include "core/lib/rows.h"
#include "core/lib/text/sequence_join.h"
#include "core/syntax/printer.h"
#include "core/types/decimal_arithmetic.h"

SHORT_PRIMITIVE(add, decimals_operate(vm, self, "+", args[0], decimal_add))
SHORT_PRIMITIVE(subtract, decimals_operate(vm, self, "-", args[0], decimal_subtract))
SHORT_PRIMITIVE(multiply, decimals_operate(vm, self, "*", args[0], decimal_multiply))
SHORT_PRIMITIVE(divide, decimals_operate(vm, self, "/", args[0], decimal_divide))
SHORT_PRIMITIVE(modulo, decimals_operate(vm, self, "%", args[0], decimal_remainder))
SHORT_PRIMITIVE(squared, decimals_operate(vm, self, "*", self, decimal_multiply))
SHORT_PRIMITIVE(negate, value_decimal(vm, decimal_negated(decimal_of(self))))
SHORT_PRIMITIVE(absolute, decimal_of(self).coefficient < 0 ? negate(vm, self, args, count) : self)
SHORT_PRIMITIVE(places, value_fixnum(decimal_places(decimal_of(self))))
SHORT_PRIMITIVE(itself, self)

static DecimalFault whole_power(Decimal base, Decimal exponent, Decimal *result) {
    return decimal_power(base, (int64_t)exponent.coefficient, result);
}

static Value power(Vm *vm, Value self, const Value *args, size_t count) {
    if (!value_is_integer(args[0])) return vm_raise(vm, "a Decimal's exponent must be an integer");
    return decimals_operate(vm, self, "**", args[0], whole_power);
}

/* ---- Order ---- */

SHORT_PRIMITIVE(maximum, decimals_operate(vm, self, "max", args[0], decimal_greater))
SHORT_PRIMITIVE(minimum, decimals_operate(vm, self, "min", args[0], decimal_lesser))

static Value clip(Vm *vm, Value self, const Value *args, size_t count) {
    Value capped = decimals_operate(vm, self, "clip", args[1], decimal_lesser);
    return capped == VALUE_RAISED ? capped : decimals_operate(vm, capped, "clip", args[0], decimal_greater);
}

SHORT_PRIMITIVE(between, decimals_between(vm, self, args[0], args[1]))

/* ---- Rounding ---- */

static Value rounded(Vm *vm, Value decimal, int64_t wanted, Rounding rounding) {
    if (wanted < -DECIMAL_MOST_PLACES || wanted > DECIMAL_MOST_PLACES)
        return vm_raise(vm, "a Decimal can be rounded to between -%d and %d places", DECIMAL_MOST_PLACES,
                        DECIMAL_MOST_PLACES);
    Decimal result;
    DecimalFault fault = decimal_round(decimal_of(decimal), (int)wanted, rounding, &result);
    if (!fault) return value_decimal(vm, result);
    char digits[DECIMAL_TEXT_SIZE];
    return decimal_raise(vm, numeric_format(decimal, digits).data, fault, " to have that many places");
}

static Value round_by_name(Vm *vm, Value self, const Value *args, size_t count) {
    static const char *const names[] = {
        [ROUND_HALF_UP] = "halfUp", [ROUND_HALF_EVEN] = "halfEven", [ROUND_HALF_DOWN] = "halfDown",
        [ROUND_UP] = "up",          [ROUND_DOWN] = "down",          [ROUND_CEILING] = "ceiling",
        [ROUND_FLOOR] = "floor"};
    Bytes name = args[1] == VALUE_NIL ? bytes_of(names[ROUND_HALF_UP]) : sequence_bytes(args[1]);
    for (size_t mode = 0; mode < COUNT_OF(names); mode++)
        if (bytes_compare(name, bytes_of(names[mode])) == 0)
            return rounded(vm, self, optional_index(args[0], 0), (Rounding)mode);
    return vm_raise(vm,
                    "the mode of rounding must be \"halfUp\", \"halfEven\", \"halfDown\", \"up\", \"down\", "
                    "\"ceiling\" or \"floor\"");
}

SHORT_PRIMITIVE(round_to_floor, rounded(vm, self, 0, ROUND_FLOOR))
SHORT_PRIMITIVE(round_to_ceiling, rounded(vm, self, 0, ROUND_CEILING))

static Value trimmed(Vm *vm, Value self, const Value *args, size_t count) {
    return rounded(vm, self, decimal_places(decimal_reduced(decimal_of(self))), ROUND_DOWN);
}

/* ---- Conversions ---- */

static Value as_number(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t integer;
    return decimal_as_integer(decimal_of(self), &integer)
               ? value_integer(vm, integer)
               : value_float(vm, decimal_nearest_double(decimal_of(self)));
}

static Value as_integer(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t integer;
    if (decimal_as_integer(decimal_of(self), &integer)) return value_integer(vm, integer);
    char digits[DECIMAL_TEXT_SIZE];
    return vm_raise(vm, "%s %s", numeric_format(self, digits).data,
                    decimal_reduced(decimal_of(self)).exponent < 0 ? "has a fraction; round it first"
                                                                   : "does not fit in 64 bits");
}

static Value number_as_decimal(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_is_integer(self)) return value_decimal(vm, decimal_of(self));
    Decimal decimal;
    DecimalFault fault = decimal_from_double(double_of(self), &decimal);
    char digits[NUMBER_TEXT_SIZE];
    return fault ? decimal_raise(vm, number_format(self, digits).data, fault, "")
                 : value_decimal(vm, decimal);
}

static bool is_white_space(char byte) {
    return byte && strchr(WHITE_SPACE, byte);
}

static Value sequence_as_decimal(Vm *vm, Value self, const Value *args, size_t count) {
    enum { MOST_SHOWN = 60 };
    Bytes text = sequence_as_utf8(vm, self);
    if (!vm_spend(vm, text.size / 4)) return VALUE_RAISED;
    while (text.size > 0 && is_white_space(text.data[0])) text = bytes_after(text, 1);
    while (text.size > 0 && is_white_space(text.data[text.size - 1])) text.size--;
    Decimal decimal;
    DecimalFault fault = decimal_parse(text, &decimal);
    if (!fault) return value_decimal(vm, decimal);
    bool is_shown = text.size <= MOST_SHOWN && bytes_are_utf8(text),
         has_comma = text.size > 0 && memchr(text.data, ',', text.size);
    const char *subject =
        is_shown ? sequence_bytes(text_format(vm, "\"%.*s\"", (int)text.size, text.data)).data : "the text";
    return decimal_raise(vm, subject, fault,
                         has_comma ? "; write a point before the fraction, and no commas" : "");
}

/* ---- Text ---- */

/* The digits, rounded to the places unless those are nil. NULL data if it raised. */
static Bytes digits_to(Vm *vm, Value decimal, Value wanted, char buffer[DECIMAL_TEXT_SIZE]) {
    if (wanted != VALUE_NIL) decimal = rounded(vm, decimal, fixnum_of(wanted), ROUND_HALF_UP);
    return decimal == VALUE_RAISED ? (Bytes){0} : decimal_format(decimal_of(decimal), buffer);
}

static Value as_string(Vm *vm, Value self, const Value *args, size_t count) {
    enum { MOST_COLUMNS = 10000 };
    /* Printing Decimal itself, as a listing of slots does, must not fail. */
    if (!value_is_decimal(self)) return buffer_new(vm, bytes_of(value_type_name(vm, self)));
    int64_t width = optional_index(args[0], 0);
    if (width < 0 || width > MOST_COLUMNS)
        return vm_raise(vm, "asString takes a width of at least 0 and at most %d", MOST_COLUMNS);
    char buffer[DECIMAL_TEXT_SIZE];
    Bytes digits = digits_to(vm, self, args[1], buffer);
    if (!digits.data) return VALUE_RAISED;
    return buffer_new(vm, width > 0 ? sequence_bytes(text_format(vm, "%*s", (int)width, buffer)) : digits);
}

static Value format(Vm *vm, Value self, const Value *args, size_t count) {
    char buffer[DECIMAL_TEXT_SIZE];
    Bytes digits = digits_to(vm, self, args[0], buffer);
    if (!digits.data) return VALUE_RAISED;
    Bytes separator = args[1] == VALUE_NIL ? bytes_of(",") : text_bytes(value_cell(args[1])),
          point = args[2] == VALUE_NIL ? bytes_of(".") : text_bytes(value_cell(args[2]));
    if (point.size == 0 || bytes_compare(separator, point) == 0)
        return vm_raise(
            vm, "format needs a point that differs from the separator, as in format(2, \".\", \",\")");
    TextBuilder text = {.vm = vm};
    size_t whole = strcspn(buffer, ".");
    for (size_t i = 0; i < digits.size; i++) {
        builder_add(&text, i == whole ? point : (Bytes){buffer + i, 1});
        if (i + 1 < whole && (whole - i) % 3 == 1 && buffer[i] != '-') builder_add(&text, separator);
    }
    return text_new(vm, builder_bytes(&text));
}

static Value write_source(Vm *vm, Value self, const Value *args, size_t count) {
    TextBuilder source = {.vm = vm};
    print_literal(&source, self);
    Value text = text_new(vm, builder_bytes(&source));
    return vm_send(vm, args[0], symbol_intern(vm, bytes_of("write")), &text, 1);
}

#define OTHER "other: numeric"
#define D(digits) "\"" digits "\" asDecimal"

// clang-format off
static const Primitive rows[] = {
    ROW("+", add, OTHER, "The exact sum, with a Decimal or an integer. A float raises, as does a result of over 34 digits.",
        D("0.1") " + " D("0.2"), D("0.3")),
    ROW("-", subtract, OTHER, "The exact difference.", D("19.99") " - 5", D("14.99")),
    ROW("*", multiply, OTHER, "The exact product.", D("19.99") " * 3", D("59.97")),
    ROW("/", divide, OTHER, "The quotient, rounded to 34 digits if it has more. Dividing by zero raises.",
        D("10.00") " / 4", D("2.50")),
    ROW("%", modulo, OTHER, "The remainder, with the receiver's sign.", D("7.50") " % 2", D("1.50")),
    ROW("mod", modulo, OTHER, "The same as `%`.", D("7.50") " mod(2)", D("1.50")),
    ROW("**", power, "exponent: number", "The exact power, for an integer exponent. A negative one divides.",
        D("1.05") " ** 2", D("1.1025")),
    ROW("pow", power, "exponent: number", "The same as `**`.", D("2") " pow(-2)", D("0.25")),
    ROW("squared", squared, "", "The second power.", D("1.5") " squared", D("2.25")),
    ROW("negate", negate, "", "The Decimal with the other sign.", D("1.5") " negate", D("-1.5")),
    ROW("abs", absolute, "", "The Decimal without its sign.", D("-1.5") " abs", D("1.5")),
    ROW("max", maximum, OTHER, "The greater of the two, as a Decimal.", D("-1.5") " max(0)", D("0")),
    ROW("min", minimum, OTHER, "The lesser of the two, as a Decimal.", D("1.5") " min(2)", D("1.5")),
    ROW("clip", clip, "low: numeric, high: numeric", "The nearest Decimal in a range.", D("9.5") " clip(1, 5)", D("5")),
    ROW("between", between, "one: numeric, other: numeric", "Whether it lies in a range, ends included.",
        D("1.5") " between(1, 2)", "true"),
    ROW("round", round_by_name, "places?: int, mode?: text",
        "A Decimal with just that many places, by default none. The mode is \"halfUp\" (the default), \"halfEven\", "
        "\"halfDown\", \"up\", \"down\", \"ceiling\" or \"floor\".",
        D("2.665") " round(2, \"halfEven\")", D("2.66")),
    ROW("floor", round_to_floor, "", "The nearest whole Decimal that is not greater.", D("-2.1") " floor", D("-3")),
    ROW("ceil", round_to_ceiling, "", "The nearest whole Decimal that is not less.", D("2.1") " ceil", D("3")),
    ROW("places", places, "", "The number of digits after the point.", D("19.90") " places", "2"),
    ROW("trimmed", trimmed, "", "An equal Decimal with no zeros at the end of its fraction.",
        D("19.90") " trimmed asString", "\"19.9\""),
    ROW("asDecimal", itself, "", "The receiver.", D("1.5") " asDecimal", D("1.5")),
    ROW("asNumber", as_number, "", "The equal integer if there is one, and otherwise the nearest float.",
        D("19.99") " asNumber", "19.99"),
    ROW("asInteger", as_integer, "", "The equal integer. It raises if there is none.",
        "(" D("19.99") " * 100) asInteger", "1999"),
    ROW("format", format, "places?: int, separator?: name, point?: name",
        "Text with the thousands apart, by default with `,` and `.`. Given places, it rounds as `round` does.",
        D("1234567.5") " format(2)", "\"1,234,567.50\""),
    ROW("justSerialized", write_source, "stream", "Writes source for the Decimal to a stream.",
        "doString(" D("19.90") " serialized) asString", "\"19.90\""),
};

static const Primitive printing[] = {
    ROW("asString", as_string, "width?: int, places?: int",
        "Mutable text with all its places, or padded to a width and rounded as `round` does.",
        D("19.90") " asString", "\"19.90\""),
    SOURCE_ROW("asSimpleString", "method(self asString)", "", "The same as `asString`.", D("1.50") " asSimpleString",
               "\"1.50\""),
};

static const Primitive number_rows[] = {
    ROW("asDecimal", number_as_decimal, "", "The Decimal with the digits that the number prints with.",
        "19.99 asDecimal asString", "\"19.99\""),
};

static const Primitive sequence_rows[] = {
    ROW("asDecimal", sequence_as_decimal, "", "The exact Decimal that the whole text spells. Any other text raises.",
        D("19.90") " asString", "\"19.90\""),
};
// clang-format on

static const CellType decimal_type = {.tag = TAG_DECIMAL, .name = "Decimal"};

const Library decimal_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DECIMAL, "decimal", rows),
                                       PRIMITIVE_TABLE(DECIMAL, NULL, printing),
                                       PRIMITIVE_TABLE(NUMBER, "number", number_rows),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", sequence_rows),
                                       {0}},
    .types = (const CellType *const[]){&decimal_type, NULL},
};
