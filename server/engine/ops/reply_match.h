/* `check` for an op such as `inspect`, whose reply is made while it is packed and is no value of the VM. */
#ifndef SERVER_ENGINE_OPS_REPLY_MATCH_H
#define SERVER_ENGINE_OPS_REPLY_MATCH_H

#include "server/engine/request.h"

/* Whether the op that has just run would answer `expected`, by the rules of value_matches_wire. Fields of the
 * reply itself that `expected` leaves out are not compared. False too if the request has failed. */
bool reply_matches_wire(Request *request, const msgpack_object *expected);

#endif
