/* References on the wire. Ids count up, so the role `call` cannot use one as it is: its references are signed
 * for its user (server/engine/secret.h), and it can name only the objects that it was given. */
#ifndef SERVER_ENGINE_OPS_REFERENCES_H
#define SERVER_ENGINE_OPS_REFERENCES_H

#include "server/engine/request.h"

/* Packs the form that the request's role gets. `type` is the ext type for the roles that get a plain id.
 * Without a secret to sign with, this faults. */
void reference_pack(Request *request, int8_t type, Oid oid);

/* Whether reference_pack would not fault. */
bool reference_can_be_packed(const Request *request);

/* False if `wire` is no reference. For one that the request's user may not use, this also faults. */
bool reference_read(Request *request, const msgpack_object *wire, Oid *oid);

#endif
