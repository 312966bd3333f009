/* A method that is written for a clone, such as `deposit`, would change every clone if it ran on their proto.
 * So the server guards each class and proto that a role below admin names in a `send`: if the slots of one
 * are not the same afterwards, the transaction fails. A task inherits the guards of the call that it comes
 * from. */
#ifndef CORE_LIB_OBJECTS_PROTO_GUARD_H
#define CORE_LIB_OBJECTS_PROTO_GUARD_H

#include "core/heap/object.h"

/* Does nothing unless the value is a class, or may have clones. Lobby is never guarded. */
void proto_guard_add(Vm *vm, Value value);

/* Ends the guards. False, after a `denied` fault, if a class or a proto with clones has changed. */
MUST_USE bool proto_guards_end(Vm *vm);

/* What is guarded, as a List for a task to keep; nil if nothing is. */
Value proto_guards_save(Vm *vm);
void proto_guards_restore(Vm *vm, Value saved);

/* An object may have gained a proto, so a search for clones must start again. */
void proto_guard_forget_search(Vm *vm);

#endif
