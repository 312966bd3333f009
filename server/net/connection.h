/* Connections: the sockets behind the engine's sessions. Whole messages go in, and the outbox's bytes go out.
 *
 * Input is framed one message at a time, so a login changes the limits for the very next one. Output leaves
 * when the engine flushes, in one write a connection. A closed connection stays valid until libuv's callback,
 * between turns. */
#ifndef SERVER_NET_CONNECTION_H
#define SERVER_NET_CONNECTION_H

#include "protocol/scanner.h"
#include "server/engine/session.h"
#include "server/options.h"

#include <openssl/types.h>
#include <uv.h>

enum { NETWORK_READ_BYTES = 64 << 10 };

typedef struct Connection Connection;

typedef union {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} Socket;

typedef struct Network {
    uv_loop_t *loop;
    Engine *engine;
    const Options *options;
    SSL_CTX *tls;
    void (*on_open)(Connection *connection); /* gives a new connection its role */

    Link listeners;
    Link connections;           /* oldest first */
    Link runnable;              /* the run queue: each may have a whole message */
    int64_t look_at_resting_ns; /* when the connections of resting users are next looked at */
    size_t connection_count, max_connections;
    char ciphertext[NETWORK_READ_BYTES];
} Network;

/* A connection only moves down this list, and may skip states. */
typedef enum {
    CONNECTION_OPEN,
    CONNECTION_ENDING,    /* the peer has sent all that it will; it closes once that is answered */
    CONNECTION_DISMISSED, /* input is dropped; it closes once its output has left */
    CONNECTION_LINGERING, /* closing over unread input would reset it, and the peer would lose the last reply
                           */
    CONNECTION_CLOSED,
} ConnectionState;

/* What has arrived and has not been submitted. */
typedef struct {
    ByteBuffer bytes;
    size_t start; /* of the first message */
    Scanner scanner;
    size_t scanned;   /* bytes of that message */
    bool is_whole;    /* `scanned` is all of it */
    size_t looked;    /* bytes from `start` that connection_look_ahead has given out */
    bool looked_last; /* connection_look_ahead found no more, and nothing has arrived since */
    size_t foreseen;  /* bytes from `start` that the engine's lookahead has passed */
    Oid foreseen_map;
} Inbox;

struct Connection {
    Session session;
    Network *network;
    Link link, run_link;
    Link turn_link; /* in its user's line (server/engine/shares.h), whenever it is in the run queue */
    ConnectionState state;
    bool is_reading;
    bool is_stalled; /* it left the run queue because it is blocked or backed up */
    bool is_owner;   /* a Unix socket's peer that is the server's own system user */
    Inbox inbox;

    SSL *tls;
    uint64_t close_at_ms;
    Socket socket;
    uv_write_t write;
    uv_shutdown_t shutdown;
};

static inline Connection *connection_of(Session *session) {
    return OWNER_OF(session, Connection, session);
}

/* Set `engine` and `on_open` before the first connection. */
void network_init(Network *network, uv_loop_t *loop, const Options *options);

/* Takes a waiting connection from a listening socket. */
void network_accept(Network *network, uv_stream_t *listener, bool uses_tls);

/* Call it every second: frees idle buffers and ends lingering connections. */
void network_tick(Network *network);

/* run_queue.c: the engine's Driver, from the connections that have whole messages. */
void network_submit(Network *network);
void network_submit_out_of_band(Network *network);
bool network_has_waiting(Network *network, const Session *except);

/* Starts no more of its requests, sends `error` if it is not NULL, and closes it when its output has left. */
void connection_dismiss(Connection *connection, const Error *error);

void connection_close(Connection *connection);

/* Whether output is on its way that the peer's system has not acknowledged. */
bool connection_has_undelivered(const Connection *connection);

/* Writes the peer's address, for the log. */
void connection_describe(const Connection *connection, char *text, size_t capacity);

/* ---- Between the files of this folder ---- */

/* Into and out of the run queue. */
void connection_enqueue(Connection *connection);
void connection_dequeue(Connection *connection);

void connection_move(Connection *connection, ConnectionState state);
void connection_close_if_done(Connection *connection);
void connection_read_if_room(Connection *connection);

/* The first message, if it is whole and may start. Borrowed until the next turn, unless the input is
 * detached. When there is none, the connection leaves the run queue until there may be. */
bool connection_peek(Connection *connection, Bytes *message);
void connection_consume(Connection *connection);

/* Gives each whole message behind the first, once, without consuming it. */
bool connection_look_ahead(Connection *connection, Bytes *message);

/* Makes sure that a request which connection_look_ahead gave never runs. False if that cannot be done. */
bool connection_strike(Bytes message);

/* The session's Transport. */
void connection_send(Session *session);
ByteBuffer connection_detach_input(Session *session);
bool connection_withdraw(Session *session, uint32_t id);
void connection_unblock(Session *session);

#endif
