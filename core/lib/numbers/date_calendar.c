/* Dates by the calendar and the clocks of a named zone. */
#include "core/lib/rows.h"
#include "core/types/cron.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

#include <stdlib.h>

/* Within it, no sum of a part or of seconds overflows. */
enum { GREATEST_COUNT = 1000000000 };

static Value date_in_zone(Vm *vm, Value self, const Value *args, size_t count) {
    TimeZone zone = time_zone_named(vm, args[0]);
    if (!zone) return VALUE_RAISED;
    Date *date = date_sibling(vm, self);
    date->zone = zone;
    return date_set_instant(vm, date, date_nanoseconds(date));
}

static Value add_to_calendar(Vm *vm, Value self, int64_t months, int64_t days) {
    Date *date = date_sibling(vm, self);
    struct tm parts;
    if (!date_parts(vm, date, &parts)) return VALUE_RAISED;
    if (llabs(months) > GREATEST_COUNT || llabs(days) > GREATEST_COUNT) return date_out_of_range(vm);
    if (months == 0 && days == 0) return cell_value(date);
    parts.tm_mon += (int)months;
    parts_keep_in_month(&parts);
    return date_set_local(vm, date, timegm(&parts) + days * SECONDS_PER_DAY, date->nanoseconds, false);
}

SHORT_PRIMITIVE(date_add_days, add_to_calendar(vm, self, 0, fixnum_of(args[0])))
SHORT_PRIMITIVE(date_add_months, add_to_calendar(vm, self, fixnum_of(args[0]), 0))

static Value date_weekday(Vm *vm, Value self, const Value *args, size_t count) {
    struct tm parts;
    if (!date_parts(vm, value_cell(self), &parts)) return VALUE_RAISED;
    return value_fixnum(parts.tm_wday ? parts.tm_wday : 7);
}

static Value date_next_cron(Vm *vm, Value self, const Value *args, size_t count) {
    enum { WORK = 200 };
    Cron cron;
    Error error;
    if (cron_parse(sequence_as_utf8(vm, args[0]), &cron, &error)) return vm_raise(vm, "%s", error.message);
    Date *date = date_sibling(vm, self);
    if (!date_parts(vm, date, &(struct tm){0}) || !date_has_rules(vm, date) || !vm_spend(vm, WORK))
        return VALUE_RAISED;
    int64_t next = cron_next(&cron, date->zone, date->offset_seconds, date->seconds);
    return date_set_instant(vm, date, (__int128)next * NS_PER_SECOND);
}

#define SAMPLE "Date fromIso8601(\"2024-01-31T09:00Z\") "

// clang-format off
static const Primitive rows[] = {
    ROW("inZone", date_in_zone, "name: text", "A new Date for the same instant, in a named zone whose rules it then follows.",
        SAMPLE "inZone(\"Asia/Tokyo\") hour", "18"),
    ROW("addDays", date_add_days, "days: int", "A new Date at the same time of day, so many days later in its zone.",
        SAMPLE "addDays(1) day", "1"),
    ROW("addMonths", date_add_months, "months: int",
        "A new Date at the same time of day, so many months later. A day that the month lacks becomes its last.",
        SAMPLE "addMonths(1) day", "29"),
    ROW("nextCron", date_next_cron, "cron: text", "A new Date for the first later time that the cron text names, in its zone.",
        SAMPLE "nextCron(\"30 8 * * mon\") asIso8601", "\"2024-02-05T08:30:00Z\""),
    ROW("weekday", date_weekday, "", "The day of the week, from 1 for Monday to 7 for Sunday.", SAMPLE "weekday", "3"),
};
// clang-format on

const Library date_calendar_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(DATE, "date", rows), {0}},
};
