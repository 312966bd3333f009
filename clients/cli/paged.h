/* The rows of several pages, which come as `{rows, next}`. All zeros has none. */
#ifndef CLIENTS_CLI_PAGED_H
#define CLIENTS_CLI_PAGED_H

#include "clients/cli/cli.h"

typedef struct {
    ARRAY_OF(SlotdbValue *) pages;
    ARRAY_OF(SlotdbValue) rows; /* which point into the pages */
} PagedRows;

/* Takes over a reply, and gives its `next`. */
SlotdbValue paged_rows_take(PagedRows *paged, SlotdbValue *page);
void paged_rows_deinit(PagedRows *paged);

#endif
