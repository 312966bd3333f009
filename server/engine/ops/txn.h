/* `txn`: several ops and checks as one transaction. */
#ifndef SERVER_ENGINE_OPS_TXN_H
#define SERVER_ENGINE_OPS_TXN_H

#include "server/engine/request.h"

/* For a `txn` with a key that a reader has run: records `result` under the key, and answers with it. If
 * another request has used the key meanwhile, that one's outcome is the answer. */
Progress txn_conclude_read(Request *request, Bytes key, Bytes result);

#endif
