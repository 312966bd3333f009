/* libslotdb: the C client of SlotDB.
 *
 *     Slotdb *db = slotdb_new("127.0.0.1:7568");
 *     SlotdbValue *balance = NULL;
 *     if (slotdb_get(db, SLOTDB_LIST(slotdb_text("accounts"), slotdb_text("a:17")), slotdb_text("balance"),
 *                    &balance) != SLOTDB_OK)
 *         fprintf(stderr, "%s\n", slotdb_message(db));
 *     slotdb_value_free(balance);
 *     slotdb_free(db);
 *
 * A handle belongs to one thread at a time; handles share nothing. The library installs no signal handler
 * and raises no SIGPIPE. Build with `pkg-config --cflags --libs slotdb`. */
#ifndef SLOTDB_H
#define SLOTDB_H

#include <msgpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Failures ---- */

typedef enum {
    SLOTDB_OK,
    /* The server's error codes. After any of them but SLOTDB_UNKNOWN_OUTCOME nothing was changed, unless the
     * error has `committed`. */
    SLOTDB_BAD_REQUEST,
    SLOTDB_SYNTAX,
    SLOTDB_EXCEPTION,
    SLOTDB_NOT_FOUND,
    SLOTDB_CONFLICT,
    SLOTDB_CONSTRAINT,
    SLOTDB_BUDGET,
    SLOTDB_LIMIT,
    SLOTDB_DENIED,
    SLOTDB_STORAGE,
    SLOTDB_GAP,
    SLOTDB_NOT_LEADER,
    SLOTDB_UNKNOWN_OUTCOME, /* also when the connection broke under a request that may write */
    /* The library's own codes. */
    SLOTDB_OTHER = 64,  /* the server sent a code that is newer than this library */
    SLOTDB_CONNECTION,  /* no server could be reached, or it went away; nothing was changed */
    SLOTDB_TLS,         /* the handshake failed, or the certificate is not to be trusted */
    SLOTDB_TIMEOUT,     /* the request may still run */
    SLOTDB_INTERRUPTED, /* by slotdb_interrupt; the request may still run */
    SLOTDB_NO_MEMORY,
} SlotdbStatus;

/* The code's name on the wire, such as "not_found". The library's own codes have names in the same style. */
const char *slotdb_status_name(SlotdbStatus status);

/* ---- Values ----
 *
 * A value is msgpack-c's object: look at `type` and `via`, or use the readers below. Values that you build
 * borrow what they point to, and need only last for the call that you pass them to. A request fails
 * with SLOTDB_LIMIT if one was given a size or a count of 2^32 or more. */

typedef msgpack_object SlotdbValue;
typedef msgpack_object_kv SlotdbEntry;

SlotdbValue slotdb_nil(void);
SlotdbValue slotdb_bool(bool truth);
SlotdbValue slotdb_int(int64_t integer);
SlotdbValue slotdb_float(double number);
SlotdbValue slotdb_text(const char *text);                    /* UTF-8; NULL gives nil */
SlotdbValue slotdb_text_sized(const char *text, size_t size); /* may hold NULs */
SlotdbValue slotdb_bytes(const void *data, size_t size);
SlotdbValue slotdb_list(const SlotdbValue *items, size_t count);
SlotdbValue slotdb_map(const SlotdbEntry *entries, size_t count);

/* Room for the bytes of a reference, a date or an op's result, which the value points into. */
typedef struct {
    char bytes[12];
} SlotdbRoom;

SlotdbValue slotdb_ref(SlotdbRoom *room, uint64_t id);
SlotdbValue slotdb_date(SlotdbRoom *room, int64_t unix_seconds, uint32_t nanoseconds);
SlotdbValue slotdb_result_of(SlotdbRoom *room, uint32_t op_index); /* inside a txn */

/* The role `call` cannot name an object by its id, so its references are signed for its user. Pass one back
 * as the value that it came as, or keep its text. Each is false for any other value or text. */
typedef struct {
    char bytes[24];
} SlotdbSignedRoom;
enum { SLOTDB_REF_TEXT_SIZE = 54 };
bool slotdb_ref_to_text(const SlotdbValue *value, char text[SLOTDB_REF_TEXT_SIZE]);
bool slotdb_ref_from_text(SlotdbSignedRoom *room, const char *text, SlotdbValue *value);

/* An exact decimal number, as its digits with a NUL after them: "-1234.50". */
typedef struct {
    char digits[104];
} SlotdbDecimal;

/* From a text such as "19.90"; NULL gives nil. The server refuses what is no number, or has over 34 digits.
 */
SlotdbValue slotdb_decimal(const char *digits);
/* From a count of small units: 1990 with 2 places is 19.90. The value points into `room`. A request fails
 * with SLOTDB_BAD_REQUEST if `places` was above 100. */
