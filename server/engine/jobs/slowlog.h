/* The most recent requests that ran for --slow-ms or longer. */
#ifndef SERVER_ENGINE_JOBS_SLOWLOG_H
#define SERVER_ENGINE_JOBS_SLOWLOG_H

#include "server/engine/request.h"

/* Keeps the request's name and the start of its source or target, never the values that it carried. */
void slowlog_add(const Request *request, int64_t elapsed_ns);

#endif
