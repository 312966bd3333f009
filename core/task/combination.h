/* The promises that `Promise any` and `Promise all` make.
 *
 * Such a combination stands among the waiters of its inputs only while something waits for the combination
 * itself. At any other time its outcome is worked out when it is asked for. So one that was given up, by a
 * timeout or a cancel, leaves nothing behind. */
#ifndef CORE_TASK_COMBINATION_H
#define CORE_TASK_COMBINATION_H

#include "core/task/scheduler.h"

typedef struct {
    TaskState state; /* TASK_WAITING or TASK_READY if there is none yet */
    Value value;     /* the result, or the exception */
    bool is_echo;    /* see untrusted.h */
    int64_t settled_ns;
    bool may_change; /* it comes from a failed task, which can be retried */
} Outcome;

/* Of any promise or task. A combination that turns out to have one is settled, if writing is allowed and the
 * outcome cannot change. */
Outcome outcome_of(Vm *vm, Object *awaitable);

/* Whether the object is a combination without an outcome. */
bool is_combination(Vm *vm, Object *object);

/* Something has begun to wait for the object, or has ceased to. Both take any object. */
void combination_attach(Vm *vm, Object *awaited);
void combination_release(Vm *vm, Object *awaited);
/* The input has an outcome, and has taken the combination off its waiters. */
void combination_hear(Vm *vm, Object *combination, Object *input);
/* Wakes the combination's waiters if it has an outcome, and otherwise goes on waiting for its inputs. */
void combination_review(Vm *vm, Object *combination);
/* The promise or task is being settled. */
void combination_note_settling(Vm *vm, Object *awaitable);

/* Whether `awaited` is `object`, or is combined of it. */
bool combination_includes(Vm *vm, Value awaited, Value object);

#endif
