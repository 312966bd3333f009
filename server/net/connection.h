/* Connections: whole messages in, and replies out once what they show is durable. Nothing here knows the VM.
 *
 * Input is framed one message at a time, so a login changes the limits for the very next one. Output gathers
 * in a buffer and leaves in network_flush, one write a connection. A connection stays valid until `on_close`,
 * which libuv calls between turns; until then, output to a closed one is dropped. */
#ifndef SERVER_NET_CONNECTION_H
#define SERVER_NET_CONNECTION_H

#include "core/base/byte_buffer.h"
#include "core/base/list.h"
#include "core/base/status.h"
#include "protocol/requests.h"
#include "protocol/scanner.h"
#include "server/options.h"

#include <openssl/types.h>
#include <uv.h>

enum { CONNECTION_MAX_HOLDS = 4, NETWORK_READ_BYTES = 64 << 10 };

typedef struct Connection Connection;
typedef struct User User;

typedef union {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} Socket;

typedef struct Network {
    uv_loop_t *loop;
    const Options *options;
    SSL_CTX *tls;
    void (*on_open)(struct Network *network, Connection *connection); /* gives it its role */
    void (*on_close)(struct Network *network, Connection *connection);
    void (*on_drain)(struct Network *network, Connection *connection); /* all its output has left */

    Link listeners;
    Link connections; /* oldest first */
    Link runnable;    /* the run queue: each may have a whole message */
    Link unflushed;
    size_t connection_count, max_connections;
    uint64_t durable; /* the commit last given to network_flush */
    /* In a cluster, output that shows any commit waits for this round, and `durable` counts rounds. Else 0.
     */
    uint64_t round;
    bool round_is_awaited;
    const char *leader; /* the address that `not_leader` names, if one is known */
    char ciphertext[NETWORK_READ_BYTES];
} Network;

/* The output up to `end` may leave once `commit` is durable. */
typedef struct {
    size_t end;
    uint64_t commit;
} Hold;

typedef enum {
    CONNECTION_OPEN,
    CONNECTION_ENDING,    /* the peer has sent all that it will; it closes once that is answered */
    CONNECTION_DISMISSED, /* input is dropped; it closes once its output has left */
    CONNECTION_LINGERING, /* closing over unread input would reset it, and lose our last words */
    CONNECTION_CLOSED,
} ConnectionState;

struct Connection {
    Network *network;
    Link link, run_link, flush_link;
    ConnectionState state;
    bool reading, stalled;

    /* These are the request layer's. */
    Role role;
    User *user;        /* NULL unless it has logged in */
    bool is_owner;     /* a Unix socket's peer that is the server's own system user */
    bool held;         /* no further request starts, until connection_release */
    bool is_postponed; /* likewise, but for requests that run aside: see postponed.h */
    bool wants_drain;  /* ask for one call of `on_drain` */
    size_t busy;       /* unanswered requests that an ending connection stays for */
    bool accepts_stale;
    Link deferred, watches, postponed_watches;
    size_t deferred_count, watch_count;
    uint64_t last_watch_id;

    ByteBuffer input;
    size_t start;     /* of the first message in `input` */
    size_t scanned;   /* bytes of that message */
    bool is_whole;    /* `scanned` is all of it */
    size_t looked;    /* bytes from `start` that connection_look_ahead has given out */
    bool looked_last; /* nothing has arrived since it found no more */
    size_t foreseen;  /* bytes from `start` that lookahead.c has passed */
    Oid foreseen_map;

    ByteBuffer output;
    msgpack_packer packer; /* appends to `output`; follow whole messages with connection_post */
    size_t released;       /* bytes of `output` that may leave */
    Hold holds[CONNECTION_MAX_HOLDS];
    size_t hold_count;
    ByteBuffer writing; /* libuv's, while it is not empty */

    SSL *tls;
    uint64_t close_at_ms;
    Socket socket;
    uv_write_t write;
    uv_shutdown_t shutdown;
    Scanner scanner;
};

/* Set the callbacks after this. */
void network_init(Network *network, uv_loop_t *loop, const Options *options);

/* Takes a waiting connection from a listening socket. */
void network_accept(Network *network, uv_stream_t *listener, bool uses_tls);

/* Sends all output that shows nothing after the commit `durable`. */
void network_flush(Network *network, uint64_t durable);

/* Replaces each reply that waits for a commit by `error`, and drops the notifications among them. */
void network_fail_undurable(Network *network, const Error *error);

/* Call it every second, with no request in mid-step: frees idle buffers and ends lingering connections. */
void network_tick(Network *network);

/* The first message, if it is whole and may start. Borrowed until the next turn, unless the input is
 * detached. When there is none, the connection leaves the run queue until there may be. */
bool connection_peek(Connection *connection, Bytes *message);
void connection_consume(Connection *connection);

/* Hands over the memory that consumed messages lie in, for a request that outlasts its turn. */
ByteBuffer connection_detach_input(Connection *connection);

/* Gives each whole message behind the first, once, without consuming it. */
bool connection_look_ahead(Connection *connection, Bytes *message);

/* Makes sure that a request which connection_look_ahead gave never runs. False if that cannot be done. */
bool connection_strike(Bytes message);

/* Strikes the first request with this id that looking ahead has passed. False if there is none. */
bool connection_withdraw(Connection *connection, uint32_t id);

void connection_release(Connection *connection);

/* Lets all output so far leave once `commit` is durable. */
void connection_post(Connection *connection, uint64_t commit);

/* Packs a map of `code` and `message`, which has room for `more_fields` that the caller packs. */
void pack_error(msgpack_packer *packer, Status status, Bytes message, size_t more_fields);

/* Packs the field `leader`, for an error of which error_names_leader holds. */
void pack_leader(msgpack_packer *packer, const Network *network);

static inline bool error_names_leader(const Network *network, Status status) {
    return status == ERR_NOT_LEADER && network->leader;
}

/* Packs text that may hold a client's bytes, with "?" for each byte that is not UTF-8. */
void pack_mended_text(msgpack_packer *packer, Bytes text);

void connection_send_error(Connection *connection, uint32_t id, const Error *error, uint64_t commit);

static inline size_t connection_unread_bytes(const Connection *connection) {
    return connection->output.size + connection->writing.size;
}

/* Starts no more of its requests, sends `error` if it is not NULL, and closes it when its output has left. */
void connection_dismiss(Connection *connection, const Error *error);

void connection_close(Connection *connection);

/* Writes the peer's address, for the log. */
void connection_describe(const Connection *connection, char *text, size_t capacity);

/* ---- Between connection.c, input.c and output.c ---- */

void connection_read_if_room(Connection *connection);
bool connection_is_backed_up(const Connection *connection);
void connection_close_if_done(Connection *connection);

#endif
