/* Watches: reads that are run again when a commit writes what they read. */
#ifndef SERVER_LIVE_WATCH_H
#define SERVER_LIVE_WATCH_H

#include "server/engine/request.h"

/* A commit writes this slot of the entity or, with NULL, any part of it. */
void watches_note_write(Server *server, Oid oid, const Symbol *name);

/* The connection has taken its output, so the watches that waited for that may run. */
void watches_resume(Server *server, Connection *connection);

#endif
