#ifndef CLIENTS_CLI_COMMANDS_DRY_RUN_H
#define CLIENTS_CLI_COMMANDS_DRY_RUN_H

#include "clients/cli/cli.h"

/* Prints the report of `exec` with `dryRun` in words. */
void print_dry_run(FILE *out, const SlotdbValue *report);
void print_refusals(FILE *out, const SlotdbValue *refusals);

#endif
