/* `slotdb cluster`: shows the nodes, and changes the members or the leader. */
#include "clients/cli/print/print.h"

#include <string.h>

static bool show_nodes(Cli *cli) {
    AUTO_RESULT SlotdbValue *nodes = NULL;
    if (!cli_call(cli, "cluster", SLOTDB_LIST(slotdb_text("status")), &nodes)) return false;
    if (cli->json)
        print_json(nodes);
    else
        print_rows(nodes,
                   (const char *const[]){"node", "role", "votes", "commit", "lag", "address", "peer", NULL});
    return true;
}

static bool run_cluster(Cli *cli) {
    int count = cli->operand_count;
    const char *action = count > 0 ? cli->operands[0] : "status";
    if (strcmp(action, "status") == 0 && count <= 1) return show_nodes(cli);
    if (!(strcmp(action, "add") == 0 && count == 3) && !(strcmp(action, "remove") == 0 && count == 2) &&
        !(strcmp(action, "transfer") == 0 && count <= 2))
        return cli_misuse(cli, "write cluster status, add ID HOST:PORT, remove ID or transfer [ID]");
    int64_t id = 0;
    if (count > 1 && (!read_integer(cli->operands[1], &id) || id <= 0))
        return cli_misuse(cli, "a node's id is a whole number from 1, not '%s'", cli->operands[1]);
    const SlotdbValue nil = {.type = MSGPACK_OBJECT_NIL};
    SlotdbValue node = id ? slotdb_int(id) : nil, address = count > 2 ? slotdb_text(cli->operands[2]) : nil;
    if (!cli_call(cli, "cluster", SLOTDB_LIST(slotdb_text(action), node, address), NULL)) return false;
    if (cli->json) print_json(&nil);
    return true;
}

const Command command_cluster = {
    .name = "cluster",
    .usage = "[status] | add ID HOST:PORT | remove ID | transfer [ID]",
    .summary = "Show or change the nodes of a cluster",
    .description =
        "status shows each node's role, and its lag in commits. Any node answers it, with or without a "
        "leader.\n\n"
        "add gives a vote to a node that is running with --node ID and with HOST:PORT as its own address in "
        "--cluster. It waits until that node has a copy of the database. remove takes a node out, running or "
        "not. transfer hands the leadership to that node, or to one that is up to date.",
    .example = "slotdb --connect db1:7568,db2:7568,db3:7568 cluster\nslotdb cluster add 4 db4:7569\n"
               "slotdb cluster transfer 2",
    .max_operands = 3,
    .run = run_cluster,
};
