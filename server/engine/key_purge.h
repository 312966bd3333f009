/* The service that removes expired keys (keys.h). */
#ifndef SERVER_ENGINE_KEY_PURGE_H
#define SERVER_ENGINE_KEY_PURGE_H

#include "server/engine/request.h"

/* A request is recording this key, as its client gave it. */
void key_purge_note(Engine *engine, Bytes key);

#endif
