/* A new, empty database in a temporary directory, with a private server. Whatever the command line says of
 * another database does not apply to it. One is open at a time. */
#ifndef CLIENTS_CLI_TOOLS_SCRATCH_H
#define CLIENTS_CLI_TOOLS_SCRATCH_H

#include "clients/cli/cli.h"

typedef struct {
    Cli cli; /* connected */
    char *directory, *data;
} Scratch;

/* scratch_close follows, whether or not this succeeds. */
bool scratch_open(Scratch *scratch, const Cli *owner, bool has_test_clock);
/* Stops the server and removes its files. */
bool scratch_close(Scratch *scratch);

#endif
