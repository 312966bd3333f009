#include "clients/cli/cli.h"

/* The list of commands, in the order that help shows them. */
/* clang-format off */
#define COMMANDS(row) \
    row(shell) \
    row(eval) \
    row(exec) \
    row(send) \
    row(lint) \
    row(test) \
    row(types) \
    row(inspect) \
    row(query) \
    row(watch) \
    row(history) \
    row(log) \
    row(revert) \
    row(stats) \
    row(tasks) \
    row(schedules) \
    row(advance) \
    row(census) \
    row(why) \
    row(upsert) \
    row(import) \
    row(export) \
    row(dump) \
    row(load) \
    row(backup) \
    row(restore) \
    row(check) \
    row(gc) \
    row(forget) \
    row(compact) \
    row(bench) \
    row(web) \
    row(gateway) \
    row(user) \
    row(token) \
    row(cluster) \
    row(help)
/* clang-format on */

#define DECLARE(name) extern const Command command_##name;
#define ADDRESS(name) &command_##name,

COMMANDS(DECLARE)

const Command *const commands[] = {COMMANDS(ADDRESS) NULL};
