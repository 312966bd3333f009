/* A cluster that is recovered goes on from the last commit that it kept, so the later numbers come to mean
 * other commits. Each recovery therefore begins a *timeline*, and a reader of `changes` says which one its
 * commit is of. A database that was never recovered is on the timeline 0. */
#ifndef SERVER_ENGINE_TIMELINE_H
#define SERVER_ENGINE_TIMELINE_H

#include "store/store.h"

/* Makes the next commit the first of a timeline. The id is not 0, and is below 2^53. */
MUST_USE Status timeline_begin(Store *store, uint64_t id, Error *error);

MUST_USE Status timeline_current(Store *store, uint64_t *id, Error *error);

/* Fails with ERR_GAP unless this database has the commit that had this number on that timeline, or may yet
 * get it. */
MUST_USE Status timeline_check(Store *store, uint64_t id, uint64_t commit, Error *error);

#endif
