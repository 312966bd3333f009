/* What roles below admin may do to objects (docs/guides/security.md). The table of requests says which
 * requests a role may send at all; these checks keep the ones that it may send away from code. Each gives
 * false with a `denied` fault, and lets an admin pass at once. */
#ifndef SERVER_ENGINE_OPS_ACCESS_H
#define SERVER_ENGINE_OPS_ACCESS_H

#include "server/engine/request.h"

/* The role `call` hears this of every target that it cannot call, so that it learns nothing of the data. */
#define ACCESS_NO_SUCH_METHOD "the target has no such method that is exposed to this user"
/* What the role `call` is told of a target, the same whether it is missing or closed. */
const char *access_refusal(const Request *request);

/* A value on its way in. */
MUST_USE bool access_allows_value(Request *request, Value value);

/* `set` and `remove`. */
MUST_USE bool access_allows_write(Request *request, Value target, Value step);

/* The same questions with no fault, for `inspect`. They do not search what a write would drop (drops.h). */
bool access_may_change(Request *request, Value target);
bool access_may_write_slot(Request *request, Value target, Symbol *name);

/* `new`; `slots` is a Map or nil. */
MUST_USE bool access_allows_new(Request *request, Value proto, Value slots);

/* The next step of a target's path, for the role `call`: a slot of Lobby at first, and then an entry of a
 * collection. */
MUST_USE bool access_allows_step(Request *request);

/* `send`, before its arguments are read. For an exposed method it lifts the role's ban on writing or, for a
 * reader, imposes one. It may also fail with `request->error`. */
MUST_USE bool access_allows_call(Request *request, Value receiver, Symbol *name);

/* The same `send`, with its arguments. */
MUST_USE bool access_allows_send(Request *request, Value receiver, Symbol *name, const Value *args,
                                 size_t count);

#endif
