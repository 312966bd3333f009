/* Dates to and from text: strftime's formats and ISO 8601. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/lib/libraries.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

#define DEFAULT_FORMAT "%Y-%m-%d %H:%M:%S %Z"

enum { DIRECTIVE_SIZE = 16, FIELD_SIZE = 256, ZONE_SIZE = 16 };

static void format_offset(char zone[ZONE_SIZE], const Date *date, const char *separator) {
    int minutes = abs(date->offset_seconds / 60) % (24 * 60);
    snprintf(zone, ZONE_SIZE, "%c%02d%s%02d", date->offset_seconds < 0 ? '-' : '+', minutes / 60, separator,
             minutes % 60);
}

/* One directive at a time, so that the text between may be anything and no width can ask for much. */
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
        else
            builder_add(&text, (Bytes){field, strftime(field, sizeof field, directive, &parts)});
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

SHORT_PRIMITIVE(date_zone, formatted(vm, self, bytes_of("%Z")))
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

static bool skip(const char **text, const char *choices) {
    if (**text == '\0' || !strchr(choices, **text)) return false;
    ++*text;
    return true;
}

static bool read_digits(const char **text, size_t digits, int *number) {
    for (*number = 0; digits > 0; digits--, ++*text) {
        if (digit_value(**text) >= 10) return false;
        *number = *number * 10 + (int)digit_value(**text);
    }
    return true;
}

/* Two digits after an optional separator. True if they are there or left off altogether. */
static bool read_optional(const char **text, const char *separator, int *number) {
    return skip(text, separator) || digit_value(**text) < 10 ? read_digits(text, 2, number) : true;
}

static bool read_iso_day(const char **text, struct tm *parts) {
    bool negative = **text == '-';
    size_t digits = skip(text, "+-") ? strspn(*text, "0123456789") : 4;
    int year, month = 1;
    if (digits < 4 || digits > 9 || !read_digits(text, digits, &year)) return false;
    if (!read_optional(text, "-", &month) || !read_optional(text, "-", &parts->tm_mday)) return false;
    parts->tm_year = (negative ? -year : year) - 1900;
    parts->tm_mon = month - 1;
    return true;
}

static bool read_iso_time(const char **text, struct tm *parts, uint32_t *nanoseconds) {
    if (!read_digits(text, 2, &parts->tm_hour) || !read_optional(text, ":", &parts->tm_min)) return false;
    const char *before_seconds = *text;
    if (!read_optional(text, ":", &parts->tm_sec)) return false;
    if (*text > before_seconds && skip(text, ".,")) {
        if (digit_value(**text) >= 10) return false;
        for (uint32_t unit = NANOSECONDS_PER_SECOND / 10; digit_value(**text) < 10; unit /= 10)
            *nanoseconds += unit * digit_value(*(*text)++);
    }
    int sign = **text == '-' ? -1 : 1, hours = 0, minutes = 0;
    if (!skip(text, "Zz") && skip(text, "+-") &&
        !(read_digits(text, 2, &hours) && read_optional(text, ":", &minutes) && minutes < 60))
        return false;
    parts->tm_gmtoff = sign * (hours * 60L + minutes) * 60;
    return true;
}

/* Refuses a day or time that does not exist, which timegm would carry over. */
static Value fill_from_parts(Vm *vm, Value self, struct tm parts, uint32_t nanoseconds) {
    struct tm normal = parts;
    normal.tm_sec = 0;
    time_t local = timegm(&normal);
    if (normal.tm_mon != parts.tm_mon || normal.tm_mday != parts.tm_mday || normal.tm_min != parts.tm_min ||
        parts.tm_sec > 60 || labs(parts.tm_gmtoff) >= SECONDS_PER_DAY || parts.tm_gmtoff % 60 != 0)
        return vm_raise(vm, "there is no such day, time or zone");
    Date *date = date_to_fill(vm, self);
    vm_write(vm, date);
    date->seconds = local + parts.tm_sec - parts.tm_gmtoff;
    date->nanoseconds = nanoseconds;
    date->daylight = date->daylight && date->offset_seconds == parts.tm_gmtoff;
    date->offset_seconds = (int32_t)parts.tm_gmtoff;
    return cell_value(date);
}

/* With a NUL after it. */
static Bytes terminated(Vm *vm, Value sequence) {
    return sequence_bytes(text_new(vm, sequence_as_utf8(vm, sequence)));
}

