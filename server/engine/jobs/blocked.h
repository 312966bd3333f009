/* A request that needs an index which a large migration is still changing, or a large build still filling, is
 * undone, waits until the background pass is nearly through, and runs again. Its connection's later requests
 * wait behind it, but for those that use no VM. */
#ifndef SERVER_ENGINE_JOBS_BLOCKED_H
#define SERVER_ENGINE_JOBS_BLOCKED_H

#include "server/engine/request.h"

/* For a request that has failed. True if that was the reason, and it will be answered later. */
bool request_postpone(Request *request);

#endif
