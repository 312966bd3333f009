#include "server/cluster/net/peer_network.h"

#include "core/base/reserve.h"
#include "server/cluster/net/address.h"
#include "server/cluster/net/certificates.h"
#include "server/cluster/net/channel.h"

#include <inttypes.h>
#include <openssl/ssl.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    PEERS_MAX = 3 * MAX_NODES, /* the listed ones, and those that have called */
    STRANGERS_MAX = 32,        /* callers that have yet to prove who they are */
    ACCEPT_BACKLOG = 64,
    TICK_MS = 100,
    REFUSED_REST_MS = 1000, /* before a node that hung up is dialled again, as a handshake is costly */
    OPENING_MS = 2000,
    LOOKUP_MS = 30000,
    UNDELIVERED_ELECTIONS = 8,
    UNDELIVERED_MS_MIN = 2000,
    COMPLAINTS_MAX = 32,
    COMPLAINT_MS = 60000,
};

/* Two nodes that dial each other at once keep both connections. */
typedef struct {
    Channel *dialled, *accepted;
    uint64_t dial_at_ms;
} Path;

typedef struct {
    Member member; /* the id 0 marks a free place */
    bool is_listed;
    Path paths[LANE_COUNT];
    Error trouble;
} Peer;

typedef struct {
    uint64_t hash, until_ms;
} Complaint;

struct PeerNetwork {
    PeerNetworkOptions options;
    ChannelOwner owner;
    Peer peers[PEERS_MAX];
    Complaint complaints[COMPLAINTS_MAX];
    uv_timer_t ticker;
    uv_tcp_t listener;
    unsigned open_handles;
    bool has_hung_up;
};

static PeerNetwork *network_of(ChannelOwner *owner) {
    return OWNER_OF(owner, PeerNetwork, owner);
}

static Peer *find_peer(PeerNetwork *network, uint64_t id) {
    for (Peer *peer = network->peers; peer < network->peers + PEERS_MAX; peer++)
        if (peer->member.id == id) return peer;
    return NULL;
}

static bool is_ready(const Channel *channel) {
    return channel && channel->state == CHANNEL_READY;
}

/* Both ends prefer the connection that the lower id dialled, so that answers carry TCP's acknowledgements. */
static Channel *choose_channel(const PeerNetwork *network, const Peer *peer, Lane lane) {
    if (!peer) return NULL;
    const Path *path = &peer->paths[lane];
    bool is_lower = network->options.self.id < peer->member.id;
    if (is_ready(path->dialled) && (is_lower || !is_ready(path->accepted))) return path->dialled;
    return is_ready(path->accepted) ? path->accepted : NULL;
}

static void complain(PeerNetwork *network, const char *message) {
    if (!network->options.complain) return;
    uint64_t hash = XXH3_64bits(message, strlen(message)), now_ms = uv_now(network->options.loop);
    Complaint *unused = NULL;
    for (Complaint *made = network->complaints; made < network->complaints + COMPLAINTS_MAX; made++) {
        if (made->until_ms <= now_ms)
            unused = made;
        else if (made->hash == hash)
            return;
    }
    if (!unused) return;
    *unused = (Complaint){hash, now_ms + COMPLAINT_MS};
    network->options.complain(message);
}

/* ---- The list ---- */

static void drop_channel(Channel **channel) {
    if (*channel) peer_channel_abandon(*channel);
    *channel = NULL;
}

static void forget_peer(Peer *peer) {
    for (Path *path = peer->paths; path < peer->paths + LANE_COUNT; path++) {
        drop_channel(&path->dialled);
        drop_channel(&path->accepted);
    }
    *peer = (Peer){0};
}

static bool has_channels(const Peer *peer) {
    for (const Path *path = peer->paths; path < peer->paths + LANE_COUNT; path++)
        if (path->dialled || path->accepted) return true;
    return false;
}

static void dial(PeerNetwork *network, Peer *peer, Lane lane) {
    Path *path = &peer->paths[lane];
    if (peer->is_listed && !network->has_hung_up && !path->dialled && !is_ready(path->accepted) &&
        uv_now(network->options.loop) >= path->dial_at_ms)
        path->dialled = peer_channel_dial(&network->owner, &peer->member, lane);
}

static void list_peer(PeerNetwork *network, const Member *member) {
    Peer *peer = find_peer(network, member->id);
    if (peer && strcmp(peer->member.address, member->address) != 0) forget_peer(peer);
    if (!peer) peer = find_peer(network, 0);
    assert(peer);
    peer->member = *member;
    peer->is_listed = true;
    dial(network, peer, network->options.kept_lane);
}

