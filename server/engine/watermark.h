/* The watermark divides the code that an older version stored from the code that was written for today's
 * rules. It is the next id as of the upgrade, or 0 if nothing awaits review.
 *
 * It is an entry of the system space, so it travels with backups, dumps and a cluster's copies. A database
 * without the entry is all old. The entry never makes a commit of its own: it joins the next one, so commit
 * numbers stay as they are, and reading an old database does not change it. */
#ifndef SERVER_ENGINE_WATERMARK_H
#define SERVER_ENGINE_WATERMARK_H

#include "core/base/status.h"

#include <stdbool.h>

#define WATERMARK_KEY "upgrade"

typedef struct Engine Engine;

/* All zeros after opening or recovering. */
typedef struct {
    bool is_stored;  /* the entry is known to be up to date */
    bool is_cleared; /* it is 0, whatever the entry says */
} Watermark;

Oid watermark_get(Engine *engine);

/* Makes it 0 now, and in the store with the next commit. */
void watermark_clear(Engine *engine);

/* Commits a watermark of 0, unless the store has that already. */
MUST_USE Status watermark_commit_cleared(Engine *engine, Error *error);

/* For engine_commit: adds the entry to a commit that has others, if the store's is missing or out of date. */
MUST_USE Status watermark_join_commit(Engine *engine, Error *error);

#endif
