#include "core/types/cron.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, LAST_DAY = 0, SUNDAY_AGAIN = 7, TEXT_MAX_BYTES = 512 };

#define BIT(value) (UINT64_C(1) << (value))

static const struct {
    const char *name;
    int least, most;
    const char *words; /* three letters for each value, from the least */
} fields[CRON_FIELDS] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"weekday", 0, SUNDAY_AGAIN, "sunmontuewedthufrisat"},
};

static const char *const shorthands[][2] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

/* ---- Reading ---- */

/* Takes a value off the front of the text. Gives -1 if the field has no such value. */
static long take_value(CronField field, char **text) {
    if (isdigit((unsigned char)**text)) {
        long value = strtol(*text, text, 10);
        return value >= fields[field].least && value <= fields[field].most ? value : -1;
    }
    for (const char *word = fields[field].words; *word; word += 3) {
        if (strncasecmp(*text, word, 3) != 0) continue;
        *text += 3;
        return fields[field].least + (word - fields[field].words) / 3;
    }
    return -1;
}

/* The values of one item of a list, such as 5, 1-5 or 0-30/10; 0 if it is malformed. */
static uint64_t read_item(CronField field, char *text) {
    if (field == CRON_DAY && strcasecmp(text, "L") == 0) return BIT(LAST_DAY);
    long first = fields[field].least, last = fields[field].most, step = 1;
    if (*text == '*') {
        text++;
    } else {
        first = take_value(field, &text);
        if (*text == '-') {
            text++;
            last = take_value(field, &text);
        } else if (*text != '/') {
            last = first;
        }
    }
    if (*text == '/' && isdigit((unsigned char)text[1])) step = strtol(text + 1, &text, 10);
    if (field == CRON_WEEKDAY && last == 0 && first > 0) last = SUNDAY_AGAIN; /* as in sat-sun */
    if (*text || first < 0 || step < 1 || step > fields[field].most) return 0;
    uint64_t values = 0;
    for (long value = first; value <= last; value += step)
        values |= BIT(field == CRON_WEEKDAY ? value % SUNDAY_AGAIN : value);
    return values;
}

static Status read_field(CronField field, char *text, Cron *cron, Error *error) {
    for (char *item; (item = strsep(&text, ",")) != NULL;) {
        uint64_t values = read_item(field, item);
        if (!values)
            return error_set(
                error, ERR_EXCEPTION,
                "cron's %s takes *, values from %d to %d, rising ranges, and steps within that; not "
                "'%.40s'",
                fields[field].name, fields[field].least, fields[field].most, item);
        cron->fields[field] |= values;
    }
    return STATUS_OK;
}

static bool has_a_day(const Cron *cron) {
    static const int longest[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if ((cron->fields[CRON_MONTH] & BIT(month)) &&
            (cron->fields[CRON_DAY] & (BIT(longest[month] + 1) - 1)))
            return true;
    return cron->takes_either_day;
}

Status cron_parse(Bytes text, Cron *cron, Error *error) {
    char line[TEXT_MAX_BYTES], *words[CRON_FIELDS], *rest;
    if (text.size >= sizeof line || (text.size > 0 && memchr(text.data, '\0', text.size)))
        return error_set(error, ERR_EXCEPTION, "a cron text has under %d bytes, and no NUL", TEXT_MAX_BYTES);
    (void)snprintf(line, sizeof line, "%.*s", (int)text.size, text.data);
    size_t count = 0;
    for (char *word = strtok_r(line, " \t\r\n", &rest); word; word = strtok_r(NULL, " \t\r\n", &rest))
        if (count++ < CRON_FIELDS) words[count - 1] = word;
    for (size_t i = 0; count == 1 && i < COUNT_OF(shorthands); i++)
        if (strcasecmp(words[0], shorthands[i][0]) == 0)
            return cron_parse(bytes_of(shorthands[i][1]), cron, error);
    if (count == 1 && *words[0] == '@')
        return error_set(error, ERR_EXCEPTION,
                         "cron's shorthands are @hourly, @daily, @weekly, @monthly and @yearly, not '%.40s'",
                         words[0]);
    if (count != CRON_FIELDS)
        return error_set(error, ERR_EXCEPTION,
                         "a cron text has five fields (minute, hour, day, month and weekday), not %zu",
                         count);
    *cron = (Cron){.takes_either_day = *words[CRON_DAY] != '*' && *words[CRON_WEEKDAY] != '*'};
    for (CronField field = 0; field < CRON_FIELDS; field++)
        if (read_field(field, words[field], cron, error)) return error->status;
    return has_a_day(cron)
               ? STATUS_OK
               : error_set(error, ERR_EXCEPTION, "none of this cron text's months has such a day");
}

/* ---- Finding the next time ---- */

static bool has(const Cron *cron, CronField field, int value) {
    return cron->fields[field] & BIT(value);
}

static bool has_date(const Cron *cron, int64_t local, const struct tm *parts) {
    if (!has(cron, CRON_MONTH, parts->tm_mon + 1)) return false;
    struct tm tomorrow;
    bool has_day =
        has(cron, CRON_DAY, parts->tm_mday) ||
        (has(cron, CRON_DAY, LAST_DAY) && gmtime_r(&(time_t){local + DAY}, &tomorrow)->tm_mday == 1);
    bool has_weekday = has(cron, CRON_WEEKDAY, parts->tm_wday);
    return cron->takes_either_day ? has_day || has_weekday : has_day && has_weekday;
}

/* The first local time after this one that the cron names. The rarest, 29 February on one weekday, is up to
 * 40 years away. */
static int64_t next_local(const Cron *cron, int64_t local) {
    for (int64_t unit = MINUTE;;) {
        local += unit - (local % unit + unit) % unit;
        struct tm parts;
        gmtime_r(&(time_t){local}, &parts);
        if (!has_date(cron, local, &parts))
            unit = DAY;
        else if (!has(cron, CRON_HOUR, parts.tm_hour))
            unit = HOUR;
        else if (!has(cron, CRON_MINUTE, parts.tm_min))
            unit = MINUTE;
        else
            return local;
    }
}

/* The least or the greatest offset within a day of the instant. */
static int32_t offset_near(TimeZone zone, int64_t instant, bool is_greatest) {
    int32_t before = time_zone_offset(zone, instant - DAY, NULL),
            after = time_zone_offset(zone, instant + DAY, NULL);
    return (before > after) == is_greatest ? before : after;
}

/* Around a change of the clocks, local times do not come in the order of their instants. So the search begins
 * at the earliest local time that could follow `after`, and goes on until none could precede the best. */
int64_t cron_next(const Cron *cron, TimeZone zone, int32_t offset_seconds, int64_t after) {
    if (!zone) return next_local(cron, after + offset_seconds) - offset_seconds;
    bool is_hourly = cron->fields[CRON_HOUR] == BIT(24) - 1;
    int64_t best = INT64_MAX, last_local = INT64_MAX;
    for (int64_t local = after + offset_near(zone, after, false); local < last_local;) {
        local = next_local(cron, local);
        Instants instants = time_zone_instants(zone, local);
        int64_t instant = instants.first <= after && is_hourly ? instants.last : instants.first;
        if (instant <= after || instant >= best) continue;
        best = instant;
        last_local = best + offset_near(zone, best, true);
    }
    return best;
}
