/* Timers under a wall clock that stands still, and moves by whole milliseconds, as the test clock does. */
#ifndef CORE_TASK_STILL_CLOCK_H
#define CORE_TASK_STILL_CLOCK_H

#include "core/heap/vm.h"

/* From now on a timer is due exactly when the clock has moved by its delay. The nanoseconds within a
 * millisecond only keep timers in order: deadlines take the first half, and the present the second. */
void scheduler_use_still_clock(Vm *vm);

#endif
