/* The built-in library as installed in one VM. */
#ifndef CORE_EVAL_REGISTRY_H
#define CORE_EVAL_REGISTRY_H

#include "core/base/array.h"
#include "core/eval/block.h"

typedef struct Registry {
    const Library *const *libraries; /* ends with NULL */
    ARRAY_OF(LibraryEntry) entries;
    Object *pristine[BUILTIN_COUNT]; /* copies of the built-ins as start-up left them */
    ValueStack compiled; /* library messages and blocks that have code, which they cannot keep alive */
    bool starting;
} Registry;

Vm *vm_start_up(const Library *const *libraries, const Host *host, const VmOptions *options);
void vm_shut_down(Vm *vm);

const Native *native_named(const Vm *vm, Bytes name);
/* What start-up left in the object's own slot. VALUE_ABSENT if nothing, or if the object is no built-in. */
Value builtin_original_slot(Vm *vm, const Object *object, const Symbol *name);
/* Removes a slot for a user. If that slot overrode one of the library's, the library's comes back. */
void object_remove_override(Vm *vm, Object *object, Symbol *name);

#endif
