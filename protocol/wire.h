/* The envelope and the values of the wire protocol (docs/reference/protocol.md), on top of msgpack-c.
 * The `wire_pack_` calls return 0, or what the packer's callback returned when it failed. */
#ifndef PROTOCOL_WIRE_H
#define PROTOCOL_WIRE_H

#include "core/base/bytes.h"

#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/decimal.h"

#define WIRE_DEFAULT_ADDRESS "127.0.0.1:7568"

enum {
    WIRE_MAX_MESSAGE_BYTES = 64 << 20, /* the server's default, for a request and for a reply */
    WIRE_MAX_VALUE_DEPTH = 24,
};

enum {
    WIRE_EXT_TIMESTAMP = -1,
    WIRE_EXT_REFERENCE = 1,
    WIRE_EXT_RESULT = 2,
    /* References in the reply to a `txn` with the option `kinds`. */
    WIRE_EXT_LIST = 3,
    WIRE_EXT_MAP = 4,
    WIRE_EXT_METHOD = 5,
    WIRE_EXT_DECIMAL = 6, /* its digits, in ASCII */
    WIRE_EXT_SIGNED = 7,  /* a reference of the role `call` */
    WIRE_EXT_QUERY = 8,   /* a reference in the reply to a `txn` with the option `queries` */
};

/* A signed reference is the object's id, big-endian, and then a MAC that binds the id to one user. Its text
 * is the id in decimal, "-", and the MAC in hex. */
enum { WIRE_MAC_BYTES = 16, WIRE_SIGNED_BYTES = 8 + WIRE_MAC_BYTES, WIRE_SIGNED_TEXT_SIZE = 54 };

typedef enum { WIRE_REQUEST, WIRE_RESPONSE, WIRE_NOTIFICATION } WireKind;

/* The parts of a message, borrowed from its unpacked form. */
typedef struct {
    WireKind kind;
    uint32_t id;                  /* request, response */
    msgpack_object_str method;    /* request, notification */
    msgpack_object_array params;  /* request, notification */
    const msgpack_object *error;  /* response; NULL on success */
    const msgpack_object *result; /* response */
} WireMessage;

/* Takes a message apart. Gives NULL, or a sentence that says what is wrong with it. */
const char *wire_read_message(const msgpack_object *object, WireMessage *message);

/* Reads the id from the first bytes of a request, to answer one that cannot be unpacked. */
bool wire_peek_request_id(const char *data, size_t size, uint32_t *id);

/* These pack a message up to its params; the caller packs `param_count` values after. */
int wire_pack_request(msgpack_packer *packer, uint32_t id, const char *method, size_t param_count);
int wire_pack_notification(msgpack_packer *packer, const char *method, size_t param_count);
/* The caller packs the error and the result after. */
int wire_pack_response(msgpack_packer *packer, uint32_t id);

int wire_pack_text(msgpack_packer *packer, const char *text);
int wire_pack_reference(msgpack_packer *packer, uint64_t id);
int wire_pack_id(msgpack_packer *packer, int8_t ext_type, uint64_t id);
int wire_pack_decimal(msgpack_packer *packer, Decimal decimal);
int wire_pack_result_index(msgpack_packer *packer, uint32_t index);

/* Each is false if the value is of another kind, or is not well formed. */
bool wire_read_integer(const msgpack_object *value, int64_t *integer);
bool wire_read_reference(const msgpack_object *value, uint64_t *id);
bool wire_read_result_index(const msgpack_object *value, uint32_t *index);
bool wire_read_decimal(const msgpack_object *value, Decimal *decimal);
bool wire_read_timestamp(const msgpack_object *value, msgpack_timestamp *timestamp);

/* `*mac` points into the value. */
bool wire_read_signed(const msgpack_object *value, uint64_t *id, const uint8_t **mac);
int wire_pack_signed(msgpack_packer *packer, uint64_t id, const uint8_t mac[WIRE_MAC_BYTES]);
bool wire_signed_to_text(const msgpack_object *value, char text[WIRE_SIGNED_TEXT_SIZE]);
bool wire_signed_from_text(const char *text, char body[WIRE_SIGNED_BYTES]);

/* Finds the next reference of any kind in packed values, and moves past it. */
bool wire_next_reference(Bytes *packed, uint64_t *id);

/* Whether `value` is this str. */
bool wire_is_text(const msgpack_object *value, const char *text);

/* The value under the str `key`. NULL if there is none, or if `map` is NULL or not a map. */
const msgpack_object *wire_field(const msgpack_object *map, const char *key);

#endif
