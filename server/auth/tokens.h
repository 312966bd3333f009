/* Logins by token: the request `login`, the files of keys, and the end of a login when its token expires. */
#ifndef SERVER_AUTH_TOKENS_H
#define SERVER_AUTH_TOKENS_H

#include "server/engine/service.h"

/* Its context is the server's Options. */
extern const Service tokens_service;

/* Reads the keys again. A file that cannot be used is logged, and its old keys stay. */
void tokens_reload(Engine *engine);

#endif
