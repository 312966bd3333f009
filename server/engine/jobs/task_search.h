/* One page of a search among the unfinished tasks, which goes in the order of their ids. A page ends after a
 * slice of time, so a search among millions holds nobody up. */
#ifndef SERVER_ENGINE_JOBS_TASK_SEARCH_H
#define SERVER_ENGINE_JOBS_TASK_SEARCH_H

#include "core/task/task.h"
#include "server/engine/request.h"

typedef struct {
    Request *request;
    bool acts;
    /* The options, each NULL if it is not given. */
    const msgpack_object *state, *method, *receiver, *argument, *text, *waits_for;
    const msgpack_object *after, *limit, *until, *all, *force;

    TaskState wanted_state;
    Value wanted_receiver, wanted_awaited;
    Map *tasks;
    Value id;        /* of the last task that was examined */
    int64_t last_id; /* no later task is examined */
    size_t examined;
    bool has_more; /* the page has ended before the search has */
} TaskSearch;

/* Reads the options, in the request's open transaction. A search that `acts` on what it finds has stricter
 * ones. False if the request has failed. */
MUST_USE bool task_search_begin(TaskSearch *search, Request *request, const msgpack_object *options,
                                bool acts);

/* Narrows a search that has begun. */
void task_search_only_failed(TaskSearch *search);

/* The next task that matches, or NULL at the end of the page. With `is_full` the page ends here. */
Object *task_search_next(TaskSearch *search, bool is_full);

/* The `after` of the next page, or nil. */
Value task_search_next_page(const TaskSearch *search);

#endif
