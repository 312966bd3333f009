/* Looks up requests and roles by name, and checks params against a request's row. */
#include "protocol/requests.h"

#include <stdio.h>
#include <string.h>

static const char *const role_names[] = {[ROLE_NONE] = "none",
                                         [ROLE_CALL] = "call",
                                         [ROLE_READ] = "read",
                                         [ROLE_WRITE] = "write",
                                         [ROLE_ADMIN] = "admin"};

static bool is_named(const char *known, const char *name, size_t size) {
    size_t i = 0;
    while (i < size && known[i] != '\0' && known[i] == name[i]) i++;
    return i == size && known[i] == '\0';
}

const char *role_name(Role role) {
    return role_names[role];
}

Role role_named(const char *name, size_t size) {
    for (Role role = ROLE_CALL; role <= ROLE_ADMIN; role++)
        if (is_named(role_names[role], name, size)) return role;
    return ROLE_NONE;
}

RequestKind request_named(const char *name, size_t size) {
    RequestKind kind = 0;
    while (kind < REQUEST_COUNT && !is_named(request_rows[kind].name, name, size)) kind++;
    return kind;
}

void request_signature(const RequestRow *row, char *text, size_t capacity) {
    size_t size = 0;
    text[0] = '\0';
    for (size_t i = 0; i < REQUEST_MAX_PARAMS && row->params[i].name && size < capacity; i++)
        size += (size_t)snprintf(text + size, capacity - size, "%s%s%s", i > 0 ? ", " : "",
                                 row->params[i].name, row->params[i].optional ? "?" : "");
}

bool param_type_matches(ParamType type, const msgpack_object *value) {
    switch (type) {
    case PARAM_TEXT: return value->type == MSGPACK_OBJECT_STR;
    case PARAM_COUNT: return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= INT64_MAX;
    case PARAM_BOOL: return value->type == MSGPACK_OBJECT_BOOLEAN;
    case PARAM_ARRAY: return value->type == MSGPACK_OBJECT_ARRAY;
    case PARAM_MAP: return value->type == MSGPACK_OBJECT_MAP;
    case PARAM_ANY: break;
    }
    return true;
}

const char *param_type_name(ParamType type) {
    static const char *const names[] = {
        [PARAM_ANY] = "a value",        [PARAM_TEXT] = "a string",  [PARAM_COUNT] = "an integer from 0",
        [PARAM_BOOL] = "true or false", [PARAM_ARRAY] = "an array", [PARAM_MAP] = "a map"};
    return names[type];
}

bool request_accepts(const RequestRow *row, msgpack_object_array params, char *why, size_t capacity) {
    uint32_t i = 0;
    for (; i < REQUEST_MAX_PARAMS && row->params[i].name; i++) {
        const Param *param = &row->params[i];
        if (param->optional && (i >= params.size || params.ptr[i].type == MSGPACK_OBJECT_NIL)) continue;
        if (i < params.size && param_type_matches(param->type, &params.ptr[i])) continue;
        char signature[64];
        request_signature(row, signature, sizeof signature);
        (void)snprintf(why, capacity, "%s(%s): %s %s%s", row->name, signature, param->name,
                       i < params.size ? "must be " : "is missing",
                       i < params.size ? param_type_name(param->type) : "");
        return false;
    }
    if (params.size <= i) return true;
    char signature[64];
    request_signature(row, signature, sizeof signature);
    (void)snprintf(why, capacity, "%s(%s): too many params (%u)", row->name, signature, params.size);
    return false;
}
