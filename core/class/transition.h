/* A transition is a layout's record of how instances are updated to it from the version before. A layout of
 * format 1 has none: updates to it send no `changeClass` and call no virtual slot's setter. */
#ifndef CORE_CLASS_TRANSITION_H
#define CORE_CLASS_TRANSITION_H

#include "core/class/model.h"

/* Gives a new layout its record. */
void transition_new(Vm *vm, Layout *layout);
/* Marks the virtual slots among `names` as dropped, so that updates do not pass the old value to their
 * setters. */
void transition_drop(Vm *vm, Layout *layout, const Tuple *names);

/* Whether an update hands the value of `before` to the setter of the virtual slot `after`. */
bool transition_calls_setter(Vm *vm, Row before, Row after);
/* Whether an update loses what the slot `before` holds. `after` may be no slot. */
bool transition_loses(Vm *vm, Row before, Row after);

/* Whether updating an instance of `layout` to the newest version runs no Io code, cannot fail, and leaves the
 * stored slots `names` as they are. A scan can then read those slots without the update. */
bool update_keeps_slots(Vm *vm, const Layout *layout, const Tuple *names);

/* The class's `changeClass` method, if the user has overridden that or `changeObjectClass`; otherwise nil.
 * `*holder` is where the method was found. */
Value class_override(Vm *vm, const Class *class, Object **holder);
/* As class_override, for an update to this layout. An older version keeps the override that it had last, so
 * the result of an update does not depend on when it runs. */
Value transition_override(Vm *vm, const Layout *layout, Object **holder);
/* Call it before a definition changes the class's methods. */
void transition_remember_override(Vm *vm, const Class *class);

#endif
