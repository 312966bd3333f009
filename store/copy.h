/* Copying an open database into a new one. */
#ifndef STORE_COPY_H
#define STORE_COPY_H

#include "store/store.h"

/* How a copy's system space differs from its original's. All zeros changes nothing. */
typedef struct {
    const char *left_out; /* the keys that start with this are not copied */
    Bytes added_key, added_value;
} CopyChanges;

/* Makes a stopped database of the last durable commit, without history. Fails as a StoreBuilder does. */
MUST_USE Status store_copy(Store *store, const StoreOptions *options, CopyChanges changes, Error *error);

#endif
