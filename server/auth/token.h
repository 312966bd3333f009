/* Checks a JSON Web Token. libjwt checks the signature and nothing else, so the claims are checked here. */
#ifndef SERVER_AUTH_TOKEN_H
#define SERVER_AUTH_TOKEN_H

#include "server/auth/token_keys.h"
#include "server/engine/login.h"

typedef struct {
    TokenKeys secret, public_keys;
    const char *issuer, *audience; /* either may be NULL */
} TokenPolicy;

/* Gives the login that the token stands for, which the caller then owns. Fails with ERR_DENIED, and says why,
 * or with ERR_LIMIT. */
MUST_USE Status token_check(const TokenPolicy *policy, Bytes token, int64_t now_ns, Login *out, Error *error);

#endif
