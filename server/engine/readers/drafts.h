/* Drafts: dry runs that go on from one `txn` to the next, so that a client can try each op of a long
 * transaction without sending the earlier ones again. A draft is a reader of its own, whose transaction stays
 * open on one snapshot between its jobs.
 *
 * A draft only saves time. The server may drop one at any moment, and its client then sends all the ops. */
#ifndef SERVER_ENGINE_READERS_DRAFTS_H
#define SERVER_ENGINE_READERS_DRAFTS_H

#include "server/engine/readers/readers.h"

/* Begins the session's draft of this name, which takes over `snapshot`, or with NULL is of the present.
 * Gives it to `job`. Fails into `request->error`. */
MUST_USE Status draft_begin(Request *request, uint64_t name, Snapshot *snapshot, ReadJob *job);

/* The same for a draft that has begun. Fails with ERR_GAP if it is gone. */
MUST_USE Status draft_continue(Request *request, uint64_t name, ReadJob *job);

/* Takes the draft back from a job that is done, or could not be submitted. */
void draft_take_back(Engine *engine, ReadJob *job);

/* Drops the session's draft of this name, if there is one. */
void draft_drop(Request *request, uint64_t name);

/* One that has a job goes when that is done. */
void drafts_drop_all(Engine *engine);

#endif
