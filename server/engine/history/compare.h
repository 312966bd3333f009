/* How a revert compares an object in one VM with the same object in another: by what records would hold. */
#ifndef SERVER_ENGINE_HISTORY_COMPARE_H
#define SERVER_ENGINE_HISTORY_COMPARE_H

#include "core/base/byte_buffer.h"
#include "core/heap/object.h"

/* The object with this id. NULL if it was freed, has become another, or is a part of something. */
Object *stored_object(Vm *vm, Oid oid);

/* Packs the object's own slots as a map. */
void pack_own_slots(Vm *vm, const Object *object, msgpack_packer *packer);

/* As record_encode_state, with the payload unless that is a collection's or the evaluator's. The mark of a
 * proto is left out, since it is never taken back. */
void pack_state(Vm *vm, Object *object, msgpack_packer *packer);
void restore_state(Vm *vm, Object *object, Bytes state);

/* Of a List's items, a Map's entries, or the value of a Date or Sequence. 0 for any other object. */
uint64_t contents_digest(Vm *vm, Object *object);
/* 0 for what is no List or Map. It costs nothing, so compare this first. */
size_t contents_size(Vm *vm, Object *object);

#endif
