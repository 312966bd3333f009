/* What the role `call` may do to instances directly, by their classes' `allow` (docs/guides/end-users.md).
 *
 * These checks keep its ops to classes that have rules, and to slots that are not hidden. Which instances it
 * may see and write is checked far below, in core/class/rules.h. Each lets any other role pass at once, and
 * otherwise gives false with a `denied` fault. */
#ifndef SERVER_ENGINE_OPS_ROW_ACCESS_H
#define SERVER_ENGINE_OPS_ROW_ACCESS_H

#include "server/engine/request.h"

/* The role `call` hears this of whatever no rule opens to it, so that it learns nothing of the data. */
#define ROW_ACCESS_NO_RULE                                                                                   \
    "no rule lets this user do that to the target, or there is no such target; a class gives such rights "   \
    "with allow"

bool row_access_allows_slowly(Request *request, Value target);

/* Call this when an op's path has been followed. For an op that writes, it lifts the role's ban on writing.
 */
MUST_USE static inline bool row_access_allows(Request *request, Value target) {
    return LIKELY(request->login.role != ROLE_CALL) || row_access_allows_slowly(request, target);
}

/* Whether a path of the role `call` may take this step from an instance. No `send` may. It does not fault. */
bool row_access_opens_step(Request *request, Value target, const msgpack_object *step);

/* Whether the request's op is a `send` of `delete`, which the receiver's rules may let the role `call` do. */
bool row_access_opens_delete(Request *request, Value receiver, const Symbol *name);
/* The same for `explainDelete`. */
bool row_access_opens_explanation(Request *request, Value receiver, const Symbol *name);

/* Whether the receiver is a Query that this request has made, as an inverse does, of a class that the role
 * may read. */
bool row_access_opens_query(Request *request, Value receiver);

#endif
