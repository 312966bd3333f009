/* Tells whether a deploy loses data by replacing a slot of Lobby. */
#ifndef CORE_DEPLOY_LOBBY_H
#define CORE_DEPLOY_LOBBY_H

#include "core/deploy/changes.h"

/* What the change of a slot would lose, as in "a List with 3 items", or NULL. Valid until the evaluator's
 * next step. Clones are left to the trial. */
const char *lobby_loss(Vm *vm, const Tuple *change);

/* Stores what the objects that a deploy has put into Lobby hold, so that the next can tell whether their data
 * has changed. */
void lobby_remember(Vm *vm, Tuple *changes);

#endif
