/* The slots in which two states of an object differ. A commit lists them once, for the log, for the record's
 * size and for what the object has let go of. */
#ifndef CORE_RECORD_SLOT_CHANGES_H
#define CORE_RECORD_SLOT_CHANGES_H

#include "core/heap/undo.h"

/* Replaces the list's contents. `before` is undo's copy, or a pristine built-in. With `counts_writes`, a slot
 * that has become dirty is listed even if its value is the same. New slots come last, in their order. */
void slot_changes_list(Vm *vm, const Object *now, const Object *before, bool counts_writes,
                       SlotChanges *list);

/* Packs what turns `before`, undo's copy, into `entity`. False, with nothing packed, if they are the same.
 * `slots` is empty unless they are objects. */
bool record_encode_change(Vm *vm, const Entity *entity, const Entity *before, const SlotChanges *slots,
                          msgpack_packer *packer);

#endif
