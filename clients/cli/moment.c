/* The moment that a command reads: the present, that of --as-of, or a snapshot for the length of a loop. */
#include "clients/cli/cli.h"
#include "clients/cli/when.h"

#include <string.h>

static bool reads_the_past(const Command *command) {
    static const char *const readers_of_the_past[] = {"shell",  "eval", "exec",   "inspect", "query",
                                                      "export", "dump", "backup", "web"};
    for (size_t i = 0; i < LENGTH_OF(readers_of_the_past); i++)
        if (strcmp(command->name, readers_of_the_past[i]) == 0) return true;
    return false;
}

bool cli_read_moment_options(Cli *cli) {
    const char *when = cli_option(cli, "as-of");
    cli->as_of = slotdb_nil();
    if (when && !reads_the_past(cli->command))
        return cli_misuse(cli, "%s cannot read the past, so --as-of is not for it", cli->command->name);
    return (!when || cli_when(cli, "as-of", when, &cli->as_of_room, &cli->as_of)) &&
           cli_number_option(cli, "read-budget-ms", 1, UINT32_MAX, &cli->read_budget_ms);
}

bool cli_hold_moment(Cli *cli) {
    if (!slotdb_is_nil(&cli->as_of) || cli->holds_snapshot) return true;
    AUTO_RESULT SlotdbValue *commit = NULL;
    if (!cli_call(cli, "snapshot", slotdb_nil(), &commit)) return false;
    cli->holds_snapshot = slotdb_read_int(commit, &cli->snapshot);
    return !slotdb_set_moment(cli->db, *commit) || cli_report(cli);
}

void cli_release_moment(Cli *cli) {
    if (!cli->holds_snapshot) return;
    cli->holds_snapshot = false;
    slotdb_set_moment(cli->db, slotdb_nil());
    /* This fails if the connection was lost meanwhile, and then the snapshot is gone already. */
    cli_try(cli, "release", SLOTDB_LIST(slotdb_int(cli->snapshot)), NULL);
}
