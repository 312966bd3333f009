/* The command line, and the help that describes it. */
#ifndef CLIENTS_CLI_ARGUMENTS_H
#define CLIENTS_CLI_ARGUMENTS_H

#include "clients/cli/cli.h"

/* Fills in `cli`, whose `operands` and `given` the caller frees. `command` stays NULL if none was named. */
bool arguments_parse(Cli *cli, int count, char **words);

const Command *command_named(const char *name);

/* Prints the help of a command, or with NULL that of the program. */
void print_help(const Command *command);

#endif
