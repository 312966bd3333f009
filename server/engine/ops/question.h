/* Reads the options of the `query` request (docs/reference/protocol.md). */
#ifndef SERVER_ENGINE_OPS_QUESTION_H
#define SERVER_ENGINE_OPS_QUESTION_H

#include "core/query/query.h"
#include "server/engine/request.h"

/* `options` may be NULL. Gives NULL once the request has failed, or the VM has faulted or raised. */
Question *question_from_wire(Request *request, const msgpack_object *options);

#endif
