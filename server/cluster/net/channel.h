/* One connection between two nodes: TCP, TLS if there are certificates, a greeting each way, and then frames
 * each way. A frame is its size, as a little-endian u32, and its bytes.
 *
 * The events come from the loop, never from inside one of these calls. */
#ifndef SERVER_CLUSTER_NET_CHANNEL_H
#define SERVER_CLUSTER_NET_CHANNEL_H

#include "server/cluster/net/greeting.h"

#include <openssl/types.h>
#include <uv.h>

typedef struct Channel Channel;

/* What the channels of one loop share. */
typedef struct ChannelOwner ChannelOwner;
struct ChannelOwner {
    uv_loop_t *loop;
    SSL_CTX *tls; /* NULL on loopback without certificates */
    Member self;
    unsigned undelivered_ms; /* a connection ends if the other machine takes nothing for this long */
    Link channels;           /* oldest first, until each has ended */

    /* The other end has proved who it is. A failure refuses it. */
    Status (*on_greeting)(ChannelOwner *owner, Channel *channel, Error *error);
    void (*on_frame)(ChannelOwner *owner, Channel *channel, Bytes frame);
    /* `failure` says why. The channel is freed after this. */
    void (*on_end)(ChannelOwner *owner, Channel *channel);
};

/* A channel only moves down this list, and may skip states. */
typedef enum {
    CHANNEL_RESOLVING,
    CHANNEL_CONNECTING,
    CHANNEL_GREETING,
    CHANNEL_READY,
    CHANNEL_CLOSING,
} ChannelState;

struct Channel {
    ChannelOwner *owner; /* NULL once it is abandoned */
    Link link;
    ChannelState state, reached; /* the second is the last state before closing */
    bool is_dialled;
    Greeting other; /* until that has come, what was dialled, or only the caller's IP address */
    uint64_t opened_ms;
    Error failure;       /* ERR_NOT_FOUND if the other end is merely gone */
    bool was_hung_up_on; /* the other machine closed it, as it does when a process ends */

    SSL *tls;
    bool has_greeted;
    ByteBuffer input, plain, cipher;
    uv_tcp_t tcp;
    uv_connect_t connect;
    struct Lookup *lookup;
};

/* Each gives NULL without memory. Any other failure ends the channel. */
Channel *peer_channel_dial(ChannelOwner *owner, const Member *peer, Lane lane);
Channel *peer_channel_accept(ChannelOwner *owner, uv_stream_t *listener);

/* Begins to write one frame, of at most NODE_FRAME_MAX bytes, to a channel that is ready. */
void peer_channel_send(Channel *channel, Bytes head, Bytes body);

/* The bytes that the system has yet to take. */
size_t peer_channel_backlog(const Channel *channel);

/* Does nothing to a channel that is closing. */
PRINTF_LIKE(3) void peer_channel_close(Channel *channel, Status status, const char *format, ...);

/* Closes it with no further event, so that the owner may go. */
void peer_channel_abandon(Channel *channel);

#endif
