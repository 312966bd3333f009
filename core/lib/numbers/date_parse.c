/* Dates from text: ISO 8601, and strptime's formats.
 *
 * strptime itself passes over zone names, and over fields that it cannot use or that contradict each other.
 * So a format is read here, a directive at a time, and every field is then checked against the date. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "core/lib/rows.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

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

/* The digits of a fraction of a second. Any beyond the ninth must be zeros, or they are left unread. */
static bool read_fraction(const char **text, uint32_t *nanoseconds) {
    if (digit_value(**text) >= 10) return false;
    *nanoseconds = 0;
    for (uint32_t unit = NS_PER_SECOND / 10; digit_value(**text) < (unit ? 10 : 1); unit /= 10)
        *nanoseconds += unit * digit_value(*(*text)++);
    return true;
}

/* Z, +01, +0100 or +01:00, as seconds east of UTC. */
static bool read_offset(const char **text, long *seconds) {
    int sign = **text == '-' ? -1 : 1, hours = 0, minutes = 0;
    if (!skip(text, "Zz") && !(skip(text, "+-") && read_digits(text, 2, &hours) &&
                               read_optional(text, ":", &minutes) && minutes < 60))
        return false;
    *seconds = sign * (hours * 60L + minutes) * 60;
    return true;
}

static bool read_iso_time(const char **text, struct tm *parts, uint32_t *nanoseconds) {
    if (!read_digits(text, 2, &parts->tm_hour) || !read_optional(text, ":", &parts->tm_min)) return false;
    const char *before_seconds = *text;
    if (!read_optional(text, ":", &parts->tm_sec)) return false;
    if (*text > before_seconds && skip(text, ".,") && !read_fraction(text, nanoseconds)) return false;
    return !**text || !strchr("Zz+-", **text) || read_offset(text, &parts->tm_gmtoff);
}

/* Refuses a day or time that does not exist, which timegm would carry over. */
static Value fill_from_parts(Vm *vm, Value self, struct tm parts, uint32_t nanoseconds) {
    struct tm normal = parts;
    normal.tm_sec = 0;
    time_t local = timegm(&normal);
    /* A leap second is allowed only at the end of a UTC day, and is read as the following second. */
    int last_second = (local + 60 - parts.tm_gmtoff) % SECONDS_PER_DAY == 0 ? 60 : 59;
    if (normal.tm_mon != parts.tm_mon || normal.tm_mday != parts.tm_mday || normal.tm_min != parts.tm_min ||
        parts.tm_sec > last_second || labs(parts.tm_gmtoff) >= SECONDS_PER_DAY || parts.tm_gmtoff % 60 != 0)
        return vm_raise(vm, "there is no such day, time or zone");
    Date *date = date_to_fill(vm, self);
    vm_write(vm, date);
    date->seconds = local + parts.tm_sec - parts.tm_gmtoff;
    date->nanoseconds = nanoseconds;
    date->daylight = date->daylight && date->offset_seconds == parts.tm_gmtoff;
    date->offset_seconds = (int32_t)parts.tm_gmtoff;
    date->zone = 0;
    return cell_value(date);
}

/* The sequence's bytes, followed by a NUL. */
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

/* The fields before HOUR determine the day. */
typedef enum {
    YEAR,
    CENTURY,
    SHORT_YEAR,
    ISO_YEAR,
    SHORT_ISO_YEAR,
    MONTH,
    DAY,
    YEAR_DAY,
    WEEKDAY,
    SUNDAY_WEEK,
    MONDAY_WEEK,
    ISO_WEEK,
    HOUR,
    CLOCK_HOUR,
    AFTERNOON,
    MINUTE,
    SECOND,
    NANOSECOND,
    OFFSET,
    EPOCH,
    FIELD_COUNT
} Field;

/* For fields that are numbers: the directive, the digits, and the range. Two digits for %Y are a year whose
 * century is missing, so a year needs all of its digits. */
