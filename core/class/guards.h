/* Guards keep what a migration's steps read as it was at the deploy (docs/internals/deploys.md).
 *
 * A class's guard is the set of what its steps read, other than their own instance. It is stored with the
 * definition, and removed when the background pass is through. Until then, a transaction that would change
 * anything in the set waits for the pass.
 *
 * The pass may have to leave a sound instance, for a fault of the disk, the budget or crashes. The guard then
 * stays, but nothing waits for it: the first change within it ends those instances' chance of an update. */
#ifndef CORE_CLASS_GUARDS_H
#define CORE_CLASS_GUARDS_H

#include "core/class/model.h"

enum { GUARD_EXACT_KEYS = 2048, GUARD_KEYS = 4096, GUARD_OWNERS = 256 };

/* A key is a digest of an entity's id and a slot's name. Past GUARD_EXACT_KEYS the entity's tag stands for
 * the id, so that the key covers all entities of its kind. All zeros is an empty guard. */
typedef struct {
    size_t count;
    uint64_t keys[GUARD_KEYS]; /* ascending */
    /* Collections that steps have lately read in their own instance's slots. One that two instances hold is
     * not their own. */
    struct {
        Oid collection, instance;
    } owners[GUARD_OWNERS];
} Guard;

/* Adds a read that a step of `instance` has made. */
void guard_note_read(Vm *vm, Guard *guard, const Object *instance, const Access *access);

/* Adds every object's slot of this name, or all of one entity. */
void guard_note_slots(Guard *guard, const Symbol *name);
void guard_note_entity(Vm *vm, Guard *guard, Entity *entity);

/* For steps that have not been tried: adds the slots and objects that their code can name (guard_names.c). */
void guard_note_names(Vm *vm, Guard *guard, const Class *class);

/* Stores the guard, which first gains the new objects that the open transaction has put within its reach. */
void guard_store(Vm *vm, Guard *guard, const Class *class);

/* The pass has left an instance for no fault of the instance; the pass is through. */
void guard_outlast_pass(Vm *vm, const Class *class);
void guard_end_pass(Vm *vm, const Class *class);

/* The class for whose pass the open transaction must wait, or NULL. If there are no
 * guards, it sets `has_no_guards`, and need not be called again while that holds. */
Class *guards_find_breach(Vm *vm);

#endif
