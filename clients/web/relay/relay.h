/* One client's session with the database, which outlives any one connection to a server.
 *
 * A relay has a connection to itself, so a login never serves another client. When that connection breaks or
 * its server stops leading, the relay connects to the leader, logs in as its client last did, starts the
 * watches again, and resends each request that cannot take effect twice. Any other request that may have run
 * fails with `unknown_outcome`. The client keeps its own ids of requests and watches throughout. */
#ifndef CLIENTS_WEB_RELAY_RELAY_H
#define CLIENTS_WEB_RELAY_RELAY_H

#include "clients/web/config.h"
#include "clients/web/net/loop.h"
#include "protocol/codes.h"
#include "protocol/wire.h"

/* All the relays of a gateway, and what they share. */
typedef struct Relays Relays;
typedef struct Relay Relay;

/* Each may call any relay_ function. */
typedef struct {
    /* A response or a notification for the client, which is `head` followed by `tail`. */
    void (*on_message)(void *owner, Bytes head, Bytes tail);
    /* The relay may have room for requests again. May be NULL. */
    void (*on_room)(void *owner);
    /* The session cannot go on, and every request has been answered. The owner must close the relay. */
    void (*on_end)(void *owner, const char *reason);
} RelayEvents;

/* NULL, and reported, if no server will do. */
Relays *relays_open(Loop *loop, const GatewayConfig *config);
/* For when every relay is closed. */
void relays_close(Relays *relays);
/* Retries and gives up as is due. To be called several times a second. */
void relays_tick(Relays *relays);

/* It connects at its first request. */
Relay *relay_new(Relays *relays, const RelayEvents *events, void *owner);
/* No event follows. Takes NULL. */
void relay_close(Relay *relay);

/* Queues a copy of a request. `request` holds the parts of `packed`. */
void relay_submit(Relay *relay, const WireMessage *request, Bytes packed);
/* Answers the client's request of this id with an error of the gateway's own. */
void relay_refuse(Relay *relay, uint32_t id, ErrorCode code, const char *message);

/* False while a login is undecided, or too many requests are unanswered. */
bool relay_has_room(const Relay *relay);
bool relay_has_requests(const Relay *relay); /* that are unanswered */
bool relay_is_logged_in(const Relay *relay);
/* The bytes that it holds, of requests, watches and replies. */
size_t relay_buffered(const Relay *relay);

/* Stops reading from the server, which then skips the values of watches and stops running requests. */
void relay_pause(Relay *relay, bool is_paused);

#endif
