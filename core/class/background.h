/* The work that a definition leaves for later: updating the instances that nobody touches, and building
 * indexes. What remains to be done is part of the stored state, so it goes on after a restart.
 *
 *     if (classes_have_work(vm)) {
 *         vm_begin(vm, false);
 *         ...run classes_work(vm, slice_ns), and commit; or call classes_work_failed and roll back. */
#ifndef CORE_CLASS_BACKGROUND_H
#define CORE_CLASS_BACKGROUND_H

#include "core/class/model.h"
#include "core/eval/run.h"

bool classes_have_work(Vm *vm);
/* Works for about `slice_ns`. First it repeats any updates that were rolled back with the requests that made
 * them. Returns as a primitive does. */
Value classes_work(Vm *vm, int64_t slice_ns);
/* Call when a step has failed, so that the next step skips the instance to blame. False if none is. */
bool classes_work_failed(Vm *vm, const Failure *failure);

/* For the sake of an index, a transaction may have to update instances or scan those that a build has not
 * reached. A transaction that may wait for the pass fails rather than go past these limits. */
enum { MOST_UPDATED_IN_PLACE = 2000, MOST_SCANNED_IN_PLACE = 20000 };
void classes_allow_waiting(Vm *vm, bool allowed);
/* Faults, and gives VALUE_RAISED. */
Value classes_make_wait(Vm *vm, const Class *class);
/* If the transaction failed at those limits, the id of the class to wait for; else 0. Clears the answer. */
Oid classes_take_must_wait(Vm *vm);
/* Whether the pass has yet to finish the class. Needs no transaction. */
bool class_is_behind(Vm *vm, Oid class);

typedef struct {
    size_t outdated;  /* instances at an older version, the failed ones among them */
    size_t failed;    /* that the pass has tried and left */
    size_t unindexed; /* roughly how many entries the indexes still lack */
} ClassProgress;

/* Needs no transaction. */
ClassProgress classes_progress(Vm *vm);
ClassProgress class_progress(Vm *vm, const Class *class);

/* After a class has changed: enlists it if it has work, and lets its failed instances be tried again. */
void class_enlist(Vm *vm, Class *class);

#endif
