/* Ops: the requests that work on objects, alone or inside a `txn`, a `check` or a `watch`.
 *
 * Any step of a path may turn into Io code (a virtual slot, a migration) that is paused at the end of a
 * slice. op_advance is the one state machine for that, so an op itself is a plain function or two. */
#ifndef SERVER_ENGINE_OPS_OP_H
#define SERVER_ENGINE_OPS_OP_H

#include "server/engine/params.h"
#include "server/engine/service.h"

/* Each may fail with vm_raise, vm_fault or request_fail. */
struct OpHandler {
    bool has_target; /* the first param is one, and `start` gets what it leads to */
    /* Returns as a primitive does: a value, VALUE_RAISED, or what vm_send and the like gave. */
    Value (*start)(Request *request, Value target, msgpack_object_array params);
    /* Packs the result from what `start` came to; NULL packs that with pack_value. It runs no Io. */
    void (*pack)(Request *request, Value result, msgpack_object_array params);
    /* What later ops of a `txn` see as its result; NULL for what `start` came to. It runs no Io. */
    Value (*as_value)(Vm *vm, Value result);
};

/* The handler of the request's op. */
const OpHandler *op_handler(const Request *request);

/* Makes `[method, param, ...]` the request's op, if it may be. `reader` is NULL, or names what holds the op,
 * such as "a check", and then the op may only read. */
MUST_USE bool op_parse(Request *request, const msgpack_object *op, const char *reader);

/* Runs the request's op in its open transaction. After PROGRESS_DONE its result is `request->op.target`. */
Progress op_advance(Request *request);

/* Packs the result of the op that is done. */
MUST_USE bool op_pack(Request *request);

/* A `pack` for a result that is a report and no stored value, so that the option `refs` does not apply. */
void op_pack_copy(Request *request, Value result, msgpack_object_array params);

/* Whether an op that only read has failed with `not_found`. If so, the transaction can go on. */
bool op_found_nothing(Request *request);

/* Lets the running op write, and store what it gives out, where only its caller's role forbade that. */
void op_allow_writes(Request *request);

/* Bans both for the rest of the op. `message` must be a constant. */
void op_forbid_writes(Request *request, const char *message);

/* The handler of an op that is a request of its own. */
Progress handle_op(Request *request);
/* The same, for one whose reply need not wait for commits that it did not read (settled.h). */
Progress handle_get(Request *request);

#endif
