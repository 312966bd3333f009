/* A moment of the past, as users type it. */
#ifndef CLIENTS_CLI_WHEN_H
#define CLIENTS_CLI_WHEN_H

#include "clients/cli/cli.h"

/* Reads the value of --`option`: a commit's number, a time in RFC 3339, `now`, or a time so long ago, such as
 * 10m, 2h or 3d. `*when` is a number or a date, which points into `room`. */
bool cli_when(Cli *cli, const char *option, const char *text, SlotdbRoom *room, SlotdbValue *when);

/* Reads only a length of time, such as 10m. */
bool read_seconds_ago(const char *text, int64_t *seconds);

/* A time without its offset could be local or UTC. */
bool time_has_offset(const char *text);

#endif
