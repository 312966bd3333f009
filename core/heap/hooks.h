/* What the heap, and the layers up to core/syntax, need of those above them. The folder in each heading fills
 * it in. */
#ifndef CORE_HEAP_HOOKS_H
#define CORE_HEAP_HOOKS_H

#include "core/heap/vm.h"

/* ---- core/record ---- */

/* Loads a record, which is not in memory. NULL, with `error` filled, on failure. */
Entity *record_load(Vm *vm, Oid oid, Error *error);

/* ---- core/class ---- */

/* A caller under row rules has read this stored collection, node, Date or Locals. It loads and runs nothing.
 */
void restricted_saw(Vm *vm, Entity *entity);
/* Likewise, a stored plain object is about to change. */
void restricted_changes(Vm *vm, Entity *object);

/* ---- core/syntax ---- */

/* The library's messages are not stored, so whoever keeps one gets a copy. */
Entity *library_message_copy(Vm *vm, Entity *message);

/* ---- core/eval ---- */

/* Raises an Exception with this message. Gives VALUE_RAISED. */
PRINTF_LIKE(2) Value vm_raise(Vm *vm, const char *format, ...);

/* Empties the lookup caches. */
void caches_clear(Vm *vm);
/* After a slot with a CELL_GUARDED name, or with NULL any slot or proto, has changed in this object. */
void guards_review(Vm *vm, Object *object, const Symbol *name);
/* Drops the frames and whatever else belongs to one transaction. */
void evaluator_reset(Vm *vm);
size_t evaluator_stack_bytes(const Vm *vm);
/* The evaluator's roots. */
void evaluator_trace(Vm *vm, Tracer *tracer);

/* A built-in method is stored as its unique name. The first packs that, or gives false for any other value.
 * The second gives NULL if there is no such method. */
bool library_pack_name(const Vm *vm, Value value, msgpack_packer *packer);
Entity *library_method_named(const Vm *vm, Bytes name);

#endif
