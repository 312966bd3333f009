#include "server/engine/keys.h"

#include "core/base/byte_order.h"
#include "core/base/msgpack_walk.h"
#include "core/lib/objects/claims.h"
#include "server/engine/engine.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/key_purge.h"
#include "server/engine/params.h"

#include <xxhash.h>

enum {
    KEY_MAX_BYTES = 256,
    EXPIRY_AT = 2,
    FINGERPRINT_AT = 11,
    RESULT_AT = 19,
    FIXEXT_8 = 0xd7,
    REFERENCE_BYTES = 10,
};

typedef struct {
    char data[STORE_SYSTEM_KEY_MAX];
} KeyName;

typedef struct {
    Store *store;
    ByteBuffer value;
    KeyName name;
} Keys;

extern const Service keys_service;

static Keys *keys_of(const Request *request) {
    return engine_service(request->engine, &keys_service);
}

uint64_t keys_now(const Engine *engine) {
    return (uint64_t)(clock_age_ns(engine) / NS_PER_SECOND);
}

static Bytes name_of(const Request *request, KeyName *name) {
    char *key = stpcpy(stpcpy(stpcpy(name->data, KEYS_PREFIX), request->login.user), "/");
    memcpy(key, request->txn.key.data, request->txn.key.size);
    return (Bytes){name->data, (size_t)(key - name->data) + request->txn.key.size};
}

static uint64_t hash_number(uint64_t number, uint64_t seed) {
    char bytes[sizeof number];
    save_le64(bytes, number);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, seed);
}

/* The same however the values were encoded, and in whatever order a map came. It is stored: never change it.
 */
static uint64_t fingerprint(const msgpack_object *value) {
    uint64_t hash = 0;
    switch (value->type) {
    case MSGPACK_OBJECT_NIL: return hash_number(0, 'n');
    case MSGPACK_OBJECT_BOOLEAN: return hash_number(value->via.boolean, 't');
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return hash_number(value->via.u64, 'i');
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: return hash_number(value->via.u64, 'f');
    case MSGPACK_OBJECT_STR: return XXH3_64bits_withSeed(value->via.str.ptr, value->via.str.size, 's');
    case MSGPACK_OBJECT_BIN: return XXH3_64bits_withSeed(value->via.bin.ptr, value->via.bin.size, 'b');
    case MSGPACK_OBJECT_EXT:
        return XXH3_64bits_withSeed(value->via.ext.ptr, value->via.ext.size,
                                    256U + (uint8_t)value->via.ext.type);
    case MSGPACK_OBJECT_ARRAY:
        for (uint32_t i = 0; i < value->via.array.size; i++)
            hash = hash_number(fingerprint(&value->via.array.ptr[i]), hash);
        return hash_number(hash, 'a');
    case MSGPACK_OBJECT_MAP:
        for (uint32_t i = 0; i < value->via.map.size; i++)
            hash +=
                hash_number(fingerprint(&value->via.map.ptr[i].val), fingerprint(&value->via.map.ptr[i].key));
        break;
    }
    return hash_number(hash, 'm');
}

/* Under other claims the same ops see and write other rows, so they are another request. */
static uint64_t request_fingerprint(const Request *request) {
    uint64_t hash = fingerprint(&request->params.ptr[0]);
    Bytes claims = login_claims(&request->login);
    PackedToken map;
    if (claims.size == 0 || !packed_take_token(&claims, &map)) return hash;
    for (Bytes name, value; packed_take_value(&claims, &name) && packed_take_value(&claims, &value);)
        if (!claim_is_of_one_token(packed_scalar_body(name)))
            hash += XXH3_64bits_withSeed(value.data, value.size, XXH3_64bits(name.data, name.size));
    return hash;
}

uint64_t keys_expiry(Bytes value) {
    return value.size > RESULT_AT ? load_be64(value.data + EXPIRY_AT) : UINT64_MAX;
}

static bool has_expired(Bytes value, uint64_t now) {
    return keys_expiry(value) < now;
}

