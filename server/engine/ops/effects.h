/* The role `call` cannot have a result without its effects. Otherwise a `login` that counts wrong tries could
 * be tried for ever: any way to undo the call, or to tell that it would have written, gives a free guess.
 *
 * So a call of a method that may write is `must_take_effect`. Such a call
 * - is refused before it runs where it could not commit or suspend, as on a follower;
 * - stays on the loop, and `cancel` does not stop it;
 * - commits even if its result is too large to send.
 *
 * A call can also be undone for a cause that lasts: a migration, a full database, or the user's limit of
 * tasks. That is a setback. While the cause lasts, the user's further calls of that name meet it before they
 * run. */
#ifndef SERVER_ENGINE_OPS_EFFECTS_H
#define SERVER_ENGINE_OPS_EFFECTS_H

#include "server/engine/request.h"
#include "server/engine/shares.h"

/* Whether the role `call` may send this `txn`. If not, `request->error` is set. */
MUST_USE bool effects_allow_txn(Request *request, bool is_dry);
/* The same, once a `send` has proved to be of an exposed method. */
MUST_USE bool effects_allow_exposed(Request *request);

/* Makes the request's `send` one that must take effect. False after a fault, or with `request->error` set. */
MUST_USE bool effects_promise(Request *request);

/* After the result of such a `send` has been packed. */
void effects_survive_result(Request *request);
/* Has the request, which goes on to commit, answer that its result was lost. */
void effects_lose_result(Request *request);

/* For a request that has failed, or is about to wait for a migration, while its transaction is open. */
void effects_note_failure(Request *request);

/* Forgets the setbacks whose cause has ended. No request may have the VM. */
void effects_review_setbacks(Engine *engine, Share *share);

#endif
