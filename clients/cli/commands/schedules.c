/* `slotdb schedules`: lists the schedules. */
#include "clients/cli/paged.h"
#include "clients/cli/print/print.h"

static const char *const columns[] = {"name", "cron",    "zone", "user",  "next",
                                      "last", "outcome", "task", "error", NULL};

static bool run_schedules(Cli *cli) {
    PagedRows paged = {0};
    SlotdbValue after = slotdb_nil(), *reply;
    bool ok;
    do {
        ok = cli_call(cli, "schedules",
                      SLOTDB_LIST(SLOTDB_MAP(FIELD("after", after), FIELD("limit", slotdb_int(1000)))),
                      &reply);
        if (ok) after = paged_rows_take(&paged, reply);
    } while (ok && after.type != MSGPACK_OBJECT_NIL);
    SlotdbValue all = slotdb_list(paged.rows.items, (uint32_t)paged.rows.count);
    if (ok && cli->json)
        print_json(&all);
    else if (ok && paged.rows.count > 0)
        print_rows(&all, columns);
    else if (ok)
        cli_note("no schedules");
    paged_rows_deinit(&paged);
    return ok;
}

const Command command_schedules = {
    .name = "schedules",
    .summary = "List the schedules, each with its next time and its last outcome",
    .description = "Times are in UTC. `task` is the last run, which `slotdb tasks` can show or retry.",
    .example = "slotdb schedules",
    .run = run_schedules,
};
