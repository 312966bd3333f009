/* Passwords: `auth`, and hashing new ones. Argon2id takes 64 MiB and about a tenth of a second, so it runs
 * off the loop, two at a time, while the connection's later requests wait. */
#ifndef SERVER_AUTH_LOGIN_H
#define SERVER_AUTH_LOGIN_H

#include "server/engine/request.h"

enum { PASSWORD_MAX_BYTES = 1024 };

/* Makes the request wait; once the password is hashed, users_put gets it with this name and role. */
Progress login_set_password(Request *request, Bytes name, Role role, Bytes password);

#endif
