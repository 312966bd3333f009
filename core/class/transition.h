/* What a version records about how instances come to it from the one before. A version of format 1 has no
 * such record: its updates send no `changeClass` and call no virtual slot's setter. */
#ifndef CORE_CLASS_TRANSITION_H
#define CORE_CLASS_TRANSITION_H

#include "core/class/model.h"

/* Gives a new layout its record. */
void transition_new(Vm *vm, Layout *layout);
/* Keeps updates from handing a value to those of these names that are virtual slots. */
void transition_drop(Vm *vm, Layout *layout, const Tuple *names);

/* Whether an update hands the value of `before` to the setter of the virtual slot `after`. */
bool transition_calls_setter(Vm *vm, Row before, Row after);
/* Whether an update loses what the slot `before` holds. `after` may be no slot. */
bool transition_loses(Vm *vm, Row before, Row after);

/* The class's `changeClass`, and where it was found, if that or `changeObjectClass` is overridden. Else nil.
 */
Value class_override(Vm *vm, const Class *class, Object **holder);
/* The same for an update to this layout. An older version keeps the override that it had last, so that an
 * instance ends the same however late it is updated. */
Value transition_override(Vm *vm, const Layout *layout, Object **holder);
/* Call it before a definition changes the class's methods. */
void transition_remember_override(Vm *vm, const Class *class);

#endif