SlotdbValue slotdb_decimal_units(SlotdbDecimal *room, int64_t units, unsigned places);

#ifndef __cplusplus
/* The values that these macros build last until the end of the enclosing block. For an empty list use
 * slotdb_list(NULL, 0). */
#define SLOTDB_LIST(...)                                                                                     \
    slotdb_list((const SlotdbValue[]){__VA_ARGS__},                                                          \
                sizeof((const SlotdbValue[]){__VA_ARGS__}) / sizeof(SlotdbValue))
/* SLOTDB_MAP({slotdb_text("limit"), slotdb_int(10)}, ...) */
#define SLOTDB_MAP(...)                                                                                      \
    slotdb_map((const SlotdbEntry[]){__VA_ARGS__},                                                           \
               sizeof((const SlotdbEntry[]){__VA_ARGS__}) / sizeof(SlotdbEntry))
#define SLOTDB_REF(id) slotdb_ref(&(SlotdbRoom){{0}}, id)
#define SLOTDB_DATE(unix_seconds, nanoseconds) slotdb_date(&(SlotdbRoom){{0}}, unix_seconds, nanoseconds)
#define SLOTDB_RESULT_OF(op_index) slotdb_result_of(&(SlotdbRoom){{0}}, op_index)
#endif

/* Each reader is false, and writes nothing, if `value` is NULL or of another kind. */
bool slotdb_read_bool(const SlotdbValue *value, bool *truth);
bool slotdb_read_int(const SlotdbValue *value, int64_t *integer);
bool slotdb_read_number(const SlotdbValue *value,
                        double *number); /* a float, or an int that a double holds */
/* The text is not NUL-terminated. */
bool slotdb_read_text(const SlotdbValue *value, const char **text, size_t *size);
bool slotdb_read_bytes(const SlotdbValue *value, const void **data, size_t *size);
bool slotdb_read_decimal(const SlotdbValue *value, SlotdbDecimal *decimal);
/* A decimal or an int as a count of small units: 19.9 with 2 places is 1990. False if that is not exact. */
bool slotdb_read_decimal_units(const SlotdbValue *value, unsigned places, int64_t *units);
bool slotdb_read_ref(const SlotdbValue *value, uint64_t *id); /* a signed one too */
bool slotdb_read_date(const SlotdbValue *value, int64_t *unix_seconds, uint32_t *nanoseconds);

/* These take NULL and values of any kind, so they chain. */
bool slotdb_is_nil(const SlotdbValue *value);                             /* true for NULL too */
uint32_t slotdb_count(const SlotdbValue *value);                          /* of a list or a map, else 0 */
const SlotdbValue *slotdb_item(const SlotdbValue *list, uint32_t index);  /* NULL if there is none */
const SlotdbValue *slotdb_field(const SlotdbValue *map, const char *key); /* NULL if there is none */

/* Frees a result, with all that is inside it. Takes NULL. */
void slotdb_value_free(SlotdbValue *result);

/* ---- Handles ---- */

typedef struct Slotdb Slotdb;

/* `addresses` is HOST:PORT, tls:HOST:PORT or unix:PATH, or several of them between commas, for a cluster.
 * NULL means $SLOTDB_ADDRESS, or else 127.0.0.1:7568. Gives NULL only when memory is short.
 *
 * The handle connects at its first request, and again at the next one after a connection has broken. It
 * follows the `leader` that a `not_leader` error names. */
Slotdb *slotdb_new(const char *addresses);

/* Closes the connection. Requests that were started and not finished may or may not run. Takes NULL. */
void slotdb_free(Slotdb *db);

/* Connects and logs in now, so that a wrong address or password is reported early. */
SlotdbStatus slotdb_connect(Slotdb *db);

/* slotdb_message says why the last call failed, in a sentence that ends in … if it was cut. slotdb_error
 * gives the server's whole error map (`code`, `message`, `type`, `stack`...), or NULL for a failure of the
 * library's own. Both results last until the next call on `db`. */
const char *slotdb_message(const Slotdb *db);
const SlotdbValue *slotdb_error(const Slotdb *db);

/* Settings for the connections made from now on. The texts are copied. */
SlotdbStatus slotdb_set_login(Slotdb *db, const char *user, const char *password);
/* Logs in with a JSON Web Token, in place of a user and a password. */
SlotdbStatus slotdb_set_token(Slotdb *db, const char *token);
/* The same with a function that gives a fresh token, or NULL if it has none. It is called for each connection
 * and shortly before a token expires, from inside a call on `db`, which it must not use. Its result must last
 * until that call returns. */
