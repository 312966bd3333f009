/* The table of requests. Dispatch, parameter checks, permissions and `help` all read these rows. */
#ifndef PROTOCOL_REQUESTS_H
#define PROTOCOL_REQUESTS_H

#include <msgpack.h>
#include <stdbool.h>

/* Each role may do all that the ones before it may. */
typedef enum { ROLE_NONE, ROLE_CALL, ROLE_READ, ROLE_WRITE, ROLE_ADMIN } Role;

const char *role_name(Role role);
/* ROLE_NONE if `name` is not "call", "read", "write" or "admin". */
Role role_named(const char *name, size_t size);

/* Lookup goes in this order, so the frequent ones come first. The numbers are not stored or sent. */
typedef enum {
    REQUEST_GET,
    REQUEST_SET,
    REQUEST_SEND,
    REQUEST_TXN,
    REQUEST_NEW,
    REQUEST_UPSERT,
    REQUEST_REMOVE,
    REQUEST_QUERY,
    REQUEST_EVAL,
    REQUEST_PING,
    REQUEST_EXEC,
    REQUEST_INSPECT,
    REQUEST_COMPLETE,
    REQUEST_SNAPSHOT,
    REQUEST_RELEASE,
    REQUEST_WATCH,
    REQUEST_UNWATCH,
    REQUEST_CHANGES,
    REQUEST_HISTORY,
    REQUEST_LOG,
    REQUEST_REVERT,
    REQUEST_CANCEL,
    REQUEST_STATS,
    REQUEST_SLOWLOG,
    REQUEST_HELP,
    REQUEST_SWEEP,
    REQUEST_AUTH,
    REQUEST_LOGIN,
    REQUEST_WHOAMI,
    REQUEST_USER,
    REQUEST_GC,
    REQUEST_FORGET,
    REQUEST_CENSUS,
    REQUEST_WHY,
    REQUEST_LINT,
    REQUEST_BACKUP,
    REQUEST_DUMP,
    REQUEST_VERIFY,
    REQUEST_CHUNK,
    REQUEST_FOLLOW,
    REQUEST_CLASSES,
    REQUEST_TASKS,
    REQUEST_TASK,
    REQUEST_ADVANCE,
    REQUEST_SCHEDULES,
    REQUEST_QUEUES,
    REQUEST_STALE,
    REQUEST_CLUSTER,
    REQUEST_COUNT,
} RequestKind;

typedef enum { PARAM_ANY, PARAM_TEXT, PARAM_COUNT, PARAM_BOOL, PARAM_ARRAY, PARAM_MAP } ParamType;

typedef struct {
    const char *name; /* NULL after the last */
    ParamType type;   /* PARAM_COUNT is an integer from 0 */
    bool optional;    /* may be left off, or be nil */
} Param;

enum { REQUEST_MAX_PARAMS = 3 };

typedef struct {
    const char *name;
    Param params[REQUEST_MAX_PARAMS];
    Role role;   /* the lowest role that may send it */
    bool is_op;  /* may stand in a `txn`; one that does not write, in a `check` or a `watch` too */
    bool writes; /* it always writes; false for `send`, `eval` and `exec`, which only may */
    const char *help;
    const char *example; /* params, as JSON */
} RequestRow;

extern const RequestRow request_rows[REQUEST_COUNT];

/* REQUEST_COUNT if there is no such request. */
RequestKind request_named(const char *name, size_t size);

/* Writes the params as the docs show them: "target, name, args?". */
void request_signature(const RequestRow *row, char *text, size_t capacity);

/* Checks the number and the types of `params`. If they are wrong, gives false and writes why. */
bool request_accepts(const RequestRow *row, msgpack_object_array params, char *why, size_t capacity);

/* Whether `value` is of this type, and the type in words: "a string". */
bool param_type_matches(ParamType type, const msgpack_object *value);
const char *param_type_name(ParamType type);

#endif
