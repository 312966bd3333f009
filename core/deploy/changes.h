/* What the open transaction has changed, found from undo's copies. So any request can be reviewed, and
 * nothing is noted while it runs. */
#ifndef CORE_DEPLOY_CHANGES_H
#define CORE_DEPLOY_CHANGES_H

#include "core/class/model.h"

/* The entity as it was when the transaction began: undo's copy, or itself. NULL if it is new. */
const void *entity_before(Vm *vm, const void *entity);

enum { CHANGE_HOLDER, CHANGE_NAME, CHANGE_BEFORE, CHANGE_NOW, CHANGE_FIELDS };

/* The changed slots of Lobby; and in any other older object, the methods that came, went or changed, its
 * exposures, and the slots that a deploy's file defines. A method that was replaced by the same code is left
 * out. CHANGE_BEFORE or CHANGE_NOW may be VALUE_ABSENT. */
Tuple *changed_slots(Vm *vm);

static inline bool change_is_in_lobby(Vm *vm, const Tuple *change) {
    return tuple_held(change, CHANGE_HOLDER) == BUILTIN(vm, LOBBY);
}

/* The classes that are defined now, by name. */
Tuple *all_classes(Vm *vm);

#endif