static const struct {
    char letter;
    int fewest_digits, most_digits, least, greatest;
} numbers[FIELD_COUNT] = {
    [YEAR] = {'Y', 4, 4, 0, 9999},
    [CENTURY] = {'C', 1, 2, 0, 99},
    [SHORT_YEAR] = {'y', 1, 2, 0, 99},
    [ISO_YEAR] = {'G', 4, 4, 0, 9999},
    [SHORT_ISO_YEAR] = {'g', 1, 2, 0, 99},
    [MONTH] = {'m', 1, 2, 1, 12},
    [DAY] = {'d', 1, 2, 1, 31},
    [YEAR_DAY] = {'j', 1, 3, 1, 366},
    [WEEKDAY] = {'w', 1, 1, 0, 6},
    [SUNDAY_WEEK] = {'U', 1, 2, 0, 53},
    [MONDAY_WEEK] = {'W', 1, 2, 0, 53},
    [ISO_WEEK] = {'V', 1, 2, 1, 53},
    [HOUR] = {'H', 1, 2, 0, 23},
    [CLOCK_HOUR] = {'I', 1, 2, 1, 12},
    [MINUTE] = {'M', 1, 2, 0, 59},
    [SECOND] = {'S', 1, 2, 0, 60},
};

/* Directives that stand for others, as in C's locale. */
static const char *const synonyms[128] = {
    ['c'] = "%a %b %d %T %Y",
    ['D'] = "%m/%d/%y",
    ['e'] = "%d",
    ['F'] = "%Y-%m-%d",
    ['k'] = "%H",
    ['l'] = "%I",
    ['n'] = " ",
    ['r'] = "%I:%M:%S %p",
    ['R'] = "%H:%M",
    ['t'] = " ",
    ['T'] = "%H:%M:%S",
    ['x'] = "%D",
    ['X'] = "%T",
};

typedef struct {
    Vm *vm;
    const char *text; /* what is left to read */
    bool has[FIELD_COUNT];
    int64_t values[FIELD_COUNT];
} DateReading;

/* These give false after raising. */
static bool refuse(DateReading *reading, const char *cause) {
    vm_raise(reading->vm, "the text does not fit the date format: %s", cause);
    return false;
}

static bool expected(DateReading *reading, const char *what) {
    enum { SHOWN_CHARACTERS = 20 };
    Items rest = items_from(bytes_of(reading->text), FORM_UTF8);
    vm_raise(reading->vm, "the text does not fit the date format: expected %s at \"%.*s\"", what,
             (int)items_skip(rest, 0, SHOWN_CHARACTERS), rest.data);
    return false;
}

static bool note(DateReading *reading, Field field, int64_t value) {
    if (reading->has[field] && reading->values[field] != value)
        return refuse(reading, "it gives one field two values");
    reading->has[field] = true;
    reading->values[field] = value;
    return true;
}

static bool read_number(DateReading *reading, Field field) {
    const char *text = reading->text;
    int value = 0, digits = 0;
    for (; digits < numbers[field].most_digits && digit_value(*text) < 10; digits++)
        value = value * 10 + (int)digit_value(*text++);
    if (digits >= numbers[field].fewest_digits && value >= numbers[field].least &&
        value <= numbers[field].greatest) {
        reading->text = text;
        return note(reading, field, value);
    }
    Value what = text_format(reading->vm, "%%%c, from %0*d to %d,", numbers[field].letter,
                             numbers[field].fewest_digits, numbers[field].least, numbers[field].greatest);
    return expected(reading, sequence_bytes(what).data);
}

/* A weekday's or a month's name, or a weekday from 1 to 7. */
static bool read_with_strptime(DateReading *reading, Field field, char letter) {
    struct tm parts = {0};
    const char *end = strptime(reading->text, (char[]){'%', letter, '\0'}, &parts);
    if (!end) return expected(reading, field == MONTH ? "a month" : "a weekday");
    reading->text = end;
    return note(reading, field, field == MONTH ? parts.tm_mon + 1 : parts.tm_wday);
}

static bool skip_word(DateReading *reading, const char *word) {
    bool is_there = strncasecmp(reading->text, word, strlen(word)) == 0;
    if (is_there) reading->text += strlen(word);
    return is_there;
}

/* A name such as CST or IST stands for several zones, so only those of UTC are read. */
static bool read_zone(DateReading *reading) {
    long seconds = 0;
    if (skip_word(reading, "UTC") || skip_word(reading, "GMT") || skip_word(reading, "UT"))
        return note(reading, OFFSET, 0);
    const char *text = reading->text;
    if (!read_offset(&text, &seconds)) return expected(reading, "UTC, GMT or an offset such as -0800");
    reading->text = text;
    return note(reading, OFFSET, seconds);
}

static bool read_epoch(DateReading *reading) {
    char *end;
    errno = 0;
    long long seconds = strtoll(reading->text, &end, 10);
    if (errno || end == reading->text) return expected(reading, "seconds since 1970");
    reading->text = end;
    return note(reading, EPOCH, seconds);
}

