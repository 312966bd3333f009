/* A request that needs an index which a large migration is still changing, or a large build still filling, is
 * undone, waits until the background pass is nearly through, and runs again. Its session's later requests
 * wait behind it, but for the out-of-band ones.
 *
 * A deletion that a full database refuses runs again too, at once, and without keeping the updates that its
 * queries make to the instances that stay. */
#ifndef SERVER_ENGINE_JOBS_BLOCKED_H
#define SERVER_ENGINE_JOBS_BLOCKED_H

#include "server/engine/request.h"

/* For a request that has failed: PROGRESS_WAITING if that was the reason, and otherwise PROGRESS_FAILED. */
Progress request_block_if_migrating(Request *request);

/* For a handler to return: the request of a session runs again once the class is no longer behind. */
Progress request_wait_for_migration(Request *request, Oid class);

/* The background pass cannot go on, perhaps ever: fails the requests that wait for it. */
void blocked_requests_refuse(Engine *engine, const Error *cause);

#endif
