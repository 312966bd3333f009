/* Reading Io source from files. */
#ifndef CLIENTS_CLI_SCRIPTS_H
#define CLIENTS_CLI_SCRIPTS_H

#include "clients/cli/print/report.h"

typedef struct {
    Script *items;
    size_t count;
} Scripts;

/* Reads a file, or with "-" standard input, into a new string. */
char *script_text_new(const char *path, size_t *size);

/* Drops a byte order mark, and checks that the rest is text. */
bool tidy_script(Script *script, const char *name);

/* Does both for each of the command's operands. The results are allocated in `zone`. */
bool scripts_read(const Cli *cli, msgpack_zone *zone, Scripts *scripts);

#endif
