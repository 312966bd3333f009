#include "core/types/date.h"

#include <math.h>
#include <stdlib.h>

#include "core/heap/hooks.h"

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
