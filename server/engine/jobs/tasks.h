/* Tasks in the engine: their steps between requests, and the replies that suspended requests are owed. */
#ifndef SERVER_ENGINE_JOBS_TASKS_H
#define SERVER_ENGINE_JOBS_TASKS_H

#include "server/engine/request.h"

/* For a request that has just suspended as this task. It is answered when the task ends. */
Progress tasks_answer_later(Request *request, Object *task);

/* For a `txn` whose key belongs to a request that suspended: gives that one's outcome, when there is one. */
Progress tasks_answer_again(Request *request, Oid id);

#endif
