/* Copying an open database into a new one. */
#ifndef STORE_COPY_H
#define STORE_COPY_H

#include "store/store.h"

/* Makes a stopped database of the last durable commit, without history. The system keys that start with
 * `left_out` are not copied, unless that is NULL. Fails as a StoreBuilder does. */
MUST_USE Status store_copy(Store *store, const StoreOptions *options, const char *left_out, Error *error);

#endif