static void skip_space(DateReading *reading) {
    reading->text += strspn(reading->text, WHITE_SPACE);
}

static bool read_format(DateReading *reading, const char *format);

static bool read_directive(DateReading *reading, unsigned char letter) {
    if (letter < COUNT_OF(synonyms) && synonyms[letter]) return read_format(reading, synonyms[letter]);
    if (letter == '%') return skip(&reading->text, "%") || expected(reading, "%");
    skip_space(reading);
    for (Field field = 0; letter && field < FIELD_COUNT; field++)
        if (numbers[field].letter == (char)letter) return read_number(reading, field);
    uint32_t nanoseconds;
    switch (letter) {
    case 'a':
    case 'A':
    case 'u': return read_with_strptime(reading, WEEKDAY, (char)letter);
    case 'b':
    case 'B':
    case 'h': return read_with_strptime(reading, MONTH, (char)letter);
    case 'p':
    case 'P':
        if (skip_word(reading, "AM")) return note(reading, AFTERNOON, false);
        return skip_word(reading, "PM") ? note(reading, AFTERNOON, true) : expected(reading, "AM or PM");
    case 'f':
        return read_fraction(&reading->text, &nanoseconds) ? note(reading, NANOSECOND, nanoseconds)
                                                           : expected(reading, "a fraction's digits");
    case 's': return read_epoch(reading);
    case 'z':
    case 'Z': return read_zone(reading);
    default: return refuse(reading, "the format has a % that is no directive");
    }
}

static bool read_format(DateReading *reading, const char *format) {
    while (*format) {
        if (!vm_spend(reading->vm, 4)) return false;
        if (skip(&format, WHITE_SPACE)) {
            skip_space(reading);
        } else if (skip(&format, "%")) {
            format += strspn(format, "_-0^#EO"); /* these flags affect only how a field is printed */
            if (!read_directive(reading, (unsigned char)*format++)) return false;
        } else {
            size_t size = 1;
            while ((format[size] & 0xc0) == 0x80) size++;
            if (strncmp(reading->text, format, size) != 0)
                return expected(reading,
                                sequence_bytes(text_format(reading->vm, "\"%.*s\"", (int)size, format)).data);
            reading->text += size;
            format += size;
        }
    }
    return true;
}

/* Whether the date has each field before `end` that the text gave. */
static bool agrees(const DateReading *reading, const struct tm *parts, Field end) {
    for (Field field = 0; field < end; field++) {
        if (!reading->has[field]) continue;
        char digits[NUMBER_TEXT_SIZE] = "";
        if (field != AFTERNOON &&
            !strftime(digits, sizeof digits, (char[]){'%', numbers[field].letter, '\0'}, parts))
            return false;
        if (reading->values[field] != (field == AFTERNOON ? parts->tm_hour >= 12 : strtol(digits, NULL, 10)))
            return false;
    }
    return true;
}

static int64_t value_or(const DateReading *reading, Field field, int64_t fallback) {
    return reading->has[field] ? reading->values[field] : fallback;
}

/* As in POSIX, a year of two digits with no century is from 1969 to 2068. */
static int year_of(const DateReading *reading) {
    int64_t digits =
        value_or(reading, SHORT_YEAR, value_or(reading, SHORT_ISO_YEAR, reading->has[CENTURY] ? 0 : 70));
    int64_t year = value_or(reading, CENTURY, digits < 69 ? 20 : 19) * 100 + digits;
    return (int)value_or(reading, YEAR, value_or(reading, ISO_YEAR, year));
}

static bool find_day(DateReading *reading, struct tm *parts) {
    const bool *has = reading->has;
    bool has_iso_year = has[ISO_YEAR] || has[SHORT_ISO_YEAR],
         has_day = has[YEAR_DAY] || (has[MONTH] && has[DAY]);
    bool has_week = has[SUNDAY_WEEK] || has[MONDAY_WEEK] || has[ISO_WEEK];
    if ((has_week || has[WEEKDAY]) && !(has[YEAR] || has[SHORT_YEAR] || has_iso_year))
        return refuse(reading, "a week or a weekday needs a year");
    if (!has_day && has[WEEKDAY] && !has_week) return refuse(reading, "a weekday needs a week or a day");
    if (!has_day && has[ISO_WEEK] != has_iso_year) return refuse(reading, "%V and %G go together");
    parts->tm_year = year_of(reading) - 1900;
    parts->tm_mon = (int)value_or(reading, MONTH, 1) - 1;
    parts->tm_mday = (int)value_or(reading, DAY, 1);
    if (!has_week && !has[YEAR_DAY]) return true;
    /* The first day that fits. An ISO year can reach three days into its neighbours. */
    time_t first = timegm(&(struct tm){.tm_year = parts->tm_year, .tm_mday = 1});
    int year = parts->tm_year;
    for (time_t day = -3; day < 366 + 3 && vm_spend(reading->vm, 4); day++) {
        gmtime_r(&(time_t){first + day * SECONDS_PER_DAY}, parts);
        if ((has_iso_year || parts->tm_year == year) && agrees(reading, parts, HOUR)) return true;
    }
    return refuse(reading, "there is no such day");
}

