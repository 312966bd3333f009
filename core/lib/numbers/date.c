/* Dates: their parts, zones and arithmetic. The payload is [seconds, nanoseconds, offset_seconds, daylight],
 * and then the zone's name if it has one. */
#include "core/types/date.h"

#include <math.h>
#include <stdlib.h>

#include "core/eval/query_hooks.h"
#include "core/lib/rows.h"
#include "core/types/sequence_items.h"

enum { PAYLOAD_FIELDS = 4, GREATEST_PART = 1000000000 };

static Date *as_date(Value value) {
    return value_cell(value);
}

/* Sets the date to a number of seconds after an instant. */
static Value date_set(Vm *vm, Date *date, int64_t seconds, int64_t nanoseconds, Value later) {
    __int128 span = value_is_integer(later) ? (__int128)integer_of(later) * NS_PER_SECOND : 0;
    if (!value_is_integer(later) && !seconds_as_nanoseconds(double_of(later), &span))
        return date_out_of_range(vm);
    return date_set_instant(vm, date, (__int128)seconds * NS_PER_SECOND + nanoseconds + span);
}

static Date present(Vm *vm) {
    int64_t now_ns = vm_wall_ns(vm);
    return (Date){.seconds = now_ns / NS_PER_SECOND, .nanoseconds = now_ns % NS_PER_SECOND};
}

static Value date_now(Vm *vm, Value self, const Value *args, size_t count) {
    Date now = present(vm);
    return date_set(vm, date_to_fill(vm, self), now.seconds, now.nanoseconds, value_fixnum(0));
}

/* A new Date for the present, in the zone of `self`. NULL if it raised. */
static Date *present_beside(Vm *vm, Value self) {
    Date *now = date_sibling(vm, self);
    return date_set_instant(vm, now, vm_wall_ns(vm)) == VALUE_RAISED ? NULL : now;
}

/* The local time at which the date's day began. */
static __int128 midnight(const Date *date) {
    __int128 local = (__int128)date->seconds + date->offset_seconds;
    return local - (local % SECONDS_PER_DAY + SECONDS_PER_DAY) % SECONDS_PER_DAY;
}

static Value date_today(Vm *vm, Value self, const Value *args, size_t count) {
    Date *now = present_beside(vm, self);
    return now ? date_set_local(vm, now, (int64_t)midnight(now), 0, false) : VALUE_RAISED;
}

static Value date_is_today(Vm *vm, Value self, const Value *args, size_t count) {
    const Date *now = present_beside(vm, self);
    return now ? value_bool(midnight(now) == midnight(as_date(self))) : VALUE_RAISED;
}

static Value seconds_between(Vm *vm, const Date *earlier, const Date *later) {
    return number_from_double(vm,
                              nanoseconds_as_seconds(date_nanoseconds(later) - date_nanoseconds(earlier)));
}

static int date_compare(Vm *vm, const void *left, const void *right) {
    const Date *one = left, *other = right;
    if (one->seconds != other->seconds) return one->seconds < other->seconds ? -1 : 1;
    return (one->nanoseconds > other->nanoseconds) - (one->nanoseconds < other->nanoseconds);
}

static Value date_move(Vm *vm, Value self, Value duration, int direction) {
    __int128 span;
    if (!duration_nanoseconds(value_cell(duration), &span)) return date_out_of_range(vm);
    return date_set_instant(vm, as_date(self), date_nanoseconds(as_date(self)) + direction * span);
}

static Value date_minus(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(args[0]) == TAG_DURATION)
        return date_move(vm, cell_value(date_sibling(vm, self)), args[0], -1);
    if (args[0] == VALUE_NIL && query_stops_at_nil_argument(vm, 0)) return VALUE_RAISED;
    if (value_tag(args[0]) != TAG_DATE)
        return vm_raise(vm, "only a Date or a Duration can be taken from a Date, not %s",
                        value_type_name(vm, args[0]));
    return duration_from_nanoseconds(vm,
                                     date_nanoseconds(as_date(self)) - date_nanoseconds(as_date(args[0])));
}

