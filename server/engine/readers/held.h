/* Held snapshots: `snapshot` keeps the current commit readable for `txn`'s option `asOf`, until `release` or
 * the end of the connection. */
#ifndef SERVER_ENGINE_READERS_HELD_H
#define SERVER_ENGINE_READERS_HELD_H

#include "server/engine/request.h"
#include "store/snapshot.h"

/* Comes before snapshot_as_of, which may follow if this gives PROGRESS_DONE. Otherwise the request has
 * failed, or waits for a cluster's agreement and then starts again. */
Progress as_of_await_agreement(Request *request, const msgpack_object *as_of);

/* A snapshot of the moment that `asOf` names, for the caller to free. Fails into `request->error`. */
MUST_USE Status snapshot_as_of(Request *request, const msgpack_object *as_of, Snapshot **out);

/* Frees them all. A later `asOf` for one names the cause. */
void held_snapshots_lose_all(Engine *engine, const Error *cause);

#endif
