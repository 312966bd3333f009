/* Tasks in the engine: their steps between requests, and the replies that suspended requests are owed. */
#ifndef SERVER_ENGINE_JOBS_TASKS_H
#define SERVER_ENGINE_JOBS_TASKS_H

#include "server/engine/request.h"

/* For a request that has just suspended as this task. It is answered when the task ends. */
Progress tasks_answer_later(Request *request, Object *task);

/* For a `txn` whose key belongs to a request that suspended: gives that one's outcome, when there is one. */
Progress tasks_answer_again(Request *request, Oid id);

/* From now on a task fails at its next step if it acts for a user below admin who was removed. */
typedef bool WasRemoved(const Engine *engine, const char *name);
void tasks_check_users(Engine *engine, WasRemoved *was_removed);

/* ---- For the test clock ---- */

/* Whether every step that is due has run. `*next_due_ns` is then the first timer, or INT64_MAX. */
bool tasks_are_idle(Engine *engine, int64_t *next_due_ns);
/* After the clock has moved: runs the steps that are due, until engine_is_busy. */
void tasks_run_due(Engine *engine);
/* How many of the session's requests wait for their tasks. */
size_t tasks_count_waiters(Session *session);

#endif
