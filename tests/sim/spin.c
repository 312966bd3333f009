/* `System spin`, with which a script takes the model's time and not the real machine's. The model's clock
 * moves as the evaluator spends fuel, and one call spends as much as a thousand rounds of an empty loop. */
#include "core/eval/registry.h"
#include "core/lib/rows.h"

#include <assert.h>

enum { FUEL_OF_A_SPIN = 1000, LIBRARIES_MAX = 128 };

static Value system_spin(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_spend(vm, FUEL_OF_A_SPIN) ? VALUE_NIL : VALUE_RAISED;
}

static const Primitive rows[] = {ROW("spin", system_spin, "", "Spends fuel.", "System spin", "nil")};

static const Library spin_library = {.tables =
                                         (const PrimitiveTable[]){PRIMITIVE_TABLE(SYSTEM, NULL, rows), {0}}};

/* The linker's --wrap sends each VM's start through this. */
Vm *__real_vm_start_up(const Library *const *libraries, const Host *host, const VmOptions *options);
Vm *__wrap_vm_start_up(const Library *const *libraries, const Host *host, const VmOptions *options);

Vm *__wrap_vm_start_up(const Library *const *libraries, const Host *host, const VmOptions *options) {
    static const Library *all[LIBRARIES_MAX];
    size_t count = 0;
    for (; libraries[count]; count++) {
        assert(count + 2 < LIBRARIES_MAX);
        all[count] = libraries[count];
    }
    all[count] = &spin_library;
    return __real_vm_start_up(all, host, options);
}
