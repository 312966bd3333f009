/* `slotdb cluster`: shows the nodes, changes the members or the leader, and recovers from a lost majority. */
#include "clients/cli/print/print.h"

#include <inttypes.h>
#include <string.h>

static bool show_nodes(Cli *cli) {
    AUTO_RESULT SlotdbValue *nodes = NULL;
    if (!cli_call(cli, "cluster", SLOTDB_LIST(slotdb_text("status")), &nodes)) return false;
    if (cli->json) {
        print_json(nodes);
        return true;
    }
    print_rows(nodes, (const char *const[]){"node", "role", "votes", "commit", "lag", "damaged", "full",
                                            "version", "address", "peer", NULL});
    for (uint32_t i = 0; i < slotdb_count(nodes); i++) {
        AUTO_TEXT char *trouble = cell_new(slotdb_field(slotdb_item(nodes, i), "trouble"), NULL);
        if (trouble[0]) puts(trouble);
    }
    return true;
}

static bool is_set(const SlotdbValue *map, const char *key) {
    const SlotdbValue *flag = slotdb_field(map, key);
    return flag && flag->type == MSGPACK_OBJECT_BOOLEAN && flag->via.boolean;
}

static void explain_recovery(int64_t id, const SlotdbValue *recovery) {
    double agreed = number_field(recovery, "agreedCommit"), last = number_field(recovery, "lastCommit");
    AUTO_TEXT char *time = cell_new(slotdb_field(recovery, "lastTime"), NULL);
    printf("Node %" PRId64 " is now the only member. Its last commit is %.0f%s%s.\n", id, last,
           time[0] ? ", made at " : "", time);
    if (is_set(recovery, "wasDamaged"))
        puts("Its files were damaged, or may be an earlier copy, so writes that were answered after that may "
             "be missing.");
    else if (is_set(recovery, "wasLeader"))
        puts(
            "It was the last leader that it knew of, so no answered write is missing, unless the other nodes "
            "went on without it.");
    else
        puts("It was not the leader, so writes that were answered after that may be missing.");
    if (agreed < last)
        printf("The commits after %.0f are kept, though they may never have been answered.\n", agreed);
    const SlotdbValue *holders = slotdb_field(recovery, "oldDatabases");
    for (uint32_t i = 0; i < slotdb_count(holders); i++)
        printf("Node %" PRIu64 " has files named damaged-* or replaced-*, which may hold later commits. Keep "
               "them. To read them, copy them to an empty directory under the names data.mdb "
               "and log-*, and run `slotdb --data DIR dump --salvage` on that.\n",
               slotdb_item(holders, i)->via.u64);
    puts("Start the other nodes on empty directories, and add each with `slotdb cluster add`.");
}

static bool run_cluster(Cli *cli) {
    int count = cli->operand_count;
    const char *action = count > 0 ? cli->operands[0] : "status";
    if (strcmp(action, "status") == 0 && count <= 1) return show_nodes(cli);
    bool recovers = strcmp(action, "recover") == 0;
    if (!(strcmp(action, "add") == 0 && count == 3) &&
        !((strcmp(action, "remove") == 0 || recovers) && count == 2) &&
        !(strcmp(action, "transfer") == 0 && count <= 2))
        return cli_misuse(cli,
                          "write cluster status, add ID HOST:PORT, remove ID, transfer [ID] or recover ID");
    int64_t id = 0;
    if (count > 1 && (!read_integer(cli->operands[1], &id) || id <= 0))
        return cli_misuse(cli, "a node's id is a whole number from 1, not '%s'", cli->operands[1]);
    const SlotdbValue nil = {.type = MSGPACK_OBJECT_NIL};
    SlotdbValue node = id ? slotdb_int(id) : nil, address = count > 2 ? slotdb_text(cli->operands[2]) : nil;
    AUTO_RESULT SlotdbValue *result = NULL;
    if (!cli_call(cli, "cluster", SLOTDB_LIST(slotdb_text(action), node, address), &result)) return false;
    if (cli->json)
        print_json(result);
    else if (recovers)
        explain_recovery(id, result);
    return true;
}

const Command command_cluster = {
    .name = "cluster",
    .usage = "[status] | add ID HOST:PORT | remove ID | transfer [ID] | recover ID",
    .summary = "Show or change the nodes of a cluster",
    .description =
        "status shows each node's role, its lag in commits, whether it is damaged or its disk is full, and "
        "its version. Any node answers it, with or without a "
        "leader.\n\n"
        "add gives a vote to a node that is running with --node ID and with HOST:PORT as its own address in "
        "--cluster. It waits until that node has a copy of the database. remove takes a node out, running or "
        "not. transfer hands the leadership to that node, or to one that is up to date.\n\n"
        "recover is for when most nodes are lost for good. Send it to the node with the highest commit, and "
        "give that node's id. It makes that node the only member, and says which writes may be missing.",
    .example = "slotdb --connect db1:7568,db2:7568,db3:7568 cluster\nslotdb cluster add 4 db4:7569\n"
               "slotdb cluster transfer 2",
    .max_operands = 3,
    .run = run_cluster,
};
