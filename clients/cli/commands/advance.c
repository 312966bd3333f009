/* `slotdb advance`: moves a server's test clock. */
#include "clients/cli/import/cells.h"
#include "clients/cli/print/print.h"
#include "clients/cli/when.h"

#include <stdlib.h>
#include <string.h>

static bool read_amount(Cli *cli, const char *text, SlotdbRoom *room, SlotdbValue *amount) {
    int64_t seconds;
    RichDate date;
    char *rest;
    double number = strtod(text, &rest);
    if (*text && !*rest)
        *amount = slotdb_float(number);
    else if (!strstr(text, "ago") && read_seconds_ago(text, &seconds))
        *amount = slotdb_int(seconds);
    else if (time_has_offset(text) && cell_as_date(text, ORDER_UNKNOWN, &date))
        *amount = slotdb_date(room, date.unix_seconds, date.nanoseconds);
    else
        return cli_misuse(
            cli,
            "give seconds, a length of time such as 10m, 2h or 3d, or a time with its offset, such "
            "as 2040-01-31T14:00:00Z; not '%s'",
            text);
    return true;
}

static bool run_advance(Cli *cli) {
    SlotdbRoom room;
    SlotdbValue amount;
    AUTO_RESULT SlotdbValue *now = NULL;
    RichDate date;
    if (!read_amount(cli, cli->operands[0], &room, &amount) ||
        !cli_call(cli, "advance", SLOTDB_LIST(amount), &now))
        return false;
    if (cli->json)
        print_json(now);
    else if (rich_read_date(now, &date))
        puts(format_date(date).text);
    return true;
}

const Command command_advance = {
    .name = "advance",
    .usage = "AMOUNT",
    .summary = "Move the test clock, and run all that comes due",
    .description =
        "AMOUNT is seconds, a length of time such as 10m, 2h or 3d, or a time with its offset. It prints "
        "the new time. The server must have been started with --test-clock.",
    .example = "slotdb advance 3d\nslotdb --data trial --test-clock advance 2040-01-31T14:00:00Z",
    .min_operands = 1,
    .max_operands = 1,
    .run = run_advance,
};
