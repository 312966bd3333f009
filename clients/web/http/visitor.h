/* The gateway's clients. A visitor is one TCP connection, and is in one of these phases:
 *
 *     Phase       Meaning                                                      Moves to
 *     AWAITED     its next HTTP request has yet to arrive whole                ASKING, RESPONDING, CLOSING
 *     ASKING      the database works on its request                            RESPONDING
 *     RESPONDING  libmicrohttpd is writing the response                        AWAITED, WEBSOCKET, CLOSING
 *     WEBSOCKET   its frames go to a relay                                     CLOSING
 *     CLOSING     the last bytes are leaving, and what arrives is dropped
 *
 * Any phase moves to CLOSED. The gateway itself owns the socket and the TLS. libmicrohttpd gets the HTTP
 * bytes through a socket pair, and is done with the visitor at the upgrade. So a WebSocket costs none of that
 * library's memory, and the gateway sees when a client hangs up or dawdles. */
#ifndef CLIENTS_WEB_HTTP_VISITOR_H
#define CLIENTS_WEB_HTTP_VISITOR_H

#include "clients/web/http/peers.h"
#include "clients/web/net/stream.h"
#include "clients/web/relay/exchange.h"

typedef enum {
    PHASE_AWAITED,
    PHASE_ASKING,
    PHASE_RESPONDING,
    PHASE_WEBSOCKET,
    PHASE_CLOSING,
    PHASE_CLOSED
} Phase;

/* All the visitors of a gateway, and what they share. */
typedef struct {
    Loop *loop;
    const GatewayConfig *config;
    Relays *relays;
    Exchanges exchanges;
    Peers peers;
    struct Http *http;
    msgpack_zone *zone; /* for a request that is being looked at */
    Link all;
    size_t count;
    Link strangers; /* those that may be closed to make room, oldest first */
} Visitors;

typedef struct {
    Visitors *visitors;
    Link link, stranger_link;
    Deferred free_later;
    Phase phase;
    int64_t phase_since_ms;
    Stream *stream;
    Peer *peer;

    Stream *pipe;                /* to libmicrohttpd; NULL before the first byte, and after HTTP */
    int pipe_key;                /* the descriptor of libmicrohttpd's end */
    struct HttpRequest *request; /* or NULL */
    struct WebSocket *websocket; /* or NULL */
} Visitor;

/* False, and reported, on failure. */
bool visitors_init(Visitors *visitors, Loop *loop, const GatewayConfig *config, Relays *relays);
void visitors_deinit(Visitors *visitors);
/* Takes a new socket, and its `tls`, which may be NULL. */
void visitors_admit(Visitors *visitors, int socket, SSL *tls, const struct sockaddr *address);
/* Closes the oldest visitor that is neither logged in nor being served. False if there is none. */
bool visitors_evict_stranger(Visitors *visitors);
/* Applies the limits on time and memory. To be called several times a second. */
void visitors_tick(Visitors *visitors);
/* Closes every visitor, after the answer to any request that it has made. */
void visitors_dismiss(Visitors *visitors);

void visitor_set_phase(Visitor *visitor, Phase phase);
/* Counts the visitor under the address that a proxy gave. */
void visitor_set_address(Visitor *visitor, const struct in6_addr *address);
bool visitor_is_one_too_many(const Visitor *visitor); /* for its address */
/* Leaves HTTP, once libmicrohttpd has written its 101. `early` came behind the handshake. */
void visitor_upgrade(Visitor *visitor, int library_socket, Bytes early);
/* Sends what is queued, and then closes. */
void visitor_finish(Visitor *visitor);
/* The visitor's memory lasts until the loop goes on. */
void visitor_close(Visitor *visitor);

#endif
