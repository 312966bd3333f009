/* Durations. A year has 365 days.
 *
 * The payload is the seconds, as a float64. After some weeks that no longer tells nanoseconds apart, so where
 * it would lose any, the payload is [seconds, rest_nanoseconds]. */
#include <math.h>

#include "core/lib/rows.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

typedef enum { YEARS, DAYS, HOURS, MINUTES, SECONDS } Unit;

static const double unit_seconds[] = {365.0 * SECONDS_PER_DAY, SECONDS_PER_DAY, 3600, 60, 1};

static double seconds_of(Value duration) {
    return ((Duration *)value_cell(duration))->seconds;
}

/* False unless the length is a whole number of nanoseconds. Other lengths are worked on as doubles. */
static bool exact_nanoseconds(Value duration, __int128 *nanoseconds) {
    return duration_nanoseconds(value_cell(duration), nanoseconds) &&
           nanoseconds_as_seconds(*nanoseconds) == seconds_of(duration);
}

static Value duration_set(Vm *vm, Value self, double seconds) {
    if (!isfinite(seconds)) return vm_raise(vm, "a Duration must be finite");
    Duration *duration = value_cell(self);
    vm_write(vm, duration);
    duration->seconds = seconds;
    duration->rest_nanoseconds = 0;
    return self;
}

static Value empty_duration(Vm *vm) {
    return cell_value(object_new_tagged(vm, TAG_DURATION, BUILTIN(vm, DURATION)));
}

/* Sets `target` to `left` plus or minus `right`. */
static Value set_sum(Vm *vm, Value target, Value left, int sign, Value right) {
    __int128 one, other;
    if (exact_nanoseconds(left, &one) && exact_nanoseconds(right, &other))
        return duration_set_exactly(vm, target, one + sign * other);
    return duration_set(vm, target, seconds_of(left) + sign * seconds_of(right));
}

static __int128 unit_nanoseconds(Unit unit) {
    return (__int128)unit_seconds[unit] * NS_PER_SECOND;
}

/* Each part has the sign of the whole. */
static double part_of(Value duration, Unit unit) {
    __int128 exact;
    if (exact_nanoseconds(duration, &exact)) {
        if (unit != YEARS) exact %= unit_nanoseconds(unit - 1);
        __int128 whole_units = exact / unit_nanoseconds(unit);
        return unit == SECONDS ? nanoseconds_as_seconds(exact) : (double)whole_units;
    }
    double rest = unit == YEARS ? seconds_of(duration) : fmod(seconds_of(duration), unit_seconds[unit - 1]);
    return unit == SECONDS ? rest : trunc(rest / unit_seconds[unit]);
}

static Value set_part(Vm *vm, Value self, Unit unit, Value number) {
    Value old = duration_set(vm, empty_duration(vm), part_of(self, unit) * unit_seconds[unit]);
    Value new = duration_set(vm, empty_duration(vm), double_of(number) * unit_seconds[unit]);
    return new == VALUE_RAISED || old == VALUE_RAISED
               ? VALUE_RAISED
               : set_sum(vm, self, set_sum(vm, old, self, -1, old), 1, new);
}

SHORT_PRIMITIVE(duration_years, number_from_double(vm, part_of(self, YEARS)))
SHORT_PRIMITIVE(duration_days, number_from_double(vm, part_of(self, DAYS)))
SHORT_PRIMITIVE(duration_hours, number_from_double(vm, part_of(self, HOURS)))
SHORT_PRIMITIVE(duration_minutes, number_from_double(vm, part_of(self, MINUTES)))
SHORT_PRIMITIVE(duration_seconds, number_from_double(vm, part_of(self, SECONDS)))
SHORT_PRIMITIVE(duration_set_years, set_part(vm, self, YEARS, args[0]))
SHORT_PRIMITIVE(duration_set_days, set_part(vm, self, DAYS, args[0]))
SHORT_PRIMITIVE(duration_set_hours, set_part(vm, self, HOURS, args[0]))
SHORT_PRIMITIVE(duration_set_minutes, set_part(vm, self, MINUTES, args[0]))
SHORT_PRIMITIVE(duration_set_seconds, set_part(vm, self, SECONDS, args[0]))
SHORT_PRIMITIVE(duration_as_number, number_from_double(vm, seconds_of(self)))
SHORT_PRIMITIVE(duration_from_number,
                duration_set(vm, self == BUILTIN(vm, DURATION) ? empty_duration(vm) : self,
                             double_of(args[0])))
SHORT_PRIMITIVE(duration_plus, set_sum(vm, empty_duration(vm), self, 1, args[0]))
SHORT_PRIMITIVE(duration_minus, set_sum(vm, empty_duration(vm), self, -1, args[0]))
SHORT_PRIMITIVE(duration_add, set_sum(vm, self, self, 1, args[0]))
SHORT_PRIMITIVE(duration_subtract, set_sum(vm, self, self, -1, args[0]))