/* A node that is no longer listed keeps its connections, and so can hear that it was removed. */
void peer_network_set_peers(PeerNetwork *network, const Membership *peers) {
    size_t unlisted = 0;
    for (Peer *peer = network->peers; peer < network->peers + PEERS_MAX; peer++) {
        peer->is_listed = false;
        for (size_t i = 0; i < peers->count; i++) peer->is_listed |= peers->members[i].id == peer->member.id;
        if (!peer->is_listed && (!has_channels(peer) || ++unlisted > PEERS_MAX - MAX_NODES))
            forget_peer(peer);
    }
    for (size_t i = 0; i < peers->count; i++)
        if (peers->members[i].id != network->options.self.id) list_peer(network, &peers->members[i]);
}

/* ---- Events ---- */

static Status on_greeting(ChannelOwner *owner, Channel *channel, Error *error) {
    PeerNetwork *network = network_of(owner);
    const Member *caller = &channel->other.member;
    if (channel->is_dialled) return STATUS_OK;
    Peer *peer = find_peer(network, caller->id);
    if (caller->id == owner->self.id) return error_set(error, ERR_CONFLICT, "it has the id of this node");
    if (peer && strcmp(peer->member.address, caller->address) != 0) {
        if (peer->is_listed)
            return error_set(error, ERR_CONFLICT, "this cluster has that node at %s", peer->member.address);
        forget_peer(peer);
    }
    if (!peer) peer = find_peer(network, 0);
    if (!peer) return error_set(error, ERR_LIMIT, "too many nodes that are not members have called");
    if (!peer->member.id) peer->member = *caller;
    Path *path = &peer->paths[channel->other.lane];
    drop_channel(&path->accepted);
    path->accepted = channel;
    return STATUS_OK;
}

static void on_frame(ChannelOwner *owner, Channel *channel, Bytes frame) {
    const PeerNetworkOptions *options = &network_of(owner)->options;
    if (options->on_frame)
        options->on_frame(options->context, channel->other.member.id, channel->other.lane, frame);
}

static void report_end(PeerNetwork *network, const Channel *channel, Peer *peer) {
    const Member *other = &channel->other.member;
    const Error *failure = &channel->failure;
    bool is_kept = channel->other.lane == network->options.kept_lane;
    if (failure->status == ERR_NOT_FOUND &&
        (!channel->is_dialled || !is_kept || channel->reached == CHANNEL_READY))
        return;
    Error trouble;
    if (other->id)
        error_set(&trouble, failure->status, "node %" PRIu64 " at %s: %s", other->id, other->address,
                  failure->message);
    else
        error_set(&trouble, failure->status, "a caller from %s: %s", other->address, failure->message);
    if (peer && is_kept) peer->trouble = trouble;
    complain(network, trouble.message);
}

static void on_end(ChannelOwner *owner, Channel *channel) {
    PeerNetwork *network = network_of(owner);
    const PeerNetworkOptions *options = &network->options;
    uint64_t id = channel->other.member.id;
    Lane lane = channel->other.lane;
    Peer *peer = id ? find_peer(network, id) : NULL;
    Path *path = peer ? &peer->paths[lane] : NULL;
    Channel **place = !path ? NULL : channel->is_dialled ? &path->dialled : &path->accepted;
    bool was_placed = place && *place == channel;
    report_end(network, channel, was_placed ? peer : NULL);
    if (!was_placed) return;
    *place = NULL;
    /* A node that is refused at the last moment has seen the channel ready. */
    bool was_refused =
        channel->reached >= CHANNEL_GREETING && uv_now(options->loop) < channel->opened_ms + TICK_MS;
    if (channel->is_dialled) path->dial_at_ms = uv_now(options->loop) + (was_refused ? REFUSED_REST_MS : 0);
    bool is_lost =
        channel->was_hung_up_on && lane == options->kept_lane && !choose_channel(network, peer, lane);
    if (is_lost) peer->trouble.status = STATUS_OK;
    if (!peer->is_listed && !has_channels(peer)) forget_peer(peer);
    if (is_lost && options->on_loss) options->on_loss(options->context, id);
}

static void on_tick(uv_timer_t *ticker) {
    PeerNetwork *network = ticker->data;
    uint64_t now_ms = uv_now(network->options.loop);
    FOR_EACH_LINK(link, &network->owner.channels) {
        Channel *channel = OWNER_OF(link, Channel, link);
        uint64_t patience_ms = channel->state == CHANNEL_RESOLVING ? LOOKUP_MS : OPENING_MS;
        if (channel->state < CHANNEL_READY && now_ms > channel->opened_ms + patience_ms)
            peer_channel_close(channel, ERR_NOT_FOUND, "it does not answer");
    }
    for (Peer *peer = network->peers; peer < network->peers + PEERS_MAX; peer++)
        dial(network, peer, network->options.kept_lane);
}

