/* Schedules: calls that recur by a cron text. docs/guides/calendars.md has their rules.
 *
 * A schedule is a task of its own, its *timer*, which waits for each due time and starts each run as another
 * task. The timer's slots hold all the state, and Scheduler's `scheduleTable` finds it by name. One step both
 * starts a run and moves `nextRunAt` on, so no crash can lose or repeat a run. */
#ifndef CORE_TASK_SCHEDULES_H
#define CORE_TASK_SCHEDULES_H

#include "core/task/task.h"

/* The schedules as tools show them: a List of up to `most` Maps, in the order of their names. It begins after
 * the name `after`, unless that is VALUE_ABSENT. */
List *schedules_describe(Vm *vm, Value after, size_t most);

bool task_keeps_schedule(Vm *vm, Object *task);

/* ---- Between schedules.c and spawn.c ---- */

enum { SCHEDULE_CALL_ARGUMENT = 3 };

/* For the primitive `schedule`: evaluates its call's receiver and arguments, and passes all to
 * schedule_install. */
Value spawn_start_schedule(Vm *vm, List *settings);
Value schedule_install(Vm *vm, List *settings, List *call);

#endif
