/* Dates as text: strftime's formats and ISO 8601. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/lib/rows.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

#define DEFAULT_FORMAT "%Y-%m-%d %H:%M:%S %Z"

enum { DIRECTIVE_SIZE = 16, FIELD_SIZE = 256, ZONE_SIZE = 16, NUMBER_STRING_WIDTH = 27 };

static void format_offset(char zone[ZONE_SIZE], const Date *date, const char *separator) {
    int minutes = abs(date->offset_seconds / 60) % (24 * 60);
    snprintf(zone, ZONE_SIZE, "%c%02d%s%02d", date->offset_seconds < 0 ? '-' : '+', minutes / 60, separator,
             minutes % 60);
}

/* Formats one directive at a time. The text between directives may then hold any bytes, and a huge field
 * width cannot exhaust memory. */
static Value formatted(Vm *vm, Value self, Bytes format) {
    const Date *date = value_cell(self);
    struct tm parts;
    if (!date_parts(vm, date, &parts)) return VALUE_RAISED;
    char zone[ZONE_SIZE] = "UTC";
    if (date->offset_seconds != 0) format_offset(zone, date, "");
    parts.tm_zone = zone;
    TextBuilder text = {.vm = vm};
    for (size_t start = 0, end; start < format.size && vm_spend(vm, 4); start = end + 1) {
        end = start + (format.data[start] == '%');
        while (end > start && end < format.size && end - start < DIRECTIVE_SIZE - 2 &&
               memchr("_-^#EO0123456789", format.data[end], 16))
            end++;
        if (end == format.size) end--;
        char directive[DIRECTIVE_SIZE] = "", field[FIELD_SIZE];
        memcpy(directive, format.data + start, end - start + 1);
        if (end == start || !isgraph((unsigned char)format.data[end]))
            builder_add(&text, (Bytes){directive, end - start + 1});
        else if (format.data[end] == 's') /* strftime would use the machine's zone */
            builder_format(&text, "%lld", (long long)date->seconds);
        else if (strftime(field, sizeof field, directive, &parts) > 0)
            builder_add(&text, bytes_of(field));
        else
            return vm_raise(vm, "a field of a date may be at most %d characters wide", FIELD_SIZE - 1);
    }
    return buffer_from(vm, builder_items(&text, FORM_UTF8));
}

static Value date_as_string(Vm *vm, Value self, const Value *args, size_t count) {
    Value format = args[0];
    if (format == VALUE_NIL)
        format = object_lookup(vm, self, symbol_intern(vm, bytes_of("format")), LOOKUP_ALL, NULL);
    return formatted(vm, self,
                     value_is_sequence(format) ? sequence_as_utf8(vm, format) : bytes_of(DEFAULT_FORMAT));
}

static Value date_zone(Vm *vm, Value self, const Value *args, size_t count) {
    TimeZone zone = ((const Date *)value_cell(self))->zone;
    return zone ? text_new(vm, bytes_of(time_zone_name(zone))) : formatted(vm, self, bytes_of("%Z"));
}

static Value date_has_named_zone(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(((const Date *)value_cell(self))->zone);
}

SHORT_PRIMITIVE(date_offset, formatted(vm, self, bytes_of("%z")))

static Value iso_text(Vm *vm, const Date *date, bool as_atom) {
    struct tm parts;
    if (!date_parts(vm, date, &parts)) return VALUE_RAISED;
    TextBuilder text = {.vm = vm};
    int year = parts.tm_year + 1900;
    builder_format(&text, year >= 0 && year <= 9999 ? "%04d" : "%+07d", year);
    builder_format(&text, "-%02d-%02dT%02d:%02d:%02d", parts.tm_mon + 1, parts.tm_mday, parts.tm_hour,
                   parts.tm_min, parts.tm_sec);
    uint32_t fraction = as_atom ? 0 : date->nanoseconds;
    int digits = 9;
    for (; digits > 0 && fraction % 1000 == 0; digits -= 3) fraction /= 1000;
    if (digits > 0) builder_format(&text, ".%0*u", digits, fraction);
    char zone[ZONE_SIZE] = "Z";
    if (as_atom || date->offset_seconds != 0) format_offset(zone, date, ":");
    builder_add(&text, bytes_of(zone));
    return text_new(vm, builder_bytes(&text));
}