KeyState keys_recall(Request *request, Oid *task) {
    Error *error = &request->error;
    if (request->txn.key.size == 0 || request->txn.key.size > KEY_MAX_BYTES) {
        error_set(error, request->txn.key.size ? ERR_LIMIT : ERR_BAD_REQUEST, "a key must have 1 to %d bytes",
                  KEY_MAX_BYTES);
        return KEY_REFUSED;
    }
    KeyName name;
    Bytes value;
    Status status = store_system_get(request->engine->store, name_of(request, &name), &value, error);
    if (status == ERR_NOT_FOUND || (!status && has_expired(value, keys_now(request->engine)))) {
        error->status = STATUS_OK;
        return KEY_UNUSED;
    }
    if (status) return KEY_REFUSED;
    if (value.size <= RESULT_AT)
        error_set(error, ERR_STORAGE, "the record of the key '%.*s' is damaged", SHOWN(request->txn.key));
    else if (load_be64(value.data + FINGERPRINT_AT) != request_fingerprint(request))
        error_set(error, ERR_BAD_REQUEST,
                  "the key '%.*s' was used with other ops%s; give each request its own",
                  SHOWN(request->txn.key), request->login.claims ? ", or under other claims" : "");
    if (error->status) return KEY_REFUSED;
    Bytes result = {value.data + RESULT_AT, value.size - RESULT_AT};
    if (result.size == REFERENCE_BYTES && (uint8_t)result.data[0] == FIXEXT_8) {
        *task = load_be64(result.data + REFERENCE_BYTES - sizeof *task);
        return KEY_SUSPENDED;
    }
    byte_buffer_append(&request->result, result.data, result.size);
    for (Oid oid; wire_next_reference(&result, &oid);) garbage_touch(request->engine->garbage, oid);
    return KEY_ANSWERED;
}

static uint64_t expiry_from_now(const Engine *engine) {
    return keys_now(engine) + engine->options.key_retention_seconds;
}

static Status put_entry(Request *request, Bytes name, uint64_t expiry, uint64_t ops, Bytes result) {
    Keys *keys = keys_of(request);
    ByteBuffer *value = &keys->value;
    byte_buffer_clear(value);
    msgpack_packer packer = byte_buffer_packer(value);
    msgpack_pack_array(&packer, 3);
    msgpack_pack_fix_uint64(&packer, expiry);
    msgpack_pack_fix_uint64(&packer, ops);
    byte_buffer_append(value, result.data, result.size);
    if (value->failed) return store_out_of_memory(&request->error);
    store_note_keyed(keys->store);
    return store_system_put(keys->store, name, byte_buffer_bytes(value), &request->error);
}

Status keys_record(Request *request) {
    key_purge_note(request->engine, request->txn.key);
    return put_entry(request, name_of(request, &keys_of(request)->name), expiry_from_now(request->engine),
                     request_fingerprint(request), byte_buffer_bytes(&request->result));
}

Bytes keys_record_task(Request *request, Oid task) {
    key_purge_note(request->engine, request->txn.key);
    Bytes name = name_of(request, &keys_of(request)->name);
    byte_buffer_clear(&request->result);
    wire_pack_reference(&request->packer, task);
    put_entry(request, name, UINT64_MAX, request_fingerprint(request), byte_buffer_bytes(&request->result));
    return name;
}

Status keys_conclude_task(Request *request, Bytes name, bool succeeded) {
    Bytes old;
    Error error;
    /* A task that came by a dump has no entry here. */
    if (store_system_get(request->engine->store, name, &old, &error) || old.size <= RESULT_AT)
        return STATUS_OK;
    Bytes result =
        succeeded ? byte_buffer_bytes(&request->result) : (Bytes){old.data + RESULT_AT, old.size - RESULT_AT};
    return put_entry(request, name, expiry_from_now(request->engine), load_be64(old.data + FINGERPRINT_AT),
                     result);
}

static void tick(Engine *engine, void *state) {
    byte_buffer_deinit(&((Keys *)state)->value);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    ((Keys *)state)->store = engine->store;
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    byte_buffer_deinit(&((Keys *)state)->value);
}

const Service keys_service = {.state_size = sizeof(Keys), .start = start, .stop = stop, .tick = tick};
