/* What the files of a relay share.
 *
 *     State      Meaning                                                   Moves to
 *     IDLE       no connection, and no need of one                         WAITING
 *     WAITING    for a target, for its turn to connect, or for a retry     GREETING
 *     GREETING   connecting; the server has yet to answer                  CONNECTED, WAITING
 *     CONNECTED  requests are sent in their order                          LEAVING, WAITING, IDLE
 *     LEAVING    another server leads; only answers are awaited            WAITING, IDLE
 *
 * Any state moves to ENDED. On each connection the relay's own calls go first: the probe, the login, `stale`
 * and the watches. The client's calls follow once all those are answered. */
#ifndef CLIENTS_WEB_RELAY_INTERNAL_H
#define CLIENTS_WEB_RELAY_INTERNAL_H

#include "clients/web/net/inbox.h"
#include "clients/web/net/stream.h"
#include "clients/web/relay/locator.h"
#include "clients/web/relay/relay.h"
#include "protocol/requests.h"

typedef enum {
    RELAY_IDLE,
    RELAY_WAITING,
    RELAY_GREETING,
    RELAY_CONNECTED,
    RELAY_LEAVING,
    RELAY_ENDED
} RelayState;

typedef enum {
    FOR_CLIENT,
    FOR_PROBE,   /* must be denied, which shows that the server asks for logins */
    FOR_RESTORE, /* brings back a part of the session, and must succeed */
    FOR_NOBODY,  /* its answer is dropped */
} Purpose;

typedef struct {
    Link link;
    Purpose purpose;
    RequestKind kind;
    uint32_t client_id;
    uint32_t server_id; /* 0 unless the server has yet to answer it */
    bool is_repeatable;
    bool may_write;
    bool is_in_doubt; /* an attempt that got no answer may have taken effect */
    bool is_wrapped;  /* in a `txn` of one op, which the client does not see */
    uint64_t subject; /* the client's id: of the request to cancel, or of the watch to end or restore */
    size_t size;
    char body[]; /* the packed method and params */
} Call;

typedef struct {
    uint64_t client_id;
    uint64_t server_id;  /* NOT_RESTORED between connections */
    uint64_t value_hash; /* of what the client was last told */
    Call *request;
} RelayedWatch;

#define NOT_RESTORED UINT64_MAX

struct Relays {
    Loop *loop;
    const GatewayConfig *config;
    int64_t failover_ms;
    Locator *locator;
    Link by_state[RELAY_ENDED + 1];
    size_t greeting_count;
    Deferred connect_waiting;
    msgpack_zone *zone; /* for a message that is being looked at */
    ByteBuffer head;    /* of a message for a client */
};

struct Relay {
    Relays *relays;
    const RelayEvents *events;
    void *owner; /* NULL once closed */
    RelayState state;
    Link state_link;
    Deferred advance;

    /* The connection. */
    Stream *stream;
    Inbox inbox;
    uint64_t target_number, target_key;
    bool is_paused;
    unsigned setbacks;     /* connections in a row that were of no use */
    int64_t give_up_at_ms; /* while there are setbacks */
    int64_t state_since_ms;

    /* The calls, oldest first. One that was refused with `not_leader` stays in `sent`, to keep its place. */
    Link queued, sent;
    uint32_t last_server_id;
    size_t call_count, call_bytes; /* the client's */
    size_t unanswered;             /* by this server */
    size_t own_count;              /* probes and restores that are queued or unanswered */
    bool is_held;                  /* a probe or a login is unanswered, and nothing is sent behind it */
    bool is_logging_in;            /* a login of the client's is queued or unanswered */

    /* The session. */
    Call *login, *stale;            /* the last that succeeded, or NULL */
    ARRAY_OF(RelayedWatch) watches; /* ascending by both ids */
    size_t watch_bytes;
    uint64_t last_watch_id, last_commit;
};

/* ---- calls.c: requests and their answers ---- */

/* The params are a list. */
Call *call_new(Purpose purpose, const char *method, SlotdbValue params);
Call *call_copy(const Call *call, Purpose purpose);

/* Puts the relay's own calls for a new connection before the client's. */
void calls_queue_greeting(Relay *relay);
void calls_send_queued(Relay *relay);
/* Takes a whole message from the server. */
void calls_take_message(Relay *relay, Bytes message);
/* After a connection has ended: queues again what can be resent, and fails the rest. */
void calls_requeue(Relay *relay);
void calls_fail_all(Relay *relay, const char *reason);

/* A packer for the head of a message, and the sending of that head and a tail to the client. */
msgpack_packer relay_begin_message(Relay *relay);
void relay_deliver(Relay *relay, Bytes tail);

/* Takes a packed integer from 0 off the front. */
bool take_unsigned(Bytes *packed, uint64_t *number);

/* The result lasts until the next call. */
SlotdbValue relay_unpack_error(Relay *relay, Bytes packed);
/* Whether the packed error is `not_leader`. If so, the relay leaves its server. */
bool relay_heeds_redirect(Relay *relay, Bytes error);

/* ---- watches.c: watches across connections ---- */

/* Takes the `[id, value]` that answers the client's `watch`, and the call itself. */
void watches_add(Relay *relay, Call *request, Bytes result);
/* Takes the same for a restored one. */
void watches_restored(Relay *relay, uint64_t client_id, Bytes result);
/* False if the client has no such watch. */
bool watches_remove(Relay *relay, uint64_t client_id, uint64_t *server_id);
/* Appends a call for each watch. */
void watches_queue_restores(Relay *relay, Link *calls);
/* Takes the params of an `update` or a `watch_error`, without their array's header. */
void watches_notify(Relay *relay, bool is_update, Bytes params);
void watches_free(Relay *relay);

/* ---- relay.c: the connection ---- */

/* For a server that does not lead. */
void relay_leave(Relay *relay);
/* The server has been of use. */
void relay_note_success(Relay *relay);
void relay_end(Relay *relay, const char *reason);

#endif
