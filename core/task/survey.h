/* The unfinished tasks as a whole: counting them, and finding some by their calls. */
#ifndef CORE_TASK_SURVEY_H
#define CORE_TASK_SURVEY_H

#include "core/task/task.h"

typedef struct {
    int64_t unfinished, failed;
    int64_t first_due_ns; /* of the agenda, or TASK_NEVER */
} TaskCounts;

/* Its cost is bounded, however many tasks there are. */
TaskCounts task_counts(Vm *vm);

/* A SortedMap by id of the unfinished tasks, or NULL. With `only_failed` it may leave out the others. */
Map *task_list(Vm *vm, bool only_failed);

/* Format 1 kept no list of the failed tasks, so one pass over the unfinished ones makes it. A few tasks are
 * counted directly instead, so that merely opening a database commits nothing. */
bool task_survey_is_due(Vm *vm);
/* Goes on with that pass for a few tasks. `*after` starts at 0. */
void task_survey(Vm *vm, int64_t *after);

typedef struct {
    Value receiver;  /* nil if it has none */
    List *arguments; /* or NULL */
} TaskCall;

/* What the task was started with. For a request that has suspended, that is the receiver of its outermost
 * method, and the values that the parameters have now. */
TaskCall task_call(Vm *vm, Object *task);

/* Whether the task waits for the object, by itself or through `Promise any` or `all`. */
bool task_waits_for(Vm *vm, Object *task, Value object);

/* Whether the text occurs, in any case of A to Z, in the task's method, error, receiver or arguments. Of an
 * object or a collection there, the first texts and whole numbers that it holds itself count. */
bool task_mentions(Vm *vm, Object *task, Bytes text);

/* The Date, by the wall clock, of a time by vm_timer_ns. */
Value task_timer_date(Vm *vm, int64_t timer_ns);

#endif
