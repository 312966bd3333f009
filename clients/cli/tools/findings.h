/* Asks a server for the likely mistakes in source files. It parses them, and runs none of their code. */
#ifndef CLIENTS_CLI_TOOLS_FINDINGS_H
#define CLIENTS_CLI_TOOLS_FINDINGS_H

#include "clients/cli/scripts.h"

/* As cli_try. The first item of `*answer` is the list of findings. */
SlotdbStatus findings_request(Cli *cli, Scripts scripts, SlotdbValue **answer);

/* `prefix` comes after the place. */
void finding_print(FILE *out, const SlotdbValue *finding, const char *prefix);

/* Prints the findings of a file that was deployed, on standard error. They do not change the exit status. */
void warn_of_findings(Cli *cli, Script *script);

#endif
