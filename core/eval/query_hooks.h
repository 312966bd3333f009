/* What the slow paths of the language ask when they meet nil or an unbound slot. While a query runs Io code
 * for a row, the methods which that code calls included, those follow the rules of docs/guides/queries.md. At
 * any other time each function here says to go on as usual. */
#ifndef CORE_EVAL_QUERY_HOOKS_H
#define CORE_EVAL_QUERY_HOOKS_H

#include "core/eval/primitive.h"

bool query_reads_unbound_as_nil(Vm *vm);

/* The result of the running `<`, `<=`, `>` or `>=`, unless both sides are numbers; VALUE_ABSENT to go on. */
Value query_order(Vm *vm, Value left, Value right);

/* The running message cannot take nil as its receiver, or as that argument. True, having raised, if the nil
 * came from the row, and so only ends the test or term. */
MUST_USE bool query_stops_at_nil_receiver(Vm *vm);
MUST_USE bool query_stops_at_nil_argument(Vm *vm, size_t index);

#endif