SHORT_PRIMITIVE(date_as_iso, iso_text(vm, value_cell(self), false))
SHORT_PRIMITIVE(date_as_atom, iso_text(vm, value_cell(self), true))

static Value date_as_json(Vm *vm, Value self, const Value *args, size_t count) {
    Value iso = iso_text(vm, value_cell(self), false);
    if (iso == VALUE_RAISED) return iso;
    const char *text = sequence_bytes(iso).data;
    if (*text == '+' || *text == '-')
        return vm_raise(vm, "RFC 3339 has only the years 0 to 9999, so not %s; use asIso8601", text);
    return text_format(vm, "\"%s\"", text);
}

static Value date_as_number_string(Vm *vm, Value self, const Value *args, size_t count) {
    const Date *date = value_cell(self);
    __int128 nanoseconds = date_nanoseconds(date), size = nanoseconds < 0 ? -nanoseconds : nanoseconds;
    char digits[2 * NUMBER_STRING_WIDTH];
    snprintf(digits, sizeof digits, "%s%llu.%09u%0*d", nanoseconds < 0 ? "-" : "",
             (unsigned long long)(size / NS_PER_SECOND), (unsigned)(size % NS_PER_SECOND),
             NUMBER_STRING_WIDTH - 11, 0);
    return buffer_new(vm, (Bytes){digits, NUMBER_STRING_WIDTH});
}

#define SAMPLE "Date fromNumber(1000000000) "

// clang-format off
static const Primitive date_texts[] = {
    SOURCE_ROW("format", "\"" DEFAULT_FORMAT "\"", "", "The format of `asString`; a clone may have its own.",
               "Date format", "\"" DEFAULT_FORMAT "\""),
    ROW("asString", date_as_string, "format?: text", "The date in a format of C's strftime.", SAMPLE "asString",
        "\"2001-09-09 01:46:40 UTC\""),
    ROW("asIso8601", date_as_iso, "", "The date in ISO 8601, with its fraction of a second and its zone.",
        SAMPLE "asIso8601", "\"2001-09-09T01:46:40Z\""),
    ROW("asAtomDate", date_as_atom, "", "The date as Atom feeds have it.", SAMPLE "asAtomDate",
        "\"2001-09-09T01:46:40+00:00\""),
    ROW("zone", date_zone, "", "The name of its zone. Without one, \"UTC\" or its offset.", "Date clone zone", "\"UTC\""),
    ROW("hasNamedZone", date_has_named_zone, "", "Whether it follows a zone's rules, and not a fixed offset.",
        "Date clone inZone(\"UTC\") hasNamedZone", "true"),
    ROW("gmtOffset", date_offset, "", "The zone's hours and minutes east of UTC.", "Date clone setGmtOffset(90) gmtOffset",
        "\"-0130\""),
    ROW("asNumberString", date_as_number_string, "",
        "The seconds since 1970, with decimals up to 27 characters.", "Date fromNumber(1.5) asNumberString size", "27"),
    SOURCE_ROW("timeStampString", "method(Date now asNumberString)", "", "The `asNumberString` of the present.",
               "Date timeStampString size", "27"),
    ROW("asJson", date_as_json, "", "A JSON string of the date in RFC 3339, with its fraction and its zone.",
        SAMPLE "asJson", "\"\\\"2001-09-09T01:46:40Z\\\"\""),
    SOURCE_ROW("justSerialized", "method(stream, stream write(\"Date clone fromIso8601(\\\"\" .. self asIso8601 .. \"\\\")\" .. "
               "if(self hasNamedZone, \" inZone(\\\"\" .. self zone .. \"\\\")\", \"\")))",
               "stream", "Writes source for the date to a stream.", "doString(" SAMPLE "serialized)", SAMPLE),
    SOURCE_ROW("print", "method(self asString print; self)", "", "Prints its `asString`, and gives it.", SAMPLE "print",
               SAMPLE),
};
// clang-format on

const Library date_text_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DATE, "date", date_texts), {0}},
};
