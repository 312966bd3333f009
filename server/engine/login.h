/* Who a session, a request or a watch acts for. */
#ifndef SERVER_ENGINE_LOGIN_H
#define SERVER_ENGINE_LOGIN_H

#include "core/base/bytes.h"
#include "core/base/status.h"
#include "protocol/requests.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { USER_NAME_MAX = 64 };

/* What a token says. It never changes, and its holders are counted, since a reader's thread may be one. */
typedef struct {
    atomic_size_t holders;
    int64_t expires_ns; /* by the wall clock */
    size_t size;
    char packed[]; /* a MessagePack map */
} Claims;

typedef struct {
    Role role; /* ROLE_NONE once a token has expired */
    /* Empty without a login. For a token, "token " and its subject. A stored user's name has no space, so the
     * two never meet; neither has a slash. */
    char user[USER_NAME_MAX + 1];
    Claims *claims; /* NULL without a token */
} Login;

/* For a subject that is too long, or has unfit bytes, `user` has its start and a digest. NULL claims in the
 * result mean that memory ran out. The caller owns the result: see login_clear. */
Login login_of_token(Bytes subject, Bytes packed_claims, int64_t expires_ns);

static inline Bytes login_claims(const Login *login) {
    return login->claims ? (Bytes){login->claims->packed, login->claims->size} : (Bytes){"", 0};
}

static inline bool login_has_expired(const Login *login) {
    return login->claims && login->role == ROLE_NONE;
}

/* The same user, role and claims. */
bool login_equal(const Login *left, const Login *right);

/* A copy that owns its claims, and so needs login_clear. A plain assignment only borrows them. */
static inline Login login_copy(const Login *login) {
    if (UNLIKELY(login->claims != NULL)) atomic_fetch_add(&login->claims->holders, 1);
    return *login;
}

static inline void login_clear(Login *login) {
    if (UNLIKELY(login->claims != NULL) && atomic_fetch_sub(&login->claims->holders, 1) == 1)
        free(login->claims);
    login->claims = NULL;
    login->role = ROLE_NONE;
    login->user[0] = '\0';
}

static inline void login_assign(Login *owner, const Login *login) {
    Login copy = login_copy(login);
    login_clear(owner);
    *owner = copy;
}

#endif
