#include "server/engine/secret.h"

#include "core/base/byte_order.h"
#include "server/engine/engine.h"

#include <inttypes.h>
#include <sodium.h>

enum { BIN_8 = 0xc4 };

_Static_assert(SECRET_BYTES == crypto_shorthash_siphashx24_KEYBYTES, "the secret is the MAC's key");
_Static_assert(WIRE_MAC_BYTES == crypto_shorthash_siphashx24_BYTES, "the MAC fills its place");

SecretEntry secret_entry_new(Environment *environment, Oid first) {
    SecretEntry entry = {.value = {(char)BIN_8, SECRET_BYTES}};
    (void)snprintf(entry.key, sizeof entry.key, SECRET_PREFIX "%016" PRIx64, first);
    environment_random(environment, entry.value + 2, SECRET_BYTES);
    return entry;
}

bool secret_read_key(Bytes key, Oid *first) {
    SecretEntry entry = {0};
    if (key.size != sizeof entry.key - 1 || memcmp(key.data, SECRET_PREFIX, strlen(SECRET_PREFIX)) != 0)
        return false;
    memcpy(entry.key, key.data, key.size);
    *first = strtoull(entry.key + strlen(SECRET_PREFIX), NULL, 16);
    return true;
}

static bool add_era(void *context, Bytes key, Bytes value) {
    Secret *secret = context;
    Oid first;
    if (!secret_read_key(key, &first) || value.size != 2 + SECRET_BYTES) return true;
    if (secret->count == SECRET_MOST_ERAS)
        memmove(secret->eras, secret->eras + 1, --secret->count * sizeof *secret->eras);
    secret->eras[secret->count].first = first;
    memcpy(secret->eras[secret->count++].key, value.data + 2, SECRET_BYTES);
    return true;
}

void secret_load(Engine *engine) {
    Secret *secret = &engine->secret;
    *secret = (Secret){0};
    Error error;
    Status status =
        store_system_scan(engine->store, bytes_of(SECRET_PREFIX), bytes_of(""), add_era, secret, &error);
    if (status) *secret = (Secret){.failure = status};
}

static bool is_missing(Engine *engine) {
    if (engine->secret.count == 0) secret_load(engine);
    return engine->secret.count == 0 && !engine->secret.failure;
}

static Status put_entry(Engine *engine, Oid first, Error *error) {
    SecretEntry entry = secret_entry_new(engine_environment(engine), first);
    return store_system_put(engine->store, bytes_of(entry.key), (Bytes){entry.value, sizeof entry.value},
                            error);
}

Status secret_join_commit(Engine *engine, Error *error) {
    return is_missing(engine) ? put_entry(engine, 0, error) : STATUS_OK;
}

Status secret_join_era(Engine *engine, Error *error) {
    return is_missing(engine) ? STATUS_OK : put_entry(engine, store_next_oid(engine->store), error);
}

void secret_prepare(Engine *engine) {
    if (!is_missing(engine)) return;
    Error error;
    Status status = engine->replica.is_follower ? ERR_NOT_LEADER : secret_join_commit(engine, &error);
    if (!status) status = engine_commit_as(engine, &(Author){.verb = bytes_of("secret")}, &error);
    if (status)
        engine->secret.failure = status;
    else
        secret_load(engine);
}

void secret_sign(const Secret *secret, Oid oid, const char *user, uint8_t mac[WIRE_MAC_BYTES]) {
    size_t era = secret->count - 1, size = strlen(user);
    while (era > 0 && secret->eras[era].first > oid) era--;
    char message[sizeof oid + sizeof((Login){0}).user];
    save_be64(message, oid);
    memcpy(message + sizeof oid, user, size + 1);
    crypto_shorthash_siphashx24(mac, (const uint8_t *)message, sizeof oid + size, secret->eras[era].key);
}

Status secret_begin_era(StoreBuilder *builder, Environment *environment, Oid next_oid, Error *error) {
    SecretEntry entry = secret_entry_new(environment, next_oid);
    return store_builder_put_system(builder, bytes_of(entry.key), (Bytes){entry.value, sizeof entry.value},
                                    error);
}
