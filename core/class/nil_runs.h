/* A nil run records that a slot is nil in all instances of a class and its subclasses, up to some id. A query
 * that must learn which kinds of value a slot has (core/query/kinds.c) then scans those instances only once.
 * Runs are kept outside the heap, and forgetting one costs only time. */
#ifndef CORE_CLASS_NIL_RUNS_H
#define CORE_CLASS_NIL_RUNS_H

#include "core/class/model.h"

/* Whether a run may be used and extended now. It may not if the slot is kept outside the instances, or if the
 * open transaction has changed the class or an instance that has, or had, a value there. */
bool nil_run_is_usable(Vm *vm, const Class *class, const Symbol *slot);
/* The last id of the run, or 0. */
Oid nil_run_end(Vm *vm, const Class *class, const Symbol *slot);
void nil_run_extend(Vm *vm, const Class *class, const Symbol *slot, Oid end);
/* Before a commit: shortens the runs into which the transaction has put a value. */
void nil_runs_check_writes(Vm *vm);

#endif
