/* Fits the server into the memory that it may have. */
#ifndef SERVER_MEMORY_H
#define SERVER_MEMORY_H

#include "server/options.h"

/* Finds the limits of the process and of its cgroup, and lowers the defaults of --cache and --budget-memory
 * to fit them. Fails with ERR_BAD_REQUEST, and advice, if the flags that were given cannot fit.
 *
 * It also readies the process for the limit, so call it once, before any thread starts. For tests, the
 * variable SLOTDB_SYSTEM_ROOT names a directory that stands in for `/` in the search for the cgroup. */
MUST_USE Status memory_fit(Options *options, Error *error);

#endif
