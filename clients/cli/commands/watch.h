/* For the commands that can watch what they show. */
#ifndef CLIENTS_CLI_COMMANDS_WATCH_H
#define CLIENTS_CLI_COMMANDS_WATCH_H

#include "clients/cli/cli.h"

/* Prints the op's result now and after each commit that changes it, until Ctrl-C. */
bool watch_op(Cli *cli, SlotdbValue op);

#endif
