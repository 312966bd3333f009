/* Named time zones, from the system's tzdata.
 *
 * A zone is read once in a process and never changes or ends, so any thread may use any of these calls. Times
 * are seconds since 1970: an `instant` counts them in UTC, and a `local` time as the zone's clocks show them.
 */
#ifndef CORE_TYPES_TIME_ZONE_H
#define CORE_TYPES_TIME_ZONE_H

#include "core/base/bytes.h"
#include "core/base/status.h"

#include <stdbool.h>

/* 0 is no zone. The numbers differ from process to process, so what is stored is the name. */
typedef uint16_t TimeZone;

/* 0 unless tzdata lists exactly this name, and has its rules. */
TimeZone time_zone_find(Bytes name);
/* For a stored name, which is kept even if this machine's tzdata lacks it. 0 if it could be no zone's. */
TimeZone time_zone_keep(Bytes name);
/* The listed name that the user may have meant, or NULL. */
const char *time_zone_guess(Bytes name);

/* The calls above take this lock. Hold it across a fork, or the child may find it held by a thread that is
 * gone. */
void time_zones_lock(void);
void time_zones_unlock(void);

const char *time_zone_name(TimeZone zone);
/* Whether its rules are known, as the functions below require. */
bool time_zone_has_rules(TimeZone zone);

/* East of UTC, rounded to whole minutes. `is_daylight` may be NULL. */
int32_t time_zone_offset(TimeZone zone, int64_t instant, bool *is_daylight);

/* When the clocks show `local`. The two differ for a time that is repeated. A time that is skipped is read
 * with the offset from before the change, so it moves on by the length of the gap. */
typedef struct {
    int64_t first, last;
} Instants;
Instants time_zone_instants(TimeZone zone, int64_t local);

#endif
