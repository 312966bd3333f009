/* Unpacks a message into msgpack-c's objects, as many values at a time as the caller likes.
 *
 * msgpack_unpack cannot be paused, and takes most of a second for the largest request. msgpack-c's streaming
 * unpacker can be, but needs its own copy of the message. */
#ifndef PROTOCOL_UNPACKER_H
#define PROTOCOL_UNPACKER_H

#include "core/base/status.h"
#include "protocol/scanner.h"

#include <msgpack.h>

typedef enum {
    UNPACK_DONE,
    UNPACK_MORE,      /* call again */
    UNPACK_MALFORMED, /* not MessagePack, cut short, or nested over SCAN_MAX_DEPTH deep */
    UNPACK_NO_MEMORY,
} UnpackResult;

/* The places of a container that are yet to be filled. */
typedef struct {
    msgpack_object *next, *end;
} Unfilled;

typedef struct {
    msgpack_object root; /* the message, once it is done */
    Bytes rest;
    size_t depth;
    Unfilled open[SCAN_MAX_DEPTH + 1];
} Unpacker;

/* The unpacker may be moved once it has run. The objects will point into `message`. */
static inline void unpacker_init(Unpacker *unpacker, Bytes message) {
    unpacker->rest = message;
    unpacker->depth = 0;
    unpacker->open[0] = (Unfilled){&unpacker->root, &unpacker->root + 1};
}

/* Unpacks up to `most` more values. The items of containers are allocated in `zone`. */
UnpackResult unpacker_run(Unpacker *unpacker, msgpack_zone *zone, size_t most);

#endif
