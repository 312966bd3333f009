/* Failures of source, shown with the line that failed. */
#ifndef CLIENTS_CLI_PRINT_REPORT_H
#define CLIENTS_CLI_PRINT_REPORT_H

#include "clients/cli/cli.h"

typedef struct {
    const char *label; /* as it was sent; NULL for `eval`, whose source the server labels */
    const char *text;
    size_t size;
} Script;

/* Like cli_report, with a caret under the innermost place that lies in one of `scripts`. Returns false. */
bool report_failure(Cli *cli, const Script *scripts, size_t script_count);

/* Ends the line that a script's output left open. */
void end_output_line(Cli *cli);

#endif
