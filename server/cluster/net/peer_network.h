/* The connections of one loop to the other nodes. It dials them, dials again, and answers their calls. Frames
 * are opaque, and one that finds no connection is dropped.
 *
 * A node that is not listed may call too, as one does that is about to be added. It is answered over its own
 * connection. The events come from the loop, never from inside one of these calls. */
#ifndef SERVER_CLUSTER_NET_PEER_NETWORK_H
#define SERVER_CLUSTER_NET_PEER_NETWORK_H

#include "server/cluster/net/greeting.h"

#include <openssl/types.h>
#include <uv.h>

typedef struct PeerNetwork PeerNetwork;

typedef struct {
    uv_loop_t *loop;
    Member self;
    SSL_CTX *tls; /* may be NULL; the network takes a reference of its own */
    Lane
        kept_lane; /* is kept open to each listed node. Another is dialled once there is something to send. */
    uint64_t election_ms;

    /* Each may be NULL. */
    void *context;
    void (*on_frame)(void *context, uint64_t peer, Lane lane, Bytes frame);
    void (*on_loss)(void *context, uint64_t peer); /* it has closed the last connection of the kept lane */
    void (*complain)(const char *message);         /* is not given one message twice in a minute */
} PeerNetworkOptions;

MUST_USE Status peer_network_new(const PeerNetworkOptions *options, PeerNetwork **out, Error *error);
MUST_USE Status peer_network_listen(PeerNetwork *network, Error *error);

/* Closes every connection and opens no more, so that no event follows. The other calls stay allowed. */
void peer_network_hang_up(PeerNetwork *network);

/* Hangs up. The memory is freed as the loop runs on. Takes NULL. */
void peer_network_close(PeerNetwork *network);

/* The list may include this node. */
void peer_network_set_peers(PeerNetwork *network, const Membership *peers);

/* For new connections. One whose certificate the new authorities would refuse is closed. */
void peer_network_set_tls(PeerNetwork *network, SSL_CTX *tls);

/* Begins to write one frame, which is `head` and then `body`. */
void peer_network_send(PeerNetwork *network, uint64_t id, Lane lane, Bytes head, Bytes body);
size_t peer_network_backlog(PeerNetwork *network, uint64_t peer, Lane lane);

/* What that node said when they met, or NULL if it is not connected. Borrowed until the loop runs. */
const Greeting *peer_network_greeting(PeerNetwork *network, uint64_t peer);

/* Why the last call to a listed node failed, or NULL if it is connected or has not been tried. Borrowed until
 * the next call. */
const char *peer_network_trouble(PeerNetwork *network, uint64_t id);

#endif