/* Callers that never greet must not keep out those that would. */
static void on_call(uv_stream_t *listener, int code) {
    PeerNetwork *network = listener->data;
    if (code) return;
    size_t strangers = 0;
    Channel *oldest = NULL;
    FOR_EACH_LINK(link, &network->owner.channels) {
        Channel *channel = OWNER_OF(link, Channel, link);
        if (!channel->is_dialled && channel->state == CHANNEL_GREETING && strangers++ == 0) oldest = channel;
    }
    if (strangers >= STRANGERS_MAX) peer_channel_abandon(oldest);
    /* A call that is not accepted would stop the listener for good. */
    if (!peer_channel_accept(&network->owner, listener) &&
        !(reserve_release() && peer_channel_accept(&network->owner, listener)))
        abort();
}

/* ---- Frames ---- */

void peer_network_send(PeerNetwork *network, uint64_t id, Lane lane, Bytes head, Bytes body) {
    Peer *peer = find_peer(network, id);
    Channel *channel = choose_channel(network, peer, lane);
    if (channel)
        peer_channel_send(channel, head, body);
    else if (peer && lane != network->options.kept_lane)
        dial(network, peer, lane);
}

size_t peer_network_backlog(PeerNetwork *network, uint64_t peer, Lane lane) {
    const Channel *channel = choose_channel(network, find_peer(network, peer), lane);
    return channel ? peer_channel_backlog(channel) : 0;
}

const Greeting *peer_network_greeting(PeerNetwork *network, uint64_t peer) {
    const Channel *channel = choose_channel(network, find_peer(network, peer), network->options.kept_lane);
    return channel ? &channel->other : NULL;
}

const char *peer_network_trouble(PeerNetwork *network, uint64_t id) {
    const Peer *peer = find_peer(network, id);
    return peer && peer->trouble.status && !peer_network_greeting(network, id) ? peer->trouble.message : NULL;
}

/* ---- Life ---- */

void peer_network_set_tls(PeerNetwork *network, SSL_CTX *tls) {
    if (tls) SSL_CTX_up_ref(tls);
    SSL_CTX_free(network->owner.tls);
    network->owner.tls = tls;
    FOR_EACH_LINK(link, &network->owner.channels) {
        Channel *channel = OWNER_OF(link, Channel, link);
        if (channel->state == CHANNEL_GREETING)
            peer_channel_close(channel, ERR_NOT_FOUND,
                               "the certificates were read again during the handshake");
        else if (is_ready(channel) && !certificate_is_trusted(channel->tls, tls))
            peer_channel_close(channel, ERR_DENIED, "TLS: --peer-ca no longer accepts its certificate");
    }
}

Status peer_network_new(const PeerNetworkOptions *options, PeerNetwork **out, Error *error) {
    PeerNetwork *network = calloc(1, sizeof *network);
    if (!network) return store_out_of_memory(error);
    network->options = *options;
    network->owner = (ChannelOwner){
        .loop = options->loop,
        .self = options->self,
        .undelivered_ms = (unsigned)MAX(UNDELIVERED_ELECTIONS * options->election_ms, UNDELIVERED_MS_MIN),
        .on_greeting = on_greeting,
        .on_frame = on_frame,
        .on_end = on_end};
    link_init(&network->owner.channels);
    peer_network_set_tls(network, options->tls);
    uv_timer_init(options->loop, &network->ticker);
    uv_tcp_init(options->loop, &network->listener);
    network->ticker.data = network->listener.data = network;
    network->open_handles = 2;
    uv_timer_start(&network->ticker, on_tick, TICK_MS, TICK_MS);
    *out = network;
    return STATUS_OK;
}

Status peer_network_listen(PeerNetwork *network, Error *error) {
    const char *address = network->options.self.address;
    struct addrinfo *found = NULL;
    if (peer_address_resolve(address, &found, error)) return error->status;
    int code = uv_tcp_bind(&network->listener, found->ai_addr, 0);
    freeaddrinfo(found);
    if (!code) code = uv_listen((uv_stream_t *)&network->listener, ACCEPT_BACKLOG, on_call);
    if (!code) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "cannot listen for peers on %s: %s", address, uv_strerror(code));
}

static void on_closed(uv_handle_t *handle) {
    PeerNetwork *network = handle->data;
    if (--network->open_handles == 0) free(network);
}

void peer_network_hang_up(PeerNetwork *network) {
    if (network->has_hung_up) return;
    network->has_hung_up = true;
    for (Peer *peer = network->peers; peer < network->peers + PEERS_MAX; peer++) forget_peer(peer);
    FOR_EACH_LINK(link, &network->owner.channels) peer_channel_abandon(OWNER_OF(link, Channel, link));
    uv_close((uv_handle_t *)&network->listener, on_closed);
}

void peer_network_close(PeerNetwork *network) {
    if (!network) return;
    peer_network_hang_up(network);
    SSL_CTX_free(network->owner.tls);
    uv_close((uv_handle_t *)&network->ticker, on_closed);
}
