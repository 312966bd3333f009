/* How code outside the evaluator fails: it returns a Status and describes the failure in an Error. */
#ifndef CORE_BASE_STATUS_H
#define CORE_BASE_STATUS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OWNER_OF(member, Type, field) ((Type *)((char *)(member)-offsetof(Type, field)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Each failure has the meaning of the wire error of the same name (docs/reference/protocol.md). A failed task
 * stores the number, so new ones go at the end. */
typedef enum {
    STATUS_OK,
    ERR_BAD_REQUEST,
    ERR_SYNTAX,
    ERR_EXCEPTION,
    ERR_NOT_FOUND,
    ERR_CONFLICT,
    ERR_CONSTRAINT,
    ERR_BUDGET,
    ERR_LIMIT,
    ERR_DENIED,
    ERR_STORAGE,
    ERR_GAP,
    ERR_NOT_LEADER,
    ERR_UNKNOWN_OUTCOME,
} Status;

enum { ERROR_MESSAGE_SIZE = 512 };

typedef struct {
    Status status;
    char message[ERROR_MESSAGE_SIZE]; /* valid UTF-8 if the arguments were, even when cut */
    bool is_damage; /* an ERR_STORAGE for damage to the database's files, and not for a fault that may pass */
} Error;

/* Fills `error` and returns `status`. */
PRINTF_LIKE(3) Status error_set(Error *error, Status status, const char *format, ...);
Status error_set_list(Error *error, Status status, const char *format, va_list arguments);

/* The same for an ERR_STORAGE that `is_damage`. */
PRINTF_LIKE(2) Status error_set_damage(Error *error, const char *format, ...);

/* A borrowed run of bytes. */
typedef struct {
    const char *data;
    size_t size;
} Bytes;

/* The id of a stored object; 0 is none. Ids fit in 60 bits and are never reused. */
typedef uint64_t Oid;

#endif
