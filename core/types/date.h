/* Dates and durations, as other modules need them. A zeroed payload is 1970 in UTC, or no time at all. */
#ifndef CORE_TYPES_DATE_H
#define CORE_TYPES_DATE_H

#include <time.h>

#include "core/heap/object.h"
#include "core/types/time_zone.h"

enum { SECONDS_PER_DAY = 86400 };

typedef struct {
    Object object;
    int64_t seconds; /* since 1970, UTC */
    uint32_t nanoseconds;
    int32_t offset_seconds; /* of the zone that it is shown in, east of UTC: whole minutes, less than a day */
    bool daylight;          /* whether that offset includes summer time */
    TimeZone zone;          /* unless 0, the named zone that gives it those two whenever it moves */
} Date;

typedef struct {
    Object object;
    double seconds;           /* finite */
    int64_t rest_nanoseconds; /* what a long Duration has beyond the nanosecond nearest to `seconds` */
} Duration;

static inline Date *date_new(Vm *vm, int64_t seconds, uint32_t nanoseconds) {
    Date *date = object_new_tagged(vm, TAG_DATE, BUILTIN(vm, DATE));
    date->seconds = seconds;
    date->nanoseconds = nanoseconds;
    return date;
}

/* Sets a Duration, through the barrier, and gives it. */
Value duration_set_exactly(Vm *vm, Value self, __int128 nanoseconds);
Value duration_from_nanoseconds(Vm *vm, __int128 nanoseconds);
/* The nearest whole number of nanoseconds. False from 2^64 seconds on, and for NaN. */
MUST_USE bool seconds_as_nanoseconds(double seconds, __int128 *nanoseconds);
MUST_USE bool duration_nanoseconds(const Duration *duration, __int128 *nanoseconds);

static inline double nanoseconds_as_seconds(__int128 nanoseconds) {
    return (double)((long double)nanoseconds / NS_PER_SECOND);
}

/* Since 1970. */
static inline __int128 date_nanoseconds(const Date *date) {
    return (__int128)date->seconds * NS_PER_SECOND + date->nanoseconds;
}

/* Raises, and gives VALUE_RAISED. */
Value date_out_of_range(Vm *vm);
/* The calendar's view of the date in its zone. False, with an exception, past year 2 billion either way. */
MUST_USE bool date_parts(Vm *vm, const Date *date, struct tm *parts);
/* What a slot such as `now` is to fill in: the receiver or, if that is a proto, a clone of it. */
Date *date_to_fill(Vm *vm, Value receiver);
/* A copy of the Date, for a result. */
Date *date_sibling(Vm *vm, Value date);

/* The zone that a Sequence names. 0, with an exception, if there is none. */
TimeZone time_zone_named(Vm *vm, Value name);
/* False, with an exception, if the date was stored in a zone that this machine lacks. */
MUST_USE bool date_has_rules(Vm *vm, const Date *date);

/* These two move a Date, through the barrier, and give it or raise. */
Value date_set_instant(Vm *vm, Date *date, __int128 nanoseconds);
/* To when its zone's clocks show `local`, in seconds since 1970. Of a repeated time it takes the first,
 * unless it `keeps_offset` and the second has its present offset. */
Value date_set_local(Vm *vm, Date *date, int64_t local, uint32_t nanoseconds, bool keeps_offset);

/* Makes a day that the month lacks the month's last. */
void parts_keep_in_month(struct tm *parts);

#endif
