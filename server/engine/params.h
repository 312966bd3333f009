/* Reading a request's params and options. */
#ifndef SERVER_ENGINE_PARAMS_H
#define SERVER_ENGINE_PARAMS_H

#include "server/engine/request.h"

/* A param, or NULL if it is nil or left off. */
static inline const msgpack_object *param_at(msgpack_object_array params, uint32_t index) {
    return index < params.size && params.ptr[index].type != MSGPACK_OBJECT_NIL ? &params.ptr[index] : NULL;
}

static inline Bytes param_text(const msgpack_object *param) {
    return (Bytes){param->via.str.ptr, param->via.str.size};
}

/* Of an option of PARAM_BOOL, which may be NULL. */
static inline bool option_is_true(const msgpack_object *option) {
    return option && option->via.boolean;
}

/* For "%.*s" in a message: a client's text, cut to a length that leaves room for the cause. */
#define SHOWN(bytes) (int)((bytes).size < 80 ? (bytes).size : 80), (bytes).data

typedef struct {
    const char *name;
    ParamType type;
    const msgpack_object **value; /* set to NULL if the option is nil or not given */
} Option;

/* Reads a map of options (or NULL). An unknown, repeated or mistyped one gives false, with `request->error`
 * set. */
MUST_USE bool request_read_options(Request *request, const msgpack_object *map, const Option *options,
                                   size_t count);

/* For a request whose first param is an action, which uses only the first `count` params. False, with
 * `request->error` set, if a later one is given. */
MUST_USE bool request_uses_params(Request *request, uint32_t count);

#endif
