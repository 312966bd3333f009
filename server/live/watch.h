/* Watches: reads that are run again when a commit writes what they read. */
#ifndef SERVER_LIVE_WATCH_H
#define SERVER_LIVE_WATCH_H

#include "server/engine/service.h"

/* Its context is a WatchOptions. */
extern const Service watch_service;

typedef struct {
    uint64_t max_watches; /* of one session */
} WatchOptions;

bool session_has_watches(const Session *session);

/* Runs the session's watches again if its rights have changed. */
void session_renew_watches(Session *session);

#endif
