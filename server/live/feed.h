/* A commit record as rows of the `changes` feed (docs/reference/protocol.md). Rows come from the record
 * alone, never from today's objects, so they are the same whenever they are read. */
#ifndef SERVER_LIVE_FEED_H
#define SERVER_LIVE_FEED_H

#include "server/engine/request.h"
#include "store/commit.h"

/* Adds the commit's rows to an array that is open in the request's result. It needs an open transaction for
 * scratch values, and fails into `request->error`. */
void feed_pack_commit(Request *request, const Commit *commit, OpenContainer *rows);

#endif
