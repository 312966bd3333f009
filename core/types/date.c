#include "core/types/date.h"

#include <math.h>
#include <stdlib.h>

#include "core/heap/hooks.h"
#include "core/types/sequence_items.h"

enum { GREATEST_YEAR = 2000000000 };

bool seconds_as_nanoseconds(double seconds, __int128 *nanoseconds) {
    if (!(fabs(seconds) < 0x1p64)) return false;
    /* A double near today's date is exact to about a microsecond: the digits beyond that are noise. */
    double whole = trunc(seconds), microseconds = round((seconds - whole) * 1e6);
    int64_t fraction = whole + microseconds / 1e6 == seconds ? (int64_t)microseconds * 1000
                                                             : llround((seconds - whole) * 1e9);
    *nanoseconds = (__int128)whole * NS_PER_SECOND + fraction;
    return true;
}

bool duration_nanoseconds(const Duration *duration, __int128 *nanoseconds) {
    if (!seconds_as_nanoseconds(duration->seconds, nanoseconds)) return false;
    *nanoseconds += duration->rest_nanoseconds;
    return true;
}

Value duration_set_exactly(Vm *vm, Value self, __int128 nanoseconds) {
    Duration *duration = value_cell(self);
    __int128 nearest;
    vm_write(vm, duration);
    duration->seconds = nanoseconds_as_seconds(nanoseconds);
    duration->rest_nanoseconds =
        seconds_as_nanoseconds(duration->seconds, &nearest) ? (int64_t)(nanoseconds - nearest) : 0;
    return self;
}

Value duration_from_nanoseconds(Vm *vm, __int128 nanoseconds) {
    return duration_set_exactly(vm, cell_value(object_new_tagged(vm, TAG_DURATION, BUILTIN(vm, DURATION))),
                                nanoseconds);
}

Value date_out_of_range(Vm *vm) {
    return vm_raise(vm, "the date is out of range");
}

bool date_parts(Vm *vm, const Date *date, struct tm *parts) {
    time_t local;
    if (__builtin_add_overflow(date->seconds, date->offset_seconds, &local) || !gmtime_r(&local, parts) ||
        llabs(parts->tm_year) > GREATEST_YEAR) {
        date_out_of_range(vm);
        return false;
    }
    parts->tm_gmtoff = date->offset_seconds;
    return true;
}

Date *date_to_fill(Vm *vm, Value receiver) {
    Object *object = value_cell(receiver);
    if ((object->cell.flags & CELL_BUILTIN) || object_get(vm, object, SYMBOL(vm, type)) != VALUE_ABSENT)
        return value_cell(object_clone(vm, receiver));
    return value_cell(receiver);
}

/* The copy inherits from the original's proto: inheriting from the original would keep that stored for as
 * long as the copy. */
Date *date_sibling(Vm *vm, Value date) {
    const Date *original = value_cell(date);
    bool inherits = value_proto_count(vm, date) == 0 || (original->object.cell.flags & CELL_BUILTIN);
    Date *copy = object_new_tagged(vm, TAG_DATE, inherits ? date : value_proto_at(vm, date, 0));
    memcpy(&copy->seconds, &original->seconds, sizeof(Date) - sizeof(Object));
    return copy;
}

TimeZone time_zone_named(Vm *vm, Value name) {
    enum { SHOWN_BYTES = 64 };
    Bytes text = sequence_as_utf8(vm, name);
    TimeZone zone = time_zone_find(text);
    if (zone) return zone;
    const char *guess = time_zone_guess(text);
    vm_raise(vm, "the system's tzdata has no time zone '%.*s'; %s%s",
             (int)(text.size < SHOWN_BYTES ? text.size : SHOWN_BYTES), text.data,
             guess ? "try " : "a name looks like Europe/Paris", guess ? guess : "");
    return 0;
}

bool date_has_rules(Vm *vm, const Date *date) {
    if (!date->zone || time_zone_has_rules(date->zone)) return true;
    vm_raise(vm, "this Date is in the zone %s, which the system's tzdata lacks", time_zone_name(date->zone));
    return false;
}

Value date_set_instant(Vm *vm, Date *date, __int128 nanoseconds) {
    __int128 seconds = nanoseconds / NS_PER_SECOND - (nanoseconds % NS_PER_SECOND < 0);
    if (seconds < INT64_MIN || seconds > INT64_MAX) return date_out_of_range(vm);
    if (!date_has_rules(vm, date)) return VALUE_RAISED;
    vm_write(vm, date);
    date->seconds = (int64_t)seconds;
    date->nanoseconds = (uint32_t)(nanoseconds - seconds * NS_PER_SECOND);
    if (date->zone) date->offset_seconds = time_zone_offset(date->zone, date->seconds, &date->daylight);
    return cell_value(date);
}

Value date_set_local(Vm *vm, Date *date, int64_t local, uint32_t nanoseconds, bool keeps_offset) {
    if (!date_has_rules(vm, date)) return VALUE_RAISED;
    int64_t instant = local - date->offset_seconds;
    if (date->zone) {
        Instants instants = time_zone_instants(date->zone, local);
        if (!keeps_offset || instant != instants.last) instant = instants.first;
    }
    return date_set_instant(vm, date, (__int128)instant * NS_PER_SECOND + nanoseconds);
}

void parts_keep_in_month(struct tm *parts) {
    struct tm last = {.tm_year = parts->tm_year, .tm_mon = parts->tm_mon + 1, .tm_mday = 0};
    timegm(&last);
    if (parts->tm_mday > last.tm_mday) parts->tm_mday = last.tm_mday;
}
