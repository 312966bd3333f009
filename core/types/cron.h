/* The five fields of a crontab line, and the times that they name. docs/guides/calendars.md has the syntax.
 */
#ifndef CORE_TYPES_CRON_H
#define CORE_TYPES_CRON_H

#include "core/types/time_zone.h"

typedef enum { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELDS } CronField;

typedef struct {
    uint64_t fields[CRON_FIELDS]; /* a bit for each value; the day 0 is a month's last, and Sunday is 0 */
    bool takes_either_day;        /* both the day and the weekday are given, and one match is enough */
} Cron;

/* Fails with ERR_EXCEPTION, also for a day that never comes. */
MUST_USE Status cron_parse(Bytes text, Cron *cron, Error *error);

/* The first instant after `after` that it names, in the zone or, if that is 0, at the fixed offset. */
int64_t cron_next(const Cron *cron, TimeZone zone, int32_t offset_seconds, int64_t after);

#endif