static bool find_time(DateReading *reading, struct tm *parts) {
    const bool *has = reading->has;
    if (!has[HOUR] && has[CLOCK_HOUR] != has[AFTERNOON]) return refuse(reading, "%I and %p go together");
    int64_t by_clock = value_or(reading, CLOCK_HOUR, 0) % 12 + 12 * value_or(reading, AFTERNOON, 0);
    parts->tm_hour = (int)value_or(reading, HOUR, by_clock);
    parts->tm_min = (int)value_or(reading, MINUTE, 0);
    parts->tm_sec = (int)value_or(reading, SECOND, 0);
    return true;
}

static Value date_from_string(Vm *vm, Value self, const Value *args, size_t count) {
    if (args[1] == VALUE_NIL) return date_from_iso(vm, self, args, 1);
    Bytes text = terminated(vm, args[0]), format = terminated(vm, args[1]);
    if (strlen(text.data) != text.size || strlen(format.data) != format.size)
        return vm_raise(vm, "neither a date nor its format may contain a NUL");
    DateReading reading = {.vm = vm, .text = text.data};
    if (!read_format(&reading, format.data)) return VALUE_RAISED;
    skip_space(&reading);
    if (*reading.text) {
        expected(&reading, "the end of the text");
        return VALUE_RAISED;
    }

    Date instant = {.seconds = reading.values[EPOCH],
                    .offset_seconds =
                        (int32_t)value_or(&reading, OFFSET, ((Date *)value_cell(self))->offset_seconds)};
    struct tm parts = {0};
    if (reading.has[EPOCH] ? !date_parts(vm, &instant, &parts)
                           : !find_day(&reading, &parts) || !find_time(&reading, &parts))
        return VALUE_RAISED;
    parts.tm_gmtoff = instant.offset_seconds;
    /* timegm works out the weekday. It also normalises an invalid day, so it gets a copy, and fill_from_parts
     * refuses that day. */
    struct tm whole = parts;
    whole.tm_sec = 0;
    timegm(&whole);
    whole.tm_sec = parts.tm_sec;
    if (whole.tm_mday == parts.tm_mday && !agrees(&reading, &whole, NANOSECOND))
        return vm_raise(
            vm, "the fields of the date contradict each other, as a wrong weekday or %%p after %%H does");
    TimeZone zone = reading.has[OFFSET] ? 0 : ((Date *)value_cell(self))->zone;
    if (zone && !date_has_rules(vm, value_cell(self))) return VALUE_RAISED;
    Value filled = fill_from_parts(vm, self, parts, (uint32_t)reading.values[NANOSECOND]);
    if (!zone || filled == VALUE_RAISED) return filled;
    Date *date = value_cell(filled);
    date->zone = zone;
    return reading.has[EPOCH]
               ? date_set_instant(vm, date, date_nanoseconds(date))
               : date_set_local(vm, date, date->seconds + date->offset_seconds, date->nanoseconds, false);
}

// clang-format off
static const Primitive rows[] = {
    MUTATING_ROW("fromString", date_from_string, "text: text, format?: text",
                 "Sets it from text in a format of C's strptime, by default ISO 8601; `Date` gives a new one. It raises "
                 "unless all of the text and every field is used.",
                 "Date clone fromString(\"2.1.1970\", \"%d.%m.%Y\")", "Date fromNumber(86400)"),
    MUTATING_ROW("fromIso8601", date_from_iso, "text: text",
                 "Sets it from an ISO 8601 calendar date, in UTC unless that has a zone; `Date` gives a new one.",
                 "Date clone fromIso8601(\"2001-09-09T03:46:40+02:00\")", "Date fromNumber(1000000000)"),
};
// clang-format on

const Library date_parse_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DATE, "date", rows), {0}},
};
