/* What records and commits need of the layers above them. The folder in each heading fills it in. */
#ifndef CORE_RECORD_HOOKS_H
#define CORE_RECORD_HOOKS_H

#include "core/heap/vm.h"

/* ---- core/eval ---- */

/* The built-in object as start-up left it, against which its record is a difference. NULL for any other id.
 */
const Object *builtin_at_start(const Vm *vm, Oid oid);

/* ---- core/lib ---- */

/* A commit is storing a clone of `original`, which may make that a proto. Data stays data unless an admin
 * clones it. */
void access_note_clone(Vm *vm, Value original);

/* ---- core/class ---- */

/* Asked before a commit, and at the end of a dry run. False if the transaction has faulted, which it now does
 * with ERR_CONSTRAINT if an instance from `allocateInstance` still lacks a required slot, or if a validator
 * refuses a collection that was changed in place. */
MUST_USE bool instances_may_commit(Vm *vm);
/* A change from the log was applied to the entity. */
void instances_note_replay(Vm *vm, const Entity *entity);

/* Whether all that a layout has changed of its payload is that it has made variants (core/class/model.h),
 * which no script can tell. The first delete from a class would otherwise run all its watches. */
bool layout_only_gained_variants(const Entity *layout, const Entity *before);

#endif
