/* Reading a page that `inspect` gave. */
#ifndef CLIENTS_CLI_PRINT_SHOW_H
#define CLIENTS_CLI_PRINT_SHOW_H

#include "clients/cli/cli.h"

/* Whether its items are a map's [key, value] pairs. */
bool page_has_pairs(const SlotdbValue *page);

/* Such as "Map @17, 1,204 items". */
char *page_title_new(const SlotdbValue *page);

/* Prints a page of the object at `path` in full (inspect.c). `after` is the JSON of a cursor, or NULL. */
bool inspect_path(Cli *cli, const char *path, int64_t limit, const char *after, bool all_pages);

#endif
