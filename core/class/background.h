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
/* Call this when a step has failed, unless by a fault that may pass, so that the next step skips the instance
 * that caused the failure. False if no instance was being updated. */
bool classes_work_failed(Vm *vm, const Failure *failure);
/* Has the next step that comes to this instance skip it, as if its update had failed for this cause.
 * Given an index, the pass leaves the indexes of that class unbuilt until the class changes. */
void classes_doom(Vm *vm, Oid instance, const Error *cause);
/* From now on the pass writes there the id of each instance that it starts to update, and of each
 * index that it builds. NULL ends that. */
void classes_set_witness(Vm *vm, volatile Oid *witness);

/* To use an index, a transaction may have to update instances, or scan those that the index's build has not
 * reached. Past these limits, a transaction that may wait for the background pass fails, and waits. */
enum { MOST_UPDATED_IN_PLACE = 2000, MOST_SCANNED_IN_PLACE = 20000 };
void classes_allow_waiting(Vm *vm, bool allowed);
/* Whether the open transaction's queries undo the updates that they make to choose their rows. That repeats
 * work, but keeps the commit small. */
void classes_leave_outdated(Vm *vm, bool leaves);
/* Fails the transaction so that it can wait for the background pass to finish `class`. Gives VALUE_RAISED. */
Value classes_make_wait(Vm *vm, const Class *class);
/* For a transaction that has failed: whether it must wait. It also must if it spent its budget, and some of
 * that on the pass's work. */
bool classes_are_waited_for(Vm *vm);
/* The id of the class that the failed transaction must wait for, or 0. Reading it resets it. */
Oid classes_take_must_wait(Vm *vm);
/* Whether the background pass still has work for any class. Needs no transaction. */
bool classes_are_migrating(Vm *vm);
/* Whether the background pass still has work for the class, or with EVERY_CLASS for any. Needs no
 * transaction. */
#define EVERY_CLASS UINT64_MAX
bool class_is_behind(Vm *vm, Oid class);

typedef struct {
    size_t outdated;  /* instances at an older version, the failed ones among them */
    size_t failed;    /* instances that the pass failed to update */
    size_t unindexed; /* roughly how many entries the indexes still lack */
} ClassProgress;

/* Needs no transaction. */
ClassProgress classes_progress(Vm *vm);
ClassProgress class_progress(Vm *vm, const Class *class);

/* What the steps read is about to change, so the instances that the pass has left may no longer be updated.
 * A forced definition of the class allows that again. */
void class_lose_moment(Vm *vm, const Class *class);
bool layout_has_lost_moment(const Layout *layout);

/* Call this after a class has changed. It queues the class for the background pass if there is work, and lets
 * failed instances be tried again. */
void class_enlist(Vm *vm, Class *class);
/* Queues each class that has an index of format 1, which the pass then surveys, or a stale one, which
 * it builds again. */
void classes_enlist_old_indexes(Vm *vm);

/* As class_enlist, but what has failed before is not tried again. */
void class_add_to_backlog(Vm *vm, const Class *class);

#endif
