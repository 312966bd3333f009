/* The names of the error codes. */
#include "protocol/codes.h"

#include "protocol/wire.h"

static const char *const names[CODE_COUNT] = {
    [CODE_NONE] = "",
    [CODE_BAD_REQUEST] = "bad_request",
    [CODE_SYNTAX] = "syntax",
    [CODE_EXCEPTION] = "exception",
    [CODE_NOT_FOUND] = "not_found",
    [CODE_CONFLICT] = "conflict",
    [CODE_CONSTRAINT] = "constraint",
    [CODE_BUDGET] = "budget",
    [CODE_LIMIT] = "limit",
    [CODE_DENIED] = "denied",
    [CODE_STORAGE] = "storage",
    [CODE_GAP] = "gap",
    [CODE_NOT_LEADER] = "not_leader",
    [CODE_UNKNOWN_OUTCOME] = "unknown_outcome",
};

const char *error_code_name(ErrorCode code) {
    return names[code];
}

ErrorCode error_code_of(const msgpack_object *error) {
    const msgpack_object *name = wire_field(error, "code");
    for (ErrorCode code = CODE_BAD_REQUEST; name && code < CODE_COUNT; code++)
        if (wire_is_text(name, names[code])) return code;
    return CODE_NONE;
}
