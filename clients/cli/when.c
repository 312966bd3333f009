#include "clients/cli/when.h"

#include "clients/cli/import/cells.h"

#include <string.h>
#include <time.h>

bool read_seconds_ago(const char *text, int64_t *seconds) {
    static const char units[] = "smhdw";
    static const int64_t unit_seconds[] = {1, 60, 3600, 86400, 604800};
    enum { DIGITS_MAX = 9 };
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    *seconds = 0;
    if (digits == 0 || digits > DIGITS_MAX || !unit) return strcmp(text, "now") == 0;
    *seconds = strtoll(text, NULL, 10) * unit_seconds[unit - units];
    return text[digits + 1] == '\0' || strcmp(text + digits + 1, " ago") == 0;
}

bool time_has_offset(const char *text) {
    const char *time = strchr(text, ':');
    return time && strpbrk(time, "Z+-U");
}

bool cli_when(Cli *cli, const char *option, const char *text, SlotdbRoom *room, SlotdbValue *when) {
    int64_t number;
    RichDate date;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (read_integer(text, &number) && number >= 0)
        *when = slotdb_int(number);
    else if (read_seconds_ago(text, &number))
        *when = slotdb_date(room, now.tv_sec - number, (uint32_t)now.tv_nsec);
    else if (!cell_as_date(text, ORDER_UNKNOWN, &date))
        return cli_misuse(
            cli,
            "--%s takes a commit's number, a time such as 2030-01-31T14:00:00Z, or how long ago, "
            "such as 10m, 2h or 3d; not '%s'",
            option, text);
    else if (!time_has_offset(text))
        return cli_misuse(cli,
                          "--%s needs a time of day with its offset, as in 2030-01-31T14:00:00Z or "
                          "2030-01-31T14:00:00+01:00; '%s' could be in any zone",
                          option, text);
    else
        *when = slotdb_date(room, date.unix_seconds, date.nanoseconds);
    return true;
}
