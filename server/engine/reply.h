/* Packing the parts of a reply: a result's fields, an error, and what a script printed. */
#ifndef SERVER_ENGINE_REPLY_H
#define SERVER_ENGINE_REPLY_H

#include "server/engine/request.h"

#define PACKED_NIL ((Bytes){"\xc0", 1})

/* Adds a key to a map that is open in the result, and gives the packer for its value. */
msgpack_packer *result_field(Request *request, OpenContainer *map, const char *name);

/* Packs text that may hold a client's bytes, with "?" for each byte that is not UTF-8. */
void pack_mended_text(msgpack_packer *packer, Bytes text);

/* Packs a map of `code`, `message` and, where it applies, `leader`. It has room for `more_fields`, which the
 * caller packs. */
void pack_error(msgpack_packer *packer, const Engine *engine, Status status, Bytes message,
                size_t more_fields);

/* Replaces the result by the error. `task` is 0, or the id of the task as which the request has committed. */
void reply_pack_failure(Request *request, const Failure *failure, Oid task);

/* The same for why the request itself has failed, while its transaction is still open. Gives the code. */
Status reply_pack_own_failure(Request *request);

/* Whether the op failed on its way to a target, of which the role `call` may learn nothing. */
bool reply_hides_failure(const Request *request);

/* Sends what the request has printed so far, but for what an earlier run of it has sent. */
void reply_send_printed(Request *request);

/* An `output` notification to the request's session. */
void reply_send_output(Request *request, Bytes text);

#endif