static Value duration_as_string(Vm *vm, Value self, const Value *args, size_t count) {
    static const char letters[] = "YydHMS";
    static const struct {
        Unit unit;
        int width, decimals;
    } fields[] = {{YEARS, 1, 0}, {YEARS, 4, 0},   {DAYS, 2, 0},
                  {HOURS, 2, 0}, {MINUTES, 2, 0}, {SECONDS, 1, 6}};
    Bytes format =
        args[0] == VALUE_NIL ? bytes_of("%Y years %d days %H:%M:%S") : sequence_as_utf8(vm, args[0]);
    TextBuilder text = {.vm = vm};
    for (size_t i = 0; i < format.size && vm_spend(vm, 4); i++) {
        bool is_directive = format.data[i] == '%' && i + 1 < format.size;
        const char *letter = is_directive ? memchr(letters, format.data[i + 1], sizeof letters - 1) : NULL;
        if (!letter) {
            builder_add(&text, (Bytes){format.data + i, 1});
            continue;
        }
        size_t field = letter - letters;
        double part = part_of(self, fields[field].unit);
        /* Seconds print with six decimals, and must not round up to 60. */
        if (fields[field].unit == SECONDS) part = fmax(-59.999999, fmin(part, 59.999999));
        builder_format(&text, "%0*.*f", fields[field].width, fields[field].decimals, part == 0 ? 0 : part);
        i++;
    }
    return buffer_from(vm, builder_items(&text, FORM_UTF8));
}

static int duration_compare(Vm *vm, const void *left, const void *right) {
    const Duration *one = left, *other = right;
    int order = item_compare(one->seconds, other->seconds);
    return order ? order : item_compare(one->rest_nanoseconds, other->rest_nanoseconds);
}

static void duration_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    const Duration *duration = cell;
    if (duration->rest_nanoseconds != 0) msgpack_pack_array(packer, 2);
    msgpack_pack_double(packer, duration->seconds);
    if (duration->rest_nanoseconds != 0) msgpack_pack_int64(packer, duration->rest_nanoseconds);
}

static bool duration_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Duration *duration = cell;
    duration->rest_nanoseconds = 0;
    if (payload->type == MSGPACK_OBJECT_ARRAY && payload->via.array.size == 2) {
        const msgpack_object *rest = &payload->via.array.ptr[1];
        if (rest->type !=
            (rest->via.i64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER))
            return false;
        duration->rest_nanoseconds = rest->via.i64;
        payload = payload->via.array.ptr;
    }
    if (payload->type != MSGPACK_OBJECT_FLOAT64 || !isfinite(payload->via.f64)) return false;
    duration->seconds = payload->via.f64;
    return true;
}

static const CellType duration_type = {.tag = TAG_DURATION,
                                       .name = "Duration",
                                       .size = sizeof(Duration),
                                       .compare = duration_compare,
                                       .encode = duration_encode,
                                       .decode = duration_decode};

#define OF(seconds) "Duration fromNumber(" #seconds ") "

// clang-format off
static const Primitive durations[] = {
    MUTATING_ROW("fromNumber", duration_from_number, "seconds: number", "Sets its length; `Duration` gives a new one.",
                 "Duration clone fromNumber(60)", "Duration clone setMinutes(1)"),
    ROW("asNumber", duration_as_number, "", "Its length in seconds.", OF(90) "asNumber", "90"),
    ROW("totalSeconds", duration_as_number, "", "The same as `asNumber`.", OF(90) "totalSeconds", "90"),
    ROW("years", duration_years, "", "The whole years of 365 days.", OF(40000000) "years", "1"),
    ROW("days", duration_days, "", "The whole days beyond the years.", OF(90000) "days", "1"),
    ROW("hours", duration_hours, "", "The whole hours beyond the days.", OF(90000) "hours", "1"),
    ROW("minutes", duration_minutes, "", "The whole minutes beyond the hours.", OF(3725) "minutes", "2"),
    ROW("seconds", duration_seconds, "", "The seconds beyond the minutes.", OF(61.5) "seconds", "1.5"),
    MUTATING_ROW("setYears", duration_set_years, "years: number", "Sets that part.", OF(1) "setYears(1)", OF(31536001)),
    MUTATING_ROW("setDays", duration_set_days, "days: number", "Sets that part.", OF(1) "setDays(1)", OF(86401)),
    MUTATING_ROW("setHours", duration_set_hours, "hours: number", "Sets that part.", OF(1) "setHours(1)", OF(3601)),
    MUTATING_ROW("setMinutes", duration_set_minutes, "minutes: number", "Sets that part.", OF(61) "setMinutes(2)", OF(121)),
    MUTATING_ROW("setSeconds", duration_set_seconds, "seconds: number", "Sets that part.", OF(61) "setSeconds(5)", OF(65)),
    ROW("+", duration_plus, "other: duration", "The sum, as a new Duration.", OF(1) "+ " OF(2), OF(3)),
    ROW("-", duration_minus, "other: duration", "The difference, as a new Duration.", OF(3) "- " OF(2), OF(1)),
    MUTATING_ROW("+=", duration_add, "other: duration", "Lengthens it.", OF(1) "+=(" OF(2) ")", OF(3)),
    MUTATING_ROW("-=", duration_subtract, "other: duration", "Shortens it.", OF(3) "-=(" OF(2) ")", OF(1)),
    ROW("asString", duration_as_string, "format?: text", "Text with the parts in place of `%Y %d %H %M %S`.",
        OF(3725) "asString(\"%H:%M\")", "\"01:02\""),
    SOURCE_ROW("justSerialized",
               "method(stream,\n"
               "    rest := (self - Duration fromNumber(self asNumber)) asNumber\n"
               "    stream write(\"Duration clone fromNumber(\" .. self asNumber .. \")\" ..(\n"
               "        if(rest == 0, \"\", \" +=(Duration fromNumber(\" .. rest .. \"))\"))))", "stream",
               "Writes source for the duration to a stream.", "doString(" OF(5) "serialized)", OF(5)),
    SOURCE_ROW("print", "method(self asString print; self)", "", "Prints its `asString`, and gives it.", OF(5) "print", OF(5)),
};
// clang-format on

const Library duration_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DURATION, "duration", durations), {0}},
    .types = (const CellType *const[]){&duration_type, NULL},
};