static Value date_from_iso(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes whole = terminated(vm, args[0]);
    const char *text = whole.data + strspn(whole.data, WHITE_SPACE);
    struct tm parts = {.tm_mday = 1};
    uint32_t nanoseconds = 0;
    bool is_valid = read_iso_day(&text, &parts);
    if (is_valid && text[0] && digit_value(text[1]) < 10 && skip(&text, "Tt "))
        is_valid = read_iso_time(&text, &parts, &nanoseconds);
    if (!is_valid || text + strspn(text, WHITE_SPACE) != whole.data + whole.size)
        return vm_raise(vm,
                        "the text is not an ISO 8601 date such as 2024-02-29 or 2024-02-29T13:30:00+01:00");
    return fill_from_parts(vm, self, parts, nanoseconds);
}

static Value date_from_string(Vm *vm, Value self, const Value *args, size_t count) {
    if (args[1] == VALUE_NIL) return date_from_iso(vm, self, args, 1);
    struct tm parts = {.tm_year = 70, .tm_mday = 1, .tm_gmtoff = ((Date *)value_cell(self))->offset_seconds};
    if (!strptime(terminated(vm, args[0]).data, terminated(vm, args[1]).data, &parts))
        return vm_raise(vm, "the text does not fit the date format");
    return fill_from_parts(vm, self, parts, 0);
}

#define SAMPLE "Date fromNumber(1000000000) "

// clang-format off
static const Primitive date_texts[] = {
    SOURCE_ROW("format", "\"" DEFAULT_FORMAT "\"", "", "The format of `asString`; a clone may have its own.",
               "Date format", "\"" DEFAULT_FORMAT "\""),
    ROW("asString", date_as_string, "format?: text", "The date in a format of C's strftime.", SAMPLE "asString",
        "\"2001-09-09 01:46:40 UTC\""),
    MUTATING_ROW("fromString", date_from_string, "text: text, format?: text",
                 "Sets it from text in a format of C's strptime, by default ISO 8601; `Date` gives a new one.",
                 "Date clone fromString(\"2.1.1970\", \"%d.%m.%Y\")", "Date fromNumber(86400)"),
    ROW("asIso8601", date_as_iso, "", "The date in ISO 8601, with its fraction of a second and its zone.",
        SAMPLE "asIso8601", "\"2001-09-09T01:46:40Z\""),
    MUTATING_ROW("fromIso8601", date_from_iso, "text: text",
                 "Sets it from an ISO 8601 calendar date, in UTC unless that has a zone; `Date` gives a new one.",
                 "Date clone fromIso8601(\"2001-09-09T03:46:40+02:00\")", SAMPLE),
    ROW("asAtomDate", date_as_atom, "", "The date as Atom feeds have it.", SAMPLE "asAtomDate",
        "\"2001-09-09T01:46:40+00:00\""),
    ROW("zone", date_zone, "", "\"UTC\", or the zone's offset.", "Date clone zone", "\"UTC\""),
    ROW("gmtOffset", date_offset, "", "The zone's hours and minutes east of UTC.", "Date clone setGmtOffset(90) gmtOffset",
        "\"-0130\""),
    SOURCE_ROW("asNumberString", "method(self asNumber asString alignLeft(27, \"0\"))", "",
               "The digits of `asNumber`, filled up with zeros to 27.", "Date fromNumber(1.5) asNumberString size", "27"),
    SOURCE_ROW("timeStampString", "method(Date now asNumberString)", "", "The `asNumberString` of the present.",
               "Date timeStampString size", "27"),
    SOURCE_ROW("asJson", "method(self asString asJson)", "", "Its `asString` as a JSON string.", SAMPLE "asJson",
               "\"\\\"2001-09-09 01:46:40 UTC\\\"\""),
    SOURCE_ROW("justSerialized", "method(stream, stream write(\"Date clone fromIso8601(\\\"\" .. self asIso8601 .. \"\\\")\"))",
               "stream", "Writes source for the date to a stream.", "doString(" SAMPLE "serialized)", SAMPLE),
    SOURCE_ROW("print", "method(self asString print; self)", "", "Prints its `asString`, and gives it.", SAMPLE "print",
               SAMPLE),
};
// clang-format on

const Library date_text_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DATE, "date", date_texts), {0}},
};
