/* Between wire values and the VM's (docs/reference/protocol.md, "Values"), in a request's open transaction.
 */
#ifndef SERVER_ENGINE_OPS_VALUES_H
#define SERVER_ENGINE_OPS_VALUES_H

#include "server/engine/request.h"

/* Gives VALUE_RAISED if the value cannot be taken, or if the request's role may not handle what it refers to.
 */
Value value_from_wire(Request *request, const msgpack_object *wire);

/* For a reference or an earlier op's result, which is only looked at or sent to; else VALUE_ABSENT. */
Value object_from_wire(Request *request, const msgpack_object *wire);

/* A step from `target`. The name of a slot comes as a Symbol, so that no text is made for it. */
Value step_from_wire(Request *request, Value target, const msgpack_object *wire);

/* Appends to the request's result. A failure shows in `result.failed` or as a fault of the VM, and fails the
 * request at its end. */
void pack_value(Request *request, Value value);
/* As pack_value, whatever the request's `refs` option says. */
void pack_copy(Request *request, Value value);
/* As pack_value, with a list or a map as a reference too. */
void pack_shallow(Request *request, Value value);
void pack_reference(Request *request, Value object);

/* The id under which the client gets the object, which the commit then stores. In a dry run, 0 for a new
 * one. */
Oid give_out(Request *request, Value object);

/* Whether pack_shallow gives a reference. */
bool value_is_given_by_reference(Value value);

/* The comparison of `check`: references by id, numbers by value, maps in any order. */
bool value_matches_wire(Request *request, Value value, const msgpack_object *wire);

void pack_text(Request *request, Bytes text);

#endif
