/* A commit record as rows of the `changes` feed (docs/reference/protocol.md). Rows come from the record
 * alone, never from today's objects, so they are the same whenever they are read. */
#ifndef SERVER_LIVE_FEED_H
#define SERVER_LIVE_FEED_H

#include "server/live/lens.h"

/* Adds the commit's rows to an array that is open in the request's result. It needs an open transaction for
 * scratch values, and fails into `request->error`. */
void feed_pack_commit(Request *request, const Commit *commit, OpenContainer *rows);

/* The same for just what the lens sees, with old values. The lens must have the state before the commit.
 * Gives the number of rows that were left out, as there were too many; if the lens roams, at least 1. */
uint64_t feed_pack_through(Request *request, const Commit *commit, Lens *lens, OpenContainer *rows);
/* Whether that would give any rows. The lens may have any state. */
bool lens_sees(Lens *lens, Request *request, const Commit *commit);

/* About how many rows the commit has, without decoding it: its new objects, written slots and edited entries.
 */
uint64_t feed_count_writes(const Commit *commit);

#endif