static Value date_copy(Vm *vm, Value self, const Value *args, size_t count) {
    vm_write(vm, as_date(self));
    memmove(&as_date(self)->seconds, &as_date(args[0])->seconds, sizeof(Date) - sizeof(Object));
    return self;
}

SHORT_PRIMITIVE(date_from_number, date_set(vm, date_to_fill(vm, self), 0, 0, args[0]))
SHORT_PRIMITIVE(date_as_number, seconds_between(vm, &(Date){0}, as_date(self)))
SHORT_PRIMITIVE(date_seconds_since, seconds_between(vm, as_date(args[0]), as_date(self)))
SHORT_PRIMITIVE(date_seconds_since_now, seconds_between(vm, as_date(self), (Date[]){present(vm)}))
SHORT_PRIMITIVE(date_is_past, value_bool(date_compare(vm, as_date(self), (Date[]){present(vm)}) < 0))
SHORT_PRIMITIVE(date_add, date_move(vm, self, args[0], 1))
SHORT_PRIMITIVE(date_subtract, date_move(vm, self, args[0], -1))
SHORT_PRIMITIVE(date_plus, date_move(vm, cell_value(date_sibling(vm, self)), args[0], 1))

static Value date_clock(Vm *vm, Value self, const Value *args, size_t count) {
    vm->volatile_reads++;
    return value_float(vm, (double)vm_monotonic_ns(vm) / 1e9);
}

typedef enum { YEAR, MONTH, DAY, HOUR, MINUTE } Part;

static const int part_bases[] = {[YEAR] = 1900, [MONTH] = 1, [MINUTE] = 0};

static int *part_in(struct tm *parts, Part part) {
    return (int *[]){&parts->tm_year, &parts->tm_mon, &parts->tm_mday, &parts->tm_hour, &parts->tm_min}[part];
}

static Value get_part(Vm *vm, Value self, Part part) {
    struct tm parts;
    if (!date_parts(vm, as_date(self), &parts)) return VALUE_RAISED;
    return value_fixnum(*part_in(&parts, part) + part_bases[part]);
}

/* A number beyond the part's range carries over into the next part. */
static Value set_part(Vm *vm, Value self, Part part, Value number) {
    Date *date = as_date(self);
    struct tm parts;
    if (!date_parts(vm, date, &parts)) return VALUE_RAISED;
    if (!(fabs(double_of(number)) <= GREATEST_PART)) return date_out_of_range(vm);
    int64_t whole;
    if (!number_as_integer(number, &whole))
        return vm_raise(vm, "only the second of a date can have a fraction; add a Duration, or use floor");
    *part_in(&parts, part) = (int)whole - part_bases[part];
    if (part <= MONTH) parts_keep_in_month(&parts);
    return date_set_local(vm, date, timegm(&parts), date->nanoseconds, part >= HOUR);
}

SHORT_PRIMITIVE(date_year, get_part(vm, self, YEAR))
SHORT_PRIMITIVE(date_month, get_part(vm, self, MONTH))
SHORT_PRIMITIVE(date_day, get_part(vm, self, DAY))
SHORT_PRIMITIVE(date_hour, get_part(vm, self, HOUR))
SHORT_PRIMITIVE(date_minute, get_part(vm, self, MINUTE))
SHORT_PRIMITIVE(date_set_year, set_part(vm, self, YEAR, args[0]))
SHORT_PRIMITIVE(date_set_month, set_part(vm, self, MONTH, args[0]))
SHORT_PRIMITIVE(date_set_day, set_part(vm, self, DAY, args[0]))
SHORT_PRIMITIVE(date_set_hour, set_part(vm, self, HOUR, args[0]))
SHORT_PRIMITIVE(date_set_minute, set_part(vm, self, MINUTE, args[0]))

static Value date_second(Vm *vm, Value self, const Value *args, size_t count) {
    Date within_minute = {.seconds = (as_date(self)->seconds % 60 + 60) % 60,
                          .nanoseconds = as_date(self)->nanoseconds};
    return seconds_between(vm, &(Date){0}, &within_minute);
}

