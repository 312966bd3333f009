/* Puts instances and classes back as they once were, for a revert. No Io code may be running, since these run
 * updates and validators to their end. Those that give false have raised or faulted. */
#ifndef CORE_CLASS_RESTORE_H
#define CORE_CLASS_RESTORE_H

#include "core/base/byte_buffer.h"
#include "core/class/model.h"

/* ---- Instances (restore_instance.c) ---- */

/* Brings the instance up to date. If its update raises, the instance stays as it is, and this gives false
 * with nothing raised. */
bool instance_try_update(Vm *vm, Object *instance);

/* Whether updating an instance of `layout` to the newest version may change the slot. */
bool update_may_change(Vm *vm, const Layout *layout, Symbol *name);

bool slot_is_in_unique_index(Vm *vm, const Class *class, const Symbol *name);

/* Several instances may have to swap their unique keys. So each is first detached, which makes it a deleted
 * instance whose slots may be set freely. Attaching it updates it, checks it, and makes it live. */
void instance_detach(Vm *vm, Object *instance);
MUST_USE bool instance_attach(Vm *vm, Object *instance);

/* Checks the constraints of one slot, after instance_store has written it. */
MUST_USE bool instance_check_slot(Vm *vm, Object *instance, Symbol *name);

/* Writes a shared slot, or with VALUE_ABSENT makes it unbound. */
MUST_USE bool shared_restore(Vm *vm, Class *class, Row row, Value value);

/* ---- Classes (restore_class.c) ---- */

/* Changes with each definition that changes the class. Restoring a definition restores its mark too. */
static inline Value definition_mark(const Class *class) {
    return value_id_if_stored(tuple_held(class, CLASS_MEMBERS));
}

size_t family_count(Vm *vm, const Class *class);

typedef enum {
    LOSES_NOTHING,
    LOSES_INSTANCE_DATA, /* a step or an override runs, or a stored slot goes */
    LOSES_SHARED_DATA,
} VersionLoss;

/* What updating from one version of a class to a later one destroys. */
VersionLoss versions_lose(Vm *vm, const Layout *from, const Layout *to);

/* Packs what the class's body declared, apart from its methods and values. */
void definition_pack(Vm *vm, const Class *class, msgpack_packer *packer);

/* Defines the class again as definition_pack found it, and tries the result on all instances. A slot that the
 * class has gained since may hold data, so it stays, and its name is appended to `kept`. */
MUST_USE bool definition_restore(Vm *vm, Class *class, Bytes packed, Tuple *kept);

/* Whether all its superclasses are still defined. */
MUST_USE bool supers_are_defined(Vm *vm, const Class *class);

/* Undoes `dropClass`, all but the class's slot in Lobby. */
MUST_USE bool class_undrop(Vm *vm, Class *class);

#endif
