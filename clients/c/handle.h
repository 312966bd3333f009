/* What is inside a Slotdb. handle.c has its settings and its connecting, pipeline.c its open requests. */
#ifndef CLIENTS_C_HANDLE_H
#define CLIENTS_C_HANDLE_H

#include "clients/c/channel.h"
#include "protocol/requests.h"

typedef enum {
    REPEAT_HARMLESS, /* changes nothing */
    REPEAT_KEYED,    /* takes effect once, however often it is sent */
    REPEAT_UNSAFE,
} Repeat;

typedef enum { STAGE_QUEUED, STAGE_SENT, STAGE_DONE } Stage;

typedef struct PendingRequest {
    uint32_t id;
    Stage stage;
    Repeat repeat;
    bool wrapped;        /* sent inside a txn of one op, which the caller does not see */
    bool may_have_run;   /* an earlier attempt may have taken effect */
    Deadline give_up_at; /* when to stop retrying; 0 until an attempt fails */
    SlotdbStatus status; /* once done */
    Received *reply;     /* once done, unless the failure is the library's own */
    char *failure;       /* the message, if the failure is the library's own */
    struct PendingRequest *next_in_bucket, *older, *newer;
    size_t size;
    char bytes[];
} PendingRequest;

struct Slotdb {
    Channel channel;

    char *address_text, **addresses; /* `addresses` points into `address_text` */
    size_t address_count, next_address;
    char *leader;    /* named by `not_leader`, and not yet tried */
    char *connected; /* the address of the last connection */
    char *user, *password, *token;
    SlotdbTokenSource *token_source;
    void *token_context;
    bool stale;
    unsigned timeout_ms, retry_ms, read_budget_ms;
    SlotdbValue moment; /* nil for the present; a date points into `moment_room` */
    SlotdbRoom moment_room;
    SlotdbListener *listener;
    void *listener_context;

    PendingRequest **buckets, *oldest, *newest;
    size_t bucket_count, request_count;
    size_t unanswered; /* requests that are not done */
    uint32_t last_id;
    ByteBuffer scratch;
    bool leaving;       /* the server is not the leader: new requests wait for the next connection */
    unsigned setbacks;  /* failures since the last good reply; each lengthens the pause before a retry */
    Deadline resume_at; /* no connection is tried before this time */
    int64_t probed_at_ms;
    uint64_t events; /* replies and notifications so far */

    char message[MESSAGE_SIZE + 512];
    Received *error;
};

/* Records a failure of the library's own, and returns `status`. */
__attribute__((format(printf, 3, 4))) SlotdbStatus handle_fail(Slotdb *db, SlotdbStatus status,
                                                               const char *format, ...);
/* Records an error reply, taking ownership of it, and returns its status. */
SlotdbStatus handle_fail_with(Slotdb *db, Received *error);
SlotdbStatus status_of_error(const SlotdbValue *error);

uint32_t handle_next_id(Slotdb *db);
Deadline handle_deadline(const Slotdb *db);

/* Notes the `leader` of a `not_leader` error, as the next address to try. */
void handle_note_leader(Slotdb *db, const SlotdbValue *error);

/* Sends `login` with a token from the handle's source. Nothing waits for the reply: if the login fails, the
 * old token expires, and the next request then reconnects and learns why. */
void handle_renew_token(Slotdb *db);

/* Tries each address once, until the handle is connected and logged in. */
SlotdbStatus handle_open(Slotdb *db, Deadline deadline);

/* Whether any part of the value was built with a size that MessagePack cannot state. */
bool value_is_oversized(const SlotdbValue *value);

/* Whether a request may be sent twice, as it stands. */
Repeat request_repeat(RequestKind kind, const SlotdbValue *params);

/* Whether the request would not read the handle's moment, if that is in the past. */
bool request_misses_moment(const Slotdb *db, const char *method);

/* Packs a request, with an idempotency key if it writes and may be retried. The caller frees the result. NULL
 * if it cannot be packed. */
PendingRequest *request_new(Slotdb *db, const char *method, SlotdbValue params);

#endif
