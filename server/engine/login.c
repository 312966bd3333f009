#include "server/engine/login.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define TOKEN_PREFIX "token "

enum { DIGEST_BYTES = 16, DIGEST_DIGITS = 2 * DIGEST_BYTES };

static size_t plain_prefix_size(Bytes subject) {
    size_t size = 0;
    while (size < subject.size && subject.data[size] > ' ' && subject.data[size] < 0x7f &&
           subject.data[size] != '/')
        size++;
    return size;
}

static void name_subject(Bytes subject, char user[USER_NAME_MAX + 1]) {
    size_t plain = plain_prefix_size(subject), room = USER_NAME_MAX - strlen(TOKEN_PREFIX);
    if (plain == subject.size && plain <= room) {
        (void)snprintf(user, USER_NAME_MAX + 1, TOKEN_PREFIX "%.*s", (int)plain, subject.data);
        return;
    }
    unsigned char digest[DIGEST_BYTES];
    char digits[DIGEST_DIGITS + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)subject.data, subject.size, NULL, 0);
    sodium_bin2hex(digits, sizeof digits, digest, sizeof digest);
    room -= DIGEST_DIGITS + 1;
    /* The second space keeps these names apart from the plain ones. */
    (void)snprintf(user, USER_NAME_MAX + 1, TOKEN_PREFIX "%.*s %s", (int)(plain < room ? plain : room),
                   subject.data, digits);
}

Login login_of_token(Bytes subject, Bytes packed_claims, int64_t expires_ns) {
    Login login = {.role = ROLE_CALL, .claims = malloc(sizeof(Claims) + packed_claims.size)};
    if (!login.claims) return (Login){.role = ROLE_NONE};
    atomic_init(&login.claims->holders, 1);
    login.claims->expires_ns = expires_ns;
    login.claims->size = packed_claims.size;
    memcpy(login.claims->packed, packed_claims.data, packed_claims.size);
    name_subject(subject, login.user);
    return login;
}

bool login_equal(const Login *left, const Login *right) {
    return left->role == right->role && strcmp(left->user, right->user) == 0 &&
           (left->claims == right->claims || bytes_compare(login_claims(left), login_claims(right)) == 0);
}
