/* The built-in library as installed in one VM. */
#ifndef CORE_EVAL_REGISTRY_H
#define CORE_EVAL_REGISTRY_H

#include "core/eval/block.h"

typedef struct Registry {
    LibraryEntry *entries;
    size_t count;
    Object *pristine[BUILTIN_COUNT]; /* copies of the built-ins as start-up left them */
    ValueStack compiled; /* library messages and blocks that have code, which they cannot keep alive */
    bool starting;
} Registry;

/* A built-in method's id follows from its unique name, so it is the same in every release. */
Oid library_id(Bytes owner, Bytes name);
const Native *native_named(Bytes name);
/* What start-up left in the object's own slot. VALUE_ABSENT if nothing, or if the object is no built-in. */
Value builtin_original_slot(Vm *vm, const Object *object, const Symbol *name);
/* Removes a slot for a user. If that slot overrode one of the library's, the library's comes back. */
void object_remove_override(Vm *vm, Object *object, Symbol *name);

#endif
