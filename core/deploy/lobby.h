/* Tells whether a deploy loses data by replacing a slot of Lobby, or a slot that its file defines in another
 * object. */
#ifndef CORE_DEPLOY_LOBBY_H
#define CORE_DEPLOY_LOBBY_H

#include "core/deploy/changes.h"

/* What the change of a slot would lose, as in "a List with 3 items", or NULL. Valid until the evaluator's
 * next step. Clones are left to the trial. */
const char *lobby_loss(Vm *vm, const Tuple *change);

/* The name by which a file refers to the object: "Lobby", or that of its slot in Lobby. NULL if it has none.
 */
const char *lobby_name_of(Vm *vm, Value object);

/* Stores what the values that a deploy has set hold, so that the next can tell whether their data has
 * changed. */
void lobby_remember(Vm *vm, Tuple *changes);

#endif
