/* Rows of `history` and of a revert's report, for people. */
#ifndef CLIENTS_CLI_PRINT_CHANGES_H
#define CLIENTS_CLI_PRINT_CHANGES_H

#include "clients/cli/print/print.h"

/* One change as a new string, such as `price: 10 -> 0`. */
char *change_text_new(const SlotdbValue *change);

/* A table of a report's changes, conflicts or kept things, under a heading, if there are any. `count` is how
 * many there are in all. */
void print_report_rows(const char *heading, const SlotdbValue *rows, double count, uint32_t most);

#endif
