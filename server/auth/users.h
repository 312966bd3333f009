/* Users. Each is an entry of the store's system space, which no script can reach:
 *
 *     key:    "user/" name
 *     value:  [role, Argon2id hash of the password], both str */
#ifndef SERVER_AUTH_USERS_H
#define SERVER_AUTH_USERS_H

#include "server/engine/request.h"
#include "server/net/connection.h"

#include <sodium.h>

#define USERS_PREFIX "user/"

typedef struct {
    Link link; /* in the order of their names */
    char name[USER_NAME_MAX + 1];
    Role role;
    char hash[crypto_pwhash_STRBYTES];
    /* A keyed digest of the password, once it has been verified, so that a pool of connections pays for
     * Argon2id once. It is never stored. */
    bool has_digest;
    unsigned char digest[crypto_generichash_BYTES];
} User;

bool users_exist(const Engine *engine);

/* NULL if there is none. */
User *users_find(const Engine *engine, Bytes name);

/* False, with the error, for a token whose `sub` is a stored user's name. Code could not tell the two apart
 * by `System caller name`. */
MUST_USE bool users_admit_token(const Engine *engine, const Login *login, Error *error);

/* Gives a new connection the role that it has without a login. */
void users_greet(Connection *connection);

/* Commits a user, between transactions. ROLE_NONE changes the password of an existing one. */
MUST_USE Status users_put(Engine *engine, const char *name, Role role, const char *hash, Error *error);

/* Reads the users again after their entries have changed, and ends the logins that no longer hold. Call it
 * between transactions. */
MUST_USE Status users_reload(Engine *engine, Error *error);

#endif
