/* The limit on each user's stored keys (keys.h). No count is stored, since each keyed commit would then write
 * twice. A survey counts a user's live keys, in steps, when the user first sends a key and whenever the count
 * has reached the limit. In between, the count only rises. A user is refused only on the word of a survey. */
#ifndef SERVER_ENGINE_KEY_COUNTS_H
#define SERVER_ENGINE_KEY_COUNTS_H

#include "server/engine/request.h"

/* Before the ops of a request that will record a new key. False, with `request->error` set, if the user has
 * no room for it. */
MUST_USE bool key_counts_admit(Request *request);

#endif
