/* How a client's request leaves the loop for a reader, and how it comes back.
 *
 * A request that has run long and has only read is undone, and waits while a reader runs it from its start.
 * Nothing has committed since it began, so the reader's snapshot is the state that it began in. If it writes
 * after all, it runs a third time, on the loop, and stays there. */
#ifndef SERVER_ENGINE_READERS_LONG_READS_H
#define SERVER_ENGINE_READERS_LONG_READS_H

#include "server/engine/request.h"

/* For a request whose handler has paused or failed. Gives PROGRESS_WAITING if the request has left for a
 * reader, PROGRESS_FAILED if that went wrong, and otherwise `progress`. */
Progress request_leave_if_long(Request *request, Progress progress);

/* From inside a primitive: if the request should leave, faults its VM, so that its handler returns. */
void request_unwind_if_long(Request *request);

/* For the handler of a `txn`: has a reader run the request on the snapshot that `as_of` names. */
Progress request_run_as_of(Request *request, const msgpack_object *as_of);

/* The same for a `txn` that has a draft (drafts.h) and needs no other moment. */
Progress request_run_in_draft(Request *request);

/* Installs the hook through which a scan of a large class leaves at once. */
void long_reads_install(Engine *engine);

#endif