static Value date_set_second(Vm *vm, Value self, const Value *args, size_t count) {
    struct tm parts;
    if (!date_parts(vm, as_date(self), &parts)) return VALUE_RAISED;
    return date_set(vm, as_date(self), as_date(self)->seconds - parts.tm_sec, 0, args[0]);
}

static bool is_within(Value number, int64_t range) {
    return number_as_index(number) >= -range && number_as_index(number) < range;
}

SHORT_PRIMITIVE(date_is_valid_time,
                value_bool(is_within(args[0], 24) && is_within(args[1], 60) && is_within(args[2], 60)))

static bool is_offset(int64_t seconds) {
    return seconds > -SECONDS_PER_DAY && seconds < SECONDS_PER_DAY && seconds % 60 == 0;
}

static Value set_zone(Vm *vm, Value self, Value minutes_west, bool daylight) {
    int64_t offset = (daylight * 60 - number_as_index(minutes_west)) * 60;
    if (!is_offset(offset) || double_of(minutes_west) != trunc(double_of(minutes_west)))
        return vm_raise(vm, "a zone is given in whole minutes west of UTC, less than a day");
    vm_write(vm, as_date(self));
    as_date(self)->offset_seconds = (int32_t)offset;
    as_date(self)->daylight = daylight;
    as_date(self)->zone = 0;
    return self;
}

SHORT_PRIMITIVE(date_to_utc, set_zone(vm, self, value_fixnum(0), false))
SHORT_PRIMITIVE(date_set_offset, set_zone(vm, self, args[0], false))
SHORT_PRIMITIVE(date_to_zone, set_zone(vm, self, args[0], value_is_true(args[1])))
SHORT_PRIMITIVE(date_offset_seconds, value_fixnum(as_date(self)->offset_seconds))
SHORT_PRIMITIVE(date_is_daylight, value_bool(as_date(self)->daylight))

static void fields_of(const Date *date, int64_t fields[PAYLOAD_FIELDS]) {
    memcpy(fields, (int64_t[]){date->seconds, date->nanoseconds, date->offset_seconds, date->daylight},
           PAYLOAD_FIELDS * sizeof *fields);
}

static Bytes zone_name_of(const Date *date) {
    return bytes_of(date->zone ? time_zone_name(date->zone) : "");
}

static bool take_fields(Date *date, const int64_t fields[PAYLOAD_FIELDS], Bytes zone_name) {
    TimeZone zone = zone_name.size > 0 ? time_zone_keep(zone_name) : 0;
    if ((uint64_t)fields[1] >= NS_PER_SECOND || !is_offset(fields[2]) || (uint64_t)fields[3] > 1 ||
        (zone_name.size > 0 && !zone))
        return false;
    date->zone = zone;
    date->seconds = fields[0];
    date->nanoseconds = (uint32_t)fields[1];
    date->offset_seconds = (int32_t)fields[2];
    date->daylight = fields[3];
    return true;
}

static Value date_as_serialization(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t fields[PAYLOAD_FIELDS];
    fields_of(as_date(self), fields);
    TextBuilder bytes = {.vm = vm};
    builder_add(&bytes, (Bytes){(const char *)fields, sizeof fields});
    builder_add(&bytes, zone_name_of(as_date(self)));
    return buffer_from(vm, builder_items(&bytes, FORM_UINT8));
}

static Value date_from_serialization(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t fields[PAYLOAD_FIELDS];
    Bytes bytes = sequence_bytes(args[0]);
    Date *date = date_to_fill(vm, self);
    vm_write(vm, date);
    bool is_whole = bytes.size == sizeof fields ||
                    (bytes.size > sizeof fields && time_zone_find(bytes_after(bytes, sizeof fields)));
    if (is_whole &&
        take_fields(date, memcpy(fields, bytes.data, sizeof fields), bytes_after(bytes, sizeof fields)))
        return cell_value(date);
    return vm_raise(vm, "these bytes did not come from a Date's asSerialization");
}