typedef const char *SlotdbTokenSource(void *context);
void slotdb_set_token_source(Slotdb *db, SlotdbTokenSource *source, void *context);
/* Trusts the certificates in this PEM file in place of the system's. The server's certificate and its host
 * name are always verified. */
SlotdbStatus slotdb_set_tls_ca(Slotdb *db, const char *path);

/* How long one call may wait. The default, 0, is for ever, since a method may suspend for days. */
void slotdb_set_timeout(Slotdb *db, unsigned timeout_ms);

/* Sets for how long a request is retried after a broken connection or `unknown_outcome`. The default is
 * 10,000 ms with several addresses. With one address it is 0, which turns retrying off. While retrying is on,
 * each request that may write is sent as a `txn` with a random `key`, unless it has its own, so that it takes
 * effect only once. */
void slotdb_set_retry(Slotdb *db, unsigned retry_ms);

/* Makes the requests that are started from now on read one moment: a commit's number, such as that of a
 * snapshot, or a date. They cannot write, and a request that is no op of a `txn` is refused if it is about
 * the data. Nil goes back to the present. */
SlotdbStatus slotdb_set_moment(Slotdb *db, SlotdbValue when);

/* Gives each long read from now on this much time, which needs the role admin. With 0, the server's default.
 */
void slotdb_set_read_budget(Slotdb *db, unsigned budget_ms);

/* Makes the call that is waiting, or else the next one to wait, give SLOTDB_INTERRUPTED. It is the one
 * function that a signal handler or another thread may call. */
void slotdb_interrupt(Slotdb *db);

/* ---- Requests ----
 *
 * On success `*result` is yours, to be freed with slotdb_value_free; on failure it is NULL. Pass NULL for
 * `result` to drop it. docs/reference/protocol.md describes each request. Leave an optional value off with
 * slotdb_nil(), and an optional text with NULL. */

/* Any request. `params` is a list, or nil for none. */
SlotdbStatus slotdb_call(Slotdb *db, const char *method, SlotdbValue params, SlotdbValue **result);

SlotdbStatus slotdb_ping(Slotdb *db);
SlotdbStatus slotdb_exec(Slotdb *db, const char *source, const char *label, SlotdbValue options,
                         SlotdbValue **result);
/* Runs an Io file as `slotdb exec` does. Without `force`, one that would lose data is SLOTDB_CONSTRAINT, and
 * slotdb_error has a `report`. A file that cannot be read is SLOTDB_BAD_REQUEST. */
SlotdbStatus slotdb_deploy(Slotdb *db, const char *path, bool force, SlotdbValue **result);
SlotdbStatus slotdb_eval(Slotdb *db, const char *source, SlotdbValue vars, SlotdbValue **result);
/* The `new` request. An overridden `make` may give a value that has no id; asking for that value's id is
 * SLOTDB_BAD_REQUEST. */
SlotdbStatus slotdb_make(Slotdb *db, SlotdbValue proto, SlotdbValue slots, uint64_t *id);
/* Writes the instance of the class that has these values in a unique index, or makes one. `id` is as above.
 */
SlotdbStatus slotdb_upsert(Slotdb *db, SlotdbValue target, SlotdbValue slots, uint64_t *id);
SlotdbStatus slotdb_get(Slotdb *db, SlotdbValue target, SlotdbValue step, SlotdbValue **result);
SlotdbStatus slotdb_set(Slotdb *db, SlotdbValue target, SlotdbValue step, SlotdbValue value);
SlotdbStatus slotdb_remove(Slotdb *db, SlotdbValue target, SlotdbValue step);
SlotdbStatus slotdb_send(Slotdb *db, SlotdbValue target, const char *name, SlotdbValue args,
                         SlotdbValue **result);
