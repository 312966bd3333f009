/* `txn`: several ops and checks as one transaction. */
#ifndef SERVER_ENGINE_OPS_TXN_H
#define SERVER_ENGINE_OPS_TXN_H

#include "server/engine/request.h"

/* For a `txn` with a key that a reader has run: records `result` under the key, and answers with it. If
 * another request has used the key meanwhile, that one's outcome is the answer. */
Progress txn_conclude_read(Request *request, Bytes key, Bytes result);

/* For a user below admin, once the method of a `send` is known. If that is all of a `txn` with a key, the key
 * must fit the user's limit, and otherwise this fails the request. A call that can only read records no key.
 */
MUST_USE bool txn_admit_key_of_send(Request *request, bool is_reader);

/* On a reader, once a draft's `txn` has its outcome: whether another may follow. A last op that only reads is
 * left out of the draft, and so it may have found nothing. */
bool txn_draft_can_go_on(Request *request, bool has_succeeded);

#endif
