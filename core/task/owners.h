/* Tasks by their owner, the user who started them. The server limits how many each user below admin has, and
 * gives the owners turns. */
#ifndef CORE_TASK_OWNERS_H
#define CORE_TASK_OWNERS_H

#include "core/task/task.h"

/* Empty without a login, and for an id that is no task's. Borrowed until the evaluator's next step. */
const char *task_owner(Vm *vm, Oid task);

/* Whether the task runs for the caller. One `sub` may be in two tenants, so the claims count too. */
bool task_is_callers(Vm *vm, Object *task);

/* The user below admin, with a password, whose code the task's next step runs. Empty for any other task, and
 * for one that is only cleaning up. Borrowed likewise. */
const char *task_needed_user(Vm *vm, Oid id);

/* How many unfinished tasks the user has started below the role admin. */
int64_t task_count_of(Vm *vm, const char *owner);
/* Whether any user has one. */
bool task_has_counted_owners(Vm *vm);

/* From now on, one more than this is a fault. */
void task_limit_owners(Vm *vm, int64_t most);
/* That fault, and whether it has ended the open transaction. */
void task_refuse_for_limit(Vm *vm);
bool task_has_met_limit(Vm *vm);

/* Finds the agenda's next entry after `*due_ns`, if that is due. */
bool task_due_after(Vm *vm, int64_t *due_ns, Oid *task);
/* Makes this entry the step of the open transaction, in place of the first. False, and the first it is, if
 * the entry is gone or is passed over. */
bool task_choose(Vm *vm, int64_t due_ns);

#endif
