/* The whole-heap checker. It takes time in proportion to the heap, so it is for tests and for
 * `Collector checkMemory`. Call it only where the collector may run, or from a primitive. */
#ifndef CORE_HEAP_CHECK_H
#define CORE_HEAP_CHECK_H

#include "core/heap/vm.h"

/* Checks every invariant of the heap, and changes nothing. Fails with ERR_STORAGE and a message that names
 * the first rule that is broken and the cell that breaks it. */
MUST_USE Status heap_check(Vm *vm, Error *error);

/* For VmOptions.checks_heap, between transactions: runs heap_check if a check is due, and aborts if it fails.
 */
void heap_check_if_due(Vm *vm);

#endif
