/* The secret under which the references of the role `call` are signed. It is in the store's system space:
 *
 *     key:    "secret/" and the first id that the entry signs, in 16 hex digits
 *     value:  16 random bytes, as a bin
 *
 * A database starts with one entry. A restored one gives out again the ids that its original gave out after
 * the backup, and to other objects. So a restore adds an entry for those ids: references to the objects of
 * the backup stay good, and later ones lead nowhere. */
#ifndef SERVER_ENGINE_SECRET_H
#define SERVER_ENGINE_SECRET_H

#include "core/base/environment.h"
#include "protocol/wire.h"
#include "store/snapshot.h"

typedef struct Engine Engine;

#define SECRET_PREFIX "secret/"

enum { SECRET_BYTES = 16, SECRET_MOST_ERAS = 16 };

/* The engine's copy of the newest entries. It has none until secret_prepare has succeeded. */
typedef struct {
    struct {
        Oid first;
        uint8_t key[SECRET_BYTES];
    } eras[SECRET_MOST_ERAS];
    size_t count;
    Status failure; /* why there is none */
} Secret;

/* Reads the secret, if the store has one. */
void secret_load(Engine *engine);

/* Has the coming commit store a secret, unless there is one. */
MUST_USE Status secret_join_commit(Engine *engine, Error *error);

/* For a cluster that has lost commits: has the coming commit add an entry for the ids that are not in use.
 * Call secret_load after that commit. */
MUST_USE Status secret_join_era(Engine *engine, Error *error);

/* Makes sure of a secret, by a commit of its own if need be. Call it between transactions. */
void secret_prepare(Engine *engine);

/* `secret` must have an entry. */
void secret_sign(const Secret *secret, Oid oid, const char *user, uint8_t mac[WIRE_MAC_BYTES]);

/* An entry as it is stored. */
typedef struct {
    char key[sizeof SECRET_PREFIX + 16];
    char value[2 + SECRET_BYTES];
} SecretEntry;

SecretEntry secret_entry_new(Environment *environment, Oid first);

/* Whether this key of the system space is the secret's. If so, gives the first id that its entry signs. */
bool secret_read_key(Bytes key, Oid *first);

/* For a restore, which has met an entry of the secret: adds the entry for the ids from `next_oid` on. */
MUST_USE Status secret_begin_era(StoreBuilder *builder, Environment *environment, Oid next_oid, Error *error);

#endif
