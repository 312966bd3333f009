/* Requests that need a part of data.mdb which the kernel has not cached (docs/internals/cache.md).
 *
 * Reading that part would hold up the loop. So the request's VM faults, the request is undone, and it waits
 * while a thread reads the part. Then it runs again from its start. */
#ifndef SERVER_ENGINE_JOBS_DISK_WAITS_H
#define SERVER_ENGINE_JOBS_DISK_WAITS_H

#include "server/engine/request.h"

/* Call these around a read of the store for the VM. If the read would have waited for the disk, it has
 * failed, and the second call has faulted the VM and gives true. */
void disk_waits_begin_read(Engine *engine);
bool disk_waits_end_read(Engine *engine);

/* Whether such a read has failed in this run, which then counts for nothing, whatever it came to. */
static inline bool request_needs_disk(const Request *request) {
    return UNLIKELY(request->run.uncached.size > 0);
}

/* For such a request, once its handler has returned. Gives PROGRESS_WAITING, unless the request cannot wait.
 */
Progress request_wait_for_disk(Request *request);

#endif
