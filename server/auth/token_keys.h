/* The keys that check tokens, read from the file of --token-secret or --token-keys. */
#ifndef SERVER_AUTH_TOKEN_KEYS_H
#define SERVER_AUTH_TOKEN_KEYS_H

#include "core/base/array.h"
#include "core/base/bytes.h"
#include "core/base/status.h"

#include <jwt.h>

typedef struct {
    unsigned algorithms;  /* a bit for each jwt_alg_t; the kind of the key decides them, never a token */
    char *id;             /* the `kid` of a JSON Web Key, or NULL */
    unsigned char *bytes; /* the secret, or the public key as PEM */
    int size;
} TokenKey;

typedef ARRAY_OF(TokenKey) TokenKeys;

/* Each replaces `*keys`, or fails with ERR_BAD_REQUEST and leaves them as they were. The first takes all the
 * file's bytes as one secret. The second takes public keys and certificates as PEM, or a JSON Web Key Set. */
MUST_USE Status token_keys_read_secret(const char *path, TokenKeys *keys, Error *error);
MUST_USE Status token_keys_read_public(const char *path, TokenKeys *keys, Error *error);

void token_keys_deinit(TokenKeys *keys);

#endif
