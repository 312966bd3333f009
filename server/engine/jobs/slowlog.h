/* The most recent requests that ran for --slow-ms or longer. */
#ifndef SERVER_ENGINE_JOBS_SLOWLOG_H
#define SERVER_ENGINE_JOBS_SLOWLOG_H

#include "core/class/query_tally.h"
#include "server/engine/engine.h"

/* Keeps the request's name and the start of its source or target, never the values that it carried. */
void slowlog_add(const Request *request, int64_t elapsed_ns, const QueryTally *tally);

static inline void slowlog_add_if_slow(const Request *request, int64_t elapsed_ns, const QueryTally *tally) {
    if (UNLIKELY((uint64_t)elapsed_ns >= request->engine->options.slow_ms * NS_PER_MS))
        slowlog_add(request, elapsed_ns, tally);
}

#endif
