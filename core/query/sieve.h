/* A Query taken apart, for a caller that goes through its rows over many transactions (core/each).
 *
 *     query_plan(vm, query)              // evaluates the operands, once, and chooses an index
 *     sieve_from_plan(vm, result)        // the sieve, which can be stored
 *     sieve_stretches(vm, result)        // where the candidates are
 *     sieve_sift(vm, sieve, candidates)  // for each batch; then sifted_rows and sieve_learn on its result
 *     sieve_kinds_agree(vm, sieve)       // at the end */
#ifndef CORE_QUERY_SIEVE_H
#define CORE_QUERY_SIEVE_H

#include "core/class/model.h"

typedef Tuple Sieve;

/* A range of keys of one Map, whose values are instances. */
typedef Tuple Stretch;

/* These two return as primitives do. The candidates need not be resolved. */
Value query_plan(Vm *vm, Value query);
Value sieve_sift(Vm *vm, const Sieve *sieve, const Tuple *candidates);

/* A search is ranked as a whole, so query_plan runs it to its end. This gives its rows, or else NULL. */
const Tuple *plan_chosen_rows(Vm *vm, const Tuple *plan);
Sieve *sieve_from_plan(Vm *vm, const Tuple *plan);
/* Together they hold every row that can match now. */
Tuple *sieve_stretches(Vm *vm, const Tuple *plan);
/* The candidates that passed, by their sort keys. Each key ends with the row's id. */
Map *sifted_rows(Vm *vm, const Tuple *sifted);
/* Keeps what the tests found out about the kinds of their slots. */
void sieve_learn(Vm *vm, Sieve *sieve, const Tuple *sifted);
/* False, having raised, if a range has met values, but none of its operand's kind. */
MUST_USE bool sieve_kinds_agree(Vm *vm, const Sieve *sieve);

/* Whether instances at this layout were among the query's rows when it was planned. */
bool sieve_covers(Vm *vm, const Sieve *sieve, const Layout *layout);
/* Whether it has an order, a limit or an offset. */
bool sieve_ranks(const Sieve *sieve);
/* With the rows before the offset. SIZE_MAX if there is none. */
size_t sieve_limit(const Sieve *sieve);
/* Once all are chosen: whether the first row that is left lies before the offset, which then counts it as
 * gone. */
bool sieve_take_offset(Vm *vm, Sieve *sieve);
/* No more rows than these can match now. Under rules it is 0, for unknown. */
size_t sieve_most_rows(Vm *vm, const Sieve *sieve);

Stretch *stretch_new(Vm *vm, Map *map, MapRange range, bool is_in_order);
Map *stretch_map(Vm *vm, const Stretch *stretch);
MapRange stretch_range(Vm *vm, const Stretch *stretch);
/* Whether its rows come in the query's order, ties aside. */
bool stretch_is_in_order(const Stretch *stretch);

#endif