static void date_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    int64_t fields[PAYLOAD_FIELDS];
    fields_of(cell, fields);
    Bytes zone = zone_name_of(cell);
    msgpack_pack_array(packer, PAYLOAD_FIELDS + (zone.size > 0));
    for (size_t i = 0; i < PAYLOAD_FIELDS; i++) msgpack_pack_int64(packer, fields[i]);
    if (zone.size > 0) msgpack_pack_str_with_body(packer, zone.data, zone.size);
}

static bool date_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    if (payload->type != MSGPACK_OBJECT_ARRAY || payload->via.array.size < PAYLOAD_FIELDS) return false;
    Bytes zone = {0};
    if (payload->via.array.size > PAYLOAD_FIELDS) {
        const msgpack_object *name = &payload->via.array.ptr[PAYLOAD_FIELDS];
        if (payload->via.array.size > PAYLOAD_FIELDS + 1 || name->type != MSGPACK_OBJECT_STR) return false;
        zone = (Bytes){name->via.str.ptr, name->via.str.size};
    }
    int64_t fields[PAYLOAD_FIELDS];
    for (size_t i = 0; i < PAYLOAD_FIELDS; i++) {
        const msgpack_object *field = &payload->via.array.ptr[i];
        if (field->type !=
            (field->via.i64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER))
            return false;
        fields[i] = field->via.i64;
    }
    return take_fields(cell, fields, zone);
}

static const CellType date_type = {.tag = TAG_DATE,
                                   .name = "Date",
                                   .size = sizeof(Date),
                                   .compare = date_compare,
                                   .encode = date_encode,
                                   .decode = date_decode};

#define SAMPLE "Date fromNumber(1000000000) "
#define A_MINUTE "Duration clone fromNumber(60)"
#define TIMED "method(started := Date clock; call relayStopStatus(call evalArgAt(0)); Date clock - started)"

