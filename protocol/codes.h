/* The codes of error replies. docs/reference/protocol.md says what each means. */
#ifndef PROTOCOL_CODES_H
#define PROTOCOL_CODES_H

#include <msgpack.h>

typedef enum {
    CODE_NONE,
    CODE_BAD_REQUEST,
    CODE_SYNTAX,
    CODE_EXCEPTION,
    CODE_NOT_FOUND,
    CODE_CONFLICT,
    CODE_CONSTRAINT,
    CODE_BUDGET,
    CODE_LIMIT,
    CODE_DENIED,
    CODE_STORAGE,
    CODE_GAP,
    CODE_NOT_LEADER,
    CODE_UNKNOWN_OUTCOME,
    CODE_COUNT,
} ErrorCode;

/* The name on the wire, such as "not_found". */
const char *error_code_name(ErrorCode code);

/* The code of an error reply's map. CODE_NONE if it has none that this version knows. */
ErrorCode error_code_of(const msgpack_object *error);

#endif
