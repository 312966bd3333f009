/* No role below admin may drop the last reference to code, even by dropping what leads to it.
 *
 * A request searches what it drops (code_search.h), and is denied if that leads to code which Lobby does not
 * hold in some other way. But one reference may lead through the whole database, so the search has a bound. A
 * value that is too much for it is put aside in Scheduler's slot `unsearched`, where it keeps all that it
 * leads to. The service of this file searches it in steps, and lets it go. Any code that it finds stays in
 * `Collector retained`. */
#ifndef SERVER_ENGINE_OPS_DROPS_H
#define SERVER_ENGINE_OPS_DROPS_H

#include "server/engine/request.h"

/* Whether the request may drop these values, which `holder` has. If not, it faults. */
MUST_USE bool drops_are_allowed(Request *request, Value holder, const Value *values, size_t count);

/* Foresees a denial, with no fault. It looks only a short way, so false promises nothing. */
bool drop_would_be_denied(Vm *vm, Value holder, Value value);

/* The same as drops_are_allowed for all that the open transaction has taken out of instances, or has deleted
 * with them. A `delete` can reach other instances, and an `upsert` finds its own, so these are checked when
 * their work is done. */
MUST_USE bool drops_from_instances_are_allowed(Request *request);

#endif