// clang-format off
static const Primitive dates[] = {
    MUTATING_ROW("now", date_now, "", "The present: a new Date from a proto, or the receiver itself, set, from any other.",
                 "Date clone now isToday", "true"),
    ROW("today", date_today, "", "A new Date for the start of today in the receiver's zone.", "Date today hour", "0"),
    MUTATING_ROW("fromNumber", date_from_number, "seconds: number", "Sets it to seconds since 1970; `Date` gives a new one.",
                 "Date clone fromNumber(60)", "Date clone setMinute(1)"),
    ROW("asNumber", date_as_number, "", "The seconds since 1970 began in UTC.", SAMPLE "asNumber", "1000000000"),
    MUTATING_ROW("copy", date_copy, "other: date", "Takes the other's time and zone.", "Date clone copy(" SAMPLE ")", SAMPLE),
    ROW("year", date_year, "", "The year in its zone.", SAMPLE "year", "2001"),
    ROW("month", date_month, "", "The month, from 1.", SAMPLE "month", "9"),
    ROW("day", date_day, "", "The day of the month, from 1.", SAMPLE "day", "9"),
    ROW("hour", date_hour, "", "The hour, from 0 to 23.", SAMPLE "hour", "1"),
    ROW("minute", date_minute, "", "The minute.", SAMPLE "minute", "46"),
    ROW("second", date_second, "", "The second, with its fraction.", "Date fromNumber(61.5) second", "1.5"),
    MUTATING_ROW("setYear", date_set_year, "year: number", "Sets the year. 29 February may become the 28th.", "Date clone setYear(1971)",
                 "Date fromNumber(365 * 86400)"),
    MUTATING_ROW("setMonth", date_set_month, "month: number", 
                 "Sets the month; 13 is next January. A day that the month lacks becomes its last.",
                 "Date clone setMonth(2)", "Date fromNumber(31 * 86400)"),
    MUTATING_ROW("setDay", date_set_day, "day: number", "Sets the day of the month. Too great a part carries over.",
                 "Date clone setDay(2)",
                 "Date fromNumber(86400)"),
    MUTATING_ROW("setHour", date_set_hour, "hour: number", "Sets the hour.", "Date clone setHour(1)",
                 "Date fromNumber(3600)"),
    MUTATING_ROW("setMinute", date_set_minute, "minute: number", "Sets the minute.", "Date clone setMinute(2)",
                 "Date fromNumber(120)"),
    MUTATING_ROW("setSecond", date_set_second, "second: number", "Sets the second and its fraction.",
                 "Date clone setSecond(1.5)", "Date fromNumber(1.5)"),
    ROW("+", date_plus, "duration: duration", "A new Date, later by the Duration.", "(Date clone + " A_MINUTE ") minute", "1"),
    ROW("-", date_minus, "other", "A new Date, earlier by a Duration; or the Duration since another Date.",
        "(Date fromNumber(90) - Date fromNumber(30)) minutes", "1"),
    MUTATING_ROW("+=", date_add, "duration: duration", "Moves it later.", "Date clone +=(" A_MINUTE ")",
                 "Date fromNumber(60)"),
    MUTATING_ROW("-=", date_subtract, "duration: duration", "Moves it earlier.", "Date clone -=(" A_MINUTE ")",
                 "Date fromNumber(-60)"),
    ROW("secondsSince", date_seconds_since, "other: date", "How much later it is than the other.",
        "Date fromNumber(90) secondsSince(Date fromNumber(30))", "60"),
    ROW("secondsSinceNow", date_seconds_since_now, "", "How many seconds ago it was.", "Date clone secondsSinceNow > 0",
        "true"),
    ROW("isPast", date_is_past, "", "Whether it is before now.", "Date clone isPast", "true"),
    ROW("isToday", date_is_today, "", "Whether it is today in its zone.", "Date clone isToday", "false"),
    ROW("isValidTime", date_is_valid_time, "hour: int, minute: int, second: int",
        "Whether a day has that time. Negative parts count back.", "Date isValidTime(24, 0, 0)", "false"),
    MUTATING_ROW("setGmtOffset", date_set_offset, "minutesWest: number", "Shows the same instant at a fixed offset.",
                 SAMPLE "setGmtOffset(300)", SAMPLE),
    MUTATING_ROW("convertToZone", date_to_zone, "minutesWest: number, isDST?",
                 "As `setGmtOffset`, an hour further east in summer time.", SAMPLE "convertToZone(300, true)", SAMPLE),
    MUTATING_ROW("convertToUTC", date_to_utc, "", "Shows the same instant in UTC.",
                 SAMPLE "setGmtOffset(60) convertToUTC", SAMPLE),
    MUTATING_ROW("setToUTC", date_to_utc, "", "The same as `convertToUTC`.", SAMPLE "setGmtOffset(60) setToUTC", SAMPLE),
    ROW("gmtOffsetSeconds", date_offset_seconds, "", "How far east of UTC its zone is.",
        "Date clone setGmtOffset(60) gmtOffsetSeconds", "-3600"),
    ROW("isDST", date_is_daylight, "", "Whether its named zone, or `convertToZone`, gave it summer time.", "Date clone isDST", "false"),
    ROW("isDaylightSavingsTime", date_is_daylight, "", "The same as `isDST`.",
        "Date clone convertToZone(0, true) isDaylightSavingsTime", "true"),
    ROW("asSerialization", date_as_serialization, "", "Bytes that hold its time and zone exactly.",
        "Date clone asSerialization size", "32"),
    MUTATING_ROW("fromSerialization", date_from_serialization, "bytes: text", "Undoes `asSerialization`.",
                 "Date clone fromSerialization(" SAMPLE "asSerialization)", SAMPLE),
    ROW("clock", date_clock, "", "Seconds on a clock that never goes back, for measuring.", "Date clock <= Date clock",
        "true"),
    SOURCE_ROW("secondsToRun", TIMED, "~code", "How long the code takes.", "Date secondsToRun(1 + 1) >= 0", "true"),
    SOURCE_ROW("cpuSecondsToRun", TIMED, "~code", "The same as `secondsToRun`.", "Date cpuSecondsToRun(1 + 1) >= 0",
               "true"),
};
// clang-format on

const Library date_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DATE, "date", dates), {0}},
    .types = (const CellType *const[]){&date_type, NULL},
};
