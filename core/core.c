#include "core/core.h"

#include "core/eval/registry.h"

/* The parts of the built-in library, in the order in which they are installed. */
// clang-format off
#define LIBRARIES(X) \
    X(evaluator) \
    X(control) \
    X(slots) \
    X(activation) \
    X(weak_link) \
    /* Code and reflection */ \
    X(protos) \
    X(own_slots) \
    X(flow) \
    X(describing) \
    X(messages) \
    X(parsing) \
    X(callables) \
    X(calls) \
    X(exceptions) \
    X(memory) \
    X(dirty) \
    /* Collections */ \
    X(list) \
    X(list_loops) \
    X(list_order) \
    X(list_aggregates) \
    X(list_text) \
    X(map) \
    /* Numbers, text and time */ \
    X(number) \
    X(number_digits) \
    X(decimal) \
    X(sequence) \
    X(sequence_join) \
    X(interpolate) \
    X(sequence_edit) \
    X(sequence_case) \
    X(sequence_escape) \
    X(sequence_vector) \
    X(sequence_binary) \
    X(date) \
    X(date_text) \
    X(date_parse) \
    X(date_calendar) \
    X(duration) \
    X(json) \
    X(regex) \
    X(random) \
    /* Classes */ \
    X(classes) \
    X(rules) \
    X(queries) \
    /* Tasks */ \
    X(scheduler) \
    X(spawn) \
    X(promise) \
    X(combination) \
    X(ensure) \
    X(queue) \
    X(coroutine) \
    X(frames) \
    X(spawn_each) \
    X(schedules) \
    /* Tools */ \
    X(testing) \
    X(lint) \
    /* Users */ \
    X(access)
// clang-format on

#define DECLARE(name) extern const Library name##_library;
#define ADDRESS(name) &name##_library,

LIBRARIES(DECLARE)

Vm *vm_new(const Host *host, const VmOptions *options) {
    static const Library *const libraries[] = {LIBRARIES(ADDRESS) NULL};
    return vm_start_up(libraries, host, options);
}

void vm_free(Vm *vm) {
    if (vm) vm_shut_down(vm);
}