SlotdbStatus slotdb_inspect(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_complete(Slotdb *db, SlotdbValue target, const char *prefix, SlotdbValue **result);
/* Tests for the option "where" of slotdb_query, as in `SLOTDB_TEST("age", ">", slotdb_int(30))`. */
#define SLOTDB_TEST(slot, operator, value) SLOTDB_LIST(slotdb_text(slot), slotdb_text(operator), value)
#define SLOTDB_ANY(...) SLOTDB_MAP({slotdb_text("any"), SLOTDB_LIST(__VA_ARGS__)})
#define SLOTDB_NOT(test) SLOTDB_MAP({slotdb_text("not"), test})
SlotdbStatus slotdb_query(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_txn(Slotdb *db, SlotdbValue ops, SlotdbValue options, SlotdbValue **result);
/* Gives a commit for slotdb_txn's option "asOf". It is held until slotdb_release, or until the connection is
 * lost. */
SlotdbStatus slotdb_snapshot(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_release(Slotdb *db, int64_t commit);
SlotdbStatus slotdb_watch(Slotdb *db, SlotdbValue op, SlotdbValue **result); /* [watch_id, value] */
SlotdbStatus slotdb_unwatch(Slotdb *db, int64_t watch_id);
SlotdbStatus slotdb_changes(Slotdb *db, int64_t after_commit, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_history(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_log(Slotdb *db, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_revert(Slotdb *db, int64_t commit, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_help(Slotdb *db, const char *name, SlotdbValue **result);
SlotdbStatus slotdb_stats(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_slowlog(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_sweep(Slotdb *db);
/* `amount` is a number of seconds, or a timestamp. The result is the test clock's new time. */
SlotdbStatus slotdb_advance(Slotdb *db, SlotdbValue amount, SlotdbValue **result);
SlotdbStatus slotdb_gc(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_forget(Slotdb *db, SlotdbValue before, SlotdbValue **result);
SlotdbStatus slotdb_census(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_why(Slotdb *db, SlotdbValue target, SlotdbValue **result);
SlotdbStatus slotdb_lint(Slotdb *db, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_classes(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_schedules(Slotdb *db, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_queues(Slotdb *db, SlotdbValue **result);
/* The connection's user and role. */
SlotdbStatus slotdb_whoami(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_tasks(Slotdb *db, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_task(Slotdb *db, SlotdbValue task, const char *action, SlotdbValue **result);
SlotdbStatus slotdb_user(Slotdb *db, const char *action, const char *name, SlotdbValue options,
                         SlotdbValue **result);
/* The first three open a stream, which `slotdb_chunk` reads until it gives nil. */
SlotdbStatus slotdb_backup(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_verify(Slotdb *db, SlotdbValue **result);
SlotdbStatus slotdb_dump(Slotdb *db, SlotdbValue options, SlotdbValue **result);
SlotdbStatus slotdb_chunk(Slotdb *db, int64_t stream, SlotdbValue **result);
SlotdbStatus slotdb_follow(Slotdb *db, int64_t after_commit, SlotdbValue options, SlotdbValue **result);
/* `node` and `address` are nil where the action takes none. */
SlotdbStatus slotdb_cluster(Slotdb *db, const char *action, SlotdbValue node, SlotdbValue address,
                            SlotdbValue **result);
/* These three also apply to later connections. `*role` is the result of `auth` or `login`. */
SlotdbStatus slotdb_auth(Slotdb *db, const char *user, const char *password, SlotdbValue **role);
SlotdbStatus slotdb_login(Slotdb *db, const char *token, SlotdbValue **role);
SlotdbStatus slotdb_stale(Slotdb *db, bool accept);

/* ---- Pipelining ----
 *
 * Start any number of requests, then finish them in any order. They run in the order started, and writes
 * that arrive together share one sync of the disk. */

/* Queues a request. It is sent at the next call that waits, or once 64 KiB are queued. */
SlotdbStatus slotdb_start(Slotdb *db, const char *method, SlotdbValue params, uint32_t *id);

/* Waits for the reply. After SLOTDB_TIMEOUT or SLOTDB_INTERRUPTED the request is still open: finish it again,
 * or abandon it. */
SlotdbStatus slotdb_finish(Slotdb *db, uint32_t id, SlotdbValue **result);

/* Whether slotdb_finish would return without waiting. */
bool slotdb_is_ready(const Slotdb *db, uint32_t id);

/* Forgets an open request. It may still run. */
void slotdb_abandon(Slotdb *db, uint32_t id);

/* Asks the server to stop an open request, which then finishes with SLOTDB_BUDGET. `*stopped` is false if it
 * came too late; it may be NULL. */
SlotdbStatus slotdb_cancel(Slotdb *db, uint32_t id, bool *stopped);

/* ---- Notifications ---- */

/* A listener gets the server's `output`, `update` and `watch_error` notifications. It also gets
 * `disconnected`, with no params, when a connection has ended and its watches with it. It may run inside any
 * call on the handle, and must not call the library on that handle, except slotdb_interrupt. `method` and the
 * list `params` last until it returns. */
typedef void SlotdbListener(void *context, const char *method, const SlotdbValue *params);

void slotdb_listen(Slotdb *db, SlotdbListener *listener, void *context);

/* Sends what is queued, and waits until a reply or a notification has come, or else gives SLOTDB_TIMEOUT.
 * A `timeout_ms` of 0 does not wait, and -1 waits for ever. */
SlotdbStatus slotdb_poll(Slotdb *db, int timeout_ms);

/* For an event loop: call slotdb_poll(db, 0) after starting requests, and whenever this descriptor is ready
 * for `*events` (POLLIN, and POLLOUT while there is something to send). It is -1 while there is no
 * connection, and changes with each new one. */
int slotdb_descriptor(const Slotdb *db, short *events);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
